//! What an exporter has done, and how the summary says it.

use freshet_model::Signal;
use jiff::Timestamp;

use super::ExportStage;
use crate::{RecordCounts, Section};

#[derive(Default)]
pub(super) struct Tally {
    pub sent: RecordCounts,
    pub dropped: RecordCounts,
    pub rejected: RecordCounts,
    pub failed: RecordCounts,
    pub maybe_twice: RecordCounts,
    pub unverified: RecordCounts,
    pub dead_lettered: RecordCounts,
    /// Apart from `dead_lettered`, because another command sends them again.
    pub dead_rows: RecordCounts,
    /// The first and the last partition of the dead letters.
    dead_letter_times: Option<(Timestamp, Timestamp)>,
    /// The last batch to end was given up on.
    pub down: bool,
    /// Something of a replay was not stored, or accepted data was given up. Rejected live data is only reported.
    pub incomplete: bool,
    /// Why the latest attempt failed, while its batch is being tried again.
    pub last_error: Option<String>,
}

impl Tally {
    pub fn add_dead_letter_time(&mut self, time: Timestamp) {
        let (first, last) = self.dead_letter_times.unwrap_or((time, time));
        self.dead_letter_times = Some((first.min(time), last.max(time)));
    }

    /// Rejected, given up, or put in dead letters.
    pub fn not_stored(&self, signal: Signal) -> u64 {
        [&self.rejected, &self.failed, &self.dead_lettered, &self.dead_rows]
            .iter()
            .map(|counts| counts.get(signal))
            .sum()
    }

    pub fn section(&self, stage: &ExportStage) -> Section {
        let sent = if self.sent.total() == 0 { "nothing".to_owned() } else { self.sent.to_string() };
        let mut section = Section::new(&stage.id, format_args!("wrote {sent}"));
        let remarks = [
            ("left out on purpose", &self.dropped),
            ("may be stored twice", &self.maybe_twice),
            ("accepted after an unclear attempt, and not verified", &self.unverified),
            ("rejected", &self.rejected),
            ("could not write", &self.failed),
        ];
        let line =
            |(what, counts): (&str, &RecordCounts)| (counts.total() > 0).then(|| format!("{what}: {counts}"));
        section.details.extend(remarks.into_iter().filter_map(line));
        section.complete = !self.incomplete;
        if let Some(dead_letter) = stage.policy.dead_letter.as_ref().filter(|_| self.dead_rows.total() > 0) {
            section.details.push(format!(
                "kept as dead letters: {}; freshet resend sends them from {}",
                self.dead_rows,
                dead_letter.folder_of(&stage.id).display()
            ));
        }
        if let (Some(dead_letter), Some((first, last))) = (&stage.policy.dead_letter, self.dead_letter_times)
        {
            let [first, last] = [first, last].map(|time| time.strftime("%Y-%m-%dT%H:%M"));
            section.details.push(format!(
                "kept as dead letters: {}; filerehydration replays them from {}, {first} to {last}",
                self.dead_lettered,
                dead_letter.folder_of(&stage.id).display(),
            ));
        }
        section.details.extend(stage.exporter.summary());
        section
    }
}
