//! One table that is compared: which of its columns decide, and the images of new rows.

use std::sync::Arc;

use freshet_runtime::ExportError;

use super::{Field, Images, ReadColumn, Reader, json};
use crate::{Kind, Misfit, Row, Typed, render};

/// A row that is bound for a table.
#[derive(Clone, Copy)]
pub(crate) enum NewRow<'a, 'data> {
    Standard(&'a Row<'data>),
    /// Its values, and why they hold less than its record.
    Own(&'a [Typed<'data>], Option<&'a str>),
}

/// Whether `chosen` says that all columns decide, even where rows nearly match.
pub(crate) fn is_all(chosen: &[String]) -> bool {
    matches!(chosen, [only] if only.eq_ignore_ascii_case("all"))
}

pub(crate) struct Subject {
    /// The table, as credits name it.
    pub key: Arc<str>,
    pub reader: Box<dyn Reader>,
    /// The numbers of the columns that are compared.
    columns: Vec<usize>,
    /// Those that would be, had the user chosen none.
    steady: Vec<usize>,
}

impl Subject {
    /// `chosen` are the names of the columns that decide. Without any, all do but the `unsteady`.
    pub fn new(
        key: Arc<str>,
        reader: Box<dyn Reader>,
        time_column: &str,
        chosen: &[String],
        unsteady: &[usize],
    ) -> Self {
        let chosen = if is_all(chosen) { &[] } else { chosen };
        let is_compared = |number: usize, column: &ReadColumn, chosen: &[String]| {
            let is_named = |name: &str| {
                let standard = column.standard.map(|standard| standard.name);
                [Some(&*column.name), standard]
                    .into_iter()
                    .flatten()
                    .any(|own| own.eq_ignore_ascii_case(name))
            };
            // A list of keys only repeats what its map holds.
            let is_derived = column
                .standard
                .is_some_and(|column| column.kind == Kind::Keys);
            match chosen {
                _ if is_named(time_column) => true,
                [] => !(column.is_respelled || is_derived || unsteady.contains(&number)),
                chosen => chosen.iter().any(|name| is_named(name)),
            }
        };
        let numbers = |chosen: &[String]| {
            let columns = reader.columns().iter().enumerate();
            let compared = columns.filter(|(number, column)| is_compared(*number, column, chosen));
            compared.map(|(number, _)| number).collect()
        };
        Self {
            key,
            columns: numbers(chosen),
            steady: numbers(&[]),
            reader,
        }
    }

    /// The columns that are compared, in order.
    pub fn columns(&self) -> impl Iterator<Item = &ReadColumn> {
        let all = self.reader.columns();
        self.columns.iter().map(|number| &all[*number])
    }

    pub fn images(&self) -> Images {
        self.images_of(&self.columns)
    }

    /// Images of every column that can be compared. `None` if those are the ones that are.
    pub fn whole_images(&self) -> Option<Images> {
        (self.steady != self.columns).then(|| self.images_of(&self.steady))
    }

    fn images_of(&self, columns: &[usize]) -> Images {
        let all = self.reader.columns();
        let is_json = columns.iter().map(|number| all[*number].is_json).collect();
        Images::new(columns.to_vec(), is_json)
    }

    /// Gives an error of the reader its place. Only an outage is worth another try.
    pub fn failure(&self, error: ExportError) -> ExportError {
        let error = error.during(&format!("read {} back", self.reader.name()));
        if error.may_pass() {
            error
        } else {
            ExportError::fatal(error)
        }
    }
}

/// Makes the images of new rows.
pub(super) struct Imager<'a> {
    subject: &'a Subject,
    pub images: Images,
    /// For each column, what was spelled last.
    spelled: Vec<Spelled>,
}

#[derive(Default)]
struct Spelled {
    /// Set if it serves for all rows of this group.
    group: Option<usize>,
    bytes: Vec<u8>,
    document: u64,
    loss: Option<String>,
}

impl<'a> Imager<'a> {
    pub fn new(subject: &'a Subject, images: Images) -> Self {
        Self {
            subject,
            spelled: images
                .columns()
                .iter()
                .map(|_| Spelled::default())
                .collect(),
            images,
        }
    }

    /// Adds the image of `row`. If its table would hold less than its record, it says why.
    pub fn add(&mut self, row: NewRow<'_, '_>, time: i128) -> Result<Option<String>, Misfit> {
        let added = self.add_fields(row);
        match added {
            Ok(_) => self.images.end_row(time),
            Err(_) => self.images.abandon_row(),
        }
        added
    }

    fn add_fields(&mut self, row: NewRow<'_, '_>) -> Result<Option<String>, Misfit> {
        let reader = &*self.subject.reader;
        let all = reader.columns();
        let mut loss = match row {
            NewRow::Standard(row) => reader.lack(row),
            NewRow::Own(_, loss) => loss.map(str::to_owned),
        };
        for position in 0..self.spelled.len() {
            let number = self.images.columns()[position];
            let column = &all[number];
            let spelled = &mut self.spelled[position];
            let is_shared = column.standard.is_some_and(|column| column.is_shared());
            let (field, group) = match row {
                NewRow::Standard(row) => (Field::Standard(row), is_shared.then_some(row.group)),
                NewRow::Own(values, _) => (Field::Own(&values[number]), None),
            };
            if group.is_none() || spelled.group != group {
                spelled.group = None;
                spelled.bytes.clear();
                spelled.loss = reader.spell(number, field, &mut spelled.bytes)?;
                spelled.group = group;
                if column.is_json {
                    spelled.document = json::hash(&spelled.bytes);
                }
            }
            if loss.is_none() {
                loss.clone_from(&spelled.loss);
            }
            let shown = || show(column, field);
            if column.is_json {
                let shown = || String::from_utf8_lossy(&spelled.bytes).into_owned();
                self.images.add_document(spelled.document, shown);
            } else {
                self.images.add_field(position, &spelled.bytes, shown);
            }
        }
        Ok(loss)
    }
}

fn show(column: &ReadColumn, field: Field<'_, '_>) -> String {
    match field {
        Field::Standard(row) => column
            .standard
            .map(|column| render::to_string(column.value(row)))
            .unwrap_or_default(),
        Field::Own(value) => show_typed(value),
    }
}

fn show_typed(value: &Typed<'_>) -> String {
    match value {
        Typed::Null => "NULL".to_owned(),
        Typed::Bool(flag) => flag.to_string(),
        Typed::Int(number) => number.to_string(),
        Typed::Float(number) => number.to_string(),
        Typed::Text(text) => text.to_string(),
        Typed::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Typed::Time(time) => show_time(*time),
        Typed::WallClock(time) => time.to_string(),
        other => format!("{other:?}"),
    }
}

pub(super) fn show_time(time: i128) -> String {
    jiff::Timestamp::from_nanosecond(time)
        .map_or_else(|_| time.to_string(), |time| time.to_string())
}

/// A row in a few words: its time, and the columns that say the most about it.
pub(super) fn describe(row: NewRow<'_, '_>, time: i128) -> String {
    const MOST_CHARS: usize = 120;
    let words = match row {
        NewRow::Standard(row) => {
            let telling = [
                "ServiceName",
                "Body",
                "SpanName",
                "SpanId",
                "MetricName",
                "Attributes",
            ];
            let columns = row
                .table
                .columns()
                .filter(|column| telling.contains(&column.name));
            Vec::from_iter(columns.map(|column| render::to_string(column.value(row))))
        }
        NewRow::Own(values, _) => values.iter().map(show_typed).collect(),
    };
    let words: String = words.join(" ").chars().take(MOST_CHARS).collect();
    format!("{} {}", show_time(time), words.trim())
}
