//! A single value, and its forms as a number, text or time.

use std::borrow::Cow;

use freshet_model::Cell;

use super::number::Number;
use crate::{Misfit, Value, render};
use jiff::Timestamp;
use jiff::civil::{Date, date};

const FIRST_DAY: Date = date(0, 1, 1);
pub(super) const BEYOND_CALENDAR: &str =
    "it is outside the years 0 to 9999 (a number counts seconds since 1970)";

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

    /// A float counts as the shortest digits that read back as it.
    pub fn number(self) -> Option<Number> {
        match self {
            Self::Int(_) | Self::Float(_) | Self::Number(_) | Self::Text(_) => {
                Number::parse(&self.text().ok()?)
            }
            Self::Bool(_) | Self::Bytes(_) | Self::Time(_) => None,
        }
    }

    pub fn text(self) -> Result<Cow<'a, str>, Misfit> {
        Ok(match self {
            Self::Text(text) | Self::Number(text) => text.into(),
            Self::Bool(flag) => if flag { "true" } else { "false" }.into(),
            Self::Int(number) => number.to_string().into(),
            Self::Float(number) => render::to_string(Value::Float(number)).into(),
            Self::Bytes(bytes) => str::from_utf8(bytes)
                .map_err(|_| "the bytes are not UTF-8")?
                .into(),
            Self::Time(nanos) => timestamp(nanos)?.to_string().into(),
        })
    }
}

pub(super) fn timestamp(nanos: i128) -> Result<Timestamp, Misfit> {
    let calendar =
        FIRST_DAY.duration_since(date(1970, 1, 1)).as_nanos()..=Timestamp::MAX.as_nanosecond();
    let known = calendar
        .contains(&nanos)
        .then(|| Timestamp::from_nanosecond(nanos).ok());
    known.flatten().ok_or_else(|| BEYOND_CALENDAR.into())
}
