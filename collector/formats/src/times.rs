//! The times in records, as nanoseconds since 1970.

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

use crate::colours::without_colours;
use crate::{Naming, Options};

/// Each name of a count since 1970, with the digits that it lacks to be one of nanoseconds.
const EPOCHS: [(&str, u32); 4] = [("unix", 9), ("unix_ms", 6), ("unix_us", 3), ("unix_ns", 0)];
/// Of Apache, nginx and S3.
const COMMON_LOG: &str = "%d/%b/%Y:%H:%M:%S %z";
const SYSLOG: &str = "%b %e %H:%M:%S%.f";
/// Of Kubernetes, after the letter of the level.
const KLOG: &str = "%m%d %H:%M:%S%.f";
/// The names that stand for one zone only, with its hours from UTC. CST and IST are no such names.
const ZONE_NAMES: [(&str, i8); 22] = [
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("WEST", 1),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("MSK", 3),
    ("HKT", 8),
    ("SGT", 8),
    ("JST", 9),
    ("KST", 9),
    ("AEST", 10),
    ("AEDT", 11),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
];
/// So many of an object's first lines show where its times stand.
const SAMPLED_LINES: usize = 50;
/// How far into a line of text its time may begin.
const LEADING_BYTES: usize = 100;

/// Fails unless a time that is written in `format` can be read again.
pub fn check_time_format(format: &str) -> Result<(), freshet_codec::DecodeError> {
    if EPOCHS.iter().any(|(name, _)| *name == format) {
        return Ok(());
    }
    let sample = Timestamp::constant(1_709_298_005, 0).to_zoned_datetime(TimeZone::UTC);
    let clock = Clock::new(None, Some(format), None);
    let written = jiff::fmt::strtime::format(format, &sample).ok();
    match written.and_then(|written| clock.read(&written)) {
        Some(_) => Ok(()),
        None => Err(freshet_codec::DecodeError::new(
            "expected unix, unix_ms, unix_us, unix_ns, or a strftime format with the day and the \
             time, such as %d.%m.%Y %H:%M:%S",
        )),
    }
}

/// Reads the times of one object.
#[derive(Clone)]
pub(crate) struct Clock<'a> {
    zone: Option<&'a TimeZone>,
    format: Option<&'a str>,
    /// A time without a year is the latest that is not long after this day, or else after today.
    date: Option<Date>,
    /// The most words that may come before the time in a line.
    leading_words: usize,
}

impl<'a> Clock<'a> {
    pub const UTC: Self = Self::new(None, None, None);
    pub const MILLISECONDS: Self = Self::new(None, Some("unix_ms"), None);

    pub const fn new(
        zone: Option<&'a TimeZone>,
        format: Option<&'a str>,
        date: Option<Date>,
    ) -> Self {
        Self {
            zone,
            format,
            date,
            leading_words: usize::MAX,
        }
    }

    pub fn of(options: &'a Options, naming: &Naming) -> Self {
        Self::new(
            options.zone.as_ref(),
            options.time_format.as_deref(),
            naming.date,
        )
    }

    /// The same, which [finds](Self::find) a time only after at most so many words.
    pub fn looking_past(self, leading_words: usize) -> Self {
        Self {
            leading_words,
            ..self
        }
    }

    /// How many words may come before the time in the lines of the object that begins with `head`:
    /// one more than usually do. A time further into a line is a part of its message.
    pub fn leading_words(&self, head: &str) -> usize {
        let located = head
            .lines()
            .take(SAMPLED_LINES)
            .filter_map(|line| self.locate(line));
        let mut counts = Vec::from_iter(located.map(|(_, words)| words));
        counts.sort_unstable();
        let usual = counts.get(counts.len().saturating_sub(1) / 2);
        usual.map_or(usize::MAX, |words| words + 1)
    }

    /// The time that is all of `text`.
    pub fn read(&self, text: &str) -> Option<u64> {
        let whole = |(time, rest): (u64, &str)| rest.is_empty().then_some(time);
        if let Some(format) = self.format {
            return self.formatted(format, text).and_then(whole);
        }
        self.iso(text)
            .and_then(whole)
            .or_else(|| since_epoch(text, None).and_then(whole))
            .or_else(|| self.formatted(COMMON_LOG, text).and_then(whole))
            .or_else(|| self.formatted(SYSLOG, text).and_then(whole))
    }

    /// The time near the start of a line. An indented line goes on from another, and has none.
    pub fn find(&self, line: &str) -> Option<u64> {
        let (time, words) = self.locate(line)?;
        (words <= self.leading_words).then_some(time)
    }

    /// The first time in `line`, and how many words come before it.
    fn locate(&self, line: &str) -> Option<(u64, usize)> {
        let line = without_colours(line);
        if line.starts_with([' ', '\t']) {
            return None;
        }
        let bytes = line.as_bytes();
        let begins_word = |at: &usize| {
            bytes[*at].is_ascii_alphanumeric()
                && (*at == 0 || !bytes[at - 1].is_ascii_alphanumeric())
        };
        let mut starts = (0..bytes.len().min(LEADING_BYTES)).filter(begins_word);
        starts.find_map(|at| {
            let text = &line[at..];
            let (time, _) = match (self.format, text.as_bytes()) {
                (Some(format), _) => self.formatted(format, text),
                // No message quotes a time in this way, so its place does not matter.
                (None, [_, _, b'/', _, _, _, b'/', ..]) => {
                    return Some((self.formatted(COMMON_LOG, text)?.0, 0));
                }
                (None, [b'A'..=b'Z', _, _, b' ', _, _, b' ', ..]) if at < 8 => {
                    self.formatted(SYSLOG, text)
                }
                (None, [b'I' | b'W' | b'E' | b'F', b'0' | b'1', _, _, _, b' ', ..]) if at == 0 => {
                    self.formatted(KLOG, &text[1..])
                }
                (None, _) => self.iso(text),
            }?;
            Some((
                time,
                line[..at]
                    .split_inclusive(' ')
                    .filter(|part| part.len() > 1 && part.ends_with(' '))
                    .count(),
            ))
        })
    }

    /// The time that `text` begins with, if it is written year first, and what follows it.
    pub fn iso<'t>(&self, text: &'t str) -> Option<(u64, &'t str)> {
        let head: &[u8; 19] = text.as_bytes().first_chunk()?;
        let is_date = matches!((head[4], head[7]), (b'-', b'-') | (b'/', b'/'));
        if !is_date || !matches!((head[10], head[13], head[16]), (b'T' | b' ', b':', b':')) {
            return None;
        }
        let pair = |at: usize| two_digits(&head[at..]);
        let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
        let (nanos, rest) = fraction(text.get(19..)?, 9);
        // A leap second is read as the second before it.
        let second = pair(17)?.min(59);
        let (hour, rest) = match (pair(11)?, next_capitals(rest)) {
            (hour @ 1..=12, ("AM", rest)) => (hour % 12, rest),
            (hour @ 1..=12, ("PM", rest)) => (hour % 12 + 12, rest),
            (hour, _) => (hour, rest),
        };
        let civil = DateTime::new(year, pair(5)?, pair(8)?, hour, pair(14)?, second, 0).ok()?;
        let (offset, rest) =
            offset(rest).map_or((None, rest), |(offset, rest)| (Some(offset), rest));
        Some((self.place(civil, offset)?.checked_add(nanos)?, rest))
    }

    /// The time in strftime's `format` that `text` begins with, and what follows it.
    pub fn formatted<'t>(&self, format: &str, text: &'t str) -> Option<(u64, &'t str)> {
        if let Some((_, lacking)) = EPOCHS.iter().find(|(name, _)| *name == format) {
            return since_epoch(text, Some(*lacking));
        }
        let (mut fields, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let rest = text.get(length..)?;
        if let Some(instant) = fields.timestamp() {
            return Some((nanos_of(instant)?, rest));
        }
        if fields.year().is_none() {
            let today = || TimeZone::UTC.to_datetime(Timestamp::now()).date();
            let latest = self.date.unwrap_or_else(today).checked_add(2.days()).ok()?;
            let is_later = (fields.month()?, fields.day()?) > (latest.month(), latest.day());
            fields
                .set_year(Some(latest.year() - i16::from(is_later)))
                .ok()?;
        }
        fields.hour()?;
        Some((
            self.place(fields.to_datetime().ok()?, fields.offset())?,
            rest,
        ))
    }

    fn place(&self, civil: DateTime, offset: Option<Offset>) -> Option<u64> {
        let instant = match (offset, self.zone) {
            (None, Some(zone)) => zone.to_ambiguous_timestamp(civil).compatible(),
            _ => offset.unwrap_or(Offset::UTC).to_timestamp(civil),
        };
        nanos_of(instant.ok()?)
    }
}

fn nanos_of(instant: Timestamp) -> Option<u64> {
    let seconds = u64::try_from(instant.as_second()).ok()?;
    let nanos = u64::try_from(instant.subsec_nanosecond()).ok()?;
    seconds.checked_mul(1_000_000_000)?.checked_add(nanos)
}

#[inline]
fn two_digits(bytes: &[u8]) -> Option<i8> {
    let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = *bytes else {
        return None;
    };
    Some(((tens - b'0') * 10 + (ones - b'0')).cast_signed())
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The first so many `places` of any fraction that `text` begins with, and what follows it.
fn fraction(text: &str, places: u32) -> (u64, &str) {
    let (digits, rest) = text
        .strip_prefix(['.', ','])
        .map_or(("", text), split_digits);
    if digits.is_empty() {
        return (0, text);
    }
    let padded = digits
        .bytes()
        .chain(std::iter::repeat(b'0'))
        .take(places as usize);
    (
        padded.fold(0, |number, digit| number * 10 + u64::from(digit - b'0')),
        rest,
    )
}

/// The word after the space that `text` begins with, if it is in capitals, and what follows it.
fn next_capitals(text: &str) -> (&str, &str) {
    let after_space = text.strip_prefix(' ').unwrap_or_default();
    let length = after_space
        .bytes()
        .take_while(u8::is_ascii_alphanumeric)
        .count();
    match after_space.split_at(length) {
        (word, rest) if length > 0 && word.bytes().all(|byte| byte.is_ascii_uppercase()) => {
            (word, rest)
        }
        _ => ("", text),
    }
}

/// `Z`, `UTC`, `CET`, `+01`, `+0100` or `+01:00`, and what follows it.
fn offset(text: &str) -> Option<(Offset, &str)> {
    if let Some(rest) = text.strip_prefix('Z') {
        return Some((Offset::UTC, rest));
    }
    let (name, after_name) = next_capitals(text);
    if let Some((_, hours)) = ZONE_NAMES.iter().find(|(known, _)| *known == name)
        && !after_name.starts_with(['+', '-'])
    {
        return Some((Offset::from_hours(*hours).ok()?, after_name));
    }
    // As in `GMT+01:00`.
    let text = if matches!(name, "UTC" | "GMT") {
        after_name
    } else {
        text
    };
    let signed = text.strip_prefix(' ').unwrap_or(text);
    let digits = signed.strip_prefix(['+', '-'])?;
    let hours = two_digits(digits.as_bytes())?;
    let after_hours = digits[2..].strip_prefix(':').unwrap_or(&digits[2..]);
    let (minutes, rest) = match two_digits(after_hours.as_bytes()) {
        Some(minutes) => (minutes, &after_hours[2..]),
        // After a space, two digits may be the start of the message.
        None if signed.len() < text.len() => return None,
        None => (0, &digits[2..]),
    };
    let sign = if signed.starts_with('-') { -1 } else { 1 };
    let seconds = sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60);
    // Go ends a time with its zone's name.
    let rest = match next_capitals(rest) {
        (_, "") => "",
        _ => rest,
    };
    Some((Offset::from_seconds(seconds).ok()?, rest))
}

/// A count since 1970. Unless `lacking` gives its unit, its length does: since 2001, seconds have
/// had ten digits. A shorter number is more likely a duration.
fn since_epoch(text: &str, lacking: Option<u32>) -> Option<(u64, &str)> {
    let (whole, rest) = split_digits(text);
    let by_length = [10, 13, 16, 19]
        .contains(&whole.len())
        .then(|| 19 - whole.len() as u32);
    let lacking = lacking.or(by_length)?;
    let (part, rest) = fraction(rest, lacking);
    let nanos = whole
        .parse::<u64>()
        .ok()?
        .checked_mul(10_u64.pow(lacking))?;
    Some((nanos.checked_add(part)?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_PM: u64 = 1_709_298_000_000_000_000;

    #[test]
    fn every_usual_spelling_keeps_its_digits() {
        for (text, nanos) in [
            ("2024-03-01T13:00:00Z", 0),
            ("2024-03-01T13:00:00.123456789123Z", 123_456_789),
            ("2024-03-01 14:00:00,25+01:00", 250_000_000),
            ("2024/03/01 07:30:00 -0530", 0),
            ("2024-03-01 13:00:00.5 +0000 UTC", 500_000_000),
            ("2024-03-01 05:00:00 -0800 PST", 0),
            ("2024-03-01 14:00:00 CET", 0),
            ("2024-03-01 14:00:00 GMT+01:00", 0),
            ("2024-03-01 01:00:00 PM", 0),
            ("1709298000", 0),
            ("1709298000.123456789", 123_456_789),
            ("1709298000123", 123_000_000),
            ("1709298000123456", 123_456_000),
            ("1709298000000000007", 7),
            ("01/Mar/2024:14:00:00 +0100", 0),
        ] {
            assert_eq!(Clock::UTC.read(text), Some(ONE_PM + nanos), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_or_could_be_several_is_none() {
        for text in [
            "0.25",
            "200",
            "2024-03-01",
            "2024-13-01T00:00:00Z",
            "01/03/2024 13:00:00",
            "2024-03-01 13:00:00 CST",
        ] {
            assert_eq!(Clock::UTC.read(text), None, "{text}");
        }
    }

    #[test]
    fn a_time_without_a_year_or_offset_takes_those_of_its_object() {
        let zone = TimeZone::fixed(Offset::constant(1));
        let clock = Clock::new(Some(&zone), None, Some(Date::constant(2025, 1, 1)));
        assert_eq!(
            clock.find("Mar  1 14:00:00 web1 sshd[7]: hello"),
            Some(ONE_PM)
        );
        assert_eq!(
            clock.find("E0301 14:00:00.000000 1 a.go:1] no"),
            Some(ONE_PM)
        );
    }
}
