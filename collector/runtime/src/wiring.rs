//! Which pipeline feeds which, through the connectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::{ComponentId, Config, ConfigError, Pipeline as Wiring};
use freshet_model::Signal;

use crate::pipeline::{Inlet, Link, Pipeline, Step};
use crate::{Connector, Status};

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

    /// The links from a pipeline to those that it feeds, which are `built`. The pipelines of its
    /// stateful connectors are added to those.
    pub fn links(
        &self,
        from: &Wiring,
        built: &mut Built,
        status: &Status,
    ) -> Result<Vec<Link>, ConfigError> {
        let mut links = Vec::new();
        for (id, connector) in self
            .connectors
            .iter()
            .filter(|(id, _)| from.exporters.contains(id))
        {
            let receives = |inlet: &&Inlet| {
                let wiring = self.config.service.pipelines.get(&inlet.id);
                wiring.is_some_and(|wiring| self.joins(id, from, wiring))
            };
            let targets = Vec::from_iter(built.inlets.iter().filter(receives).cloned());
            let settings = &self.config.connectors[id];
            if targets.is_empty() {
                let why = format!(
                    "takes {}, but is not used in any supported receiver pipeline",
                    from.signal
                );
                return Err(settings.error("", why));
            }
            let label = format!("connector {id} {}", settings.canonical());
            if let Some(processor) = connector.processor(from.signal) {
                let own_id = format!("{id}/{}", from.signal).parse()?;
                let inlet = built.inlet(&own_id).unwrap_or_else(|| {
                    let step = Step::new(
                        "connector",
                        id,
                        processor,
                        settings.canonical(),
                        from.signal,
                        status,
                    );
                    let inputs = self.count_senders(id, from.signal);
                    let onward = vec![Link::onward(label.clone(), targets)];
                    let (inlet, mut pipeline) =
                        Pipeline::new(&own_id, from.signal, inputs, vec![step], Vec::new(), onward);
                    pipeline.output_signal = Some(Signal::Metrics);
                    built.add((inlet.clone(), pipeline));
                    inlet
                });
                links.push(Link::onward(label, vec![inlet]));
                continue;
            }
            let link = Link::new(connector.clone(), label, targets);
            if let Some(unchanged) = link.pipelines.get(&from.signal) {
                connector
                    .check(from.signal, unchanged)
                    .map_err(|why| settings.error("", why))?;
            }
            links.push(link);
        }
        Ok(links)
    }

    fn count_senders(&self, connector: &ComponentId, signal: Signal) -> usize {
        let sends =
            |wiring: &&Wiring| wiring.signal == signal && wiring.exporters.contains(connector);
        self.config.service.pipelines.values().filter(sends).count()
    }
}

/// Pipelines, each after those that it feeds.
#[derive(Default)]
pub(crate) struct Built {
    pub inlets: Vec<Inlet>,
    pub pipelines: Vec<Pipeline>,
}

impl Built {
    pub fn add(&mut self, (inlet, pipeline): (Inlet, Pipeline)) {
        self.inlets.push(inlet);
        self.pipelines.push(pipeline);
    }

    fn inlet(&self, id: &ComponentId) -> Option<Inlet> {
        self.inlets.iter().find(|inlet| inlet.id == *id).cloned()
    }
}
