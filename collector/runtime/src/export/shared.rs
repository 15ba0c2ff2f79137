//! What the stages of one collector share.

use crate::CpuPool;
use crate::dead_letter::DeadLetters;
use freshet_model::Budget;
use tokio_util::sync::CancellationToken;

/// What the stages of one collector share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub budget: Budget,
    pub cpu: CpuPool,
    /// The collector is stopping: what its source can send again gets one more try.
    pub stop: CancellationToken,
    /// The time for draining is over: what is left fails.
    pub abandon: CancellationToken,
    pub status: crate::Status,
    pub handover: crate::ReloadHandover,
    /// Those of the state directory, for live data that has no others.
    pub dead_letters: Option<DeadLetters>,
}
