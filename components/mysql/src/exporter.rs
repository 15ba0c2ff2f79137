//! The exporter, as the runtime sees it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, Request, Usage};
use freshet_table::{OwnTableSettings, OwnTables, Refusal, Table};

use crate::config::{Config, OnDuplicate};
use crate::pool::lock;
use crate::server::Server;
use crate::standard::{self, Inserts, NO_DATABASE, Plan, Plans};

/// Everything is stored by then, so a server that has stopped answering is not waited for.
const LONGEST_CLOSE: Duration = Duration::from_secs(2);

pub(crate) struct MySql {
    server: Arc<Server>,
    own: OwnTables<Server>,
    plans: OnceLock<Plans>,
    used: Mutex<BTreeSet<Table>>,
}

impl MySql {
    pub fn new(config: Config, settings: OwnTableSettings) -> Self {
        let server = Arc::new(Server::new(config));
        let own = OwnTables::new(server.clone(), settings);
        Self { server, own, plans: OnceLock::new(), used: Mutex::default() }
    }

    /// It connects even if there are none, so that wrong credentials are found at the start.
    async fn prepare_standard_tables(&self, usage: &Usage) -> Result<Plans, Refusal> {
        let signals =
            Vec::from_iter(usage.signals.iter().copied().filter(|signal| !self.own.handles(*signal)));
        let mut lease = self.server.lease().await?;
        let plans = standard::prepare(&self.server, &mut lease.connection, &signals, usage).await?;
        lease.give_back();
        Ok(plans)
    }

    fn plans_of(&self, signal: Signal) -> Option<impl Iterator<Item = &Arc<Plan>>> {
        Some(
            self.plans.get()?.iter().filter(move |(table, _)| table.signal() == signal).map(|(_, plan)| plan),
        )
    }
}

#[async_trait]
impl Exporter for MySql {
    fn check(&self, signal: Signal) -> Result<(), String> {
        if !self.own.handles(signal) && self.server.own_database().is_none() {
            return Err(NO_DATABASE.to_owned());
        }
        self.own.check(signal)
    }

    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        if self.server.config.on_duplicate == Some(OnDuplicate::Update)
            && let Some(replay) = usage.replays.iter().find(|replay| replay.deletes_source)
        {
            return Err(ExportError::Fatal(format!(
                "with on_duplicate: update, rows overwrite each other, so {} must keep its archive; turn off \
                 delete_on_read, or remove on_duplicate",
                replay.receiver
            )));
        }
        let plans = self.prepare_standard_tables(usage).await;
        let plans = plans.map_err(|refusal| self.server.placed(refusal))?;
        self.plans.get_or_init(|| plans);
        self.own.prepare(usage).await
    }

    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        if self.own.handles(data.signal()) {
            return self.own.encode(data, origin);
        }
        let unread = || ExportError::Retryable("the tables have not been read yet".to_owned());
        let inserts =
            Inserts::encode(self.server.clone(), self.plans.get().ok_or_else(unread)?, data, origin)?;
        lock(&self.used).extend(inserts.tables());
        Ok(Box::new(inserts))
    }

    fn destination(&self, signal: Signal) -> Option<String> {
        if self.own.handles(signal) {
            return Some(format!("mysql {} {}", self.server.config.dsn.address, self.own.destination()));
        }
        Some(self.plans_of(signal)?.map(|plan| self.server.identity(&plan.target.place)).collect())
    }

    fn was_empty(&self, signal: Signal) -> bool {
        !self.own.handles(signal)
            && self.plans_of(signal).is_some_and(|mut plans| plans.all(|plan| plan.was_empty))
    }

    async fn shutdown(&self) {
        let _ = tokio::time::timeout(LONGEST_CLOSE, self.server.close()).await;
    }

    fn summary(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let count @ 1.. = self.server.duplicates.load(Ordering::Relaxed) {
            lines.push(format!("Rows that MySQL ignored for a duplicate key: {count}"));
        }
        if let (Some(table), Some(plans)) = (lock(&self.used).first(), self.plans.get()) {
            lines.push(format!("Try in MySQL: {}", table.sample_query(&plans[table].target.place.name)));
        }
        lines
    }
}
