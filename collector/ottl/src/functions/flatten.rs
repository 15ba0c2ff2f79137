//! The `flatten` editor.

use std::collections::HashMap;

use freshet_model::otlp::{AnyValue, KeyValue};

use super::Editor;
use super::map_editors::of_map;
use crate::arguments::Arguments;
use crate::error::{Compiled, Ran};
use crate::maps::IndexedMap;
use crate::room::Room;
use crate::value::Value;

pub(super) fn build(arguments: &mut Arguments) -> Compiled<Editor> {
    let prefix = arguments.literal_text(1, "")?;
    let levels = arguments.literal(2)?.unwrap_or(i64::MAX);
    if levels < 1 {
        return Err(arguments.mistake(2, "the depth must be at least 1"));
    }
    let resolves = arguments.literal(3)?.unwrap_or(false);
    of_map(arguments, move |map| {
        let flat = IndexedMap::new(Vec::with_capacity(map.len()));
        let mut flattener = Flattener {
            flat,
            clashes: resolves.then(HashMap::new),
            room: Room::new(),
        };
        flattener.map(&prefix, map, levels)?;
        *map = flattener.flat.into_entries();
        Ok(())
    })
}

struct Flattener {
    flat: IndexedMap,
    /// How often each key has clashed, if clashes are to be resolved.
    clashes: Option<HashMap<String, usize>>,
    /// For the keys, each of which repeats those above it.
    room: Room,
}

/// `levels` is how many more maps and lists may be opened.
impl Flattener {
    fn key(&mut self, parts: [&str; 3]) -> Ran<String> {
        self.room.take(parts.iter().map(|part| part.len()).sum())?;
        Ok(parts.concat())
    }

    fn map(&mut self, prefix: &str, entries: &[KeyValue], levels: i64) -> Ran {
        let dot = if prefix.is_empty() { "" } else { "." };
        entries.iter().try_for_each(|entry| {
            let key = self.key([prefix, dot, &entry.key])?;
            self.value(key, entry.value.as_ref(), levels)
        })
    }

    fn value(&mut self, key: String, value: Option<&AnyValue>, levels: i64) -> Ran {
        match Value::of(value) {
            Value::Map(entries) if levels > 0 => self.map(&key, &entries, levels - 1),
            Value::List(items) if levels > 0 => items
                .iter()
                .enumerate()
                .try_for_each(|(index, item)| self.item(&key, index, item, levels - 1)),
            _ => {
                self.put(key, value);
                Ok(())
            }
        }
    }

    /// The odd names here are Go's, which users' queries already rely on.
    fn item(&mut self, list: &str, index: usize, item: &AnyValue, levels: i64) -> Ran {
        let key = self.key([list, ".", &index.to_string()])?;
        match Value::of(Some(item)) {
            Value::Map(entries) if levels > 0 => self.map(&key, &entries, levels - 1),
            // No dot parts the indexes of a list in a list, and it counts as two levels.
            Value::List(items) if levels > 0 => {
                items.iter().enumerate().try_for_each(|(index, inner)| {
                    let key = self.key([&key, "", &index.to_string()])?;
                    self.value(key, Some(inner), levels - 2)
                })
            }
            _ => {
                // When clashes are resolved, they are what numbers a list's items.
                self.put(
                    if self.clashes.is_some() {
                        list.to_owned()
                    } else {
                        key
                    },
                    Some(item),
                );
                Ok(())
            }
        }
    }

    fn put(&mut self, mut key: String, value: Option<&AnyValue>) {
        if let Some(clashes) = &mut self.clashes
            && self.flat.position(&key).is_some()
        {
            let earlier = clashes.entry(key.clone()).or_default();
            key = format!("{key}.{earlier}");
            *earlier += 1;
        }
        self.flat.put(key, value.cloned());
    }
}
