//! The contract of an exporter: whatever it calls delivered is at its destination.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use freshet_config::Settings;
use freshet_model::{Outcome, Settlement, Signal};

use super::relay::{Network, Relay};
use super::rig::{Finding, Rig, declare, fill, patiently, require};
use super::samples;
use crate::{ExporterFactory, Registry, Usage};

const NO_RETRY: &str = "{timeout: 1s, retry_on_failure: {enabled: false}}";
/// Long enough for an exporter to run into an outage.
const OUTAGE: Duration = Duration::from_millis(300);

type Reader = Arc<dyn Fn(&Path) -> String + Send + Sync>;

/// Where an exporter under test writes.
#[must_use]
pub struct Backend {
    settings: String,
    server: Option<SocketAddr>,
    read: Option<Reader>,
}

impl Backend {
    /// The exporter's settings, in YAML.
    pub fn new(settings: impl ToString) -> Self {
        Self {
            settings: settings.to_string(),
            server: None,
            read: None,
        }
    }

    /// Names its server, so that the suite can cut the connection. The settings call it `$address`.
    pub fn server(self, address: SocketAddr) -> Self {
        Self {
            server: Some(address),
            ..self
        }
    }

    /// Says how to read all that is stored, as text in any layout. `read` is given `$directory`,
    /// and may block.
    ///
    /// Only an exporter that names no [destination](crate::Sink::destination) can do without.
    pub fn read_with(self, read: impl Fn(&Path) -> String + Send + Sync + 'static) -> Self {
        Self {
            read: Some(Arc::new(read)),
            ..self
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scenario {
    Delivery,
    /// Live data, and a stop straight after it.
    Shutdown,
    /// A record between two good ones has a time that few destinations can hold.
    Rejection,
    Failure,
    FailureFromTheStart,
    Recovery,
    Timeout,
    /// The destination works, but every send is given up at once.
    Impatience,
    Cancellation,
}

impl Scenario {
    const LOCAL: [Self; 4] = [
        Self::Delivery,
        Self::Shutdown,
        Self::Rejection,
        Self::Impatience,
    ];
    const OVER_A_NETWORK: [Self; 5] = [
        Self::Failure,
        Self::FailureFromTheStart,
        Self::Recovery,
        Self::Timeout,
        Self::Cancellation,
    ];

    fn settings(self) -> &'static str {
        match self {
            Self::Delivery | Self::Shutdown | Self::Rejection | Self::Cancellation => {
                "{timeout: 1m}"
            }
            Self::Failure | Self::FailureFromTheStart | Self::Timeout => NO_RETRY,
            Self::Recovery => {
                "{timeout: 1m, retry_on_failure: {initial_interval: 50ms, max_interval: 1s}}"
            }
            Self::Impatience => "{timeout: 1ms, retry_on_failure: {enabled: false}}",
        }
    }

    fn network(self) -> Network {
        match self {
            Self::Failure | Self::FailureFromTheStart | Self::Recovery => Network::Down,
            Self::Timeout | Self::Cancellation => Network::Silent,
            _ => Network::Up,
        }
    }

    fn must_deliver(self) -> bool {
        matches!(self, Self::Delivery | Self::Shutdown | Self::Recovery)
    }
}

struct Subject<'a> {
    registry: &'a Registry,
    name: &'static str,
    signal: Signal,
    settings: String,
    relay: Option<Relay>,
}

pub(super) async fn check(
    registry: &Registry,
    factory: &ExporterFactory,
    backend: &Backend,
) -> Result<(), Finding> {
    let signal = *factory.signals.first().ok_or("it handles no signal")?;
    let directory = tempfile::tempdir()?;
    let mut settings = fill(&backend.settings, signal, directory.path());
    let mut scenarios = Vec::from(Scenario::LOCAL);
    let mut relay = None;
    if let Some(server) = backend.server {
        let address = relay.insert(Relay::to(server).await?).address;
        settings = settings.replace("$address", &address.to_string());
        scenarios.extend(Scenario::OVER_A_NETWORK);
    }
    if backend.read.is_none() {
        require(
            !names_destination(factory, &settings, signal).await?,
            "it stores data, so its Backend must read it",
        )?;
    }
    let subject = Subject {
        registry,
        name: factory.name,
        signal,
        settings,
        relay,
    };
    for scenario in scenarios {
        let during = |finding: Finding| finding.during(format!("{scenario:?}"));
        let delivered = subject.run(scenario).await.map_err(during)?;
        let Some(read) = backend.read.clone().filter(|_| !delivered.is_empty()) else {
            continue;
        };
        let path = directory.path().to_owned();
        let stored = tokio::task::spawn_blocking(move || read(&path)).await?;
        let has_all = delivered.iter().all(|marker| stored.contains(marker));
        require(
            has_all,
            "a record that it called delivered is not at the destination",
        )
        .map_err(during)?;
    }
    Ok(())
}

async fn names_destination(
    factory: &ExporterFactory,
    settings: &str,
    signal: Signal,
) -> Result<bool, Finding> {
    let exporter = (factory.build)(Settings::from_yaml(factory.name, settings)?)?;
    let usage = Usage {
        signals: vec![signal],
        ..Usage::default()
    };
    let sink = exporter
        .open_any(&usage)
        .await
        .map_err(|error| error.to_string())?;
    let destination = sink.destination(signal);
    sink.shutdown().await;
    Ok(destination.is_some())
}

impl Subject<'_> {
    /// Returns the markers of the records that count as delivered.
    async fn run(&self, scenario: Scenario) -> Result<Vec<String>, Finding> {
        let starts_well = scenario != Scenario::FailureFromTheStart;
        self.set(if starts_well {
            Network::Up
        } else {
            Network::Down
        });
        let rig = self.start(scenario).await?;
        if starts_well && scenario.network() != Network::Up {
            // This opens the connection that is then cut.
            let first = samples::records(self.signal, &[samples::marker()]);
            patiently(
                "a receipt",
                rig.push(first, Some(samples::origin())).await?.wait(),
            )
            .await?;
            self.set(scenario.network());
        }

        let mut markers = Vec::from_iter(std::iter::repeat_with(samples::marker).take(3));
        let mut data = samples::records(self.signal, &markers[..1]);
        data.append(match scenario {
            Scenario::Rejection => samples::record(self.signal, &markers[1], u64::MAX),
            _ => samples::records(self.signal, &markers[1..2]),
        });
        data.append(samples::records(self.signal, &markers[2..]));
        let pending = rig
            .push(data, (scenario != Scenario::Shutdown).then(samples::origin))
            .await?;
        match scenario {
            Scenario::Shutdown | Scenario::Cancellation => rig.stop(),
            Scenario::Recovery => {
                tokio::time::sleep(OUTAGE).await;
                self.set(Network::Up);
            }
            _ => {}
        }
        rig.finish().await?;

        let Settlement {
            outcome,
            reason,
            rejected_records,
            ..
        } = patiently("a receipt", pending.wait()).await?;
        match outcome {
            Outcome::Delivered => {}
            Outcome::Rejected if scenario == Scenario::Rejection => {
                require(
                    rejected_records == [1],
                    format!("one bad record cost others: {reason}"),
                )?;
                markers.remove(1);
            }
            Outcome::Rejected => return Err(format!("good records were rejected: {reason}").into()),
            Outcome::Failed if scenario.must_deliver() || scenario == Scenario::Rejection => {
                return Err(format!("it failed: {reason}").into());
            }
            Outcome::Failed => markers.clear(),
        }
        Ok(markers)
    }

    async fn start(&self, scenario: Scenario) -> Result<Rig, Finding> {
        let Self { name, signal, .. } = self;
        let drain_timeout = if scenario == Scenario::Cancellation {
            "200ms"
        } else {
            "1m"
        };
        let wiring = format!(
            "{{receivers: {{feed: {{}}}}, service: {{drain_timeout: {drain_timeout}, \
             pipelines: {{{signal}: {{receivers: [feed], exporters: [{name}]}}}}}}}}"
        );
        let own = declare("exporters", name, &self.settings);
        let shared = declare("exporters", name, scenario.settings());
        Rig::start(self.registry, &[&own, &shared, &wiring], None).await
    }

    fn set(&self, network: Network) {
        if let Some(relay) = &self.relay {
            relay.set(network);
        }
    }
}
