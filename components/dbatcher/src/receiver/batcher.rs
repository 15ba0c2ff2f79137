//! The open tables on the real clock.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use freshet_model::Budget;
use tokio::sync::Notify;

use super::tables::{Limits, Pile, Tables};

pub(super) struct Batcher {
    tables: Mutex<Tables>,
    changed: Notify,
}

impl Batcher {
    pub fn new(max_open_tables: usize, budget: &Budget) -> Self {
        // Rows leave well before the budget is full, so that generous limits alone never earn a
        // client a 503.
        Self {
            tables: Mutex::new(Tables::new(max_open_tables, budget.limit() / 4)),
            changed: Notify::new(),
        }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, pile: Pile, limits: Limits) {
        if self.tables().add(pile, limits, Instant::now()) {
            self.wake();
        }
    }

    /// Completes [`Self::maybe_due`].
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    /// Completes when some rows may have fallen due. Only one task may wait here.
    pub async fn maybe_due(&self) {
        let next_due = self.tables().next_due();
        match next_due {
            Some(due) => drop(tokio::time::timeout_at(due.into(), self.changed.notified()).await),
            None => self.changed.notified().await,
        }
    }

    /// Memory is wanted: see [`Tables::hurry`].
    pub fn hurry(&self) {
        self.tables().hurry(Instant::now());
    }

    /// The piles that are due, or `all` of them.
    pub fn take_due(&self, all: bool) -> Vec<Pile> {
        self.tables().take_due(Instant::now(), all)
    }
}
