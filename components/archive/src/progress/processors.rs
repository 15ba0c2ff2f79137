//! Tying progress to the processors that made it, so that a replay which was begun redacted is not
//! finished in the clear.

use freshet_model::{Signal, Token};
use freshet_runtime::{Change, ReplayControl, StorageError};

use super::{Journal, Unit};

/// Stands for the pipelines of one signal.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pipelines {
    /// Of their processors and exporters.
    pub fingerprint: Token,
    /// Of their processors alone.
    pub processors: Token,
}

impl Pipelines {
    pub fn of(control: ReplayControl<'_>, signal: Signal) -> Self {
        Self {
            fingerprint: control.fingerprint(signal),
            processors: control.processors(signal),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProcessorsError {
    #[error(
        "the {0} of this replay were begun under other processors, so the rest would not be \
         stored like them. Run it with the config that began it, or go on under these by \
         setting the receiver's allow_changed_processors: true (for `freshet rehydrate`, \
         --allow-changed-processors), or start afresh with --restart"
    )]
    Changed(Signal),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

impl Journal {
    /// Fails if a signal's progress was made under other processors than those `now`, unless the
    /// user allows the change.
    pub async fn check_processors(
        &self,
        now: &[(Signal, Pipelines)],
        pending: &[Unit],
        allows_change: bool,
    ) -> Result<(), ProcessorsError> {
        let mut changes = Vec::new();
        for &(signal, pipelines) in now {
            let stored = self.storage.get(&self.keys.processors(signal)).await?;
            let has_changed = match stored {
                Some(stored) => stored != pipelines.processors.as_bytes(),
                // In format 1 only a pending unit tells. The next unit to be sealed notes the
                // processors.
                None => (pending.iter()).any(|unit| {
                    unit.signal == signal && unit.fingerprint != pipelines.fingerprint.as_bytes()
                }),
            };
            if has_changed && !allows_change {
                return Err(ProcessorsError::Changed(signal));
            }
            changes.extend(has_changed.then(|| self.put_processors(signal, pipelines)));
        }
        if changes.is_empty() {
            return Ok(());
        }
        Ok(self.storage.commit(changes).await?)
    }

    /// Whether processors have held back all of `signal` so far. An empty destination is then no
    /// sign of a loss.
    pub async fn is_held_back(&self, signal: Signal) -> Result<bool, StorageError> {
        Ok(self
            .storage
            .get(&self.keys.held_back(signal))
            .await?
            .is_some())
    }

    /// Notes whether anything of `signal` has got past the stateful processors in this run.
    pub async fn note_output(&self, signal: Signal, has_stored: bool) -> Result<(), StorageError> {
        let key = self.keys.held_back(signal);
        let change = match (has_stored, self.is_held_back(signal).await?) {
            (true, true) => Change::Delete(key),
            (false, false) if self.first_unit == 0 => Change::Put(key, Vec::new()),
            _ => return Ok(()),
        };
        self.storage.commit(vec![change]).await
    }

    pub(super) fn put_processors(&self, signal: Signal, pipelines: Pipelines) -> Change {
        Change::Put(
            self.keys.processors(signal),
            pipelines.processors.as_bytes().to_vec(),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use freshet_runtime::{InMemory, Storage};
    use prost::Message;

    use super::super::format::JobRecord;
    use super::*;
    use crate::shard::Shard;

    #[tokio::test]
    async fn format_1_resumes_under_the_pipelines_of_its_pending_units_and_no_others() {
        let pipelines = |name| {
            let token = Token::default().child(name);
            Pipelines {
                fingerprint: token,
                processors: token,
            }
        };
        let storage = Arc::new(InMemory::new(true));
        let open = async || {
            Journal::open(storage.clone(), "r", "s", Shard::WHOLE, 0..60)
                .await
                .unwrap()
        };
        let (first, _) = open().await;
        first
            .seal(Signal::Logs, pipelines("redact"), 0, Vec::new())
            .await
            .unwrap();
        let job = JobRecord {
            version: 1,
            id: vec![0; 16],
            next_unit: 1,
            shards: 1,
            ..JobRecord::default()
        };
        let as_format_1 = vec![
            Change::Put(first.keys.job(), job.encode_to_vec()),
            Change::Delete(first.keys.processors(Signal::Logs)),
        ];
        storage.commit(as_format_1).await.unwrap();

        let (journal, pending) = open().await;
        let resumes = async |signal, name, allows_change| {
            journal
                .check_processors(&[(signal, pipelines(name))], &pending, allows_change)
                .await
                .is_ok()
        };
        assert!(!resumes(Signal::Logs, "plain", false).await);
        assert!(resumes(Signal::Logs, "redact", false).await);
        assert!(resumes(Signal::Traces, "plain", false).await);
        assert!(resumes(Signal::Logs, "plain", true).await);
        assert!(!resumes(Signal::Logs, "redact", false).await);
    }
}
