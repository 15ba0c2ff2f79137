//! Converting a value to its column's type. Nothing is wrapped or clipped: it fits, or there is a
//! reason.

mod fit;
mod json;
mod number;
mod rounding;
mod scalar;
#[cfg(test)]
mod tests;
mod time;
mod types;

use freshet_model::Cell;

pub(crate) use self::fit::Zones;
use self::fit::{expected, fit_text};
pub(crate) use self::rounding::{Rounding, rounding};
use self::scalar::Scalar;
pub use self::types::{ColumnType, Typed};
use crate::Misfit;

/// The error completes "VALUE does not fit the column NAME: ...".
pub(crate) fn convert<'a>(
    cell: &'a Cell,
    column: &ColumnType,
    zones: Zones<'_>,
) -> Result<Typed<'a>, Misfit> {
    match (cell, column) {
        (Cell::Null, ColumnType::Nullable(_)) => Ok(Typed::Null),
        (_, ColumnType::Nullable(inner)) => convert(cell, inner, zones),
        (Cell::Text(text), ColumnType::Json) => {
            json::check(text).map(|()| Typed::Text(text.into()))
        }
        (_, ColumnType::Json) => Ok(Typed::Text(json::write(cell)?.into())),
        (Cell::Null, _) => Err("the column is not nullable".into()),
        (Cell::List(items), ColumnType::Array(element)) => {
            let item = |(index, item)| {
                convert(item, element, zones).map_err(|why| format!("at index {index}, {why}"))
            };
            Ok(items
                .iter()
                .enumerate()
                .map(item)
                .collect::<Result<_, _>>()
                .map(Typed::Array)?)
        }
        (Cell::Map(entries), ColumnType::Map(keys, values)) => {
            let entry = |(key, value): &'a (String, Cell)| {
                let place = |part, why| format!("in the {part} {:?}, {why}", shorten(key));
                let typed_key = Scalar::Text(key)
                    .convert(keys, zones)
                    .map_err(|why| place("key", why))?;
                Ok((
                    typed_key,
                    convert(value, values, zones).map_err(|why| place("value of", why))?,
                ))
            };
            entries
                .iter()
                .map(entry)
                .collect::<Result<_, Misfit>>()
                .map(Typed::Map)
        }
        (Cell::List(_) | Cell::Map(_), ColumnType::Text { .. } | ColumnType::Bytes { .. }) => {
            fit_text(json::write(cell)?.into(), column)
        }
        _ => Scalar::of(cell)
            .ok_or_else(|| expected(column))?
            .convert(column, zones),
    }
}

/// As much of a key as a reason quotes.
fn shorten(key: &str) -> &str {
    &key[..key.floor_char_boundary(80)]
}
