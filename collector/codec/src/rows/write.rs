//! From cells to JSON.

use freshet_model::text::{self, close, json_array, json_float, json_string, quoted};
use freshet_model::view::Any;
use freshet_model::{Cell, Rows, join_names};
use jiff::Timestamp;

/// Appends a cell as JSON: bytes as base64, and an instant as RFC 3339.
pub fn write_cell(cell: &Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Bool(flag) => text::boolean(*flag, out),
        Cell::Int(number) => text::integer(*number, out),
        Cell::Float(number) => write_float(*number, out),
        Cell::Number(written) => out.extend_from_slice(written.as_bytes()),
        Cell::Text(text) => json_string(text.as_bytes(), out),
        Cell::Bytes(bytes) => quoted(out, |out| text::otlp_text(Any::Bytes(bytes), out)),
        Cell::Time(nanos) => match Timestamp::from_nanosecond(*nanos) {
            Ok(instant) => json_string(instant.to_string().as_bytes(), out),
            Err(_) => text::integer(*nanos, out),
        },
        Cell::List(items) => json_array(items, out, write_cell),
        Cell::Map(entries) => {
            out.push(b'{');
            for (key, value) in entries {
                json_string(key.as_bytes(), out);
                out.push(b':');
                write_cell(value, out);
                out.push(b',');
            }
            close(b'}', out);
        }
        _ => out.extend_from_slice(b"null"),
    }
}

/// A whole number gets a fraction, or it would be read back as an integer.
fn write_float(number: f64, out: &mut Vec<u8>) {
    let start = out.len();
    json_float(number, out);
    if out[start..]
        .iter()
        .all(|byte| matches!(byte, b'-' | b'0'..=b'9'))
    {
        out.extend_from_slice(b".0");
    }
}

pub(super) fn write_row(row: &[Cell], out: &mut Vec<u8>) {
    json_array(row, out, write_cell);
}

/// An object with `table`, `fields` and `rows`, as an entry of the error log has them.
pub(crate) fn write_table(rows: &Rows, out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"table\":");
    json_string(rows.shape().table.to_string().as_bytes(), out);
    out.extend_from_slice(b",\"fields\":");
    json_string(join_names(&rows.shape().columns, ',').as_bytes(), out);
    out.extend_from_slice(b",\"rows\":");
    json_array(rows.iter(), out, write_row);
    out.push(b'}');
}
