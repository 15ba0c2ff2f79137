//! Starting a graph, running it and draining it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use freshet_config::{ComponentId, Config, ConfigError};
use freshet_model::{Batch, Budget, Receipt, Signal};
use futures::future::join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::export::{ExportQueue, Senders, Shared, open_persistent_queues};
use crate::graph::{Graph, build_extension};
use crate::pipeline::Pipeline;
use crate::status::Phase;
use crate::{Context, CpuPool, ExportError, Extension, Outlet, Panicked, Receiver, Registry, Replay};
use crate::{Instances, Section, Side, Status, Succession, Summary, Usage};

const MIB: usize = 1 << 20;
/// Keeps the process under 256 MiB.
const DEFAULT_BUDGET: usize = 64 * MIB;
/// What the process needs for itself: code, stacks, clients and the storage cache.
const FIXED_MEMORY: usize = 32 * MIB;
const LEAST_BUDGET: usize = 4 * MIB;
/// Nothing listens while a collector gives way to its successor, which takes over what is left.
const SUCCESSION_DEADLINE: Duration = Duration::from_secs(3);
/// Senders are already connecting, and must not wait out the timeout of a database that hangs.
const LIVE_START_PATIENCE: Duration = Duration::from_secs(3);

/// A collector that is built and checked, and has touched nothing yet.
pub struct Collector {
    graph: Graph,
    wishes: Wishes,
    drain_timeout: Duration,
    exports: BTreeSet<(ComponentId, Signal)>,
    succession: Succession,
    inheritance: Option<Succession>,
}

/// What the user asks of receivers, beside their settings.
#[derive(Clone, Copy, Default)]
struct Wishes {
    restart: bool,
    measure_replays: bool,
}

/// A component could not start. No data has been read.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

type Extensions = BTreeMap<ComponentId, Box<dyn Extension>>;
type Started = Vec<(Box<dyn Receiver>, Context, Option<Replay>)>;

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
            succession: Succession::new(
                graph.exporters.iter().map(|senders| Arc::downgrade(&senders.stage)).collect(),
            ),
            exports: wirings
                .flat_map(|wiring| wiring.exporters.iter().map(|id| (id.clone(), wiring.signal)))
                .collect(),
            graph,
            wishes: Wishes::default(),
            drain_timeout: config.service.drain_timeout,
            inheritance: None,
        })
    }

    /// Its statistics and readiness, from now on.
    pub fn status(&self) -> Status {
        self.graph.status.clone()
    }

    /// The means to name its successor while it runs.
    pub fn succession(&self) -> Succession {
        self.succession.clone()
    }

    /// Once started, it delivers what a stopped collector has left.
    #[must_use]
    pub fn inherit(self, inheritance: Succession) -> Self {
        self.succession.keep_memory_of(&inheritance);
        Self { inheritance: Some(inheritance), ..self }
    }

    /// Finds out whether its authenticators could start, which they can beside those of a running collector.
    ///
    /// An extension starts only once, so those that are tried are built anew from its `config`.
    pub async fn rehearse(&self, config: &Config, registry: &Registry) -> Result<(), StartError> {
        for (id, extension) in &self.graph.extensions {
            if [Side::Server, Side::Client].into_iter().any(|side| extension.authenticator(side).is_some()) {
                let built = build_extension(config, registry, id);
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

    /// Whether replays forget their progress, and store everything again.
    #[must_use]
    pub fn restart(mut self, restart: bool) -> Self {
        self.wishes.restart = restart;
        self
    }

    /// Whether replays list their range a second time, to show how much there is to do.
    #[must_use]
    pub fn measure_replays(mut self, measure: bool) -> Self {
        self.wishes.measure_replays = measure;
        self
    }

    /// Runs until every receiver has finished or `stop` is cancelled, then drains.
    pub async fn run(self, stop: CancellationToken) -> Result<Summary, StartError> {
        self.run_then(stop, async |_| {}).await
    }

    /// As [`Self::run`], but extensions stay up, and their storage locked, until `linger` has returned.
    pub async fn run_then(
        self,
        stop: CancellationToken,
        linger: impl AsyncFnOnce(&Summary),
    ) -> Result<Summary, StartError> {
        let Graph { extensions, receivers, pipelines, exporters, queues, status, memory_limit } = self.graph;
        // The other half is for buffers and for what the allocator has not given back yet.
        let budget = memory_limit.map_or(DEFAULT_BUDGET, |limit| limit.saturating_sub(FIXED_MEMORY) / 2);
        let shared = Shared {
            budget: Budget::new(budget.max(LEAST_BUDGET)),
            cpu: CpuPool::new().map_err(|error| StartError(format!("cannot start threads: {error}")))?,
            stop: stop.clone(),
            abandon: CancellationToken::new(),
            status,
            succession: self.succession,
        };

        let starting =
            start(&extensions, receivers, &exporters, &shared, self.wishes, self.inheritance.is_some());
        let ending = match stop.run_until_cancelled(starting).await {
            Some(Ok(receivers)) => {
                take_over(&self.inheritance.unwrap_or_default(), queues, &shared.budget);
                Ok(flow(receivers, pipelines, exporters, shared, self.drain_timeout).await)
            }
            Some(Err(error)) => Err(error),
            None => {
                let mut section = Section::new("freshet", "stopped while starting");
                section.add_problem("nothing was read".to_owned());
                Ok(Summary { sections: vec![section] })
            }
        };
        if let Ok(summary) = &ending {
            linger(summary).await;
        }
        for extension in extensions.values().rev() {
            extension.shutdown().await;
        }
        ending
    }
}

async fn start(
    extensions: &Extensions,
    receivers: Vec<(ComponentId, Box<dyn Receiver>, Outlet)>,
    exporters: &[Senders],
    shared: &Shared,
    Wishes { restart, measure_replays }: Wishes,
    reloaded: bool,
) -> Result<Started, StartError> {
    for (id, extension) in extensions {
        extension.attach(&shared.status);
        extension.start().await.map_err(|cause| StartError(format!("extension {id}: {cause}")))?;
    }

    open_persistent_queues(extensions, exporters, shared).await.map_err(StartError)?;

    let mut usages: BTreeMap<ComponentId, Usage> = BTreeMap::new();
    let for_servers = extensions
        .iter()
        .filter_map(|(id, extension)| Some((id.clone(), extension.authenticator(Side::Server)?)));
    let authenticators = Arc::new(BTreeMap::from_iter(for_servers));
    let mut started = Vec::new();
    for (id, mut receiver, outlet) in receivers {
        let storage = receiver.storage().and_then(|id| extensions.get(id)?.storage());
        let Shared { budget, cpu, stop, status, succession, .. } = shared.clone();
        let context = Context {
            id,
            outlet,
            succession,
            budget,
            cpu,
            storage,
            restart,
            measure_replays,
            stop,
            status,
            authenticators: authenticators.clone(),
        };
        let replay = receiver.start(&context).await;
        let replay = replay.map_err(|cause| StartError(format!("receiver {}: {cause}", context.id)))?;
        add_usage(&mut usages, &context, replay.as_ref());
        started.push((receiver, context, replay));
    }

    for Senders { stage, .. } in exporters {
        let authenticator =
            stage.exporter.authenticator().and_then(|id| extensions.get(id)?.authenticator(Side::Client));
        let usage = stage.usage.get_or_init(|| Usage {
            authenticator,
            reloaded,
            ..usages.remove(&stage.id).unwrap_or_default()
        });
        stage.report_to(&shared.status, &usage.signals);
        if let Some(dead_letter) = &stage.policy.dead_letter {
            let (id, directory) = (&stage.id, dead_letter.directory.display());
            let unwritable = |error| {
                StartError(format!("exporter {id}: cannot write dead letters in {directory}: {error}"))
            };
            dead_letter.check(id, &usage.replays).map_err(unwritable)?;
        }
    }
    let preparations = exporters.iter().map(async |Senders { stage, .. }| {
        let replayed = stage.usage.get().is_some_and(|usage| !usage.replays.is_empty());
        let patience = if replayed { Duration::MAX } else { LIVE_START_PATIENCE };
        let silent = |_| Err(ExportError::Retryable("it has not answered yet".to_owned()));
        match tokio::time::timeout(patience, stage.prepare()).await.unwrap_or_else(silent) {
            Ok(()) => {}
            Err(ExportError::Retryable(cause) | ExportError::Throttled(cause, _)) => {
                tracing::warn!(exporter = %stage.id, "not ready yet, and will be tried again: {cause}");
            }
            Err(cause) => return Err(StartError(format!("exporter {}: {cause}", stage.id))),
        }
        Ok(())
    });
    join_all(preparations).await.into_iter().collect::<Result<(), _>>()?;
    Ok(started)
}

fn add_usage(usages: &mut BTreeMap<ComponentId, Usage>, context: &Context, replay: Option<&Replay>) {
    let mut reached: BTreeMap<&ComponentId, BTreeSet<_>> = BTreeMap::new();
    for (signal, stage) in context.outlet.exporters() {
        reached.entry(&stage.id).or_default().insert(signal);
    }
    for (exporter, signals) in reached {
        let usage = usages.entry(exporter.clone()).or_default();
        usage.signals.extend(&signals);
        usage.signals.sort();
        usage.signals.dedup();
        let (receiver, signals) = (context.id.to_string(), signals.into_iter().collect());
        usage.replays.extend(replay.map(|replay| Replay { receiver, signals, ..replay.clone() }));
    }
}

fn take_over(inheritance: &Succession, queues: Vec<ExportQueue>, budget: &Budget) {
    for (exporter, data) in inheritance.take() {
        let memory = budget.overdraw(data.heap_bytes());
        if let Some(queue) = queues.iter().find(|queue| queue.stage.id == exporter) {
            queue.push_now(Batch::new(data, memory, Receipt::new().0).accepted());
        }
    }
}

/// Each stage ends when the one before it has let go of its queue, so the graph drains from the receivers down.
async fn flow(
    receivers: Started,
    mut pipelines: Vec<Pipeline>,
    exporters: Vec<Senders>,
    shared: Shared,
    drain_timeout: Duration,
) -> Summary {
    let budget = shared.budget.clone();
    shared.status.observe("freshet_memory_budget_used_bytes", &[], false, move || budget.used() as u64);
    shared.status.gauge("freshet_memory_budget_limit_bytes", &[]).set(shared.budget.limit() as u64);
    for pipeline in &mut pipelines {
        let reaching = receivers.iter().filter(|(_, context, _)| context.outlet.reaches(pipeline.id()));
        let sources = Vec::from_iter(reaching.map(|(_, _, replay)| replay.clone()));
        pipeline.start(&sources, &shared.status);
    }
    shared.status.enter(Phase::Running);
    let spawn = |id: ComponentId, work| (id, AbortOnDropHandle::new(tokio::spawn(work)));
    let mut tasks = Vec::new();
    for (receiver, context, _) in receivers {
        tasks.push(spawn(context.id.clone(), receiver.run(context)));
    }
    for senders in exporters {
        tasks.push(spawn(senders.stage.id.clone(), Box::pin(senders.run(shared.clone()))));
    }
    let pipelines =
        Vec::from_iter(pipelines.into_iter().map(|pipeline| tokio::spawn(pipeline.run(shared.clone()))));
    let _deadline = AbortOnDropHandle::new(tokio::spawn(async move {
        shared.stop.cancelled().await;
        shared.status.enter(Phase::Stopping);
        if shared.succession.has_successor() {
            tokio::time::sleep(SUCCESSION_DEADLINE).await;
        } else {
            tokio::time::sleep(drain_timeout).await;
            tracing::warn!("not drained after {drain_timeout:?}; giving up on the rest");
        }
        shared.abandon.cancel();
    }));

    let sections = join_all(tasks.into_iter().map(|(id, task)| async move {
        task.await.unwrap_or_else(|_| Section { complete: false, ..Section::new(id, Panicked) })
    }));
    let mut sections = sections.await;
    for pipeline in pipelines {
        sections.extend(pipeline.await.unwrap_or_default());
    }
    Summary { sections }
}
