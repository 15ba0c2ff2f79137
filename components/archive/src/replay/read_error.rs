//! Why an object could not be read.

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("{0}")]
    Store(StoreError),
    /// This version of the object will never be read.
    #[error("{0}")]
    Content(String),
}
