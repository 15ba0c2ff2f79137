//! Exponential histograms as Prometheus's native ones.

use freshet_model::otlp::ExponentialHistogramDataPoint;
use freshet_model::otlp::exponential_histogram_data_point::Buckets;
use freshet_model::put;
use freshet_model::totals::filled_buckets;
use freshet_model::wire::put_varint;

const LOWEST_SCHEMA: i32 = -4;
const HIGHEST_SCHEMA: i32 = 8;
/// What Prometheus's own clients have, where a point names none.
const ZERO_THRESHOLD: f64 = 1e-128;

/// The numbers of the fields, which remote write and the exposition have chosen apart.
pub(crate) struct Numbers {
    pub schema: u64,
    pub zero_threshold: u64,
    pub zero_count: u64,
    /// Each is that of the spans. The deltas have the next.
    pub negative: u64,
    pub positive: u64,
}

pub(crate) fn is_too_coarse(point: &ExponentialHistogramDataPoint) -> bool {
    point.scale < LOWEST_SCHEMA
}

/// Appends all but the count and the sum.
pub(crate) fn put_buckets(
    point: &ExponentialHistogramDataPoint,
    numbers: &Numbers,
    out: &mut Vec<u8>,
) {
    let schema = point.scale.min(HIGHEST_SCHEMA);
    let threshold = if point.zero_threshold > 0.0 {
        point.zero_threshold
    } else {
        ZERO_THRESHOLD
    };
    put::signed(numbers.schema, schema.into(), out);
    put::double(numbers.zero_threshold, threshold, out);
    put::varint(numbers.zero_count, point.zero_count, out);
    let steps = point.scale.abs_diff(schema);
    put_sign(numbers.negative, point.negative.as_ref(), steps, out);
    put_sign(numbers.positive, point.positive.as_ref(), steps, out);
}

/// Runs of buckets that are not empty, and then each count less the one before.
fn put_sign(number: u64, buckets: Option<&Buckets>, steps: u32, out: &mut Vec<u8>) {
    let mut counts: Vec<(i64, i64)> = Vec::new();
    for (index, count) in filled_buckets(buckets, steps) {
        // Prometheus numbers a bucket by its upper bound, and OTLP by its lower.
        match counts.last_mut().filter(|(last, _)| *last == index + 1) {
            Some((_, total)) => *total = total.saturating_add_unsigned(count),
            None => counts.push((index + 1, 0_i64.saturating_add_unsigned(count))),
        }
    }
    let mut end = 0;
    for run in counts.chunk_by(|bucket, next| bucket.0 + 1 == next.0) {
        put::message(number, out, |out| {
            put::signed(1, run[0].0 - end, out);
            put::varint(2, run.len() as u64, out);
        });
        end = run[0].0 + run.len() as i64;
    }
    if !counts.is_empty() {
        let mut previous = 0;
        put::message(number + 1, out, |out| {
            for (_, count) in counts {
                put_varint(
                    put::zigzag(count - std::mem::replace(&mut previous, count)),
                    out,
                );
            }
        });
    }
}
