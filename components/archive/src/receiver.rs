//! The receiver's life: checking its place in the graph, opening the archive and the checkpoint,
//! and running.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::{ComponentId, InvalidValue, Settings};
use freshet_runtime::{Context, InMemory, Outlet, Reach, Receiver, Replay, Section, StartError};

use crate::config::Selection;
use crate::opened::{Archive, Checkpoint};
use crate::progress::{Pipelines, Unit};
use crate::replay::Replayer;
use crate::shard::Shard;
use crate::store::Source;

/// How long a writer's batches and retries usually hold a record.
const USUAL_UPLOAD_DELAY: Duration = Duration::from_mins(5);

pub(crate) struct ArchiveReceiver {
    pub source: Box<dyn Source>,
    pub selection: Arc<Selection>,
    opened: Option<(Archive, Vec<Unit>, Replay)>,
}

impl ArchiveReceiver {
    pub fn new(source: Box<dyn Source>, selection: Selection) -> Self {
        Self {
            source,
            selection: Arc::new(selection),
            opened: None,
        }
    }
}

#[async_trait]
impl Receiver for ArchiveReceiver {
    fn is_replay(&self) -> bool {
        true
    }

    fn storage(&self) -> Option<&ComponentId> {
        self.selection.storage.as_ref()
    }

    fn link(&mut self, extensions: &BTreeMap<ComponentId, Settings>) -> Result<(), InvalidValue> {
        Arc::make_mut(&mut self.selection).formats.link(extensions)
    }

    fn check(&self, outlet: &Outlet) -> Result<(), InvalidValue> {
        self.selection.check_condition(outlet.signals())?;
        match outlet.stateful_processor() {
            Some(processor) if self.selection.shard != Shard::WHOLE => Err(format!(
                "shard cannot be used with {processor}: it needs every record of a series, in \
                 order, and a shard sees only some"
            )
            .into()),
            Some(processor) if self.selection.delete_on_read => Err(format!(
                "delete_on_read cannot be used with {processor}, whose output does not replace \
                 its input"
            )
            .into()),
            Some(processor) if self.selection.storage.is_some() && outlet.shares_state() => {
                Err(format!(
                    "{processor} keeps its state with this replay's progress, so its pipeline \
                     takes no other receiver"
                )
                .into())
            }
            _ => Ok(()),
        }
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, StartError> {
        let selection = &self.selection;
        let control = context.replay_control();
        let signals = context.outlet.signals();
        let obstacle = signals.iter().find_map(|signal| control.obstacle(*signal));
        let is_blind = obstacle.is_some() && !selection.allow_duplicates;
        if let Some(repetition) = control.repetition.filter(|_| is_blind) {
            return Err(repetition.into());
        }
        // A replay that compares goes over its range again after an unclear insert.
        let meets_objects_twice =
            selection.max_empty_polls > 0 || (obstacle.is_none() && !control.verifies);
        let storage = context
            .storage
            .clone()
            .unwrap_or_else(|| Arc::new(InMemory::new(meets_objects_twice)));
        let receiver = &*context.id.to_string();
        let pipelines = signals
            .iter()
            .map(|signal| (*signal, Pipelines::of(control, *signal)));
        let pipelines: Vec<_> = pipelines.collect();
        let checkpoint = Checkpoint {
            storage,
            receiver,
            restart: control.restart.then_some(&pipelines),
        };
        let (archive, pending) = Archive::open(
            &*self.source,
            selection.clone(),
            context.outlet.signals(),
            checkpoint,
        )
        .await?;
        let checked = archive.journal.check_processors(
            &pipelines,
            &pending,
            selection.allow_changed_processors,
        );
        checked.await.map_err(|error| error.to_string())?;
        let source = &archive.name;

        tracing::info!(
            receiver,
            "replaying {source} from {}",
            selection.describe_range()
        );
        for line in archive.found.iter().flat_map(|found| found.lines()) {
            tracing::info!(receiver, "found {line}");
        }
        if !pending.is_empty() {
            tracing::info!(
                receiver,
                "resuming; units left pending, which are sent first: {}",
                pending.len()
            );
        }
        if selection.layout.depth() == 0 {
            tracing::warn!(
                receiver,
                "keys have no time, as s3_partition_format is empty: every object is read"
            );
        }
        if selection.delete_on_read {
            tracing::warn!(
                receiver,
                "delete_on_read: what is delivered is deleted, in every folder below {source}"
            );
        }

        let mut replay = Replay::new(selection.range.clone());
        replay.by_record_time = selection.by_record_time.is_some();
        replay.deletes_source = selection.delete_on_read;
        replay.resumable = context.storage.is_some();
        replay.source = archive.swept();
        replay.resuming = archive.journal.first_unit > 0;
        replay.is_blind = is_blind;
        replay.match_columns.clone_from(&selection.match_columns);
        replay.sharded = selection.shard != Shard::WHOLE;
        replay.disorder = selection
            .layout
            .partition_length()
            .filter(|_| {
                archive
                    .found
                    .as_ref()
                    .is_none_or(|found| found.has_only_partitions())
            })
            .map(|length| length + USUAL_UPLOAD_DELAY);
        replay.note_reach(Reach::Partial);
        self.opened = Some((archive, pending, replay.clone()));
        Ok(Some(replay))
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Some((archive, pending, replay)) = self.opened else {
            return Section::new(&context.id, "was not started");
        };
        let mut section = Replayer::run(archive, pending, context, replay.clone()).await;
        let doubt = "the database already had rows in this range: any that are also in the \
                     archive are now there twice";
        if replay.has_met_rows() {
            section.add_problem(doubt.to_owned());
        }
        section
    }
}
