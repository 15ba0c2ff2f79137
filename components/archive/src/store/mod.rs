//! Where an archive is kept: a bucket or a directory, behind one interface.

#[cfg(feature = "clouds")]
pub(crate) mod cloud;
mod descriptors;
pub(crate) mod directory;
mod download;
mod place;
#[cfg(feature = "s3")]
pub(crate) mod s3;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_runtime::StartError;
use jiff::Timestamp;

pub(crate) use self::descriptors::Throttled;
pub(crate) use self::download::Download;
#[cfg(feature = "s3")]
pub(crate) use self::place::BucketFolder;
pub(crate) use self::place::{Folder, Place};

/// A store's settings, before any connection is made.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    /// `timeout` is how long the store may stay silent.
    async fn open(&self, timeout: Duration) -> Result<Arc<dyn ObjectStore>, StartError>;
}

#[async_trait]
pub(crate) trait ObjectStore: Send + Sync {
    /// What precedes a key in its full address. Progress is scoped to it.
    fn address(&self) -> String;

    /// One page of keys. Stores differ in their order, so a caller assumes none.
    async fn list(&self, query: &Query) -> Result<Page, StoreError>;

    /// Gives `download` those bytes of exactly this version that it has not received.
    async fn get(&self, object: &Object, download: &Download) -> Result<(), StoreError>;

    /// Stores an object, which appears whole or not at all, and outlasts a power cut. One that has
    /// the key already must have the same bytes.
    async fn put(&self, key: &str, body: Bytes) -> Result<(), StoreError>;

    /// Deletes the object, if it still is this version.
    async fn delete(&self, object: &Object) -> Result<(), StoreError>;
}

/// The bytes of `object` from `start` on.
pub(crate) async fn read_from(
    store: &dyn ObjectStore,
    object: &Object,
    start: u64,
) -> Result<Vec<u8>, StoreError> {
    let download = Download::tail(start, object.size);
    store.get(object, &download).await?;
    Ok(download.into_bytes())
}

/// One version of an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Object {
    pub key: String,
    /// The ETag without its quotes, or a file's size and modification time.
    pub version: String,
    pub size: u64,
    /// The listing has shown that it must be restored before it can be read.
    pub is_cold: bool,
    /// When it was written, if the listing has said.
    pub modified: Option<Timestamp>,
}

impl Object {
    pub fn new(key: String, version: String, size: u64) -> Self {
        Self {
            key,
            version,
            size,
            is_cold: false,
            modified: None,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Query {
    /// Empty, or a folder with its final slash.
    pub folder: String,
    /// Whether to list what is in the folder's folders, instead of naming them.
    pub recursive: bool,
    /// From the page before.
    pub continuation: Option<String>,
    pub page_size: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Page {
    pub objects: Vec<Object>,
    /// Whole paths, each with its final slash.
    pub folders: Vec<String>,
    pub continuation: Option<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[cfg_attr(not(feature = "s3"), expect(dead_code))]
pub(crate) enum StoreError {
    /// It answered, but is overloaded or unwell.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Unreachable(String),
    /// Asking again would not help.
    #[error("{0}")]
    Refused(String),
    #[error("it vanished after it was listed")]
    Missing,
    #[error("it was overwritten after it was listed")]
    Changed(Object),
    #[error("it is in cold storage: restore it, and run again")]
    Archived,
    #[error("too many files are open")]
    OutOfDescriptors,
}

impl StoreError {
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Unreachable(_))
    }
}
