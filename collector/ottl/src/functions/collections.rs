//! Reading lists and maps.

use std::borrow::Cow;
use std::cmp::Ordering;

use freshet_model::find_attribute;
use freshet_model::otlp::{AnyValue, KeyValue};

use super::Body::{Converter, Plain};
use super::Function;
use super::text::plain_text;
use crate::arguments::{Args, Arguments};
use crate::error::{Compiled, Ran, RunError};
use crate::maps::IndexedMap;
use crate::operators::equal;
use crate::value::{Exact, Value};

type List<'v> = Cow<'v, [AnyValue]>;
type Map<'v> = Cow<'v, [KeyValue]>;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "ContainsValue(target, item)",
        "Whether the list has a value that is equal to the item.",
        Plain(|args| {
            Ok(position(&args.get::<List<'_>>(0)?, &args.get(1)?)
                .is_some()
                .into())
        }),
    ),
    Function::new(
        "Index(target, value)",
        "Where the value first is in a list, or in the bytes of a string, or else -1.",
        Plain(|args| {
            let found = match args.get(0)? {
                Value::Str(text) => text.find(&*args.text(1)?),
                Value::List(items) => position(&items, &args.get(1)?),
                other => return Err(other.is_not("a string or a list")),
            };
            Ok(found.map_or(-1, |index| index as i64).into())
        }),
    ),
    Function::new(
        "Keys(target)",
        "The list of a map's keys.",
        Plain(|args| {
            let entries: Map<'_> = args.get(0)?;
            Ok(Value::List(
                entries
                    .iter()
                    .map(|entry| Value::from(&*entry.key).into_any())
                    .collect::<Ran<_>>()?,
            ))
        }),
    ),
    Function::new(
        "Len(target)",
        "The size of a list or a map, or that of a string in bytes.",
        Plain(length),
    ),
    Function::new(
        "SliceToMap(target, key_path?, value_path?)",
        "A list as a map. The paths are lists of keys into each item; without them, its index is \
         the key and the whole item is the value.",
        Converter(|arguments| {
            let key_path = key_list(arguments, 1)?;
            let value_path = key_list(arguments, 2)?;
            Ok(Box::new(move |args| {
                to_map(
                    &args.get::<List<'_>>(0)?,
                    key_path.as_deref(),
                    value_path.as_deref(),
                )
            }))
        }),
    ),
    Function::new(
        "Sort(target, order?)",
        "The list in `asc` or `desc` order: by value if all are numbers, and else as text. One \
         that holds lists, maps or bytes is left as it is.",
        Converter(|arguments| {
            let direction: fn(Ordering) -> Ordering =
                match arguments.literal::<Cow<'_, str>>(1)?.as_deref() {
                    None | Some("asc") => std::convert::identity,
                    Some("desc") => Ordering::reverse,
                    Some(_) => return Err(arguments.mistake(1, "expected asc or desc")),
                };
            Ok(Box::new(move |args| {
                Ok(Value::List(sorted(args.get(0)?, direction)))
            }))
        }),
    ),
    Function::new(
        "Values(target)",
        "The list of a map's values.",
        Plain(|args| {
            let entries: Map<'_> = args.get(0)?;
            Ok(Value::List(
                entries
                    .iter()
                    .map(|entry| entry.value.clone().unwrap_or_default())
                    .collect(),
            ))
        }),
    ),
];

fn position(items: &[AnyValue], wanted: &Value<'_>) -> Option<usize> {
    items
        .iter()
        .position(|item| equal(&Value::of(Some(item)), wanted))
}

fn length<'v>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    let length = match args.get(0)? {
        Value::Str(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(entries) => entries.len(),
        Value::Messages(messages) => messages.len(),
        other => return Err(other.is_not("a string, bytes, a list or a map")),
    };
    Ok(Value::Int(length as i64))
}

fn key_list(arguments: &Arguments, index: usize) -> Compiled<Option<Vec<String>>> {
    let Some(items) = arguments.literal::<List<'_>>(index)? else {
        return Ok(None);
    };
    let keys: Ran<Vec<_>> = items
        .iter()
        .map(|item| Ok(Value::of(Some(item)).as_key()?.to_owned()))
        .collect();
    match keys {
        Ok(keys) if !keys.is_empty() => Ok(Some(keys)),
        _ => Err(arguments.mistake(index, "expected a list of one or more strings")),
    }
}

fn follow<'v>(item: &'v AnyValue, path: &[String]) -> Ran<&'v AnyValue> {
    path.iter()
        .try_fold(item, |outer, key| match Value::of(Some(outer)) {
            Value::Map(Cow::Borrowed(entries)) => find_attribute(entries, key)
                .ok_or_else(|| RunError::new(format_args!("an item has no key {key:?}"))),
            other => Err(other.is_not("a map")),
        })
}

fn to_map(
    items: &[AnyValue],
    key_path: Option<&[String]>,
    value_path: Option<&[String]>,
) -> Ran<Value<'static>> {
    let mut map = IndexedMap::new(Vec::with_capacity(items.len()));
    for (index, item) in items.iter().enumerate() {
        let key = match key_path {
            Some(path) => {
                Cow::<str>::from_value(Value::of(Some(follow(item, path)?)))?.into_owned()
            }
            None => index.to_string(),
        };
        map.put(
            key,
            Some(follow(item, value_path.unwrap_or_default())?.clone()),
        );
    }
    Ok(map.into_value())
}

fn sorted(items: List<'_>, direction: fn(Ordering) -> Ordering) -> List<'_> {
    let values = || items.iter().map(|item| Value::of(Some(item)));
    if values().any(|value| matches!(value, Value::Bytes(_) | Value::List(_) | Value::Map(_))) {
        return items;
    }
    if let Some(ints) = values()
        .map(|value| {
            if let Value::Int(int) = value {
                Some(int)
            } else {
                None
            }
        })
        .collect()
    {
        return by_keys(&items, ints, |left, right| direction(left.cmp(right)));
    }
    let float = |value| match value {
        Value::Int(number) => Some(number as f64),
        Value::Float(number) => Some(number),
        _ => None,
    };
    if let Some(floats) = values().map(float).collect() {
        // NaN is the least.
        let order = |left: &f64, right: &f64| {
            left.partial_cmp(right)
                .unwrap_or(right.is_nan().cmp(&left.is_nan()))
        };
        return by_keys(&items, floats, |left, right| direction(order(left, right)));
    }
    by_keys(
        &items,
        items.iter().map(plain_text).collect(),
        |left, right| direction(left.cmp(right)),
    )
}

fn by_keys<K>(
    items: &[AnyValue],
    keys: Vec<K>,
    order: impl Fn(&K, &K) -> Ordering,
) -> List<'static> {
    let mut keyed: Vec<_> = keys.into_iter().zip(items).collect();
    keyed.sort_by(|(left, _), (right, _)| order(left, right));
    keyed.into_iter().map(|(_, item)| item.clone()).collect()
}
