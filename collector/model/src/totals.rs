//! Adding and subtracting the data points of one series.

use std::ops::RangeInclusive;

use crate::otlp::exponential_histogram_data_point::Buckets;
use crate::otlp::number_data_point::Value;
use crate::otlp::{ExponentialHistogramDataPoint, HistogramDataPoint, KeyValue, NumberDataPoint};

/// A point's flag for a series that has ended, or has no value for now.
pub const NO_RECORDED_VALUE: u32 = 1;
/// What the SDKs allow for each sign of an exponential histogram.
pub const USUAL_BUCKETS: usize = 160;

/// A data point that can be a delta, or a running total.
pub trait Total: Clone {
    /// Its attributes.
    fn attributes(&mut self) -> &mut Vec<KeyValue>;

    /// When it starts, and when it ends.
    fn times(&mut self) -> [&mut u64; 2];

    /// Whether it has a value, and that is a number.
    fn has_value(&self) -> bool;

    /// Adds the values of `other`. False, with nothing changed, if the two are laid out otherwise.
    fn add(&mut self, other: &Self) -> bool;

    /// Makes it the delta since `earlier`. False, with the values unchanged, if it has begun again
    /// since.
    fn subtract(&mut self, earlier: &Self) -> bool;

    /// Removes a histogram's least and greatest value, which a total cannot give for its parts.
    fn forget_extremes(&mut self) {}
}

macro_rules! common_parts {
    () => {
        fn attributes(&mut self) -> &mut Vec<KeyValue> {
            &mut self.attributes
        }

        fn times(&mut self) -> [&mut u64; 2] {
            [&mut self.start_time_unix_nano, &mut self.time_unix_nano]
        }
    };
}

/// A point's value, whichever type it has. NaN if it has none.
pub fn as_float(value: Option<Value>) -> f64 {
    match value {
        Some(Value::AsInt(number)) => number as f64,
        Some(Value::AsDouble(number)) => number,
        None => f64::NAN,
    }
}

impl Total for NumberDataPoint {
    common_parts!();

    fn has_value(&self) -> bool {
        self.flags & NO_RECORDED_VALUE == 0 && !as_float(self.value).is_nan()
    }

    fn add(&mut self, other: &Self) -> bool {
        let exact = match (self.value, other.value) {
            (Some(Value::AsInt(ours)), Some(Value::AsInt(theirs))) => ours.checked_add(theirs),
            _ => None,
        };
        let rounded = Value::AsDouble(as_float(self.value) + as_float(other.value));
        self.value = Some(exact.map_or(rounded, Value::AsInt));
        true
    }

    fn subtract(&mut self, earlier: &Self) -> bool {
        let delta = match (self.value, earlier.value) {
            (Some(Value::AsInt(ours)), Some(Value::AsInt(theirs))) => {
                Value::AsInt(ours.saturating_sub(theirs))
            }
            _ => Value::AsDouble(as_float(self.value) - as_float(earlier.value)),
        };
        let has_grown = as_float(Some(delta)) >= 0.0;
        if has_grown {
            self.value = Some(delta);
        }
        has_grown
    }
}

/// What is known of both, combined.
fn both(ours: Option<f64>, theirs: Option<f64>, combine: fn(f64, f64) -> f64) -> Option<f64> {
    Some(combine(ours?, theirs?))
}

/// What both kinds of histogram have. One that is empty says nothing of the extremes.
macro_rules! add_summary {
    ($ours:ident, $theirs:ident) => {
        if $ours.count == 0 {
            $ours.sum = $theirs.sum;
            $ours.min = $theirs.min;
            $ours.max = $theirs.max;
        } else if $theirs.count > 0 {
            $ours.sum = both($ours.sum, $theirs.sum, |ours, theirs| ours + theirs);
            $ours.min = both($ours.min, $theirs.min, f64::min);
            $ours.max = both($ours.max, $theirs.max, f64::max);
        }
        $ours.count = $ours.count.saturating_add($theirs.count);
    };
}

macro_rules! subtract_summary {
    ($ours:ident, $theirs:ident) => {
        $ours.count -= $theirs.count;
        $ours.sum = both($ours.sum, $theirs.sum, |ours, theirs| ours - theirs);
        $ours.forget_extremes();
    };
}

fn has_same_buckets(ours: &HistogramDataPoint, theirs: &HistogramDataPoint) -> bool {
    ours.explicit_bounds == theirs.explicit_bounds
        && ours.bucket_counts.len() == theirs.bucket_counts.len()
}

impl Total for HistogramDataPoint {
    common_parts!();

    fn has_value(&self) -> bool {
        self.flags & NO_RECORDED_VALUE == 0
    }

    fn forget_extremes(&mut self) {
        self.min = None;
        self.max = None;
    }

    fn add(&mut self, other: &Self) -> bool {
        if !has_same_buckets(self, other) {
            return false;
        }
        for (ours, theirs) in self.bucket_counts.iter_mut().zip(&other.bucket_counts) {
            *ours = ours.saturating_add(*theirs);
        }
        add_summary!(self, other);
        true
    }

    fn subtract(&mut self, earlier: &Self) -> bool {
        let mut pairs = self.bucket_counts.iter().zip(&earlier.bucket_counts);
        let has_fallen = self.count < earlier.count || pairs.any(|(ours, theirs)| ours < theirs);
        if has_fallen || !has_same_buckets(self, earlier) {
            return false;
        }
        for (ours, theirs) in self.bucket_counts.iter_mut().zip(&earlier.bucket_counts) {
            *ours -= theirs;
        }
        subtract_summary!(self, earlier);
        true
    }
}

/// The index and count of each bucket that is not empty, at a scale that is `steps` lower.
pub fn filled_buckets(buckets: Option<&Buckets>, steps: u32) -> impl Iterator<Item = (i64, u64)> {
    let indexed = buckets.into_iter().flat_map(|buckets| {
        (i64::from(buckets.offset)..).zip(buckets.bucket_counts.iter().copied())
    });
    indexed
        .filter(|(_, count)| *count > 0)
        .map(move |(index, count)| (index >> steps.min(i64::BITS - 1), count))
}

/// One sign of two histograms, each with the steps down to their common scale.
type Pair<'a> = [(Option<&'a Buckets>, u32); 2];

fn pairs<'a>(points: [&'a ExponentialHistogramDataPoint; 2], scale: i32) -> [Pair<'a>; 2] {
    let steps = |point: &ExponentialHistogramDataPoint| point.scale.abs_diff(scale);
    [
        points.map(|point| (point.positive.as_ref(), steps(point))),
        points.map(|point| (point.negative.as_ref(), steps(point))),
    ]
}

fn span_of(pair: Pair<'_>) -> Option<RangeInclusive<i64>> {
    let indexes = || {
        let buckets = pair
            .into_iter()
            .flat_map(|(buckets, steps)| filled_buckets(buckets, steps));
        buckets.map(|(index, _)| index)
    };
    Some(indexes().min()?..=indexes().max()?)
}

/// The highest scale at which both fit in `most` buckets for each sign.
fn common_scale(points: [&ExponentialHistogramDataPoint; 2], most: usize) -> i32 {
    let mut scale = points[0].scale.min(points[1].scale);
    let is_too_wide =
        |pair| span_of(pair).is_some_and(|span| span.end() - span.start() >= most.max(2) as i64);
    while scale > i32::MIN && pairs(points, scale).into_iter().any(is_too_wide) {
        scale -= 1;
    }
    scale
}

/// `None` if `apply` gives that for some bucket of the second.
fn combine(pair: Pair<'_>, apply: fn(u64, u64) -> Option<u64>) -> Option<Buckets> {
    let Some(span) = span_of(pair) else {
        return Some(Buckets::default());
    };
    let width = usize::try_from(span.end() - span.start() + 1).ok()?;
    let mut counts = vec![0; width];
    for ((buckets, steps), apply) in pair.into_iter().zip([u64::checked_add, apply]) {
        for (index, count) in filled_buckets(buckets, steps) {
            let total = &mut counts[(index - span.start()) as usize];
            *total = apply(*total, count)?;
        }
    }
    let leading = counts.iter().take_while(|count| **count == 0).count();
    counts.drain(..leading);
    while counts.pop_if(|count| *count == 0).is_some() {}
    Some(Buckets {
        offset: if counts.is_empty() {
            0
        } else {
            i32::try_from(span.start() + leading as i64).ok()?
        },
        bucket_counts: counts,
    })
}

fn combine_into(
    ours: &mut ExponentialHistogramDataPoint,
    theirs: &ExponentialHistogramDataPoint,
    most_buckets: usize,
    apply: fn(u64, u64) -> Option<u64>,
) -> Option<()> {
    if ours.zero_threshold != theirs.zero_threshold {
        return None;
    }
    let scale = common_scale([ours, theirs], most_buckets);
    let [positive, negative] = pairs([ours, theirs], scale).map(|pair| combine(pair, apply));
    let (positive, negative) = positive.zip(negative)?;
    ours.zero_count = apply(ours.zero_count, theirs.zero_count)?;
    ours.scale = scale;
    ours.positive = Some(positive);
    ours.negative = Some(negative);
    Some(())
}

/// As [`Total::add`], lowering the scale until each sign has at most `most_buckets`.
pub fn add_exponential(
    ours: &mut ExponentialHistogramDataPoint,
    theirs: &ExponentialHistogramDataPoint,
    most_buckets: usize,
) -> bool {
    if combine_into(ours, theirs, most_buckets, u64::checked_add).is_none() {
        return false;
    }
    add_summary!(ours, theirs);
    true
}

/// A sender that uses more buckets than is usual keeps them.
fn bucket_limit(points: [&ExponentialHistogramDataPoint; 2]) -> usize {
    let ranges = points
        .into_iter()
        .flat_map(|point| [&point.positive, &point.negative]);
    let widths = ranges.flatten().map(|buckets| buckets.bucket_counts.len());
    widths.fold(USUAL_BUCKETS, usize::max)
}

impl Total for ExponentialHistogramDataPoint {
    common_parts!();

    fn has_value(&self) -> bool {
        self.flags & NO_RECORDED_VALUE == 0
    }

    fn forget_extremes(&mut self) {
        self.min = None;
        self.max = None;
    }

    fn add(&mut self, other: &Self) -> bool {
        add_exponential(self, other, bucket_limit([self, other]))
    }

    fn subtract(&mut self, earlier: &Self) -> bool {
        let most_buckets = bucket_limit([self, earlier]);
        if self.count < earlier.count
            || combine_into(self, earlier, most_buckets, u64::checked_sub).is_none()
        {
            return false;
        }
        subtract_summary!(self, earlier);
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn histogram() -> impl Strategy<Value = ExponentialHistogramDataPoint> {
        (
            -4..12,
            -100_000..100_000,
            prop::collection::vec(0..5_u64, 0..30),
        )
            .prop_map(
                |(scale, offset, bucket_counts)| ExponentialHistogramDataPoint {
                    scale,
                    count: bucket_counts.iter().sum(),
                    positive: Some(Buckets {
                        offset,
                        bucket_counts,
                    }),
                    ..Default::default()
                },
            )
    }

    fn at_scale(
        point: &ExponentialHistogramDataPoint,
        scale: i32,
    ) -> std::collections::BTreeMap<i64, u64> {
        let mut counts = std::collections::BTreeMap::new();
        for (index, count) in filled_buckets(point.positive.as_ref(), point.scale.abs_diff(scale)) {
            *counts.entry(index).or_default() += count;
        }
        counts
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn subtracting_undoes_adding_and_the_buckets_stay_few(first in histogram(), second in histogram()) {
            let mut total = first.clone();
            prop_assert!(total.add(&second));
            let counts = &total.positive.as_ref().unwrap().bucket_counts;
            prop_assert!(counts.len() <= USUAL_BUCKETS);
            prop_assert_eq!(counts.iter().sum::<u64>(), first.count + second.count);
            prop_assert!(second.count == 0 || !first.clone().subtract(&total));
            prop_assert!(total.subtract(&first));
            prop_assert_eq!(at_scale(&total, total.scale), at_scale(&second, total.scale));
        }
    }
}
