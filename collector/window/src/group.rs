//! What the bytes of the `group` column say.

use crate::HandlerError;
use crate::bytes::{Cursor, put};

// Snapshots hold these bytes, so the marks never change their meaning.
const MEASUREMENT: u8 = 1;
const DIMENSION: u8 = 2;

/// What a group's points have in common. The default, no grouping, is encoded as no bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    /// Whether the measurement is part of the group.
    pub by_name: bool,
    /// Empty unless `by_name`.
    pub measurement: String,
    /// The dimensions in order, each with its value, which is empty if the points lack the tag.
    pub tags: Vec<(String, String)>,
}

impl Group {
    /// Replaces `out` with a group's bytes. `measurement` is given only when grouping by name.
    pub fn encode_parts<'a>(
        out: &mut Vec<u8>,
        measurement: Option<&str>,
        tags: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) {
        out.clear();
        if let Some(measurement) = measurement {
            out.push(MEASUREMENT);
            put(out, measurement);
        }
        for (key, value) in tags {
            out.push(DIMENSION);
            put(out, key);
            put(out, value);
        }
    }

    /// The bytes for the `group` column.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let tags = self
            .tags
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        Self::encode_parts(&mut out, self.by_name.then_some(&self.measurement), tags);
        out
    }

    /// Reads what [`Group::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self, HandlerError> {
        Self::read(Cursor(bytes)).ok_or_else(|| {
            HandlerError::new("the column `group` holds bytes that are not an encoded group")
        })
    }

    fn read(mut cursor: Cursor) -> Option<Self> {
        let mut group = Self::default();
        while let Some(mark) = cursor.byte() {
            match mark {
                MEASUREMENT if !group.by_name && group.tags.is_empty() => {
                    group.by_name = true;
                    group.measurement = cursor.text()?.into();
                }
                DIMENSION => group
                    .tags
                    .push((cursor.text()?.into(), cursor.text()?.into())),
                _ => return None,
            }
        }
        Some(group)
    }
}
