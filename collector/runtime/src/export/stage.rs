//! An exporter with its queue.

use super::monitoring::Meters;
use super::persistent::queue::PersistentQueue;
use super::policy::Policy;
use super::tally::Tally;
use crate::transfer::timed;
use crate::{AnyExporter, AnySink, Comparer, Destination, ExportError, Usage};
use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, JobId, Reservation, Signal};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use tokio::sync::{OnceCell, Semaphore, mpsc};

pub(super) type Queued = (Batch, Reservation);

/// The way into an exporter's queue. The senders end when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct ExportQueue {
    pub stage: Arc<ExportStage>,
    pub(super) batches: mpsc::UnboundedSender<Queued>,
}

pub(crate) struct ExportStage {
    pub id: ComponentId,
    /// The id as text.
    pub name: Arc<str>,
    pub policy: Policy,
    pub usage: OnceLock<Usage>,
    pub exporter: Box<dyn AnyExporter>,
    /// The size of the queue in memory, in the unit of its `sizer`.
    pub(super) room: Budget,
    /// Opened at the start, if the policy asks for one.
    pub(super) persistent: OnceLock<PersistentQueue>,
    /// One for each round trip under way.
    pub(super) round_trips: Semaphore,
    pub(super) sink: OnceCell<AnySink>,
    pub(super) tally: Mutex<Tally>,
    pub(super) meters: OnceLock<Meters>,
    pub(super) comparers: Mutex<ComparersByJob>,
}

type ComparersByJob = HashMap<(JobId, Signal), Arc<dyn Comparer>>;

impl ExportQueue {
    /// Queues `batch`. Replayed data waits for room. Live data is past refusing, so a full queue
    /// holds back its sources.
    pub async fn push(&self, batch: Batch) {
        if batch
            .settled_before()
            .is_some_and(|settled| settled.exporters.contains(&*self.stage.name))
        {
            return batch.delivered();
        }
        self.stage.note_queued(batch.content());
        let mut batch = batch.handed_to(&self.stage.name);
        batch.pass_through(format!("exporter {}", self.stage.id));
        let ExportStage {
            policy: Policy { queue, .. },
            room,
            ..
        } = &*self.stage;
        if let Some(persistent) = self.stage.persistent.get()
            && queue.block_on_overflow
            && batch.origin().is_none()
        {
            persistent.room().await;
        }
        let weight = queue.weight(batch.content());
        let waits = queue.block_on_overflow || batch.origin().is_some();
        let place = if waits {
            room.reserve(weight).await
        } else {
            room.overdraw(weight)
        };
        // With the senders gone the batch is dropped, which fails its receipt.
        let _ = self.batches.send((batch, place));
    }

    /// Queues `batch`, whether or not there is room.
    pub fn push_now(&self, batch: Batch) {
        let place = self
            .stage
            .room
            .overdraw(self.stage.policy.queue.weight(batch.content()));
        let _ = self.batches.send((batch, place));
    }
}

impl ExportStage {
    /// Opens the exporter, unless that has already succeeded.
    pub async fn open(&self) -> Result<&AnySink, ExportError> {
        let usage = self.usage.get_or_init(Usage::default);
        timed(
            self.policy.timeout,
            self.sink.get_or_try_init(|| self.exporter.open_any(usage)),
        )
        .await
    }

    /// Where `signal` is stored, once the exporter is open.
    pub fn destination(&self, signal: Signal) -> Option<Destination> {
        self.sink.get()?.destination(signal)
    }

    /// Has `comparer` sift what the replay `job` sends of `signal`.
    pub fn set_comparer(&self, job: JobId, signal: Signal, comparer: Arc<dyn Comparer>) {
        self.comparers().insert((job, signal), comparer);
    }

    pub(super) fn comparer(&self, job: JobId, signal: Signal) -> Option<Arc<dyn Comparer>> {
        self.comparers().get(&(job, signal)).cloned()
    }

    fn comparers(&self) -> MutexGuard<'_, ComparersByJob> {
        self.comparers
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.usage.get().is_some_and(|usage| usage.is_read_only)
    }

    /// Whether live sources should send no more for now.
    pub fn is_full(&self) -> bool {
        !self.policy.queue.block_on_overflow && self.why_full().is_some()
    }

    pub(super) fn why_full(&self) -> Option<String> {
        let in_memory =
            || (self.room.used() >= self.room.limit()).then(|| "its queue is full".to_owned());
        self.persistent
            .get()
            .and_then(PersistentQueue::why_full)
            .or_else(in_memory)
    }

    /// What the queue holds and what it may hold, in the unit of its `sizer`.
    pub(super) fn fill(&self) -> (u64, u64) {
        self.persistent.get().map_or(
            (self.room.used() as u64, self.room.limit() as u64),
            PersistentQueue::fill,
        )
    }

    /// Waits until the queue is not full.
    pub async fn room(&self) {
        if self.is_full() {
            if let Some(persistent) = self.persistent.get() {
                persistent.room().await;
            }
            self.room.reserve(1).await;
        }
    }

    /// False only once it is known to store nothing of `signal`.
    pub fn may_store(&self, signal: Signal) -> bool {
        !self.sink.initialized() || self.destination(signal).is_some()
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The queue that has `batch` on disk, given that it has reached the senders.
    pub(super) fn keeper_of(&self, batch: &Batch) -> Option<&PersistentQueue> {
        self.persistent
            .get()
            .filter(|_| batch.origin().is_none() && !batch.is_accepted())
    }

    pub(crate) fn has_stored(&self, signal: Signal) -> bool {
        let tally = self.tally();
        tally.sent.get(signal) + tally.found.get(signal) + tally.stored_in_part.get(signal) > 0
    }
}
