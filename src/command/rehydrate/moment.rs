//! The times of `--from` and `--to`.

use std::ops::Range;

use freshet_archive::time::parse_time;
use freshet_config::InvalidValue;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// A time on the command line.
pub struct Moment {
    /// As a receiver takes it.
    pub absolute: String,
    /// The day, hour, minute or second that it names.
    pub period: Range<Timestamp>,
    /// It was counted back from now.
    pub is_relative: bool,
}

impl Moment {
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, InvalidValue> {
        let typed = text.trim();
        let absolute = since_epoch(typed)
            .or_else(|| relative(typed, now))
            .unwrap_or_else(|| dated(typed, now));
        let period = parse_time(&absolute).map_err(|_| {
            format!(
                "{text:?} is not a time; write 2024-03-01, '2024-03-01 13:00', 'today 13:00', \
                 2024-03-01T13:00:00+02:00 or '3h ago'"
            )
        })?;
        Ok(Self {
            absolute,
            period,
            is_relative: since_epoch(typed).is_none() && relative(typed, now).is_some(),
        })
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
    let (day, clock) = text
        .split_once(' ')
        .map_or((text, ""), |(day, clock)| (day, clock.trim()));
    let today = TimeZone::UTC.to_datetime(now).date();
    let day = match &*day.to_lowercase() {
        "today" => today.to_string(),
        "yesterday" => today.yesterday().unwrap_or(today).to_string(),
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
            ("1709298000", "2024-03-01T13:00:00Z"),
            ("1709298000000", "2024-03-01T13:00:00.000Z"),
        ] {
            assert_eq!(absolute(text).unwrap(), meant);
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
