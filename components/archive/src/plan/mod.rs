//! What a replay would do, found without writing or deleting anything.

mod amount;
mod report;
mod sample;
mod text;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_config::{ComponentId, ConfigError, Settings};
use freshet_model::Signal;
use freshet_runtime::{Receiver, Storage};
use futures::future::LocalBoxFuture;

use self::amount::Amount;
pub use self::report::ReplayPlan;
use self::sample::Sample;
use self::timeline::Timeline;
use crate::halt::Halt;
use crate::opened::{Archive, Checkpoint, Disposition};
use crate::receiver::ArchiveReceiver;
use crate::shard::Shard;

const MOST_COLD_KEYS: usize = 20;

/// Plans the replay of one receiver.
pub struct Planner {
    id: ComponentId,
    receiver: ArchiveReceiver,
    is_comparing: bool,
}

impl Planner {
    /// `None` for a receiver that reads no archive.
    pub fn new(
        id: &ComponentId,
        settings: &Settings,
        extensions: &BTreeMap<ComponentId, Settings>,
    ) -> Result<Option<Self>, ConfigError> {
        let Some(mut receiver) = crate::receiver(id.kind(), settings.clone())? else {
            return Ok(None);
        };
        receiver
            .link(extensions)
            .map_err(|why| settings.error("", why))?;
        Ok(Some(Self {
            id: id.clone(),
            receiver,
            is_comparing: false,
        }))
    }

    /// Plans for exporters whose tables can be read back.
    pub fn expect_comparing(&mut self) {
        self.is_comparing = !self.receiver.selection.allow_duplicates;
    }

    /// The extension that keeps its progress.
    pub fn storage(&self) -> Option<&ComponentId> {
        self.receiver.selection.storage.as_ref()
    }

    /// Lists the range and reads a sample of it. `progress` is only read.
    pub fn plan(
        self,
        signals: Vec<Signal>,
        progress: Arc<dyn Storage>,
    ) -> LocalBoxFuture<'static, Result<ReplayPlan, Halt>> {
        // Boxed, so that the caller's crate does not compile the listing again.
        Box::pin(self.list_and_sample(signals, progress))
    }

    async fn list_and_sample(
        self,
        signals: Vec<Signal>,
        progress: Arc<dyn Storage>,
    ) -> Result<ReplayPlan, Halt> {
        let receiver = self.id.to_string();
        let selection = self.receiver.selection;
        let checkpoint = Checkpoint {
            storage: progress,
            receiver: &receiver,
            restart: None,
        };
        let (mut archive, _) = Archive::open(
            &*self.receiver.source,
            selection.clone(),
            signals,
            checkpoint,
        )
        .await?;
        let shard = selection.shard;
        if self.is_comparing {
            Arc::make_mut(&mut archive.selection).divide_by_time();
        }
        let selection = archive.selection.clone();
        let mut plan = ReplayPlan {
            receiver,
            source: archive.name.clone(),
            from: selection.range.start.to_string(),
            until: selection.range.end.to_string(),
            range: selection.describe_range(),
            partitions_until: selection
                .by_record_time
                .as_ref()
                .map(|_| selection.first_partitions().end.to_string()),
            shard: (shard != Shard::WHOLE).then(|| shard.to_string()),
            found: archive
                .found
                .iter()
                .flat_map(|found| found.lines())
                .collect(),
            ..ReplayPlan::default()
        };
        let mut timeline = Timeline::default();
        let mut samples = BTreeMap::<_, Sample>::new();
        let surveyed = archive.survey(|listed, disposition| {
            let object = &listed.object;
            let amount = Amount::one(listed.object.size);
            match disposition {
                Disposition::OtherShard => return plan.other_shards += amount,
                Disposition::OtherSignal => return plan.other_signals += amount,
                Disposition::RuledOut => return plan.ruled_out += amount,
                Disposition::Read | Disposition::AlreadyDone => {}
            }
            let name = selection
                .signal_of(&object.key)
                .map_or("unnamed", Signal::name);
            let share = plan.signals.entry(name).or_default();
            plan.total += amount;
            share.total += amount;
            timeline.add(
                listed.period,
                amount,
                disposition == Disposition::AlreadyDone,
            );
            if disposition == Disposition::AlreadyDone {
                return plan.already_done += amount;
            }
            plan.to_read += amount;
            share.to_read += amount;
            if object.is_cold {
                plan.cold += amount;
                plan.cold_keys
                    .extend((plan.cold_keys.len() < MOST_COLD_KEYS).then(|| object.key.clone()));
            } else {
                samples.entry(name).or_default().offer(listed);
            }
        });
        let strays = surveyed.await?;
        plan.objects_in_other_layouts = strays.suspects;
        plan.other_keys = strays.others;
        plan.notes
            .extend(strays.lines(selection.ignore_other_layouts));

        (plan.bucket_seconds, plan.histogram) = timeline.histogram();
        (plan.gap_count, plan.gaps) = timeline.gaps();
        if let far @ [_, ..] = &archive.index.beyond(&selection.first_partitions())[..] {
            let far = crate::words::objects(far.len() as u64);
            plan.notes
                .push(format!("the index adds {far}, filed far from the range"));
        }
        let listed = [
            plan.total,
            plan.ruled_out,
            plan.other_signals,
            plan.other_shards,
        ];
        if listed.iter().all(|amount| amount.objects == 0) {
            plan.notes.extend(archive.explain_nothing().await.lines);
        }
        sample::estimate(Arc::new(archive), samples, &mut plan).await;
        Ok(plan)
    }
}
