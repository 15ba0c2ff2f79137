//! The `clickhouse` exporter: the standard OpenTelemetry tables and users' own, written over HTTP as compressed RowBinary.

mod body;
mod catalog;
mod config;
mod ddl;
mod encode;
mod endpoint;
mod exporter;
mod failure;
mod json;
mod own;
mod plan;
mod prepare;
mod recode;
mod request;
mod rowbinary;
mod server;
mod sql;
mod standard;
mod statement;
mod ttl;
mod verify;

use std::time::Duration;

use freshet_model::Signal;
use freshet_runtime::{ExporterDefaults, ExporterFactory};
use freshet_table::OwnTableSettings;

/// Makes `clickhouse` exporters.
pub const CLICKHOUSE: ExporterFactory = ExporterFactory {
    name: "clickhouse",
    signals: &Signal::ALL,
    build: |mut settings| {
        let own = OwnTableSettings::take(&mut settings)?;
        let mut defaults = ExporterDefaults::default();
        defaults.timeout = Duration::from_secs(60);
        Ok((Box::new(exporter::ClickHouse::new(config::Config::read(settings)?, own)), defaults))
    },
};
