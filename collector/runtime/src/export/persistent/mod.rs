//! `sending_queue.storage`: live batches go to disk on their way to an exporter's senders.
//!
//! The [`writer`] delivers a batch's receipt once it is synced. The [`feeder`] is then its source,
//! and one that sends again: nothing read back is the only copy, so it can be given up at any time.

mod entry;
mod feeder;
pub(super) mod queue;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::ComponentId;
use tokio::sync::{Mutex, Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::queue::{PersistentQueue, State};
use super::{ExportStage, Queued, Shared};
use crate::{Extension, StorageError};

/// The part of the memory budget that all queues together may fill with what they have read back.
const READ_AHEAD_SHARE: usize = 4;
/// Opens the queue of each exporter that has one.
pub(crate) async fn open_persistent_queues(
    extensions: &BTreeMap<ComponentId, Box<dyn Extension>>,
    exporters: &[Arc<ExportStage>],
    shared: &Shared,
) -> Result<(), StorageError> {
    let persistent = Vec::from_iter(
        exporters
            .iter()
            .filter_map(|stage| Some((stage, stage.policy.persistence.as_ref()?))),
    );
    for (id, extension) in extensions {
        let Some(storage) = extension.storage() else {
            continue;
        };
        for &(stage, settings) in persistent
            .iter()
            .filter(|(_, settings)| settings.storage == *id)
        {
            let name = stage.id.to_string();
            let store = storage
                .open_queue(&name)
                .await
                .map_err(|cause| format!("exporter {name}: {cause}"))?;
            let size = store.size();
            if size.entries > 0 {
                tracing::info!(exporter = %name, "its persistent queue holds {} records from an earlier run", size.items);
            }
            stage.persistent.get_or_init(|| PersistentQueue {
                exporter: stage.id.clone(),
                settings: settings.clone(),
                store: Arc::new(Mutex::new(store)),
                state: watch::Sender::new(State {
                    size,
                    unwritable: None,
                }),
                read_ahead: shared.budget.limit() / READ_AHEAD_SHARE / persistent.len(),
                appended: Notify::new(),
                stalled: Notify::new(),
                abandon: shared.abandon.child_token(),
                stop: shared.stop.clone(),
            });
        }
    }
    Ok(())
}

impl PersistentQueue {
    /// Takes batches from `intake` and gives them to `senders`, until the intake is closed and no
    /// more can be sent.
    pub(super) async fn run(
        &self,
        stage: &ExportStage,
        intake: mpsc::UnboundedReceiver<Queued>,
        senders: mpsc::UnboundedSender<Queued>,
        shared: &Shared,
    ) {
        let written = CancellationToken::new();
        let writing = async {
            writer::run(self, intake, &senders, shared).await;
            written.cancel();
        };
        tokio::join!(
            writing,
            feeder::run(self, stage, &senders, shared, &written)
        );
    }
}
