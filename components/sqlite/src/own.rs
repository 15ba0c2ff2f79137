//! Tables that users made: what their columns take, by SQLite's rules of affinity.

use std::sync::Arc;

use freshet_model::{Cell, Shape};
use freshet_table::{ColumnType, Fitted, Fitter, Misfit, Schema, Typed};
use jiff::tz::TimeZone;
use rusqlite::Connection;

use crate::database::Error;
use crate::schema::{Affinity, InsertStatement, quoted};

const TEXT: ColumnType = ColumnType::Text {
    max_chars: usize::MAX,
    max_bytes: usize::MAX,
};
/// The seconds that nanoseconds in 64 bits can count, which is what the standard tables hold.
const TIMES: std::ops::RangeInclusive<i64> = 0..=18_446_744_072;

/// How rows of one shape are written.
#[derive(PartialEq)]
pub(crate) struct OwnPlan {
    pub insert: Arc<InsertStatement>,
    columns: Vec<OwnColumn>,
}

#[derive(PartialEq)]
struct OwnColumn {
    name: String,
    /// It was declared without a type, and so keeps numbers and bytes as they are.
    takes_anything: bool,
    /// It holds an integer exactly, also one that a float would round.
    keeps_integers: bool,
}

pub(crate) fn describe(connection: &Connection, shape: &Shape) -> Result<Schema<OwnPlan>, Error> {
    let table = &shape.table;
    if table
        .database
        .as_ref()
        .is_some_and(|database| database != "main")
    {
        return Err(Error::Table(format!(
            "{table} names a database; leave that out, or write main"
        )));
    }
    if ["freshet_ledger", "freshet_format"].contains(&table.name.to_ascii_lowercase().as_str()) {
        return Err(Error::Table(format!(
            "{table} is Freshet's own, and takes no rows"
        )));
    }
    let name = quoted(&table.name);
    let mut query = connection
        .prepare_cached("SELECT name, upper(type), \"notnull\" FROM pragma_table_info(?)")?;
    let found = query.query_map([&table.name], |row| {
        Ok((row.get(0)?, row.get(1)?, row.get(2)?))
    })?;
    let found: Vec<(String, String, bool)> = found.collect::<Result<_, _>>()?;
    if found.is_empty() {
        return Err(Error::Table(format!(
            "the table {name} does not exist; create it"
        )));
    }
    let mut types = Vec::new();
    let mut columns = Vec::new();
    for wanted in &shape.columns {
        let Some((_, declared, not_null)) = found
            .iter()
            .find(|(name, ..)| name.eq_ignore_ascii_case(wanted))
        else {
            return Err(Error::Table(format!(
                "{name} has no column {}",
                quoted(wanted)
            )));
        };
        // SQLite would store one of the two values, and say nothing.
        if columns
            .iter()
            .any(|earlier: &OwnColumn| earlier.name.eq_ignore_ascii_case(wanted))
        {
            return Err(Error::Table(format!(
                "the column {} of {name} is named twice, since SQLite ignores case",
                quoted(wanted)
            )));
        }
        let kind = column_type(declared);
        let takes_anything = ["", "ANY"].contains(&declared.as_str());
        let is_decimal =
            kind == ColumnType::Float64 && matches!(Affinity::of(declared), Affinity::Numeric);
        types.push(if *not_null {
            kind
        } else {
            ColumnType::Nullable(Box::new(kind))
        });
        columns.push(OwnColumn {
            name: wanted.clone(),
            takes_anything,
            keeps_integers: takes_anything || is_decimal,
        });
    }
    let insert = Arc::new(InsertStatement::new(&table.name, &shape.columns));
    Ok(Schema::new(
        types,
        TimeZone::UTC,
        name,
        OwnPlan { insert, columns },
    ))
}

fn column_type(declared: &str) -> ColumnType {
    match Affinity::of(declared) {
        Affinity::Integer => ColumnType::Int(i64::MIN.into()..=i64::MAX.into()),
        Affinity::Text => TEXT,
        Affinity::None if declared.contains("BLOB") => ColumnType::Bytes {
            max_bytes: usize::MAX,
        },
        Affinity::None => TEXT,
        Affinity::Numeric if declared.starts_with("BOOL") => ColumnType::Bool,
        Affinity::Numeric if declared == "DATE" => ColumnType::Date(0..=213_503),
        Affinity::Numeric if declared.contains("TIME") => ColumnType::Time {
            digits: 9,
            zone: None,
            range: TIMES,
        },
        Affinity::Numeric if declared.starts_with("JSON") => ColumnType::Json,
        // SQLite has no decimals, and would make a double of any text that looks like a number.
        Affinity::Real | Affinity::Numeric => ColumnType::Float64,
    }
}

impl OwnPlan {
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| &*column.name)
    }

    pub fn fit<'a>(&self, row: &'a [Cell], fitter: &Fitter<'_>) -> Result<Fitted<'a>, Misfit> {
        let mut values = Vec::with_capacity(row.len());
        for (index, (cell, column)) in row.iter().zip(&self.columns).enumerate() {
            values.push(match cell {
                Cell::Bool(flag) if column.takes_anything => Typed::Bool(*flag),
                Cell::Int(number) if column.keeps_integers => Typed::Int((*number).into()),
                Cell::Float(number) if column.takes_anything => Typed::Float(*number),
                Cell::Bytes(bytes) if column.takes_anything => Typed::Bytes(bytes.into()),
                _ => fitter.cell(cell, index, &column.name)?,
            });
        }
        let loss = fitter.loss(&Vec::from_iter(row), &values, |index| {
            &self.columns[index].name
        });
        Ok(Fitted::new(values, loss))
    }
}
