//! Durations as Go writes them.

use super::{HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};
use crate::error::{Ran, RunError};

pub(super) fn parse(text: &str) -> Ran<i64> {
    nanos(text)
        .ok_or_else(|| RunError::new("expected a duration such as 1h30m or 250ms, of at most 292 years"))
}

fn nanos(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, after) = after.split_at(after.find(numeric).unwrap_or(after.len()));
        total += term(number, unit)?;
        rest = after;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

fn term(number: &str, unit: &str) -> Option<i128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    // To round as Go does: as many digits as an int holds, scaled in floats.
    let (mut digits, mut scale) = (0_i64, 1.0);
    for digit in fraction.bytes() {
        let Some(longer) = digits.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into()))
        else {
            break;
        };
        (digits, scale) = (longer, scale * 10.0);
    }
    Some(i128::from(whole) * i128::from(unit) + (digits as f64 * (unit as f64 / scale)) as i128)
}
