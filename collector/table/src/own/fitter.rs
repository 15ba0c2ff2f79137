//! Converts cells to a table's types, with reasons that name the value and its place.

use freshet_model::{Cell, Shape, Signal, text};

use crate::convert::{Rounding, Zones, convert, rounding};
use crate::{ColumnType, Misfit, Typed};

/// How much of a value a rejection quotes.
const MAX_QUOTED_CHARS: usize = 80;

/// What stands for an unknown time, best first. MySQL's `TIMESTAMP` starts a second after 1970
/// does.
static UNKNOWN_TIMES: [Cell; 3] = [Cell::Null, Cell::Time(0), Cell::Time(1_000_000_000)];

/// A row that its table takes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fitted<'a> {
    /// What [`Database::encode`](crate::Database::encode) is given.
    pub values: Vec<Typed<'a>>,
    /// Why the row holds less than its record does. It is then stored, but the record is not
    /// delivered.
    pub loss: Option<String>,
}

impl<'a> Fitted<'a> {
    /// A row of these values.
    pub fn new(values: Vec<Typed<'a>>, loss: Option<String>) -> Self {
        Self { values, loss }
    }
}

/// The conversions for one table.
pub struct Fitter<'a> {
    pub(super) shape: &'a Shape,
    pub(super) types: &'a [ColumnType],
    pub(super) zones: Zones<'a>,
    pub(super) signal: Signal,
    pub(super) replayed: bool,
    /// The columns that hold a time other than the record's own.
    pub(super) secondary_times: &'a [usize],
}

impl Fitter<'_> {
    /// Whether the rows come from an archive.
    pub fn is_replayed(&self) -> bool {
        self.replayed
    }

    /// Converts `cell` to the schema's type numbered `index`, which is that of `column`.
    ///
    /// # Panics
    ///
    /// If there is no such type.
    pub fn cell<'c>(
        &self,
        cell: &'c Cell,
        index: usize,
        column: &str,
    ) -> Result<Typed<'c>, Misfit> {
        let misfit = |why: &str| {
            format!(
                "{} does not fit the column {column} of {}: {why}",
                quote(cell),
                self.shape.table
            )
        };
        let value = match convert(cell, &self.types[index], self.zones) {
            Ok(value) => value,
            Err(why) => return Ok(self.unknown_time(index).ok_or_else(|| misfit(&why.0))?),
        };
        // A sender of rows chose the column, and expects the nearest float and a time's day, as
        // dbatcher gives them.
        if self.signal == Signal::Rows
            && self.rounding(cell, &value, index) == Some(Rounding::Fraction)
        {
            return Err(misfit(&format!("the column {}", Rounding::Fraction.explain())).into());
        }
        Ok(value)
    }

    /// Why `values`, which are `cells` converted one for each column, hold less than those. `name`
    /// gives a column's name.
    ///
    /// A value that one column rounds is not lost if another holds it whole, as a day beside its
    /// time.
    pub fn loss<'n>(
        &self,
        cells: &[&Cell],
        values: &[Typed<'_>],
        name: impl Fn(usize) -> &'n str,
    ) -> Option<String> {
        if self.signal == Signal::Rows {
            return None;
        }
        let rounding = |index: usize| self.rounding(cells[index], &values[index], index);
        (0..cells.len()).find_map(|index| {
            let lost = rounding(index)?;
            let holds_it_whole =
                |other: usize| cells[other] == cells[index] && rounding(other).is_none();
            if (0..cells.len()).any(holds_it_whole) {
                return None;
            }
            let table = &self.shape.table;
            Some(format!(
                "of {}, the column {} of {table} {}; widen it, or round the value in columns",
                quote(cells[index]),
                name(index),
                lost.explain()
            ))
        })
    }

    pub(crate) fn row<'c>(&self, row: &'c [Cell]) -> Result<Fitted<'c>, Misfit> {
        let mut values = Vec::with_capacity(row.len());
        for (index, (cell, column)) in row.iter().zip(&self.shape.columns).enumerate() {
            values.push(self.cell(cell, index, column)?);
        }
        let loss = match self.signal {
            Signal::Rows => None,
            _ => self.loss(&Vec::from_iter(row), &values, |index| {
                &self.shape.columns[index]
            }),
        };
        Ok(Fitted { values, loss })
    }

    fn rounding(&self, cell: &Cell, value: &Typed<'_>, index: usize) -> Option<Rounding> {
        let column = &self.types[index];
        let is_replaced =
            self.secondary_times.contains(&index) && convert(cell, column, self.zones).is_err();
        if is_replaced {
            None
        } else {
            rounding(cell, value, column, self.zones)
        }
    }

    /// What a secondary time becomes when it is outside its column's range. Some SDKs send one when
    /// they know none.
    fn unknown_time(&self, index: usize) -> Option<Typed<'static>> {
        if !self.secondary_times.contains(&index) {
            return None;
        }
        let fitted = |cell| convert(cell, &self.types[index], self.zones).ok();
        // Null also fits a nullable column of a type that takes no time at all, and that is a
        // mistake in `columns`.
        let takes_times = matches!(
            fitted(&UNKNOWN_TIMES[2]),
            Some(Typed::Time(_) | Typed::WallClock(_) | Typed::Date(_))
        );
        UNKNOWN_TIMES
            .iter()
            .find_map(fitted)
            .filter(|_| takes_times)
    }
}

fn quote(cell: &Cell) -> String {
    let value = text::written(|out| freshet_codec::write_cell(cell, out));
    value.chars().take(MAX_QUOTED_CHARS).collect()
}
