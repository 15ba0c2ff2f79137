//! Where one owner's dead letters are, so that the summary can say how to send them again.

use std::collections::BTreeMap;
use std::path::Path;

use freshet_codec::dead_letter::Remedy;
use freshet_model::Signal;
use jiff::Timestamp;

use crate::RecordCounts;

#[derive(Default)]
pub(crate) struct KeptLetters(BTreeMap<Remedy, Filed>);

struct Filed {
    records: RecordCounts,
    first: Timestamp,
    last: Timestamp,
}

impl KeptLetters {
    /// Notes `records` that were filed under `time`. An exporter's are `is_processed`.
    pub fn add(&mut self, signal: Signal, records: usize, time: Timestamp, is_processed: bool) {
        let empty = || Filed {
            records: RecordCounts::default(),
            first: time,
            last: time,
        };
        let filed = self
            .0
            .entry(Remedy::of(signal, is_processed))
            .or_insert_with(empty);
        filed.records.add(signal, records);
        filed.first = filed.first.min(time);
        filed.last = filed.last.max(time);
    }

    pub fn records(&self, signal: Signal) -> u64 {
        self.0.values().map(|filed| filed.records.get(signal)).sum()
    }

    pub fn lines(&self, folder: &Path) -> Vec<String> {
        let line = |(remedy, filed): (&Remedy, &Filed)| {
            format!(
                "kept as dead letters: {}; {}",
                filed.records,
                remedy.advice(folder, filed.first, filed.last)
            )
        };
        self.0.iter().map(line).collect()
    }
}
