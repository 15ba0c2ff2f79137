//! Turns the live records that processors set aside into dead letters.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_config::ComponentId;
use freshet_model::{Batch, Budget, Data, Receipt, Reservation, SetAside, Signal};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::dead_letter::{KeptLetters, Reasons};
use crate::export::Shared;
use crate::{Counters, Event, Section};

const SET_ASIDE: Event = Event::warning("records_set_aside", "set aside");
const NOT_KEPT: Event = Event::loss("records_set_aside_and_lost", "could not be kept");

/// Records that no sender waits for are gathered this long, so that a steady trickle makes few
/// files.
const GATHERING: Duration = Duration::from_secs(1);

pub(super) struct Aside {
    processor: ComponentId,
    data: Data,
    records: usize,
    reason: String,
    receipt: Receipt,
    /// A sender waits to hear of it.
    is_awaited: bool,
}

impl Aside {
    pub fn new(processor: ComponentId, set_aside: SetAside, is_awaited: bool) -> Self {
        let SetAside {
            data,
            reason,
            receipt,
            ..
        } = set_aside;
        Self {
            processor,
            records: data.records(),
            data,
            reason,
            receipt,
            is_awaited,
        }
    }

    pub fn settle(self, kept: bool) {
        self.receipt.set_aside(self.records, kept, self.reason);
    }
}

struct Queued {
    aside: Aside,
    memory: Reservation,
    /// Holds up the next snapshot, after which nothing could bring these records back.
    checkpoint: Option<Receipt>,
}

/// A processor that has set records aside.
struct Owner {
    id: ComponentId,
    counters: Counters,
    kept: KeptLetters,
    first_reason: String,
}

/// The writer of one pipeline.
pub(super) struct Asides {
    budget: Budget,
    queue: mpsc::UnboundedSender<Queued>,
    writer: JoinHandle<Vec<Section>>,
}

impl Asides {
    pub fn start(pipeline: &ComponentId, shared: &Shared) -> Self {
        let (queue, queued) = mpsc::unbounded_channel();
        let writer = tokio::spawn(write_all(pipeline.clone(), queued, shared.clone()));
        Self {
            budget: shared.budget.clone(),
            queue,
            writer,
        }
    }

    pub fn keep(&self, aside: Aside, checkpoint: Option<Receipt>) {
        let memory = self.budget.overdraw(aside.data.heap_bytes());
        // With the writer gone the receipts are dropped, and so fail.
        let _ = self.queue.send(Queued {
            aside,
            memory,
            checkpoint,
        });
    }

    pub async fn finish(self) -> Vec<Section> {
        drop(self.queue);
        self.writer.await.unwrap_or_default()
    }
}

async fn write_all(
    pipeline: ComponentId,
    mut queue: mpsc::UnboundedReceiver<Queued>,
    shared: Shared,
) -> Vec<Section> {
    let mut owners: BTreeMap<ComponentId, Owner> = BTreeMap::new();
    while let Some(first) = queue.recv().await {
        if !first.aside.is_awaited {
            tokio::select! {
                () = tokio::time::sleep(GATHERING) => {}
                () = shared.budget.pressure() => {}
                () = shared.stop.cancelled() => {}
            }
        }
        let mut groups: BTreeMap<(ComponentId, Signal), Vec<Queued>> = BTreeMap::new();
        for queued in std::iter::once(first).chain(std::iter::from_fn(|| queue.try_recv().ok())) {
            let key = (queued.aside.processor.clone(), queued.aside.data.signal());
            groups.entry(key).or_default().push(queued);
        }
        for ((processor, signal), group) in groups {
            let owner = owners.entry(processor).or_insert_with_key(|id| Owner {
                id: id.clone(),
                counters: Counters::new(&shared.status, "processor", id),
                kept: KeptLetters::default(),
                first_reason: group[0].aside.reason.clone(),
            });
            write(owner, signal, group, &shared).await;
        }
    }
    owners
        .values()
        .map(|owner| section(owner, &pipeline, &shared))
        .collect()
}

async fn write(owner: &mut Owner, signal: Signal, mut group: Vec<Queued>, shared: &Shared) {
    let processor = &owner.id;
    let mut data = Data::empty(signal);
    let mut reasons = Reasons::new();
    for Queued { aside, .. } in &mut group {
        let reason = Arc::<str>::from(aside.reason.as_str());
        let numbers = reasons.len()..reasons.len() + aside.records;
        reasons.extend(numbers.map(|number| (number, reason.clone())));
        data.append(std::mem::replace(&mut aside.data, Data::empty(signal)));
    }
    let records = reasons.len();
    owner
        .counters
        .add_with(&SET_ASIDE, records, &group[0].aside.reason);
    let payload = Batch::new(data, shared.budget.overdraw(0), Receipt::new().0).payload();
    let written = match &shared.dead_letters {
        Some(letters) => {
            letters
                .keep(&folder_name(processor), payload, None, reasons)
                .await
        }
        None => Err("there is no state directory for dead letters".into()),
    };
    match &written {
        Ok(time) => owner.kept.add(signal, records, *time, false),
        Err(cause) => {
            tracing::error!(%processor, "{cause}");
            owner.counters.add_of(&NOT_KEPT, signal, records);
        }
    }
    for Queued {
        aside,
        memory,
        checkpoint,
    } in group
    {
        aside.settle(written.is_ok());
        checkpoint.into_iter().for_each(Receipt::delivered);
        drop(memory);
    }
}

fn folder_name(processor: &ComponentId) -> String {
    format!("processor-{processor}")
}

fn section(owner: &Owner, pipeline: &ComponentId, shared: &Shared) -> Section {
    let headline = format!(
        "set records aside in the pipeline {pipeline}, the first because: {}",
        owner.first_reason
    );
    let mut section = Section::new(&owner.id, headline);
    owner.counters.add_to(&mut section);
    if let Some(letters) = &shared.dead_letters {
        section.details.extend(
            owner
                .kept
                .lines(&letters.folder_of(&folder_name(&owner.id))),
        );
    }
    section
}
