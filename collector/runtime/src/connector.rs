//! What a connector supplies.

use freshet_config::{ComponentId, InvalidValue};
use freshet_model::{Batch, Data, Signal};

use crate::Processor;

/// Takes data from the pipelines that name it as an exporter to those that name it as a receiver.
///
/// By default it gives everything to each pipeline of the same signal. Its methods run on the CPU
/// pool.
pub trait Connector: Send + Sync {
    /// Whether a pipeline of `from` feeds one of `to`.
    fn connects(&self, from: Signal, to: Signal) -> bool {
        from == to
    }

    /// What `data` becomes for the pipelines of another signal. That does not count as storing it.
    fn convert(&self, _data: &Data, _to: Signal) -> Option<Data> {
        None
    }

    /// For a connector that remembers earlier batches: the processor that takes all its input of
    /// one signal. What that pushes must be [metrics](Signal::Metrics), and goes to each pipeline.
    /// It takes the place of [`Self::convert`] and [`Self::route`].
    fn processor(&self, _from: Signal) -> Option<Box<dyn Processor>> {
        None
    }

    /// Whether it looks at the records as structs.
    fn reads_records(&self) -> bool {
        true
    }

    /// Checks its settings against the `pipelines` that receive `signal` from it unchanged.
    fn check(&self, _signal: Signal, _pipelines: &[ComponentId]) -> Result<(), InvalidValue> {
        Ok(())
    }

    /// Says which of the `pipelines` of the batch's own signal gets what.
    ///
    /// Records that it picks out for none of those that are `storing` should be
    /// [noted](Batch::note_dropped_records). Different parts of a batch that go to one pipeline
    /// must have [passed through](Batch::pass_through) different labels.
    fn route(
        &self,
        batch: Batch,
        pipelines: &[ComponentId],
        _storing: &[ComponentId],
    ) -> Vec<(ComponentId, Batch)> {
        to_each(batch, pipelines)
    }
}

/// All of `batch` for each of the `pipelines`.
pub fn to_each(batch: Batch, pipelines: &[ComponentId]) -> Vec<(ComponentId, Batch)> {
    let copies = pipelines
        .iter()
        .map(|pipeline| (pipeline.clone(), batch.fork()))
        .collect();
    batch.delivered();
    copies
}
