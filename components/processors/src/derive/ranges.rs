//! The ranges that a replay's runs have been given. No rate is worked out across a gap between
//! them.

use std::ops::Range;

/// In nanoseconds since 1970, in order, and with those that touch made one.
#[derive(Default)]
pub(super) struct Ranges(pub Vec<Range<u64>>);

impl Ranges {
    /// Adds a run's range, and returns the starts of the earlier runs' ranges that it leads up to.
    pub fn add(&mut self, range: Range<u64>) -> Vec<u64> {
        let starts = self.0.iter().map(|known| known.start);
        let reached = starts
            .filter(|start| range.start < *start && *start <= range.end)
            .collect();
        self.0.push(range);
        self.0.sort_by_key(|range| range.start);
        self.0.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        reached
    }

    /// Whether the two times lie on either side of a gap.
    ///
    /// A gap counts from its middle, since a range of partitions also holds records from just
    /// before its start.
    pub fn has_gap_between(&self, earlier: u64, later: u64) -> bool {
        let mut middles = self
            .0
            .windows(2)
            .map(|pair| pair[0].end.midpoint(pair[1].start));
        middles.any(|middle| earlier < middle && middle <= later)
    }
}
