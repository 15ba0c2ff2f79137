//! Functions about the span or the metric itself.

use freshet_model::otlp::metric::Data;

use super::Body::{Editor, Plain};
use super::{Function, span_names};
use crate::Context;
use crate::arguments::Args;
use crate::error::{Ran, RunError};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "set_semconv_span_name(semconv_version, original_span_name_attribute?)",
        "Names an HTTP, RPC, database or messaging span as the semantic conventions 1.37.0 to 1.43.0 do, \
         and can keep the old name in an attribute.",
        Editor(span_names::build),
    )
    .only_in(&[Context::Span]),
    Function::new(
        "IsRootSpan()",
        "Whether the span has no parent.",
        Plain(|args| {
            Ok(args
                .item
                .span()
                .is_some_and(|span| span.parent_span_id.iter().all(|byte| *byte == 0))
                .into())
        }),
    )
    .only_in(&[Context::Span]),
    Function::new(
        "HasAttrKeyOnDatapoint(key)",
        "Whether any of the metric's points has the attribute.",
        Plain(|args| Ok(first_point_attribute(args)?.is_some().into())),
    )
    .only_in(&[Context::Metric]),
    Function::new(
        "HasAttrOnDatapoint(key, expected_val)",
        "Whether the first point that has the attribute has this string there. Later points are \
         not looked at.",
        Plain(|args| {
            let expected = args.text(1)?;
            let matches = |found| {
                if let Value::Str(text) = found {
                    text == expected
                } else {
                    expected.is_empty()
                }
            };
            Ok(first_point_attribute(args)?.is_some_and(matches).into())
        }),
    )
    .only_in(&[Context::Metric]),
];

fn first_point_attribute<'v>(args: Args<'v, '_>) -> Ran<Option<Value<'v>>> {
    let key = args.text(0)?;
    macro_rules! search {
        ($($variant:ident)|+) => {
            match args.item.metric().and_then(|metric| metric.data.as_ref()) {
                $(Some(Data::$variant(data)) => {
                    data.data_points.iter().flat_map(|point| &point.attributes).find(|entry| entry.key == key)
                })+
                None => return Err(RunError::new("the metric has no type")),
            }
        };
    }
    let found = search!(Gauge | Sum | Histogram | ExponentialHistogram | Summary);
    Ok(found.map(|entry| Value::of(entry.value.as_ref())))
}
