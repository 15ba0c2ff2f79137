//! The columns that say what a row is about: its measurement, database and grouping tags.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};

use crate::{Group, columns};

/// Each column's name and value.
pub(super) type Labels = Vec<(String, String)>;

pub(super) fn labels(batch: &RecordBatch, row: usize, group: &[u8]) -> Labels {
    // The bytes of a group need not be a `Group`, and then it has no tags.
    let dimensions = Group::decode(group).unwrap_or_default().tags;
    let is_label = |name: &str| match name.strip_prefix(columns::TAG_PREFIX) {
        Some(tag) => dimensions.iter().any(|(key, _)| key == tag),
        None => !name.starts_with(columns::FIELD_PREFIX),
    };
    let named = batch.schema_ref().fields().iter().zip(batch.columns());
    named
        .filter(|(field, array)| is_label(field.name()) && array.is_valid(row))
        .filter_map(|(field, array)| {
            Some((
                field.name().clone(),
                array.as_string_opt::<i32>()?.value(row).to_owned(),
            ))
        })
        .collect()
}
