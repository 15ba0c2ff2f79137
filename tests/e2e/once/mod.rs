//! Once means once: whatever ran before, a replay makes the table match the archive.

mod clusters;
mod comparing;
mod model;
mod unreadable;
mod verify;

use std::os::unix::fs::symlink;

use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::fixtures::{log_objects, write_file};
use crate::support::one_line::{OneLine, target_url};
use crate::support::{clickhouse, mysql};

/// A database of any of the three kinds that can be read back.
enum Database {
    ClickHouse(clickhouse::Database),
    MySql(mysql::Database),
    Sqlite(TempDir),
}

impl Database {
    fn clickhouse() -> Self {
        Self::ClickHouse(clickhouse::Database::new())
    }

    fn mysql() -> Self {
        Self::MySql(mysql::Database::new())
    }

    fn sqlite() -> Self {
        let directory = TempDir::new().unwrap();
        symlink(directory.path(), directory.path().join("link")).unwrap();
        Self::Sqlite(directory)
    }

    fn each() -> [Self; 3] {
        [Self::sqlite(), Self::mysql(), Self::clickhouse()]
    }

    /// The exporter's type and settings.
    fn exporter(&self) -> (&'static str, Value) {
        match self {
            Self::ClickHouse(database) => ("clickhouse", database.exporter()),
            Self::MySql(database) => ("mysql", database.exporter()),
            Self::Sqlite(directory) => (
                "sqlite",
                serde_json::json!({"path": directory.path().join("once.db")}),
            ),
        }
    }

    fn url(&self) -> String {
        match self.exporter() {
            ("sqlite", settings) => format!("sqlite:{}", settings["path"].as_str().unwrap()),
            (scheme, settings) => target_url(scheme, &settings),
        }
    }

    /// The same place in another spelling.
    fn other_url(&self) -> String {
        self.url()
            .replace("127.0.0.1", "localhost")
            .replace("once.db", "link/once.db")
    }

    #[track_caller]
    fn execute(&self, statement: &str) {
        match self {
            Self::ClickHouse(database) => drop(database.query(statement)),
            Self::MySql(database) => drop(database.query(statement)),
            Self::Sqlite(directory) => connect(directory).execute_batch(statement).unwrap(),
        }
    }

    /// The first column of `query`, sorted.
    #[track_caller]
    fn numbers(&self, query: &str) -> Vec<u64> {
        let mut numbers = match self {
            Self::ClickHouse(database) => database
                .query(query)
                .lines()
                .map(|line| line.parse().unwrap())
                .collect(),
            Self::MySql(database) => database.numbers(query),
            Self::Sqlite(directory) => {
                let connection = connect(directory);
                let mut statement = connection.prepare(query).unwrap();
                let rows = statement.query_map([], |row| row.get::<_, i64>(0)).unwrap();
                rows.map(|number| number.unwrap().cast_unsigned()).collect()
            }
        };
        numbers.sort_unstable();
        numbers
    }

    /// SQL for the `seq` attribute of a log record.
    fn seq(&self) -> &'static str {
        match self {
            Self::ClickHouse(_) => "toUInt64(LogAttributes['seq'])",
            Self::MySql(_) => {
                "CAST(JSON_UNQUOTE(JSON_EXTRACT(LogAttributes, '$.seq')) AS UNSIGNED)"
            }
            Self::Sqlite(_) => "CAST(LogAttributes ->> 'seq' AS INTEGER)",
        }
    }

    #[track_caller]
    fn seqs(&self) -> Vec<u64> {
        self.numbers(&format!("SELECT {} FROM otel_logs", self.seq()))
    }

    /// Deletes the log records whose `seq` meets the end of a condition, such as `< 5`.
    #[track_caller]
    fn delete_seqs(&self, condition: &str) {
        let seq = self.seq();
        self.execute(&match self {
            Self::ClickHouse(_) => format!(
                "ALTER TABLE otel_logs DELETE WHERE {seq} {condition} SETTINGS mutations_sync = 1"
            ),
            _ => format!("DELETE FROM otel_logs WHERE {seq} {condition}"),
        });
    }
}

fn connect(directory: &TempDir) -> Connection {
    Connection::open(directory.path().join("once.db")).unwrap()
}

fn archive_of(objects: impl IntoIterator<Item = (String, String)>) -> TempDir {
    let archive = TempDir::new().unwrap();
    for (key, object) in objects {
        write_file(&archive.path().join(key), object);
    }
    archive
}

/// Ten objects of ten log records.
fn hundred() -> TempDir {
    archive_of(log_objects(10, 10))
}

/// A command line on a machine that has no progress.
fn newcomer(archive: &TempDir) -> OneLine {
    OneLine::over(archive.path())
}
