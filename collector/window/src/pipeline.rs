//! Handlers in sequence.

use arrow_array::RecordBatch;

use crate::passed_over::PassedOver;
use crate::{Flush, HandlerError, RecordBatchHandler, snapshot};

const KIND: &str = "pipeline";
const VERSION: u32 = 1;

/// Gives each handler what the one before it returns.
#[derive(Default)]
pub struct Pipeline {
    stages: Vec<Box<dyn RecordBatchHandler>>,
}

#[derive(prost::Message)]
struct Saved {
    #[prost(bytes = "vec", repeated, tag = "1")]
    stages: Vec<Vec<u8>>,
}

impl Pipeline {
    /// A pipeline that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a handler at the end.
    pub fn then(mut self, handler: impl RecordBatchHandler + 'static) -> Self {
        self.stages.push(Box::new(handler));
        self
    }

    fn save(&self) -> Result<Saved, HandlerError> {
        Ok(Saved {
            stages: self
                .stages
                .iter()
                .map(|stage| stage.snapshot())
                .collect::<Result<_, _>>()?,
        })
    }

    fn load(&mut self, saved: &Saved) -> Result<(), HandlerError> {
        self.stages
            .iter_mut()
            .zip(&saved.stages)
            .try_for_each(|(stage, bytes)| stage.restore(bytes))
    }
}

impl RecordBatchHandler for Pipeline {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        self.stages
            .iter_mut()
            .try_fold(batches, |batches, stage| stage.handle(batches))
    }

    fn flush(&mut self, reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        self.stages
            .iter_mut()
            .try_fold(Vec::new(), |released, stage| {
                let mut out = if released.is_empty() {
                    released
                } else {
                    stage.handle(released)?
                };
                out.extend(stage.flush(reason)?);
                Ok(out)
            })
    }

    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        Ok(snapshot::seal(KIND, VERSION, &self.save()?))
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), HandlerError> {
        let saved: Saved = snapshot::open(KIND, VERSION, bytes)?;
        let found = saved.stages.len();
        let wanted = self.stages.len();
        if found != wanted {
            return Err(HandlerError::new(format!(
                "the snapshot is of {found} handlers, but there are {wanted}"
            )));
        }
        let before = self.save()?;
        self.load(&saved)
            .or_else(|error| self.load(&before).and(Err(error)))
    }

    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        let mut passed_over = PassedOver::default();
        passed_over.add(self.stages.iter().flat_map(|stage| stage.passed_over()));
        passed_over.list()
    }
}
