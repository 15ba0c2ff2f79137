//! Handlers that split batches by group.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::types::UInt32Type;
use arrow_array::{BinaryArray, DictionaryArray, RecordBatch, UInt32Array};

use crate::groups::{Groups, Limits};
use crate::passed_over::{PassedOver, TOO_MANY_GROUPS};
use crate::points::{Row, Rows};
use crate::select;
use crate::stateless::with_column;
use crate::{Flush, Group, HandlerError, RecordBatchHandler, columns};

const KIND: &str = "group dispatch";
const VERSION: u32 = 1;

/// One batch for each distinct key, ascending.
fn split<K: Ord>(
    batch: &RecordBatch,
    key: impl Fn(Row) -> Result<K, HandlerError>,
) -> Result<Vec<(K, RecordBatch)>, HandlerError> {
    let mut parts = BTreeMap::<K, Vec<usize>>::new();
    for (row, index) in Rows::new(batch)?.iter().zip(0..) {
        parts.entry(key(row)?).or_default().push(index);
    }
    parts
        .into_iter()
        .map(|(key, rows)| Ok((key, select::take(batch, &rows)?)))
        .collect()
}

/// Adds to the rows' grouping, and splits each batch into one for each group, ascending.
pub struct GroupBy {
    tags: Vec<String>,
    by_name: bool,
}

impl GroupBy {
    /// Groups by these tags, and by the measurement if `by_name`. A missing tag counts as empty.
    pub fn new(tags: impl IntoIterator<Item = impl Into<String>>, by_name: bool) -> Self {
        Self {
            tags: tags.into_iter().map(Into::into).collect(),
            by_name,
        }
    }

    fn group_of(&self, row: Row) -> Result<Group, HandlerError> {
        let mut group = Group::decode(row.group())?;
        if self.by_name {
            group.by_name = true;
            group.measurement = row.head().name.into();
        }
        group.tags.extend(
            self.tags
                .iter()
                .map(|key| (key.clone(), row.tag(key).unwrap_or("").into())),
        );
        group.tags.sort_by(|a, b| a.0.cmp(&b.0));
        group.tags.dedup_by(|a, b| a.0 == b.0);
        Ok(group)
    }
}

impl RecordBatchHandler for GroupBy {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = Vec::new();
        for batch in &batches {
            for (group, part) in split(batch, |row| self.group_of(row))? {
                let keys = UInt32Array::from_value(0, part.num_rows());
                let values = Arc::new(BinaryArray::from_iter_values([group.encode()]));
                let column = DictionaryArray::<UInt32Type>::try_new(keys, values)?;
                out.push(with_column(&part, columns::GROUP, Arc::new(column))?);
            }
        }
        Ok(out)
    }
}

/// Keeps a handler for each group, and gives it that group's rows alone.
pub struct GroupDispatch<H> {
    make: Box<dyn Fn() -> Result<H, HandlerError> + Send>,
    groups: Groups<H>,
    /// Its own counts, and those of the handlers that have expired.
    passed_over: PassedOver,
}

impl<H: RecordBatchHandler> GroupDispatch<H> {
    /// `make` is called when a group is first seen. The handlers answer for the rows that they
    /// hold.
    pub fn new(
        make: impl Fn() -> Result<H, HandlerError> + Send + 'static,
        limits: Limits,
    ) -> Self {
        Self {
            make: Box::new(make),
            groups: Groups::new(limits),
            passed_over: PassedOver::default(),
        }
    }
}

impl<H: RecordBatchHandler> RecordBatchHandler for GroupDispatch<H> {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = Vec::new();
        for batch in &batches {
            for (key, part) in split(batch, |row| Ok(row.group().to_vec()))? {
                match self.groups.try_entry(&key, &self.make)? {
                    Some(handler) => out.extend(handler.handle(vec![part])?),
                    None => self
                        .passed_over
                        .add([(TOO_MANY_GROUPS, part.num_rows() as u64)]),
                }
            }
        }
        Ok(out)
    }

    fn flush(&mut self, reason: Flush) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut out = Vec::new();
        for (_, mut handler) in self.groups.expire(reason) {
            out.extend(handler.flush(Flush::EndOfInput)?);
            self.passed_over.add(handler.passed_over());
        }
        for (_, handler) in self.groups.iter_mut() {
            out.extend(handler.flush(reason)?);
        }
        Ok(out)
    }

    fn snapshot(&self) -> Result<Vec<u8>, HandlerError> {
        self.groups.save(KIND, VERSION, H::snapshot)
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), HandlerError> {
        self.groups.load(KIND, VERSION, bytes, |bytes| {
            let mut handler = (self.make)()?;
            handler.restore(bytes)?;
            Ok(handler)
        })
    }

    fn passed_over(&self) -> Vec<(&'static str, u64)> {
        let mut passed_over = self.passed_over.clone();
        passed_over.add(
            self.groups
                .iter()
                .flat_map(|(_, handler)| handler.passed_over()),
        );
        passed_over.list()
    }
}
