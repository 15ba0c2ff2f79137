//! The `sqlite` exporter: the standard OpenTelemetry tables or the user's own, in one local file.

mod database;
mod exporter;
mod file;
mod ledger;
mod own;
mod reader;
mod rows;
mod schema;
mod url;

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use freshet_runtime::{AnyExporter, ExporterFactory};
use freshet_table::{MetricsTables, OwnTableSettings};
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
pub const SQLITE: ExporterFactory =
    ExporterFactory::new("sqlite", &Signal::ALL, build).url(url::read);

fn build(mut settings: Settings) -> Result<Box<dyn AnyExporter>, ConfigError> {
    let own = OwnTableSettings::take(&mut settings)?;
    let Config {
        path,
        logs_table_name,
        traces_table_name,
        metrics_tables,
    } = settings.parse()?;
    if ["", ":memory:"].contains(&path.as_str()) {
        return Err(settings.error("path", "expected the name of a file, such as freshet.db"));
    }
    let names = metrics_tables.with(&logs_table_name, &traces_table_name);
    Ok(Box::new(exporter::SqliteExporter {
        path: path.into(),
        names,
        own,
    }))
}
