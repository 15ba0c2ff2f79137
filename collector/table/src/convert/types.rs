//! Column types as databases report them, and values that fit them.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use jiff::tz::TimeZone;

/// What a column can hold, in terms that no database owns.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ColumnType {
    /// A flag.
    Bool,
    /// A whole number in this range.
    Int(RangeInclusive<i128>),
    /// A 32-bit floating-point number.
    Float32,
    /// A 64-bit floating-point number.
    Float64,
    /// An exact number.
    Decimal {
        /// Its digits in all.
        precision: u8,
        /// Those after the point.
        scale: u8,
    },
    /// UTF-8 text.
    Text {
        /// The most characters.
        max_chars: usize,
        /// The most bytes.
        max_bytes: usize,
    },
    /// Any bytes, text included.
    Bytes {
        /// The most bytes.
        max_bytes: usize,
    },
    /// One of these labels, each with its number.
    Enum(Vec<(String, i32)>),
    /// A calendar day in this range of days since 1970.
    Date(RangeInclusive<i32>),
    /// An instant.
    Time {
        /// The digits that it keeps after the second.
        digits: u8,
        /// The column's own zone.
        zone: Option<TimeZone>,
        /// In seconds since 1970.
        range: RangeInclusive<i64>,
    },
    /// A date and a time of day in no zone. Text without an offset is kept as written.
    WallClock {
        /// The digits that it keeps after the second.
        digits: u8,
    },
    /// A UUID.
    Uuid,
    /// An IPv4 address.
    Ipv4,
    /// An IPv6 address.
    Ipv6,
    /// Any JSON value.
    Json,
    /// That type, or nothing.
    Nullable(Box<Self>),
    /// Any number of that type.
    Array(Box<Self>),
    /// Keys of the first type, with values of the second.
    Map(Box<Self>, Box<Self>),
}

/// A value that fits its column. Each [`ColumnType`] gives the variant of its name, or the one
/// noted here.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Typed<'a> {
    /// For a nullable column. Its other values are those of the inner type.
    Null,
    /// A flag.
    Bool(bool),
    /// A whole number.
    Int(i128),
    /// For both widths. It is within the narrower one's range if the column is.
    Float(f64),
    /// An optional minus, then the digits of the number times ten to the column's scale.
    Decimal(String),
    /// Text, and the text of a JSON value.
    Text(Cow<'a, str>),
    /// Bytes.
    Bytes(Cow<'a, [u8]>),
    /// A label's number.
    Enum(i32),
    /// Days since 1970.
    Date(i32),
    /// Nanoseconds since 1970, cut to the column's digits.
    Time(i128),
    /// Cut to the column's digits.
    WallClock(jiff::civil::DateTime),
    /// A UUID's 128 bits, as it is written.
    Uuid(u128),
    /// An IPv4 address.
    Ipv4(Ipv4Addr),
    /// An IPv6 address.
    Ipv6(Ipv6Addr),
    /// The elements.
    Array(Vec<Self>),
    /// The entries.
    Map(Vec<(Self, Self)>),
}
