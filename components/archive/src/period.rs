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
    /// The start and end of a second stretch in which the same folder is written. That happens when
    /// clocks go back, and when a calendar year begins and ends in weeks of the same number.
    again: Option<(Timestamp, Timestamp)>,
    margin: Margin,
}

/// By how many seconds a writer's records can lie before the period of their key, and after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Margin {
    pub before: u32,
    pub after: u32,
}

impl Margin {
    pub const NONE: Self = Self::both(0);

    pub const fn new(before: u32, after: u32) -> Self {
        Self { before, after }
    }

    pub const fn both(seconds: u32) -> Self {
        Self::new(seconds, seconds)
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.before + other.before, self.after + other.after)
    }

    pub fn max(self, other: Self) -> Self {
        Self::new(self.before.max(other.before), self.after.max(other.after))
    }
}

impl Period {
    /// For a folder that says nothing about the year.
    pub const ALWAYS: Self = Self {
        start: Timestamp::MIN,
        end: Timestamp::MAX,
        again: None,
        margin: Margin::NONE,
    };

    /// The narrowest period that `fields` pin down, or `None` if they name no real time.
    pub fn of(fields: BrokenDownTime, zone: &TimeZone) -> Option<Self> {
        if let Some(start) = fields.timestamp() {
            let end = start.checked_add(SignedDuration::from_secs(1)).ok()?;
            return Some(Self {
                start,
                end,
                ..Self::ALWAYS
            });
        }
        let Some(year) = fields.year().or(fields.iso_week_year()) else {
            return Some(Self::ALWAYS);
        };
        if !PLAUSIBLE_YEARS.contains(&year) {
            return None;
        }
        let zone = fields
            .offset()
            .map_or_else(|| zone.clone(), TimeZone::fixed);
        let week = fields
            .iso_week()
            .or(fields.sunday_based_week())
            .or(fields.monday_based_week());
        if week.is_some() && fields.year().is_some() && fields.to_date().is_err() {
            return Self::of_week(&fields, year, &zone);
        }
        let (first, length) = civil_period(fields, year)?;
        Self::starting_at(first, length, &zone)
    }

    /// The times at which clocks in `zone` show `first`, or up to `length` later.
    pub fn starting_at(first: DateTime, length: Span, zone: &TimeZone) -> Option<Self> {
        let after = first.checked_add(length).ok()?;
        let start = zone.to_ambiguous_timestamp(first).earlier().ok()?;
        let length = first.duration_until(after);
        if let AmbiguousOffset::Fold { before, after } = zone.to_ambiguous_timestamp(first).offset()
            && length <= after.duration_until(before)
        {
            let repeat = start + after.duration_until(before);
            return Some(Self {
                start,
                end: start + length,
                again: Some((repeat, repeat + length)),
                margin: Margin::NONE,
            });
        }
        let last_second = zone
            .to_ambiguous_timestamp(after - SignedDuration::from_secs(1))
            .later()
            .ok()?;
        Some(Self {
            start,
            end: last_second + SignedDuration::from_secs(1),
            ..Self::ALWAYS
        })
    }

    /// A week under a calendar year, which cuts the weeks at its ends short.
    fn of_week(fields: &BrokenDownTime, year: i16, zone: &TimeZone) -> Option<Self> {
        let all_days = Date::new(year, 1, 1).ok()?.series(Span::new().days(1));
        let days: Vec<_> = all_days
            .take_while(|day| day.year() == year)
            .filter(|day| is_in_week(*day, fields))
            .collect();
        let mut runs = days.chunk_by(|day, next| day.day_of_year() + 1 == next.day_of_year());
        let period_of = |run: &[Date]| {
            Self::starting_at(
                run[0].to_datetime(Time::MIN),
                Span::new().days(run.len() as i64),
                zone,
            )
        };
        let first = period_of(runs.next()?)?;
        let again = runs
            .next()
            .and_then(period_of)
            .map(|second| (second.start, second.end));
        Some(Self { again, ..first })
    }

    pub fn widened(self, margin: Margin) -> Self {
        Self { margin, ..self }
    }

    /// The same, with margins that reach no further than those of `outer`.
    pub fn held_within(self, outer: &Self) -> Self {
        let bounds = outer.reach();
        let room = |from: Timestamp, to: Timestamp| {
            from.duration_until(to).as_secs().clamp(0, u32::MAX.into()) as u32
        };
        self.widened(Margin::new(
            self.margin.before.min(room(bounds.start, self.start)),
            self.margin.after.min(room(self.last_end(), bounds.end)),
        ))
    }

    /// The times that its records are expected to have.
    pub fn reach(&self) -> Range<Timestamp> {
        let seconds = |count: u32| SignedDuration::from_secs(count.into());
        let start = self.start.checked_sub(seconds(self.margin.before));
        let end = self.last_end().checked_add(seconds(self.margin.after));
        start.unwrap_or(Timestamp::MIN)..end.unwrap_or(Timestamp::MAX)
    }

    /// Whether it overlaps `range`, or its margins do.
    pub fn may_hold(&self, range: &Range<Timestamp>) -> bool {
        if self.margin == Margin::NONE {
            return self.overlaps(range);
        }
        let reach = self.reach();
        reach.start < range.end && range.start < reach.end
    }

    pub fn overlaps(&self, range: &Range<Timestamp>) -> bool {
        self.start_in(range).is_some()
    }

    /// The start of the first stretch that overlaps `range`.
    pub fn start_in(&self, range: &Range<Timestamp>) -> Option<Timestamp> {
        let mut stretches = std::iter::once((self.start, self.end)).chain(self.again);
        stretches
            .find(|(start, end)| *start < range.end && range.start < *end)
            .map(|(start, _)| start)
    }

    pub fn lies_within(&self, range: &Range<Timestamp>) -> bool {
        range.start <= self.start && self.last_end() <= range.end
    }

    /// The end of the last stretch.
    pub fn last_end(&self) -> Timestamp {
        self.again.map_or(self.end, |(_, end)| end)
    }

    /// Of the first stretch.
    pub fn length(&self) -> SignedDuration {
        self.start.duration_until(self.end)
    }
}

/// Whether `day` has the week's number in `fields`, and whatever else they say about a date.
fn is_in_week(day: Date, fields: &BrokenDownTime) -> bool {
    // The days before a year's first Sunday, or Monday, are its week 0.
    let week_number =
        |days_into_week: i8| ((day.day_of_year() + 6 - i16::from(days_into_week)) / 7) as i8;
    let numbers = [
        (fields.iso_week(), day.iso_week_date().week()),
        (
            fields.sunday_based_week(),
            week_number(day.weekday().to_sunday_zero_offset()),
        ),
        (
            fields.monday_based_week(),
            week_number(day.weekday().to_monday_zero_offset()),
        ),
        (fields.month(), day.month()),
        (fields.day(), day.day()),
    ];
    numbers
        .into_iter()
        .all(|(written, actual)| written.is_none_or(|written| written == actual))
        && fields
            .weekday()
            .is_none_or(|weekday| weekday == day.weekday())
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
        fields.set_weekday(Some(Weekday::Monday));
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
