//! Bodies and attributes, whether they are in protobuf or in the OTLP structs.

use smallvec::SmallVec;

use crate::otlp::any_value::Value;
use crate::otlp::{AnyValue, KeyValue};
use crate::wire::{Fields, Message, Repeated};

/// So many attributes are sorted without allocating.
const USUAL_ATTRIBUTES: usize = 32;

/// An `AnyValue`.
#[derive(Debug, Clone, Copy)]
pub enum Any<'a> {
    /// No value. An index into a string table, which only profiles have, counts as none.
    Empty,
    /// A string.
    Text(&'a [u8]),
    /// A flag.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A double.
    Double(f64),
    /// Bytes.
    Bytes(&'a [u8]),
    /// An array.
    Array(Values<'a>),
    /// A map.
    Map(Attributes<'a>),
}

impl<'a> Any<'a> {
    #[inline(always)]
    pub(crate) fn new(message: &'a [u8]) -> Self {
        let Some(field) = Fields(message).next() else {
            return Self::Empty;
        };
        let bytes = field.bytes.unwrap_or_default();
        match field.number {
            1 => Self::Text(bytes),
            2 => Self::Bool(field.bits != 0),
            3 => Self::Int(field.bits.cast_signed()),
            4 => Self::Double(f64::from_bits(field.bits)),
            5 => Self::Array(Values::Encoded(members(bytes))),
            6 => Self::Map(Attributes::Encoded(members(bytes))),
            7 => Self::Bytes(bytes),
            _ => Self::Empty,
        }
    }

    /// The view of a struct.
    pub fn of(value: Option<&'a AnyValue>) -> Self {
        let value = value.and_then(|value| value.value.as_ref());
        value.map_or(Self::Empty, Self::from)
    }
}

#[inline(never)]
fn members(list: &[u8]) -> Repeated<'_> {
    Message::new(list).repeated(1)
}

impl<'a> From<&'a Value> for Any<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::StringValue(text) => Self::Text(text.as_bytes()),
            Value::BoolValue(flag) => Self::Bool(*flag),
            Value::IntValue(number) => Self::Int(*number),
            Value::DoubleValue(number) => Self::Double(*number),
            Value::BytesValue(bytes) => Self::Bytes(bytes),
            Value::ArrayValue(array) => Self::Array(Values::Decoded(&array.values)),
            Value::KvlistValue(map) => Self::Map(Attributes::Decoded(&map.values)),
            Value::StringValueStrindex(_) => Self::Empty,
        }
    }
}

/// The elements of an array.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// In protobuf.
    Encoded(Repeated<'a>),
    /// In structs.
    Decoded(&'a [AnyValue]),
}

impl<'a> Iterator for Values<'a> {
    type Item = Any<'a>;

    fn next(&mut self) -> Option<Any<'a>> {
        match self {
            Self::Encoded(values) => values.next().map(Any::new),
            Self::Decoded(values) => Some(Any::of(Some(values.split_off_first()?))),
        }
    }
}

/// Keys and their values, in the order in which they were written.
#[derive(Debug, Clone, Copy)]
pub enum Attributes<'a> {
    /// In protobuf.
    Encoded(Repeated<'a>),
    /// In structs.
    Decoded(&'a [KeyValue]),
}

impl Default for Attributes<'_> {
    fn default() -> Self {
        Self::Decoded(&[])
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (&'a [u8], Any<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Encoded(attributes) => {
                let (key, value) = key_and_value(attributes.next()?);
                Some((key, Any::new(value)))
            }
            Self::Decoded(attributes) => {
                let attribute = attributes.split_off_first()?;
                Some((attribute.key.as_bytes(), Any::of(attribute.value.as_ref())))
            }
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Self::Encoded(attributes) => attributes.size_hint(),
            Self::Decoded(attributes) => attributes.iter().size_hint(),
        }
    }
}

impl ExactSizeIterator for Attributes<'_> {}

impl<'a> Attributes<'a> {
    /// The value of the first attribute named `key`.
    pub fn get(mut self, key: &str) -> Any<'a> {
        let found = self.find(|(own, _)| *own == key.as_bytes());
        found.map_or(Any::Empty, |(_, value)| value)
    }

    /// Visits them in key order, so that equal maps are stored alike. Repeated keys keep their
    /// order.
    #[inline]
    pub fn for_each_by_key(self, mut visit: impl FnMut(&'a [u8], Any<'a>)) {
        match self {
            Self::Encoded(attributes) => by_key(attributes.map(key_and_value), |key, value| {
                visit(key, Any::new(value));
            }),
            Self::Decoded(_) => by_key(self, visit),
        }
    }
}

#[inline(always)]
fn key_and_value(attribute: &[u8]) -> (&[u8], &[u8]) {
    // Nearly always there is a short key, and then a short value.
    if let [0x0A, length @ ..0x80, rest @ ..] = attribute
        && let Some((key, [0x12, size, value @ ..])) = rest.split_at_checked(usize::from(*length))
        && *size < 0x80
        && value.len() == usize::from(*size)
    {
        return (key, value);
    }
    let mut key: &[u8] = &[];
    let mut value: &[u8] = &[];
    for field in Fields(attribute) {
        match (field.number, field.bytes) {
            (1, Some(bytes)) => key = bytes,
            (2, Some(bytes)) => value = bytes,
            _ => {}
        }
    }
    (key, value)
}

#[inline(always)]
fn by_key<'a, V: Copy>(
    attributes: impl Iterator<Item = (&'a [u8], V)>,
    mut visit: impl FnMut(&'a [u8], V),
) {
    let mut all = SmallVec::<[_; USUAL_ATTRIBUTES]>::new();
    let mut order = SmallVec::<[_; USUAL_ATTRIBUTES]>::new();
    for (place, attribute) in attributes.enumerate() {
        order.push(u128::from(leading_bytes(attribute.0)) << 64 | place as u128);
        all.push(attribute);
    }
    let all = &all[..];
    let attribute = |entry: &u128| all[*entry as usize];
    // Plain numbers sort fastest. Only keys that begin alike are then compared as text.
    order.sort_unstable();
    for alike in order.chunk_by_mut(|entry, next| entry >> 64 == next >> 64) {
        if alike.len() > 1 {
            alike.sort_by_key(|entry| attribute(entry).0);
        }
        for (key, value) in alike.iter().map(attribute) {
            visit(key, value);
        }
    }
}

/// A number that sorts as the key does. Most keys differ in it, which spares a call to `memcmp`.
#[inline(always)]
fn leading_bytes(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => {
            let places = key.iter().zip((0..8).rev());
            places
                .map(|(byte, place)| u64::from(*byte) << (8 * place))
                .sum()
        }
    }
}
