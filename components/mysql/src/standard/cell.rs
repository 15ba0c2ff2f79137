//! One column of an existing standard table, and how a value is written for it.

use freshet_table::{Column, ColumnType, Kind, Misfit, Row, Value, render};
use jiff::tz::Offset;

use crate::body::{write_display, write_float, write_instant};
use crate::{schema, sql};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub(super) struct Cell {
    pub column: &'static Column,
    pub found: schema::Column,
    /// It takes only the digits of the time that come after the microsecond.
    takes_nanos: bool,
}

impl Cell {
    /// Fails for a column in which the server would round every value.
    pub fn new(column: &'static Column, found: &schema::Column) -> Result<Self, Misfit> {
        let wanted = match (column.kind, found.value_type()) {
            _ if column.repeated => None,
            (
                Kind::Time,
                ColumnType::WallClock { digits: ..6 }
                | ColumnType::Time { digits: ..6, .. }
                | ColumnType::Date(_),
            ) => Some("DATETIME(6)"),
            (Kind::Float, ColumnType::Float32 | ColumnType::Int(_)) => Some("DOUBLE"),
            (Kind::Float, _) if found.narrowing.is_some() => Some("DOUBLE"),
            _ => None,
        };
        match wanted {
            Some(wanted) => Err(format!(
                "its column {} would round values; make it {wanted}",
                found.name
            )
            .into()),
            None => Ok(Self {
                column,
                found: found.clone(),
                takes_nanos: false,
            }),
        }
    }

    pub fn of_nanos(column: &'static Column, found: &schema::Column) -> Self {
        Self {
            column,
            found: found.clone(),
            takes_nanos: true,
        }
    }

    /// Appends the value in `row`. If it had to write another, it says why. That and the error
    /// complete "the column NAME ...".
    pub fn write(
        &self,
        row: &Row<'_>,
        scratch: &mut Vec<u8>,
        out: &mut String,
    ) -> Result<Option<String>, Misfit> {
        let is_secondary = self.column.secondary;
        match (self.column.value(row), self.found.value_type()) {
            (Value::Str(text), _) => sql::push_string(&String::from_utf8_lossy(text), out),
            (Value::Int(number), ColumnType::Int(range))
                if is_secondary && !range.contains(&number) =>
            {
                // A negative duration wraps around, as in ClickHouse, and
                // `CAST(Duration AS SIGNED)` gives it back.
                if let Ok(signed) = i64::try_from(number)
                    && *range.end() == i128::from(u64::MAX)
                {
                    write_display(signed.cast_unsigned(), out);
                } else {
                    out.push('0');
                    return Ok(Some(format!("cannot hold {number}")));
                }
            }
            (Value::Int(number), _) => write_display(number, out),
            (Value::Bool(flag), _) => write_display(u8::from(flag), out),
            (Value::Float(number), _) if number.is_nan() => out.push_str("NULL"),
            (Value::Float(number), _) if is_secondary && number.is_infinite() => {
                out.push_str("NULL");
                return Ok(Some(format!("cannot hold {number}")));
            }
            (Value::Float(number), _) => write_float(number, out)?,
            (Value::Time(nanos), _) if self.takes_nanos => write_display(nanos % 1000, out),
            // The first instant of a `TIMESTAMP` stands for a time that is unknown.
            (Value::Time(nanos), ColumnType::Time { range, .. })
                if is_secondary && !range.contains(&(nanos / NANOS_PER_SECOND).cast_signed()) =>
            {
                write_instant(NANOS_PER_SECOND.into(), Offset::UTC, out);
            }
            (Value::Time(nanos), _) => write_instant(nanos.into(), Offset::UTC, out),
            (other, _) => {
                scratch.clear();
                render::text(other, scratch);
                sql::push_string(&String::from_utf8_lossy(scratch), out);
            }
        }
        Ok(None)
    }
}
