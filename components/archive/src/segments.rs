//! Reading an object as a stream of segments, so that its size does not decide the memory it takes.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, Bytes};
use freshet_codec::Flaws;
use freshet_formats::{ObjectReader, Part};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::read_error::ReadError;
use crate::store::{Download, Object, ObjectStore, StoreError};

const CHUNKS_AHEAD: usize = 4;

/// The download and the splitting both end when this is dropped.
pub(crate) struct Segments {
    segments: mpsc::Receiver<Part>,
    /// How many of the stored bytes have been used.
    used: Arc<AtomicU64>,
    download: AbortOnDropHandle<Result<(), StoreError>>,
    splitting: oneshot::Receiver<Flaws>,
}

impl Segments {
    /// `bytes` are the object's, if it has been downloaded already.
    pub fn start(
        store: &Arc<dyn ObjectStore>,
        object: &Object,
        bytes: Option<Vec<u8>>,
        reader: ObjectReader,
    ) -> Self {
        let (chunk_sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        let (segment_sender, segments) = mpsc::channel(1);
        let used = Arc::<AtomicU64>::default();
        let mut source = Chunks {
            chunks,
            current: Bytes::new(),
            is_complete: false,
            used: used.clone(),
        };
        let (end, splitting) = oneshot::channel();
        // It waits for the download, which may need a thread of the runtime's blocking pool, so it
        // must not take one. If it cannot start, `finish` says so.
        let _ = std::thread::Builder::new().spawn(move || {
            let take = &mut |segment| segment_sender.blocking_send(segment).is_ok();
            end.send(reader.split(&mut source, take)).is_ok()
        });
        let store = store.clone();
        let object = object.clone();
        let download = tokio::spawn(async move {
            let download = Download::streamed(chunk_sender);
            match bytes {
                Some(bytes) if bytes.is_empty() => {}
                Some(bytes) => download.push(bytes.into()).await,
                None => store.get(&object, &download).await?,
            }
            download.push(END).await;
            Ok(())
        });
        Self {
            segments,
            used,
            download: AbortOnDropHandle::new(download),
            splitting,
        }
    }

    pub async fn next(&mut self) -> Option<Part> {
        self.segments.recv().await
    }

    /// How many of the stored bytes have been read since the last call.
    pub fn take_progress(&self) -> u64 {
        self.used.swap(0, Ordering::Relaxed)
    }

    /// How the stream has ended, once it has no more segments.
    pub async fn finish(self) -> Result<Flaws, ReadError> {
        let flaws = self
            .splitting
            .await
            .map_err(|_| ReadError::Content("the thread that reads it has failed".to_owned()))?;
        // A download that has failed has ended by now. Any other is of no more use.
        self.download.abort();
        match self.download.await {
            Ok(Err(error)) => Err(ReadError::Store(error)),
            _ => Ok(flaws),
        }
    }
}

/// The last chunk of a download that has succeeded. No other is empty.
const END: Bytes = Bytes::new();

struct Chunks {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
    is_complete: bool,
    used: Arc<AtomicU64>,
}

impl Read for Chunks {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() && !self.is_complete {
            let broken = || io::Error::other("the download has failed");
            self.current = self.chunks.blocking_recv().ok_or_else(broken)?;
            self.is_complete = self.current == END;
        }
        let length = self.current.len().min(out.len());
        self.current.copy_to_slice(&mut out[..length]);
        self.used.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}
