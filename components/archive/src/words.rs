//! Amounts, for people to read.

use std::time::Duration;

/// A number of objects, such as `1 object`.
pub fn objects(count: u64) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}

/// A size such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    let units = ["KiB", "MiB", "GiB", "TiB"].into_iter().zip(1..);
    match units
        .map(|(unit, power)| (unit, 1u64 << (10 * power)))
        .take_while(|(_, one)| *one <= bytes)
        .last()
    {
        Some((unit, one)) => format!("{:.1} {unit}", bytes as f64 / one as f64),
        None => format!("{bytes} B"),
    }
}

/// A length of time in its two largest units, such as `2h 5m`.
pub fn duration(length: Duration) -> String {
    let seconds = length.as_secs();
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3600 % 24, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
    ];
    let parts = parts
        .into_iter()
        .skip_while(|(count, _)| *count == 0)
        .take(2)
        .filter(|(count, _)| *count > 0);
    let parts: Vec<_> = parts
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect();
    if parts.is_empty() {
        "under 1s".to_owned()
    } else {
        parts.join(" ")
    }
}
