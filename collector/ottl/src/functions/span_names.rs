//! `set_semconv_span_name`: the name that the semantic conventions give a span.

use freshet_model::otlp::Span;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::span::SpanKind;
use freshet_model::{find_attribute, text};

use super::Editor;
use crate::arguments::Arguments;
use crate::error::Compiled;
use crate::value::entry;

/// Their rules for names are the same.
const MINOR_VERSIONS: std::ops::RangeInclusive<u32> = 37..=43;

pub(super) fn build(arguments: &mut Arguments) -> Compiled<Editor> {
    let version = arguments.literal_text(0, "")?;
    let minor = version
        .strip_prefix("1.")
        .and_then(|rest| rest.split_once('.')?.0.parse().ok());
    if !minor.is_some_and(|minor| MINOR_VERSIONS.contains(&minor)) {
        return Err(arguments.mistake(0, "expected a version from 1.37.0 to 1.43.0"));
    }
    let original_key = arguments.literal_text(1, "")?;
    Ok(Box::new(move |_, item| {
        if let Some(span) = item.span_mut()
            && let Some(name) = name_of(span).filter(|name| *name != span.name)
        {
            let original = std::mem::replace(&mut span.name, name);
            if !original_key.is_empty() {
                entry(&mut span.attributes, &original_key).value =
                    Some(Value::StringValue(original));
            }
        }
        Ok(())
    }))
}

fn name_of(span: &Span) -> Option<String> {
    match span.kind() {
        SpanKind::Server => http(span, "http.route")
            .or_else(|| rpc(span))
            .or_else(|| messaging(span)),
        SpanKind::Client => http(span, "url.template")
            .or_else(|| rpc(span))
            .or_else(|| database(span))
            .or_else(|| messaging(span)),
        SpanKind::Producer | SpanKind::Consumer => messaging(span),
        SpanKind::Internal | SpanKind::Unspecified => None,
    }
}

/// The value of the first of `keys` that the span has.
fn first(span: &Span, keys: &[&str]) -> Option<String> {
    let value = keys
        .iter()
        .find_map(|key| find_attribute(&span.attributes, key))?;
    Some(text::of(Some(value)).into_owned())
}

/// Both with the `separator` between them, or the one that there is.
fn joined(left: Option<String>, separator: char, right: Option<String>) -> Option<String> {
    match (left, right) {
        (Some(left), Some(right)) => Some(format!("{left}{separator}{right}")),
        (left, right) => left.or(right),
    }
}

fn server(span: &Span) -> Option<String> {
    joined(
        Some(first(span, &["server.address"])?),
        ':',
        first(span, &["server.port"]),
    )
}

fn http(span: &Span, target: &str) -> Option<String> {
    let method = first(span, &["http.request.method", "http.method"])?;
    joined(Some(method), ' ', first(span, &[target]))
}

fn rpc(span: &Span) -> Option<String> {
    let system = first(span, &["rpc.system.name", "rpc.system"])?;
    let service = first(span, &["rpc.service", "rpc.grpc.service"]);
    let method = first(span, &["rpc.method", "rpc.grpc.method"]);
    let method = method.or(service.as_ref().map(|_| "*".to_owned()));
    joined(service, '/', method).or(Some(system))
}

fn database(span: &Span) -> Option<String> {
    let system = first(span, &["db.system.name", "db.system"])?;
    let namespace = first(span, &["db.namespace", "db.name"]);
    let target = joined(
        namespace,
        '.',
        first(span, &["db.collection.name", "db.stored_procedure.name"]),
    );
    let operation = first(span, &["db.operation.name", "db.operation"]);
    let described = joined(operation, ' ', target.or_else(|| server(span)));
    first(span, &["db.query.summary"])
        .or(described)
        .or(Some(system))
}

fn messaging(span: &Span) -> Option<String> {
    let system = first(span, &["messaging.system"])?;
    let is = |kind: &&str| {
        first(span, &[&format!("messaging.destination.{kind}")]).is_some_and(|flag| flag == "true")
    };
    let unnamed = ["temporary", "anonymous"]
        .into_iter()
        .find(is)
        .map(|kind| format!("({kind})"));
    let keys = [
        "messaging.destination.template",
        "messaging.destination.name",
        "messaging.destination",
    ];
    let destination = unnamed
        .or_else(|| first(span, &keys))
        .or_else(|| server(span));
    let operation = first(span, &["messaging.operation.name", "messaging.operation"]);
    joined(operation, ' ', destination).or(Some(system))
}
