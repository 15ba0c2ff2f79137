//! The stretch of time that a partition folder stands for.

use std::ops::Range;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Span, Timestamp};

/// Keeps a folder such as `42` or `7351` from passing for a year.
pub(crate) const PLAUSIBLE_YEARS: Range<i16> = 1970..2200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
    /// When clocks go back the same folder is written again, this much later.
    repeat: SignedDuration,
}

impl Period {
    /// For a folder that says nothing about the year.
    pub const ALWAYS: Self =
        Self { start: Timestamp::MIN, end: Timestamp::MAX, repeat: SignedDuration::ZERO };

    /// The narrowest period that `fields` pin down, or `None` if they name no real time.
    pub fn of(fields: BrokenDownTime, zone: &TimeZone) -> Option<Self> {
        if let Some(start) = fields.timestamp() {
            let end = start.checked_add(SignedDuration::from_secs(1)).ok()?;
            return Some(Self { start, end, repeat: SignedDuration::ZERO });
        }
        let Some(year) = fields.year().or(fields.iso_week_year()) else { return Some(Self::ALWAYS) };
        if !PLAUSIBLE_YEARS.contains(&year) {
            return None;
        }
        let zone = fields.offset().map_or_else(|| zone.clone(), TimeZone::fixed);
        let (first, length) = civil_period(fields, year)?;
        let after = first.checked_add(length).ok()?;
        let start = zone.to_ambiguous_timestamp(first).earlier().ok()?;
        let length = first.duration_until(after);
        if let AmbiguousOffset::Fold { before, after } = zone.to_ambiguous_timestamp(first).offset()
            && length <= after.duration_until(before)
        {
            return Some(Self { start, end: start + length, repeat: after.duration_until(before) });
        }
        let last_second = zone.to_ambiguous_timestamp(after - SignedDuration::from_secs(1)).later().ok()?;
        Some(Self { start, end: last_second + SignedDuration::from_secs(1), repeat: SignedDuration::ZERO })
    }

    pub fn overlaps(&self, range: &Range<Timestamp>) -> bool {
        [SignedDuration::ZERO, self.repeat]
            .into_iter()
            .any(|shift| self.start + shift < range.end && range.start < self.end + shift)
    }
}

fn civil_period(mut fields: BrokenDownTime, year: i16) -> Option<(DateTime, Span)> {
    let midnight = |date: Date, length: Span| Some((date.to_datetime(Time::MIN), length));
    let Ok(date) = fields.to_date() else {
        if fields.month().is_some() && fields.day().is_some() {
            return None;
        }
        if let Some(month) = fields.month() {
            return midnight(Date::new(year, month, 1).ok()?, Span::new().months(1));
        }
        let sunday_based = fields.sunday_based_week().is_some();
        fields.set_weekday(Some(if sunday_based { Weekday::Sunday } else { Weekday::Monday }));
        return match fields.to_date() {
            Ok(first_day) => midnight(first_day, Span::new().weeks(1)),
            // An ISO week-numbering year reaches a few days past each end of the calendar's.
            Err(_) if fields.year().is_none() => {
                midnight(Date::new(year - 1, 12, 29).ok()?, Span::new().weeks(54))
            }
            Err(_) => midnight(Date::new(year, 1, 1).ok()?, Span::new().years(1)),
        };
    };
    let length = match (fields.hour(), fields.minute(), fields.second()) {
        (None, ..) => return midnight(date, Span::new().days(1)),
        (Some(_), None, _) => Span::new().hours(1),
        (Some(_), Some(_), None) => Span::new().minutes(1),
        (Some(_), Some(_), Some(_)) => Span::new().seconds(1),
    };
    Some((date.to_datetime(fields.to_time().ok()?), length))
}
