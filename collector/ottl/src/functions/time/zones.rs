//! Which instant a wall-clock time means.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};

use crate::error::{Ran, RunError};

/// How many of a zone's changes, each way from a time, are searched for an abbreviation.
const NEARBY_CHANGES: usize = 4;

/// What the text says of its zone.
#[derive(Default)]
pub(super) struct Stated<'t> {
    /// An abbreviation, or empty.
    pub name: &'t str,
    /// Seconds ahead of UTC.
    pub east: Option<i32>,
}

impl Stated<'_> {
    pub fn resolve(&self, wall: DateTime, location: &TimeZone) -> Ran<ZonedDateTime> {
        let instant = |offset: Offset| {
            offset
                .to_timestamp(wall)
                .map_err(|_| RunError::new("the time is too near the end of the year 9999"))
        };
        let as_utc = instant(Offset::UTC)?;
        let (offset, zone) = match (self.name, self.east) {
            ("UTC", _) => (Offset::UTC, TimeZone::UTC),
            // Two look-ups choose as Go does, for a time that the clocks skip or repeat.
            ("", None) => (
                location.to_offset(instant(location.to_offset(as_utc))?),
                location.clone(),
            ),
            (name, Some(east)) => {
                let offset = Offset::from_seconds(east).map_err(RunError::new)?;
                let there = location.to_offset_info(instant(offset)?);
                let agrees =
                    there.offset() == offset && (name.is_empty() || name == there.abbreviation());
                (
                    offset,
                    if agrees {
                        location.clone()
                    } else {
                        fixed(name, offset)
                    },
                )
            }
            (name, None) => by_name(name, as_utc, location).ok_or_else(|| {
                RunError::new("the zone's abbreviation is unknown; give a location that uses it")
            })?,
        };
        Ok(instant(offset)?.to_zoned_datetime(zone))
    }
}

/// An abbreviation is one of the location's, or `GMT` and hours, or the name of a zone, as `EST`
/// and `CET` are.
fn by_name(name: &str, near: Timestamp, location: &TimeZone) -> Option<(Offset, TimeZone)> {
    let within = |zone: TimeZone| Some((offset_called(name, near, &zone)?, zone));
    let from_greenwich = || {
        let offset = Offset::from_hours(name.strip_prefix("GMT")?.parse().ok()?).ok()?;
        Some((offset, fixed(name, offset)))
    };
    within(location.clone())
        .or_else(from_greenwich)
        .or_else(|| within(TimeZone::get(name).ok()?))
}

fn offset_called(name: &str, near: Timestamp, zone: &TimeZone) -> Option<Offset> {
    let current = zone.to_offset_info(near);
    if current.abbreviation() == name {
        return Some(current.offset());
    }
    let mut changes = zone
        .preceding(near)
        .take(NEARBY_CHANGES)
        .chain(zone.following(near).take(NEARBY_CHANGES));
    changes
        .find(|change| change.abbreviation() == name)
        .map(|change| change.offset())
}

/// Only a POSIX rule can give a fixed offset a name. It counts westward.
fn fixed(name: &str, offset: Offset) -> TimeZone {
    let named =
        (!name.is_empty()).then(|| TimeZone::posix(&format!("<{name}>{}", offset.negate())));
    named
        .and_then(Result::ok)
        .unwrap_or(TimeZone::fixed(offset))
}
