//! How an archive's objects lie in time: a histogram, and the gaps.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::amount::Amount;
use crate::period::Period;

const MOST_BUCKETS: i64 = 25;
const MOST_GAPS: usize = 5;
/// Fewer steps between uploads make no rhythm.
const LEAST_STEPS: usize = 3;
const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// In seconds. Wider buckets are a number of weeks.
const WIDTHS: [i64; 14] = [
    1,
    10,
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
];

/// The partitions that hold objects, by their first second.
#[derive(Default)]
pub(super) struct Timeline(BTreeMap<i64, Partition>);

#[derive(Default)]
struct Partition {
    end: i64,
    total: Amount,
    done: Amount,
}

#[derive(Debug, Serialize)]
pub(super) struct Bucket {
    #[serde(serialize_with = "as_text")]
    pub from: Timestamp,
    #[serde(flatten)]
    pub total: Amount,
    pub already_done: Amount,
}

/// A stretch between two partitions in which there is no object.
#[derive(Debug, Serialize)]
pub(super) struct Gap {
    #[serde(serialize_with = "as_text")]
    pub from: Timestamp,
    #[serde(serialize_with = "as_text")]
    pub until: Timestamp,
}

fn as_text<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

impl Timeline {
    pub fn add(&mut self, period: Period, amount: Amount, is_done: bool) {
        if period == Period::ALWAYS {
            return;
        }
        let partition = self.0.entry(period.start.as_second()).or_default();
        partition.end = partition.end.max(period.end.as_second());
        partition.total += amount;
        if is_done {
            partition.done += amount;
        }
    }

    /// The width of a bucket in seconds, and the buckets from the first object to the last, empty
    /// ones included.
    pub fn histogram(&self) -> (i64, Vec<Bucket>) {
        let Some((first, last)) = self.0.keys().next().zip(self.0.keys().next_back()) else {
            return Default::default();
        };
        // A bucket narrower than a partition, or than the time between uploads, would show gaps that are not there.
        let shortest = self.shortest().max(self.interval());
        let fits = |width: &i64| {
            *width >= shortest && last.div_euclid(*width) - first.div_euclid(*width) < MOST_BUCKETS
        };
        let width = WIDTHS
            .into_iter()
            .chain((1..).map(|weeks| weeks * 7 * DAY))
            .find(fits)
            .unwrap_or(DAY);
        let buckets = (first.div_euclid(width)..=last.div_euclid(width)).map(|index| {
            let mut total = Amount::default();
            let mut already_done = Amount::default();
            for (_, partition) in self.0.range(index * width..(index + 1) * width) {
                total += partition.total;
                already_done += partition.done;
            }
            Bucket {
                from: at(index * width),
                total,
                already_done,
            }
        });
        (width, buckets.collect())
    }

    /// The seconds of the shortest partition.
    fn shortest(&self) -> i64 {
        let lengths = self
            .0
            .iter()
            .map(|(start, partition)| partition.end - start);
        lengths.min().unwrap_or_default()
    }

    /// The usual seconds from one partition with objects to the next. 0 if too few show one.
    fn interval(&self) -> i64 {
        let starts = self.0.keys();
        let mut steps = Vec::from_iter(
            starts
                .clone()
                .zip(starts.skip(1))
                .map(|(start, next)| next - start),
        );
        if steps.len() < LEAST_STEPS {
            return 0;
        }
        steps.sort_unstable();
        steps[(steps.len() - 1) / 2]
    }

    /// How many gaps there are, and the longest.
    pub fn gaps(&self) -> (usize, Vec<Gap>) {
        let mut gaps = Vec::new();
        let mut covered = None;
        // An upload that comes a little late is no gap, and one that is left out is.
        let interval = self.interval();
        let shortest = self.shortest();
        let is_gap = |length: i64| length > 0 && 2 * (length + shortest) > 3 * interval;
        for (start, partition) in &self.0 {
            gaps.extend(
                covered
                    .filter(|end| is_gap(start - end))
                    .map(|end| end..*start),
            );
            covered = covered.max(Some(partition.end));
        }
        gaps.sort_by_key(|gap| gap.start - gap.end);
        (
            gaps.len(),
            gaps.iter()
                .take(MOST_GAPS)
                .map(|gap| Gap {
                    from: at(gap.start),
                    until: at(gap.end),
                })
                .collect(),
        )
    }
}
