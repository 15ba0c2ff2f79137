//! The fields that every record of a signal has. They are also the columns of the default layouts.

use freshet_model::otlp::exponential_histogram_data_point::Buckets;
use freshet_model::otlp::{
    Exemplar, LogRecord, Metric, Span, any_value, exemplar, metric, number_data_point,
};
use freshet_model::text::{SPAN_KINDS, STATUS_CODES};
use freshet_model::{Cell, Signal, find_attribute};
use freshet_table::cell_of;

use crate::cells::{id, integer, json, label, list, map, nonzero, object, string, time};
use crate::container::{Column, Container, Kind, Precision};
use crate::walk::{Content, Item, Point};

/// The key of the default layouts. A record that is sent again has the same one, and no other
/// record has.
pub(crate) const ID: &str = "freshet_id";
/// Where a data point keeps what has no column, or what its column cannot hold.
pub(crate) const DETAILS: &str = "details";

/// Columns that not every container of a default layout has.
pub(crate) const OPTIONAL: [&str; 2] = ["body_type", "extras"];
/// Fields without which a record is still worth storing, if they do not fit their columns.
pub(crate) const SECONDARY: [&str; 15] = [
    "observed_time",
    "severity_number",
    "flags",
    "start_time",
    "description",
    "sum",
    "min",
    "max",
    DETAILS,
    "end_time",
    "duration",
    "status_message",
    "events",
    "links",
    "extras",
];

/// A name, and its type in a default layout.
type Field = (&'static str, &'static str);

const LOG: &[Field] = &[
    ("observed_time", "TIMESTAMP"),
    ("severity", "STRING"),
    ("severity_number", "INTEGER"),
    ("event_name", "STRING"),
    ("trace_id", "STRING"),
    ("span_id", "STRING"),
    ("flags", "LONG"),
    ("body_type", "STRING"),
];
const POINT: &[Field] = &[
    ("start_time", "TIMESTAMP"),
    ("name", "STRING"),
    ("description", "STRING"),
    ("unit", "STRING"),
    ("metric_type", "STRING"),
    ("temporality", "STRING"),
    ("monotonic", "BOOL"),
    ("flags", "LONG"),
    ("value", "DOUBLE"),
    ("int_value", "LONG"),
    ("count", "LONG"),
    ("sum", "DOUBLE"),
    ("min", "DOUBLE"),
    ("max", "DOUBLE"),
    (DETAILS, "STRING"),
];
const SPAN: &[Field] = &[
    ("end_time", "TIMESTAMP"),
    ("duration", "LONG"),
    ("name", "STRING"),
    ("kind", "STRING"),
    ("trace_id", "STRING"),
    ("span_id", "STRING"),
    ("parent_span_id", "STRING"),
    ("trace_state", "STRING"),
    ("flags", "LONG"),
    ("status_code", "STRING"),
    ("status_message", "STRING"),
    ("events", "STRING"),
    ("links", "STRING"),
];
const SHARED: &[Field] = &[
    ("service_name", "STRING"),
    ("resource", "STRING"),
    ("scope_name", "STRING"),
    ("scope_version", "STRING"),
    ("scope_attributes", "STRING"),
    ("extras", "STRING"),
];

/// In the order of [`values`].
pub(crate) fn fields(signal: Signal) -> impl Iterator<Item = Field> {
    let parts = match signal {
        Signal::Logs => [LOG, SHARED],
        Signal::Metrics => [POINT, SHARED],
        Signal::Traces => [SPAN, SHARED],
        _ => [&[][..]; 2],
    };
    parts.into_iter().flatten().copied()
}

/// A collection, because a time series keeps only one row for each millisecond.
pub(crate) fn layout(signal: Signal) -> Container {
    let body = (signal == Signal::Logs).then_some(("body", "STRING"));
    let first = [(ID, "STRING"), ("time", "TIMESTAMP")]
        .into_iter()
        .chain(body);
    let columns = first
        .chain([("attributes", "STRING")])
        .chain(fields(signal))
        .map(|(name, type_name)| Column {
            name: name.to_owned(),
            type_name: type_name.to_owned(),
            precision: (type_name == "TIMESTAMP").then_some(Precision::Nanosecond),
        });
    Container {
        kind: Kind::Collection,
        key_columns: 1,
        columns: columns.collect(),
    }
}

pub(crate) fn values(item: &Item<'_>) -> Vec<Cell> {
    let mut values = match item.content {
        Content::Log(log) => log_values(log).into(),
        Content::Span(span) => span_values(span).into(),
        Content::Point {
            metric,
            start,
            flags,
            point,
        } => point_values(metric, start, flags, point),
    };
    let resource = item.shared.resource_attributes();
    let scope = item.shared.scope;
    values.extend([
        cell_of(find_attribute(resource, "service.name")),
        json(resource),
        scope.map_or(Cell::Null, |scope| string(&scope.name)),
        scope.map_or(Cell::Null, |scope| string(&scope.version)),
        scope.map_or(Cell::Null, |scope| json(&scope.attributes)),
        extras(item),
    ]);
    values
}

/// The rarely used rest of OTLP.
fn extras(item: &Item<'_>) -> Cell {
    let shared = item.shared;
    let keys = |keys: &[String]| list(keys.iter().cloned().map(Cell::Text));
    let entities = shared
        .resource
        .into_iter()
        .flat_map(|resource| &resource.entity_refs)
        .map(|entity| {
            object([
                ("type", string(&entity.r#type)),
                ("schema_url", string(&entity.schema_url)),
                ("id_keys", keys(&entity.id_keys)),
                ("description_keys", keys(&entity.description_keys)),
            ])
        });
    let dropped_of_resource = shared
        .resource
        .map_or(0, |resource| resource.dropped_attributes_count);
    let dropped_of_scope = shared
        .scope
        .map_or(0, |scope| scope.dropped_attributes_count);
    let mut entries = vec![
        ("resource_schema_url", string(shared.resource_schema_url)),
        ("resource_dropped_attributes", nonzero(dropped_of_resource)),
        ("entities", list(entities)),
        ("scope_schema_url", string(shared.scope_schema_url)),
        ("scope_dropped_attributes", nonzero(dropped_of_scope)),
    ];
    match item.content {
        Content::Log(log) => {
            entries.push(("dropped_attributes", nonzero(log.dropped_attributes_count)))
        }
        Content::Point { metric, .. } => entries.push(("metadata", map(&metric.metadata))),
        Content::Span(span) => entries.extend([
            ("dropped_attributes", nonzero(span.dropped_attributes_count)),
            ("dropped_events", nonzero(span.dropped_events_count)),
            ("dropped_links", nonzero(span.dropped_links_count)),
        ]),
    }
    object(entries)
}

fn log_values(log: &LogRecord) -> [Cell; LOG.len()] {
    [
        time(log.observed_time_unix_nano),
        string(&log.severity_text),
        nonzero(log.severity_number),
        string(&log.event_name),
        id(&log.trace_id),
        id(&log.span_id),
        nonzero(log.flags),
        body_type(log),
    ]
}

/// What the text in the column `body` stands for, unless the body is text.
fn body_type(log: &LogRecord) -> Cell {
    string(
        match log.body.as_ref().and_then(|body| body.value.as_ref()) {
            Some(any_value::Value::BoolValue(_)) => "bool",
            Some(any_value::Value::IntValue(_)) => "int",
            Some(any_value::Value::DoubleValue(_)) => "double",
            Some(any_value::Value::BytesValue(_)) => "bytes",
            Some(any_value::Value::ArrayValue(_)) => "array",
            Some(any_value::Value::KvlistValue(_)) => "map",
            _ => "",
        },
    )
}

fn span_values(span: &Span) -> [Cell; SPAN.len()] {
    let start = span.start_time_unix_nano;
    let end = span.end_time_unix_nano;
    let events = span.events.iter().map(|event| {
        let attributes = map(&event.attributes);
        object([
            ("time", time(event.time_unix_nano)),
            ("name", string(&event.name)),
            ("attributes", attributes),
            (
                "dropped_attributes",
                nonzero(event.dropped_attributes_count),
            ),
        ])
    });
    let links = span.links.iter().map(|link| {
        object([
            ("trace_id", id(&link.trace_id)),
            ("span_id", id(&link.span_id)),
            ("trace_state", string(&link.trace_state)),
            ("attributes", map(&link.attributes)),
            ("flags", nonzero(link.flags)),
            ("dropped_attributes", nonzero(link.dropped_attributes_count)),
        ])
    });
    [
        time(end),
        if start == 0 || end == 0 {
            Cell::Null
        } else {
            integer(i128::from(end) - i128::from(start))
        },
        string(&span.name),
        label(SPAN_KINDS, span.kind),
        id(&span.trace_id),
        id(&span.span_id),
        id(&span.parent_span_id),
        string(&span.trace_state),
        nonzero(span.flags),
        label(
            STATUS_CODES,
            span.status.as_ref().map_or(0, |status| status.code),
        ),
        span.status
            .as_ref()
            .map_or(Cell::Null, |status| string(&status.message)),
        list(events),
        list(links),
    ]
}

fn point_values(metric: &Metric, start: u64, flags: u32, point: Point<'_>) -> Vec<Cell> {
    let (kind, temporality, monotonic) = match &metric.data {
        Some(metric::Data::Sum(sum)) => (
            "sum",
            sum.aggregation_temporality,
            Cell::Bool(sum.is_monotonic),
        ),
        Some(metric::Data::Histogram(data)) => {
            ("histogram", data.aggregation_temporality, Cell::Null)
        }
        Some(metric::Data::ExponentialHistogram(data)) => (
            "exponential_histogram",
            data.aggregation_temporality,
            Cell::Null,
        ),
        Some(metric::Data::Summary(_)) => ("summary", 0, Cell::Null),
        Some(metric::Data::Gauge(_)) | None => ("gauge", 0, Cell::Null),
    };
    let (value, count, totals) = match point {
        Point::Number(point) => (point.value, None, [None; 3]),
        Point::Histogram(point) => (None, Some(point.count), [point.sum, point.min, point.max]),
        Point::Exponential(point) => (None, Some(point.count), [point.sum, point.min, point.max]),
        Point::Summary(point) => (None, Some(point.count), [Some(point.sum), None, None]),
    };
    let (value, int_value) = match value {
        Some(number_data_point::Value::AsDouble(value)) => (Cell::Float(value), Cell::Null),
        Some(number_data_point::Value::AsInt(value)) => (Cell::Int(value), Cell::Int(value)),
        None => (Cell::Null, Cell::Null),
    };
    let [sum, min, max] = totals.map(|total| total.map_or(Cell::Null, Cell::Float));
    let floats = [
        ("value", &value),
        ("sum", &sum),
        ("min", &min),
        ("max", &max),
    ]
    .into_iter();
    let infinite = floats
        .filter(|(_, cell)| is_infinite(cell))
        .map(|(name, cell)| (name, cell.clone()));
    let details = object(details(point).into_iter().chain(infinite));
    let values: [Cell; POINT.len()] = [
        time(start),
        string(&metric.name),
        string(&metric.description),
        string(&metric.unit),
        string(kind),
        label(&["", "Delta", "Cumulative"], temporality),
        monotonic,
        nonzero(flags),
        value,
        int_value,
        count.map_or(Cell::Null, integer),
        sum,
        min,
        max,
        details,
    ];
    values.into()
}

fn details(point: Point<'_>) -> Vec<(&'static str, Cell)> {
    let counts = |counts: &[u64]| list(counts.iter().copied().map(integer));
    let buckets = |buckets: Option<&Buckets>| {
        buckets.map_or(Cell::Null, |buckets| {
            object([
                ("offset", integer(buckets.offset)),
                ("bucket_counts", counts(&buckets.bucket_counts)),
            ])
        })
    };
    match point {
        Point::Number(point) => vec![exemplars(&point.exemplars)],
        Point::Histogram(point) => vec![
            (
                "explicit_bounds",
                list(point.explicit_bounds.iter().copied().map(Cell::Float)),
            ),
            ("bucket_counts", counts(&point.bucket_counts)),
            exemplars(&point.exemplars),
        ],
        Point::Exponential(point) => vec![
            ("scale", integer(point.scale)),
            ("zero_count", integer(point.zero_count)),
            ("zero_threshold", Cell::Float(point.zero_threshold)),
            ("positive", buckets(point.positive.as_ref())),
            ("negative", buckets(point.negative.as_ref())),
            exemplars(&point.exemplars),
        ],
        Point::Summary(point) => {
            let quantiles = point.quantile_values.iter();
            let quantiles = quantiles.map(|at| {
                object([
                    ("quantile", Cell::Float(at.quantile)),
                    ("value", Cell::Float(at.value)),
                ])
            });
            vec![("quantiles", list(quantiles))]
        }
    }
}

fn exemplars(exemplars: &[Exemplar]) -> (&'static str, Cell) {
    let exemplars = exemplars.iter().map(|exemplar| {
        let value = exemplar.value.map_or(Cell::Null, |value| match value {
            exemplar::Value::AsDouble(value) => Cell::Float(value),
            exemplar::Value::AsInt(value) => Cell::Int(value),
        });
        object([
            ("time", time(exemplar.time_unix_nano)),
            ("value", value),
            ("trace_id", id(&exemplar.trace_id)),
            ("span_id", id(&exemplar.span_id)),
            ("attributes", map(&exemplar.filtered_attributes)),
        ])
    });
    ("exemplars", list(exemplars))
}

pub(crate) fn is_infinite(cell: &Cell) -> bool {
    matches!(cell, Cell::Float(number) if number.is_infinite())
}
