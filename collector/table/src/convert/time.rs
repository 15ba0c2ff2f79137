//! Dates and times. The zone is always given: the process's own plays no part.

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::number::{Excess, is_digits};
use super::scalar::{BEYOND_CALENDAR, Scalar, timestamp};
use super::types::Typed;
use crate::Misfit;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const AMBIGUOUS: &str = "it may be a day or seconds since 1970; write a day as yyyy-mm-dd";

/// What a value says about time.
#[derive(Clone, Copy)]
pub(super) enum When {
    Day(Date),
    /// Without an offset.
    Local(DateTime),
    /// Nanoseconds since 1970.
    Instant(i128),
}

/// `None` if the value does not look like a time at all.
pub(super) fn read(value: Scalar<'_>) -> Option<Result<When, Misfit>> {
    let nanos = match value {
        Scalar::Int(number) if is_packed_date(number) => {
            return Some(Err(AMBIGUOUS.to_owned().into()));
        }
        Scalar::Text(text) if text.parse().is_ok_and(is_packed_date) => {
            return Some(Err(AMBIGUOUS.to_owned().into()));
        }
        Scalar::Time(nanos) => Ok(nanos),
        Scalar::Int(seconds) => Ok(i128::from(seconds) * NANOS_PER_SECOND),
        Scalar::Text(text) if let Some(when) = parse(text) => return Some(Ok(when)),
        Scalar::Text(text)
            if let Some(day) = text.get(..10).filter(|day| is_impossible_day(day)) =>
        {
            return Some(Err(format!("there is no day {day}").into()));
        }
        _ => value.number()?.to_integer(9, Excess::Floor),
    };
    Some(nanos.map(When::Instant).map_err(|_| BEYOND_CALENDAR.into()))
}

/// MySQL reads `20210929` as a day and ClickHouse as seconds in 1970, so neither reading is safe.
fn is_packed_date(number: i64) -> bool {
    (19_000_101..=21_991_231).contains(&number)
        && Date::new(
            (number / 10_000) as i16,
            (number / 100 % 100) as i8,
            (number % 100) as i8,
        )
        .is_ok()
}

fn is_impossible_day(text: &str) -> bool {
    fields(text, '-', [4, 2, 2]).is_some() && parse(text).is_none()
}

impl When {
    pub fn date<'a>(
        self,
        range: &RangeInclusive<i32>,
        zone: &TimeZone,
    ) -> Result<Typed<'a>, Misfit> {
        let days = self
            .local(zone)?
            .date()
            .duration_since(EPOCH.date())
            .as_secs()
            / SECONDS_PER_DAY;
        let day = |days: &i32| after_epoch(i64::from(*days) * SECONDS_PER_DAY).date();
        let days = i32::try_from(days).ok().filter(|days| range.contains(days));
        days.map(Typed::Date).ok_or_else(|| {
            format!(
                "it is outside {} to {}",
                day(range.start()),
                day(range.end())
            )
            .into()
        })
    }

    pub fn instant<'a>(
        self,
        digits: u8,
        range: &RangeInclusive<i64>,
        zone: &TimeZone,
    ) -> Result<Typed<'a>, Misfit> {
        let nanos = match self {
            Self::Instant(nanos) => nanos,
            Self::Day(_) | Self::Local(_) => {
                let local = self.local(zone)?;
                let offset = match zone.to_ambiguous_timestamp(local).offset() {
                    AmbiguousOffset::Unambiguous { offset } => offset,
                    AmbiguousOffset::Fold { before, .. } => before,
                    // A day whose midnight is skipped still has a start.
                    AmbiguousOffset::Gap { before, .. } if matches!(self, Self::Day(_)) => before,
                    AmbiguousOffset::Gap { .. } => {
                        let zone = zone.iana_name().unwrap_or("its zone");
                        return Err(format!("the clocks of {zone} skip that time").into());
                    }
                };
                nanos_since_epoch(local) - i128::from(offset.seconds()) * NANOS_PER_SECOND
            }
        };
        if i64::try_from(nanos.div_euclid(NANOS_PER_SECOND))
            .is_ok_and(|second| range.contains(&second))
        {
            return Ok(Typed::Time(nanos - nanos.rem_euclid(tick(digits).into())));
        }
        let first = after_epoch(*range.start());
        let last = after_epoch(*range.end());
        Err(
            format!("it is outside {first}Z to {last}Z (a number counts seconds since 1970)")
                .into(),
        )
    }

    pub fn wall_clock<'a>(self, digits: u8, zone: &TimeZone) -> Result<Typed<'a>, Misfit> {
        let local = self.local(zone)?;
        let excess = SignedDuration::from_nanos((local.subsec_nanosecond() % tick(digits)).into());
        Ok(Typed::WallClock(local.saturating_sub(excess)))
    }

    /// Whether it has more than `digits` digits after the second.
    pub fn is_finer_than(self, digits: u8) -> bool {
        match self {
            Self::Day(_) => false,
            Self::Local(local) => local.subsec_nanosecond() % tick(digits) != 0,
            Self::Instant(nanos) => nanos % i128::from(tick(digits)) != 0,
        }
    }

    pub fn has_time_of_day(self, zone: &TimeZone) -> bool {
        self.local(zone)
            .is_ok_and(|local| local != DateTime::from(local.date()))
    }

    fn local(self, zone: &TimeZone) -> Result<DateTime, Misfit> {
        match self {
            Self::Day(day) => Ok(day.into()),
            Self::Local(local) => Ok(local),
            Self::Instant(nanos) => Ok(zone.to_datetime(timestamp(nanos)?)),
        }
    }
}

/// The nanoseconds in a column's smallest step.
fn tick(digits: u8) -> i32 {
    10_i32.pow(9_u8.saturating_sub(digits).into())
}

fn after_epoch(seconds: i64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_secs(seconds))
}

fn nanos_since_epoch(time: DateTime) -> i128 {
    time.duration_since(EPOCH).as_nanos()
}

/// Reads `yyyy-mm-dd[ HH:MM:SS[.fff][offset]]`. The library's parser would turn second 60 into 59,
/// and ignore a zone.
fn parse(text: &str) -> Option<When> {
    let (day, rest) = text.split_at_checked(10)?;
    let [year, month, day] = fields(day, '-', [4, 2, 2])?;
    let day = Date::new(year, month as i8, day as i8).ok()?;
    if rest.is_empty() {
        return Some(When::Day(day));
    }
    let (clock, rest) = rest.strip_prefix([' ', 'T', 't'])?.split_at_checked(8)?;
    let [hour, minute, second] = fields(clock, ':', [2, 2, 2])?;
    let (fraction, offset) =
        rest.split_at(rest.find(['Z', 'z', '+', '-', ' ']).unwrap_or(rest.len()));
    let fraction = if fraction.is_empty() {
        "0"
    } else {
        fraction.strip_prefix('.').filter(|f| is_digits(f))?
    };
    let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
    let nanos = digits.fold(0, |nanos, digit| nanos * 10 + i32::from(digit - b'0'));
    let local = day.to_datetime(Time::new(hour as i8, minute as i8, second as i8, nanos).ok()?);
    if offset.is_empty() {
        return Some(When::Local(local));
    }
    let offset = offset_seconds(offset.strip_prefix(' ').unwrap_or(offset))?;
    Some(When::Instant(
        nanos_since_epoch(local) - offset * NANOS_PER_SECOND,
    ))
}

/// Reads `Z`, `+HH`, `+HHMM` or `+HH:MM`.
fn offset_seconds(text: &str) -> Option<i128> {
    if text.eq_ignore_ascii_case("Z") {
        return Some(0);
    }
    let (hours, rest) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = if rest.is_empty() {
        "00"
    } else {
        rest.strip_prefix(':').unwrap_or(rest)
    };
    let hours = field(hours, 2).filter(|h| *h < 24)?;
    let minutes = field(minutes, 2).filter(|m| *m < 60)?;
    Some(i128::from(hours * 60 + minutes) * if text.starts_with('-') { -60 } else { 60 })
}

/// `text` is exactly as long as the fields and their separators.
fn fields(text: &str, separator: char, widths: [usize; 3]) -> Option<[i16; 3]> {
    let mut parts = text.split(separator);
    let [first, second, third] = widths.map(|width| field(parts.next()?, width));
    Some([first?, second?, third?])
}

fn field(text: &str, width: usize) -> Option<i16> {
    (text.len() == width && is_digits(text)).then(|| text.parse().ok())?
}
