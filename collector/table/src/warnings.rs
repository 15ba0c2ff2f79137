//! Warnings that can apply to many tables at once.

use std::collections::{BTreeMap, BTreeSet};

use freshet_runtime::Replay;

/// Gathers the tables under each kind of warning, so that a kind takes one line.
#[derive(Default)]
pub struct Warnings(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

impl Warnings {
    /// The line reads `KIND DETAIL TABLE, TABLE; DETAIL TABLE`.
    pub fn add(&mut self, kind: &str, detail: &str, table: &str) {
        let details = self.0.entry(kind.to_owned()).or_default();
        details
            .entry(detail.to_owned())
            .or_default()
            .insert(table.to_owned());
    }

    /// Notes that `table` has rows from the times that a new replay covers.
    pub fn add_rows_in_range(&mut self, replay: &Replay, table: &str) {
        let kind = format!(
            "the database already holds rows in the range that {} replays. They cannot be \
             compared, so those that are also in the archive will be stored twice:",
            replay.receiver
        );
        self.add(&kind, "see", table);
        replay.note_rows_in_range();
    }

    /// Writes the lines to the log.
    pub fn log(self) {
        for (kind, details) in self.0 {
            let clause = |(detail, tables)| {
                format!("{detail} {}", Vec::<String>::from_iter(tables).join(", "))
            };
            tracing::warn!(
                "{kind} {}",
                Vec::from_iter(details.into_iter().map(clause)).join("; ")
            );
        }
    }
}
