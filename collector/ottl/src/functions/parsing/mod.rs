//! Converters from text to structure.

mod csv;
mod extract;
mod grok_patterns;
mod json;
mod key_value;
mod severity;
mod url;

use std::collections::HashMap;

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, KeyValue};

use super::Body::{Converter, Plain};
use super::Function;
use crate::value::Value;

/// Up to so many keys, comparing them all is quicker than hashing them.
const FEW_KEYS: usize = 32;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "ParseJSON(target)",
        "The map or list in JSON text, nested at most 100 deep. Every number becomes a float.",
        Plain(|args| json::parse(&args.text(0)?)),
    ),
    Function::new(
        "ExtractPatterns(target, pattern)",
        "A map of the regex's named groups, which is empty if it does not match.",
        Converter(extract::with_regex),
    ),
    Function::new(
        "ExtractGrokPatterns(target, pattern, named_captures_only?, pattern_definitions?)",
        "A map of what each `%{NAME:key:type}` matched. The general, HTTPD and syslog patterns are built in; \
         define others as `NAME=regex`.",
        Converter(extract::with_grok),
    ),
    Function::new(
        "ParseKeyValue(target, delimiter?, pair_delimiter?)",
        "A map of strings, from text such as `a=1 b=\"x y\"`.",
        Converter(key_value::parse),
    ),
    Function::new(
        "ToKeyValueString(target, delimiter?, pair_delimiter?, sort_output?)",
        "A map as text such as `a=1 b=\"x y\"`.",
        Converter(key_value::write),
    ),
    Function::new(
        "ParseCSV(target, header, delimiter?, header_delimiter?, mode?)",
        "A map of one row's fields by header. The mode is `strict` (the default), `lazyQuotes` or `ignoreQuotes`.",
        Converter(csv::parse),
    ),
    Function::new(
        "ParseSeverity(target, mapping)",
        "The first level with a criterion that fits: `{\"equals\": [\"err\"]}`, \
         `{\"range\": {\"min\": 1, \"max\": 3}}` or `{\"range\": \"5xx\"}`.",
        Converter(severity::parse),
    ),
    Function::new(
        "URL(uri)",
        "A map of a URL's parts, such as `url.domain`, `url.path` and `url.query`.",
        Plain(|args| url::parse(&args.text(0)?)),
    ),
];

/// A map that is being built. A repeated key keeps its first place and its last value.
#[derive(Default)]
struct Entries {
    entries: Vec<KeyValue>,
    /// Filled only once there are many.
    places: HashMap<String, usize>,
}

impl Entries {
    fn put(&mut self, key: impl Into<String>, value: Option<Otlp>) {
        let (key, value, end) = (key.into(), Some(AnyValue { value }), self.entries.len());
        let place = if end < FEW_KEYS {
            self.entries.iter().position(|entry| entry.key == key).unwrap_or(end)
        } else {
            if self.places.is_empty() {
                self.places.extend(self.entries.iter().map(|entry| entry.key.clone()).zip(0..));
            }
            *self.places.entry(key.clone()).or_insert(end)
        };
        match self.entries.get_mut(place) {
            Some(entry) => entry.value = value,
            None => self.entries.push(KeyValue { key, value, ..KeyValue::default() }),
        }
    }

    fn put_text(&mut self, key: impl Into<String>, text: impl Into<String>) {
        self.put(key, Some(Otlp::StringValue(text.into())));
    }

    fn into_value(self) -> Value<'static> {
        Value::Map(self.entries.into())
    }
}
