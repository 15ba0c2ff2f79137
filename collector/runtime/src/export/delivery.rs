//! One batch's way through an exporter: encoding it, and the tries to send it.

use std::sync::Arc;

use freshet_codec::error_log::MAY_BE_STORED;
use freshet_model::{Batch, Fault, Origin, Outcome, Payload};
use tokio::sync::oneshot;

use super::attempts::Attempts;
use super::settling::{Custody, Ending};
use super::{ExportStage, Shared};
use crate::{ExportError, Report, Transfer};

type Turn = Option<oneshot::Receiver<()>>;

impl ExportStage {
    pub(super) async fn deliver(
        self: &Arc<Self>,
        batch: Batch,
        mut previous: Turn,
        shared: &Shared,
    ) {
        let custody = Custody::of(&batch, self, shared);
        let (payload, receipt, origin) = batch.into_parts();
        // Otherwise the data is freed as soon as it is encoded.
        let kept = custody.may_need_data().then(|| payload.clone());
        let mut attempts = Attempts::new(self, shared, custody.stakes());
        let (report, failure) = self
            .export(
                payload,
                origin.clone(),
                &mut attempts,
                &mut previous,
                shared,
            )
            .await;
        self.tally().last_error = None;
        self.tally().down = failure.is_some();
        let fault = self.fault(&report, failure.as_deref());
        let ending = Ending {
            report,
            fault,
            failure,
            is_partial: attempts.is_partial(),
            kept,
            origin,
        };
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
        // A replay ends at its first failure, so what it has already queued need not sit out the
        // same outage again.
        let replayed = origin.is_some();
        let last_try = || replayed && self.tally().down;
        let records = payload.data().records();
        let mut held = None;
        let exporting = async {
            let sink = loop {
                match self.open().await {
                    Ok(sink) => break sink.clone(),
                    Err(error) => attempts.wait_after(error, last_try()).await?,
                }
            };
            let resources = (&shared.cpu, &shared.budget);
            let transfer =
                Transfer::encode(sink, payload, origin, resources, self.policy.timeout).await?;
            let transfer = held.insert(transfer);
            await_turn(previous).await;
            loop {
                let permit = self.round_trips.acquire().await;
                let step = transfer.step().await;
                drop(permit);
                match step {
                    Ok(true) => return Ok(()),
                    Ok(false) => attempts.reset(),
                    Err(error) => attempts.wait_after(error, last_try()).await?,
                }
            }
        };
        let exported = shared.abandon.run_until_cancelled(exporting).await;
        let stopped = || {
            Err(ExportError::fatal(
                "the collector stopped before it was confirmed",
            ))
        };
        let failure = exported
            .unwrap_or_else(stopped)
            .err()
            .map(|error| error.to_string());
        let nothing_sent = || Report {
            unsent: (0..records).collect(),
            ..Report::default()
        };
        (
            held.map_or_else(nothing_sent, Transfer::into_report),
            failure,
        )
    }

    /// The records that were not stored.
    fn fault(&self, report: &Report, failure: Option<&str>) -> Fault {
        let rejected = report
            .rejected
            .iter()
            .map(|rejection| (rejection.record, rejection.reason.clone()));
        let mut records = Vec::from_iter(rejected);
        if let Some(failure) = failure {
            let cause = Arc::<str>::from(failure);
            let doubt = Arc::<str>::from(format!("{MAY_BE_STORED}{failure}"));
            records.extend(report.unsent.iter().map(|record| (*record, cause.clone())));
            records.extend(
                report
                    .in_doubt
                    .iter()
                    .map(|record| (*record, doubt.clone())),
            );
        }
        records.sort_by_key(|(record, _)| *record);
        let outcome = if failure.is_some() {
            Outcome::Failed
        } else {
            Outcome::Rejected
        };
        Fault::new(self.id.to_string(), outcome, records)
    }
}

async fn await_turn(previous: &mut Turn) {
    if let Some(turn) = previous {
        // Nothing is ever sent: the turn comes when the sender is dropped.
        let _ = turn.await;
        *previous = None;
    }
}
