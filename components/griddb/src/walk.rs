//! Visits log records, data points and spans in the order of their numbers.

use freshet_model::otlp::{
    AnyValue, ExponentialHistogramDataPoint, HistogramDataPoint, InstrumentationScope, KeyValue,
    LogRecord, Metric, NumberDataPoint, Resource, Span, SummaryDataPoint, metric,
};
use freshet_model::{Data, find_attribute, log_time};

#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    pub shared: Shared<'a>,
    pub attributes: &'a [KeyValue],
    /// In nanoseconds since 1970, and 0 if unknown.
    pub time: u64,
    pub content: Content<'a>,
}

/// What the records of one scope have in common.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    pub resource: Option<&'a Resource>,
    pub resource_schema_url: &'a str,
    pub scope: Option<&'a InstrumentationScope>,
    pub scope_schema_url: &'a str,
}

impl<'a> Shared<'a> {
    pub fn resource_attributes(&self) -> &'a [KeyValue] {
        self.resource.map_or(&[], |resource| &resource.attributes)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Log(&'a LogRecord),
    Span(&'a Span),
    Point {
        metric: &'a Metric,
        start: u64,
        flags: u32,
        point: Point<'a>,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum Point<'a> {
    Number(&'a NumberDataPoint),
    Histogram(&'a HistogramDataPoint),
    Exponential(&'a ExponentialHistogramDataPoint),
    Summary(&'a SummaryDataPoint),
}

impl<'a> Item<'a> {
    /// Its own attribute, or else its resource's.
    pub fn attribute(&self, key: &str) -> Option<&'a AnyValue> {
        find_attribute(self.attributes, key)
            .or_else(|| find_attribute(self.shared.resource_attributes(), key))
    }
}

pub(crate) fn items(data: &Data) -> Vec<Item<'_>> {
    let mut items = Vec::with_capacity(data.records());
    // The signals' messages have these fields in common, and so have the kinds of data point, but
    // no trait.
    macro_rules! records {
        ($resources:expr, $scopes:ident, $records:ident) => {
            $resources.iter().flat_map(|outer| {
                outer.$scopes.iter().flat_map(move |inner| {
                    let shared = Shared {
                        resource: outer.resource.as_ref(),
                        resource_schema_url: &outer.schema_url,
                        scope: inner.scope.as_ref(),
                        scope_schema_url: &inner.schema_url,
                    };
                    inner.$records.iter().map(move |record| (shared, record))
                })
            })
        };
    }
    match data {
        Data::Logs(logs) => items.extend(records!(logs, scope_logs, log_records).map(
            |(shared, log)| {
                let time = log_time(log);
                Item {
                    shared,
                    attributes: &log.attributes,
                    time,
                    content: Content::Log(log),
                }
            },
        )),
        Data::Traces(spans) => {
            items.extend(records!(spans, scope_spans, spans).map(|(shared, span)| {
                let time = span.start_time_unix_nano;
                Item {
                    shared,
                    attributes: &span.attributes,
                    time,
                    content: Content::Span(span),
                }
            }))
        }
        Data::Metrics(metrics) => {
            for (shared, metric) in records!(metrics, scope_metrics, metrics) {
                macro_rules! points {
                    ($data:expr, $kind:path) => {
                        items.extend($data.data_points.iter().map(|point| {
                            let start = point.start_time_unix_nano;
                            let flags = point.flags;
                            let content = Content::Point {
                                metric,
                                start,
                                flags,
                                point: $kind(point),
                            };
                            Item {
                                shared,
                                attributes: &point.attributes,
                                time: point.time_unix_nano,
                                content,
                            }
                        }))
                    };
                }
                match &metric.data {
                    Some(metric::Data::Gauge(data)) => points!(data, Point::Number),
                    Some(metric::Data::Sum(data)) => points!(data, Point::Number),
                    Some(metric::Data::Histogram(data)) => points!(data, Point::Histogram),
                    Some(metric::Data::ExponentialHistogram(data)) => {
                        points!(data, Point::Exponential)
                    }
                    Some(metric::Data::Summary(data)) => points!(data, Point::Summary),
                    None => {}
                }
            }
        }
        _ => {}
    }
    items
}
