//! A collector around one component under test.

use std::path::Path;
use std::time::Duration;

use freshet_config::{Config, ConfigError};
use freshet_model::{Data, Origin, PendingSettlement, Signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::probe::Probe;
use crate::{Collector, Feed, Instances, Registry, StartError, Summary};

/// Only turns a hang into a finding, so it is far above what a loaded machine needs.
const PATIENCE: Duration = Duration::from_mins(2);

freshet_model::reason! {
    /// What a component did wrong.
    pub(super) struct Finding from ConfigError, StartError, std::io::Error, tokio::task::JoinError;
}

impl Finding {
    pub fn during(self, scenario: impl std::fmt::Display) -> Self {
        Self(format!("{scenario}: {self}"))
    }
}

pub(super) fn require(holds: bool, otherwise: impl Into<Finding>) -> Result<(), Finding> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

/// Waits for `work`, which is to bring about `what`.
pub(super) async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> Result<T, Finding> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.map_err(|_| format!("waited in vain for {what}").into())
}

/// Fills in the placeholders that all settings may have.
pub(super) fn fill(settings: &str, signal: Signal, directory: &Path) -> String {
    settings
        .replace("$signal", &signal.to_string())
        .replace("$directory", &directory.to_string_lossy())
}

/// A config that declares the component `name` in `section`.
pub(super) fn declare(section: &str, name: &str, settings: &str) -> String {
    format!(
        "{section}:\n  {name}:\n    {}",
        settings.replace('\n', "\n    ")
    )
}

pub(super) struct Rig {
    feed: Feed,
    stop: CancellationToken,
    task: AbortOnDropHandle<Result<Summary, StartError>>,
}

impl Rig {
    /// Starts a collector of `configs`, whose pipelines may name the receiver `feed` and the
    /// exporter `probe`.
    pub async fn start(
        registry: &Registry,
        configs: &[&str],
        probe: Option<&Probe>,
    ) -> Result<Self, Finding> {
        let sources = Vec::from_iter(configs.iter().map(|config| format!("yaml:{config}")));
        let config = Config::load(&sources, &[])?;
        let (feed, receiver) = Feed::new();
        let mut instances = Instances::default();
        if let Some(id) = config.receivers.keys().find(|id| id.kind() == "feed") {
            instances.receivers.insert(id.clone(), receiver);
        }
        if let Some((id, probe)) = config
            .exporters
            .keys()
            .find(|id| id.kind() == "probe")
            .zip(probe)
        {
            instances
                .exporters
                .insert(id.clone(), Box::new(probe.clone()));
        }
        let collector = Collector::with_instances(&config, registry, instances)?;
        let status = collector.status();
        let stop = CancellationToken::new();
        let mut task = AbortOnDropHandle::new(tokio::spawn(collector.run(stop.clone())));
        let starting = async {
            tokio::select! {
                () = status.started() => None,
                ended = &mut task => Some(ended),
            }
        };
        // A short replay may be over already.
        if let Some(ended) = patiently("the start", starting).await? {
            let summary = ended??;
            task = AbortOnDropHandle::new(tokio::spawn(async { Ok(summary) }));
        }
        Ok(Self { feed, stop, task })
    }

    pub async fn push(
        &self,
        data: Data,
        origin: Option<Origin>,
    ) -> Result<PendingSettlement, Finding> {
        patiently("room", self.feed.push(data, origin)).await
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Closes the feed, and waits for the collector to end.
    pub async fn finish(self) -> Result<Summary, Finding> {
        drop(self.feed);
        Ok(patiently("the collector to end", self.task).await???)
    }
}
