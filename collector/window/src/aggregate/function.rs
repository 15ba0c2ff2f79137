//! What can be asked of an aggregate.

use std::str::FromStr;

use crate::HandlerError;

/// A way to reduce a field's values. Nulls, NaNs and infinities are left out.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Function {
    /// The value with the earliest time.
    First,
    /// The value with the latest time.
    Last,
    /// The least number.
    Min,
    /// The greatest number.
    Max,
    /// The mean, as a double.
    Mean,
    /// An integer if all the values are and the sum fits, and otherwise a double.
    Sum,
    /// How many values there are.
    Count,
    /// The nearest-rank percentile, from 0 to 100, as a double.
    ///
    /// Exact for up to 1,024 distinct values. Beyond that its relative error is under 0.1% for each
    /// power of two that the values reach into, counting each sign apart.
    Percentile(f64),
}

impl FromStr for Function {
    type Err = HandlerError;

    fn from_str(name: &str) -> Result<Self, HandlerError> {
        Ok(match name {
            "first" => Self::First,
            "last" => Self::Last,
            "min" => Self::Min,
            "max" => Self::Max,
            "mean" => Self::Mean,
            "sum" => Self::Sum,
            "count" => Self::Count,
            "median" => Self::Percentile(50.0),
            _ => Self::Percentile(percent(name).ok_or_else(|| {
                HandlerError::new(format!(
                    "unknown function {name:?}; use first, last, min, max, mean, sum, count, \
                     median, or p0 to p100"
                ))
            })?),
        })
    }
}

fn percent(name: &str) -> Option<f64> {
    let digits = name
        .strip_prefix('p')
        .filter(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'))?;
    digits.parse().ok().filter(|percent| *percent <= 100.0)
}

/// Which time a result has, given those of its rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeRule {
    /// The earliest: `first` or `min`.
    First,
    /// The latest: `last` or `max`.
    #[default]
    Last,
    /// Their mean, rounded down.
    Mean,
}

impl FromStr for TimeRule {
    type Err = HandlerError;

    fn from_str(name: &str) -> Result<Self, HandlerError> {
        match name {
            "first" | "min" => Ok(Self::First),
            "last" | "max" => Ok(Self::Last),
            "mean" => Ok(Self::Mean),
            _ => Err(HandlerError::new(format!(
                "unknown time rule {name:?}; use first, last, min, max or mean"
            ))),
        }
    }
}

/// One field of a result. Parses from `FUNCTION(FIELD) as RESULT`.
#[derive(Debug, Clone, PartialEq)]
pub struct Aggregation {
    pub(super) function: Function,
    pub(super) field: String,
    pub(super) result: String,
}

impl Aggregation {
    /// `function` of the field `field`, as the field `result`.
    pub fn new(function: Function, field: impl Into<String>, result: impl Into<String>) -> Self {
        Self {
            function,
            field: field.into(),
            result: result.into(),
        }
    }
}

impl FromStr for Aggregation {
    type Err = HandlerError;

    fn from_str(text: &str) -> Result<Self, HandlerError> {
        let malformed = || {
            HandlerError::new(format!(
                "{text:?} is not of the form FUNCTION(FIELD) as RESULT"
            ))
        };
        let [call, "as", result] = Vec::from_iter(text.split_whitespace())[..] else {
            return Err(malformed());
        };
        let parts = call.strip_suffix(')').and_then(|call| call.split_once('('));
        let (function, field) = parts
            .filter(|(_, field)| !field.is_empty() && !field.contains(['(', ')']))
            .ok_or_else(malformed)?;
        Ok(Self::new(function.parse()?, field, result))
    }
}
