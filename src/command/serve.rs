//! Running the collector that a config describes, and replacing it on SIGHUP.

use std::fmt::Display;
use std::io::{IsTerminal, stderr, stdout};
use std::path::PathBuf;
use std::pin::pin;

use freshet_config::Config;
use freshet_runtime::{Collector, Instances, ReloadHandover, Section, StartError, Summary};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::cli::Sources;
use crate::signals::until_done;
use crate::{Failure, print, progress, state_home};

const RESTART_PAUSE: std::time::Duration = std::time::Duration::from_millis(500);

const TIGHT_MEMORY_LIMIT: usize = 512 << 20;

/// A config, and a collector built from it that has not started.
pub struct Loaded {
    pub config: Config,
    pub collector: Collector,
    state_directories: Vec<PathBuf>,
}

impl Loaded {
    pub fn new(config: Config, sources: &Sources, given: Instances) -> Result<Self, Failure> {
        let state_directories = state_home::agent_directories(&sources.config, &config);
        Self::with_state_in(config, state_directories, given)
    }

    fn with_state_in(
        config: Config,
        state_directories: Vec<PathBuf>,
        given: Instances,
    ) -> Result<Self, Failure> {
        let collector = Collector::with_instances(&config, &freshet::component::built_in(), given)?;
        // The allocator keeps freed memory for a second, which a small limit has no room for.
        // Giving it back at once costs up to a third more CPU.
        if collector
            .memory_limit()
            .is_some_and(|limit| limit < TIGHT_MEMORY_LIMIT)
        {
            mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        }
        let collector = collector.default_state_directory(state_directories.clone());
        Ok(Self {
            config,
            collector,
            state_directories,
        })
    }
}

/// Who reads what a run prints.
#[derive(Clone, Copy)]
pub struct Audience {
    /// Records go to standard output, so the summary cannot.
    pub stdout_is_data: bool,
    /// Someone wants the time left, even without a terminal.
    pub follows_progress: bool,
    pub wants_summary: bool,
}

impl Audience {
    /// For a command that prints findings of its own in place of the summary.
    pub fn of_findings() -> Self {
        Self {
            stdout_is_data: false,
            follows_progress: true,
            wants_summary: false,
        }
    }

    pub fn tell(self, text: impl Display) {
        if self.stdout_is_data {
            crate::terminal::err(text)
        } else {
            print(text)
        }
    }

    fn sees_bar(self, config: &Config) -> bool {
        stderr().is_terminal()
            && !config.service.logs.json
            && !(self.stdout_is_data && stdout().is_terminal())
    }
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub sources: &'a Sources,
    pub restart: bool,
    pub keep_running: bool,
    pub audience: Audience,
}

impl Run<'_> {
    /// Runs until the work is done or a signal stops it. `on_start` is called once every component
    /// has started.
    pub fn to_end(self, mut loaded: Loaded, on_start: impl FnOnce()) -> Result<Summary, Failure> {
        let measure = self.audience.follows_progress || self.audience.sees_bar(&loaded.config);
        loaded.collector = loaded
            .collector
            .restart(self.restart)
            .measure_replays(measure);
        let status = loaded.collector.status();
        let state_directories = loaded.state_directories.clone();
        let has_default_state =
            loaded.collector.is_live() && loaded.config.service.state_directory.is_none();
        until_done(async |stop| {
            let service = Service {
                run: self,
                stop,
                state_directories,
            };
            let mut serving = pin!(service.serve(loaded));
            tokio::select! {
                biased;
                () = status.started() => on_start(),
                ended = &mut serving => return ended,
            }
            if has_default_state {
                state_home::warn_of_idle_journals(&service.state_directories);
            }
            serving.await
        })
    }
}

struct Service<'a> {
    run: Run<'a>,
    stop: CancellationToken,
    /// Chosen once, so that no reload leaves a journal behind.
    state_directories: Vec<PathBuf>,
}

impl Service<'_> {
    fn build(&self, config: Config) -> Result<Loaded, Failure> {
        Loaded::with_state_in(config, self.state_directories.clone(), Instances::default())
    }

    /// Runs `current` and its successors, and prints the summary of each.
    async fn serve(&self, mut current: Loaded) -> Result<Summary, Failure> {
        let mut hangups = signal(SignalKind::hangup())?;
        // What the last collector that ran has left, and its config.
        let mut predecessor: Option<(ReloadHandover, Config)> = None;
        let mut has_lost_data = false;
        loop {
            let config = current.config.clone();
            let handover = current.collector.handover();
            let mut inherited = 0;
            if let Some((predecessor, _)) = &predecessor {
                current.collector = current.collector.take_over_from(predecessor.clone());
                inherited = predecessor.records_left();
            }
            let mut next = None;
            let ended = self
                .generation(current, inherited > 0, &mut hangups, &mut next)
                .await;
            current = match (ended, next, &predecessor) {
                (Ok(summary), Some(mut next), _) => {
                    has_lost_data |= !summary.is_complete();
                    if let Some(exporter) = handover.orphan() {
                        tracing::error!(
                            "{exporter} still holds data, so the earlier config is started again"
                        );
                        next = self.build(config.clone())?;
                    }
                    predecessor = Some((handover, config));
                    next
                }
                (Ok(summary), None, _) if has_lost_data => {
                    return Ok(with_problem(
                        summary,
                        "see the summaries of earlier reloads",
                    ));
                }
                (Ok(summary), None, _) => return Ok(summary),
                (Err(error), _, None) => return Err(error),
                (Err(error), _, Some(_)) if self.stop.is_cancelled() && inherited == 0 => {
                    return Err(error);
                }
                (Err(error), _, Some(_)) if self.stop.is_cancelled() => {
                    return Ok(with_problem(
                        Summary::default(),
                        &format!("{inherited} accepted records are lost: {error}"),
                    ));
                }
                (Err(error), _, Some((_, earlier))) => {
                    tracing::error!(
                        "the config cannot start, so the earlier one is started again: {error}"
                    );
                    // If that is what has just failed, it is tried until it starts: it may be
                    // holding data.
                    self.stop
                        .run_until_cancelled(tokio::time::sleep(RESTART_PAUSE))
                        .await;
                    self.build(earlier.clone())?
                }
            };
        }
    }

    /// Runs one collector to its end. If a reload has ended it, `next` is its successor.
    async fn generation(
        &self,
        Loaded {
            config,
            mut collector,
            ..
        }: Loaded,
        inherits: bool,
        hangups: &mut Signal,
        next: &mut Option<Loaded>,
    ) -> Result<Summary, Failure> {
        let status = collector.status();
        let handover = collector.handover();
        let end = CancellationToken::new();
        collector.settle_state_directory()?;
        let metrics = serve_metrics(&config, &collector).await?;
        let following = AbortOnDropHandle::new(tokio::spawn(progress::follow(
            status.clone(),
            self.run.audience.sees_bar(&config),
        )));
        let report = async |summary: &Summary| {
            // Awaited, so that the bar is gone before the summary comes.
            following.abort();
            let _ = following.await;
            if self.run.audience.wants_summary {
                self.run.audience.tell(summary);
            }
            if self.run.keep_running && !end.is_cancelled() {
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
                    *next = self.reload(&config, &handover).await;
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

    async fn reload(&self, current: &Config, handover: &ReloadHandover) -> Option<Loaded> {
        let load = async || {
            let next = self.build(Config::load(
                &self.run.sources.config,
                &self.run.sources.set,
            )?)?;
            next.collector
                .check_authenticators(&next.config, &freshet::component::built_in())
                .await?;
            handover.appoint(&next.collector)?;
            Ok::<_, Failure>(next)
        };
        let next = load()
            .await
            .inspect_err(|error| {
                tracing::error!("not reloading, and running on as before: {error}")
            })
            .ok()?;
        if next.config.service.logs != current.service.logs {
            tracing::warn!("service::telemetry::logs changes only at a restart");
        }
        tracing::info!("reloading the config");
        Some(next)
    }
}

fn with_problem(mut summary: Summary, problem: &str) -> Summary {
    let mut last = Summary::default();
    last.sections
        .push(Section::new("freshet", "not everything was delivered"));
    last.sections[0].add_problem(problem.to_owned());
    print(&last);
    summary.sections.append(&mut last.sections);
    summary
}

async fn serve_metrics(
    config: &Config,
    collector: &Collector,
) -> Result<Option<AbortOnDropHandle<()>>, Failure> {
    // A replay opens no port unless it is asked to.
    let wanted = config
        .service
        .metrics
        .as_ref()
        .filter(|endpoint| collector.is_live() || !endpoint.is_default);
    let Some(endpoint) = wanted else {
        return Ok(None);
    };
    match freshet_admin::serve_metrics(endpoint, collector.status(), CancellationToken::new()).await
    {
        Ok(serving) => Ok(Some(AbortOnDropHandle::new(tokio::spawn(serving)))),
        // Several agents may share a machine.
        Err(error) if endpoint.is_default => {
            tracing::info!("metrics are not served: {error}");
            Ok(None)
        }
        Err(error) => Err(format!("service::telemetry::metrics: {error}").into()),
    }
}
