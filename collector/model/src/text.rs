//! OTLP values as text and as JSON, spelled as the Go collector spells them.
//!
//! Every function that takes `out` appends UTF-8 to it.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::otlp::AnyValue;
use crate::otlp::any_value::Value as Otlp;
use crate::view::{Any, Attributes};

/// The name of each kind of span, by its number.
pub const SPAN_KINDS: &[&str] = &[
    "Unspecified",
    "Internal",
    "Server",
    "Client",
    "Producer",
    "Consumer",
];

/// The types of metric, as OTLP and configs name them.
pub const METRIC_TYPES: [&str; 5] = [
    "gauge",
    "sum",
    "histogram",
    "exponential_histogram",
    "summary",
];
/// The name of each status of a span, by its code.
pub const STATUS_CODES: &[&str] = &["Unset", "Ok", "Error"];

/// A body or an attribute's value as [`otlp_text`]. An absent one is the empty string.
pub fn of(value: Option<&AnyValue>) -> Cow<'_, str> {
    match value.and_then(|value| value.value.as_ref()) {
        None => "".into(),
        Some(Otlp::StringValue(text)) => text.into(),
        Some(other) => written(|out| otlp_text(other.into(), out)).into(),
    }
}

/// What `write` appends.
pub fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// Attributes as a JSON object whose values keep their types. Of a repeated key, the last counts.
pub fn typed_json(attributes: Attributes<'_>, out: &mut Vec<u8>) {
    json_object(attributes, out, otlp_json);
}

/// A JSON object in key order, whose values `write` appends. Of a repeated key, the last counts.
pub fn json_object(
    attributes: Attributes<'_>,
    out: &mut Vec<u8>,
    write: fn(Any<'_>, &mut Vec<u8>),
) {
    out.push(b'{');
    let mut previous: Option<(&[u8], usize)> = None;
    attributes.for_each_by_key(|key, value| {
        if let Some((_, start)) = previous.filter(|(earlier, _)| *earlier == key) {
            out.truncate(start);
        }
        previous = Some((key, out.len()));
        json_string(key, out);
        out.push(b':');
        write(value, out);
        out.push(b',');
    });
    close(b'}', out);
}

/// A value as text: strings unquoted, bytes as base64, maps and arrays as JSON.
pub fn otlp_text(value: Any<'_>, out: &mut Vec<u8>) {
    match value {
        Any::Empty => {}
        Any::Text(text) => out.extend_from_slice(text),
        Any::Bool(flag) => boolean(flag, out),
        Any::Int(number) => integer(number, out),
        Any::Double(number) => float(number, out),
        Any::Bytes(bytes) => out.extend_from_slice(STANDARD.encode(bytes).as_bytes()),
        Any::Array(values) => json_array(values, out, otlp_json),
        Any::Map(attributes) => typed_json(attributes, out),
    }
}

/// A value as JSON, with its type.
pub fn otlp_json(value: Any<'_>, out: &mut Vec<u8>) {
    match value {
        // Go holds no bytes as a nil slice.
        Any::Empty | Any::Bytes([]) => out.extend_from_slice(b"null"),
        Any::Text(text) => json_string(text, out),
        Any::Double(number) => json_float(number, out),
        Any::Bytes(_) => quoted(out, |out| otlp_text(value, out)),
        other => otlp_text(other, out),
    }
}

/// A JSON array, whose elements `write` appends.
pub fn json_array<T>(
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(b'[');
    for item in items {
        write(item, out);
        out.push(b',');
    }
    close(b']', out);
}

/// Ends an array or object whose members are each followed by a comma.
#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

/// What `write` appends, in quotes. It must need no escapes.
pub fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

/// JSON has no NaN or infinity. Go gives up on the whole enclosing value; a string keeps it.
pub fn json_float(number: f64, out: &mut Vec<u8>) {
    if number.is_finite() {
        float(number, out)
    } else {
        quoted(out, |out| float(number, out))
    }
}

/// Escapes as Go's `encoding/json` does with HTML escaping off, which includes U+2028 and U+2029.
pub fn json_string(mut rest: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| matches!(byte, 0..0x20 | b'"' | b'\\' | 0xe2);
    // Without an early exit this uses vector instructions, and most text has nothing to escape.
    let has_special = rest.iter().fold(false, |any, byte| any | is_special(byte));
    out.push(b'"');
    while has_special && let Some(at) = rest.iter().position(is_special) {
        out.extend_from_slice(&rest[..at]);
        let (escape, length): (&[u8], _) = match rest[at..] {
            [b'"', ..] => (b"\\\"", 1),
            [b'\\', ..] => (b"\\\\", 1),
            [b'\n', ..] => (b"\\n", 1),
            [b'\r', ..] => (b"\\r", 1),
            [b'\t', ..] => (b"\\t", 1),
            [0x08, ..] => (b"\\b", 1),
            [0x0c, ..] => (b"\\f", 1),
            [0xe2, 0x80, 0xa8, ..] => (b"\\u2028", 3),
            [0xe2, 0x80, 0xa9, ..] => (b"\\u2029", 3),
            [0xe2, ..] => (&[0xe2], 1),
            _ => {
                out.extend_from_slice(b"\\u00");
                (&hex_pair(rest[at]), 1)
            }
        };
        out.extend_from_slice(escape);
        rest = &rest[at + length..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

#[inline]
fn hex_pair(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| nibble + if nibble < 10 { b'0' } else { b'a' - 10 })
}

/// Lower-case hex.
#[inline]
pub fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    // Ids are whole words, and without a table the compiler converts each with vector instructions.
    let (words, rest) = bytes.as_chunks::<8>();
    for word in words {
        out.extend_from_slice(word.map(hex_pair).as_flattened());
    }
    out.extend(rest.iter().flat_map(|&byte| hex_pair(byte)));
}

/// `true` or `false`.
#[inline]
pub fn boolean(flag: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if flag { b"true" } else { b"false" });
}

/// Decimal digits.
#[inline]
pub fn integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The shortest digits that read back exactly, with an exponent only below 1e-6 and from 1e21.
pub fn float(number: f64, out: &mut Vec<u8>) {
    if !number.is_finite() {
        let name = match number {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ => "NaN",
        };
        return out.extend_from_slice(name.as_bytes());
    }
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(number);
    // Writing to a vector cannot fail.
    let _ = match number.abs() {
        // Here the library writes an exponent and Go does not.
        1e-6..1e-4 | 1e15..1e21 => write!(out, "{number}"),
        _ => out.write_all(shortest.strip_suffix(".0").unwrap_or(shortest).as_bytes()),
    };
}
