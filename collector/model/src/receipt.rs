//! How a source hears what became of its data.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::oneshot;

use crate::Credit;
use crate::trail::{SharedPieces, Trail};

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
    /// The numbers of the rejected records, in the data as each exporter saw it. Empty when they
    /// are not known.
    pub rejected_records: Vec<usize>,
    /// How many further records processors have rejected, whose numbers are not known.
    pub set_aside: usize,
    /// Every rejected record is in the dead letters.
    pub kept: bool,
    /// The data was merged with other sources', so the rejected records may be theirs.
    pub merged: bool,
    /// Some records were filtered out or left unrouted, so the source holds the only copy of them.
    pub dropped: bool,
    /// The numbers, as the source sent them, of further such records. These are not counted in
    /// `dropped`.
    pub dropped_records: Vec<usize>,
    /// An exporter was told to leave out some records, such as expired ones.
    pub skipped: bool,
    /// The destination said yes after an unclear attempt, and that could not be checked.
    pub unverified: bool,
    /// What each exporter did not store. Only rows have these: they keep their numbers all through
    /// a pipeline.
    pub faults: Vec<Fault>,
    /// What exporters have left behind of replayed data.
    pub footprint: Footprint,
}

/// What exporters have left at their destinations of some replayed data.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// Its rows in tables that can be read back.
    pub credits: Vec<Credit>,
    /// The numbers of the rejected records that have no row at all, and are in no dead letter.
    pub refused_records: Vec<usize>,
    /// Some record is, or may be, at a destination or in its dead letters.
    pub may_be_stored: bool,
    /// Some record has a row that holds less than it does.
    pub has_partial_rows: bool,
    /// It has failed only because an attempt was unclear, and reading the table would settle that.
    pub needs_comparing: bool,
}

impl Footprint {
    fn absorb(&mut self, other: &Self) {
        self.credits.extend_from_slice(&other.credits);
        self.refused_records.extend(&other.refused_records);
        self.may_be_stored |= other.may_be_stored;
        self.has_partial_rows |= other.has_partial_rows;
        self.needs_comparing |= other.needs_comparing;
    }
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
        Self {
            exporter,
            outcome,
            records,
            kept: false,
        }
    }
}

impl Settlement {
    /// Whether every record is delivered or in the dead letters, so that its source may let go of
    /// it.
    pub fn is_safe(&self) -> bool {
        match self.outcome {
            Outcome::Delivered => true,
            Outcome::Rejected => self.kept,
            Outcome::Failed => false,
        }
    }

    fn absorb(&mut self, other: &Self) {
        if other.outcome == Outcome::Rejected {
            self.kept = other.kept && (self.kept || self.outcome == Outcome::Delivered);
        }
        if other.outcome > self.outcome {
            self.outcome = other.outcome;
            self.reason.clone_from(&other.reason);
        }
        self.rejected_records.extend(&other.rejected_records);
        self.set_aside += other.set_aside;
        self.merged |= other.merged;
        self.dropped |= other.dropped;
        self.dropped_records.extend(&other.dropped_records);
        self.skipped |= other.skipped;
        self.unverified |= other.unverified;
        self.faults.extend_from_slice(&other.faults);
        self.footprint.absorb(&other.footprint);
    }
}

/// A duty to report what became of data. Dropping it unsettled reports a failure.
///
/// The source hears once, after every fork has been settled.
#[derive(Debug)]
#[must_use = "a receipt that is dropped counts as failed"]
pub struct Receipt(Vec<Arc<Ticket>>);

#[derive(Debug)]
pub(crate) struct Ticket {
    worst: Mutex<Settlement>,
    listener: Option<Listener>,
    pieces: Option<SharedPieces>,
}

#[derive(Debug)]
enum Listener {
    Source(oneshot::Sender<Settlement>),
    /// The receipt that was handed to the exporter of this id.
    Exporter(Arc<str>, Receipt),
}

impl Ticket {
    fn new(listener: Listener, pieces: Option<SharedPieces>) -> Arc<Self> {
        Arc::new(Self {
            worst: Mutex::default(),
            listener: Some(listener),
            pieces,
        })
    }

    fn hear(&self, settlement: &Settlement) {
        self.worst
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .absorb(settlement);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut worst =
            std::mem::take(self.worst.get_mut().unwrap_or_else(PoisonError::into_inner));
        match self.listener.take() {
            // A source may stop listening.
            Some(Listener::Source(source)) => drop(source.send(worst)),
            Some(Listener::Exporter(exporter, receipt)) => {
                worst.merged |= worst.outcome == Outcome::Rejected && receipt.0.len() > 1;
                for ticket in &receipt.0 {
                    ticket.hear(&worst);
                    if let Some(pieces) = &ticket.pieces {
                        pieces.lock().leave(&exporter, !worst.is_safe());
                    }
                }
                receipt.delivered();
            }
            None => {}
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
    Settlement {
        outcome: Outcome::Failed,
        reason,
        footprint: Footprint {
            may_be_stored: true,
            ..Footprint::default()
        },
        ..Settlement::default()
    }
}

impl Receipt {
    /// A new receipt, and the end on which its source listens.
    pub fn new() -> (Self, PendingSettlement) {
        let (source, pending) = oneshot::channel();
        (
            Self(vec![Ticket::new(Listener::Source(source), None)]),
            PendingSettlement(pending),
        )
    }

    /// As [`Self::new`], with the means to see which exporters have settled it so far.
    pub fn with_trail() -> (Self, PendingSettlement, Trail) {
        let (source, pending) = oneshot::channel();
        let pieces = SharedPieces::default();
        let ticket = Ticket::new(Listener::Source(source), Some(pieces.clone()));
        let trail = Trail {
            pieces,
            ticket: Arc::downgrade(&ticket),
        };
        (Self(vec![ticket]), PendingSettlement(pending), trail)
    }

    /// The same duty in the hands of `exporter`, whose answer every [`Trail`] then tells from the
    /// others'.
    pub fn handed_to(self, exporter: &Arc<str>) -> Self {
        let mut watched = false;
        for pieces in self.0.iter().filter_map(|ticket| ticket.pieces.as_ref()) {
            pieces.lock().enter(exporter);
            watched = true;
        }
        if watched {
            Self(vec![Ticket::new(
                Listener::Exporter(exporter.clone(), self),
                None,
            )])
        } else {
            self
        }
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
        self.report(&Settlement {
            dropped: true,
            ..Settlement::default()
        });
    }

    /// Notes that an exporter left some records out, as it was told to.
    pub fn note_skipped(&self) {
        self.report(&Settlement {
            skipped: true,
            ..Settlement::default()
        });
    }

    /// Notes that delivery could not be confirmed beyond doubt.
    pub fn note_unverified(&self) {
        self.report(&Settlement {
            unverified: true,
            ..Settlement::default()
        });
    }

    /// Notes which records an exporter did not store.
    pub fn note_fault(&self, fault: Fault) {
        self.report(&Settlement {
            faults: vec![fault],
            ..Settlement::default()
        });
    }

    /// Notes what an exporter has left at its destination.
    pub fn note_footprint(&self, footprint: Footprint) {
        self.report(&Settlement {
            footprint,
            ..Settlement::default()
        });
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
        self.reject(
            Settlement {
                rejected_records,
                ..Settlement::default()
            },
            reason.into(),
        );
    }

    /// Settles as rejected, when the records numbered `rejected_records` are at fault and are in
    /// the dead letters.
    pub fn dead_lettered(self, rejected_records: Vec<usize>, reason: impl Into<String>) {
        self.reject(
            Settlement {
                rejected_records,
                kept: true,
                ..Settlement::default()
            },
            reason.into(),
        );
    }

    /// Settles as rejected, when a processor has taken out so many `records`. They may be `kept` as
    /// dead letters.
    pub fn set_aside(self, records: usize, kept: bool, reason: impl Into<String>) {
        self.reject(
            Settlement {
                set_aside: records,
                kept,
                ..Settlement::default()
            },
            reason.into(),
        );
    }

    fn reject(self, details: Settlement, reason: String) {
        let merged = self.0.len() > 1;
        self.settle_as(&Settlement {
            outcome: Outcome::Rejected,
            reason,
            merged,
            ..details
        });
    }

    /// Settles as another receipt for the same data was settled.
    pub fn settle_as(self, settlement: &Settlement) {
        self.report(settlement);
        self.delivered();
    }

    /// Settles as failed.
    pub fn failed(self, reason: impl Into<String>) {
        self.settle(Outcome::Failed, reason.into());
    }

    fn settle(mut self, outcome: Outcome, reason: String) {
        self.report(&Settlement {
            outcome,
            reason,
            ..Settlement::default()
        });
        self.0.clear();
    }

    pub(crate) fn report(&self, settlement: &Settlement) {
        for ticket in &self.0 {
            ticket.hear(settlement);
            if let Some(pieces) = ticket.pieces.as_ref().filter(|_| !settlement.is_safe()) {
                pieces.lock().stopped_early = true;
            }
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
