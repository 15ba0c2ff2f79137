//! Counts what is lost or merged although GridDB reports success. All that it remembers is bounded.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;

use crate::body::Body;
use crate::keys::Fingerprint;

/// Between this many keys and twice as many are remembered, of all containers together.
const RECENT_KEYS: usize = 100_000;
const MAX_SPELLINGS: usize = 10_000;
/// How many names of each kind are warned about, and how many the summary lists.
const MAX_WARNINGS: usize = 100;
const MAX_LISTED: usize = 10;

#[derive(Default)]
pub(crate) struct Losses {
    /// The hash of the row that was last stored under each key.
    keys: HashMap<u64, u64>,
    older_keys: HashMap<u64, u64>,
    /// The first spelling of each container's name, by its lower case.
    spellings: HashMap<String, String>,
    overwritten: Tally,
    left_out: Tally,
    merged: Tally,
}

#[derive(Default)]
struct Tally {
    count: u64,
    names: BTreeSet<String>,
}

impl Tally {
    /// Whether a warning is due.
    fn add(&mut self, count: u64, name: String) -> bool {
        self.count += count;
        count > 0 && self.names.len() < MAX_WARNINGS && self.names.insert(name)
    }

    fn listed(&self) -> Option<String> {
        let names = self.names.iter().map(String::as_str).take(MAX_LISTED);
        let more = (self.names.len() > MAX_LISTED).then_some("and others");
        (self.count > 0).then(|| Vec::from_iter(names.chain(more)).join(", "))
    }
}

impl Losses {
    /// Called once for each body that was stored without regard to the rows before it.
    pub fn count_overwrites(&mut self, container: &str, body: &Body) {
        let mut repeats = 0_usize;
        for keyed in &body.keyed {
            repeats += usize::from(self.row_under(keyed.fingerprint.key).is_some());
            self.remember(keyed.fingerprint);
        }
        if self.overwritten.add(repeats as u64, container.to_owned()) {
            tracing::warn!(
                "rows of the GridDB container {container} have the same key, so the later overwrites the earlier; \
                 to keep both, use a container for each series, or a collection without that key"
            );
        }
    }

    /// Called once for each body, when it has been stored.
    pub fn count_left_out(&mut self, container: &str, body: &Body) {
        for (field, count) in &body.left_out {
            if self.left_out.add(*count, format!("{field:?} in {container}")) {
                tracing::warn!(
                    "the GridDB container {container} has no column for the field {field:?}, which is left out"
                );
            }
        }
    }

    /// The hash of the row that this exporter has stored under `key`, if that was recently.
    pub fn row_under(&self, key: u64) -> Option<u64> {
        self.keys.get(&key).or_else(|| self.older_keys.get(&key)).copied()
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
        let first =
            self.spellings.entry(container.to_ascii_lowercase()).or_insert_with(|| container.to_owned());
        if first != container && self.merged.add(1, format!("{first} = {container}")) {
            tracing::warn!("{first} and {container} are one container, because GridDB ignores case");
        }
    }

    pub fn summary(&self) -> Vec<String> {
        let counted = |what, tally: &Tally| Some(format!("{what}: {} ({})", tally.count, tally.listed()?));
        let lines = [
            counted("Rows that overwrote another with the same key in GridDB", &self.overwritten),
            counted("Values left out for want of a column in GridDB", &self.left_out),
            self.merged.listed().map(|names| format!("Names that share a container in GridDB: {names}")),
        ];
        lines.into_iter().flatten().collect()
    }
}
