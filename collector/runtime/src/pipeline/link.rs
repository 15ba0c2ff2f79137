//! A connector's place between pipelines.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, Signal};

use super::Inlet;
use super::drops::Before;
use crate::export::Shared;
use crate::{Connector, to_each};

/// A connector, and the pipelines that it feeds from one signal.
pub(crate) struct Link {
    pub connector: Arc<dyn Connector>,
    /// Its id and settings.
    pub label: String,
    /// The ids of `targets`, by their signal.
    pub pipelines: Arc<BTreeMap<Signal, Vec<ComponentId>>>,
    pub targets: Vec<Inlet>,
}

/// Gives everything to each pipeline, unread.
struct Onward;

impl Connector for Onward {
    fn reads_records(&self) -> bool {
        false
    }
}

impl Link {
    pub fn new(connector: Arc<dyn Connector>, label: String, targets: Vec<Inlet>) -> Self {
        let mut pipelines: BTreeMap<Signal, Vec<ComponentId>> = BTreeMap::new();
        for target in &targets {
            pipelines
                .entry(target.signal)
                .or_default()
                .push(target.id.clone());
        }
        Self {
            connector,
            label,
            pipelines: pipelines.into(),
            targets,
        }
    }

    /// The way into, or out of, a connector's own pipeline.
    pub fn onward(label: String, targets: Vec<Inlet>) -> Self {
        Self::new(Arc::new(Onward), label, targets)
    }

    /// Whether nothing behind it needs the structs.
    pub(super) fn reads_bytes(&self) -> bool {
        !self.connector.reads_records() && self.targets.iter().all(|target| target.reads_bytes)
    }

    pub(super) async fn pass(&self, mut batch: Batch, shared: &Shared) {
        batch.pass_through(&self.label);
        let signal = batch.signal();
        let stores = |target: &&Inlet| {
            target.signal == signal
                && target
                    .carried_to
                    .iter()
                    .any(|stage| stage.may_store(signal))
        };
        let storing = Vec::from_iter(
            self.targets
                .iter()
                .filter(stores)
                .map(|target| target.id.clone()),
        );
        let connector = self.connector.clone();
        let pipelines = self.pipelines.clone();
        let budget = shared.budget.clone();
        let parts = shared
            .cpu
            .run(move || divide(&*connector, batch, &pipelines, &storing, &budget));
        for (id, part) in parts.await.unwrap_or_default() {
            match self
                .targets
                .iter()
                .find(|target| target.id == id && target.signal == part.signal())
            {
                Some(target) => target.enter(part).await,
                None => part.failed(format!(
                    "a connector sent data to {id}, which does not take it"
                )),
            }
        }
    }
}

/// What each of the `pipelines` gets of `batch`.
fn divide(
    connector: &dyn Connector,
    mut batch: Batch,
    pipelines: &BTreeMap<Signal, Vec<ComponentId>>,
    storing: &[ComponentId],
    budget: &Budget,
) -> Vec<(ComponentId, Batch)> {
    let signal = batch.signal();
    let mut converted = Vec::new();
    for (to, pipelines) in pipelines.iter().filter(|(to, _)| **to != signal) {
        if let Some(data) = connector.convert(batch.data(), *to) {
            let memory = budget.overdraw(data.heap_bytes());
            converted.extend(to_each(batch.derive(data, memory), pipelines));
        }
    }
    let Some(pipelines) = pipelines.get(&signal) else {
        batch.delivered();
        return converted;
    };
    let before = Before::watch(&mut batch);
    let mut parts = connector.route(batch, pipelines, storing);
    if let Some(before) = before {
        before.compare(parts.iter_mut().map(|(_, part)| part), false);
    }
    parts.append(&mut converted);
    parts
}
