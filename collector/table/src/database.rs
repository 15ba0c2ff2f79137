//! What a database supplies: its schemas, its encoding and its errors.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::{Cell, Encoded, Origin, Payload, Shape, Signal};
use freshet_runtime::{Attempt, Body, ExportError, Findings, Pieces, Stored, Usage};
use jiff::tz::TimeZone;

use crate::{ColumnType, Fitted, Fitter, Misfit, Reader, Table, Tabulated, Typed};

freshet_model::reason! {
    /// Why a table cannot be read back.
    pub struct Unreadable;
}

/// The means to read a table back, if it is of a kind that allows that.
pub type MaybeReader = Result<Box<dyn Reader>, Unreadable>;

/// A database with the standard tables, or its users' own, or both. [`Tables`](crate::Tables) does
/// the rest.
#[async_trait]
pub trait Database: Send + Sync + 'static {
    /// What it needs in order to write rows of one shape. Equal if the schema has not changed.
    type Plan: PartialEq + Send + Sync + 'static;
    /// Encoded rows for a table of either kind.
    type Body: Body;

    /// The most rows in one insert into a user's table. It decides tokens, so it must never change.
    const MAX_ROWS: usize;
    /// The most [bytes of cells](freshet_model::Cell::bytes) in such an insert of several rows. It
    /// decides tokens too.
    const MAX_BYTES: usize;
    /// How long a schema is trusted. Zero, unless the server refuses an insert that was encoded for
    /// an older one.
    const SCHEMA_LIFETIME: Duration = Duration::from_secs(30);
    /// See [`Capabilities::uncancellable`](freshet_runtime::Capabilities::uncancellable).
    const UNCANCELLABLE: bool = false;

    /// Stores the rows. The call may be cancelled, and is then made again with the same token.
    async fn insert(&self, body: &mut Self::Body, attempt: &Attempt)
    -> Result<Stored, ExportError>;

    /// Reads the schema of a user's table from the server.
    async fn describe(&self, shape: &Shape) -> Result<Schema<Self::Plan>, ExportError>;

    /// Converts one row, on the CPU pool and perhaps more than once. An error rejects it.
    fn fit<'a>(
        &self,
        _plan: &Self::Plan,
        row: &'a [Cell],
        fitter: &Fitter<'_>,
    ) -> Result<Fitted<'a>, Misfit> {
        fitter.row(row)
    }

    /// Encodes rows that fit their columns' types, on the CPU pool. There is at least one.
    fn encode(
        &self,
        plan: &Arc<Self::Plan>,
        rows: &[Vec<Typed<'_>>],
    ) -> Result<Self::Body, ExportError>;

    /// A stable id of the user's tables, given `tables`, which tells them apart on one server.
    fn destination(&self, tables: &str) -> String;

    /// Makes the rows of `payload`, for a database that has its own way in place of `columns`.
    fn tabulate(
        &self,
        _payload: &Payload,
        _origin: Option<&Origin>,
    ) -> Option<Result<Tabulated, ExportError>> {
        None
    }

    /// Connects, creates the standard tables of `signals` unless they exist, and reads them.
    ///
    /// `signals` may be empty. Telemetry that has no standard table must be
    /// [tabulated](Self::tabulate).
    async fn open(
        &mut self,
        signals: &[Signal],
        usage: &Usage,
    ) -> Result<Vec<StandardTable>, ExportError>;

    /// Adds the inserts of `records` into the standard tables, on the CPU pool.
    fn encode_standard(
        &self,
        records: &Encoded,
        _pieces: &mut Pieces<Self::Body>,
    ) -> Result<(), ExportError> {
        Err(ExportError::Fatal(format!(
            "no table is set for {}",
            records.signal()
        )))
    }

    /// As [`Sink::slice`](freshet_runtime::Sink::slice), for a standard table.
    fn slice(&self, _body: &Self::Body, _rows: Range<usize>) -> Option<Self::Body> {
        None
    }

    /// As [`Sink::refresh`](freshet_runtime::Sink::refresh), for a standard table.
    async fn refresh(&self, _body: &mut Self::Body) -> Result<(), ExportError> {
        Ok(())
    }

    /// As [`Sink::recode`](freshet_runtime::Sink::recode), for a standard table.
    fn recode(&self, _body: &mut Self::Body) -> Result<(), ExportError> {
        Ok(())
    }

    /// As [`Sink::verify`](freshet_runtime::Sink::verify).
    async fn verify(&self, _body: &mut Self::Body) -> Result<Findings, ExportError> {
        Err(ExportError::fatal("it cannot read rows back"))
    }

    /// Reads a standard table back, once the database is open.
    async fn standard_reader(&self, _table: Table) -> Result<MaybeReader, ExportError> {
        Ok(Err("it cannot be searched by time".into()))
    }

    /// Reads a user's table back. Rows are looked up by the shape's column numbered `time_column`.
    async fn own_reader(
        &self,
        _plan: &Arc<Self::Plan>,
        _time_column: usize,
    ) -> Result<MaybeReader, ExportError> {
        Ok(Err("it cannot be searched by time".into()))
    }

    /// The summary's line that tells how to run `query`.
    fn suggest(&self, query: &str) -> String {
        format!("Try: {query}")
    }

    /// Disconnects, after the last insert.
    async fn close(&self) {}
}

/// A standard table that is ready for rows.
pub struct StandardTable {
    /// Which it is.
    pub table: Table,
    /// Its name, as SQL.
    pub name: String,
    /// A stable id, which changes if the table is recreated. Checkpoints store it.
    pub identity: String,
    /// It is known to have held no row.
    pub was_empty: bool,
}

/// A table as its server describes it, for rows of one shape.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Schema<P> {
    /// The type of each of the shape's columns, in the shape's order, unless [`Database::fit`]
    /// places the values.
    pub types: Vec<ColumnType>,
    /// The zone of the server, for date text in columns that have none.
    pub server_zone: TimeZone,
    /// Tells the table from any other, and from a new one of its name.
    pub identity: String,
    /// The database's own notes.
    pub plan: Arc<P>,
}

impl<P> Schema<P> {
    /// Everything that [`Database::describe`] has found out.
    pub fn new(types: Vec<ColumnType>, server_zone: TimeZone, identity: String, plan: P) -> Self {
        Self {
            types,
            server_zone,
            identity,
            plan: Arc::new(plan),
        }
    }
}
