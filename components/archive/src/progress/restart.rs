//! Forgetting progress on purpose.

use std::collections::HashMap;
use std::ops::Range;

use freshet_model::Signal;
use freshet_runtime::{Change, Snapshot, Storage, StorageError};
use prost::Message;

use super::format::{self, FinishedRecord, Keys, UnitRecord, signal_number};
use super::{ObjectId, Pipelines, Times, damaged, read_job};
use crate::shard::Shard;

/// The progress of one receiver in one source, which the user wants forgotten.
pub(crate) struct Restart<'a> {
    storage: &'a dyn Storage,
    keys: Keys,
    signals: &'a [Signal],
    shard: Shard,
}

impl<'a> Restart<'a> {
    pub fn new(
        storage: &'a dyn Storage,
        receiver: &str,
        source: &str,
        signals: &'a [Signal],
        shard: Shard,
    ) -> Self {
        Self {
            storage,
            keys: Keys::new(receiver, source),
            signals,
            shard,
        }
    }

    /// Whether there is progress outside these `seconds` that can be used under the `pipelines`.
    pub async fn leaves_other_ranges(
        &self,
        seconds: &Range<i64>,
        pipelines: &[(Signal, Pipelines)],
    ) -> Result<bool, StorageError> {
        let Some(covered) = self.divisible_job().await? else {
            return Ok(false);
        };
        for (signal, pipelines) in pipelines {
            let stored = self.storage.get(&self.keys.processors(*signal)).await?;
            if stored.is_some_and(|stored| stored != pipelines.processors.as_bytes()) {
                return Ok(false);
            }
        }
        Ok(covered
            .is_some_and(|covered| covered.start < seconds.start || seconds.end < covered.end))
    }

    /// Whether a replay of these `seconds` would give totals other than those that earlier runs
    /// have sent for the same instants.
    pub async fn contradicts_totals(&self, seconds: &Range<i64>) -> Result<bool, StorageError> {
        let mark = self.keys.snapshot(Snapshot::RUNNING_TOTALS);
        if self.storage.get(&mark).await?.is_none() {
            return Ok(false);
        }
        let stored = self.storage.get(&self.keys.job()).await?;
        let covered = stored.and_then(|job| read_job(&job, self.shard).ok()?.covered);
        Ok(covered.is_some_and(|covered| {
            let overlaps = covered.start < seconds.end && seconds.start < covered.end;
            overlaps && covered.start != seconds.start
        }))
    }

    /// The seconds that the job's runs have covered, as far as that is known. `None` unless a part
    /// of its progress can be used without the rest.
    async fn divisible_job(&self) -> Result<Option<Option<Range<i64>>>, StorageError> {
        let stored = self.storage.get(&self.keys.job()).await?;
        let job = stored.and_then(|job| read_job(&job, self.shard).ok());
        // A processor's snapshot does not say which signal or time it is of.
        let has_state = !self.storage.scan(&self.keys.snapshot("")).await?.is_empty();
        Ok(job.filter(|_| !has_state).map(|job| job.covered))
    }

    fn is_chosen(&self, number: u32) -> bool {
        self.signals
            .iter()
            .any(|signal| signal_number(*signal) == number as usize)
    }

    /// Forgets the times that `listed` gives for an object, and those of `elsewhere` in any other.
    pub async fn forget_range(
        &self,
        listed: &HashMap<ObjectId, Times>,
        elsewhere: Option<&Times>,
    ) -> Result<(), StorageError> {
        let mut changes = Vec::new();
        for (key, value) in self.storage.scan(&self.keys.folders()).await? {
            let before = FinishedRecord::decode(&*value).map_err(|_| damaged("a finished unit"))?;
            if !self.is_chosen(before.signal) {
                continue;
            }
            let mut record = before.clone();
            let mut is_in_range = false;
            record.entries.retain_mut(|entry| {
                let own = listed.get(&entry.object[..]);
                is_in_range |= own.is_some();
                let Some(forgotten) = own.or(elsewhere) else {
                    return true;
                };
                let left = Times(entry.times.clone()).without(forgotten);
                entry.times.clone_from(&left.0);
                !left.is_empty()
            });
            if let Some(unit) = format::unit_of(&key).filter(|_| is_in_range) {
                let credits = self.keys.credits(record.signal as usize);
                changes.push(Change::Delete(format::with_unit(credits, unit)));
            }
            if record.entries.is_empty() {
                changes.push(Change::Delete(key));
            } else if record != before {
                changes.push(Change::Put(key, record.encode_to_vec()));
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.storage.commit(changes).await
    }

    /// Forgets every range. If no other signal has progress, it is next opened as a new job.
    pub async fn forget_all(&self) -> Result<(), StorageError> {
        let part = self.deletions_of_signals().await?;
        let changes = part.unwrap_or_else(|| vec![Change::DeletePrefix(self.keys.all())]);
        self.storage.commit(changes).await
    }

    /// Deletions of the chosen signals' records, if others have progress that can be used without
    /// them.
    async fn deletions_of_signals(&self) -> Result<Option<Vec<Change>>, StorageError> {
        if self.signals == Signal::OTLP || self.divisible_job().await?.is_none() {
            return Ok(None);
        }
        let pending = self.storage.scan(&self.keys.units()).await?.into_iter();
        let finished = self.storage.scan(&self.keys.folders()).await?.into_iter();
        let pending =
            pending.map(|(key, value)| (key, UnitRecord::decode(&*value).map(|unit| unit.signal)));
        let finished = finished
            .map(|(key, value)| (key, FinishedRecord::decode(&*value).map(|unit| unit.signal)));
        let mut deletions = Vec::new();
        let mut others_remain = false;
        for (key, number) in pending.chain(finished) {
            match number {
                Ok(number) if self.is_chosen(number) => deletions.push(Change::Delete(key)),
                Ok(_) => others_remain = true,
                Err(_) => return Ok(None),
            }
        }
        for signal in self.signals {
            deletions.push(Change::Delete(self.keys.processors(*signal)));
            deletions.push(Change::DeletePrefix(
                self.keys.credits(signal_number(*signal)),
            ));
        }
        Ok(others_remain.then_some(deletions))
    }
}
