//! The OTLP messages as one table, from which both decoders and both encoders are generated.

use std::marker::PhantomData;

pub(crate) use freshet_model::otlp::exponential_histogram_data_point::Buckets;
pub(crate) use freshet_model::otlp::summary_data_point::ValueAtQuantile;
pub(crate) use freshet_model::otlp::*;

/// A field's type in the schema. Several are held in one Rust type, and differ only in how they are
/// encoded.
pub(crate) trait Kind {
    type Value: Default;
}

macro_rules! scalar_kinds {
    ($($kind:ident: $value:ty,)*) => {$(
        pub(crate) struct $kind;

        impl Kind for $kind {
            type Value = $value;
        }
    )*};
}

scalar_kinds! {
    Text: String,
    Bytes: Vec<u8>,
    Bool: bool,
    Double: f64,
    Int32: i32,
    Sint32: i32,
    Uint32: u32,
    Fixed32: u32,
    Int64: i64,
    Sfixed64: i64,
    Uint64: u64,
    Fixed64: u64,
}

/// An id of `N` bytes, held as no bytes when unset.
pub(crate) struct Id<const N: usize>;

impl<const N: usize> Kind for Id<N> {
    type Value = Vec<u8>;
}

impl<const N: usize> Id<N> {
    /// An id of all zeros means "none", and gets the one spelling that the rest of the collector
    /// looks for.
    #[inline]
    pub fn value(id: [u8; N]) -> Vec<u8> {
        if id == [0; N] {
            Vec::new()
        } else {
            id.to_vec()
        }
    }
}

/// An open enumeration: numbers without a name are kept.
pub(crate) struct Enum<E>(PhantomData<E>);

impl<E> Kind for Enum<E> {
    type Value = i32;
}

/// Skipping these as unknown fields would lose their points without a word.
pub(crate) const RETIRED_METRIC: &str =
    "this metric type was removed before OTLP 1.0 and is not supported";

/// Calls the macro `$generate` with the table.
///
/// A row is `number "jsonName" | "olderName" field: label(Kind)`, and rows are in the order in
/// which Go writes JSON.
///
/// | Label | Field |
/// |---|---|
/// | `plain` | left out when it has the default value |
/// | `optional` | an `Option`, left out when `None` |
/// | `embedded` | an `Option` of a message that Go always writes |
/// | `oneof` | one variant of an `Option` of an enum |
/// | `repeated`, `packed`, `nested` | a list: of messages or text, of numbers, or through which values recurse |
///
/// `fallback` is an older spelling of a list, used only when the list itself is empty, because some
/// writers sent both. `retired` fields are refused.
macro_rules! with_messages {
    ($generate:ident) => {
        $generate! {
            AnyValue {
                1 "stringValue" value: oneof(Text, any_value::Value::StringValue),
                2 "boolValue" value: oneof(Bool, any_value::Value::BoolValue),
                3 "intValue" value: oneof(Int64, any_value::Value::IntValue),
                4 "doubleValue" value: oneof(Double, any_value::Value::DoubleValue),
                5 "arrayValue" value: oneof(ArrayValue, any_value::Value::ArrayValue),
                6 "kvlistValue" value: oneof(KeyValueList, any_value::Value::KvlistValue),
                7 "bytesValue" value: oneof(Bytes, any_value::Value::BytesValue),
                8 "stringValueStrindex" value: oneof(Int32, any_value::Value::StringValueStrindex),
            };
            ArrayValue {
                1 "values" values: nested(AnyValue),
            };
            KeyValueList {
                1 "values" values: nested(KeyValue),
            };
            KeyValue {
                1 "key" key: plain(Text),
                2 "value" value: embedded(AnyValue),
                3 "keyStrindex" key_strindex: plain(Int32),
            };
            InstrumentationScope {
                1 "name" name: plain(Text),
                2 "version" version: plain(Text),
                3 "attributes" attributes: repeated(KeyValue),
                4 "droppedAttributesCount" dropped_attributes_count: plain(Uint32),
            };
            EntityRef {
                1 "schemaUrl" schema_url: plain(Text),
                2 "type" r#type: plain(Text),
                3 "idKeys" id_keys: repeated(Text),
                4 "descriptionKeys" description_keys: repeated(Text),
            };
            Resource {
                1 "attributes" attributes: repeated(KeyValue),
                2 "droppedAttributesCount" dropped_attributes_count: plain(Uint32),
                3 "entityRefs" entity_refs: repeated(EntityRef),
            };

            ResourceLogs {
                1 "resource" resource: embedded(Resource),
                2 "scopeLogs" scope_logs: repeated(ScopeLogs),
                3 "schemaUrl" schema_url: plain(Text),
            } {fallback 1000 "instrumentationLibraryLogs" | "deprecatedScopeLogs" scope_logs: ScopeLogs};
            ScopeLogs {
                1 "scope" | "instrumentationLibrary" scope: embedded(InstrumentationScope),
                2 "logRecords" | "logs" log_records: repeated(LogRecord),
                3 "schemaUrl" schema_url: plain(Text),
            };
            LogRecord {
                1 "timeUnixNano" time_unix_nano: plain(Fixed64),
                11 "observedTimeUnixNano" observed_time_unix_nano: plain(Fixed64),
                2 "severityNumber" severity_number: plain(Enum<SeverityNumber>),
                3 "severityText" severity_text: plain(Text),
                5 "body" body: embedded(AnyValue),
                6 "attributes" attributes: repeated(KeyValue),
                7 "droppedAttributesCount" dropped_attributes_count: plain(Uint32),
                8 "flags" flags: plain(Fixed32),
                9 "traceId" trace_id: plain(Id<16>),
                10 "spanId" span_id: plain(Id<8>),
                12 "eventName" event_name: plain(Text),
            };

            ResourceSpans {
                1 "resource" resource: embedded(Resource),
                2 "scopeSpans" scope_spans: repeated(ScopeSpans),
                3 "schemaUrl" schema_url: plain(Text),
            } {fallback 1000 "instrumentationLibrarySpans" | "deprecatedScopeSpans" scope_spans: ScopeSpans};
            ScopeSpans {
                1 "scope" | "instrumentationLibrary" scope: embedded(InstrumentationScope),
                2 "spans" spans: repeated(Span),
                3 "schemaUrl" schema_url: plain(Text),
            };
            Span {
                1 "traceId" trace_id: plain(Id<16>),
                2 "spanId" span_id: plain(Id<8>),
                3 "traceState" trace_state: plain(Text),
                4 "parentSpanId" parent_span_id: plain(Id<8>),
                16 "flags" flags: plain(Fixed32),
                5 "name" name: plain(Text),
                6 "kind" kind: plain(Enum<span::SpanKind>),
                7 "startTimeUnixNano" start_time_unix_nano: plain(Fixed64),
                8 "endTimeUnixNano" end_time_unix_nano: plain(Fixed64),
                9 "attributes" attributes: repeated(KeyValue),
                10 "droppedAttributesCount" dropped_attributes_count: plain(Uint32),
                11 "events" events: repeated(span::Event),
                12 "droppedEventsCount" dropped_events_count: plain(Uint32),
                13 "links" links: repeated(span::Link),
                14 "droppedLinksCount" dropped_links_count: plain(Uint32),
                15 "status" status: embedded(Status),
            };
            span::Event {
                1 "timeUnixNano" time_unix_nano: plain(Fixed64),
                2 "name" name: plain(Text),
                3 "attributes" attributes: repeated(KeyValue),
                4 "droppedAttributesCount" dropped_attributes_count: plain(Uint32),
            };
            span::Link {
                1 "traceId" trace_id: plain(Id<16>),
                2 "spanId" span_id: plain(Id<8>),
                3 "traceState" trace_state: plain(Text),
                4 "attributes" attributes: repeated(KeyValue),
                5 "droppedAttributesCount" dropped_attributes_count: plain(Uint32),
                6 "flags" flags: plain(Fixed32),
            };
            Status {
                2 "message" message: plain(Text),
                3 "code" code: plain(Enum<status::StatusCode>),
            };

            ResourceMetrics {
                1 "resource" resource: embedded(Resource),
                2 "scopeMetrics" scope_metrics: repeated(ScopeMetrics),
                3 "schemaUrl" schema_url: plain(Text),
            } {fallback 1000 "instrumentationLibraryMetrics" | "deprecatedScopeMetrics" scope_metrics: ScopeMetrics};
            ScopeMetrics {
                1 "scope" | "instrumentationLibrary" scope: embedded(InstrumentationScope),
                2 "metrics" metrics: repeated(Metric),
                3 "schemaUrl" schema_url: plain(Text),
            };
            Metric {
                1 "name" name: plain(Text),
                2 "description" description: plain(Text),
                3 "unit" unit: plain(Text),
                5 "gauge" | "doubleGauge" data: oneof(Gauge, metric::Data::Gauge),
                7 "sum" | "doubleSum" data: oneof(Sum, metric::Data::Sum),
                9 "histogram" | "doubleHistogram" data: oneof(Histogram, metric::Data::Histogram),
                10 "exponentialHistogram" data: oneof(ExponentialHistogram, metric::Data::ExponentialHistogram),
                11 "summary" | "doubleSummary" data: oneof(Summary, metric::Data::Summary),
                12 "metadata" metadata: repeated(KeyValue),
            } [retired 4 "intGauge", 6 "intSum", 8 "intHistogram"];
            Gauge {
                1 "dataPoints" data_points: repeated(NumberDataPoint),
            };
            Sum {
                1 "dataPoints" data_points: repeated(NumberDataPoint),
                2 "aggregationTemporality" aggregation_temporality: plain(Enum<AggregationTemporality>),
                3 "isMonotonic" is_monotonic: plain(Bool),
            };
            Histogram {
                1 "dataPoints" data_points: repeated(HistogramDataPoint),
                2 "aggregationTemporality" aggregation_temporality: plain(Enum<AggregationTemporality>),
            };
            ExponentialHistogram {
                1 "dataPoints" data_points: repeated(ExponentialHistogramDataPoint),
                2 "aggregationTemporality" aggregation_temporality: plain(Enum<AggregationTemporality>),
            };
            Summary {
                1 "dataPoints" data_points: repeated(SummaryDataPoint),
            };
            NumberDataPoint {
                7 "attributes" attributes: repeated(KeyValue),
                2 "startTimeUnixNano" start_time_unix_nano: plain(Fixed64),
                3 "timeUnixNano" time_unix_nano: plain(Fixed64),
                4 "asDouble" value: oneof(Double, number_data_point::Value::AsDouble),
                6 "asInt" value: oneof(Sfixed64, number_data_point::Value::AsInt),
                5 "exemplars" exemplars: repeated(Exemplar),
                8 "flags" flags: plain(Uint32),
            };
            HistogramDataPoint {
                9 "attributes" attributes: repeated(KeyValue),
                2 "startTimeUnixNano" start_time_unix_nano: plain(Fixed64),
                3 "timeUnixNano" time_unix_nano: plain(Fixed64),
                4 "count" count: plain(Fixed64),
                5 "sum" sum: optional(Double),
                6 "bucketCounts" bucket_counts: packed(Fixed64),
                7 "explicitBounds" explicit_bounds: packed(Double),
                8 "exemplars" exemplars: repeated(Exemplar),
                10 "flags" flags: plain(Uint32),
                11 "min" min: optional(Double),
                12 "max" max: optional(Double),
            };
            ExponentialHistogramDataPoint {
                1 "attributes" attributes: repeated(KeyValue),
                2 "startTimeUnixNano" start_time_unix_nano: plain(Fixed64),
                3 "timeUnixNano" time_unix_nano: plain(Fixed64),
                4 "count" count: plain(Fixed64),
                5 "sum" sum: optional(Double),
                6 "scale" scale: plain(Sint32),
                7 "zeroCount" zero_count: plain(Fixed64),
                8 "positive" positive: embedded(Buckets),
                9 "negative" negative: embedded(Buckets),
                10 "flags" flags: plain(Uint32),
                11 "exemplars" exemplars: repeated(Exemplar),
                12 "min" min: optional(Double),
                13 "max" max: optional(Double),
                14 "zeroThreshold" zero_threshold: plain(Double),
            };
            Buckets {
                1 "offset" offset: plain(Sint32),
                2 "bucketCounts" bucket_counts: packed(Uint64),
            };
            SummaryDataPoint {
                7 "attributes" attributes: repeated(KeyValue),
                2 "startTimeUnixNano" start_time_unix_nano: plain(Fixed64),
                3 "timeUnixNano" time_unix_nano: plain(Fixed64),
                4 "count" count: plain(Fixed64),
                5 "sum" sum: plain(Double),
                6 "quantileValues" quantile_values: repeated(ValueAtQuantile),
                8 "flags" flags: plain(Uint32),
            };
            ValueAtQuantile {
                1 "quantile" quantile: plain(Double),
                2 "value" value: plain(Double),
            };
            Exemplar {
                7 "filteredAttributes" filtered_attributes: repeated(KeyValue),
                2 "timeUnixNano" time_unix_nano: plain(Fixed64),
                3 "asDouble" value: oneof(Double, exemplar::Value::AsDouble),
                6 "asInt" value: oneof(Sfixed64, exemplar::Value::AsInt),
                5 "traceId" trace_id: plain(Id<16>),
                4 "spanId" span_id: plain(Id<8>),
            };
        }
    };
}
pub(crate) use with_messages;

macro_rules! message_kinds {
    ($($message:ty { $($rows:tt)* } $({fallback $($fallback:tt)*})? $([retired $($retired:tt)*])?;)*) => {$(
        impl Kind for $message {
            type Value = Self;
        }
    )*};
}
with_messages!(message_kinds);
