//! Delivering an announced object, under tokens that depend only on its key and its ETag.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use freshet_model::{Batch, JobId, Origin, Outcome, PendingSettlement, Receipt, Signal, Token};
use freshet_runtime::{Context, Event};
use jiff::Timestamp;

use super::notice::Notice;
use crate::location::Location;
use crate::period::Period;
use crate::pieces::{Capacity, Choice, Cutter, Piece};
use crate::progress::{ObjectId, ObjectProgress, object_id};
use crate::read_error::ReadError;
use crate::record_time::unix_nanos;
use crate::segments::Segments;
use crate::store::{Object, StoreError};

/// It decides where pieces end, and so must not depend on a collector's memory.
const PIECE_BYTES: usize = 32 << 20;
const PIECES_IN_FLIGHT: usize = 4;
/// So many objects are remembered, for the exporters that cannot tell a repeat by its token.
const MOST_REMEMBERED: usize = 100_000;
/// SQS keeps a message for 14 days at most. A database's ledger forgets a token after these.
const TOKEN_SECONDS: u64 = 15 * 86_400;
const MOST_VERSIONS: usize = 4;

const DELIVERED: Event = Event::routine("sqs_delivered_objects", "objects delivered");
const REPEATED: Event = Event::routine("sqs_repeated_objects", "objects that were announced again");
const UNAVAILABLE: Event = Event::warning(
    "sqs_unavailable_objects",
    "objects that could not be downloaded",
);
const VANISHED: Event = Event::loss(
    "sqs_vanished_objects",
    "objects that were deleted before they could be read",
);
const UNREADABLE: Event = Event::loss(
    "sqs_unreadable_objects",
    "objects that could not be delivered whole",
)
.advice("their messages stay in the queue");

/// What is to become of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Receiving it again would add nothing.
    Settled,
    Open,
}

/// Says whether an object is delivered. It is locked while that is being tried.
type Turn = Arc<tokio::sync::Mutex<bool>>;

pub(super) struct Objects {
    location: Location,
    context: Context,
    /// With their ids, the oldest first.
    recent: Mutex<(HashMap<ObjectId, Turn>, VecDeque<ObjectId>)>,
}

/// The pieces of one object that have been sent.
struct Sending<'a> {
    object: &'a Object,
    is_repeat: bool,
    waiting: VecDeque<(Signal, usize, PendingSettlement)>,
    has_failed: bool,
    rejection: Option<String>,
}

impl Objects {
    pub fn new(location: Location, context: Context) -> Self {
        Self {
            location,
            context,
            recent: Mutex::default(),
        }
    }

    /// `is_repeat` says that another attempt may have stored some of it.
    pub async fn deliver(&self, mut notice: Notice, is_repeat: bool) -> Fate {
        let counters = &self.context.counters;
        for _ in 0..MOST_VERSIONS {
            let outcome = self.deliver_version(&notice.object, is_repeat).await;
            let name = notice.object.key.escape_debug().to_string();
            match (outcome, notice.other_key.take()) {
                (Ok(fate), _) => return fate,
                // The new version has an event of its own, which will then be a repeat.
                (Err(ReadError::Store(StoreError::Changed(found))), _) => {
                    notice.object = Object {
                        modified: notice.object.modified,
                        ..found
                    };
                }
                (Err(ReadError::Store(StoreError::Missing)), Some(key)) => notice.object.key = key,
                (Err(ReadError::Store(StoreError::Missing)), None) => {
                    counters.add_named(&VANISHED, 1, name);
                    return Fate::Settled;
                }
                (Err(ReadError::Store(error)), _) => {
                    counters.add_with(&UNAVAILABLE, 1, format_args!("{name}: {error}"));
                    break;
                }
                (Err(ReadError::Content(cause)), _) => {
                    counters.add_named(&UNREADABLE, 1, format!("{name}: {cause}"));
                    break;
                }
            }
        }
        Fate::Open
    }

    async fn deliver_version(&self, object: &Object, is_repeat: bool) -> Result<Fate, ReadError> {
        let turn = self.turn(object_id(object));
        let mut is_delivered = turn.lock().await;
        if *is_delivered {
            self.context.counters.add(&REPEATED, 1);
            return Ok(Fate::Settled);
        }
        let mut sending = Sending {
            object,
            is_repeat,
            waiting: VecDeque::new(),
            has_failed: false,
            rejection: None,
        };
        let outcome = self
            .context
            .stop
            .run_until_cancelled(self.read(&mut sending))
            .await;
        self.await_fewer_than(1, &mut sending).await;
        if outcome.transpose()?.is_none() || sending.has_failed {
            return Ok(Fate::Open);
        }
        if let Some(reason) = sending.rejection {
            return Err(ReadError::Content(reason));
        }
        self.context.counters.add(&DELIVERED, 1);
        *is_delivered = true;
        Ok(Fate::Settled)
    }

    fn turn(&self, id: ObjectId) -> Turn {
        let (turns, order) = &mut *self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if !turns.contains_key(&id) {
            order.push_back(id);
        }
        if order.len() > MOST_REMEMBERED
            && let Some(oldest) = order.pop_front()
        {
            turns.remove(&oldest);
        }
        turns.entry(id).or_default().clone()
    }

    async fn read(&self, sending: &mut Sending<'_>) -> Result<(), ReadError> {
        let object = sending.object;
        let outlet = &self.context.outlet;
        let choice = Choice::Unfinished {
            capacity: Capacity {
                records: self.location.selection.unit_records,
                weight: PIECE_BYTES,
            },
            partition: Period::ALWAYS,
            stamp: unix_nanos(object.modified.unwrap_or_else(Timestamp::now)),
        };
        let forms = outlet
            .signals()
            .into_iter()
            .map(|signal| (signal, outlet.form(signal)));
        let forms = Arc::new(forms.collect());
        let mut cutter = Cutter::new(
            &self.location.selection,
            &object.key,
            forms,
            choice,
            ObjectProgress::default(),
        );
        let mut segments = Segments::start(
            &self.location.store,
            object,
            None,
            self.location.reader(&object.key),
        );
        let mut unreadable = None;
        while !sending.has_failed
            && let Some(part) = segments.next().await
        {
            let memory = self.context.budget.reserve(2 * part.size()).await;
            let cutting = self.context.cpu.run(move || {
                let mut found = part.decode(cutter.form());
                (found.unreadable.take(), cutter.cut(found, memory), cutter)
            });
            let (flaw, pieces, returned) = cutting
                .await
                .map_err(|panic| ReadError::Content(panic.to_string()))?;
            cutter = returned;
            unreadable = unreadable.or(flaw);
            for piece in pieces.map_err(|why| ReadError::Content(why.0))? {
                self.send(piece, sending).await;
            }
        }
        if sending.has_failed {
            return Ok(());
        }
        match unreadable.or(segments.finish().await?.unreadable) {
            Some(error) => Err(ReadError::Content(error.to_string())),
            None => Ok(()),
        }
    }

    async fn send(&self, piece: Piece, sending: &mut Sending<'_>) {
        self.await_fewer_than(PIECES_IN_FLIGHT, sending).await;
        if piece.records == 0 {
            return;
        }
        let signal = piece.content.signal();
        let source = Token::default().child(self.location.store.address());
        let mut origin = Origin::new(JobId::from_bytes(*source.as_bytes()), 0, Token::default())
            .through(object_id(sending.object))
            .through(format!(
                "{signal} {}..{}",
                piece.range.start, piece.range.end
            ));
        // The token is settled. These only tell a ledger how long to keep it.
        origin.unit = Timestamp::now().as_second().cast_unsigned();
        origin.lowest_unfinished = origin.unit.saturating_sub(TOKEN_SECONDS);
        origin.partition_second = sending
            .object
            .modified
            .unwrap_or_else(Timestamp::now)
            .as_second();
        origin.resent = sending.is_repeat;
        let (receipt, settlement) = Receipt::new();
        sending
            .waiting
            .push_back((signal, piece.records, settlement));
        let batch = Batch::new(piece.content, piece.memory, receipt).with_origin(origin);
        self.context.outlet.send(batch).await;
    }

    async fn await_fewer_than(&self, pieces: usize, sending: &mut Sending<'_>) {
        while sending.waiting.len() >= pieces
            && let Some((signal, records, settlement)) = sending.waiting.pop_front()
        {
            let settlement = settlement.wait().await;
            match settlement.outcome {
                _ if settlement.is_safe() => self.context.counters.add_records(signal, records),
                Outcome::Failed => sending.has_failed = true,
                _ => sending.rejection = Some(settlement.reason),
            }
        }
    }
}
