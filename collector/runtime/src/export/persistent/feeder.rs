//! Reads entries back in order, hands them to the senders, and releases them once they are
//! delivered or rejected.

use std::collections::VecDeque;
use std::time::Duration;

use freshet_model::{Batch, Budget, Outcome, Receipt, Reservation};
use futures::future::{BoxFuture, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::entry::decode;
use super::queue::PersistentQueue;
use crate::export::ExportStage;
use crate::export::Queued;
use crate::export::Shared;

/// After a stop, entries are read for this long, so that a queue that was keeping up is left empty.
const READING_GRACE: Duration = Duration::from_secs(1);
/// What is then under way has this much longer.
const SENDING_GRACE: Duration = Duration::from_secs(3);
/// The wait after a read, or all the tries of an entry, have failed.
const PAUSE: Duration = Duration::from_secs(5);
/// Decoded, an entry is several times larger, so one read takes only this part of the window.
const READ_SHARE: usize = 16;
/// What an entry under way costs besides its data.
const ENTRY_OVERHEAD: usize = 1024;

/// An entry's number, and its part of the window.
type Held = (u64, Reservation);

struct Feeder<'a> {
    queue: &'a PersistentQueue,
    stage: &'a ExportStage,
    senders: &'a mpsc::UnboundedSender<Queued>,
    shared: &'a Shared,
    window: Budget,
    /// The number after the last that was read.
    cursor: u64,
    caught_up: bool,
    under_way: FuturesUnordered<BoxFuture<'static, (Held, Outcome)>>,
    /// When to send each failed entry again. They keep part of the window, so an outage does not
    /// churn the whole queue.
    failed: VecDeque<(Instant, Held)>,
    /// What is left is for the next start.
    done_reading: bool,
}

/// Runs until all is `written`, and either delivered or left for the next start.
pub(super) async fn run(
    queue: &PersistentQueue,
    stage: &ExportStage,
    senders: &mpsc::UnboundedSender<Queued>,
    shared: &Shared,
    written: &CancellationToken,
) {
    let window = Budget::new(queue.read_ahead);
    let caught_up = false;
    let done_reading = false;
    let feeder = Feeder {
        queue,
        stage,
        senders,
        shared,
        window,
        cursor: 0,
        caught_up,
        under_way: Default::default(),
        failed: Default::default(),
        done_reading,
    };
    let late = CancellationToken::new();
    let deadlines = async {
        shared.stop.cancelled().await;
        sleep(READING_GRACE).await;
        late.cancel();
        sleep(SENDING_GRACE).await;
        queue.abandon.cancel();
        std::future::pending().await
    };
    tokio::select! {
        () = feeder.run(written, &late) => {}
        () = deadlines => {}
    }
}

impl Feeder<'_> {
    async fn run(mut self, written: &CancellationToken, late: &CancellationToken) {
        let mut all_written = false;
        loop {
            let ending = all_written || self.shared.stop.is_cancelled();
            self.done_reading |= late.is_cancelled() || (ending && !self.failed.is_empty());
            let window_full = self.window.used() >= self.window.limit();
            let may_read = !(self.caught_up || window_full || self.done_reading);
            if !may_read && all_written && self.under_way.is_empty() {
                return;
            }
            if !may_read && (window_full || all_written || self.queue.why_full().is_some()) {
                self.queue.stalled.notify_one();
            }
            let due = self
                .failed
                .front()
                .map(|(due, _)| *due)
                .filter(|_| !self.done_reading);
            tokio::select! {
                biased;
                Some(first) = self.under_way.next() => self.settle(first).await,
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.send_again().await,
                () = std::future::ready(()), if may_read => {}
                () = self.queue.appended.notified() => self.caught_up = false,
                () = written.cancelled(), if !all_written => (all_written, self.caught_up) = (true, false),
            }
            // Reading between any two events keeps a stream of deliveries from starving it.
            if may_read {
                self.read_on(all_written).await;
            }
        }
    }

    async fn read_on(&mut self, all_written: bool) {
        match self
            .feed(self.cursor, self.window.limit() / READ_SHARE, u64::MAX)
            .await
        {
            Ok(Some(last)) => self.cursor = last + 1,
            Ok(None) => self.caught_up = true,
            Err(()) if all_written => self.done_reading = true,
            Err(()) => drop(self.shared.stop.run_until_cancelled(sleep(PAUSE)).await),
        }
    }

    async fn send_again(&mut self) {
        let Some((_, held)) = self.failed.pop_front() else {
            return;
        };
        if self.feed(held.0, 0, held.0).await.is_err() {
            self.failed.push_back((Instant::now() + PAUSE, held));
        }
    }

    /// Sends about `max_bytes` of the entries numbered `from` to `to`, and returns the number of
    /// the last.
    async fn feed(&mut self, from: u64, max_bytes: usize, to: u64) -> Result<Option<u64>, ()> {
        let exporter = &self.queue.exporter;
        let read = self
            .queue
            .with_store(move |store| store.read(from, max_bytes))
            .await;
        let entries = read.map_err(|cause| {
            tracing::error!(%exporter, "{cause}");
            self.done_reading |= self.shared.stop.is_cancelled();
        })?;
        let (numbers, decodings): (Vec<_>, Vec<_>) =
            (entries.into_iter().filter(|(number, _)| *number <= to))
                .map(|(number, entry)| (number, self.shared.cpu.run(move || decode(&entry))))
                .unzip();
        for (&number, decoded) in numbers.iter().zip(join_all(decodings).await) {
            let data = match decoded.unwrap_or_else(|panic| Err(panic.to_string().into())) {
                Ok(data) => data,
                Err(cause) => {
                    tracing::error!(%exporter, "an entry cannot be decoded, and stays in its persistent queue: {cause}");
                    continue;
                }
            };
            let bytes = data.heap_bytes();
            let (receipt, pending) = Receipt::new();
            let held = (number, self.window.overdraw(bytes + ENTRY_OVERHEAD));
            self.under_way
                .push(async move { (held, pending.wait().await.outcome) }.boxed());
            let batch = Batch::new(data, self.shared.budget.overdraw(bytes), receipt);
            // With the senders gone the batch is dropped, which fails its receipt.
            let _ = self.senders.send((batch, self.stage.room.overdraw(0)));
        }
        Ok(numbers.last().copied())
    }

    /// Deals with `first`, and with all others that are settled by now.
    async fn settle(&mut self, first: (Held, Outcome)) {
        let mut finished = Vec::new();
        let mut next = Some(first);
        while let Some(((number, mut part), outcome)) = next {
            if outcome == Outcome::Failed {
                // However large, one that is stuck leaves room for others.
                part.resize(part.bytes().min(self.window.limit() / 4));
                self.failed
                    .push_back((Instant::now() + PAUSE, (number, part)));
            } else {
                finished.push(number);
            }
            next = self.under_way.next().now_or_never().flatten();
        }
        if let Err(cause) = self
            .queue
            .with_store(move |store| store.release(&finished))
            .await
        {
            tracing::warn!(exporter = %self.queue.exporter, "{cause}; a restart may send some records again");
        }
    }
}
