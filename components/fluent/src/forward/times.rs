//! The forms of a time, as Unix nanoseconds.

use super::msgpack::{DECIMAL_EXTENSION, Head, Reader};

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// The extension types of Fluentd's EventTime and of MessagePack's own timestamp.
const EVENT_TIME: u8 = 0;
const TIMESTAMP: u8 = 0xff;

/// Reads an event's time. `None` if the value is no time that a record can have. Nil is 0.
#[inline]
pub fn read(reader: &mut Reader<'_>) -> Option<u64> {
    let time = match reader.head().ok()? {
        Head::Nil => 0,
        Head::Int(seconds) => u64::try_from(seconds).ok()?.checked_mul(NANOS_PER_SECOND)?,
        // A float of today's seconds has no more than microseconds in it.
        Head::Float(seconds) if seconds >= 0.0 => {
            ((seconds * 1e6).round() as u64).checked_mul(1000)?
        }
        Head::Ext(length) => match reader.take(length).ok()? {
            [DECIMAL_EXTENSION, digits @ ..] => decimal_seconds(digits)?,
            extension => u64::try_from(instant(extension)?).ok()?,
        },
        _ => return None,
    };
    i64::try_from(time).is_ok().then_some(time)
}

/// The instant in an extension's type and data, if it holds one.
#[inline]
pub fn instant(extension: &[u8]) -> Option<i128> {
    let number = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0, |number, byte| number << 8 | u64::from(*byte))
    };
    let join =
        |seconds: i128, nanos: u64| seconds * i128::from(NANOS_PER_SECOND) + i128::from(nanos);
    let (kind, data) = extension.split_first()?;
    match (*kind, data.len()) {
        (EVENT_TIME, 8) => Some(join(number(&data[..4]).into(), number(&data[4..]))),
        (TIMESTAMP, 4) => Some(join(number(data).into(), 0)),
        // 30 bits of nanoseconds, then 34 of seconds.
        (TIMESTAMP, 8) => Some(join((number(data) % (1 << 34)).into(), number(data) >> 34)),
        (TIMESTAMP, 12) => Some(join(
            number(&data[4..]).cast_signed().into(),
            number(&data[..4]),
        )),
        _ => None,
    }
}

fn decimal_seconds(digits: &[u8]) -> Option<u64> {
    let (seconds, fraction) = str::from_utf8(digits).ok()?.split_once('.')?;
    if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    format!("{seconds}{fraction:0<9.9}").parse().ok()
}
