//! The `file` exporter.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, Request, Usage};
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::layout::{Format, Layout};
use crate::output::{Contents, Output};
use crate::write::{Destination, Write, write_error};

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

pub(crate) fn build(mut settings: Settings) -> Result<(Box<dyn Exporter>, ExporterDefaults), ConfigError> {
    settings.refuse("encoding", "use format: json or format: proto")?;
    settings.refuse("rotation", "everything is written to one file")?;
    settings.refuse("group_by.enabled", "everything is written to one file")?;
    settings.refuse(
        "directory_permissions",
        "new directories are private to their owner; make one yourself for other permissions",
    )?;
    settings.ignore_go_only(&["flush_interval", "group_by"]);
    let config: Config = settings.parse()?;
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
    let mut defaults = ExporterDefaults::default();
    defaults.sequential = true;
    defaults.timeout = Duration::from_secs(30);
    let target = Target {
        config,
        layout,
        output: Mutex::default(),
        identity: OnceLock::new(),
        is_replayed: AtomicBool::new(false),
    };
    Ok((Box::new(FileExporter(Arc::new(target))), defaults))
}

struct FileExporter(Arc<Target>);

struct Target {
    config: Config,
    layout: Layout,
    output: Mutex<Option<Output>>,
    /// With the length that the file had when it was opened.
    identity: OnceLock<(String, u64)>,
    is_replayed: AtomicBool,
}

impl Target {
    fn output(&self) -> MutexGuard<'_, Option<Output>> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }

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

    fn open(&self, contents: Contents) -> io::Result<()> {
        let mut output = self.output();
        if self.is_standard_output() {
            *output = Some(Output::standard()?);
            return Ok(());
        }
        if output.is_none() {
            if let Some(directory) = self.config.path.parent().filter(|_| self.config.create_directory) {
                DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            }
            *output = Some(Output::open(&self.config.path, self.layout, contents)?);
        }
        let metadata = std::fs::metadata(&self.config.path)?;
        // A pipe or a device stores nothing.
        if metadata.is_file() {
            let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let path = self.config.path.canonicalize()?;
            let name = format!("file {} {}", path.display(), created.unwrap_or_default().as_nanos());
            self.identity.get_or_init(|| (name, metadata.len()));
        }
        Ok(())
    }

    fn fatal(&self, action: &str, why: impl std::fmt::Display) -> ExportError {
        ExportError::Fatal(format!("cannot {action} {}: {why}", self.name()))
    }
}

impl Destination for Target {
    fn write(&self, bytes: &[u8]) -> Result<(), ExportError> {
        let mut output = self.output();
        let output = output.as_mut().ok_or_else(|| self.fatal("write to", "it is not open"))?;
        let failed = |error| write_error(self.name(), &error);
        if output.has_left(&self.config.path).map_err(failed)? {
            if self.is_replayed.load(Ordering::Relaxed) {
                return Err(self.fatal("write to", "it was moved or deleted during the replay"));
            }
            *output = Output::open(&self.config.path, self.layout, Contents::KeepIfAlike).map_err(failed)?;
            tracing::info!("{} was moved or deleted, so a new one is begun", self.name());
        }
        output.append(bytes).map_err(failed)
    }
}

#[async_trait]
impl Exporter for FileExporter {
    fn check(&self, signal: Signal) -> Result<(), String> {
        match (signal, self.0.layout.format) {
            (Signal::Rows, Format::Proto) => Err("rows can be written only with format: json".to_owned()),
            _ => Ok(()),
        }
    }

    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let target = self.0.clone();
        target.is_replayed.store(!usage.replays.is_empty(), Ordering::Relaxed);
        if target.layout.format == Format::Proto && usage.signals.len() > 1 {
            tracing::warn!(
                "{} will mix signals as protobuf, which no reader can tell apart; use one file for each, or JSON",
                target.config.path.display()
            );
        }
        // What an earlier run delivered will not be sent again, and if it deleted its source this is the only copy.
        let goes_on =
            usage.reloaded || usage.replays.iter().any(|replay| replay.resuming || replay.deletes_source);
        let contents = match target.config.append {
            Some(true) => Contents::Keep,
            _ if goes_on => Contents::Keep,
            None if usage.is_live => Contents::KeepIfAlike,
            _ => Contents::MoveAside,
        };
        let opened = spawn_blocking(move || target.open(contents)).await;
        opened.unwrap_or_else(|error| Err(error.into())).map_err(|error| self.0.fatal("open", error))
    }

    fn encode(&self, data: &Data, _: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let bytes = if *data == Data::empty(data.signal()) {
            Vec::new()
        } else if self.0.config.record_per_line {
            let lines: io::Result<Vec<_>> =
                data.clone().divide(Some).iter().map(|record| self.0.layout.encode(record)).collect();
            lines.map_err(|error| self.0.fatal("encode for", error))?.concat()
        } else {
            self.0.layout.encode(data).map_err(|error| self.0.fatal("encode for", error))?
        };
        if self.0.is_standard_output() && self.0.layout.is_lines() {
            // JSON may hold DEL and the C1 controls as they are, and this may be a terminal.
            let escaped = freshet_model::escape::lines(String::from_utf8_lossy(&bytes)).to_string();
            return Ok(Write::request(self.0.clone(), escaped.into_bytes()));
        }
        Ok(Write::request(self.0.clone(), bytes))
    }

    fn destination(&self, _: Signal) -> Option<String> {
        self.0.identity.get().map(|(name, _)| name.clone())
    }

    fn was_empty(&self, _: Signal) -> bool {
        self.0.identity.get().is_some_and(|(_, length)| *length == 0)
    }

    async fn shutdown(&self) {
        // A write that is stuck holds the mutex, and the file then closes when that ends.
        if let Ok(mut output) = self.0.output.try_lock() {
            *output = None;
        }
    }
}
