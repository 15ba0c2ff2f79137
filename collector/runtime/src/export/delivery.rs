//! One batch's way through an exporter: encoding it, and the tries to send it.

use std::sync::Arc;

use freshet_codec::error_log::MAY_BE_STORED;
use freshet_model::{Batch, Fault, Origin, Outcome, Payload};
use tokio::sync::oneshot;

use super::attempts::{self, Attempts};
use super::settling::{Custody, Ending};
use super::{ExportStage, Shared};
use crate::{ExportError, Progress, Report};

type Turn = Option<oneshot::Receiver<()>>;

impl ExportStage {
    pub(super) async fn deliver(self: &Arc<Self>, batch: Batch, mut previous: Turn, shared: &Shared) {
        let custody = Custody::of(&batch, self, shared);
        let (payload, receipt, origin) = batch.into_parts();
        // Otherwise the data is freed as soon as it is encoded.
        let kept = custody.may_need_data().then(|| payload.clone());
        let mut attempts = Attempts::new(self, shared, custody.stakes());
        let (report, failure) =
            self.export(payload, origin.clone(), &mut attempts, &mut previous, shared).await;
        self.tally().last_error = None;
        self.tally().down = failure.is_some();
        let fault = self.fault(&report, failure.as_deref(), custody.records);
        let ending = Ending { report, fault, failure, is_partial: attempts.is_partial(), kept, origin };
        custody.settle(ending, receipt).await;
        // A batch that failed early must not let the next one overtake the one before it.
        await_turn(&mut previous).await;
    }

    /// What became of the records, and why the exporter gave up if it did.
    async fn export(
        self: &Arc<Self>,
        payload: Payload,
        origin: Option<Origin>,
        attempts: &mut Attempts<'_>,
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
}

async fn await_turn(previous: &mut Turn) {
    if let Some(turn) = previous {
        // Nothing is ever sent: the turn comes when the sender is dropped.
        let _ = turn.await;
        *previous = None;
    }
}
