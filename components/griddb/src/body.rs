//! Rows as the JSON that the Web API takes.

use std::collections::BTreeMap;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use freshet_model::text;
use freshet_table::{Misfit, Typed};
use jiff::Timestamp;
use serde_json::Value;

use crate::config::{DEFAULT_ARRAY_LENGTH, DEFAULT_STRING_BYTES};
use crate::container::Column;
use crate::keys::{self, Fingerprint};
use crate::name::shorten;
use crate::plan::ContainerPlan;

pub(crate) struct Body {
    pub json: Bytes,
    pub rows: usize,
    /// One for each row, if rows can overwrite each other.
    pub keyed: Vec<Keyed>,
    /// How many values of each field have no column.
    pub left_out: BTreeMap<String, u64>,
}

pub(crate) struct Keyed {
    pub fingerprint: Fingerprint,
    /// Finds the stored row that has its key.
    pub condition: String,
    /// Where it is in the body's JSON.
    place: Range<usize>,
}

impl Body {
    /// `rows` come from [`ContainerPlan::fit`].
    pub fn new(plan: &ContainerPlan, rows: &[Vec<Typed<'_>>]) -> Result<Self, Misfit> {
        let columns = &plan.container.columns;
        // GridDB keeps the rows before one that it finds too large. With no key, halving would then
        // repeat them.
        let mut values = rows.iter().flat_map(|row| &row[..columns.len()]);
        if plan.container.key_columns == 0 && rows.len() > 1 && values.any(may_be_too_large) {
            return Err("a row that the server may find too large is sent alone".into());
        }
        let mut out = vec![b'['];
        let mut keyed = Vec::new();
        let mut left_out = BTreeMap::new();
        for row in rows {
            let start = out.len();
            out.push(b'[');
            for (value, column) in row.iter().zip(columns) {
                write(value, column, &mut out)?;
                out.push(b',');
            }
            text::close(b']', &mut out);
            if plan.can_overwrite() {
                keyed.push(Keyed::new(plan, &out, start..out.len())?);
            }
            out.push(b',');
            for name in &row[columns.len()..] {
                if let Typed::Text(name) = name {
                    *left_out.entry(shorten(name)).or_default() += 1;
                }
            }
        }
        text::close(b']', &mut out);
        let left_out = left_out
            .into_iter()
            .map(|(name, count)| (name.to_owned(), count))
            .collect();
        Ok(Self {
            json: out.into(),
            rows: rows.len(),
            keyed,
            left_out,
        })
    }

    /// The JSON of only these of its rows.
    pub fn json_of(&self, rows: &[&Keyed]) -> Bytes {
        let mut out = Vec::new();
        text::json_array(rows, &mut out, |row, out| {
            out.extend_from_slice(&self.json[row.place.clone()])
        });
        out.into()
    }
}

impl Keyed {
    /// It reads the JSON again, so that the row is seen exactly as one that comes back from the
    /// server.
    fn new(plan: &ContainerPlan, json: &[u8], place: Range<usize>) -> Result<Self, Misfit> {
        let row: Vec<Value> =
            serde_json::from_slice(&json[place.clone()]).map_err(|why| why.to_string())?;
        Ok(Self {
            fingerprint: Fingerprint::of(&plan.name, &plan.container, &row),
            condition: keys::condition(&plan.container, &row),
            place,
        })
    }
}

fn may_be_too_large(value: &Typed<'_>) -> bool {
    match value {
        Typed::Text(text) => text.len() > DEFAULT_STRING_BYTES,
        Typed::Array(items) => {
            items.len() > DEFAULT_ARRAY_LENGTH || items.iter().any(may_be_too_large)
        }
        _ => false,
    }
}

fn write(value: &Typed<'_>, column: &Column, out: &mut Vec<u8>) -> Result<(), Misfit> {
    match value {
        Typed::Null => out.extend(b"null"),
        Typed::Bool(flag) => text::boolean(*flag, out),
        Typed::Int(number) => text::integer(*number, out),
        // The Web API takes other spellings of zero for an underflow.
        Typed::Float(0.0) => out.extend(b"0.0"),
        Typed::Float(number) if number.is_nan() => out.extend(b"\"NaN\""),
        Typed::Float(number) if column.type_name.starts_with("FLOAT") => {
            out.extend(format!("{:?}", *number as f32).bytes());
        }
        Typed::Float(number) => text::float(*number, out),
        Typed::Text(string) => text::json_string(string.as_bytes(), out),
        Typed::Bytes(bytes) => text::quoted(out, |out| out.extend(STANDARD.encode(bytes).bytes())),
        Typed::Time(nanos) => {
            let time = Timestamp::from_nanosecond(*nanos).map_err(|why| why.to_string())?;
            // A millisecond column reads any fraction as a count of milliseconds, so other digits
            // would move the time.
            out.extend(format!("\"{time:.*}\"", column.digits().into()).bytes());
        }
        Typed::Array(items) => {
            out.push(b'[');
            for item in items {
                write(item, column, out)?;
                out.push(b',');
            }
            text::close(b']', out);
        }
        _ => {
            return Err(format!(
                "the value for the column {} has no form in GridDB",
                column.name
            )
            .into());
        }
    }
    Ok(())
}
