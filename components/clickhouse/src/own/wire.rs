//! ClickHouse's column types: what each can hold, and how its values are written.

use clickhouse_types::DataTypeNode;
use clickhouse_types::data_types::{DecimalType, EnumType};
use freshet_runtime::ExportError;
use freshet_table::{ColumnType, Typed, zone_named};
use jiff::tz::TimeZone;

use crate::cells::Cells;
use crate::encoder::DATETIME64_END_SECONDS;

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The years 1900 to 2299, in days since 1970.
const DATE32_DAYS: std::ops::RangeInclusive<i32> = -25_567..=120_529;

const OTHER_TYPE: &str = "it is of another type";

/// The layout of a column's values.
#[derive(Debug, PartialEq)]
pub(super) enum Wire {
    /// A number of this many bytes, or an address.
    Fixed(usize),
    Ticks {
        bytes: usize,
        nanos: i64,
    },
    String,
    FixedString(usize),
    Json,
    Nullable(Box<Self>),
    Array(Box<Self>),
    Map(Box<Self>, Box<Self>),
}

pub(super) fn unknown_zone(name: &str) -> String {
    format!("the time zone {name} is not in this machine's zone database")
}

fn zone(name: &str) -> Result<TimeZone, ExportError> {
    zone_named(name)?.ok_or_else(|| ExportError::Table(unknown_zone(name)))
}

fn unsupported(what: impl std::fmt::Display) -> ExportError {
    ExportError::Table(format!("{what} is not supported"))
}

/// Reads a type as `system.columns` spells it.
pub(super) fn column(data_type: &str) -> Result<(ColumnType, Wire), ExportError> {
    describe(&DataTypeNode::new(data_type).map_err(|_| unsupported("that type"))?)
}

fn describe(data_type: &DataTypeNode) -> Result<(ColumnType, Wire), ExportError> {
    use DataTypeNode as Type;
    let integer = |min: i128, max: i128, bytes| (ColumnType::Int(min..=max), Wire::Fixed(bytes));
    let unsigned = |bytes: usize| integer(0, (1 << (8 * bytes)) - 1, bytes);
    let signed = |bytes: usize| integer(-1 << (8 * bytes - 1), (1 << (8 * bytes - 1)) - 1, bytes);
    let own_zone = |name: &Option<String>| name.as_deref().map(zone).transpose();
    let boxed = |inner| describe(inner).map(|(column, wire)| (Box::new(column), Box::new(wire)));
    Ok(match data_type {
        Type::Bool => (ColumnType::Bool, Wire::Fixed(1)),
        Type::UInt8 => unsigned(1),
        Type::UInt16 => unsigned(2),
        Type::UInt32 => unsigned(4),
        Type::UInt64 => unsigned(8),
        Type::UInt128 => integer(0, i128::MAX, 16),
        Type::UInt256 => integer(0, i128::MAX, 32),
        Type::Int8 => signed(1),
        Type::Int16 => signed(2),
        Type::Int32 => signed(4),
        Type::Int64 => signed(8),
        Type::Int128 => integer(i128::MIN, i128::MAX, 16),
        Type::Int256 => integer(i128::MIN, i128::MAX, 32),
        Type::Float32 => (ColumnType::Float32, Wire::Fixed(4)),
        Type::Float64 => (ColumnType::Float64, Wire::Fixed(8)),
        Type::Decimal(precision, scale, width) => {
            let bytes = match width {
                DecimalType::Decimal32 => 4,
                DecimalType::Decimal64 => 8,
                DecimalType::Decimal128 => 16,
                DecimalType::Decimal256 => 32,
            };
            (
                ColumnType::Decimal {
                    precision: *precision,
                    scale: *scale,
                },
                Wire::Fixed(bytes),
            )
        }
        Type::String => (
            ColumnType::Bytes {
                max_bytes: usize::MAX,
            },
            Wire::String,
        ),
        &Type::FixedString(max_bytes) => (
            ColumnType::Bytes { max_bytes },
            Wire::FixedString(max_bytes),
        ),
        Type::Enum(width, names) => {
            let mut labels = Vec::from_iter(
                names
                    .iter()
                    .map(|(number, name)| (name.clone(), (*number).into())),
            );
            labels.sort();
            (
                ColumnType::Enum(labels),
                Wire::Fixed(if *width == EnumType::Enum8 { 1 } else { 2 }),
            )
        }
        Type::Date => (ColumnType::Date(0..=u16::MAX.into()), Wire::Fixed(2)),
        Type::Date32 => (ColumnType::Date(DATE32_DAYS), Wire::Fixed(4)),
        Type::DateTime(zone) => (
            ColumnType::Time {
                digits: 0,
                zone: own_zone(zone)?,
                range: 0..=u32::MAX.into(),
            },
            Wire::Ticks {
                bytes: 4,
                nanos: NANOS_PER_SECOND,
            },
        ),
        Type::DateTime64(precision, zone) => {
            let digits: u8 = precision
                .to_string()
                .parse()
                .map_err(|_| unsupported("that precision"))?;
            let ticks_per_second = 10_i64.pow(digits.into());
            let end = DATETIME64_END_SECONDS
                .cast_signed()
                .min(i64::MAX / ticks_per_second);
            let range = i64::from(*DATE32_DAYS.start()) * 86_400..=end - 1;
            let wire = Wire::Ticks {
                bytes: 8,
                nanos: NANOS_PER_SECOND / ticks_per_second,
            };
            (
                ColumnType::Time {
                    digits,
                    zone: own_zone(zone)?,
                    range,
                },
                wire,
            )
        }
        Type::UUID => (ColumnType::Uuid, Wire::Fixed(16)),
        Type::IPv4 => (ColumnType::Ipv4, Wire::Fixed(4)),
        Type::IPv6 => (ColumnType::Ipv6, Wire::Fixed(16)),
        Type::JSON | Type::JsonWithHint(_) => (ColumnType::Json, Wire::Json),
        Type::LowCardinality(inner) | Type::SimpleAggregateFunction(_, inner) => describe(inner)?,
        Type::Nullable(inner) => boxed(inner)
            .map(|(column, wire)| (ColumnType::Nullable(column), Wire::Nullable(wire)))?,
        Type::Array(inner) => {
            boxed(inner).map(|(column, wire)| (ColumnType::Array(column), Wire::Array(wire)))?
        }
        Type::Map([key, value]) => {
            let key = boxed(key)?;
            let value = boxed(value)?;
            (ColumnType::Map(key.0, value.0), Wire::Map(key.1, value.1))
        }
        other => return Err(unsupported(other)),
    })
}

impl Wire {
    /// The layout of its values other than null.
    pub fn value(&self) -> &Self {
        if let Self::Nullable(inner) = self {
            inner
        } else {
            self
        }
    }

    pub fn has_json(&self) -> bool {
        match self {
            Self::Nullable(inner) | Self::Array(inner) | Self::Map(_, inner) => inner.has_json(),
            other => *other == Self::Json,
        }
    }

    /// Adds a value that was converted to this column's type.
    pub fn write(&self, value: &Typed<'_>, out: &mut impl Cells) -> Result<(), &'static str> {
        match (self, value) {
            (Self::Nullable(_), Typed::Null) => out.null(),
            (Self::Nullable(inner), _) => inner.write(value, out.not_null())?,
            (Self::String, Typed::Bytes(bytes)) => out.string(bytes),
            (Self::Array(element), Typed::Array(items)) => {
                let out = out.items(items.len());
                items.iter().try_for_each(|item| element.write(item, out))?;
            }
            (Self::Map(keys, values), Typed::Map(entries)) => {
                let out = out.items(entries.len());
                for (key, value) in entries {
                    keys.write(key, out.key())?;
                    values.write(value, out.value())?;
                }
            }
            (Self::Array(_) | Self::Map(..), _) => return Err(OTHER_TYPE),
            _ => out.single(|out| self.write_single(value, out))?,
        }
        Ok(())
    }

    fn write_single(&self, value: &Typed<'_>, out: &mut Vec<u8>) -> Result<(), &'static str> {
        match (self, value) {
            (Self::Fixed(_), Typed::Bool(flag)) => out.push((*flag).into()),
            (&Self::Fixed(bytes), Typed::Int(number)) => integer(*number, bytes, out),
            (&Self::Fixed(bytes), Typed::Enum(number) | Typed::Date(number)) => {
                integer((*number).into(), bytes, out)
            }
            // A NaN loses its own bits in an archive of JSON, and its row would not be recognised.
            (Self::Fixed(4), Typed::Float(number)) if number.is_nan() => {
                out.extend(f32::NAN.to_le_bytes())
            }
            (Self::Fixed(_), Typed::Float(number)) if number.is_nan() => {
                out.extend(f64::NAN.to_le_bytes())
            }
            (Self::Fixed(4), Typed::Float(number)) => out.extend((*number as f32).to_le_bytes()),
            (Self::Fixed(_), Typed::Float(number)) => out.extend(number.to_le_bytes()),
            (&Self::Fixed(bytes), Typed::Decimal(digits)) => decimal(digits, bytes, out),
            (Self::Fixed(_), Typed::Uuid(bits)) => out.extend(bits.rotate_left(64).to_le_bytes()),
            (Self::Fixed(_), Typed::Ipv4(address)) => out.extend(address.to_bits().to_le_bytes()),
            (Self::Fixed(_), Typed::Ipv6(address)) => out.extend(address.octets()),
            (&Self::Ticks { bytes, nanos }, Typed::Time(time)) => {
                integer(time / i128::from(nanos), bytes, out)
            }
            (Self::FixedString(size), Typed::Bytes(bytes)) => {
                let end = out.len() + size;
                out.extend_from_slice(bytes);
                out.resize(end, 0);
            }
            (Self::Json, Typed::Text(text)) => match text.trim() {
                "null" => out.string(b"{}"),
                object if object.starts_with('{') => out.string(object.as_bytes()),
                _ => return Err("ClickHouse's JSON type holds only objects"),
            },
            _ => return Err(OTHER_TYPE),
        }
        Ok(())
    }
}

fn integer(number: i128, bytes: usize, out: &mut Vec<u8>) {
    let end = out.len() + bytes;
    out.extend(number.to_le_bytes());
    out.resize(end, if number < 0 { 0xff } else { 0 });
}

/// Two's complement of any width. For a negative number each digit is subtracted, and the carry is
/// a borrow.
fn decimal(digits: &str, bytes: usize, out: &mut Vec<u8>) {
    let (sign, digits) = digits
        .strip_prefix('-')
        .map_or((1, digits), |digits| (-1, digits));
    let start = out.len();
    out.resize(start + bytes, 0);
    for digit in digits.bytes() {
        let mut carry = sign * i64::from(digit - b'0');
        for limb in out[start..].as_chunks_mut::<4>().0 {
            carry += i64::from(u32::from_le_bytes(*limb)) * 10;
            *limb = (carry as u32).to_le_bytes();
            carry >>= 32;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_decimal_is_laid_out_as_the_integer_of_its_digits(number: i128, shift in 0..128_u32) {
            for bytes in [4, 8, 16, 32] {
                let [mut from_digits, mut direct] = Default::default();
                decimal(&(number >> shift).to_string(), bytes, &mut from_digits);
                integer(number >> shift, bytes, &mut direct);
                prop_assert_eq!(from_digits, direct);
            }
        }
    }
}
