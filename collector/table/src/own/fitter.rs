//! Converts cells to a table's types, with reasons that name the value and its place.

use freshet_model::{Cell, Shape, text};

use crate::convert::{Zones, convert};
use crate::{ColumnType, Typed};

/// How much of a value a rejection quotes.
const MAX_QUOTED_CHARS: usize = 80;

/// The conversions for one table.
pub struct Fitter<'a> {
    pub(super) shape: &'a Shape,
    pub(super) types: &'a [ColumnType],
    pub(super) zones: Zones<'a>,
}

impl Fitter<'_> {
    /// Converts `cell` to the schema's type numbered `index`, which is that of `column`.
    ///
    /// # Panics
    ///
    /// If there is no such type.
    pub fn cell<'c>(&self, cell: &'c Cell, index: usize, column: &str) -> Result<Typed<'c>, String> {
        convert(cell, &self.types[index], self.zones).map_err(|why| {
            let value = text::written(|out| freshet_codec::write_cell(cell, out));
            let value: String = value.chars().take(MAX_QUOTED_CHARS).collect();
            format!("{value} does not fit the column {column} of {}: {why}", self.shape.table)
        })
    }

    pub(super) fn row<'c>(&self, row: &'c [Cell]) -> Result<Vec<Typed<'c>>, String> {
        let mut converted = Vec::with_capacity(row.len());
        for (index, (cell, column)) in row.iter().zip(&self.shape.columns).enumerate() {
            converted.push(self.cell(cell, index, column)?);
        }
        Ok(converted)
    }
}
