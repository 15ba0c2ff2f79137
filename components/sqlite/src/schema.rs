//! The standard tables in SQLite.

use std::sync::Arc;

use freshet_model::Signal;
use freshet_table::{AbsentColumns, Column, Kind, Table};
use rusqlite::{Connection, MAIN_DB};

use crate::database::Error;

/// How rows are written to one existing table.
pub(crate) struct StandardPlan {
    pub insert: Arc<InsertStatement>,
    pub columns: Vec<&'static Column>,
    /// What the table calls them.
    pub names: Vec<String>,
    pub absent: AbsentColumns,
    pub was_empty: bool,
}

impl StandardPlan {
    /// Creates the table unless it exists, and reads its columns.
    pub fn prepare(connection: &Connection, table: Table, name: &str) -> Result<Self, Error> {
        if !connection.table_exists(None, name)? {
            let statements = create_statements(table, name);
            // Where nothing may be written, an empty table that ends with the connection stands in.
            connection.execute_batch(&if connection.is_readonly(MAIN_DB)? {
                statements.replacen("CREATE", "CREATE TEMP", 1)
            } else {
                statements
            })?;
        }
        let mut query = connection.prepare("SELECT name, upper(type) FROM pragma_table_info(?)")?;
        let found: Vec<(String, String)> = query
            .query_map([name], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?;
        let bound = table.bind(name, |wanted| {
            found
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
        });
        let bound =
            bound.map_err(|why| Error::Unusable(format!("cannot write to {name}: {why}")))?;
        if let Some((column, (_, declared))) = bound
            .iter()
            .find(|(column, (_, declared))| converts(declared, column))
        {
            return Err(Error::Unusable(format!(
                "cannot write to {name}: its column {} has the type {declared}, which changes \
                 values; make it {}",
                column.name,
                data_type(column)
            )));
        }
        let insert = InsertStatement::new(
            name,
            &Vec::from_iter(bound.iter().map(|(_, (name, _))| name)),
        );
        Ok(Self {
            was_empty: !connection
                .prepare(&format!("SELECT 1 FROM {}", insert.table))?
                .exists([])?,
            absent: AbsentColumns::new(table, &insert.table, &bound),
            columns: bound.iter().map(|(column, _)| *column).collect(),
            names: bound.iter().map(|(_, (name, _))| name.clone()).collect(),
            insert: Arc::new(insert),
        })
    }
}

/// The insert of one row into some columns of a table.
#[derive(PartialEq)]
pub(crate) struct InsertStatement {
    /// The table's name, as SQL.
    pub table: String,
    pub text: String,
    pub width: usize,
}

impl InsertStatement {
    pub fn new(table: &str, columns: &[impl AsRef<str>]) -> Self {
        let table = quoted(table);
        let names = Vec::from_iter(columns.iter().map(|name| quoted(name.as_ref()))).join(", ");
        let places = vec!["?"; columns.len()].join(", ");
        // Overrides a table's own conflict clause, which could drop rows without a word.
        let text = format!("INSERT OR ABORT INTO {table} ({names}) VALUES ({places})");
        Self {
            table,
            text,
            width: columns.len(),
        }
    }
}

/// What SQLite converts a column's values to, where it can.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Affinity {
    Integer,
    Text,
    None,
    Real,
    Numeric,
}

impl Affinity {
    /// `declared` is the column's type in upper case.
    pub fn of(declared: &str) -> Self {
        let mentions = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        match declared {
            _ if mentions(&["INT"]) => Self::Integer,
            _ if mentions(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            "" | "ANY" => Self::None,
            _ if mentions(&["BLOB"]) => Self::None,
            _ if mentions(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            _ => Self::Numeric,
        }
    }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn create_statements(table: Table, name: &str) -> String {
    let [time_index, trace_index] =
        ["time", "trace_id"].map(|suffix| quoted(&format!("{name}_{suffix}")));
    let name = quoted(name);
    let time = table.time_column();
    let columns: Vec<_> = table
        .columns()
        .filter(|column| column.kind != Kind::Keys)
        .map(definition)
        .collect();
    let mut statements = format!(
        "CREATE TABLE {name} (\n  {}\n); CREATE INDEX {time_index} ON {name} ({time});",
        columns.join(",\n  ")
    );
    if table.signal() == Signal::Traces {
        statements += &format!("CREATE INDEX {trace_index} ON {name} (TraceId);");
    }
    statements
}

fn definition(column: &Column) -> String {
    format!("\"{}\" {} NOT NULL", column.name, data_type(column))
}

fn data_type(column: &Column) -> &'static str {
    match column.kind {
        _ if column.repeated => "TEXT",
        Kind::Text | Kind::Label | Kind::Time | Kind::Attributes | Kind::Keys => "TEXT",
        Kind::UInt8 | Kind::UInt32 | Kind::UInt64 | Kind::Int32 | Kind::Bool => "INTEGER",
        Kind::Float => "REAL",
    }
}

/// Whether a column of the `declared` type would lose digits, by SQLite's rules of affinity. A
/// numeric one turns the id `0000000000001e10` into a number.
fn converts(declared: &str, column: &Column) -> bool {
    let affinity = Affinity::of(declared);
    match column.kind {
        _ if column.repeated || affinity == Affinity::None => false,
        Kind::Text | Kind::Label => affinity != Affinity::Text,
        Kind::Float => affinity == Affinity::Text,
        Kind::UInt64 => affinity == Affinity::Real,
        _ => false,
    }
}
