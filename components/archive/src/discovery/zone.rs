//! Telling the zone of a key from when its object was uploaded, and from its records' times.

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::keys::{Writer, Zone};
use crate::period::{Margin, Period};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
/// The zones that are not a whole number of hours from UTC, in minutes.
const ODD_ZONES: [i64; 10] = [-210, -150, 210, 270, 330, 345, 390, 570, 630, 765];
/// How long a record usually waits for its upload.
const USUAL_DELAY: i64 = 16 * MINUTE;

/// One object's times, in seconds since 1970. Those of its key are read as UTC.
pub(super) struct Evidence {
    key_start: i64,
    key_end: i64,
    margin: Margin,
    is_always_utc: bool,
    uploaded: Option<i64>,
    record: Option<i64>,
}

impl Evidence {
    pub fn new(
        period: Period,
        writer: Option<&Writer>,
        uploaded: Option<Timestamp>,
        record_nanos: Option<u64>,
    ) -> Self {
        Self {
            key_start: period.start.as_second(),
            key_end: period.end.as_second(),
            margin: writer.map_or(Margin::NONE, |writer| writer.margin),
            is_always_utc: writer.is_some_and(|writer| writer.zone == Zone::Utc),
            uploaded: uploaded.map(Timestamp::as_second),
            record: record_nanos.map(|nanos| (nanos / 1_000_000_000).cast_signed()),
        }
    }

    /// The offset nearest to UTC that puts `time` into the key's period.
    fn offset_of(&self, time: Option<i64>) -> Option<i64> {
        let least = self.key_start - USUAL_DELAY - time?;
        let most =
            self.key_end + i64::from(self.margin.after).min(USUAL_DELAY) + 2 * MINUTE - time?;
        let whole_hours = (-12..=14).map(|hours| hours * HOUR);
        let zones = whole_hours.chain(ODD_ZONES.map(|minutes| minutes * MINUTE));
        zones
            .filter(|offset| (least..=most).contains(offset))
            .min_by_key(|offset| offset.abs())
    }

    /// Records may come late, and an object may be a copy. So either of the two speaks for UTC, and
    /// for another zone the records count most.
    pub fn offset(&self) -> Option<Offset> {
        let by_upload = self.offset_of(self.uploaded);
        let seconds = match self.offset_of(self.record) {
            _ if self.is_always_utc || by_upload == Some(0) => 0,
            Some(by_record) => by_record,
            None => by_upload?,
        };
        Offset::from_seconds(seconds as i32).ok()
    }

    /// Whether neither the records nor the upload are within so many `seconds` of the key.
    pub fn is_further_than(&self, seconds: u32) -> bool {
        let first = self.key_start - i64::from(self.margin.before + seconds);
        let last = self.key_end + i64::from(self.margin.after + seconds);
        let is_near = |time: i64| (first..=last).contains(&time);
        self.record.is_some_and(|time| !is_near(time)) && !self.uploaded.is_some_and(is_near)
    }
}

/// What covers keys at `offset` as well as in UTC, in summer and in winter.
pub(super) fn margin_for(offset: Offset) -> Margin {
    let seconds = offset.seconds().unsigned_abs() + HOUR as u32;
    match offset.seconds() {
        0 => Margin::NONE,
        1.. => Margin::new(seconds, 0),
        _ => Margin::new(0, seconds),
    }
}
