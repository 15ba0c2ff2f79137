//! A histogram among a collector's own metrics.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The bounds that the Go collector has for numbers of records.
pub const RECORD_BOUNDS: &[f64] = &[
    10.0, 25.0, 50.0, 75.0, 100.0, 250.0, 500.0, 750.0, 1e3, 2e3, 3e3, 4e3, 5e3, 6e3, 7e3, 8e3,
    9e3, 1e4, 2e4, 3e4, 5e4, 1e5,
];
/// Its bounds for sizes: the powers of two from 128 bytes to 16 MiB.
pub const BYTE_BOUNDS: &[f64] = &{
    let mut bounds = [0.0; 18];
    let mut place = 0;
    while place < bounds.len() {
        bounds[place] = (128 << place) as f64;
        place += 1;
    }
    bounds
};
/// Go's begin at five seconds, where no processor ever is.
pub(crate) const SECOND_BOUNDS: &[f64] = &[1e-4, 1e-3, 0.01, 0.1, 1.0, 5.0, 10.0];

/// Counts values by their size. Clones share the counts.
#[derive(Debug, Clone, Default)]
pub struct Histogram(Arc<Mutex<Distribution>>);

/// What a [`Histogram`] has counted.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Distribution {
    /// Each bound, and how many values were no larger.
    pub buckets: Vec<(f64, u64)>,
    /// How many there were in all.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
}

impl Histogram {
    pub(crate) fn new(bounds: &[f64]) -> Self {
        let buckets = bounds.iter().map(|bound| (*bound, 0)).collect();
        Self(Arc::new(Mutex::new(Distribution {
            buckets,
            ..Distribution::default()
        })))
    }

    /// Counts one value.
    pub fn record(&self, value: f64) {
        let mut distribution = self.distribution();
        distribution.count += 1;
        distribution.sum += value;
        for (bound, count) in &mut distribution.buckets {
            *count += u64::from(value <= *bound);
        }
    }

    pub(crate) fn distribution(&self) -> MutexGuard<'_, Distribution> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
