//! How a source hears what became of its data.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::oneshot;

/// What became of data, in rising order of badness.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// It is stored, or was dropped on purpose.
    #[default]
    Delivered,
    /// The data is at fault, and sending it again would not help.
    Rejected,
    /// It may not have arrived: try again.
    Failed,
}

/// The worst that was reported about some data.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settlement {
    /// The worst outcome.
    pub outcome: Outcome,
    /// The first reason given for that outcome. Empty when delivered.
    pub reason: String,
    /// The numbers of the rejected records, in the data as each exporter saw it. Empty when they are not known.
    pub rejected_records: Vec<usize>,
    /// The data was merged with other sources', so the rejected records may be theirs.
    pub merged: bool,
    /// Some records were filtered out or left unrouted, so the source holds the only copy of them.
    pub dropped: bool,
    /// The numbers, as the source sent them, of further such records. These are not counted in `dropped`.
    pub dropped_records: Vec<usize>,
    /// An exporter was told to leave out some records, such as expired ones.
    pub skipped: bool,
    /// The destination said yes after an unclear attempt, and that could not be checked.
    pub unverified: bool,
    /// What each exporter did not store. Only rows have these: they keep their numbers all through a pipeline.
    pub faults: Vec<Fault>,
}

/// Records that one exporter did not store.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The exporter's id.
    pub exporter: String,
    /// Whether they were rejected or have failed.
    pub outcome: Outcome,
    /// The number of each, with the reason.
    pub records: Vec<(usize, Arc<str>)>,
    /// They are in the exporter's dead letters.
    pub kept: bool,
}

impl Fault {
    /// A fault whose records are kept nowhere yet.
    pub fn new(exporter: String, outcome: Outcome, records: Vec<(usize, Arc<str>)>) -> Self {
        Self { exporter, outcome, records, kept: false }
    }
}

impl Settlement {
    fn absorb(&mut self, other: &Self) {
        if other.outcome > self.outcome {
            self.outcome = other.outcome;
            self.reason.clone_from(&other.reason);
        }
        self.rejected_records.extend(&other.rejected_records);
        self.merged |= other.merged;
        self.dropped |= other.dropped;
        self.dropped_records.extend(&other.dropped_records);
        self.skipped |= other.skipped;
        self.unverified |= other.unverified;
        self.faults.extend_from_slice(&other.faults);
    }
}

/// A duty to report what became of data. Dropping it unsettled reports a failure.
///
/// The source hears once, after every fork has been settled.
#[derive(Debug)]
#[must_use = "a receipt that is dropped counts as failed"]
pub struct Receipt(Vec<Arc<Ticket>>);

#[derive(Debug)]
struct Ticket {
    worst: Mutex<Settlement>,
    source: Option<oneshot::Sender<Settlement>>,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let worst = std::mem::take(self.worst.get_mut().unwrap_or_else(PoisonError::into_inner));
        if let Some(source) = self.source.take() {
            // A source may stop listening.
            let _ = source.send(worst);
        }
    }
}

/// The source's end of a [`Receipt`].
#[derive(Debug)]
pub struct PendingSettlement(oneshot::Receiver<Settlement>);

impl PendingSettlement {
    /// Waits for every holder of the receipt to settle it.
    pub async fn wait(self) -> Settlement {
        self.0.await.unwrap_or_else(|_| abandoned())
    }

    /// The outcome, if there is one yet. It is given only once.
    pub fn poll_outcome(&mut self) -> Option<Outcome> {
        match self.0.try_recv() {
            Ok(settlement) => Some(settlement.outcome),
            Err(oneshot::error::TryRecvError::Empty) => None,
            Err(oneshot::error::TryRecvError::Closed) => Some(Outcome::Failed),
        }
    }
}

fn abandoned() -> Settlement {
    let reason = "the data was let go before it was delivered".to_owned();
    Settlement { outcome: Outcome::Failed, reason, ..Settlement::default() }
}

impl Receipt {
    /// A new receipt, and the end on which its source listens.
    pub fn new() -> (Self, PendingSettlement) {
        let (source, pending) = oneshot::channel();
        let ticket = Ticket { worst: Mutex::default(), source: Some(source) };
        (Self(vec![Arc::new(ticket)]), PendingSettlement(pending))
    }

    /// A second duty towards the same sources, for a copy or a piece of the data.
    pub fn fork(&self) -> Self {
        Self(self.0.clone())
    }

    /// Takes over `other`'s duties, for data that has been merged.
    pub fn merge(&mut self, mut other: Self) {
        self.0.append(&mut other.0);
    }

    /// Notes that some records were dropped on purpose.
    pub fn note_dropped(&self) {
        self.report(&Settlement { dropped: true, ..Settlement::default() });
    }

    /// Notes that an exporter left some records out, as it was told to.
    pub fn note_skipped(&self) {
        self.report(&Settlement { skipped: true, ..Settlement::default() });
    }

    /// Notes that delivery could not be confirmed beyond doubt.
    pub fn note_unverified(&self) {
        self.report(&Settlement { unverified: true, ..Settlement::default() });
    }

    /// Notes which records an exporter did not store.
    pub fn note_fault(&self, fault: Fault) {
        self.report(&Settlement { faults: vec![fault], ..Settlement::default() });
    }

    /// Settles as delivered.
    pub fn delivered(mut self) {
        self.0.clear();
    }

    /// Settles as rejected.
    pub fn rejected(self, reason: impl Into<String>) {
        self.settle(Outcome::Rejected, reason.into());
    }

    /// Settles as rejected, when only the records numbered `rejected_records` are at fault.
    pub fn partly_rejected(self, rejected_records: Vec<usize>, reason: impl Into<String>) {
        self.report(&Settlement { rejected_records, merged: self.0.len() > 1, ..Settlement::default() });
        self.rejected(reason);
    }

    /// Settles as failed.
    pub fn failed(self, reason: impl Into<String>) {
        self.settle(Outcome::Failed, reason.into());
    }

    fn settle(mut self, outcome: Outcome, reason: String) {
        self.report(&Settlement { outcome, reason, ..Settlement::default() });
        self.0.clear();
    }

    pub(crate) fn report(&self, settlement: &Settlement) {
        for ticket in &self.0 {
            ticket.worst.lock().unwrap_or_else(PoisonError::into_inner).absorb(settlement);
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.report(&abandoned());
        }
    }
}
