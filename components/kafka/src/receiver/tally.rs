//! What the receiver has read and passed over, for the log, the metrics and the summary.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_codec::Damage;
use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_runtime::{Meter, RecordCounts, Section, Status};

/// The summary names this many. The log names all.
const MAX_NAMED: usize = 10;
/// A producer that writes one malformed field tends to write it in every message.
const DAMAGE_WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub struct Tally {
    pub id: ComponentId,
    skipped_meter: Meter,
    gap_meter: Meter,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    records: RecordCounts,
    skipped: u64,
    named: Vec<String>,
    malformed_fields: usize,
    warned_of_damage: Option<Instant>,
    gaps: u64,
    unfinished: usize,
}

impl Tally {
    pub fn new(id: &ComponentId, signals: &[Signal], status: &Status) -> Self {
        let counter = |name| status.counter(name, &[("receiver", &id.to_string())]);
        Self {
            id: id.clone(),
            skipped_meter: counter("freshet_kafka_skipped_messages"),
            gap_meter: counter("freshet_kafka_offset_resets"),
            counts: Mutex::new(Counts { records: RecordCounts::of(signals), ..Counts::default() }),
        }
    }

    pub fn delivered(&self, signal: Signal, records: usize) {
        self.counts().records.add(signal, records);
    }

    /// The offset moves past the message at `place`, although not all of it was stored.
    pub fn skipped(&self, place: &str, why: &str) {
        tracing::error!("{}: passing over {place}: {why}", self.id);
        self.skipped_meter.add(1);
        let mut counts = self.counts();
        counts.skipped += 1;
        if counts.named.len() < MAX_NAMED {
            counts.named.push(format!("{place}: {why}"));
        }
    }

    /// The message at `place` was delivered as far as it could be read.
    pub fn damaged(&self, place: &str, damage: &Damage) {
        if damage.lost_records > 0 {
            self.skipped(place, &format!("some of its records cannot be read: {damage}"));
            return;
        }
        let mut counts = self.counts();
        counts.malformed_fields += damage.fields;
        if counts.warned_of_damage.is_none_or(|last| last.elapsed() >= DAMAGE_WARNING_INTERVAL) {
            counts.warned_of_damage = Some(Instant::now());
            tracing::warn!("{}: {place}: {damage}", self.id);
        }
    }

    /// A partition no longer had the offset that was to be read next.
    pub fn gap(&self, details: &str) {
        tracing::error!("{}: messages may have been deleted before they were read: {details}", self.id);
        self.gap_meter.add(1);
        self.counts().gaps += 1;
    }

    /// `messages` were handed to the pipelines, and stay uncommitted because the collector stops.
    pub fn unfinished(&self, messages: usize) {
        self.counts().unfinished += messages;
    }

    pub fn section(&self) -> Section {
        let Counts { records, skipped, named, malformed_fields, gaps, unfinished, .. } = &*self.counts();
        let mut section = Section::new(&self.id, format_args!("delivered {records}"));
        if *skipped > 0 {
            section.add_problem(format!("messages passed over, which stay in their topics: {skipped}"));
            section.details.extend(named.iter().map(|line| format!("  {line}")));
        }
        if *malformed_fields > 0 {
            section
                .details
                .push(format!("malformed fields, whose records were delivered: {malformed_fields}"));
        }
        if *gaps > 0 {
            section.add_problem(format!("offsets that were gone before they were read: {gaps}; see the log"));
        }
        if *unfinished > 0 {
            section.details.push(format!("messages that the group will read again: {unfinished}"));
        }
        section
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
