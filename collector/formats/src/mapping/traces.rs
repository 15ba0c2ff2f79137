//! OTLP/JSON traces as the APIs of Tempo and Jaeger wrap them.

use freshet_codec::{Limits, decode_json_lenient};

use crate::Found;
use crate::json::Value;

const PLACES: [&str; 4] = [
    "batches",
    "trace.resourceSpans",
    "result.resourceSpans",
    "result.resource_spans",
];

/// The array of resources, each with its spans.
pub(crate) fn spans_in(document: Value<'_>) -> Option<Value<'_>> {
    let resources = PLACES.into_iter().find_map(|path| document.get(path))?;
    let mut keys = resources.items().next()?.members();
    keys.any(|(key, _)| key.ends_with("Spans") || key.ends_with("_spans"))
        .then_some(resources)
}

pub(super) fn read(document: Value<'_>, found: &mut Found) -> Option<()> {
    let request = format!("{{\"resourceSpans\":{}}}", spans_in(document)?.as_written());
    match decode_json_lenient(request.as_bytes(), &Limits::default()) {
        Ok(decoded) => {
            found
                .contents
                .extend(decoded.data.into_iter().map(Into::into));
            found.damage = found.damage.take().or(decoded.damage);
        }
        Err(error) => drop(found.unreadable.get_or_insert(error)),
    }
    Some(())
}
