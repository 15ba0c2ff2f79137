//! Running the collector that a config describes, and replacing it on SIGHUP.

use std::pin::pin;

use freshet_config::Config;
use freshet_runtime::{Collector, Section, StartError, Status, Succession, Summary};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::cli::Sources;
use crate::{Failure, print};

/// A config, and a collector built from it that has not started.
pub struct Loaded {
    pub config: Config,
    pub collector: Collector,
}

impl Loaded {
    pub fn new(config: Config) -> Result<Self, Failure> {
        let collector = Collector::new(&config, &freshet::component::built_in())?;
        Ok(Self { config, collector })
    }
}

pub struct Service<'a> {
    pub sources: &'a Sources,
    pub keep_running: bool,
    pub stop: CancellationToken,
}

impl Service<'_> {
    /// Runs `current` and its successors, and prints the summary of each.
    pub async fn run(&self, mut current: Loaded) -> Result<Summary, Failure> {
        let mut hangups = signal(SignalKind::hangup())?;
        let (mut inheritance, mut fallback) = (Succession::default(), None);
        loop {
            let (config, succession) = (current.config.clone(), current.collector.succession());
            current.collector = current.collector.inherit(inheritance.clone());
            let mut next = None;
            let ended =
                self.generation(current, inheritance.records_left() > 0, &mut hangups, &mut next).await;
            current = match (ended, next, fallback.take()) {
                (Ok(_), Some(next), _) => {
                    (inheritance, fallback) = (succession, Some(config));
                    next
                }
                (Ok(summary), None, _) => return Ok(summary),
                (Err(error), _, Some(earlier)) => {
                    tracing::error!(
                        "the new config cannot start, so the earlier one is started again: {error}"
                    );
                    Loaded::new(earlier)?
                }
                (Err(error), _, None) if inheritance.records_left() == 0 => return Err(error),
                (Err(error), _, None) => {
                    let (mut summary, mut section) = (Summary::default(), Section::new("freshet", error));
                    section.add_problem(format!("{} accepted records are lost", inheritance.records_left()));
                    summary.sections.push(section);
                    print(&summary);
                    return Ok(summary);
                }
            };
        }
    }

    /// Runs one collector to its end. If a reload has ended it, `next` is its successor.
    async fn generation(
        &self,
        Loaded { config, collector }: Loaded,
        inherits: bool,
        hangups: &mut Signal,
        next: &mut Option<Loaded>,
    ) -> Result<Summary, Failure> {
        let (status, succession, end) =
            (collector.status(), collector.succession(), CancellationToken::new());
        let metrics = serve_metrics(&config, &status).await?;
        let report = async |summary: &Summary| {
            print(summary);
            if self.keep_running && !end.is_cancelled() {
                tracing::info!("every receiver has finished; running on until stopped");
                end.cancelled().await;
            }
        };
        let mut running = pin!(collector.run_then(end.clone(), report));
        let stopped = async {
            self.stop.cancelled().await;
            // Only a collector that has started can try to deliver what it inherits.
            if inherits {
                status.started().await;
            }
        };
        let mut stopped = pin!(stopped);
        let ended: Result<_, StartError> = loop {
            tokio::select! {
                ended = &mut running => break ended,
                () = &mut stopped, if !end.is_cancelled() => end.cancel(),
                _ = async { status.started().await; hangups.recv().await }, if !end.is_cancelled() => {
                    *next = self.reload(&config, &succession);
                    if next.is_some() {
                        end.cancel();
                    }
                }
            }
        };
        if let Some(server) = metrics {
            // Awaited, so that its port is free for a successor.
            server.abort();
            let _ = server.await;
        }
        Ok(ended?)
    }

    fn reload(&self, current: &Config, succession: &Succession) -> Option<Loaded> {
        let load = || {
            let next = Loaded::new(Config::load(&self.sources.config, &self.sources.set)?)?;
            succession.appoint(&next.collector)?;
            Ok::<_, Failure>(next)
        };
        let next = load()
            .inspect_err(|error| tracing::error!("not reloading, and running on as before: {error}"))
            .ok()?;
        if next.config.service.logs != current.service.logs {
            tracing::warn!("service::telemetry::logs changes only at a restart");
        }
        tracing::info!("reloading the config");
        Some(next)
    }
}

async fn serve_metrics(config: &Config, status: &Status) -> Result<Option<AbortOnDropHandle<()>>, Failure> {
    let Some(endpoint) = &config.service.metrics else { return Ok(None) };
    match freshet_admin::serve_metrics(endpoint, status.clone(), CancellationToken::new()).await {
        Ok(serving) => Ok(Some(AbortOnDropHandle::new(tokio::spawn(serving)))),
        // Several replays often share a machine.
        Err(error) if endpoint.is_default => {
            tracing::info!("metrics are not served: {error}");
            Ok(None)
        }
        Err(error) => Err(format!("service::telemetry::metrics: {error}").into()),
    }
}
