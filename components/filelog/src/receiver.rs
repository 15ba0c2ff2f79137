//! The receiver's loop: scan, read, hand over, and store what has been delivered.

use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::{ComponentId, ConfigError, Settings};
use freshet_model::{Outcome, Signal};
use freshet_runtime::{Context, Receiver, ReceiverFactory, Replay, Section};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::courier::{Report, deliver};
use crate::offsets::Offsets;
use crate::records::Chunk;
use crate::tailer::Tailer;

/// The `filelog` receiver.
pub const FILELOG: ReceiverFactory = ReceiverFactory { name: "filelog", signals: &[Signal::Logs], build };

/// The `filelog` receiver under its newer name.
pub const FILE_LOG: ReceiverFactory = ReceiverFactory { name: "file_log", ..FILELOG };

/// Text that is read and not yet delivered. It is outside the budget, since only sending it can free it.
const MAX_HELD_BYTES: usize = 8 << 20;
/// Reading stops this often to let sending begin.
const ROUND_BYTES: usize = 1 << 20;
const BROKEN: &str = "reading stopped on an internal error; please report it with the log above";

fn build(settings: Settings) -> Result<Box<dyn Receiver>, ConfigError> {
    Ok(Box::new(FileLog {
        config: Arc::new(Config::load(settings)?),
        tailer: None,
        offsets: None,
        tally: Tally::default(),
    }))
}

struct FileLog {
    config: Arc<Config>,
    /// Away while it works on a blocking thread.
    tailer: Option<Tailer>,
    offsets: Option<Offsets>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    held_bytes: usize,
    read: u64,
    failed: u64,
}

impl FileLog {
    async fn with_tailer<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Tailer) -> T + Send + 'static,
    ) -> Result<T, String> {
        let mut tailer = self.tailer.take().ok_or(BROKEN)?;
        let done = tokio::task::spawn_blocking(move || (work(&mut tailer), tailer)).await;
        let (result, tailer) = done.map_err(|_| BROKEN)?;
        self.tailer = Some(tailer);
        Ok(result)
    }

    async fn save(&mut self) -> Result<(), String> {
        match (&mut self.offsets, &self.tailer) {
            (Some(offsets), Some(tailer)) => offsets.save(tailer.progress()).await,
            _ => Ok(()),
        }
    }

    fn note(&mut self, report: &Report) {
        self.tally.held_bytes -= report.bytes;
        match &mut self.tailer {
            Some(tailer) if report.outcome != Outcome::Failed => tailer.settle(report.ticket),
            _ => self.tally.failed += report.records as u64,
        }
    }

    /// Scans go on while the pipeline is full, so that rotations are followed through an outage.
    async fn follow(
        &mut self,
        stop: &CancellationToken,
        chunks: UnboundedSender<Chunk>,
        reports: &mut UnboundedReceiver<Report>,
    ) -> Result<(), String> {
        let mut next_scan = Instant::now() + self.config.poll_interval;
        let (mut more, mut save_failed) = (true, false);
        while !stop.is_cancelled() {
            while let Ok(report) = reports.try_recv() {
                self.note(&report);
            }
            if Instant::now() >= next_scan {
                self.with_tailer(Tailer::scan).await?;
                let saved = self.save().await;
                if let (Err(why), false) = (&saved, save_failed) {
                    tracing::warn!("{why}; until that works, a restart repeats lines");
                }
                (more, save_failed, next_scan) =
                    (true, saved.is_err(), Instant::now() + self.config.poll_interval);
            }
            if more && self.tally.held_bytes < MAX_HELD_BYTES {
                let read;
                (read, more) = self.with_tailer(|tailer| tailer.read(ROUND_BYTES)).await?;
                for chunk in read {
                    self.tally.held_bytes += chunk.bytes();
                    self.tally.read += chunk.entries.len() as u64;
                    chunks.send(chunk).map_err(|_| BROKEN)?;
                }
                continue;
            }
            tokio::select! {
                Some(report) = reports.recv() => self.note(&report),
                () = tokio::time::sleep_until(next_scan) => {}
                () = stop.cancelled() => {}
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Receiver for FileLog {
    fn storage(&self) -> Option<&ComponentId> {
        self.config.storage.as_ref()
    }

    /// `Context::restart` is not heeded: repeating a replay must not repeat or skip a host's logs.
    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, String> {
        let storage = context.storage.clone().unwrap_or_else(|| context.succession.memory());
        let offsets = self.offsets.insert(Offsets::load(storage, &context.id).await?);
        self.tailer = Some(Tailer::new(self.config.clone(), offsets.stored.clone()));
        self.with_tailer(Tailer::scan).await?;
        self.save().await?;
        tracing::info!("{}: watching for log lines", context.id);
        Ok(None)
    }

    async fn run(mut self: Box<Self>, context: Context) -> Section {
        let (id, stop, succession) = (context.id.clone(), context.stop.clone(), context.succession.clone());
        let ((chunks, to_send), (reporter, mut reports)) = (unbounded_channel(), unbounded_channel());
        tokio::spawn(deliver(self.config.clone(), context, to_send, reporter));
        let followed = self.follow(&stop, chunks, &mut reports).await;
        while let Some(report) = reports.recv().await {
            self.note(&report);
        }
        let saved = self.save().await;
        let mut section = Section::new(id, format_args!("read {}", Signal::Logs.count(self.tally.read)));
        section.details.extend(saved.err().map(|why| format!("{why}; the next start repeats lines")));
        if let Err(why) = followed {
            section.add_problem(why);
        }
        let failed = Signal::Logs.count(self.tally.failed);
        match (self.tally.failed, self.config.storage.is_some() || succession.has_successor()) {
            (0, _) => {}
            (_, true) => section.details.push(format!("{failed} will be read again at the next start")),
            (_, false) => section.add_problem(format!(
                "not delivered: {failed}, and without `storage` their place is not kept"
            )),
        }
        section
    }
}
