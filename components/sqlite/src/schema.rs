//! The standard tables in SQLite.

use freshet_model::Signal;
use freshet_table::{Column, Kind, Table};
use rusqlite::Connection;

use crate::database::Error;

/// How rows are written to one existing table.
pub(crate) struct Plan {
    /// The table's name, as SQL.
    pub name: String,
    pub columns: Vec<&'static Column>,
    pub insert_statement: String,
    pub was_empty: bool,
}

impl Plan {
    /// Creates the table unless it exists, and reads its columns.
    pub fn prepare(connection: &Connection, table: Table, name: &str) -> Result<Self, Error> {
        if !connection.table_exists(None, name)? {
            connection.execute_batch(&create_statements(table, name))?;
        }
        let mut query = connection.prepare("SELECT name FROM pragma_table_info(?)")?;
        let found: Vec<String> = query.query_map([name], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let bound = table.bind(name, |wanted| found.iter().find(|name| name.eq_ignore_ascii_case(wanted)));
        let bound = bound.map_err(|why| Error::Unusable(format!("cannot write to {name}: {why}")))?;
        // Each name equals a standard one but for case, so none holds a quote.
        let names: Vec<_> = bound.iter().map(|(_, name)| format!("\"{name}\"")).collect();
        let (names, places) = (names.join(", "), vec!["?"; names.len()].join(", "));
        let name = quoted(name);
        Ok(Self {
            was_empty: !connection.prepare(&format!("SELECT 1 FROM {name}"))?.exists([])?,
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
    let data_type = match column.kind {
        _ if column.repeated => "TEXT",
        Kind::Text | Kind::Label | Kind::Time | Kind::Attributes | Kind::Keys => "TEXT",
        Kind::UInt8 | Kind::UInt32 | Kind::UInt64 | Kind::Int32 | Kind::Bool => "INTEGER",
        Kind::Float => "REAL",
    };
    format!("\"{}\" {data_type} NOT NULL", column.name)
}
