//! JSON, read straight into OTLP's values.

use std::fmt;

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, ArrayValue, KeyValueList};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use crate::error::{Ran, RunError};
use crate::maps::IndexedMap;
use crate::value::Value;

const MAX_DEPTH: usize = 100;
/// A whole number of fewer digits always fits an int.
const LONG_NUMBER_DIGITS: usize = 19;

pub(super) fn parse(text: &str) -> Ran<Value<'static>> {
    // Every type is accepted, so these errors give a place and never quote the text.
    let value = if has_long_number(text) {
        read(&repaired(text))
    } else {
        read(text).or_else(|_| read(&repaired(text)))
    };
    let value = value.map_err(|error| RunError::new(format_args!("invalid JSON: {error}")))?;
    match value {
        Some(Otlp::KvlistValue(map)) => Ok(Value::Map(map.values.into())),
        Some(Otlp::ArrayValue(list)) => Ok(Value::List(list.values.into())),
        value => Err(Value::of(Some(&AnyValue { value })).is_not("a JSON object or array")),
    }
}

fn has_long_number(text: &str) -> bool {
    text.as_bytes()
        .split(|byte| !byte.is_ascii_digit())
        .any(|digits| digits.len() >= LONG_NUMBER_DIGITS)
}

/// Whether `number` is a valid whole number that no int can hold.
fn overflows_int(number: &str) -> bool {
    let digits = number.strip_prefix('-').unwrap_or(number);
    let is_whole = digits.starts_with(|c| ('1'..='9').contains(&c))
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_whole && number.parse::<i64>().is_err()
}

fn read(text: &str) -> serde_json::Result<Option<Otlp>> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Level(0).deserialize(&mut reader)?;
    reader.end().map(|()| value)
}

/// Mends two faults that logged strings often have, and that Go accepts: a bare control character,
/// and half of a surrogate pair, as is left when a message is cut short. Also quotes whole numbers
/// that only a string can hold exactly.
fn repaired(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(rest.len());
    let mut in_string = false;
    while let Some(next) = rest.chars().next() {
        if !in_string && (next == '-' || next.is_ascii_digit()) {
            let end = rest
                .find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c))
                .unwrap_or(rest.len());
            let number = &rest[..end];
            let quote = if overflows_int(number) { "\"" } else { "" };
            mended.extend([quote, number, quote]);
            rest = &rest[end..];
            continue;
        }
        let (length, replacement) = match (next, unit(rest)) {
            (_, Some(0xd800..=0xdbff)) if matches!(unit(&rest[6..]), Some(0xdc00..=0xdfff)) => {
                (12, None)
            }
            (_, Some(0xd800..=0xdfff)) => (6, Some(char::REPLACEMENT_CHARACTER)),
            ('\\', _) if rest[1..].starts_with(['\\', '"']) => (2, None),
            ('\0'..' ', _) if in_string => (1, Some(next)),
            _ => (next.len_utf8(), None),
        };
        in_string ^= next == '"';
        match replacement {
            Some(character) => mended.push_str(&format!("\\u{:04x}", u32::from(character))),
            None => mended.push_str(&rest[..length]),
        }
        rest = &rest[length..];
    }
    mended
}

/// Reads a value that is inside so many maps and lists.
#[derive(Clone, Copy)]
struct Level(usize);

impl Level {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.0 == MAX_DEPTH {
            return Err(E::custom(format_args!("nested more than {MAX_DEPTH} deep")));
        }
        Ok(Self(self.0 + 1))
    }
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Option<Otlp>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Option<Otlp>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(Some(Otlp::BoolValue(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
        Ok(Some(Otlp::IntValue(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(Some(i64::try_from(number).map_or_else(
            |_| Otlp::StringValue(number.to_string()),
            Otlp::IntValue,
        )))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Self::Value, E> {
        Ok(Some(Otlp::DoubleValue(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Some(Otlp::StringValue(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let inner = self.deeper()?;
        let mut values = Vec::new();
        while let Some(value) = items.next_element_seed(inner)? {
            values.push(AnyValue { value });
        }
        Ok(Some(Otlp::ArrayValue(ArrayValue { values })))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let inner = self.deeper()?;
        let mut map = IndexedMap::default();
        while let Some(key) = members.next_key::<String>()? {
            map.put_value(key, members.next_value_seed(inner)?);
        }
        Ok(Some(Otlp::KvlistValue(KeyValueList {
            values: map.into_entries(),
        })))
    }
}
