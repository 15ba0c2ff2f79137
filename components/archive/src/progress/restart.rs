//! Forgetting progress on purpose.

use freshet_model::Signal;
use freshet_runtime::{Change, Storage, StorageError};
use prost::Message;

use super::format::{FinishedRecord, Keys, UnitRecord, signal_number};
use super::read_job;
use crate::shard::Shard;

/// Forgets what `receiver` has done of `signals` in `source`. If nothing else remains, it is next
/// opened as a new job.
pub(crate) async fn forget(
    storage: &dyn Storage,
    receiver: &str,
    source: &str,
    signals: &[Signal],
    shard: Shard,
) -> Result<(), StorageError> {
    let keys = Keys::new(receiver, source);
    let part = records_of(storage, &keys, signals, shard).await?;
    storage
        .commit(part.unwrap_or_else(|| vec![Change::DeletePrefix(keys.all())]))
        .await
}

/// Deletions of the records of `signals`, if other signals have progress that can be used without
/// them.
async fn records_of(
    storage: &dyn Storage,
    keys: &Keys,
    signals: &[Signal],
    shard: Shard,
) -> Result<Option<Vec<Change>>, StorageError> {
    let is_usable = storage
        .get(&keys.job())
        .await?
        .is_some_and(|job| read_job(&job, shard).is_ok());
    // A processor's snapshot does not say which signal it is of.
    if signals == Signal::OTLP || !is_usable || !storage.scan(&keys.snapshot("")).await?.is_empty()
    {
        return Ok(None);
    }
    let pending = storage.scan(&keys.units()).await?.into_iter();
    let finished = storage.scan(&keys.folders()).await?.into_iter();
    let pending =
        pending.map(|(key, value)| (key, UnitRecord::decode(&*value).map(|unit| unit.signal)));
    let finished =
        finished.map(|(key, value)| (key, FinishedRecord::decode(&*value).map(|unit| unit.signal)));
    let mut deletions = Vec::new();
    let mut others_remain = false;
    for (key, number) in pending.chain(finished) {
        match number {
            Ok(number)
                if signals
                    .iter()
                    .any(|signal| signal_number(*signal) == number as usize) =>
            {
                deletions.push(Change::Delete(key));
            }
            Ok(_) => others_remain = true,
            Err(_) => return Ok(None),
        }
    }
    deletions.extend(
        signals
            .iter()
            .map(|signal| Change::Delete(keys.processors(*signal))),
    );
    Ok(others_remain.then_some(deletions))
}
