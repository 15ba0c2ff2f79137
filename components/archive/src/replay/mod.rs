//! A running replay: polls, each of which resends what is pending and then passes once over the
//! range.

mod audit;
mod comparing;
mod dispatch;
mod meters;
mod pace;
mod pass;
mod passed;
mod reading;
mod reload;
mod replayer;
mod resend;
mod search;
mod settling;
mod streaming;
mod tally;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshet_config::GoDuration;
use freshet_runtime::{Context, Reach, Replay, Section};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::comparing::Comparing;
use self::dispatch::Dispatcher;
use self::replayer::Poll;
pub(crate) use self::replayer::Replayer;
use self::tally::Tally;
use crate::halt::Halt;
use crate::opened::{Archive, Disposition};
use crate::progress::Unit;

const MOST_FAILED_POLLS: u32 = 5;
/// Each can mean reading all of the range again.
const MOST_UNCLEAR_POLLS: u32 = 100;
/// A replay that ends sooner is not listed a second time.
const MEASURING_DELAY: Duration = Duration::from_millis(500);
/// Shorter than the runtime's deadline for draining. What is not deleted by then is, in the next
/// run.
const DELETING_AFTER_A_STOP: Duration = Duration::from_secs(15);
const WRONG_ZONE: &str = "the wrong hours may have been read: keys were taken to be in this \
                          host's zone, and the records' times point to UTC; set \
                          s3_partition_timezone to the writer's zone";

impl Replayer {
    pub async fn run(
        mut archive: Archive,
        pending: Vec<Unit>,
        context: Context,
        described: Replay,
    ) -> Section {
        let (comparing, refusal) = match Self::prepare(&mut archive, &context).await {
            Ok(comparing) => (comparing, None),
            Err(cause) => (Comparing::default(), Some(cause)),
        };
        if archive.selection.range.is_empty() {
            return Section::new(
                &context.id,
                "the range has too few minutes to give this shard one",
            );
        }
        let replay = Arc::new(Self {
            forms: Arc::new(
                archive
                    .signals
                    .iter()
                    .map(|signal| (*signal, context.outlet.form(*signal)))
                    .collect(),
            ),
            comparing,
            unclear: Mutex::default(),
            keeps_state: context.storage.is_some() && context.outlet.stateful_processor().is_some(),
            tally: Mutex::new(Tally::new(&context, &archive.selection)),
            halted: context.stop.child_token(),
            deleting_overdue: CancellationToken::new(),
            requests: Arc::new(Semaphore::new(archive.selection.concurrency)),
            deletions: TaskTracker::new(),
            busy: watch::Sender::new(()),
            archive,
            context,
        });
        let _watcher = AbortOnDropHandle::new(tokio::spawn(replay.clone().watch()));
        let ended = match refusal {
            Some(cause) => Err(cause),
            None => replay.poll_until_done(pending, &described).await,
        };
        if let Err(cause) = ended {
            replay.halt(cause.into());
        }
        let found_nothing = replay.tally().found_nothing();
        let is_repeatable =
            replay.comparing.obstacle().is_none() || replay.tally().has_read_nothing();
        let mut section = replay.tally().section(&replay.context, is_repeatable);
        section
            .figures
            .insert("bytes_fetched", replay.archive.fetched());
        if replay
            .tally()
            .skew
            .points_to_utc(replay.archive.selection.assumed_offset)
        {
            section.add_problem(WRONG_ZONE.to_owned());
        }
        if found_nothing
            && let Some(explanation) = replay
                .halted
                .run_until_cancelled(replay.archive.explain_nothing())
                .await
        {
            tracing::warn!(receiver = %replay.context.id, "{}", explanation.lines[0]);
            section.details.extend(explanation.lines);
            // Most likely a typo, unless this replay is what has emptied it.
            section.complete &=
                !explanation.is_prefix_empty || replay.archive.selection.delete_on_read;
        }
        section
    }

    /// Finds out whether the tables decide what is sent, and draws the consequences.
    async fn prepare(archive: &mut Archive, context: &Context) -> Result<Comparing, Halt> {
        let beginning = context
            .stop
            .run_until_cancelled(Comparing::begin(archive, context));
        let comparing = beginning
            .await
            .ok_or("interrupted before anything was read")??;
        let control = context.replay_control();
        let Some(obstacle) = comparing.obstacle() else {
            Arc::make_mut(&mut archive.selection).divide_by_time();
            if archive.selection.is_span {
                let span = archive.selection.describe_range();
                tracing::info!(receiver = %context.id, "this shard has the records from {span}");
            }
            return Ok(comparing);
        };
        if control.verifies && comparing.each().count() < archive.signals.len() {
            return Err(format!("cannot tell what is stored: {obstacle}").into());
        }
        if !archive.selection.allow_duplicates {
            if let Some(repetition) = control.repetition {
                return Err(format!("{obstacle}, and {repetition}").into());
            }
            let consequence = "so this replay's progress alone decides what is left to send";
            // The config alone shows the other obstacles, so those are no surprise.
            if archive
                .signals
                .iter()
                .all(|signal| control.obstacle(*signal).is_none())
            {
                tracing::warn!(receiver = %context.id, "{obstacle}; {consequence}");
            } else {
                tracing::info!(receiver = %context.id, "{obstacle}; {consequence}");
            }
        }
        Ok(comparing)
    }

    async fn poll_until_done(
        self: &Arc<Self>,
        mut pending: Vec<Unit>,
        described: &Replay,
    ) -> Result<(), Halt> {
        if self.keeps_state {
            let snapshots = self.archive.journal.snapshots().await;
            let snapshots = snapshots.map_err(|error| error.0)?;
            self.tally().has_rejected_results = snapshots
                .iter()
                .any(|snapshot| snapshot.name == freshet_runtime::Snapshot::REJECTED_RESULTS);
            self.context.replay_control().restore(snapshots).await?;
        }
        let allowed = self.archive.selection.max_empty_polls;
        let interval = self.archive.selection.poll_interval;
        let mut dispatcher = Dispatcher::new(self.clone());
        let mut empty = 0;
        let mut failed = 0;
        let mut unclear = 0;
        let mut is_audited = false;
        loop {
            let doubt = self.halted.child_token();
            *self.unclear() = doubt.clone();
            let polling = self.poll(&mut dispatcher, &mut pending, &mut is_audited);
            let poll = doubt.run_until_cancelled(polling).await;
            dispatcher.drain(false).await;
            if doubt.is_cancelled() && !self.halted.is_cancelled() {
                unclear += 1;
                if unclear == MOST_UNCLEAR_POLLS {
                    return Err(format!("{unclear} inserts got no clear answer").into());
                }
                tracing::info!(receiver = %self.context.id, "looking for the rows of an insert that got no clear answer");
                pending = self.archive.journal.pending().await?;
                is_audited = false;
                self.tally().forget_rejections();
                continue;
            }
            let waiting_for = match poll.ok_or("interrupted before the end of the range")?? {
                Poll::Failed(cause) if allowed == 0 || failed + 1 == MOST_FAILED_POLLS => {
                    return Err(cause.into());
                }
                Poll::Failed(cause) => {
                    failed += 1;
                    tracing::warn!(receiver = %self.context.id, "{cause}");
                    "the archive to answer again".to_owned()
                }
                poll => {
                    empty = if matches!(poll, Poll::Empty) {
                        empty + 1
                    } else {
                        0
                    };
                    failed = 0;
                    if empty >= allowed || matches!(poll, Poll::LimitReached) {
                        described.note_reach(self.reach(&poll));
                        dispatcher.drain(true).await;
                        return self.count_if_verifying().await;
                    }
                    let total = GoDuration(interval.saturating_mul(allowed - empty));
                    format!(
                        "late objects; if none come, the replay ends in {total} (max_empty_polls: \
                         0 ends it at once)"
                    )
                }
            };
            if !self.halted.is_cancelled() {
                tracing::info!(receiver = %self.context.id, "waiting {} for {waiting_for}", GoDuration(interval));
            }
            if self
                .halted
                .run_until_cancelled(tokio::time::sleep(interval))
                .await
                .is_none()
            {
                return if failed > 0 {
                    Err("interrupted while the archive could not be reached".into())
                } else {
                    Ok(())
                };
            }
        }
    }

    async fn count_if_verifying(&self) -> Result<(), Halt> {
        if self.context.replay_control().verifies {
            for (_, comparers) in self.comparing.each() {
                let counting = comparers.count_range(&self.archive.selection.range);
                counting.await.map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    }

    fn reach(&self, last_poll: &Poll) -> Reach {
        if matches!(last_poll, Poll::LimitReached) {
            return Reach::Partial;
        }
        // By record time, the later objects have been read too.
        let seconds = if self.archive.selection.by_record_time.is_some() {
            0
        } else {
            self.tally().skew.late
        };
        Reach::Whole {
            upload_delay: Duration::from_secs(seconds.into()),
        }
    }

    /// Safe to cancel at any point: a unit that was sealed and not sent stays pending.
    async fn poll(
        self: &Arc<Self>,
        dispatcher: &mut Dispatcher,
        pending: &mut Vec<Unit>,
        is_audited: &mut bool,
    ) -> Result<Poll, Halt> {
        if !pending.is_empty() {
            // What is resent makes an emptied destination look filled, so that is noted first.
            pass::destinations(self).await?;
            if !*is_audited {
                audit::assume(self).await?;
            }
        }
        *pending = resend::resend(self, dispatcher, std::mem::take(pending)).await?;
        // The pass reads each object's progress once, so nothing may still be on its way to being
        // finished.
        dispatcher.drain(false).await;
        if !std::mem::replace(is_audited, true) {
            audit::audit(self).await?;
        }
        search::search(self, dispatcher, pending).await
    }

    async fn watch(self: Arc<Self>) {
        if self.context.replay_control().measure {
            self.context.stop.run_until_cancelled(self.measure()).await;
        }
        self.context.stop.cancelled().await;
        tokio::time::sleep(DELETING_AFTER_A_STOP).await;
        self.deleting_overdue.cancel();
    }

    /// Finds how much there is to read. The pass lists only a little ahead of its downloads, so it
    /// cannot tell.
    async fn measure(&self) {
        tokio::time::sleep(MEASURING_DELAY).await;
        let mut bytes = 0;
        let surveyed = self.archive.survey(|listed, disposition| {
            bytes += listed.object.size * u64::from(disposition == Disposition::Read)
        });
        // The pass meets the same fault, and reports it.
        if surveyed.await.is_ok() {
            self.tally().meters.total_bytes.set(bytes);
        }
    }
}
