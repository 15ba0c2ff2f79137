//! Where an object's bytes go as they arrive.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::sync::mpsc;

/// It counts them, so that a download that breaks can go on from where it stopped.
pub(crate) struct Download {
    /// The first byte that is wanted.
    start: u64,
    /// Those before the start count too.
    received: AtomicU64,
    target: Target,
}

enum Target {
    Memory(Mutex<Vec<u8>>),
    Stream(mpsc::Sender<Bytes>),
}

impl Download {
    /// One that gathers an object of `size` bytes.
    pub fn whole(size: u64) -> Self {
        Self::tail(0, size)
    }

    /// One that gathers such an object from the byte `start` on.
    pub fn tail(start: u64, size: u64) -> Self {
        let bytes = Vec::with_capacity(size.saturating_sub(start) as usize);
        Self::new(start, Target::Memory(Mutex::new(bytes)))
    }

    /// One that passes the bytes on, and waits while they are not taken.
    pub fn streamed(chunks: mpsc::Sender<Bytes>) -> Self {
        Self::new(0, Target::Stream(chunks))
    }

    fn new(start: u64, target: Target) -> Self {
        Self {
            start,
            received: AtomicU64::new(start),
            target,
        }
    }

    pub fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    pub async fn push(&self, chunk: Bytes) {
        self.received
            .fetch_add(chunk.len() as u64, Ordering::Relaxed);
        match &self.target {
            Target::Memory(bytes) => lock(bytes).extend_from_slice(&chunk),
            // Whoever stops reading also drops the download.
            Target::Stream(chunks) => _ = chunks.send(chunk).await,
        }
    }

    /// Takes back all that was pushed. Says whether that could be done.
    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    pub fn take_back(&self) -> bool {
        let Target::Memory(bytes) = &self.target else {
            return false;
        };
        lock(bytes).clear();
        self.received.store(self.start, Ordering::Relaxed);
        true
    }

    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    pub fn is_streamed(&self) -> bool {
        matches!(self.target, Target::Stream(_))
    }

    /// What a [whole](Self::whole) download has gathered.
    pub fn into_bytes(self) -> Vec<u8> {
        match self.target {
            Target::Memory(bytes) => std::mem::take(&mut lock(&bytes)),
            Target::Stream(_) => Vec::new(),
        }
    }
}

fn lock(bytes: &Mutex<Vec<u8>>) -> MutexGuard<'_, Vec<u8>> {
    bytes.lock().unwrap_or_else(PoisonError::into_inner)
}
