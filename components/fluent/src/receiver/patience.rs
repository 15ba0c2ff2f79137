//! How long a client may hold up a stop.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// For reading, and as much again for writing.
const IN_ALL: Duration = Duration::from_millis(500);

/// The waiting that is left for one direction of a connection once the collector stops.
///
/// Only time spent waiting for the client counts, so a slow pipeline costs it neither its last
/// messages nor its acks.
pub(super) struct Patience {
    stop: CancellationToken,
    left: Duration,
    longest_pause: Duration,
}

impl Patience {
    pub fn new(stop: CancellationToken) -> Self {
        Self::with_longest_pause(stop, IN_ALL)
    }

    /// One that also gives up on any single wait of this length.
    pub fn with_longest_pause(stop: CancellationToken, longest_pause: Duration) -> Self {
        Self {
            stop,
            left: IN_ALL,
            longest_pause,
        }
    }

    /// `None` if the collector stops and the client has taken too long.
    pub async fn wait_for<T>(&mut self, client: impl Future<Output = T>) -> Option<T> {
        let mut waiting_since = None;
        let running_out = async {
            self.stop.cancelled().await;
            waiting_since = Some(Instant::now());
            sleep(self.left.min(self.longest_pause)).await;
        };
        let done = tokio::select! {
            biased;
            done = client => Some(done),
            () = running_out => None,
        };
        if let Some(since) = waiting_since {
            self.left = self.left.saturating_sub(since.elapsed());
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn a_client_that_trickles_uses_it_up_and_what_is_ready_is_still_taken() {
        let stop = CancellationToken::new();
        let mut patience = Patience::new(stop.clone());
        assert!(
            patience
                .wait_for(sleep(Duration::from_millis(1)))
                .await
                .is_some()
        );
        assert_eq!(patience.left, IN_ALL);

        stop.cancel();
        let mut pauses = 0;
        while !patience.left.is_zero() && patience.wait_for(sleep(IN_ALL / 5)).await.is_some() {
            pauses += 1;
        }
        assert!(pauses <= 5);
        assert_eq!(patience.wait_for(pending::<()>()).await, None);
        assert_eq!(patience.wait_for(ready(7)).await, Some(7));
    }
}
