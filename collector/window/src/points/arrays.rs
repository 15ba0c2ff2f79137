//! A record batch's columns, checked once and then read by row number.

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampNanosecondType, UInt32Type};
use arrow_array::{
    Array, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow_schema::DataType;

use super::Value;
use crate::{HandlerError, columns};

/// The two columns that every batch has.
pub(crate) struct Keys<'a> {
    pub times: &'a [i64],
    group_numbers: &'a [u32],
    groups: &'a BinaryArray,
}

impl<'a> Keys<'a> {
    pub fn new(batch: &'a RecordBatch) -> Result<Self, HandlerError> {
        let full = |name| {
            batch
                .column_by_name(name)
                .filter(|array| array.null_count() == 0)
        };
        let lacks = |name, kind| {
            HandlerError::new(format!(
                "a batch needs a column `{name}` of {kind}, without nulls"
            ))
        };
        let times = full(columns::TIME)
            .and_then(|array| array.as_primitive_opt::<TimestampNanosecondType>());
        let times = times
            .ok_or_else(|| lacks(columns::TIME, "Timestamp(Nanosecond)"))?
            .values();
        let (group_numbers, groups) = full(columns::GROUP)
            .and_then(|array| array.as_dictionary_opt::<UInt32Type>())
            .and_then(|array| Some((array.keys().values(), array.values().as_binary_opt()?)))
            .ok_or_else(|| lacks(columns::GROUP, "Dictionary(UInt32, Binary)"))?;
        Ok(Self {
            times,
            group_numbers,
            groups,
        })
    }

    #[inline]
    pub fn group(&self, row: usize) -> &'a [u8] {
        self.groups.value(self.group_numbers[row] as usize)
    }
}

/// The columns of one name. A field whose type differs from row to row may have one for each type.
pub(crate) struct Field<'a>(Vec<Values<'a>>);

impl<'a> Field<'a> {
    pub fn new(batch: &'a RecordBatch, column: &str) -> Self {
        let named = batch.schema_ref().fields().iter().zip(batch.columns());
        let arrays = named.filter(|(field, _)| field.name() == column);
        Self(
            arrays
                .filter_map(|(_, array)| Values::of(array.as_ref()))
                .collect(),
        )
    }

    /// A NaN or an infinity is no value.
    #[inline]
    pub fn get(&self, row: usize) -> Option<Value<'a>> {
        let is_usable = |value: &Value| !matches!(value, Value::Double(real) if !real.is_finite());
        self.0
            .iter()
            .find_map(|values| values.get(row).filter(is_usable))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    Int(&'a Int64Array),
    Double(&'a Float64Array),
    Text(&'a StringArray),
    Bool(&'a BooleanArray),
}

impl<'a> Values<'a> {
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        match array.data_type() {
            DataType::Int64 => array.as_primitive_opt().map(Self::Int),
            DataType::Float64 => array.as_primitive_opt().map(Self::Double),
            DataType::Utf8 => array.as_string_opt().map(Self::Text),
            _ => array.as_boolean_opt().map(Self::Bool),
        }
    }

    #[inline]
    pub fn get(self, row: usize) -> Option<Value<'a>> {
        match self {
            Self::Int(array) => array.is_valid(row).then(|| Value::Int(array.value(row))),
            Self::Double(array) => array.is_valid(row).then(|| Value::Double(array.value(row))),
            Self::Text(array) => text(array, row).map(Value::Text),
            Self::Bool(array) => array.is_valid(row).then(|| Value::Bool(array.value(row))),
        }
    }
}

pub(super) fn text(array: &StringArray, row: usize) -> Option<&str> {
    array.is_valid(row).then(|| array.value(row))
}
