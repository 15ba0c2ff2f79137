//! The thread that writes a journal. Requests that arrive during one sync share the next.

use std::sync::{Arc, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::record::{Progress, Record};
use super::{Append, Backlog, JournalEntry, Notes, READ_BYTES, Shared, lock};
use crate::{DurableQueue, StorageError};

/// How often the notes are stored, and a disk that has refused is tried again.
const TICK: Duration = Duration::from_secs(1);
/// While several senders are at work, syncs begin at least this far apart. A sync costs the CPU as
/// much as ten small requests do, so larger groups are worth the wait. A lone sender never waits.
const BUSY_SYNC_INTERVAL: Duration = Duration::from_millis(1);
/// The free space that ends a refusal. With much less, the disk would be full again at once.
const PROBE_BYTES: usize = 256 << 10;

pub(super) struct Writer {
    /// The queue's numbers of the stored notes, and of the stored attempt. A crash can leave two of
    /// either.
    progress: Vec<u64>,
    attempt: Vec<u64>,
    last_tick: Instant,
}

impl Writer {
    /// Finds what earlier runs have left, and starts the thread. Blocks.
    pub fn start(shared: &Arc<Shared>) -> Result<Backlog, StorageError> {
        let mut writer = Self {
            progress: Vec::new(),
            attempt: Vec::new(),
            last_tick: Instant::now(),
        };
        let mut backlog = Backlog::default();
        let mut progress = Progress::default();
        let mut from = 0;
        loop {
            let entries = shared.with_queue(|queue| queue.read(from, READ_BYTES))?;
            let Some((last, _)) = entries.last() else {
                break;
            };
            from = last + 1;
            for (number, entry) in entries {
                match Record::from_entry(entry)? {
                    Record::Request(request) => backlog.entries.push(JournalEntry {
                        id: request.id,
                        number,
                    }),
                    Record::Progress(latest) => {
                        progress = latest;
                        writer.progress.push(number);
                    }
                    Record::Attempt(latest) => {
                        backlog.fatal_attempt = Some(latest);
                        writer.attempt.push(number);
                    }
                }
            }
        }
        *lock(&shared.notes) = Notes::load(progress, &backlog.entries);
        let shared = Arc::downgrade(shared);
        let spawned = thread::Builder::new()
            .name("freshet-journal".to_owned())
            .spawn(move || writer.run(&shared));
        spawned.map_err(|error| StorageError(format!("cannot start a thread: {error}")))?;
        Ok(backlog)
    }

    /// Runs until the journal is closed or, after a start that failed, dropped.
    fn run(mut self, shared: &Weak<Shared>) {
        while let Some(shared) = shared.upgrade() {
            let mut work = lock(&shared.work);
            let is_idle =
                work.appends.is_empty() && work.releases.is_empty() && work.attempt.is_none();
            if is_idle && !work.closing {
                work.asleep = true;
                work = shared
                    .more_work
                    .wait_timeout(work, TICK)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0;
                work.asleep = false;
            }
            let appends = std::mem::take(&mut work.appends);
            let releases = std::mem::take(&mut work.releases);
            let attempt = work.attempt.take();
            let closing = work.closing;
            drop(work);

            let next_sync = (appends.len() > 1).then(|| Instant::now() + BUSY_SYNC_INTERVAL);
            append(&shared, appends);
            release(&shared, &releases);
            if let Some((attempt, stored)) = attempt {
                // Without it, the next start only takes longer to find a fatal request.
                let _ = replace(&shared, &mut self.attempt, attempt.map(Record::Attempt));
                let _ = stored.send(());
            }
            if closing {
                return self.close(&shared);
            }
            // Once it is dropped, another collector may have the files.
            if self.last_tick.elapsed() >= TICK && Arc::strong_count(&shared) > 1 {
                self.last_tick = Instant::now();
                self.store_notes(&shared, false);
                probe(&shared);
            }
            if let Some(next_sync) = next_sync {
                thread::sleep(next_sync.saturating_duration_since(Instant::now()));
            }
        }
    }

    fn store_notes(&mut self, shared: &Shared, all: bool) {
        let Some(progress) = lock(&shared.notes).update(all) else {
            return;
        };
        let record = (!progress.notes.is_empty()).then_some(Record::Progress(progress));
        if let Err(cause) = replace(shared, &mut self.progress, record) {
            lock(&shared.notes).mark_unstored();
            if all {
                tracing::warn!("{cause}; the next start may send some records again");
            }
        }
    }

    fn close(mut self, shared: &Shared) {
        self.store_notes(shared, true);
        lock(&shared.queue).take();
        if let Some(closed) = lock(&shared.work).closed.take() {
            let _ = closed.send(());
        }
    }
}

/// Does `work`, and publishes the queue's new size.
fn change<T>(
    shared: &Shared,
    work: impl FnOnce(&mut dyn DurableQueue) -> Result<T, StorageError>,
) -> Result<T, StorageError> {
    shared.with_queue(|queue| {
        let outcome = work(queue);
        lock(&shared.work).size = queue.size();
        outcome
    })
}

fn append(shared: &Shared, appends: Vec<Append>) {
    if appends.is_empty() {
        return;
    }
    let mut entries = Vec::with_capacity(appends.len());
    let mut waiting = Vec::with_capacity(appends.len());
    for Append {
        request,
        records,
        synced,
    } in appends
    {
        waiting.push((request.id, synced));
        entries.push(Record::Request(request).into_entry(records));
    }
    let first = change(shared, |queue| {
        queue
            .check_spare_room()
            .and_then(|()| queue.append(&entries))
    });
    note_health(shared, first.clone().err());
    let mut unwanted = Vec::new();
    for (position, (id, synced)) in (0..).zip(waiting) {
        let entry = first.clone().map(|first| JournalEntry {
            id,
            number: first + position,
        });
        // Its client has gone, and was never told yes.
        if let Err(Ok(entry)) = synced.send(entry) {
            unwanted.push(entry.number);
        }
    }
    release(shared, &unwanted);
}

fn release(shared: &Shared, numbers: &[u64]) {
    if !numbers.is_empty()
        && let Err(cause) = change(shared, |queue| queue.release(numbers))
    {
        tracing::warn!("{cause}; a restart may send some records again");
    }
}

/// Stores `record`, and only then releases the `earlier` ones of its kind.
fn replace(
    shared: &Shared,
    earlier: &mut Vec<u64>,
    record: Option<Record>,
) -> Result<(), StorageError> {
    let entry = record.map(|record| record.into_entry(0));
    let number = entry
        .map(|entry| change(shared, |queue| queue.append(&[entry])))
        .transpose()?;
    release(shared, &std::mem::replace(earlier, Vec::from_iter(number)));
    Ok(())
}

fn probe(shared: &Shared) {
    if lock(&shared.work).unwritable.is_some() {
        let probed = shared.with_queue(|queue| {
            queue
                .check_spare_room()
                .and_then(|()| queue.probe(PROBE_BYTES))
        });
        note_health(shared, probed.err());
    }
}

fn note_health(shared: &Shared, failure: Option<StorageError>) {
    let before = std::mem::replace(&mut lock(&shared.work).unwritable, failure.clone());
    match (before, failure) {
        (None, Some(cause)) => tracing::error!("{cause}; senders are held back until that passes"),
        (Some(_), None) => {
            tracing::info!("the journal in {} can be written again", shared.location)
        }
        _ => {}
    }
}
