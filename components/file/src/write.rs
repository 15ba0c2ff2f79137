//! Sends that are one blocking write.

use std::io;

use freshet_runtime::{Capabilities, ExportError, Stored};
use tokio::task::spawn_blocking;

/// A timeout cannot stop a write, and no record is ever refused.
pub(crate) fn capabilities() -> Capabilities {
    let mut capabilities = Capabilities::default();
    capabilities.uncancellable = true;
    capabilities.frees_data = true;
    capabilities
}

pub(crate) async fn in_background(
    write: impl FnOnce() -> Result<(), ExportError> + Send + 'static,
) -> Result<Stored, ExportError> {
    spawn_blocking(write).await.map_err(ExportError::fatal)??;
    Ok(Stored::default())
}

/// A full or failing disk may recover. A reader that has gone will not come back.
pub(crate) fn write_error(target: impl std::fmt::Display, error: &io::Error) -> ExportError {
    let message = format!("cannot write to {target}: {error}");
    match error.kind() {
        io::ErrorKind::BrokenPipe => ExportError::Fatal(message),
        _ => ExportError::Unavailable(message),
    }
}
