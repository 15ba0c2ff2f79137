//! Empties an exporter's queue: sorts batches into lanes, gathers them, and starts their
//! deliveries.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, Reservation};
use futures::future::OptionFuture;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{OnceCell, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::TaskTracker;

use super::persistent::queue::PersistentQueue;
use super::policy::Policy;
use super::stage::ExportQueue;
use super::{ExportStage, Queued, Shared};
use crate::AnyExporter;
use crate::Section;
use crate::batcher::{Batcher, Lane};

/// The senders' end of an [`ExportQueue`].
pub(crate) struct Senders {
    pub stage: Arc<ExportStage>,
    pub(super) batches: mpsc::UnboundedReceiver<Queued>,
}

struct Dispatcher {
    stage: Arc<ExportStage>,
    shared: Shared,
    slots: Arc<Semaphore>,
    deliveries: TaskTracker,
    /// For each lane, what its latest batch drops when it is done.
    turns: HashMap<Lane, oneshot::Receiver<()>>,
}

impl Senders {
    /// Delivers batches until the queue is closed and empty.
    pub async fn run(self, shared: Shared) -> Section {
        let stage = self.stage.clone();
        let Some(persistent) = stage.persistent.get() else {
            return self.send_all(shared).await;
        };
        let (sender, batches) = mpsc::unbounded_channel();
        let ((), mut section) = tokio::join!(
            persistent.run(&stage, self.batches, sender, &shared),
            Self {
                stage: self.stage,
                batches
            }
            .send_all(shared.clone()),
        );
        section.details.extend(persistent.remark());
        section
    }

    async fn send_all(mut self, shared: Shared) -> Section {
        let stage = &self.stage;
        let policy = &self.stage.policy;
        // A sequential exporter has a second slot, in which the next batch is encoded and awaits
        // its turn.
        let slots = Semaphore::new(if policy.sequential {
            2
        } else {
            policy.queue.num_consumers.into()
        })
        .into();
        let mut dispatcher = Dispatcher {
            stage: stage.clone(),
            shared: shared.clone(),
            slots,
            deliveries: Default::default(),
            turns: Default::default(),
        };
        let mut buffers = Batcher::default();
        loop {
            let due = buffers.next_due();
            let mut place = None;
            let stalled = OptionFuture::from(stage.persistent.get().map(PersistentQueue::stalled));
            let all_gathered = !buffers.is_empty() && self.batches.is_empty();
            let ready = tokio::select! {
                queued = self.batches.recv() => {
                    let Some((batch, taken)) = queued else { break };
                    place = Some(taken);
                    dispatcher.gather(batch, &mut buffers).await
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => Vec::from_iter(buffers.take_oldest()),
                () = shared.budget.pressure(), if !buffers.is_empty() => buffers.take_all(),
                Some(()) = stalled, if all_gathered => buffers.take_all(),
                // Sources may be waiting for these receipts before they let go of the queue.
                () = shared.stop.cancelled(), if !buffers.is_empty() => buffers.take_all(),
            };
            dispatcher.start_all(ready, place).await;
        }
        dispatcher.start_all(buffers.take_all(), None).await;
        dispatcher.deliveries.close();
        dispatcher.deliveries.wait().await;
        if let Some(sink) = stage.sink.get() {
            shared.abandon.run_until_cancelled(sink.shutdown()).await;
        }
        stage.tally().section(stage, &shared)
    }
}

impl Dispatcher {
    /// What is ready to be sent now that `batch` has come.
    async fn gather(&self, batch: Batch, buffers: &mut Batcher) -> Vec<(Lane, Batch)> {
        let policy = &self.stage.policy;
        // Their sources refer to these records by number.
        if batch.origin().is_some() || batch.signal().is_kept_by_source() {
            return vec![(policy.ordered_lanes.then(Arc::default), batch)];
        }
        let parts = if policy.ordered_lanes {
            let stage = self.stage.clone();
            self.shared
                .cpu
                .run(move || by_lane(&stage, batch))
                .await
                .unwrap_or_default()
        } else {
            vec![(None, batch)]
        };
        let Some(limits) = &policy.buffer else {
            return parts;
        };
        let mut ready = Vec::new();
        parts
            .into_iter()
            .for_each(|(lane, part)| buffers.add(lane, part, limits, &mut ready));
        if self.shared.budget.used() > self.shared.budget.limit() / 2 {
            ready.extend(buffers.take_all());
        }
        ready
    }

    /// A batch takes room in the queue from when it is ready until its delivery begins.
    async fn start_all(&mut self, ready: Vec<(Lane, Batch)>, earlier_place: Option<Reservation>) {
        let ExportStage { room, policy, .. } = &*self.stage;
        let place = |batch: &Batch| room.overdraw(policy.queue.weight(batch.content()));
        let placed = Vec::from_iter(
            ready
                .into_iter()
                .map(|(lane, batch)| (place(&batch), lane, batch)),
        );
        drop(earlier_place);
        for (place, lane, batch) in placed {
            self.start(lane, batch, place).await;
        }
    }

    async fn start(&mut self, lane: Lane, batch: Batch, place: Reservation) {
        let stage = self.stage.clone();
        let has_lane = lane.is_some();
        let shared = stage
            .keeper_of(&batch)
            .map_or(self.shared.clone(), |queue| {
                queue.with_short_deadline(&self.shared)
            });
        let (turn_over, turn) = oneshot::channel::<()>();
        if self.turns.len() == self.turns.capacity() {
            self.turns
                .retain(|_, turn| turn.try_recv() == Err(TryRecvError::Empty));
            self.turns.reserve(self.turns.len());
        }
        let is_ordered_replay = stage.policy.orders_replays && batch.origin().is_some();
        let mut previous = (has_lane || stage.policy.sequential || is_ordered_replay)
            .then(|| self.turns.insert(lane, turn))
            .flatten();
        // A lane that is stuck holds no slot, so that the others go on.
        let slot = if has_lane {
            None
        } else {
            self.slots.clone().acquire_owned().await.ok()
        };
        self.deliveries.spawn(async move {
            if let Some(turn) = previous.take_if(|_| has_lane) {
                let _ = turn.await;
            }
            drop(place);
            stage.deliver(batch, previous, &shared).await;
            drop((slot, turn_over));
        });
    }
}

fn by_lane(stage: &ExportStage, batch: Batch) -> Vec<(Lane, Batch)> {
    let lanes = stage.exporter.any_lanes(batch.data()).unwrap_or_default();
    if lanes.iter().all(|lane| *lane == lanes[0]) {
        return vec![(Some(lanes.first().cloned().unwrap_or_default()), batch)];
    }
    let mut first_of = HashMap::new();
    let parts = batch.divide(|record| {
        Some(
            lanes
                .get(record)
                .map_or(0, |lane| *first_of.entry(lane).or_insert(record)),
        )
    });
    parts
        .into_iter()
        .map(|(first, part)| (Some(lanes[first].clone()), part))
        .collect()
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
        meters: OnceLock::new(),
        comparers: Mutex::default(),
    });
    let (sender, receiver) = mpsc::unbounded_channel();
    (
        ExportQueue {
            stage: stage.clone(),
            batches: sender,
        },
        Senders {
            stage,
            batches: receiver,
        },
    )
}
