//! Editors of a whole map.

use std::borrow::Cow;

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, KeyValue};
use freshet_model::text::of as as_text;

use super::{Body, Editor, Function, flatten, patterns};
use crate::arguments::Arguments;
use crate::error::{Compiled, Ran};
use crate::maps::IndexedMap;
use crate::room::Room;
use crate::value::{Exact, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "delete_key(target, key)",
        "Removes the key, if it is there.",
        Body::Editor(delete_key),
    ),
    Function::new(
        "delete_matching_keys(target, pattern)",
        "Removes the keys in which the regex is found.",
        Body::Editor(|arguments| sift_keys(arguments, false)),
    ),
    Function::new(
        "keep_keys(target, keys)",
        "Removes every key that is not listed.",
        Body::Editor(keep_keys),
    ),
    Function::new(
        "keep_matching_keys(target, pattern)",
        "Removes the keys in which the regex is not found.",
        Body::Editor(|arguments| sift_keys(arguments, true)),
    ),
    Function::new(
        "merge_maps(target, source, strategy)",
        "Copies the source's entries: new keys with `\"insert\"`, existing ones with \
         `\"update\"`, both with `\"upsert\"`.",
        Body::Editor(merge_maps),
    ),
    Function::new(
        "flatten(target, prefix?, depth?, resolve_conflicts?)",
        "Lifts nested values to the top, under keys such as `a.b` and `list.0`. Of two with one \
         key the later wins, or with `resolve_conflicts` is numbered.",
        Body::Editor(flatten::build),
    ),
    Function::new(
        "limit(target, limit, priority_keys)",
        "Keeps at most `limit` entries: the priority keys, then the earliest others.",
        Body::Editor(limit),
    ),
    Function::new(
        "truncate_all(target, limit, utf8_safe?, truncation_marker?)",
        "Cuts each string to at most `limit` bytes, the marker included. A character is never \
         split.",
        Body::Editor(truncate_all),
    ),
    Function::new(
        "stringify_all(target)",
        "Turns each value into a string: bytes into base64, maps and lists into JSON.",
        Body::Editor(stringify_all),
    ),
];

/// An editor that needs nothing from the item but its map.
pub(super) fn of_map(
    arguments: &mut Arguments,
    edit: impl Fn(&mut Vec<KeyValue>) -> Ran + Send + Sync + 'static,
) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    Ok(Box::new(move |_, item| target.edit_map(item, &edit)))
}

fn delete_key(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    Ok(Box::new(move |arguments, item| {
        let key: Cow<'_, str> = arguments.detached(1, item)?;
        target.edit_map(item, |map| {
            // The last entry fills the gap, as in Go. A repeated key goes too, since it may be a
            // secret.
            for at in (0..map.len()).rev() {
                if map[at].key == key {
                    map.swap_remove(at);
                }
            }
            Ok(())
        })
    }))
}

fn sift_keys(arguments: &mut Arguments, keep_matches: bool) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    let pattern = arguments.prepared(1, patterns::regex)?;
    Ok(Box::new(move |arguments, item| {
        let pattern = pattern.get(arguments.on(item))?;
        target.edit_map(item, |map| {
            map.retain(|entry| pattern.is_match(&entry.key) == keep_matches);
            Ok(())
        })
    }))
}

fn sorted_keys(list: Value<'_>) -> Ran<Vec<String>> {
    let key = |item: &AnyValue| Cow::<str>::from_value(Value::of(Some(item))).map(Cow::into_owned);
    let mut keys = Cow::<[AnyValue]>::from_value(list)?
        .iter()
        .map(key)
        .collect::<Ran<Vec<_>>>()?;
    keys.sort_unstable();
    Ok(keys)
}

fn keep_keys(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    let keys = arguments.prepared(1, sorted_keys)?;
    Ok(Box::new(move |arguments, item| {
        let keys = keys.get(arguments.on(item))?;
        target.edit_map(item, |map| {
            map.retain(|entry| keys.binary_search(&entry.key).is_ok());
            Ok(())
        })
    }))
}

fn merge_maps(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    let strategies = [
        ("insert", (true, false)),
        ("update", (false, true)),
        ("upsert", (true, true)),
    ];
    let (inserts, updates) = arguments.one_of(2, &strategies)?;
    Ok(Box::new(move |arguments, item| {
        let source = arguments.detached(1, item)?;
        Room::new().store(&source, target.keys.len())?;
        let source = Cow::<[KeyValue]>::from_value(source)?.into_owned();
        target.edit_map(item, |map| {
            let mut merged = IndexedMap::new(std::mem::take(map));
            for entry in source {
                let position = merged.position(&entry.key);
                if position.map_or(inserts, |_| updates) {
                    merged.put_at(position, entry);
                }
            }
            *map = merged.into_entries();
            Ok(())
        })
    }))
}

fn literal_limit(arguments: &Arguments) -> Compiled<usize> {
    usize::try_from(arguments.literal::<i64>(1)?.unwrap_or_default())
        .map_err(|_| arguments.mistake(1, "the limit cannot be negative"))
}

fn limit(arguments: &mut Arguments) -> Compiled<Editor> {
    let limit = literal_limit(arguments)?;
    let priority = sorted_keys(arguments.literal(2)?.unwrap_or_default())
        .map_err(|error| arguments.mistake(2, error))?;
    if limit < priority.len() {
        return Err(arguments.mistake(1, "the limit is less than the number of priority keys"));
    }
    of_map(arguments, move |map| {
        if map.len() > limit {
            let has_priority = |entry: &KeyValue| priority.binary_search(&entry.key).is_ok();
            let mut others =
                0..limit.saturating_sub(map.iter().filter(|entry| has_priority(entry)).count());
            map.retain(|entry| has_priority(entry) || others.next().is_some());
        }
        Ok(())
    })
}

fn truncate_all(arguments: &mut Arguments) -> Compiled<Editor> {
    let limit = literal_limit(arguments)?;
    // OTLP's strings must be UTF-8, so `utf8_safe` is checked and has no effect.
    arguments.literal::<bool>(2)?;
    let marker = arguments.literal_text(3, "")?;
    let kept = limit
        .checked_sub(marker.len())
        .ok_or_else(|| arguments.mistake(3, "the marker is longer than the limit"))?;
    of_map(arguments, move |map| {
        for entry in map {
            if let Some(AnyValue {
                value: Some(Otlp::StringValue(text)),
            }) = &mut entry.value
                && text.len() > limit
            {
                text.truncate(text.floor_char_boundary(kept));
                text.push_str(&marker);
            }
        }
        Ok(())
    })
}

fn stringify_all(arguments: &mut Arguments) -> Compiled<Editor> {
    of_map(arguments, |map| {
        for entry in map {
            if !matches!(Value::of(entry.value.as_ref()), Value::Str(_)) {
                entry.value = Some(Value::Str(as_text(entry.value.as_ref())).into_any()?);
            }
        }
        Ok(())
    })
}
