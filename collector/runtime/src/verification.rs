//! What a replay that only compares has found.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshet_model::{Minute, Signal};

/// Of missing records, and of doubled ones, for each signal.
const MOST_EXAMPLES: usize = 3;

/// Gathers the findings of a collector that [verifies](crate::Collector::verify). Clones share them.
#[derive(Clone, Default)]
pub struct Verification(Arc<Mutex<BTreeMap<Signal, Evidence>>>);

/// How the tables and the archive compare, in one minute or in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Census {
    /// The archive's records that have a row.
    pub stored: u64,
    /// Those that have none.
    pub missing: u64,
    /// Rows that repeat a record more often than the archive does.
    pub doubled: u64,
}

impl std::ops::AddAssign for Census {
    fn add_assign(&mut self, other: Self) {
        self.stored += other.stored;
        self.missing += other.missing;
        self.doubled += other.doubled;
    }
}

/// The findings for one signal.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Verdict {
    /// By the time of the rows.
    pub minutes: BTreeMap<Minute, Census>,
    /// The sum of those, and the records that make no row.
    pub total: Census,
    /// Records whose table cannot be read.
    pub unchecked: u64,
    /// Stored records whose rows hold less than they do.
    pub stored_in_part: u64,
    /// Why that is so of the first.
    pub why_in_part: Option<String>,
    /// Rows in the same minutes that match no record.
    pub other_rows: u64,
    /// A few missing records, as text.
    pub missing_examples: Vec<String>,
    /// A few doubled ones.
    pub doubled_examples: Vec<String>,
    /// A record and a row that look alike and differ, if there are such.
    pub near_match: Option<String>,
}

/// What a comparer has noted of one signal.
#[derive(Default)]
pub struct Evidence {
    verdict: Verdict,
    /// By the hash of a row. An entry goes when the archive turns out to repeat its record too.
    surplus: HashMap<u64, (Minute, u64)>,
    surplus_examples: BTreeMap<u64, String>,
    rows: HashMap<(Arc<str>, Minute), u64>,
}

impl Evidence {
    /// Notes a record with a row in `minute`.
    pub fn add_stored(&mut self, minute: Minute) {
        self.verdict.minutes.entry(minute).or_default().stored += 1;
    }

    /// Notes a record without a row. It has no `minute` if its table cannot take it.
    pub fn add_missing(&mut self, minute: Option<Minute>, example: impl FnOnce() -> String) {
        match minute {
            Some(minute) => self.verdict.minutes.entry(minute).or_default().missing += 1,
            None => self.verdict.total.missing += 1,
        }
        if self.verdict.missing_examples.len() < MOST_EXAMPLES {
            self.verdict.missing_examples.push(example());
        }
    }

    /// Notes records whose table cannot be read.
    pub fn add_unchecked(&mut self, records: usize) {
        self.verdict.unchecked += records as u64;
    }

    /// Notes stored records whose rows hold less than they do.
    pub fn add_stored_in_part(&mut self, records: &[crate::Rejection]) {
        self.verdict.stored_in_part += records.len() as u64;
        if let Some(first) = records.first() {
            self.verdict
                .why_in_part
                .get_or_insert_with(|| first.reason.to_string());
        }
    }

    /// Notes how many `rows` of this `hash` no record has matched so far.
    pub fn set_surplus(
        &mut self,
        hash: u64,
        minute: Minute,
        rows: u64,
        example: impl FnOnce() -> String,
    ) {
        if rows == 0 {
            self.surplus.remove(&hash);
            self.surplus_examples.remove(&hash);
            return;
        }
        self.surplus.insert(hash, (minute, rows));
        // Many more than are shown, since most may yet be matched.
        if self.surplus_examples.len() < 100 * MOST_EXAMPLES {
            self.surplus_examples.entry(hash).or_insert_with(example);
        }
    }

    /// Notes how many rows `table` has in `minute`.
    pub fn set_rows(&mut self, table: &Arc<str>, minute: Minute, rows: u64) {
        self.rows.insert((table.clone(), minute), rows);
    }

    /// Notes a record and a row that look alike and differ.
    pub fn add_near_match(&mut self, description: String) {
        self.verdict.near_match.get_or_insert(description);
    }

    fn conclude(&self) -> Verdict {
        let mut verdict = self.verdict.clone();
        for (minute, rows) in self.surplus.values() {
            verdict.minutes.entry(*minute).or_default().doubled += rows;
        }
        for census in verdict.minutes.values() {
            verdict.total += *census;
        }
        let matched = verdict.total.stored + verdict.total.doubled;
        verdict.other_rows = self.rows.values().sum::<u64>().saturating_sub(matched);
        verdict.doubled_examples = self.surplus_examples.values().cloned().collect();
        verdict.doubled_examples.sort();
        verdict.doubled_examples.truncate(MOST_EXAMPLES);
        verdict
    }
}

impl Verification {
    /// Lets `note` add to what is known of `signal`.
    pub fn note<T>(&self, signal: Signal, note: impl FnOnce(&mut Evidence) -> T) -> T {
        note(self.lock().entry(signal).or_default())
    }

    /// The findings for each signal that was compared.
    pub fn verdicts(&self) -> BTreeMap<Signal, Verdict> {
        let signals = self.lock();
        signals
            .iter()
            .map(|(signal, evidence)| (*signal, evidence.conclude()))
            .collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Signal, Evidence>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
