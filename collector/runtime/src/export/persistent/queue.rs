//! A queue on disk, and how full it is.

use crate::export::Shared;
use crate::export::policy::{Persistence, Sizer};
use crate::{DurableQueue, QueueSize, StorageError};
use freshet_config::ComponentId;
use std::sync::Arc;
use tokio::sync::{Mutex, Notify, watch};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

/// The cap on a queue that is sized in requests or items.
const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// Each entry takes some memory, for its place in the files.
const MAX_ENTRIES: u64 = 250_000;

pub(crate) struct PersistentQueue {
    pub(super) exporter: ComponentId,
    pub(super) settings: Persistence,
    pub(super) store: Arc<Mutex<Box<dyn DurableQueue>>>,
    pub(super) state: watch::Sender<State>,
    /// The memory that entries may take between the disk and their delivery.
    pub(super) read_ahead: usize,
    pub(super) appended: Notify,
    /// No more will be read until some are delivered, so gathering a larger batch is in vain.
    pub(super) stalled: Notify,
    /// Ends the deliveries of what is safe on disk, well before the time for draining is over.
    pub(super) abandon: CancellationToken,
    pub(super) stop: CancellationToken,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) size: QueueSize,
    /// Why the last write failed, until there is space again.
    pub(super) unwritable: Option<StorageError>,
}

impl PersistentQueue {
    /// Why sources should hold back, if they should.
    pub fn why_full(&self) -> Option<String> {
        self.why_full_at(&self.state.borrow())
    }

    fn why_full_at(&self, state: &State) -> Option<String> {
        let QueueSize { entries, bytes, .. } = state.size;
        let over_cap = !matches!(self.settings.sizer, Sizer::Bytes) && bytes >= DEFAULT_MAX_BYTES;
        let full =
            over_cap || entries >= MAX_ENTRIES || self.used_at(state) >= self.settings.capacity;
        match &state.unwritable {
            Some(cause) => Some(format!("its persistent queue takes no more: {cause}")),
            None => full.then(|| {
                format!("its persistent queue is full, with {entries} batches in {bytes} bytes")
            }),
        }
    }

    /// Waits until it is not full. A queue does not empty at a stop, so what is then under way goes
    /// in regardless.
    pub async fn room(&self) {
        let mut state = self.state.subscribe();
        let room = async {
            state
                .wait_for(|state| self.why_full_at(state).is_none())
                .await
                .is_ok()
        };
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
    pub async fn stalled(&self) {
        self.stalled.notified().await;
    }

    /// What the delivery of a batch that this queue keeps runs under.
    pub fn with_short_deadline(&self, shared: &Shared) -> Shared {
        Shared {
            abandon: self.abandon.clone(),
            ..shared.clone()
        }
    }

    /// The summary's line about what is left.
    pub fn remark(&self) -> Option<String> {
        let items = self.state.borrow().size.items;
        (items > 0).then(|| format!("records in the persistent queue, for the next start: {items}"))
    }

    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn DurableQueue) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, StorageError> {
        let mut store = self.store.clone().lock_owned().await;
        let state = self.state.clone();
        let working = spawn_blocking(move || {
            let outcome = work(&mut **store);
            state.send_modify(|state| state.size = store.size());
            outcome
        });
        working
            .await
            .map_err(|error| StorageError(error.to_string()))?
    }
}
