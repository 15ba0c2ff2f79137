//! The times of `--from` and `--to`.

use std::ops::Range;

use freshet_archive::time::parse_time;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// A time on the command line.
pub struct Moment {
    /// As a receiver takes it.
    pub absolute: String,
    /// The day, minute or second that it names.
    pub period: Range<Timestamp>,
}

impl Moment {
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, String> {
        let absolute = relative(&text.trim().to_lowercase(), now).unwrap_or_else(|| text.trim().to_owned());
        let period = parse_time(&absolute).map_err(|_| {
            format!(
                "{text:?} is not a time; write 2024-03-01, '2024-03-01 13:00', 2024-03-01T13:00:00+02:00 or '3h ago'"
            )
        })?;
        Ok(Self { absolute, period })
    }
}

fn relative(text: &str, now: Timestamp) -> Option<String> {
    let now = TimeZone::UTC.to_datetime(now);
    let time = match text {
        "today" => return Some(now.date().to_string()),
        "yesterday" => return Some(now.date().yesterday().ok()?.to_string()),
        "now" => now,
        // jiff would read a time of day as a length.
        _ if text.contains(':') => return None,
        // An archive holds only the past, so `3h`, `-3h` and `now-3h` all mean `3h ago`.
        _ => now.checked_sub(text.strip_prefix("now-").unwrap_or(text).parse::<Span>().ok()?.abs()).ok()?,
    };
    Some(time.strftime("%FT%TZ").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn absolute(text: &str) -> Result<String, String> {
        Moment::parse(text, "2024-03-01T13:00:05.5Z".parse().unwrap()).map(|moment| moment.absolute)
    }

    #[test]
    fn relative_times_count_back_from_now() {
        for text in ["3h ago", " 3 Hours ago", "180 minutes ago", "2h 60m ago", "3h", "-3h", "now-3h"] {
            assert_eq!(absolute(text).unwrap(), "2024-03-01T10:00:05Z", "{text}");
        }
        assert_eq!(absolute("2d ago").unwrap(), "2024-02-28T13:00:05Z");
        assert_eq!(absolute("yesterday").unwrap(), "2024-02-29");
    }

    #[test]
    fn what_could_mean_several_times_is_refused() {
        for text in
            ["13:00", "13:00:00", "01/03/2024", "2024-03-01 13:00 EST", "3", "soon", "", "99999 years ago"]
        {
            assert!(absolute(text).unwrap_err().contains("is not a time"), "{text}");
        }
    }
}
