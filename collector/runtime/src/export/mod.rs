//! The queue in front of an exporter, and the senders that empty it.

mod attempts;
mod dead_letter;
mod policy;
mod tally;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, Origin, Payload, Receipt, Signal};
use tokio::sync::{OnceCell, Semaphore, mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::attempts::Attempts;
pub(crate) use self::policy::{Policy, PolicySettings};
use self::tally::Tally;
use crate::{CpuPool, ExportError, Exporter, Progress, Report, Section, Usage};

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

type Queued = (Batch, tokio::sync::OwnedSemaphorePermit);

/// The way into an exporter's queue. The senders end when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct ExportQueue {
    pub stage: Arc<ExportStage>,
    room: Arc<Semaphore>,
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
    prepared: OnceCell<()>,
    tally: Mutex<Tally>,
}

pub(crate) fn channel(
    id: ComponentId,
    exporter: Box<dyn Exporter>,
    policy: Policy,
) -> (ExportQueue, Senders) {
    let room = Arc::new(Semaphore::new(policy.queue.queue_size as usize));
    let (usage, prepared, tally) = Default::default();
    let stage = Arc::new(ExportStage { id, policy, usage, exporter, prepared, tally });
    let (sender, receiver) = mpsc::unbounded_channel();
    (ExportQueue { stage: stage.clone(), room, batches: sender }, Senders { stage, batches: receiver })
}

impl ExportQueue {
    /// Queues `batch`. Replayed data always waits for room.
    pub async fn push(&self, mut batch: Batch) {
        batch.pass_through(format!("exporter {}", self.stage.id));
        let queue = &self.stage.policy.queue;
        let (room, weight) = (self.room.clone(), queue.weight(batch.data()));
        let place = if queue.block_on_overflow || batch.origin().is_some() {
            room.acquire_many_owned(weight).await.ok()
        } else {
            room.try_acquire_many_owned(weight).ok()
        };
        let Some(place) = place else {
            self.stage.tally().failed.add(batch.signal(), batch.data().records());
            return batch.into_parts().1.failed(format!("{}: the sending queue is full", self.stage.id));
        };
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

    /// False only once it is known to store nothing of `signal`.
    pub fn may_store(&self, signal: Signal) -> bool {
        !self.prepared.initialized() || self.exporter.destination(signal).is_some()
    }

    async fn deliver(
        self: &Arc<Self>,
        batch: Batch,
        mut previous: Option<oneshot::Receiver<()>>,
        shared: &Shared,
    ) {
        let (signal, records) = (batch.signal(), batch.data().records());
        let (payload, receipt, origin) = batch.into_parts();
        let exported =
            shared.abandon.run_until_cancelled(self.export(payload, origin, &mut previous, shared)).await;
        let exported =
            exported.unwrap_or_else(|| Err("the collector stopped before it could be sent".to_owned()));
        self.tally().down = exported.is_err();
        match exported {
            Ok(report) => self.settle(receipt, signal, records, report),
            Err(reason) => {
                tracing::error!(exporter = %self.id, "gave up on {}: {reason}", signal.count(records as u64));
                self.tally().failed.add(signal, records);
                receipt.failed(format!("{}: {reason}", self.id));
            }
        }
        // A batch that failed early must not let the next one overtake the one before it.
        await_turn(&mut previous).await;
    }

    async fn export(
        self: &Arc<Self>,
        payload: Payload,
        origin: Option<Origin>,
        previous: &mut Option<oneshot::Receiver<()>>,
        shared: &Shared,
    ) -> Result<Report, String> {
        // A replay ends at its first failure, so what it has already queued need not sit out the same outage again.
        let replayed = origin.is_some();
        let mut attempts = Attempts::new(&self.id, &self.policy, &shared.stop);
        let last_try = || replayed && self.tally().down;
        while let Err(error) = self.prepare().await {
            attempts.wait_after(error, last_try()).await?;
        }

        // Without dead letters, the data is freed as soon as it is encoded.
        let kept =
            self.policy.dead_letter.clone().map(|dead_letter| (dead_letter, payload.clone(), origin.clone()));
        let (stage, budget) = (self.clone(), shared.budget.clone());
        let encoded = shared.cpu.run(move || {
            let request = stage.exporter.encode(payload.data(), origin.as_ref())?;
            let memory = budget.overdraw(request.heap_bytes());
            Ok::<_, ExportError>((request, memory))
        });
        let encoded = encoded.await.map_err(|panic| panic.to_string())?;
        let (mut request, _memory) = encoded.map_err(|error| error.to_string())?;

        await_turn(previous).await;
        let report = loop {
            match attempts::timed(&self.policy, request.send_next()).await {
                Ok(Progress::Done(report)) => break report,
                Ok(Progress::More) => attempts.reset(),
                Err(error) => attempts.wait_after(error, last_try()).await?,
            }
        };
        if let Some((dead_letter, payload, origin)) = kept.filter(|_| !report.rejected.is_empty()) {
            let (id, rejected) = (self.id.clone(), report.rejected.clone());
            let writing = spawn_blocking(move || {
                let written = dead_letter.write(&id, payload.data(), origin.as_ref(), &rejected);
                written.map_err(|error| {
                    format!("cannot write dead letters in {}: {error}", dead_letter.directory.display())
                })
            });
            let time = writing.await.map_err(|error| error.to_string())??;
            self.tally().add_dead_letter_time(time);
        }
        Ok(report)
    }

    fn settle(&self, receipt: Receipt, signal: Signal, records: usize, report: Report) {
        let mut tally = self.tally();
        tally.sent.add(signal, records.saturating_sub(report.rejected.len() + report.dropped));
        tally.dropped.add(signal, report.dropped);
        tally.maybe_twice.add(signal, report.maybe_twice);
        if report.dropped > 0 {
            receipt.note_skipped();
        }
        if report.unverified {
            tally.unverified.add(signal, records);
        }
        // Duplicates are put right by emptying the table and replaying, which needs the source too.
        if report.unverified || report.maybe_twice > 0 {
            receipt.note_unverified();
        }
        let Some(first) = report.rejected.first() else { return receipt.delivered() };
        let count = signal.count(report.rejected.len() as u64);
        tracing::warn!(exporter = %self.id, "rejected {count}, the first because: {}", first.reason);
        if self.policy.dead_letter.is_some() {
            tally.dead_lettered.add(signal, report.rejected.len());
            return receipt.delivered();
        }
        tally.rejected.add(signal, report.rejected.len());
        let numbers = report.rejected.iter().map(|rejection| rejection.record).collect();
        receipt.partly_rejected(numbers, format!("{} rejected records: {}", self.id, first.reason));
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn await_turn(previous: &mut Option<oneshot::Receiver<()>>) {
    if let Some(turn) = previous {
        // Nothing is ever sent: the turn comes when the sender is dropped.
        let _ = turn.await;
        *previous = None;
    }
}
