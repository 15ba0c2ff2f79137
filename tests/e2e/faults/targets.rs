//! The databases that a campaign can replay into.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::archive::Signal;
use super::fault_schedule::{Counter, FaultSchedule};
use crate::support::clickhouse::Database;
use crate::support::duckdb;
use crate::support::fixtures::files_below;
use crate::support::job::Job;
use crate::support::mysql;
use crate::support::mysql_tap::MySqlTap;
use crate::support::tap::Tap;

/// Somewhere that must hold each record of a signal once.
pub struct Place {
    pub name: &'static str,
    pub signal: Signal,
    /// The numbers that are there, with repeats.
    pub seqs: Vec<u64>,
}

pub trait Target {
    /// The exporter's type and settings.
    fn exporter(&self) -> (&'static str, Value);

    /// Readies the database for a run, with these faults or with none.
    fn before_run(&self, job: &Job, fault_schedule: Option<FaultSchedule>);

    /// Changes when a write begins. It is cheap enough to ask every millisecond.
    fn write_mark(&self, job: &Job) -> u128;

    fn places(&self, job: &Job) -> Vec<Place>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Deduplication {
    On,
    Off,
}

/// The standard tables. `read` is given a table's name and that of its attributes' column.
fn standard_places(read: impl Fn(&str, &str) -> Vec<u64>) -> Vec<Place> {
    let points = ["otel_metrics_gauge", "otel_metrics_sum"]
        .map(|table| read(table, "Attributes"))
        .concat();
    vec![
        Place {
            name: "logs",
            signal: Signal::Logs,
            seqs: read("otel_logs", "LogAttributes"),
        },
        Place {
            name: "spans",
            signal: Signal::Traces,
            seqs: read("otel_traces", "SpanAttributes"),
        },
        Place {
            name: "points",
            signal: Signal::Metrics,
            seqs: points,
        },
    ]
}

pub struct ClickHouse {
    database: Database,
    tap: Tap,
    settings: Value,
    inserts: Counter,
    deduplication: Deduplication,
}

impl ClickHouse {
    pub fn new(deduplication: Deduplication) -> Self {
        let database = Database::new();
        let (tap, settings) = database.behind_tap();
        Self {
            database,
            tap,
            settings,
            inserts: Counter::default(),
            deduplication,
        }
    }

    fn numbers(&self, expression: &str, table: &str) -> Vec<u64> {
        let text = self
            .database
            .query(&format!("SELECT {expression} FROM {table}"));
        text.lines().map(|line| line.parse().unwrap()).collect()
    }
}

impl Target for ClickHouse {
    fn exporter(&self) -> (&'static str, Value) {
        ("clickhouse", self.settings.clone())
    }

    fn before_run(&self, _: &Job, mut fault_schedule: Option<FaultSchedule>) {
        let inserts = self.inserts.clone();
        let deduplication = self.deduplication;
        self.tap.set(move |request| {
            inserts.add(request.is_insert());
            if deduplication == Deduplication::Off {
                request.spoil_token();
            }
            fault_schedule.as_mut()?.at_clickhouse(request)
        });
    }

    fn write_mark(&self, _: &Job) -> u128 {
        self.inserts.get().into()
    }

    fn places(&self, _: &Job) -> Vec<Place> {
        let mut places =
            standard_places(|table, column| self.numbers(&format!("{column}['seq']"), table));
        let seqs = self.numbers("substring(TraceId, 2)", "otel_traces_trace_id_ts");
        places.push(Place {
            name: "trace-id lookup",
            signal: Signal::Traces,
            seqs,
        });
        places
    }
}

pub struct MySql {
    database: mysql::Database,
    tap: MySqlTap,
    writes: Counter,
    deduplication: Deduplication,
}

impl MySql {
    pub fn new(deduplication: Deduplication) -> Self {
        let database = mysql::Database::new();
        let tap = MySqlTap::to(database.address());
        Self {
            database,
            tap,
            writes: Counter::default(),
            deduplication,
        }
    }
}

impl Target for MySql {
    fn exporter(&self) -> (&'static str, Value) {
        ("mysql", self.database.exporter_through(self.tap.address))
    }

    fn before_run(&self, _: &Job, mut fault_schedule: Option<FaultSchedule>) {
        if self.deduplication == Deduplication::Off && self.writes.get() > 0 {
            self.database.query("DELETE FROM freshet_ledger");
        }
        let writes = self.writes.clone();
        self.tap.set(move |statement| {
            let is_write = statement.starts_with(b"INSERT") || statement == b"COMMIT";
            writes.add(is_write);
            fault_schedule.as_mut()?.at_mysql(is_write)
        });
    }

    fn write_mark(&self, _: &Job) -> u128 {
        self.writes.get().into()
    }

    fn places(&self, _: &Job) -> Vec<Place> {
        standard_places(|table, column| {
            self.database.numbers(&format!(
                "SELECT JSON_EXTRACT({column}, '$.seq') FROM {table}"
            ))
        })
    }
}

pub struct Sqlite(pub Deduplication);

impl Target for Sqlite {
    fn exporter(&self) -> (&'static str, Value) {
        ("sqlite", json!({"path": "freshet.db"}))
    }

    fn before_run(&self, job: &Job, _: Option<FaultSchedule>) {
        if self.0 == Deduplication::Off && job.path("freshet.db").exists() {
            job.column::<i64>("DELETE FROM freshet_ledger");
        }
    }

    fn write_mark(&self, job: &Job) -> u128 {
        let log = fs::metadata(job.path("freshet.db-wal"))
            .ok()
            .filter(|log| log.len() > 0);
        log.map_or(0, |log| {
            log.modified()
                .unwrap()
                .duration_since(UNIX_EPOCH)
                .unwrap()
                .as_nanos()
        })
    }

    fn places(&self, job: &Job) -> Vec<Place> {
        standard_places(|table, column| {
            let seqs = job.column(&format!(
                "SELECT CAST({column} ->> 'seq' AS INTEGER) FROM {table}"
            ));
            seqs.into_iter().map(i64::cast_unsigned).collect()
        })
    }
}

pub struct Parquet;

impl Target for Parquet {
    fn exporter(&self) -> (&'static str, Value) {
        ("parquet", json!({"path": "tables"}))
    }

    fn before_run(&self, _: &Job, _: Option<FaultSchedule>) {}

    fn write_mark(&self, job: &Job) -> u128 {
        fn count(folder: &Path) -> u128 {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.map(|entry| 1 + count(&entry.path())).sum()
        }
        count(&job.path("tables"))
    }

    fn places(&self, job: &Job) -> Vec<Place> {
        standard_places(|table, column| {
            let table = job.path("tables").join(table.replace("otel", "otlp"));
            let has_files = table.exists()
                && files_below(&table)
                    .iter()
                    .any(|file| file.ends_with(".parquet"));
            let column = match column {
                "LogAttributes" => "log_attributes",
                "SpanAttributes" => "span_attributes",
                _ => "metric_attributes",
            };
            let sql = format!("SELECT ({column} ->> 'seq')::BIGINT FROM '**/*.parquet'");
            let rows = has_files.then(|| duckdb::rows(&table, &sql));
            let rows = rows.iter().flat_map(|rows| rows.as_array().unwrap());
            rows.map(|row| row[0].as_u64().unwrap()).collect()
        })
    }
}
