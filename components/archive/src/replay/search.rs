//! Passing over wider and wider margins around the range, until they cover what the records have
//! shown.

use std::sync::Arc;

use jiff::SignedDuration;

use super::dispatch::Dispatcher;
use super::pass::{Scope, pass};
use super::passed::Passed;
use super::{Poll, Replayer};
use crate::allowance::{Skew, USUAL};
use crate::halt::Halt;
use crate::progress::Unit;
use crate::time::describe_range;

/// Partitions that are closer than this are listed in one go.
const LISTED_TOGETHER: SignedDuration = SignedDuration::from_hours(1);

/// Reads what is new. The members of the units that are `held` are left alone.
pub(super) async fn search(
    replay: &Arc<Replayer>,
    dispatcher: &mut Dispatcher,
    held: &[Unit],
) -> Result<Poll, Halt> {
    let selection = &replay.archive.selection;
    // The partitions of the range may be empty, and then show nothing of where its records are.
    if let Some(found) = &replay.archive.found
        && selection.by_record_time.is_some()
        && !USUAL.covers(found.skew)
    {
        replay.tally().add_skew(found.skew);
    }
    let mut margins = replay.tally().margins;
    let passed = replay.tally().begin_pass();
    let mut scope = Scope {
        partitions: margins.around(&selection.range),
        covered: None,
        only: None,
        passed,
    };
    let mut outcome = Poll::Empty;
    loop {
        let (poll, passed) = pass(replay, dispatcher, held, scope).await?;
        match poll {
            Poll::Empty => {}
            Poll::FoundNew => outcome = Poll::FoundNew,
            Poll::LimitReached | Poll::Failed(_) => return Ok(poll),
        }
        let seen = replay.tally().skew;
        let wider = selection.allowance.widened(margins, seen);
        if wider == margins {
            match read_far_objects(replay, dispatcher, held, margins, passed).await? {
                Poll::Empty => {}
                Poll::FoundNew => outcome = Poll::FoundNew,
                ended => return Ok(ended),
            }
            return Ok(match has_unsearched(replay, margins, seen).await {
                Ok(found) => {
                    replay.tally().has_unsearched = found;
                    outcome
                }
                Err(cause) => Poll::Failed(cause.into()),
            });
        }
        let partitions = wider.around(&selection.range);
        tracing::info!(
            receiver = %replay.context.id,
            "some records are filed far from their own time, so the uploads of {} are searched",
            describe_range(&partitions)
        );
        scope = Scope {
            partitions,
            covered: Some(margins.around(&selection.range)),
            only: None,
            passed,
        };
        margins = wider;
        replay.tally().margins = wider;
    }
}

/// Reads the objects beyond the `margins` in which the index has seen records of the range.
async fn read_far_objects(
    replay: &Arc<Replayer>,
    dispatcher: &mut Dispatcher,
    held: &[Unit],
    margins: Skew,
    mut passed: Passed,
) -> Result<Poll, Halt> {
    let searched = margins.around(&replay.archive.selection.range);
    let far = replay.archive.index.beyond(&searched);
    let mut outcome = Poll::Empty;
    for near in far.chunk_by(|(earlier, _), (later, _)| {
        earlier.start.duration_until(later.start) <= LISTED_TOGETHER
    }) {
        let end = near.iter().map(|(partition, _)| partition.end).max();
        let scope = Scope {
            partitions: near[0].0.start..end.unwrap_or(near[0].0.end),
            covered: Some(searched.clone()),
            only: Some(near.iter().map(|(_, key)| key.clone()).collect()),
            passed,
        };
        let poll;
        (poll, passed) = pass(replay, dispatcher, held, scope).await?;
        match poll {
            Poll::Empty => {}
            Poll::FoundNew => outcome = Poll::FoundNew,
            Poll::LimitReached | Poll::Failed(_) => return Ok(poll),
        }
    }
    Ok(outcome)
}

/// Whether records of the range could lie in objects beyond the `margins`, given the skew that was
/// `seen`.
async fn has_unsearched(replay: &Replayer, margins: Skew, seen: Skew) -> Result<bool, Halt> {
    let archive = &replay.archive;
    if archive.selection.by_record_time.is_none() {
        return Ok(false);
    }
    // The objects that far away are other shards', and so may be records of their spans.
    if archive.selection.is_span {
        return Ok(!margins.covers(seen));
    }
    let searched = margins.around(&archive.selection.range);
    let needed = seen.around(&archive.selection.range);
    Ok(archive
        .has_unread(needed.start..searched.start, &searched)
        .await?
        || archive
            .has_unread(searched.end..needed.end, &searched)
            .await?)
}
