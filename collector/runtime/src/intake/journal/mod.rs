//! The requests that senders were told yes about, on disk until every exporter is done with them.

mod notes;
mod record;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use self::notes::Notes;
use self::record::Record;
pub(crate) use self::record::{Attempt, EntryId, StoredRequest};
use self::writer::Writer;
use crate::{DurableQueue, QueueEntry, QueueSize, Status, StorageError};

/// Each takes some memory, for its place in the files.
const MAX_ENTRIES: u64 = 1_000_000;
/// How much is read from the disk at a time.
const READ_BYTES: usize = 1 << 20;

/// A request that is in a journal. Unless it is released, the next start sends it again.
#[derive(Debug, Clone, Copy)]
pub struct JournalEntry {
    pub(crate) id: EntryId,
    /// Its number in the queue.
    number: u64,
}

/// A request on its way to the disk.
pub(crate) struct Synced(oneshot::Receiver<Result<JournalEntry, StorageError>>);

impl Synced {
    pub async fn wait(self) -> Result<JournalEntry, StorageError> {
        self.0.await.unwrap_or_else(|_| Err(closed()))
    }
}

/// What earlier runs have left in a journal.
#[derive(Default)]
pub(crate) struct Backlog {
    /// In the order of their arrival.
    pub entries: Vec<JournalEntry>,
    /// Set if the last run ended abruptly while it was sending an earlier backlog.
    pub fatal_attempt: Option<Attempt>,
}

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

struct Shared {
    /// Taken away when it is closed.
    queue: Mutex<Option<Box<dyn DurableQueue>>>,
    location: String,
    max_bytes: u64,
    work: Mutex<Work>,
    /// Wakes the writer's thread.
    more_work: Condvar,
    notes: Mutex<Notes>,
}

/// What the writer's thread is asked to do, and what it has found.
#[derive(Default)]
struct Work {
    next_id: EntryId,
    appends: Vec<Append>,
    releases: Vec<u64>,
    /// The attempt to store in place of the last, and who waits for that.
    attempt: Option<(Option<Attempt>, oneshot::Sender<()>)>,
    closing: bool,
    /// Who waits for it to be closed.
    closed: Option<oneshot::Sender<()>>,
    /// The writer waits for `more_work`. While it does not, waking it would be a system call in
    /// vain.
    asleep: bool,
    size: QueueSize,
    /// Why nothing can be appended, until that passes.
    unwritable: Option<StorageError>,
}

struct Append {
    request: StoredRequest,
    records: usize,
    synced: oneshot::Sender<Result<JournalEntry, StorageError>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn with_queue<T>(
        &self,
        work: impl FnOnce(&mut dyn DurableQueue) -> Result<T, StorageError>,
    ) -> Result<T, StorageError> {
        let mut queue = lock(&self.queue);
        work(queue.as_deref_mut().ok_or_else(closed)?)
    }
}

fn closed() -> StorageError {
    StorageError("the journal is closed".to_owned())
}

impl Journal {
    /// Reads all of `queue` once, and starts the thread that writes to it.
    pub async fn open(
        queue: Box<dyn DurableQueue>,
        max_bytes: u64,
    ) -> Result<(Self, Backlog), StorageError> {
        let location = queue.location();
        let next_id = EntryId {
            run: fastrand::u64(..),
            sequence: 0,
        };
        let shared = Arc::new(Shared {
            work: Mutex::new(Work {
                next_id,
                size: queue.size(),
                ..Work::default()
            }),
            queue: Mutex::new(Some(queue)),
            location: location.clone(),
            max_bytes,
            more_work: Condvar::new(),
            notes: Mutex::default(),
        });
        let journal = Self(shared.clone());
        let backlog = blocking(move || Writer::start(&shared)).await;
        let backlog =
            backlog.map_err(|cause| StorageError(format!("the journal in {location}: {cause}")))?;
        Ok((journal, backlog))
    }

    pub fn location(&self) -> &str {
        &self.0.location
    }

    pub fn size(&self) -> QueueSize {
        lock(&self.0.work).size
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.0.notes)
    }

    /// Why it takes no more for now, if it does not.
    pub fn why_full(&self) -> Option<String> {
        let work = lock(&self.0.work);
        let QueueSize { entries, bytes, .. } = work.size;
        match &work.unwritable {
            Some(cause) => Some(format!("the journal takes no more: {cause}")),
            None if bytes >= self.0.max_bytes || entries >= MAX_ENTRIES => Some(format!(
                "the journal is full, with {entries} requests in {bytes} bytes"
            )),
            None => None,
        }
    }

    /// Gives `request` its id, and queues it for the next sync. If nobody waits for that, it is
    /// released again.
    pub fn append(&self, mut request: StoredRequest, records: usize) -> (EntryId, Synced) {
        let (synced, outcome) = oneshot::channel();
        let id = self.ask(|work| {
            let id = work.next_id;
            work.next_id.sequence += 1;
            request.id = id;
            if !work.closing {
                work.appends.push(Append {
                    request,
                    records,
                    synced,
                });
            }
            id
        });
        (id, Synced(outcome))
    }

    pub fn release(&self, entries: &[JournalEntry]) {
        self.notes().forget(entries);
        self.ask(|work| {
            work.releases
                .extend(entries.iter().map(|entry| entry.number))
        });
    }

    /// Returns once `attempt` is stored, or could not be: a full disk must not keep a backlog from
    /// draining.
    pub async fn note_attempt(&self, attempt: Option<Attempt>) {
        let (stored, outcome) = oneshot::channel();
        self.ask(|work| work.attempt = Some((attempt, stored)));
        let _ = outcome.await;
    }

    /// The first of `entries` and perhaps more, in order. One that was damaged on the disk has no
    /// request.
    pub async fn read(
        &self,
        entries: &[JournalEntry],
    ) -> Result<Vec<(JournalEntry, Option<StoredRequest>)>, StorageError> {
        let Some(&first) = entries.first() else {
            return Ok(Vec::new());
        };
        let shared = self.0.clone();
        let max_bytes = if entries.len() == 1 { 0 } else { READ_BYTES };
        let found =
            blocking(move || shared.with_queue(|queue| queue.read(first.number, max_bytes)))
                .await?;
        let mut found: BTreeMap<u64, QueueEntry> = found.into_iter().collect();
        let last = found.keys().next_back().copied().unwrap_or(first.number);
        let mut requests = Vec::new();
        for &entry in entries.iter().take_while(|entry| entry.number <= last) {
            let request = match found
                .remove(&entry.number)
                .map(Record::from_entry)
                .transpose()?
            {
                Some(Record::Request(request)) => Some(request),
                _ => None,
            };
            requests.push((entry, request));
        }
        Ok(requests)
    }

    /// Stores which exporters are done with what is left, and lets go of the files.
    pub async fn close(&self) {
        let (closed, outcome) = oneshot::channel();
        self.ask(|work| {
            work.closing = true;
            work.closed = Some(closed);
        });
        let _ = outcome.await;
    }

    /// Shows its size and its health in `status`.
    pub fn report_to(&self, status: &Status, owner: &str) {
        let labels = [("owner", owner)];
        let observe = |name, read: fn(QueueSize) -> u64| {
            let shared = Arc::downgrade(&self.0);
            let reading = move || {
                shared
                    .upgrade()
                    .map_or(0, |shared| read(Self(shared).size()))
            };
            status.observe(name, &labels, false, reading);
        };
        observe("freshet_journal_records", |size| size.items);
        observe("freshet_journal_bytes", |size| size.bytes);
        status
            .gauge("freshet_journal_limit_bytes", &labels)
            .set(self.0.max_bytes);
        let shared = Arc::downgrade(&self.0);
        let owner = owner.to_owned();
        status.add_check(move || Some(format!("{owner}: {}", Self(shared.upgrade()?).why_full()?)));
    }

    fn ask<T>(&self, change: impl FnOnce(&mut Work) -> T) -> T {
        let mut work = lock(&self.0.work);
        let value = change(&mut work);
        let is_asleep = std::mem::take(&mut work.asleep);
        drop(work);
        if is_asleep {
            self.0.more_work.notify_one();
        }
        value
    }
}

/// Runs `work` on a thread that may wait for the disk.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StorageError> + Send + 'static,
) -> Result<T, StorageError> {
    spawn_blocking(work)
        .await
        .map_err(|panic| StorageError(panic.to_string()))?
}
