//! The server, as Kapacitor sees it.
#![allow(clippy::unwrap_used)]

mod built_in;
mod connection;
mod host;
mod wire;

use arrow_array::RecordBatch;
use freshet_kapacitor::Udf;
use freshet_window::{HandlerError, RecordBatchHandler};

struct Calling<F>(F);

impl<F: FnMut(Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> + Send> RecordBatchHandler
    for Calling<F>
{
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        self.0(batches)
    }
}

fn mirror() -> Udf {
    Udf::stream("mirror", |_| Ok(Calling(Ok)))
}

fn batch_mirror() -> Udf {
    Udf::batch("mirror", |_| Ok(Calling(Ok))).provides_batches()
}
