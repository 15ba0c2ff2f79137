//! Remembering that a destination was found empty, although earlier runs had written to it.

use freshet_model::{Signal, Token};
use freshet_runtime::{Change, StorageError};
use prost::Message;

use super::format::{self, EMPTIED, FinishedRecord, signal_number};
use super::{Journal, damaged, stored_form};

impl Journal {
    /// Notes that what earlier runs stored of `signal` in `destination` is no longer there.
    ///
    /// This must be stored, because the destination stops looking empty once this run writes to
    /// it. A later run would then call those objects done, and could delete them.
    pub async fn note_emptied(
        &self,
        signal: Signal,
        destination: Option<Token>,
    ) -> Result<(), StorageError> {
        if self.first_unit == 0 {
            return Ok(());
        }
        let destination = stored_form(destination);
        let mut changes = Vec::new();
        for (key, value) in self.storage.scan(&self.keys.folders()).await? {
            let mut record =
                FinishedRecord::decode(&*value).map_err(|_| damaged("a finished unit"))?;
            let is_gone = record.signal as usize == signal_number(signal)
                && record.destination == destination
                && record.holds_records()
                && format::unit_of(&key).is_some_and(|unit| self.was_finished_earlier(unit));
            if is_gone {
                record.destination = EMPTIED.to_vec();
                changes.push(Change::Put(key, record.encode_to_vec()));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.storage.commit(changes).await
    }
}
