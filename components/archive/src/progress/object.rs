//! How far one object has come.

use std::ops::{BitOrAssign, Range};

use freshet_codec::Damage;
use freshet_model::Signal;

use super::Times;
use super::format::{SIGNALS, signal_number};
use crate::allowance::Skew;

/// An object's records of each signal, by stored signal number.
pub(crate) type Totals = [usize; SIGNALS.len()];

/// An object that is read as a stream has these until its end. They make it unfinished.
pub(crate) const UNKNOWN_TOTALS: Totals = [usize::MAX; SIGNALS.len()];

/// What was amiss when some of an object's records were finished. The bits are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KeepReasons(pub(super) u32);

impl KeepReasons {
    pub const REJECTED: Self = Self(1);
    pub const DROPPED: Self = Self(2);
    pub const UNVERIFIED: Self = Self(4);
    pub const NOT_STORED: Self = Self(8);
    pub const FILTERED: Self = Self(16);
    /// Invalid Unicode in its strings was replaced.
    pub const REPAIRED: Self = Self(32);
    /// A row that was found for it may be that of an equal record in another object.
    pub const AMBIGUOUS: Self = Self(64);
    /// It has zero bytes before its data, or after it.
    pub const PADDED: Self = Self(128);
    /// Its layout or its format was not configured, only detected.
    pub const DETECTED: Self = Self(256);
    /// Some records were refused, and stay unread. This is never stored.
    pub const TO_RETRY: Self = Self(1 << 29);
    /// Worked out on reading, as is the next, and never stored.
    pub const ELSEWHERE: Self = Self(1 << 30);
    pub const UNCHECKED: Self = Self(1 << 31);

    pub fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    pub fn is_rejected(self) -> bool {
        self.has(Self::REJECTED) || self.has(Self::TO_RETRY)
    }

    /// This mark if `applies`, else none.
    pub fn when(self, applies: bool) -> Self {
        if applies { self } else { Self::default() }
    }
}

impl BitOrAssign for KeepReasons {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[derive(Debug, Clone)]
pub(crate) struct ObjectProgress {
    pub totals: Totals,
    pub keep_reasons: KeepReasons,
    /// The highest unit that held some of it.
    pub last_unit: u64,
    /// What was malformed in it, if it has been read in this run.
    pub damage: Option<Damage>,
    /// What else its reading in this run has found.
    pub marks: KeepReasons,
    /// How many of its lines did not fit its format, in this run.
    pub unparsed: usize,
    /// How many of its records in another format than OTLP showed no time, in this run.
    pub untimed: usize,
    /// Records that cannot match were not parsed, and are not in its totals.
    pub is_thinned: bool,
    pub(super) key_hash: u32,
    finished: Vec<(Signal, Range<usize>, Times)>,
    /// By stored signal number.
    skews: [Skew; SIGNALS.len()],
}

impl Default for ObjectProgress {
    fn default() -> Self {
        Self {
            totals: UNKNOWN_TOTALS,
            keep_reasons: KeepReasons::default(),
            last_unit: 0,
            damage: None,
            marks: KeepReasons::default(),
            unparsed: 0,
            untimed: 0,
            is_thinned: false,
            key_hash: 0,
            finished: Vec::new(),
            skews: Default::default(),
        }
    }
}

impl ObjectProgress {
    /// Takes the totals of a finished member, if that knew them.
    pub fn learn_totals(&mut self, totals: Totals) {
        if totals != UNKNOWN_TOTALS {
            self.totals = totals;
        }
    }

    pub fn add_damage(&mut self, later: Option<Damage>) {
        match (&mut self.damage, later) {
            (Some(earlier), Some(later)) => earlier.add(&later),
            (None, later) => self.damage = later,
            (Some(_), None) => {}
        }
    }

    pub fn finish(
        &mut self,
        unit: u64,
        signal: Signal,
        range: Range<usize>,
        times: Times,
        keep_reasons: KeepReasons,
    ) {
        self.last_unit = self.last_unit.max(unit);
        self.keep_reasons |= keep_reasons;
        // The pieces of a large object mostly follow each other.
        match self.finished.last_mut() {
            Some(last) if last.0 == signal && last.1.end == range.start && last.2 == times => {
                last.1.end = range.end
            }
            _ => self.finished.push((signal, range, times)),
        }
    }

    /// The ranges of `signal`'s records in which some `wanted` times are not finished, in order and
    /// with those times.
    pub fn missing(&self, signal: Signal, wanted: &Times) -> Vec<(Range<usize>, Times)> {
        self.missing_in(signal, 0..self.totals[signal_number(signal)], wanted)
    }

    /// The same among the records that are `numbered` so.
    pub fn missing_in(
        &self,
        signal: Signal,
        numbered: Range<usize>,
        wanted: &Times,
    ) -> Vec<(Range<usize>, Times)> {
        let total = numbered.end;
        let mut waiting: Vec<_> = self
            .finished
            .iter()
            .filter(|(of, range, _)| {
                *of == signal && range.end > numbered.start && range.start < total
            })
            .collect();
        waiting.sort_by_key(|(_, range, _)| std::cmp::Reverse(range.start));
        let mut missing = Vec::<(Range<usize>, Times)>::new();
        let mut covering = Vec::new();
        let mut start = numbered.start;
        while start < total {
            covering.extend(std::iter::from_fn(|| {
                waiting.pop_if(|(_, range, _)| range.start <= start)
            }));
            covering.retain(|(_, range, _)| range.end > start);
            let ends = covering.iter().map(|(_, range, _)| range.end);
            let end = ends
                .chain(waiting.last().map(|(_, range, _)| range.start))
                .fold(total, usize::min);
            let times = covering
                .iter()
                .fold(wanted.clone(), |left, (.., finished)| {
                    left.without(finished)
                });
            match missing.last_mut() {
                _ if times.is_empty() => {}
                Some((range, same)) if range.end == start && *same == times => range.end = end,
                _ => missing.push((start..end, times)),
            }
            start = end;
        }
        missing
    }

    /// What its damage means for every unit that holds some of it.
    pub fn keep_reasons_of_damage(&self) -> KeepReasons {
        let mut reasons = self.marks;
        reasons |= match &self.damage {
            None => KeepReasons::default(),
            Some(damage) if damage.fields == damage.repaired_strings => KeepReasons::REPAIRED,
            Some(_) => KeepReasons::REJECTED,
        };
        reasons
    }

    pub fn note_skew(&mut self, signal: Signal, skew: Skew) {
        let known = &mut self.skews[signal_number(signal)];
        *known = known.max(skew);
    }

    /// How far the records of `signals` lie from their partition, as far as they have been read.
    pub fn skew(&self, signals: &[Signal]) -> Skew {
        signals
            .iter()
            .map(|signal| self.skews[signal_number(*signal)])
            .fold(Skew::default(), Skew::max)
    }

    pub fn is_finished_for(&self, signals: &[Signal], wanted: &Times) -> bool {
        signals
            .iter()
            .all(|signal| self.missing(*signal, wanted).is_empty())
    }

    /// Why deleting the object could lose data. Completes "kept: …".
    pub fn reason_to_keep(&self, delete_filtered: bool) -> Option<&'static str> {
        let reasons = [
            (self.keep_reasons.is_rejected(), "records were rejected"),
            (
                self.keep_reasons.has(KeepReasons::AMBIGUOUS),
                "the rows that were found for it may be those of equal records in other objects",
            ),
            (
                self.keep_reasons.has(KeepReasons::REPAIRED),
                "invalid Unicode was replaced in what was stored",
            ),
            (
                self.keep_reasons.has(KeepReasons::DETECTED),
                "its layout or format was only detected; name both to have it deleted",
            ),
            (
                self.keep_reasons.has(KeepReasons::PADDED),
                "it has zero bytes beside its records",
            ),
            (
                self.keep_reasons.has(KeepReasons::DROPPED),
                "records were left out on purpose",
            ),
            (
                self.keep_reasons.has(KeepReasons::UNVERIFIED),
                "the destination's copy could not be verified",
            ),
            (
                self.keep_reasons.has(KeepReasons::NOT_STORED),
                "sent only to exporters that store nothing",
            ),
            (
                self.keep_reasons.has(KeepReasons::ELSEWHERE),
                "delivered to another destination, or to one since replaced or emptied",
            ),
            (
                self.keep_reasons.has(KeepReasons::UNCHECKED),
                "an exporter could not check its destination",
            ),
            (
                self.keep_reasons.has(KeepReasons::FILTERED) && !delete_filtered,
                "records were filtered out or left unrouted; see delete_filtered",
            ),
            (
                self.keep_reasons.0 & !KeepReasons::FILTERED.0 != 0,
                "marked by a later release of Freshet",
            ),
            (
                !self.is_finished_for(&SIGNALS, &Times::ALL),
                "a signal in the content has no pipeline",
            ),
            (self.totals == Totals::default(), "no records inside"),
        ];
        reasons
            .into_iter()
            .find_map(|(applies, reason)| applies.then_some(reason))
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
            times in prop::collection::vec(0..8u64, 1..20),
            finished in prop::collection::vec((0..20usize, 0..22usize, 0..4u64, prop::option::of(3..8u64)), 0..6),
        ) {
            let total = times.len();
            let finished: Vec<_> = finished.into_iter().map(|(start, length, from, to)| (start..start + length, Times::between(from, to))).collect();
            let mut progress = ObjectProgress { totals: [0, total, 0], ..ObjectProgress::default() };
            progress.finish(0, Signal::Logs, 0..total, Times::ALL, KeepReasons::default());
            for (range, times) in finished.clone() {
                progress.finish(0, Signal::Metrics, range, times, KeepReasons::default());
            }

            let is_finished = |record: &usize| finished.iter().any(|(range, set)| range.contains(record) && set.contains(times[*record]));
            let expected: Vec<_> = (0..total).filter(|record| !is_finished(record)).collect();
            let missing = progress.missing(Signal::Metrics, &Times::ALL);
            prop_assert_eq!(progress.reason_to_keep(false).is_none(), missing.is_empty());
            let records = missing.iter().flat_map(|(range, set)| range.clone().filter(|record| set.contains(times[*record])));
            prop_assert_eq!(records.collect::<Vec<_>>(), expected);
            let in_halves = [0..total / 2, total / 2..total].map(|half| progress.missing_in(Signal::Metrics, half, &Times::ALL));
            let count = |missing: &[(Range<usize>, Times)]| missing.iter().map(|(range, _)| range.len()).sum::<usize>();
            prop_assert_eq!(count(&in_halves.concat()), count(&missing));
        }
    }
}
