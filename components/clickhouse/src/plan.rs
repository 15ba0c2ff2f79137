//! How rows are written to one existing table. It is worked out from the types that the server reports.

use std::sync::Arc;

use clickhouse_types::DataTypeNode;
use freshet_table::{Column, Row, Table, render};

use crate::body::Codec;
use crate::catalog::FoundColumn;
use crate::recode::{recode, take};
use crate::rowbinary::Encoder;
use crate::statement::Statement;
use crate::ttl::Ttl;

/// How much of a value a rejection quotes.
const MAX_QUOTED_CHARS: usize = 80;

pub(crate) struct Plan {
    pub table: Table,
    /// The table's name, qualified and quoted.
    pub name: String,
    /// Tells the table from any other, and from a new one of its name.
    pub identity: String,
    /// Its engine neither merges rows nor passes them on, so one that cannot be found was not stored.
    pub keeps_every_row: bool,
    /// It is known to have held no row when a replay resumed.
    pub was_empty: bool,
    pub statement: Statement,
    pub ttl: Ttl,
    /// The resource's and the scope's columns. They are written first, so that one copy serves for all of them.
    shared: Vec<Cell>,
    own: Vec<Cell>,
}

struct Cell {
    column: &'static Column,
    encoder: Encoder,
    name: String,
    data_type: String,
}

impl Plan {
    pub fn new(
        table: Table,
        name: String,
        found: &[FoundColumn],
        ttl: Ttl,
        codec: Codec,
    ) -> Result<Self, String> {
        let bound = table.bind(&name, |wanted| found.iter().find(|column| column.name == wanted))?;
        let cells: Result<Vec<_>, _> =
            bound.into_iter().map(|(column, found)| Cell::new(column, found)).collect();
        let (shared, own): (Vec<_>, Vec<_>) = cells?.into_iter().partition(|cell| cell.column.is_shared());
        let cells = || shared.iter().chain(&own);

        let header = Vec::from_iter(cells().map(|cell| (cell.name.as_str(), cell.data_type.as_str())));
        let has_json = cells().any(|cell| cell.encoder.has_json());
        let statement = Statement::new(&name, &header, has_json, codec);
        Ok(Self {
            table,
            name,
            identity: String::new(),
            keeps_every_row: false,
            was_empty: false,
            statement,
            ttl,
            shared,
            own,
        })
    }

    /// Appends the start of a row, which is the same throughout its group.
    pub fn write_shared(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), Arc<str>> {
        self.write(&self.shared, row, out)
    }

    /// Appends the rest of a row.
    pub fn write_own(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), Arc<str>> {
        self.write(&self.own, row, out)
    }

    pub fn writes(&self, column: &str) -> bool {
        self.cells().any(|cell| cell.name == column)
    }

    /// Appends a `row` that `old` encoded. That plan has all of this one's columns, and in the same order.
    pub fn rewrite(&self, old: &Self, mut row: &[u8], out: &mut Vec<u8>) -> Result<(), Arc<str>> {
        let mut values = old.cells().map(|cell| (cell, take(&cell.encoder, &mut row)));
        self.cells().try_for_each(|Cell { name, data_type, encoder, .. }| {
            let found = values.find(|(cell, _)| cell.name == *name);
            found.and_then(|(cell, value)| recode(&cell.encoder, encoder, value?, out)).ok_or_else(|| {
                format!(
                    "a value does not fit the column {name} of {}, which has become {data_type}",
                    self.name
                )
                .into()
            })
        })
    }

    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.shared.iter().chain(&self.own)
    }

    fn write(&self, cells: &[Cell], row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), Arc<str>> {
        for cell in cells {
            if cell.encoder.write(cell.column.value(row), out).is_err() {
                return Err(self.explain_misfit(cell, row));
            }
        }
        Ok(())
    }

    #[cold]
    fn explain_misfit(&self, Cell { column, name, data_type, .. }: &Cell, row: &Row<'_>) -> Arc<str> {
        let value: String = render::to_string(column.value(row)).chars().take(MAX_QUOTED_CHARS).collect();
        format!("{value:?} does not fit the column {name} ({data_type}) of {}", self.name).into()
    }
}

impl Cell {
    fn new(
        column: &'static Column,
        FoundColumn { name, data_type, .. }: &FoundColumn,
    ) -> Result<Self, String> {
        let encoder = DataTypeNode::new(data_type).ok().as_ref().and_then(Encoder::new);
        let encoder =
            encoder.filter(|encoder| encoder.takes(column.kind, column.repeated)).ok_or_else(|| {
                format!("its column {name} has the type {data_type}, which cannot take that column's values")
            })?;
        Ok(Self {
            column,
            encoder: encoder.wrapping(column.kind),
            name: name.clone(),
            data_type: data_type.clone(),
        })
    }
}
