//! Telemetry seen as rows. Nothing is copied.

use std::ops::ControlFlow;

use freshet_model::otlp::exponential_histogram_data_point::Buckets;
use freshet_model::otlp::summary_data_point::ValueAtQuantile;
use freshet_model::otlp::{
    Exemplar, InstrumentationScope, KeyValue, LogRecord, Metric, NumberDataPoint, Resource, Span,
    metric, number_data_point,
};
use freshet_model::{Data, log_time};

use crate::Table;

/// One record, as a row of its standard table. [`Column::value`](crate::Column::value) reads its
/// cells.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// The table that it belongs in.
    pub table: Table,
    /// The record's number in the data.
    pub number: usize,
    /// Rows with the same number here have the same resource and scope. It never falls.
    pub group: usize,
    /// The value of the table's [time column](Table::time_column).
    pub time: u64,
    pub(crate) shared: &'a Group<'a>,
    pub(crate) record: Record<'a>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Record<'a> {
    Log(&'a LogRecord),
    Span(&'a Span),
    Point(&'a Point<'a>),
}

/// What the records of one scope share.
#[derive(Debug)]
pub(crate) struct Group<'a> {
    pub resource_attributes: &'a [KeyValue],
    pub resource_schema_url: &'a str,
    pub scope: &'a InstrumentationScope,
    pub scope_schema_url: &'a str,
}

/// A data point of any metric type, with zeros for what its type lacks.
#[derive(Debug, Default)]
pub(crate) struct Point<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub unit: &'a str,
    pub temporality: i32,
    pub monotonic: bool,
    pub attributes: &'a [KeyValue],
    pub start: u64,
    pub time: u64,
    pub flags: u32,
    pub exemplars: &'a [Exemplar],
    pub value: f64,
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    pub bucket_counts: &'a [u64],
    pub bounds: &'a [f64],
    pub scale: i32,
    pub zero_count: u64,
    pub positive: Option<&'a Buckets>,
    pub negative: Option<&'a Buckets>,
    pub quantiles: &'a [ValueAtQuantile],
}

/// Visits every record in document order, until `visit` returns an error.
pub fn for_each_row<E>(
    data: &Data,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let no_scope = InstrumentationScope::default();
    let mut walk = Walk {
        visit: &mut visit,
        number: 0,
        group: 0,
    };
    walk.data(data, &no_scope).break_value().map_or(Ok(()), Err)
}

struct Walk<F> {
    visit: F,
    number: usize,
    group: usize,
}

impl<E, F: FnMut(&Row<'_>) -> Result<(), E>> Walk<F> {
    fn data(&mut self, data: &Data, no_scope: &InstrumentationScope) -> ControlFlow<E> {
        // The three signals' messages have these fields in common, but no trait.
        macro_rules! groups {
            ($resources:expr, $scopes:ident) => {
                $resources.iter().flat_map(|outer| {
                    outer.$scopes.iter().map(|inner| {
                        let group = Group {
                            resource_attributes: attributes_of(outer.resource.as_ref()),
                            resource_schema_url: &outer.schema_url,
                            scope: inner.scope.as_ref().unwrap_or(no_scope),
                            scope_schema_url: &inner.schema_url,
                        };
                        (group, inner)
                    })
                })
            };
        }
        match data {
            Data::Logs(resources) => {
                groups!(resources, scope_logs).try_for_each(|(group, scope)| {
                    self.group += 1;
                    let mut logs = scope.log_records.iter();
                    logs.try_for_each(|log| {
                        self.row(Table::Logs, log_time(log), &group, Record::Log(log))
                    })
                })
            }
            Data::Traces(resources) => {
                groups!(resources, scope_spans).try_for_each(|(group, scope)| {
                    self.group += 1;
                    let mut spans = scope.spans.iter();
                    spans.try_for_each(|span| {
                        self.row(
                            Table::Traces,
                            span.start_time_unix_nano,
                            &group,
                            Record::Span(span),
                        )
                    })
                })
            }
            Data::Metrics(resources) => {
                groups!(resources, scope_metrics).try_for_each(|(group, scope)| {
                    self.group += 1;
                    scope
                        .metrics
                        .iter()
                        .try_for_each(|metric| self.metric(metric, &group))
                })
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn metric<'a>(&mut self, metric: &'a Metric, group: &Group<'_>) -> ControlFlow<E> {
        // Likewise the four kinds of data point.
        macro_rules! common {
            ($point:expr) => {
                Point {
                    name: &metric.name,
                    description: &metric.description,
                    unit: &metric.unit,
                    attributes: &$point.attributes,
                    start: $point.start_time_unix_nano,
                    time: $point.time_unix_nano,
                    flags: $point.flags,
                    ..Point::default()
                }
            };
        }
        macro_rules! distribution {
            ($data:expr, $point:expr) => {
                Point {
                    temporality: $data.aggregation_temporality,
                    exemplars: &$point.exemplars,
                    count: $point.count,
                    sum: $point.sum.unwrap_or_default(),
                    min: $point.min.unwrap_or_default(),
                    max: $point.max.unwrap_or_default(),
                    ..common!($point)
                }
            };
        }
        let number = |point: &'a NumberDataPoint| {
            let value = match point.value {
                Some(number_data_point::Value::AsDouble(value)) => value,
                Some(number_data_point::Value::AsInt(value)) => value as f64,
                None => 0.0,
            };
            Point {
                value,
                exemplars: &point.exemplars,
                ..common!(point)
            }
        };
        let mut emit =
            |table, point: Point<'_>| self.row(table, point.time, group, Record::Point(&point));
        match &metric.data {
            Some(metric::Data::Gauge(data)) => data
                .data_points
                .iter()
                .try_for_each(|point| emit(Table::Gauge, number(point))),
            Some(metric::Data::Sum(data)) => data.data_points.iter().try_for_each(|point| {
                let temporality = data.aggregation_temporality;
                let monotonic = data.is_monotonic;
                emit(
                    Table::Sum,
                    Point {
                        temporality,
                        monotonic,
                        ..number(point)
                    },
                )
            }),
            Some(metric::Data::Histogram(data)) => data.data_points.iter().try_for_each(|point| {
                let bucket_counts = &point.bucket_counts;
                let bounds = &point.explicit_bounds;
                emit(
                    Table::Histogram,
                    Point {
                        bucket_counts,
                        bounds,
                        ..distribution!(data, point)
                    },
                )
            }),
            Some(metric::Data::ExponentialHistogram(data)) => {
                data.data_points.iter().try_for_each(|point| {
                    let point = Point {
                        scale: point.scale,
                        zero_count: point.zero_count,
                        positive: point.positive.as_ref(),
                        negative: point.negative.as_ref(),
                        ..distribution!(data, point)
                    };
                    emit(Table::ExponentialHistogram, point)
                })
            }
            Some(metric::Data::Summary(data)) => data.data_points.iter().try_for_each(|point| {
                let count = point.count;
                let sum = point.sum;
                let quantiles = &point.quantile_values;
                emit(
                    Table::Summary,
                    Point {
                        count,
                        sum,
                        quantiles,
                        ..common!(point)
                    },
                )
            }),
            None => ControlFlow::Continue(()),
        }
    }

    fn row(
        &mut self,
        table: Table,
        time: u64,
        shared: &Group<'_>,
        record: Record<'_>,
    ) -> ControlFlow<E> {
        let row = Row {
            table,
            number: self.number,
            group: self.group,
            time,
            shared,
            record,
        };
        self.number += 1;
        (self.visit)(&row).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

fn attributes_of(resource: Option<&Resource>) -> &[KeyValue] {
    resource.map_or(&[], |resource| &resource.attributes)
}
