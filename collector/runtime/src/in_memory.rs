//! Storage for a receiver without a storage extension.

use std::collections::BTreeMap;

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::{Change, Storage, StorageError};

/// Storage that ends with the process.
pub struct InMemory(Option<Mutex<BTreeMap<Vec<u8>, Vec<u8>>>>);

impl InMemory {
    /// A replay of one pass meets no object twice, and so `remembers` nothing.
    pub fn new(remembers: bool) -> Self {
        Self(remembers.then(Mutex::default))
    }
}

#[async_trait]
impl Storage for InMemory {
    async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StorageError> {
        let Some(entries) = &self.0 else {
            return Ok(None);
        };
        Ok(entries.lock().await.get(key).cloned())
    }

    async fn scan(&self, prefix: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>, StorageError> {
        let Some(entries) = &self.0 else {
            return Ok(Vec::new());
        };
        let entries = entries.lock().await;
        let found = entries
            .range(prefix.to_vec()..)
            .take_while(|(key, _)| key.starts_with(prefix));
        Ok(found
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect())
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<(), StorageError> {
        let Some(entries) = &self.0 else {
            return Ok(());
        };
        let mut entries = entries.lock().await;
        for change in changes {
            match change {
                Change::Put(key, value) => drop(entries.insert(key, value)),
                Change::Delete(key) => drop(entries.remove(&key)),
                Change::DeletePrefix(prefix) => entries.retain(|key, _| !key.starts_with(&prefix)),
            }
        }
        Ok(())
    }
}
