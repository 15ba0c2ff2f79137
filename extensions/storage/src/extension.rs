//! The extension, and the handle through which components reach its thread.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_runtime::{
    Change, DurableQueue, Extension, ExtensionFactory, StartError, Status, Storage, StorageError,
};
use tokio::sync::oneshot;

use crate::config::Config;
use crate::error::Fault;
use crate::recovery::Health;
use crate::store::Entries;
use crate::worker::{self, Opening, Reply, Request};

/// The `file_storage` extension.
pub const FILE_STORAGE: ExtensionFactory =
    ExtensionFactory::new("file_storage", &[], build).example("directory: $directory");

fn build(settings: Settings) -> Result<Box<dyn Extension>, ConfigError> {
    Ok(FileStorage::boxed(
        Config::from_settings(settings)?,
        Opening::AtStart,
    ))
}

/// The storage of a collector's state directory.
pub fn state_storage(directory: &Path) -> Box<dyn Extension> {
    FileStorage::boxed(
        Config {
            directory: directory.to_owned(),
            ..Config::default()
        },
        Opening::OnFirstUse,
    )
}

struct FileStorage(Arc<Handle>);

struct Handle {
    config: Config,
    opening: Opening,
    health: Health,
    requests: Mutex<Option<mpsc::Sender<Request>>>,
}

impl FileStorage {
    fn boxed(config: Config, opening: Opening) -> Box<dyn Extension> {
        let handle = Handle {
            config,
            opening,
            health: Health::default(),
            requests: Mutex::new(None),
        };
        Box::new(Self(Arc::new(handle)))
    }
}

#[async_trait]
impl Extension for FileStorage {
    fn attach(&self, status: &Status) {
        let health = self.0.health.clone();
        status.add_check(move || health.failure().map(|failure| failure.0));
    }

    async fn start(&self) -> Result<(), StartError> {
        Ok(self.0.open().await.map_err(|error| error.0)?)
    }

    async fn shutdown(&self) {
        // This fails only if the store is closed already.
        let _ = self.0.ask(Request::Close).await;
    }

    fn storage(&self) -> Option<Arc<dyn Storage>> {
        Some(self.0.clone())
    }
}

impl Handle {
    async fn open(&self) -> Result<(), StorageError> {
        let (sender, requests) = mpsc::channel();
        let (opened, outcome) = oneshot::channel();
        let config = self.config.clone();
        let opening = self.opening;
        let health = self.health.clone();
        thread::Builder::new()
            .name(FILE_STORAGE.name.to_owned())
            .spawn(move || worker::run(config, opening, health, opened, &requests))
            .map_err(|error| Fault::from(error).report(&self.config.directory))?;
        outcome.await.map_err(|_| self.not_open())??;
        *self.requests() = Some(sender);
        Ok(())
    }

    /// The request is handed over whole before the first wait, so cancelling cannot leave it half
    /// done.
    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, StorageError> {
        let (reply, outcome) = oneshot::channel();
        let sent = self
            .requests()
            .as_ref()
            .and_then(|requests| requests.send(request(reply)).ok());
        sent.ok_or_else(|| self.not_open())?;
        outcome.await.map_err(|_| self.not_open())?
    }

    fn requests(&self) -> MutexGuard<'_, Option<mpsc::Sender<Request>>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn not_open(&self) -> StorageError {
        StorageError(format!(
            "the storage in {} is not open",
            self.config.directory.display()
        ))
    }
}

#[async_trait]
impl Storage for Handle {
    async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StorageError> {
        self.ask(|reply| Request::Get(key.to_vec(), reply)).await
    }

    async fn scan(&self, prefix: &[u8]) -> Result<Entries, StorageError> {
        self.ask(|reply| Request::Scan(prefix.to_vec(), reply))
            .await
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<(), StorageError> {
        self.ask(|reply| Request::Commit(changes, reply)).await
    }

    async fn open_queue(&self, name: &str) -> Result<Box<dyn DurableQueue>, StorageError> {
        self.ask(|reply| Request::OpenQueue(name.to_owned(), reply))
            .await
    }

    async fn unopened_queues(&self) -> Result<Vec<String>, StorageError> {
        self.ask(Request::UnopenedQueues).await
    }
}
