//! The ends of a range, as people type them.

use std::ops::Range;

use freshet_config::InvalidValue;
use jiff::civil::{Date, Weekday};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::time::{parse_time, split_zone};

const WEEKDAYS: [(&str, Weekday); 7] = [
    ("monday", Weekday::Monday),
    ("tuesday", Weekday::Tuesday),
    ("wednesday", Weekday::Wednesday),
    ("thursday", Weekday::Thursday),
    ("friday", Weekday::Friday),
    ("saturday", Weekday::Saturday),
    ("sunday", Weekday::Sunday),
];

/// One end of a range.
#[non_exhaustive]
pub struct Moment {
    /// A spelling that means the same on any day.
    pub absolute: String,
    /// The day, hour, minute or second that it names.
    pub period: Range<Timestamp>,
    /// It was counted back from now.
    pub is_relative: bool,
}

impl Moment {
    /// Reads the start of a range.
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, InvalidValue> {
        let typed = text.trim();
        let absolute = since_epoch(typed)
            .or_else(|| relative(typed, now))
            .unwrap_or_else(|| dated(typed, now));
        let period = parse_time(&absolute).map_err(|_| {
            format!(
                "{text:?} is not a time; write 2024-03-01, '2024-03-01 13:00', 'last tuesday 13:00', \
                 '3h ago', 2024-03-01T13:00:00+02:00 or '2024-03-01 13:00 Europe/Berlin'"
            )
        })?;
        Ok(Self {
            absolute,
            period,
            is_relative: since_epoch(typed).is_none() && relative(typed, now).is_some(),
        })
    }

    /// Reads the end of the range that begins here. A bare time of day is the next such time, in
    /// the zone of the start.
    pub fn parse_end(&self, text: &str, now: Timestamp) -> Result<Self, InvalidValue> {
        let clock = text.trim();
        let is_bare = clock
            .split_once(':')
            .is_some_and(|(hour, _)| hour.len() <= 2);
        if !is_bare {
            return Self::parse(text, now);
        }
        let (zone, name) = self.zone();
        let has_own_zone = clock.contains([' ', '+', '-', 'Z']);
        let suffix = if has_own_zone { "" } else { &name };
        let on = |day: Date| Self::parse(&format!("{day} {clock} {suffix}"), now);
        let day = zone.to_datetime(self.period.start).date();
        let end = match on(day) {
            Ok(end) if end.period.end <= self.period.start => on(day.tomorrow().unwrap_or(day)),
            end => end,
        };
        let end =
            end.map_err(|_| format!("{text:?} is not a time; a time of day is written 15:00"))?;
        Ok(Self {
            is_relative: self.is_relative,
            ..end
        })
    }

    /// The zone that it was given in, and how to write that after a time.
    fn zone(&self) -> (TimeZone, String) {
        if let (rest, Some(zone)) = split_zone(&self.absolute) {
            return (zone, self.absolute[rest.len()..].trim().to_owned());
        }
        let offset = crate::time::offset_in(&self.absolute);
        (TimeZone::fixed(offset), offset.to_string())
    }
}

/// Seconds, or milliseconds as in a dashboard's link. Since 2001 they have had 10 and 13 digits.
fn since_epoch(text: &str) -> Option<String> {
    let count = text.parse().ok().filter(|count| *count > 0)?;
    match text.len() {
        10 => Timestamp::from_second(count)
            .ok()
            .map(|time| time.to_string()),
        13 => Timestamp::from_millisecond(count)
            .ok()
            .map(|time| format!("{time:.3}")),
        _ => None,
    }
}

/// A day and any time of day, in ISO 8601's spelling.
fn dated(text: &str, now: Timestamp) -> String {
    let is_last = text
        .get(..5)
        .is_some_and(|word| word.eq_ignore_ascii_case("last "));
    let text = if is_last {
        text[5..].trim_start()
    } else {
        text
    };
    let (day, clock) = text
        .split_once(' ')
        .map_or((text, ""), |(day, clock)| (day, clock.trim()));
    let zone = split_zone(text).1.unwrap_or(TimeZone::UTC);
    let today = zone.to_datetime(now).date();
    let word = day.to_lowercase();
    let weekday = WEEKDAYS
        .into_iter()
        .find(|(name, _)| word == *name || word == name[..3]);
    let day = match (&*word, weekday) {
        (_, Some((_, weekday))) if !is_last && today.weekday() == weekday => today.to_string(),
        (_, Some((_, weekday))) => today.nth_weekday(-1, weekday).unwrap_or(today).to_string(),
        _ if is_last => String::new(),
        ("today", _) => today.to_string(),
        ("yesterday", _) => today.yesterday().unwrap_or(today).to_string(),
        _ if day.find('/') == Some(4) => day.replacen('/', "-", 2),
        _ => day.to_owned(),
    };
    let padding = if clock.find(':') == Some(1) { "0" } else { "" };
    format!("{day} {padding}{clock}").trim_end().to_owned()
}

fn relative(text: &str, now: Timestamp) -> Option<String> {
    // jiff would read a time of day as a length, and Grafana's `1M`, which is a month, as a minute.
    if text.contains(':') || text.split_whitespace().any(|word| word.ends_with('M')) {
        return None;
    }
    let text = text.to_lowercase();
    let now = TimeZone::UTC.to_datetime(now);
    let time = match &*text {
        "now" => now,
        // An archive holds only the past, so `3h`, `-3h` and `now-3h` all mean `3h ago`.
        _ => now
            .checked_sub(
                text.strip_prefix("now-")
                    .unwrap_or(&text)
                    .parse::<Span>()
                    .ok()?
                    .abs(),
            )
            .ok()?,
    };
    Some(time.strftime("%FT%TZ").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn absolute(text: &str) -> Result<String, String> {
        Ok(
            Moment::parse(text, "2024-03-01T13:00:05.5Z".parse().unwrap())
                .map(|moment| moment.absolute)?,
        )
    }

    #[test]
    fn relative_times_count_back_from_now() {
        for text in [
            "3h ago",
            " 3 Hours ago",
            "180 minutes ago",
            "2h 60m ago",
            "3h",
            "-3h",
            "now-3h",
        ] {
            assert_eq!(absolute(text).unwrap(), "2024-03-01T10:00:05Z", "{text}");
        }
        assert_eq!(absolute("2d ago").unwrap(), "2024-02-28T13:00:05Z");
        assert_eq!(absolute("yesterday").unwrap(), "2024-02-29");
    }

    #[test]
    fn times_are_read_as_people_type_and_paste_them() {
        for (text, meant) in [
            ("Yesterday 9:05", "2024-02-29 09:05"),
            ("today 13:00 +02:00", "2024-03-01 13:00 +02:00"),
            ("2024/03/01", "2024-03-01"),
            ("last tuesday 13:00", "2024-02-27 13:00"),
            ("Last Fri", "2024-02-23"),
            (
                "today 9:00 Pacific/Auckland",
                "2024-03-02 09:00 Pacific/Auckland",
            ),
            ("1709298000", "2024-03-01T13:00:00Z"),
            ("1709298000000", "2024-03-01T13:00:00.000Z"),
        ] {
            assert_eq!(absolute(text).unwrap(), meant);
        }
    }

    #[test]
    fn a_bare_end_is_the_next_such_time_in_the_zone_of_the_start() {
        for (from, to, range) in [
            (
                "2024-03-01 13:00",
                "15:00",
                "2024-03-01T13:00:00Z to 2024-03-01T15:00:59Z",
            ),
            (
                "2024-03-01 23:00",
                "1:30",
                "2024-03-01T23:00:00Z to 2024-03-02T01:30:59Z",
            ),
            (
                "2024-03-01T13:00+02:00",
                "15:00",
                "2024-03-01T11:00:00Z to 2024-03-01T13:00:59Z",
            ),
            (
                "2024-07-01 13:00 Europe/Berlin",
                "15:00",
                "2024-07-01T11:00:00Z to 2024-07-01T13:00:59Z",
            ),
            (
                "2024-03-31 Europe/Berlin",
                "2024-03-31 Europe/Berlin",
                "2024-03-30T23:00:00Z to 2024-03-31T21:59:59Z",
            ),
        ] {
            let from = Moment::parse(from, Timestamp::UNIX_EPOCH).unwrap();
            let to = from.parse_end(to, Timestamp::UNIX_EPOCH).unwrap();
            assert_eq!(
                crate::time::describe_range(&(from.period.start..to.period.end)),
                range
            );
        }
    }

    #[test]
    fn what_could_mean_several_times_is_refused() {
        for text in [
            "13:00",
            "13:00:00",
            "01/03/2024",
            "2024-03-01 13:00 EST",
            "3",
            "1M",
            "now-1M",
            "soon",
            "",
            "99999 years ago",
        ] {
            assert!(
                absolute(text).unwrap_err().contains("is not a time"),
                "{text}"
            );
        }
    }
}
