//! What one owner has put in the dead letters, and how the summary says it.

use std::path::Path;

use freshet_model::Signal;
use freshet_model::escape::shell_word;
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

    /// The line about an exporter's letters, which are as the processors left them.
    pub fn line(&self, folder: &Path) -> Option<String> {
        let [first, last] = self.range()?;
        let folder = shell_word(&folder.to_string_lossy());
        let command = if self.records.get(Signal::Rows) > 0 {
            format!("freshet resend sends them from {folder}")
        } else {
            format!(
                "to store them: freshet rehydrate {folder} --by-upload-time --from {first} --to {last} --into URL"
            )
        };
        Some(format!("kept as dead letters: {}; {command}", self.records))
    }

    /// The line about letters that have not passed every processor, so that nobody stores them unredacted.
    pub fn line_for_unprocessed(&self, folder: &Path) -> Option<String> {
        let [first, last] = self.range()?;
        Some(format!(
            "kept as dead letters: {}, NOT yet processed or redacted; replay them through the same processors, with \
             filerehydration from {}, {first} to {last}",
            self.records,
            folder.display()
        ))
    }

    fn range(&self) -> Option<[String; 2]> {
        let (first, last) = self.times?;
        Some([first, last].map(|time| time.strftime("%Y-%m-%dT%H:%M").to_string()))
    }
}
