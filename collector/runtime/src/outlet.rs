//! A receiver's view of the pipelines that it feeds.

mod processors;
mod turn;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use freshet_config::ComponentId;
use freshet_model::{Batch, Outcome, Signal, Token};
use tokio::sync::oneshot;

pub(crate) use self::turn::now_nanos;
use crate::export::ExportStage;
use crate::intake::EntryId;
use crate::live_state::Gate;
use crate::pipeline::{Inlet, Message};
use crate::status::items;
use crate::{ExportError, Flush, Meter, Status};

const PIPELINE_GONE: &str = "a pipeline has stopped";

/// Takes a receiver's data to every pipeline that names it.
#[derive(Clone)]
pub struct Outlet {
    entries: Arc<[Inlet]>,
    /// Those and every pipeline behind their connectors, each before the ones that it feeds.
    reached: Arc<[Inlet]>,
    /// For each signal, the ids of all the exporters that it reaches.
    exporter_names: Arc<BTreeMap<Signal, Arc<BTreeSet<String>>>>,
    meters: Arc<Meters>,
    /// Set if its data is live and reaches processors whose state is stored.
    gate: Option<Gate>,
}

struct Meters {
    status: Status,
    receiver: String,
    transport: &'static str,
    /// For each signal, the accepted and the refused records. They appear with their first use.
    counters: [OnceLock<[Meter; 2]>; Signal::ALL.len()],
}

impl Meters {
    fn new(status: Status, receiver: String, transport: &'static str) -> Arc<Self> {
        Arc::new(Self { status, receiver, transport, counters: Default::default() })
    }

    fn of(&self, signal: Signal) -> &[Meter; 2] {
        self.counters[signal as usize].get_or_init(|| {
            let labels = [("receiver", &*self.receiver), ("transport", self.transport)];
            ["accepted", "refused"].map(|what| {
                self.status.counter(&format!("otelcol_receiver_{what}_{}", items(signal)), &labels)
            })
        })
    }
}

/// The state of one processor in one pipeline.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// Names the processor and its pipeline.
    pub name: String,
    /// The processor's own format.
    pub bytes: Vec<u8>,
}

impl Outlet {
    /// `pipelines` are each after those that they feed. `None` if none `names_receiver`.
    pub(crate) fn new(
        receiver: &ComponentId,
        status: &Status,
        pipelines: &[Inlet],
        names_receiver: impl Fn(&Inlet) -> bool,
    ) -> Option<Self> {
        let (mut reached, mut fed) = (Vec::new(), BTreeSet::new());
        for inlet in pipelines.iter().rev() {
            if names_receiver(inlet) || fed.contains(&inlet.id) {
                fed.extend(&inlet.feeds);
                reached.push(inlet.clone());
            }
        }
        let entries: Arc<[_]> = pipelines.iter().filter(|inlet| names_receiver(inlet)).cloned().collect();
        let meters = Meters::new(status.clone(), receiver.to_string(), "");
        let mut exporter_names: BTreeMap<Signal, Arc<BTreeSet<String>>> = BTreeMap::new();
        for inlet in entries.iter() {
            let names = inlet.reaches.keys().map(ToString::to_string);
            Arc::make_mut(exporter_names.entry(inlet.signal).or_default()).extend(names);
        }
        let (reached, exporter_names) = (reached.into(), Arc::new(exporter_names));
        (!entries.is_empty()).then_some(Self { entries, reached, exporter_names, meters, gate: None })
    }

    pub(crate) fn pass_through(&mut self, gate: Gate) {
        self.gate = Some(gate);
    }

    /// The same outlet, counted under the label `transport`.
    #[must_use]
    pub fn with_transport(&self, transport: &'static str) -> Self {
        let meters = Meters::new(self.meters.status.clone(), self.meters.receiver.clone(), transport);
        Self { meters, ..self.clone() }
    }

    /// Counts records whose sender was told to retry.
    pub fn note_refused(&self, signal: Signal, records: usize) {
        self.meters.of(signal)[1].add(records as u64);
    }

    /// The signals that have a pipeline, in order.
    pub fn signals(&self) -> Vec<Signal> {
        let signals: BTreeSet<_> = self.reached.iter().map(|inlet| inlet.signal).collect();
        signals.into_iter().collect()
    }

    /// Hands `batch` on, waiting while the pipelines are busy. Its receipt tells the rest.
    pub async fn send(&self, batch: Batch) {
        self.turn(batch.signal()).await.send(batch, None).await;
    }

    /// An exporter of `signal` whose queue is full. While there is one, a live source should ask senders to retry.
    pub fn full_exporter(&self, signal: Signal) -> Option<&ComponentId> {
        self.inlets(signal)
            .flat_map(|inlet| &inlet.exporters)
            .find(|stage| stage.is_full())
            .map(|stage| &stage.id)
    }

    /// Whether an exporter of `signal` asks, with `wait_for_result`, that senders be answered only after delivery.
    pub fn waits_for_result(&self, signal: Signal) -> bool {
        self.inlets(signal).flat_map(|inlet| &inlet.exporters).any(|stage| stage.policy.queue.wait_for_result)
    }

    /// Waits until each exporter of `signal` has had room in its queue. For live sources that can pause.
    pub async fn room(&self, signal: Signal) {
        for stage in self.inlets(signal).flat_map(|inlet| &inlet.exporters).collect::<Vec<_>>() {
            stage.room().await;
        }
    }

    /// Changes whenever the tokens that a unit of `signal` ends up with would.
    pub fn fingerprint(&self, signal: Signal) -> Token {
        let mut inlets = Vec::from_iter(self.inlets(signal));
        inlets.sort_by_key(|inlet| &inlet.id);
        inlets.into_iter().fold(Token::default(), |all, inlet| {
            let exporters = inlet.exporters.iter().map(|stage| stage.id.to_string());
            exporters.fold(all.child(inlet.path.as_bytes()), |all, exporter| all.child(exporter))
        })
    }

    /// Whether exporters see the records of `signal` under the numbers that they were sent with.
    pub fn keeps_numbering(&self, signal: Signal) -> bool {
        self.inlets(signal).all(|inlet| !inlet.reshapes)
    }

    /// Stands for the places where `signal` is stored, or is `None` if it is stored nowhere.
    ///
    /// Fails unless every exporter of `signal` has checked its destination and found nothing against the replay.
    pub async fn destination(&self, signal: Signal) -> Result<Option<Token>, ExportError> {
        let mut places = BTreeSet::new();
        for stage in self.inlets(signal).flat_map(|inlet| &inlet.exporters).collect::<Vec<_>>() {
            stage.prepare().await?;
            places.extend(stage.exporter.destination(signal));
        }
        Ok((!places.is_empty()).then(|| places.iter().fold(Token::default(), |all, place| all.child(place))))
    }

    /// Whether an exporter that `signal` reaches has stored any of it in this run.
    pub fn has_stored(&self, signal: Signal) -> bool {
        self.inlets(signal).flat_map(|inlet| &inlet.exporters).any(|stage| stage.has_stored(signal))
    }

    /// Whether a place where `signal` is stored held nothing at the start.
    pub fn was_empty(&self, signal: Signal) -> bool {
        self.inlets(signal).flat_map(|inlet| &inlet.exporters).any(|stage| stage.exporter.was_empty(signal))
    }

    /// A processor downstream whose output depends on earlier batches.
    pub fn stateful_processor(&self) -> Option<&ComponentId> {
        self.reached.iter().find_map(|inlet| inlet.stateful.as_ref())
    }

    /// Whether a stateful processor downstream also takes data from another receiver.
    pub fn shares_state(&self) -> bool {
        self.reached.iter().any(|inlet| inlet.leads_to_state && inlet.inputs > 1)
    }

    /// Gives stateful processors the snapshots of an earlier run.
    pub async fn restore(&self, snapshots: Vec<Snapshot>) -> Result<(), String> {
        let snapshots: Arc<[Snapshot]> = snapshots.into();
        for inlet in self.reached.iter().filter(|inlet| inlet.stateful.is_some()) {
            ask(inlet, |done| Message::Restore(snapshots.clone(), done)).await??;
        }
        Ok(())
    }

    /// The state of every stateful processor after all that was sent, once what they have emitted is delivered.
    ///
    /// With `end_of_input` they first emit all that they hold.
    pub async fn snapshot(&self, end_of_input: bool) -> Result<Vec<Snapshot>, String> {
        let flush = if end_of_input { Flush::EndOfInput } else { Flush::Pressure };
        let mut all = Vec::new();
        for inlet in self.reached.iter().filter(|inlet| inlet.stateful.is_some()) {
            let (snapshots, emitted) = ask(inlet, |done| Message::Barrier(flush, done)).await?;
            let emitted = emitted.wait().await;
            if emitted.outcome == Outcome::Failed {
                return Err(emitted.reason);
            }
            all.extend(snapshots);
        }
        Ok(all)
    }

    /// Whether a pipeline has ended in a panic.
    pub(crate) fn is_broken(&self) -> bool {
        self.reached.iter().any(|inlet| inlet.messages.is_closed())
    }

    pub(crate) fn has_failing_exporter(&self) -> bool {
        self.entries.iter().flat_map(|inlet| inlet.reaches.values()).any(|stage| stage.trouble().is_some())
    }

    pub(crate) fn exporter_names(&self, signal: Signal) -> Arc<BTreeSet<String>> {
        self.exporter_names.get(&signal).cloned().unwrap_or_default()
    }

    /// The pipelines whose stored state includes a request of an earlier run.
    pub(crate) fn pipelines_that_counted(&self, request: EntryId) -> BTreeSet<String> {
        self.gate.as_ref().map(|gate| gate.pipelines_that_counted(request)).unwrap_or_default()
    }

    /// Every pipeline that it reaches, each before the ones that it feeds.
    pub(crate) fn reached(&self) -> &[Inlet] {
        &self.reached
    }

    pub(crate) fn reaches(&self, pipeline: &ComponentId) -> bool {
        self.reached.iter().any(|inlet| inlet.id == *pipeline)
    }

    pub(crate) fn exporters(&self) -> impl Iterator<Item = (Signal, &Arc<ExportStage>)> {
        self.reached.iter().flat_map(|inlet| inlet.exporters.iter().map(|stage| (inlet.signal, stage)))
    }

    fn inlets(&self, signal: Signal) -> impl Iterator<Item = &Inlet> {
        self.reached.iter().filter(move |inlet| inlet.signal == signal)
    }
}

async fn ask<T>(inlet: &Inlet, question: impl FnOnce(oneshot::Sender<T>) -> Message) -> Result<T, String> {
    let (done, answer) = oneshot::channel();
    inlet.messages.send(question(done)).await.map_err(|_| PIPELINE_GONE)?;
    Ok(answer.await.map_err(|_| PIPELINE_GONE)?)
}
