//! What a replay would do, found without writing or deleting anything.

mod sample;
mod text;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::{ComponentId, ConfigError, Settings};
use freshet_model::Signal;
use freshet_runtime::Storage;
use serde::Serialize;

use self::sample::{Estimate, Sample};
use self::timeline::{Bucket, Gap, Timeline};
use crate::layout::named_signal;
use crate::opened::{Archive, Checkpoint, Lot};
use crate::receiver::ArchiveReceiver;
use crate::shard::Shard;

const MOST_COLD_KEYS: usize = 20;

/// Plans the replay of one receiver.
pub struct Planner {
    id: ComponentId,
    receiver: ArchiveReceiver,
}

/// What is in the range of a replay, and what is left to do. Scripts rely on its serialised names.
#[derive(Debug, Default, Serialize)]
pub struct Plan {
    receiver: String,
    source: String,
    from: String,
    /// Excluded.
    until: String,
    #[serde(skip)]
    range: String,
    /// With `by_record_time`, the end of the partitions that are read at first.
    partitions_until: Option<String>,
    shard: Option<String>,
    /// The objects of this shard and of the chosen signals.
    total: Amount,
    to_read: Amount,
    already_done: Amount,
    /// Those to read that must be restored first.
    cold: Amount,
    cold_keys: Vec<String>,
    other_signals: Amount,
    other_shards: Amount,
    /// Keys that fit no layout and look like telemetry of the range.
    objects_in_other_layouts: u64,
    /// The rest of the keys that fit no layout.
    other_keys: u64,
    /// By the signal in the objects' names, or `unnamed`.
    signals: BTreeMap<&'static str, Share>,
    bucket_seconds: i64,
    histogram: Vec<Bucket>,
    /// The longest, first.
    gaps: Vec<Gap>,
    gap_count: usize,
    estimate: Estimate,
    notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
struct Amount {
    objects: u64,
    bytes: u64,
}

#[derive(Debug, Default, Serialize)]
struct Share {
    #[serde(flatten)]
    total: Amount,
    to_read: Amount,
    /// In the objects to read. `None` if none of the sample could be read.
    estimated_records: Option<u64>,
}

impl Amount {
    fn one(bytes: u64) -> Self {
        Self { objects: 1, bytes }
    }
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
    }
}

impl Planner {
    /// `None` for a receiver that reads no archive.
    pub fn new(id: &ComponentId, settings: &Settings) -> Result<Option<Self>, ConfigError> {
        Ok(crate::receiver(id.kind(), settings.clone())?.map(|receiver| Self { id: id.clone(), receiver }))
    }

    /// The extension that keeps its progress.
    pub fn storage(&self) -> Option<&ComponentId> {
        self.receiver.selection.storage.as_ref()
    }

    /// Lists the range and reads a sample of it. `progress` is only read.
    pub async fn plan(self, signals: Vec<Signal>, progress: Arc<dyn Storage>) -> Result<Plan, String> {
        let (receiver, selection) = (self.id.to_string(), self.receiver.selection);
        let checkpoint = Checkpoint { storage: progress, receiver: &receiver, restart: false };
        let (archive, _) =
            Archive::open(&*self.receiver.source, selection.clone(), signals, checkpoint).await?;
        let mut plan = Plan {
            receiver,
            source: archive.name.clone(),
            from: selection.range.start.to_string(),
            until: selection.range.end.to_string(),
            range: selection.describe_range(),
            partitions_until: selection
                .by_record_time
                .as_ref()
                .map(|_| selection.first_partitions().end.to_string()),
            shard: (selection.shard != Shard::WHOLE).then(|| selection.shard.to_string()),
            ..Plan::default()
        };
        let (mut timeline, mut samples) = (Timeline::default(), BTreeMap::<_, Sample>::new());
        let surveyed = archive.survey(|listed, lot| {
            let (object, amount) = (&listed.object, Amount::one(listed.object.size));
            match lot {
                Lot::OtherShard => return plan.other_shards += amount,
                Lot::OtherSignal => return plan.other_signals += amount,
                Lot::Read | Lot::AlreadyDone => {}
            }
            let name = named_signal(&object.key).map_or("unnamed", Signal::name);
            let share = plan.signals.entry(name).or_default();
            plan.total += amount;
            share.total += amount;
            timeline.add(listed.period, amount, lot == Lot::AlreadyDone);
            if lot == Lot::AlreadyDone {
                return plan.already_done += amount;
            }
            plan.to_read += amount;
            share.to_read += amount;
            if object.is_cold {
                plan.cold += amount;
                plan.cold_keys.extend((plan.cold_keys.len() < MOST_COLD_KEYS).then(|| object.key.clone()));
            } else {
                samples.entry(name).or_default().offer(listed);
            }
        });
        let strays = surveyed.await?;
        plan.objects_in_other_layouts = strays.suspects;
        plan.other_keys = strays.others;
        plan.notes.extend(strays.lines(selection.ignore_other_layouts));

        (plan.bucket_seconds, plan.histogram) = timeline.histogram();
        (plan.gap_count, plan.gaps) = timeline.gaps();
        if plan.total.objects + plan.other_signals.objects + plan.other_shards.objects == 0 {
            plan.notes.extend(archive.explain_nothing().await.lines);
        }
        sample::estimate(Arc::new(archive), samples, &mut plan).await;
        Ok(plan)
    }
}
