//! Where a list's items wait until their number is known, so that each list is allocated once, at
//! its exact size.

use crate::schema::*;

pub(super) trait Stacked: Sized {
    fn stack(stacks: &mut Stacks) -> &mut Vec<Self>;
}

macro_rules! stacks {
    ($($name:ident: $item:ty,)*) => {
        #[derive(Default)]
        pub(super) struct Stacks {
            pub unescaped: String,
            $($name: Vec<$item>,)*
        }

        $(impl Stacked for $item {
            #[inline]
            fn stack(stacks: &mut Stacks) -> &mut Vec<Self> {
                &mut stacks.$name
            }
        })*
    };
}

stacks! {
    texts: String,
    counts: u64,
    bounds: f64,
    values: AnyValue,
    attributes: KeyValue,
    entities: EntityRef,
    resource_logs: ResourceLogs,
    scope_logs: ScopeLogs,
    log_records: LogRecord,
    resource_spans: ResourceSpans,
    scope_spans: ScopeSpans,
    spans: Span,
    events: span::Event,
    links: span::Link,
    resource_metrics: ResourceMetrics,
    scope_metrics: ScopeMetrics,
    metrics: Metric,
    number_points: NumberDataPoint,
    histogram_points: HistogramDataPoint,
    exponential_points: ExponentialHistogramDataPoint,
    summary_points: SummaryDataPoint,
    quantiles: ValueAtQuantile,
    exemplars: Exemplar,
}

/// A list larger than this takes the stack's allocation, so that it is never held twice.
const MAX_COPIED_BYTES: usize = 1 << 20;

/// Moves the items from `start` up to the end of `list`.
#[inline]
pub(super) fn pop_into<T>(list: &mut Vec<T>, stack: &mut Vec<T>, start: usize) {
    if !list.is_empty() {
        list.extend(stack.drain(start..));
    } else if start == 0 && size_of_val(stack.as_slice()) > MAX_COPIED_BYTES {
        *list = std::mem::take(stack);
        list.shrink_to_fit();
    } else {
        *list = stack.split_off(start);
    }
}
