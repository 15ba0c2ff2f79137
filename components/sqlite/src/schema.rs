//! The standard tables in SQLite.

use freshet_model::Signal;
use freshet_table::{AbsentColumns, Column, Kind, Table};
use rusqlite::Connection;

use crate::database::Error;

/// How rows are written to one existing table.
pub(crate) struct Plan {
    /// The table's name, as SQL.
    pub name: String,
    pub columns: Vec<&'static Column>,
    pub absent: AbsentColumns,
    pub insert_statement: String,
    pub was_empty: bool,
}

impl Plan {
    /// Creates the table unless it exists, and reads its columns.
    pub fn prepare(connection: &Connection, table: Table, name: &str) -> Result<Self, Error> {
        if !connection.table_exists(None, name)? {
            connection.execute_batch(&create_statements(table, name))?;
        }
        let mut query = connection.prepare("SELECT name, upper(type) FROM pragma_table_info(?)")?;
        let found: Vec<(String, String)> =
            query.query_map([name], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?;
        let bound =
            table.bind(name, |wanted| found.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)));
        let bound = bound.map_err(|why| Error::Unusable(format!("cannot write to {name}: {why}")))?;
        if let Some((column, (_, declared))) =
            bound.iter().find(|(column, (_, declared))| converts(declared, column))
        {
            return Err(Error::Unusable(format!(
                "cannot write to {name}: its column {} has the type {declared}, which changes values; make it {}",
                column.name,
                data_type(column)
            )));
        }
        // Each name equals a standard one but for case, so none holds a quote.
        let names: Vec<_> = bound.iter().map(|(_, (name, _))| format!("\"{name}\"")).collect();
        let (names, places) = (names.join(", "), vec!["?"; names.len()].join(", "));
        let name = quoted(name);
        Ok(Self {
            was_empty: !connection.prepare(&format!("SELECT 1 FROM {name}"))?.exists([])?,
            absent: AbsentColumns::new(table, &name, &bound),
            columns: bound.iter().map(|(column, _)| *column).collect(),
            // Overrides a table's own conflict clause, which could drop rows without a word.
            insert_statement: format!("INSERT OR ABORT INTO {name} ({names}) VALUES ({places})"),
            name,
        })
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn create_statements(table: Table, name: &str) -> String {
    let [time_index, trace_index] = ["time", "trace_id"].map(|suffix| quoted(&format!("{name}_{suffix}")));
    let (name, time) = (quoted(name), table.time_column());
    let columns: Vec<_> =
        table.columns().filter(|column| column.kind != Kind::Keys).map(definition).collect();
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

/// Whether a column of the `declared` type would lose digits, by SQLite's rules of affinity. A numeric one turns the
/// id `0000000000001e10` into a number.
fn converts(declared: &str, column: &Column) -> bool {
    let mentions = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let is_integer = mentions(&["INT"]);
    let is_text = !is_integer && mentions(&["CHAR", "CLOB", "TEXT"]);
    let is_untyped = !is_integer && (mentions(&["BLOB"]) || ["", "ANY"].contains(&declared));
    match column.kind {
        _ if column.repeated || is_untyped => false,
        Kind::Text | Kind::Label => !is_text,
        Kind::Float => is_text,
        Kind::UInt64 => !is_integer && mentions(&["REAL", "FLOA", "DOUB"]),
        _ => false,
    }
}
