//! Keeping a store's requests within the file descriptors that the process may open.

use std::error::Error;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Once};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;

use super::{Download, Object, ObjectStore, Page, Query, StoreError};

/// Requests get one in so many of the free descriptors. A pool keeps more connections than are in
/// use, and the checkpoint and the exporters must never find none left.
const SHARE: usize = 4;
const PAUSE: Duration = Duration::from_millis(100);

/// The limit is the process's, so all replays share this.
static REQUESTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let limit = getrlimit(Resource::Nofile)
        .current
        .and_then(|limit| usize::try_from(limit).ok());
    let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
    let free = limit.unwrap_or(usize::MAX).saturating_sub(open);
    Semaphore::new((free / SHARE).clamp(1, Semaphore::MAX_PERMITS))
});

/// A store whose requests wait for a descriptor, and never fail for want of one.
pub(crate) struct Throttled {
    store: Arc<dyn ObjectStore>,
    /// The bytes of objects that have arrived.
    fetched: Arc<AtomicU64>,
}

impl Throttled {
    pub fn new(store: Arc<dyn ObjectStore>, fetched: Arc<AtomicU64>) -> Self {
        Self { store, fetched }
    }
}

/// Counts what a download has received when it ends, even if it is cancelled.
struct Counting<'a> {
    download: &'a Download,
    before: u64,
    fetched: &'a AtomicU64,
}

impl Drop for Counting<'_> {
    fn drop(&mut self) {
        let received = self.download.received().saturating_sub(self.before);
        self.fetched.fetch_add(received, Ordering::Relaxed);
    }
}

#[async_trait]
impl ObjectStore for Throttled {
    fn address(&self) -> String {
        self.store.address()
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        with_descriptor(|| self.store.list(query)).await
    }

    async fn get(&self, object: &Object, download: &Download) -> Result<(), StoreError> {
        let _counting = Counting {
            download,
            before: download.received(),
            fetched: &self.fetched,
        };
        with_descriptor(|| self.store.get(object, download)).await
    }

    async fn put(&self, key: &str, body: Bytes) -> Result<(), StoreError> {
        with_descriptor(|| self.store.put(key, body.clone())).await
    }

    async fn delete(&self, object: &Object) -> Result<(), StoreError> {
        with_descriptor(|| self.store.delete(object)).await
    }
}

async fn with_descriptor<T, F>(request: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    static WARNING: Once = Once::new();
    let _permit = REQUESTS.acquire().await;
    loop {
        match request().await {
            Err(StoreError::OutOfDescriptors) => {}
            outcome => return outcome,
        }
        WARNING.call_once(|| {
            tracing::warn!("too many files are open, so the replay waits; raise ulimit -n")
        });
        tokio::time::sleep(PAUSE).await;
    }
}

/// Whether `error` comes from the process or the system having no descriptor left.
pub(super) fn is_shortage(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source())
        .filter_map(|cause| Errno::from_io_error(cause.downcast_ref::<io::Error>()?))
        .any(|code| code == Errno::MFILE || code == Errno::NFILE)
}
