//! The content of one cell, borrowed from the telemetry.

use std::collections::BTreeSet;

use freshet_model::otlp::summary_data_point::ValueAtQuantile;
use freshet_model::otlp::{AnyValue, Exemplar, KeyValue, any_value, span};

/// The content of one cell.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Text.
    Str(&'a str),
    /// An OTLP value that is not a string. It is stored as [text](crate::render::text).
    Any(&'a any_value::Value),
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
    /// A map, stored [in key order](freshet_model::text::for_each_by_key).
    Attributes(&'a [KeyValue]),
    /// The [flattened keys](flattened_keys) of a map.
    Keys(&'a [KeyValue]),
    /// An array.
    List(List<'a>),
}

impl<'a> Value<'a> {
    /// A body or an attribute's value. An absent one is the empty string.
    #[inline]
    pub fn of(value: Option<&'a AnyValue>) -> Self {
        match value.and_then(|value| value.value.as_ref()) {
            Some(any_value::Value::StringValue(text)) => Self::Str(text),
            Some(other) => Self::Any(other),
            None => Self::Str(""),
        }
    }

    /// The id of a log record, span or link. All zeros means unset.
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

    pub(crate) fn list(items: Items<'a>) -> Self {
        Self::List(List(items))
    }
}

/// An array of values, each picked from an element of a slice as it is needed.
#[derive(Debug, Clone, Copy)]
pub struct List<'a>(Items<'a>);

type Pick<T> = fn(&T) -> Value<'_>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Items<'a> {
    Counts(&'a [u64]),
    Floats(&'a [f64]),
    Events(&'a [span::Event], Pick<span::Event>),
    Links(&'a [span::Link], Pick<span::Link>),
    Exemplars(&'a [Exemplar], Pick<Exemplar>),
    Quantiles(&'a [ValueAtQuantile], Pick<ValueAtQuantile>),
}

impl<'a> List<'a> {
    /// The elements, in order.
    #[inline]
    pub fn items(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        let len = match self.0 {
            Items::Counts(items) => items.len(),
            Items::Floats(items) => items.len(),
            Items::Events(items, _) => items.len(),
            Items::Links(items, _) => items.len(),
            Items::Exemplars(items, _) => items.len(),
            Items::Quantiles(items, _) => items.len(),
        };
        (0..len).map(move |index| match self.0 {
            Items::Counts(items) => Value::int(items[index]),
            Items::Floats(items) => Value::Float(items[index]),
            Items::Events(items, pick) => pick(&items[index]),
            Items::Links(items, pick) => pick(&items[index]),
            Items::Exemplars(items, pick) => pick(&items[index]),
            Items::Quantiles(items, pick) => pick(&items[index]),
        })
    }
}

/// The paths to a map's leaves, with the keys of nested maps joined by dots.
pub fn flattened_keys(attributes: &[KeyValue]) -> BTreeSet<String> {
    fn collect(prefix: &str, attributes: &[KeyValue], paths: &mut BTreeSet<String>) {
        for attribute in attributes {
            let path = [prefix, &attribute.key].concat();
            if let Value::Any(any_value::Value::KvlistValue(nested)) =
                Value::of(attribute.value.as_ref())
            {
                collect(&(path + "."), &nested.values, paths);
            } else {
                paths.insert(path);
            }
        }
    }
    let mut paths = BTreeSet::new();
    collect("", attributes, &mut paths);
    paths
}
