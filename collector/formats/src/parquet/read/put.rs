//! Appending protobuf fields whose values come from cells. One that is empty or zero is left out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_model::wire::{put_delimited, put_varint, put_with_length};

use super::cells::Cell;
use super::row::{Map, Other};
use crate::json::{Kind, Tape, Value};
use crate::record::{AnyValue, Digits, List};

pub(super) fn message(field: u64, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    put_varint(field << 3 | 2, out);
    put_with_length(out, write);
}

pub(super) fn text(field: u64, text: &[u8], out: &mut Vec<u8>) {
    if !text.is_empty() {
        put_delimited(field, &[text], out);
    }
}

pub(super) fn varint(field: u64, value: u64, out: &mut Vec<u8>) {
    if value != 0 {
        put_varint(field << 3, out);
        put_varint(value, out);
    }
}

/// An unsigned number of 32 bits, which a signed column holds as a negative one from 2³¹ on.
pub(super) fn count(field: u64, value: u64, out: &mut Vec<u8>) {
    varint(field, (value as u32).into(), out);
}

pub(super) fn zigzag(field: u64, value: u64, out: &mut Vec<u8>) {
    let value = value as i32;
    varint(
        field,
        ((value << 1) ^ (value >> 31)).cast_unsigned().into(),
        out,
    );
}

pub(super) fn fixed32(field: u64, value: u64, out: &mut Vec<u8>) {
    if value != 0 {
        put_varint(field << 3 | 5, out);
        out.extend((value as u32).to_le_bytes());
    }
}

pub(super) fn fixed64(field: u64, value: u64, out: &mut Vec<u8>) {
    optional(field, Some(value).filter(|value| *value != 0), out);
}

/// Eight bytes, even if they are zeros.
pub(super) fn optional(field: u64, bits: Option<u64>, out: &mut Vec<u8>) {
    if let Some(bits) = bits {
        put_varint(field << 3 | 1, out);
        out.extend(bits.to_le_bytes());
    }
}

pub(super) fn double(field: u64, cell: &Cell, out: &mut Vec<u8>) {
    optional(field, cell.double().map(f64::to_bits), out);
}

/// An id of `N` bytes, from those bytes, hex or base64. Anything else is passed on, for the decoder
/// to report and keep.
pub(super) fn id<const N: usize>(field: u64, written: &[u8], out: &mut Vec<u8>) {
    let mut id = [0; N];
    if written.len() == N {
        id.copy_from_slice(written);
    } else if hex::decode_to_slice(written, &mut id).is_err() {
        match STANDARD
            .decode(written)
            .ok()
            .and_then(|bytes| bytes.try_into().ok())
        {
            Some(bytes) => id = bytes,
            None => return text(field, written, out),
        }
    }
    if id != [0; N] {
        text(field, &id, out);
    }
}

pub(super) fn attribute(field: u64, key: &[u8], value: impl AnyValue, out: &mut Vec<u8>) {
    message(field, out, |out| {
        text(1, key, out);
        message(2, out, |out| value.put(out));
    });
}

/// Text that is no JSON object is kept as the attribute `attributes`.
pub(super) fn attributes(field: u64, map: Map<'_>, out: &mut Vec<u8>) {
    match map {
        Map::Json([]) => {}
        Map::Json(json) => {
            let object = with_json(json, |value| {
                (value.kind() == Kind::Object).then(|| members(field, value, out))
            });
            if object.flatten().is_none() {
                attribute(field, b"attributes", Text(json), out);
            }
        }
        Map::Pairs(keys, values) => {
            for (key, value) in keys.iter().zip(values).filter(|(key, _)| key.is_item) {
                attribute(field, key.cell.bytes(), &value.cell, out);
            }
        }
    }
}

pub(super) fn members(field: u64, object: Value<'_>, out: &mut Vec<u8>) {
    for (key, value) in object.members() {
        attribute(field, key.as_bytes(), Typed(value), out);
    }
}

/// Shows `read` the value of `json`, if that is one value.
pub(super) fn with_json<T>(json: &[u8], read: impl FnOnce(Value<'_>) -> T) -> Option<T> {
    let mut tape = Tape::default();
    let mut values = tape.parse(simdutf8::basic::from_utf8(json).ok()?)?;
    let value = values.next().filter(|_| values.next().is_none())?;
    Some(read(value))
}

/// JSON that was written from typed values, so a number with a fraction is a double.
pub(super) struct Typed<'a>(pub Value<'a>);

impl AnyValue for Typed<'_> {
    fn put(self, out: &mut Vec<u8>) {
        let written = self.0.as_written();
        match self.0.kind() {
            Kind::Number => match written.parse::<f64>() {
                Ok(number) if written.contains(['.', 'e', 'E']) => number.put(out),
                _ => Digits(written).put(out),
            },
            Kind::Array => List(self.0.items().map(Typed)).put(out),
            Kind::Object => message(6, out, |out| members(1, self.0, out)),
            _ => self.0.put(out),
        }
    }
}

/// A string, or bytes if it is no UTF-8.
struct Text<'a>(&'a [u8]);

impl AnyValue for Text<'_> {
    fn put(self, out: &mut Vec<u8>) {
        match simdutf8::basic::from_utf8(self.0) {
            Ok(text) => text.put(out),
            Err(_) => put_delimited(7, &[self.0], out),
        }
    }
}

impl AnyValue for &Cell {
    fn put(self, out: &mut Vec<u8>) {
        match self {
            Cell::Null => {}
            Cell::Bool(flag) => flag.put(out),
            Cell::Int(number) => number.put(out),
            Cell::Double(number) => number.put(out),
            Cell::Bytes(bytes) => Text(bytes.data()).put(out),
        }
    }
}

impl AnyValue for Other<'_> {
    fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Cell(cell) => cell.put(out),
            Self::List(entries) => List(entries.iter().map(|entry| &entry.cell)).put(out),
            Self::Map(map) => message(6, out, |out| attributes(1, map, out)),
        }
    }
}
