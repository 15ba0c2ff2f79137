//! Follows accepted requests to their end, and keeps those that nothing else has.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshet_model::{Batch, Budget, Data, Outcome, Receipt, Settlement, Signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Protocol;
use super::journal::{Journal, JournalEntry, StoredRequest, Synced};
use crate::dead_letter::{DeadLetters, LetterTally, reason_for_all};
use crate::{Context, CpuPool, RecordCounts, Section};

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
    letters: Option<DeadLetters>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    /// The records of earlier runs that were sent again.
    pub resent: RecordCounts,
    /// Accepted, in requests that were then not delivered and could not be kept.
    lost: RecordCounts,
    dead_lettered: LetterTally,
    /// Each is said once, however many requests it is about.
    problems: BTreeSet<String>,
}

/// So many different problems reach the summary. The log has them all.
const MAX_PROBLEMS: usize = 10;

impl Keeper {
    pub fn new(
        owner: String,
        context: &Context,
        journal: Option<Journal>,
        protocol: Arc<dyn Protocol>,
    ) -> Self {
        Self {
            owner,
            journal,
            protocol,
            budget: context.budget.clone(),
            cpu: context.cpu.clone(),
            stop: context.stop.clone(),
            tasks: TaskTracker::new(),
            letters: context.dead_letters.clone(),
            tally: Mutex::default(),
        }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_problem(&self, problem: String) {
        let problems = &mut self.tally().problems;
        if problems.contains(&problem) {
            return;
        }
        tracing::error!("{}: {problem}", self.owner);
        if problems.len() < MAX_PROBLEMS {
            problems.insert(problem);
        }
    }

    /// Takes over listening to `batch`, and returns the receipt that it had.
    pub fn follow_in_memory(self: &Arc<Self>, batch: &mut Batch) -> Receipt {
        let (receipt, pending) = Receipt::new();
        let (keeper, signal, records) = (self.clone(), batch.signal(), batch.data().records());
        self.tasks.spawn(async move {
            if !pending.wait().await.is_safe() {
                keeper.tally().lost.add(signal, records);
            }
        });
        batch.replace_receipt(receipt)
    }

    /// Takes over listening to `batch`, and settles the receipt that it had once its request is `synced`.
    pub fn follow_new(
        self: &Arc<Self>,
        journal: &Journal,
        synced: Synced,
        exporters: Arc<BTreeSet<String>>,
        batch: &mut Batch,
    ) {
        let (receipt, pending, trail) = Receipt::with_trail();
        let answer = batch.replace_receipt(receipt);
        let (keeper, journal) = (self.clone(), journal.clone());
        self.tasks.spawn(async move {
            // The batch is on its way, so a refusal would only make its sender repeat it.
            let Ok(entry) = synced.wait().await else { return answer.settle_as(&pending.wait().await) };
            answer.delivered();
            journal.notes().watch(Arc::new([entry]), trail, exporters);
            keeper.conclude(&journal, &[entry], pending.wait().await).await;
        });
    }

    /// Releases `entries` of telemetry, unless their `settlement` leaves them to the next start.
    pub async fn conclude(&self, journal: &Journal, entries: &[JournalEntry], settlement: Settlement) {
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

    /// A processor or a connector has rejected a whole batch, of which the journal has the only copy.
    async fn keep_rejected(&self, journal: &Journal, entries: &[JournalEntry], reason: &str) {
        for entry in entries {
            let read = journal.read(&[*entry]).await.map(|mut found| found.pop());
            let Ok(Some((_, Some(request)))) = read else {
                self.note_problem(format!("a rejected request cannot be read from the journal: {reason}"));
                continue;
            };
            let Ok(data) = self.decode(request).await else {
                self.note_problem(format!("a rejected request cannot be decoded again: {reason}"));
                continue;
            };
            let (signal, records) = (data.signal(), data.records());
            if let Err(cause) = self.write_letter(data, reason).await {
                tracing::error!("{}: {} are lost: {cause}", self.owner, signal.count(records as u64));
                self.tally().lost.add(signal, records);
            }
            tracing::warn!("{}: {} were rejected: {reason}", self.owner, signal.count(records as u64));
            journal.release(&[*entry]);
        }
    }

    pub async fn decode(&self, request: StoredRequest) -> Result<Data, String> {
        let protocol = self.protocol.clone();
        let decoded = self.cpu.run(move || decode(&*protocol, &request)).await;
        decoded.unwrap_or_else(|panic| Err(panic.to_string()))
    }

    pub async fn write_letter(&self, data: Data, reason: &str) -> Result<(), String> {
        let (signal, records) = (data.signal(), data.records());
        let reasons = reason_for_all(&data, reason);
        let memory = self.budget.overdraw(data.heap_bytes());
        let payload = Batch::new(data, memory, Receipt::new().0).payload();
        let time = self.letters()?.keep(&self.folder_name(), payload, None, reasons).await?;
        self.tally().dead_lettered.add(signal, records, time);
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
        let keeping = async { self.letters()?.keep_undecoded(&self.folder_name(), request.raw(), why).await };
        match keeping.await {
            Ok(path) => {
                journal.release(&[entry]);
                self.note_problem(format!("a request was moved to {}: {why}", path.display()));
            }
            Err(cause) => self.note_problem(format!("a request stays in the journal: {why}; {cause}")),
        }
    }

    fn letters(&self) -> Result<&DeadLetters, String> {
        self.letters.as_ref().ok_or_else(|| "there is no state directory for dead letters".to_owned())
    }

    fn folder_name(&self) -> String {
        self.owner.replace(' ', "-")
    }

    pub async fn finish(&self, section: &mut Section) {
        if let Some(journal) = &self.journal {
            journal.close().await;
        }
        let tally = std::mem::take(&mut *self.tally());
        if tally.resent.total() > 0 {
            section.details.push(format!("sent again from the journal of an earlier run: {}", tally.resent));
        }
        if let Some(journal) = self.journal.as_ref().filter(|journal| journal.size().items > 0) {
            let (records, place) = (journal.size().items, journal.location());
            section
                .details
                .push(format!("records in the journal, for the next start: {records}, in {place}"));
        }
        if let Some(letters) = &self.letters {
            section
                .details
                .extend(tally.dead_lettered.line_for_unprocessed(&letters.folder_of(&self.folder_name())));
        }
        if tally.lost.total() > 0 {
            section.add_problem(format!("accepted, and not delivered to every exporter: {}", tally.lost));
        }
        tally.problems.into_iter().for_each(|problem| section.add_problem(problem));
    }
}

pub(super) fn decode(protocol: &dyn Protocol, request: &StoredRequest) -> Result<Data, String> {
    let signal: Signal = request.signal().ok_or("its signal is one of a later release")?;
    let mut data = protocol.decode(signal, &request.raw())?;
    data.date_untimed_logs(request.arrival);
    Ok(data)
}
