//! What a database supplies: its schema look-up, its encoding and its errors.

use std::time::Duration;

use async_trait::async_trait;
use freshet_model::{Cell, Origin, Shape, Signal};
use jiff::tz::TimeZone;

use crate::{ColumnType, Fitted, Fitter, Typed};

/// A database whose tables were made by its users. [`OwnTables`](crate::OwnTables) does the rest.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    /// What it needs in order to write rows of one shape. Equal if the schema has not changed.
    type Plan: PartialEq + Send + Sync + 'static;
    /// Encoded rows.
    type Body: Send + Sync + 'static;

    /// The most rows in one insert. It decides tokens, so it must never change.
    const MAX_ROWS: usize;
    /// The most [bytes of cells](freshet_model::Cell::bytes) in an insert of several rows. It decides tokens too.
    const MAX_BYTES: usize;

    /// How long a schema is trusted. Zero, unless the server refuses an insert that was encoded for an older one.
    const SCHEMA_LIFETIME: Duration = Duration::from_secs(30);

    /// Reads the table's schema from the server.
    async fn describe(&self, shape: &Shape) -> Result<Schema<Self::Plan>, Refusal>;

    /// Converts one row, on the CPU pool and perhaps more than once. An error is the reason for rejecting it.
    fn fit<'a>(
        &self,
        _plan: &Self::Plan,
        row: &'a [Cell],
        fitter: &Fitter<'_>,
    ) -> Result<Fitted<'a>, String> {
        fitter.row(row)
    }

    /// Encodes rows that fit their columns' types, on the CPU pool. There is at least one.
    fn encode(&self, plan: &Self::Plan, rows: &[Vec<Typed<'_>>]) -> Result<Self::Body, Refusal>;

    /// Stores the rows. The call may be cancelled, and is then made again with the same body and token.
    async fn insert(
        &self,
        plan: &Self::Plan,
        body: &Self::Body,
        attempt: &Attempt,
    ) -> Result<Stored, Refusal>;
}

/// A table as its server describes it, for rows of one shape.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Schema<P> {
    /// The type of each of the shape's columns, in the shape's order, unless [`Database::fit`] places the values.
    pub types: Vec<ColumnType>,
    /// The zone of the server, for date text in columns that have none.
    pub server_zone: TimeZone,
    /// Tells the table from any other, and from a new one of its name.
    pub identity: String,
    /// The database's own notes.
    pub plan: P,
}

impl<P> Schema<P> {
    /// Everything that [`Database::describe`] has found out.
    pub fn new(types: Vec<ColumnType>, server_zone: TimeZone, identity: String, plan: P) -> Self {
        Self { types, server_zone, identity, plan }
    }
}

/// Which insert is being made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attempt {
    /// Its token names exactly these rows. For live data the job is nil, and the token was never used before.
    pub origin: Origin,
    /// What the rows were made from.
    pub signal: Signal,
    /// The rows come from an archive, and a later run may send them again.
    pub replayed: bool,
    /// An earlier attempt, of this run or another, may have stored them.
    pub in_doubt: bool,
}

/// The exceptions to an insert's success.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Stored {
    /// Rows that were not stored, by their index among those encoded, with the reason.
    pub rejected: Vec<(usize, String)>,
    /// How many were left out as the user asked, such as duplicates of a key.
    pub skipped: usize,
    /// The attempt was in doubt, and the table cannot recognise a repeat.
    pub maybe_twice: bool,
    /// The database's yes does not show that it keeps the rows, and that could not be checked.
    pub unverified: bool,
}

/// Why a database said no. The text names the cause, and holds no secret.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// Some row is at fault, or they are too many together, and none was stored. They are sent again in halves.
    Rows(String),
    /// This table is missing, forbidden or not as described, and nothing was stored. Its schema is read again, and if
    /// that changes nothing its rows are given up. Other tables go on.
    Table(String),
    /// An outage, and nothing was stored.
    Unavailable(String),
    /// An outage, and the rows may have been stored.
    Unclear(String),
    /// Something that stops every table until a person puts it right, such as credentials.
    Fatal(String),
}
