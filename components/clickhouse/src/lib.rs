//! The `clickhouse` exporter: the standard OpenTelemetry tables and users' own, written as Native
//! blocks over HTTP or the native protocol.

mod catalog;
mod cells;
mod config;
mod database;
mod ddl;
mod draft;
mod encode;
mod encoder;
mod endpoint;
mod exporter;
mod failure;
mod frames;
mod http;
mod json;
mod native;
mod own;
mod part;
mod plan;
mod prepare;
mod reader;
mod server;
mod sql;
mod standard;
mod statement;
mod tcp;
mod ttl;
mod verify;
mod waiting;

use freshet_model::Signal;
use freshet_runtime::ExporterFactory;
use freshet_table::OwnTableSettings;

/// Makes `clickhouse` exporters.
pub const CLICKHOUSE: ExporterFactory =
    ExporterFactory::new("clickhouse", &Signal::ALL, |mut settings| {
        let own = OwnTableSettings::take(&mut settings)?;
        Ok(Box::new(exporter::ClickHouseExporter::new(
            config::Config::read(settings)?,
            own,
        )))
    })
    .url(exporter::read_url);
