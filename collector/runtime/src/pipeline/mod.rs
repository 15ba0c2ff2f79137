//! One pipeline: its processors in order, then a copy to each exporter and connector.

mod chain;
mod outputs;
mod set_aside;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::ComponentId;
use freshet_model::{Batch, PendingSettlement, Signal, Token};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

pub(crate) use self::chain::{Chain, Step};
pub(crate) use self::outputs::Link;
use self::outputs::Outputs;
use self::set_aside::Asides;
use crate::export::{ExportQueue, ExportStage, Shared};
use crate::live_state::{Checkpoint, Member};
use crate::{Flush, Intake, Outlet, ProcessorContext, ProcessorState, Replay, Section, Snapshot, Status};

pub(crate) enum Message {
    Batch(Batch),
    Restore(Arc<[Snapshot]>, oneshot::Sender<Result<(), String>>),
    /// Answered with the processors' snapshots, and the fate of what they have emitted since the last barrier.
    Barrier(Flush, oneshot::Sender<(Vec<Snapshot>, PendingSettlement)>),
    /// The same for live data.
    Checkpoint(Checkpoint),
}

/// What receivers know of a pipeline. It drains and ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Inlet {
    pub id: ComponentId,
    pub signal: Signal,
    /// Stands for the pipeline's id and the settings of its connectors and of every processor that shapes units.
    pub path: Token,
    /// Some processor may change which records a unit holds, or their order.
    pub reshapes: bool,
    /// The first processor that has state.
    pub stateful: Option<ComponentId>,
    /// It, or a pipeline that it feeds, has a processor with state.
    pub leads_to_state: bool,
    /// How many receivers and pipelines send to it.
    pub inputs: usize,
    /// The pipelines that its connectors send to.
    pub feeds: Vec<ComponentId>,
    pub exporters: Vec<Arc<ExportStage>>,
    /// Its own exporters, and those of every pipeline behind its connectors.
    pub reaches: Arc<BTreeMap<ComponentId, Arc<ExportStage>>>,
    pub messages: mpsc::Sender<Message>,
}

impl Inlet {
    pub async fn enter(&self, mut batch: Batch) {
        let counted =
            batch.settled_before().map(|settled| &settled.pipelines).filter(|_| self.stateful.is_some());
        if counted.is_some_and(|pipelines| !pipelines.is_empty() && pipelines.contains(&self.id.to_string()))
        {
            return batch.into_parts().1.delivered();
        }
        batch.pass_through(self.path.as_bytes());
        // With the pipeline gone the batch is dropped, which fails its receipt.
        let _ = self.messages.send(Message::Batch(batch)).await;
    }
}

pub(crate) struct Pipeline {
    chain: Chain,
    outputs: Outputs,
    messages: mpsc::Receiver<Message>,
}

impl Pipeline {
    pub fn new(
        id: &ComponentId,
        signal: Signal,
        inputs: usize,
        mut steps: Vec<Step>,
        exporters: Vec<ExportQueue>,
        links: Vec<Link>,
    ) -> (Inlet, Self) {
        let shaping = || steps.iter().filter(|step| step.processor.shapes_units());
        let path = shaping().fold(Token::default().child(id.to_string()), |path, step| {
            path.child(step.id.kind()).child(&step.settings)
        });
        let path = links.iter().fold(path, |path, link| path.child(&link.label));
        let reshapes = shaping().next().is_some() || !links.is_empty();
        let targets = || links.iter().flat_map(|link| &link.targets);
        let stateful = steps.iter_mut().find_map(|step| step.processor.state().map(|_| step.id.clone()));
        let (sender, messages) = mpsc::channel(1);
        let own = exporters.iter().map(|queue| &queue.stage);
        let reached = own.chain(targets().flat_map(|target| target.reaches.values()));
        let inlet = Inlet {
            reaches: Arc::new(reached.map(|stage| (stage.id.clone(), stage.clone())).collect()),
            id: id.clone(),
            signal,
            path,
            reshapes,
            leads_to_state: stateful.is_some() || targets().any(|target| target.leads_to_state),
            stateful,
            inputs,
            feeds: targets().map(|target| target.id.clone()).collect(),
            exporters: exporters.iter().map(|queue| queue.stage.clone()).collect(),
            messages: sender,
        };
        let outputs = Outputs { exporters, links, journal: None, member: None };
        (inlet, Self { chain: Chain::new(id, steps), outputs, messages })
    }

    pub fn id(&self) -> &ComponentId {
        &self.chain.pipeline
    }

    /// Tells the processors of their `sources`: for each receiver that reaches them, its replay if it is one.
    pub fn start(&mut self, sources: &[Option<Replay>], status: &Status) {
        for step in &mut self.chain.steps {
            step.processor.start(&ProcessorContext {
                id: step.id.clone(),
                replays: sources.iter().flatten().cloned().collect(),
                live: sources.iter().any(Option::is_none),
                status: status.clone(),
            });
        }
    }

    /// The state of each processor that has one, with the name that it is stored under.
    pub fn states(&mut self) -> impl Iterator<Item = (String, &mut dyn ProcessorState)> {
        self.chain.states()
    }

    /// Makes it take part in the checkpoints of live data.
    pub fn join(&mut self, member: Member) {
        self.chain.checkpointed = true;
        self.outputs.member = Some(member);
    }

    /// Moves its exporters and connectors to a new pipeline without processors. See [`Self::send_through`].
    pub fn split_off_outputs(&mut self, signal: Signal) -> (Inlet, Self) {
        let exporters = std::mem::take(&mut self.outputs.exporters);
        let links = std::mem::take(&mut self.outputs.links);
        Self::new(self.id(), signal, 1, Vec::new(), exporters, links)
    }

    /// Makes its output go to `outlet`, by way of a journal.
    pub fn send_through(&mut self, intake: Intake, outlet: Outlet) {
        self.outputs.journal = Some((intake, outlet));
    }

    /// Runs until every inlet is dropped and the processors hold nothing more. Returns their part of the summary.
    pub async fn run(self, shared: Shared) -> Vec<Section> {
        let Self { chain, mut outputs, messages } = self;
        let name = format!("pipeline {}", chain.pipeline);
        let asides = Asides::start(&chain.pipeline, &shared);
        outputs.resume();
        let ended = process(chain, messages, &mut outputs, &asides, &shared).await;
        let mut sections = ended.map_or_else(|| vec![broken(&name)], |chain| chain.sections());
        sections.extend(outputs.finish(&name).await);
        sections.extend(asides.finish().await);
        sections
    }
}

fn broken(name: &str) -> Section {
    Section { complete: false, ..Section::new(name, crate::Panicked) }
}

/// `None` after a panic. The pipeline is then gone, and whatever is sent to it fails.
async fn process(
    mut chain: Chain,
    mut messages: mpsc::Receiver<Message>,
    outputs: &mut Outputs,
    asides: &Asides,
    shared: &Shared,
) -> Option<Chain> {
    loop {
        let tick = chain.next_tick();
        let event = tokio::select! {
            message = messages.recv() => message.ok_or(Flush::EndOfInput),
            () = tokio::time::sleep_until(tick.unwrap_or_else(Instant::now)), if tick.is_some() => Err(Flush::Tick),
            () = shared.budget.pressure(), if tick.is_some() => Err(Flush::Pressure),
        };
        let ended = matches!(event, Err(Flush::EndOfInput));
        if let (Ok(Message::Batch(batch)), Some(member)) = (&event, &mut outputs.member) {
            member.hold(batch);
        }
        let handled;
        if chain.steps.is_empty() {
            handled = handle(&mut chain, event);
        } else {
            (handled, chain) = shared.cpu.run(move || (handle(&mut chain, event), chain)).await.ok()?;
        }
        for aside in chain.asides.drain(..) {
            asides.keep(aside, outputs.member.as_ref().and_then(Member::receipt_for_output));
        }
        for batch in handled.out {
            outputs.send(batch, shared).await;
        }
        let goes_on = match (handled.checkpoint, &mut outputs.member) {
            (Some((checkpoint, snapshots)), Some(member)) => member.answer(checkpoint, snapshots).await,
            _ => !ended,
        };
        if !goes_on {
            return Some(chain);
        }
    }
}

/// What the processors have made of an event.
struct Handled {
    out: Vec<Batch>,
    /// To be answered once `out` has gone on.
    checkpoint: Option<(Checkpoint, Vec<Snapshot>)>,
}

fn handle(chain: &mut Chain, event: Result<Message, Flush>) -> Handled {
    let out = match event {
        Ok(Message::Batch(batch)) => chain.pass(vec![batch], None),
        Ok(Message::Restore(snapshots, done)) => {
            chain.checkpointed = true;
            let _ = done.send(chain.restore(&snapshots));
            Vec::new()
        }
        Ok(Message::Barrier(flush, done)) => {
            let (out, snapshots, emitted) = chain.cut(flush);
            let _ = done.send((snapshots, emitted));
            out
        }
        Ok(Message::Checkpoint(checkpoint)) => {
            // What a stateful pipeline downstream holds would never settle, so members follow their own output.
            let (out, snapshots, _) = chain.cut(checkpoint.flush);
            return Handled { out, checkpoint: Some((checkpoint, snapshots)) };
        }
        Err(Flush::EndOfInput) if chain.checkpointed => chain.pass(Vec::new(), Some(Flush::Pressure)),
        Err(flush) => chain.pass(Vec::new(), Some(flush)),
    };
    Handled { out, checkpoint: None }
}
