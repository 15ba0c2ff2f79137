//! Rows for a table that their sender names.

use std::sync::Arc;

use crate::TableName;

/// One value, before it is converted to its column's type.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// No value.
    Null,
    /// A flag.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A binary floating-point number.
    Float(f64),
    /// Any other JSON number, as it was written, so that no digit is lost before the column is
    /// known.
    Number(Box<str>),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// An instant, in nanoseconds since 1970.
    Time(i128),
    /// An array.
    List(Vec<Cell>),
    /// An object, in the order written.
    Map(Vec<(String, Cell)>),
}

impl Cell {
    /// The memory that it takes, itself included.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Null | Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Time(_) => 0,
                Self::Number(text) => text.len(),
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                Self::List(items) => items.iter().map(Self::bytes).sum(),
                Self::Map(entries) => entries
                    .iter()
                    .map(|(key, value)| size_of::<String>() + key.len() + value.bytes())
                    .sum(),
            }
    }
}

/// A table, and the columns that rows for it fill.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Shape {
    /// The table.
    pub table: TableName,
    /// The columns' names, unquoted, in the order of each row's cells.
    pub columns: Vec<String>,
}

impl Shape {
    /// Rows of `columns` for `table`.
    pub fn new(table: TableName, columns: Vec<String>) -> Self {
        Self { table, columns }
    }
}

/// Rows of one shape.
#[derive(Debug, Clone, PartialEq)]
pub struct Rows {
    shape: Arc<Shape>,
    /// Counted apart from the cells, because a shape may have no columns.
    len: usize,
    cells: Vec<Cell>,
}

impl Rows {
    /// No rows yet.
    pub fn new(shape: Arc<Shape>) -> Self {
        Self {
            shape,
            len: 0,
            cells: Vec::new(),
        }
    }

    /// The table and the columns.
    pub fn shape(&self) -> &Arc<Shape> {
        &self.shape
    }

    /// Adds a row. If it has too few or too many cells, nothing is added and they are given back.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) -> Result<(), Vec<Cell>> {
        let start = self.cells.len();
        self.cells.extend(row);
        if self.cells.len() - start != self.shape.columns.len() {
            return Err(self.cells.split_off(start));
        }
        self.len += 1;
        Ok(())
    }

    /// Adds `other`'s rows after these. If its shape is another, it is given back.
    pub fn append(&mut self, mut other: Self) -> Result<(), Self> {
        if self.shape != other.shape {
            return Err(other);
        }
        self.cells.append(&mut other.cells);
        self.len += other.len;
        Ok(())
    }

    /// Keeps the first `len` rows.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.cells.truncate(self.len * self.shape.columns.len());
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The cells of one row.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn row(&self, index: usize) -> &[Cell] {
        let width = self.shape.columns.len();
        &self.cells[index * width..][..width]
    }

    /// The rows, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[Cell]> {
        (0..self.len).map(|index| self.row(index))
    }

    /// The memory that the cells take.
    pub fn heap_bytes(&self) -> usize {
        self.cells.iter().map(Cell::bytes).sum()
    }

    /// Moves each row to the piece that `next` gives for it, or nowhere.
    pub(crate) fn divide_rows(self, next: &mut dyn FnMut() -> Option<usize>) -> Vec<(usize, Self)> {
        let mut pieces = std::collections::BTreeMap::new();
        let mut cells = self.cells.into_iter();
        for _ in 0..self.len {
            let row = cells.by_ref().take(self.shape.columns.len());
            match next() {
                Some(piece) => {
                    let piece = pieces
                        .entry(piece)
                        .or_insert_with(|| Self::new(self.shape.clone()));
                    piece.cells.extend(row);
                    piece.len += 1;
                }
                None => row.for_each(drop),
            }
        }
        pieces.into_iter().collect()
    }
}
