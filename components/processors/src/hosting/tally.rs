//! Telling the user of the points that a handler passed over.

use std::collections::BTreeMap;

use freshet_runtime::Section;

/// Warns at the first for each reason, and gives the totals in the summary.
pub(crate) struct Tally {
    processor: &'static str,
    what: &'static str,
    totals: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn new(processor: &'static str, what: &'static str) -> Self {
        Self { processor, what, totals: BTreeMap::new() }
    }

    /// Takes the totals so far, and returns how much each has risen, if it has.
    pub fn update(
        &mut self,
        totals: impl IntoIterator<Item = (&'static str, u64)>,
    ) -> Vec<(&'static str, u64)> {
        let mut rises = Vec::new();
        for (reason, total) in totals.into_iter().filter(|(_, total)| *total > 0) {
            let before = self.totals.insert(reason, total).unwrap_or(0);
            if before == 0 {
                tracing::warn!("{}: {} ({reason}); the summary has the total", self.processor, self.what);
            }
            rises.extend((total > before).then(|| (reason, total - before)));
        }
        rises
    }

    pub fn add_to(&self, section: &mut Section) {
        section
            .details
            .extend(self.totals.iter().map(|(reason, total)| format!("{} ({reason}): {total}", self.what)));
    }
}
