//! What policies ask of single spans. It is asked once, when a span arrives.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{KeyValue, Span};
use freshet_model::{Data, find_attribute};
use freshet_ottl::{Condition, Context, for_each};
use regex::RegexSet;

use super::policy::Summary;
use crate::ottl::Guarded;
use crate::sampling::trace_state::members;

/// Each has a bit in a [`Summary`].
pub(super) const MAX_TESTS: usize = u128::BITS as usize;

pub(super) enum SpanTest {
    /// Of the span or its resource.
    Attribute(String, AttributeTest),
    Status(Vec<i32>),
    /// It has one of these `key=value` members.
    TraceState(Vec<String>),
    SampledFlag,
    /// One of them holds for it, or for one of its events.
    Conditions(Vec<(Context, Guarded<Condition>)>),
}

pub(super) enum AttributeTest {
    Within(RangeInclusive<i64>),
    Is(bool),
    OneOf(HashSet<String>),
    Matches(RegexSet),
}

impl AttributeTest {
    fn holds(&self, attributes: &[KeyValue], key: &str) -> bool {
        match (
            self,
            find_attribute(attributes, key).and_then(|found| found.value.as_ref()),
        ) {
            (Self::Within(range), Some(Value::IntValue(number))) => range.contains(number),
            (Self::Is(wanted), Some(Value::BoolValue(flag))) => wanted == flag,
            (Self::OneOf(wanted), Some(Value::StringValue(text))) => wanted.contains(text),
            (Self::Matches(patterns), Some(Value::StringValue(text))) => patterns.is_match(text),
            _ => false,
        }
    }
}

impl SpanTest {
    fn holds(&self, resource: &[KeyValue], span: &Span) -> bool {
        match self {
            Self::Attribute(key, test) => {
                test.holds(&span.attributes, key) || test.holds(resource, key)
            }
            Self::Status(codes) => {
                codes.contains(&span.status.as_ref().map_or(0, |status| status.code))
            }
            Self::TraceState(wanted) => {
                members(&span.trace_state).any(|member| wanted.iter().any(|one| one == member))
            }
            Self::SampledFlag => span.flags & 1 == 1,
            Self::Conditions(_) => false,
        }
    }
}

/// Each span's trace id, and what it adds to its trace.
pub(super) fn summarize(tests: &[SpanTest], data: &mut Data) -> Vec<(u128, Summary)> {
    let mut spans = Vec::with_capacity(data.records());
    if let Data::Traces(groups) = &*data {
        for group in groups {
            let resource = group
                .resource
                .as_ref()
                .map_or(&[][..], |resource| &resource.attributes);
            for span in group.scope_spans.iter().flat_map(|scope| &scope.spans) {
                let mut summary =
                    Summary::of_span(span.start_time_unix_nano, span.end_time_unix_nano);
                for (bit, test) in tests.iter().enumerate() {
                    summary.passed |= u128::from(test.holds(resource, span)) << bit;
                }
                let id = span.trace_id[..].try_into().map_or(0, u128::from_be_bytes);
                spans.push((id, summary));
            }
        }
    }
    for (bit, test) in tests.iter().enumerate() {
        let SpanTest::Conditions(conditions) = test else {
            continue;
        };
        for (context, condition) in conditions {
            mark_matches(data, *context, condition, |span| {
                spans[span].1.passed |= 1 << bit
            });
        }
    }
    spans
}

fn mark_matches(
    data: &mut Data,
    context: Context,
    condition: &Guarded<Condition>,
    mut mark: impl FnMut(usize),
) {
    let Ok(()) = for_each::<std::convert::Infallible>(data, context, |item| {
        if condition
            .run(|condition| condition.holds(item))
            .unwrap_or(false)
        {
            item.records().for_each(&mut mark);
        }
        Ok(())
    });
}
