//! The objects that a replay meets and does not read.

use std::collections::BTreeMap;

/// Objects that `delete_on_read` has spared, by reason.
#[derive(Default, Clone)]
pub(super) struct Kept(pub BTreeMap<&'static str, u64>);

impl Kept {
    pub fn add(&mut self, reason: &'static str) {
        *self.0.entry(reason).or_default() += 1;
    }
}

/// The objects that one pass did not read, leaving out those that this run had read before.
#[derive(Default, Clone)]
pub(super) struct Passed {
    /// All that it met, and those that this run had deleted before.
    pub listed: u64,
    pub other_signals: u64,
    /// By the index.
    pub ruled_out: u64,
    pub held: u64,
    pub kept: Kept,
    pub done: u64,
    /// Finished in this run, by a unit that an earlier one left pending.
    pub resumed: u64,
    pub done_elsewhere: u64,
}
