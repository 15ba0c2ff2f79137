//! The `mysql` exporter: the standard OpenTelemetry tables or the user's own, in MySQL and MariaDB.

mod body;
mod compare;
mod config;
mod connection;
mod database;
mod dsn;
mod exporter;
mod failure;
mod insert;
mod ledger;
mod narrowing;
mod own;
mod pool;
mod reader;
mod schema;
mod server;
mod sql;
mod standard;
mod types;
mod zone;

use std::sync::Arc;

use freshet_model::Signal;
use freshet_runtime::ExporterFactory;
use freshet_table::OwnTableSettings;

/// Makes `mysql` exporters.
pub const MYSQL: ExporterFactory = ExporterFactory::new("mysql", &Signal::ALL, |mut settings| {
    let own = OwnTableSettings::take(&mut settings)?;
    Ok(Box::new(exporter::MySqlExporter {
        config: Arc::new(config::Config::read(settings)?),
        own,
    }))
})
.url(exporter::read_url);
