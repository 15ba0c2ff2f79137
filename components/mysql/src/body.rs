//! Rows as the `VALUES` of an insert.

use std::fmt::Write;
use std::ops::Range;

use freshet_table::{ColumnType, Misfit, Typed};
use jiff::tz::Offset;
use jiff::{SignedDuration, civil};

use crate::sql;

const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

pub(crate) struct Body {
    /// Each row as `(a,b),`.
    text: String,
    /// Where each row ends in the text, and its index among those that were pushed.
    rows: Vec<(usize, usize)>,
    /// Rows with a value that SQL cannot express, by that index.
    pub unfit: Vec<(usize, String)>,
    /// Instants are written at this offset, and the session must be set to it.
    pub offset: Offset,
}

impl Body {
    pub fn new(offset: Offset) -> Self {
        Self {
            text: String::new(),
            rows: Vec::new(),
            unfit: Vec::new(),
            offset,
        }
    }

    /// Adds a row, each of whose `cells` is written by `write`.
    pub fn push<T>(
        &mut self,
        cells: impl Iterator<Item = T>,
        mut write: impl FnMut(T, &mut String) -> Result<(), Misfit>,
    ) {
        let start = self.text.len();
        let index = self.pushed();
        self.text.push('(');
        for (position, cell) in cells.enumerate() {
            if position > 0 {
                self.text.push(',');
            }
            if let Err(reason) = write(cell, &mut self.text) {
                self.text.truncate(start);
                self.unfit.push((index, reason.into()));
                return;
            }
        }
        self.text.push_str("),");
        self.rows.push((self.text.len(), index));
    }

    /// How many rows were pushed.
    pub fn pushed(&self) -> usize {
        self.rows.len() + self.unfit.len()
    }

    /// How many of them can be sent. Other methods number only those.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// A row's index among those that were pushed.
    pub fn index(&self, row: usize) -> usize {
        self.rows[row].1
    }

    /// The text of one row or more.
    pub fn values(&self, rows: Range<usize>) -> &str {
        &self.text[self.start(rows.start)..self.start(rows.end) - 1]
    }

    /// The most rows from `first` on whose text has at most `bytes`, but at least one.
    pub fn fitting(&self, first: usize, bytes: usize) -> Range<usize> {
        let limit = self.start(first) + bytes;
        first
            ..self
                .rows
                .partition_point(|(end, _)| *end <= limit)
                .max(first + 1)
    }

    pub fn heap_bytes(&self) -> usize {
        self.text.capacity() + size_of_val(&self.rows[..])
    }

    fn start(&self, row: usize) -> usize {
        row.checked_sub(1).map_or(0, |before| self.rows[before].0)
    }
}

/// Writes a value that was converted to `kind`. The error completes "the column NAME ...".
pub(crate) fn write_typed(
    value: &Typed<'_>,
    kind: &ColumnType,
    offset: Offset,
    out: &mut String,
) -> Result<(), Misfit> {
    match (value, kind) {
        (Typed::Null, _) => out.push_str("NULL"),
        (_, ColumnType::Nullable(inner)) => return write_typed(value, inner, offset, out),
        (Typed::Int(number), _) => write_display(number, out),
        (Typed::Float(number), _) => write_float(*number, out)?,
        (Typed::Decimal(digits), ColumnType::Decimal { scale, .. }) => {
            write_decimal(digits, usize::from(*scale), out)
        }
        (Typed::Text(text), _) => sql::push_string(text, out),
        (Typed::Bytes(bytes), _) => out.push_str(&sql::bytes(bytes)),
        (Typed::Enum(number), ColumnType::Enum(labels)) => {
            // A label keeps its meaning if the column has changed since it was read. But the server
            // shows some characters of labels as question marks.
            match labels
                .iter()
                .find(|(label, own)| own == number && !label.contains('?'))
            {
                Some((label, _)) => sql::push_string(label, out),
                None => write_display(number, out),
            }
        }
        (Typed::Date(days), _) => {
            let day = EPOCH
                .saturating_add(SignedDuration::from_hours(i64::from(*days) * 24))
                .date();
            write_display(format_args!("'{day}'"), out);
        }
        (Typed::Time(nanos), _) => write_instant(*nanos, offset, out),
        (Typed::WallClock(time), _) => write_clock(*time, out),
        _ => return Err("has a type that cannot be written".into()),
    }
    Ok(())
}

pub(crate) fn write_display(value: impl std::fmt::Display, out: &mut String) {
    // Writing to a string cannot fail.
    let _ = write!(out, "{value}");
}

pub(crate) fn write_float(number: f64, out: &mut String) -> Result<(), Misfit> {
    if !number.is_finite() {
        return Err(format!("cannot hold {number}").into());
    }
    write_display(format_args!("{number:e}"), out);
    Ok(())
}

/// `nanos` is within the range of a `TIMESTAMP` or of OTLP.
pub(crate) fn write_instant(nanos: i128, offset: Offset, out: &mut String) {
    write_clock(
        EPOCH.saturating_add(
            SignedDuration::from_nanos_i128(nanos) + offset.duration_since(Offset::UTC),
        ),
        out,
    );
}

/// Cut to microseconds here, because the server would round.
fn write_clock(time: civil::DateTime, out: &mut String) {
    write_display(format_args!("'{} {:.6}'", time.date(), time.time()), out);
}

fn write_decimal(scaled: &str, scale: usize, out: &mut String) {
    let (sign, digits) = scaled
        .strip_prefix('-')
        .map_or(("", scaled), |digits| ("-", digits));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    write_display(
        format_args!(
            "{sign}{whole}{}{fraction}",
            if scale == 0 { "" } else { "." }
        ),
        out,
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_become_literals() {
        let decimal = |scale| ColumnType::Decimal {
            precision: 9,
            scale,
        };
        for (value, kind, expected) in [
            (Typed::Decimal("-5".into()), decimal(3), "-0.005"),
            (Typed::Decimal("120".into()), decimal(0), "120"),
            (Typed::Date(-1), ColumnType::Date(-1..=0), "'1969-12-31'"),
            (
                Typed::Time(1_000_001_999),
                ColumnType::Json,
                "'1970-01-01 03:00:01.000001'",
            ),
        ] {
            let mut out = String::new();
            write_typed(&value, &kind, Offset::constant(3), &mut out).unwrap();
            assert_eq!(out, expected);
        }
    }

    #[test]
    fn rows_keep_their_index_past_an_unfit_one() {
        let mut body = Body::new(Offset::UTC);
        for number in [1.0, f64::NAN, 2.0, 3.0] {
            body.push([0.0, number].into_iter(), write_float);
        }
        assert_eq!(body.unfit, [(1, "cannot hold NaN".to_owned())]);
        assert_eq!(
            (body.values(1..3), body.index(1)),
            ("(0e0,2e0),(0e0,3e0)", 2)
        );
        assert_eq!(
            [0, 19, 20, 99].map(|bytes| body.fitting(0, bytes)),
            [0..1, 0..1, 0..2, 0..3]
        );
    }
}
