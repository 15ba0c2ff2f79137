//! The queue in front of an exporter, and the senders that empty it.

mod attempts;
mod buffers;
mod delivery;
mod monitoring;
mod persistent;
mod policy;
mod retry;
mod senders;
mod settling;
mod tally;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, Reservation, Signal};
use tokio::sync::{OnceCell, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

pub use self::buffers::Buffer;
pub(crate) use self::monitoring::watch_for_hold_ups;
use self::persistent::PersistentQueue;
pub(crate) use self::persistent::open_persistent_queues;
pub(crate) use self::policy::{Policy, PolicySettings};
pub(crate) use self::senders::Senders;
use self::tally::Tally;
use crate::dead_letter::DeadLetters;
use crate::transfer::timed;
use crate::{AnyExporter, AnySink, CpuPool, Destination, ExportError, Usage};

/// What the stages of one collector share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub budget: Budget,
    pub cpu: CpuPool,
    /// The collector is stopping: what its source can send again gets one more try.
    pub stop: CancellationToken,
    /// The time for draining is over: what is left fails.
    pub abandon: CancellationToken,
    pub status: crate::Status,
    pub succession: crate::Succession,
    /// Those of the state directory, for live data that has no others.
    pub dead_letters: Option<DeadLetters>,
}

type Queued = (Batch, Reservation);

/// The way into an exporter's queue. The senders end when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct ExportQueue {
    pub stage: Arc<ExportStage>,
    batches: mpsc::UnboundedSender<Queued>,
}

pub(crate) struct ExportStage {
    pub id: ComponentId,
    /// The id as text.
    pub name: Arc<str>,
    pub policy: Policy,
    pub usage: OnceLock<Usage>,
    pub exporter: Box<dyn AnyExporter>,
    /// The size of the queue in memory, in the unit of its `sizer`.
    room: Budget,
    /// Opened at the start, if the policy asks for one.
    persistent: OnceLock<PersistentQueue>,
    /// One for each round trip under way.
    round_trips: Semaphore,
    sink: OnceCell<AnySink>,
    tally: Mutex<Tally>,
}

pub(crate) fn channel(
    id: ComponentId,
    exporter: Box<dyn AnyExporter>,
    policy: Policy,
) -> (ExportQueue, Senders) {
    let room = Budget::new(policy.queue.queue_size);
    let stage = Arc::new(ExportStage {
        name: id.to_string().into(),
        id,
        usage: OnceLock::new(),
        exporter,
        room,
        persistent: OnceLock::new(),
        round_trips: Semaphore::new(policy.queue.num_consumers.into()),
        policy,
        sink: OnceCell::new(),
        tally: Mutex::default(),
    });
    let (sender, receiver) = mpsc::unbounded_channel();
    (ExportQueue { stage: stage.clone(), batches: sender }, Senders { stage, batches: receiver })
}

impl ExportQueue {
    /// Queues `batch`. Replayed data waits for room. Live data is past refusing, so a full queue holds back its sources.
    pub async fn push(&self, batch: Batch) {
        if batch.settled_before().is_some_and(|settled| settled.exporters.contains(&*self.stage.name)) {
            return batch.delivered();
        }
        let mut batch = batch.handed_to(&self.stage.name);
        batch.pass_through(format!("exporter {}", self.stage.id));
        let ExportStage { policy: Policy { queue, .. }, room, .. } = &*self.stage;
        if let Some(persistent) = self.stage.persistent.get()
            && queue.block_on_overflow
            && batch.origin().is_none()
        {
            persistent.room().await;
        }
        let weight = queue.weight(batch.data());
        let waits = queue.block_on_overflow || batch.origin().is_some();
        let place = if waits { room.reserve(weight).await } else { room.overdraw(weight) };
        // With the senders gone the batch is dropped, which fails its receipt.
        let _ = self.batches.send((batch, place));
    }

    /// Queues `batch`, whether or not there is room.
    pub fn push_now(&self, batch: Batch) {
        let place = self.stage.room.overdraw(self.stage.policy.queue.weight(batch.data()));
        let _ = self.batches.send((batch, place));
    }
}

impl ExportStage {
    /// Opens the exporter, unless that has already succeeded.
    pub async fn open(&self) -> Result<&AnySink, ExportError> {
        let usage = self.usage.get_or_init(Usage::default);
        timed(self.policy.timeout, self.sink.get_or_try_init(|| self.exporter.open_any(usage))).await
    }

    /// Where `signal` is stored, once the exporter is open.
    pub fn destination(&self, signal: Signal) -> Option<Destination> {
        self.sink.get()?.destination(signal)
    }

    /// Whether live sources should send no more for now.
    pub fn is_full(&self) -> bool {
        !self.policy.queue.block_on_overflow && self.why_full().is_some()
    }

    fn why_full(&self) -> Option<String> {
        let in_memory = || (self.room.used() >= self.room.limit()).then(|| "its queue is full".to_owned());
        self.persistent.get().and_then(PersistentQueue::why_full).or_else(in_memory)
    }

    /// What the queue holds and what it may hold, in the unit of its `sizer`.
    fn fill(&self) -> (u64, u64) {
        self.persistent
            .get()
            .map_or((self.room.used() as u64, self.room.limit() as u64), PersistentQueue::fill)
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

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
