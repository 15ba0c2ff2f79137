//! A [`Node`] as a serde data source, with errors that know their place and never repeat a value.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Expected, MapAccess, SeqAccess, Unexpected, Visitor};

use crate::error::advice;
use crate::node::{Node, Value};

/// Why a node does not fit a type.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// The keys that lead to the fault, outermost first.
    pub keys: Vec<String>,
    pub fault: Fault,
}

#[derive(Debug)]
pub(crate) enum Fault {
    /// The last of the keys is none of these.
    UnknownKey(&'static [&'static str]),
    Other(String),
}

impl Misfit {
    fn below(mut self, key: impl ToString) -> Self {
        self.keys.insert(0, key.to_string());
        self
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault {
            Fault::UnknownKey(_) => f.write_str("unknown key"),
            Fault::Other(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Misfit {}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            keys: Vec::new(),
            fault: Fault::Other(message.to_string()),
        }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!("expected {expected}"))
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format!(
            "expected {}",
            expected
                .to_string()
                .replace("a nonzero usize", "a number above 0")
        ))
    }

    fn unknown_variant(variant: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown value{}", advice(variant, valid)))
    }

    fn unknown_field(_: &str, valid: &'static [&'static str]) -> Self {
        Self {
            keys: Vec::new(),
            fault: Fault::UnknownKey(valid),
        }
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom("required, but not set").below(key)
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::custom("set twice, under two of its names").below(key)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a>(pub &'a Node);

impl Decoder<'_> {
    fn mismatch(self, expected: impl fmt::Display) -> Misfit {
        de::Error::custom(format!("expected {expected}, found {}", self.0.kind()))
    }

    fn integer<T: TryFrom<i128> + fmt::Display>(self, min: T, max: T) -> Result<T, Misfit> {
        let number = match (&self.0.value, &self.0.text) {
            (Value::Integer(number), _) => Some(*number),
            (Value::Float(number), _) if number.fract() == 0.0 => Some(*number as i128),
            (Value::Text, Some(text)) => go_integer(text),
            _ => None,
        };
        T::try_from(number.ok_or_else(|| self.mismatch("a whole number"))?)
            .map_err(|_| de::Error::custom(format!("expected a whole number from {min} to {max}")))
    }

    /// Where any type will do, such a number is text. A variable cannot be quoted, and may hold a
    /// version such as `1.10`, a commit such as `1234e56` or a phone number, so it is a number only
    /// if that is spelled the same.
    fn number_would_lose_digits(self) -> bool {
        let text = self.0.text.as_deref().unwrap_or_default().trim();
        let is_substituted = self.0.expansion.is_some();
        match self.0.value {
            Value::Integer(number) => is_substituted && number.to_string() != text,
            Value::Float(number) if is_substituted => {
                number.to_string() != text && format!("{number:?}") != text
            }
            // YAML reads a whole number as a float when it is too long for anything else.
            Value::Float(_) => text
                .trim_start_matches(['+', '-'])
                .bytes()
                .all(|byte| byte.is_ascii_digit()),
            _ => false,
        }
    }

    /// A null value counts as absent, unless its key is not `known`: a misspelling is reported all
    /// the same.
    fn map<'de, V: Visitor<'de>>(
        self,
        known: impl Fn(&str) -> bool,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if !matches!(self.0.value, Value::Map(_) | Value::Null) {
            return Err(self.mismatch("a map"));
        }
        let entries = self.0.entries().into_iter().flatten();
        visitor.visit_map(Entries::new(
            entries.filter(|(key, node)| !(node.is_null() && known(key))),
        ))
    }
}

/// The two spellings that are integers to Go's YAML but text to YAML 1.2: `10_000` and the octal
/// `0750`.
fn go_integer(text: &str) -> Option<i128> {
    let radix = match text.as_bytes() {
        [b'0', _, ..] => 8,
        [b'1'..=b'9', rest @ ..] if rest.contains(&b'_') => 10,
        _ => return None,
    };
    i128::from_str_radix(&text.replace('_', ""), radix).ok()
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            visitor.$visit(self.integer(<$type>::MIN, <$type>::MAX)?)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0.value {
            Value::Integer(_) | Value::Float(_) if self.number_would_lose_digits() => {
                self.deserialize_str(visitor)
            }
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Integer(number) => match (u64::try_from(number), i64::try_from(number)) {
                (Ok(number), _) => visitor.visit_u64(number),
                (_, Ok(number)) => visitor.visit_i64(number),
                _ => self.deserialize_str(visitor),
            },
            Value::Float(number) => visitor.visit_f64(number),
            Value::Text => self.deserialize_str(visitor),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0.value {
            Value::Bool(value) => visitor.visit_bool(value),
            _ => Err(self.mismatch("true or false")),
        }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0.value {
            Value::Integer(number) => visitor.visit_f64(number as f64),
            Value::Float(number) => visitor.visit_f64(number),
            _ => Err(self.mismatch("a number")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_str(
            self.0
                .text
                .as_deref()
                .ok_or_else(|| self.mismatch("text"))?,
        )
    }

    same_as!(deserialize_f64: deserialize_f32);
    same_as!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match &self.0.value {
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            _ => Err(self.mismatch("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.map(|_| true, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.map(|key| fields.contains(&key), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match (self.0.entries(), &self.0.text) {
            (Some(entries), _) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Entries::new(entries.iter())))
            }
            (_, Some(text)) => visitor.visit_enum(StrDeserializer::new(text)),
            _ => Err(self.mismatch(format!("one of {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit unit_struct tuple tuple_struct ignored_any }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = (usize, &'a Node)>> SeqAccess<'de> for Items<I> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let Some((index, node)) = self.0.next() else {
            return Ok(None);
        };
        seed.deserialize(Decoder(node))
            .map(Some)
            .map_err(|misfit| misfit.below(index))
    }
}

struct Entries<'a, I> {
    remaining: I,
    current: Option<(&'a String, &'a Node)>,
}

impl<I> Entries<'_, I> {
    fn new(remaining: I) -> Self {
        Self {
            remaining,
            current: None,
        }
    }
}

impl<'de, 'a, I: Iterator<Item = (&'a String, &'a Node)>> MapAccess<'de> for Entries<'a, I> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        self.current = self.remaining.next();
        let Some((key, _)) = self.current else {
            return Ok(None);
        };
        seed.deserialize(StrDeserializer::<Misfit>::new(key))
            .map(Some)
            .map_err(|misfit| misfit.below(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        let Some((key, node)) = self.current.take() else {
            return Err(de::Error::custom("a value was asked for before its key"));
        };
        seed.deserialize(Decoder(node))
            .map_err(|misfit| misfit.below(key))
    }
}
