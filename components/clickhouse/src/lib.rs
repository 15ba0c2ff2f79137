//! The `clickhouse` exporter: the standard OpenTelemetry tables and users' own, written over HTTP
//! as compressed RowBinary.

mod body;
mod catalog;
mod config;
mod database;
mod ddl;
mod encode;
mod endpoint;
mod exporter;
mod failure;
mod json;
mod own;
mod part;
mod plan;
mod prepare;
mod reader;
mod recode;
mod rowbinary;
mod server;
mod sql;
mod standard;
mod statement;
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
