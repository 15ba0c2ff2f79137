//! Cells as JSON text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_model::Cell;
use freshet_model::text::written;

use super::scalar::Scalar;
use crate::Misfit;
use crate::render::exact_float;

pub(super) fn check(text: &str) -> Result<(), Misfit> {
    let parsed = serde_json::from_str::<serde::de::IgnoredAny>(text);
    parsed
        .map(drop)
        .map_err(|error| format!("it is not JSON: {error}").into())
}

/// Numbers keep their digits, and keys their order. What JSON has no form for becomes a string.
pub(super) fn write(cell: &Cell) -> Result<String, Misfit> {
    let mut out = String::new();
    append(cell, &mut out)?;
    Ok(out)
}

fn append(cell: &Cell, out: &mut String) -> Result<(), Misfit> {
    match (cell, Scalar::of(cell)) {
        (Cell::Null, _) => out.push_str("null"),
        (Cell::List(items), _) => members(['[', ']'], items, out, append)?,
        (Cell::Map(entries), _) => members(['{', '}'], entries, out, |(key, value), out| {
            string(key, out)?;
            out.push(':');
            append(value, out)
        })?,
        (Cell::Bytes(bytes), _) => string(&STANDARD.encode(bytes), out)?,
        (Cell::Float(number), _) => out.push_str(&written(|out| exact_float(*number, out))),
        (Cell::Text(_) | Cell::Time(_), Some(value)) => string(&value.text()?, out)?,
        (_, Some(value)) => out.push_str(&value.text()?),
        (_, None) => return Err("it has no form in JSON".into()),
    }
    Ok(())
}

fn members<T>(
    [open, close]: [char; 2],
    members: &[T],
    out: &mut String,
    append: impl Fn(&T, &mut String) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    out.push(open);
    for (index, member) in members.iter().enumerate() {
        out.extend((index > 0).then_some(','));
        append(member, out)?;
    }
    out.push(close);
    Ok(())
}

fn string(text: &str, out: &mut String) -> Result<(), Misfit> {
    out.push_str(&serde_json::to_string(text).map_err(|error| error.to_string())?);
    Ok(())
}
