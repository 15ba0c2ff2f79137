//! Writing OTLP/JSON in the form that the Go collector writes.

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_model::{Data, text};

use crate::schema::*;

/// Appends `data` to `out` as one OTLP/JSON request, on one line, with no newline after it.
pub fn encode_json(data: &Data, out: &mut Vec<u8>) {
    out.push(b'{');
    match data {
        Data::Logs(groups) => repeated::<ResourceLogs>("resourceLogs", groups, out),
        Data::Metrics(groups) => repeated::<ResourceMetrics>("resourceMetrics", groups, out),
        Data::Traces(groups) => repeated::<ResourceSpans>("resourceSpans", groups, out),
        Data::Rows(groups) => {
            out.extend_from_slice(b"\"tables\":");
            text::json_array(groups, out, crate::rows::write_table);
        }
        _ => unreachable!("{} have no form in JSON", data.signal()),
    }
    out.push(b'}');
}

trait ToJson: Kind {
    fn write(value: &Self::Value, out: &mut Vec<u8>);
}

fn key(name: &str, out: &mut Vec<u8>) {
    // No value ends with an opening brace, so this is so only before an object's first member.
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    text::quoted(out, |out| bare(name, out));
    out.push(b':');
}

fn member<K: ToJson>(name: &str, value: &K::Value, out: &mut Vec<u8>) {
    key(name, out);
    K::write(value, out);
}

fn plain<K: ToJson<Value: PartialEq>>(name: &str, value: &K::Value, out: &mut Vec<u8>) {
    if *value != K::Value::default() {
        member::<K>(name, value, out);
    }
}

fn optional<K: ToJson>(name: &str, value: &Option<K::Value>, out: &mut Vec<u8>) {
    if let Some(value) = value {
        member::<K>(name, value, out);
    }
}

fn embedded<K: ToJson>(name: &str, value: &Option<K::Value>, out: &mut Vec<u8>) {
    key(name, out);
    match value {
        Some(value) => K::write(value, out),
        None => out.extend_from_slice(b"{}"),
    }
}

fn repeated<K: ToJson>(name: &str, items: &[K::Value], out: &mut Vec<u8>) {
    if items.is_empty() {
        return;
    }
    key(name, out);
    for (index, item) in items.iter().enumerate() {
        out.push(if index == 0 { b'[' } else { b',' });
        K::write(item, out);
    }
    out.push(b']');
}

use {repeated as nested, repeated as packed};

macro_rules! field {
    ($name:literal, $value:expr, $out:ident, oneof($kind:ty, $variant:path)) => {
        if let Some($variant(value)) = &$value {
            member::<$kind>($name, value, $out);
        }
    };
    ($name:literal, $value:expr, $out:ident, $label:ident($kind:ty)) => {
        $label::<$kind>($name, &$value, $out)
    };
}

macro_rules! encoders {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $($fallback:tt)*})? $([retired $($retired:tt)*])?;
    )*) => {$(
        impl ToJson for $message {
            fn write(message: &Self, out: &mut Vec<u8>) {
                out.push(b'{');
                $(field!($name, message.$field, out, $label $kind);)*
                out.push(b'}');
            }
        }
    )*};
}
with_messages!(encoders);

fn bare(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(text.as_bytes());
}

macro_rules! integers {
    ($($($kind:ty),*: |$value:ident, $out:ident| $write:expr;)*) => {$($(
        impl ToJson for $kind {
            fn write($value: &Self::Value, $out: &mut Vec<u8>) {
                $write
            }
        }
    )*)*};
}

integers! {
    Int32, Sint32, Uint32, Fixed32: |value, out| text::integer(*value, out);
    Int64, Sfixed64, Uint64, Fixed64: |value, out| text::quoted(out, |out| text::integer(*value, out));
}

impl<E> ToJson for Enum<E> {
    fn write(value: &i32, out: &mut Vec<u8>) {
        Int32::write(value, out);
    }
}

impl ToJson for Bool {
    fn write(value: &bool, out: &mut Vec<u8>) {
        text::boolean(*value, out);
    }
}

impl ToJson for Double {
    fn write(value: &f64, out: &mut Vec<u8>) {
        text::json_float(*value, out);
    }
}

impl ToJson for Bytes {
    fn write(value: &Vec<u8>, out: &mut Vec<u8>) {
        text::quoted(out, |out| bare(&BASE64_STANDARD.encode(value), out));
    }
}

impl<const N: usize> ToJson for Id<N> {
    fn write(id: &Vec<u8>, out: &mut Vec<u8>) {
        text::quoted(out, |out| text::hex(id, out));
    }
}

/// Go's OTLP writer has fewer escapes than its `encoding/json`, which [`text::json_string`]
/// follows.
impl ToJson for Text {
    fn write(value: &String, out: &mut Vec<u8>) {
        out.push(b'"');
        let mut rest = value.as_bytes();
        while let Some(index) = rest
            .iter()
            .position(|&byte| byte < b' ' || byte == b'"' || byte == b'\\')
        {
            out.extend_from_slice(&rest[..index]);
            match rest[index] {
                b'\n' => bare("\\n", out),
                b'\r' => bare("\\r", out),
                b'\t' => bare("\\t", out),
                byte @ (b'"' | b'\\') => out.extend([b'\\', byte]),
                control => {
                    bare("\\u00", out);
                    text::hex(&[control], out);
                }
            }
            rest = &rest[index + 1..];
        }
        out.extend_from_slice(rest);
        out.push(b'"');
    }
}
