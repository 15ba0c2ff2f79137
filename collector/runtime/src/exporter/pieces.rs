//! What a sink makes of a batch.

use std::sync::Arc;

use bytes::Bytes;
use freshet_model::{Origin, Signal};

/// Encoded records, which own all that is needed to send them.
pub trait Body: Send + 'static {
    /// The memory that it holds, which counts against the collector's budget.
    fn heap_bytes(&self) -> usize;
}

impl Body for Vec<u8> {
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

impl Body for String {
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

impl Body for Bytes {
    fn heap_bytes(&self) -> usize {
        self.len()
    }
}

/// One record that is at fault.
#[derive(Debug, Clone)]
pub struct Rejection {
    /// Its number in the data that was encoded.
    pub record: usize,
    /// What is wrong with it.
    pub reason: Arc<str>,
}

/// What one request sends. Its *rows* are its records, numbered from 0.
pub struct Piece<B> {
    pub(crate) body: B,
    /// For each row, the number of its record in the data.
    pub(crate) records: Vec<usize>,
    pub(crate) origin: Option<Origin>,
    pub(crate) table: Option<Arc<str>>,
}

impl<B> Piece<B> {
    /// Gives it a token of the sink's choosing. No other piece may ever get the same one.
    pub fn origin(&mut self, origin: Origin) -> &mut Self {
        self.origin = Some(origin);
        self
    }

    /// Names its table. While that is missing, the table's later pieces wait behind this one.
    pub fn table(&mut self, name: impl Into<Arc<str>>) -> &mut Self {
        self.table = Some(name.into());
        self
    }
}

/// What is known of a record before anything is sent.
pub(crate) enum Note {
    Rejected(Arc<str>),
    Incomplete(String),
    Skipped,
}

/// The pieces of one batch, in the order in which they are sent.
///
/// A record that is in no piece, and is neither rejected nor skipped, counts as rejected.
pub struct Pieces<B> {
    pub(crate) pieces: Vec<Piece<B>>,
    pub(crate) notes: Vec<(usize, Note)>,
    pub(crate) signal: Signal,
    origin: Origin,
    is_replayed: bool,
    records: usize,
}

impl<B> Pieces<B> {
    pub(crate) fn new(signal: Signal, records: usize, origin: Origin, is_replayed: bool) -> Self {
        Self {
            pieces: Vec::new(),
            notes: Vec::new(),
            signal,
            origin,
            is_replayed,
            records,
        }
    }

    /// The batch's origin. For live data its job is nil, and its token was never used before.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The batch's origin, if it comes from an archive.
    pub fn replayed(&self) -> Option<&Origin> {
        self.is_replayed.then_some(&self.origin)
    }

    /// Adds a piece that holds all the records, in order.
    pub fn add_whole(&mut self, body: B) -> &mut Piece<B> {
        self.add((0..self.records).collect(), body)
    }

    /// Adds a piece that holds the records with these numbers.
    pub fn add(&mut self, records: Vec<usize>, body: B) -> &mut Piece<B> {
        self.pieces.push_mut(Piece {
            body,
            records,
            origin: None,
            table: None,
        })
    }

    /// Notes that the destination could never take `record`.
    pub fn reject(&mut self, record: usize, reason: impl Into<Arc<str>>) {
        self.notes.push((record, Note::Rejected(reason.into())));
    }

    /// Notes that the row of `record` lacks some of what it holds. The row is stored, but the
    /// record counts as rejected, so that its source is kept.
    pub fn note_incomplete(&mut self, record: usize, why: impl Into<String>) {
        self.notes.push((record, Note::Incomplete(why.into())));
    }

    /// Notes that `record` is left out as the user asked.
    pub fn skip(&mut self, record: usize) {
        self.notes.push((record, Note::Skipped));
    }

    /// Has `encode` add pieces with another kind of body, each of which `wrap` turns into this
    /// kind.
    pub fn adapt<Inner, T>(
        &mut self,
        wrap: impl Fn(Inner) -> B,
        encode: impl FnOnce(&mut Pieces<Inner>) -> T,
    ) -> T {
        let mut inner = Pieces::new(
            self.signal,
            self.records,
            self.origin.clone(),
            self.is_replayed,
        );
        let outcome = encode(&mut inner);
        self.notes.append(&mut inner.notes);
        for Piece {
            body,
            records,
            origin,
            table,
        } in inner.pieces
        {
            self.pieces.push(Piece {
                body: wrap(body),
                records,
                origin,
                table,
            });
        }
        outcome
    }
}
