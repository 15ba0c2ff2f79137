//! Severity levels, from words and numbers.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use freshet_model::find_attribute;
use freshet_model::otlp::{AnyValue, KeyValue};

use crate::arguments::Arguments;
use crate::error::{Compiled, Ran, RunError};
use crate::functions::Converter;
use crate::value::{Exact, Value};

struct Level {
    name: String,
    words: Vec<String>,
    ranges: Vec<RangeInclusive<i64>>,
}

pub(super) fn parse(arguments: &Arguments) -> Compiled<Converter> {
    let mapping: Cow<'_, [KeyValue]> = arguments.literal(1)?.unwrap_or_default();
    let checked = |entry: &KeyValue| {
        level(entry).map_err(|error| {
            arguments.mistake(1, format_args!("in the level {}: {error}", entry.key))
        })
    };
    let levels = mapping.iter().map(checked).collect::<Compiled<Vec<_>>>()?;
    Ok(Box::new(move |args| {
        let level = match args.get(0)? {
            Value::Str(text) => levels
                .iter()
                .find(|level| level.words.iter().any(|word| *word == text)),
            Value::Int(code) => levels
                .iter()
                .find(|level| level.ranges.iter().any(|range| range.contains(&code))),
            other => return Err(other.is_not("a string or an int")),
        };
        Ok(level
            .ok_or_else(|| RunError::new("no level fits the value"))?
            .name
            .clone()
            .into())
    }))
}

fn exact<'v, T: Exact<'v>>(value: Option<&'v AnyValue>) -> Ran<T> {
    T::from_value(Value::of(value))
}

fn level(entry: &KeyValue) -> Ran<Level> {
    let mut level = Level {
        name: entry.key.clone(),
        words: Vec::new(),
        ranges: Vec::new(),
    };
    for criterion in exact::<Cow<'_, [AnyValue]>>(entry.value.as_ref())?.iter() {
        let criterion: Cow<'_, [KeyValue]> = exact(Some(criterion))?;
        if let Some(words) = find_attribute(&criterion, "equals") {
            for word in exact::<Cow<'_, [AnyValue]>>(Some(words))?.iter() {
                level
                    .words
                    .push(exact::<Cow<'_, str>>(Some(word))?.into_owned());
            }
        }
        level
            .ranges
            .extend(find_attribute(&criterion, "range").map(range).transpose()?);
    }
    Ok(level)
}

fn range(value: &AnyValue) -> Ran<RangeInclusive<i64>> {
    let range = match Value::of(Some(value)) {
        Value::Map(bounds) => {
            let bound = |key| exact::<i64>(find_attribute(&bounds, key)).ok();
            bound("min").zip(bound("max")).map(|(min, max)| min..=max)
        }
        Value::Str(class) => match class.as_bytes() {
            [digit @ b'2'..=b'5', b'x', b'x'] => {
                Some(i64::from(digit - b'0') * 100).map(|min| min..=min + 99)
            }
            _ => None,
        },
        _ => None,
    };
    range.ok_or_else(|| {
        RunError::new("a range is 2xx, 3xx, 4xx, 5xx, or a map of the ints min and max")
    })
}
