//! `sending_queue.storage`: live batches go to disk on their way to an exporter's senders.
//!
//! The [`writer`] delivers a batch's receipt once it is synced. The [`feeder`] is then its source, and one that sends
//! again: nothing read back is the only copy, so it can be given up at any time.

mod feeder;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_codec::{Limits, decode_protobuf, encode_protobuf};
use freshet_config::ComponentId;
use freshet_model::{Batch, Data, Signal};
use tokio::sync::{Mutex, Notify, mpsc, watch};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::policy::Sizer;
use super::{ExportStage, Queued, Senders, Shared};
use crate::{DurableQueue, Extension, QueueEntry, QueueSize, StorageError};

/// The cap on a queue that is sized in requests or items.
const DEFAULT_MAX_BYTES: u64 = 1 << 30;
/// Each entry takes some memory, for its place in the files.
const MAX_ENTRIES: u64 = 250_000;
/// The part of the memory budget that all queues together may fill with what they have read back.
const READ_AHEAD_SHARE: usize = 4;
/// An entry is an OTLP protobuf request, and then the position of its signal here. A stored format: only add to it.
const SIGNALS: [Signal; 3] = [Signal::Logs, Signal::Metrics, Signal::Traces];

/// Where a queue is kept, and how large it may grow.
#[derive(Debug, Clone)]
pub(crate) struct Persistence {
    pub storage: ComponentId,
    pub sizer: Sizer,
    pub capacity: u64,
}

pub(crate) struct PersistentQueue {
    exporter: ComponentId,
    settings: Persistence,
    store: Arc<Mutex<Box<dyn DurableQueue>>>,
    state: watch::Sender<State>,
    /// The memory that entries may take between the disk and their delivery.
    read_ahead: usize,
    appended: Notify,
    /// No more will be read until some are delivered, so gathering a larger batch is in vain.
    stalled: Notify,
    /// Ends the deliveries of what is safe on disk, well before the time for draining is over.
    abandon: CancellationToken,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    size: QueueSize,
    /// Why the last write failed, until there is space again.
    unwritable: Option<StorageError>,
}

/// Opens the queue of each exporter that has one.
pub(crate) async fn open_persistent_queues(
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
    exporters: &[Senders],
    shared: &Shared,
) -> Result<(), String> {
    let persistent = Vec::from_iter(
        exporters
            .iter()
            .filter_map(|Senders { stage, .. }| Some((stage, stage.policy.persistence.as_ref()?))),
    );
    for (id, extension) in extensions {
        let Some(storage) = extension.storage() else { continue };
        for &(stage, settings) in persistent.iter().filter(|(_, settings)| settings.storage == *id) {
            let name = stage.id.to_string();
            let store =
                storage.open_queue(&name).await.map_err(|cause| format!("exporter {name}: {cause}"))?;
            let size = store.size();
            if size.entries > 0 {
                tracing::info!(exporter = %name, "its persistent queue holds {} records from an earlier run", size.items);
            }
            stage.persistent.get_or_init(|| PersistentQueue {
                exporter: stage.id.clone(),
                settings: settings.clone(),
                store: Arc::new(Mutex::new(store)),
                state: watch::Sender::new(State { size, unwritable: None }),
                read_ahead: shared.budget.limit() / READ_AHEAD_SHARE / persistent.len(),
                appended: Notify::new(),
                stalled: Notify::new(),
                abandon: shared.abandon.child_token(),
                stop: shared.stop.clone(),
            });
        }
    }
    Ok(())
}

impl PersistentQueue {
    /// Takes batches from `intake` and gives them to `senders`, until the intake is closed and no more can be sent.
    pub(super) async fn run(
        &self,
        stage: &ExportStage,
        intake: mpsc::UnboundedReceiver<Queued>,
        senders: mpsc::UnboundedSender<Queued>,
        shared: &Shared,
    ) {
        let written = CancellationToken::new();
        let writing = async {
            writer::run(self, intake, &senders, shared).await;
            written.cancel();
        };
        tokio::join!(writing, feeder::run(self, stage, &senders, shared, &written));
    }

    /// Why sources should hold back, if they should.
    pub fn why_full(&self) -> Option<String> {
        self.why_full_at(&self.state.borrow())
    }

    fn why_full_at(&self, state: &State) -> Option<String> {
        let QueueSize { entries, bytes, .. } = state.size;
        let over_cap = !matches!(self.settings.sizer, Sizer::Bytes) && bytes >= DEFAULT_MAX_BYTES;
        let full = over_cap || entries >= MAX_ENTRIES || self.used_at(state) >= self.settings.capacity;
        match &state.unwritable {
            Some(cause) => Some(format!("its persistent queue takes no more: {cause}")),
            None => {
                full.then(|| format!("its persistent queue is full, with {entries} batches in {bytes} bytes"))
            }
        }
    }

    /// Waits until it is not full. A queue does not empty at a stop, so what is then under way goes in regardless.
    pub(super) async fn room(&self) {
        let mut state = self.state.subscribe();
        let room = async { state.wait_for(|state| self.why_full_at(state).is_none()).await.is_ok() };
        self.stop.run_until_cancelled(room).await;
    }

    /// What it holds and what it may hold, in the unit of its `sizer`.
    pub fn fill(&self) -> (u64, u64) {
        (self.used_at(&self.state.borrow()), self.settings.capacity)
    }

    fn used_at(&self, State { size, .. }: &State) -> u64 {
        match self.settings.sizer {
            Sizer::Requests => size.entries,
            Sizer::Items => size.items,
            Sizer::Bytes => size.bytes,
        }
    }

    /// Completes when batches that are being gathered should be sent as they are.
    pub(super) async fn stalled(&self) {
        self.stalled.notified().await;
    }

    /// What the delivery of a batch that this queue [keeps](ExportStage::keeper_of) runs under.
    pub(super) fn hurried(&self, shared: &Shared) -> Shared {
        Shared { abandon: self.abandon.clone(), ..shared.clone() }
    }

    /// The summary's line about what is left.
    pub(super) fn remark(&self) -> Option<String> {
        let items = self.state.borrow().size.items;
        (items > 0).then(|| format!("records in the persistent queue, for the next start: {items}"))
    }

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn DurableQueue) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, StorageError> {
        let (mut store, state) = (self.store.clone().lock_owned().await, self.state.clone());
        let working = spawn_blocking(move || {
            let outcome = work(&mut **store);
            state.send_modify(|state| state.size = store.size());
            outcome
        });
        working.await.map_err(|error| StorageError(error.to_string()))?
    }
}

impl ExportStage {
    /// The queue that has `batch` on disk, given that it has reached the senders.
    pub(super) fn keeper_of(&self, batch: &Batch) -> Option<&PersistentQueue> {
        self.persistent.get().filter(|_| batch.origin().is_none() && !batch.is_accepted())
    }
}

/// Building the graph has refused rows.
fn encode(data: &Data) -> QueueEntry {
    let mut bytes = Vec::new();
    encode_protobuf(data, &mut bytes);
    bytes.push(SIGNALS.iter().take_while(|signal| **signal != data.signal()).count() as u8);
    QueueEntry::new(bytes, u32::try_from(data.records()).unwrap_or(u32::MAX))
}

fn decode(entry: &QueueEntry) -> Result<Data, String> {
    let (tag, request) = entry.bytes.split_last().ok_or("it is empty")?;
    let signal = SIGNALS.get(usize::from(*tag)).ok_or("it is from a later release")?;
    decode_protobuf(request, *signal, &Limits::default()).map_err(|error| error.to_string())
}
