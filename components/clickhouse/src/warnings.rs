//! Warnings that can apply to many tables at once.

use std::collections::{BTreeMap, BTreeSet};

/// Gathers the tables under each kind of warning, so that a kind takes one line.
#[derive(Default)]
pub(crate) struct Warnings(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

impl Warnings {
    /// The line reads `KIND DETAIL TABLE, TABLE; DETAIL TABLE`.
    pub fn add(&mut self, kind: &str, detail: &str, table: &str) {
        let details = self.0.entry(kind.to_owned()).or_default();
        details.entry(detail.to_owned()).or_default().insert(table.to_owned());
    }

    pub fn log(self) {
        for (kind, details) in self.0 {
            let clause =
                |(detail, tables)| format!("{detail} {}", Vec::<String>::from_iter(tables).join(", "));
            tracing::warn!("{kind} {}", Vec::from_iter(details.into_iter().map(clause)).join("; "));
        }
    }
}
