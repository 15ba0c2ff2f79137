//! What follows from a unit's receipt: its progress, its credit, and which of its objects may go.

use std::sync::{Arc, Mutex, PoisonError};

use freshet_model::{Outcome, Settlement};

use super::Replayer;
use crate::progress::{Finished, KeepReasons, ObjectProgress, Unit, UnitCredit};
use crate::store::{Object, StoreError};

/// A destination that refuses so many records, and has taken none, is not judging them.
const CONVINCING_REFUSALS: usize = 32;

/// What is kept of a unit's data until its receipt settles.
pub(super) struct Sent {
    pub unit: Unit,
    /// See [`UnitData::progress_cache`](super::dispatch::UnitData::progress_cache).
    pub progress_cache: Vec<Arc<Mutex<ObjectProgress>>>,
    /// For each record, its number in its object.
    pub numbers: Vec<usize>,
    /// An earlier attempt at the unit may have stored it.
    pub is_resent: bool,
}

pub(super) enum Settled {
    Finished,
    AwaitsSnapshot(Box<Finished>),
    Failed,
}

impl Replayer {
    pub(super) async fn settle(self: Arc<Self>, sent: Sent, mut settlement: Settlement) -> Settled {
        if settlement.outcome == Outcome::Failed {
            self.note_failure(sent, settlement).await;
            return Settled::Failed;
        }
        // What a stateful processor made of it cannot be sent again later, so the unit stays pending.
        if self.keeps_state && self.halt_if_all_is_refused(&sent.unit, &settlement) {
            return Settled::Failed;
        }
        // Only a unit without records can get here before the exporters are prepared, and it keeps
        // its objects anyway.
        let control = self.context.replay_control();
        let destination = control.destination(sent.unit.signal).await.ok().flatten();
        let mut shared = KeepReasons::NOT_STORED.when(destination.is_none());
        // A unit that is sent again is checked by the audit that follows.
        if !sent.progress_cache.is_empty()
            && self
                .is_ambiguous(&sent.unit, &settlement.footprint.credits)
                .await
        {
            shared |= KeepReasons::AMBIGUOUS;
            self.tally().ambiguous += settlement
                .footprint
                .credits
                .iter()
                .map(|credit| credit.found)
                .sum::<u64>();
        }
        let to_retry = self.to_retry(&sent, &settlement);
        let credit = self
            .credit(&sent.unit, &settlement, shared, to_retry.is_some())
            .await;
        let keep_reasons =
            self.account_for(&sent.unit, &mut settlement, shared, to_retry.is_some());
        let finished = Finished {
            unit: sent.unit,
            keep_reasons,
            destination,
            to_retry,
            credit,
        };
        if self.keeps_state {
            self.complete(&finished, &sent.progress_cache);
            return Settled::AwaitsSnapshot(Box::new(finished));
        }
        let finishing = self
            .archive
            .journal
            .finish(std::slice::from_ref(&finished), Vec::new());
        if let Err(error) = finishing.await {
            self.halt(error.0);
            return Settled::Failed;
        }
        let complete = self.complete(&finished, &sent.progress_cache);
        for (object, reason_to_keep) in complete
            .into_iter()
            .filter(|_| self.archive.selection.delete_on_read)
        {
            match reason_to_keep {
                Some(reason) => self.tally().kept.add(reason),
                None => self.delete(object.clone()).await,
            }
        }
        Settled::Finished
    }

    async fn note_failure(&self, mut sent: Sent, settlement: Settlement) {
        let is_stopping = self.context.stop.is_cancelled();
        let may_go_on =
            self.comparing.is_decisive(sent.unit.signal) && self.archive.selection.limit.is_none();
        if settlement.footprint.needs_comparing && may_go_on && !is_stopping {
            return self.compare_again();
        }
        let stopping = if is_stopping { "interrupted: " } else { "" };
        self.halt(format!("{stopping}{}", settlement.reason));
        if !settlement.footprint.may_be_stored && !sent.is_resent && !self.keeps_state {
            sent.unit.is_unsent = true;
            // If that cannot be noted, the next run only has a doubt too many.
            let _ = self.archive.journal.reseal(&sent.unit).await;
        }
    }

    /// For each member, the numbers of its refused records, which stay unread for the next run.
    ///
    /// `None` if they are not known, or if sending them again would repeat them elsewhere.
    fn to_retry(&self, sent: &Sent, settlement: &Settlement) -> Option<Vec<Vec<usize>>> {
        let footprint = &settlement.footprint;
        let control = self.context.replay_control();
        let signal = sent.unit.signal;
        if footprint.refused_records.is_empty() || settlement.set_aside > 0 || self.keeps_state {
            return None;
        }
        let mut refused = footprint.refused_records.clone();
        if !footprint.may_be_stored {
            refused = (0..sent.numbers.len()).collect();
        } else if !control.keeps_numbering(signal)
            || !control.has_one_way(signal)
            || refused.len() < settlement.rejected_records.len()
        {
            return None;
        }
        refused.sort_unstable();
        refused.dedup();
        let mut refused = refused.into_iter().peekable();
        let mut end = 0;
        let of_member = |member: &crate::progress::Member| {
            end += member.records();
            let own = std::iter::from_fn(|| refused.next_if(|record| *record < end));
            own.filter_map(|record| sent.numbers.get(record).copied())
                .collect()
        };
        Some(sent.unit.members.iter().map(of_member).collect())
    }

    async fn credit(
        &self,
        unit: &Unit,
        settlement: &Settlement,
        shared: KeepReasons,
        retries: bool,
    ) -> Option<UnitCredit> {
        if !self.comparing.compares(unit.signal) {
            return None;
        }
        let footprint = &settlement.footprint;
        let rows = footprint
            .credits
            .iter()
            .map(|credit| (credit.place.clone(), credit.count));
        Some(UnitCredit {
            setup: self.setup(unit.signal).await,
            rows: rows.collect(),
            partitions: self.partitions_of(unit),
            was_deleting: self.archive.selection.delete_on_read,
            is_ambiguous: shared.has(KeepReasons::AMBIGUOUS),
            has_partial_rows: footprint.has_partial_rows,
            is_in_doubt: settlement.unverified
                || shared.has(KeepReasons::AMBIGUOUS)
                || (!footprint.refused_records.is_empty() && !retries)
                || !self.comparing.is_decisive(unit.signal),
        })
    }

    /// Counts and returns the objects whose last piece was in this unit, each with any reason not
    /// to delete it.
    fn complete<'a>(
        &self,
        Finished {
            unit, keep_reasons, ..
        }: &'a Finished,
        progress_cache: &[Arc<Mutex<ObjectProgress>>],
    ) -> Vec<(&'a Object, Option<&'static str>)> {
        let mut complete = Vec::new();
        let mut done = 0;
        let times = self.archive.selection.times();
        for ((member, keep_reasons), progress) in
            unit.members.iter().zip(keep_reasons).zip(progress_cache)
        {
            let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
            progress.learn_totals(member.totals);
            progress.finish(
                unit.id,
                unit.signal,
                member.range.clone(),
                member.times.clone(),
                *keep_reasons,
            );
            if progress.is_finished_for(&self.archive.signals, &times) {
                done += u64::from(!progress.keep_reasons.is_rejected());
                complete.push((
                    &member.object,
                    progress.reason_to_keep(self.archive.selection.delete_filtered),
                ));
            }
        }
        let meters = &mut self.tally().meters;
        meters.done.add(done);
        meters.done_bytes.add(
            unit.members
                .iter()
                .map(|member| member.share_of_bytes(&self.archive.signals))
                .sum(),
        );
        meters.reach_partition(unit.partition_second);
        complete
    }

    /// Counts a unit that was not failed, and returns the reasons to keep each member.
    fn account_for(
        &self,
        unit: &Unit,
        settlement: &mut Settlement,
        mut shared: KeepReasons,
        retries: bool,
    ) -> Vec<KeepReasons> {
        let control = self.context.replay_control();
        shared |= KeepReasons::DROPPED.when(settlement.skipped);
        shared |= KeepReasons::FILTERED.when(settlement.dropped);
        shared |= KeepReasons::UNVERIFIED.when(settlement.unverified);
        settlement.dropped_records.sort_unstable();
        settlement.dropped_records.dedup();
        let is_refusing_all = self.halt_if_all_is_refused(unit, settlement);
        let rejected = &mut settlement.rejected_records;
        rejected.sort_unstable();
        rejected.dedup();
        let culprits_known = !rejected.is_empty() && control.keeps_numbering(unit.signal);
        let mut tally = self.tally();
        let is_compared_again = self.comparing.is_decisive(unit.signal)
            && !settlement.footprint.refused_records.is_empty();
        tally.will_retry |= retries || is_compared_again;
        let mut first = 0;
        let keep_reasons = unit.members.iter().map(|member| {
            let numbers = first..first + member.records();
            first = numbers.end;
            let holds_any = |sorted: &[usize]| {
                sorted
                    .get(sorted.partition_point(|record| *record < numbers.start))
                    .is_some_and(|record| numbers.contains(record))
            };
            let mut keep_reasons = shared;
            keep_reasons |= member.keep_reasons;
            if member.keep_reasons.has(KeepReasons::REJECTED) {
                tally.add_rejected(&member.object, "some of its fields are malformed");
            }
            keep_reasons |= KeepReasons::FILTERED.when(holds_any(&settlement.dropped_records));
            if settlement.outcome == Outcome::Rejected && (holds_any(rejected) || !culprits_known) {
                keep_reasons |= if retries {
                    KeepReasons::TO_RETRY
                } else {
                    KeepReasons::REJECTED
                };
                if !is_refusing_all {
                    tally.add_rejected(&member.object, &settlement.reason);
                }
            }
            keep_reasons
        });
        let keep_reasons = keep_reasons.collect();
        tally
            .filtered
            .add(unit.signal, settlement.dropped_records.len());
        tally.filtered_untraced |= settlement.dropped;
        tally.add_delivered(unit.signal, first.saturating_sub(rejected.len()));
        keep_reasons
    }

    /// Says whether it has halted the replay for that reason.
    fn halt_if_all_is_refused(&self, unit: &Unit, settlement: &Settlement) -> bool {
        let footprint = &settlement.footprint;
        // What an earlier run has left may be just the bad records, with good objects behind them.
        let has_worked =
            self.tally().has_met_progress || self.context.replay_control().has_stored(unit.signal);
        if footprint.may_be_stored
            || footprint.refused_records.len() < CONVINCING_REFUSALS
            || has_worked
        {
            return false;
        }
        self.halt(format!(
            "the destination refuses every record so far ({}). Put that right and run again, or \
             give the exporter a dead_letter directory to go on past them",
            settlement.reason
        ));
        true
    }

    /// Begins to delete an object whose every record is finished and synced, as soon as there is
    /// room.
    pub(super) async fn delete(self: &Arc<Self>, object: Object) {
        let replay = self.clone();
        let request = self.requests.clone().acquire_owned().await;
        self.deletions.spawn(async move {
            let deleted = replay
                .deleting_overdue
                .run_until_cancelled(replay.archive.store.delete(&object))
                .await;
            drop(request);
            let mut tally = replay.tally();
            match deleted {
                Some(Ok(()) | Err(StoreError::Missing)) => tally.add_deleted(&object),
                Some(Err(StoreError::Changed(_))) => tally.kept.add("overwritten after being read"),
                Some(Err(error)) => tally.add_undeleted(object, error.to_string()),
                None => tally.add_undeleted(object, "the collector stopped first".to_owned()),
            }
        });
    }
}
