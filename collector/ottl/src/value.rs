//! The values that expressions have.

use std::borrow::Cow;

use freshet_model::find_attribute;
use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::summary_data_point::ValueAtQuantile;
use freshet_model::otlp::{AnyValue, ArrayValue, Exemplar, KeyValue, KeyValueList, span};
use jiff::ZonedDateTime;

use crate::error::{Ran, RunError};

/// A value, borrowed from the telemetry or the statement where it can be.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Nothing: a missing key, or an empty value.
    #[default]
    Nil,
    /// A flag.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// Text.
    Str(Cow<'a, str>),
    /// Bytes.
    Bytes(Cow<'a, [u8]>),
    /// A list.
    List(Cow<'a, [AnyValue]>),
    /// A map, in the order of its entries.
    Map(Cow<'a, [KeyValue]>),
    /// An instant, with the zone in which its fields are read.
    Time(Box<ZonedDateTime>),
    /// Nanoseconds.
    Duration(i64),
    /// A trace id, all zeros if unset.
    TraceId([u8; 16]),
    /// A span id, all zeros if unset.
    SpanId([u8; 8]),
    /// A list of messages, which can be counted, cleared and copied, and no more.
    Messages(Messages<'a>),
}

/// The lists in OTLP whose items are not values.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Messages<'a> {
    Events(Cow<'a, [span::Event]>),
    Links(Cow<'a, [span::Link]>),
    Exemplars(Cow<'a, [Exemplar]>),
    Quantiles(Cow<'a, [ValueAtQuantile]>),
    /// So many, of the metric that the statement runs on.
    DataPoints(usize),
}

impl Messages<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Events(items) => items.len(),
            Self::Links(items) => items.len(),
            Self::Exemplars(items) => items.len(),
            Self::Quantiles(items) => items.len(),
            Self::DataPoints(count) => *count,
        }
    }
}

fn owned<T: ToOwned + ?Sized>(value: Cow<'_, T>) -> Cow<'static, T> {
    Cow::Owned(value.into_owned())
}

impl<'a> Value<'a> {
    /// An attribute's value or a body.
    #[inline]
    pub fn of(value: Option<&'a AnyValue>) -> Self {
        match value.and_then(|value| value.value.as_ref()) {
            None | Some(Otlp::StringValueStrindex(_)) => Self::Nil,
            Some(Otlp::StringValue(text)) => Self::Str(text.into()),
            Some(Otlp::BoolValue(flag)) => Self::Bool(*flag),
            Some(Otlp::IntValue(number)) => Self::Int(*number),
            Some(Otlp::DoubleValue(number)) => Self::Float(*number),
            Some(Otlp::BytesValue(bytes)) => Self::Bytes(bytes.into()),
            Some(Otlp::ArrayValue(list)) => Self::List((&list.values).into()),
            Some(Otlp::KvlistValue(map)) => Self::Map((&map.values).into()),
        }
    }

    /// The same value, without a copy of what this one owns.
    #[inline]
    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Str(text) => Value::Str(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            Self::List(items) => Value::List(Cow::Borrowed(items)),
            Self::Map(entries) => Value::Map(Cow::Borrowed(entries)),
            other => other.clone(),
        }
    }

    /// The same value, borrowing nothing.
    pub(crate) fn into_owned(self) -> Value<'static> {
        match self {
            Self::Nil => Value::Nil,
            Self::Bool(flag) => Value::Bool(flag),
            Self::Int(number) => Value::Int(number),
            Self::Float(number) => Value::Float(number),
            Self::Str(text) => Value::Str(owned(text)),
            Self::Bytes(bytes) => Value::Bytes(owned(bytes)),
            Self::List(items) => Value::List(owned(items)),
            Self::Map(entries) => Value::Map(owned(entries)),
            Self::Time(time) => Value::Time(time),
            Self::Duration(nanos) => Value::Duration(nanos),
            Self::TraceId(id) => Value::TraceId(id),
            Self::SpanId(id) => Value::SpanId(id),
            Self::Messages(messages) => Value::Messages(match messages {
                Messages::Events(items) => Messages::Events(owned(items)),
                Messages::Links(items) => Messages::Links(owned(items)),
                Messages::Exemplars(items) => Messages::Exemplars(owned(items)),
                Messages::Quantiles(items) => Messages::Quantiles(owned(items)),
                Messages::DataPoints(count) => Messages::DataPoints(count),
            }),
        }
    }

    /// The value as an attribute or a body holds it. Times, durations and ids must be converted
    /// first.
    pub(crate) fn into_any(self) -> Ran<AnyValue> {
        let value = match self {
            Self::Nil => return Ok(AnyValue::default()),
            Self::Bool(flag) => Otlp::BoolValue(flag),
            Self::Int(number) => Otlp::IntValue(number),
            Self::Float(number) => Otlp::DoubleValue(number),
            Self::Str(text) => Otlp::StringValue(text.into_owned()),
            Self::Bytes(bytes) => Otlp::BytesValue(bytes.into_owned()),
            Self::List(items) => Otlp::ArrayValue(ArrayValue {
                values: items.into_owned(),
            }),
            Self::Map(entries) => Otlp::KvlistValue(KeyValueList {
                values: entries.into_owned(),
            }),
            other => {
                return Err(RunError::new(format_args!(
                    "{} cannot be stored; convert it first",
                    other.kind()
                )));
            }
        };
        Ok(AnyValue { value: Some(value) })
    }

    /// Its type, with an article, for messages.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a bool",
            Self::Int(_) => "an int",
            Self::Float(_) => "a float",
            Self::Str(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Time(_) => "a time",
            Self::Duration(_) => "a duration",
            Self::TraceId(_) => "a trace id",
            Self::SpanId(_) => "a span id",
            Self::Messages(_) => "a list of messages",
        }
    }

    /// The error for this value where `wanted` was needed.
    #[cold]
    pub(crate) fn is_not(&self, wanted: &str) -> RunError {
        RunError::new(format_args!("expected {wanted} but got {}", self.kind()))
    }

    /// The value under `key` in a map, which is nil if there is none, or at an index of a list.
    #[inline]
    pub(crate) fn index(self, key: &Value<'_>) -> Ran<Self> {
        match self {
            Self::Map(Cow::Borrowed(entries)) => {
                Ok(Self::of(find_attribute(entries, key.as_key()?)))
            }
            Self::Map(Cow::Owned(entries)) => {
                Ok(Value::of(find_attribute(&entries, key.as_key()?)).into_owned())
            }
            Self::List(Cow::Borrowed(items)) => Ok(Self::of(items.get(key.as_index(items.len())?))),
            Self::List(Cow::Owned(items)) => {
                Ok(Value::of(items.get(key.as_index(items.len())?)).into_owned())
            }
            other => Err(RunError::new(format_args!(
                "{} cannot be indexed",
                other.kind()
            ))),
        }
    }

    #[inline]
    pub(crate) fn as_key(&self) -> Ran<&str> {
        if let Self::Str(key) = self {
            Ok(key)
        } else {
            Err(self.is_not("a string as a map's key"))
        }
    }

    pub(crate) fn as_index(&self, length: usize) -> Ran<usize> {
        let Self::Int(index) = self else {
            return Err(self.is_not("an int as a list's index"));
        };
        let inside = usize::try_from(*index).ok().filter(|index| *index < length);
        inside.ok_or_else(|| {
            RunError::new(format_args!(
                "the index {index} is outside a list of {length}"
            ))
        })
    }
}

/// The value under `key`, which is added with an empty one if it is missing.
pub(crate) fn entry<'a>(entries: &'a mut Vec<KeyValue>, key: &str) -> &'a mut AnyValue {
    let index = entries
        .iter()
        .position(|entry| entry.key == key)
        .unwrap_or_else(|| {
            entries.push(KeyValue {
                key: key.to_owned(),
                ..KeyValue::default()
            });
            entries.len() - 1
        });
    entries[index].value.get_or_insert_default()
}

/// A Rust type that a value must be exactly, with no conversion.
pub(crate) trait Exact<'a>: Sized {
    fn from_value(value: Value<'a>) -> Ran<Self>;
}

impl<'a> Exact<'a> for Value<'a> {
    fn from_value(value: Self) -> Ran<Self> {
        Ok(value)
    }
}

macro_rules! conversions {
    ($($variant:ident: $inner:ty, $name:literal;)*) => {$(
        impl<'a> Exact<'a> for $inner {
            #[inline]
            fn from_value(value: Value<'a>) -> Ran<Self> {
                if let Value::$variant(inner) = value { Ok(inner) } else { Err(value.is_not($name)) }
            }
        }

        impl<'a> From<$inner> for Value<'a> {
            fn from(inner: $inner) -> Self {
                Self::$variant(inner)
            }
        }
    )*};
}

conversions! {
    Bool: bool, "a bool";
    Int: i64, "an int";
    Float: f64, "a float";
    Str: Cow<'a, str>, "a string";
    Bytes: Cow<'a, [u8]>, "bytes";
    List: Cow<'a, [AnyValue]>, "a list";
    Map: Cow<'a, [KeyValue]>, "a map";
    Time: Box<ZonedDateTime>, "a time";
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Str(text.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Str(text.into())
    }
}
