//! One batch's way through an exporter: encoding it, and the tries to send it.

use std::sync::Arc;
use std::time::Duration;

use freshet_codec::error_log::MAY_BE_STORED;
use freshet_model::{Batch, Fault, Form, Origin, Outcome, Payload};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::attempts::Attempts;
use super::settling::{Custody, Ending};
use super::sifting::Sifted;
use super::{ExportStage, Shared};
use crate::{ExportError, Report, Transfer};

type Turn = Option<oneshot::Receiver<()>>;

/// How often the log says that a search for bad records is under way.
const SEARCH_NOTE_INTERVAL: Duration = Duration::from_secs(30);

impl ExportStage {
    pub(super) async fn deliver(
        self: &Arc<Self>,
        batch: Batch,
        mut previous: Turn,
        shared: &Shared,
    ) {
        let custody = Custody::of(&batch, self, shared);
        let signal = batch.signal();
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
        let needs_comparing = failure == Some(ExportError::NeedsComparing);
        let failure = failure.map(|error| error.to_string());
        self.tally().last_error = None;
        self.tally().down = failure.is_some() && !needs_comparing;
        // What a destination says of a record may quote it.
        if !report.rejected.is_empty() {
            self.note_error(format!(
                "rejected {}; the log says why",
                signal.count(report.rejected.len() as u64)
            ));
        }
        if let Some(failure) = failure.as_ref().filter(|_| !needs_comparing) {
            self.note_error(failure.clone());
        }
        let fault = self.fault(&report, failure.as_deref());
        let ending = Ending {
            report,
            fault,
            failure,
            needs_comparing,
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
        mut payload: Payload,
        mut origin: Option<Origin>,
        attempts: &mut Attempts<'_>,
        previous: &mut Turn,
        shared: &Shared,
    ) -> (Report, Option<ExportError>) {
        // A replay ends at its first failure, so what it has already queued need not sit out the
        // same outage again.
        let replayed = origin.is_some();
        let last_try = || replayed && self.tally().down;
        let signal = payload.signal();
        let mut to_send = payload.records();
        let mut sifted = None;
        let mut held = None;
        let exporting = async {
            let sink = loop {
                match self.open().await {
                    Ok(sink) => break sink.clone(),
                    Err(error) => attempts.wait_after(error, last_try()).await?,
                }
            };
            if let Some(whole) = origin.clone()
                && let Some(comparer) = self.comparer(whole.job, signal)
            {
                // Comparing reads the records several times.
                if self.exporter.any_defaults().reads_bytes
                    && payload.content().form() == Form::Decoded
                {
                    let budget = shared.budget.clone();
                    let encode = move || {
                        Payload::charged(freshet_codec::encoded(payload.content()), &budget)
                    };
                    payload = shared.cpu.run(encode).await.map_err(ExportError::fatal)?;
                }
                let comparison = loop {
                    match comparer.compare(&payload, whole.resent).await {
                        Ok(comparison) => break comparison,
                        Err(error) => attempts.wait_after(error, last_try()).await?,
                    }
                };
                attempts.reset();
                let sifted = sifted.insert(Sifted::new(comparison));
                to_send = sifted.missing();
                if to_send > 0 && !self.is_read_only() {
                    let remainder = sifted.remainder(payload, whole, shared).await?;
                    payload = remainder.0;
                    origin = Some(remainder.1);
                }
            }
            if self.is_read_only() || (to_send == 0 && sifted.is_some()) {
                to_send = 0;
                return Ok(());
            }
            let resources = (&shared.cpu, &shared.budget);
            let transfer =
                Transfer::encode(sink, payload, origin, resources, self.policy.timeout).await?;
            let transfer = held.insert(transfer);
            // The next run tries rejected records again, so giving up early loses none.
            if replayed && self.policy.dead_letter.is_none() && !self.has_stored(signal) {
                transfer.bound_search();
            }
            await_turn(previous).await;
            loop {
                let permit = self.round_trips.acquire().await;
                let step = transfer.step().await;
                drop(permit);
                transfer
                    .take_search_reason()
                    .inspect(|reason| self.note_search(reason));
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
        let failure = exported.unwrap_or_else(stopped).err();
        let mut report = held.map_or_else(|| Report::unsent(to_send), Transfer::into_report);
        if let Some(sifted) = sifted.filter(|_| !self.is_read_only()) {
            sifted.complete(&mut report, &self.name);
        }
        (report, failure)
    }

    fn note_search(&self, reason: &str) {
        let noted = &mut self.tally().search_noted;
        if noted.is_none_or(|noted| noted.elapsed() >= SEARCH_NOTE_INTERVAL) {
            *noted = Some(Instant::now());
            tracing::warn!(
                exporter = %self.id,
                "a request was refused, and is sent in halves to find the records at fault: {reason}"
            );
        }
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
