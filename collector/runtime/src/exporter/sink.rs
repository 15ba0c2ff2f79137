//! An open destination.

use std::ops::Range;

use async_trait::async_trait;
use freshet_model::{Origin, Payload, Signal};

use super::{Body, ExportError, Pieces, ReadBack, Terms};

/// Encodes and sends. Only [`Self::encode`] and [`Self::send`] are required.
#[async_trait]
pub trait Sink: Send + Sync + 'static {
    /// What one request sends.
    type Body: Body;

    /// Adds the pieces of `payload`. Runs on the CPU pool, and must not wait for anything.
    ///
    /// [`Payload::data`] gives the records as structs.
    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Self::Body>)
    -> Result<(), ExportError>;

    /// Sends one piece, and says what became of it.
    ///
    /// The exporter's `timeout` cancels the call. The piece then counts as perhaps stored, and is
    /// sent again with the same token.
    async fn send(&self, body: &mut Self::Body, attempt: &Attempt) -> Result<Stored, ExportError>;

    /// Where `signal` is stored. A replay deletes its source only for a sink that gives this.
    fn destination(&self, _signal: Signal) -> Option<Destination> {
        None
    }

    /// How it differs from a plain sink.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// The body for some `rows` of a refused one, for [`Capabilities::frees_data`]. Runs on the CPU
    /// pool. Without it, the piece is rejected whole.
    fn slice(&self, _body: &Self::Body, _rows: Range<usize>) -> Option<Self::Body> {
        None
    }

    /// After [`ExportError::Stale`], asks the destination what has changed.
    async fn refresh(&self, _body: &mut Self::Body) -> Result<(), ExportError> {
        Ok(())
    }

    /// After [`Self::refresh`], brings the body up to date. Runs on the CPU pool.
    fn recode(&self, _body: &mut Self::Body) -> Result<(), ExportError> {
        Ok(())
    }

    /// After [`Stored::needs_check`], looks for the rows at the destination. An error that does not
    /// pass leaves them unverified.
    async fn verify(&self, _body: &mut Self::Body) -> Result<Findings, ExportError> {
        Err(ExportError::fatal("it cannot read rows back"))
    }

    /// The means to compare a replay with the tables. It is asked for only with
    /// [`ExporterDefaults::reads_back`](crate::ExporterDefaults::reads_back).
    async fn read_back(&self, _terms: &Terms) -> Result<ReadBack, ExportError> {
        Ok(ReadBack::Impossible("it has no tables".to_owned()))
    }

    /// Lets go of the destination, after the last piece.
    async fn shutdown(&self) {}

    /// Lines for the final summary, such as a query to try.
    fn summary(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What the runtime may do, or must not do, with a sink. Every default is the safe one for a sink
/// that talks to a server.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// A send goes on after it is cancelled, as one on a blocking thread does. After a timeout the
    /// runtime waits for the same send, and starts no other.
    pub uncancellable: bool,
    /// The data is freed once it is encoded, and refused pieces are halved by [`Sink::slice`].
    pub frees_data: bool,
    /// It sets [`Stored::maybe_twice`] itself, since it may recognise a piece that comes again.
    pub judges_repeats: bool,
    /// The destination may refuse every record, so the search for bad ones is cut short until it
    /// has taken some.
    pub may_refuse_everything: bool,
    /// Pieces are started in order without waiting for answers, until they hold this many bytes.
    pub pipelined_bytes: usize,
}

/// A place that keeps what it is sent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Destination {
    /// A stable id of the place. It changes if, say, the table is recreated.
    pub id: String,
    /// It held nothing when it was opened, so whatever earlier runs stored is gone.
    pub was_empty: bool,
}

impl Destination {
    /// The place of this `id`.
    pub fn new(id: String, was_empty: bool) -> Self {
        Self { id, was_empty }
    }
}

/// Which send is being made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// Its token names exactly these rows, and is the same whenever they are sent again.
    pub origin: Origin,
    /// What the rows were made from.
    pub signal: Signal,
    /// The rows come from an archive, and a later run may send them again.
    pub replayed: bool,
    /// An earlier attempt, of this run or another, may have stored them.
    pub in_doubt: bool,
}

/// The exceptions to a send's success. The default says that every row is stored.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Stored {
    /// The rows that were not stored, each with the reason.
    pub rejected: Vec<(usize, String)>,
    /// The rows that were stored without some of what their records hold, each with the reason.
    pub incomplete: Vec<(usize, String)>,
    /// How many further rows it refused without saying which, and why.
    pub refused: Option<(usize, String)>,
    /// How many rows were left out as the user asked, such as duplicates of a key.
    pub skipped: usize,
    /// The destination may now hold the rows twice.
    pub maybe_twice: bool,
    /// Its yes does not show that it keeps the rows.
    pub unverified: bool,
    /// The destination has the rows, and may merge or expire them. Their source is kept.
    pub may_vanish: bool,
    /// Its yes is to be checked with [`Sink::verify`].
    pub needs_check: bool,
}

/// What a destination was found to hold of a piece.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Findings {
    /// Some row cannot be found, so the source is kept.
    pub lacks_rows: bool,
    /// A row that cannot be found was not stored, so the piece is sent again under a new token.
    pub keeps_every_row: bool,
    /// How many rows are there more often than they were sent.
    pub repeated: usize,
    /// No row can be found.
    pub lacks_all: bool,
}
