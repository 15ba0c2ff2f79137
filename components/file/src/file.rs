//! The `file` exporter.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_model::{Data, Payload, Signal, escape};
use freshet_runtime::{
    AnyExporter, Attempt, Capabilities, Destination, ExportError, Exporter, ExporterDefaults,
    Pieces, Sink, Stored, Target, TargetUrl, Usage,
};
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

use crate::layout::{Format, Layout};
use crate::output::{Contents, Output};
use crate::rotation::{Rotation, backups};
use crate::write::{self, write_error};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    path: PathBuf,
    format: Format,
    compression: Compression,
    compression_params: CompressionParams,
    append: Option<bool>,
    create_directory: bool,
    record_per_line: bool,
    rotation: Option<Rotation>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Compression {
    #[default]
    #[serde(alias = "")]
    None,
    Zstd,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CompressionParams {
    level: i32,
}

pub(crate) fn build(mut settings: Settings) -> Result<Box<dyn AnyExporter>, ConfigError> {
    settings.refuse("encoding", "use format: json or format: proto")?;
    settings.refuse("group_by.enabled", "everything is written to one file")?;
    settings.refuse(
        "directory_permissions",
        "new directories are private to their owner; make one yourself for other permissions",
    )?;
    settings.ignore_go_only(&["flush_interval", "group_by"]);
    let mut config: Config = settings.parse()?;
    // As in Go, the bare key turns it on.
    if settings.mentions("rotation") {
        config.rotation.get_or_insert_default();
    }
    if config.path.as_os_str().is_empty() {
        return Err(settings.error("path", "required: the file to write"));
    }
    let level = config.compression_params.level;
    if !(0..=22).contains(&level) {
        return Err(settings.error("compression_params.level", "must be from 0 to 22"));
    }
    let layout = Layout {
        format: config.format,
        zstd_level: (config.compression == Compression::Zstd).then_some(level),
    };
    if config.record_per_line && !layout.is_lines() {
        return Err(settings.error("record_per_line", "needs format: json, without compression"));
    }
    Ok(Box::new(FileExporter {
        config: Arc::new(config),
        layout,
    }))
}

pub(crate) fn read_url(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    if url.text == "-" {
        // A reader such as `less` may take any time.
        let settings = json!({"path": "-", "record_per_line": true, "timeout": 0});
        return Ok(Some(Target::new("standard output".to_owned(), settings)));
    }
    let is_json = [".json", ".jsonl", ".ndjson"]
        .iter()
        .any(|extension| url.text.ends_with(extension));
    let bare = Some(url.text).filter(|text| is_json && !text.contains(':'));
    let prefixed = url
        .text
        .strip_prefix("file://")
        .or(url.text.strip_prefix("file:"));
    let Some(path) = prefixed.or(bare) else {
        return Ok(None);
    };
    // Progress belongs to the file, from whichever directory it is named.
    let path = std::path::absolute(path).map_err(|_| "expected file:PATH")?;
    let path = path.to_str().ok_or("the path is not UTF-8")?;
    let settings =
        json!({"path": freshet_config::import::literal::<String>(path), "create_directory": true});
    Ok(Some(Target::new(format!("file:{path}"), settings)))
}

#[derive(Clone)]
struct FileExporter {
    config: Arc<Config>,
    layout: Layout,
}

#[derive(Clone)]
struct OpenFile {
    file: FileExporter,
    /// Taken away at the end.
    output: Arc<Mutex<Option<Output>>>,
    /// `None` for a pipe or a device, which stores nothing.
    destination: Option<Destination>,
}

impl FileExporter {
    fn is_standard_output(&self) -> bool {
        self.config.path.as_os_str() == "-"
    }

    fn name(&self) -> String {
        if self.is_standard_output() {
            "standard output".to_owned()
        } else {
            self.config.path.display().to_string()
        }
    }

    fn fatal(&self, action: &str, why: impl std::fmt::Display) -> ExportError {
        ExportError::Fatal(format!("cannot {action} {}: {why}", self.name()))
    }

    /// Blocks.
    fn open_output(&self, contents: Contents) -> io::Result<(Output, Option<Destination>)> {
        if self.is_standard_output() {
            return Ok((Output::standard()?, None));
        }
        let path = &self.config.path;
        if let Some(directory) = path.parent().filter(|_| self.config.create_directory) {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(directory)?;
        }
        let output = Output::open(path, self.layout, contents)?;
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Ok((output, None));
        }
        if let Some(rotation) = &self.config.rotation {
            let id = format!("rotated file {}", path.canonicalize()?.display());
            let was_empty = metadata.len() == 0 && backups(path)?.is_empty();
            // What will be deleted again is not stored.
            return Ok((
                output,
                (!rotation.deletes()).then(|| Destination::new(id, was_empty)),
            ));
        }
        let created = metadata
            .created()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let id = format!(
            "file {} {}",
            path.canonicalize()?.display(),
            created.unwrap_or_default().as_nanos()
        );
        Ok((output, Some(Destination::new(id, metadata.len() == 0))))
    }

    fn encode(&self, data: &Data) -> io::Result<Vec<u8>> {
        let bytes = if self.config.record_per_line {
            let records = data.clone().divide(Some);
            let lines: io::Result<Vec<_>> = records
                .iter()
                .map(|record| self.layout.encode(record))
                .collect();
            lines?.concat()
        } else {
            self.layout.encode(data)?
        };
        if self.is_standard_output() && self.layout.is_lines() {
            // JSON may hold DEL and the C1 controls as they are, and this may be a terminal.
            return Ok(escape::lines(String::from_utf8_lossy(&bytes))
                .to_string()
                .into_bytes());
        }
        Ok(bytes)
    }
}

#[async_trait]
impl Exporter for FileExporter {
    type Sink = OpenFile;

    async fn open(&self, usage: &Usage) -> Result<OpenFile, ExportError> {
        if self.layout.format == Format::Proto && usage.signals.len() > 1 {
            tracing::warn!(
                "{} will mix signals as protobuf, which no reader can tell apart; use one file \
                 for each, or JSON",
                self.name()
            );
        }
        // What an earlier run delivered will not be sent again, and if it deleted its source this
        // is the only copy.
        let goes_on = usage.reloaded
            || usage
                .replays
                .iter()
                .any(|replay| replay.resuming || replay.deletes_source);
        let contents = match self.config.append {
            Some(true) => Contents::Keep,
            _ if goes_on => Contents::Keep,
            None if usage.is_live => Contents::KeepIfAlike,
            _ => Contents::MoveAside,
        };
        let file = self.clone();
        let opened = spawn_blocking(move || file.open_output(contents)).await;
        let opened = opened.unwrap_or_else(|panic| Err(panic.into()));
        let (output, destination) = opened.map_err(|error| self.fatal("open", error))?;
        Ok(OpenFile {
            file: self.clone(),
            output: Arc::new(Mutex::new(Some(output))),
            destination,
        })
    }

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::with_timeout(Duration::from_secs(30)).sequential()
    }

    fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        match (signal, self.layout.format) {
            (Signal::Rows, Format::Proto) => {
                Err("rows can be written only with format: json".into())
            }
            _ => Ok(()),
        }
    }
}

impl OpenFile {
    /// Blocks.
    fn append(&self, bytes: &[u8], is_replayed: bool) -> Result<(), ExportError> {
        let file = &self.file;
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        let output = output
            .as_mut()
            .ok_or_else(|| file.fatal("write to", "it is closed"))?;
        let failed = |error| write_error(file.name(), &error);
        if output.has_left(&file.config.path).map_err(failed)? {
            if is_replayed {
                return Err(file.fatal("write to", "it was moved or deleted during the replay"));
            }
            *output = Output::open(&file.config.path, file.layout, Contents::KeepIfAlike)
                .map_err(failed)?;
            tracing::info!(
                "{} was moved or deleted, so a new one is begun",
                file.name()
            );
        }
        if let Some(rotation) = &file.config.rotation
            && rotation.is_due(output.length().map_err(failed)?, bytes.len())
        {
            output
                .cut_unfinished()
                .and_then(|()| rotation.rotate(&file.config.path))
                .map_err(failed)?;
            *output = Output::open(&file.config.path, file.layout, Contents::KeepIfAlike)
                .map_err(failed)?;
        }
        output.append(bytes).map_err(failed)
    }
}

#[async_trait]
impl Sink for OpenFile {
    type Body = Bytes;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Bytes>) -> Result<(), ExportError> {
        let data = payload.data();
        let bytes = self
            .file
            .encode(data)
            .map_err(|error| self.file.fatal("encode for", error))?;
        pieces.add_whole(bytes.into_boxed_slice().into());
        Ok(())
    }

    async fn send(&self, bytes: &mut Bytes, attempt: &Attempt) -> Result<Stored, ExportError> {
        let file = self.clone();
        let bytes = bytes.clone();
        let is_replayed = attempt.replayed;
        write::in_background(move || file.append(&bytes, is_replayed)).await
    }

    fn destination(&self, _: Signal) -> Option<Destination> {
        self.destination.clone()
    }

    fn capabilities(&self) -> Capabilities {
        write::capabilities()
    }

    async fn shutdown(&self) {
        // A write that is stuck holds the mutex, and the file then closes when that ends.
        if let Ok(mut output) = self.output.try_lock() {
            *output = None;
        }
    }
}
