//! An archive in an S3 bucket.

mod connect;
pub(crate) mod errors;
mod transport;

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::SdkError;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types::{ObjectStorageClass, OptionalObjectAttributes};
use bytes::Bytes;
use freshet_runtime::{Backoff, StartError};
use jiff::Timestamp;

pub use self::connect::AwsEnvironment;
pub(crate) use self::connect::{Bucket, Connection, DEFAULT_REGION};
use self::errors::{Failure, classify};
use self::transport::AcceptGzip;
pub(crate) use self::transport::http_client;
use super::descriptors::is_shortage;
use super::{Download, Object, ObjectStore, Page, Query, Source, StoreError};

/// With the waits between them, these span about eight seconds.
const ATTEMPTS: u32 = 8;
const BACKOFF: Backoff = Backoff {
    jitter: 1.0 / 3.0,
    ..Backoff::doubling(Duration::from_millis(75), Duration::from_secs(3))
};

struct S3 {
    connection: Connection,
    timeout: Duration,
    /// The store has expanded an object on its way. Asked for gzip always, another might compress
    /// one.
    expands_objects: AtomicBool,
}

#[async_trait]
impl Source for Bucket {
    async fn open(&self, timeout: Duration) -> Result<Arc<dyn ObjectStore>, StartError> {
        let connection = Connection::open(self, Some(timeout)).await?;
        Ok(Arc::new(S3 {
            connection,
            timeout,
            expands_objects: AtomicBool::new(false),
        }))
    }
}

impl S3 {
    fn bucket(&self) -> &Bucket {
        &self.connection.bucket
    }

    /// The SDK's own retries are off, because they end with the headers and a body can fail too.
    async fn retrying<T, F>(&self, attempt: impl Fn(Arc<Client>) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        for failures in 1..ATTEMPTS {
            let client = self.connection.client();
            match attempt(client.clone()).await {
                Err(Failure::Correctable(said, correction)) => {
                    let error = self.connection.correct(&client, said, correction).await;
                    if !error.is_outage() {
                        return Err(error);
                    }
                }
                Err(Failure::Store(error)) if error.is_outage() => {
                    if failures == ATTEMPTS / 2 {
                        tracing::warn!("{}: {error}; trying again", self.bucket().place());
                    }
                }
                outcome => return outcome.map_err(StoreError::from),
            }
            tokio::time::sleep(BACKOFF.after(failures)).await;
        }
        attempt(self.connection.client())
            .await
            .map_err(|failure| match failure.into() {
                StoreError::Unreachable(cause) => {
                    StoreError::Unreachable(format!("{}: {cause}", self.bucket().place()))
                }
                error => error,
            })
    }

    async fn list_page(
        &self,
        client: Arc<Client>,
        query: &Query,
        attributes: Option<Vec<OptionalObjectAttributes>>,
    ) -> Result<ListObjectsV2Output, Failure> {
        let request = client
            .list_objects_v2()
            .bucket(&self.bucket().name)
            .prefix(&query.folder)
            .max_keys(query.page_size as i32)
            .set_delimiter((!query.recursive).then(|| "/".to_owned()))
            .set_continuation_token(query.continuation.clone())
            .set_optional_object_attributes(attributes);
        request.send().await.map_err(shortage_or(classify))
    }

    async fn download(
        &self,
        client: Arc<Client>,
        object: &Object,
        download: &Download,
    ) -> Result<(), Failure> {
        let start = download.received();
        if start > 0 && start == object.size {
            return Ok(());
        }
        let request = client
            .get_object()
            .bucket(&self.bucket().name)
            .key(&object.key);
        let mut request = request
            .set_range((start > 0).then(|| format!("bytes={start}-")))
            .customize();
        let accepts_gzip = self.expands_objects.load(Ordering::Relaxed);
        if accepts_gzip {
            request = request.interceptor(AcceptGzip);
        }
        let mut answer = request.send().await.map_err(shortage_or(classify))?;
        let range = answer.content_range();
        let whole_size = range.and_then(|range| range.rsplit('/').next()?.parse().ok());
        let size = whole_size.or(answer.content_length());
        check_version(object, answer.e_tag(), size)?;
        let broken = |cause: String| {
            Failure::Store(StoreError::Unavailable(format!("the download {cause}")))
        };
        let wrong_size = |size: u64| {
            self.expands_objects.store(true, Ordering::Relaxed);
            broken(format!("gave {size} bytes of the {} listed", object.size))
        };
        match size.map(i64::cast_unsigned) {
            Some(size) if size != object.size => return Err(wrong_size(size)),
            // It may be expanding the object, and what is streamed cannot be taken back.
            None if download.is_streamed() && !accepts_gzip => return Err(wrong_size(0)),
            _ => {}
        }
        // A store that does not know ranges sends the whole.
        let mut position = if range.is_some() { start } else { 0 };
        loop {
            let next = tokio::time::timeout(self.timeout, answer.body.next()).await;
            let stalled = |_| broken(format!("stalled after {position} of {} bytes", object.size));
            let Some(chunk) = next.map_err(stalled)? else {
                break;
            };
            let mut chunk =
                chunk.map_err(|error| broken(format!("broke off: {}", errors::causes(&error))))?;
            position += chunk.len() as u64;
            if position > object.size {
                break;
            }
            let new = position.saturating_sub(download.received()) as usize;
            if new > 0 {
                download.push(chunk.split_off(chunk.len() - new)).await;
            }
        }
        // A body that is cut short ends in an error, so this one is whole.
        match position == object.size {
            true => Ok(()),
            false if download.take_back() => Err(wrong_size(position)),
            false => Err(StoreError::Refused(format!(
                "it does not have the {} bytes listed",
                object.size
            ))
            .into()),
        }
    }

    async fn remove(&self, client: Arc<Client>, object: &Object) -> Result<(), Failure> {
        // Not every store honours If-Match on a delete, so the version is checked first too.
        let head = client
            .head_object()
            .bucket(&self.bucket().name)
            .key(&object.key)
            .send()
            .await;
        let head = head.map_err(shortage_or(errors::classify_head))?;
        check_version(object, head.e_tag(), head.content_length())?;
        let request = client
            .delete_object()
            .bucket(&self.bucket().name)
            .key(&object.key);
        let answer = match request
            .clone()
            .if_match(format!("\"{}\"", object.version))
            .send()
            .await
        {
            Err(error) if errors::status(&error) == Some(501) => request.send().await,
            Err(error) if errors::status(&error) == Some(412) => {
                return Err(StoreError::Changed(object.clone()).into());
            }
            answer => answer,
        };
        answer.map(drop).map_err(shortage_or(classify))
    }
}

#[async_trait]
impl ObjectStore for S3 {
    fn address(&self) -> String {
        format!("s3://{}/", self.bucket().name)
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        let mut answer = self
            .retrying(|client| self.list_page(client, query, None))
            .await?;
        // Not every store knows of restoring, so only one that has cold objects is asked.
        if answer.contents().iter().any(is_cold) {
            let restores = Some(vec![OptionalObjectAttributes::RestoreStatus]);
            answer = self
                .list_page(self.connection.client(), query, restores)
                .await
                .unwrap_or(answer);
        }
        let continuation = answer
            .next_continuation_token
            .filter(|token| !token.is_empty());
        if answer.is_truncated == Some(true)
            && (continuation.is_none() || continuation == query.continuation)
        {
            return Err(StoreError::Refused(
                "the listing is cut short, with no way to continue it".to_owned(),
            ));
        }
        // MinIO answers for `/otel/` with the keys under `otel/`.
        let asked_for = |key: &String| key.starts_with(&query.folder);
        let objects = answer.contents.into_iter().flatten().filter_map(|object| {
            let version = bare(object.e_tag().unwrap_or_default()).to_owned();
            let size = object.size.unwrap_or_default().max(0) as u64;
            let is_cold = is_cold(&object);
            let modified = object
                .last_modified()
                .and_then(|time| Timestamp::from_second(time.secs()).ok());
            Some(Object {
                key: object.key.filter(asked_for)?,
                version,
                size,
                is_cold,
                modified,
            })
        });
        let folders = answer
            .common_prefixes
            .into_iter()
            .flatten()
            .filter_map(|folder| folder.prefix.filter(asked_for));
        Ok(Page {
            objects: objects.collect(),
            folders: folders.collect(),
            continuation,
        })
    }

    async fn get(&self, object: &Object, download: &Download) -> Result<(), StoreError> {
        loop {
            let before = download.received();
            match self
                .retrying(|client| self.download(client, object, download))
                .await
            {
                // A long download may break any number of times, as long as it gets on.
                Err(error) if error.is_outage() && download.received() > before => {}
                outcome => return outcome,
            }
        }
    }

    async fn put(&self, key: &str, body: Bytes) -> Result<(), StoreError> {
        let upload = |client: Arc<Client>| {
            let request = client.put_object().bucket(&self.bucket().name).key(key);
            let sending = request.body(body.clone().into()).send();
            async { sending.await.map(drop).map_err(shortage_or(classify)) }
        };
        self.retrying(upload).await
    }

    async fn delete(&self, object: &Object) -> Result<(), StoreError> {
        self.retrying(|client| self.remove(client, object)).await
    }
}

/// A connection that cannot be opened for want of a descriptor says nothing about the store.
fn shortage_or<E: Error + 'static>(
    otherwise: impl FnOnce(SdkError<E>) -> Failure,
) -> impl FnOnce(SdkError<E>) -> Failure {
    |error| {
        if is_shortage(&error) {
            StoreError::OutOfDescriptors.into()
        } else {
            otherwise(error)
        }
    }
}

fn is_cold(object: &aws_sdk_s3::types::Object) -> bool {
    matches!(
        object.storage_class(),
        Some(ObjectStorageClass::Glacier | ObjectStorageClass::DeepArchive)
    ) && object
        .restore_status()
        .is_none_or(|restore| restore.restore_expiry_date().is_none())
}

pub(crate) fn bare(etag: &str) -> &str {
    etag.trim_start_matches("W/").trim_matches('"')
}

fn check_version(object: &Object, etag: Option<&str>, size: Option<i64>) -> Result<(), StoreError> {
    match etag.map(bare) {
        Some(version) if version != object.version => {
            let size = size.unwrap_or_default().max(0) as u64;
            Err(StoreError::Changed(Object::new(
                object.key.clone(),
                version.to_owned(),
                size,
            )))
        }
        _ => Ok(()),
    }
}
