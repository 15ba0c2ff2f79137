//! What an exporter has done, and how the summary says it.

use freshet_model::Signal;
use tokio::time::Instant;

use super::{ExportStage, Shared};
use crate::dead_letter::KeptLetters;
use crate::{AnySink, RecordCounts, Section};

#[derive(Default)]
pub(super) struct Tally {
    pub sent: RecordCounts,
    pub dropped: RecordCounts,
    pub rejected: RecordCounts,
    /// Also counted among the rejected, or the dead letters.
    pub stored_in_part: RecordCounts,
    pub failed: RecordCounts,
    pub maybe_twice: RecordCounts,
    pub unverified: RecordCounts,
    pub dead_lettered: KeptLetters,
    /// The last batch to end was given up on.
    pub down: bool,
    /// Something of a replay was not stored, or live data was given up or lost.
    pub incomplete: bool,
    /// Why the latest attempt failed, while its batch is being tried again.
    pub last_error: Option<String>,
    /// The last error about one place, such as a missing table, that was waited out in vain, and when.
    pub hopeless: Option<(String, Instant)>,
}

impl Tally {
    /// Rejected, given up, or put in dead letters.
    pub fn not_stored(&self, signal: Signal) -> u64 {
        self.rejected.get(signal) + self.failed.get(signal) + self.dead_lettered.records(signal)
    }

    pub fn section(&self, stage: &ExportStage, shared: &Shared) -> Section {
        let sent = match (self.sent.total(), self.stored_in_part.total()) {
            (0, 0) => "nothing".to_owned(),
            (0, _) => "nothing whole".to_owned(),
            _ => self.sent.to_string(),
        };
        let mut section = Section::new(&stage.id, format_args!("wrote {sent}"));
        let remarks = [
            ("left out on purpose", &self.dropped),
            ("may be stored twice", &self.maybe_twice),
            ("accepted after an unclear attempt, and not verified", &self.unverified),
            ("stored only in part, and so not delivered", &self.stored_in_part),
            ("rejected", &self.rejected),
            ("could not write", &self.failed),
        ];
        let line =
            |(what, counts): (&str, &RecordCounts)| (counts.total() > 0).then(|| format!("{what}: {counts}"));
        section.details.extend(remarks.into_iter().filter_map(line));
        section.complete = !self.incomplete;
        if let Some(letters) = stage.policy.dead_letter.as_ref().or(shared.dead_letters.as_ref()) {
            let folder = letters.folder_of(&stage.name);
            section.details.extend(self.dead_lettered.lines(&folder));
        }
        stage.usage.get().inspect(|usage| usage.counters.add_to(&mut section));
        section.details.extend(stage.sink.get().into_iter().flat_map(AnySink::summary));
        section
    }
}

impl ExportStage {
    pub(crate) fn has_stored(&self, signal: Signal) -> bool {
        let tally = self.tally();
        tally.sent.get(signal) + tally.stored_in_part.get(signal) > 0
    }
}
