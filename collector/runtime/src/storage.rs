//! Durable key-value storage, as extensions offer it to other components.

use std::sync::Arc;

use async_trait::async_trait;

/// An extension that keeps state across restarts.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The value of `key`.
    async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StorageError>;

    /// Every entry whose key starts with `prefix`, in key order.
    async fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>, StorageError>;

    /// Applies all of `changes` in order, or none. When this returns they survive a power cut.
    async fn commit(&self, changes: Vec<Change>) -> Result<(), StorageError>;
}

/// One part of a commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// Sets a key to a value.
    Put(Vec<u8>, Vec<u8>),
    /// Removes a key.
    Delete(Vec<u8>),
    /// Removes every key that starts with these bytes.
    DeletePrefix(Vec<u8>),
}

/// Storage could not be read or written. The message names the place and the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct StorageError(pub String);

/// A component off the data path.
#[async_trait]
pub trait Extension: Send + Sync {
    /// Is shown the collector's statistics and readiness, before it starts.
    fn attach(&self, _status: &crate::Status) {}

    /// The authenticator that it offers for `side`. Asked for before it starts, and used only afterwards.
    fn authenticator(&self, _side: crate::Side) -> Option<Arc<dyn crate::Authenticator>> {
        None
    }

    /// Takes hold of what it needs, before any other component starts.
    async fn start(&self) -> Result<(), String>;

    /// Lets go, after every other component has stopped.
    async fn shutdown(&self) {}

    /// The storage that it offers, if it is a storage extension. Usable between `start` and `shutdown`.
    fn storage(&self) -> Option<Arc<dyn Storage>> {
        None
    }
}
