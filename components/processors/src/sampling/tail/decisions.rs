//! Remembering recent decisions, for spans that come late.

use foldhash::HashMap;

/// An id and its decision.
const ENTRY_BYTES: usize = 17;

/// The latest `capacity` decisions, and up to as many before those.
pub(super) struct Decisions {
    capacity: usize,
    newer: HashMap<u128, bool>,
    older: HashMap<u128, bool>,
}

impl Decisions {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            newer: HashMap::default(),
            older: HashMap::default(),
        }
    }

    pub fn get(&self, id: u128) -> Option<bool> {
        self.newer.get(&id).or_else(|| self.older.get(&id)).copied()
    }

    pub fn insert(&mut self, id: u128, is_kept: bool) {
        if self.newer.len() >= self.capacity {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(id, is_kept);
    }

    /// The newer ones, and the older.
    pub fn save(&self) -> [Vec<u8>; 2] {
        [&self.newer, &self.older].map(|all| pack(all.iter().map(|(id, is_kept)| (*id, *is_kept))))
    }

    pub fn restore(&mut self, newer: &[u8], older: &[u8]) {
        self.newer = unpack(newer).collect();
        self.older = unpack(older).collect();
    }
}

pub(super) fn pack(decisions: impl Iterator<Item = (u128, bool)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (id, is_kept) in decisions {
        bytes.extend(id.to_be_bytes());
        bytes.push(is_kept.into());
    }
    bytes
}

pub(super) fn unpack(bytes: &[u8]) -> impl Iterator<Item = (u128, bool)> {
    let entries = bytes.as_chunks::<ENTRY_BYTES>().0.iter();
    entries.map(|[id @ .., is_kept]| (u128::from_be_bytes(*id), *is_kept == 1))
}
