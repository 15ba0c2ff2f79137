//! What a column means, by the names that the flat layouts give it.

use freshet_model::view::Kind;

/// A place in OTLP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::parquet) enum Role {
    Time,
    ExactTime,
    ObservedTime,
    ExactObservedTime,
    StartTime,
    ExactStartTime,
    Duration,
    TraceId,
    SpanId,
    ParentSpanId,
    TraceState,
    Service,
    ServiceNamespace,
    ServiceInstance,
    ResourceAttributes,
    ResourceSchema,
    ScopeName,
    ScopeVersion,
    ScopeAttributes,
    ScopeDropped,
    ScopeSchema,
    SeverityNumber,
    SeverityText,
    EventName,
    Body,
    BodyIsJson,
    Attributes,
    DroppedAttributes,
    DroppedEvents,
    DroppedLinks,
    Flags,
    Name,
    SpanKind,
    StatusCode,
    StatusMessage,
    Events,
    EventTimes,
    EventNames,
    EventAttributes,
    Links,
    LinkTraceIds,
    LinkSpanIds,
    LinkStates,
    LinkAttributes,
    Description,
    Unit,
    IntValue,
    DoubleValue,
    Temporality,
    IsMonotonic,
    Count,
    Sum,
    Min,
    Max,
    BucketCounts,
    Bounds,
    Scale,
    ZeroCount,
    ZeroThreshold,
    PositiveOffset,
    PositiveCounts,
    NegativeOffset,
    NegativeCounts,
    Quantiles,
    QuantileValues,
    Exemplars,
    ExemplarAttributes,
    ExemplarTimes,
    ExemplarValues,
    ExemplarSpanIds,
    ExemplarTraceIds,
    /// It only repeats what another column holds.
    Derived,
    /// The whole record, where the other columns cannot hold all of it.
    Whole,
}

pub(in crate::parquet) const ROLES: usize = Role::Whole as usize + 1;

/// `name` in lower case, and without what joins its words.
pub(super) fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "")
}

/// The kind of the records in a table with these columns, each spelled [`plain`].
pub(super) fn kind_of(names: &[String]) -> Option<Kind> {
    let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&name.as_str()));
    let is_timed = has(&["timestamp", "timeunixnano", "timeunix", "starttimeunixnano"]);
    let is_telemetry = has(&["resourceattributes", "servicename"]);
    let is_metric = has(&["metricname", "unit"]);
    let signs: [(Kind, bool, &[&str]); 7] = [
        (Kind::Span, true, &["parentspanid"]),
        (Kind::Log, true, &["body"]),
        (
            Kind::ExponentialHistogram,
            is_metric,
            &["positivebucketcounts"],
        ),
        (Kind::Histogram, is_metric, &["bucketcounts"]),
        (
            Kind::Summary,
            is_metric,
            &["quantilevalues", "valueatquantilesvalue"],
        ),
        (Kind::Sum, is_metric, &["ismonotonic"]),
        (Kind::Gauge, is_metric, &["value", "doublevalue"]),
    ];
    let (kind, ..) = signs
        .into_iter()
        .find(|(_, fits, columns)| *fits && has(columns))?;
    (is_timed && is_telemetry).then_some(kind)
}

/// The role of a column that is spelled [`plain`], in a table of `kind`.
pub(super) fn role_of(name: &str, kind: Kind) -> Option<Role> {
    let own = match kind {
        Kind::Log => of_log(name),
        Kind::Span => of_span(name),
        _ => of_point(name),
    };
    own.or_else(|| of_any(name))
}

fn of_any(name: &str) -> Option<Role> {
    Some(match name {
        "timestamp" | "timeunixnano" | "timeunix" => Role::Time,
        "timenanos" => Role::ExactTime,
        "servicename" => Role::Service,
        "servicenamespace" => Role::ServiceNamespace,
        "serviceinstanceid" => Role::ServiceInstance,
        "resourceattributes" => Role::ResourceAttributes,
        "resourceschemaurl" => Role::ResourceSchema,
        "scopename" => Role::ScopeName,
        "scopeversion" => Role::ScopeVersion,
        "scopeattributes" => Role::ScopeAttributes,
        "scopedroppedattrcount" => Role::ScopeDropped,
        "scopeschemaurl" => Role::ScopeSchema,
        "attributes" | "logattributes" | "spanattributes" | "metricattributes" => Role::Attributes,
        "flags" | "traceflags" => Role::Flags,
        "otlp" => Role::Whole,
        "timestamptime" | "year" | "month" | "day" | "hour" => Role::Derived,
        _ if name.ends_with("attributeskeys") => Role::Derived,
        _ => return None,
    })
}

fn of_log(name: &str) -> Option<Role> {
    Some(match name {
        "observedtimestamp" | "observedtimeunixnano" => Role::ObservedTime,
        "observedtimenanos" => Role::ExactObservedTime,
        "traceid" => Role::TraceId,
        "spanid" => Role::SpanId,
        "severitynumber" => Role::SeverityNumber,
        "severitytext" => Role::SeverityText,
        "eventname" => Role::EventName,
        "body" => Role::Body,
        "bodyisjson" => Role::BodyIsJson,
        "droppedattributescount" => Role::DroppedAttributes,
        _ => return None,
    })
}

fn of_span(name: &str) -> Option<Role> {
    Some(match name {
        "starttimeunixnano" => Role::Time,
        "starttimenanos" => Role::ExactTime,
        "duration" | "durationtimeunixnano" => Role::Duration,
        "traceid" => Role::TraceId,
        "spanid" => Role::SpanId,
        "parentspanid" => Role::ParentSpanId,
        "tracestate" => Role::TraceState,
        "name" | "spanname" => Role::Name,
        "kind" | "spankind" => Role::SpanKind,
        "statuscode" => Role::StatusCode,
        "statusmessage" | "statusstatusmessage" => Role::StatusMessage,
        "eventsjson" => Role::Events,
        "eventstimestamp" => Role::EventTimes,
        "eventsname" => Role::EventNames,
        "eventsattributes" => Role::EventAttributes,
        "linksjson" => Role::Links,
        "linkstraceid" => Role::LinkTraceIds,
        "linksspanid" => Role::LinkSpanIds,
        "linkstracestate" => Role::LinkStates,
        "linksattributes" => Role::LinkAttributes,
        "droppedattributescount" => Role::DroppedAttributes,
        "droppedeventscount" => Role::DroppedEvents,
        "droppedlinkscount" => Role::DroppedLinks,
        _ => return None,
    })
}

fn of_point(name: &str) -> Option<Role> {
    Some(match name {
        "starttimeunixnano" | "starttimeunix" | "starttimestamp" => Role::StartTime,
        "starttimenanos" => Role::ExactStartTime,
        "name" | "metricname" => Role::Name,
        "description" | "metricdescription" => Role::Description,
        "unit" | "metricunit" => Role::Unit,
        "intvalue" => Role::IntValue,
        "value" | "doublevalue" => Role::DoubleValue,
        "aggregationtemporality" | "aggtemp" => Role::Temporality,
        "ismonotonic" => Role::IsMonotonic,
        "count" => Role::Count,
        "sum" => Role::Sum,
        "min" => Role::Min,
        "max" => Role::Max,
        "bucketcounts" => Role::BucketCounts,
        "explicitbounds" => Role::Bounds,
        "scale" => Role::Scale,
        "zerocount" => Role::ZeroCount,
        "zerothreshold" => Role::ZeroThreshold,
        "positiveoffset" => Role::PositiveOffset,
        "positivebucketcounts" => Role::PositiveCounts,
        "negativeoffset" => Role::NegativeOffset,
        "negativebucketcounts" => Role::NegativeCounts,
        "quantiles" | "quantilequantiles" | "valueatquantilesquantile" => Role::Quantiles,
        "quantilevalues" | "valueatquantilesvalue" => Role::QuantileValues,
        "exemplarsjson" => Role::Exemplars,
        "exemplarsfilteredattributes" => Role::ExemplarAttributes,
        "exemplarstimeunix" => Role::ExemplarTimes,
        "exemplarsvalue" => Role::ExemplarValues,
        "exemplarsspanid" => Role::ExemplarSpanIds,
        "exemplarstraceid" => Role::ExemplarTraceIds,
        _ => return None,
    })
}
