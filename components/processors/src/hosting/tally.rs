//! Telling the user of the points that a handler passed over.

use std::collections::BTreeMap;

/// Warns at the first for each reason, and gives the totals at the end.
pub(crate) struct Tally {
    what: &'static str,
    totals: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn new(what: &'static str) -> Self {
        Self { what, totals: BTreeMap::new() }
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
                tracing::warn!("{} ({reason}); the total is logged when the run ends", self.what);
            }
            rises.extend((total > before).then(|| (reason, total - before)));
        }
        rises
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.totals.iter().for_each(|(reason, total)| tracing::warn!("{} ({reason}): {total}", self.what));
    }
}
