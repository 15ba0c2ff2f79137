//! Sending sealed units, finishing them when their receipts settle, and deleting what is finished.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use freshet_model::{
    Batch, Budget, Data, Origin, Outcome, Receipt, Reservation, Settlement, Signal,
};
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::Replayer;
use super::pace::Pace;
use crate::halt::Halt;
use crate::pieces::Piece;
use crate::progress::{Finished, KeepReasons, ObjectProgress, Unit};
use crate::store::{Object, StoreError};

/// Bounds what a crash leaves to be sent again.
const MOST_UNITS_IN_FLIGHT: usize = 16;
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);

/// The records of a unit.
pub(super) struct UnitData {
    pub data: Data,
    memory: Reservation,
    /// Each member's object, shared with the other units that hold pieces of it.
    ///
    /// Empty for a unit that is sent again: the pass that follows finds those objects finished, and
    /// deals with them.
    pub progress_cache: Vec<Arc<Mutex<ObjectProgress>>>,
    /// It may already be stored under other tokens.
    pub in_doubt: bool,
}

impl UnitData {
    pub fn new(signal: Signal, budget: &Budget) -> Self {
        Self {
            data: Data::empty(signal),
            memory: budget.overdraw(0),
            progress_cache: Vec::new(),
            in_doubt: false,
        }
    }

    pub fn load(&mut self, piece: Piece) {
        self.data.append(piece.data);
        self.memory.merge(piece.memory);
    }
}

enum Settled {
    Finished,
    AwaitsSnapshot(Finished),
    Failed,
}

pub(super) struct Dispatcher {
    replay: Arc<Replayer>,
    in_flight: JoinSet<Settled>,
    awaiting_snapshot: Vec<Finished>,
    /// The processors have seen a unit that is not finished, so their state must not be stored.
    state_is_spoilt: bool,
    last_snapshot: Instant,
    /// A run stores a snapshot before it seals a unit, so that a resend finds the state that the
    /// unit first met.
    has_stored_state: bool,
    pace: Option<Pace>,
}

impl Dispatcher {
    pub fn new(replay: Arc<Replayer>) -> Self {
        let pace = replay.archive.selection.rate.map(Pace::new);
        Self {
            replay,
            in_flight: Default::default(),
            awaiting_snapshot: Default::default(),
            state_is_spoilt: Default::default(),
            last_snapshot: Instant::now(),
            has_stored_state: false,
            pace,
        }
    }

    pub async fn send(
        &mut self,
        origin: Origin,
        unit: Unit,
        UnitData {
            data,
            memory,
            progress_cache,
            in_doubt,
        }: UnitData,
    ) {
        if self.replay.keeps_state && self.last_snapshot.elapsed() >= SNAPSHOT_INTERVAL {
            self.drain(false).await;
        }
        self.await_fewer_than(MOST_UNITS_IN_FLIGHT).await;
        // Held from here, as the unit will free its memory once it has had its turn.
        let busy = self.replay.busy.subscribe();
        if let Some(pace) = &mut self.pace {
            pace.wait(data.records()).await;
        }
        let (receipt, settlement) = Receipt::new();
        if in_doubt {
            receipt.note_unverified();
        }
        let replay = self.replay.clone();
        self.in_flight.spawn(async move {
            let settlement = settlement.wait().await;
            drop(busy);
            replay.settle(unit, &progress_cache, settlement).await
        });
        self.replay
            .context
            .outlet
            .send(Batch::new(data, memory, receipt).with_origin(origin))
            .await;
    }

    /// Waits until every unit sent has failed or is finished, and its objects are deleted.
    pub async fn drain(&mut self, end_of_input: bool) {
        self.await_fewer_than(1).await;
        let has_news = end_of_input || !self.awaiting_snapshot.is_empty() || !self.has_stored_state;
        if self.replay.keeps_state && has_news && !self.state_is_spoilt {
            // Stays set if this is cancelled, because what the processors had emitted is then no
            // longer followed.
            self.state_is_spoilt = true;
            match self.finish_with_snapshots(end_of_input).await {
                Ok(()) => (self.state_is_spoilt, self.has_stored_state) = (false, true),
                Err(cause) => self.replay.halt(cause.into()),
            }
        }
        self.last_snapshot = Instant::now();
        self.replay.deletions.close();
        self.replay.deletions.wait().await;
    }

    async fn finish_with_snapshots(&mut self, end_of_input: bool) -> Result<(), Halt> {
        let snapshots = self
            .replay
            .context
            .replay_control()
            .snapshot(end_of_input)
            .await?;
        for &signal in &self.replay.archive.signals {
            let has_stored = self.replay.context.replay_control().has_stored(signal);
            self.replay
                .archive
                .journal
                .note_output(signal, has_stored)
                .await
                .map_err(|error| error.0)?;
        }
        let units = std::mem::take(&mut self.awaiting_snapshot);
        Ok(self
            .replay
            .archive
            .journal
            .finish(&units, snapshots)
            .await
            .map_err(|error| error.0)?)
    }

    async fn await_fewer_than(&mut self, units: usize) {
        while self.in_flight.len() >= units
            && let Some(settled) = self.in_flight.join_next().await
        {
            self.note(settled);
        }
    }

    fn note(&mut self, settled: Result<Settled, JoinError>) {
        match settled {
            Ok(Settled::Finished) => {}
            Ok(Settled::AwaitsSnapshot(unit)) => self.awaiting_snapshot.push(unit),
            Ok(Settled::Failed) => self.state_is_spoilt = true,
            Err(error) => {
                self.state_is_spoilt = true;
                self.replay.halt(error.to_string());
            }
        }
    }
}

impl Replayer {
    async fn settle(
        self: Arc<Self>,
        unit: Unit,
        progress_cache: &[Arc<Mutex<ObjectProgress>>],
        settlement: Settlement,
    ) -> Settled {
        if settlement.outcome == Outcome::Failed {
            let stopping = if self.context.stop.is_cancelled() {
                "interrupted: "
            } else {
                ""
            };
            self.halt(format!("{stopping}{}", settlement.reason));
            return Settled::Failed;
        }
        // Only a unit without records can get here before the exporters are prepared, and it keeps
        // its objects anyway.
        let destination = self
            .context
            .replay_control()
            .destination(unit.signal)
            .await
            .ok()
            .flatten();
        let keep_reasons = self.account_for(
            &unit,
            settlement,
            KeepReasons::NOT_STORED.when(destination.is_none()),
        );
        let finished = Finished {
            unit,
            keep_reasons,
            destination,
        };
        if self.keeps_state {
            self.complete(&finished, progress_cache);
            return Settled::AwaitsSnapshot(finished);
        }
        if let Err(error) = self
            .archive
            .journal
            .finish(std::slice::from_ref(&finished), Vec::new())
            .await
        {
            self.halt(error.0);
            return Settled::Failed;
        }
        let complete = self.complete(&finished, progress_cache);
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
            progress.finish(
                unit.id,
                unit.signal,
                member.range.clone(),
                member.times.clone(),
                *keep_reasons,
            );
            if progress.is_finished_for(&self.archive.signals, &times) {
                done += u64::from(!progress.keep_reasons.has(KeepReasons::REJECTED));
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
        mut settlement: Settlement,
        mut shared: KeepReasons,
    ) -> Vec<KeepReasons> {
        let control = self.context.replay_control();
        shared |= KeepReasons::DROPPED.when(settlement.skipped);
        shared |= KeepReasons::FILTERED.when(settlement.dropped);
        shared |= KeepReasons::UNVERIFIED.when(settlement.unverified);

        settlement.dropped_records.sort_unstable();
        settlement.dropped_records.dedup();
        let rejected = &mut settlement.rejected_records;
        rejected.sort_unstable();
        rejected.dedup();
        let culprits_known = !rejected.is_empty() && control.keeps_numbering(unit.signal);
        let mut tally = self.tally();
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
                keep_reasons |= KeepReasons::REJECTED;
                tally.add_rejected(&member.object, &settlement.reason);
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
