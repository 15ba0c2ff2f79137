//! How far from a range the objects lie that hold its records.
//!
//! A key gives the time of upload, so a replay by record time has to assume how far that is from
//! the records' own. Each object that it reads puts the assumption to the test.

use std::ops::Range;
use std::time::Duration;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::period::Period;
use crate::record_time::unix_nanos;
use crate::shard::Shard;
use crate::words::duration;

/// A record that is further than this from its partition has a wrong clock, and says nothing about
/// uploads.
pub(crate) const LONGEST_ALLOWANCE: Duration = Duration::from_hours(366 * 24);
const NANOS_PER_SECOND: u64 = 1_000_000_000;
const HOUR: u32 = 3600;
/// Clocks that are a little ahead, and the usual delays of batches and retries.
pub(crate) const USUAL: Skew = Skew {
    early: 300,
    late: HOUR,
};
/// Bounds what a replay reads unasked. It covers a writer that partitions in any other zone.
const WIDEST_BY_DEFAULT: Skew = Skew {
    early: 24 * HOUR,
    late: 24 * HOUR,
};

/// By how many seconds at most records are filed before their own time, and after it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Skew {
    pub early: u32,
    pub late: u32,
}

impl Skew {
    /// The least skew that finds records with these `times` in `partition`.
    pub fn of(times: &[u64], partition: &Period) -> Self {
        if *partition == Period::ALWAYS {
            return Self::default();
        }
        let reach = partition.reach();
        let first = unix_nanos(reach.start);
        let last = unix_nanos(reach.end).saturating_sub(1);
        let longest = LONGEST_ALLOWANCE.as_secs() * NANOS_PER_SECOND;
        let greatest = |distance: &dyn Fn(u64) -> u64| {
            let distances = times
                .iter()
                .filter(|time| **time != 0)
                .map(|time| distance(*time));
            let nanos = distances
                .filter(|nanos| *nanos <= longest)
                .max()
                .unwrap_or_default();
            nanos.div_ceil(NANOS_PER_SECOND) as u32
        };
        Self {
            early: greatest(&|time| time.saturating_sub(last)),
            late: greatest(&|time| first.saturating_sub(time)),
        }
    }

    /// The greater on each side.
    pub fn max(self, other: Self) -> Self {
        Self {
            early: self.early.max(other.early),
            late: self.late.max(other.late),
        }
    }

    /// The smaller on each side.
    pub fn min(self, other: Self) -> Self {
        Self {
            early: self.early.min(other.early),
            late: self.late.min(other.late),
        }
    }

    pub fn covers(self, other: Self) -> bool {
        self.max(other) == self
    }

    /// The partitions in which this skew can put the records of `range`.
    pub fn around(self, range: &Range<Timestamp>) -> Range<Timestamp> {
        let seconds = |count: u32| SignedDuration::from_secs(count.into());
        let end = match crate::time::is_open_end(range.end) {
            // Past every year that a folder can be taken for.
            true => range.end + SignedDuration::from_hours(100 * 366 * 24),
            false => range.end,
        };
        range.start - seconds(self.early)..end + seconds(self.late)
    }

    /// Whether this is what keys in UTC look like when they are read at `offset`.
    pub fn points_to_utc(self, offset: Offset) -> bool {
        let seconds = if offset.is_positive() {
            self.early
        } else {
            self.late
        };
        offset != Offset::UTC && seconds >= offset.seconds().unsigned_abs() / 2
    }

    /// What was seen, and the allowance that covers it.
    pub fn advice(self) -> String {
        let seconds = self.early.max(self.late);
        let side = if self.late >= self.early {
            "after"
        } else {
            "before"
        };
        format!(
            "some records are filed {} {side} their own time; --upload-allowance {}h \
             (upload_allowance) looks that far from the range",
            duration(Duration::from_secs(seconds.into())),
            seconds.div_ceil(HOUR),
        )
    }
}

/// The margins around its range in which a replay reads partitions.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Allowance {
    pub first: Skew,
    widest: Skew,
}

impl Allowance {
    /// `written` is the user's own bound, at most [`LONGEST_ALLOWANCE`].
    pub fn new(written: Option<Duration>, shard: Shard) -> Self {
        // Shards see different records, so they would not widen their margins alike.
        let may_widen = shard == Shard::WHOLE;
        let Some(written) = written else {
            return Self {
                first: USUAL,
                widest: if may_widen { WIDEST_BY_DEFAULT } else { USUAL },
            };
        };
        let seconds = written.as_secs() as u32;
        let widest = Skew {
            early: seconds,
            late: seconds,
        };
        let early = if may_widen {
            seconds.min(USUAL.early)
        } else {
            seconds
        };
        Self {
            first: Skew {
                early,
                late: seconds,
            },
            widest,
        }
    }

    /// The margins to go on with, once records with the skew `seen` were found within `margins`.
    pub fn widened(&self, margins: Skew, seen: Skew) -> Skew {
        // The greatest skew that was seen is seldom the greatest that there is.
        let side = |margin: u32, seen: u32, widest: u32| {
            if seen > margin {
                seen.saturating_add(seen / 2).min(widest)
            } else {
                margin
            }
        };
        Skew {
            early: side(margins.early, seen.early, self.widest.early),
            late: side(margins.late, seen.late, self.widest.late),
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Span;
    use jiff::civil::datetime;
    use jiff::tz::TimeZone;
    use proptest::prelude::*;

    use super::*;

    fn one_minute() -> Period {
        Period::starting_at(
            datetime(2024, 3, 1, 13, 0, 0, 0),
            Span::new().minutes(1),
            &TimeZone::UTC,
        )
        .unwrap()
    }

    #[test]
    fn missing_and_absurd_times_show_no_skew_and_hide_none() {
        let late = unix_nanos(one_minute().start) - 90 * NANOS_PER_SECOND;
        assert_eq!(
            Skew::of(&[0, 1, u64::MAX, late], &one_minute()),
            Skew { early: 0, late: 90 }
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_skew_of_a_record_is_the_least_that_finds_it(seconds in -200..200i64, nanos in -1..2i32) {
            let partition = one_minute();
            let time = partition.start + SignedDuration::new(seconds, nanos);
            let range = time..time + SignedDuration::from_nanos(1);
            let skew = Skew::of(&[unix_nanos(time)], &partition);
            prop_assert!(partition.overlaps(&skew.around(&range)));
            let less = Skew { early: skew.early.saturating_sub(1), late: skew.late.saturating_sub(1) };
            prop_assert!(less == skew || !partition.overlaps(&less.around(&range)));
        }
    }
}
