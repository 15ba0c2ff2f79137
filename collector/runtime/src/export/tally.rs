//! What an exporter has done.

use freshet_model::Signal;
use tokio::time::Instant;

use crate::RecordCounts;
use crate::dead_letter::KeptLetters;

#[derive(Default)]
pub(super) struct Tally {
    pub sent: RecordCounts,
    /// Not sent, since the tables have them.
    pub found: RecordCounts,
    pub dropped: RecordCounts,
    pub rejected: RecordCounts,
    /// Also counted among the rejected, or the dead letters.
    pub stored_in_part: RecordCounts,
    pub failed: RecordCounts,
    pub maybe_twice: RecordCounts,
    pub unverified: RecordCounts,
    pub may_vanish: RecordCounts,
    pub dead_lettered: KeptLetters,
    /// When the log last said that a search for bad records is under way.
    pub search_noted: Option<Instant>,
    /// The last batch to end was given up on.
    pub down: bool,
    /// Something of a replay was not stored, or live data was given up or lost.
    pub incomplete: bool,
    /// Why the latest attempt failed, while its batch is being tried again.
    pub last_error: Option<String>,
    /// The last error about one place, such as a missing table, that was waited out in vain, and
    /// when.
    pub hopeless: Option<(String, Instant)>,
}

impl Tally {
    /// Rejected, given up, or put in dead letters.
    pub fn not_stored(&self, signal: Signal) -> u64 {
        self.rejected.get(signal) + self.failed.get(signal) + self.dead_lettered.records(signal)
    }
}
