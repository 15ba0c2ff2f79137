//! The way from a live source into the pipelines, on which success means that a kill loses nothing.
//!
//! A request goes to the pipelines and to the [`journal`] at once. Its source hears yes when it is
//! synced, and the entry is released when its receipt settles. What is left at the next start is
//! sent again: see [`recovery`].

mod journal;
mod keeper;
mod protocol;
mod recovery;
mod settings;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_model::{Batch, Data, PendingSettlement, Receipt, Reservation, Signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::journal::JournalEntry;
use self::journal::{Backlog, Journal, StoredRequest};
pub(crate) use self::journal::{EntryId, blocking};
use self::keeper::Keeper;
use self::protocol::Encoded;
pub use self::protocol::{Protocol, RawRequest, Undecodable};
pub use self::settings::IntakeSettings;
use crate::export::Shared;
use crate::{Context, Counters, Outlet, Section, StartError};

/// How the name of a journal's queue begins.
pub const JOURNAL_PREFIX: &str = "journal of ";
/// Encoding so few usually takes less than a trip to another thread.
const MAX_INLINE_RECORDS: usize = 16;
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
    /// An intake whose senders wait for delivery.
    pub(crate) fn without_journal(shared: &Shared, counters: Counters) -> Self {
        let keeper = Keeper {
            owner: String::new(),
            journal: None,
            protocol: Arc::new(Encoded),
            budget: shared.budget.clone(),
            cpu: shared.cpu.clone(),
            stop: shared.stop.clone(),
            tasks: TaskTracker::new(),
            counters,
            letters: shared.dead_letters.clone(),
            kept: Mutex::default(),
        };
        Self::new(keeper, Mode::Delivered, Backlog::default())
    }

    fn new(keeper: Keeper, mode: Mode, backlog: Backlog) -> Self {
        let caught_up = CancellationToken::new();
        Self(Arc::new(Inner {
            keeper: Arc::new(keeper),
            mode,
            backlog: Mutex::new(backlog),
            caught_up,
        }))
    }

    /// Opens the journal of `owner`. Without a `protocol`, its data comes in no requests.
    pub(crate) async fn open(
        owner: String,
        context: &Context,
        settings: &IntakeSettings,
        protocol: Option<Arc<dyn Protocol>>,
    ) -> Result<Self, StartError> {
        // Whatever the settings are today, an earlier run may have left entries.
        let (journal, backlog) = match &context.storage {
            Some(storage) => {
                let queue = storage
                    .open_queue(&format!("{JOURNAL_PREFIX}{owner}"))
                    .await;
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
        let keeper = Keeper {
            owner,
            journal,
            protocol: protocol.unwrap_or_else(|| Arc::new(Encoded)),
            budget: context.budget.clone(),
            cpu: context.cpu.clone(),
            stop: context.stop.clone(),
            tasks: TaskTracker::new(),
            counters: context.counters.clone(),
            letters: context.dead_letters.clone(),
            kept: Mutex::default(),
        };
        Ok(Self::new(keeper, mode, backlog))
    }

    /// Starts to send what earlier runs have left.
    pub(crate) fn resume(&self, outlet: &Outlet) {
        let Inner {
            keeper,
            backlog,
            caught_up,
            ..
        } = &*self.0;
        let backlog = std::mem::take(&mut *backlog.lock().unwrap_or_else(PoisonError::into_inner));
        match keeper.journal.clone() {
            Some(journal) if !backlog.entries.is_empty() || backlog.fatal_attempt.is_some() => {
                let sending = recovery::run(
                    keeper.clone(),
                    journal,
                    outlet.clone(),
                    backlog,
                    caught_up.clone(),
                );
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
        self.journal()?
            .why_full()
            .map(|_| "the journal is full; try again later".to_owned())
    }

    /// Waits a while for the backlog to be sent. After an error the sender should try again later.
    pub async fn catch_up(&self) -> Result<(), &'static str> {
        if self.0.caught_up.is_cancelled() {
            return Ok(());
        }
        let waited = tokio::time::timeout(BACKLOG_PATIENCE, self.0.caught_up.cancelled());
        Box::pin(waited)
            .await
            .map_err(|_| "the requests of an earlier run go first; try again later")
    }

    /// Sends `batch`, which was decoded from `request`. Its receipt settles when its sender may be
    /// answered.
    ///
    /// Cancelling this can leave the batch with only some of its pipelines.
    pub async fn submit(&self, outlet: &Outlet, mut request: RawRequest, mut batch: Batch) {
        let keeper = &self.0.keeper;
        let signal = batch.signal();
        if self.waits_for_delivery(outlet, signal) {
            drop(request);
            return outlet.send(batch).await;
        }
        let Some(journal) = self.journal() else {
            drop(request);
            let answer = batch.replace_receipt(self.watch_for_loss(signal, batch.records()));
            outlet.send(batch.accepted()).await;
            return answer.delivered();
        };
        batch.client().inspect(|client| request.note_client(client));
        let turn = outlet.turn(signal).await;
        let (id, synced) = journal.append(StoredRequest::new(signal, request), batch.records());
        keeper.follow_new(journal, synced, outlet.exporter_names(signal), &mut batch);
        turn.send(batch.journaled(Arc::default()), Some(id)).await;
    }

    /// Sends a `batch` that its sender keeps until it is delivered. It needs no journal, but must
    /// not overtake what is in one.
    pub async fn relay(&self, outlet: &Outlet, batch: Batch) {
        self.0.caught_up.cancelled().await;
        outlet.send(batch).await;
    }

    /// Sends a `batch` of telemetry that came in no request. Its receipt settles once it is synced
    /// or, where the journal is off or full, delivered.
    pub async fn forward(&self, outlet: &Outlet, batch: Batch) {
        self.0.caught_up.cancelled().await;
        if self
            .journal()
            .is_none_or(|journal| journal.why_full().is_some())
            || outlet.is_broken()
        {
            return outlet.send(batch).await;
        }
        if batch.records() <= MAX_INLINE_RECORDS {
            return self
                .submit(outlet, Encoded::request(batch.content()), batch)
                .await;
        }
        let payload = batch.payload();
        match self
            .0
            .keeper
            .cpu
            .run(move || Encoded::request(payload.content()))
            .await
        {
            Ok(request) => self.submit(outlet, request, batch).await,
            Err(_) => outlet.send(batch).await,
        }
    }

    /// A receipt for `records` that were accepted. Unless they end up safe, the summary reports
    /// them as lost.
    pub(crate) fn watch_for_loss(&self, signal: Signal, records: usize) -> Receipt {
        self.0.keeper.watch_for_loss(signal, records)
    }

    /// For a receiver that gathers its requests into batches itself: syncs a request, unless the
    /// journal is off.
    pub async fn keep(
        &self,
        signal: Signal,
        request: impl FnOnce() -> RawRequest,
        records: usize,
    ) -> Result<Option<JournalEntry>, &'static str> {
        let Some(journal) = self.journal() else {
            return Ok(None);
        };
        let (_, synced) = journal.append(StoredRequest::new(signal, request()), records);
        synced
            .wait()
            .await
            .map(Some)
            .map_err(|_| "the journal cannot be written; try again later")
    }

    /// The batch for the records of `entries`, which are then the caller's to
    /// [release](Self::release).
    pub fn batch_of(
        &self,
        outlet: &Outlet,
        entries: &Arc<[JournalEntry]>,
        data: Data,
        memory: Reservation,
    ) -> (Batch, PendingSettlement) {
        let (receipt, pending, trail) = Receipt::with_trail();
        if let Some(journal) = self.journal() {
            journal
                .notes()
                .watch(entries.clone(), trail, outlet.exporter_names(data.signal()));
        }
        (Batch::new(data, memory, receipt).accepted(), pending)
    }

    /// Lets go of requests whose records are stored, or kept elsewhere.
    pub fn release(&self, entries: &[JournalEntry]) {
        if let Some(journal) = self.journal() {
            journal.release(entries);
        }
    }

    /// Waits for all that was sent, closes the journal, and adds to its owner's `section`.
    ///
    /// The owner must have dropped its outlets, or the pipelines do not drain.
    pub(crate) async fn finish(&self, section: &mut Section) {
        self.0.keeper.tasks.close();
        self.0.keeper.tasks.wait().await;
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
