//! The way from a live source into the pipelines, on which success means that a kill loses nothing.
//!
//! A request goes to the pipelines and to the [`journal`] at once. Its source hears yes when it is synced, and the entry
//! is released when its receipt settles. What is left at the next start is sent again: see [`recovery`].

mod journal;
mod keeper;
mod protocol;
mod recovery;
mod settings;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_model::{Batch, Data, PendingSettlement, Receipt, Reservation, Signal};
use tokio_util::sync::CancellationToken;

pub use self::journal::JournalEntry;
use self::journal::{Backlog, Journal, StoredRequest};
pub(crate) use self::journal::{EntryId, blocking};
use self::keeper::Keeper;
use self::protocol::Encoded;
pub use self::protocol::{Protocol, RawRequest};
pub use self::settings::IntakeSettings;
use crate::{Context, Outlet, Section};

/// How the name of a journal's queue begins.
pub const JOURNAL_PREFIX: &str = "journal of ";
/// How long a new request waits for the backlog to be sent before its sender is told to retry.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(5);

/// Takes a live receiver's data, and keeps it safe until it is delivered. Clones share it.
#[derive(Clone)]
pub struct Intake(Arc<Inner>);

struct Inner {
    keeper: Arc<Keeper>,
    mode: Mode,
    backlog: Mutex<Backlog>,
    /// Cancelled once the backlog is in the pipelines, so that nothing overtakes it.
    caught_up: CancellationToken,
}

/// When a source hears yes.
enum Mode {
    Delivered,
    Synced(Journal),
    /// At once, which the user has chosen.
    InMemory,
}

impl Intake {
    /// Opens the journal of a receiver that decodes requests by `protocol`.
    pub async fn open(
        context: &Context,
        settings: &IntakeSettings,
        protocol: Arc<dyn Protocol>,
    ) -> Result<Self, String> {
        Self::open_for(format!("receiver {}", context.id), context, settings, protocol).await
    }

    /// Opens the journal of a receiver that has no requests, and uses only [`Self::forward`].
    pub async fn open_for_batches(context: &Context, settings: &IntakeSettings) -> Result<Self, String> {
        Self::open(context, settings, Arc::new(Encoded)).await
    }

    /// Opens the journal of what the stateful processors of the pipeline `context.id` emit.
    pub(crate) async fn open_for_results(context: &Context) -> Result<Self, String> {
        let owner = format!("pipeline {}", context.id);
        Self::open_for(owner, context, &IntakeSettings::default(), Arc::new(Encoded)).await
    }

    async fn open_for(
        owner: String,
        context: &Context,
        settings: &IntakeSettings,
        protocol: Arc<dyn Protocol>,
    ) -> Result<Self, String> {
        // Whatever the settings are today, an earlier run may have left entries.
        let (journal, backlog) = match &context.storage {
            Some(storage) => {
                let queue = storage.open_queue(&format!("{JOURNAL_PREFIX}{owner}")).await;
                let max_bytes = u64::from(settings.journal.max_size_mib) << 20;
                let opened = Journal::open(queue.map_err(|error| error.0)?, max_bytes).await;
                let (journal, backlog) = opened.map_err(|error| error.0)?;
                journal.report_to(&context.status, &owner);
                (Some(journal), backlog)
            }
            None => (None, Backlog::default()),
        };
        let mode = match &journal {
            _ if settings.wait_for_delivery => Mode::Delivered,
            _ if !settings.journal.enabled => Mode::InMemory,
            Some(journal) => Mode::Synced(journal.clone()),
            None => Mode::Delivered,
        };
        let keeper = Arc::new(Keeper::new(owner, context, journal, protocol));
        let caught_up = CancellationToken::new();
        Ok(Self(Arc::new(Inner { keeper, mode, backlog: Mutex::new(backlog), caught_up })))
    }

    /// Starts to send what earlier runs have left. A receiver calls it first thing when it runs.
    pub fn resume(&self, outlet: &Outlet) {
        let Inner { keeper, backlog, caught_up, .. } = &*self.0;
        let backlog = std::mem::take(&mut *backlog.lock().unwrap_or_else(PoisonError::into_inner));
        match keeper.journal.clone() {
            Some(journal) if !backlog.entries.is_empty() || backlog.fatal_attempt.is_some() => {
                let sending =
                    recovery::run(keeper.clone(), journal, outlet.clone(), backlog, caught_up.clone());
                keeper.tasks.spawn(sending);
            }
            _ => caught_up.cancel(),
        }
    }

    /// Whether senders of `signal` are answered only after delivery.
    pub fn waits_for_delivery(&self, outlet: &Outlet, signal: Signal) -> bool {
        matches!(self.0.mode, Mode::Delivered) || outlet.waits_for_result(signal)
    }

    /// Why a sender of `signal` should try again later, if it should.
    pub fn refusal(&self, outlet: &Outlet, signal: Signal) -> Option<String> {
        if let Some(exporter) = outlet.full_exporter(signal) {
            return Some(format!("the queue of {exporter} is full; try again later"));
        }
        if outlet.is_broken() {
            return Some("a pipeline has stopped on an internal error; try again later".to_owned());
        }
        // The cause names local paths, so it goes to the log and not to senders.
        self.journal()?.why_full().map(|_| "the journal is full; try again later".to_owned())
    }

    /// Waits a while for the backlog to be sent. After an error the sender should try again later.
    pub async fn catch_up(&self) -> Result<(), &'static str> {
        if self.0.caught_up.is_cancelled() {
            return Ok(());
        }
        let waited = tokio::time::timeout(BACKLOG_PATIENCE, self.0.caught_up.cancelled());
        Box::pin(waited).await.map_err(|_| "the requests of an earlier run go first; try again later")
    }

    /// Sends `batch`, which was decoded from `request`. Its receipt settles when its sender may be answered.
    ///
    /// Cancelling this can leave the batch with only some of its pipelines.
    pub async fn submit(&self, outlet: &Outlet, request: RawRequest, mut batch: Batch) {
        let (keeper, signal) = (&self.0.keeper, batch.signal());
        if self.waits_for_delivery(outlet, signal) {
            drop(request);
            return outlet.send(batch).await;
        }
        let Some(journal) = self.journal() else {
            drop(request);
            let answer = keeper.follow_in_memory(&mut batch);
            outlet.send(batch.accepted()).await;
            return answer.delivered();
        };
        let turn = outlet.turn(signal).await;
        let (id, synced) = journal.append(StoredRequest::new(signal, request), batch.data().records());
        keeper.follow_new(journal, synced, outlet.exporter_names(signal), &mut batch);
        turn.send(batch.journaled(Arc::default()), Some(id)).await;
    }

    /// Sends a `batch` of telemetry that came in no request. Its receipt settles once it is synced or, where the
    /// journal is off or full, delivered.
    pub async fn forward(&self, outlet: &Outlet, batch: Batch) {
        self.0.caught_up.cancelled().await;
        if self.journal().is_none_or(|journal| journal.why_full().is_some()) || outlet.is_broken() {
            return outlet.send(batch).await;
        }
        let payload = batch.payload();
        match self.0.keeper.cpu.run(move || Encoded::request(payload.data())).await {
            Ok(request) => self.submit(outlet, request, batch).await,
            Err(_) => outlet.send(batch).await,
        }
    }

    /// For a receiver that gathers rows itself: syncs a request, unless the journal is off.
    pub async fn keep_rows(
        &self,
        request: impl FnOnce() -> RawRequest,
        rows: usize,
    ) -> Result<Option<JournalEntry>, &'static str> {
        let Some(journal) = self.journal() else { return Ok(None) };
        let (_, synced) = journal.append(StoredRequest::new(Signal::Rows, request()), rows);
        synced.wait().await.map(Some).map_err(|_| "the journal cannot be written; try again later")
    }

    /// The batch for the rows of `entries`, which are then the caller's to [release](Self::release).
    pub fn batch_of_rows(
        &self,
        outlet: &Outlet,
        entries: &Arc<[JournalEntry]>,
        rows: Data,
        memory: Reservation,
    ) -> (Batch, PendingSettlement) {
        let (receipt, pending, trail) = Receipt::with_trail();
        if let Some(journal) = self.journal() {
            journal.notes().watch(entries.clone(), trail, outlet.exporter_names(Signal::Rows));
        }
        (Batch::new(rows, memory, receipt).accepted(), pending)
    }

    /// Lets go of requests whose rows are stored, or kept elsewhere.
    pub fn release(&self, entries: &[JournalEntry]) {
        if let Some(journal) = self.journal() {
            journal.release(entries);
        }
    }

    /// Waits for all that was sent. The receiver must have dropped its outlets, or the pipelines do not drain.
    pub async fn settled(&self) {
        self.0.keeper.tasks.close();
        self.0.keeper.tasks.wait().await;
    }

    /// Once all is [settled](Self::settled), closes the journal and adds to the receiver's `section`.
    pub async fn finish(&self, section: &mut Section) {
        self.settled().await;
        self.0.keeper.finish(section).await;
    }

    /// The journal, if new requests go into it.
    fn journal(&self) -> Option<&Journal> {
        match &self.0.mode {
            Mode::Synced(journal) => Some(journal),
            _ => None,
        }
    }
}
