//! How far to go in halving refused pieces to find the records that are at fault.
//!
//! Once the destination has taken any part of a batch, it is known to judge records, and the search
//! goes on to the end. Until then it may be refusing everything, and the search is bounded: about
//! 150 requests, whatever the batch's size.

/// Until something is taken, a batch is still tried in this many parts, to find any long run of
/// good records.
const PARTS: usize = 32;
/// And this many halvings go below those parts. That reaches single records in a batch of any size.
const DEEP_HALVINGS: usize = 32;

pub(super) struct Search {
    batch_records: usize,
    deep_halvings: usize,
    has_any_taken: bool,
}

impl Search {
    pub fn new(batch_records: usize) -> Self {
        Self {
            batch_records,
            deep_halvings: 0,
            has_any_taken: false,
        }
    }

    pub fn note_taken(&mut self) {
        self.has_any_taken = true;
    }

    /// Whether a refused piece of this many records is to be halved.
    pub fn may_halve(&mut self, records: usize) -> bool {
        if self.has_any_taken || records > self.batch_records.div_ceil(PARTS) {
            return true;
        }
        self.deep_halvings += 1;
        self.deep_halvings <= DEEP_HALVINGS
    }
}
