//! One set of counters for a component, which feeds the log, the metrics and the summary.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use freshet_model::Signal;

use crate::{Meter, RecordCounts, Section, Status};

/// An event is logged at most this often, so that senders cannot fill the log.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// How many of an event's subjects the summary names.
const MAX_NAMED: usize = 10;

/// Something that a component counts. Declare each as a constant.
#[derive(Debug, Clone, Copy)]
pub struct Event {
    name: &'static str,
    label: &'static str,
    reason: &'static str,
    advice: &'static str,
    gravity: Gravity,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Gravity {
    Metric,
    Routine,
    Warning,
    Loss,
}

impl Event {
    /// A number that is only in the metrics, as `freshet_NAME`.
    pub const fn metric(name: &'static str) -> Self {
        Self {
            name,
            label: name,
            reason: "",
            advice: "",
            gravity: Gravity::Metric,
        }
    }

    /// One that is also in the summary, as `LABEL: COUNT`.
    pub const fn routine(name: &'static str, label: &'static str) -> Self {
        Self {
            name,
            label,
            reason: "",
            advice: "",
            gravity: Gravity::Routine,
        }
    }

    /// One that is also logged.
    pub const fn warning(name: &'static str, label: &'static str) -> Self {
        Self {
            name,
            label,
            reason: "",
            advice: "",
            gravity: Gravity::Warning,
        }
    }

    /// One that also means missing data, and so makes the exit code 3.
    pub const fn loss(name: &'static str, label: &'static str) -> Self {
        Self {
            name,
            label,
            reason: "",
            advice: "",
            gravity: Gravity::Loss,
        }
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub const fn advice(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    /// The part of it that has this `reason`, which is counted apart.
    #[must_use]
    pub const fn because(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.reason == other.reason
    }

    fn line(&self, count: impl Display) -> String {
        let mut line = match self.reason {
            "" => format!("{}: {count}", self.label),
            reason => format!("{} ({reason}): {count}", self.label),
        };
        if !self.advice.is_empty() {
            line.extend(["; ", self.advice]);
        }
        line
    }
}

/// The counters of one component. Clones share them. The default ones are in no collector's
/// metrics.
#[derive(Clone, Default)]
pub struct Counters(Arc<Inner>);

#[derive(Default)]
struct Inner {
    status: Status,
    /// The label of its metrics, such as `receiver`, and the component's id.
    kind: &'static str,
    id: String,
    /// In the order in which they first happened.
    counts: Mutex<Vec<Count>>,
    records: [Meter; Signal::ALL.len()],
}

struct Count {
    event: Event,
    /// The metric outlasts this, and may be shared by a processor's instances.
    total: u64,
    /// The same by signal, if it is a number of records.
    records: RecordCounts,
    meter: Meter,
    logged: Option<Instant>,
    subjects: Vec<String>,
    has_more_subjects: bool,
}

impl Counters {
    /// The counters of the component `id`, whose `kind` is such as `receiver`.
    pub fn new(status: &Status, kind: &'static str, id: impl Display) -> Self {
        Self(Arc::new(Inner {
            status: status.clone(),
            kind,
            id: id.to_string(),
            ..Inner::default()
        }))
    }

    /// The collector's metrics, for those that have a name in the Go collector.
    pub fn status(&self) -> &Status {
        &self.0.status
    }

    /// Shows `events` in the metrics before they first happen, so that an alert can rely on them.
    pub fn declare(&self, events: &[Event]) {
        events.iter().for_each(|event| self.change(event, |_| {}));
    }

    /// Counts `more` of `event`.
    pub fn add(&self, event: &Event, more: usize) {
        self.count(event, more, "");
    }

    /// The same, with an `example` for the log.
    pub fn add_with(&self, event: &Event, more: usize, example: impl Display) {
        self.count(event, more, format_args!("; {example}"));
    }

    /// The same, for a `subject` such as a file. The summary names the first few.
    ///
    /// The log names every subject of a loss, since that is all that is left of it.
    pub fn add_named(&self, event: &Event, more: usize, subject: String) {
        if more == 0 {
            return;
        }
        let is_new = self.name(event, &subject);
        if is_new || event.gravity != Gravity::Loss {
            self.add_with(event, more, subject);
        } else {
            self.change(event, |count| count.raise(more));
        }
    }

    /// The same, for a `fault` that quotes no record, and so may be shown as the last error.
    pub fn add_fault(&self, event: &Event, fault: String) {
        self.add_named(event, 1, fault.clone());
        self.0.status.note_error(self.0.kind, &self.0.id, fault);
    }

    /// The same as [`Self::add`], for an event that befalls records of `signal`.
    pub fn add_of(&self, event: &Event, signal: Signal, records: usize) {
        self.change(event, |count| count.records.add(signal, records));
        self.add(event, records);
    }

    /// Takes over a `total` that is counted elsewhere, and returns how much it has risen.
    pub fn raise_to(&self, event: &Event, total: u64) -> usize {
        let more = total.saturating_sub(self.get(event)) as usize;
        self.add(event, more);
        more
    }

    /// How many of `event` there have been.
    pub fn get(&self, event: &Event) -> u64 {
        let counts = self.counts();
        counts
            .iter()
            .find(|count| count.event.is(event))
            .map_or(0, |count| count.total)
    }

    /// Counts the records that the summary's headline is about.
    pub fn add_records(&self, signal: Signal, records: usize) {
        self.0.records[signal as usize].add(records as u64);
    }

    /// Those records. `signals` are shown even if there are none of them.
    pub fn records(&self, signals: &[Signal]) -> RecordCounts {
        let mut counts = RecordCounts::of(signals);
        for signal in Signal::ALL {
            counts.add(signal, self.0.records[signal as usize].get() as usize);
        }
        counts
    }

    /// Adds a line for each event that has happened. The runtime does this at the end.
    pub fn add_to(&self, section: &mut Section) {
        for count in self.counts().iter().filter(|count| count.total > 0) {
            let line = match count.records.total() {
                0 => count.event.line(count.total),
                _ => count.event.line(&count.records),
            };
            match count.event.gravity {
                Gravity::Metric => continue,
                Gravity::Routine | Gravity::Warning => section.details.push(line),
                Gravity::Loss => section.add_problem(line),
            }
            section
                .details
                .extend(count.subjects.iter().map(|subject| format!("  {subject}")));
            if count.has_more_subjects {
                section.details.push("  and others: see the log".to_owned());
            }
        }
    }

    /// Names a `subject` of `event` in the summary, and says whether it is a new one.
    pub fn name(&self, event: &Event, subject: &str) -> bool {
        self.change(event, |count| {
            if count.subjects.iter().any(|known| known == subject) {
                return false;
            }
            if count.subjects.len() < MAX_NAMED {
                count.subjects.push(subject.to_owned());
            } else {
                count.has_more_subjects = true;
            }
            if event.gravity == Gravity::Loss || !count.has_more_subjects {
                count.logged = None;
            }
            true
        })
    }

    fn count(&self, event: &Event, more: usize, example: impl Display) {
        if more == 0 {
            return;
        }
        let (total, is_due) = self.change(event, |count| {
            count.raise(more);
            let is_due = count
                .logged
                .is_none_or(|last| last.elapsed() >= LOG_INTERVAL);
            if is_due {
                count.logged = Some(Instant::now());
            }
            (count.total, is_due)
        });
        let id = &self.0.id;
        // The example stays out, since it may quote a record.
        if matches!(event.gravity, Gravity::Warning | Gravity::Loss) {
            self.0.status.note_error(self.0.kind, id, event.line(total));
        }
        let line = || event.line(format_args!("{total} so far{example}"));
        match event.gravity {
            Gravity::Warning if is_due => tracing::warn!("{id}: {}", line()),
            Gravity::Loss if is_due => tracing::error!("{id}: {}", line()),
            _ => {}
        }
    }

    fn change<T>(&self, event: &Event, change: impl FnOnce(&mut Count) -> T) -> T {
        let mut counts = self.counts();
        if let Some(count) = counts.iter_mut().find(|count| count.event.is(event)) {
            return change(count);
        }
        let Inner {
            status, kind, id, ..
        } = &*self.0;
        let mut labels = vec![(*kind, id.as_str())];
        labels.extend((!event.reason.is_empty()).then_some(("reason", event.reason)));
        change(counts.push_mut(Count {
            event: *event,
            total: 0,
            records: RecordCounts::default(),
            meter: status.counter(&format!("freshet_{}", event.name), &labels),
            logged: None,
            subjects: Vec::new(),
            has_more_subjects: false,
        }))
    }

    fn counts(&self) -> MutexGuard<'_, Vec<Count>> {
        self.0.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Count {
    fn raise(&mut self, more: usize) {
        self.total += more as u64;
        self.meter.add(more as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_count_reaches_the_metrics_and_the_summary() {
        const LATE: Event = Event::warning("late", "late lines").advice("wait longer");
        const LOST: Event = Event::loss("lost", "lost files");
        let status = Status::default();
        let counters = Counters::new(&status, "receiver", "tail");
        let mut section = Section::new("tail", "done");
        counters.add(&LATE, 2);
        counters.add_to(&mut section);
        assert!(section.complete && section.details == ["late lines: 2; wait longer"]);

        (0..12).for_each(|number| counters.add_named(&LOST, 1, format!("{}.log", number % 11)));
        counters.add_to(&mut section);
        assert!(!section.complete);
        assert_eq!(section.details[2..4], ["lost files: 12", "  0.log"]);
        assert_eq!(section.details[13..], ["  and others: see the log"]);
        let samples = Vec::from_iter(
            status
                .samples()
                .into_iter()
                .map(|sample| (sample.name, sample.value)),
        );
        assert_eq!(
            samples,
            [
                ("freshet_late".to_owned(), 2),
                ("freshet_lost".to_owned(), 12)
            ]
        );
    }
}
