//! Picking and ordering the rows of a record batch.
//!
//! Arrow's own kernels for this take three CPU minutes to compile, and these batches are small.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, ArrowNativeTypeOp, BooleanArray, RecordBatch, RecordBatchOptions,
    downcast_primitive_array, make_array,
};
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType};

/// Compares two rows of one column.
type Comparator<'a> = Box<dyn Fn(usize, usize) -> Ordering + 'a>;

/// The `rows` of `batch`, in that order.
pub(crate) fn take(batch: &RecordBatch, rows: &[usize]) -> Result<RecordBatch, ArrowError> {
    let mut columns = Vec::new();
    for column in batch.columns() {
        let data = column.to_data();
        let mut taken = MutableArrayData::new(vec![&data], false, rows.len());
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            taken.try_extend(0, run[0], run[0] + run.len())?;
        }
        columns.push(make_array(taken.freeze()));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(batch.schema(), columns, &options)
}

/// The rows of `batch` for which `keep` is true, and not false or null.
pub(crate) fn filter(batch: &RecordBatch, keep: &BooleanArray) -> Result<RecordBatch, ArrowError> {
    let is_kept = |row: &usize| keep.is_valid(*row) && keep.value(*row);
    take(batch, &Vec::from_iter((0..keep.len()).filter(is_kept)))
}

/// `batch` in ascending order of each of `keys` in turn, with nulls last. Equal rows keep their
/// order.
pub(crate) fn sort(batch: &RecordBatch, keys: &[&ArrayRef]) -> Result<RecordBatch, ArrowError> {
    let comparators = keys
        .iter()
        .map(|key| comparator(key))
        .collect::<Result<Vec<_>, _>>()?;
    let mut rows = Vec::from_iter(0..batch.num_rows());
    rows.sort_by(|&left, &right| {
        let mut orders = comparators.iter().map(|compare| compare(left, right));
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    });
    take(batch, &rows)
}

fn comparator(column: &dyn Array) -> Result<Comparator<'_>, ArrowError> {
    let by_value: Comparator<'_> = downcast_primitive_array!(
        column => Box::new(|left, right| column.value(left).compare(column.value(right))),
        DataType::Boolean => by(|row| column.as_boolean().value(row)),
        DataType::Utf8 => by(|row| column.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => by(|row| column.as_string::<i64>().value(row)),
        DataType::Utf8View => by(|row| column.as_string_view().value(row)),
        DataType::Binary => by(|row| column.as_binary::<i32>().value(row)),
        DataType::Null => by(|_| ()),
        DataType::Dictionary(..) if column.as_any_dictionary().values().is_empty() => by(|_| ()),
        DataType::Dictionary(..) => {
            let keys = column.as_any_dictionary().normalized_keys();
            let compare = comparator(column.as_any_dictionary().values())?;
            Box::new(move |left, right| compare(keys[left], keys[right]))
        }
        other => return Err(ArrowError::InvalidArgumentError(format!("cannot sort by a column of {other}"))),
    );
    let Some(nulls) = column.logical_nulls() else {
        return Ok(by_value);
    };
    Ok(Box::new(move |left, right| {
        if nulls.is_valid(left) && nulls.is_valid(right) {
            return by_value(left, right);
        }
        nulls.is_null(left).cmp(&nulls.is_null(right))
    }))
}

fn by<'a, T: Ord>(value: impl Fn(usize) -> T + 'a) -> Comparator<'a> {
    Box::new(move |left, right| value(left).cmp(&value(right)))
}
