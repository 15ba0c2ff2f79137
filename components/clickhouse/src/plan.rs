//! How rows are written to one existing table. It is worked out from the types that the server
//! reports.

use std::sync::Arc;

use clickhouse_types::DataTypeNode;
use freshet_table::{
    AbsentColumns, Column, Field, Kind, Misfit, ReadColumn, Row, Table, Value, render,
};

use crate::catalog::{FoundColumn, FoundTable};
use crate::cells::Cells;
use crate::encoder::Encoder;
use crate::frames::Codec;
use crate::json::{self, has_mixed_array};
use crate::native::{self, Block};
use crate::reader::{Spelling, level_nans};
use crate::statement::{Described, Statement};
use crate::ttl::Ttl;

/// How much of a value a rejection quotes.
const MAX_QUOTED_CHARS: usize = 80;

pub(crate) struct StandardPlan {
    pub table: Table,
    /// The table's name, qualified and quoted.
    pub name: String,
    /// Tells the table from any other, and from a new one of its name.
    pub identity: String,
    pub found: FoundTable,
    /// It is known to have held no row when a replay resumed.
    pub was_empty: bool,
    pub statement: Statement,
    pub ttl: Ttl,
    /// The resource's and the scope's columns. They are encoded once for all the rows of a group.
    shared: Vec<Cell>,
    own: Vec<Cell>,
    absent: AbsentColumns,
}

/// A part of a row has been written. If it holds less than its record, this says why.
pub(crate) type Loss = Option<Arc<str>>;

struct Cell {
    column: &'static Column,
    encoder: Encoder,
    name: String,
    data_type: String,
}

impl StandardPlan {
    pub fn new(
        table: Table,
        name: String,
        found: &[FoundColumn],
        engine: &str,
        codec: Codec,
    ) -> Result<Self, String> {
        let bound = table.bind(&name, |wanted| {
            found.iter().find(|column| column.name == wanted)
        })?;
        let absent = AbsentColumns::new(table, &name, &bound);
        let cells: Result<Vec<_>, _> = bound
            .into_iter()
            .map(|(column, found)| Cell::new(column, found))
            .collect();
        let (shared, own): (Vec<_>, Vec<_>) =
            cells?.into_iter().partition(|cell| cell.column.is_shared());
        let cells = || shared.iter().chain(&own);

        let described = cells().map(|cell| Described::new(&cell.name, &cell.data_type));
        let described = described.collect::<Result<_, _>>()?;
        let has_json = cells().any(|cell| cell.encoder.has_json());
        let statement = Statement::new(&name, engine, described, has_json, codec);
        Ok(Self {
            table,
            name,
            identity: String::new(),
            found: FoundTable::default(),
            was_empty: false,
            statement,
            ttl: Ttl::parse(engine, table.time_column()),
            shared,
            own,
            absent,
        })
    }

    pub fn new_block(&self) -> Block {
        Block::new(&self.statement, self.shared.len())
    }

    /// Adds the cells that are the same throughout the row's group.
    pub fn write_shared(&self, row: &Row<'_>, block: &mut Block) -> Result<Loss, Arc<str>> {
        self.write_columns(&self.shared, row, &mut block.shared)
    }

    /// Adds the rest of a row.
    #[inline]
    pub fn write_own(&self, row: &Row<'_>, block: &mut Block) -> Result<Loss, Arc<str>> {
        let loss = self.write_columns(&self.own, row, &mut block.own)?;
        Ok(loss.or_else(|| self.absent.loss(row).map(Arc::from)))
    }

    /// Appends a row as the server hashes it.
    pub fn spell_row(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), Arc<str>> {
        self.cells()
            .try_for_each(|cell| self.write(cell, row, out).map(drop))
    }

    /// The columns that are written, in order.
    pub fn columns(&self) -> Vec<ReadColumn> {
        let column = |cell: &Cell| {
            let mut column = ReadColumn::new(&cell.name, Some(cell.column));
            column.is_json = cell.encoder.has_json();
            column
        };
        self.cells().map(column).collect()
    }

    /// The nanoseconds that its time column can tell apart. `None` if that holds text.
    pub fn tick(&self) -> Option<u64> {
        let time = self
            .cells()
            .find(|cell| cell.column.name == self.table.time_column());
        time?.encoder.tick()
    }

    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.shared.iter().chain(&self.own)
    }

    fn write_columns(
        &self,
        cells: &[Cell],
        row: &Row<'_>,
        columns: &mut [native::Column],
    ) -> Result<Loss, Arc<str>> {
        let mut loss = None;
        for (cell, column) in cells.iter().zip(columns) {
            if let Some(why) = self.write(cell, row, column)? {
                loss.get_or_insert(why);
            }
        }
        Ok(loss)
    }

    #[inline(always)]
    fn write(&self, cell: &Cell, row: &Row<'_>, out: &mut impl Cells) -> Result<Loss, Arc<str>> {
        let start = out.mark();
        if cell.encoder.write(cell.column.value(row), out).is_err() {
            out.truncate(start);
            return self.write_stand_in(cell, row, out);
        }
        if self.statement.has_json
            && cell.encoder.has_json()
            && has_mixed_array(cell.column.value(row))
        {
            let why = "gives the flags, integers and doubles of an array one type";
            return Ok(Some(
                format!("the JSON column {} of {} {why}", cell.name, self.name).into(),
            ));
        }
        Ok(None)
    }

    /// Appends what stands for a value that does not fit, unless the record is of no use without
    /// it.
    #[cold]
    fn write_stand_in(
        &self,
        cell: &Cell,
        row: &Row<'_>,
        out: &mut impl Cells,
    ) -> Result<Loss, Arc<str>> {
        if !cell.column.secondary {
            return Err(self.explain_misfit(cell, row));
        }
        let written = match cell.column.kind {
            // A time in so far a future is how some SDKs say that they know none.
            Kind::Time => cell
                .encoder
                .write_times_or_unknown(cell.column.value(row), out)
                .map(|()| None),
            _ => cell
                .encoder
                .write(Value::Int(0), out)
                .map(|()| Some(self.explain_misfit(cell, row))),
        };
        written.map_err(|_| self.explain_misfit(cell, row))
    }

    #[cold]
    fn explain_misfit(
        &self,
        Cell {
            column,
            name,
            data_type,
            ..
        }: &Cell,
        row: &Row<'_>,
    ) -> Arc<str> {
        let value: String = render::to_string(column.value(row))
            .chars()
            .take(MAX_QUOTED_CHARS)
            .collect();
        format!(
            "{value:?} does not fit the column {name} ({data_type}) of {}",
            self.name
        )
        .into()
    }
}

impl Spelling for StandardPlan {
    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        let Field::Standard(row) = field else {
            return Err("it is a standard table".into());
        };
        let cell = match column.checked_sub(self.shared.len()) {
            Some(own) => &self.own[own],
            None => &self.shared[column],
        };
        let start = out.len();
        let loss = self
            .write(cell, row, out)
            .map_err(|why| Misfit::from(&*why))?;
        if cell.encoder.has_json() {
            out.truncate(start);
            json::text(cell.column.value(row), out);
        } else if cell.column.kind == Kind::Float {
            level_nans(&mut out[start..]);
        }
        Ok(loss.map(|why| why.to_string()))
    }

    fn lack(&self, row: &Row<'_>) -> Option<String> {
        self.absent.loss(row).map(str::to_owned)
    }
}

impl Cell {
    fn new(
        column: &'static Column,
        FoundColumn {
            name, data_type, ..
        }: &FoundColumn,
    ) -> Result<Self, String> {
        let encoder = DataTypeNode::new(data_type)
            .ok()
            .as_ref()
            .and_then(Encoder::new);
        let encoder = encoder
            .filter(|encoder| encoder.takes(column.kind, column.repeated))
            .ok_or_else(|| {
                format!(
                    "its column {name} has the type {data_type}, which cannot take that column's \
                     values"
                )
            })?;
        Ok(Self {
            column,
            encoder: encoder.wrapping(column.kind),
            name: name.clone(),
            data_type: data_type.clone(),
        })
    }
}
