//! Indexing objects as they are archived.
//!
//! Summaries wait in memory, so a crash loses the latest. Searches then read those objects, until
//! `freshet index` has added them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;

use super::Summary;
use super::files::{self, Draft};
use crate::store::Folder;

const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// More are dropped while the index cannot be reached.
const MOST_WAITING: usize = 1024;
/// An object's partition lies within this of its upload, or of its records.
const PARTITION_LENGTH: SignedDuration = SignedDuration::from_hours(1);

struct Archived {
    /// That of its bucket.
    address: String,
    summary: Summary,
    filed: Timestamp,
}

pub(crate) struct IndexWriter {
    /// `None` ends the task.
    archived: mpsc::Sender<Option<Archived>>,
    task: Arc<Mutex<JoinHandle<()>>>,
}

impl IndexWriter {
    pub fn start(index: Folder) -> Self {
        let (archived, waiting) = mpsc::channel(MOST_WAITING);
        let task = Arc::new(Mutex::new(tokio::spawn(write(index, waiting))));
        Self { archived, task }
    }

    /// Adds an object of the bucket at `address`, whose key is for the time when it was `filed`.
    pub fn add(&self, address: String, summary: Summary, filed: Timestamp) {
        let _ = self.archived.try_send(Some(Archived {
            address,
            summary,
            filed,
        }));
    }

    pub async fn finish(&self) {
        if self.archived.send(None).await.is_ok() {
            let _ = (&mut *self.task.lock().await).await;
        }
    }
}

async fn write(index: Folder, mut waiting: mpsc::Receiver<Option<Archived>>) {
    let mut drafts = HashMap::<String, Draft>::new();
    let mut due = tokio::time::interval(LONGEST_WAIT);
    let mut is_open = true;
    while is_open {
        let is_due = tokio::select! {
            _ = due.tick() => true,
            next = waiting.recv() => {
                let next = next.flatten();
                is_open = next.is_some();
                if let Some(Archived { address, summary, filed }) = next {
                    let partition = filed - PARTITION_LENGTH..filed + PARTITION_LENGTH;
                    drafts.entry(address).or_default().add(&summary, partition);
                }
                !is_open
            }
        };
        for (address, draft) in
            Vec::from_iter(drafts.extract_if(|_, draft| is_due || draft.is_full()))
        {
            if let Err(error) = draft.store(&files::folder_for(&index, &address, "")).await {
                tracing::warn!(
                    "cannot write to the index {}: {error}; freshet index adds what it lacks",
                    index.address()
                );
            }
        }
    }
}
