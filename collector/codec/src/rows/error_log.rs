//! Rows that could not be stored, in dbatcher's format: JSON objects, one after another.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use freshet_model::text::{json_array, json_string};
use freshet_model::{Cell, Rows, Shape, join_names, split_names};
use jiff::Timestamp;

use super::read::{read_cell, reader};
use super::write::write_row;
use crate::DecodeError;
use crate::json::Reader;

/// dbatcher's own entries have no `format`, and count as this one.
const FORMAT: i64 = 1;

/// Begins the reason of rows whose insert was never answered.
pub const MAY_BE_STORED: &str = "may be stored already: ";

/// Rows of one shape that one exporter did not store, for one reason.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// The exporter's id. dbatcher's own logs name none.
    pub exporter: Option<String>,
    /// The reason.
    pub error: String,
    /// The rows.
    pub rows: Rows,
}

impl Entry {
    /// One entry for each shape and reason among `faulty`, which number the rows of `all` from 0.
    pub fn of(exporter: Option<&str>, all: &[Rows], faulty: &[(usize, Arc<str>)]) -> Vec<Self> {
        let reasons: BTreeMap<_, _> = faulty
            .iter()
            .map(|(number, reason)| (*number, &**reason))
            .collect();
        let mut groups = BTreeMap::new();
        let rows = all
            .iter()
            .flat_map(|rows| rows.iter().map(move |row| (rows.shape(), row)));
        for (number, (shape, row)) in rows.enumerate() {
            if let Some(reason) = reasons.get(&number) {
                let group = groups
                    .entry((shape, *reason))
                    .or_insert_with(|| Rows::new(shape.clone()));
                // The row comes from rows of this very shape.
                let _ = group.push(row.iter().cloned());
            }
        }
        let exporter = exporter.map(str::to_owned);
        let entry = |((_, error), rows): ((_, &str), _)| Self {
            exporter: exporter.clone(),
            error: error.into(),
            rows,
        };
        groups.into_iter().map(entry).collect()
    }

    /// Appends the entry and a newline. A `pretty` one has a line for each key and each row.
    pub fn write(&self, time: Timestamp, pretty: bool, out: &mut Vec<u8>) {
        let indent = |depth: usize, out: &mut Vec<u8>| {
            if pretty {
                out.push(b'\n');
                out.resize(out.len() + 4 * depth, b' ');
            }
        };
        let key = |before: u8, name: &str, out: &mut Vec<u8>| {
            out.push(before);
            indent(1, out);
            json_string(name.as_bytes(), out);
            out.extend_from_slice(if pretty { b": " } else { b":" });
        };
        key(b'{', "timestamp", out);
        out.extend_from_slice(time.as_second().to_string().as_bytes());
        let Shape { table, columns, .. } = &**self.rows.shape();
        let texts = [
            (
                "timestamp_string",
                Some(time.strftime("%Y-%m-%d %H:%M:%S%.f +0000 UTC").to_string()),
            ),
            ("error", Some(self.error.clone())),
            ("table", Some(table.to_string())),
            ("fields", Some(join_names(columns, ','))),
            ("exporter", self.exporter.clone()),
        ];
        for (name, text) in texts
            .iter()
            .filter_map(|(name, text)| Some((name, text.as_ref()?)))
        {
            key(b',', name, out);
            json_string(text.as_bytes(), out);
        }
        key(b',', "format", out);
        out.extend_from_slice(FORMAT.to_string().as_bytes());
        key(b',', "rows", out);
        json_array(self.rows.iter(), out, |row, out| {
            indent(2, out);
            write_row(row, out);
        });
        indent(0, out);
        out.extend_from_slice(b"}\n");
    }

    fn from_cell(cell: Cell) -> Result<Self, String> {
        let Cell::Map(members) = cell else {
            return Err("it is not an object".to_owned());
        };
        let mut members: BTreeMap<_, _> = members.into_iter().collect();
        if members
            .get("format")
            .is_some_and(|format| *format != Cell::Int(FORMAT))
        {
            return Err(format!(
                "its format is not {FORMAT}; use the release that wrote it"
            ));
        }
        let mut text = |key: &str| match members.remove(key) {
            Some(Cell::Text(text)) => Ok(text),
            _ => Err(format!("it has no {key}")),
        };
        let table = text("table")?
            .parse()
            .map_err(|error| format!("its table: {error}"))?;
        // dbatcher documents `fields`, and writes `string`.
        let fields = text("string").or_else(|_| text("fields"))?;
        let columns = split_names(&fields, ',').map_err(|error| format!("its fields: {error}"))?;
        let exporter = text("exporter").ok();
        let error = text("error").unwrap_or_default();
        let mut rows = Rows::new(Arc::new(Shape::new(table, columns)));
        let Some(Cell::List(listed)) = members.remove("rows") else {
            return Err("it has no rows".to_owned());
        };
        for (index, row) in listed.into_iter().enumerate() {
            if !matches!(&row, Cell::List(cells) if rows.push(cells.iter().cloned()).is_ok()) {
                return Err(format!(
                    "rows[{index}] is not an array with one value for each field"
                ));
            }
        }
        Ok(Self {
            exporter,
            error,
            rows,
        })
    }
}

/// Each entry of a log, with the bytes that it takes there.
///
/// After a damaged one, such as a crash leaves, reading goes on at the next line that begins with
/// `{`.
pub fn read(log: &[u8]) -> impl Iterator<Item = (Range<usize>, Result<Entry, DecodeError>)> {
    let starts = memchr::memmem::find_iter(log, b"\n{")
        .map(|newline| newline + 1)
        .chain([log.len()]);
    let mut start = 0;
    let mut line = 1;
    starts.flat_map(move |end| {
        let offset = std::mem::replace(&mut start, end);
        let place = format!("the entry at line {line}");
        line += memchr::memchr_iter(b'\n', &log[offset..end]).count();
        let entries = match reader(&log[offset..end]) {
            Ok(reader) => read_lines(reader, end - offset),
            Err(error) => vec![(0..end - offset, Err(error))],
        };
        entries.into_iter().map(move |(range, entry)| {
            (
                offset + range.start..offset + range.end,
                entry.map_err(|error| error.within(&place)),
            )
        })
    })
}

/// These lines hold one entry, unless someone has indented or joined them.
fn read_lines(
    mut reader: Reader<'_>,
    length: usize,
) -> Vec<(Range<usize>, Result<Entry, DecodeError>)> {
    let mut entries = Vec::new();
    while reader.next_document() {
        let start = reader.position();
        match read_cell(&mut reader) {
            Ok(cell) => entries.push((
                start..reader.position(),
                Entry::from_cell(cell).map_err(DecodeError::new),
            )),
            Err(fault) => {
                entries.push((
                    start..length,
                    Err(fault.at(format_args!("its byte {}", fault.offset - start))),
                ));
                break;
            }
        }
    }
    entries
}
