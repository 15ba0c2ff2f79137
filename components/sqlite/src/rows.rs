//! A batch rendered into cells, so that the thread that holds the database has only to bind them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_model::{Encoded, Signal};
use freshet_runtime::{Body, ExportError, Pieces};
use freshet_table::{Column, Misfit, Row, Table, Typed, Value, for_each_row, render};
use rusqlite::types::ValueRef;

use crate::database::Plans;
use crate::own::OwnPlan;
use crate::schema::{InsertStatement, StandardPlan};

const NANOS_PER_DAY: u64 = 86_400_000_000_000;

/// What one transaction stores.
pub(crate) struct Rows {
    pub tables: Vec<TableRows>,
    /// The text and bytes of all cells.
    text: Vec<u8>,
}

/// Rows that a blocking thread can be lent.
pub(crate) struct SharedRows(pub Arc<Rows>);

impl From<Rows> for SharedRows {
    fn from(rows: Rows) -> Self {
        Self(Arc::new(rows))
    }
}

impl Body for SharedRows {
    fn heap_bytes(&self) -> usize {
        let bytes =
            |table: &TableRows| size_of_val(&table.cells[..]) + size_of_val(&table.records[..]);
        self.0.text.capacity() + self.0.tables.iter().map(bytes).sum::<usize>()
    }
}

pub(crate) struct TableRows {
    pub insert: Arc<InsertStatement>,
    /// The number of each row in its transaction.
    records: Vec<usize>,
    cells: Vec<Cell>,
    /// The group of the last row in `cells`.
    group: Option<usize>,
}

#[derive(Clone)]
pub(crate) enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(Range<usize>),
    Blob(Range<usize>),
}

impl Rows {
    /// Tells `pieces` of the records that have no row, or only part of one.
    pub fn standard(
        plans: &Plans,
        records: &Encoded,
        pieces: &mut Pieces<SharedRows>,
    ) -> Result<Self, ExportError> {
        let mut tables: BTreeMap<Table, TableRows> = BTreeMap::new();
        // Rows as text are a little larger than protobuf.
        let mut text = Vec::with_capacity(records.request_bytes() / 2 * 3);
        for_each_row(records, |row| {
            let plan = plans
                .get(&row.table)
                .ok_or_else(|| row.table.unprepared())?;
            let table = tables.entry(row.table).or_insert_with(|| {
                let mut table = TableRows::new(&plan.insert);
                if records.signal() != Signal::Metrics {
                    table.cells.reserve(records.records() * plan.columns.len());
                }
                table
            });
            match table.push(plan, row, &mut text) {
                Ok(None) => {}
                Ok(Some(loss)) => pieces.note_incomplete(row.number, loss),
                Err(reason) => pieces.reject(row.number, String::from(reason)),
            }
            Ok::<_, ExportError>(())
        })?;
        Ok(Self {
            tables: tables.into_values().collect(),
            text,
        })
    }

    pub fn own(plan: &OwnPlan, rows: &[Vec<Typed<'_>>]) -> Self {
        let mut text = Vec::new();
        let mut table = TableRows::new(&plan.insert);
        table.records.extend(0..rows.len());
        table.cells.extend(
            rows.iter()
                .flatten()
                .map(|value| Cell::typed(value, &mut text)),
        );
        Self {
            tables: vec![table],
            text,
        }
    }

    /// Each row's record number and parameters.
    pub fn parameters<'a>(
        &'a self,
        table: &'a TableRows,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = ValueRef<'a>>)> {
        let parameter = |cell: &Cell| cell.value(&self.text);
        let rows = table
            .cells
            .chunks(table.insert.width)
            .map(move |cells| cells.iter().map(parameter));
        table.records.iter().copied().zip(rows)
    }
}

impl TableRows {
    fn new(insert: &Arc<InsertStatement>) -> Self {
        Self {
            insert: insert.clone(),
            records: Vec::new(),
            cells: Vec::new(),
            group: None,
        }
    }

    /// Adds a row. If it holds less than its record, says why.
    fn push(
        &mut self,
        plan: &StandardPlan,
        row: &Row<'_>,
        text: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        let mut loss = plan.absent.loss(row).map(str::to_owned);
        let first_cell = self.cells.len();
        let first_byte = text.len();
        let width = plan.columns.len();
        for column in &plan.columns {
            let cell = if column.is_shared() && self.group == Some(row.group) {
                self.cells[self.cells.len() - width].clone()
            } else {
                match Cell::or_stand_in(column, row, text) {
                    Ok((cell, why)) => {
                        loss = why.or(loss);
                        cell
                    }
                    Err(why) => {
                        self.cells.truncate(first_cell);
                        text.truncate(first_byte);
                        return Err(why);
                    }
                }
            };
            self.cells.push(cell);
        }
        self.records.push(row.number);
        self.group = Some(row.group);
        Ok(loss)
    }
}

impl Cell {
    /// `text` is what it was made with.
    pub fn value<'a>(&self, text: &'a [u8]) -> ValueRef<'a> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Blob(range) => ValueRef::Blob(&text[range.clone()]),
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(number) => ValueRef::Real(*number),
            Self::Text(range) => ValueRef::Text(&text[range.clone()]),
        }
    }

    /// A secondary value that does not fit becomes 0, and comes with the reason.
    pub fn or_stand_in(
        column: &Column,
        row: &Row<'_>,
        text: &mut Vec<u8>,
    ) -> Result<(Self, Option<String>), Misfit> {
        match Self::new(column, row, text) {
            Err(why) if column.secondary => Ok((Self::Integer(0), Some(why.into()))),
            other => Ok((other?, None)),
        }
    }

    /// Times and dates are written as in the standard tables, which SQLite's functions can read.
    pub fn typed(value: &Typed<'_>, text: &mut Vec<u8>) -> Self {
        let start = text.len();
        match value {
            Typed::Bool(flag) => return Self::Integer((*flag).into()),
            // The column's type has kept it within 64 bits.
            Typed::Int(number) => return Self::Integer(*number as i64),
            Typed::Float(number) if !number.is_nan() => return Self::Real(*number),
            Typed::Bytes(bytes) => {
                text.extend_from_slice(bytes);
                return Self::Blob(start..text.len());
            }
            Typed::Float(number) => render::text(Value::Float(*number), text),
            Typed::Text(words) => text.extend_from_slice(words.as_bytes()),
            Typed::Time(nanos) => render::text(Value::Time(*nanos as u64), text),
            Typed::Date(days) => {
                render::text(Value::Time(*days as u64 * NANOS_PER_DAY), text);
                text.truncate(start + "2000-01-01".len());
            }
            _ => return Self::Null,
        }
        Self::Text(start..text.len())
    }

    fn new(column: &Column, row: &Row<'_>, text: &mut Vec<u8>) -> Result<Self, Misfit> {
        Ok(match column.value(row) {
            Value::Int(number) => Self::Integer(number.try_into().map_err(|_| {
                format!(
                    "{number} does not fit the column {} (INTEGER) of {}",
                    column.name,
                    row.table.name()
                )
            })?),
            Value::Bool(flag) => Self::Integer(flag.into()),
            // SQLite would turn a NaN into NULL, so that one goes as text.
            Value::Float(number) if !number.is_nan() => Self::Real(number),
            value => {
                let start = text.len();
                render::text(value, text);
                Self::Text(start..text.len())
            }
        })
    }
}
