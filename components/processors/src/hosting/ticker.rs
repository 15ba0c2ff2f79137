//! Telling a handler that time passes.

use std::time::Duration;

use tokio::time::Instant;

/// Ticks that begin with the first live batch. A replay has none, so its output depends on its data
/// alone.
pub(crate) struct Ticker {
    interval: Duration,
    pub next: Option<Instant>,
}

impl Ticker {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            next: None,
        }
    }

    pub fn start(&mut self) {
        self.next
            .get_or_insert_with(|| Instant::now() + self.interval);
    }

    /// A tick that was held up counts as one interval: while the pipeline was blocked, no point
    /// could come.
    pub fn tick(&mut self) -> freshet_window::Flush {
        self.next = Some(Instant::now() + self.interval);
        freshet_window::Flush::Tick(self.interval)
    }
}
