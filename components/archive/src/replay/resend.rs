//! Sending again, under their old tokens, the units that an earlier run left pending.

use std::collections::HashSet;
use std::sync::Arc;

use freshet_model::Token;
use tokio_util::task::AbortOnDropHandle;

use super::Replayer;
use super::dispatch::{Dispatcher, UnitData};
use super::reload::Reloader;
use crate::halt::Halt;
use crate::progress::{Member, Unit, object_id};
use crate::read_error::ReadError;
use crate::store::StoreError;

/// Returns the units that must stay pending for now.
pub(super) async fn resend(
    replay: &Arc<Replayer>,
    dispatcher: &mut Dispatcher,
    pending: Vec<Unit>,
) -> Result<Vec<Unit>, Halt> {
    let mut held = Vec::new();
    let mut units = Vec::new();
    for unit in pending {
        if !replay.archive.signals.contains(&unit.signal) {
            held.push(unit);
        } else if replay.archive.selection.is_span && unit.version == 1 {
            // Its objects were chosen by key, and so hold records of other shards' spans.
            replay.archive.journal.abandon(&unit).await?;
        } else {
            units.push(unit);
        }
    }
    let (reloader, asking) = Reloader::start(replay, &units);
    let _asking = AbortOnDropHandle::new(tokio::spawn(asking));
    held.extend(send_again(replay, dispatcher, units, reloader).await?);
    Ok(held)
}

async fn send_again(
    replay: &Replayer,
    dispatcher: &mut Dispatcher,
    units: Vec<Unit>,
    mut reloader: Reloader,
) -> Result<Vec<Unit>, Halt> {
    let mut held = Vec::new();
    let mut counted = HashSet::new();
    // After a member has left, a stateful processor makes other rows of every later unit too.
    let mut departures = None;
    for mut unit in units {
        let may_be_stored = !std::mem::take(&mut unit.is_unsent);
        let Some((members, mut unit_data)) = reload(replay, &unit, &mut reloader).await? else {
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
        for member in members
            .iter()
            .filter(|member| counted.insert(object_id(&member.object)))
        {
            replay.tally().add_read(&member.object);
        }
        let fingerprint = replay.context.replay_control().fingerprint(unit.signal);
        let relies_on_tokens = may_be_stored && !replay.comparing.is_decisive(unit.signal);
        if relies_on_tokens && unit.fingerprint != fingerprint.as_bytes() {
            replay
                .tally()
                .add_doubt(&replay.context.id, unit.signal, unit_data.content.records());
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
            replay.tally().resent += unit_data.content.records() as u64;
        } else {
            replay.tally().finished_first += unit_data.content.records() as u64;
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
    replay: &Replayer,
    unit: &Unit,
    reloader: &mut Reloader,
) -> Result<Option<(Vec<Member>, UnitData)>, Halt> {
    let mut members = Vec::new();
    let mut unit_data = UnitData::new(unit.signal, &replay.context.budget);
    let mut readable = true;
    for member in &unit.members {
        match reloader.next_member().await? {
            Ok(pieces) => {
                pieces.into_iter().for_each(|piece| unit_data.load(piece));
                members.push(member.clone());
            }
            Err(ReadError::Store(StoreError::Changed(_))) => {
                let key = &member.object.key;
                tracing::warn!(receiver = %replay.context.id, "{key:?} was overwritten while pending, and is new data");
            }
            Err(error) => {
                readable &= matches!(error, ReadError::Store(StoreError::Missing));
                replay.tally().add_unread(&member.object, &error);
            }
        }
    }
    Ok(readable.then_some((members, unit_data)))
}
