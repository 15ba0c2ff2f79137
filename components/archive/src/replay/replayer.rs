//! What the tasks of one replay share.

use super::comparing::Comparing;
use super::tally::Tally;
use crate::opened::Archive;
use freshet_model::{Form, Signal};
use freshet_runtime::Context;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) struct Replayer {
    pub(super) archive: Archive,
    pub(super) context: Context,
    /// For each signal, the form that its pipelines work on.
    pub(super) forms: Arc<BTreeMap<Signal, Form>>,
    /// Units are finished only together with the snapshots of stateful processors.
    pub(super) keeps_state: bool,
    pub(super) comparing: Comparing,
    /// Ends the present poll, so that the next looks for the rows of an unclear insert.
    pub(super) unclear: Mutex<CancellationToken>,
    pub(super) tally: Mutex<Tally>,
    /// No new work is begun, after a stop or a failure.
    pub(super) halted: CancellationToken,
    pub(super) deleting_overdue: CancellationToken,
    /// Downloads and deletes at once.
    pub(super) requests: Arc<Semaphore>,
    pub(super) deletions: TaskTracker,
    /// Each receiver of this channel stands for work that will free memory without needing any.
    pub(super) busy: watch::Sender<()>,
}

impl Replayer {
    /// Ends the replay, resumably. The first cause is the one reported.
    pub(super) fn halt(&self, cause: String) {
        self.tally().stopped_by.get_or_insert(cause);
        self.halted.cancel();
    }

    /// Has the replay go on as if it had been stopped and resumed.
    pub(super) fn compare_again(&self) {
        self.unclear().cancel();
    }

    pub(super) fn unclear(&self) -> MutexGuard<'_, CancellationToken> {
        self.unclear.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a poll came to.
pub(super) enum Poll {
    FoundNew,
    Empty,
    LimitReached,
    /// The archive could not be reached, so nothing is known about what is left.
    Failed(String),
}
