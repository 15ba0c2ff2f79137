//! Keeping to a rate.

use std::time::Duration;

use tokio::time::Instant;

/// Spaces units so that the records sent never run ahead of the rate. Time spent idle earns no
/// burst.
pub(super) struct Pace {
    records_per_second: usize,
    paid_until: Instant,
}

impl Pace {
    pub fn new(records_per_second: usize) -> Self {
        Self {
            records_per_second,
            paid_until: Instant::now(),
        }
    }

    /// Waits for the turn of a unit of `records`.
    pub async fn wait(&mut self, records: usize) {
        let cost = Duration::from_secs_f64(records as f64 / self.records_per_second as f64);
        // A unit that was sealed at a higher rate cannot be cut. It goes after a second, and the
        // next waits out the rest.
        let advance = cost.min(Duration::from_secs(1));
        let turn = (self.paid_until + advance).max(Instant::now());
        self.paid_until = turn + (cost - advance);
        tokio::time::sleep_until(turn).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn units_wait_their_turn_and_a_pause_earns_no_burst() {
        let start = Instant::now();
        let mut pace = Pace::new(100);
        let mut turns = Vec::new();
        for (pause, records) in [(0, 100), (0, 50), (10, 100), (0, 100), (0, 500), (0, 100)] {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            pace.wait(records).await;
            turns.push(start.elapsed().as_millis() / 100);
        }
        assert_eq!(turns, [10, 15, 115, 125, 135, 185]);
    }
}
