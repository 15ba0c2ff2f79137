//! Puts live batches on disk. Those that arrive during one sync share the next.

use std::time::Duration;

use freshet_model::Batch;
use futures::future::try_join_all;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};

use super::entry::encode;
use super::queue::PersistentQueue;
use crate::StorageError;
use crate::export::Queued;
use crate::export::Shared;

/// A group takes no more batches once they take this much memory.
const GROUP_BYTES: usize = 4 << 20;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// The free space that ends a refusal. With much less, the disk would be full again at once.
const PROBE_BYTES: usize = 256 << 10;

pub(super) async fn run(
    queue: &PersistentQueue,
    mut intake: mpsc::UnboundedReceiver<Queued>,
    senders: &mpsc::UnboundedSender<Queued>,
    shared: &Shared,
) {
    let mut probes = interval(PROBE_INTERVAL);
    probes.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let unwritable = queue.state.borrow().unwritable.is_some();
        let mut next = tokio::select! {
            queued = intake.recv() => queued,
            _ = probes.tick(), if unwritable => {
                note_health(queue, queue.with_store(|store| store.probe(PROBE_BYTES)).await.err());
                continue;
            }
        };
        if next.is_none() {
            return;
        }
        let mut group = Vec::new();
        let mut bytes = 0;
        while let Some(queued) = next {
            if queued.0.origin().is_some() {
                // The archive is its durable copy. With the senders gone it is dropped, which fails
                // its receipt.
                let _ = senders.send(queued);
            } else {
                bytes += queued.0.content().heap_bytes();
                group.push(queued);
            }
            next = if bytes < GROUP_BYTES {
                intake.try_recv().ok()
            } else {
                None
            };
        }
        if !group.is_empty() {
            let failure = append(
                queue,
                group.iter().map(|(batch, _)| batch).collect(),
                shared,
            )
            .await
            .err();
            note_health(queue, failure.clone());
            probes.reset();
            settle(queue, group, failure, senders);
        }
    }
}

async fn append(
    queue: &PersistentQueue,
    batches: Vec<&Batch>,
    shared: &Shared,
) -> Result<(), StorageError> {
    let encodings = batches
        .into_iter()
        .map(Batch::payload)
        .map(|payload| shared.cpu.run(move || encode(payload.content())));
    let entries = try_join_all(Vec::from_iter(encodings))
        .await
        .map_err(|panic| StorageError(panic.to_string()))?;
    let _memory = shared
        .budget
        .overdraw(entries.iter().map(|entry| entry.bytes.len()).sum());
    queue
        .with_store(move |store| store.append(&entries))
        .await?;
    queue.appended.notify_one();
    Ok(())
}

fn settle(
    queue: &PersistentQueue,
    group: Vec<Queued>,
    failure: Option<StorageError>,
    senders: &mpsc::UnboundedSender<Queued>,
) {
    for (batch, place) in group {
        match &failure {
            None => batch.delivered(),
            // Nobody will send it again, so it waits in memory.
            Some(_) if batch.is_accepted() => drop(senders.send((batch, place))),
            Some(cause) => batch.failed(format!("{}: {cause}", queue.exporter)),
        }
    }
}

fn note_health(queue: &PersistentQueue, failure: Option<StorageError>) {
    let exporter = &queue.exporter;
    queue.state.send_modify(|state| {
        match (&state.unwritable, &failure) {
            (None, Some(cause)) => {
                tracing::error!(%exporter, "{cause}; senders are held back until that passes")
            }
            (Some(_), None) => {
                tracing::info!(%exporter, "its persistent queue can be written again")
            }
            _ => {}
        }
        state.unwritable = failure;
    });
}
