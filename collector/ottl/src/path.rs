//! Reading and writing a field, through its keys.

use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, ArrayValue, KeyValue, KeyValueList};

use crate::Item;
use crate::error::{Ran, RunError};
use crate::expression::{Expression, indexed};
use crate::fields::{Field, Root, TRACE_STATE_MEMBERS};
use crate::room::Room;
use crate::value::{Value, entry};

/// An index into nothing makes a list padded up to it, and the index may come from the data.
const MAX_PADDED_LIST: usize = 1 << 16;

pub(crate) struct Path {
    pub field: &'static Field,
    pub keys: Vec<Expression>,
}

impl Path {
    #[inline]
    pub fn get<'v>(&'v self, item: &'v Item<'_>) -> Ran<Value<'v>> {
        match indexed((self.field.get)(item), &self.keys, item, true) {
            Ok(Value::Nil) if self.field.name == TRACE_STATE_MEMBERS => Ok("".into()),
            other => other,
        }
    }

    pub fn set(&self, item: &mut Item<'_>, value: Value<'_>) -> Ran {
        Room::new().store(&value, self.keys.len())?;
        if self.keys.is_empty() {
            return (self.field.set)(item, value);
        }
        let new = value.into_any()?;
        self.edit(item, |slot| {
            *slot = new;
            Ok(())
        })
    }

    /// Changes the map at this path in place. Fails, and changes nothing, if there is none.
    pub fn edit_map(
        &self,
        item: &mut Item<'_>,
        edit: impl FnOnce(&mut Vec<KeyValue>) -> Ran,
    ) -> Ran {
        if self.keys.is_empty()
            && let Some(Root::Map(map)) = (self.field.root)(item)
        {
            return edit(map);
        }
        match self.get(item)? {
            Value::Map(_) => {}
            other => return Err(other.is_not("a map")),
        }
        self.edit(item, |slot| match &mut slot.value {
            Some(Otlp::KvlistValue(map)) => edit(&mut map.values),
            _ => Err(RunError::new("expected a map")),
        })
    }

    /// Changes the value at this path in place, making the maps and lists that lead to it.
    pub fn edit(&self, item: &mut Item<'_>, edit: impl FnOnce(&mut AnyValue) -> Ran) -> Ran {
        // One key is the usual case, and needs no list.
        let (first, rest) = match self.keys.split_first() {
            Some((first, rest)) => (Some(first.detached(item)?), rest),
            None => (None, &[][..]),
        };
        let rest: Vec<_> = rest
            .iter()
            .map(|key| key.detached(item))
            .collect::<Ran<_>>()?;
        match ((self.field.root)(item), &first) {
            (Some(Root::Map(map)), Some(key)) => edit(descend(entry(map, key.as_key()?), &rest)?),
            (Some(Root::Any(AnyValue { value: None })), Some(_)) => {
                Err(RunError::new("an empty body cannot be indexed"))
            }
            (Some(Root::Any(any)), _) => edit(descend(any, first.iter().chain(&rest))?),
            _ => {
                let mut copy = (self.field.get)(item).into_any()?;
                edit(descend(&mut copy, first.iter().chain(&rest))?)?;
                (self.field.set)(item, Value::of(Some(&copy)))
            }
        }
    }
}

fn descend<'a, 'k>(
    mut slot: &'a mut AnyValue,
    keys: impl IntoIterator<Item = &'k Value<'k>>,
) -> Ran<&'a mut AnyValue> {
    for key in keys {
        if slot.value.is_none() {
            slot.value = Some(match key {
                Value::Int(_) => Otlp::ArrayValue(ArrayValue {
                    values: vec![AnyValue::default(); key.as_index(MAX_PADDED_LIST)? + 1],
                }),
                key => key
                    .as_key()
                    .map(|_| Otlp::KvlistValue(KeyValueList::default()))?,
            });
        }
        slot = match &mut slot.value {
            Some(Otlp::KvlistValue(map)) => entry(&mut map.values, key.as_key()?),
            Some(Otlp::ArrayValue(list)) => {
                let index = key.as_index(list.values.len())?;
                &mut list.values[index]
            }
            _ => return Err(RunError::new("only a map or a list can be indexed")),
        };
    }
    Ok(slot)
}
