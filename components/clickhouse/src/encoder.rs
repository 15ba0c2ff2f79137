//! The values of the standard tables, for the column types that a server reports.

use std::collections::HashMap;

use clickhouse_types::DataTypeNode;
use freshet_model::view::Attributes;
use freshet_model::wire::put_with_length;
use freshet_table::{Kind, Value, flattened_keys, render};

use crate::cells::Cells;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
/// The start of the year 2300, where `DateTime64` ends if its 64 bits have not run out before.
pub(crate) const DATETIME64_END_SECONDS: u64 = 10_413_792_000;

/// How values are written for one column type.
#[derive(Debug, PartialEq)]
pub(crate) enum Encoder {
    String,
    FixedString(usize),
    Enum {
        bytes: usize,
        numbers: HashMap<Vec<u8>, i16>,
    },
    Integer {
        bytes: usize,
        min: i128,
        max: i128,
    },
    Float64,
    DateTime,
    DateTime64 {
        nanos_per_tick: u64,
        max_ticks: u64,
    },
    /// From strings to strings.
    Map,
    /// Sent as text.
    Json,
    Array(Box<Encoder>),
    Nullable(Box<Encoder>),
}

/// A value is outside what its column's type can hold.
#[derive(Debug)]
pub(crate) struct Misfit;

impl Encoder {
    /// `None` if the type is not one that can be written.
    pub fn new(data_type: &DataTypeNode) -> Option<Self> {
        use DataTypeNode as Type;
        let unsigned = |bytes: usize| Self::Integer {
            bytes,
            min: 0,
            max: (1 << (8 * bytes)) - 1,
        };
        let signed = |bytes: usize| {
            let max = (1 << (8 * bytes - 1)) - 1;
            Self::Integer {
                bytes,
                min: -max - 1,
                max,
            }
        };
        Some(match data_type {
            Type::String => Self::String,
            Type::FixedString(length) => Self::FixedString(*length),
            Type::Enum(width, names) => Self::Enum {
                bytes: if matches!(width, clickhouse_types::data_types::EnumType::Enum8) {
                    1
                } else {
                    2
                },
                numbers: names
                    .iter()
                    .map(|(number, name)| (name.clone().into_bytes(), *number))
                    .collect(),
            },
            Type::Bool => Self::Integer {
                bytes: 1,
                min: 0,
                max: 1,
            },
            Type::UInt8 => unsigned(1),
            Type::UInt16 => unsigned(2),
            Type::UInt32 => unsigned(4),
            Type::UInt64 => unsigned(8),
            Type::Int8 => signed(1),
            Type::Int16 => signed(2),
            Type::Int32 => signed(4),
            Type::Int64 => signed(8),
            Type::Float64 => Self::Float64,
            Type::DateTime(_) => Self::DateTime,
            Type::DateTime64(precision, _) => {
                let ticks_per_second = 10_u64.pow(precision.to_string().parse().ok()?);
                let max_ticks =
                    (DATETIME64_END_SECONDS * ticks_per_second - 1).min(i64::MAX.unsigned_abs());
                Self::DateTime64 {
                    nanos_per_tick: NANOS_PER_SECOND / ticks_per_second,
                    max_ticks,
                }
            }
            Type::Map([key, value]) => match (Self::new(key)?, Self::new(value)?) {
                (Self::String, Self::String) => Self::Map,
                _ => return None,
            },
            Type::JSON | Type::JsonWithHint(_) => Self::Json,
            Type::Array(element) => Self::Array(Box::new(Self::new(element)?)),
            Type::Nullable(inner) => Self::Nullable(Box::new(Self::new(inner)?)),
            Type::LowCardinality(inner) | Type::SimpleAggregateFunction(_, inner) => {
                Self::new(inner)?
            }
            _ => return None,
        })
    }

    /// Whether it can write values of `kind`, or arrays of them if `repeated`.
    pub fn takes(&self, kind: Kind, repeated: bool) -> bool {
        match (self, kind) {
            (Self::Nullable(inner), _) => inner.takes(kind, repeated),
            (Self::Array(element), Kind::Keys) => element.takes(Kind::Label, false),
            (Self::Array(element), _) => repeated && element.takes(kind, false),
            _ if repeated => false,
            (Self::String, _)
            | (Self::FixedString(_) | Self::Enum { .. }, Kind::Text | Kind::Label)
            | (
                Self::Integer { .. },
                Kind::UInt8 | Kind::UInt32 | Kind::UInt64 | Kind::Int32 | Kind::Bool,
            )
            | (Self::Float64, Kind::Float)
            | (Self::DateTime | Self::DateTime64 { .. }, Kind::Time)
            | (Self::Map | Self::Json, Kind::Attributes) => true,
            _ => false,
        }
    }

    /// Makes a column of exactly the standard type keep the low bits of any number, as the Go
    /// exporter's casts do. Only a severity outside 0 to 255 and a negative duration need it, and
    /// neither is worth losing a record for.
    pub fn wrapping(self, kind: Kind) -> Self {
        match (self, kind) {
            (
                Self::Integer {
                    bytes: bytes @ 1,
                    min: 0,
                    max: 255,
                },
                Kind::UInt8,
            )
            | (
                Self::Integer {
                    bytes: bytes @ 8,
                    min: 0,
                    ..
                },
                Kind::UInt64,
            ) => Self::Integer {
                bytes,
                min: i128::MIN,
                max: i128::MAX,
            },
            (Self::Nullable(inner), _) => Self::Nullable(Box::new(inner.wrapping(kind))),
            (other, _) => other,
        }
    }

    /// The nanoseconds that it can tell apart, if it writes times.
    pub fn tick(&self) -> Option<u64> {
        match self {
            Self::DateTime => Some(NANOS_PER_SECOND),
            Self::DateTime64 { nanos_per_tick, .. } => Some(*nanos_per_tick),
            Self::Nullable(inner) => inner.tick(),
            _ => None,
        }
    }

    pub fn has_json(&self) -> bool {
        match self {
            Self::Array(inner) | Self::Nullable(inner) => inner.has_json(),
            other => matches!(other, Self::Json),
        }
    }

    /// Adds `value`. After a misfit, `out` ends in part of it.
    #[inline(always)]
    pub fn write(&self, value: Value<'_>, out: &mut impl Cells) -> Result<(), Misfit> {
        match (self, value) {
            (Self::String, _) => text(value, out),
            (Self::Map, Value::Attributes(attributes)) => map(attributes, out),
            (Self::Array(_) | Self::Nullable(_), _) => self.write_nested(value, out),
            _ => out.single(|out| self.write_single(value, out)),
        }
    }

    /// The recursive cases, kept apart so that [`Self::write`] can be inlined.
    fn write_nested(&self, value: Value<'_>, out: &mut impl Cells) -> Result<(), Misfit> {
        match (self, value) {
            (Self::Array(element), Value::List(list)) => element.write_all(list, out),
            (Self::Array(element), Value::Keys(attributes)) => element.write_all(
                flattened_keys(attributes).iter().map(|key| Value::Str(key)),
                out,
            ),
            (Self::Nullable(inner), _) => inner.write(value, out.not_null()),
            _ => Err(Misfit),
        }
    }

    #[inline]
    fn write_single(&self, value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Misfit> {
        match (self, value) {
            (&Self::Integer { bytes, min, max }, Value::Int(number))
                if (min..=max).contains(&number) =>
            {
                low_bytes(number as u64, bytes, out);
            }
            (&Self::Integer { bytes, .. }, Value::Bool(flag)) => low_bytes(flag.into(), bytes, out),
            (Self::Float64, Value::Float(number)) => out.extend_from_slice(&number.to_le_bytes()),
            (Self::DateTime, Value::Time(nanos)) => {
                let seconds = u32::try_from(nanos / NANOS_PER_SECOND).map_err(|_| Misfit)?;
                out.extend_from_slice(&seconds.to_le_bytes());
            }
            (
                &Self::DateTime64 {
                    nanos_per_tick,
                    max_ticks,
                },
                Value::Time(nanos),
            ) => {
                let ticks = Some(nanos / nanos_per_tick).filter(|&ticks| ticks <= max_ticks);
                out.extend_from_slice(&ticks.ok_or(Misfit)?.to_le_bytes());
            }
            (Self::Json, Value::Attributes(attributes)) => {
                put_with_length(out, |out| render::exact_json(attributes, out));
            }
            (Self::FixedString(size), _) => {
                let end = out.len() + size;
                render::text(value, out);
                if out.len() > end {
                    return Err(Misfit);
                }
                out.resize(end, 0);
            }
            (Self::Enum { bytes, numbers }, _) => {
                let start = out.len();
                render::text(value, out);
                let number = *numbers.get(&out[start..]).ok_or(Misfit)?;
                out.truncate(start);
                low_bytes(number as u64, *bytes, out);
            }
            _ => return Err(Misfit),
        }
        Ok(())
    }

    /// Adds a time or an array of times. One that is past the end of the type becomes 0, which
    /// means unknown.
    pub fn write_times_or_unknown(
        &self,
        value: Value<'_>,
        out: &mut impl Cells,
    ) -> Result<(), Misfit> {
        if let (Self::Array(element), Value::List(mut list)) = (self, value) {
            let out = out.items(list.len());
            return list.try_for_each(|time| element.write_times_or_unknown(time, out));
        }
        let start = out.mark();
        self.write(value, out).or_else(|Misfit| {
            out.truncate(start);
            self.write(Value::Time(0), out)
        })
    }

    fn write_all<'a>(
        &self,
        mut items: impl ExactSizeIterator<Item = Value<'a>>,
        out: &mut impl Cells,
    ) -> Result<(), Misfit> {
        let out = out.items(items.len());
        items.try_for_each(|item| self.write(item, out))
    }
}

/// A copy of fixed size followed by a cut is cheaper than a copy of variable size.
#[inline]
fn low_bytes(number: u64, bytes: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&number.to_le_bytes());
    out.truncate(out.len() - (8 - bytes));
}

#[inline(always)]
fn text(value: Value<'_>, out: &mut impl Cells) -> Result<(), Misfit> {
    if let Value::Str(text) = value {
        out.string(text);
        return Ok(());
    }
    out.single(|out| {
        put_with_length(out, |out| render::text(value, out));
        Ok(())
    })
}

#[inline(never)]
fn map(attributes: Attributes<'_>, out: &mut impl Cells) -> Result<(), Misfit> {
    let entries = out.items(attributes.len());
    let mut outcome = Ok(());
    attributes.for_each_by_key(|key, value| {
        entries.key().string(key);
        outcome = text(Value::of(value), entries.value());
    });
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(data_type: &str, value: Value<'_>) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        Encoder::new(&DataTypeNode::new(data_type).unwrap())
            .unwrap()
            .write(value, &mut out)
            .ok()
            .map(|()| out)
    }

    #[test]
    fn values_at_the_edge_of_a_type_fit_and_those_past_it_do_not() {
        let second = NANOS_PER_SECOND;
        for (data_type, last, past) in [
            ("UInt8", Value::Int(255), Value::Int(256)),
            ("UInt64", Value::Int(0), Value::Int(-1)),
            (
                "Int32",
                Value::Int(i32::MIN.into()),
                Value::Int(i128::from(i32::MIN) - 1),
            ),
            ("Int64", Value::Int(i64::MAX.into()), Value::Int(1 << 63)),
            (
                "DateTime",
                Value::Time((second << 32) - 1),
                Value::Time(second << 32),
            ),
            (
                "DateTime64(9)",
                Value::Time((1 << 63) - 1),
                Value::Time(1 << 63),
            ),
            (
                "DateTime64(3, 'UTC')",
                Value::Time(10_413_791_999 * second),
                Value::Time(10_413_792_000 * second),
            ),
            (
                "FixedString(4)",
                Value::Hex(&[1, 2]),
                Value::Hex(&[1, 2, 3]),
            ),
            ("Enum8('Ok' = 1)", Value::Str(b"Ok"), Value::Str(b"Error")),
        ] {
            assert!(encoded(data_type, last).is_some(), "{data_type}");
            assert!(encoded(data_type, past).is_none(), "{data_type}");
        }
    }

    #[test]
    fn rendered_text_has_the_same_length_prefix_as_a_string() {
        for size in [0, 63, 64, 8191, 8192, 1 << 20] {
            let bytes = vec![0xab; size];
            let hex = "ab".repeat(size);
            assert!(
                encoded("String", Value::Hex(&bytes))
                    == encoded("String", Value::Str(hex.as_bytes())),
                "{size}"
            );
        }
    }
}
