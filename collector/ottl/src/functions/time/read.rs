//! A time from text.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::layout::{MONTHS, Part, Unit, WEEKDAYS};
use super::zones::Stated;
use crate::error::{Ran, RunError};

/// A date with no year is in this one, unless that puts it further ahead than this.
const FURTHEST_AHEAD: SignedDuration = SignedDuration::from_hours(7 * 24);

pub(super) fn time(parts: &[Part], text: &str, location: &TimeZone) -> Ran<ZonedDateTime> {
    let mut reader = Reader {
        rest: text,
        month: 1,
        day: 1,
        ..Reader::default()
    };
    let mismatch = |rest: &str| {
        RunError::new(format_args!(
            "the time departs from its format at byte {}",
            text.len() - rest.len()
        ))
    };
    for (index, part) in parts.iter().enumerate() {
        let before = reader.rest;
        reader
            .part(*part, &parts[index + 1..])
            .ok_or_else(|| mismatch(before))?;
    }
    if !reader.rest.is_empty() {
        return Err(mismatch(reader.rest));
    }
    let wall = reader
        .wall()
        .ok_or_else(|| RunError::new("the month has no such day"))?;
    if wall.year() > 0 {
        return reader.zone.resolve(wall, location);
    }
    let now = Timestamp::now();
    let in_year = |year| {
        // Counted from the first of the month, so that 29 February can become 1 March.
        let first = Date::new(year, wall.month(), 1).map_err(RunError::new)?;
        let date = first.saturating_add(SignedDuration::from_hours(24 * i64::from(wall.day() - 1)));
        reader
            .zone
            .resolve(DateTime::from_parts(date, wall.time()), location)
    };
    let year = location.to_datetime(now).year();
    let time = in_year(year)?;
    if time.timestamp().duration_since(now) > FURTHEST_AHEAD {
        in_year(year - 1)
    } else {
        Ok(time)
    }
}

#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    year: i16,
    month: i8,
    day: i8,
    hour: i8,
    minute: i8,
    second: i8,
    nanos: i32,
    afternoon: Option<bool>,
    zone: Stated<'t>,
}

impl<'t> Reader<'t> {
    fn wall(&self) -> Option<DateTime> {
        let hour = match self.afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        DateTime::new(
            self.year,
            self.month,
            self.day,
            hour,
            self.minute,
            self.second,
            self.nanos,
        )
        .ok()
    }

    fn part(&mut self, part: Part, following: &[Part]) -> Option<()> {
        if matches!(
            part,
            Part::Number(..) | Part::Year | Part::ShortYear | Part::AnyYear | Part::AnyOffset
        ) {
            self.rest = self.rest.trim_ascii_start();
        }
        match part {
            // A run of spaces matches any other, and the end of the text.
            Part::Literal(' ') if self.rest.is_empty() || following.first() == Some(&part) => {}
            Part::Literal(' ') => self.rest = self.rest.strip_prefix(' ')?.trim_start_matches(' '),
            Part::Literal(literal) => self.rest = self.rest.strip_prefix(literal)?,
            Part::Number(unit, _) => self.number(unit, following)?,
            Part::Year => self.year = self.digits(4, 4)? as i16,
            Part::ShortYear => self.year = self.short_year()?,
            Part::AnyYear => {
                self.year = self
                    .digits(4, 4)
                    .map(|year| year as i16)
                    .or_else(|| self.short_year())?
            }
            Part::MonthName { short } => self.month = self.name(&MONTHS, short)? as i8 + 1,
            Part::WeekdayName { short } => _ = self.name(&WEEKDAYS, short)?,
            Part::Meridiem(words) => {
                self.afternoon = Some(words.iter().position(|word| self.skip(word))? == 1);
            }
            Part::Fraction { .. } => self.fraction(),
            Part::ZoneName => self.zone.name = self.take(zone_name_length(self.rest)?),
            Part::AnyOffset if self.skip("Z") => self.zone.name = "UTC",
            Part::AnyOffset => {
                self.offset(2, "")
                    .or_else(|| self.offset(2, ":"))
                    .or_else(|| self.offset(1, ""))?;
            }
            Part::Offset { fields, separator } => self.offset(fields, separator)?,
        }
        Some(())
    }

    fn take(&mut self, length: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i32> {
        let count = self
            .rest
            .bytes()
            .take(most)
            .take_while(u8::is_ascii_digit)
            .count();
        if count < least {
            None
        } else {
            self.take(count).parse().ok()
        }
    }

    fn short_year(&mut self) -> Option<i16> {
        self.digits(2, 2)
            .map(|year| year as i16 + if year >= 69 { 1900 } else { 2000 })
    }

    fn number(&mut self, unit: Unit, following: &[Part]) -> Option<()> {
        let number = self.digits(1, 2)? as i8;
        let (field, range) = match unit {
            Unit::Month => (&mut self.month, 1..=12),
            Unit::Day => (&mut self.day, 1..=31),
            Unit::Hour => (&mut self.hour, 0..=23),
            Unit::HourOfTwelve => (&mut self.hour, 0..=12),
            Unit::Minute => (&mut self.minute, 0..=59),
            Unit::Second => (&mut self.second, 0..=59),
        };
        *field = number;
        // Seconds may have a fraction that the format does not mention.
        let next = || {
            following
                .iter()
                .find(|part| !matches!(part, Part::Literal(_)))
        };
        if unit == Unit::Second && !matches!(next(), Some(Part::Fraction { .. })) {
            self.fraction();
        }
        range.contains(&number).then_some(())
    }

    fn fraction(&mut self) {
        let Some(after) = self.rest.strip_prefix(['.', ',']) else {
            return;
        };
        let count = after.bytes().take_while(u8::is_ascii_digit).count();
        if count > 0 {
            let digits = after[..count]
                .bytes()
                .chain(std::iter::repeat(b'0'))
                .take(9);
            self.nanos = digits.fold(0, |nanos, digit| nanos * 10 + i32::from(digit - b'0'));
            self.rest = &after[count..];
        }
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<usize> {
        names.iter().position(|name| {
            let name = if short { &name[..3] } else { name };
            let found = self
                .rest
                .get(..name.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(name));
            if found {
                self.take(name.len());
            }
            found
        })
    }

    /// Consumes nothing if it fails, so that another form can be tried.
    fn offset(&mut self, fields: usize, separator: &str) -> Option<()> {
        let mut ahead = Reader {
            rest: self.rest.strip_prefix(['+', '-'])?,
            ..Reader::default()
        };
        let mut seconds = ahead.digits(2, 2).filter(|hours| *hours <= 24)? * 3600;
        for weight in &[60, 1][..fields - 1] {
            ahead.rest = ahead.rest.strip_prefix(separator)?;
            seconds += ahead.digits(2, 2).filter(|field| *field <= 60)? * weight;
        }
        self.zone.east = Some(if self.rest.starts_with('-') {
            -seconds
        } else {
            seconds
        });
        self.rest = ahead.rest;
        Some(())
    }
}

/// How much of the start of `text` has the shape of a zone's abbreviation.
fn zone_name_length(text: &str) -> Option<usize> {
    let signed_hours = |text: &str| {
        let digits = text.strip_prefix(['+', '-'])?;
        let count = digits.bytes().take_while(u8::is_ascii_digit).count();
        (digits[..count].parse::<u8>().ok()? <= 23).then_some(count + 1)
    };
    if let Some(after) = text.strip_prefix("GMT") {
        return Some(3 + signed_hours(after).unwrap_or(0));
    }
    if let Some(name) = ["UTC", "ChST", "MeST", "WITA"]
        .iter()
        .find(|name| text.starts_with(**name))
    {
        return Some(name.len());
    }
    match text.bytes().take_while(u8::is_ascii_uppercase).count() {
        3 => Some(3),
        count @ (4 | 5) if text[..count].ends_with('T') => Some(count),
        _ => signed_hours(text),
    }
}
