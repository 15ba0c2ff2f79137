//! Editors of any value, and of lists.

use std::borrow::Cow;

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, ArrayValue};

use super::{Body, Editor, Function};
use crate::arguments::Arguments;
use crate::error::{Compiled, RunError};
use crate::fields::time;
use crate::room::Room;
use crate::value::{Exact, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "set(target, value)",
        "Writes the value, making the maps and lists that lead to it. Nil is written as an empty \
         value.",
        Body::Editor(set),
    ),
    Function::new(
        "clear(target)",
        "Writes the zero of the target's type, such as `\"\"`, 0 or an empty map. Its key stays.",
        Body::Editor(clear),
    ),
    Function::new(
        "append(target, value?, values?)",
        "Adds one value, or a list of them, to a list. A target that is a single value becomes \
         the first item.",
        Body::Editor(append),
    ),
    Function::new(
        "delete_index(target, start_index, end_index?)",
        "Removes one item of a list, or those from `start_index` up to but not including \
         `end_index`.",
        Body::Editor(delete_index),
    ),
];

fn set(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    Ok(Box::new(move |arguments, item| {
        let value = arguments.detached(1, item)?;
        target.set(item, value)
    }))
}

fn clear(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    Ok(Box::new(move |_, item| {
        let zero = match target.get(item)? {
            Value::Nil | Value::Messages(_) => Value::Nil,
            Value::Bool(_) => Value::Bool(false),
            Value::Int(_) => Value::Int(0),
            Value::Float(_) => Value::Float(0.0),
            Value::Str(_) => Value::Str(Cow::default()),
            Value::Bytes(_) => Value::Bytes(Cow::default()),
            Value::List(_) => Value::List(Cow::default()),
            Value::Map(_) => Value::Map(Cow::default()),
            Value::Time(_) => time(0),
            Value::Duration(_) => Value::Duration(0),
            Value::TraceId(_) => Value::TraceId([0; 16]),
            Value::SpanId(_) => Value::SpanId([0; 8]),
        };
        target.set(item, zero)
    }))
}

fn append(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    if arguments
        .expression(1)
        .or(arguments.expression(2))
        .is_none()
    {
        return Err(arguments.mistake(1, "append needs value or values"));
    }
    Ok(Box::new(move |arguments, item| {
        let args = arguments.on(item);
        let mut room = Room::new();
        let mut added = Vec::new();
        let mut add = |value: Value<'_>| {
            room.store(&value, target.keys.len() + 1)?;
            value.into_any().map(|value| added.push(value))
        };
        args.optional(1)?.map(&mut add).transpose()?;
        args.each(2, add)?;
        target.edit(item, |slot| {
            let mut values = match &mut slot.value {
                None => Vec::new(),
                Some(Otlp::ArrayValue(list)) => std::mem::take(&mut list.values),
                Some(Otlp::KvlistValue(_)) => {
                    return Err(RunError::new("a map cannot be appended to"));
                }
                Some(_) => vec![std::mem::take(slot)],
            };
            values.append(&mut added);
            slot.value = Some(Otlp::ArrayValue(ArrayValue { values }));
            Ok(())
        })
    }))
}

fn delete_index(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    Ok(Box::new(move |arguments, item| {
        let length = Cow::<[AnyValue]>::from_value(target.get(item)?)?.len();
        let args = arguments.on(item);
        let start: i64 = args.get(1)?;
        let end = args.optional(2)?.unwrap_or(start.saturating_add(1));
        let range = match (usize::try_from(start), usize::try_from(end)) {
            (Ok(start), Ok(end)) if start <= end && end <= length && start < length.max(1) => {
                start..end
            }
            _ => {
                return Err(RunError::new(format_args!(
                    "the indexes are not a range in a list of {length}"
                )));
            }
        };
        target.edit(item, |slot| {
            // A key that is random or reads the clock may lead to another list this time.
            match &mut slot.value {
                Some(Otlp::ArrayValue(list)) if list.values.len() == length => {
                    drop(list.values.drain(range))
                }
                _ => return Err(RunError::new("the target changed while it was edited")),
            }
            Ok(())
        })
    }))
}
