//! Conversions of a single value.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use freshet_model::Cell;

use super::number::{Excess, Misfit, Number};
use super::{ColumnType, Typed, Zones, expected, time};
use crate::{Value, render};

/// A cell that is neither null nor a collection, or the key of a map.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    Time(i128),
}

impl<'a> Scalar<'a> {
    pub fn of(cell: &'a Cell) -> Option<Self> {
        Some(match cell {
            Cell::Bool(flag) => Self::Bool(*flag),
            Cell::Int(number) => Self::Int(*number),
            Cell::Float(number) => Self::Float(*number),
            Cell::Number(text) => Self::Number(text),
            Cell::Text(text) => Self::Text(text),
            Cell::Bytes(bytes) => Self::Bytes(bytes),
            Cell::Time(nanos) => Self::Time(*nanos),
            _ => return None,
        })
    }

    pub fn convert(self, column: &ColumnType, zones: Zones<'_>) -> Result<Typed<'a>, String> {
        // `None` for a value of the wrong kind.
        let outcome = match column {
            ColumnType::Bool => self.flag().map(Typed::Bool).map(Ok),
            ColumnType::Int(range) => self.integer().map(|number| fit_integer(number, range)),
            ColumnType::Float32 => self.float(true),
            ColumnType::Float64 => self.float(false),
            &ColumnType::Decimal { precision, scale } => self.decimal(precision, scale),
            ColumnType::Text { .. } | ColumnType::Bytes { .. } => Some(match (self, column) {
                (Self::Bytes(bytes), &ColumnType::Bytes { max_bytes }) => {
                    fit_length(bytes.len(), max_bytes, "bytes").map(|()| Typed::Bytes(bytes.into()))
                }
                _ => self.text().and_then(|text| fit_text(text, column)),
            }),
            ColumnType::Enum(labels) => self.label(labels).map(Typed::Enum).map(Ok),
            ColumnType::Date(range) => time::read(self).map(|when| when?.date(range, zones.choose(None))),
            ColumnType::Time { digits, zone, range } => {
                time::read(self).map(|when| when?.instant(*digits, range, zones.choose(zone.as_ref())))
            }
            ColumnType::WallClock { digits } => {
                time::read(self).map(|when| when?.wall_clock(*digits, zones.choose(None)))
            }
            ColumnType::Uuid => self.uuid().map(Typed::Uuid).map(Ok),
            ColumnType::Ipv4 => self.ipv4().map(Typed::Ipv4).map(Ok),
            ColumnType::Ipv6 => self.ipv6().map(Typed::Ipv6).map(Ok),
            ColumnType::Nullable(inner) => Some(self.convert(inner, zones)),
            ColumnType::Json | ColumnType::Array(_) | ColumnType::Map(..) => None,
        };
        outcome.unwrap_or_else(|| Err(expected(column)))
    }

    /// A float counts as the shortest digits that read back as it.
    pub fn number(self) -> Option<Number> {
        match self {
            Self::Int(_) | Self::Float(_) | Self::Number(_) | Self::Text(_) => {
                Number::parse(&self.text().ok()?)
            }
            Self::Bool(_) | Self::Bytes(_) | Self::Time(_) => None,
        }
    }

    pub fn text(self) -> Result<Cow<'a, str>, String> {
        Ok(match self {
            Self::Text(text) | Self::Number(text) => text.into(),
            Self::Bool(flag) => if flag { "true" } else { "false" }.into(),
            Self::Int(number) => number.to_string().into(),
            Self::Float(number) => render::to_string(Value::Float(number)).into(),
            Self::Bytes(bytes) => str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8")?.into(),
            Self::Time(nanos) => time::timestamp(nanos)?.to_string().into(),
        })
    }

    fn flag(self) -> Option<bool> {
        match self {
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => self.integer()?.ok().filter(|number| matches!(number, 0 | 1)).map(|number| number == 1),
        }
    }

    fn integer(self) -> Option<Result<i128, Misfit>> {
        match self {
            Self::Int(number) => Some(Ok(number.into())),
            Self::Bool(flag) => Some(Ok(flag.into())),
            // Past 2^53, the shortest digits are not the float's exact value.
            Self::Float(number) if number.fract() == 0.0 && number.abs() < i128::MAX as f64 => {
                Some(Ok(number as i128))
            }
            Self::Number(text) | Self::Text(text) if let Ok(number) = text.parse() => Some(Ok(number)),
            _ => Some(self.number()?.to_integer(0, Excess::Refuse)),
        }
    }

    /// The nearest float, rounded once.
    fn float(self, narrow: bool) -> Option<Result<Typed<'a>, String>> {
        let (nearest, is_zero) = match self {
            Self::Float(number) if !narrow || !number.is_finite() => return Some(Ok(Typed::Float(number))),
            Self::Float(number) => ((number as f32).into(), number == 0.0),
            Self::Int(number) => (if narrow { (number as f32).into() } else { number as f64 }, number == 0),
            Self::Number(text) | Self::Text(text) => {
                let is_zero = Number::parse(text)?.is_zero();
                (if narrow { text.parse::<f32>().ok()?.into() } else { text.parse().ok()? }, is_zero)
            }
            Self::Bool(_) | Self::Bytes(_) | Self::Time(_) => return None,
        };
        Some(if f64::is_infinite(nearest) {
            Err("it is too large".to_owned())
        } else if nearest == 0.0 && !is_zero {
            Err("it is so small that it would become 0".to_owned())
        } else {
            Ok(Typed::Float(nearest))
        })
    }

    fn decimal(self, precision: u8, scale: u8) -> Option<Result<Typed<'a>, String>> {
        // A float's last digits are an accident of binary arithmetic, not something that a person wrote.
        let excess = if matches!(self, Self::Float(_)) { Excess::Round } else { Excess::Refuse };
        let explain = |misfit| match misfit {
            Misfit::TooPrecise => format!("it has more than {scale} digits after the point"),
            Misfit::TooLarge => {
                format!("it has more than {} digits before the point", precision.saturating_sub(scale))
            }
        };
        Some(self.number()?.scaled(scale, precision, excess).map(Typed::Decimal).map_err(explain))
    }

    /// Text is always a label, even if it is digits.
    fn label(self, labels: &[(String, i32)]) -> Option<i32> {
        let found = match self {
            Self::Text(_) | Self::Bool(_) => {
                let text = self.text().ok()?;
                labels.iter().find(|(label, _)| *label == text)
            }
            _ => {
                let wanted = self.integer()?.ok()?;
                labels.iter().find(|(_, number)| i128::from(*number) == wanted)
            }
        };
        found.map(|(_, number)| *number)
    }

    fn uuid(self) -> Option<u128> {
        match self {
            Self::Text(text) => uuid::Uuid::try_parse(text).ok().map(|uuid| uuid.as_u128()),
            Self::Bytes(bytes) => bytes.try_into().ok().map(u128::from_be_bytes),
            _ => None,
        }
    }

    fn ipv4(self) -> Option<Ipv4Addr> {
        match self {
            Self::Int(number) => u32::try_from(number).ok().map(Ipv4Addr::from),
            _ => self.ipv6()?.to_ipv4_mapped(),
        }
    }

    fn ipv6(self) -> Option<Ipv6Addr> {
        let address = match self {
            Self::Text(text) => text.parse().ok()?,
            Self::Bytes(&[a, b, c, d]) => IpAddr::from([a, b, c, d]),
            Self::Bytes(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
            _ => return None,
        };
        Some(match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        })
    }
}

fn fit_integer<'a>(number: Result<i128, Misfit>, range: &RangeInclusive<i128>) -> Result<Typed<'a>, String> {
    match number {
        Ok(number) if range.contains(&number) => Ok(Typed::Int(number)),
        Err(Misfit::TooPrecise) => Err("it is not a whole number".to_owned()),
        _ => Err(format!("it is outside {} to {}", range.start(), range.end())),
    }
}

/// For a column of text or of bytes.
pub(super) fn fit_text<'a>(text: Cow<'a, str>, column: &ColumnType) -> Result<Typed<'a>, String> {
    match *column {
        ColumnType::Text { max_chars, max_bytes } => {
            if text.len() > max_chars {
                fit_length(text.chars().count(), max_chars, "characters")?;
            }
            fit_length(text.len(), max_bytes, "bytes").map(|()| Typed::Text(text))
        }
        ColumnType::Bytes { max_bytes } => {
            fit_length(text.len(), max_bytes, "bytes")?;
            Ok(Typed::Bytes(match text {
                Cow::Borrowed(text) => text.as_bytes().into(),
                Cow::Owned(text) => text.into_bytes().into(),
            }))
        }
        _ => Err(expected(column)),
    }
}

fn fit_length(length: usize, most: usize, unit: &str) -> Result<(), String> {
    if length <= most { Ok(()) } else { Err(format!("it has {length} {unit}, and the column holds {most}")) }
}
