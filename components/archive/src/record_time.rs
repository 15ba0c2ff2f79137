//! The time that a record itself carries: a span's start, a point's time, a log record's time or
//! else when it was observed.

use freshet_model::otlp::{Metric, Resource, metric};
use freshet_model::{Content, Data, log_time};
use jiff::Timestamp;

/// `time` as OTLP writes it, or the nearest that OTLP can.
pub(crate) fn unix_nanos(time: Timestamp) -> u64 {
    u64::try_from(time.as_nanosecond().max(0)).unwrap_or(u64::MAX)
}

/// The end of a range of records' times. All of an archive includes what a wrong clock has dated
/// after the last day.
pub(crate) fn end_nanos(end: Timestamp) -> u64 {
    if crate::time::is_open_end(end) {
        u64::MAX
    } else {
        unix_nanos(end)
    }
}

/// The time of each record, in order.
pub(crate) fn record_times(content: &Content) -> Vec<u64> {
    let mut times = Vec::new();
    match content {
        Content::Encoded(encoded) => encoded.for_each(|record| times.push(record.time())),
        Content::Decoded(data) => times.extend(
            times_by_resource(data)
                .into_iter()
                .flat_map(|(_, times)| times),
        ),
    }
    times
}

/// Each resource, and the time of each of its records.
pub(crate) fn times_by_resource(data: &Data) -> Vec<(&Option<Resource>, Vec<u64>)> {
    macro_rules! each {
        ($groups:ident, $scopes:ident, $items:ident, $times:expr) => {
            Vec::from_iter($groups.iter().map(|group| {
                let items = group.$scopes.iter().flat_map(|scope| &scope.$items);
                (&group.resource, items.flat_map($times).collect())
            }))
        };
    }
    match data {
        Data::Logs(groups) => each!(groups, scope_logs, log_records, |log| [log_time(log)]),
        Data::Traces(groups) => each!(groups, scope_spans, spans, |span| [
            span.start_time_unix_nano
        ]),
        Data::Metrics(groups) => each!(groups, scope_metrics, metrics, point_times),
        _ => Vec::new(),
    }
}

fn point_times(metric: &Metric) -> Vec<u64> {
    macro_rules! times {
        ($data:ident) => {
            $data
                .data_points
                .iter()
                .map(|point| point.time_unix_nano)
                .collect()
        };
    }
    match &metric.data {
        Some(metric::Data::Gauge(data)) => times!(data),
        Some(metric::Data::Sum(data)) => times!(data),
        Some(metric::Data::Histogram(data)) => times!(data),
        Some(metric::Data::ExponentialHistogram(data)) => times!(data),
        Some(metric::Data::Summary(data)) => times!(data),
        None => Vec::new(),
    }
}
