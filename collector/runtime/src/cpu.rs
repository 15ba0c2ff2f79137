//! The threads on which data is decoded, processed and encoded.

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tokio::sync::oneshot;

/// One thread for each core, apart from the I/O threads. Clones share them.
#[derive(Debug, Clone)]
pub struct CpuPool(Arc<rayon::ThreadPool>);

/// Work on the pool ended in a panic. Receipts that it held have failed, so no data is taken for
/// delivered.
#[derive(Debug, Clone, thiserror::Error)]
#[error("internal error, please report it with the log above")]
#[non_exhaustive]
pub struct Panicked;

impl CpuPool {
    /// Starts the threads.
    pub fn new() -> std::io::Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
        let pool = builder
            .thread_name(|index| format!("freshet-cpu-{index}"))
            .build();
        pool.map(|pool| Self(Arc::new(pool)))
            .map_err(std::io::Error::other)
    }

    /// How many jobs run at once.
    pub fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    /// Queues `job` at once. It runs to its end even if the future is dropped.
    pub fn run<T, F>(&self, job: F) -> impl Future<Output = Result<T, Panicked>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (done, result) = oneshot::channel();
        self.0.spawn_fifo(move || {
            if let Ok(value) = catch_unwind(AssertUnwindSafe(job)) {
                let _ = done.send(value);
            }
        });
        async { result.await.map_err(|_| Panicked) }
    }
}
