//! One batch's way through an exporter: encoding, the tries, dead letters, and settling its receipt.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_codec::error_log::MAY_BE_STORED;
use freshet_model::{Batch, Fault, Origin, Outcome, Payload, Receipt, Signal};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::attempts::{self, Attempts};
use super::{ExportStage, Shared};
use crate::{ExportError, Progress, Report};

type Turn = Option<oneshot::Receiver<()>>;

impl ExportStage {
    pub(super) async fn deliver(self: &Arc<Self>, batch: Batch, mut previous: Turn, shared: &Shared) {
        let (signal, records, accepted) = (batch.signal(), batch.data().records(), batch.is_accepted());
        let on_disk = self.keeper_of(&batch).is_some();
        let (payload, receipt, origin) = batch.into_parts();
        // The sources of rows keep what was not stored, and say for themselves whether they could.
        let only_copy = accepted && self.policy.dead_letter.is_none() && signal != Signal::Rows;
        // Otherwise the data is freed as soon as it is encoded.
        let mut kept = (only_copy || self.policy.dead_letter.is_some()).then(|| payload.clone());
        let attempts = Attempts::new(self, shared, only_copy);
        let (report, mut failure) =
            self.export(payload, origin.clone(), attempts, &mut previous, shared).await;
        self.tally().last_error = None;
        self.tally().down = failure.is_some();

        let mut fault = self.fault(&report, failure.as_deref(), records);
        let finished = records.saturating_sub(fault.records.len());
        let inherited = failure.is_some() && shared.succession.has_successor();
        if let Some(payload) = kept.take_if(|_| fault.records.is_empty()) {
            // Freeing is real work, and cheapest on the threads that allocated.
            drop(shared.cpu.run(move || drop(payload)));
        }
        if let Some(payload) = kept.take_if(|_| only_copy).filter(|_| inherited) {
            let left = BTreeSet::from_iter(fault.records.drain(..).map(|(record, _)| record));
            shared
                .succession
                .leave(self.id.clone(), payload.data().clone().select(|record| left.contains(&record)));
            failure = None;
        }
        // What has failed is sent again by its source, unless that has let go of it.
        let for_dead_letters = !fault.records.is_empty() && (failure.is_none() || accepted);
        if let Some(payload) = kept.filter(|_| for_dead_letters) {
            match self.write_dead_letters(payload, origin.clone(), &fault).await {
                Ok(()) => fault.kept = true,
                Err(reason) => (fault.outcome, failure) = (Outcome::Failed, Some(reason)),
            }
        }
        let refused = report.refused.as_ref().filter(|(count, _)| *count > 0);
        self.count(
            &receipt,
            signal,
            finished.saturating_sub(refused.map_or(0, |(count, _)| *count)),
            &report,
        );
        if let Some((count, reason)) = refused {
            tracing::warn!(exporter = %self.id, "{} were refused: {reason}", signal.count(*count as u64));
            self.tally().rejected.add(signal, *count);
            self.tally().incomplete |= origin.is_some();
            receipt.fork().rejected(format!("{} refused {count} records: {reason}", self.id));
        }
        if !fault.records.is_empty() && !fault.kept && signal != Signal::Rows {
            let is_lost = fault.outcome == Outcome::Failed && accepted;
            self.tally().incomplete |= origin.is_some() || is_lost;
        }
        match failure {
            Some(reason) if on_disk => {
                if !shared.stop.is_cancelled() {
                    let count = signal.count(records as u64);
                    tracing::warn!(exporter = %self.id, "keeping {count} in the persistent queue: {reason}");
                }
                self.tally().last_error = Some(reason.clone());
                receipt.failed(reason);
            }
            failure => self.settle(receipt, signal, fault, failure),
        }
        // A batch that failed early must not let the next one overtake the one before it.
        await_turn(&mut previous).await;
    }

    /// What became of the records, and why the exporter gave up if it did.
    async fn export(
        self: &Arc<Self>,
        payload: Payload,
        origin: Option<Origin>,
        mut attempts: Attempts<'_>,
        previous: &mut Turn,
        shared: &Shared,
    ) -> (Report, Option<String>) {
        // A replay ends at its first failure, so what it has already queued need not sit out the same outage again.
        let replayed = origin.is_some();
        let last_try = || replayed && self.tally().down;
        let mut held = None;
        let exporting = async {
            while let Err(error) = self.prepare().await {
                attempts.wait_after(error, last_try()).await?;
            }
            let (stage, budget) = (self.clone(), shared.budget.clone());
            let encoded = shared.cpu.run(move || {
                let request = stage.exporter.encode(payload.data(), origin.as_ref())?;
                let memory = budget.overdraw(request.heap_bytes());
                Ok::<_, ExportError>((request, memory))
            });
            let encoded = encoded.await.map_err(|panic| panic.to_string())?;
            let (mut request, mut memory) = encoded.map_err(|error| error.to_string())?;

            await_turn(previous).await;
            loop {
                let sending = held.insert(request);
                let progress = loop {
                    let permit = self.round_trips.acquire().await;
                    let attempt = attempts::timed(&self.policy, sending.send_next()).await;
                    drop(permit);
                    match attempt {
                        Ok(progress) => break progress,
                        Err(error) => attempts.wait_after(error, last_try()).await?,
                    }
                };
                attempts.reset();
                request = held.take().ok_or("the request is gone")?;
                match progress {
                    Progress::Done(report) => return Ok::<_, String>(report),
                    Progress::More => {}
                    Progress::Compute => {
                        let computed = shared.cpu.run(move || {
                            request.compute();
                            request
                        });
                        request = computed.await.map_err(|panic| panic.to_string())?;
                        memory.resize(request.heap_bytes());
                    }
                }
            }
        };
        let exported = shared.abandon.run_until_cancelled(exporting).await;
        match exported.unwrap_or_else(|| Err("the collector stopped before it was confirmed".to_owned())) {
            Ok(report) => (report, None),
            Err(reason) => (held.map(|mut request| request.give_up()).unwrap_or_default(), Some(reason)),
        }
    }

    /// The records that were not stored.
    fn fault(&self, report: &Report, failure: Option<&str>, records: usize) -> Fault {
        let rejected = report.rejected.iter().map(|rejection| (rejection.record, rejection.reason.clone()));
        let Some(failure) = failure else {
            return Fault::new(self.id.to_string(), Outcome::Rejected, rejected.collect());
        };
        let mut reasons = vec![Some(Arc::from(failure)); records];
        report.finished.iter().for_each(|&record| reasons[record] = None);
        let doubt = Arc::<str>::from(format!("{MAY_BE_STORED}{failure}"));
        report.in_doubt.iter().for_each(|&record| reasons[record] = Some(doubt.clone()));
        rejected.for_each(|(record, reason)| reasons[record] = Some(reason));
        let left = reasons.into_iter().enumerate().filter_map(|(record, reason)| Some((record, reason?)));
        Fault::new(self.id.to_string(), Outcome::Failed, left.collect())
    }

    async fn write_dead_letters(
        &self,
        payload: Payload,
        origin: Option<Origin>,
        fault: &Fault,
    ) -> Result<(), String> {
        let dead_letter = self.policy.dead_letter.clone().ok_or("there is no dead_letter")?;
        let (id, records, signal) = (self.id.clone(), fault.records.clone(), payload.data().signal());
        let writing = spawn_blocking(move || {
            dead_letter.write(&id, payload.data(), origin.as_ref(), &records).map_err(|error| {
                format!("cannot write dead letters in {}: {error}", dead_letter.directory.display())
            })
        });
        let time = writing.await.map_err(|error| error.to_string())??;
        let mut tally = self.tally();
        if signal == Signal::Rows {
            tally.dead_rows.add(signal, fault.records.len());
        } else {
            tally.dead_lettered.add(signal, fault.records.len());
            tally.add_dead_letter_time(time);
        }
        Ok(())
    }

    /// Counts the `finished` records, which were stored or left out on purpose.
    fn count(&self, receipt: &Receipt, signal: Signal, finished: usize, report: &Report) {
        let mut tally = self.tally();
        tally.sent.add(signal, finished.saturating_sub(report.dropped));
        tally.dropped.add(signal, report.dropped);
        tally.maybe_twice.add(signal, report.maybe_twice);
        if report.dropped > 0 {
            receipt.note_skipped();
        }
        if report.unverified {
            tally.unverified.add(signal, finished);
        }
        // Duplicates are put right by emptying the table and replaying, which needs the source too.
        if report.unverified || report.maybe_twice > 0 {
            receipt.note_unverified();
        }
    }

    fn settle(&self, receipt: Receipt, signal: Signal, fault: Fault, failure: Option<String>) {
        let (id, records) = (&self.id, fault.records.len());
        let count = signal.count(records as u64);
        match (&failure, fault.records.first()) {
            (Some(reason), _) => tracing::error!(exporter = %id, "gave up on {count}: {reason}"),
            (None, Some((_, first))) => {
                tracing::warn!(exporter = %id, "rejected {count}, the first because: {first}")
            }
            (None, None) => return receipt.delivered(),
        }
        if signal == Signal::Rows {
            receipt.note_fault(fault.clone());
        }
        if fault.kept {
            receipt.delivered();
        } else if let Some(reason) = failure {
            self.tally().failed.add(signal, records);
            receipt.failed(format!("{id}: {reason}"));
        } else {
            self.tally().rejected.add(signal, records);
            let reason = format!("{id} rejected records: {}", fault.records[0].1);
            receipt.partly_rejected(fault.records.into_iter().map(|(record, _)| record).collect(), reason);
        }
    }
}

async fn await_turn(previous: &mut Turn) {
    if let Some(turn) = previous {
        // Nothing is ever sent: the turn comes when the sender is dropped.
        let _ = turn.await;
        *previous = None;
    }
}
