//! Downloading and decoding objects in parallel, within the memory budget, and giving them back in
//! order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use freshet_model::Reservation;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::Replayer;
use super::read_error::ReadError;
use crate::halt::Halt;
use crate::layout::named_signal;
use crate::period::Period;
use crate::pieces::{Capacity, Cutter, Piece};
use crate::progress::ObjectProgress;
use crate::store::{Object, StoreError};

const KIB: usize = 1024;
/// Lets fast downloads run on while the oldest is slow.
const DOWNLOADS_AHEAD: usize = 4096;
const DECODED_AHEAD: usize = 256;
const MOST_OVERWRITES: usize = 3;
/// The unit in which the growth from expanded to decoded bytes is kept.
const SIXTEENTHS: usize = 16;

pub(super) struct Wanted {
    pub object: Object,
    pub progress: ObjectProgress,
    pub partition: Period,
    /// The observed time for log records that have no time, or 0.
    pub stamp: u64,
}

pub(super) struct Read {
    /// The version that was read, and its progress with the totals known.
    pub wanted: Wanted,
    pub pieces: Result<Vec<Piece>, ReadError>,
    _busy: watch::Receiver<()>,
}

/// Whether the versions asked for are the only ones of use.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    /// For a unit that is sent again: each member whole, and as it was.
    Exact,
    /// For new data: an object that has just been overwritten is read as it is now.
    Latest(Capacity),
}

struct Download {
    wanted: Wanted,
    bytes: Result<Vec<u8>, ReadError>,
    _held: (Reservation, Option<OwnedSemaphorePermit>),
}

/// Takes the objects to read. The reading ends after this is dropped.
pub(super) struct Downloader {
    replay: Arc<Replayer>,
    mode: Mode,
    /// The kibibytes that may be downloaded and not yet decoded.
    window: (Arc<Semaphore>, usize),
    downloads: mpsc::Sender<AbortOnDropHandle<Download>>,
}

pub(super) struct Reads {
    reads: mpsc::Receiver<Read>,
    decoder: AbortOnDropHandle<Result<(), Halt>>,
}

pub(super) fn start(replay: &Arc<Replayer>, mode: Mode) -> (Downloader, Reads) {
    let (downloads, downloaded) = mpsc::channel(DOWNLOADS_AHEAD);
    let (decoded, reads) = mpsc::channel(DECODED_AHEAD);
    let window = (replay.context.budget.limit() / 4 / KIB).clamp(1, u32::MAX as usize);
    let decoder = AbortOnDropHandle::new(tokio::spawn(decode_in_order(
        replay.clone(),
        mode,
        downloaded,
        decoded,
    )));
    let window = (Arc::new(Semaphore::new(window)), window);
    (
        Downloader {
            replay: replay.clone(),
            mode,
            window,
            downloads,
        },
        Reads { reads, decoder },
    )
}

impl Downloader {
    /// Begins a download as soon as there is room. Room is given in order, so the oldest never
    /// waits for a later one.
    pub async fn push(&self, mut wanted: Wanted) {
        let size = usize::try_from(wanted.object.size).unwrap_or(usize::MAX);
        let (window, whole) = &self.window;
        let room = window
            .clone()
            .acquire_many_owned(size.div_ceil(KIB).clamp(1, *whole) as u32)
            .await
            .ok();
        let request = self.replay.requests.clone().acquire_owned().await;
        let memory = self
            .replay
            .context
            .budget
            .overdraw(size.min(self.replay.archive.selection.limits.max_expanded_bytes));
        let replay = self.replay.clone();
        let mode = self.mode;
        let download = tokio::spawn(async move {
            let bytes = download(&replay, mode, &mut wanted).await;
            drop(request);
            Download {
                wanted,
                bytes,
                _held: (memory, room),
            }
        });
        // The decoder goes away only with the reader, or with an error that the reader gets.
        let _ = self.downloads.send(AbortOnDropHandle::new(download)).await;
    }
}

impl Reads {
    /// The next object, or `None` after the last. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Read>, Halt> {
        match self.reads.recv().await {
            Some(read) => Ok(Some(read)),
            None => (&mut self.decoder)
                .await
                .map_err(|error| error.to_string())?
                .map(|()| None),
        }
    }
}

async fn download(
    replay: &Replayer,
    mode: Mode,
    wanted: &mut Wanted,
) -> Result<Vec<u8>, ReadError> {
    let limit = replay.archive.selection.limits.max_expanded_bytes as u64;
    let mut overwrites = 0;
    loop {
        if wanted.object.size > limit {
            let size = wanted.object.size;
            let limit = limit >> 20;
            return Err(ReadError::Content(format!(
                "its {size} bytes are over max_expanded_mib, which is {limit}"
            )));
        }
        match (replay.archive.store.get(&wanted.object).await, mode) {
            (Err(StoreError::Changed(object)), Mode::Latest(_)) if overwrites < MOST_OVERWRITES => {
                overwrites += 1;
                wanted.object = object;
                wanted.progress = ObjectProgress::default();
            }
            (bytes, _) => return bytes.map_err(ReadError::Store),
        }
    }
}

async fn decode_in_order(
    replay: Arc<Replayer>,
    mode: Mode,
    mut downloads: mpsc::Receiver<AbortOnDropHandle<Download>>,
    reads: mpsc::Sender<Read>,
) -> Result<(), Halt> {
    let growth = Arc::new(AtomicUsize::new(2 * SIXTEENTHS));
    let admitted = stream::poll_fn(|waker| downloads.poll_recv(waker))
        .then(|download| download.map_err(|error| error.to_string()))
        .and_then(|download| {
            admit(replay.clone(), mode, download, growth.clone()).map(|read| Ok(read.map(Ok)))
        });
    let mut decoded = std::pin::pin!(admitted.try_buffered(2 * replay.context.cpu.threads()));
    while let Some(read) = decoded.next().await {
        if reads.send(read?).await.is_err() {
            break;
        }
    }
    Ok(())
}

/// Waits for memory and starts decoding. With nothing of ours left to free any, the oldest object
/// overdraws.
async fn admit(
    replay: Arc<Replayer>,
    mode: Mode,
    Download {
        wanted,
        bytes,
        _held: held,
    }: Download,
    growth: Arc<AtomicUsize>,
) -> impl Future<Output = Read> {
    let expanded = bytes
        .as_deref()
        .map_or(0, freshet_codec::expanded_size_hint);
    let estimate = expanded.saturating_mul(growth.load(Ordering::Relaxed)) / SIXTEENTHS;
    let budget = &replay.context.budget;
    let memory = tokio::select! {
        biased;
        memory = budget.reserve(estimate) => memory,
        () = replay.busy.closed() => budget.overdraw(estimate),
    };
    let busy = replay.busy.subscribe();
    let Wanted {
        object,
        mut progress,
        partition,
        stamp,
    } = wanted;
    let named = named_signal(&object.key);
    let cut = replay.context.cpu.clone().run(move || {
        let signals = &*replay.archive.signals;
        let selection = &*replay.archive.selection;
        let (capacity, record_range) = match mode {
            Mode::Latest(capacity) => (capacity, selection.by_record_time.as_ref()),
            Mode::Exact => (Capacity::UNLIMITED, None),
        };
        let cutter = Cutter {
            signals,
            selection,
            record_range,
            capacity,
            partition,
            stamp,
        };
        let cut = cutter.cut(bytes?, named, &mut progress, memory);
        drop(held);
        let (pieces, decoded) = cut.map_err(|why| ReadError::Content(why.0))?;
        let seen = decoded.saturating_mul(SIXTEENTHS).div_ceil(expanded.max(1));
        growth.store(seen.clamp(SIXTEENTHS, 16 * SIXTEENTHS), Ordering::Relaxed);
        Ok((progress, pieces))
    });
    async move {
        let (progress, pieces) = match cut
            .await
            .unwrap_or_else(|panic| Err(ReadError::Content(panic.to_string())))
        {
            Ok((progress, pieces)) => (progress, Ok(pieces)),
            Err(error) => (ObjectProgress::default(), Err(error)),
        };
        Read {
            wanted: Wanted {
                object,
                progress,
                partition,
                stamp,
            },
            pieces,
            _busy: busy,
        }
    }
}
