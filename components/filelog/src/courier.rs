//! Sends chunks in order, and sends again those that fail.

use std::sync::Arc;
use std::time::Duration;

use freshet_model::{Batch, Outcome, PendingSettlement, Receipt, Signal};
use freshet_runtime::{Context, Intake};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::records::{Chunk, Ticket};

/// The last word on a chunk. It has failed only if the collector is stopping.
pub struct Report {
    pub ticket: Ticket,
    pub outcome: Outcome,
    pub records: usize,
    pub bytes: usize,
}

struct Parcel {
    chunk: Chunk,
    pause: Duration,
}

/// Ends once `chunks` is closed and every one is reported on.
pub async fn deliver(
    config: Arc<Config>,
    context: Context,
    intake: Intake,
    mut chunks: UnboundedReceiver<Chunk>,
    reports: UnboundedSender<Report>,
) {
    let mut waiting = JoinSet::<Option<Parcel>>::new();
    loop {
        let parcel = tokio::select! {
            biased;
            Some(settled) = waiting.join_next() => match settled {
                Ok(Some(failed)) => failed,
                _ => continue,
            },
            chunk = chunks.recv() => match chunk {
                Some(chunk) => Parcel { chunk, pause: config.first_retry },
                None => break,
            },
        };
        let pending = send(&context, &intake, &parcel.chunk).await;
        waiting.spawn(follow(parcel, pending, config.longest_retry, context.stop.clone(), reports.clone()));
    }
    // Pipelines flush only when their last outlet is gone.
    drop(context);
    while let Some(settled) = waiting.join_next().await {
        if let Ok(Some(failed)) = settled {
            report(&failed.chunk, Outcome::Failed, &reports);
        }
    }
}

async fn send(context: &Context, intake: &Intake, chunk: &Chunk) -> PendingSettlement {
    context.stop.run_until_cancelled(context.outlet.room(Signal::Logs)).await;
    let data = chunk.to_data();
    let bytes = data.heap_bytes();
    let reserved = context.stop.run_until_cancelled(context.budget.reserve(bytes)).await;
    let memory = reserved.unwrap_or_else(|| context.budget.overdraw(bytes));
    let (receipt, pending) = Receipt::new();
    intake.forward(&context.outlet, Batch::new(data, memory, receipt)).await;
    pending
}

/// Gives the parcel back when it is time to send it again.
async fn follow(
    parcel: Parcel,
    pending: PendingSettlement,
    longest_pause: Duration,
    stop: CancellationToken,
    reports: UnboundedSender<Report>,
) -> Option<Parcel> {
    let settlement = pending.wait().await;
    if settlement.outcome == Outcome::Failed && !stop.is_cancelled() {
        tracing::warn!(
            "lines from a log file will be sent again in {:?}: {}",
            parcel.pause,
            settlement.reason
        );
        if stop.run_until_cancelled(tokio::time::sleep(parcel.pause)).await.is_some() {
            return Some(Parcel { pause: longest_pause.min(parcel.pause * 2), ..parcel });
        }
    }
    report(&parcel.chunk, settlement.outcome, &reports);
    None
}

fn report(chunk: &Chunk, outcome: Outcome, reports: &UnboundedSender<Report>) {
    // The receiver listens until the last report, unless it has broken down.
    let _ = reports.send(Report {
        ticket: chunk.ticket.clone(),
        outcome,
        records: chunk.entries.len(),
        bytes: chunk.bytes(),
    });
}
