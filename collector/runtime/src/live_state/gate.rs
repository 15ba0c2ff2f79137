//! Where live data passes, one batch at a time, on its way to stateful processors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::DropGuard;

use super::record::RequestSet;
use crate::intake::EntryId;

/// Shared by the outlets that lead to state. When the last is dropped, no more data can come.
#[derive(Clone)]
pub(crate) struct Gate(Arc<Inner>);

struct Inner {
    /// The requests that have passed in this run.
    sent: Arc<Mutex<RequestSet>>,
    /// Those that each pipeline's state included at the start.
    counted: BTreeMap<String, RequestSet>,
    _open: DropGuard,
}

impl Gate {
    pub(super) fn new(
        sent: Arc<Mutex<RequestSet>>,
        counted: BTreeMap<String, RequestSet>,
        open: DropGuard,
    ) -> Self {
        Self(Arc::new(Inner {
            sent,
            counted,
            _open: open,
        }))
    }

    pub async fn enter(&self) -> MutexGuard<'_, RequestSet> {
        self.0.sent.lock().await
    }

    pub fn pipelines_that_counted(&self, request: EntryId) -> BTreeSet<String> {
        let counted = self
            .0
            .counted
            .iter()
            .filter(|(_, marks)| marks.includes(request));
        counted.map(|(pipeline, _)| pipeline.clone()).collect()
    }
}
