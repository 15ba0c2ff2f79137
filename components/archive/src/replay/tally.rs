//! What a replay has done, and how the summary says it.

use std::collections::{BTreeMap, BTreeSet};

use freshet_config::ComponentId;
use freshet_model::Signal;
use freshet_runtime::{Context, RecordCounts, Section};

use super::meters::Meters;
use super::passed::{Kept, Passed};
use crate::allowance::Skew;
use crate::config::Selection;
use crate::listing::Strays;
use crate::pieces::Piece;
use crate::progress::{ObjectProgress, signal_number};
use crate::read_error::ReadError;
use crate::record_filter::LeftOut;
use crate::store::{Object, StoreError};
use crate::words::{objects, records, size};

/// The log names every one.
const MOST_KEYS_SHOWN: usize = 20;
const ELSEWHERE: &str =
    "NOT IN THIS DESTINATION: an earlier run wrote to another, or to one since replaced or emptied";
const REFILLING: &str =
    "to store them again, empty their tables, then run with --restart and those tables' --signal";

const LOST_ROWS: &str = "the tables have fewer rows than earlier runs stored; --restart sends what \
    they lack, but also sends everything again to what cannot be read back";
const REJECTED_RESULTS: &str =
    "some records were rejected at the end of an earlier run; only --restart sends them again";
const AMBIGUOUS: &str = "were not sent, since the table has equal rows, but those may be of equal \
    records in objects that this run did not read; to settle that, replay the same times without \
    shards and by record time, as freshet rehydrate does";

pub(super) struct Tally {
    pub meters: Meters,
    /// The listing gave at least one object.
    pub matched: bool,
    /// How many more records the limit allows.
    pub allowed: Option<usize>,
    /// How far beyond the range partitions are read.
    pub margins: Skew,
    /// The greatest of the objects met.
    pub skew: Skew,
    /// That skew reaches objects beyond the margins.
    pub has_unsearched: bool,
    /// Of the latest listing.
    pub strays: Strays,
    ignores_other_layouts: bool,
    is_span: bool,
    delivered: RecordCounts,
    left_out: LeftOut,
    pub filtered: RecordCounts,
    /// Further records were dropped, in a number that is not known.
    pub filtered_untraced: bool,
    pub kept: Kept,
    pub held_units: BTreeSet<u64>,
    pub stopped_by: Option<String>,
    /// Records of the units that earlier runs left pending.
    pub resent: u64,
    /// Records whose rows were found, and may be those of equal records that were not read.
    pub ambiguous: u64,
    /// The tables lack rows that earlier runs stored, and those cannot be sent again by themselves.
    pub has_lost_rows: bool,
    /// Some object of the range was finished before, in whole or in part.
    pub has_met_progress: bool,
    /// Of what stateful processors made in an earlier run.
    pub has_rejected_results: bool,
    /// The next run sends rejected records again.
    pub will_retry: bool,
    changed: u64,
    /// How many lines did not fit their format, and the key of the first.
    unparsed: (u64, String),
    /// The same for records that showed no time.
    untimed: (u64, String),
    /// Of units that an earlier run left pending, and that are compared with their table.
    pub finished_first: u64,
    /// By their own statistics.
    ruled_out: u64,
    objects: u64,
    bytes: u64,
    deleted: u64,
    maybe_twice: RecordCounts,
    passed: Passed,
    undelivered: BTreeMap<String, Problem>,
    undeleted: BTreeMap<String, String>,
    /// The key of each object that has vanished, by its version.
    vanished: BTreeMap<String, String>,
}

struct Problem {
    version: String,
    cause: String,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Unreadable,
    Rejected,
    Archived,
    Vanished,
    Unavailable,
}

/// Whether this run has already failed to read an object.
#[derive(PartialEq, Eq)]
pub(super) enum Seen {
    Never,
    WorthAnotherTry,
    /// It cannot be read, or its records were rejected.
    Hopeless,
}

impl Tally {
    pub fn new(context: &Context, selection: &Selection) -> Self {
        Self {
            meters: Meters::new(context),
            delivered: RecordCounts::of(&Signal::OTLP),
            allowed: selection.limit,
            margins: selection.allowance.first,
            skew: Skew::default(),
            has_unsearched: false,
            strays: Strays::default(),
            is_span: selection.is_span,
            ignores_other_layouts: selection.ignore_other_layouts,
            left_out: LeftOut::default(),
            resent: 0,
            ambiguous: 0,
            has_lost_rows: false,
            has_met_progress: false,
            has_rejected_results: false,
            will_retry: false,
            changed: 0,
            unparsed: Default::default(),
            untimed: Default::default(),
            finished_first: 0,
            ruled_out: 0,
            matched: Default::default(),
            filtered: Default::default(),
            filtered_untraced: Default::default(),
            kept: Default::default(),
            held_units: Default::default(),
            stopped_by: Default::default(),
            objects: Default::default(),
            bytes: Default::default(),
            deleted: Default::default(),
            maybe_twice: Default::default(),
            passed: Default::default(),
            undelivered: Default::default(),
            undeleted: Default::default(),
            vanished: Default::default(),
        }
    }

    pub fn begin_pass(&self) -> Passed {
        Passed {
            listed: self.deleted,
            ..Passed::default()
        }
    }

    pub fn seen(&self, object: &Object) -> Seen {
        match self
            .undelivered
            .get(&object.key)
            .filter(|problem| problem.version == object.version)
        {
            None => Seen::Never,
            Some(problem) if matches!(problem.kind, Kind::Unreadable | Kind::Rejected) => {
                Seen::Hopeless
            }
            Some(_) => Seen::WorthAnotherTry,
        }
    }

    pub fn add_read(&mut self, object: &Object) {
        self.objects += 1;
        self.bytes += object.size;
        self.meters.bytes.add(object.size);
        if self
            .undelivered
            .get(&object.key)
            .is_some_and(|problem| problem.kind != Kind::Rejected)
        {
            self.undelivered.remove(&object.key);
            self.meters.failed.set(self.undelivered.len() as u64);
        }
    }

    pub fn add_ruled_out(&mut self, object: &Object, skew: Skew) {
        self.ruled_out += 1;
        self.meters.done_bytes.add(object.size);
        self.add_skew(skew);
    }

    /// Notes what an object turned out to hold, in a replay of `signals`.
    pub fn add_contents(&mut self, progress: &ObjectProgress, signals: &[Signal]) {
        for other in Signal::OTLP
            .into_iter()
            .filter(|signal| !signals.contains(signal))
        {
            self.left_out.other_signals += progress.totals[signal_number(other)] as u64;
        }
    }

    pub fn add_untimed(&mut self, object: &Object, records: usize) {
        if self.untimed.0 == 0 {
            self.untimed.1.clone_from(&object.key);
        }
        self.untimed.0 += records as u64;
    }

    pub fn add_unparsed(&mut self, object: &Object, lines: usize) {
        if self.unparsed.0 == 0 {
            self.unparsed.1.clone_from(&object.key);
        }
        self.unparsed.0 += lines as u64;
    }

    pub fn add_skew(&mut self, skew: Skew) {
        self.skew = self.skew.max(skew);
    }

    /// An earlier version of `object` was delivered.
    pub fn add_changed(&mut self, object: &Object) {
        if self.changed == 0 {
            let key = object.key.escape_debug();
            tracing::warn!(
                "{key} was overwritten or touched after it was delivered; all such objects are \
                 sent again whole"
            );
        }
        self.changed += 1;
    }

    /// Counts what `piece` has left out, and gives as much of it as the limit allows.
    pub fn admit(&mut self, mut piece: Piece) -> Option<Piece> {
        if self.allowed == Some(0) {
            return None;
        }
        self.left_out.add(std::mem::take(&mut piece.left_out));
        if let Some(allowed) = &mut self.allowed {
            piece = piece.truncated(*allowed);
            *allowed -= piece.records;
        }
        Some(piece)
    }

    pub fn add_delivered(&mut self, signal: Signal, records: usize) {
        self.delivered.add(signal, records);
        self.meters.records.add(records as u64);
    }

    pub fn add_unread(&mut self, object: &Object, error: &ReadError) {
        let kind = match error {
            ReadError::Content(_) => Kind::Unreadable,
            ReadError::Store(StoreError::Archived) => Kind::Archived,
            ReadError::Store(StoreError::Missing) => Kind::Vanished,
            ReadError::Store(_) => Kind::Unavailable,
        };
        if kind == Kind::Vanished && !object.version.is_empty() {
            self.vanished
                .insert(object.version.clone(), object.key.clone());
        }
        self.add_problem(object, kind, error.to_string());
    }

    /// Notes an object that no run has met. It may be one that has vanished, under a new name.
    pub fn add_unknown(&mut self, object: &Object) {
        if self.seen(object) == Seen::Never
            && let Some(old_key) = self.vanished.remove(&object.version)
        {
            tracing::info!("{old_key:?} is now {:?}, and is read there", object.key);
            self.undelivered.remove(&old_key);
            self.meters.failed.set(self.undelivered.len() as u64);
        }
    }

    pub fn add_rejected(&mut self, object: &Object, reason: &str) {
        if !self.undelivered.contains_key(&object.key) {
            self.add_problem(object, Kind::Rejected, reason.to_owned());
        }
    }

    /// Lets the next pass read the objects whose records were rejected.
    pub fn forget_rejections(&mut self) {
        self.undelivered
            .retain(|_, problem| problem.kind != Kind::Rejected);
    }

    fn add_problem(&mut self, object: &Object, kind: Kind, cause: String) {
        if self.seen(object) == Seen::Never {
            tracing::error!("not delivered: {}: {cause}", object.key.escape_debug());
        }
        self.undelivered.insert(
            object.key.clone(),
            Problem {
                version: object.version.clone(),
                cause,
                kind,
            },
        );
        self.meters.failed.set(self.undelivered.len() as u64);
    }

    pub fn add_deleted(&mut self, object: &Object) {
        self.deleted += 1;
        self.undeleted.remove(&object.key);
    }

    pub fn add_undeleted(&mut self, object: Object, cause: String) {
        tracing::warn!("not deleted: {}: {cause}", object.key.escape_debug());
        self.undeleted.insert(object.key, cause);
    }

    /// Notes records that are sent again under other tokens than before.
    pub fn add_doubt(&mut self, receiver: &ComponentId, signal: Signal, records: usize) {
        if self.maybe_twice.total() == 0 {
            tracing::warn!(%receiver, "the pipelines have changed while units were pending: those may be stored twice");
        }
        self.maybe_twice.add(signal, records);
    }

    /// Later passes meet the same objects again, less those deleted since, so the fullest count
    /// stands.
    pub fn add_pass(&mut self, passed: Passed) {
        let other_signals = passed.other_signals.max(self.passed.other_signals);
        let held = passed.held;
        if passed.done >= self.passed.done {
            self.passed = passed;
        }
        self.passed.other_signals = other_signals;
        self.passed.held = held;
    }

    pub fn has_read_nothing(&self) -> bool {
        self.objects == 0
    }

    pub fn found_nothing(&self) -> bool {
        !self.matched && self.objects == 0 && self.stopped_by.is_none()
    }

    fn headline(&self) -> String {
        format!(
            "read {} ({}), delivered {}",
            objects(self.objects),
            size(self.bytes),
            self.delivered
        )
    }

    /// `is_repeatable` says that a run without progress would store nothing twice.
    pub fn section(&self, context: &Context, is_repeatable: bool) -> Section {
        let mut section = Section::new(&context.id, self.headline());
        let of_kind = |kind| {
            self.undelivered
                .values()
                .filter(|problem| problem.kind == kind)
                .count() as u64
        };
        let mut kept = self.kept.clone().0;
        self.passed
            .kept
            .0
            .iter()
            .for_each(|(reason, count)| *kept.entry(reason).or_default() += count);
        let counts = [
            (
                self.passed.done,
                "already done; --restart reads them again".to_owned(),
            ),
            (
                self.changed,
                "sent again whole: overwritten or touched after being delivered".to_owned(),
            ),
            (
                self.passed.other_signals,
                "skipped: of other signals".to_owned(),
            ),
            (
                self.ruled_out + self.passed.ruled_out,
                "skipped: an index or statistics show that they hold nothing wanted".to_owned(),
            ),
            (self.deleted, "deleted".to_owned()),
            (
                self.undeleted.len() as u64,
                "could not be deleted; the next run tries again".to_owned(),
            ),
            (
                self.undelivered.len() as u64,
                "not delivered whole".to_owned(),
            ),
            (of_kind(Kind::Archived), "in cold storage".to_owned()),
            (of_kind(Kind::Vanished), "vanished".to_owned()),
        ];
        let counts = counts.into_iter().chain(
            kept.into_iter()
                .map(|(reason, count)| (count, format!("kept: {reason}"))),
        );
        section.details.extend(
            counts
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{} {what}", objects(count))),
        );

        if self.resent > 0 {
            let resent = records(self.resent);
            section.details.push(format!(
                "{resent} were under way when an earlier run ended, and were sent again"
            ));
        }
        if self.finished_first > 0 {
            let first = records(self.finished_first);
            section.details.push(format!(
                "{first} were under way when an earlier run ended, and were finished first, \
                 whatever their times"
            ));
        }
        if let (count @ 1.., key) = &self.untimed {
            section.details.push(format!(
                "records in which no time was found: {count}, the first in {}. Each is dated as the \
                 record before it, or by its key, or else in 1970. If they have times, give \
                 --time-field or --time-format",
                key.escape_debug()
            ));
        }
        if let (lines @ 1.., key) = &self.unparsed {
            section.details.push(format!(
                "lines that could not be parsed, and are kept as bodies with the attribute \
                 freshet.unparsed: {lines}, the first in {}",
                key.escape_debug()
            ));
        }
        section.details.extend(self.left_out.lines(self.is_span));
        section.details.extend(
            (self.allowed == Some(0))
                .then(|| "stopped at the limit; remove it to get the rest".to_owned()),
        );
        let figures = [
            ("objects_read", self.objects),
            ("bytes_read", self.bytes),
            ("objects_ruled_out", self.ruled_out + self.passed.ruled_out),
            ("objects_already_done", self.passed.done),
            ("objects_done_elsewhere", self.passed.done_elsewhere),
            ("objects_of_other_signals", self.passed.other_signals),
            ("objects_not_delivered", self.undelivered.len() as u64),
            ("objects_in_cold_storage", of_kind(Kind::Archived)),
            ("objects_deleted", self.deleted),
            ("records", self.delivered.total()),
            ("log_records", self.delivered.get(Signal::Logs)),
            ("metric_points", self.delivered.get(Signal::Metrics)),
            ("spans", self.delivered.get(Signal::Traces)),
            ("records_outside_range", self.left_out.outside_range),
            ("records_not_matching", self.left_out.unmatched),
            ("lines_not_parsed", self.unparsed.0),
            ("records_without_time", self.untimed.0),
            ("objects_in_other_layouts", self.strays.suspects),
            ("other_keys", self.strays.others),
        ];
        section.figures.extend(figures);

        let filtered = match (self.filtered.total(), self.filtered_untraced) {
            (0, untraced) => untraced.then(|| "some records".to_owned()),
            (_, untraced) => Some(format!(
                "{}{}",
                if untraced { "at least " } else { "" },
                self.filtered
            )),
        };
        section.details.extend(filtered.map(|dropped| {
            format!("of those delivered, dropped by a pipeline on purpose: {dropped}")
        }));
        section
            .details
            .extend(name_keys("not deleted", self.undeleted.iter()));
        for line in name_keys(
            "not delivered",
            self.undelivered
                .iter()
                .map(|(key, problem)| (key, &problem.cause)),
        ) {
            section.add_problem(line);
        }
        section
            .details
            .extend(self.strays.lines(self.ignores_other_layouts));
        section.complete &= self.ignores_other_layouts || self.strays.suspects == 0;
        if self.has_unsearched {
            section.add_problem(format!("records may be missing: {}", self.skew.advice()));
        }
        if self.passed.done_elsewhere > 0 {
            section.add_problem(format!(
                "{} {ELSEWHERE}",
                objects(self.passed.done_elsewhere)
            ));
            section.details.push(REFILLING.to_owned());
        }
        if self.has_lost_rows && self.passed.done_elsewhere == 0 {
            section.add_problem(LOST_ROWS.to_owned());
        }
        if self.has_rejected_results {
            section.add_problem(REJECTED_RESULTS.to_owned());
        }
        if self.ambiguous > 0 {
            section.add_problem(format!("{} {AMBIGUOUS}", records(self.ambiguous)));
        }
        if self.passed.held > 0 || !self.held_units.is_empty() {
            let held = objects(self.passed.held);
            section.add_problem(format!(
                "{held} waiting in pending units, for an unreadable object or a pipeline"
            ));
        }
        if self.maybe_twice.total() > 0 {
            section.add_problem(format!(
                "may be stored twice, as the pipelines changed: {}",
                self.maybe_twice
            ));
        }
        if let Some(cause) = &self.stopped_by {
            section.add_problem(format!("stopped early: {cause}"));
        }
        let rejected = of_kind(Kind::Rejected);
        let is_verifying = context.replay_control().verifies;
        let resumable = self.stopped_by.is_some()
            || self.passed.held > 0
            || rejected < self.undelivered.len() as u64;
        let advice = [
            (
                context.storage.is_none() && !section.complete && !is_repeatable,
                "no storage is set, so a new run sends everything again",
            ),
            (
                (context.storage.is_some() || is_repeatable) && resumable && !is_verifying,
                "to resume, run again without --restart: only what is missing is sent",
            ),
            (
                rejected > 0 && self.will_retry,
                "the next run tries the rejected records again",
            ),
            (
                rejected > 0 && !self.will_retry && context.outlet.stateful_processor().is_some(),
                "only --restart sends the rejected records again",
            ),
        ];
        section.details.extend(
            advice
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, line)| line.to_owned()),
        );
        section
    }
}

fn name_keys<'a>(
    label: &str,
    causes: impl ExactSizeIterator<Item = (&'a String, &'a String)>,
) -> Vec<String> {
    let more = causes.len().saturating_sub(MOST_KEYS_SHOWN);
    let lines = causes
        .take(MOST_KEYS_SHOWN)
        .map(|(key, cause)| format!("{label}: {}: {cause}", key.escape_debug()));
    lines
        .chain((more > 0).then(|| format!("{label}: {more} more, each named in the log")))
        .collect()
}
