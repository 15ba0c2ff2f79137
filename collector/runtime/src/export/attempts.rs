//! Timeouts, and the waits between tries.

use freshet_config::{ComponentId, GoDuration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Policy;
use crate::ExportError;

/// Applies the exporter's `timeout` to one round trip.
pub(super) async fn timed<T>(
    policy: &Policy,
    attempt: impl Future<Output = Result<T, ExportError>>,
) -> Result<T, ExportError> {
    let timed_out =
        |_| ExportError::Retryable(format!("no answer within the timeout of {}", GoDuration(policy.timeout)));
    tokio::time::timeout(policy.timeout, attempt).await.map_err(timed_out)?
}

/// The failures in a row of one batch.
pub(super) struct Attempts<'a> {
    exporter: &'a ComponentId,
    policy: &'a Policy,
    stop: &'a CancellationToken,
    failures: u32,
    since: Instant,
}

impl<'a> Attempts<'a> {
    pub fn new(exporter: &'a ComponentId, policy: &'a Policy, stop: &'a CancellationToken) -> Self {
        Self { exporter, policy, stop, failures: 0, since: Instant::now() }
    }

    /// Starts counting anew, after a step has succeeded.
    pub fn reset(&mut self) {
        (self.failures, self.since) = (0, Instant::now());
    }

    /// Waits until the next try is due, or gives the reason why there will be none.
    pub async fn wait_after(&mut self, error: ExportError, last_try: bool) -> Result<(), String> {
        if !matches!(error, ExportError::Retryable(_)) || last_try || self.stop.is_cancelled() {
            return Err(error.to_string());
        }
        self.failures += 1;
        let Some(wait) = self.policy.retry.wait(self.failures, self.since.elapsed()) else {
            return Err(format!("{error} (retry_on_failure allows no more tries, after {})", self.failures));
        };
        tracing::warn!(exporter = %self.exporter, "{error}; trying again in {wait:.1?}");
        // A stop cuts the wait short, for one last try.
        self.stop.run_until_cancelled(tokio::time::sleep(wait)).await;
        Ok(())
    }
}
