//! The contract of what stands between a receiver and an exporter.

use freshet_config::Settings;
use freshet_model::{Outcome, Settlement, Signal};

use super::probe::{Probe, Scenario};
use super::rig::{Finding, Rig, declare, fill, patiently, require};
use super::samples;
use crate::{ConnectorFactory, ExtensionFactory, ProcessorFactory, Registry, Summary};

const BATCHES: usize = 3;
const RECORDS_PER_BATCH: usize = 4;

/// A graph from the feed to the probe, with the component under test in it.
struct Passage<'a> {
    registry: &'a Registry,
    signal: Signal,
    declaration: String,
    service: String,
    /// What comes out is made from what went in, so the two cannot be compared record by record.
    remakes_records: bool,
}

/// A batch that was pushed, and what its source heard.
struct Pushed {
    markers: Vec<String>,
    settlement: Settlement,
}

pub(super) async fn check_processor(
    registry: &Registry,
    factory: &ProcessorFactory,
    example: &str,
) -> Result<(), Finding> {
    let name = factory.name;
    for &signal in factory.signals {
        let directory = tempfile::tempdir()?;
        let settings = fill(example, signal, directory.path());
        let mut processor = (factory.build)(Settings::from_yaml(name, &settings)?)?;
        let passage = Passage {
            registry,
            signal,
            declaration: declare("processors", name, &settings),
            service: format!(
                "pipelines: {{{signal}: {{receivers: [feed], processors: [{name}], exporters: \
                 [probe]}}}}"
            ),
            remakes_records: processor.state().is_some(),
        };
        passage.check().await?;
    }
    Ok(())
}

pub(super) async fn check_connector(
    registry: &Registry,
    factory: &ConnectorFactory,
    example: &str,
) -> Result<(), Finding> {
    let name = factory.name;
    let mut is_connected = false;
    for &to in factory.signals {
        let directory = tempfile::tempdir()?;
        let settings = fill(example, to, directory.path());
        let connector = (factory.build)(Settings::from_yaml(name, &settings)?)?;
        for &from in factory
            .signals
            .iter()
            .filter(|from| connector.connects(**from, to))
        {
            is_connected = true;
            let passage = Passage {
                registry,
                signal: from,
                declaration: declare("connectors", name, &settings),
                service: format!(
                    "pipelines: {{{from}/in: {{receivers: [feed], exporters: [{name}]}}, \
                     {to}/out: {{receivers: [{name}], exporters: [probe]}}}}"
                ),
                remakes_records: from != to || connector.processor(from).is_some(),
            };
            passage.check().await?;
        }
    }
    require(is_connected, "it connects no signals")
}

/// An extension handles no data, but it must start, and let the collector end whatever happens.
pub(super) async fn check_extension(
    registry: &Registry,
    factory: &ExtensionFactory,
    example: &str,
) -> Result<(), Finding> {
    let name = factory.name;
    let directory = tempfile::tempdir()?;
    let passage = Passage {
        registry,
        signal: Signal::Logs,
        declaration: declare(
            "extensions",
            name,
            &fill(example, Signal::Logs, directory.path()),
        ),
        service: format!(
            "extensions: [{name}], pipelines: {{logs: {{receivers: [feed], exporters: [probe]}}}}"
        ),
        remakes_records: false,
    };
    passage.check().await
}

impl Passage<'_> {
    async fn check(&self) -> Result<(), Finding> {
        for scenario in Scenario::ALL {
            for (kind, is_replayed) in [("live", false), ("replayed", true)] {
                let checked = self.check_scenario(scenario, is_replayed).await;
                checked.map_err(|finding| {
                    finding.during(format!("{scenario:?} of {kind} {}", self.signal))
                })?;
            }
        }
        Ok(())
    }

    async fn check_scenario(&self, scenario: Scenario, is_replayed: bool) -> Result<(), Finding> {
        let probe = Probe::new(scenario);
        let (pushed, summary) = self.run(scenario, is_replayed, &probe).await?;
        let arrived = probe.offered.borrow().records;
        let is_delivered = |batch: &Pushed| batch.settlement.outcome == Outcome::Delivered;
        if scenario == Scenario::Delivery {
            require(arrived > 0, "nothing came out, even at the shutdown")?;
            if let Some(batch) = pushed.iter().find(|batch| !is_delivered(batch)) {
                return Err(
                    format!("a batch was not delivered: {}", batch.settlement.reason).into(),
                );
            }
            let is_noted = |batch: &Pushed| {
                batch.settlement.dropped || !batch.settlement.dropped_records.is_empty()
            };
            let has_dropped =
                is_replayed && !self.remakes_records && arrived < BATCHES * RECORDS_PER_BATCH;
            require(
                !has_dropped || pushed.iter().any(is_noted),
                "records were dropped without a note",
            )?;
            return require(
                summary.is_complete(),
                format!("the summary is not complete: {summary}"),
            );
        }
        if self.remakes_records {
            let looks_well = summary.is_complete() && pushed.iter().all(is_delivered);
            return require(
                arrived == 0 || !looks_well,
                "its output was lost, and nobody was told",
            );
        }
        let was_lost = |batch: &&Pushed| batch.markers.iter().any(|marker| probe.has_seen(marker));
        require(
            !pushed.iter().filter(was_lost).any(is_delivered),
            "records that were not stored count as delivered",
        )
    }

    async fn run(
        &self,
        scenario: Scenario,
        is_replayed: bool,
        probe: &Probe,
    ) -> Result<(Vec<Pushed>, Summary), Finding> {
        let wiring = format!(
            "{{receivers: {{feed: {{}}}}, service: {{{}}}}}",
            self.service
        );
        let rig = Rig::start(
            self.registry,
            &[&self.declaration, &wiring, scenario.settings()],
            Some(probe),
        )
        .await?;
        let mut pending = Vec::new();
        for _ in 0..BATCHES {
            let markers =
                Vec::from_iter(std::iter::repeat_with(samples::marker).take(RECORDS_PER_BATCH));
            let data = samples::records(self.signal, &markers);
            pending.push((
                markers,
                rig.push(data, is_replayed.then(samples::origin)).await?,
            ));
        }
        if scenario == Scenario::Cancellation {
            rig.stop();
        }
        let summary = rig.finish().await?;
        let mut pushed = Vec::new();
        for (markers, settlement) in pending {
            pushed.push(Pushed {
                markers,
                settlement: patiently("a receipt", settlement.wait()).await?,
            });
        }
        Ok((pushed, summary))
    }
}
