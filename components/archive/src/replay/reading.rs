//! Downloading and decoding objects in parallel, within the memory budget, and giving them back in
//! order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use freshet_codec::{MOST_WHOLE_BYTES, expanded_size_hint};
use freshet_formats::Prefilter;
use freshet_model::{Form, Reservation};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::Replayer;
use super::streaming::{self, Streamed};
use crate::halt::Halt;
use crate::parquet::rules_out;
use crate::period::Period;
use crate::pieces::{Choice, Cutter, Piece};
use crate::progress::ObjectProgress;
use crate::read_error::ReadError;
use crate::store::{Download, Object, StoreError};

const KIB: usize = 1024;
/// Lets fast downloads run on while the oldest is slow.
const DOWNLOADS_AHEAD: usize = 4096;
const DECODED_AHEAD: usize = 256;
const MOST_OVERWRITES: usize = 3;
/// The unit in which the growth from expanded to decoded bytes is kept.
const SIXTEENTHS: usize = 16;

pub(super) struct Wanted {
    pub object: Object,
    progress: ObjectProgress,
    choice: Choice,
    overwrites: usize,
}

impl Wanted {
    pub fn new(object: Object, progress: ObjectProgress, choice: Choice) -> Self {
        Self {
            object,
            progress,
            choice,
            overwrites: 0,
        }
    }

    pub fn cutter(&self, replay: &Replayer) -> Cutter {
        Cutter::new(
            &replay.archive.selection,
            &self.object.key,
            replay.forms.clone(),
            self.choice.clone(),
            self.progress.clone(),
        )
    }

    fn partition(&self) -> Period {
        match self.choice {
            Choice::Unfinished { partition, .. } => partition,
            Choice::Pending(_) => Period::ALWAYS,
        }
    }

    pub fn prefilter(&self, replay: &Replayer) -> Option<Prefilter> {
        let seen = replay.tally().skew;
        replay
            .archive
            .selection
            .prefilter_for(&self.partition(), seen)
    }

    /// Whether it is Parquet whose last bytes show that it holds nothing wanted. No progress is
    /// stored for it then, so a replay that polls would find it new each time, and does not ask.
    async fn is_ruled_out(&mut self, replay: &Replayer) -> bool {
        let archive = &replay.archive;
        let is_new = matches!(self.choice, Choice::Unfinished { .. });
        if !is_new || archive.selection.max_empty_polls > 0 {
            return false;
        }
        let partition = self.partition();
        let Some(skew) = rules_out(archive, &self.object, &partition).await else {
            return false;
        };
        self.progress.note_skew(archive.signals[0], skew);
        true
    }

    /// New data that has just been overwritten is read as it is now. Any other error is given back.
    pub fn follow_overwrite(&mut self, error: StoreError) -> Result<(), ReadError> {
        let is_new = matches!(self.choice, Choice::Unfinished { .. });
        match error {
            StoreError::Changed(object) if is_new && self.overwrites < MOST_OVERWRITES => {
                self.overwrites += 1;
                self.object = object;
                self.progress = ObjectProgress::default();
                Ok(())
            }
            error => Err(ReadError::Store(error)),
        }
    }
}

/// An object, or the next part of one that is read as a stream.
pub(super) struct Read {
    /// The version that was read.
    pub object: Object,
    pub partition: Period,
    /// With all that its reading has shown so far.
    pub progress: ObjectProgress,
    pub pieces: Vec<Piece>,
    /// For a stream, how many of its stored bytes this part stands for.
    pub streamed_bytes: Option<u64>,
    /// `None` while more of it is to come.
    pub end: Option<Result<(), ReadError>>,
    /// It was not downloaded, as its statistics show that it holds nothing wanted.
    pub is_ruled_out: bool,
    busy: Option<watch::Receiver<()>>,
}

impl Read {
    pub fn part(wanted: &Wanted, cutter: &Cutter, pieces: Vec<Piece>) -> Self {
        Self {
            object: wanted.object.clone(),
            partition: wanted.partition(),
            progress: cutter.progress.clone(),
            pieces,
            streamed_bytes: None,
            end: None,
            is_ruled_out: false,
            busy: None,
        }
    }

    pub fn last(
        wanted: &Wanted,
        cutter: &Cutter,
        pieces: Vec<Piece>,
        end: Result<(), ReadError>,
    ) -> Self {
        Self {
            end: Some(end),
            ..Self::part(wanted, cutter, pieces)
        }
    }
}

struct Downloaded {
    wanted: Wanted,
    fetched: Result<Fetched, ReadError>,
    held: (Reservation, Option<OwnedSemaphorePermit>),
}

enum Fetched {
    Whole(Vec<u8>),
    /// It is too large to be held whole.
    NotYet,
    RuledOut,
}

/// Takes the objects to read. The reading ends after this is dropped.
pub(super) struct Downloader {
    replay: Arc<Replayer>,
    /// The kibibytes that may be downloaded and not yet decoded.
    window: (Arc<Semaphore>, usize),
    downloads: mpsc::Sender<AbortOnDropHandle<Downloaded>>,
}

pub(super) struct Reads {
    reads: mpsc::Receiver<Read>,
    decoder: AbortOnDropHandle<Result<(), Halt>>,
}

pub(super) fn start(replay: &Arc<Replayer>) -> (Downloader, Reads) {
    let (downloads, downloaded) = mpsc::channel(DOWNLOADS_AHEAD);
    let (decoded, reads) = mpsc::channel(DECODED_AHEAD);
    let window = (replay.context.budget.limit() / 4 / KIB).clamp(1, u32::MAX as usize);
    let decoder = AbortOnDropHandle::new(tokio::spawn(decode_in_order(
        replay.clone(),
        downloaded,
        decoded,
    )));
    let window = (Arc::new(Semaphore::new(window)), window);
    (
        Downloader {
            replay: replay.clone(),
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
        // A larger one is downloaded when its turn has come.
        let size = Some(wanted.object.size).filter(|size| *size <= MOST_WHOLE_BYTES as u64);
        let size = size.unwrap_or_default() as usize;
        let (window, whole) = &self.window;
        let room = window
            .clone()
            .acquire_many_owned(size.div_ceil(KIB).clamp(1, *whole) as u32)
            .await
            .ok();
        let request = self.replay.requests.clone().acquire_owned().await;
        let memory = self.replay.context.budget.overdraw(size);
        let replay = self.replay.clone();
        let download = tokio::spawn(async move {
            let fetched = download(&replay, &mut wanted).await;
            drop(request);
            Downloaded {
                wanted,
                fetched,
                held: (memory, room),
            }
        });
        // The decoder goes away only with the reader, or with an error that the reader gets.
        let _ = self.downloads.send(AbortOnDropHandle::new(download)).await;
    }
}

impl Reads {
    /// The next object or part of one, or `None` after the last. Safe to cancel.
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

async fn download(replay: &Replayer, wanted: &mut Wanted) -> Result<Fetched, ReadError> {
    if wanted.is_ruled_out(replay).await {
        return Ok(Fetched::RuledOut);
    }
    let limit = replay.archive.selection.limits.max_expanded_bytes as u64;
    loop {
        let size = wanted.object.size;
        if size > limit {
            let limit = limit >> 20;
            return Err(ReadError::Content(format!(
                "its {size} bytes are over max_expanded_mib, which is {limit}"
            )));
        } else if size > MOST_WHOLE_BYTES as u64 {
            return Ok(Fetched::NotYet);
        }
        let download = Download::whole(size);
        match replay.archive.store.get(&wanted.object, &download).await {
            Ok(()) => return Ok(Fetched::Whole(download.into_bytes())),
            Err(error) => wanted.follow_overwrite(error)?,
        }
    }
}

/// What has become of an object on the CPU pool.
enum Decoded {
    Whole(Box<Read>),
    /// It is too large for that, or damaged.
    ToStream(Box<Streamed>),
}

async fn decode_in_order(
    replay: Arc<Replayer>,
    mut downloads: mpsc::Receiver<AbortOnDropHandle<Downloaded>>,
    reads: mpsc::Sender<Read>,
) -> Result<(), Halt> {
    let admission = Admission {
        replay: replay.clone(),
        growth: Arc::new(AtomicUsize::new(2 * SIXTEENTHS)),
        decoding: watch::Sender::new(()),
    };
    let admitted = stream::poll_fn(|waker| downloads.poll_recv(waker))
        .then(|download| download.map_err(|error| error.to_string()))
        .and_then(move |download| admission.clone().admit(download).map(Ok));
    let mut decoded = std::pin::pin!(admitted.try_buffered(2 * replay.context.cpu.threads()));
    while let Some(outcome) = decoded.next().await {
        let (outcome, _decoding) = outcome?;
        match outcome {
            Decoded::Whole(read) => send(&replay, *read, &reads).await,
            Decoded::ToStream(object) => streaming::read(&replay, *object, &reads).await?,
        }
        if reads.is_closed() {
            break;
        }
    }
    Ok(())
}

pub(super) async fn send(replay: &Replayer, mut read: Read, reads: &mpsc::Sender<Read>) {
    read.busy = Some(replay.busy.subscribe());
    // The caller sees that the reader has gone.
    let _ = reads.send(read).await;
}

#[derive(Clone)]
struct Admission {
    replay: Arc<Replayer>,
    /// How much the last object has grown from its expanded bytes.
    growth: Arc<AtomicUsize>,
    /// Each receiver stands for an object that holds memory, and has not been passed on.
    decoding: watch::Sender<()>,
}

impl Admission {
    /// Waits for memory and starts decoding. With nothing of ours left to free any, the oldest
    /// object overdraws.
    async fn admit(
        self,
        downloaded: Downloaded,
    ) -> impl Future<Output = Result<(Decoded, watch::Receiver<()>), String>> {
        let replay = self.replay.clone();
        let growth = self.growth.clone();
        let estimate = downloaded.expanded_size().unwrap_or_default()
            * growth.load(Ordering::Relaxed)
            / SIXTEENTHS;
        let budget = &replay.context.budget;
        let is_idle = async {
            self.decoding.closed().await;
            replay.busy.closed().await;
        };
        let memory = tokio::select! {
            biased;
            memory = budget.reserve(estimate) => memory,
            () = is_idle => budget.overdraw(estimate),
        };
        let decoding = self.decoding.subscribe();
        let decoded = self
            .replay
            .context
            .cpu
            .run(move || decode(&replay, downloaded, memory, &growth));
        async move { Ok((decoded.await.map_err(|panic| panic.to_string())?, decoding)) }
    }
}

impl Downloaded {
    /// `None` unless it can be decoded whole.
    fn expanded_size(&self) -> Option<usize> {
        let Ok(Fetched::Whole(bytes)) = &self.fetched else {
            return None;
        };
        Some(expanded_size_hint(bytes)).filter(|size| *size <= MOST_WHOLE_BYTES)
    }
}

fn decode(
    replay: &Replayer,
    downloaded: Downloaded,
    memory: Reservation,
    growth: &AtomicUsize,
) -> Decoded {
    let expanded = downloaded.expanded_size();
    let Downloaded {
        wanted,
        fetched,
        held,
    } = downloaded;
    let mut cutter = wanted.cutter(replay);
    let bytes = match fetched {
        Ok(Fetched::Whole(bytes)) => Some(bytes),
        Ok(Fetched::NotYet) => None,
        Ok(Fetched::RuledOut) => {
            let mut read = Read::last(&wanted, &cutter, Vec::new(), Ok(()));
            read.is_ruled_out = true;
            return Decoded::Whole(Box::new(read));
        }
        Err(error) => {
            return Decoded::Whole(Box::new(Read::last(
                &wanted,
                &cutter,
                Vec::new(),
                Err(error),
            )));
        }
    };
    let whole = bytes.as_ref().filter(|_| expanded.is_some());
    let address = replay.archive.store.address();
    let reader = replay
        .archive
        .selection
        .whole_reader(&address, &wanted.object.key);
    let reader = reader.filtering(wanted.prefilter(replay));
    let found = match whole.map(|bytes| reader.decode_whole(bytes, cutter.form())) {
        Some(Ok(found)) => found,
        failure => {
            let refusal = failure
                .and_then(Result::err)
                .filter(|error| !error.is_about_size());
            return Decoded::ToStream(Box::new(Streamed {
                wanted,
                bytes,
                refusal,
                _held: held,
            }));
        }
    };
    drop((bytes, held));
    let read = match cutter.cut(found, memory) {
        Ok(pieces) => {
            let held: usize = pieces.iter().map(|piece| piece.memory.bytes()).sum();
            let seen = (held * SIXTEENTHS).div_ceil(expanded.unwrap_or_default().max(1));
            let least = if cutter.form() == Form::Encoded {
                SIXTEENTHS / 2
            } else {
                SIXTEENTHS
            };
            growth.store(seen.clamp(least, 16 * SIXTEENTHS), Ordering::Relaxed);
            cutter.end();
            Read::last(&wanted, &cutter, pieces, Ok(()))
        }
        Err(why) => Read::last(&wanted, &cutter, Vec::new(), Err(ReadError::Content(why.0))),
    };
    Decoded::Whole(Box::new(read))
}
