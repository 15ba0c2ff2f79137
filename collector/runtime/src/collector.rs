//! Starting a graph, running it and draining it.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_config::{ComponentId, Config, ConfigError};
use freshet_model::Budget;
use futures::future::join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::export::{Senders, Shared};
use crate::graph::Graph;
use crate::pipeline::Pipeline;
use crate::{Context, CpuPool, ExportError, Extension, Outlet, Panicked, Receiver, Registry, Replay};
use crate::{Section, Summary, Usage};

const MIB: usize = 1 << 20;
/// Keeps the process under 256 MiB.
const DEFAULT_BUDGET: usize = 64 * MIB;
/// What the process needs for itself: code, stacks, clients and the storage cache.
const FIXED_MEMORY: usize = 32 * MIB;
const LEAST_BUDGET: usize = 4 * MIB;
/// Under the 30 seconds that Kubernetes allows by default.
const DRAIN_DEADLINE: Duration = Duration::from_secs(25);
/// Senders are already connecting, and must not wait out the timeout of a database that hangs.
const LIVE_START_PATIENCE: Duration = Duration::from_secs(3);

/// A collector that is built and checked, and has touched nothing yet.
pub struct Collector {
    graph: Graph,
    restart: bool,
}

/// A component could not start. No data has been read.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

type Extensions = BTreeMap<ComponentId, Box<dyn Extension>>;
type Started = Vec<(Box<dyn Receiver>, Context)>;

impl Collector {
    /// Builds and checks every component of `config`.
    pub fn new(config: &Config, registry: &Registry) -> Result<Self, ConfigError> {
        Self::with_receivers(config, registry, [])
    }

    /// As [`Self::new`], with `receivers` in place of those that `config` declares under their ids.
    pub fn with_receivers(
        config: &Config,
        registry: &Registry,
        receivers: impl IntoIterator<Item = (ComponentId, Box<dyn Receiver>)>,
    ) -> Result<Self, ConfigError> {
        Ok(Self { graph: Graph::build(config, registry, receivers.into_iter().collect())?, restart: false })
    }

    /// Whether replays forget their progress, and store everything again.
    #[must_use]
    pub fn restart(self, restart: bool) -> Self {
        Self { restart, ..self }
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
        let Graph { extensions, receivers, pipelines, exporters, memory_limit } = self.graph;
        // The other half is for buffers and for what the allocator has not given back yet.
        let budget = memory_limit.map_or(DEFAULT_BUDGET, |limit| limit.saturating_sub(FIXED_MEMORY) / 2);
        let shared = Shared {
            budget: Budget::new(budget.max(LEAST_BUDGET)),
            cpu: CpuPool::new().map_err(|error| StartError(format!("cannot start threads: {error}")))?,
            stop: stop.clone(),
            abandon: CancellationToken::new(),
        };

        let starting = start(&extensions, receivers, &exporters, &shared, self.restart);
        let ending = match stop.run_until_cancelled(starting).await {
            Some(Ok(receivers)) => Ok(flow(receivers, pipelines, exporters, shared).await),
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
    restart: bool,
) -> Result<Started, StartError> {
    for (id, extension) in extensions {
        extension.start().await.map_err(|cause| StartError(format!("extension {id}: {cause}")))?;
    }

    let mut usages: BTreeMap<ComponentId, Usage> = BTreeMap::new();
    let mut started = Vec::new();
    for (id, mut receiver, outlet) in receivers {
        let storage = receiver.storage().and_then(|id| extensions.get(id)?.storage());
        let Shared { budget, cpu, stop, .. } = shared.clone();
        let context = Context { id, outlet, budget, cpu, storage, restart, stop };
        let replay = receiver.start(&context).await;
        let replay = replay.map_err(|cause| StartError(format!("receiver {}: {cause}", context.id)))?;
        add_usage(&mut usages, &context, replay.as_ref());
        started.push((receiver, context));
    }

    for Senders { stage, .. } in exporters {
        let usage = stage.usage.get_or_init(|| usages.remove(&stage.id).unwrap_or_default());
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
            Err(ExportError::Retryable(cause)) => {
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
    let mut reached: BTreeMap<&ComponentId, std::collections::BTreeSet<_>> = BTreeMap::new();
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

/// Each stage ends when the one before it has let go of its queue, so the graph drains from the receivers down.
async fn flow(
    receivers: Started,
    pipelines: Vec<Pipeline>,
    exporters: Vec<Senders>,
    shared: Shared,
) -> Summary {
    let spawn = |id: ComponentId, work| (id, AbortOnDropHandle::new(tokio::spawn(work)));
    let mut tasks = Vec::new();
    for (receiver, context) in receivers {
        tasks.push(spawn(context.id.clone(), receiver.run(context)));
    }
    for senders in exporters {
        tasks.push(spawn(senders.stage.id.clone(), Box::pin(senders.run(shared.clone()))));
    }
    for pipeline in pipelines {
        tokio::spawn(pipeline.run(shared.clone()));
    }
    let _deadline = AbortOnDropHandle::new(tokio::spawn(async move {
        shared.stop.cancelled().await;
        tokio::time::sleep(DRAIN_DEADLINE).await;
        tracing::warn!("not drained after {DRAIN_DEADLINE:?}; giving up on the rest");
        shared.abandon.cancel();
    }));

    let sections = join_all(tasks.into_iter().map(|(id, task)| async move {
        task.await.unwrap_or_else(|_| Section { complete: false, ..Section::new(id, Panicked) })
    }));
    Summary { sections: sections.await }
}
