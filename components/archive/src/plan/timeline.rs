//! How an archive's objects lie in time: a histogram, and the gaps.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::amount::Amount;
use crate::period::Period;

const MOST_BUCKETS: i64 = 25;
const MOST_GAPS: usize = 5;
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
        // A bucket narrower than a partition would show gaps that are not there.
        let shortest = self
            .0
            .iter()
            .map(|(start, partition)| partition.end - start)
            .min()
            .unwrap_or_default();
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

    /// How many gaps there are, and the longest.
    pub fn gaps(&self) -> (usize, Vec<Gap>) {
        let mut gaps = Vec::new();
        let mut covered = None;
        for (start, partition) in &self.0 {
            gaps.extend(covered.filter(|end| end < start).map(|end| end..*start));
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
