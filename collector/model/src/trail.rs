//! Which exporters still owe an answer about some data, so that a journal can send it again to
//! those alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::receipt::Ticket;

/// The parts of a graph that were done with some data before the collector restarted, and must not
/// get it again.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SettledBefore {
    /// The ids of the exporters that have stored it, or put it in their dead letters.
    pub exporters: BTreeSet<String>,
    /// The ids of the pipelines whose processors' stored state includes it.
    pub pipelines: BTreeSet<String>,
}

/// Watches the copies and pieces of one receipt. See
/// [`Receipt::with_trail`](crate::Receipt::with_trail).
#[derive(Debug, Clone)]
pub struct Trail {
    pub(crate) pieces: SharedPieces,
    pub(crate) ticket: Weak<Ticket>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SharedPieces(Arc<Mutex<Pieces>>);

#[derive(Debug, Default)]
pub(crate) struct Pieces {
    /// How many pieces each exporter holds. Each is one reference to the ticket.
    held: BTreeMap<Arc<str>, usize>,
    failed_at: BTreeSet<Arc<str>>,
    /// A piece was lost or rejected before it reached an exporter, so any of them may lack it.
    pub stopped_early: bool,
}

impl SharedPieces {
    pub fn lock(&self) -> MutexGuard<'_, Pieces> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pieces {
    pub fn enter(&mut self, exporter: &Arc<str>) {
        *self.held.entry(exporter.clone()).or_default() += 1;
    }

    pub fn leave(&mut self, exporter: &Arc<str>, failed: bool) {
        self.held
            .entry(exporter.clone())
            .and_modify(|pieces| *pieces -= 1);
        if failed {
            self.failed_at.insert(exporter.clone());
        }
    }
}

impl Trail {
    /// The exporters that have failed, or have not answered yet. All others are done with the data.
    ///
    /// `None` while that cannot be said, because a piece is still in a pipeline or never left it.
    pub fn owing(&self) -> Option<BTreeSet<String>> {
        let pieces = self.pieces.lock();
        // An exporter's piece is counted after it is made and uncounted before it is dropped, both
        // under this lock. So the two numbers are equal only if no piece is anywhere else, and then
        // no more can be made.
        let with_exporters: usize = pieces.held.values().sum();
        if pieces.stopped_early || self.ticket.strong_count() != with_exporters {
            return None;
        }
        let holding = pieces
            .held
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(exporter, _)| exporter);
        Some(
            holding
                .chain(&pieces.failed_at)
                .map(|exporter| exporter.to_string())
                .collect(),
        )
    }
}
