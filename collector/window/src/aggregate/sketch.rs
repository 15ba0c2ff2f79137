//! Percentiles in bounded memory.
//!
//! A bucket holds the doubles that share their leading bits. At first that is all their bits, so
//! results are exact. When there are too many buckets, neighbours merge by dropping one more bit.
//! The bits dropped in the end are the fewest that make the whole set fit, so the order in which
//! values came makes no difference.

use serde::{Deserialize, Serialize};

const MAX_BUCKETS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sketch {
    dropped_bits: u32,
    /// Keys in rising order, with counts. Zero has the key 0; any other key is the sign times 1 +
    /// the leading bits.
    buckets: Vec<(i64, u64)>,
}

impl Sketch {
    /// `value` is finite.
    pub fn add(&mut self, value: f64) {
        let leading = value
            .abs()
            .to_bits()
            .unbounded_shr(self.dropped_bits)
            .cast_signed();
        let key = (i64::from(value > 0.0) - i64::from(value < 0.0)) * (1 + leading);
        match self.buckets.binary_search_by_key(&key, |(key, _)| *key) {
            Ok(index) => self.buckets[index].1 += 1,
            Err(index) => {
                self.buckets.insert(index, (key, 1));
                while self.buckets.len() > MAX_BUCKETS {
                    self.coarsen();
                }
            }
        }
    }

    fn coarsen(&mut self) {
        self.dropped_bits += 1;
        self.buckets
            .iter_mut()
            .for_each(|(key, _)| *key = key.signum() * (1 + ((key.abs() - 1) >> 1)));
        self.buckets.dedup_by(|later, earlier| {
            let same = later.0 == earlier.0;
            earlier.1 += if same { later.1 } else { 0 };
            same
        });
    }

    /// The middle of the bucket that holds the value of nearest rank.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let total: u64 = self.buckets.iter().map(|(_, count)| count).sum();
        // A percent such as 99.9 is not exact in binary, which must not push a whole rank up to the
        // next.
        let rank = (percent * total as f64 / 100.0 * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64;
        let mut seen = 0;
        let (key, _) = self.buckets.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        })?;
        let Some(leading) = key.unsigned_abs().checked_sub(1) else {
            return Some(0.0);
        };
        let bits = (leading << 1 | 1).unbounded_shl(self.dropped_bits) >> 1;
        Some(f64::from_bits(bits).copysign(*key as f64))
    }
}
