//! The contract of a receiver: what it has taken is delivered, in this run or the next, or else
//! kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_config::Settings;
use freshet_model::Signal;
use tokio::task::{JoinHandle, spawn_blocking};

use super::probe::{Probe, Scenario};
use super::rig::{Finding, Rig, declare, fill, patiently, require};
use super::samples;
use crate::{ReceiverFactory, Registry, Summary};

type Sender = Arc<dyn Fn(&Path, &str) -> bool + Send + Sync>;

/// Where a receiver under test gets its data.
#[must_use]
pub struct Source {
    settings: String,
    send: Sender,
    error_log: Option<PathBuf>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Messages,
    Readings,
    Silent,
}

impl Source {
    /// The receiver's settings in YAML, and how to give it one record.
    ///
    /// `send` gets `$directory` and a word that the record must hold, and may block. It says
    /// whether the source was told yes, or has no way to hear no. A replay is started after it, and
    /// any other receiver before it.
    pub fn new(
        settings: impl ToString,
        send: impl Fn(&Path, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            settings: settings.to_string(),
            send: Arc::new(send),
            error_log: None,
            kind: Kind::Messages,
        }
    }

    /// For a receiver that never gives any data. It must only start and stop.
    pub fn silent(settings: impl ToString) -> Self {
        Self {
            kind: Kind::Silent,
            ..Self::new(settings, |_, _| true)
        }
    }

    /// Says that the source holds a present state, which the receiver rightly reads again and again.
    pub fn of_readings(self) -> Self {
        Self {
            kind: Kind::Readings,
            ..self
        }
    }

    /// Names the file in `$directory` where the receiver itself keeps what was not stored.
    pub fn error_log(self, file: impl Into<PathBuf>) -> Self {
        Self {
            error_log: Some(file.into()),
            ..self
        }
    }
}

/// One scenario's runs, which share a state directory.
struct Runs<'a> {
    registry: &'a Registry,
    source: &'a Source,
    directory: &'a Path,
    declaration: String,
    wiring: String,
    is_replay: bool,
}

pub(super) async fn check(
    registry: &Registry,
    factory: &ReceiverFactory,
    source: &Source,
) -> Result<(), Finding> {
    let name = factory.name;
    let signal: Signal = *factory.signals.first().ok_or("it handles no signal")?;
    for scenario in Scenario::ALL {
        let directory = tempfile::tempdir()?;
        let settings = fill(&source.settings, signal, directory.path());
        let state = directory.path().join("state");
        let runs = Runs {
            registry,
            source,
            directory: directory.path(),
            declaration: declare("receivers", name, &settings),
            wiring: format!(
                "service: {{state_directory: {state:?}, pipelines: {{{signal}: {{receivers: \
                 [{name}], exporters: [probe]}}}}}}"
            ),
            is_replay: (factory.build)(Settings::from_yaml(name, &settings)?)?.is_replay(),
        };
        runs.check(scenario)
            .await
            .map_err(|finding| finding.during(format!("{scenario:?}")))?;
    }
    Ok(())
}

impl Runs<'_> {
    async fn check(&self, scenario: Scenario) -> Result<(), Finding> {
        if self.source.kind == Kind::Silent {
            let rig = self.start(scenario, &Probe::new(scenario)).await?;
            rig.stop();
            return require(
                rig.finish().await?.is_complete(),
                "the summary is not complete",
            );
        }
        let marker = samples::marker();
        let (was_taken, summary) = self.first_run(scenario, &marker).await?;
        if scenario == Scenario::Delivery {
            require(was_taken, "the source was not told yes")?;
            require(
                summary.is_complete(),
                format!("the summary is not complete: {summary}"),
            )?;
            return require(
                self.is_replay
                    || self.source.kind == Kind::Readings
                    || !self.repeats(&marker).await?,
                "it came again after a clean restart",
            );
        }
        if self.is_replay {
            return require(!summary.is_complete(), "the replay is called complete");
        }
        let log = self
            .source
            .error_log
            .as_ref()
            .map(|file| std::fs::read_to_string(self.directory.join(file)));
        let is_logged = log.is_some_and(|text| text.is_ok_and(|text| text.contains(&marker)));
        let is_dead_letter = summary.to_string().contains("kept as dead letters");
        if !was_taken || is_logged || is_dead_letter {
            return Ok(());
        }
        let probe = Probe::new(Scenario::Delivery);
        let rig = self.start(Scenario::Delivery, &probe).await?;
        patiently(
            "the next run to deliver what was taken",
            probe.wait_for(&marker),
        )
        .await?;
        rig.stop();
        rig.finish().await.map(drop)
    }

    /// Says whether the source was told yes.
    async fn first_run(
        &self,
        scenario: Scenario,
        marker: &str,
    ) -> Result<(bool, Summary), Finding> {
        if self.is_replay {
            self.send(marker).await?;
        }
        let probe = Probe::new(scenario);
        let rig = self.start(scenario, &probe).await?;
        let sending = (!self.is_replay).then(|| self.send(marker));
        patiently("the record", probe.wait_for(marker)).await?;
        if !self.is_replay || scenario == Scenario::Cancellation {
            rig.stop();
        }
        let summary = rig.finish().await?;
        let was_taken = match sending {
            Some(sending) => patiently("the source's answer", sending).await??,
            None => true,
        };
        Ok((was_taken, summary))
    }

    /// Whether another run sends `marker` before a new record.
    async fn repeats(&self, marker: &str) -> Result<bool, Finding> {
        let probe = Probe::new(Scenario::Delivery);
        let rig = self.start(Scenario::Delivery, &probe).await?;
        let next = samples::marker();
        patiently("the source's answer", self.send(&next)).await??;
        patiently("a record after a restart", probe.wait_for(&next)).await?;
        rig.stop();
        rig.finish().await?;
        Ok(probe.has_seen(marker))
    }

    async fn start(&self, scenario: Scenario, probe: &Probe) -> Result<Rig, Finding> {
        Rig::start(
            self.registry,
            &[&self.declaration, &self.wiring, scenario.settings()],
            Some(probe),
        )
        .await
    }

    fn send(&self, marker: &str) -> JoinHandle<bool> {
        let send = self.source.send.clone();
        let directory = self.directory.to_owned();
        let marker = marker.to_owned();
        spawn_blocking(move || send(&directory, &marker))
    }
}
