//! Random telemetry. Every struct is spelled out, so a field added to OTLP fails to compile until
//! it is covered.

use fastrand::Rng;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::exponential_histogram_data_point::Buckets;
use freshet_model::otlp::summary_data_point::ValueAtQuantile;
use freshet_model::otlp::*;
use freshet_model::{Data, Signal};

pub fn data(signal: Signal, seed: u64) -> Data {
    let rng = &mut Rng::with_seed(seed);
    match signal {
        Signal::Logs => Data::Logs(vec![any(rng)]),
        Signal::Metrics => Data::Metrics(vec![any(rng)]),
        Signal::Traces => Data::Traces(vec![any(rng)]),
        _ => unreachable!(),
    }
}

trait Random {
    fn random(rng: &mut Rng) -> Self;
}

fn any<T: Random>(rng: &mut Rng) -> T {
    T::random(rng)
}

fn some<T: Random>(rng: &mut Rng) -> Option<T> {
    Some(any(rng))
}

fn several<T: Random>(rng: &mut Rng) -> Vec<T> {
    (0..rng.usize(1..3)).map(|_| any(rng)).collect()
}

fn time(rng: &mut Rng) -> u64 {
    rng.u64(1..)
}

fn id<const N: usize>(rng: &mut Rng) -> Vec<u8> {
    if rng.bool() {
        Vec::new()
    } else {
        (0..N).map(|_| rng.u8(..)).collect()
    }
}

macro_rules! random {
    ($($kind:ty = |$rng:ident| $value:expr;)*) => {$(
        impl Random for $kind {
            fn random($rng: &mut Rng) -> Self {
                $value
            }
        }
    )*};
}

random! {
    bool = |rng| rng.bool();
    u8 = |rng| rng.u8(..);
    u32 = |rng| rng.u32(..) >> rng.u32(..32);
    i32 = |rng| rng.i32(..) >> rng.u32(..32);
    u64 = |rng| rng.u64(..) >> rng.u32(..64);
    i64 = |rng| rng.i64(..) >> rng.u32(..64);
    f64 = |rng| match f64::from_bits(rng.u64(..)) {
        value if value.is_nan() || rng.bool() => f64::from(any::<i32>(rng)) / 1000.0,
        value => value,
    };
    String = |rng| {
        let alphabet = if rng.bool() { "ab #[]" } else { "abcdefgh{\"\\\n\t\0\u{1f}é€😀" };
        let alphabet: Vec<char> = alphabet.chars().collect();
        (0..rng.usize(..64) >> rng.u32(..4)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
    };
    Value = |rng| match rng.u8(..8) {
        0 => Self::StringValue(any(rng)),
        1 => Self::BoolValue(any(rng)),
        2 => Self::IntValue(any(rng)),
        3 => Self::DoubleValue(any(rng)),
        4 => Self::ArrayValue(any(rng)),
        5 => Self::KvlistValue(any(rng)),
        6 => Self::BytesValue(any(rng)),
        _ => Self::StringValueStrindex(any(rng)),
    };
    metric::Data = |rng| match rng.u8(..5) {
        0 => Self::Gauge(any(rng)),
        1 => Self::Sum(any(rng)),
        2 => Self::Histogram(any(rng)),
        3 => Self::ExponentialHistogram(any(rng)),
        _ => Self::Summary(any(rng)),
    };
    number_data_point::Value = |rng| if rng.bool() { Self::AsInt(any(rng)) } else { Self::AsDouble(any(rng)) };
    exemplar::Value = |rng| if rng.bool() { Self::AsInt(any(rng)) } else { Self::AsDouble(any(rng)) };
}

impl<T: Random> Random for Vec<T> {
    fn random(rng: &mut Rng) -> Self {
        if rng.bool() { Vec::new() } else { several(rng) }
    }
}

impl<T: Random> Random for Option<T> {
    fn random(rng: &mut Rng) -> Self {
        (rng.u8(..4) > 0).then(|| any(rng))
    }
}

macro_rules! messages {
    ($($message:ty { $($field:ident $(: $make:expr)?),* })*) => {
        random! { $($message = |rng| Self { $($field: messages!(@field rng $($make)?)),* };)* }
    };
    (@field $rng:ident) => { any($rng) };
    (@field $rng:ident $make:expr) => { $make($rng) };
}

messages! {
    AnyValue { value }
    ArrayValue { values }
    KeyValueList { values }
    KeyValue { key, value: some, key_strindex }
    InstrumentationScope { name, version, attributes, dropped_attributes_count }
    EntityRef { schema_url, r#type, id_keys, description_keys }
    Resource { attributes, dropped_attributes_count, entity_refs }
    ResourceLogs { resource: some, scope_logs: several, schema_url }
    ScopeLogs { scope: some, log_records: several, schema_url }
    LogRecord {
        time_unix_nano: time, observed_time_unix_nano, severity_number, severity_text, body: some, attributes,
        dropped_attributes_count, flags, trace_id: id::<16>, span_id: id::<8>, event_name
    }
    ResourceSpans { resource: some, scope_spans: several, schema_url }
    ScopeSpans { scope: some, spans: several, schema_url }
    Span {
        trace_id: id::<16>, span_id: id::<8>, trace_state, parent_span_id: id::<8>, flags, name, kind,
        start_time_unix_nano: time, end_time_unix_nano, attributes, dropped_attributes_count, events,
        dropped_events_count, links, dropped_links_count, status: some
    }
    span::Event { time_unix_nano, name, attributes, dropped_attributes_count }
    span::Link { trace_id: id::<16>, span_id: id::<8>, trace_state, attributes, dropped_attributes_count, flags }
    Status { message, code }
    ResourceMetrics { resource: some, scope_metrics: several, schema_url }
    ScopeMetrics { scope: some, metrics: several, schema_url }
    Metric { name, description, unit, metadata, data: some }
    Gauge { data_points: several }
    Sum { data_points: several, aggregation_temporality, is_monotonic }
    Histogram { data_points: several, aggregation_temporality }
    ExponentialHistogram { data_points: several, aggregation_temporality }
    Summary { data_points: several }
    NumberDataPoint { attributes, start_time_unix_nano, time_unix_nano, exemplars, flags, value }
    HistogramDataPoint {
        attributes, start_time_unix_nano, time_unix_nano, count, sum, bucket_counts, explicit_bounds, exemplars,
        flags, min, max
    }
    ExponentialHistogramDataPoint {
        attributes, start_time_unix_nano, time_unix_nano, count, sum, scale, zero_count, positive: some,
        negative: some, flags, exemplars, min, max, zero_threshold
    }
    Buckets { offset, bucket_counts }
    SummaryDataPoint { attributes, start_time_unix_nano, time_unix_nano, count, sum, quantile_values, flags }
    ValueAtQuantile { quantile, value }
    Exemplar { filtered_attributes, time_unix_nano, span_id: id::<8>, trace_id: id::<16>, value }
}
