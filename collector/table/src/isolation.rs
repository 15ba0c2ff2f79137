//! Finding the rows that a database refuses, within one transaction.
//!
//! Between transactions, halving is the runtime's.

use std::ops::Range;

/// The pieces in which some rows are sent: first all at once, then in halves for as long as a piece
/// is refused.
#[derive(Debug)]
pub struct Isolation {
    /// The next piece is last.
    pieces: Vec<Range<usize>>,
}

impl Isolation {
    /// For `rows` rows, numbered from 0.
    pub fn new(rows: usize) -> Self {
        Self {
            pieces: std::iter::once(0..rows).collect(),
        }
    }

    /// The rows to send next, until all are stored or given up.
    pub fn current(&self) -> Option<Range<usize>> {
        self.pieces.last().cloned()
    }

    /// The current piece was stored.
    pub fn stored(&mut self) {
        self.pieces.pop();
    }

    /// The current piece was refused for its content, and none of it was stored. Returns the row,
    /// once it stands alone.
    ///
    /// No limit on effort cuts this short, as that would give up good rows. The worst is two
    /// inserts for each row.
    pub fn refused(&mut self) -> Option<usize> {
        let piece = self.pieces.pop()?;
        if piece.len() <= 1 {
            return Some(piece.start);
        }
        let middle = piece.start.midpoint(piece.end);
        self.pieces.extend([middle..piece.end, piece.start..middle]);
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The rows stored, the rows given up, and the number of inserts.
    fn search(rows: usize, is_bad: impl Fn(usize) -> bool) -> (Vec<usize>, Vec<usize>, usize) {
        let mut stored = Vec::new();
        let mut given_up = Vec::new();
        let mut inserts = 0;
        let mut isolation = Isolation::new(rows);
        while let Some(piece) = isolation.current() {
            inserts += 1;
            if piece.clone().any(&is_bad) {
                given_up.extend(isolation.refused());
            } else {
                stored.extend(piece);
                isolation.stored();
            }
        }
        (stored, given_up, inserts)
    }

    #[test]
    fn good_rows_among_very_many_bad_ones_are_stored_in_two_inserts_a_row() {
        let (stored, _, inserts) = search(20_000, |row| row < 10_001 || row % 2 == 0);
        assert_eq!(stored, Vec::from_iter((10_001..20_000).step_by(2)));
        assert!(inserts < 40_000, "{inserts}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_bad_rows_are_given_up(bad in prop::collection::btree_set(0..500_usize, 0..40)) {
            let (stored, given_up, _) = search(500, |row| bad.contains(&row));
            prop_assert_eq!(stored, Vec::from_iter((0..500).filter(|row| !bad.contains(row))));
            prop_assert_eq!(given_up, Vec::from_iter(bad));
        }
    }
}
