//! The columns of the standard tables, in the order in which tables are created.

use freshet_model::text::{SPAN_KINDS, STATUS_CODES};
use freshet_model::view::{Buckets, Event, Exemplar, Link, Quantile};

use crate::Kind::{Attributes, Bool, Float, Int32, Keys, Label, Text, Time, UInt8, UInt32, UInt64};
use crate::List::{Counts, Floats, Picked, ShortCounts};
use crate::column::{group, log, metric, point, span, time};
use crate::row::number;
use crate::{Column, Kind, Value};

const SERVICE_NAME: Column = group("ServiceName", Label, |g| {
    Value::of(g.resource_attributes.get("service.name"))
});
const RESOURCE_ATTRIBUTES: Column = group("ResourceAttributes", Attributes, |g| {
    Value::Attributes(g.resource_attributes)
});
const RESOURCE_KEYS: Column = group("ResourceAttributesKeys", Keys, |g| {
    Value::Keys(g.resource_attributes)
})
.optional();
const SCOPE_NAME: Column = group("ScopeName", Text, |g| Value::Str(g.scope.name()));
const SCOPE_ATTRIBUTES: Column = group("ScopeAttributes", Attributes, |g| {
    Value::Attributes(g.scope.attributes())
});

const fn resource_schema_url(kind: Kind) -> Column {
    group("ResourceSchemaUrl", kind, |g| {
        Value::Str(g.resource_schema_url)
    })
}

const fn scope_schema_url(kind: Kind) -> Column {
    group("ScopeSchemaUrl", kind, |g| Value::Str(g.scope_schema_url))
}

const fn scope_version(kind: Kind) -> Column {
    group("ScopeVersion", kind, |g| Value::Str(g.scope.version()))
}

pub(crate) const LOGS: &[Column] = &[
    time("Timestamp"),
    log("TraceId", Text, |r| Value::id(r.trace_id())),
    log("SpanId", Text, |r| Value::id(r.span_id())),
    // The W3C trace flags are the low byte by definition; OTLP reserves the rest.
    log("TraceFlags", UInt8, |r| Value::int(r.flags() & 0xff)),
    log("SeverityText", Label, |r| Value::Str(r.severity_text())),
    log("SeverityNumber", UInt8, |r| Value::int(r.severity_number())).secondary(),
    SERVICE_NAME,
    log("Body", Text, |r| Value::of(r.body())),
    resource_schema_url(Label).optional(),
    RESOURCE_ATTRIBUTES,
    RESOURCE_KEYS,
    scope_schema_url(Label).optional(),
    SCOPE_NAME.optional(),
    scope_version(Label).optional(),
    SCOPE_ATTRIBUTES.optional(),
    group("ScopeAttributesKeys", Keys, |g| {
        Value::Keys(g.scope.attributes())
    })
    .optional(),
    log("LogAttributes", Attributes, |r| {
        Value::Attributes(r.attributes())
    }),
    log("LogAttributesKeys", Keys, |r| Value::Keys(r.attributes())).optional(),
    log("EventName", Text, |r| Value::Str(r.event_name())).optional(),
];

fn named(names: &[&'static str], number: i32) -> Value<'static> {
    let name = usize::try_from(number)
        .ok()
        .and_then(|index| names.get(index));
    Value::Str(name.unwrap_or(&"").as_bytes())
}

#[rustfmt::skip]
pub(crate) const TRACES: &[Column] = &[
    time("Timestamp"),
    span("TraceId", Text, |s| Value::id(s.trace_id())),
    span("SpanId", Text, |s| Value::id(s.span_id())),
    span("ParentSpanId", Text, |s| Value::id(s.parent_span_id())),
    span("TraceState", Text, |s| Value::Str(s.trace_state())),
    span("SpanName", Label, |s| Value::Str(s.name())),
    span("SpanKind", Label, |s| named(SPAN_KINDS, s.kind())),
    SERVICE_NAME,
    RESOURCE_ATTRIBUTES,
    RESOURCE_KEYS,
    SCOPE_NAME.optional(),
    scope_version(Text).optional(),
    span("SpanAttributes", Attributes, |s| Value::Attributes(s.attributes())),
    span("SpanAttributesKeys", Keys, |s| Value::Keys(s.attributes())).optional(),
    span("Duration", UInt64, |s| Value::Int(i128::from(s.end_time_unix_nano()) - i128::from(s.start_time_unix_nano()))).secondary(),
    span("StatusCode", Label, |s| named(STATUS_CODES, s.status().code())),
    span("StatusMessage", Text, |s| Value::Str(s.status().message())),
    span("Events.Timestamp", Time, |s| Value::List(Picked(s.events(), |e| Value::Time(Event::new(e).time_unix_nano())))).array().secondary(),
    span("Events.Name", Label, |s| Value::List(Picked(s.events(), |e| Value::Str(Event::new(e).name())))).array(),
    span("Events.Attributes", Attributes, |s| Value::List(Picked(s.events(), |e| Value::Attributes(Event::new(e).attributes())))).array(),
    span("Links.TraceId", Text, |s| Value::List(Picked(s.links(), |l| Value::id(Link::new(l).trace_id())))).array(),
    span("Links.SpanId", Text, |s| Value::List(Picked(s.links(), |l| Value::id(Link::new(l).span_id())))).array(),
    span("Links.TraceState", Text, |s| Value::List(Picked(s.links(), |l| Value::Str(Link::new(l).trace_state())))).array(),
    span("Links.Attributes", Attributes, |s| Value::List(Picked(s.links(), |l| Value::Attributes(Link::new(l).attributes())))).array(),
];

/// What all five metric tables start with.
pub(crate) const METRIC: &[Column] = &[
    RESOURCE_ATTRIBUTES,
    resource_schema_url(Text),
    SCOPE_NAME,
    scope_version(Text),
    SCOPE_ATTRIBUTES,
    group("ScopeDroppedAttrCount", UInt32, |g| {
        Value::int(g.scope.dropped_attributes_count())
    }),
    scope_schema_url(Text),
    SERVICE_NAME.optional(),
    metric("MetricName", Label, |m| Value::Str(m.name)),
    metric("MetricDescription", Text, |m| Value::Str(m.description)),
    metric("MetricUnit", Text, |m| Value::Str(m.unit)),
    point("Attributes", Attributes, |p| {
        Value::Attributes(p.attributes)
    }),
    point("StartTimeUnix", Time, |p| Value::Time(p.start)).secondary(),
    time("TimeUnix"),
];

const FLAGS: Column = point("Flags", UInt32, |p| Value::int(p.flags));
const TEMPORALITY: Column = metric("AggregationTemporality", Int32, |m| {
    Value::int(m.aggregation_temporality)
})
.formerly("AggTemp");

pub(crate) const NUMBER: &[Column] = &[point("Value", Float, |p| Value::Float(p.value)), FLAGS];

pub(crate) const SUM: &[Column] = &[
    TEMPORALITY,
    metric("IsMonotonic", Bool, |m| Value::Bool(m.is_monotonic)),
];

pub(crate) const TOTALS: &[Column] = &[
    point("Count", UInt64, |p| Value::int(p.count)),
    point("Sum", Float, |p| Value::Float(p.sum)).secondary(),
];

pub(crate) const EXPLICIT_BUCKETS: &[Column] = &[
    point("BucketCounts", UInt64, |p| {
        Value::List(Counts(p.bucket_counts))
    })
    .array(),
    point("ExplicitBounds", Float, |p| Value::List(Floats(p.bounds))).array(),
];

pub(crate) const EXPONENTIAL_BUCKETS: &[Column] = &[
    point("Scale", Int32, |p| Value::int(p.scale)),
    point("ZeroCount", UInt64, |p| Value::int(p.zero_count)),
    point("PositiveOffset", Int32, |p| offset(p.positive)),
    point("PositiveBucketCounts", UInt64, |p| counts(p.positive)).array(),
    point("NegativeOffset", Int32, |p| offset(p.negative)),
    point("NegativeBucketCounts", UInt64, |p| counts(p.negative)).array(),
];

fn offset(buckets: &[u8]) -> Value<'_> {
    Value::int(Buckets::new(buckets).offset().0)
}

fn counts(buckets: &[u8]) -> Value<'_> {
    Value::List(ShortCounts(Buckets::new(buckets).bucket_counts()))
}

pub(crate) const HISTOGRAM_END: &[Column] = &[
    FLAGS,
    point("Min", Float, |p| Value::Float(p.min)).secondary(),
    point("Max", Float, |p| Value::Float(p.max)).secondary(),
    TEMPORALITY.optional(),
];

#[rustfmt::skip]
pub(crate) const QUANTILES: &[Column] = &[
    point("ValueAtQuantiles.Quantile", Float, |p| Value::List(Picked(p.quantiles, |q| Value::Float(Quantile::new(q).quantile())))).array(),
    point("ValueAtQuantiles.Value", Float, |p| Value::List(Picked(p.quantiles, |q| Value::Float(Quantile::new(q).value())))).array(),
    FLAGS,
];

#[rustfmt::skip]
pub(crate) const EXEMPLARS: &[Column] = &[
    point("Exemplars.FilteredAttributes", Attributes, |p| Value::List(Picked(p.exemplars, |e| Value::Attributes(Exemplar::new(e).filtered_attributes())))).array(),
    point("Exemplars.TimeUnix", Time, |p| Value::List(Picked(p.exemplars, |e| Value::Time(Exemplar::new(e).time_unix_nano())))).array().secondary(),
    point("Exemplars.Value", Float, |p| Value::List(Picked(p.exemplars, exemplar_value))).array(),
    point("Exemplars.SpanId", Text, |p| Value::List(Picked(p.exemplars, |e| id_or(Exemplar::new(e).span_id(), &[0; 8])))).array(),
    point("Exemplars.TraceId", Text, |p| Value::List(Picked(p.exemplars, |e| id_or(Exemplar::new(e).trace_id(), &[0; 16])))).array(),
];

fn exemplar_value(exemplar: &[u8]) -> Value<'_> {
    let exemplar = Exemplar::new(exemplar);
    Value::Float(number(exemplar.as_double(), exemplar.as_int()))
}

/// Unlike other ids, an exemplar's are written as zeros when unset.
fn id_or<'a>(id: &'a [u8], zeros: &'static [u8]) -> Value<'a> {
    Value::Hex(if id.is_empty() { zeros } else { id })
}
