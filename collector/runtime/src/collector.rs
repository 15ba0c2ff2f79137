//! Starting a graph, running it and draining it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use freshet_config::{ComponentId, Config, ConfigError, InvalidValue};
use freshet_model::{Batch, Budget, Receipt, Signal};
use futures::future::{BoxFuture, join_all};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::building::build_again;
use crate::dead_letter::DeadLetters;
use crate::export::{ExportQueue, Senders, Shared, watch_for_hold_ups};
use crate::factory::StateStorageFactory;
use crate::graph::Graph;
use crate::pipeline::Pipeline;
use crate::receiver::{self, storage_of};
use crate::starting::{RunOptions, Started, Starter, Wired};
use crate::state_directory::{StateDirectory, StateLocation};
use crate::status::Phase;
use crate::{
    CpuPool, Instances, Panicked, Registry, ReloadHandover, Section, Side, StateError, Status,
    StorageError, Summary,
};

const MIB: usize = 1 << 20;
/// Keeps the process under 256 MiB.
const DEFAULT_BUDGET: usize = 64 * MIB;
/// What the process needs for itself: code, stacks, clients and the storage cache.
const FIXED_MEMORY: usize = 32 * MIB;
const LEAST_BUDGET: usize = 4 * MIB;
/// However low the limit is, a request of the size that senders usually make can be taken alone.
const LEAST_CEILING: usize = 32 << 20;
/// Nothing listens while a collector gives way to its successor, which takes over what is left.
const HANDOVER_DEADLINE: Duration = Duration::from_secs(3);

/// A collector that is built and checked, and has touched nothing yet.
pub struct Collector {
    graph: Graph,
    options: RunOptions,
    drain_timeout: Duration,
    exports: BTreeSet<(ComponentId, Signal)>,
    handover: ReloadHandover,
    predecessor: Option<ReloadHandover>,
    state: StateLocation,
    state_storage: Option<StateStorageFactory>,
}

freshet_model::reason! {
    /// A component could not start. No data has been read.
    pub struct StartError from InvalidValue, StateError, StorageError;
}

impl Collector {
    /// Builds and checks every component of `config`.
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        Self::with_instances(config, registry, Instances::default())
    }

    /// As [`Self::new`], with some components made already.
    pub fn with_instances(
        config: &Config,
        registry: &Registry,
        given: Instances,
    ) -> Result<Self, ConfigError> {
        let graph = Graph::build(config, registry, given)?;
        let wirings = config.service.pipelines.values();
        Ok(Self {
            handover: ReloadHandover::new(
                graph
                    .exporters
                    .iter()
                    .map(|senders| Arc::downgrade(&senders.stage))
                    .collect(),
            ),
            exports: wirings
                .flat_map(|wiring| {
                    wiring
                        .exporters
                        .iter()
                        .map(|id| (id.clone(), wiring.signal))
                })
                .collect(),
            graph,
            options: RunOptions::default(),
            drain_timeout: config.service.drain_timeout,
            predecessor: None,
            state: config
                .service
                .state_directory
                .clone()
                .map(StateLocation::Exactly)
                .unwrap_or_default(),
            state_storage: registry.state_storage,
        })
    }

    /// Unless its config names a state directory, it uses the first of `candidates` that can be
    /// written.
    #[must_use]
    pub fn default_state_directory(mut self, candidates: Vec<PathBuf>) -> Self {
        if matches!(self.state, StateLocation::Nowhere) {
            self.state = StateLocation::FirstOf(candidates);
        }
        self
    }

    /// Whether it has a receiver that is no replay, and so runs until it is stopped.
    pub fn is_live(&self) -> bool {
        self.graph
            .receivers
            .iter()
            .any(|(_, receiver, _)| !receiver.is_replay())
    }

    /// Chooses its state directory, if it needs one, and names it in the log. Running does so
    /// otherwise.
    pub fn settle_state_directory(&mut self) -> Result<(), StartError> {
        if !self.is_live() {
            return Ok(());
        }
        let needs_state = |(id, receiver, outlet): &Wired| match outlet.stateful_processor() {
            _ if receiver.is_replay() => None,
            Some(processor) => Some(processor.to_string()),
            None => (receiver.needs_storage() && storage_of(&**receiver).is_none())
                .then(|| id.to_string()),
        };
        let needed_by = self.graph.receivers.iter().find_map(needs_state);
        self.state.settle(needed_by.as_deref())
    }

    /// Its statistics and readiness, from now on.
    pub fn status(&self) -> Status {
        self.graph.status.clone()
    }

    /// The means to name its successor while it runs.
    pub fn handover(&self) -> ReloadHandover {
        self.handover.clone()
    }

    /// Once started, it delivers what a stopped collector has left.
    #[must_use]
    pub fn take_over_from(self, predecessor: ReloadHandover) -> Self {
        self.handover.keep_memory_of(&predecessor);
        Self {
            predecessor: Some(predecessor),
            ..self
        }
    }

    /// Finds out whether its authenticators could start, which they can beside those of a running
    /// collector.
    ///
    /// An extension starts only once, so those that are tried are built anew from its `config`.
    pub async fn check_authenticators(
        &self,
        config: &Config,
        registry: &Registry,
    ) -> Result<(), StartError> {
        for (id, extension) in &self.graph.extensions {
            if [Side::Server, Side::Client]
                .into_iter()
                .any(|side| extension.authenticator(side).is_some())
            {
                let built = build_again(id, &config.extensions[id], &registry.extensions);
                let extension = built.map_err(|error| StartError(error.to_string()))?;
                let started = extension.start().await;
                extension.shutdown().await;
                started.map_err(|cause| StartError(format!("extension {id}: {cause}")))?;
            }
        }
        Ok(())
    }

    pub(crate) fn exports(&self) -> BTreeSet<(ComponentId, Signal)> {
        self.exports.clone()
    }

    /// Has replays compare their records with the tables, and write nothing.
    #[must_use]
    pub fn verify(mut self, verification: crate::Verification) -> Self {
        self.options.verification = Some(verification);
        self
    }

    /// The lowest limit that a `memory_limiter` sets, in bytes.
    pub fn memory_limit(&self) -> Option<usize> {
        self.graph.memory_limit
    }

    /// Says why its replays would send records a second time. Those that cannot compare them with
    /// their tables then stop with this message.
    #[must_use]
    pub fn repeating(mut self, why: Option<String>) -> Self {
        self.options.repetition = why.map(Into::into);
        self
    }

    /// Whether every exporter is of a type whose tables can be read back.
    pub fn reads_back(&self) -> bool {
        let mut exporters = self.graph.exporters.iter();
        exporters.all(|senders| senders.stage.policy.reads_back)
    }

    /// Whether replays forget their progress in their range, and read all of it again.
    #[must_use]
    pub fn restart(mut self, restart: bool) -> Self {
        self.options.restart = restart;
        self
    }

    /// Whether replays list their range a second time, to show how much there is to do.
    #[must_use]
    pub fn measure_replays(mut self, measure: bool) -> Self {
        self.options.measure_replays = measure;
        self
    }

    /// Runs until every receiver has finished or `stop` is cancelled, then drains.
    pub async fn run(self, stop: CancellationToken) -> Result<Summary, StartError> {
        self.run_then(stop, async |_| {}).await
    }

    /// As [`Self::run`], but extensions stay up, and their storage locked, until `linger` has
    /// returned.
    pub async fn run_then(
        mut self,
        stop: CancellationToken,
        linger: impl AsyncFnOnce(&Summary),
    ) -> Result<Summary, StartError> {
        self.settle_state_directory()?;
        let state = StateDirectory::at(&self.state, self.state_storage);
        let Graph {
            extensions,
            receivers,
            pipelines,
            exporters,
            queues,
            status,
            memory_limit,
        } = self.graph;
        // The rest is for requests that are arriving, for buffers, and for what the allocator has not
        // given back yet. A request that is alone leaves more of that free.
        let room = memory_limit.map(|limit| limit.saturating_sub(FIXED_MEMORY));
        let budget = room.map_or(DEFAULT_BUDGET, |room| room / 8 * 3);
        let ceiling = room.map_or(usize::MAX, |room| (room / 2).max(LEAST_CEILING));
        let shared = Shared {
            budget: Budget::with_ceiling(budget.max(LEAST_BUDGET), ceiling),
            cpu: CpuPool::new()
                .map_err(|error| StartError(format!("cannot start threads: {error}")))?,
            stop: stop.clone(),
            abandon: CancellationToken::new(),
            status,
            handover: self.handover,
            dead_letters: state
                .as_ref()
                .map(|state| DeadLetters::in_state_directory(&state.path)),
        };

        let options = RunOptions {
            reloaded: self.predecessor.is_some(),
            ..self.options
        };
        let starter = Starter {
            extensions: &extensions,
            state: state.as_ref(),
            exporters: &exporters,
            shared: &shared,
            options: options.clone(),
        };
        let is_only_live = receivers
            .iter()
            .all(|(_, receiver, _)| !receiver.is_replay())
            && !options.reloaded;
        let ending = match stop
            .run_until_cancelled(boxed_start(&starter, receivers, pipelines))
            .await
        {
            Some(Ok(started)) => {
                take_over(
                    &self.predecessor.unwrap_or_default(),
                    queues,
                    &shared.budget,
                );
                Ok(boxed_flow(started, exporters, shared, self.drain_timeout).await)
            }
            Some(Err(error)) => Err(error),
            None => {
                let mut section = Section::new("freshet", "stopped while starting");
                section.add_problem("nothing was read".to_owned());
                // Live sources keep their data, and so do journals.
                section.complete = is_only_live;
                Ok(Summary {
                    sections: vec![section],
                })
            }
        };
        if let Ok(summary) = &ending {
            linger(summary).await;
        }
        for extension in extensions.values().rev() {
            extension.shutdown().await;
        }
        if let Some(state) = &state {
            state.extension.shutdown().await;
        }
        ending
    }
}

// An `async fn` is compiled again in every crate that awaits it, with all that it awaits in turn.
// These two reach most of the runtime, and boxing them here has it compiled once.
fn boxed_start<'a>(
    starter: &'a Starter<'_>,
    receivers: Vec<Wired>,
    pipelines: Vec<Pipeline>,
) -> BoxFuture<'a, Result<Started, StartError>> {
    Box::pin(starter.start(receivers, pipelines))
}

fn boxed_flow(
    started: Started,
    exporters: Vec<Senders>,
    shared: Shared,
    drain_timeout: Duration,
) -> BoxFuture<'static, Summary> {
    Box::pin(flow(started, exporters, shared, drain_timeout))
}

fn take_over(predecessor: &ReloadHandover, queues: Vec<ExportQueue>, budget: &Budget) {
    for (exporter, data) in predecessor.take() {
        let memory = budget.overdraw(data.heap_bytes());
        if let Some(queue) = queues.iter().find(|queue| queue.stage.id == exporter) {
            queue.push_now(Batch::new(data, memory, Receipt::new().0).accepted());
        }
    }
}

/// Each stage ends when the one before it has let go of its queue, so the graph drains from the
/// receivers down.
async fn flow(
    started: Started,
    exporters: Vec<Senders>,
    shared: Shared,
    drain_timeout: Duration,
) -> Summary {
    let Started {
        receivers,
        pipelines,
        coordinator,
        unclaimed,
    } = started;
    let budget = shared.budget.clone();
    shared
        .status
        .observe("freshet_memory_budget_used_bytes", &[], false, move || {
            budget.used() as u64
        });
    shared
        .status
        .gauge("freshet_memory_budget_limit_bytes", &[])
        .set(shared.budget.limit() as u64);
    let has_live_data = receivers.iter().any(|(_, _, replay)| replay.is_none());
    let _watching = (has_live_data && exporters.len() > 1).then(|| {
        let stages = exporters
            .iter()
            .map(|senders| senders.stage.clone())
            .collect();
        AbortOnDropHandle::new(tokio::spawn(watch_for_hold_ups(stages, shared.clone())))
    });
    shared.status.enter(Phase::Running);
    let spawn = |id: ComponentId, work: BoxFuture<'static, Section>| {
        (id, AbortOnDropHandle::new(tokio::spawn(work)))
    };
    let mut tasks = Vec::new();
    for (receiver, context, _) in receivers {
        tasks.push(spawn(
            context.id.clone(),
            Box::pin(receiver::run(receiver, context)),
        ));
    }
    for senders in exporters {
        tasks.push(spawn(
            senders.stage.id.clone(),
            Box::pin(senders.run(shared.clone())),
        ));
    }
    let pipelines = Vec::from_iter(
        pipelines
            .into_iter()
            .map(|pipeline| tokio::spawn(pipeline.run(shared.clone()))),
    );
    let checkpoints = coordinator.map(|coordinator| tokio::spawn(coordinator.run(shared.clone())));
    let _deadline = AbortOnDropHandle::new(tokio::spawn(async move {
        shared.stop.cancelled().await;
        shared.status.enter(Phase::Stopping);
        if shared.handover.has_successor() {
            tokio::time::sleep(HANDOVER_DEADLINE).await;
        } else {
            tokio::time::sleep(drain_timeout).await;
            tracing::warn!("not drained after {drain_timeout:?}; giving up on the rest");
        }
        shared.abandon.cancel();
    }));

    let sections = join_all(tasks.into_iter().map(|(id, task)| async move {
        task.await.unwrap_or_else(|_| Section {
            complete: false,
            ..Section::new(id, Panicked)
        })
    }));
    let mut sections = sections.await;
    for pipeline in pipelines {
        sections.extend(pipeline.await.unwrap_or_default());
    }
    if let Some(checkpoints) = checkpoints {
        sections.extend(checkpoints.await.unwrap_or_default());
    }
    if has_live_data && !unclaimed.is_empty() {
        let mut section = Section::new("storage", "accepted data that nothing sends");
        unclaimed
            .into_iter()
            .for_each(|line| section.add_problem(line));
        sections.push(section);
    }
    Summary { sections }
}
