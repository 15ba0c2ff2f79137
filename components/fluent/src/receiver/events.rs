//! What the receiver counts.

use std::collections::HashSet;

use freshet_model::{Outcome, Settlement};
use freshet_runtime::{Counters, Event};

pub(super) const STRANGER: Event = Event::warning("fluent_failed_handshakes", "failed handshakes");
pub(super) const REFUSED: Event =
    Event::warning("fluent_refused_messages", "messages refused, and not acked");
pub(super) const RESENT: Event = Event::warning(
    "fluent_repeated_chunks",
    "chunks that came again, and were passed on once",
);
pub(super) const IRREGULAR: Event = Event::warning(
    "fluent_irregular_events",
    "irregular events, kept as they came",
);
pub(super) const UNREADABLE: Event = Event::loss(
    "fluent_unreadable_messages",
    "messages refused, whose sender may have kept no copy",
);
const UNACKED: Event = Event::warning(
    "fluent_unacked_events",
    "events not stored, and left for their sender to resend",
);
const REJECTED: Event = Event::loss("fluent_rejected_events", "events rejected");
const REJECTED_IN_BATCH: Event = Event::loss(
    "fluent_partly_rejected_messages",
    "messages that joined a batch of which some events were rejected",
);
const LOST: Event = Event::loss(
    "fluent_lost_events",
    "events not stored, whose sender asked for no ack",
);

/// Counts what became of a message's `records`.
pub(super) fn count_settled(
    counters: &Counters,
    settlement: &Settlement,
    tag: &str,
    records: usize,
    wants_ack: bool,
) {
    let named = HashSet::<&usize>::from_iter(&settlement.rejected_records).len();
    let (event, count) = match settlement.outcome {
        Outcome::Delivered => return,
        // Whoever has put them in the dead letters counts them.
        Outcome::Rejected if settlement.kept => return,
        Outcome::Rejected if named == 0 => (REJECTED, records),
        // Every message in the batch hears of the same records. Their exporter counts them, once.
        Outcome::Rejected if settlement.merged => (REJECTED_IN_BATCH, 1),
        Outcome::Rejected => (REJECTED, named.min(records)),
        Outcome::Failed if wants_ack => (UNACKED, records),
        Outcome::Failed => (LOST, records),
    };
    counters.add_with(
        &event,
        count,
        format_args!("tag {tag:?}: {}", settlement.reason),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_rejection(numbers: &[usize], merged: bool) -> Vec<String> {
        let counters = Counters::default();
        let mut settlement = Settlement::default();
        settlement.outcome = Outcome::Rejected;
        settlement.rejected_records = numbers.into();
        settlement.merged = merged;
        count_settled(&counters, &settlement, "tag", 5, true);
        let mut section = freshet_runtime::Section::new("fluentforward", "done");
        counters.add_to(&mut section);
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
