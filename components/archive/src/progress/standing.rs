//! How far one object has come.

use std::ops::{BitOrAssign, Range};

use freshet_model::Signal;

use super::format::{SIGNALS, signal_number};

/// An object's records of each signal, by stored signal number.
pub(crate) type Totals = [usize; SIGNALS.len()];

/// What was amiss when some of an object's records were finished. The bits are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Marks(pub(super) u32);

impl Marks {
    pub const REJECTED: Self = Self(1);
    pub const DROPPED: Self = Self(2);
    pub const UNVERIFIED: Self = Self(4);
    pub const NOT_STORED: Self = Self(8);
    pub const FILTERED: Self = Self(16);
    /// Worked out on reading, as is the next, and never stored.
    pub const ELSEWHERE: Self = Self(1 << 30);
    pub const UNCHECKED: Self = Self(1 << 31);

    pub fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    /// This mark if `applies`, else none.
    pub fn when(self, applies: bool) -> Self {
        if applies { self } else { Self::default() }
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Standing {
    pub totals: Totals,
    pub marks: Marks,
    /// The highest unit that held some of it.
    pub last_unit: u64,
    finished: Vec<(Signal, Range<usize>)>,
}

impl Standing {
    /// The standing of an object of which everything is finished but `range` of `signal`.
    pub fn lacking(signal: Signal, range: &Range<usize>) -> Self {
        let others = SIGNALS.into_iter().filter(|other| *other != signal).map(|other| (other, 0..usize::MAX));
        let finished = others.chain([(signal, 0..range.start), (signal, range.end..usize::MAX)]).collect();
        Self { finished, ..Self::default() }
    }

    pub fn finish(&mut self, unit: u64, signal: Signal, range: Range<usize>, marks: Marks) {
        self.last_unit = self.last_unit.max(unit);
        self.marks |= marks;
        self.finished.push((signal, range));
    }

    /// The ranges of `signal`'s records that are not finished, in order.
    pub fn missing(&self, signal: Signal) -> Vec<Range<usize>> {
        let total = self.totals[signal_number(signal)];
        let mut finished: Vec<_> =
            self.finished.iter().filter(|(of, _)| *of == signal).map(|(_, range)| range).collect();
        finished.sort_by_key(|range| range.start);
        let (mut missing, mut next) = (Vec::new(), 0);
        for range in finished {
            missing.push(next..range.start.min(total));
            next = next.max(range.end);
        }
        missing.push(next..total);
        missing.retain(|range| !range.is_empty());
        missing
    }

    pub fn is_finished_for(&self, signals: &[Signal]) -> bool {
        signals.iter().all(|signal| self.missing(*signal).is_empty())
    }

    /// Why deleting the object could lose data. Completes "kept: …".
    pub fn reason_to_keep(&self, delete_filtered: bool) -> Option<&'static str> {
        let reasons = [
            (self.marks.has(Marks::REJECTED), "records were rejected"),
            (self.marks.has(Marks::DROPPED), "records were left out on purpose"),
            (
                self.marks.has(Marks::UNVERIFIED),
                "after an unclear attempt, the destination's copy could not be verified",
            ),
            (self.marks.has(Marks::NOT_STORED), "sent only to exporters that store nothing"),
            (
                self.marks.has(Marks::ELSEWHERE),
                "delivered to another destination, or to one since replaced or emptied",
            ),
            (self.marks.has(Marks::UNCHECKED), "an exporter could not check its destination"),
            (
                self.marks.has(Marks::FILTERED) && !delete_filtered,
                "records were filtered out or left unrouted; see delete_filtered",
            ),
            (self.marks.0 & !Marks::FILTERED.0 != 0, "marked by a later release of Freshet"),
            (!self.is_finished_for(&SIGNALS), "a signal in the content has no pipeline"),
            (self.totals == Totals::default(), "no records inside"),
        ];
        reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_the_unfinished_records_are_missing_and_keep_the_object(
            total in 1..20usize,
            finished in prop::collection::vec((0..20usize, 0..12usize), 0..6),
        ) {
            let finished: Vec<_> = finished.into_iter().map(|(start, length)| start..start + length).collect();
            let mut standing = Standing { totals: [0, total, 0], ..Standing::default() };
            standing.finish(0, Signal::Logs, 0..total, Marks::default());
            finished.iter().for_each(|range| standing.finish(0, Signal::Metrics, range.clone(), Marks::default()));

            let expected: Vec<_> = (0..total).filter(|record| !finished.iter().any(|range| range.contains(record))).collect();
            prop_assert_eq!(standing.reason_to_keep(false).is_none(), expected.is_empty());
            prop_assert_eq!(standing.missing(Signal::Metrics).into_iter().flatten().collect::<Vec<_>>(), expected);
        }
    }
}
