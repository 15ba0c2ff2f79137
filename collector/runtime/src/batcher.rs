//! Gathering live batches into larger ones, for the `batch` processor and in front of exporters.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use freshet_model::{Batch, Signal};
use tokio::time::Instant;

/// How live data is gathered before it is sent.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Buffer {
    /// So many records are sent at once.
    pub min_records: usize,
    /// No batch holds more.
    pub max_records: usize,
    /// The longest that a record waits.
    pub flush_interval: Duration,
    /// Both sizes are in bytes of protobuf, and not in records. A record is never cut.
    pub in_bytes: bool,
}

impl Buffer {
    /// Batches of exactly `records`, unless `flush_interval` passes first.
    pub fn new(records: usize, flush_interval: Duration) -> Self {
        Self {
            min_records: records.max(1),
            max_records: records.max(1),
            flush_interval,
            in_bytes: false,
        }
    }

    fn size_of(&self, batch: &Batch) -> usize {
        match self.in_bytes {
            true => batch.content().request_bytes(),
            false => batch.records(),
        }
    }

    /// Cuts `batch` so that its first piece fits beside what is `waiting`, if its records allow.
    ///
    /// Only the newcomer is cut. A remainder of merged data would keep all its receipts from settling.
    fn cut(&self, batch: Batch, waiting: usize) -> Vec<Batch> {
        let size = self.size_of(&batch);
        let records = batch.records();
        if waiting + size <= self.max_records
            || (self.in_bytes && (size <= self.max_records || records == 1))
        {
            return vec![batch];
        }
        if self.in_bytes {
            // Records differ in size, so a piece may have to be cut again.
            let pieces = batch.split(records.div_ceil(size.div_ceil(self.max_records)));
            return pieces
                .into_iter()
                .flat_map(|piece| self.cut(piece, 0))
                .collect();
        }
        let pieces = batch.divide(|record| Some((waiting + record) / self.max_records));
        pieces.into_iter().map(|(_, piece)| piece).collect()
    }
}

/// Batches of one lane are sent one at a time, in order. Without a lane, several are sent at once.
pub type Lane = Option<Arc<str>>;

/// Gathers batches, apart for each signal and lane.
#[derive(Default)]
pub struct Batcher {
    held: HashMap<(Signal, Lane), Held>,
    /// The keys of `held`, in the order in which they fall due.
    by_age: BTreeMap<u64, (Signal, Lane)>,
    opened: u64,
}

struct Held {
    batch: Batch,
    /// Kept beside the batch, because counting takes time in proportion to what has been merged.
    size: usize,
    age: u64,
    due: Option<Instant>,
}

impl Batcher {
    /// Takes a live batch, and adds to `ready` those that it fills.
    pub fn add(
        &mut self,
        lane: Lane,
        batch: Batch,
        limits: &Buffer,
        ready: &mut Vec<(Lane, Batch)>,
    ) {
        let key = (batch.signal(), lane);
        if self
            .held
            .get(&key)
            .is_some_and(|held| !held.batch.can_merge(&batch))
        {
            ready.extend(self.take(&key));
        }
        let waiting = self.held.get(&key).map_or(0, |held| held.size);
        for piece in limits.cut(batch, waiting) {
            let size = limits.size_of(&piece);
            if self
                .held
                .get(&key)
                .is_some_and(|held| held.size + size > limits.max_records)
            {
                ready.extend(self.take(&key));
            }
            if let Some(held) = self.held.get_mut(&key) {
                held.batch.merge(piece);
                held.size += size;
            } else {
                self.opened += 1;
                self.by_age.insert(self.opened, key.clone());
                let due = Instant::now().checked_add(limits.flush_interval);
                self.held.insert(
                    key.clone(),
                    Held {
                        batch: piece,
                        size,
                        age: self.opened,
                        due,
                    },
                );
            }
            if self.held[&key].size >= limits.min_records {
                ready.extend(self.take(&key));
            }
        }
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// When the oldest batch has waited long enough.
    pub fn next_due(&self) -> Option<Instant> {
        self.held.get(self.by_age.values().next()?)?.due
    }

    /// The batch that has waited longest.
    pub fn take_oldest(&mut self) -> Option<(Lane, Batch)> {
        self.take(&self.by_age.values().next()?.clone())
    }

    /// All that it holds, oldest first.
    pub fn take_all(&mut self) -> Vec<(Lane, Batch)> {
        std::iter::from_fn(|| self.take_oldest()).collect()
    }

    fn take(&mut self, key: &(Signal, Lane)) -> Option<(Lane, Batch)> {
        let held = self.held.remove(key)?;
        self.by_age.remove(&held.age);
        Some((key.1.clone(), held.batch))
    }
}
