//! What happens when a statement or a condition fails on an item.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use freshet_config::Settings;
use freshet_ottl::RunError;
use freshet_runtime::TransformError;
use serde::Deserialize;

const ALWAYS_LOGGED: u64 = 3;
const QUIET_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ErrorMode {
    #[default]
    #[serde(alias = "IGNORE", alias = "Ignore")]
    Ignore,
    #[serde(alias = "SILENT", alias = "Silent")]
    Silent,
    #[serde(alias = "PROPAGATE", alias = "Propagate")]
    Propagate,
}

/// A statement or a condition under its error mode.
pub(crate) struct Guarded<T> {
    code: T,
    mode: ErrorMode,
    /// Its config path and a colon. Its text is never logged, because it may hold a secret such as
    /// a salt.
    place: String,
    failures: Mutex<Failures>,
}

impl<T> Guarded<T> {
    pub fn new(code: T, mode: ErrorMode, settings: &Settings, key: &str) -> Self {
        Self {
            code,
            mode,
            place: settings.error(key, "").to_string(),
            failures: Mutex::default(),
        }
    }

    /// An error that is not propagated counts as false.
    #[inline]
    pub fn run(
        &self,
        run: impl FnOnce(&T) -> Result<bool, RunError>,
    ) -> Result<bool, TransformError> {
        run(&self.code).or_else(|error| self.handle(&error).map(|()| false))
    }

    /// The statement or condition itself, for a caller that looks at a failure before it is
    /// handled.
    pub fn code(&self) -> &T {
        &self.code
    }

    /// `error`, after the place in the config.
    pub fn describe(&self, error: &RunError) -> String {
        format!("{}{error}", self.place)
    }

    /// Logs `error` or passes it on, as the mode says.
    #[cold]
    pub fn handle(&self, error: &RunError) -> Result<(), TransformError> {
        match self.mode {
            ErrorMode::Propagate => return Err(TransformError::Rejected(self.describe(error))),
            ErrorMode::Ignore => {
                let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
                if failures.count(Instant::now()) {
                    tracing::warn!("{}{error} (ignored; {} so far)", self.place, failures.total);
                }
            }
            ErrorMode::Silent => {}
        }
        Ok(())
    }
}

#[derive(Default)]
struct Failures {
    total: u64,
    quiet_until: Option<Instant>,
}

impl Failures {
    /// Counts one more, and says whether to log it.
    fn count(&mut self, now: Instant) -> bool {
        self.total += 1;
        let due = self.total <= ALWAYS_LOGGED || self.quiet_until.is_none_or(|until| now >= until);
        if due {
            self.quiet_until = Some(now + QUIET_TIME);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_failures_are_logged_and_then_one_a_minute() {
        let start = Instant::now();
        let mut failures = Failures::default();
        let logged = (0..150).filter(|second| failures.count(start + Duration::from_secs(*second)));
        assert_eq!(Vec::from_iter(logged), [0, 1, 2, 62, 122]);
    }
}
