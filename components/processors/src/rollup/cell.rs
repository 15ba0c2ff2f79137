//! What one series has counted in one window, or in all.

use freshet_model::otlp::ExponentialHistogramDataPoint;
use freshet_model::otlp::exponential_histogram_data_point::Buckets;
use freshet_model::totals::add_exponential;
use prost::Message;

/// The finest that OTLP's SDKs use.
const HIGHEST_SCALE: i32 = 20;

/// How the values of a series are sorted into buckets. With neither field, they are only counted.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Bucketing {
    /// Each bucket's highest value.
    #[prost(double, repeated, tag = "1")]
    pub bounds: Vec<f64>,
    /// The most buckets of an exponential histogram.
    #[prost(uint32, tag = "2")]
    pub exponential: u32,
}

#[derive(Clone, Message)]
pub(super) struct Cell {
    /// When its window ends. 0 for live data, and for a total.
    #[prost(uint64, tag = "1")]
    pub end: u64,
    #[prost(uint64, tag = "2")]
    pub count: u64,
    #[prost(double, tag = "3")]
    pub sum: f64,
    #[prost(uint64, repeated, tag = "4")]
    pub buckets: Vec<u64>,
    #[prost(message, optional, boxed, tag = "5")]
    pub exponential: Option<Box<ExponentialHistogramDataPoint>>,
    /// The limit on its buckets.
    #[prost(uint32, tag = "6")]
    most_buckets: u32,
    /// Each is an `Exemplar` of OTLP.
    #[prost(bytes = "vec", repeated, tag = "7")]
    pub exemplars: Vec<Vec<u8>>,
}

impl Cell {
    pub fn ending(end: u64) -> Self {
        Self {
            end,
            ..Self::default()
        }
    }

    /// Counts `value`, which is not negative, `weight` times.
    #[inline]
    pub fn observe(&mut self, value: f64, weight: u64, bucketing: &Bucketing) {
        self.count = self.count.saturating_add(weight);
        self.sum += value * weight as f64;
        if bucketing.exponential > 0 {
            self.most_buckets = bucketing.exponential;
            self.add_exponential(&single(value, weight));
        } else if !bucketing.bounds.is_empty() {
            self.buckets.resize(bucketing.bounds.len() + 1, 0);
            let bucket =
                &mut self.buckets[bucketing.bounds.partition_point(|bound| *bound < value)];
            *bucket = bucket.saturating_add(weight);
        }
    }

    /// Adds a later cell of the same series, whose exemplars replace its own.
    pub fn add(&mut self, later: Self) {
        self.count = self.count.saturating_add(later.count);
        self.sum += later.sum;
        self.buckets
            .resize(later.buckets.len().max(self.buckets.len()), 0);
        for (ours, theirs) in self.buckets.iter_mut().zip(later.buckets) {
            *ours = ours.saturating_add(theirs);
        }
        if let Some(theirs) = later.exponential {
            self.most_buckets = later.most_buckets;
            self.add_exponential(&theirs);
        }
        self.exemplars = later.exemplars;
    }

    fn add_exponential(&mut self, theirs: &ExponentialHistogramDataPoint) {
        let Some(ours) = &mut self.exponential else {
            self.exponential = Some(Box::new(theirs.clone()));
            return;
        };
        if !add_to_known_bucket(ours, theirs) {
            add_exponential(ours, theirs, self.most_buckets as usize);
        }
    }
}

fn single(value: f64, weight: u64) -> ExponentialHistogramDataPoint {
    let is_zero = value == 0.0;
    // A bucket includes its upper bound.
    let index = (value.log2() * f64::from(1 << HIGHEST_SCALE)).ceil() - 1.0;
    ExponentialHistogramDataPoint {
        count: weight,
        sum: Some(value * weight as f64),
        min: Some(value),
        max: Some(value),
        scale: HIGHEST_SCALE,
        zero_count: if is_zero { weight } else { 0 },
        positive: (!is_zero).then(|| Buckets {
            offset: index as i32,
            bucket_counts: vec![weight],
        }),
        ..Default::default()
    }
}

/// The usual case, which needs no new buckets: one value, between the extremes so far.
fn add_to_known_bucket(
    ours: &mut ExponentialHistogramDataPoint,
    theirs: &ExponentialHistogramDataPoint,
) -> bool {
    let is_within = theirs.min == theirs.max && ours.min <= theirs.min && theirs.max <= ours.max;
    let (Some(all), Some(one), true) = (
        &mut ours.positive,
        &theirs.positive,
        is_within && theirs.scale >= ours.scale,
    ) else {
        return false;
    };
    let index = i64::from(one.offset) >> theirs.scale.abs_diff(ours.scale).min(i64::BITS - 1);
    let place = usize::try_from(index - i64::from(all.offset)).ok();
    let Some(bucket) = place.and_then(|place| all.bucket_counts.get_mut(place)) else {
        return false;
    };
    *bucket = bucket.saturating_add(theirs.count);
    ours.count = ours.count.saturating_add(theirs.count);
    ours.sum = ours.sum.zip(theirs.sum).map(|(ours, theirs)| ours + theirs);
    true
}
