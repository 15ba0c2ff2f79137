//! The part of a transfer that runs on the CPU pool: encoding pieces, and halving them.

use std::ops::Range;
use std::sync::Arc;

use freshet_model::{Budget, Origin, Payload, Reservation};

use crate::exporter::{AnyBody, Note};
use crate::{AnySink, ExportError, Pieces, Stored};

/// A piece that is not settled yet.
pub(super) struct Pending {
    pub body: Box<dyn AnyBody>,
    pub records: Vec<usize>,
    pub table: Option<Arc<str>>,
    pub memory: Reservation,
    pub next: Next,
    /// An attempt at it has ended without a clear answer.
    pub is_unclear: bool,
    /// It has been refused before, so no later piece may be sent until it is answered.
    pub goes_alone: bool,
    /// How often it has been refreshed or checked.
    pub rounds: usize,
    /// The origin of the piece that the sink made.
    whole: Origin,
    /// Which of that piece's rows it holds, if it has come from halving.
    rows: Option<Range<usize>>,
}

/// What a piece needs next.
pub(super) enum Next {
    Send,
    Refresh,
    /// It was refused for this reason.
    Halve(String),
    /// The destination has answered so, and that is to be checked.
    Check(Stored),
    /// The check has found rows missing.
    Repeat(Stored),
}

impl Pending {
    /// Whether an earlier attempt, of this run or another, may have stored it.
    pub fn is_in_doubt(&self) -> bool {
        self.is_unclear || (self.whole.resent && !self.whole.is_compared)
    }

    /// Halves depend only on the destination's answers, so a unit that is sent again is cut at the
    /// same places and gets the same tokens.
    pub fn origin(&self) -> Origin {
        match &self.rows {
            Some(rows) => self.whole.slice(rows.clone()),
            None => self.whole.clone(),
        }
    }
}

#[derive(Default)]
pub(super) struct Encoded {
    pub pieces: Vec<Pending>,
    pub notes: Vec<(usize, Note)>,
}

#[derive(Clone)]
pub(super) struct Encoder {
    pub sink: AnySink,
    pub budget: Budget,
    pub is_replayed: bool,
    /// The batch's data, unless the sink halves bodies without it.
    pub payload: Option<Payload>,
}

impl Encoder {
    pub fn encode(&self, payload: &Payload, origin: Origin) -> Result<Encoded, ExportError> {
        let records = payload.records();
        let mut pieces = Pieces::new(payload.signal(), records, origin.clone(), self.is_replayed);
        self.sink.encode(payload, &mut pieces)?;
        let in_pieces = pieces.pieces.iter().flat_map(|piece| &piece.records);
        let in_notes = pieces.notes.iter().map(|(record, _)| record);
        if in_pieces.chain(in_notes).any(|record| *record >= records) {
            return Err(ExportError::fatal(
                "the exporter has named a record that the batch lacks",
            ));
        }
        let mut encoded = Encoded {
            pieces: Vec::new(),
            notes: pieces.notes,
        };
        for piece in pieces
            .pieces
            .into_iter()
            .filter(|piece| !piece.records.is_empty())
        {
            let whole = piece
                .origin
                .unwrap_or_else(|| origin_of(&origin, &piece.records));
            encoded
                .pieces
                .push(self.pending(piece.body, piece.records, piece.table, whole));
        }
        Ok(encoded)
    }

    /// The two halves of a piece of several rows. `None` if it cannot be cut.
    pub fn halve(&self, piece: &Pending) -> Option<Encoded> {
        let count = piece.records.len();
        let first = piece.rows.as_ref().map_or(0, |rows| rows.start);
        let mut halves = Encoded::default();
        for half in [0..count / 2, count / 2..count] {
            let rows = first + half.start..first + half.end;
            let records = &piece.records[half.clone()];
            if let Some(payload) = &self.payload {
                self.encode_again(payload, records, piece.whole.slice(rows), &mut halves)?;
            } else {
                let body = piece.body.slice(half)?;
                let part = self.pending(
                    body,
                    records.to_vec(),
                    piece.table.clone(),
                    piece.whole.clone(),
                );
                halves.pieces.push(Pending {
                    rows: Some(rows),
                    ..part
                });
            }
        }
        for half in &mut halves.pieces {
            half.is_unclear = piece.is_unclear;
            half.goes_alone = true;
        }
        Some(halves)
    }

    /// Encodes only `records` of `payload`, and gives the results the numbers that they have in
    /// `payload`.
    fn encode_again(
        &self,
        payload: &Payload,
        records: &[usize],
        origin: Origin,
        out: &mut Encoded,
    ) -> Option<()> {
        let mut numbers = records.to_vec();
        numbers.sort_unstable();
        numbers.dedup();
        let part = payload
            .content()
            .clone()
            .select(|record| numbers.binary_search(&record).is_ok());
        let encoded = self
            .encode(&Payload::charged(part, &self.budget), origin)
            .ok()?;
        out.notes.extend(
            encoded
                .notes
                .into_iter()
                .map(|(record, note)| (numbers[record], note)),
        );
        for mut piece in encoded.pieces {
            piece
                .records
                .iter_mut()
                .for_each(|record| *record = numbers[*record]);
            out.pieces.push(piece);
        }
        Some(())
    }

    fn pending(
        &self,
        body: Box<dyn AnyBody>,
        records: Vec<usize>,
        table: Option<Arc<str>>,
        whole: Origin,
    ) -> Pending {
        Pending {
            memory: self
                .budget
                .overdraw(body.heap_bytes() + size_of_val(&records[..])),
            body,
            records,
            table,
            next: Next::Send,
            is_unclear: false,
            goes_alone: false,
            rounds: 0,
            whole,
            rows: None,
        }
    }
}

/// The origin of a piece that its sink has given none. No two pieces begin with the same record.
fn origin_of(batch: &Origin, records: &[usize]) -> Origin {
    batch.slice(records[0]..records[0] + records.len())
}
