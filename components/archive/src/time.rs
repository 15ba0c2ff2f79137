//! Times and zones as people write them.

use std::ops::Range;

use freshet_config::InvalidValue;
use jiff::civil::date;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// The zone that `name` gives, unless it is absent or empty.
pub(crate) fn parse_zone(name: Option<&str>) -> Result<Option<TimeZone>, InvalidValue> {
    match name {
        None | Some("") => Ok(None),
        Some("UTC") => Ok(Some(TimeZone::UTC)),
        Some("Local") => Ok(Some(TimeZone::system())),
        Some(name) => TimeZone::get(name)
            .map(Some)
            .map_err(|_| format!("{name:?} is not an IANA zone, such as Europe/Berlin").into()),
    }
}

/// The day, hour, minute, second or instant that `text` names. Without an offset it is UTC.
pub fn parse_time(text: &str) -> Result<Range<Timestamp>, InvalidValue> {
    let invalid = || {
        format!(
            "{text:?} is not a time; write YYYY-MM-DDTHH:MM in UTC, or add an offset such as +02:00"
        )
    };
    // `date` and databases print a space before the offset.
    let joined = text
        .trim()
        .replace(" UTC", "Z")
        .replace(" +", "+")
        .replace(" -", "-");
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
    let start = offset
        .unwrap_or(Offset::UTC)
        .to_timestamp(civil)
        .map_err(|_| invalid())?;
    Ok(start..start + length)
}

/// A range with both ends included, as it is written.
pub fn describe_range(range: &Range<Timestamp>) -> String {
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
