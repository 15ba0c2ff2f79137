//! Many look-ups in one map, in linear time.

use std::collections::HashMap;

use freshet_model::otlp::{AnyValue, KeyValue};

/// So many scans are cheaper than hashing every key, for the maps that are usual.
const SCANS_BEFORE_INDEXING: usize = 32;

/// A map's entries, which gain an index once they have been searched often.
pub(crate) struct IndexedMap<'a> {
    entries: &'a mut Vec<KeyValue>,
    scans: usize,
    places: Option<HashMap<String, usize>>,
}

impl<'a> IndexedMap<'a> {
    pub fn new(entries: &'a mut Vec<KeyValue>) -> Self {
        Self { entries, scans: 0, places: None }
    }

    /// The place of the first entry under `key`.
    pub fn position(&mut self, key: &str) -> Option<usize> {
        if self.scans < SCANS_BEFORE_INDEXING {
            self.scans += 1;
            return self.entries.iter().position(|entry| entry.key == key);
        }
        let index =
            || self.entries.iter().enumerate().rev().map(|(at, entry)| (entry.key.clone(), at)).collect();
        self.places.get_or_insert_with(index).get(key).copied()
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

    pub fn put(&mut self, key: String, value: Option<AnyValue>) {
        let position = self.position(&key);
        self.put_at(position, KeyValue { key, value, ..KeyValue::default() });
    }
}
