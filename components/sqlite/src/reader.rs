//! Reading a table back.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use async_trait::async_trait;
use freshet_model::{Minute, RowCount, minute_of};
use freshet_runtime::ExportError;
use freshet_table::{
    AbsentColumns, Field, Images, Misfit, ReadColumn, Reader, Row, Times, Value, render,
};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use crate::exporter::SharedFile;
use crate::rows::Cell;
use crate::schema::quoted;

pub(crate) struct TableReader {
    pub file: SharedFile,
    /// As SQL.
    pub name: String,
    pub columns: Vec<ReadColumn>,
    pub time_column: String,
    pub absent: Option<AbsentColumns>,
}

#[async_trait]
impl Reader for TableReader {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[ReadColumn] {
        &self.columns
    }

    fn stored_time(&self, time: i128) -> Option<i128> {
        u64::try_from(time).is_ok().then_some(time)
    }

    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        let mut text = Vec::new();
        let (cell, loss) = match (field, self.columns[column].standard) {
            (Field::Standard(row), Some(column)) => Cell::or_stand_in(column, row, &mut text)?,
            (Field::Own(value), _) => (Cell::typed(value, &mut text), None),
            (Field::Standard(_), None) => return Err("it is no standard table".into()),
        };
        spell(cell.value(&text), out);
        Ok(loss)
    }

    fn lack(&self, row: &Row<'_>) -> Option<String> {
        Some(self.absent.as_ref()?.loss(row)?.to_owned())
    }

    /// A transaction ends with its process, so there is none to wait for.
    async fn catch_up(&self) -> Result<bool, ExportError> {
        let query = format!("SELECT 1 FROM {}", self.name);
        let looking = self
            .file
            .query(move |connection| Ok(!connection.prepare(&query)?.exists([])?));
        looking.await
    }

    async fn count(
        &self,
        spans: &[RangeInclusive<i128>],
    ) -> Result<Vec<(Minute, RowCount)>, ExportError> {
        let time = quoted(&self.time_column);
        let conditions = vec![format!("{time} BETWEEN ? AND ?"); spans.len()].join(" OR ");
        let query = format!("SELECT {time} FROM {} WHERE {conditions}", self.name);
        let bounds = Vec::from_iter(spans.iter().flat_map(bounds));
        let counting = self.file.query(move |connection| {
            let mut counts = BTreeMap::<_, RowCount>::new();
            let mut statement = connection.prepare(&query)?;
            let mut rows = statement.query(params_from_iter(bounds))?;
            while let Some(row) = rows.next()? {
                if let Some(time) = parse_time(row.get_ref(0)?) {
                    *counts.entry(minute_of(time)).or_default() += RowCount::of(time);
                }
            }
            Ok(counts.into_iter().collect())
        });
        counting.await
    }

    async fn read(&self, times: &Times, mut images: Images) -> Result<Images, ExportError> {
        let time = quoted(&self.time_column);
        let columns = images
            .columns()
            .iter()
            .map(|number| quoted(&self.columns[*number].name));
        let columns = Vec::from_iter(columns);
        let (condition, parameters) = if times.listed.is_empty() {
            ("BETWEEN ? AND ?".to_owned(), bounds(&times.span).to_vec())
        } else {
            let places = vec!["?"; times.listed.len()].join(",");
            (
                format!("IN ({places})"),
                times.listed.iter().copied().map(time_text).collect(),
            )
        };
        let limit = images.detail_limit().map(|limit| format!(" LIMIT {limit}"));
        let query = format!(
            "SELECT {time}, {} FROM {} WHERE {time} {condition}{}",
            columns.join(", "),
            self.name,
            limit.unwrap_or_default()
        );
        let reading = self.file.query(move |connection| {
            let mut statement = connection.prepare(&query)?;
            let mut rows = statement.query(params_from_iter(parameters))?;
            let mut bytes = Vec::new();
            while let Some(row) = rows.next()? {
                let Some(time) = parse_time(row.get_ref(0)?) else {
                    continue;
                };
                for position in 0..columns.len() {
                    let value = row.get_ref(position + 1)?;
                    bytes.clear();
                    spell(value, &mut bytes);
                    images.add_field(position, &bytes, || show(value));
                }
                images.end_row(time);
            }
            Ok(images)
        });
        reading.await
    }
}

/// A column's affinity may turn a whole number into a real or into text, so those are spelled alike.
fn spell(value: ValueRef<'_>, out: &mut Vec<u8>) {
    let mut tagged = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        out.extend((bytes.len() as u32).to_le_bytes());
        out.extend(bytes);
    };
    match value {
        ValueRef::Null => tagged(b'n', &[]),
        ValueRef::Integer(number) => tagged(b't', number.to_string().as_bytes()),
        ValueRef::Real(number) if number as i64 as f64 == number => {
            tagged(b't', (number as i64).to_string().as_bytes());
        }
        ValueRef::Real(number) => tagged(b'r', &number.to_le_bytes()),
        ValueRef::Text(text) => tagged(b't', text),
        ValueRef::Blob(bytes) => tagged(b'b', bytes),
    }
}

fn show(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            String::from_utf8_lossy(bytes).into_owned()
        }
    }
}

fn bounds(span: &RangeInclusive<i128>) -> [String; 2] {
    [*span.start(), *span.end()].map(time_text)
}

fn time_text(time: i128) -> String {
    render::to_string(Value::Time(time.clamp(0, u64::MAX.into()) as u64))
}

fn parse_time(value: ValueRef<'_>) -> Option<i128> {
    let clock: DateTime = value.as_str().ok()?.parse().ok()?;
    Some(Offset::UTC.to_timestamp(clock).ok()?.as_nanosecond())
}
