//! A record as it waits for its container's columns to be known.
//!
//! Records of one container all have one shape, whatever their fields, so that they share a request
//! and keep their order.

use freshet_model::{Cell, Shape, Signal, TableName, find_attribute, text};
use freshet_table::{Misfit, cell_of};

use crate::walk::{Content, Item};
use crate::{builtin, cells};

pub(crate) const TAG: &str = "fluent.tag";
/// `INDEX:NAME` of the field that a receiver made the body.
const BODY_PLACE: &str = "fluent.body";

/// `C` is a cell, or a reference to one. What a record lacks is null.
pub(crate) struct Record<C> {
    /// A map, or a list for matching by position.
    pub fields: C,
    pub body: C,
    /// The name of the field that the body was.
    pub body_name: C,
    pub time: C,
    /// A list, in the order of [`builtin::fields`].
    pub built_in: C,
    /// A map of what the `fluentforward` receiver noted about the event.
    pub notes: C,
}

/// The first column of a shape names the signal, for the look-up of its container.
pub(crate) fn shape(container: String, signal: Signal) -> Shape {
    let columns = [
        signal.name(),
        "body",
        "body name",
        "time",
        "id",
        "built in",
        "notes",
    ];
    Shape::new(
        TableName::new(None, container),
        columns.map(str::to_owned).into(),
    )
}

pub(crate) fn signal_of(shape: &Shape) -> Signal {
    Signal::OTLP
        .into_iter()
        .find(|signal| signal.name() == shape.columns[0])
        .unwrap_or(Signal::Rows)
}

/// Notes of the `fluentforward` receiver, which were not among the record's fields.
pub(crate) fn is_note(key: &str) -> bool {
    [TAG, BODY_PLACE, "fluent.metadata", "fluent.time"].contains(&key)
}

impl<'a> Record<&'a Cell> {
    /// The record in a row, and its id.
    pub fn of(row: &'a [Cell]) -> Option<(Self, &'a Cell)> {
        let [fields, body, body_name, time, id, built_in, notes] = row else {
            return None;
        };
        Some((
            Self {
                fields,
                body,
                body_name,
                time,
                built_in,
                notes,
            },
            id,
        ))
    }
}

impl Record<Cell> {
    const EMPTY: Self = Self {
        fields: Cell::Null,
        body: Cell::Null,
        body_name: Cell::Null,
        time: Cell::Null,
        built_in: Cell::Null,
        notes: Cell::Null,
    };

    pub fn into_row(self, id: String) -> Vec<Cell> {
        vec![
            self.fields,
            self.body,
            self.body_name,
            self.time,
            Cell::Text(id),
            self.built_in,
            self.notes,
        ]
    }

    /// A value for each of the named columns.
    pub fn of_columns(names: &[String], values: Vec<Cell>, time: u64) -> Self {
        let fields = Cell::Map(names.iter().cloned().zip(values).collect());
        Self {
            fields,
            time: cells::time(time),
            ..Self::EMPTY
        }
    }

    pub fn by_name(item: &Item<'_>) -> Self {
        Self {
            fields: cells::map(
                item.attributes
                    .iter()
                    .filter(|attribute| attribute.key != BODY_PLACE),
            ),
            body: body(item),
            body_name: body_place(item).map_or(Cell::Null, |(_, name)| Cell::Text(name)),
            time: cells::time(item.time),
            built_in: Cell::List(builtin::values(item)),
            notes: notes(item),
        }
    }

    pub fn by_position(item: &Item<'_>) -> Result<Self, Misfit> {
        let fields = item
            .attributes
            .iter()
            .filter(|attribute| !is_note(&attribute.key));
        let mut values = Vec::from_iter(fields.map(|field| cell_of(field.value.as_ref())));
        match (body(item), body_place(item)) {
            (body, Some((index, _))) => values.insert(index.min(values.len()), body),
            (Cell::Null, None) => {}
            (Cell::Map(entries), None) => {
                values.extend(entries.into_iter().map(|(_, value)| value))
            }
            _ if !values.is_empty() && find_attribute(item.attributes, TAG).is_some() => {
                return Err("the place of its message among its fields is not known; \
                            set keep_field_order: true on the fluentforward receiver"
                    .into());
            }
            (body, None) => values.push(body),
        }
        Ok(Self {
            fields: Cell::List(values),
            time: cells::time(item.time),
            built_in: Cell::List(builtin::values(item)),
            notes: notes(item),
            ..Self::EMPTY
        })
    }
}

fn body(item: &Item<'_>) -> Cell {
    match item.content {
        Content::Log(log) => cell_of(log.body.as_ref()),
        _ => Cell::Null,
    }
}

fn notes(item: &Item<'_>) -> Cell {
    cells::map(
        item.attributes
            .iter()
            .filter(|attribute| is_note(&attribute.key) && attribute.key != BODY_PLACE),
    )
}

/// Those of a map. Any other cell has none.
pub(crate) fn entries(cell: &Cell) -> &[(String, Cell)] {
    if let Cell::Map(entries) = cell {
        entries
    } else {
        &[]
    }
}

fn body_place(item: &Item<'_>) -> Option<(usize, String)> {
    let place = text::of(find_attribute(item.attributes, BODY_PLACE));
    let (index, name) = place.split_once(':')?;
    Some((index.parse().ok()?, name.to_owned()))
}
