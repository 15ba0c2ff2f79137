//! The `debug` exporter.

mod text;

use std::io::{self, Write as _};
use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, Request, Usage};
use serde::Deserialize;

use crate::write::{Destination, Write, write_error};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    verbosity: Verbosity,
    use_internal_logger: Option<bool>,
    output_paths: Option<Vec<Stream>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verbosity {
    #[default]
    #[serde(alias = "Basic")]
    Basic,
    #[serde(alias = "Normal")]
    Normal,
    #[serde(alias = "Detailed")]
    Detailed,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stream {
    Stdout,
    Stderr,
}

pub(crate) fn build(mut settings: Settings) -> Result<(Box<dyn Exporter>, ExporterDefaults), ConfigError> {
    settings.ignore_go_only(&["sampling_initial", "sampling_thereafter"]);
    let config: Config = settings.parse()?;
    let streams = match (config.use_internal_logger, config.output_paths) {
        (Some(false), paths) => paths.unwrap_or(vec![Stream::Stdout]),
        (_, None) => vec![Stream::Stderr],
        (_, Some(_)) => return Err(settings.error("output_paths", "needs use_internal_logger: false")),
    };
    let mut defaults = ExporterDefaults::default();
    defaults.sequential = true;
    Ok((Box::new(DebugExporter { verbosity: config.verbosity, streams: Arc::new(streams) }), defaults))
}

struct DebugExporter {
    verbosity: Verbosity,
    streams: Arc<Vec<Stream>>,
}

impl Destination for Vec<Stream> {
    fn write(&self, bytes: &[u8]) -> Result<(), ExportError> {
        self.iter().try_for_each(|stream| match stream {
            Stream::Stdout => io::stdout().write_all(bytes).map_err(|error| write_error("stdout", &error)),
            Stream::Stderr => io::stderr().write_all(bytes).map_err(|error| write_error("stderr", &error)),
        })
    }
}

#[async_trait]
impl Exporter for DebugExporter {
    async fn prepare(&self, _: &Usage) -> Result<(), ExportError> {
        Ok(())
    }

    fn destination(&self, _: Signal) -> Option<String> {
        None
    }

    fn encode(&self, data: &Data, _: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        Ok(Write::request(self.streams.clone(), text::render(data, self.verbosity)))
    }
}
