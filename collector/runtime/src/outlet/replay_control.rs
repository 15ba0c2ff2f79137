//! What only a replay needs to know of its pipelines, and to ask of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_model::{Outcome, Signal, Token};
use tokio::sync::oneshot;

use super::Outlet;
use crate::export::ExportStage;
use crate::pipeline::{Inlet, Message};
use crate::{Context, ExportError, Flush, StateError};

const PIPELINE_GONE: &str = "a pipeline has stopped";

/// A replay's handle on the collector. See [`Context::replay_control`].
#[derive(Clone, Copy)]
pub struct ReplayControl<'a> {
    pub(super) context: &'a Context,
    pub(super) outlet: &'a Outlet,
    /// The user wants stored progress in the range forgotten, and all of it read again.
    pub restart: bool,
    /// Someone follows the progress, so it should find out how much there is to do.
    pub measure: bool,
    /// Records are to be compared with their tables, and none sent.
    pub verifies: bool,
    /// Why this run would send records a second time, unless it compares them with their tables.
    pub repetition: Option<&'a str>,
}

/// The state of one processor in one pipeline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// Names the processor and its pipeline.
    pub name: String,
    /// The processor's own format.
    pub bytes: Vec<u8>,
}

impl Snapshot {
    /// The name of an empty one, which marks that a processor
    /// [has running totals](crate::ProcessorState::has_running_totals).
    pub const RUNNING_TOTALS: &str = "running totals";
    /// The same, for a replay some of whose last results were rejected. They belong to no object,
    /// so nothing else would remember that.
    pub const REJECTED_RESULTS: &str = "rejected results";

    pub(crate) fn mark(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            bytes: Vec::new(),
        }
    }
}

impl Context {
    /// The handle for a receiver of archived data.
    pub fn replay_control(&self) -> ReplayControl<'_> {
        ReplayControl {
            context: self,
            outlet: &self.outlet,
            verifies: self.options.verification.is_some(),
            repetition: self.options.repetition.as_deref(),
            restart: self.options.restart,
            measure: self.options.measure_replays,
        }
    }
}

impl ReplayControl<'_> {
    /// Changes whenever the tokens that a unit of `signal` ends up with would.
    pub fn fingerprint(&self, signal: Signal) -> Token {
        let mut inlets = Vec::from_iter(self.outlet.inlets(signal));
        inlets.sort_by_key(|inlet| &inlet.id);
        inlets.into_iter().fold(Token::default(), |all, inlet| {
            let exporters = inlet.exporters.iter().map(|stage| stage.id.to_string());
            exporters.fold(all.child(inlet.path.as_bytes()), |all, exporter| {
                all.child(exporter)
            })
        })
    }

    /// Whether exporters see the records of `signal` under the numbers that they were sent with.
    pub fn keeps_numbering(&self, signal: Signal) -> bool {
        self.outlet.inlets(signal).all(|inlet| !inlet.reshapes)
    }

    /// Whether one exporter alone stores `signal`, and gets each record once.
    pub fn has_one_way(&self, signal: Signal) -> bool {
        let storing = self.storing(signal).filter(|stage| stage.may_store(signal));
        storing.count() == 1
    }

    /// Stands for the places where `signal` is stored, or is `None` if it is stored nowhere.
    ///
    /// Fails unless every exporter of `signal` has checked its destination and found nothing
    /// against the replay.
    pub async fn destination(&self, signal: Signal) -> Result<Option<Token>, ExportError> {
        let mut places = BTreeSet::new();
        for stage in Vec::from_iter(self.storing(signal)) {
            stage.open().await?;
            places.extend(stage.destination(signal).map(|place| place.id));
        }
        Ok((!places.is_empty()).then(|| {
            places
                .iter()
                .fold(Token::default(), |all, place| all.child(place))
        }))
    }

    /// Whether an exporter that `signal` reaches has stored any of it in this run.
    pub fn has_stored(&self, signal: Signal) -> bool {
        self.storing(signal).any(|stage| stage.has_stored(signal))
    }

    /// Whether a place where `signal` is stored held nothing at the start.
    pub fn was_empty(&self, signal: Signal) -> bool {
        self.storing(signal).any(|stage| {
            stage
                .destination(signal)
                .is_some_and(|place| place.was_empty)
        })
    }

    /// Stands for the processors and connectors that `signal` passes, whatever exporters follow
    /// them.
    ///
    /// Checkpoints store it, so what goes into it never changes.
    pub fn processors(&self, signal: Signal) -> Token {
        // Pipelines that pass records on as they are do not differ, whatever their names.
        let paths = self.outlet.inlets(signal).map(|inlet| {
            if inlet.reshapes {
                inlet.path
            } else {
                Token::default()
            }
        });
        let paths: BTreeSet<_> = paths.map(|path| *path.as_bytes()).collect();
        paths
            .iter()
            .fold(Token::default(), |all, path| all.child(path))
    }

    /// Gives stateful processors the snapshots of an earlier run.
    pub async fn restore(&self, snapshots: Vec<Snapshot>) -> Result<(), StateError> {
        let snapshots: Arc<[Snapshot]> = snapshots.into();
        for inlet in self
            .outlet
            .reached
            .iter()
            .filter(|inlet| inlet.stateful.is_some())
        {
            ask(inlet, |done| Message::Restore(snapshots.clone(), done)).await??;
        }
        Ok(())
    }

    /// The state of every stateful processor after all that was sent, once what they have emitted
    /// is delivered.
    ///
    /// With `end_of_input` they first emit all that they hold.
    pub async fn snapshot(&self, end_of_input: bool) -> Result<Vec<Snapshot>, StateError> {
        let flush = if end_of_input {
            Flush::EndOfInput
        } else {
            Flush::Pressure
        };
        let mut all = Vec::new();
        for inlet in self
            .outlet
            .reached
            .iter()
            .filter(|inlet| inlet.stateful.is_some())
        {
            let (snapshots, emitted) = ask(inlet, |done| Message::Barrier(flush, done)).await?;
            let emitted = emitted.wait().await;
            let is_refused = end_of_input && !emitted.footprint.refused_records.is_empty();
            // Without a new snapshot, the next run emits the same again.
            if emitted.outcome == Outcome::Failed
                || (is_refused && !emitted.footprint.may_be_stored)
            {
                return Err(emitted.reason.into());
            } else if is_refused {
                all.push(Snapshot::mark(Snapshot::REJECTED_RESULTS));
            }
            all.extend(snapshots);
        }
        Ok(all)
    }

    /// The exporters that get the records of `signal` as they are. What is made from them stores
    /// nothing of them.
    pub(super) fn storing(&self, signal: Signal) -> impl Iterator<Item = &Arc<ExportStage>> {
        let entries = self
            .outlet
            .entries
            .iter()
            .filter(move |inlet| inlet.signal == signal);
        entries.flat_map(|inlet| &*inlet.carried_to)
    }
}

async fn ask<T>(
    inlet: &Inlet,
    question: impl FnOnce(oneshot::Sender<T>) -> Message,
) -> Result<T, StateError> {
    let (done, answer) = oneshot::channel();
    inlet
        .messages
        .send(question(done))
        .await
        .map_err(|_| PIPELINE_GONE)?;
    Ok(answer.await.map_err(|_| PIPELINE_GONE)?)
}
