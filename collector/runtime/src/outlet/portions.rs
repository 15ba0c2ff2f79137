//! Handing on a live batch no faster than its records can be expanded.
//!
//! A table, a file of lines or a processor may put a copy of the resource beside every record. A
//! small request with a large resource then grows a thousandfold. So a batch is charged for that
//! growth as it enters, and one that would grow too much goes in portions.

use std::time::Duration;

use freshet_model::{Batch, Budget};
use tokio::time::Instant;

/// A portion may grow to one part in so many of the budget, or to the least size.
const SHARE: usize = 4;
const LEAST_BYTES: usize = 4 << 20;
const PAUSE: Duration = Duration::from_millis(2);
/// How long a portion waits while others may be waiting for its turn, with memory in hand.
const PATIENCE_IN_TURN: Duration = Duration::from_secs(1);

pub(super) struct Portions {
    first: Option<Batch>,
    /// The parts that are left, the last one first.
    later: Vec<Batch>,
    budget: Budget,
    /// A portion waits until no more than this is in use.
    level: usize,
    holds_up_others: bool,
}

impl Portions {
    pub fn new(batch: Batch, holds_up_others: bool) -> Self {
        let budget = batch.payload().memory().budget().clone();
        Self {
            first: Some(batch),
            later: Vec::new(),
            level: budget.used().max(budget.limit()),
            budget,
            holds_up_others,
        }
    }

    pub async fn next(&mut self) -> Option<Batch> {
        let mut batch = match self.first.take() {
            // A replay has cut its units to size, and their tokens depend on that.
            Some(unit) if unit.origin().is_some() => return Some(unit),
            Some(batch) => batch,
            None => {
                let batch = self.later.pop()?;
                self.await_room().await;
                batch
            }
        };
        let most = (self.budget.limit() / SHARE).max(LEAST_BYTES);
        loop {
            let grown = batch.content().repeated_bytes();
            let half = batch.records() / 2;
            if grown <= most || half == 0 {
                batch.reserve_at_least(grown);
                return Some(batch);
            }
            let halves = batch.divide(|record| Some(usize::from(record >= half)));
            self.later
                .extend(halves.into_iter().rev().map(|(_, half)| half));
            batch = self.later.pop()?;
        }
    }

    async fn await_room(&self) {
        let start = Instant::now();
        let has_given_up = || self.holds_up_others && start.elapsed() > PATIENCE_IN_TURN;
        while self.budget.used() > self.level && !has_given_up() {
            self.budget.press();
            tokio::time::sleep(PAUSE).await;
        }
    }
}
