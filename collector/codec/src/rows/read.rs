//! From JSON to cells.

use std::mem::take;

use freshet_model::{Cell, Rows};

use crate::error::{Fault, Parsed};
use crate::json::{Reader, excerpt};
use crate::limits::Allowance;
use crate::{DecodeError, Limits};

/// Why a body holds no usable rows.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RowsError {
    /// It is not a JSON array of arrays.
    #[error(transparent)]
    Syntax(#[from] DecodeError),
    /// These cells are too few or too many for a row.
    #[error("a row has {} values, which is not one for each field", .0.len())]
    Length(Vec<Cell>),
}

/// Adds the rows of a JSON array of arrays to `rows`, or none of them. `null` holds no rows.
pub fn decode_rows(bytes: &[u8], rows: &mut Rows) -> Result<(), RowsError> {
    let mut reader = reader(bytes)?;
    let before = rows.len();
    reader.next_document();
    let read = match read_rows(&mut reader, rows) {
        Ok(None) if reader.next_document() => Err(reader.expected("the end of the body")),
        other => other,
    };
    let error = match read {
        Ok(None) => return Ok(()),
        Ok(Some(cells)) => RowsError::Length(cells),
        Err(fault) => fault.at(format_args!("byte {}", fault.offset)).into(),
    };
    rows.truncate(before);
    Err(error)
}

pub(super) fn reader(bytes: &[u8]) -> Result<Reader<'_>, DecodeError> {
    let text = str::from_utf8(bytes).map_err(|error| DecodeError::new(error.to_string()))?;
    Ok(Reader::new(text, Allowance::new(&Limits::default())))
}

/// Stops at a row of the wrong length, and returns it.
fn read_rows(reader: &mut Reader<'_>, rows: &mut Rows) -> Parsed<Option<Vec<Cell>>> {
    if reader.eat_null() {
        return Ok(None);
    }
    let mut index = 0;
    let mut row = Vec::with_capacity(rows.shape().columns.len());
    while reader.next_item(index == 0)? {
        reader.skip_space();
        read_list(reader, &mut row).map_err(|fault| fault.in_item(index).in_field("rows"))?;
        if let Err(cells) = rows.push(row.drain(..)) {
            return Ok(Some(cells));
        }
        index += 1;
    }
    Ok(None)
}

fn read_list(reader: &mut Reader<'_>, items: &mut Vec<Cell>) -> Parsed {
    while reader.next_item(items.is_empty())? {
        items.push(read_cell(reader).map_err(|fault| fault.in_item(items.len()))?);
    }
    Ok(())
}

pub(super) fn read_cell(reader: &mut Reader<'_>) -> Parsed<Cell> {
    if reader.eat_null() {
        return Ok(Cell::Null);
    }
    Ok(match reader.peek() {
        Some(b'"') => Cell::Text(reader.string()?.into_owned()),
        Some(b'[') => {
            let mut items = Vec::new();
            reader.descend(|reader| read_list(reader, &mut items))?;
            Cell::List(items)
        }
        Some(b'{') => {
            let mut entries = Vec::new();
            let mut first = true;
            reader.descend(|reader| {
                while let Some(key) = reader.next_written_key(take(&mut first))? {
                    entries.push((key.into_owned(), read_cell(reader)?));
                }
                Ok(())
            })?;
            Cell::Map(entries)
        }
        _ if reader.eat_text("true") => Cell::Bool(true),
        _ if reader.eat_text("false") => Cell::Bool(false),
        _ => {
            let start = reader.position();
            let text = reader.number("a value")?;
            if !is_json_number(&text) {
                return Err(Fault::new(
                    format!("{} is not a number", excerpt(&text)),
                    start,
                ));
            }
            // An integer has no minus zero.
            text.parse()
                .ok()
                .filter(|_| text != "-0")
                .map_or_else(|| Cell::Number(text.into()), Cell::Int)
        }
    })
}

fn is_json_number(text: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    [whole, fraction, exponent].into_iter().all(digits) && (whole == "0" || !whole.starts_with('0'))
}
