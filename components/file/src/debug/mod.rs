//! The `debug` exporter.

mod text;

use std::io::{self, Write as _};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_config::{ConfigError, Settings};
use freshet_model::Payload;
use freshet_runtime::{
    AnyExporter, Attempt, Capabilities, ExportError, Exporter, ExporterDefaults, Pieces, Sink,
    Stored, Usage,
};
use serde::Deserialize;

use crate::write::{self, write_error};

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

pub(crate) fn build(mut settings: Settings) -> Result<Box<dyn AnyExporter>, ConfigError> {
    settings.ignore_go_only(&["sampling_initial", "sampling_thereafter"]);
    let config: Config = settings.parse()?;
    let streams = match (config.use_internal_logger, config.output_paths) {
        (Some(false), paths) => paths.unwrap_or(vec![Stream::Stdout]),
        (_, None) => vec![Stream::Stderr],
        (_, Some(_)) => {
            return Err(settings.error("output_paths", "needs use_internal_logger: false"));
        }
    };
    Ok(Box::new(Printer {
        verbosity: config.verbosity,
        streams: streams.into(),
    }))
}

#[derive(Clone)]
struct Printer {
    verbosity: Verbosity,
    streams: Arc<[Stream]>,
}

#[async_trait]
impl Exporter for Printer {
    type Sink = Self;

    async fn open(&self, _: &Usage) -> Result<Self, ExportError> {
        Ok(self.clone())
    }

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::default().sequential()
    }
}

#[async_trait]
impl Sink for Printer {
    type Body = Bytes;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Bytes>) -> Result<(), ExportError> {
        let data = payload.data();
        pieces.add_whole(text::render(data, self.verbosity).into());
        Ok(())
    }

    async fn send(&self, text: &mut Bytes, _: &Attempt) -> Result<Stored, ExportError> {
        let streams = self.streams.clone();
        let text = text.clone();
        write::in_background(move || streams.iter().try_for_each(|stream| stream.write(&text)))
            .await
    }

    fn capabilities(&self) -> Capabilities {
        write::capabilities()
    }
}

impl Stream {
    fn write(self, text: &[u8]) -> Result<(), ExportError> {
        match self {
            Self::Stdout => io::stdout()
                .write_all(text)
                .map_err(|error| write_error("stdout", &error)),
            Self::Stderr => io::stderr()
                .write_all(text)
                .map_err(|error| write_error("stderr", &error)),
        }
    }
}
