//! What becomes of a batch that an exporter is done with: of its receipt, and of the records that
//! were not stored.

use std::collections::BTreeSet;

use freshet_model::{Batch, Fault, Footprint, Origin, Outcome, Payload, Receipt, Signal};

use super::attempts::Stakes;
use super::{ExportStage, Shared};
use crate::dead_letter::{DeadLetters, Reasons, reason_for_all};
use crate::{Report, StorageError};

/// Who has the data, should the exporter not store it.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// A replay's archive.
    Archive,
    /// A live source that has not been told yes.
    Sender,
    /// The exporter's persistent queue, which sends it again soon.
    Queue,
    /// A journal, which sends it again at the next start.
    Journal,
    /// Only this batch.
    Nobody,
}

/// A batch in an exporter's hands.
pub(super) struct Custody<'a> {
    stage: &'a ExportStage,
    shared: &'a Shared,
    signal: Signal,
    pub records: usize,
    holder: Holder,
    letters: Option<&'a DeadLetters>,
}

/// How an export ended.
pub(super) struct Ending {
    pub report: Report,
    /// The records that were not stored.
    pub fault: Fault,
    /// Why the exporter gave up, if it did.
    pub failure: Option<String>,
    /// That was [`ExportError::NeedsComparing`](crate::ExportError::NeedsComparing).
    pub needs_comparing: bool,
    /// That was about only one of its places, such as a missing table.
    pub is_partial: bool,
    pub kept: Option<Payload>,
    pub origin: Option<Origin>,
}

impl<'a> Custody<'a> {
    pub fn of(batch: &Batch, stage: &'a ExportStage, shared: &'a Shared) -> Self {
        let signal = batch.signal();
        let holder = if batch.origin().is_some() {
            Holder::Archive
        } else if stage.keeper_of(batch).is_some() {
            Holder::Queue
        } else if !batch.is_accepted() {
            Holder::Sender
        } else if batch.settled_before().is_some() && !signal.is_kept_by_source() {
            Holder::Journal
        } else {
            Holder::Nobody
        };
        let has_default = holder != Holder::Archive && !signal.is_kept_by_source();
        let default = shared.dead_letters.as_ref().filter(|_| has_default);
        let letters = stage.policy.dead_letter.as_ref().or(default);
        Self {
            stage,
            shared,
            signal,
            records: batch.records(),
            holder,
            letters,
        }
    }

    fn is_accepted(&self) -> bool {
        matches!(self.holder, Holder::Journal | Holder::Nobody)
    }

    /// Whether the user has named a place for what is not stored, which then counts as delivery.
    fn has_own_letters(&self) -> bool {
        self.stage.policy.dead_letter.is_some()
    }

    pub fn stakes(&self) -> Stakes {
        let is_unawaited = self.is_accepted() || self.holder == Holder::Queue;
        Stakes {
            only_copy: self.is_accepted()
                && !self.has_own_letters()
                && !self.signal.is_kept_by_source(),
            may_set_aside: is_unawaited && self.letters.is_some() && !self.has_own_letters(),
        }
    }

    pub fn may_need_data(&self) -> bool {
        self.stakes().only_copy || self.letters.is_some()
    }

    pub async fn settle(&self, mut ending: Ending, receipt: Receipt) {
        if self.holder == Holder::Archive {
            receipt.note_footprint(self.footprint(&mut ending));
        }
        if let Some(reason) = ending.failure.take_if(|_| ending.needs_comparing) {
            return receipt.failed(reason);
        }
        self.count(&ending, &receipt);
        self.settle_refused(&ending, &receipt).await;
        let is_stopping = self.shared.stop.is_cancelled();
        match (self.holder, ending.failure.take()) {
            (Holder::Archive, Some(reason)) if ending.fault.records.is_empty() => {
                receipt.failed(reason)
            }
            _ if ending.fault.records.is_empty() => receipt.delivered(),
            (Holder::Journal, Some(reason)) if is_stopping => receipt.failed(reason),
            (Holder::Queue, Some(reason))
                if is_stopping || !ending.is_partial || self.letters.is_none() =>
            {
                self.leave_in_queue(reason, receipt);
            }
            (Holder::Nobody, Some(_))
                if self.stakes().only_copy && self.shared.handover.has_successor() =>
            {
                self.leave_to_successor(&ending, receipt);
            }
            (_, failure) => self.settle_unstored(&mut ending, failure, receipt).await,
        }
        if let Some(payload) = ending.kept {
            // Freeing is real work, and cheapest on the threads that allocated.
            drop(self.shared.cpu.run(move || drop(payload)));
        }
    }

    fn footprint(&self, ending: &mut Ending) -> Footprint {
        let report = &mut ending.report;
        let mut footprint = Footprint::default();
        footprint.credits = std::mem::take(&mut report.credits);
        footprint.has_partial_rows = !report.stored_in_part.is_empty();
        footprint.needs_comparing = ending.needs_comparing;
        if self.letters.is_none() {
            footprint.refused_records = report.refused_records();
        }
        footprint.may_be_stored =
            report.unsent.len() + footprint.refused_records.len() < self.records;
        footprint
    }

    /// Counts the records that were stored, or left out on purpose.
    fn count(&self, Ending { report, fault, .. }: &Ending, receipt: &Receipt) {
        let refused = report.refused.as_ref().map_or(0, |(count, _)| *count);
        let finished = self.records.saturating_sub(fault.records.len() + refused);
        let mut tally = self.stage.tally();
        if !self.stage.is_read_only() {
            let written = finished.saturating_sub(report.dropped + report.found);
            tally.sent.add(self.signal, written);
        }
        tally.found.add(self.signal, report.found);
        tally.dropped.add(self.signal, report.dropped);
        tally
            .stored_in_part
            .add(self.signal, report.stored_in_part.len());
        tally.maybe_twice.add(self.signal, report.maybe_twice);
        if report.dropped > 0 {
            receipt.note_skipped();
        }
        if report.unverified {
            tally.unverified.add(self.signal, finished);
        }
        if report.may_vanish {
            tally.may_vanish.add(self.signal, finished);
        }
        let is_in_doubt = report.unverified || report.maybe_twice > 0;
        // Live data is promised only at least once, and what is only shown cannot be stored twice.
        let is_promised_once = self.holder == Holder::Archive && self.stage.may_store(self.signal);
        tally.incomplete |= is_in_doubt && is_promised_once;
        // Duplicates are put right by emptying the table and replaying, which needs the source too.
        if is_in_doubt || report.may_vanish {
            receipt.note_unverified();
        }
    }

    /// The destination has not said which records it refused, so live data is kept whole.
    async fn settle_refused(&self, ending: &Ending, receipt: &Receipt) {
        let Some((count, reason)) = ending
            .report
            .refused
            .as_ref()
            .filter(|(count, _)| *count > 0)
        else {
            return;
        };
        let id = &self.stage.id;
        tracing::warn!(exporter = %id, "{} were refused: {reason}", self.signal.count(*count as u64));
        self.stage.tally().rejected.add(self.signal, *count);
        let answer = format!("{id} refused {count} records: {reason}");
        if let Some(payload) = ending
            .kept
            .as_ref()
            .filter(|_| self.holder != Holder::Archive)
        {
            let why = format!(
                "{count} of this batch's records were refused, and the rest stored: {reason}"
            );
            match self
                .write_letters(ending, reason_for_all(payload.records(), &why))
                .await
            {
                Ok(()) => return receipt.fork().dead_lettered(Vec::new(), answer),
                Err(cause) => tracing::error!(exporter = %id, "{cause}"),
            }
        }
        self.stage.tally().incomplete |= self.holder != Holder::Sender;
        receipt.fork().rejected(answer);
    }

    fn leave_in_queue(&self, reason: String, receipt: Receipt) {
        if !self.shared.stop.is_cancelled() {
            let count = self.signal.count(self.records as u64);
            tracing::warn!(exporter = %self.stage.id, "keeping {count} in the persistent queue: {reason}");
        }
        self.stage.tally().last_error = Some(reason.clone());
        receipt.failed(reason);
    }

    fn leave_to_successor(&self, ending: &Ending, receipt: Receipt) {
        let Some(payload) = &ending.kept else { return };
        let left = BTreeSet::from_iter(ending.fault.records.iter().map(|(record, _)| *record));
        let data = payload
            .data()
            .clone()
            .select(|record| left.contains(&record));
        self.shared.handover.leave(self.stage.id.clone(), data);
        receipt.delivered();
    }

    async fn settle_unstored(
        &self,
        ending: &mut Ending,
        mut failure: Option<String>,
        receipt: Receipt,
    ) {
        let id = &self.stage.id;
        let signal = self.signal;
        let records = ending.fault.records.len();
        let count = signal.count(records as u64);
        // A record with no row at all comes before one that is stored in part.
        let first = ending
            .report
            .rejected
            .first()
            .map(|rejection| &rejection.reason);
        let first_reason = first.unwrap_or(&ending.fault.records[0].1).clone();
        match &failure {
            Some(reason) => tracing::error!(exporter = %id, "gave up on {count}: {reason}"),
            None => {
                tracing::warn!(exporter = %id, "rejected {count}, the first because: {first_reason}")
            }
        }
        // What has failed is sent again by its source, unless that has let go of it.
        let comes_again =
            failure.is_some() && matches!(self.holder, Holder::Archive | Holder::Sender);
        if self.letters.is_some() && !comes_again {
            match self
                .write_letters(ending, ending.fault.records.clone())
                .await
            {
                Ok(()) => ending.fault.kept = true,
                Err(cause) => {
                    tracing::error!(exporter = %id, "{cause}");
                    // Full dead letters must not make a source send the stored records again and
                    // again.
                    if self.has_own_letters() {
                        ending.fault.outcome = Outcome::Failed;
                        failure = Some(cause.0);
                    }
                }
            }
        }
        if signal.is_kept_by_source() {
            receipt.note_fault(ending.fault.clone());
        } else {
            self.stage.tally().incomplete |= self.is_incomplete(&ending.fault);
        }
        let numbers = ending
            .fault
            .records
            .iter()
            .map(|(record, _)| *record)
            .collect();
        let rejection = format!("{id} rejected records: {first_reason}");
        match failure {
            _ if ending.fault.kept && self.has_own_letters() => receipt.delivered(),
            _ if ending.fault.kept => receipt.dead_lettered(numbers, rejection),
            Some(reason) => {
                self.stage.tally().failed.add(signal, records);
                receipt.failed(format!("{id}: {reason}"));
            }
            None => {
                self.stage.tally().rejected.add(signal, records);
                receipt.partly_rejected(numbers, rejection);
            }
        }
    }

    /// Whether the exit code must say so. Bad records that are kept need no more than the summary;
    /// good ones do.
    fn is_incomplete(&self, fault: &Fault) -> bool {
        match (self.holder, fault.kept) {
            (_, true) => fault.outcome == Outcome::Failed && !self.has_own_letters(),
            (Holder::Sender, false) => false,
            (_, false) => true,
        }
    }

    async fn write_letters(&self, ending: &Ending, reasons: Reasons) -> Result<(), StorageError> {
        let (Some(letters), Some(payload)) = (self.letters, &ending.kept) else {
            return Err("there is no place for dead letters".into());
        };
        let records = reasons.len();
        let time = letters
            .keep(
                &self.stage.name,
                payload.clone(),
                ending.origin.clone(),
                reasons,
            )
            .await?;
        self.stage
            .tally()
            .dead_lettered
            .add(self.signal, records, time, true);
        Ok(())
    }
}
