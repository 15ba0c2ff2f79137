//! Why an object could not be read.

use crate::store::StoreError;

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("{0}")]
    Store(#[from] StoreError),
    /// This version of the object will never be read.
    #[error("{0}")]
    Content(String),
}
