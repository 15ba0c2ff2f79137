//! What one owner has put in the dead letters, and how the summary says it.

use std::path::Path;

use freshet_model::Signal;
use jiff::Timestamp;

use crate::RecordCounts;

#[derive(Default)]
pub(crate) struct LetterTally {
    pub records: RecordCounts,
    /// The first and the last partition.
    times: Option<(Timestamp, Timestamp)>,
}

impl LetterTally {
    pub fn add(&mut self, signal: Signal, records: usize, time: Timestamp) {
        self.records.add(signal, records);
        let (first, last) = self.times.unwrap_or((time, time));
        self.times = Some((first.min(time), last.max(time)));
    }

    pub fn line(&self, folder: &Path) -> Option<String> {
        let (first, last) = self.times?;
        let [first, last] = [first, last].map(|time| time.strftime("%Y-%m-%dT%H:%M"));
        let (records, folder) = (&self.records, folder.display());
        Some(if records.get(Signal::Rows) > 0 {
            format!("kept as dead letters: {records}; freshet resend sends them from {folder}")
        } else {
            format!(
                "kept as dead letters: {records}; filerehydration replays them from {folder}, {first} to {last}"
            )
        })
    }
}
