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
#[cfg(test)]
mod tests;
mod unstored;
mod walk;

use std::time::Duration;

use freshet_model::Signal;
use freshet_runtime::{ExporterDefaults, ExporterFactory};
use freshet_table::OwnTableSettings;

/// Makes `griddb` exporters.
pub const GRIDDB: ExporterFactory = ExporterFactory {
    name: "griddb",
    signals: &Signal::ALL,
    build: |mut settings| {
        let own = OwnTableSettings::take_unmapped(&mut settings)?;
        let mut defaults = ExporterDefaults::default();
        // The Web API gives a transaction 30 seconds.
        defaults.timeout = Duration::from_secs(60);
        defaults.ordered_lanes = true;
        defaults.buffer = config::take_buffer(&mut settings)?;
        Ok((Box::new(exporter::GridDb::new(config::Config::read(settings)?, own)), defaults))
    },
};
