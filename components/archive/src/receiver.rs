//! The receiver's life: checking its place in the graph, opening the archive and the checkpoint, and running.

use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::ComponentId;
use freshet_runtime::{Context, InMemory, Outlet, Receiver, Replay, Section};

use crate::config::Selection;
use crate::progress::{Journal, Unit};
use crate::replay::Replayer;
use crate::store::{ObjectStore, Query, Source, StoreError};

pub(crate) struct ArchiveReceiver {
    source: Box<dyn Source>,
    selection: Arc<Selection>,
    opened: Option<Opened>,
}

/// What a replay starts from.
pub(crate) struct Opened {
    pub store: Arc<dyn ObjectStore>,
    /// The spellings of the prefix that can be listed, each empty or with a final slash.
    pub prefixes: Vec<String>,
    pub journal: Journal,
    pub pending: Vec<Unit>,
}

impl ArchiveReceiver {
    pub fn new(source: Box<dyn Source>, selection: Selection) -> Self {
        Self { source, selection: Arc::new(selection), opened: None }
    }
}

#[async_trait]
impl Receiver for ArchiveReceiver {
    fn storage(&self) -> Option<&ComponentId> {
        self.selection.storage.as_ref()
    }

    fn check(&self, outlet: &Outlet) -> Result<(), String> {
        match outlet.stateful_processor() {
            Some(processor) if self.selection.delete_on_read => Err(format!(
                "delete_on_read cannot be used with {processor}, whose output does not replace its input"
            )),
            Some(processor) if self.selection.storage.is_some() && outlet.shares_state() => Err(format!(
                "{processor} keeps its state with this replay's progress, so its pipeline takes no other receiver"
            )),
            _ => Ok(()),
        }
    }

    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, String> {
        let selection = &self.selection;
        let store = self.source.open(selection.poll_timeout).await?;
        let folder = selection.prefix.trim_matches('/');
        let prefixes = listable_prefixes(&*store, folder).await?;

        let storage =
            context.storage.clone().unwrap_or_else(|| Arc::new(InMemory::new(selection.max_empty_polls > 0)));
        let (receiver, source) = (context.id.to_string(), format!("{}{folder}", store.address()));
        if context.restart {
            Journal::forget(&*storage, &receiver, &source).await.map_err(|error| error.0)?;
        }
        let (journal, pending) = Journal::open(storage, &receiver, &source).await.map_err(|error| error.0)?;

        tracing::info!(receiver, "replaying {source} from {}", selection.describe_range());
        if !pending.is_empty() {
            tracing::info!(receiver, "resuming; units left pending, which are sent first: {}", pending.len());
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
        replay.deletes_source = selection.delete_on_read;
        replay.resumable = context.storage.is_some();
        replay.source = Some(source.into());
        replay.resuming = journal.first_unit > 0;
        self.opened = Some(Opened { store, prefixes, journal, pending });
        Ok(Some(replay))
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let Some(opened) = self.opened else { return Section::new(&context.id, "was not started") };
        Replayer::run(opened, self.selection, context).await
    }
}

/// Some writers put a slash before the prefix, so both spellings are searched, unless one is refused.
async fn listable_prefixes(store: &dyn ObjectStore, folder: &str) -> Result<Vec<String>, String> {
    let spellings = if folder.is_empty() {
        vec![String::new()]
    } else {
        vec![format!("{folder}/"), format!("/{folder}/")]
    };
    let (mut prefixes, mut refusal) = (Vec::new(), None);
    for folder in spellings {
        let query = Query { folder, recursive: false, after: None, continuation: None, page_size: 1 };
        let cannot_list = |error| format!("cannot list {}{}: {error}", store.address(), query.folder);
        match store.list(&query).await {
            // Only a leading slash that has keys under it can stand in for a prefix that was refused.
            Ok(page) if refusal.is_some() && page.objects.is_empty() && page.folders.is_empty() => {}
            Ok(_) | Err(StoreError::Unavailable(_)) => prefixes.push(query.folder),
            Err(error @ StoreError::Unreachable(_)) => return Err(cannot_list(error)),
            Err(error) => refusal = refusal.or(Some(cannot_list(error))),
        }
    }
    refusal.filter(|_| prefixes.is_empty()).map_or(Ok(prefixes), Err)
}
