//! How much memory data takes.

use crate::Data;
use crate::data::point_count;
use crate::otlp::{
    AnyValue, Exemplar, ExponentialHistogramDataPoint, HistogramDataPoint, InstrumentationScope,
    KeyValue, LogRecord, Metric, NumberDataPoint, Resource, ResourceLogs, ResourceMetrics,
    ResourceSpans, ScopeLogs, ScopeMetrics, ScopeSpans, Span, SummaryDataPoint, any_value, metric,
    span,
};

impl Data {
    /// The heap memory held, in bytes. This visits every record.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Logs(groups) => groups.heap(),
            Self::Metrics(groups) => groups.heap(),
            Self::Traces(groups) => groups.heap(),
            Self::Rows(groups) => groups
                .iter()
                .map(|rows| size_of_val(rows) + rows.heap_bytes())
                .sum(),
        }
    }

    /// The text added by repeating each record's resource, scope and metric description beside it,
    /// as a table does.
    pub fn repeated_bytes(&self) -> usize {
        let mut total: usize = 0;
        let mut add = |shared: usize, records: usize| {
            total = total.saturating_add(shared.saturating_mul(records))
        };
        macro_rules! each_scope {
            ($groups:ident, $scopes:ident, |$scope:ident, $shared:ident| $visit:expr) => {
                for group in $groups {
                    let resource = group.schema_url.len()
                        + group
                            .resource
                            .as_ref()
                            .map_or(0, |resource| attribute_text(&resource.attributes));
                    for $scope in &group.$scopes {
                        let $shared = resource + $scope.schema_url.len() + $scope.scope.heap();
                        $visit
                    }
                }
            };
        }
        match self {
            Self::Rows(_) => {}
            Self::Logs(groups) => {
                each_scope!(groups, scope_logs, |scope, shared| add(
                    shared,
                    scope.log_records.len()
                ))
            }
            Self::Traces(groups) => {
                each_scope!(groups, scope_spans, |scope, shared| add(
                    shared,
                    scope.spans.len()
                ))
            }
            Self::Metrics(groups) => each_scope!(groups, scope_metrics, |scope, shared| {
                for metric in &scope.metrics {
                    let own = metric.name.len() + metric.description.len() + metric.unit.len();
                    add(shared + own, point_count(metric));
                }
            }),
        }
        total
    }
}

fn attribute_text(attributes: &[KeyValue]) -> usize {
    attributes.iter().map(HeapSize::heap).sum()
}

/// Allocators hand out multiples of this.
const ALLOCATION_STEP: usize = 16;

trait HeapSize {
    fn heap(&self) -> usize;
}

impl HeapSize for String {
    fn heap(&self) -> usize {
        self.capacity().next_multiple_of(ALLOCATION_STEP)
    }
}

impl<T: HeapSize> HeapSize for Vec<T> {
    fn heap(&self) -> usize {
        let own = (self.capacity() * size_of::<T>()).next_multiple_of(ALLOCATION_STEP);
        own + self.iter().map(HeapSize::heap).sum::<usize>()
    }
}

impl<T: HeapSize> HeapSize for Option<T> {
    fn heap(&self) -> usize {
        self.as_ref().map_or(0, HeapSize::heap)
    }
}

impl HeapSize for AnyValue {
    fn heap(&self) -> usize {
        match &self.value {
            Some(any_value::Value::StringValue(text)) => text.heap(),
            Some(any_value::Value::BytesValue(bytes)) => bytes.heap(),
            Some(any_value::Value::ArrayValue(array)) => array.values.heap(),
            Some(any_value::Value::KvlistValue(map)) => map.values.heap(),
            _ => 0,
        }
    }
}

impl HeapSize for metric::Data {
    fn heap(&self) -> usize {
        match self {
            Self::Gauge(data) => data.data_points.heap(),
            Self::Sum(data) => data.data_points.heap(),
            Self::Histogram(data) => data.data_points.heap(),
            Self::ExponentialHistogram(data) => data.data_points.heap(),
            Self::Summary(data) => data.data_points.heap(),
        }
    }
}

macro_rules! heap_of_fields {
    ($($message:ty: $($field:ident)*;)*) => {$(
        impl HeapSize for $message {
            fn heap(&self) -> usize {
                0 $(+ self.$field.heap())*
            }
        }
    )*};
}

heap_of_fields! {
    u8:;
    u64:;
    f64:;
    KeyValue: key value;
    crate::otlp::EntityRef: schema_url r#type id_keys description_keys;
    Resource: attributes entity_refs;
    InstrumentationScope: name version attributes;
    ResourceLogs: resource scope_logs schema_url;
    ScopeLogs: scope log_records schema_url;
    LogRecord: severity_text body attributes trace_id span_id event_name;
    ResourceSpans: resource scope_spans schema_url;
    ScopeSpans: scope spans schema_url;
    Span: trace_id span_id trace_state parent_span_id name attributes events links status;
    span::Event: name attributes;
    span::Link: trace_id span_id trace_state attributes;
    crate::otlp::Status: message;
    ResourceMetrics: resource scope_metrics schema_url;
    ScopeMetrics: scope metrics schema_url;
    Metric: name description unit metadata data;
    NumberDataPoint: attributes exemplars;
    HistogramDataPoint: attributes bucket_counts explicit_bounds exemplars;
    ExponentialHistogramDataPoint: attributes positive negative exemplars;
    crate::otlp::exponential_histogram_data_point::Buckets: bucket_counts;
    SummaryDataPoint: attributes quantile_values;
    crate::otlp::summary_data_point::ValueAtQuantile:;
    Exemplar: filtered_attributes span_id trace_id;
}
