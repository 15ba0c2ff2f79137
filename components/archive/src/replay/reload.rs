//! Reading the records of pending units again. Each object is read once, for all its members.

use std::collections::HashMap;
use std::sync::Arc;

use super::Replayer;
use super::reading::{self, Read, Reads, Wanted};
use crate::halt::Halt;
use crate::pieces::{Choice, Piece, Span};
use crate::progress::{Member, ObjectId, ObjectProgress, UNKNOWN_TOTALS, Unit, object_id};
use crate::read_error::ReadError;

/// What has been read of one member.
struct Slot {
    member: Member,
    pieces: Vec<Piece>,
    /// How many records of its range have not been met.
    lacking: usize,
    end: Option<Result<(), ReadError>>,
}

pub(super) struct Reloader {
    reads: Reads,
    /// The members of all the units, in order.
    slots: Vec<Slot>,
    /// The slots of each object.
    objects: HashMap<ObjectId, Vec<usize>>,
    next: usize,
}

impl Reloader {
    /// The future asks for the objects, and must run beside the reloader.
    pub fn start(
        replay: &Arc<Replayer>,
        units: &[Unit],
    ) -> (Self, impl Future<Output = ()> + use<>) {
        let (downloader, reads) = reading::start(replay);
        let mut slots = Vec::new();
        let mut objects = HashMap::<_, Vec<usize>>::new();
        let mut spans = Vec::new();
        for unit in units {
            for member in &unit.members {
                objects
                    .entry(object_id(&member.object))
                    .or_default()
                    .push(slots.len());
                spans.push(Span {
                    signal: unit.signal,
                    range: member.range.clone(),
                    times: member.times.clone(),
                    stamp: member.stamp,
                    slot: slots.len(),
                });
                slots.push(Slot {
                    member: member.clone(),
                    pieces: Vec::new(),
                    lacking: member.range.len(),
                    end: None,
                });
            }
        }
        let mut in_order = Vec::from_iter(objects.values());
        in_order.sort_unstable();
        let wanted = Vec::from_iter(in_order.into_iter().map(|own| {
            let choice = Choice::Pending(own.iter().map(|slot| spans[*slot].clone()).collect());
            Wanted::new(
                slots[own[0]].member.object.clone(),
                ObjectProgress::default(),
                choice,
            )
        }));
        let asking = async move {
            for wanted in wanted {
                downloader.push(wanted).await;
            }
        };
        (
            Self {
                reads,
                slots,
                objects,
                next: 0,
            },
            asking,
        )
    }

    /// The records of the next member, or why they cannot be read.
    pub async fn next_member(&mut self) -> Result<Result<Vec<Piece>, ReadError>, Halt> {
        loop {
            let slot = &mut self.slots[self.next];
            if let Some(end) = &slot.end {
                self.next += 1;
                return Ok(end.clone().map(|()| std::mem::take(&mut slot.pieces)));
            }
            let read = self.reads.next().await?;
            self.add(read.ok_or("the reading of a pending unit ended early")?);
        }
    }

    fn add(&mut self, read: Read) {
        for piece in read.pieces {
            let slot = &mut self.slots[piece.slot];
            slot.lacking -= piece.range.len();
            slot.pieces.push(piece);
        }
        let changed = || {
            Err(ReadError::Content(
                "it holds other records than before, under the same version".to_owned(),
            ))
        };
        for slot in &self.objects[&object_id(&read.object)] {
            let slot = &mut self.slots[*slot];
            let totals = [slot.member.totals, read.progress.totals];
            let end = match &read.end {
                Some(Err(error)) => Some(Err(error.clone())),
                _ if totals[0] != totals[1] && !totals.contains(&UNKNOWN_TOTALS) => Some(changed()),
                _ if slot.lacking == 0 => Some(Ok(())),
                Some(Ok(())) => Some(changed()),
                None => None,
            };
            slot.end = slot.end.take().or(end);
        }
    }
}
