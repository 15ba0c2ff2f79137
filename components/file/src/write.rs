//! A request that is one blocking write.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_runtime::{ExportError, Progress, Report, Request};
use tokio::task::{JoinHandle, spawn_blocking};

/// Somewhere that takes bytes, and may block.
pub(crate) trait Destination: Send + Sync + 'static {
    fn write(&self, bytes: &[u8]) -> Result<(), ExportError>;
}

pub(crate) struct Write {
    destination: Arc<dyn Destination>,
    bytes: Arc<Vec<u8>>,
    /// A timeout cannot stop a write. The next attempt waits for the same one, so that nothing is written twice.
    running: Option<JoinHandle<Result<(), ExportError>>>,
}

impl Write {
    pub fn request(destination: Arc<dyn Destination>, bytes: Vec<u8>) -> Box<dyn Request> {
        Box::new(Self { destination, bytes: Arc::new(bytes), running: None })
    }
}

#[async_trait]
impl Request for Write {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        let running = self.running.get_or_insert_with(|| {
            let (destination, bytes) = (self.destination.clone(), self.bytes.clone());
            spawn_blocking(move || destination.write(&bytes))
        });
        let outcome = running.await;
        self.running = None;
        outcome.map_err(|error| ExportError::Fatal(error.to_string()))??;
        Ok(Progress::Done(Report::default()))
    }

    fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

/// A full or failing disk may recover. A reader that has gone will not come back.
pub(crate) fn write_error(target: impl std::fmt::Display, error: &io::Error) -> ExportError {
    let message = format!("cannot write to {target}: {error}");
    match error.kind() {
        io::ErrorKind::BrokenPipe => ExportError::Fatal(message),
        _ => ExportError::Retryable(message),
    }
}
