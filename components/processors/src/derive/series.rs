//! The last sample of each series, and the rate that the next one gives.

use std::collections::BTreeMap;

use freshet_runtime::Counters;

use super::arithmetic::{Decrease, Number};
use super::config::Rules;
use super::events;
use super::identity::SeriesId;
use super::ranges::Ranges;
use super::sample::{Kind, Reading, Sample, Verdict};

/// A full table forgets one series in this many, so that the search for the oldest is seldom made.
const EVICTED_SHARE: usize = 16;

/// The last sample of an unbroken stretch of a series.
#[derive(Clone, Copy)]
pub(super) struct Baseline {
    /// Every sample from this time to the last is known to have been seen.
    pub first: u64,
    pub time: u64,
    pub value: Packed,
}

/// A reading, in half the room of a [`Number`].
#[derive(Clone, Copy)]
pub(super) enum Packed {
    Natural(u64),
    Negative(i64),
    Real(f64),
}

impl From<Number> for Packed {
    fn from(reading: Number) -> Self {
        match reading {
            Number::Whole(value) => {
                u64::try_from(value).map_or(Self::Negative(value as i64), Self::Natural)
            }
            Number::Real(value) => Self::Real(value),
        }
    }
}

impl From<Packed> for Number {
    fn from(packed: Packed) -> Self {
        match packed {
            Packed::Natural(value) => Self::Whole(value.into()),
            Packed::Negative(value) => Self::Whole(value.into()),
            Packed::Real(value) => Self::Real(value),
        }
    }
}

/// Where one batch stands in event time.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    /// Unlike the latest time, this is not thrown off by a source whose clock is wrong.
    pub median: u64,
    pub latest: u64,
}

impl Clock {
    pub fn of(times: &[Option<u64>]) -> Option<Self> {
        let mut times: Vec<u64> = times.iter().flatten().copied().collect();
        let latest = *times.iter().max()?;
        let middle = (times.len() - 1) / 2;
        Some(Self {
            median: *times.select_nth_unstable(middle).1,
            latest,
        })
    }
}

#[derive(Default)]
pub(super) struct Baselines {
    /// A tree, because a hash table needs three times its size while it grows.
    pub series: BTreeMap<SeriesId, Baseline>,
    /// Stretches other than the present one, by their first time. Replays of different ranges leave
    /// them.
    pub parked: BTreeMap<(SeriesId, u64), Baseline>,
    pub ranges: Ranges,
    pub previous_batch: Clock,
    pub samples_since_sweep: u64,
}

impl Baselines {
    /// Judges `sample` against the baseline of its series, and makes it the baseline if it is
    /// newer.
    ///
    /// What lies between a baseline before `range_start` and that time has not been read.
    pub fn advance(
        &mut self,
        sample: &Sample,
        range_start: u64,
        rules: &Rules,
        counters: &Counters,
    ) -> Verdict {
        let arithmetic = rules.formula.arithmetic;
        let value = match sample.reading {
            Reading::Absent => return Verdict::Untouched,
            Reading::Number(number) if sample.time > 0 => arithmetic.round(number),
            _ => None,
        };
        let Some(value) = value else {
            counters.add(&events::UNUSABLE, 1);
            return Verdict::Empty;
        };
        self.samples_since_sweep += 1;
        let next = Baseline {
            first: sample.time,
            time: sample.time,
            value: value.into(),
        };
        if !rules.follows_arrival() {
            self.turn_to_stretch_of(sample, rules.max_series);
        }
        let Some(baseline) = self.series.get_mut(&sample.series) else {
            self.make_room(rules.max_series, counters);
            self.series.insert(sample.series, next);
            return judge(sample, value, None, rules);
        };

        let now = arithmetic.round_time(sample.time);
        let then = arithmetic.round_time(baseline.time);
        if now > then {
            let previous = *baseline;
            let is_recent = now - then <= rules.expire_after
                && !self.ranges.has_gap_between(previous.time, sample.time);
            let is_unbroken = is_recent && !(previous.time..=sample.time).contains(&range_start);
            if is_unbroken || rules.follows_arrival() || self.parked.len() >= rules.max_series {
                *baseline = Baseline {
                    first: previous.first,
                    ..next
                };
            } else {
                *baseline = next;
                self.parked
                    .insert((sample.series, previous.first), previous);
            }
            return judge(sample, value, is_recent.then_some(previous), rules);
        }
        // A delta that states its own interval needs no baseline, so it cannot be late.
        if now < then
            && matches!(sample.kind, Kind::Delta { .. })
            && let rate @ Verdict::Rate(_) = judge(sample, value, None, rules)
        {
            return rate;
        }
        let is_repeat = now == then && Number::from(baseline.value) == value;
        if rules.follows_arrival() {
            counters.add(&events::OUT_OF_ORDER, 1);
            *baseline = next;
            Verdict::Empty
        } else if is_repeat {
            counters.add(&events::REPEATED, 1);
            Verdict::Repeated
        } else if now == then {
            counters.add(&events::CLASHING, 1);
            Verdict::Late
        } else {
            counters.add(&events::LATE, 1);
            Verdict::Late
        }
    }

    /// Makes the latest stretch that begins at or before `sample` the present one. If none does,
    /// there is none.
    fn turn_to_stretch_of(&mut self, sample: &Sample, most_parked: usize) {
        let id = sample.series;
        let Some(&present) = self.series.get(&id) else {
            return;
        };
        let is_before_present = sample.time < present.first;
        let parked = self
            .parked
            .range((id, 0)..=(id, sample.time))
            .next_back()
            .map(|(key, _)| *key);
        match parked.filter(|(_, first)| is_before_present || *first > present.first) {
            Some(key) => self
                .series
                .extend(self.parked.remove(&key).map(|baseline| (id, baseline))),
            None if is_before_present && self.parked.len() < most_parked => {
                _ = self.series.remove(&id)
            }
            None => return,
        }
        self.parked.insert((id, present.first), present);
    }

    /// Forgets the stretches that are far in time from both this batch and the one before.
    pub fn expire(&mut self, batch: Clock, rules: &Rules) {
        let previous = std::mem::replace(&mut self.previous_batch, batch);
        // A sweep visits every series, so it waits for as many samples.
        if self.samples_since_sweep < (self.series.len() + self.parked.len()) as u64 {
            return;
        }
        self.samples_since_sweep = 0;
        let reach = rules.expire_after.saturating_add(rules.reorder_window);
        let earliest = batch.median.min(previous.median).saturating_sub(reach);
        let latest = batch.latest.max(previous.latest).saturating_add(reach);
        let is_near = |baseline: &Baseline| earliest <= baseline.time && baseline.first <= latest;
        self.series.retain(|_, baseline| is_near(baseline));
        self.parked.retain(|_, baseline| is_near(baseline));
    }

    fn make_room(&mut self, most: usize, counters: &Counters) {
        let Some(excess) = self.series.len().checked_sub(most) else {
            return;
        };
        let evicted = excess + most.div_ceil(EVICTED_SHARE);
        let mut ages: Vec<_> = self
            .series
            .iter()
            .map(|(id, baseline)| (baseline.time, *id))
            .collect();
        let last_to_go = *ages.select_nth_unstable(evicted - 1).1;
        self.series
            .retain(|id, baseline| (baseline.time, *id) > last_to_go);
        counters.add(&events::EVICTED, evicted);
    }
}

/// `previous` is older than `sample`.
fn judge(sample: &Sample, value: Number, previous: Option<Baseline>, rules: &Rules) -> Verdict {
    let arithmetic = rules.formula.arithmetic;
    let nanos_since = |time| {
        arithmetic
            .round_time(sample.time)
            .saturating_sub(arithmetic.round_time(time))
    };
    let is_known = |start| start > 0 && nanos_since(start) > 0;
    let change_since = match (sample.kind, previous) {
        (Kind::Delta { start }, _) if is_known(start) => Some((value, start)),
        (_, None) => None,
        (Kind::Delta { .. }, Some(previous)) => Some((value, previous.time)),
        // The source has restarted since the baseline, and counted from zero.
        (Kind::Cumulative { start, .. }, Some(previous))
            if start > previous.time && is_known(start) =>
        {
            Some((value, start))
        }
        (kind, Some(previous)) => {
            let only_rises = matches!(
                kind,
                Kind::Cumulative {
                    monotonic: true,
                    ..
                }
            );
            let usual = if only_rises {
                Decrease::Skip
            } else {
                Decrease::Negative
            };
            let change = arithmetic.change(
                previous.value.into(),
                value,
                rules.on_decrease.unwrap_or(usual),
            );
            change.map(|change| (change, previous.time))
        }
    };
    change_since
        .and_then(|(change, since)| {
            rules
                .formula
                .rate(change, nanos_since(since), sample.adjustment)
        })
        .map_or(Verdict::Empty, Verdict::Rate)
}
