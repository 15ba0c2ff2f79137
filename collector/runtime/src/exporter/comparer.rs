//! What a sink supplies if its tables can be read back, so that a replay sends only what they lack.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::{Minute, Payload, RowCount, Signal};

use super::{ExportError, Rejection};
use crate::{CpuPool, Verification};

/// Counts of rows, by table and minute.
pub type Counts = HashMap<(Arc<str>, Minute), RowCount>;

/// How one replay wants one signal compared.
#[derive(Clone)]
#[non_exhaustive]
pub struct Terms {
    /// What is replayed.
    pub signal: Signal,
    /// The columns that decide whether two rows are the same. Empty for all.
    pub columns: Vec<String>,
    /// Set if nothing is to be sent. It takes what is found.
    pub verification: Option<Verification>,
    /// For each round trip.
    pub timeout: Duration,
    /// For hashing.
    pub cpu: CpuPool,
}

/// Whether a sink's tables can be read back.
pub enum ReadBack {
    /// They can.
    Possible(Arc<dyn Comparer>),
    /// They cannot, for this reason.
    Impossible(String),
}

/// Compares the records of one replay and signal with the rows of their tables.
///
/// Equal records are real, so it remembers which rows it has matched, and matches none twice.
#[async_trait]
pub trait Comparer: Send + Sync {
    /// Whether it has seen that every table can be read. It cannot if records name their tables.
    fn knows_every_table(&self) -> bool;

    /// Forgets what it has matched. No insert of the replay may be under way.
    ///
    /// A minute that holds exactly its `credited` rows has none to match, and is not read.
    fn reset(&self, credited: Counts);

    /// Counts the rows of `table` in `minutes`, which are in order. A table that is gone has none.
    async fn count(&self, table: &Arc<str>, minutes: &[Minute]) -> Result<Counts, ExportError>;

    /// Says which records the tables hold already. After an error, nothing has been matched.
    ///
    /// With `is_resent`, an earlier run has compared the same records.
    async fn compare(&self, payload: &Payload, is_resent: bool) -> Result<Comparison, ExportError>;

    /// Tells [`Terms::verification`] how many rows the tables have in `minutes`.
    async fn count_range(&self, minutes: RangeInclusive<Minute>) -> Result<(), ExportError>;
}

/// What the tables hold of a batch.
#[derive(Default)]
#[non_exhaustive]
pub struct Comparison {
    /// The tables that [`Place::table`] numbers.
    pub tables: Vec<Arc<str>>,
    /// For each record, where its row belongs. `None` if it has none, or that cannot be looked for.
    pub places: Vec<Option<Place>>,
    /// The records that were found, and whose rows hold less than they do.
    pub incomplete: Vec<Rejection>,
    /// Some records are for a table that cannot be read.
    pub has_unreadable: bool,
    /// Some of the rows that were found may be those of other records.
    pub is_uncertain: bool,
}

/// Where the row of a record belongs.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// A number in [`Comparison::tables`].
    pub table: u32,
    /// Of the row's time.
    pub minute: Minute,
    /// The row's share of [`RowCount::checksum`].
    pub checksum: u32,
    /// The row is there already.
    pub is_found: bool,
    /// It was found, and the batch or the table has several that are equal to it.
    pub has_twin: bool,
}
