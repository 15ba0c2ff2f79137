//! Times and zones as people write them.

use std::ops::Range;

use freshet_config::InvalidValue;
use jiff::civil::date;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

pub use crate::moment::Moment;

/// With [`LAST_DAY`], the range that stands for all of an archive.
pub const FIRST_DAY: &str = "1970-01-01";
/// Databases can hold the times up to it.
pub const LAST_DAY: &str = "2105-12-31";

/// The zone that `name` gives, unless it is absent or empty.
pub(crate) fn parse_zone(name: Option<&str>) -> Result<Option<TimeZone>, InvalidValue> {
    match name {
        None | Some("") => Ok(None),
        Some("UTC") => Ok(Some(TimeZone::UTC)),
        Some("Local") => Ok(Some(TimeZone::system())),
        Some(name) => TimeZone::get(name)
            .or_else(|_| DateTimeParser::new().parse_time_zone(name.trim_start_matches("UTC")))
            .map(Some)
            .map_err(|_| format!("{name:?} is not an IANA zone, such as Europe/Berlin, or an offset, such as +02:00").into()),
    }
}

/// A time without the zone's name that it ends in, and that zone. An abbreviation such as `CST` is
/// none, because it stands for several.
pub(crate) fn split_zone(text: &str) -> (&str, Option<TimeZone>) {
    let parts = text.trim_end_matches(']').rsplit_once([' ', '[']);
    let zone = parts.and_then(|(time, name)| match name {
        "local" | "Local" => Some((time, TimeZone::system())),
        "GMT" | "utc" => Some((time, TimeZone::UTC)),
        _ => Some((
            time,
            TimeZone::get(name).ok().filter(|_| name.contains('/'))?,
        )),
    });
    zone.map_or((text, None), |(time, zone)| (time.trim_end(), Some(zone)))
}

/// `date` and databases print a space before the offset.
fn joined(text: &str) -> String {
    text.trim()
        .replace(" UTC", "Z")
        .replace(" +", "+")
        .replace(" -", "-")
}

/// The offset that a time is written with, or else UTC.
pub(crate) fn offset_in(text: &str) -> Offset {
    let text = joined(text);
    let pieces = Pieces::parse(&text).ok();
    pieces
        .and_then(|pieces| pieces.to_numeric_offset())
        .unwrap_or(Offset::UTC)
}

/// The day, hour, minute, second or instant that `text` names. Without an offset or a zone it is
/// UTC.
pub fn parse_time(text: &str) -> Result<Range<Timestamp>, InvalidValue> {
    let invalid = || {
        format!(
            "{text:?} is not a time; write YYYY-MM-DDTHH:MM in UTC, or add an offset such as +02:00"
        )
    };
    let (time, zone) = split_zone(text.trim());
    let joined = joined(time);
    let pieces = Pieces::parse(&joined).map_err(|_| invalid())?;
    let offset = pieces.to_numeric_offset();
    if offset.is_none() && pieces.time_zone_annotation().is_some() {
        return Err(invalid().into());
    }
    // What follows the date, up to any offset.
    let clock = joined
        .split_once(['T', 't', ' '])
        .and_then(|(_, rest)| rest.split(['+', '-', 'Z', 'z']).next());
    let digits = clock
        .unwrap_or_default()
        .bytes()
        .filter(u8::is_ascii_digit)
        .count();
    let length = match pieces.time() {
        None => SignedDuration::from_hours(24),
        Some(time) if time.subsec_nanosecond() > 0 => SignedDuration::from_nanos(1),
        Some(_) if digits > 4 => SignedDuration::from_secs(1),
        Some(_) if digits > 2 => SignedDuration::from_mins(1),
        Some(_) => SignedDuration::from_hours(1),
    };
    // The end of the year 9999, which people write for "no end", leaves no room for a zone's
    // offset.
    let date = pieces.date().clamp(date(1970, 1, 1), date(9990, 1, 1));
    let civil = date.to_datetime(pieces.time().unwrap_or_default());
    let zone = offset
        .map(TimeZone::fixed)
        .or(zone)
        .unwrap_or(TimeZone::UTC);
    // Where clocks go back, the period takes in both times that they show it.
    let instant = |civil| zone.to_ambiguous_timestamp(civil);
    let last = civil + (length - SignedDuration::from_nanos(1));
    let start = instant(civil).compatible().map_err(|_| invalid())?;
    let last = instant(last).later().map_err(|_| invalid())?;
    Ok(start..last + SignedDuration::from_nanos(1))
}

/// Whether a range that ends then was given no end.
pub(crate) fn is_open_end(end: Timestamp) -> bool {
    static END: std::sync::LazyLock<Option<Timestamp>> =
        std::sync::LazyLock::new(|| parse_time(LAST_DAY).ok().map(|day| day.end));
    *END == Some(end)
}

/// A range with both ends included, as it is written.
pub fn describe_range(range: &Range<Timestamp>) -> String {
    if range.start == Timestamp::UNIX_EPOCH && is_open_end(range.end) {
        return "the first record to the last".to_owned();
    }
    let step = if range.end.subsec_nanosecond() == 0 {
        1_000_000_000
    } else {
        1
    };
    format!(
        "{} to {}",
        range.start,
        range.end - SignedDuration::from_nanos(step)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_lasts_as_long_as_its_last_field() {
        for (text, expected) in [
            ("2024-03-01", "2024-03-01T00:00:00Z to 2024-03-01T23:59:59Z"),
            (
                "2024-03-01 14",
                "2024-03-01T14:00:00Z to 2024-03-01T14:59:59Z",
            ),
            (
                "2024-03-01 13:00 UTC",
                "2024-03-01T13:00:00Z to 2024-03-01T13:00:59Z",
            ),
            (
                "2024-03-01T15:00+02:00",
                "2024-03-01T13:00:00Z to 2024-03-01T13:00:59Z",
            ),
            (
                "2024-03-01 08:00:00 -0500",
                "2024-03-01T13:00:00Z to 2024-03-01T13:00:00Z",
            ),
            (
                "2024-03-01T13:00:00.25Z",
                "2024-03-01T13:00:00.25Z to 2024-03-01T13:00:00.25Z",
            ),
        ] {
            assert_eq!(describe_range(&parse_time(text).unwrap()), expected);
        }
    }
}
