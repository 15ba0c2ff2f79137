//! Values as text, spelled as the Go collector spells them.

use std::borrow::Cow;

use freshet_model::otlp::AnyValue;

use crate::error::{Ran, RunError};
use crate::room::Room;
use crate::value::Value;

/// For the functions whose result can be many times the size of their arguments.
#[inline]
pub(super) fn append(out: &mut String, text: &str) -> Ran {
    Room::new().take(out.len() + text.len())?;
    out.push_str(text);
    Ok(())
}

/// Any value where a string is wanted: bytes and ids as hex, and the rest as JSON. Nil has no text.
#[inline]
pub(super) fn string_like(value: Value<'_>) -> Ran<Option<Cow<'_, str>>> {
    Ok(Some(match value {
        Value::Nil => return Ok(None),
        Value::Str(text) => text,
        Value::Int(number) => number.to_string().into(),
        Value::Bytes(bytes) => hex::encode(bytes).into(),
        Value::TraceId(id) => hex::encode(id).into(),
        Value::SpanId(id) => hex::encode(id).into(),
        other => go_json(other)?.into(),
    }))
}

/// Compact JSON with sorted keys. Go escapes `<`, `>` and `&` too, which would hide them from a
/// search.
fn go_json(value: Value<'_>) -> Ran<String> {
    if !is_finite(&value) {
        return Err(RunError::new("NaN and infinity cannot be written as JSON"));
    }
    let json = match value {
        Value::Duration(nanos) => nanos.to_string(),
        Value::Time(time) => match time.offset() {
            offset if offset.is_zero() => format!("\"{}\"", time.timestamp()),
            offset => format!("\"{}\"", time.timestamp().display_with_offset(offset)),
        },
        other => plain_text(&other.into_any()?),
    };
    Ok(respell(&json))
}

/// OTTL's JSON library differs from that of the exporters in some escapes, and in writing `1e-07`.
fn respell(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    let mut characters = json.chars();
    let mut in_string = false;
    while let Some(c) = characters.next() {
        in_string ^= c == '"';
        match c {
            '\\' => match characters.next() {
                Some('b') => out += r"\u0008",
                Some('f') => out += r"\u000c",
                escaped => out.extend(std::iter::once(c).chain(escaped)),
            },
            '-' if !in_string && out.ends_with('e') => {
                let digits = characters.clone().take_while(char::is_ascii_digit).count();
                out += if digits == 1 { "-0" } else { "-" };
            }
            _ => out.push(c),
        }
    }
    out
}

/// An attribute's value as a text column would hold it: bytes as base64, and nothing for an empty
/// one.
pub(super) fn plain_text(value: &AnyValue) -> String {
    freshet_model::text::of(Some(value)).into_owned()
}

fn is_finite(value: &Value<'_>) -> bool {
    match value {
        Value::Float(number) => number.is_finite(),
        Value::List(items) => items.iter().all(|item| is_finite(&Value::of(Some(item)))),
        Value::Map(entries) => entries
            .iter()
            .all(|entry| is_finite(&Value::of(entry.value.as_ref()))),
        _ => true,
    }
}
