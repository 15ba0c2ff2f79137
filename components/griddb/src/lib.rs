//! The `griddb` exporter: telemetry and rows into GridDB's containers, over its Web API.

mod api;
mod body;
mod builtin;
mod cells;
mod config;
mod container;
mod exporter;
mod keys;
mod losses;
mod name;
mod plan;
mod record;
mod server;
mod tabulate;
#[cfg(test)]
mod tests;
mod unstored;
mod walk;

use std::sync::Arc;

use freshet_model::Signal;
use freshet_runtime::ExporterFactory;
use freshet_table::OwnTableSettings;

/// Makes `griddb` exporters.
pub const GRIDDB: ExporterFactory = ExporterFactory::new("griddb", &Signal::ALL, |mut settings| {
    let own = OwnTableSettings::take_unmapped(&mut settings)?;
    let buffer = config::take_buffer(&mut settings)?;
    let config = Arc::new(config::Config::read(settings)?);
    Ok(Box::new(exporter::GridDbExporter {
        config,
        own,
        buffer,
    }))
})
.url(exporter::read_url);
