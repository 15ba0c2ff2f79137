//! Counts what is lost or merged although GridDB reports success. All that it remembers is bounded.

use std::collections::HashMap;
use std::mem::take;

use freshet_runtime::{Counters, Event};

use crate::body::Body;
use crate::keys::Fingerprint;

/// Between this many keys and twice as many are remembered, of all containers together.
const RECENT_KEYS: usize = 100_000;
const MAX_SPELLINGS: usize = 10_000;

const OVERWRITTEN: Event = Event::warning(
    "griddb_overwritten_rows",
    "Rows that overwrote another with the same key in GridDB",
)
.advice("to keep both, use a container for each series, or a collection without that key");
const LEFT_OUT: Event = Event::warning(
    "griddb_values_left_out",
    "Values left out for want of a column in GridDB",
);
const MERGED: Event = Event::warning(
    "griddb_merged_names",
    "Names that share a container, because GridDB ignores case",
);

#[derive(Default)]
pub(crate) struct Losses {
    /// The hash of the row that was last stored under each key.
    keys: HashMap<u64, u64>,
    older_keys: HashMap<u64, u64>,
    /// The first spelling of each container's name, by its lower case.
    spellings: HashMap<String, String>,
    counters: Counters,
}

impl Losses {
    pub fn new(counters: Counters) -> Self {
        Self {
            counters,
            ..Self::default()
        }
    }

    /// Called once for each body that was stored without regard to the rows before it.
    pub fn count_overwrites(&mut self, container: &str, body: &Body) {
        let mut repeats = 0_usize;
        for keyed in &body.keyed {
            repeats += usize::from(self.row_under(keyed.fingerprint.key).is_some());
            self.remember(keyed.fingerprint);
        }
        self.counters
            .add_named(&OVERWRITTEN, repeats, container.to_owned());
    }

    /// Called once for each body, when it has been stored.
    pub fn count_left_out(&mut self, container: &str, body: &Body) {
        for (field, count) in &body.left_out {
            self.counters.add_named(
                &LEFT_OUT,
                *count as usize,
                format!("{field:?} in {container}"),
            );
        }
    }

    /// The hash of the row that this exporter has stored under `key`, if that was recently.
    pub fn row_under(&self, key: u64) -> Option<u64> {
        self.keys
            .get(&key)
            .or_else(|| self.older_keys.get(&key))
            .copied()
    }

    pub fn remember(&mut self, stored: Fingerprint) {
        if self.keys.len() >= RECENT_KEYS {
            self.older_keys = take(&mut self.keys);
        }
        self.keys.insert(stored.key, stored.row);
    }

    pub fn named(&mut self, container: &str) {
        if self.spellings.len() >= MAX_SPELLINGS {
            self.spellings.clear();
        }
        let first = self
            .spellings
            .entry(container.to_ascii_lowercase())
            .or_insert_with(|| container.to_owned());
        if first != container {
            self.counters
                .add_named(&MERGED, 1, format!("{first} = {container}"));
        }
    }
}
