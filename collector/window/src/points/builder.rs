//! From points to record batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, BinaryDictionaryBuilder};
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, RecordBatch, TimestampNanosecondArray};

use super::column::Column;
use super::packed::Entry;
use super::{Head, PackedPoint, Value};
use crate::{HandlerError, columns};

/// A batch has at most so many cells for each value, beyond `FREE_CELLS`. That keeps memory linear.
const CELLS_PER_VALUE: usize = 16;
const FREE_CELLS: usize = 4096;
/// Well within the 32-bit offsets of Arrow's text columns.
const MAX_TEXT_BYTES: usize = 1 << 30;
const HEAD_TEXTS: [&str; 3] = [columns::NAME, columns::DATABASE, columns::RETENTION_POLICY];

/// Collects points into record batches, in order.
///
/// A field that is an integer in some points and a double in others becomes a double. A new batch
/// starts when a field changes its type in any other way, when widening would round an integer, or
/// when the batch would be nearly all nulls. If a point has a key twice, the first counts.
#[derive(Default)]
pub struct BatchBuilder {
    open: OpenBatch,
    /// For each entry of the point in hand, the position of its column if it has one.
    found: Vec<Option<usize>>,
    finished: Vec<Result<RecordBatch, HandlerError>>,
}

impl BatchBuilder {
    /// An empty builder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a point.
    pub fn push<'a>(
        &mut self,
        head: Head,
        tags: impl IntoIterator<Item = (&'a str, &'a str), IntoIter: Clone>,
        fields: impl IntoIterator<Item = (&'a str, Value<'a>), IntoIter: Clone>,
    ) {
        let entries = tags
            .into_iter()
            .map(Entry::tag)
            .chain(fields.into_iter().map(Entry::field));
        let open = &self.open;
        let mut text =
            head.name.len() + head.database.len() + head.retention_policy.len() + head.group.len();
        let mut width = open.columns.len();
        let mut clashes = false;
        self.found.clear();
        for entry in entries.clone() {
            let position = open.position(entry);
            width += usize::from(position.is_none());
            clashes |= position.is_some_and(|at| !open.columns[at].1.accepts(entry.value));
            text += if let Value::Text(value) = entry.value {
                value.len()
            } else {
                0
            };
            self.found.push(position);
        }
        let values = open.values + self.found.len();
        let sparse = width * (open.times.len() + 1) > values * CELLS_PER_VALUE + FREE_CELLS;
        if clashes || sparse || open.text + text > MAX_TEXT_BYTES {
            self.cut();
            self.found.fill(None);
        }
        let open = &mut self.open;
        if text > MAX_TEXT_BYTES {
            return self.finished.push(Err(HandlerError::new(
                "a point holds more than 1 GiB of text",
            )));
        }
        let row = open.start_row(head);
        for (entry, found) in entries.zip(&self.found) {
            let at = found
                .or_else(|| open.position(entry))
                .unwrap_or_else(|| open.add_column(entry));
            let column = &mut open.columns[at].1;
            if column.len() <= row {
                column.set(row, entry.value);
            }
        }
        open.values += self.found.len();
        open.text += text;
    }

    fn cut(&mut self) {
        if !self.open.times.is_empty() {
            self.finished
                .push(std::mem::take(&mut self.open).finish(None));
        }
    }

    /// Returns the batches, none of them empty, and starts afresh.
    pub fn finish(&mut self) -> Result<Vec<RecordBatch>, HandlerError> {
        self.cut();
        self.finished.drain(..).collect()
    }

    /// Makes exactly one batch. What would have started another goes into a column that
    /// [`super::Rows`] unpacks.
    pub fn whole<'a>(
        points: impl IntoIterator<Item = &'a PackedPoint, IntoIter: Clone>,
    ) -> Result<RecordBatch, HandlerError> {
        let points = points.into_iter();
        let (count, bytes) = points.clone().fold((0, 0), |(count, bytes), point| {
            (count + 1, bytes + point.size())
        });
        if bytes > MAX_TEXT_BYTES {
            return Err(HandlerError::new(
                "rows that must stay in one batch hold more than 1 GiB",
            ));
        }
        // More columns than an average point has bytes would be nearly all nulls.
        let max_width = (bytes + FREE_CELLS) / usize::max(count, 1);
        let mut open = OpenBatch::default();
        let mut overflow = BinaryBuilder::with_capacity(count, 0);
        let mut rest = Vec::new();
        for point in points {
            let (head, entries) = point.parts();
            let row = open.start_row(head);
            rest.clear();
            for entry in entries {
                let has_room = open.columns.len() < max_width;
                let position = open
                    .position(entry)
                    .or_else(|| has_room.then(|| open.add_column(entry)));
                match position.map(|at| &mut open.columns[at].1) {
                    Some(column) if column.len() > row => {}
                    Some(column) if column.accepts(entry.value) => column.set(row, entry.value),
                    _ => entry.write(&mut rest),
                }
            }
            overflow.append_value(&rest);
        }
        open.finish(
            (!overflow.values_slice().is_empty()).then(|| ArrayBuilder::finish(&mut overflow)),
        )
    }
}

struct OpenBatch {
    times: Vec<i64>,
    groups: BinaryDictionaryBuilder<UInt32Type>,
    head_texts: [Option<Column>; 3],
    /// The positions of the fields' columns, then of the tags'.
    positions: [HashMap<Box<str>, usize>; 2],
    columns: Vec<(String, Column)>,
    values: usize,
    text: usize,
}

impl Default for OpenBatch {
    fn default() -> Self {
        Self {
            times: Vec::new(),
            groups: BinaryDictionaryBuilder::with_capacity(0, 0, 0),
            head_texts: Default::default(),
            positions: Default::default(),
            columns: Vec::new(),
            values: 0,
            text: 0,
        }
    }
}

impl OpenBatch {
    fn position(&self, entry: Entry) -> Option<usize> {
        self.positions[usize::from(entry.is_tag)]
            .get(entry.key)
            .copied()
    }

    fn add_column(&mut self, entry: Entry) -> usize {
        let position = self.columns.len();
        let name = if entry.is_tag {
            columns::tag(entry.key)
        } else {
            columns::field(entry.key)
        };
        self.columns.push((name, Column::like(entry.value)));
        self.positions[usize::from(entry.is_tag)].insert(entry.key.into(), position);
        position
    }

    fn start_row(&mut self, head: Head) -> usize {
        let row = self.times.len();
        self.times.push(head.time);
        self.groups.append_value(head.group);
        for (column, text) in
            self.head_texts
                .iter_mut()
                .zip([head.name, head.database, head.retention_policy])
        {
            if !text.is_empty() {
                column
                    .get_or_insert_with(|| Column::like(Value::Text(text)))
                    .set(row, Value::Text(text));
            }
        }
        row
    }

    fn finish(mut self, overflow: Option<ArrayRef>) -> Result<RecordBatch, HandlerError> {
        let rows = self.times.len();
        let mut arrays: Vec<(String, ArrayRef, bool)> = vec![
            (
                columns::TIME.into(),
                Arc::new(TimestampNanosecondArray::from(self.times)),
                false,
            ),
            (columns::GROUP.into(), Arc::new(self.groups.finish()), false),
        ];
        // The order of the columns must not depend on the order in which a point lists its keys.
        self.columns.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let heads = HEAD_TEXTS.into_iter().zip(self.head_texts);
        let heads = heads.filter_map(|(name, column)| Some((name.to_owned(), column?)));
        arrays.extend(
            heads
                .chain(self.columns)
                .map(|(name, column)| (name, column.finish(rows), true)),
        );
        arrays.extend(overflow.map(|array| (columns::OVERFLOW.into(), array, true)));
        Ok(RecordBatch::try_from_iter_with_nullable(arrays)?)
    }
}
