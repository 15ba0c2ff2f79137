//! Sends chunks in order, and sends again those that fail.

use std::sync::Arc;

use freshet_model::{Outcome, PendingSettlement};
use freshet_runtime::{Backoff, Context};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::records::{Chunk, Ticket};

/// The last word on a chunk. It has failed only if the collector is stopping.
pub struct Report {
    pub ticket: Ticket,
    pub outcome: Outcome,
    pub bytes: usize,
}

struct Parcel {
    chunk: Chunk,
    failures: u32,
}

/// Ends once `chunks` is closed and every one is reported on.
pub async fn deliver(
    config: Arc<Config>,
    context: Context,
    mut chunks: UnboundedReceiver<Chunk>,
    reports: UnboundedSender<Report>,
) {
    let backoff = Backoff::doubling(config.first_retry, config.longest_retry);
    let mut waiting = JoinSet::<Option<Parcel>>::new();
    loop {
        let parcel = tokio::select! {
            biased;
            Some(settled) = waiting.join_next() => match settled {
                Ok(Some(failed)) => failed,
                _ => continue,
            },
            chunk = chunks.recv() => match chunk {
                Some(chunk) => Parcel { chunk, failures: 0 },
                None => break,
            },
        };
        let pending = context.submit(parcel.chunk.to_data()).await;
        waiting.spawn(follow(parcel, pending, backoff, context.stop.clone(), reports.clone()));
    }
    // Pipelines flush only when their last outlet is gone.
    drop(context);
    while let Some(settled) = waiting.join_next().await {
        if let Ok(Some(failed)) = settled {
            report(&failed.chunk, Outcome::Failed, &reports);
        }
    }
}

/// Gives the parcel back when it is time to send it again.
async fn follow(
    parcel: Parcel,
    pending: PendingSettlement,
    backoff: Backoff,
    stop: CancellationToken,
    reports: UnboundedSender<Report>,
) -> Option<Parcel> {
    let settlement = pending.wait().await;
    if settlement.outcome == Outcome::Failed && !stop.is_cancelled() {
        let failures = parcel.failures + 1;
        let pause = backoff.after(failures);
        tracing::warn!("lines from a log file will be sent again in {:?}: {}", pause, settlement.reason);
        if stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
            return Some(Parcel { failures, ..parcel });
        }
    }
    report(&parcel.chunk, settlement.outcome, &reports);
    None
}

fn report(chunk: &Chunk, outcome: Outcome, reports: &UnboundedSender<Report>) {
    // The receiver listens until the last report, unless it has broken down.
    let _ = reports.send(Report { ticket: chunk.ticket.clone(), outcome, bytes: chunk.bytes() });
}
