//! The processors of one pipeline, in order.

use freshet_config::ComponentId;
use freshet_model::{Batch, PendingSettlement, Receipt};
use tokio::time::Instant;

use super::set_aside::Aside;
use crate::{Flush, Meter, Processor, ProcessorState, Section, Snapshot};

pub(crate) struct Step {
    pub id: ComponentId,
    pub processor: Box<dyn Processor>,
    /// The processor's settings in canonical form.
    pub settings: String,
    pub incoming: Meter,
    pub outgoing: Meter,
}

pub(crate) struct Chain {
    pub(super) pipeline: ComponentId,
    pub(super) steps: Vec<Step>,
    /// Every batch that a stateful processor emits reports here too, until the next barrier.
    emitted: (Receipt, PendingSettlement),
    /// Their state is stored, by whoever also tells them when input ends. A mere stop must not make them emit.
    pub(super) checkpointed: bool,
    /// Live records that processors have set aside. Their receipts are still to be settled.
    pub(super) asides: Vec<Aside>,
}

impl Chain {
    pub fn new(pipeline: &ComponentId, steps: Vec<Step>) -> Self {
        let pipeline = pipeline.clone();
        Self { pipeline, steps, emitted: Receipt::new(), checkpointed: false, asides: Vec::new() }
    }

    pub(super) fn next_tick(&self) -> Option<Instant> {
        self.steps.iter().filter_map(|step| step.processor.next_tick()).min()
    }

    /// Flushes. Also gives the snapshots, and the fate of what stateful processors have emitted since the last call.
    pub(super) fn cut(&mut self, flush: Flush) -> (Vec<Batch>, Vec<Snapshot>, PendingSettlement) {
        let out = self.pass(Vec::new(), Some(flush));
        let (receipt, emitted) = std::mem::replace(&mut self.emitted, Receipt::new());
        receipt.delivered();
        let snapshots = self.states().map(|(name, state)| Snapshot { name, bytes: state.snapshot() });
        (out, snapshots.collect(), emitted)
    }

    /// Settles what was set aside, where there is no place to keep it.
    pub fn reject_asides(&mut self) {
        self.asides.drain(..).for_each(|aside| aside.settle(false));
    }

    pub fn pass(&mut self, mut batches: Vec<Batch>, flush: Option<Flush>) -> Vec<Batch> {
        for Step { id, processor, incoming, outgoing, .. } in &mut self.steps {
            let mut out = Vec::new();
            for batch in batches {
                let (first, records) = (out.len(), batch.data().records());
                incoming.add(records as u64);
                let replayed = batch.origin().map(|_| batch.receipt().fork());
                let (receipt, is_awaited) = (batch.receipt().fork(), !batch.is_accepted());
                processor.process(batch, &mut out);
                match processor.take_set_aside() {
                    Some(set_aside) if replayed.is_some() => receipt.rejected(set_aside.reason),
                    Some(set_aside) => {
                        self.asides.push(Aside::new(id.clone(), set_aside, receipt, is_awaited))
                    }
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

    pub(super) fn sections(&self) -> Vec<Section> {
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

    pub(super) fn restore(&mut self, snapshots: &[Snapshot]) -> Result<(), String> {
        for (name, state) in self.states() {
            if let Some(snapshot) = snapshots.iter().find(|snapshot| snapshot.name == name) {
                state
                    .restore(&snapshot.bytes)
                    .map_err(|cause| format!("the stored state of {name}: {cause}"))?;
            }
        }
        Ok(())
    }

    pub(super) fn states(&mut self) -> impl Iterator<Item = (String, &mut dyn ProcessorState)> {
        let pipeline = &self.pipeline;
        self.steps.iter_mut().filter_map(move |Step { id, processor, .. }| {
            processor.state().map(|state| (format!("{id} in {pipeline}"), state))
        })
    }
}
