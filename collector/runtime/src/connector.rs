//! What a connector supplies.

use freshet_config::ComponentId;
use freshet_model::{Batch, Signal};

/// Takes data from the pipelines that name it as an exporter to those of the same signal that name it as a receiver.
pub trait Connector: Send + Sync {
    /// Checks its settings against the `pipelines` that receive `signal` from it.
    fn check(&self, _signal: Signal, _pipelines: &[ComponentId]) -> Result<(), String> {
        Ok(())
    }

    /// Says which of `pipelines` gets what. Runs on the CPU pool.
    ///
    /// Records that it picks out for none of those that are `storing` must be noted as dropped.
    /// Different parts of a batch that go to one pipeline must have passed through different labels.
    fn route(
        &self,
        batch: Batch,
        pipelines: &[ComponentId],
        storing: &[ComponentId],
    ) -> Vec<(ComponentId, Batch)>;
}
