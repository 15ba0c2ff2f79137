//! The statement that creates a standard table.

use freshet_model::Signal;
use freshet_table::{Column, Kind, Table};

use crate::sql;

pub(super) fn create_statement(table: Table, name: &str) -> String {
    // Replication and many hosted servers want a primary key.
    let mut parts = vec!["RowId BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY".to_owned()];
    parts.extend(
        table
            .columns()
            .filter(|column| column.kind != Kind::Keys)
            .map(definition),
    );
    for column in table.columns() {
        parts.extend(
            nanos_column(column).map(|name| format!("{name} SMALLINT UNSIGNED NOT NULL DEFAULT 0")),
        );
    }
    parts.push(format!("KEY ({})", sql::identifier(table.time_column())));
    if table.signal() == Signal::Traces {
        parts.push("KEY (TraceId(32))".to_owned());
    }
    let options = "ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";
    format!(
        "CREATE TABLE IF NOT EXISTS {name} ({}) {options}",
        parts.join(", ")
    )
}

/// The name of the column for the three digits that `DATETIME(6)` cuts from `column`, if that holds
/// a time.
pub(super) fn nanos_column(column: &Column) -> Option<String> {
    (column.kind == Kind::Time && !column.repeated).then(|| format!("{}Nanos", column.name))
}

fn definition(column: &Column) -> String {
    let data_type = match column.kind {
        _ if column.repeated => "JSON NOT NULL",
        Kind::Attributes | Kind::Keys => "JSON NOT NULL",
        Kind::Text | Kind::Label => "LONGTEXT NOT NULL",
        Kind::Time => "DATETIME(6) NOT NULL",
        Kind::UInt8 => "TINYINT UNSIGNED NOT NULL",
        Kind::UInt32 => "INT UNSIGNED NOT NULL",
        Kind::UInt64 => "BIGINT UNSIGNED NOT NULL",
        Kind::Int32 => "INT NOT NULL",
        Kind::Bool => "BOOLEAN NOT NULL",
        // MySQL has no NaN, and NULL stands for it.
        Kind::Float => "DOUBLE",
    };
    format!("{} {data_type}", sql::identifier(column.name))
}
