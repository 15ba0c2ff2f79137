//! The content of one cell, borrowed from the telemetry.

use std::collections::BTreeSet;

use freshet_model::view::{Any, Attributes};
use freshet_model::wire::{Repeated, take_varint};

/// The content of one cell.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Text, in UTF-8.
    Str(&'a [u8]),
    /// An OTLP value that is not a string. It is stored as [text](crate::render::text).
    Any(Any<'a>),
    /// An id, stored as lower-case hex.
    Hex(&'a [u8]),
    /// A whole number, wide enough for every signed and unsigned 64-bit one and for their
    /// differences.
    Int(i128),
    /// A floating-point number.
    Float(f64),
    /// A flag.
    Bool(bool),
    /// Nanoseconds since 1970, UTC.
    Time(u64),
    /// A map, stored [in key order](Attributes::for_each_by_key).
    Attributes(Attributes<'a>),
    /// The [flattened keys](flattened_keys) of a map.
    Keys(Attributes<'a>),
    /// An array.
    List(List<'a>),
}

impl<'a> Value<'a> {
    /// A body or an attribute's value. An absent one is the empty string.
    #[inline]
    pub fn of(value: Any<'a>) -> Self {
        match value {
            Any::Text(text) => Self::Str(text),
            Any::Empty => Self::Str(b""),
            other => Self::Any(other),
        }
    }

    /// The id of a log record, span or link. All zeros means unset.
    #[inline]
    pub(crate) fn id(bytes: &'a [u8]) -> Self {
        Self::Hex(if bytes.iter().all(|&byte| byte == 0) {
            &[]
        } else {
            bytes
        })
    }

    pub(crate) fn int(number: impl Into<i128>) -> Self {
        Self::Int(number.into())
    }

    /// Whether it is empty text, zero or an empty map.
    pub(crate) fn is_blank(self) -> bool {
        match self {
            Self::Str([]) | Self::Int(0) => true,
            Self::Attributes(attributes) => attributes.len() == 0,
            _ => false,
        }
    }
}

/// The elements of an array, each read as it is needed.
#[derive(Debug, Clone, Copy)]
pub enum List<'a> {
    /// Packed counts of eight bytes each.
    Counts(&'a [u8]),
    /// Packed counts of variable length.
    ShortCounts(&'a [u8]),
    /// Packed doubles.
    Floats(&'a [u8]),
    /// One value out of each message.
    Picked(Repeated<'a>, fn(&[u8]) -> Value<'_>),
}

impl<'a> Iterator for List<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        let eight = |packed: &mut &[u8]| packed.split_off(..8)?.first_chunk().copied();
        match self {
            Self::Counts(packed) => Some(Value::int(u64::from_le_bytes(eight(packed)?))),
            Self::ShortCounts(packed) => take_varint(packed).map(Value::int),
            Self::Floats(packed) => Some(Value::Float(f64::from_le_bytes(eight(packed)?))),
            Self::Picked(messages, pick) => messages.next().map(*pick),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let length = match self {
            Self::Counts(packed) | Self::Floats(packed) => packed.len() / 8,
            Self::ShortCounts(packed) => packed.iter().filter(|byte| **byte < 0x80).count(),
            Self::Picked(messages, _) => messages.len(),
        };
        (length, Some(length))
    }
}

impl ExactSizeIterator for List<'_> {}

/// The paths to a map's leaves, with the keys of nested maps joined by dots.
pub fn flattened_keys(attributes: Attributes<'_>) -> BTreeSet<Vec<u8>> {
    fn collect(prefix: &[u8], attributes: Attributes<'_>, paths: &mut BTreeSet<Vec<u8>>) {
        for (key, value) in attributes {
            match value {
                Any::Map(nested) => collect(&[prefix, key, b"."].concat(), nested, paths),
                _ => _ = paths.insert([prefix, key].concat()),
            }
        }
    }
    let mut paths = BTreeSet::new();
    collect(b"", attributes, &mut paths);
    paths
}
