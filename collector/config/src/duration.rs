//! Durations as Go writes them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

const SECOND: u128 = 1_000_000_000;
/// Each unit's name and nanoseconds, longest first. Display uses the first name of a length.
const UNITS: [(&str, u128); 8] = [
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1000),
    ("\u{b5}s", 1000),
    ("\u{3bc}s", 1000),
    ("ns", 1),
];
const SYNTAX: &str =
    "expected a duration such as 200ms, 30s or 1h30m (the units are ns, us, ms, s, m and h)";
const TOO_LONG: &str = "a duration can be at most 292 years";

/// A duration in Go's syntax, such as `200ms`, `1.5s` or `1h30m`. Decoding allows from 0 to 292
/// years.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GoDuration(pub Duration);

impl GoDuration {
    /// The nanoseconds of `text`, which may be negative, exactly as Go reads them.
    pub fn nanoseconds(text: &str) -> Result<i64, &'static str> {
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        match rest {
            "0" => return Ok(0),
            "" => return Err(SYNTAX),
            _ => {}
        }
        let in_number = |c: char| c.is_ascii_digit() || c == '.';
        let mut total = 0_i128;
        while !rest.is_empty() {
            let (number, after) = rest.split_at(rest.find(|c| !in_number(c)).ok_or(SYNTAX)?);
            let (unit, following) = after.split_at(after.find(in_number).unwrap_or(after.len()));
            if unit == "d" {
                return Err("a duration has no unit for days; write hours, such as 72h");
            }
            let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(SYNTAX)?;
            total = total.saturating_add(term(number, *scale as i128)?);
            rest = following;
        }
        i64::try_from(if text.starts_with('-') { -total } else { total }).map_err(|_| TOO_LONG)
    }
}

/// The nanoseconds in `number` of a `unit`. `number` holds only digits and dots.
fn term(number: &str, unit: i128) -> Result<i128, &'static str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(SYNTAX);
    }
    let whole: u64 = if whole.is_empty() {
        0
    } else {
        whole.parse().map_err(|_| TOO_LONG)?
    };
    // To round as Go does: as many digits as an int holds, scaled in floats.
    let mut digits = 0_i64;
    let mut scale = 1.0;
    for digit in fraction.bytes() {
        let Some(longer) = digits
            .checked_mul(10)
            .and_then(|tens| tens.checked_add((digit - b'0').into()))
        else {
            break;
        };
        digits = longer;
        scale *= 10.0;
    }
    Ok(i128::from(whole) * unit + (digits as f64 * (unit as f64 / scale)) as i128)
}

fn parse(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    if text.starts_with('-') {
        return Err("a duration cannot be negative");
    }
    Ok(Duration::from_nanos(
        GoDuration::nanoseconds(text)?.unsigned_abs(),
    ))
}

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(&String::deserialize(deserializer)?)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_nanos();
        if left == 0 {
            return f.write_str("0s");
        }
        for (name, scale) in UNITS {
            if left >= scale {
                write!(f, "{}{name}", left / scale)?;
                left %= scale;
            }
        }
        Ok(())
    }
}
