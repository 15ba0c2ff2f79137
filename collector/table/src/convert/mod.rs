//! Converting a value to its column's type. Nothing is wrapped or clipped: it fits, or there is a reason.

mod json;
mod number;
mod rounding;
mod scalar;
#[cfg(test)]
mod tests;
mod time;
mod types;

use freshet_model::Cell;
use jiff::tz::TimeZone;

pub(crate) use self::rounding::{Rounding, rounding};
use self::scalar::Scalar;
pub use self::types::{ColumnType, Typed};

/// Where date text is read: in the exporter's zone, else the column's, else the server's.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Zones<'a> {
    pub exporter: Option<&'a TimeZone>,
    pub server: &'a TimeZone,
}

impl<'a> Zones<'a> {
    fn choose(self, column: Option<&'a TimeZone>) -> &'a TimeZone {
        self.exporter.or(column).unwrap_or(self.server)
    }
}

/// The error completes "VALUE does not fit the column NAME: ...".
pub(crate) fn convert<'a>(
    cell: &'a Cell,
    column: &ColumnType,
    zones: Zones<'_>,
) -> Result<Typed<'a>, String> {
    match (cell, column) {
        (Cell::Null, ColumnType::Nullable(_)) => Ok(Typed::Null),
        (_, ColumnType::Nullable(inner)) => convert(cell, inner, zones),
        (Cell::Text(text), ColumnType::Json) => json::check(text).map(|()| Typed::Text(text.into())),
        (_, ColumnType::Json) => Ok(Typed::Text(json::write(cell)?.into())),
        (Cell::Null, _) => Err("the column is not nullable".to_owned()),
        (Cell::List(items), ColumnType::Array(element)) => {
            let item = |(index, item)| {
                convert(item, element, zones).map_err(|why| format!("at index {index}, {why}"))
            };
            items.iter().enumerate().map(item).collect::<Result<_, _>>().map(Typed::Array)
        }
        (Cell::Map(entries), ColumnType::Map(keys, values)) => {
            let entry = |(key, value): &'a (String, Cell)| {
                let place = |part, why| format!("in the {part} {:?}, {why}", shorten(key));
                let typed_key = Scalar::Text(key).convert(keys, zones).map_err(|why| place("key", why))?;
                Ok((typed_key, convert(value, values, zones).map_err(|why| place("value of", why))?))
            };
            entries.iter().map(entry).collect::<Result<_, String>>().map(Typed::Map)
        }
        (Cell::List(_) | Cell::Map(_), ColumnType::Text { .. } | ColumnType::Bytes { .. }) => {
            scalar::fit_text(json::write(cell)?.into(), column)
        }
        _ => Scalar::of(cell).ok_or_else(|| expected(column))?.convert(column, zones),
    }
}

/// The reason for a value of the wrong kind.
fn expected(column: &ColumnType) -> String {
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

/// As much of a key as a reason quotes.
fn shorten(key: &str) -> &str {
    &key[..key.floor_char_boundary(80)]
}
