//! The column of one tag or field, while it is built.

use arrow_array::ArrayRef;
use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringBuilder,
};

use super::Value;

pub(super) enum Column {
    Int {
        values: Int64Builder,
        can_widen: bool,
    },
    Double(Float64Builder),
    Text(StringBuilder),
    Bool(BooleanBuilder),
}

fn fits_double(value: i64) -> bool {
    value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

impl Column {
    /// An empty column for values like this one. It reserves nothing, as it may only ever hold one.
    pub fn like(value: Value) -> Self {
        match value {
            Value::Int(_) => Self::Int {
                values: Int64Builder::with_capacity(0),
                can_widen: true,
            },
            Value::Double(_) => Self::Double(Float64Builder::with_capacity(0)),
            Value::Text(_) => Self::Text(StringBuilder::with_capacity(0, 0)),
            Value::Bool(_) => Self::Bool(BooleanBuilder::with_capacity(0)),
        }
    }

    /// Whether it can take `value` without changing any value.
    pub fn accepts(&self, value: Value) -> bool {
        match (self, value) {
            (Self::Int { can_widen, .. }, Value::Double(_)) => *can_widen,
            (Self::Double(_), Value::Int(value)) => fits_double(value),
            (Self::Int { .. }, Value::Int(_))
            | (Self::Double(_), Value::Double(_))
            | (Self::Text(_), Value::Text(_))
            | (Self::Bool(_), Value::Bool(_)) => true,
            _ => false,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Int { values, .. } => values.len(),
            Self::Double(values) => values.len(),
            Self::Text(values) => values.len(),
            Self::Bool(values) => values.len(),
        }
    }

    fn pad(&mut self, rows: usize) {
        let missing = rows - self.len();
        match self {
            _ if missing == 0 => {}
            Self::Int { values, .. } => values.append_nulls(missing),
            Self::Double(values) => values.append_nulls(missing),
            Self::Text(values) => values.append_nulls(missing),
            Self::Bool(values) => values.append_nulls(missing),
        }
    }

    /// Sets a row after those that it has, to a value that it accepts.
    pub fn set(&mut self, row: usize, value: Value) {
        self.pad(row);
        match (&mut *self, value) {
            (Self::Int { values, can_widen }, Value::Int(value)) => {
                *can_widen &= fits_double(value);
                values.append_value(value);
            }
            (Self::Int { values, .. }, Value::Double(value)) => {
                let mut widened = Float64Builder::with_capacity(row + 1);
                widened.extend(values.finish().iter().map(|int| int.map(|int| int as f64)));
                widened.append_value(value);
                *self = Self::Double(widened);
            }
            (Self::Double(values), value) => values.append_option(value.number()),
            (Self::Text(values), Value::Text(value)) => values.append_value(value),
            (Self::Bool(values), Value::Bool(value)) => values.append_value(value),
            _ => {}
        }
    }

    pub fn finish(mut self, rows: usize) -> ArrayRef {
        self.pad(rows);
        match &mut self {
            Self::Int { values, .. } => ArrayBuilder::finish(values),
            Self::Double(values) => ArrayBuilder::finish(values),
            Self::Text(values) => ArrayBuilder::finish(values),
            Self::Bool(values) => ArrayBuilder::finish(values),
        }
    }
}
