//! Building the record batches that a handler is given.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, TimestampNanosecondBuilder};
use arrow_array::{ArrayRef, DictionaryArray, RecordBatch, UInt32Array};
use freshet_window::{HandlerError, columns};

const FULL_ROWS: usize = 4096;
const FULL_BYTES: usize = 1 << 20;

/// The time and group columns of a record batch.
#[derive(Default)]
pub(crate) struct Frame {
    times: TimestampNanosecondBuilder,
    groups: BinaryBuilder,
}

impl Frame {
    pub fn push(&mut self, time: i64, group: &[u8]) {
        self.times.append_value(time);
        self.groups.append_value(group);
    }

    /// Small batches stay in the processor's cache, however large the unit.
    pub fn is_full(&self) -> bool {
        self.times.len() >= FULL_ROWS || self.groups.values_slice().len() >= FULL_BYTES
    }

    /// Each row has its own entry in the dictionary, so that only the handler looks a group up.
    pub fn finish(
        &mut self,
        others: Vec<(String, ArrayRef)>,
    ) -> Result<Vec<RecordBatch>, HandlerError> {
        let numbers = UInt32Array::from_iter_values(0..self.times.len() as u32);
        let times = self.times.finish();
        let groups = DictionaryArray::try_new(numbers, Arc::new(self.groups.finish()))?;
        let own: [(String, ArrayRef); 2] = [
            (columns::TIME.into(), Arc::new(times)),
            (columns::GROUP.into(), Arc::new(groups)),
        ];
        Ok(vec![RecordBatch::try_from_iter(
            own.into_iter().chain(others),
        )?])
    }
}
