//! What a receiver supplies, and what it is given.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::ComponentId;
use freshet_model::Budget;
use tokio_util::sync::CancellationToken;

use crate::dead_letter::DeadLetters;
use crate::{Authenticator, CpuPool, Outlet, Replay, Section, Status, Storage};

/// A source of data. One instance serves every pipeline that names it.
#[async_trait]
pub trait Receiver: Send {
    /// The storage extension that its `storage` key names.
    fn storage(&self) -> Option<&ComponentId> {
        None
    }

    /// Whether it reads an archive. Every other receiver is live, and brings the state directory into use.
    fn is_replay(&self) -> bool {
        false
    }

    /// Whether a restart would lose data if it had no [`Context::storage`].
    fn needs_storage(&self) -> bool {
        false
    }

    /// The extensions that its `auth` keys name.
    fn authenticators(&self) -> Vec<&ComponentId> {
        Vec::new()
    }

    /// Checks whether its settings suit the pipelines that it feeds. Touches nothing outside the process.
    fn check(&self, _outlet: &Outlet) -> Result<(), String> {
        Ok(())
    }

    /// Connects or binds, and sends nothing yet. A receiver of archived data describes its replay.
    async fn start(&mut self, context: &Context) -> Result<Option<Replay>, String>;

    /// Sends data until there is no more or [`Context::stop`] is cancelled. Returns its part of the summary.
    async fn run(self: Box<Self>, context: Context) -> Section;
}

/// A receiver's share of the collector.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The receiver's id.
    pub id: ComponentId,
    /// Where its data goes.
    pub outlet: Outlet,
    /// The memory that its data must be reserved from.
    pub budget: Budget,
    /// Where to decode.
    pub cpu: CpuPool,
    /// The storage that [`Receiver::storage`] asked for. A live receiver that names none gets the state directory's.
    pub storage: Option<Arc<dyn Storage>>,
    /// The user wants stored progress forgotten, and everything read again.
    pub restart: bool,
    /// Someone follows the progress, so a replay should find out how much there is to do.
    pub measure_replays: bool,
    /// Cancelled when the collector is asked to stop. Receipts still settle after that.
    pub stop: CancellationToken,
    /// What passes from this collector to the next at a reload.
    pub succession: crate::Succession,
    /// Where it may keep statistics of its own.
    pub status: Status,
    pub(crate) authenticators: Arc<BTreeMap<ComponentId, Arc<dyn Authenticator>>>,
    pub(crate) dead_letters: Option<DeadLetters>,
}

impl Context {
    /// One of those that [`Receiver::authenticators`] asked for.
    pub fn authenticator(&self, id: &ComponentId) -> Result<Arc<dyn Authenticator>, String> {
        self.authenticators.get(id).cloned().ok_or_else(|| format!("{id} is not an authenticator"))
    }
}
