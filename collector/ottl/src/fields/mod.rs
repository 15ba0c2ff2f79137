//! Every path of every context, and the enums that go with them.

mod forms;

use freshet_model::otlp::{AggregationTemporality, SeverityNumber, metric, span, status};
use freshet_model::point_count;

use self::forms::*;
pub(crate) use self::forms::{Root, time};
use crate::error::{Ran, RunError};
use crate::value::{Messages, Value};
use crate::{Context, Item};

pub(crate) struct Field {
    pub context: Context,
    /// After the context's prefix. A name that ends in `[]` is the field as it is seen when it has
    /// a key.
    pub name: &'static str,
    /// Nil if the item's type of metric lacks it.
    pub get: for<'v> fn(&'v Item<'_>) -> Value<'v>,
    pub set: fn(&mut Item<'_>, Value<'_>) -> Ran,
    pub root: for<'v> fn(&'v mut Item<'_>) -> Option<Root<'v>>,
}

impl Field {
    pub fn takes_keys(&self) -> bool {
        [
            "attributes",
            "body",
            "cache",
            "metadata",
            "bucket_counts",
            "explicit_bounds",
            "[]",
        ]
        .iter()
        .any(|ending| self.name.ends_with(ending))
    }
}

fn inapplicable() -> RunError {
    RunError::new("this type of metric has no such field")
}

/// A field of one of the item's parts.
macro_rules! field {
    ($context:ident $name:tt $form:ty, $read:ident $write:ident $(.$member:ident)?) => {
        Field {
            context: Context::$context,
            name: $name,
            get: |item| item.$read().map_or(Value::Nil, |part| <$form>::get(&(*part)$(.$member)?)),
            set: |item, value| <$form>::set(&mut (*item.$write().ok_or_else(inapplicable)?)$(.$member)?, value),
            root: |item| <$form>::root(&mut (*item.$write()?)$(.$member)?),
        }
    };
}

/// A field that some types of metric have, in their data or in each of their points.
macro_rules! by_type {
    ($context:ident $name:literal $form:ty, $($variant:ident)|+, |$item:ident, $data:ident| $($place:tt)+) => {
        by_type!(@each $context $name $form, $($variant)|+, $item, $data, ($($place)+))
    };
    (@each $context:ident $name:literal $form:ty, $($variant:ident)|+, $index:ident, $data:ident, $place:tt) => {
        Field {
            context: Context::$context,
            name: $name,
            get: |item| match (item.index().unwrap_or_default(), item.metric().and_then(|metric| metric.data.as_ref())) {
                $(($index, Some(metric::Data::$variant($data))) => <$form>::get(&$place),)+
                _ => Value::Nil,
            },
            set: |item, value| match (item.index().unwrap_or_default(), item.metric_mut().and_then(|metric| metric.data.as_mut())) {
                $(($index, Some(metric::Data::$variant($data))) => <$form>::set(&mut $place, value),)+
                // Go passes over a metric that lacks the field, but not a point.
                _ if Context::$context == Context::Metric => Ok(()),
                _ => Err(inapplicable()),
            },
            root: |item| match (item.index().unwrap_or_default(), item.metric_mut()?.data.as_mut()) {
                $(($index, Some(metric::Data::$variant($data))) => <$form>::root(&mut $place),)+
                _ => None,
            },
        }
    };
}

/// No statement of the datapoint context can remove a point, so the index stays inside the list.
macro_rules! point {
    ($name:literal $form:ty, all.$member:ident) => {
        point!($name $form, Gauge | Sum | Histogram | ExponentialHistogram | Summary .$member)
    };
    ($name:literal $form:ty, $($variant:ident)|+ .$member:ident) => {
        by_type!(DataPoint $name $form, $($variant)|+, |index, data| data.data_points[index].$member)
    };
}

const fn read_only(
    context: Context,
    name: &'static str,
    get: for<'v> fn(&'v Item<'_>) -> Value<'v>,
) -> Field {
    Field {
        context,
        name,
        get,
        set: |_, _| Err(RunError::new("this field cannot be set")),
        root: |_| None,
    }
}

/// The one map in which a missing key reads as the empty string.
pub(crate) const TRACE_STATE_MEMBERS: &str = "trace_state[]";

/// Each context has its own.
pub(crate) static CACHE: Field = field!(Resource "cache" Plain, cache cache_mut);

#[rustfmt::skip]
pub(crate) static FIELDS: &[Field] = &[
    field!(Resource "attributes" Plain, resource resource_mut.attributes),
    field!(Resource "dropped_attributes_count" Plain, resource resource_mut.dropped_attributes_count),
    field!(Resource "schema_url" Plain, resource_url resource_url_mut),

    field!(Scope "name" Plain, scope scope_mut.name),
    field!(Scope "version" Plain, scope scope_mut.version),
    field!(Scope "attributes" Plain, scope scope_mut.attributes),
    field!(Scope "dropped_attributes_count" Plain, scope scope_mut.dropped_attributes_count),
    field!(Scope "schema_url" Plain, scope_url scope_url_mut),

    field!(Log "time" AsTime, log log_mut.time_unix_nano),
    field!(Log "time_unix_nano" Plain, log log_mut.time_unix_nano),
    field!(Log "observed_time" AsTime, log log_mut.observed_time_unix_nano),
    field!(Log "observed_time_unix_nano" Plain, log log_mut.observed_time_unix_nano),
    field!(Log "severity_number" Plain, log log_mut.severity_number),
    field!(Log "severity_text" Plain, log log_mut.severity_text),
    field!(Log "body" Plain, log log_mut.body),
    field!(Log "body.string" AsText, log log_mut.body),
    field!(Log "attributes" Plain, log log_mut.attributes),
    field!(Log "dropped_attributes_count" Plain, log log_mut.dropped_attributes_count),
    field!(Log "flags" Plain, log log_mut.flags),
    field!(Log "trace_id" TraceId, log log_mut.trace_id),
    field!(Log "trace_id.string" Hex<16>, log log_mut.trace_id),
    field!(Log "span_id" SpanId, log log_mut.span_id),
    field!(Log "span_id.string" Hex<8>, log log_mut.span_id),
    field!(Log "event_name" Plain, log log_mut.event_name),

    field!(Span "trace_id" TraceId, span span_mut.trace_id),
    field!(Span "trace_id.string" Hex<16>, span span_mut.trace_id),
    field!(Span "span_id" SpanId, span span_mut.span_id),
    field!(Span "span_id.string" Hex<8>, span span_mut.span_id),
    field!(Span "parent_span_id" SpanId, span span_mut.parent_span_id),
    field!(Span "parent_span_id.string" Hex<8>, span span_mut.parent_span_id),
    field!(Span "trace_state" Plain, span span_mut.trace_state),
    field!(Span TRACE_STATE_MEMBERS AsMap, span span_mut.trace_state),
    field!(Span "name" Plain, span span_mut.name),
    field!(Span "kind" Plain, span span_mut.kind),
    field!(Span "kind.string" AsText, span span_mut.kind),
    field!(Span "kind.deprecated_string" Deprecated, span span_mut.kind),
    field!(Span "start_time" AsTime, span span_mut.start_time_unix_nano),
    field!(Span "start_time_unix_nano" Plain, span span_mut.start_time_unix_nano),
    field!(Span "end_time" AsTime, span span_mut.end_time_unix_nano),
    field!(Span "end_time_unix_nano" Plain, span span_mut.end_time_unix_nano),
    field!(Span "attributes" Plain, span span_mut.attributes),
    field!(Span "dropped_attributes_count" Plain, span span_mut.dropped_attributes_count),
    field!(Span "events" Plain, span span_mut.events),
    field!(Span "dropped_events_count" Plain, span span_mut.dropped_events_count),
    field!(Span "links" Plain, span span_mut.links),
    field!(Span "dropped_links_count" Plain, span span_mut.dropped_links_count),
    field!(Span "status" AsMap, span span_mut.status),
    field!(Span "status.code" Code, span span_mut.status),
    field!(Span "status.message" Message, span span_mut.status),
    field!(Span "flags" Plain, span span_mut.flags),

    field!(SpanEvent "time" AsTime, event event_mut.time_unix_nano),
    field!(SpanEvent "time_unix_nano" Plain, event event_mut.time_unix_nano),
    field!(SpanEvent "name" Plain, event event_mut.name),
    field!(SpanEvent "attributes" Plain, event event_mut.attributes),
    field!(SpanEvent "dropped_attributes_count" Plain, event event_mut.dropped_attributes_count),
    read_only(Context::SpanEvent, "event_index", |item| item.index().map_or(Value::Nil, |index| Value::Int(index as i64))),

    field!(Metric "name" Plain, metric metric_mut.name),
    field!(Metric "description" Plain, metric metric_mut.description),
    field!(Metric "unit" Plain, metric metric_mut.unit),
    field!(Metric "metadata" Plain, metric metric_mut.metadata),
    Field { set: |_, _| Ok(()), ..read_only(Context::Metric, "type", metric_type) },
    read_only(Context::Metric, "data_points", |item| Value::Messages(Messages::DataPoints(item.metric().map_or(0, point_count)))),
    by_type!(Metric "aggregation_temporality" Plain, Sum | Histogram | ExponentialHistogram, |_index, data| data.aggregation_temporality),
    by_type!(Metric "is_monotonic" Plain, Sum, |_index, data| data.is_monotonic),

    point!("attributes" Plain, all.attributes),
    point!("start_time" AsTime, all.start_time_unix_nano),
    point!("start_time_unix_nano" Plain, all.start_time_unix_nano),
    point!("time" AsTime, all.time_unix_nano),
    point!("time_unix_nano" Plain, all.time_unix_nano),
    point!("flags" Plain, all.flags),
    point!("value_int" AsInt, Gauge | Sum .value),
    point!("value_double" AsDouble, Gauge | Sum .value),
    point!("exemplars" Plain, Gauge | Sum | Histogram | ExponentialHistogram .exemplars),
    point!("count" Plain, Histogram | ExponentialHistogram | Summary .count),
    point!("sum" Plain, Histogram | ExponentialHistogram | Summary .sum),
    point!("bucket_counts" Plain, Histogram .bucket_counts),
    point!("explicit_bounds" Plain, Histogram .explicit_bounds),
    point!("scale" Plain, ExponentialHistogram .scale),
    point!("zero_count" Plain, ExponentialHistogram .zero_count),
    point!("positive" AsMap, ExponentialHistogram .positive),
    point!("positive.offset" Offset, ExponentialHistogram .positive),
    point!("positive.bucket_counts" Counts, ExponentialHistogram .positive),
    point!("negative" AsMap, ExponentialHistogram .negative),
    point!("negative.offset" Offset, ExponentialHistogram .negative),
    point!("negative.bucket_counts" Counts, ExponentialHistogram .negative),
    point!("quantile_values" Plain, Summary .quantile_values),
];

const METRIC_TYPES: [&str; 6] = [
    "NONE",
    "GAUGE",
    "SUM",
    "HISTOGRAM",
    "EXPONENTIAL_HISTOGRAM",
    "SUMMARY",
];

fn metric_type<'v>(item: &'v Item<'_>) -> Value<'v> {
    Value::Int(
        match item.metric().and_then(|metric| metric.data.as_ref()) {
            None => 0,
            Some(metric::Data::Gauge(_)) => 1,
            Some(metric::Data::Sum(_)) => 2,
            Some(metric::Data::Histogram(_)) => 3,
            Some(metric::Data::ExponentialHistogram(_)) => 4,
            Some(metric::Data::Summary(_)) => 5,
        },
    )
}

/// Every enum's name, its number, and the context that it speaks of.
pub(crate) fn enums() -> Vec<(String, i64, Context)> {
    let mut enums = Vec::new();
    for number in 0..=SeverityNumber::Fatal4.into() {
        let indexed = |prefix: &str, names: &[&str]| {
            names
                .get(number as usize)
                .map(|name| format!("{prefix}{name}"))
        };
        let names = [
            (
                SeverityNumber::try_from(number)
                    .ok()
                    .map(|known| known.as_str_name().to_owned()),
                Context::Log,
            ),
            (
                span::SpanKind::try_from(number)
                    .ok()
                    .map(|known| known.as_str_name().to_owned()),
                Context::Span,
            ),
            (
                status::StatusCode::try_from(number)
                    .ok()
                    .map(|known| known.as_str_name().to_owned()),
                Context::Span,
            ),
            (
                AggregationTemporality::try_from(number)
                    .ok()
                    .map(|known| known.as_str_name().to_owned()),
                Context::Metric,
            ),
            (indexed("METRIC_DATA_TYPE_", &METRIC_TYPES), Context::Metric),
            (
                indexed("FLAG_", &["NONE", "NO_RECORDED_VALUE"]),
                Context::DataPoint,
            ),
        ];
        enums.extend(
            names
                .into_iter()
                .filter_map(|(name, context)| Some((name?, number.into(), context))),
        );
    }
    enums
}
