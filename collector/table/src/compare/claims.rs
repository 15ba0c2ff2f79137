//! Which rows of one minute a run has matched with its records.

use freshet_model::RowCount;

/// Marks the hash of a record that had no row to match.
const WAS_MISSING: u64 = 1;

/// What is known of one minute of a table.
pub(super) enum Claims {
    /// Every row belongs to a record that this job has dealt with, so any further one is missing.
    Settled,
    /// Some rows are unaccounted for.
    Open {
        /// How many it had before this run wrote to it.
        rows: u64,
        matched: u64,
        /// The hash of each record that was compared, in order.
        hashes: Vec<u64>,
    },
}

impl Claims {
    /// For a minute that holds `count`, of which the job is `credited` with so much.
    pub fn new(count: RowCount, credited: Option<&RowCount>) -> Self {
        if count.rows == 0 || credited == Some(&count) {
            return Self::Settled;
        }
        Self::Open {
            rows: count.rows,
            matched: 0,
            hashes: Vec::new(),
        }
    }

    /// How many rows a lookup may meet. `None` if none is needed.
    pub fn rows_to_read(&self) -> Option<u64> {
        match self {
            Self::Settled => None,
            Self::Open { rows, .. } => Some(*rows),
        }
    }

    /// How many of the `stored` rows of this `hash` are still free to match.
    ///
    /// A lookup may see rows that this run has sent. But one is sent only when no equal row is
    /// free, and then none ever is again.
    pub fn free(&self, hash: u64, stored: u64) -> u64 {
        let Self::Open { hashes, .. } = self else {
            return 0;
        };
        let first = hashes.partition_point(|other| *other < hash);
        let matched = hashes[first..].partition_point(|other| *other == hash);
        if hashes.get(first + matched) == Some(&(hash | WAS_MISSING)) {
            return 0;
        }
        stored.saturating_sub(matched as u64)
    }

    /// Notes records by their hash, each with whether it was matched.
    pub fn add(&mut self, records: impl Iterator<Item = (u64, bool)>) {
        let Self::Open {
            rows,
            matched,
            hashes,
        } = self
        else {
            return;
        };
        for (hash, is_matched) in records {
            *matched += u64::from(is_matched);
            hashes.push(if is_matched { hash } else { hash | WAS_MISSING });
        }
        if matched >= rows {
            // This frees the hashes, and so bounds the memory that a full table takes.
            *self = Self::Settled;
        } else {
            // The stable sort merges the two ordered runs in linear time.
            hashes.sort();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_kind_of_row_ends_as_often_as_table_or_archive_has_it(
            before in prop::collection::vec(0_u64..4, 5),
            archive in prop::collection::vec(0_usize..5, 0..30),
        ) {
            let count = RowCount { rows: before.iter().sum(), checksum: 0 };
            let mut claims = Claims::new(count, None);
            let mut table = before.clone();
            for &kind in &archive {
                let hash = 2 * kind as u64;
                let is_matched = claims.free(hash, table[kind]) > 0;
                claims.add([(hash, is_matched)].into_iter());
                table[kind] += u64::from(!is_matched);
            }
            for kind in 0..5 {
                let archived = archive.iter().filter(|other| **other == kind).count() as u64;
                prop_assert_eq!(table[kind], archived.max(before[kind]));
            }
        }
    }
}
