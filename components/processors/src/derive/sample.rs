//! One reading of a counter, whichever signal it came in, and what becomes of it.

use super::arithmetic::{Adjustment, Number};
use super::identity::SeriesId;

pub(super) struct Sample {
    pub series: SeriesId,
    /// The number of its record in the batch.
    pub record: usize,
    /// In nanoseconds since 1970.
    pub time: u64,
    pub reading: Reading,
    pub kind: Kind,
    pub adjustment: Adjustment,
}

pub(super) enum Reading {
    Number(Number),
    /// The source says that it has no value.
    Absent,
    Unusable,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// A log field or a gauge.
    Level,
    /// The total since `start`, which is 0 if unknown.
    Cumulative { start: u64, monotonic: bool },
    /// The change since `start`, which is 0 if unknown.
    Delta { start: u64 },
}

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Rate(Number),
    Empty,
    /// The field stays as it is.
    Untouched,
    /// Its moment may already have a rate downstream, which an empty value would overwrite. The
    /// next is the same.
    Late,
    /// It equals the last sample of its series, in time and in value.
    Repeated,
}

impl Verdict {
    pub fn is_stale(self) -> bool {
        matches!(self, Self::Late | Self::Repeated)
    }
}
