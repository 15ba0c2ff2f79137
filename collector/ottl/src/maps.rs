//! Many look-ups in one map, in linear time.

use std::collections::HashMap;

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, KeyValue};

use crate::value::Value;

/// So many scans are cheaper than hashing every key, for the maps that are usual.
const SCANS_BEFORE_INDEXING: usize = 32;

/// A map's entries, which gain an index once they have been searched often.
#[derive(Default)]
pub(crate) struct IndexedMap {
    entries: Vec<KeyValue>,
    scans: usize,
    places: Option<HashMap<String, usize>>,
}

impl IndexedMap {
    pub fn new(entries: Vec<KeyValue>) -> Self {
        Self {
            entries,
            scans: 0,
            places: None,
        }
    }

    /// The place of the first entry under `key`.
    pub fn position(&mut self, key: &str) -> Option<usize> {
        match self.index() {
            Some(places) => places.get(key).copied(),
            None => self.entries.iter().position(|entry| entry.key == key),
        }
    }

    /// Writes `entry` at the [`position`](Self::position) of its key, or at the end if it has none.
    pub fn put_at(&mut self, position: Option<usize>, entry: KeyValue) {
        if let Some(at) = position {
            self.entries[at] = entry;
            return;
        }
        if let Some(places) = &mut self.places {
            places.insert(entry.key.clone(), self.entries.len());
        }
        self.entries.push(entry);
    }

    /// A repeated key keeps its first place and its last value.
    pub fn put(&mut self, key: String, value: Option<AnyValue>) {
        let end = self.entries.len();
        let place = match self.index() {
            Some(places) => *places.entry(key.clone()).or_insert(end),
            None => self
                .entries
                .iter()
                .position(|entry| entry.key == key)
                .unwrap_or(end),
        };
        match self.entries.get_mut(place) {
            Some(entry) => entry.value = value,
            None => self.entries.push(KeyValue {
                key,
                value,
                ..KeyValue::default()
            }),
        }
    }

    pub fn put_value(&mut self, key: impl Into<String>, value: Option<Otlp>) {
        self.put(key.into(), Some(AnyValue { value }));
    }

    pub fn put_text(&mut self, key: impl Into<String>, text: impl Into<String>) {
        self.put_value(key, Some(Otlp::StringValue(text.into())));
    }

    pub fn into_entries(self) -> Vec<KeyValue> {
        self.entries
    }

    pub fn into_value(self) -> Value<'static> {
        Value::Map(self.entries.into())
    }

    /// Counts a look-up. `None` while a scan will do.
    #[inline]
    fn index(&mut self) -> Option<&mut HashMap<String, usize>> {
        if self.scans < SCANS_BEFORE_INDEXING {
            self.scans += 1;
            return None;
        }
        let places = || {
            self.entries
                .iter()
                .enumerate()
                .rev()
                .map(|(at, entry)| (entry.key.clone(), at))
                .collect()
        };
        Some(self.places.get_or_insert_with(places))
    }
}
