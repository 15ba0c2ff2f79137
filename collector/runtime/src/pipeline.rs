//! One pipeline: its processors in order, then a copy to each exporter.

use std::sync::Arc;

use freshet_config::ComponentId;
use freshet_model::{Batch, PendingSettlement, Receipt, Signal, Token};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::export::{ExportQueue, ExportStage, Shared};
use crate::{Flush, Processor, Snapshot};

pub(crate) enum Message {
    Batch(Batch),
    Restore(Arc<[Snapshot]>, oneshot::Sender<Result<(), String>>),
    /// Answered with the processors' snapshots, and the fate of what they have emitted since the last barrier.
    Barrier(Flush, oneshot::Sender<(Vec<Snapshot>, PendingSettlement)>),
}

/// What receivers know of a pipeline. It drains and ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Inlet {
    pub signal: Signal,
    /// Stands for the pipeline's id and the settings of every processor that shapes units.
    pub path: Token,
    /// Some processor may change which records a unit holds, or their order.
    pub reshapes: bool,
    /// The first processor that has state.
    pub stateful: Option<ComponentId>,
    pub receivers: usize,
    pub exporters: Vec<Arc<ExportStage>>,
    pub messages: mpsc::Sender<Message>,
}

pub(crate) struct Step {
    pub id: ComponentId,
    pub processor: Box<dyn Processor>,
    /// The processor's settings in canonical form.
    pub settings: String,
}

pub(crate) struct Pipeline {
    chain: Chain,
    exporters: Vec<ExportQueue>,
    messages: mpsc::Receiver<Message>,
}

struct Chain {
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
        config: &freshet_config::Pipeline,
        mut steps: Vec<Step>,
        exporters: Vec<ExportQueue>,
    ) -> (Inlet, Self) {
        let shaping = || steps.iter().filter(|step| step.processor.shapes_units());
        let path = shaping().fold(Token::default().child(id.to_string()), |path, step| {
            path.child(step.id.kind()).child(&step.settings)
        });
        let reshapes = shaping().next().is_some();
        let stateful = steps.iter_mut().find_map(|step| step.processor.state().map(|_| step.id.clone()));
        let (sender, messages) = mpsc::channel(1);
        let inlet = Inlet {
            signal: config.signal,
            path,
            reshapes,
            stateful,
            receivers: config.receivers.len(),
            exporters: exporters.iter().map(|queue| queue.stage.clone()).collect(),
            messages: sender,
        };
        let chain = Chain { pipeline: id.clone(), steps, emitted: Receipt::new(), checkpointed: false };
        (inlet, Self { chain, exporters, messages })
    }

    /// Runs until every inlet is dropped and the processors hold nothing more.
    pub async fn run(self, shared: Shared) {
        let Self { mut chain, exporters, mut messages } = self;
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
                let Ok(handled) = shared.cpu.run(move || (chain.handle(event), chain)).await else { return };
                (out, chain) = handled;
            }
            for batch in out {
                fan_out(batch, &exporters).await;
            }
            if ended {
                return;
            }
        }
    }
}

async fn fan_out(batch: Batch, exporters: &[ExportQueue]) {
    let Some((last, others)) = exporters.split_last().filter(|_| batch.data().records() > 0) else {
        return batch.into_parts().1.delivered();
    };
    for exporter in others {
        exporter.push(batch.fork()).await;
    }
    last.push(batch).await;
}

impl Chain {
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

    fn pass(&mut self, mut batches: Vec<Batch>, flush: Option<Flush>) -> Vec<Batch> {
        for Step { processor, .. } in &mut self.steps {
            let mut out = Vec::new();
            for batch in batches {
                processor.process(batch, &mut out);
            }
            let due = processor.next_tick().is_some_and(|tick| tick <= Instant::now());
            if let Some(reason) = flush.filter(|reason| due || *reason != Flush::Tick) {
                processor.flush(reason, &mut out);
            }
            if processor.state().is_some() {
                out.iter_mut().for_each(|batch| batch.also_report_to(self.emitted.0.fork()));
            }
            batches = out;
        }
        batches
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
