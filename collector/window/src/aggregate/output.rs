//! Turning results into record batches.

use std::collections::BTreeSet;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, DictionaryArray, Float64Array, Int64Array, RecordBatch,
    StringArray, TimestampNanosecondArray, UInt32Array,
};

use super::WINDOW_START;
use super::accumulator::{Summary, Value};
use super::labels::Labels;
use super::plan::AggregationPlan;
use crate::{HandlerError, columns};

/// Keeps a batch's groups well within the 2 GiB that a column can hold.
const MAX_GROUP_BYTES: usize = 64 << 20;

pub(super) struct Row {
    group: Box<[u8]>,
    labels: Labels,
    time: i64,
    window_start: Option<i64>,
    values: Vec<Option<Value>>,
}

impl Row {
    pub fn new(
        plan: &AggregationPlan,
        group: &[u8],
        labels: Labels,
        summary: &Summary,
        window_start: Option<i64>,
    ) -> Self {
        let time = summary.time(plan.time_rule);
        let values = summary.results(plan);
        Self {
            group: group.into(),
            labels,
            time,
            window_start,
            values,
        }
    }
}

/// A new batch begins where a result's type changes, so no group's type depends on its neighbours'.
///
/// A row without any result is left out, as a point must have a field.
pub(super) fn batches(
    plan: &AggregationPlan,
    mut rows: Vec<Row>,
) -> Result<Vec<RecordBatch>, HandlerError> {
    rows.retain(|row| row.values.iter().any(Option::is_some));
    let mut rest = rows.as_slice();
    let mut batches = Vec::new();
    while let Some(first) = rest.first() {
        let mut types: Vec<Option<Discriminant<Value>>> = vec![None; plan.outputs.len()];
        let mut room = MAX_GROUP_BYTES + first.group.len();
        let fitting = rest.iter().take_while(|row| {
            room = room.saturating_sub(row.group.len());
            let mut present = row
                .values
                .iter()
                .zip(&mut types)
                .filter_map(|(value, kind)| Some((value.as_ref()?, kind)));
            room > 0
                && present.all(|(value, kind)| {
                    *kind.get_or_insert(discriminant(value)) == discriminant(value)
                })
        });
        let alike;
        (alike, rest) = rest.split_at(fitting.count());
        batches.push(batch(plan, alike)?);
    }
    Ok(batches)
}

fn batch(plan: &AggregationPlan, rows: &[Row]) -> Result<RecordBatch, HandlerError> {
    let groups = BinaryArray::from_iter_values(rows.iter().map(|row| &row.group));
    let groups = DictionaryArray::try_new(
        UInt32Array::from_iter_values(0..rows.len() as u32),
        Arc::new(groups),
    )?;
    let times = TimestampNanosecondArray::from_iter_values(rows.iter().map(|row| row.time));
    let mut arrays: Vec<(&str, ArrayRef)> = vec![
        (columns::TIME, Arc::new(times)),
        (columns::GROUP, Arc::new(groups)),
    ];
    if let Some(starts) = rows
        .iter()
        .map(|row| row.window_start)
        .collect::<Option<Vec<_>>>()
    {
        arrays.push((
            WINDOW_START,
            Arc::new(TimestampNanosecondArray::from(starts)),
        ));
    }
    for name in BTreeSet::from_iter(
        rows.iter()
            .flat_map(|row| &row.labels)
            .map(|(name, _)| name),
    ) {
        let labels = rows.iter().map(|row| {
            row.labels
                .iter()
                .find(|label| label.0 == *name)
                .map(|label| &label.1)
        });
        arrays.push((name, Arc::new(StringArray::from_iter(labels))));
    }
    for (index, output) in plan.outputs.iter().enumerate() {
        let values = rows.iter().map(|row| row.values[index].as_ref());
        macro_rules! array {
            ($array:ty, $variant:path) => {
                Arc::new(<$array>::from_iter(values.map(|value| match value {
                    Some($variant(value)) => Some(value.to_owned()),
                    _ => None,
                })))
            };
        }
        let array: ArrayRef = match values.clone().flatten().next() {
            None => continue,
            Some(Value::Whole(_)) => array!(Int64Array, Value::Whole),
            Some(Value::Real(_)) => array!(Float64Array, Value::Real),
            Some(Value::Truth(_)) => array!(BooleanArray, Value::Truth),
            Some(Value::Text(_)) => array!(StringArray, Value::Text),
        };
        arrays.push((&output.column, array));
    }
    Ok(RecordBatch::try_from_iter(arrays)?)
}
