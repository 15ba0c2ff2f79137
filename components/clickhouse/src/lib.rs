//! The `clickhouse` exporter: the standard OpenTelemetry tables, written over HTTP as compressed RowBinary.

mod body;
mod config;
mod ddl;
mod encode;
mod endpoint;
mod exporter;
mod failure;
mod plan;
mod prepare;
mod request;
mod rowbinary;
mod server;
mod sql;
mod ttl;
mod verify;
mod warnings;

use std::time::Duration;

use freshet_model::Signal;
use freshet_runtime::{ExporterDefaults, ExporterFactory};

/// Makes `clickhouse` exporters.
pub const CLICKHOUSE: ExporterFactory = ExporterFactory {
    name: "clickhouse",
    signals: &Signal::OTLP,
    build: |settings| {
        let mut defaults = ExporterDefaults::default();
        defaults.timeout = Duration::from_secs(60);
        Ok((Box::new(exporter::ClickHouse::new(config::Config::read(settings)?)), defaults))
    },
};
