//! Fitting a single value to a column.

use super::number::{Excess, Number, Overflow};
use super::scalar::Scalar;
use super::time;
use super::types::{ColumnType, Typed};
use crate::Misfit;
use jiff::tz::TimeZone;
use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

/// Where date text is read: in the exporter's zone, else the column's, else the server's.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Zones<'a> {
    pub exporter: Option<&'a TimeZone>,
    pub server: &'a TimeZone,
}

impl<'a> Zones<'a> {
    pub(super) fn choose(self, column: Option<&'a TimeZone>) -> &'a TimeZone {
        self.exporter.or(column).unwrap_or(self.server)
    }
}

impl<'a> Scalar<'a> {
    pub fn convert(self, column: &ColumnType, zones: Zones<'_>) -> Result<Typed<'a>, Misfit> {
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
            ColumnType::Date(range) => {
                time::read(self).map(|when| when?.date(range, zones.choose(None)))
            }
            ColumnType::Time {
                digits,
                zone,
                range,
            } => time::read(self)
                .map(|when| when?.instant(*digits, range, zones.choose(zone.as_ref()))),
            ColumnType::WallClock { digits } => {
                time::read(self).map(|when| when?.wall_clock(*digits, zones.choose(None)))
            }
            ColumnType::Uuid => self.uuid().map(Typed::Uuid).map(Ok),
            ColumnType::Ipv4 => self.ipv4().map(Typed::Ipv4).map(Ok),
            ColumnType::Ipv6 => self.ipv6().map(Typed::Ipv6).map(Ok),
            ColumnType::Nullable(inner) => Some(self.convert(inner, zones)),
            ColumnType::Json | ColumnType::Array(_) | ColumnType::Map(..) => None,
        };
        outcome.unwrap_or_else(|| Err(expected(column).into()))
    }

    fn flag(self) -> Option<bool> {
        match self {
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => self
                .integer()?
                .ok()
                .filter(|number| matches!(number, 0 | 1))
                .map(|number| number == 1),
        }
    }

    fn integer(self) -> Option<Result<i128, Overflow>> {
        match self {
            Self::Int(number) => Some(Ok(number.into())),
            Self::Bool(flag) => Some(Ok(flag.into())),
            // Past 2^53, the shortest digits are not the float's exact value.
            Self::Float(number) if number.fract() == 0.0 && number.abs() < i128::MAX as f64 => {
                Some(Ok(number as i128))
            }
            Self::Number(text) | Self::Text(text) if let Ok(number) = text.parse() => {
                Some(Ok(number))
            }
            _ => Some(self.number()?.to_integer(0, Excess::Refuse)),
        }
    }

    /// The nearest float, rounded once.
    fn float(self, narrow: bool) -> Option<Result<Typed<'a>, Misfit>> {
        let (nearest, is_zero) = match self {
            Self::Float(number) if !narrow || !number.is_finite() => {
                return Some(Ok(Typed::Float(number)));
            }
            Self::Float(number) => ((number as f32).into(), number == 0.0),
            Self::Int(number) => (
                if narrow {
                    (number as f32).into()
                } else {
                    number as f64
                },
                number == 0,
            ),
            Self::Number(text) | Self::Text(text) => {
                let is_zero = Number::parse(text)?.is_zero();
                (
                    if narrow {
                        text.parse::<f32>().ok()?.into()
                    } else {
                        text.parse().ok()?
                    },
                    is_zero,
                )
            }
            Self::Bool(_) | Self::Bytes(_) | Self::Time(_) => return None,
        };
        Some(if f64::is_infinite(nearest) {
            Err("it is too large".into())
        } else if nearest == 0.0 && !is_zero {
            Err("it is so small that it would become 0".into())
        } else {
            Ok(Typed::Float(nearest))
        })
    }

    fn decimal(self, precision: u8, scale: u8) -> Option<Result<Typed<'a>, Misfit>> {
        // A float's last digits are an accident of binary arithmetic, not something that a person
        // wrote.
        let excess = if matches!(self, Self::Float(_)) {
            Excess::Round
        } else {
            Excess::Refuse
        };
        let explain = |misfit| match misfit {
            Overflow::TooPrecise => format!("it has more than {scale} digits after the point"),
            Overflow::TooLarge => {
                format!(
                    "it has more than {} digits before the point",
                    precision.saturating_sub(scale)
                )
            }
        };
        Some(
            self.number()?
                .scaled(scale, precision, excess)
                .map(Typed::Decimal)
                .map_err(explain)
                .map_err(Misfit),
        )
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
                labels
                    .iter()
                    .find(|(_, number)| i128::from(*number) == wanted)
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

fn fit_integer<'a>(
    number: Result<i128, Overflow>,
    range: &RangeInclusive<i128>,
) -> Result<Typed<'a>, Misfit> {
    match number {
        Ok(number) if range.contains(&number) => Ok(Typed::Int(number)),
        Err(Overflow::TooPrecise) => Err("it is not a whole number".into()),
        _ => Err(format!("it is outside {} to {}", range.start(), range.end()).into()),
    }
}

/// For a column of text or of bytes.
pub(super) fn fit_text<'a>(text: Cow<'a, str>, column: &ColumnType) -> Result<Typed<'a>, Misfit> {
    match *column {
        ColumnType::Text {
            max_chars,
            max_bytes,
        } => {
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
        _ => Err(expected(column).into()),
    }
}

fn fit_length(length: usize, most: usize, unit: &str) -> Result<(), Misfit> {
    if length <= most {
        Ok(())
    } else {
        Err(format!("it has {length} {unit}, and the column holds {most}").into())
    }
}

/// The reason for a value of the wrong kind.
pub(super) fn expected(column: &ColumnType) -> String {
    let kind = match column {
        ColumnType::Bool => "true, false, 0 or 1",
        ColumnType::Int(_) => "a whole number",
        ColumnType::Float32 | ColumnType::Float64 | ColumnType::Decimal { .. } => "a number",
        ColumnType::Text { .. } | ColumnType::Bytes { .. } => "text",
        ColumnType::Enum(_) => "one of the column's labels, or a label's number",
        ColumnType::Date(_) => "a date as yyyy-mm-dd, or Unix seconds",
        ColumnType::Time { .. } | ColumnType::WallClock { .. } => {
            "a time as yyyy-mm-dd HH:MM:SS, or Unix seconds"
        }
        ColumnType::Uuid => "a UUID",
        ColumnType::Ipv4 => "an IPv4 address",
        ColumnType::Ipv6 => "an IP address",
        ColumnType::Json => "JSON",
        ColumnType::Nullable(inner) => return expected(inner),
        ColumnType::Array(_) => "an array",
        ColumnType::Map(..) => "an object",
    };
    format!("expected {kind}")
}
