//! A point as one run of bytes: how handlers hold rows, without keeping the batches that they came
//! in alive.

use std::sync::Arc;

use super::{Head, Row, Value};
use crate::HandlerError;
use crate::bytes::{Cursor, put};

// Snapshots hold these bytes, so the marks never change their meaning.
const TAG: u8 = 0;
const INT: u8 = 1;
const DOUBLE: u8 = 2;
const TEXT: u8 = 3;
const BOOL: u8 = 4;

/// A tag or a field.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub is_tag: bool,
    pub key: &'a str,
    pub value: Value<'a>,
}

impl<'a> Entry<'a> {
    pub fn tag((key, value): (&'a str, &'a str)) -> Self {
        Self {
            is_tag: true,
            key,
            value: Value::Text(value),
        }
    }

    pub fn field((key, value): (&'a str, Value<'a>)) -> Self {
        Self {
            is_tag: false,
            key,
            value,
        }
    }

    pub fn as_tag(self) -> Option<(&'a str, &'a str)> {
        match self.value {
            Value::Text(value) if self.is_tag => Some((self.key, value)),
            _ => None,
        }
    }

    pub fn as_field(self) -> Option<(&'a str, Value<'a>)> {
        (!self.is_tag).then_some((self.key, self.value))
    }

    pub fn write(self, out: &mut Vec<u8>) {
        put(out, self.key);
        match self.value {
            Value::Int(value) => out.extend([INT].into_iter().chain(value.to_le_bytes())),
            Value::Double(value) => out.extend([DOUBLE].into_iter().chain(value.to_le_bytes())),
            Value::Bool(value) => out.extend([BOOL, value.into()]),
            Value::Text(value) => {
                out.push(if self.is_tag { TAG } else { TEXT });
                put(out, value);
            }
        }
    }

    fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let key = cursor.text()?;
        let mark = cursor.byte()?;
        let value = match mark {
            TAG | TEXT => Value::Text(cursor.text()?),
            INT => Value::Int(i64::from_le_bytes(cursor.array()?)),
            DOUBLE => Value::Double(f64::from_le_bytes(cursor.array()?)),
            BOOL => Value::Bool(cursor.byte()? != 0),
            _ => return None,
        };
        Some(Self {
            is_tag: mark == TAG,
            key,
            value,
        })
    }

    pub fn read_all(bytes: &'a [u8]) -> impl Iterator<Item = Self> + Clone {
        let mut cursor = Cursor(bytes);
        std::iter::from_fn(move || {
            if cursor.0.is_empty() {
                None
            } else {
                Self::read(&mut cursor)
            }
        })
    }
}

/// A point that owns its parts, and is cheap to clone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PackedPoint {
    time: i64,
    bytes: Arc<[u8]>,
}

fn read_head<'a>(cursor: &mut Cursor<'a>) -> Option<Head<'a>> {
    Some(Head {
        time: i64::from_le_bytes(cursor.array()?),
        name: cursor.text()?,
        database: cursor.text()?,
        retention_policy: cursor.text()?,
        group: cursor.part()?,
    })
}

impl PackedPoint {
    /// Copies the parts of a point.
    pub fn new<'a>(
        head: Head,
        tags: impl IntoIterator<Item = (&'a str, &'a str)>,
        fields: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend(head.time.to_le_bytes());
        for part in [
            head.name.as_bytes(),
            head.database.as_bytes(),
            head.retention_policy.as_bytes(),
            head.group,
        ] {
            put(&mut bytes, part);
        }
        for entry in tags
            .into_iter()
            .map(Entry::tag)
            .chain(fields.into_iter().map(Entry::field))
        {
            entry.write(&mut bytes);
        }
        Self {
            time: head.time,
            bytes: bytes.into(),
        }
    }

    /// Copies a row.
    pub fn of(row: Row) -> Self {
        Self::new(row.head(), row.tags(), row.fields())
    }

    /// The bytes for a snapshot.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks and copies what [`PackedPoint::as_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, HandlerError> {
        let damaged = || HandlerError::new("the snapshot is damaged: a held row cannot be read");
        let mut cursor = Cursor(bytes);
        let head = read_head(&mut cursor).ok_or_else(damaged)?;
        while !cursor.0.is_empty() {
            Entry::read(&mut cursor).ok_or_else(damaged)?;
        }
        Ok(Self {
            time: head.time,
            bytes: bytes.into(),
        })
    }

    /// What it counts for against [`crate::groups::Limits::max_held_bytes`]: its bytes, and the
    /// cost of holding them.
    pub fn size(&self) -> usize {
        self.bytes.len() + 64
    }

    /// Nanoseconds since 1970.
    pub fn time(&self) -> i64 {
        self.time
    }

    /// The point apart from its tags and fields.
    pub fn head(&self) -> Head<'_> {
        self.parts().0
    }

    /// Its tags.
    pub fn tags(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.parts().1.filter_map(Entry::as_tag)
    }

    /// Its fields.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> + Clone {
        self.parts().1.filter_map(Entry::as_field)
    }

    pub(super) fn parts(&self) -> (Head<'_>, impl Iterator<Item = Entry<'_>> + Clone) {
        let mut cursor = Cursor(&self.bytes);
        // Both constructors leave a head that can be read.
        let head = read_head(&mut cursor).unwrap_or_default();
        (head, Entry::read_all(cursor.0))
    }
}
