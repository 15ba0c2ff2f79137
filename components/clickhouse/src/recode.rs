//! Turns RowBinary of one column type into that of another, for rows that were encoded before their
//! table changed.
//!
//! The data is freed once it is encoded, and keeping it for so rare an event would slow every
//! batch.

use freshet_model::otlp::{AnyValue, KeyValue, any_value};
use freshet_table::Value;

use crate::rowbinary::{Encoder, length};

/// Splits off the first value of `input`, which `from` wrote.
pub(crate) fn take<'a>(from: &Encoder, input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let whole = *input;
    let size = match from {
        Encoder::String | Encoder::Json => take_length(input)?,
        Encoder::FixedString(bytes)
        | Encoder::Enum { bytes, .. }
        | Encoder::Integer { bytes, .. } => *bytes,
        Encoder::DateTime => 4,
        Encoder::Float64 | Encoder::DateTime64 { .. } => 8,
        Encoder::Map => skip(&Encoder::String, 2 * take_length(input)?, input)?,
        Encoder::Array(element) => skip(element, take_length(input)?, input)?,
        // A standard column is never null.
        Encoder::Nullable(inner) => input
            .split_off_first()
            .and_then(|_| skip(inner, 1, input))?,
    };
    input.split_off(..size)?;
    Some(&whole[..whole.len() - input.len()])
}

/// Appends `value`, which `from` wrote, as `to` writes it. `None` if it does not fit.
pub(crate) fn recode(
    from: &Encoder,
    to: &Encoder,
    mut value: &[u8],
    out: &mut Vec<u8>,
) -> Option<()> {
    let attributes: Vec<_>;
    let value = match (from, to) {
        _ if from == to => {
            out.extend_from_slice(value);
            return Some(());
        }
        (Encoder::Nullable(inner), _) => return recode(inner, to, value.get(1..)?, out),
        (_, Encoder::Nullable(inner)) => {
            out.push(0);
            return recode(from, inner, value, out);
        }
        (Encoder::Array(from), Encoder::Array(to)) => {
            let count = take_length(&mut value)?;
            length(count, out);
            return (0..count).try_for_each(|_| recode(from, to, take(from, &mut value)?, out));
        }
        (Encoder::Array(_), _) => return None,
        (Encoder::String | Encoder::Json, _) => Value::Str(take_text(&mut value)?),
        (Encoder::FixedString(_), _) => {
            Value::Str(str::from_utf8(value).ok()?.trim_end_matches('\0'))
        }
        (Encoder::Enum { numbers, .. }, _) => {
            let (label, _) = numbers
                .iter()
                .find(|(_, number)| i128::from(**number) == integer(value, true))?;
            Value::Str(str::from_utf8(label).ok()?)
        }
        // An unsigned column that keeps the low bits of any number has the lowest bound of all.
        (Encoder::Integer { min, .. }, _) => {
            Value::Int(integer(value, !matches!(*min, 0 | i128::MIN)))
        }
        (Encoder::Float64, _) => Value::Float(f64::from_le_bytes(value.try_into().ok()?)),
        (Encoder::DateTime, _) => Value::Time(integer(value, false) as u64 * 1_000_000_000),
        (Encoder::DateTime64 { nanos_per_tick, .. }, _) => {
            Value::Time(integer(value, false) as u64 * nanos_per_tick)
        }
        (Encoder::Map, _) => {
            attributes = (0..take_length(&mut value)?)
                .map(|_| take_attribute(&mut value))
                .collect::<Option<_>>()?;
            Value::Attributes(&attributes)
        }
    };
    to.write(value, out).ok()
}

/// Passes over `count` values, which leaves no bytes to take.
fn skip(from: &Encoder, count: usize, input: &mut &[u8]) -> Option<usize> {
    (0..count)
        .try_for_each(|_| take(from, input).map(drop))
        .map(|()| 0)
}

fn take_length(input: &mut &[u8]) -> Option<usize> {
    let last = input.iter().position(|byte| *byte < 0x80)?;
    Some(
        input
            .split_off(..=last)?
            .iter()
            .rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7f)),
    )
}

fn take_text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    let size = take_length(input)?;
    str::from_utf8(input.split_off(..size)?).ok()
}

fn take_attribute(input: &mut &[u8]) -> Option<KeyValue> {
    let key = take_text(input)?.to_owned();
    let value = Some(any_value::Value::StringValue(take_text(input)?.to_owned()));
    Some(KeyValue {
        key,
        value: Some(AnyValue { value }),
        ..KeyValue::default()
    })
}

fn integer(bytes: &[u8], signed: bool) -> i128 {
    let is_negative = signed && bytes.last().is_some_and(|byte| *byte >= 0x80);
    bytes
        .iter()
        .rfold(-i128::from(is_negative), |number, byte| {
            number << 8 | i128::from(*byte)
        })
}

#[cfg(test)]
mod tests {
    use clickhouse_types::DataTypeNode;

    use super::*;

    #[test]
    fn a_recoded_value_is_what_the_new_type_would_have_been_given() {
        let attributes = [take_attribute(&mut &b"\x01k\x01v"[..]).unwrap()];
        let long = "x".repeat(300);
        for (from, to, value) in [
            ("UInt8", "Nullable(Int32)", Value::Int(200)),
            ("Nullable(Int16)", "String", Value::Int(-2)),
            ("Int32", "UInt16", Value::Int(-1)),
            ("String", "FixedString(400)", Value::Str(&long)),
            ("FixedString(4)", "Enum8('Ok' = -1)", Value::Str("Ok")),
            ("Enum16('Ok' = -1)", "String", Value::Str("Ok")),
            ("DateTime64(3)", "DateTime", Value::Time(5_000_000_000)),
            ("DateTime", "DateTime64(9)", Value::Time(5_000_000_000)),
            ("Float64", "String", Value::Float(1.5)),
            (
                "Map(String, String)",
                "JSON",
                Value::Attributes(&attributes),
            ),
            (
                "Array(String)",
                "Array(Nullable(String))",
                Value::Keys(&attributes),
            ),
        ] {
            let [from, to] =
                [from, to].map(|name| Encoder::new(&DataTypeNode::new(name).unwrap()).unwrap());
            let [mut old, mut direct, mut recoded] = Default::default();
            from.write(value, &mut old).unwrap();
            old.push(7);
            let mut input = &old[..];
            let fits = recode(&from, &to, take(&from, &mut input).unwrap(), &mut recoded)
                .map(|()| recoded);
            assert_eq!(
                fits,
                to.write(value, &mut direct).ok().map(|()| direct),
                "{from:?} to {to:?}"
            );
            assert_eq!(input, [7]);
        }
    }
}
