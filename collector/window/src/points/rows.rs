//! From a record batch to points.

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray, RecordBatch, StringArray};

use super::arrays::{Keys, Values, text};
use super::packed::Entry;
use super::{Head, Value};
use crate::{HandlerError, columns};

/// A batch whose columns have been checked, to be read row by row.
pub struct Rows<'a> {
    keys: Keys<'a>,
    name: Option<&'a StringArray>,
    database: Option<&'a StringArray>,
    retention_policy: Option<&'a StringArray>,
    tags: Vec<(&'a str, &'a StringArray)>,
    fields: Vec<(&'a str, Values<'a>)>,
    overflow: Option<&'a BinaryArray>,
}

impl<'a> Rows<'a> {
    /// Fails if a column's name or type is not one of [`crate::columns`].
    pub fn new(batch: &'a RecordBatch) -> Result<Self, HandlerError> {
        let mut rows = Self {
            keys: Keys::new(batch)?,
            name: None,
            database: None,
            retention_policy: None,
            tags: Vec::new(),
            fields: Vec::new(),
            overflow: None,
        };
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let name = field.name();
            let kind = field.data_type();
            if !kind.is_null() && rows.add(name, array.as_ref()).is_none() {
                return Err(HandlerError::new(format!(
                    "a point has no place for the column `{name}` of {kind}"
                )));
            }
        }
        Ok(rows)
    }

    /// Checks all the batches first, so that a bad one stops a handler before its state has
    /// changed.
    pub fn of_all(batches: &'a [RecordBatch]) -> Result<Vec<Self>, HandlerError> {
        batches.iter().map(Self::new).collect()
    }

    fn add(&mut self, name: &'a str, array: &'a dyn Array) -> Option<()> {
        match name {
            columns::TIME | columns::GROUP => {}
            columns::NAME => self.name = Some(array.as_string_opt()?),
            columns::DATABASE => self.database = Some(array.as_string_opt()?),
            columns::RETENTION_POLICY => self.retention_policy = Some(array.as_string_opt()?),
            columns::OVERFLOW => self.overflow = Some(array.as_binary_opt()?),
            _ => match name.strip_prefix(columns::TAG_PREFIX) {
                Some(key) => self.tags.push((key, array.as_string_opt()?)),
                None => self.fields.push((
                    name.strip_prefix(columns::FIELD_PREFIX)?,
                    Values::of(array)?,
                )),
            },
        }
        Some(())
    }

    /// Each row, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.keys.times.len()).map(move |index| Row { rows: self, index })
    }
}

/// One point of a batch.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows<'a>,
    index: usize,
}

impl<'a> Row<'a> {
    /// Nanoseconds since 1970.
    pub fn time(self) -> i64 {
        self.rows.keys.times[self.index]
    }

    /// Its encoded [`crate::Group`].
    pub fn group(self) -> &'a [u8] {
        self.rows.keys.group(self.index)
    }

    /// The point apart from its tags and fields.
    pub fn head(self) -> Head<'a> {
        let part = |array: Option<&'a StringArray>| {
            array
                .and_then(|array| text(array, self.index))
                .unwrap_or("")
        };
        Head {
            time: self.time(),
            name: part(self.rows.name),
            database: part(self.rows.database),
            retention_policy: part(self.rows.retention_policy),
            group: self.group(),
        }
    }

    /// The tags that it has.
    pub fn tags(self) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
        let tags = self
            .rows
            .tags
            .iter()
            .filter_map(move |&(key, array)| Some((key, text(array, self.index)?)));
        tags.chain(self.overflow().filter_map(Entry::as_tag))
    }

    /// The fields that it has.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone {
        let fields = self
            .rows
            .fields
            .iter()
            .filter_map(move |&(key, values)| Some((key, values.get(self.index)?)));
        fields.chain(self.overflow().filter_map(Entry::as_field))
    }

    /// The value of one tag.
    pub fn tag(self, key: &str) -> Option<&'a str> {
        self.tags().find(|tag| tag.0 == key).map(|tag| tag.1)
    }

    /// The value of one field.
    pub fn field(self, key: &str) -> Option<Value<'a>> {
        self.fields()
            .find(|field| field.0 == key)
            .map(|field| field.1)
    }

    fn overflow(self) -> impl Iterator<Item = Entry<'a>> + Clone {
        Entry::read_all(
            self.rows
                .overflow
                .map_or(&[], |array| array.value(self.index)),
        )
    }
}
