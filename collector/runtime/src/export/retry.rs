//! `retry_on_failure`: how long to wait between tries, and when to give up.

use std::time::Duration;

use freshet_config::GoDuration;
use serde::Deserialize;

use crate::Backoff;

const DEFAULT_MAX_ELAPSED: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retry {
    enabled: bool,
    pub initial_interval: GoDuration,
    pub multiplier: f64,
    pub randomization_factor: f64,
    pub max_interval: GoDuration,
    max_elapsed_time: Option<GoDuration>,
}

impl Default for Retry {
    fn default() -> Self {
        let seconds = |seconds| GoDuration(Duration::from_secs(seconds));
        Self {
            enabled: true,
            initial_interval: seconds(5),
            multiplier: 1.5,
            randomization_factor: 0.5,
            max_interval: seconds(30),
            max_elapsed_time: None,
        }
    }
}

impl Retry {
    /// How long to wait after `failures` failures in a row that began `elapsed` ago, or `None` to
    /// give up.
    ///
    /// If `endless`, only a limit that the user has set ends the tries.
    pub fn wait(&self, failures: u32, elapsed: Duration, endless: bool) -> Option<Duration> {
        let backoff = Backoff {
            first: self.initial_interval.0,
            longest: self.max_interval.0,
            multiplier: self.multiplier,
            jitter: self.randomization_factor,
        };
        let wait = backoff.after(failures);
        (self.enabled
            && self
                .limit(endless)
                .is_none_or(|limit| elapsed.saturating_add(wait) <= limit))
        .then_some(wait)
    }

    /// For how long after a first failure there are tries, unless that is for ever.
    pub fn limit(&self, endless: bool) -> Option<Duration> {
        let limit = self
            .max_elapsed_time
            .map(|limit| limit.0)
            .or((!endless).then_some(DEFAULT_MAX_ELAPSED));
        limit.filter(|limit| !limit.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_the_cap_and_end_before_the_elapsed_limit() {
        let retry = Retry {
            randomization_factor: 0.0,
            ..Retry::default()
        };
        let wait = |failures, elapsed| {
            retry
                .wait(failures, Duration::from_secs(elapsed), false)
                .map(|wait| wait.as_millis())
        };
        assert_eq!(
            [wait(1, 0), wait(2, 5), wait(5000, 100)],
            [Some(5000), Some(7500), Some(30_000)]
        );
        assert_eq!(wait(9, 271), None);
    }

    #[test]
    fn a_zero_elapsed_limit_retries_for_ever_and_disabled_never() {
        let endless = Retry {
            max_elapsed_time: Some(GoDuration(Duration::ZERO)),
            ..Retry::default()
        };
        assert!(endless.wait(1, Duration::MAX, false).is_some());
        assert!(Retry::default().wait(1, Duration::MAX, true).is_some());
        assert_eq!(
            Retry {
                enabled: false,
                ..Retry::default()
            }
            .wait(1, Duration::ZERO, true),
            None
        );
    }
}
