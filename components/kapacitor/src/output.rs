//! Answers and rows on their way to the host.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use arrow_array::RecordBatch;
use freshet_window::points::{Row, Rows};
use freshet_window::{Group, HandlerError};
use tokio::sync::mpsc;

use crate::messages::{Answer, Begin, End};
use crate::point;

const WRITE_SIZE: usize = 64 << 10;

/// Collects whole frames into large writes, and blocks while the writer's queue is full.
pub struct Output {
    writer: mpsc::Sender<Vec<u8>>,
    frames: Vec<u8>,
    body: Vec<u8>,
}

impl Output {
    pub fn new(writer: mpsc::Sender<Vec<u8>>) -> Self {
        Self {
            writer,
            frames: Vec::new(),
            body: Vec::new(),
        }
    }

    pub fn answer(&mut self, answer: &Answer) {
        answer.put_frame(&mut self.frames);
        self.send_if_full();
    }

    /// Writes each row as a point of a stream.
    pub fn stream(&mut self, batch: &RecordBatch) -> Result<(), HandlerError> {
        let rows = Rows::new(batch)?;
        let mut groups = HashMap::new();
        for row in rows.iter() {
            let group_part = match groups.entry(row.group()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(point::group_part(&Group::decode(row.group())?)),
            };
            self.point(row, group_part);
        }
        Ok(())
    }

    /// Writes a batch for each group. Nothing can fail between a `begin` and its `end`.
    pub fn batches(&mut self, batch: &RecordBatch) -> Result<(), HandlerError> {
        let rows = Rows::new(batch)?;
        let mut groups = BTreeMap::<_, Vec<Row>>::new();
        for row in rows.iter() {
            groups.entry(row.group()).or_default().push(row);
        }
        for (group, rows) in groups {
            let group = Group::decode(group)?;
            let text = point::group_text(&group);
            let group_part = point::group_part(&group);
            let tags = BTreeMap::from_iter(group.tags);
            let by_name = group.by_name;
            let name = rows.first().map_or("", |row| row.head().name).to_owned();
            let size = rows.len().try_into().unwrap_or(0);
            let tmax = rows.iter().map(|row| row.time()).max().unwrap_or(0);
            let begin = Begin {
                name: name.clone(),
                group: text.clone(),
                tags: tags.clone(),
                size,
                by_name,
            };
            self.answer(&Answer::Begin(begin));
            rows.into_iter()
                .for_each(|row| self.point(row, &group_part));
            self.answer(&Answer::End(End {
                name,
                group: text,
                tmax,
                tags,
                by_name,
            }));
        }
        Ok(())
    }

    fn point(&mut self, row: Row, group_part: &[u8]) {
        point::put_frame(&mut self.frames, &mut self.body, row, group_part);
        self.send_if_full();
    }

    fn send_if_full(&mut self) {
        if self.frames.len() >= WRITE_SIZE {
            self.send();
        }
    }

    pub fn send(&mut self) {
        if !self.frames.is_empty() {
            // A writer that has gone reports its own error, and ends the input too.
            let _ = self.writer.blocking_send(std::mem::take(&mut self.frames));
        }
    }
}
