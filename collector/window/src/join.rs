//! Merging rows that have equal keys and nearly equal times.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use arrow_array::RecordBatch;

use crate::points::{BatchBuilder, Row, Rows};
use crate::{HandlerError, RecordBatchHandler};

/// An outer merge of all the batches in one call, sorted by time. Nothing is kept between calls.
///
/// A merged row starts at the earliest unused row, and absorbs those with its tags at most the
/// tolerance later. Where they differ, the earliest wins.
pub struct Join {
    tags: Vec<String>,
    tolerance: Duration,
}

impl Join {
    /// Joins on these tags.
    pub fn new(tags: impl IntoIterator<Item = impl Into<String>>, tolerance: Duration) -> Self {
        Self {
            tags: tags.into_iter().map(Into::into).collect(),
            tolerance,
        }
    }
}

fn first_of_each<'a, V>(entries: impl Iterator<Item = (&'a str, V)>) -> Vec<(&'a str, V)> {
    let mut seen = HashSet::new();
    entries.filter(|entry| seen.insert(entry.0)).collect()
}

impl RecordBatchHandler for Join {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let all = Rows::of_all(&batches)?;
        let mut rows: Vec<Row> = all.iter().flat_map(Rows::iter).collect();
        rows.sort_by_key(|row| row.time());
        let mut merged: Vec<Vec<Row>> = Vec::new();
        let mut latest = BTreeMap::<Vec<Option<&str>>, usize>::new();
        for row in rows {
            let key: Vec<_> = self.tags.iter().map(|key| row.tag(key)).collect();
            let near = |start: Row| {
                u128::from(row.time().abs_diff(start.time())) <= self.tolerance.as_nanos()
            };
            match latest.get(&key) {
                Some(&at) if near(merged[at][0]) => merged[at].push(row),
                _ => {
                    latest.insert(key, merged.len());
                    merged.push(vec![row]);
                }
            }
        }
        let mut out = BatchBuilder::new();
        for rows in merged {
            let tags = first_of_each(rows.iter().flat_map(|row| row.tags()));
            out.push(
                rows[0].head(),
                tags,
                first_of_each(rows.iter().flat_map(|row| row.fields())),
            );
        }
        out.finish()
    }
}
