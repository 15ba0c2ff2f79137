//! Which of a record's fields goes in which of a container's columns.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use freshet_model::{Cell, Signal};
use freshet_table::{Fitted, Fitter, Misfit, Typed};

use crate::builtin::{self, DETAILS, ID};
use crate::config::Config;
use crate::container::{Container, Kind};
use crate::name::shorten;
use crate::record::{Record, TAG, entries, is_note};
use crate::unstored::Unstored;

static NULL: Cell = Cell::Null;

#[derive(PartialEq)]
pub(crate) struct ContainerPlan {
    pub name: String,
    pub signal: Signal,
    pub container: Container,
    /// By lower-case name, the columns that take the record's own fields.
    open: HashMap<String, usize>,
    /// For each column, what it takes when the record has no field of its name.
    fallbacks: Vec<Fallback>,
    /// Fields find their columns by themselves, so one that finds none was not left out on purpose.
    implicit: bool,
    /// The attributes that are part of the container's name.
    naming: Vec<String>,
    has_details: bool,
    max_array_length: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Fallback {
    Null,
    Id,
    Time,
    Tag,
    Attributes,
    Body,
    /// A body that is not a map, unless it is known to have had another name.
    Message,
    BuiltIn(usize),
}

/// A record's own fields, by the columns that they go in.
struct Matched<'a> {
    fields: Vec<Option<(&'a str, &'a Cell)>>,
    left_out: Vec<&'a str>,
}

impl ContainerPlan {
    pub fn new(name: String, signal: Signal, container: Container, config: &Config) -> Self {
        // Otherwise the sender or `columns` says what each column takes.
        let implicit = signal != Signal::Rows && config.columns.is_none();
        let names = Vec::from_iter(
            container
                .columns
                .iter()
                .map(|column| column.name.to_ascii_lowercase()),
        );
        let fallback = |name: &String| match name.as_str() {
            ID => Fallback::Id,
            _ if !implicit => Fallback::Null,
            "time" | "timestamp" => Fallback::Time,
            "tag" => Fallback::Tag,
            "attributes" => Fallback::Attributes,
            "body" if signal == Signal::Logs => Fallback::Body,
            "message" | "log" => Fallback::Message,
            _ => builtin::fields(signal)
                .position(|(field, _)| field == name)
                .map_or(Fallback::Null, Fallback::BuiltIn),
        };
        // In a default layout, an attribute that happens to be called `time` or `name` must not
        // displace the real one.
        let layout = (implicit && names.first().is_some_and(|first| first == ID))
            .then(|| builtin::layout(signal));
        let closed: HashSet<_> = layout
            .iter()
            .flat_map(|layout| &layout.columns)
            .map(|column| &column.name)
            .collect();
        let open = names
            .iter()
            .cloned()
            .zip(0..)
            .filter(|(name, _)| name != ID && !closed.contains(name))
            .collect();
        let has_details =
            signal == Signal::Metrics && implicit && names.iter().any(|name| name == DETAILS);
        Self {
            name,
            signal,
            open,
            fallbacks: names.iter().map(fallback).collect(),
            implicit,
            naming: config
                .container
                .as_ref()
                .map_or_else(Vec::new, |pattern| pattern.attributes().to_vec()),
            has_details,
            max_array_length: config.max_array_length,
            container,
        }
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.container
            .columns
            .iter()
            .any(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Whether two different records can have one key.
    pub fn can_overwrite(&self) -> bool {
        let key = &self.fallbacks[..self.container.key_columns];
        !key.is_empty() && !key.contains(&Fallback::Id)
    }

    /// A value for each column, and after them the names of the fields that are left out.
    pub fn fit<'a>(&self, row: &'a [Cell], fitter: &Fitter<'_>) -> Result<Fitted<'a>, Misfit> {
        let (record, id) = Record::of(row).ok_or("it is not a record for GridDB")?;
        let (mut cells, mut left_out) = match record.fields {
            Cell::List(values) if values.len() == self.fallbacks.len() => {
                (values.iter().collect(), Vec::new())
            }
            Cell::List(values) => {
                let fields = values.len();
                let columns = self.fallbacks.len();
                return Err(format!(
                    "it has {fields} fields, and {} has {columns} columns",
                    self.name
                )
                .into());
            }
            _ => self.by_name(&record, id)?,
        };
        if let (Kind::TimeSeries, Some(key @ Cell::Null)) = (self.container.kind, cells.first_mut())
        {
            *key = record.time;
        }
        let mut values = Vec::with_capacity(cells.len() + 1);
        for (index, cell) in cells.iter_mut().enumerate() {
            match self.convert(cell, index, fitter) {
                Ok(value) => values.push(value),
                // It is then among the fields that no column holds.
                Err(_) if self.is_secondary(cell, index, &record) => {
                    *cell = &NULL;
                    values.push(Typed::Null);
                }
                Err(why) => return Err(why),
            }
        }

        // Fluentd's plugin stores only an event's fields, and a live event has no archive to keep.
        let is_live_event =
            !fitter.is_replayed() && entries(record.notes).iter().any(|(key, _)| key == TAG);
        let unstored = Unstored {
            signal: self.signal,
            record: &record,
            row: &cells,
            naming: &self.naming,
        };
        left_out.extend(unstored.built_in().map(|name| -> &'a str { name }));
        if self.implicit && !is_live_event {
            left_out.extend(unstored.envelope());
        } else {
            cells
                .iter_mut()
                .filter(|cell| std::ptr::eq(**cell, record.time))
                .for_each(|cell| *cell = &NULL);
        }
        let loss = match left_out.first() {
            Some(name) => Some(format!(
                "no column of {} holds its field {:?}; add one, or name the fields to store in \
                 columns",
                self.name,
                shorten(name)
            )),
            None => fitter.loss(&cells, &values, |index| &self.container.columns[index].name),
        };
        values.extend(left_out.into_iter().map(|name| Typed::Text(name.into())));
        Ok(Fitted::new(values, loss))
    }

    fn convert<'a>(
        &self,
        cell: &'a Cell,
        index: usize,
        fitter: &Fitter<'_>,
    ) -> Result<Typed<'a>, Misfit> {
        let column = &self.container.columns[index];
        let value = fitter.cell(cell, index, &column.name)?;
        self.check(&value, column.type_name == "DOUBLE")
            .map_err(|why| {
                format!(
                    "{why} does not fit the column {} of {}",
                    column.name, self.name
                )
            })?;
        Ok(value)
    }

    /// Whether `cell`, which is for the column numbered `index`, is a built-in field that its
    /// record can do without.
    fn is_secondary(&self, cell: &Cell, index: usize, record: &Record<&Cell>) -> bool {
        let Cell::List(values) = record.built_in else {
            return false;
        };
        let mut fields = builtin::fields(self.signal).zip(values);
        index >= self.container.key_columns
            && fields.any(|((name, _), value)| {
                std::ptr::eq(value, cell) && builtin::SECONDARY.contains(&name)
            })
    }

    /// Left to the server, a NUL would be answered like an outage, and a long array after storing
    /// the rows before it.
    fn check(&self, value: &Typed<'_>, takes_nan: bool) -> Result<(), &'static str> {
        match value {
            Typed::Float(number) if number.is_infinite() => Err("an infinity"),
            Typed::Float(number) if number.is_nan() && !takes_nan => Err("NaN"),
            Typed::Text(text) if text.contains('\0') => Err("text with a NUL character"),
            Typed::Array(items) if items.len() > self.max_array_length => {
                Err("an array longer than max_array_length")
            }
            Typed::Array(items) => items.iter().try_for_each(|item| self.check(item, false)),
            _ => Ok(()),
        }
    }

    fn by_name<'a>(
        &self,
        record: &Record<&'a Cell>,
        id: &'a Cell,
    ) -> Result<(Vec<&'a Cell>, Vec<&'a str>), Misfit> {
        let Matched {
            fields,
            mut left_out,
        } = self.match_fields(record);
        if let (Signal::Rows, Some(name)) = (self.signal, left_out.first()) {
            return Err(format!("{} has no column {:?}", self.name, shorten(name)).into());
        }
        let mut cells = Vec::with_capacity(fields.len());
        let mut has_content = false;
        let mut has_body = false;
        for ((field, fallback), column) in fields
            .iter()
            .zip(&self.fallbacks)
            .zip(&self.container.columns)
        {
            let cell = field.map_or_else(
                || self.fall_back(*fallback, &column.name, record, id),
                |(_, cell)| cell,
            );
            // A row of nothing but its time, id or tag says nothing of the record.
            has_content |= field.is_some()
                || !(matches!(cell, Cell::Null | Cell::Time(_))
                    || matches!(fallback, Fallback::Id | Fallback::Tag));
            has_body |= std::ptr::eq(cell, record.body);
            cells.push(cell);
        }
        if !has_body && !matches!(record.body, Cell::Null | Cell::Map(_)) {
            left_out.push(if let Cell::Text(name) = record.body_name {
                name
            } else {
                "body"
            });
        }
        if !has_content && (!left_out.is_empty() || !self.fallbacks.contains(&Fallback::Attributes))
        {
            let fields = Vec::from_iter(left_out.iter().take(10).map(|name| shorten(name)));
            return Err(format!(
                "none of its fields {fields:?} has a column in {}; rename them, or set columns or \
                 field_order: position",
                self.name
            )
            .into());
        }
        Ok((cells, left_out))
    }

    fn match_fields<'a>(&self, record: &Record<&'a Cell>) -> Matched<'a> {
        let mut fields = vec![None; self.fallbacks.len()];
        let unmatched = [
            (record.fields, Fallback::Attributes),
            (record.body, Fallback::Body),
        ]
        .map(|(map, whole)| {
            let mut unmatched = Vec::new();
            for (key, cell) in entries(map) {
                let lower = if key.bytes().any(|byte| byte.is_ascii_uppercase()) {
                    Cow::Owned(key.to_ascii_lowercase())
                } else {
                    Cow::Borrowed(key.as_str())
                };
                match self.open.get(&*lower) {
                    // Of names that differ only in case, the column's own spelling wins, or
                    // else the first.
                    Some(&index)
                        if fields[index].is_none_or(|(held, _)| {
                            held != key && *key == self.container.columns[index].name
                        }) =>
                    {
                        unmatched.extend(
                            fields[index]
                                .replace((key.as_str(), cell))
                                .map(|(held, _)| held),
                        )
                    }
                    _ if is_note(key)
                        || (whole == Fallback::Attributes && self.naming.contains(key)) => {}
                    _ => unmatched.push(key.as_str()),
                }
            }
            (whole, unmatched)
        });
        let is_stored = |whole| {
            self.fallbacks
                .iter()
                .zip(&fields)
                .any(|(fallback, field)| *fallback == whole && field.is_none())
        };
        let left_out = unmatched
            .into_iter()
            .filter(|(whole, _)| !is_stored(*whole))
            .flat_map(|(_, names)| names)
            .collect();
        Matched { fields, left_out }
    }

    fn fall_back<'a>(
        &self,
        fallback: Fallback,
        column: &str,
        record: &Record<&'a Cell>,
        id: &'a Cell,
    ) -> &'a Cell {
        match (fallback, record.built_in) {
            (Fallback::Id, _) => id,
            (Fallback::Time, _) => record.time,
            (Fallback::Tag, _) => entries(record.fields)
                .iter()
                .find(|(key, _)| key == TAG)
                .map_or(&NULL, |(_, tag)| tag),
            (Fallback::Attributes, _) => record.fields,
            (Fallback::Body, _) => record.body,
            (Fallback::Message, _) => match (record.body, record.body_name) {
                (_, Cell::Text(name)) if name.eq_ignore_ascii_case(column) => record.body,
                (Cell::Map(_), _) | (_, Cell::Text(_)) => &NULL,
                _ => record.body,
            },
            (Fallback::BuiltIn(index), Cell::List(values)) => values
                .get(index)
                .filter(|cell| !(self.has_details && builtin::is_infinite(cell)))
                .unwrap_or(&NULL),
            (Fallback::Null | Fallback::BuiltIn(_), _) => &NULL,
        }
    }
}
