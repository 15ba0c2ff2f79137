//! Sending sealed units, a bounded number at a time, and following them until they are settled.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshet_model::{Batch, Budget, Content, Data, Origin, Receipt, Reservation, Signal};
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use super::Replayer;
use super::pace::Pace;
use super::settling::{Sent, Settled};
use crate::halt::Halt;
use crate::pieces::Piece;
use crate::progress::{Finished, ObjectProgress, Unit};

/// Bounds what a crash leaves to be sent again.
const MOST_UNITS_IN_FLIGHT: usize = 16;
const SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);

/// The records of a unit.
pub(super) struct UnitData {
    pub content: Content,
    memory: Reservation,
    /// For each record, its number in its object.
    numbers: Vec<usize>,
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
            content: Data::empty(signal).into(),
            memory: budget.overdraw(0),
            numbers: Vec::new(),
            progress_cache: Vec::new(),
            in_doubt: false,
        }
    }

    pub fn load(&mut self, piece: Piece) {
        // Whatever has no records must not decide the form.
        if self.numbers.is_empty() {
            self.content = piece.content;
        } else if piece.records > 0 {
            self.content.append(piece.content);
        }
        self.numbers.extend(piece.numbers);
        self.memory.merge(piece.memory);
    }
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
            content,
            memory,
            numbers,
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
            pace.wait(content.records()).await;
        }
        let (receipt, settlement) = Receipt::new();
        if in_doubt {
            receipt.note_unverified();
        }
        let replay = self.replay.clone();
        let sent = Sent {
            unit,
            progress_cache,
            numbers,
            is_resent: origin.resent,
        };
        self.in_flight.spawn(async move {
            let settlement = settlement.wait().await;
            drop(busy);
            replay.settle(sent, settlement).await
        });
        self.replay
            .context
            .outlet
            .send(Batch::new(content, memory, receipt).with_origin(origin))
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
            Ok(Settled::AwaitsSnapshot(unit)) => self.awaiting_snapshot.push(*unit),
            Ok(Settled::Failed) => self.state_is_spoilt = true,
            Err(error) => {
                self.state_is_spoilt = true;
                self.replay.halt(error.to_string());
            }
        }
    }
}
