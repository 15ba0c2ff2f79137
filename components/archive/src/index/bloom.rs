//! A set that may answer yes wrongly, and never no. Its bits are stored, so they never change.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// With the next, about one answer in 120 is wrong.
const BITS_PER_MEMBER: usize = 10;
const PROBES: u64 = 7;
/// A very small filter errs far more often.
const LEAST_WORDS: usize = 2;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bloom(Vec<[u8; 8]>);

pub(super) fn hash(member: &[u8]) -> u64 {
    XxHash64::oneshot(0, member)
}

impl Bloom {
    /// The set of the members that have these `hashes`, which are all different.
    pub fn of(hashes: &[u64]) -> Self {
        if hashes.is_empty() {
            return Self::default();
        }
        let words = (hashes.len() * BITS_PER_MEMBER)
            .div_ceil(64)
            .max(LEAST_WORDS);
        let mut bloom = Self(vec![[0; 8]; words]);
        let bytes = bloom.0.as_flattened_mut();
        for bit in hashes.iter().flat_map(|hash| bits_of(*hash, 64 * words)) {
            bytes[bit / 8] |= 1 << (bit % 8);
        }
        bloom
    }

    pub fn may_have(&self, member: &[u8]) -> bool {
        let bytes = self.0.as_flattened();
        let is_set = |bit: usize| bytes[bit / 8] & 1 << (bit % 8) != 0;
        !bytes.is_empty() && bits_of(hash(member), 8 * bytes.len()).all(is_set)
    }
}

fn bits_of(hash: u64, bits: usize) -> impl Iterator<Item = usize> {
    let step = hash.rotate_left(32);
    let scaled = move |probe: u64| (u128::from(probe) * bits as u128) >> 64;
    (0..PROBES).map(move |number| scaled(hash.wrapping_add(number.wrapping_mul(step))) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_every_member_and_few_others() {
        let member = |number: u32| number.to_be_bytes();
        let bloom = Bloom::of(&Vec::from_iter(
            (0..5000).map(|number| hash(&member(number))),
        ));
        assert!((0..5000).all(|number| bloom.may_have(&member(number))));
        let wrong = (5000..105_000).filter(|number| bloom.may_have(&member(*number)));
        assert!((600..1100).contains(&wrong.count()));
        assert!(!Bloom::of(&[]).may_have(b""));
    }
}
