//! The `forward` connector: gives everything to each pipeline.

use std::sync::Arc;

use freshet_model::Signal;
use freshet_runtime::{Connector, ConnectorFactory};
use serde::Deserialize;

/// The `forward` connector.
pub const FORWARD: ConnectorFactory = ConnectorFactory::new("forward", &Signal::OTLP, |settings| {
    settings
        .parse::<Forward>()
        .map(|forward| Arc::new(forward) as _)
})
.example("{}");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Forward {}

impl Connector for Forward {}
