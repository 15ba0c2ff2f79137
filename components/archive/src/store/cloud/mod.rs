//! An archive in Google Cloud Storage or Azure Blob Storage.

mod azure;
mod google;
mod transport;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_runtime::StartError;
use futures::StreamExt;
use jiff::Timestamp;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    BackoffConfig, GetOptions, GetRange, ObjectMeta, ObjectStoreExt, PutMode, RetryConfig,
};

pub(crate) use self::azure::Container;
pub(crate) use self::google::GoogleBucket;
use super::{Download, Object, ObjectStore, Page, Query, Source, StoreError};

/// As for S3, these span about eight seconds.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(3),
        base: 3.0,
    },
    max_retries: 7,
    retry_timeout: Duration::from_secs(60),
};

trait Client: object_store::ObjectStore + PaginatedListStore {}

impl<T: object_store::ObjectStore + PaginatedListStore> Client for T {}

/// A bucket's settings, before any connection is made.
pub(crate) trait CloudSource: Send + Sync {
    /// `timeout` is how long the store may stay silent.
    fn connect(&self, timeout: Duration) -> Result<Cloud, StartError>;
}

#[async_trait]
impl<T: CloudSource> Source for T {
    async fn open(&self, timeout: Duration) -> Result<Arc<dyn ObjectStore>, StartError> {
        Ok(Arc::new(self.connect(timeout)?))
    }
}

pub(crate) struct Cloud {
    client: Box<dyn Client>,
    address: String,
    timeout: Duration,
}

impl Cloud {
    async fn download(&self, object: &Object, download: &Download) -> Result<(), StoreError> {
        let start = download.received();
        if start > 0 && start == object.size {
            return Ok(());
        }
        let options = GetOptions {
            range: (start > 0).then_some(GetRange::Offset(start)),
            ..GetOptions::default()
        };
        let answer = self
            .client
            .get_opts(&path(&object.key)?, options)
            .await
            .map_err(classify)?;
        check_version(object, &answer.meta)?;
        let mut chunks = answer.into_stream();
        let stalled = |_| StoreError::Unavailable("the download has stalled".to_owned());
        while let Some(chunk) = tokio::time::timeout(self.timeout, chunks.next())
            .await
            .map_err(stalled)?
        {
            let chunk = chunk.map_err(classify)?;
            if !chunk.is_empty() {
                download.push(chunk).await;
            }
        }
        match download.received() == object.size {
            true => Ok(()),
            false => Err(StoreError::Refused(format!(
                "it does not have the {} bytes listed",
                object.size
            ))),
        }
    }
}

#[async_trait]
impl ObjectStore for Cloud {
    fn address(&self) -> String {
        self.address.clone()
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        let options = PaginatedListOptions {
            delimiter: (!query.recursive).then_some("/".into()),
            max_keys: Some(query.page_size),
            page_token: query.continuation.clone(),
            ..PaginatedListOptions::default()
        };
        let prefix = Some(query.folder.as_str()).filter(|folder| !folder.is_empty());
        let listing = self.client.list_paginated(prefix, options);
        let answer = listing
            .await
            .map_err(|error| refused_if_missing(classify(error)))?;
        // The marker of a folder comes without its slash, and can only be told by being empty.
        let objects = answer
            .result
            .objects
            .iter()
            .filter(|meta| meta.size > 0)
            .map(describe);
        let folders = answer
            .result
            .common_prefixes
            .iter()
            .map(|folder| format!("{folder}/"));
        let is_below = |key: &String| key.starts_with(&query.folder);
        Ok(Page {
            objects: objects.filter(|object| is_below(&object.key)).collect(),
            folders: folders
                .filter(|folder| is_below(folder) && *folder != query.folder)
                .collect(),
            continuation: answer.page_token.filter(|token| !token.is_empty()),
        })
    }

    async fn get(&self, object: &Object, download: &Download) -> Result<(), StoreError> {
        loop {
            let before = download.received();
            match self.download(object, download).await {
                // A long download may break any number of times, as long as it gets on.
                Err(error) if error.is_outage() && download.received() > before => {}
                outcome => return outcome,
            }
        }
    }

    async fn put(&self, key: &str, body: Bytes) -> Result<(), StoreError> {
        match self
            .client
            .put_opts(&path(key)?, body.into(), PutMode::Create.into())
            .await
        {
            Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
            Err(error) => Err(refused_if_missing(classify(error))),
        }
    }

    async fn delete(&self, object: &Object) -> Result<(), StoreError> {
        let path = path(&object.key)?;
        check_version(object, &self.client.head(&path).await.map_err(classify)?)?;
        self.client.delete(&path).await.map_err(classify)
    }
}

fn path(key: &str) -> Result<Path, StoreError> {
    Path::parse(key).map_err(|error| StoreError::Refused(error.to_string()))
}

fn describe(meta: &ObjectMeta) -> Object {
    let version = meta.e_tag.as_deref().unwrap_or_default().trim_matches('"');
    Object {
        modified: Timestamp::from_second(meta.last_modified.timestamp()).ok(),
        ..Object::new(meta.location.to_string(), version.to_owned(), meta.size)
    }
}

fn check_version(object: &Object, meta: &ObjectMeta) -> Result<(), StoreError> {
    let found = describe(meta);
    match found.version == object.version {
        true => Ok(()),
        false => Err(StoreError::Changed(found)),
    }
}

fn refused_if_missing(error: StoreError) -> StoreError {
    match error {
        StoreError::Missing => {
            StoreError::Refused("there is no such bucket or container".to_owned())
        }
        error => error,
    }
}

fn classify(error: object_store::Error) -> StoreError {
    let said = without_signatures(&error.to_string());
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let status = said
        .split_once("status code: ")
        .map(|(_, rest)| rest)
        .unwrap_or_default();
    match error {
        object_store::Error::NotFound { .. } => StoreError::Missing,
        _ if said.contains("BlobArchived") => StoreError::Archived,
        _ if causes.any(|cause| cause.is::<object_store::client::HttpError>()) => {
            StoreError::Unreachable(said)
        }
        _ if status.starts_with('5') || status.starts_with("408") || status.starts_with("429") => {
            StoreError::Unavailable(said)
        }
        _ => StoreError::Refused(said),
    }
}

/// The library's errors quote their URL, whose query may hold a shared access signature.
fn without_signatures(message: &str) -> String {
    let words = message
        .split_whitespace()
        .map(|word| match word.split_once('?') {
            Some((url, _)) if url.contains("://") => url,
            _ => word,
        });
    Vec::from_iter(words).join(" ")
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
