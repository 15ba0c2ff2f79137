//! The queue in front of an exporter, and the senders that empty it.

mod attempts;
mod dead_letter;
mod delivery;
mod policy;
mod tally;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, Reservation, Signal};
use tokio::sync::{OnceCell, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::policy::{Policy, PolicySettings};
use self::tally::Tally;
use crate::{CpuPool, ExportError, Exporter, Section, Usage};

/// What the stages of one collector share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub budget: Budget,
    pub cpu: CpuPool,
    /// The collector is stopping: what is queued gets one try.
    pub stop: CancellationToken,
    /// The time for draining is over: what is left fails.
    pub abandon: CancellationToken,
}

type Queued = (Batch, Reservation);

/// The way into an exporter's queue. The senders end when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct ExportQueue {
    pub stage: Arc<ExportStage>,
    batches: mpsc::UnboundedSender<Queued>,
}

/// The senders' end of an [`ExportQueue`].
pub(crate) struct Senders {
    pub stage: Arc<ExportStage>,
    batches: mpsc::UnboundedReceiver<Queued>,
}

pub(crate) struct ExportStage {
    pub id: ComponentId,
    pub policy: Policy,
    pub usage: OnceLock<Usage>,
    pub exporter: Box<dyn Exporter>,
    /// The queue's size, in the unit of its `sizer`.
    room: Budget,
    prepared: OnceCell<()>,
    tally: Mutex<Tally>,
}

pub(crate) fn channel(
    id: ComponentId,
    exporter: Box<dyn Exporter>,
    policy: Policy,
) -> (ExportQueue, Senders) {
    let room = Budget::new(policy.queue.queue_size as usize);
    let (usage, prepared, tally) = Default::default();
    let stage = Arc::new(ExportStage { id, policy, usage, exporter, room, prepared, tally });
    let (sender, receiver) = mpsc::unbounded_channel();
    (ExportQueue { stage: stage.clone(), batches: sender }, Senders { stage, batches: receiver })
}

impl ExportQueue {
    /// Queues `batch`. Replayed data waits for room. Live data is past refusing, so a full queue holds back its sources.
    pub async fn push(&self, mut batch: Batch) {
        batch.pass_through(format!("exporter {}", self.stage.id));
        let ExportStage { policy: Policy { queue, .. }, room, .. } = &*self.stage;
        let weight = queue.weight(batch.data()) as usize;
        let waits = queue.block_on_overflow || batch.origin().is_some();
        let place = if waits { room.reserve(weight).await } else { room.overdraw(weight) };
        // With the senders gone the batch is dropped, which fails its receipt.
        let _ = self.batches.send((batch, place));
    }
}

impl Senders {
    /// Delivers batches until the queue is closed and empty.
    pub async fn run(mut self, shared: Shared) -> Section {
        let policy = &self.stage.policy;
        // A sequential exporter has a second slot, in which the next batch is encoded and awaits its turn.
        let slots =
            Arc::new(Semaphore::new(if policy.sequential { 2 } else { policy.queue.num_consumers.into() }));
        let deliveries = TaskTracker::new();
        let mut last_turn = None;
        while let Some((batch, _place)) = self.batches.recv().await {
            let slot = slots.clone().acquire_owned().await;
            let (turn_over, turn) = oneshot::channel::<()>();
            let previous = if policy.sequential { last_turn.replace(turn) } else { None };
            let (stage, shared) = (self.stage.clone(), shared.clone());
            deliveries.spawn(async move {
                stage.deliver(batch, previous, &shared).await;
                drop((slot, turn_over));
            });
        }
        deliveries.close();
        deliveries.wait().await;
        shared.abandon.run_until_cancelled(self.stage.exporter.shutdown()).await;
        self.stage.tally().section(&self.stage)
    }
}

impl ExportStage {
    /// Prepares the exporter, unless that has already succeeded.
    pub async fn prepare(&self) -> Result<(), ExportError> {
        let usage = self.usage.get_or_init(Usage::default);
        let prepared = self.prepared.get_or_try_init(|| self.exporter.prepare(usage));
        attempts::timed(&self.policy, prepared).await.copied()
    }

    /// Whether live sources should send no more for now.
    pub fn is_full(&self) -> bool {
        !self.policy.queue.block_on_overflow && self.room.used() >= self.room.limit()
    }

    /// Waits until the queue is not full.
    pub async fn room(&self) {
        if self.is_full() {
            self.room.reserve(1).await;
        }
    }

    /// False only once it is known to store nothing of `signal`.
    pub fn may_store(&self, signal: Signal) -> bool {
        !self.prepared.initialized() || self.exporter.destination(signal).is_some()
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
