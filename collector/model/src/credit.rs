//! The rows of a table that a replay answers for, counted by the minute.

use std::ops::{AddAssign, RangeInclusive};
use std::sync::Arc;

/// Whole minutes since 1970.
pub type Minute = i64;

const NANOS_PER_MINUTE: i128 = 60_000_000_000;

/// The minute of a time in nanoseconds since 1970.
#[inline]
pub fn minute_of(time: i128) -> Minute {
    match u64::try_from(time) {
        // This runs for every record, and dividing 128 bits is slow.
        Ok(time) => (time / NANOS_PER_MINUTE as u64) as Minute,
        Err(_) => time.div_euclid(NANOS_PER_MINUTE) as Minute,
    }
}

/// The times in `minutes`, in nanoseconds since 1970.
pub fn times_of(minutes: RangeInclusive<Minute>) -> RangeInclusive<i128> {
    let start = |minute: Minute| i128::from(minute) * NANOS_PER_MINUTE;
    start(*minutes.start())..=start(*minutes.end()) + NANOS_PER_MINUTE - 1
}

/// How many rows a minute has, and a checksum of their times.
///
/// Checkpoints store it and databases work it out in SQL, so the sum never changes: a row that is
/// `m` microseconds into its minute adds `m * (m + 1) % MODULUS`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RowCount {
    /// How many.
    pub rows: u64,
    /// The sum over the rows.
    pub checksum: u64,
}

impl RowCount {
    /// Keeps the sum of four billion rows within 63 bits.
    pub const MODULUS: u64 = (1 << 31) - 1;

    /// One row of this time, in nanoseconds since 1970.
    #[inline]
    pub fn of(time: i128) -> Self {
        let micros = (time - i128::from(minute_of(time)) * NANOS_PER_MINUTE) as u64 / 1000;
        Self {
            rows: 1,
            checksum: micros * (micros + 1) % Self::MODULUS,
        }
    }
}

impl AddAssign for RowCount {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.checksum += other.checksum;
    }
}

/// One minute of one table.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableMinute {
    /// The id of the exporter that writes to the table.
    pub exporter: Arc<str>,
    /// The table, as that exporter names it.
    pub table: Arc<str>,
    /// The minute of the rows' time.
    pub minute: Minute,
}

/// The rows that some replayed records have in one minute of a table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credit {
    /// Where they are.
    pub place: TableMinute,
    /// All of them, whether they were written or found.
    pub count: RowCount,
    /// How many were there already.
    pub found: u64,
    /// Some of those are equal to others, so equal records are known to occur here.
    pub has_twins: bool,
}
