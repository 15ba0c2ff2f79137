//! Conversion between points and record batches.

mod arrays;
mod builder;
mod column;
mod packed;
mod rows;

pub(crate) use arrays::{Field, Keys};
pub use builder::BatchBuilder;
pub use packed::PackedPoint;
pub use rows::{Row, Rows};

/// A point apart from its tags and fields. An empty text is one that the point lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head<'a> {
    /// Nanoseconds since 1970.
    pub time: i64,
    /// The measurement.
    pub name: &'a str,
    /// The database.
    pub database: &'a str,
    /// The retention policy.
    pub retention_policy: &'a str,
    /// An encoded [`crate::Group`].
    pub group: &'a [u8],
}

/// The value of a field. These are all of Kapacitor's types.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    /// An `Int64`.
    Int(i64),
    /// A `Float64`.
    Double(f64),
    /// A `Utf8`.
    Text(&'a str),
    /// A `Boolean`.
    Bool(bool),
}

impl Value<'_> {
    /// The value as a double, if it is a number.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Int(value) => Some(value as f64),
            Self::Double(value) => Some(value),
            Self::Text(_) | Self::Bool(_) => None,
        }
    }
}
