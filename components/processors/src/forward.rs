//! The `forward` connector: gives everything to each pipeline.

use std::sync::Arc;

use freshet_config::ComponentId;
use freshet_model::{Batch, Signal};
use freshet_runtime::{Connector, ConnectorFactory};
use serde::Deserialize;

/// The `forward` connector.
pub const FORWARD: ConnectorFactory = ConnectorFactory {
    name: "forward",
    signals: &Signal::OTLP,
    build: |settings| settings.parse::<Forward>().map(|forward| Arc::new(forward) as _),
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Forward {}

impl Connector for Forward {
    fn route(&self, batch: Batch, pipelines: &[ComponentId], _: &[ComponentId]) -> Vec<(ComponentId, Batch)> {
        to_each(batch, pipelines)
    }
}

pub(crate) fn to_each(batch: Batch, pipelines: &[ComponentId]) -> Vec<(ComponentId, Batch)> {
    let copies = pipelines.iter().map(|pipeline| (pipeline.clone(), batch.fork())).collect();
    batch.into_parts().1.delivered();
    copies
}
