//! A batch rendered into cells, so that the thread that holds the database has only to bind them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_model::Data;
use freshet_runtime::{ExportError, Rejection};
use freshet_table::{Column, Row, Table, Value, for_each_row, render};
use rusqlite::types::ValueRef;

use crate::schema::Plan;

#[derive(Default)]
pub(crate) struct Rows {
    pub tables: BTreeMap<Table, TableRows>,
    pub rejected: Vec<Rejection>,
    /// The records whose rows hold less than they do, and why.
    pub losses: Vec<(usize, String)>,
    /// The text of all cells.
    text: Vec<u8>,
}

pub(crate) struct TableRows {
    pub plan: Arc<Plan>,
    records: Vec<usize>,
    cells: Vec<Cell>,
    /// The group of the last row in `cells`.
    group: Option<usize>,
}

#[derive(Clone)]
enum Cell {
    Integer(i64),
    Real(f64),
    Text(Range<usize>),
}

impl Rows {
    pub fn encode(plans: &BTreeMap<Table, Arc<Plan>>, data: &Data) -> Result<Self, ExportError> {
        let mut rows = Self::default();
        for_each_row(data, |row| {
            let plan = plans.get(&row.table).ok_or_else(|| row.table.unprepared())?;
            let table = rows.tables.entry(row.table).or_insert_with(|| TableRows {
                plan: plan.clone(),
                records: Vec::new(),
                cells: Vec::new(),
                group: None,
            });
            match table.push(row, &mut rows.text) {
                Ok(loss) => rows.losses.extend(loss.map(|why| (row.number, why))),
                Err(reason) => rows.rejected.push(Rejection { record: row.number, reason: reason.into() }),
            }
            Ok::<_, ExportError>(())
        })?;
        Ok(rows)
    }

    /// Each row's record number and parameters.
    pub fn parameters<'a>(
        &'a self,
        table: &'a TableRows,
    ) -> impl Iterator<Item = (usize, impl Iterator<Item = ValueRef<'a>>)> {
        let parameter = |cell: &Cell| match cell {
            Cell::Integer(number) => ValueRef::Integer(*number),
            Cell::Real(number) => ValueRef::Real(*number),
            Cell::Text(range) => ValueRef::Text(&self.text[range.clone()]),
        };
        let rows = table.cells.chunks(table.plan.columns.len()).map(move |cells| cells.iter().map(parameter));
        table.records.iter().copied().zip(rows)
    }

    pub fn heap_bytes(&self) -> usize {
        let bytes = |table: &TableRows| size_of_val(&table.cells[..]) + size_of_val(&table.records[..]);
        self.text.capacity() + self.tables.values().map(bytes).sum::<usize>()
    }
}

impl TableRows {
    /// Adds a row. If it holds less than its record, says why.
    fn push(&mut self, row: &Row<'_>, text: &mut Vec<u8>) -> Result<Option<String>, String> {
        let mut loss = self.plan.absent.loss(row).map(str::to_owned);
        let (first_cell, first_byte, width) = (self.cells.len(), text.len(), self.plan.columns.len());
        for column in &self.plan.columns {
            let cell = if column.is_shared() && self.group == Some(row.group) {
                self.cells[self.cells.len() - width].clone()
            } else {
                match Cell::new(column, row, text) {
                    Ok(cell) => cell,
                    Err(why) if column.secondary => {
                        loss = Some(why);
                        Cell::Integer(0)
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
    fn new(column: &Column, row: &Row<'_>, text: &mut Vec<u8>) -> Result<Self, String> {
        Ok(match column.value(row) {
            Value::Int(number) => Self::Integer(number.try_into().map_err(|_| {
                format!("{number} does not fit the column {} (INTEGER) of {}", column.name, row.table.name())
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
