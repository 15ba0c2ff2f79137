//! Waits that grow with each failure in a row.

use std::time::Duration;

/// How long to wait between tries.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    /// The wait after one failure.
    pub first: Duration,
    /// No wait grows past this, apart from its jitter.
    pub longest: Duration,
    /// What each wait is multiplied by.
    pub multiplier: f64,
    /// The share of a wait, from 0 to 1, by which chance may shorten or lengthen it.
    pub jitter: f64,
}

impl Backoff {
    /// Waits that double from `first` to `longest`, without jitter.
    pub const fn doubling(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            multiplier: 2.0,
            jitter: 0.0,
        }
    }

    /// The wait after `failures` failures in a row.
    pub fn after(&self, failures: u32) -> Duration {
        let growth = self.multiplier.powf(f64::from(failures.saturating_sub(1)));
        let seconds = (self.first.as_secs_f64() * growth).min(self.longest.as_secs_f64());
        let chance = 1.0 + self.jitter * (2.0 * fastrand::f64() - 1.0);
        Duration::try_from_secs_f64(seconds * chance).unwrap_or(Duration::MAX)
    }
}
