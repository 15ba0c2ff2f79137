//! What a database supplies so that one of its tables can be read back.

use std::ops::RangeInclusive;

use async_trait::async_trait;
use freshet_model::{Minute, RowCount};
use freshet_runtime::ExportError;

use super::Images;
use crate::{Column, Kind, Misfit, Row, Typed};

/// Reads one table, and spells new rows as the table would give them back.
///
/// Times are nanoseconds since 1970. A clock time without a zone counts as UTC.
#[async_trait]
pub trait Reader: Send + Sync {
    /// The table's name, as SQL.
    fn name(&self) -> &str;

    /// The columns that are written. Other methods number them in this order.
    fn columns(&self) -> &[ReadColumn];

    /// So many minutes are best read together, since the table's order mixes their rows.
    fn window_minutes(&self) -> Minute {
        1
    }

    /// The time that a row of this `time` has in the table. `None` if it cannot be looked for.
    fn stored_time(&self, time: i128) -> Option<i128>;

    /// Appends the bytes that `column` gives back after `field` is written to it. No value's bytes
    /// may be the start of another's. For a JSON column they are its text.
    ///
    /// If the column holds less than the field, it says why.
    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit>;

    /// Why the table cannot hold all of `row`, if it lacks a column for some of it.
    fn lack(&self, _row: &Row<'_>) -> Option<String> {
        None
    }

    /// Waits until inserts that are under way can be seen, and says whether the table is empty.
    ///
    /// Fails with [`ExportError::Table`] if the account may not read it.
    async fn catch_up(&self) -> Result<bool, ExportError>;

    /// Counts the rows in each minute of `spans` that has any.
    async fn count(
        &self,
        spans: &[RangeInclusive<i128>],
    ) -> Result<Vec<(Minute, RowCount)>, ExportError>;

    /// Adds the rows that have `times` to `images`.
    async fn read(&self, times: &Times, images: Images) -> Result<Images, ExportError>;
}

/// A column that is written.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReadColumn {
    /// Its name in the table.
    pub name: String,
    /// What it holds, in a standard table.
    pub standard: Option<&'static Column>,
    /// It holds JSON, which the server may spell in its own way.
    pub is_json: bool,
    /// The server changes its values in ways that cannot be foreseen, so it is not compared.
    pub is_respelled: bool,
}

impl ReadColumn {
    /// Whether it holds attributes. A row that is read in detail must show them as a JSON object.
    pub fn is_map(&self) -> bool {
        self.is_json
            || self
                .standard
                .is_some_and(|column| column.kind == Kind::Attributes && !column.repeated)
    }

    /// A column that gives back what it was given.
    pub fn new(name: &str, standard: Option<&'static Column>) -> Self {
        Self {
            name: name.to_owned(),
            standard,
            is_json: false,
            is_respelled: false,
        }
    }
}

/// What is written to one column.
#[derive(Clone, Copy)]
pub enum Field<'a, 'data> {
    /// Of a standard table. The column picks its value from the row.
    Standard(&'a Row<'data>),
    /// Of a user's table.
    Own(&'a Typed<'data>),
}

/// Which rows to read.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Times {
    /// Their times are in this span.
    pub span: RangeInclusive<i128>,
    /// And are among these, unless there are none. There are at most [`Self::MOST_LISTED`].
    pub listed: Vec<i128>,
}

impl Times {
    /// So many fit in a query that any server takes.
    pub const MOST_LISTED: usize = 8000;

    pub(super) fn all_in(span: RangeInclusive<i128>) -> Self {
        Self {
            span,
            listed: Vec::new(),
        }
    }

    /// `times` are in order.
    pub(super) fn listing(times: &[i128]) -> impl Iterator<Item = Self> {
        times.chunks(Self::MOST_LISTED).map(|times| Self {
            span: times[0]..=times[times.len() - 1],
            listed: times.to_vec(),
        })
    }
}
