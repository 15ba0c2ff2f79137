//! Editors that reach every depth of a value.

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, KeyValue};
use regex::Regex;

use super::{Body, Editor, Function, patterns};
use crate::arguments::Arguments;
use crate::error::Compiled;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[Function::new(
    "delete_nested_keys(target, pattern)",
    "Removes the keys in which the regex is found, from every map in the target at any depth. A \
     target that holds no map is left alone.",
    Body::Editor(delete_nested_keys),
)];

fn delete_nested_keys(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    let pattern = arguments.prepared(1, patterns::regex)?;
    Ok(Box::new(move |arguments, item| {
        let is_map = match target.get(item)? {
            Value::Map(_) => true,
            Value::List(_) => false,
            _ => return Ok(()),
        };
        let pattern = pattern.get(arguments.on(item))?;
        if is_map {
            return target.edit_map(item, |map| {
                delete_from_map(map, &pattern);
                Ok(())
            });
        }
        target.edit(item, |list| {
            delete_from(list, &pattern);
            Ok(())
        })
    }))
}

fn delete_from_map(map: &mut Vec<KeyValue>, pattern: &Regex) {
    map.retain(|entry| !pattern.is_match(&entry.key));
    for value in map.iter_mut().filter_map(|entry| entry.value.as_mut()) {
        delete_from(value, pattern);
    }
}

fn delete_from(value: &mut AnyValue, pattern: &Regex) {
    match &mut value.value {
        Some(Otlp::KvlistValue(map)) => delete_from_map(&mut map.values, pattern),
        Some(Otlp::ArrayValue(list)) => list
            .values
            .iter_mut()
            .for_each(|item| delete_from(item, pattern)),
        _ => {}
    }
}
