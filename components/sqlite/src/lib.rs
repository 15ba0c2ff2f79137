//! The `sqlite` exporter: the standard OpenTelemetry tables in one local file.

mod database;
mod exporter;
mod file;
mod ledger;
mod rows;
mod schema;

use std::path::PathBuf;
use std::time::Duration;

use freshet_model::Signal;
use freshet_runtime::{ExporterDefaults, ExporterFactory};
use freshet_table::MetricsTables;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    path: String,
    #[serde(default)]
    logs_table_name: String,
    #[serde(default)]
    traces_table_name: String,
    #[serde(default)]
    metrics_tables: MetricsTables,
}

/// Makes `sqlite` exporters.
pub const SQLITE: ExporterFactory = ExporterFactory {
    name: "sqlite",
    signals: &Signal::OTLP,
    build: |settings| {
        let Config { path, logs_table_name, traces_table_name, metrics_tables } = settings.parse()?;
        if ["", ":memory:"].contains(&path.as_str()) {
            return Err(settings.error("path", "expected the name of a file, such as freshet.db"));
        }
        let mut defaults = ExporterDefaults::default();
        defaults.timeout = Duration::from_secs(60);
        defaults.sequential = true;
        let names = metrics_tables.with(&logs_table_name, &traces_table_name);
        Ok((Box::new(exporter::Sqlite::new(PathBuf::from(path), names)), defaults))
    },
};
