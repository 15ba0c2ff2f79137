//! The queue in front of an exporter, and the senders that empty it.

mod attempts;
mod delivery;
mod monitoring;
mod persistent;
mod policy;
mod retry;
mod senders;
mod settling;
mod shared;
mod sifting;
mod stage;
mod summary;
mod tally;

pub(crate) use self::monitoring::watch_for_hold_ups;
pub(crate) use self::persistent::open_persistent_queues;
pub(crate) use self::policy::PolicySettings;
pub(crate) use self::senders::{Senders, channel};
pub(crate) use self::shared::Shared;
use self::stage::Queued;
pub(crate) use self::stage::{ExportQueue, ExportStage};
