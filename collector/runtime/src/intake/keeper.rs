//! Follows accepted requests to their end, and keeps those that nothing else has.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshet_model::{Batch, Budget, Data, Outcome, Receipt, Settlement, Signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Protocol;
use super::journal::{Journal, JournalEntry, StoredRequest, Synced};
use crate::dead_letter::{DeadLetters, KeptLetters, reason_for_all};
use crate::{Counters, CpuPool, Event, Section, StorageError, Undecodable};

pub(super) struct Keeper {
    /// Such as `receiver otlp`.
    pub owner: String,
    pub journal: Option<Journal>,
    pub protocol: Arc<dyn Protocol>,
    pub budget: Budget,
    pub cpu: CpuPool,
    pub stop: CancellationToken,
    /// One for each batch that is not settled.
    pub tasks: TaskTracker,
    pub counters: Counters,
    pub letters: Option<DeadLetters>,
    pub kept: Mutex<KeptLetters>,
}

pub(super) const RESENT: Event = Event::routine(
    "journal_resent_records",
    "sent again from the journal of an earlier run",
);
const LOST: Event = Event::loss(
    "accepted_records_lost",
    "accepted, and not delivered to every exporter",
);
const PROBLEMS: Event = Event::loss("journal_problems", "problems with accepted requests");

impl Keeper {
    fn kept(&self) -> MutexGuard<'_, KeptLetters> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_problem(&self, problem: String) {
        self.counters.add_named(&PROBLEMS, 1, problem);
    }

    pub fn watch_for_loss(&self, signal: Signal, records: usize) -> Receipt {
        let (receipt, pending) = Receipt::new();
        let counters = self.counters.clone();
        self.tasks.spawn(async move {
            if !pending.wait().await.is_safe() {
                counters.add_of(&LOST, signal, records);
            }
        });
        receipt
    }

    /// Takes over listening to `batch`, and settles the receipt that it had once its request is
    /// `synced`.
    pub fn follow_new(
        self: &Arc<Self>,
        journal: &Journal,
        synced: Synced,
        exporters: Arc<BTreeSet<String>>,
        batch: &mut Batch,
    ) {
        let (receipt, pending, trail) = Receipt::with_trail();
        let answer = batch.replace_receipt(receipt);
        let keeper = self.clone();
        let journal = journal.clone();
        self.tasks.spawn(async move {
            // The batch is on its way, so a refusal would only make its sender repeat it.
            let Ok(entry) = synced.wait().await else {
                return answer.settle_as(&pending.wait().await);
            };
            answer.delivered();
            journal.notes().watch(Arc::new([entry]), trail, exporters);
            keeper
                .conclude(&journal, &[entry], pending.wait().await)
                .await;
        });
    }

    /// Releases `entries` of telemetry, unless their `settlement` leaves them to the next start.
    pub async fn conclude(
        &self,
        journal: &Journal,
        entries: &[JournalEntry],
        settlement: Settlement,
    ) {
        match settlement.outcome {
            _ if settlement.is_safe() => journal.release(entries),
            Outcome::Failed if self.stop.is_cancelled() => {}
            Outcome::Failed => {
                self.note_problem(format!(
                    "requests wait in the journal for a restart: {}",
                    settlement.reason
                ));
            }
            // Boxed, so that the task is small for the long time that it may wait.
            _ => Box::pin(self.keep_rejected(journal, entries, &settlement.reason)).await,
        }
    }

    /// A processor or a connector has rejected a whole batch, of which the journal has the only
    /// copy.
    async fn keep_rejected(&self, journal: &Journal, entries: &[JournalEntry], reason: &str) {
        for entry in entries {
            let read = journal.read(&[*entry]).await.map(|mut found| found.pop());
            let Ok(Some((_, Some(request)))) = read else {
                self.note_problem(format!(
                    "a rejected request cannot be read from the journal: {reason}"
                ));
                continue;
            };
            let Ok(data) = self.decode(request).await else {
                self.note_problem(format!(
                    "a rejected request cannot be decoded again: {reason}"
                ));
                continue;
            };
            let signal = data.signal();
            let records = data.records();
            if let Err(cause) = self.write_letter(data, reason).await {
                tracing::error!(
                    "{}: {} are lost: {cause}",
                    self.owner,
                    signal.count(records as u64)
                );
                self.counters.add_of(&LOST, signal, records);
            }
            tracing::warn!(
                "{}: {} were rejected: {reason}",
                self.owner,
                signal.count(records as u64)
            );
            journal.release(&[*entry]);
        }
    }

    pub async fn decode(&self, request: StoredRequest) -> Result<Data, Undecodable> {
        let protocol = self.protocol.clone();
        let decoded = self.cpu.run(move || decode(&*protocol, &request)).await;
        decoded.unwrap_or_else(|panic| Err(panic.to_string().into()))
    }

    pub async fn write_letter(&self, data: Data, reason: &str) -> Result<(), StorageError> {
        let signal = data.signal();
        let records = data.records();
        let reasons = reason_for_all(data.records(), reason);
        let memory = self.budget.overdraw(data.heap_bytes());
        let payload = Batch::new(data, memory, Receipt::new().0).payload();
        let time = self
            .letters()?
            .keep(&self.folder_name(), payload, None, reasons)
            .await?;
        self.kept().add(signal, records, time, false);
        Ok(())
    }

    /// Moves a request from the journal to the dead letters, as it was received.
    pub async fn keep_undecoded(
        &self,
        journal: &Journal,
        entry: JournalEntry,
        request: &StoredRequest,
        why: &str,
    ) {
        let keeping = async {
            self.letters()?
                .keep_undecoded(&self.folder_name(), request.raw(), why)
                .await
        };
        match keeping.await {
            Ok(path) => {
                journal.release(&[entry]);
                self.note_problem(format!("a request was moved to {}: {why}", path.display()));
            }
            Err(cause) => {
                self.note_problem(format!("a request stays in the journal: {why}; {cause}"))
            }
        }
    }

    fn letters(&self) -> Result<&DeadLetters, StorageError> {
        self.letters
            .as_ref()
            .ok_or_else(|| "there is no state directory for dead letters".into())
    }

    fn folder_name(&self) -> String {
        self.owner.replace(' ', "-")
    }

    pub async fn finish(&self, section: &mut Section) {
        if let Some(journal) = &self.journal {
            journal.close().await;
        }
        self.counters.add_to(section);
        if let Some(journal) = self
            .journal
            .as_ref()
            .filter(|journal| journal.size().items > 0)
        {
            let records = journal.size().items;
            let place = journal.location();
            section.details.push(format!(
                "records in the journal, for the next start: {records}, in {place}"
            ));
        }
        if let Some(letters) = &self.letters {
            let folder = letters.folder_of(&self.folder_name());
            section.details.extend(self.kept().lines(&folder));
        }
    }
}

pub(super) fn decode(
    protocol: &dyn Protocol,
    request: &StoredRequest,
) -> Result<Data, Undecodable> {
    let signal: Signal = request
        .signal()
        .ok_or("its signal is one of a later release")?;
    let mut data = protocol.decode(signal, &request.raw())?;
    data.date_untimed_logs(request.arrival);
    Ok(data)
}
