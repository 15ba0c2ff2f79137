//! Writing OTLP's protobuf directly, for components that make many records.
//!
//! Each function appends one field with the given number.

use crate::view::Any;
use crate::wire::{put_delimited, put_varint, put_with_length};

/// A number of variable length.
#[inline]
pub fn varint(number: u64, value: u64, out: &mut Vec<u8>) {
    put_varint(number << 3, out);
    put_varint(value, out);
}

/// A `sint32` or `sint64`.
#[inline]
pub fn signed(number: u64, value: i64, out: &mut Vec<u8>) {
    varint(number, zigzag(value), out);
}

/// How protobuf stores a signed number.
#[inline]
pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63).cast_unsigned()
}

/// A `fixed64`.
#[inline]
pub fn fixed(number: u64, value: u64, out: &mut Vec<u8>) {
    put_varint(number << 3 | 1, out);
    out.extend_from_slice(&value.to_le_bytes());
}

/// A `double`.
#[inline]
pub fn double(number: u64, value: f64, out: &mut Vec<u8>) {
    fixed(number, value.to_bits(), out);
}

/// Text or bytes, or nothing if they are empty.
#[inline]
pub fn text(number: u64, value: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    if !value.as_ref().is_empty() {
        put_delimited(number, &[value.as_ref()], out);
    }
}

/// A message or a packed list, whose contents `write` appends.
#[inline]
pub fn message(number: u64, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    put_varint(number << 3 | 2, out);
    put_with_length(out, write);
}

/// A `KeyValue`.
#[inline]
pub fn attribute(number: u64, key: impl AsRef<[u8]>, value: Any<'_>, out: &mut Vec<u8>) {
    message(number, out, |out| {
        text(1, key, out);
        message(2, out, |out| any(value, out));
    });
}

/// A `KeyValue` with a string.
#[inline]
pub fn text_attribute(
    number: u64,
    key: impl AsRef<[u8]>,
    value: impl AsRef<[u8]>,
    out: &mut Vec<u8>,
) {
    attribute(number, key, Any::Text(value.as_ref()), out);
}

#[inline]
fn any(value: Any<'_>, out: &mut Vec<u8>) {
    match value {
        Any::Text(bytes) => put_delimited(1, &[bytes], out),
        other => other_than_text(other, out),
    }
}

fn other_than_text(value: Any<'_>, out: &mut Vec<u8>) {
    match value {
        Any::Empty | Any::Text(_) => {}
        Any::Bool(flag) => varint(2, flag.into(), out),
        Any::Int(value) => varint(3, value.cast_unsigned(), out),
        Any::Double(value) => double(4, value, out),
        Any::Array(values) => message(5, out, |out| {
            values.for_each(|value| message(1, out, |out| any(value, out)));
        }),
        Any::Map(members) => message(6, out, |out| {
            members.for_each(|(key, value)| attribute(1, key, value, out));
        }),
        Any::Bytes(bytes) => put_delimited(7, &[bytes], out),
    }
}
