//! Counts of the rows that a handler has passed over.

use std::collections::BTreeMap;

/// Why a row is passed over when what it belongs to has been emitted.
pub const LATE: &str = "late";
/// Why a row is passed over when there is no room for its group.
pub const TOO_MANY_GROUPS: &str = "too many groups";
pub(crate) const TOO_MUCH_HELD: &str = "too many rows held";

#[derive(Default, Clone)]
pub(crate) struct PassedOver(BTreeMap<&'static str, u64>);

impl PassedOver {
    pub fn count(&mut self, reason: &'static str) {
        self.add([(reason, 1)]);
    }

    pub fn add(&mut self, counts: impl IntoIterator<Item = (&'static str, u64)>) {
        for (reason, count) in counts {
            *self.0.entry(reason).or_default() += count;
        }
    }

    pub fn list(&self) -> Vec<(&'static str, u64)> {
        self.0
            .iter()
            .map(|(&reason, &count)| (reason, count))
            .collect()
    }
}
