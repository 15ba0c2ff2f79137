//! A running replay: polls, each of which resends what is pending and then passes once over the range.

mod dispatch;
mod meters;
mod pass;
mod pieces;
mod reading;
mod resend;
mod tally;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use freshet_config::GoDuration;
use freshet_model::Signal;
use freshet_runtime::{Context, Section};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::dispatch::Dispatcher;
use self::tally::Tally;
use crate::config::Selection;
use crate::progress::{Journal, Unit};
use crate::receiver::Opened;
use crate::store::{ObjectStore, Query};

const MOST_FAILED_POLLS: u32 = 5;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// Shorter than the runtime's deadline for draining. What is not deleted by then is, in the next run.
const DELETING_AFTER_A_STOP: Duration = Duration::from_secs(15);

pub(crate) struct Replayer {
    store: Arc<dyn ObjectStore>,
    prefixes: Vec<String>,
    journal: Journal,
    selection: Arc<Selection>,
    context: Context,
    signals: Vec<Signal>,
    /// Units are finished only together with the snapshots of stateful processors.
    keeps_state: bool,
    tally: Mutex<Tally>,
    /// No new work is begun, after a stop or a failure.
    halted: CancellationToken,
    deleting_overdue: CancellationToken,
    /// Downloads and deletes at once.
    requests: Arc<Semaphore>,
    deletions: TaskTracker,
    /// Each receiver of this channel stands for work that will free memory without needing any.
    busy: watch::Sender<()>,
}

/// What a poll came to.
enum Poll {
    FoundNew,
    Empty,
    /// The archive could not be reached, so nothing is known about what is left.
    Failed(String),
}

impl Replayer {
    pub async fn run(opened: Opened, selection: Arc<Selection>, context: Context) -> Section {
        let Opened { store, prefixes, journal, pending } = opened;
        let replay = Arc::new(Self {
            store,
            prefixes,
            journal,
            signals: context.outlet.signals(),
            keeps_state: context.storage.is_some() && context.outlet.stateful_processor().is_some(),
            tally: Mutex::new(Tally::new(&context)),
            halted: context.stop.child_token(),
            deleting_overdue: CancellationToken::new(),
            requests: Arc::new(Semaphore::new(selection.concurrency)),
            deletions: TaskTracker::new(),
            busy: watch::Sender::new(()),
            selection,
            context,
        });
        let _watcher = AbortOnDropHandle::new(tokio::spawn(replay.clone().watch()));
        if let Err(cause) = replay.poll_until_done(pending).await {
            replay.halt(cause);
        }
        let found_nothing = replay.tally().found_nothing();
        let explanation = if found_nothing { Some(replay.explain_nothing().await) } else { None };
        let mut section = replay.tally().section(&replay.context);
        section.details.extend(explanation.into_iter().flatten());
        section
    }

    async fn poll_until_done(self: &Arc<Self>, mut pending: Vec<Unit>) -> Result<(), String> {
        if self.keeps_state {
            self.context.outlet.restore(self.journal.snapshots().await.map_err(|error| error.0)?).await?;
        }
        let (allowed, interval) = (self.selection.max_empty_polls, self.selection.poll_interval);
        let mut dispatcher = Dispatcher::new(self.clone());
        let (mut empty, mut failed) = (0, 0);
        loop {
            let poll = self.halted.run_until_cancelled(self.poll(&mut dispatcher, &mut pending)).await;
            dispatcher.drain(false).await;
            let waiting_for = match poll.ok_or("interrupted before the end of the range")?? {
                Poll::Failed(cause) if allowed == 0 || failed + 1 == MOST_FAILED_POLLS => return Err(cause),
                Poll::Failed(cause) => {
                    failed += 1;
                    tracing::warn!(receiver = %self.context.id, "{cause}");
                    "the archive to answer again".to_owned()
                }
                poll => {
                    (empty, failed) = (if matches!(poll, Poll::Empty) { empty + 1 } else { 0 }, 0);
                    if empty >= allowed {
                        dispatcher.drain(true).await;
                        return Ok(());
                    }
                    let total = GoDuration(interval.saturating_mul(allowed - empty));
                    format!(
                        "late objects; if none come, the replay ends in {total} (max_empty_polls: 0 ends it at once)"
                    )
                }
            };
            if !self.halted.is_cancelled() {
                tracing::info!(receiver = %self.context.id, "waiting {} for {waiting_for}", GoDuration(interval));
            }
            if self.halted.run_until_cancelled(tokio::time::sleep(interval)).await.is_none() {
                return if failed > 0 {
                    Err("interrupted while the archive could not be reached".to_owned())
                } else {
                    Ok(())
                };
            }
        }
    }

    /// Safe to cancel at any point: a unit that was sealed and not sent stays pending.
    async fn poll(
        self: &Arc<Self>,
        dispatcher: &mut Dispatcher,
        pending: &mut Vec<Unit>,
    ) -> Result<Poll, String> {
        *pending = resend::resend(self, dispatcher, std::mem::take(pending)).await?;
        // The pass reads each object's standing once, so nothing may still be on its way to being finished.
        dispatcher.drain(false).await;
        pass::pass(self, dispatcher, pending).await
    }

    async fn watch(self: Arc<Self>) {
        let mut reported = String::new();
        while self.context.stop.run_until_cancelled(tokio::time::sleep(PROGRESS_INTERVAL)).await.is_some() {
            let headline = self.tally().headline();
            if headline != reported {
                tracing::info!(receiver = %self.context.id, "so far: {headline}");
                reported = headline;
            }
        }
        tokio::time::sleep(DELETING_AFTER_A_STOP).await;
        self.deleting_overdue.cancel();
    }

    /// Ends the replay, resumably. The first cause is the one reported.
    fn halt(&self, cause: String) {
        self.tally().stopped_by.get_or_insert(cause);
        self.halted.cancel();
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn explain_nothing(&self) -> Vec<String> {
        let (address, layout) = (self.store.address(), &self.selection.layout);
        let prefix = self.prefixes.first().cloned().unwrap_or_default();
        let searched = format!(
            "nothing matched: searched {address}{prefix} from {}, for the partition format {}",
            self.selection.describe_range(),
            layout.describe(),
        );
        tracing::warn!(receiver = %self.context.id, "{searched}");
        for folder in self.prefixes.iter().cloned().chain((!prefix.is_empty()).then(String::new)) {
            let query = Query { folder, recursive: true, after: None, continuation: None, page_size: 20 };
            let page = self.halted.run_until_cancelled(self.store.list(&query)).await.and_then(Result::ok);
            let mut keys = page.into_iter().flat_map(|page| page.objects).map(|object| object.key);
            let Some(key) = keys.find(|key| !crate::layout::is_clutter(key)) else { continue };
            let verdict = match layout.find(&key, |place| place.depth >= layout.least_depth()) {
                _ if query.folder.is_empty() && !prefix.is_empty() => "is not under s3_prefix".to_owned(),
                Some(place) if !self.selection.wants_name(place.name(&key)) => {
                    "has a name that does not fit file_prefix".to_owned()
                }
                Some(place) if self.selection.only.is_some() && place.root > query.folder.len() + 1 => {
                    "is in a folder below s3_prefix, and only awss3rehydration searches those".to_owned()
                }
                Some(place) => format!("is in the partition of {}", place.period.start),
                None => "does not follow s3_partition_format".to_owned(),
            };
            return vec![searched, format!("a key that was seen, {key:?}, {verdict}")];
        }
        vec![searched, "no key at all was seen there".to_owned()]
    }
}
