//! How rows are divided into windows.

use std::time::Duration;

/// How rows are divided into windows, and how long groups are kept.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Windowing {
    pub(super) period: Duration,
    /// `None` for windows that are not aligned.
    pub(super) lateness: Option<Duration>,
    /// A window closes once ticks add up to this much since its last row. By default the period
    /// plus the lateness.
    pub close_idle_after: Duration,
    /// A group is forgotten when it has been silent for this much longer than a window stays open.
    /// An hour by default.
    pub expire_after: Duration,
    /// Rows of further groups are passed over. A million by default.
    pub max_groups: usize,
}

impl Windowing {
    /// Each group's windows follow on from its first row, or from that row's second if `period` is
    /// whole seconds. A row closes the window before its own. Each batch is taken in order of time.
    pub fn unaligned(period: Duration) -> Self {
        let expire_after = Duration::from_secs(3600);
        Self {
            period,
            lateness: None,
            close_idle_after: period,
            expire_after,
            max_groups: 1_000_000,
        }
    }

    /// Windows begin at multiples of `period` since 1970, and a row that is `lateness` past the end
    /// of one closes it. Rows are taken as they come, so how they are cut into batches makes no
    /// difference.
    pub fn aligned(period: Duration, lateness: Duration) -> Self {
        Self {
            lateness: Some(lateness),
            close_idle_after: period.saturating_add(lateness),
            ..Self::unaligned(period)
        }
    }

    /// How long after its start a window closes.
    pub(super) fn span(&self) -> Duration {
        self.period
            .saturating_add(self.lateness.unwrap_or_default())
    }
}
