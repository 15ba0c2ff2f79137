//! The `mysql` exporter: the standard OpenTelemetry tables or the user's own, in MySQL and MariaDB.

mod body;
mod compare;
mod config;
mod connection;
mod dsn;
mod exporter;
mod failure;
mod insert;
mod ledger;
mod narrowing;
mod own;
mod pool;
mod schema;
mod server;
mod sql;
mod standard;
mod types;
mod zone;

use std::time::Duration;

use freshet_model::Signal;
use freshet_runtime::{ExporterDefaults, ExporterFactory};
use freshet_table::OwnTableSettings;

/// Makes `mysql` exporters.
pub const MYSQL: ExporterFactory = ExporterFactory {
    name: "mysql",
    signals: &Signal::ALL,
    build: |mut settings| {
        let own = OwnTableSettings::take(&mut settings)?;
        let mut defaults = ExporterDefaults::default();
        defaults.timeout = Duration::from_secs(60);
        Ok((Box::new(exporter::MySql::new(config::Config::read(settings)?, own)), defaults))
    },
};
