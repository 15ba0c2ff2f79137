//! What the receiver has done, for the log and the summary.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_config::ComponentId;
use freshet_model::{Outcome, Settlement, Signal};
use freshet_runtime::Section;

/// For each kind of trouble, so that senders cannot fill the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Trouble {
    Stranger,
    Refused,
    Resent,
    Irregular,
    Unacked,
    Rejected,
    RejectedInBatch,
    Unreadable,
    Lost,
}

impl Trouble {
    const ALL: [Self; 9] = [
        Self::Stranger,
        Self::Refused,
        Self::Resent,
        Self::Irregular,
        Self::Unacked,
        Self::Rejected,
        Self::RejectedInBatch,
        Self::Unreadable,
        Self::Lost,
    ];

    fn label(self) -> &'static str {
        match self {
            Self::Stranger => "failed handshakes",
            Self::Refused => "messages refused, and not acked",
            Self::Resent => "chunks that came again, and were passed on once",
            Self::Irregular => "irregular events, kept as they came",
            Self::Unacked => "events not stored, and left for their sender to resend",
            Self::Rejected => "events rejected",
            Self::RejectedInBatch => "messages that joined a batch of which some events were rejected",
            Self::Unreadable => "messages refused, whose sender may have kept no copy",
            Self::Lost => "events not stored, whose sender asked for no ack",
        }
    }

    /// Whether events are, or may be, kept nowhere. That makes the exit code 3.
    fn is_loss(self) -> bool {
        matches!(self, Self::Rejected | Self::RejectedInBatch | Self::Unreadable | Self::Lost)
    }
}

pub(super) struct Tally {
    id: ComponentId,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    received: u64,
    /// How many of each kind, and when it was last logged.
    troubles: [(usize, Option<Instant>); Trouble::ALL.len()],
}

impl Tally {
    pub fn new(id: ComponentId) -> Self {
        Self { id, counts: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn received(&self, records: usize) {
        self.lock().received += records as u64;
    }

    pub fn note(&self, trouble: Trouble, count: usize, latest: impl Display) {
        let (total, warned) = &mut self.lock().troubles[trouble as usize];
        *total += count;
        if warned.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            tracing::warn!("{}: {}: {total} so far; {latest}", self.id, trouble.label());
        }
    }

    /// Notes what became of a message's `records`.
    pub fn settled(&self, settlement: &Settlement, tag: &str, records: usize, wants_ack: bool) {
        let named = HashSet::<&usize>::from_iter(&settlement.rejected_records).len();
        let (trouble, count) = match settlement.outcome {
            Outcome::Delivered => return,
            // Whoever has put them in the dead letters counts them.
            Outcome::Rejected if settlement.kept => return,
            Outcome::Rejected if named == 0 => (Trouble::Rejected, records),
            // Every message in the batch hears of the same records. Their exporter counts them, once.
            Outcome::Rejected if settlement.merged => (Trouble::RejectedInBatch, 1),
            Outcome::Rejected => (Trouble::Rejected, named.min(records)),
            Outcome::Failed if wants_ack => (Trouble::Unacked, records),
            Outcome::Failed => (Trouble::Lost, records),
        };
        self.note(trouble, count, format_args!("tag {tag:?}: {}", settlement.reason));
    }

    pub fn section(&self) -> Section {
        let counts = self.lock();
        let mut section = Section::new(&self.id, format!("received {}", Signal::Logs.count(counts.received)));
        for (trouble, (count, _)) in Trouble::ALL.into_iter().zip(counts.troubles) {
            let line = format!("{}: {count}", trouble.label());
            match trouble {
                _ if count == 0 => {}
                _ if trouble.is_loss() => section.add_problem(line),
                _ => section.details.push(line),
            }
        }
        section
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_rejection(numbers: &[usize], merged: bool) -> Vec<String> {
        let (tally, mut settlement) = (Tally::new("fluentforward".parse().unwrap()), Settlement::default());
        (settlement.outcome, settlement.rejected_records, settlement.merged) =
            (Outcome::Rejected, numbers.into(), merged);
        tally.settled(&settlement, "tag", 5, true);
        let section = tally.section();
        assert!(!section.complete);
        section.details
    }

    #[test]
    fn only_events_known_to_be_the_messages_are_counted_as_rejected() {
        assert_eq!(after_rejection(&[2, 0, 2], false), ["events rejected: 2"]);
        assert_eq!(after_rejection(&[], true), ["events rejected: 5"]);
        assert_eq!(
            after_rejection(&[7], true),
            ["messages that joined a batch of which some events were rejected: 1"]
        );
    }
}
