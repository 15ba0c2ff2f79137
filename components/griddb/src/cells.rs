//! OTLP's fields as cells. What it leaves unset, or empty, is null.

use freshet_model::otlp::KeyValue;
use freshet_model::view::Attributes;
use freshet_model::{Cell, text};
use freshet_table::{cell_of, render};

pub(crate) fn time(nanos: u64) -> Cell {
    if nanos == 0 {
        Cell::Null
    } else {
        Cell::Time(nanos.into())
    }
}

pub(crate) fn map<'a>(attributes: impl IntoIterator<Item = &'a KeyValue>) -> Cell {
    let entries = attributes
        .into_iter()
        .map(|entry| (entry.key.clone(), cell_of(entry.value.as_ref())));
    unless_empty(entries.collect(), Cell::Map)
}

pub(crate) fn json(attributes: &[KeyValue]) -> Cell {
    if attributes.is_empty() {
        Cell::Null
    } else {
        Cell::Text(text::written(|out| {
            render::exact_json(Attributes::Decoded(attributes), out)
        }))
    }
}

pub(crate) fn string(text: &str) -> Cell {
    if text.is_empty() {
        Cell::Null
    } else {
        Cell::Text(text.to_owned())
    }
}

pub(crate) fn nonzero(number: impl Into<i64>) -> Cell {
    Some(number.into())
        .filter(|number| *number != 0)
        .map_or(Cell::Null, Cell::Int)
}

pub(crate) fn integer(number: impl Into<i128>) -> Cell {
    let number = number.into();
    i64::try_from(number).map_or_else(|_| Cell::Number(number.to_string().into()), Cell::Int)
}

pub(crate) fn id(bytes: &[u8]) -> Cell {
    if bytes.iter().all(|byte| *byte == 0) {
        Cell::Null
    } else {
        Cell::Text(text::written(|out| text::hex(bytes, out)))
    }
}

pub(crate) fn label(labels: &[&str], number: i32) -> Cell {
    let label = usize::try_from(number)
        .ok()
        .and_then(|index| labels.get(index));
    label.map_or(integer(number), |label| string(label))
}

pub(crate) fn list(items: impl Iterator<Item = Cell>) -> Cell {
    unless_empty(items.collect(), Cell::List)
}

pub(crate) fn object(entries: impl IntoIterator<Item = (&'static str, Cell)>) -> Cell {
    let set = entries.into_iter().filter(|(_, cell)| *cell != Cell::Null);
    unless_empty(
        set.map(|(key, cell)| (key.to_owned(), cell)).collect(),
        Cell::Map,
    )
}

fn unless_empty<T>(members: Vec<T>, wrap: fn(Vec<T>) -> Cell) -> Cell {
    if members.is_empty() {
        Cell::Null
    } else {
        wrap(members)
    }
}
