//! Comparison and arithmetic.

use std::cmp::Ordering;

use freshet_model::otlp::{AnyValue, KeyValue};
use jiff::SignedDuration;

use crate::error::{Ran, RunError};
use crate::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// Never fails: values that cannot be compared are unequal, and neither is the greater.
    #[inline]
    pub fn holds(self, left: &Value<'_>, right: &Value<'_>) -> bool {
        match self {
            Self::Equal => equal(left, right),
            Self::NotEqual => !equal(left, right),
            Self::Less => order(left, right).is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order(left, right).is_some_and(Ordering::is_le),
            Self::Greater => order(left, right).is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order(left, right).is_some_and(Ordering::is_ge),
        }
    }
}

fn order(left: &Value<'_>, right: &Value<'_>) -> Option<Ordering> {
    match (left, right) {
        (Value::Nil, Value::Nil) => Some(Ordering::Equal),
        (Value::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
        (Value::Int(left), Value::Int(right)) | (Value::Duration(left), Value::Duration(right)) => {
            Some(left.cmp(right))
        }
        (Value::Str(left), Value::Str(right)) => Some(left.cmp(right)),
        (Value::Bytes(left), Value::Bytes(right)) => Some(left.cmp(right)),
        (Value::Time(left), Value::Time(right)) => Some(left.timestamp().cmp(&right.timestamp())),
        (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
        (Value::Int(left), Value::Float(right)) => order_exactly(*left, *right),
        (Value::Float(left), Value::Int(right)) => {
            order_exactly(*right, *left).map(Ordering::reverse)
        }
        _ => None,
    }
}

/// Many large ints round to the same float, so a tie is decided among whole numbers.
fn order_exactly(int: i64, float: f64) -> Option<Ordering> {
    let rounded = (int as f64).partial_cmp(&float)?;
    Some(rounded.then_with(|| i128::from(int).cmp(&(float as i128))))
}

fn in_range(result: Option<i64>) -> Ran<i64> {
    result.ok_or_else(|| RunError::new("the result does not fit in 64 bits"))
}

#[inline]
pub(crate) fn equal(left: &Value<'_>, right: &Value<'_>) -> bool {
    match (left, right) {
        (Value::Str(left), Value::Str(right)) => left == right,
        (Value::List(left), Value::List(right)) => equal_lists(left, right),
        (Value::Map(left), Value::Map(right)) => equal_maps(left, right),
        (Value::TraceId(left), Value::TraceId(right)) => left == right,
        (Value::SpanId(left), Value::SpanId(right)) => left == right,
        (Value::Messages(left), Value::Messages(right)) => left == right,
        _ => order(left, right) == Some(Ordering::Equal),
    }
}

/// Inside a list or a map, 1 is not 1.0.
fn identical(left: Option<&AnyValue>, right: Option<&AnyValue>) -> bool {
    let left = Value::of(left);
    let right = Value::of(right);
    left.kind() == right.kind() && equal(&left, &right)
}

fn equal_lists(left: &[AnyValue], right: &[AnyValue]) -> bool {
    left.len() == right.len()
        && left
            .iter()
            .zip(right)
            .all(|(left, right)| identical(Some(left), Some(right)))
}

fn equal_maps(left: &[KeyValue], right: &[KeyValue]) -> bool {
    fn by_key(entries: &[KeyValue]) -> Vec<&KeyValue> {
        let mut sorted = Vec::from_iter(entries);
        sorted.sort_by_key(|entry| &entry.key);
        sorted
    }
    let same = |(left, right): (&KeyValue, &KeyValue)| {
        left.key == right.key && identical(left.value.as_ref(), right.value.as_ref())
    };
    left.len() == right.len() && by_key(left).into_iter().zip(by_key(right)).all(same)
}

fn as_float(value: &Value<'_>) -> Option<f64> {
    match value {
        Value::Int(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        _ => None,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Arithmetic {
    pub fn apply(self, left: Value<'_>, right: Value<'_>) -> Ran<Value<'static>> {
        use Arithmetic::{Add, Divide, Multiply, Subtract};
        use Value::{Duration, Float, Int, Time};
        if self == Divide && as_float(&left).is_some() && as_float(&right) == Some(0.0) {
            return Err(RunError::new("division by zero"));
        }
        Ok(match (self, &left, &right) {
            (Add, Int(left), Int(right)) => Int(in_range(left.checked_add(*right))?),
            (Subtract, Int(left), Int(right)) => Int(in_range(left.checked_sub(*right))?),
            (Multiply, Int(left), Int(right)) => Int(in_range(left.checked_mul(*right))?),
            (Divide, Int(left), Int(right)) => Int(in_range(left.checked_div(*right))?),
            (Add, Duration(left), Duration(right)) => Duration(in_range(left.checked_add(*right))?),
            (Subtract, Duration(left), Duration(right)) => {
                Duration(in_range(left.checked_sub(*right))?)
            }
            (Add, Time(time), Duration(nanos)) | (Add, Duration(nanos), Time(time)) => Time(
                time.checked_add(SignedDuration::from_nanos(*nanos))
                    .map_err(RunError::new)?
                    .into(),
            ),
            (Subtract, Time(time), Duration(nanos)) => Time(
                time.checked_sub(SignedDuration::from_nanos(*nanos))
                    .map_err(RunError::new)?
                    .into(),
            ),
            (Subtract, Time(left), Time(right)) => {
                let nanos = left.timestamp().as_nanosecond() - right.timestamp().as_nanosecond();
                Duration(in_range(i64::try_from(nanos).ok())?)
            }
            _ => match (self, as_float(&left).zip(as_float(&right))) {
                (Add, Some((left, right))) => Float(left + right),
                (Subtract, Some((left, right))) => Float(left - right),
                (Multiply, Some((left, right))) => Float(left * right),
                (Divide, Some((left, right))) => Float(left / right),
                (_, None) => {
                    let verb = format!("{self:?}").to_lowercase();
                    return Err(RunError::new(format_args!(
                        "cannot {verb} {} and {}",
                        left.kind(),
                        right.kind()
                    )));
                }
            },
        })
    }
}

pub(crate) fn negate(value: &Value<'_>) -> Ran<Value<'static>> {
    match value {
        Value::Int(number) => in_range(number.checked_neg()).map(Value::Int),
        Value::Float(number) => Ok(Value::Float(-number)),
        other => Err(other.is_not("a number after the minus sign")),
    }
}
