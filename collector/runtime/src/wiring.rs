//! Which pipeline feeds which, through the connectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::{ComponentId, Config, ConfigError, Pipeline as Wiring};
use freshet_model::Signal;

use crate::Connector;
use crate::pipeline::{Inlet, Link};

pub(crate) struct Connections<'a> {
    pub config: &'a Config,
    pub connectors: &'a BTreeMap<ComponentId, Arc<dyn Connector>>,
}

impl<'a> Connections<'a> {
    fn joins(&self, connector: &ComponentId, upstream: &Wiring, downstream: &Wiring) -> bool {
        upstream.exporters.contains(connector)
            && downstream.receivers.contains(connector)
            && self
                .connectors
                .get(connector)
                .is_some_and(|found| found.connects(upstream.signal, downstream.signal))
    }

    fn feeds(&self, upstream: &Wiring, downstream: &Wiring) -> bool {
        upstream
            .exporters
            .iter()
            .any(|connector| self.joins(connector, upstream, downstream))
    }

    /// Every pipeline, after those that it feeds. Loading a config has refused cycles.
    pub fn downstream_first(&self) -> Vec<(&'a ComponentId, &'a Wiring)> {
        let all = Vec::from_iter(&self.config.service.pipelines);
        let count_fed = |from| all.iter().filter(|(_, to)| self.feeds(from, to)).count();
        // For each pipeline, how many of those that it feeds are not in the order yet.
        let mut unplaced = Vec::from_iter(all.iter().map(|(_, from)| count_fed(from)));
        let ends = all.iter().zip(&unplaced).filter(|(_, count)| **count == 0);
        let mut order = Vec::from_iter(ends.map(|(entry, _)| *entry));
        let mut next = 0;
        while let Some(&(_, placed)) = order.get(next) {
            for (entry, count) in all.iter().zip(&mut unplaced) {
                if self.feeds(entry.1, placed) {
                    *count -= 1;
                    order.extend((*count == 0).then_some(*entry));
                }
            }
            next += 1;
        }
        order
    }

    /// How many receivers and other pipelines send to a pipeline.
    pub fn count_inputs(&self, id: &ComponentId, wiring: &Wiring) -> Result<usize, ConfigError> {
        let mut inputs = 0;
        for receiver in &wiring.receivers {
            let pipelines = self.config.service.pipelines.values();
            inputs += match pipelines
                .filter(|other| self.joins(receiver, other, wiring))
                .count()
            {
                _ if !self.connectors.contains_key(receiver) => 1,
                0 => {
                    let why = format!(
                        "{receiver} is a receiver here, but not used in any supported exporter \
                         pipeline"
                    );
                    return Err(ConfigError::new(format!("service::pipelines::{id}"), why));
                }
                senders => senders,
            };
        }
        Ok(inputs)
    }

    /// The links from a pipeline to those of the `built` ones that it feeds.
    pub fn links(&self, from: &Wiring, built: &[Inlet]) -> Result<Vec<Link>, ConfigError> {
        let mut links = Vec::new();
        for (id, connector) in self
            .connectors
            .iter()
            .filter(|(id, _)| from.exporters.contains(id))
        {
            let receives =
                |inlet: &&Inlet| self.joins(id, from, &self.config.service.pipelines[&inlet.id]);
            let targets = Vec::from_iter(built.iter().filter(receives).cloned());
            let settings = &self.config.connectors[id];
            if targets.is_empty() {
                let why = format!(
                    "takes {}, but is not used in any supported receiver pipeline",
                    from.signal
                );
                return Err(settings.error("", why));
            }
            let mut pipelines: BTreeMap<Signal, Vec<ComponentId>> = BTreeMap::new();
            for target in &targets {
                pipelines
                    .entry(target.signal)
                    .or_default()
                    .push(target.id.clone());
            }
            if let Some(unchanged) = pipelines.get(&from.signal) {
                connector
                    .check(from.signal, unchanged)
                    .map_err(|why| settings.error("", why))?;
            }
            let label = format!("connector {id} {}", settings.canonical());
            links.push(Link {
                connector: connector.clone(),
                label,
                pipelines: pipelines.into(),
                targets,
            });
        }
        Ok(links)
    }
}
