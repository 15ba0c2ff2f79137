//! The standard telemetry tables in MySQL.

mod cell;
mod ddl;
mod encode;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_model::Signal;
use freshet_runtime::{ExportError, Replay, Usage};
use freshet_table::{AbsentColumns, Misfit, ReadColumn, Row, Table, Warnings};

use self::cell::Cell;
use self::ddl::{create_statement, nanos_column};
pub(crate) use self::encode::encode;
use crate::connection::Connection;
use crate::insert::Target;
use crate::schema::{self, Place};
use crate::server::MySql;
use crate::sql;

pub(crate) const NO_DATABASE: &str = "the standard tables need a database; set database";

pub(crate) type Plans = BTreeMap<Table, Arc<StandardPlan>>;

/// How rows are written to one existing table.
pub(crate) struct StandardPlan {
    pub target: Arc<Target>,
    pub was_empty: bool,
    cells: Vec<Cell>,
    pub absent: AbsentColumns,
}

impl StandardPlan {
    /// The columns that are written, in order.
    pub fn columns(&self) -> Vec<(schema::Column, ReadColumn)> {
        let column = |cell: &Cell| (cell.found.clone(), cell.found.to_read(Some(cell.column)));
        self.cells.iter().map(column).collect()
    }

    /// Appends the literal for one column of `row`. If that holds less than the row, it says why.
    pub fn write(
        &self,
        column: usize,
        row: &Row<'_>,
        out: &mut String,
    ) -> Result<Option<String>, Misfit> {
        let cell = &self.cells[column];
        let loss = cell.write(row, &mut Vec::new(), out)?;
        Ok(loss.map(|why| {
            format!(
                "the column {} of {} {why}",
                cell.found.name, self.target.place.name
            )
        }))
    }
}

/// Creates the tables of `signals` unless they exist, and reads their columns.
pub(crate) async fn prepare(
    server: &MySql,
    connection: &mut Connection,
    signals: &[Signal],
    usage: &Usage,
) -> Result<Plans, ExportError> {
    let mut plans = Plans::new();
    let mut warnings = Warnings::default();
    for table in Table::of(signals) {
        let unplaced = || ExportError::Fatal(NO_DATABASE.to_owned());
        let database = server.own_database().ok_or_else(unplaced)?;
        let name = &server.config.table_names[&table];
        let may_create = server.config.create_schema && !usage.is_read_only;
        if may_create && Place::find(connection, database, name).await?.is_none() {
            connection
                .run(&format!(
                    "CREATE DATABASE IF NOT EXISTS {}",
                    sql::identifier(database)
                ))
                .await?;
            connection
                .run(&create_statement(table, &sql::qualified(database, name)))
                .await?;
        }
        let place = server.existing(connection, database, name).await?;
        let found = schema::columns(connection, database, name).await?;
        let unusable = |why| ExportError::Table(format!("cannot write to {name}: {why}"));
        let bound = table
            .bind(name, |wanted| schema::find_column(&found, wanted))
            .map_err(unusable)?;
        let mut cells = Vec::new();
        for (column, existing) in &bound {
            cells.push(Cell::new(column, existing).map_err(|why| unusable(why.0))?);
            let nanos = nanos_column(column).and_then(|name| schema::find_column(&found, &name));
            cells.extend(nanos.map(|nanos| Cell::of_nanos(column, nanos)));
        }
        if !usage.is_read_only {
            server.ledger(connection, &place).await?;
        }
        let was_empty = holds_rows(connection, &place, "TRUE").await? == Some(false);
        for replay in usage
            .replays
            .iter()
            .filter(|replay| replay.expects_no_rows() && replay.signals.contains(&table.signal()))
        {
            if holds_rows(connection, &place, &in_range(table, replay)).await? == Some(true) {
                warnings.add_rows_in_range(replay, &place.name);
            }
        }
        let absent = AbsentColumns::new(table, &place.name, &bound);
        let target = Target::new(
            place,
            &Vec::from_iter(cells.iter().map(|cell| cell.found.clone())),
        );
        plans.insert(
            table,
            Arc::new(StandardPlan {
                target: Arc::new(target),
                was_empty,
                cells,
                absent,
            }),
        );
    }
    warnings.log();
    Ok(plans)
}

/// `None` if the user may not read the table.
async fn holds_rows(
    connection: &mut Connection,
    place: &Place,
    condition: &str,
) -> Result<Option<bool>, ExportError> {
    match connection
        .rows::<0>(&format!(
            "SELECT 1 FROM {} WHERE {condition} LIMIT 1",
            place.name
        ))
        .await
    {
        Ok(rows) => Ok(Some(!rows.is_empty())),
        Err(ExportError::Table(_)) => Ok(None),
        Err(other) => Err(other),
    }
}

fn in_range(table: Table, replay: &Replay) -> String {
    let [start, end] = [replay.range.start, replay.range.end]
        .map(|instant| instant.strftime("'%F %T'").to_string());
    let time = sql::identifier(table.time_column());
    format!("{time} >= {start} AND {time} < {end}")
}
