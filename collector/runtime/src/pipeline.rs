//! One pipeline: its processors in order, then a copy to each exporter and connector.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::ComponentId;
use freshet_model::{Batch, PendingSettlement, Receipt, Signal, Token};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::export::{ExportQueue, ExportStage, Shared};
use crate::{Connector, Flush, Meter, Processor, ProcessorContext, Replay, Section, Snapshot, Status};

pub(crate) enum Message {
    Batch(Batch),
    Restore(Arc<[Snapshot]>, oneshot::Sender<Result<(), String>>),
    /// Answered with the processors' snapshots, and the fate of what they have emitted since the last barrier.
    Barrier(Flush, oneshot::Sender<(Vec<Snapshot>, PendingSettlement)>),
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
        batch.pass_through(self.path.as_bytes());
        // With the pipeline gone the batch is dropped, which fails its receipt.
        let _ = self.messages.send(Message::Batch(batch)).await;
    }
}

/// A connector, and the pipelines that receive one signal from it.
pub(crate) struct Link {
    pub connector: Arc<dyn Connector>,
    /// Its id and settings.
    pub label: String,
    pub pipelines: Arc<[ComponentId]>,
    pub targets: Vec<Inlet>,
}

impl Link {
    async fn pass(&self, mut batch: Batch, shared: &Shared) {
        batch.pass_through(&self.label);
        let stores = |target: &&Inlet| target.reaches.values().any(|stage| stage.may_store(target.signal));
        let storing: Vec<_> = self.targets.iter().filter(stores).map(|target| target.id.clone()).collect();
        let (connector, pipelines) = (self.connector.clone(), self.pipelines.clone());
        let records = batch.data().records();
        for (id, mut part) in
            shared.cpu.run(move || connector.route(batch, &pipelines, &storing)).await.unwrap_or_default()
        {
            if let Some(target) = self.targets.iter().find(|target| target.id == id) {
                if part.data().records() != records {
                    part.note_renumbered();
                }
                target.enter(part).await;
            }
        }
    }
}

pub(crate) struct Step {
    pub id: ComponentId,
    pub processor: Box<dyn Processor>,
    /// The processor's settings in canonical form.
    pub settings: String,
    pub incoming: Meter,
    pub outgoing: Meter,
}

pub(crate) struct Pipeline {
    chain: Chain,
    exporters: Vec<ExportQueue>,
    links: Vec<Link>,
    messages: mpsc::Receiver<Message>,
}

pub(crate) struct Chain {
    pipeline: ComponentId,
    steps: Vec<Step>,
    /// Every batch that a stateful processor emits reports here too, until the next barrier.
    emitted: (Receipt, PendingSettlement),
    /// A replay stores the processors' state and tells them when input ends. A mere stop must not make them emit.
    checkpointed: bool,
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
        (inlet, Self { chain: Chain::new(id, steps), exporters, links, messages })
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

    /// Runs until every inlet is dropped and the processors hold nothing more. Returns their part of the summary.
    pub async fn run(self, shared: Shared) -> Vec<Section> {
        let Self { mut chain, exporters, links, mut messages } = self;
        loop {
            let tick = chain.steps.iter().filter_map(|step| step.processor.next_tick()).min();
            let event = tokio::select! {
                message = messages.recv() => message.ok_or(Flush::EndOfInput),
                () = tokio::time::sleep_until(tick.unwrap_or_else(Instant::now)), if tick.is_some() => Err(Flush::Tick),
                () = shared.budget.pressure(), if tick.is_some() => Err(Flush::Pressure),
            };
            let ended = matches!(event, Err(Flush::EndOfInput));
            let out;
            if chain.steps.is_empty() {
                out = chain.handle(event);
            } else {
                // After a panic the pipeline is gone, and whatever is sent to it fails.
                let Ok(handled) = shared.cpu.run(move || (chain.handle(event), chain)).await else {
                    return Vec::new();
                };
                (out, chain) = handled;
            }
            for batch in out {
                fan_out(batch, &exporters, &links, &shared).await;
            }
            if ended {
                return chain.sections();
            }
        }
    }
}

async fn fan_out(batch: Batch, exporters: &[ExportQueue], links: &[Link], shared: &Shared) {
    let outputs = if batch.data().records() > 0 { exporters.len() + links.len() } else { 0 };
    // The original goes first, so that a single output has the data to itself and need not copy it.
    let copies: Vec<_> = (0..outputs).map(|_| batch.fork()).collect();
    batch.into_parts().1.delivered();
    let mut copies = copies.into_iter();
    for (exporter, copy) in exporters.iter().zip(&mut copies) {
        exporter.push(copy).await;
    }
    for (link, copy) in links.iter().zip(copies) {
        link.pass(copy, shared).await;
    }
}

impl Chain {
    pub fn new(pipeline: &ComponentId, steps: Vec<Step>) -> Self {
        Self { pipeline: pipeline.clone(), steps, emitted: Receipt::new(), checkpointed: false }
    }

    fn handle(&mut self, event: Result<Message, Flush>) -> Vec<Batch> {
        match event {
            Ok(Message::Batch(batch)) => self.pass(vec![batch], None),
            Ok(Message::Restore(snapshots, done)) => {
                self.checkpointed = true;
                let _ = done.send(self.restore(&snapshots));
                Vec::new()
            }
            Ok(Message::Barrier(flush, done)) => {
                let out = self.pass(Vec::new(), Some(flush));
                let (receipt, emitted) = std::mem::replace(&mut self.emitted, Receipt::new());
                receipt.delivered();
                let snapshots = self.states().map(|(name, state)| Snapshot { name, bytes: state.snapshot() });
                let _ = done.send((snapshots.collect(), emitted));
                out
            }
            Err(Flush::EndOfInput) if self.checkpointed => self.pass(Vec::new(), Some(Flush::Pressure)),
            Err(flush) => self.pass(Vec::new(), Some(flush)),
        }
    }

    pub fn pass(&mut self, mut batches: Vec<Batch>, flush: Option<Flush>) -> Vec<Batch> {
        for Step { processor, incoming, outgoing, .. } in &mut self.steps {
            let mut out = Vec::new();
            for batch in batches {
                let (first, records) = (out.len(), batch.data().records());
                incoming.add(records as u64);
                let replayed = batch.origin().map(|_| batch.receipt().fork());
                let receipt = batch.receipt().fork();
                processor.process(batch, &mut out);
                match processor.take_set_aside() {
                    Some(set_aside) => receipt.rejected(set_aside.reason),
                    None => receipt.delivered(),
                }
                match replayed.map(|receipt| (receipt, processor.take_shortfall())) {
                    // An earlier processor had held this batch. Only the barrier listens for it, and heeds only failure.
                    Some((receipt, Some(reason))) if flush == Some(Flush::EndOfInput) => {
                        receipt.failed(reason)
                    }
                    Some((receipt, Some(reason))) => receipt.rejected(reason),
                    Some((receipt, None)) => receipt.delivered(),
                    None => {}
                }
                if !matches!(&out[first..], [only] if only.data().records() == records) {
                    out[first..].iter_mut().for_each(Batch::note_renumbered);
                }
            }
            let due = processor.next_tick().is_some_and(|tick| tick <= Instant::now());
            if let Some(reason) = flush.filter(|reason| due || *reason != Flush::Tick) {
                processor.flush(reason, &mut out);
            }
            if processor.state().is_some() {
                out.iter_mut().for_each(|batch| batch.also_report_to(self.emitted.0.fork()));
            }
            outgoing.add(out.iter().map(|batch| batch.data().records() as u64).sum());
            batches = out;
        }
        batches
    }

    fn sections(&self) -> Vec<Section> {
        let mut sections = Vec::new();
        for step in &self.steps {
            let mut section = Section::new(&step.id, format_args!("in the pipeline {}", self.pipeline));
            step.processor.summarize(&mut section);
            if !section.details.is_empty() {
                sections.push(section);
            }
        }
        sections
    }

    fn restore(&mut self, snapshots: &[Snapshot]) -> Result<(), String> {
        for (name, state) in self.states() {
            if let Some(snapshot) = snapshots.iter().find(|snapshot| snapshot.name == name) {
                state
                    .restore(&snapshot.bytes)
                    .map_err(|cause| format!("the stored state of {name}: {cause}"))?;
            }
        }
        Ok(())
    }

    fn states(&mut self) -> impl Iterator<Item = (String, &mut dyn crate::ProcessorState)> {
        let pipeline = &self.pipeline;
        self.steps.iter_mut().filter_map(move |Step { id, processor, .. }| {
            processor.state().map(|state| (format!("{id} in {pipeline}"), state))
        })
    }
}
