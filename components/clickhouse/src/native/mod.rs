//! Blocks in ClickHouse's Native format, which is how the server holds rows itself.
//!
//! A block that is sorted by the table's key, with its dictionaries built, costs the server a third
//! of what the same rows do one by one.

mod column;
mod dictionary;
mod order;
mod singles;

use std::io;
use std::ops::Range;

use bytes::Bytes;
use freshet_model::wire::put_varint;

pub(crate) use self::column::Column;
pub(crate) use self::order::{KeyPart, sorting_key};
use crate::cells::Cells;
use crate::frames::FrameWriter;
use crate::statement::Statement;

/// Some cells of a column that are sent one after another, once or again and again.
pub(crate) struct Span {
    cells: Range<usize>,
    times: usize,
}

impl Span {
    fn once(cells: Range<usize>) -> Self {
        Self { cells, times: 1 }
    }
}

/// The cells of a column, in the order in which they are sent.
type Spans = [Span];

/// The rows of one insert, in the order in which they came.
pub(crate) struct Block {
    /// The first columns, which have a cell for each group of rows.
    pub shared: Vec<Column>,
    /// The others, which have one for each row.
    pub own: Vec<Column>,
    /// The group of each row.
    groups: Vec<usize>,
    group_count: usize,
}

impl Block {
    /// The first `shared` of the statement's columns are the same throughout a group.
    pub fn new(statement: &Statement, shared: usize) -> Self {
        let mut columns =
            Vec::from_iter(statement.columns.iter().map(|column| column.empty.clone()));
        Self {
            own: columns.split_off(shared),
            shared: columns,
            groups: Vec::new(),
            group_count: 0,
        }
    }

    /// Keeps the cells that were added to the shared columns if they `fit`, or takes them out.
    pub fn end_group(&mut self, fit: bool) {
        self.group_count += usize::from(fit);
        self.shared
            .iter_mut()
            .for_each(|column| column.truncate(self.group_count));
    }

    /// The same for the other columns. The row is in the latest group.
    #[inline]
    pub fn end_row(&mut self, fit: bool) {
        if fit {
            self.groups.push(self.group_count.saturating_sub(1));
        } else {
            self.own
                .iter_mut()
                .for_each(|column| column.truncate(self.groups.len()));
        }
    }

    /// Makes room for `growth` times the rows so far.
    pub fn reserve(&mut self, growth: usize) {
        self.own
            .iter_mut()
            .for_each(|column| column.reserve(growth));
    }

    /// The block, sorted and compressed. `None` if it has no rows.
    pub fn finish(self, statement: &Statement) -> io::Result<Option<Bytes>> {
        if self.groups.is_empty() {
            return Ok(None);
        }
        let order = order::sorted(
            self.groups.len(),
            statement.order.iter().map(|part| self.keys(part)),
        );
        let rows = joined(order.iter().map(|row| Span::once(*row..row + 1)));
        let groups = order.iter().map(|row| self.groups[*row]);
        let groups = joined(groups.map(|group| Span::once(group..group + 1)));
        let mut out = FrameWriter::new(statement.codec);
        let mut head = Vec::new();
        put_varint(statement.columns.len() as u64, &mut head);
        put_varint(order.len() as u64, &mut head);
        let shared = self.shared.into_iter().map(|column| (column, &groups));
        let own = self.own.into_iter().map(|column| (column, &rows));
        for ((column, cells), described) in shared.chain(own).zip(&statement.columns) {
            head.string(described.name.as_bytes());
            head.string(described.data_type.as_bytes());
            column.write_prefix(&mut head);
            out.put(&head);
            head.clear();
            column.write(cells, &mut out);
        }
        out.finish().map(Some)
    }

    /// For each row, a number that sorts as it does in one part of the table's key.
    fn keys(&self, part: &KeyPart) -> Option<Vec<u64>> {
        match part.column.checked_sub(self.shared.len()) {
            Some(own) => self.own[own].sort_keys(part.ticks),
            None => {
                let by_group = self.shared[part.column].sort_keys(part.ticks)?;
                Some(self.groups.iter().map(|group| by_group[*group]).collect())
            }
        }
    }
}

/// Joins the spans that follow or repeat each other, and leaves out the empty ones.
fn joined(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut joined = Vec::<Span>::new();
    for span in spans {
        match joined.last_mut() {
            _ if span.cells.is_empty() => {}
            Some(last) if last.cells == span.cells => last.times += span.times,
            Some(last) if last.cells.end == span.cells.start && last.times + span.times == 2 => {
                last.cells.end = span.cells.end;
            }
            _ => joined.push(span),
        }
    }
    joined
}
