//! Reading a record batch row by row.

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampNanosecondType, UInt32Type};
use arrow_array::{Array, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use serde::{Deserialize, Serialize};

use crate::{Group, HandlerError, columns};

/// The value of a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value {
    Whole(i64),
    Real(f64),
    Truth(bool),
    Text(Box<str>),
}

impl Value {
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Whole(whole) => Some(*whole as f64),
            Self::Real(real) => Some(*real),
            Self::Truth(_) | Self::Text(_) => None,
        }
    }
}

/// The names and values of the columns that say what a row is about: its measurement, database and grouping tags.
pub(super) type Labels = Vec<(String, String)>;

pub(crate) struct Rows<'a> {
    batch: &'a RecordBatch,
    pub times: &'a [i64],
    group_numbers: &'a [u32],
    groups: &'a BinaryArray,
}

impl<'a> Rows<'a> {
    pub fn new(batch: &'a RecordBatch) -> Result<Self, HandlerError> {
        let full = |name| batch.column_by_name(name).filter(|column| column.null_count() == 0);
        let lacks =
            |name| HandlerError::new(format!("the column {name} is absent, has nulls or has the wrong type"));
        let times =
            full(columns::TIME).and_then(|column| column.as_primitive_opt::<TimestampNanosecondType>());
        let groups = full(columns::GROUP).and_then(|column| column.as_dictionary_opt::<UInt32Type>());
        let (numbers, groups) = groups
            .and_then(|groups| Some((groups.keys(), groups.values().as_binary_opt()?)))
            .ok_or_else(|| lacks(columns::GROUP))?;
        let times = times.ok_or_else(|| lacks(columns::TIME))?.values();
        Ok(Self { batch, times, group_numbers: numbers.values(), groups })
    }

    pub fn group(&self, row: usize) -> &'a [u8] {
        self.groups.value(self.group_numbers[row] as usize)
    }

    pub fn field(&self, column: &str) -> Field<'a> {
        let named = self.batch.schema_ref().fields().iter().zip(self.batch.columns());
        let typed = named.filter(|(field, _)| field.name() == column).filter_map(|(_, array)| {
            (array.as_primitive_opt().map(Column::Whole))
                .or_else(|| array.as_primitive_opt().map(Column::Real))
                .or_else(|| array.as_boolean_opt().map(Column::Truth))
                .or_else(|| array.as_string_opt().map(Column::Text))
        });
        Field(typed.collect())
    }

    pub(super) fn labels(&self, row: usize) -> Labels {
        let named = self.batch.schema_ref().fields().iter().zip(self.batch.columns());
        // The bytes of a group need not be a `Group`, and then it has no tags.
        let dimensions = Group::decode(self.group(row)).unwrap_or_default().tags;
        let is_label = |name: &str| match name.strip_prefix(columns::TAG_PREFIX) {
            Some(tag) => dimensions.iter().any(|(key, _)| key == tag),
            None => !name.starts_with(columns::FIELD_PREFIX),
        };
        let labels = named.filter(|(field, array)| is_label(field.name()) && array.is_valid(row));
        labels
            .filter_map(|(field, array)| {
                Some((field.name().clone(), array.as_string_opt::<i32>()?.value(row).to_owned()))
            })
            .collect()
    }
}

/// The columns of one name. A field whose type differs from row to row may have one for each type.
pub(crate) struct Field<'a>(Vec<Column<'a>>);

enum Column<'a> {
    Whole(&'a Int64Array),
    Real(&'a Float64Array),
    Truth(&'a BooleanArray),
    Text(&'a StringArray),
}

impl Field<'_> {
    /// A NaN or an infinity is no value.
    pub fn get(&self, row: usize) -> Option<Value> {
        self.0.iter().find_map(|column| match column {
            Column::Whole(array) if array.is_valid(row) => Some(Value::Whole(array.value(row))),
            Column::Real(array) if array.is_valid(row) && array.value(row).is_finite() => {
                Some(Value::Real(array.value(row)))
            }
            Column::Truth(array) if array.is_valid(row) => Some(Value::Truth(array.value(row))),
            Column::Text(array) if array.is_valid(row) => Some(Value::Text(array.value(row).into())),
            _ => None,
        })
    }
}
