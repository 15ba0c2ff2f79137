//! Sending again, under their old tokens, the units that an earlier run left pending.

use std::sync::Arc;

use freshet_model::Token;

use super::Replayer;
use super::dispatch::{Dispatcher, UnitData};
use super::read_error::ReadError;
use super::reading::{self, Mode, Wanted};
use crate::halt::Halt;
use crate::period::Period;
use crate::progress::{Member, ObjectProgress, Unit, object_id};
use crate::store::StoreError;

/// Returns the units that must stay pending for now.
pub(super) async fn resend(
    replay: &Arc<Replayer>,
    dispatcher: &mut Dispatcher,
    pending: Vec<Unit>,
) -> Result<Vec<Unit>, Halt> {
    let mut held = Vec::new();
    // After a member has left, a stateful processor makes other rows of every later unit too.
    let mut departures = None;
    for mut unit in pending {
        if !replay.archive.signals.contains(&unit.signal) {
            held.push(unit);
            continue;
        }
        // Its objects were chosen by key, and so hold records of other shards' spans.
        if replay.archive.selection.is_span && unit.version == 1 {
            replay.archive.journal.abandon(&unit).await?;
            continue;
        }
        let may_be_stored = !std::mem::take(&mut unit.is_unsent);
        let Some((members, mut unit_data)) = reload(replay, &unit).await? else {
            if replay.keeps_state {
                return Err(
                    "an object that is partly sent cannot be read, and a stateful processor needs \
                     it first"
                        .into(),
                );
            }
            replay.tally().held_units.insert(unit.id);
            held.push(unit);
            continue;
        };
        replay.tally().held_units.remove(&unit.id);
        let fingerprint = replay.context.replay_control().fingerprint(unit.signal);
        let relies_on_tokens = may_be_stored && !replay.comparing.is_decisive(unit.signal);
        if relies_on_tokens && unit.fingerprint != fingerprint.as_bytes() {
            replay
                .tally()
                .add_doubt(&replay.context.id, unit.signal, unit_data.data.records());
            unit_data.in_doubt = true;
        }
        let has_lost_members = members.len() != unit.members.len();
        if has_lost_members {
            departures = Some(Token::fresh()).filter(|_| replay.keeps_state);
            unit.members = members;
        }
        if has_lost_members || !may_be_stored {
            replay.archive.journal.reseal(&unit).await?;
        }
        if relies_on_tokens {
            replay.tally().resent += unit_data.data.records() as u64;
        }
        let mut origin = replay.archive.journal.origin(&unit);
        origin.resent = may_be_stored;
        if let Some(departures) = departures {
            origin = origin.through(departures.as_bytes());
        }
        dispatcher.send(origin, unit, unit_data).await;
    }
    Ok(held)
}

/// The members that are still as they were and their records, or `None` if one cannot be read for
/// now.
async fn reload(
    replay: &Arc<Replayer>,
    unit: &Unit,
) -> Result<Option<(Vec<Member>, UnitData)>, Halt> {
    let (downloader, mut reads) = reading::start(replay, Mode::Exact);
    let ask = async move {
        for Member {
            object,
            range,
            times,
            stamp,
            ..
        } in &unit.members
        {
            let object = object.clone();
            let progress = ObjectProgress::lacking(unit.signal, range, times);
            // The member says all that its partition would.
            downloader
                .push(Wanted {
                    object,
                    progress,
                    partition: Period::ALWAYS,
                    stamp: *stamp,
                })
                .await;
        }
    };
    let collect = async move {
        let mut members = Vec::new();
        let mut unit_data = UnitData::new(unit.signal, &replay.context.budget);
        let mut readable = true;
        for member in &unit.members {
            let read = reads
                .next()
                .await?
                .ok_or("the reading of a pending unit ended early")?;
            let error = match read.pieces {
                Ok(pieces) if read.wanted.progress.totals == member.totals => {
                    pieces.into_iter().for_each(|piece| unit_data.load(piece));
                    members.push(member.clone());
                    continue;
                }
                Ok(_) => ReadError::Content(
                    "it holds other records than before, under the same version".to_owned(),
                ),
                Err(error) => error,
            };
            match error {
                ReadError::Store(StoreError::Changed(_)) => {
                    let key = &member.object.key;
                    tracing::warn!(receiver = %replay.context.id, "{key:?} was overwritten while pending, and is new data");
                }
                error => {
                    readable &= matches!(error, ReadError::Store(StoreError::Missing));
                    replay.tally().add_unread(&member.object, &error);
                }
            }
        }
        if readable {
            let mut counted = std::collections::HashSet::new();
            let objects = members
                .iter()
                .map(|member| &member.object)
                .filter(|object| counted.insert(object_id(object)));
            objects.for_each(|object| replay.tally().add_read(object));
        }
        Ok(readable.then_some((members, unit_data)))
    };
    tokio::join!(ask, collect).1
}
