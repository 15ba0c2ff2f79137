//! The exporter, as the runtime sees it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, Request, Usage};
use freshet_table::{OwnTableSettings, OwnTables, Refusal, Table};

use crate::config::Config;
use crate::encode::encode;
use crate::own::UserTables;
use crate::plan::Plan;
use crate::prepare::{Done, Preparation};
use crate::request::Inserts;
use crate::server::Server;
use crate::standard::StandardTables;

pub(crate) struct ClickHouse {
    config: Arc<Config>,
    /// Outlives a failed preparation, so that the next one tries the next host.
    server: tokio::sync::OnceCell<Arc<Server>>,
    done: tokio::sync::Mutex<Done>,
    standard: OnceLock<Arc<StandardTables>>,
    used: Mutex<BTreeSet<Table>>,
    user_tables: Arc<UserTables>,
    own: OwnTables<UserTables>,
}

impl ClickHouse {
    pub fn new(config: Config, own_settings: OwnTableSettings) -> Self {
        let config = Arc::new(config);
        let user_tables = Arc::new(UserTables::new(config.clone()));
        Self {
            config,
            server: Default::default(),
            done: Default::default(),
            standard: OnceLock::new(),
            used: Mutex::default(),
            own: OwnTables::new(user_tables.clone(), own_settings),
            user_tables,
        }
    }

    /// Those of the standard tables of `signal`, once they have been read.
    fn plans(&self, signal: Signal) -> Option<impl Iterator<Item = Arc<Plan>>> {
        Some(self.standard.get()?.plans().into_values().filter(move |plan| plan.table.signal() == signal))
    }
}

#[async_trait]
impl Exporter for ClickHouse {
    fn check(&self, signal: Signal) -> Result<(), String> {
        self.own.check(signal)
    }

    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let server = self.server.get_or_try_init(|| async { Server::new(&self.config).map(Arc::new) }).await;
        let server = server.map_err(Refusal::of_client)?;
        self.user_tables.prepare(server, usage.replays.clone());
        self.own.prepare(usage).await?;

        let mut usage = usage.clone();
        usage.signals.retain(|signal| !self.own.handles(*signal));
        if usage.signals.is_empty() {
            // No table may be known yet, and a wrong password should still stop the start.
            server.select::<u8>("SELECT 1").await.map_err(|failure| failure.during("connect"))?;
            return Ok(());
        }
        let plans =
            Preparation { config: &self.config, server }.run(&usage, &mut *self.done.lock().await).await?;
        self.standard
            .get_or_init(|| Arc::new(StandardTables::new(self.config.clone(), server.clone(), plans)));
        Ok(())
    }

    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        if self.own.handles(data.signal()) {
            return self.own.encode(data, origin);
        }
        let Some(tables) = self.standard.get() else {
            return Err(ExportError::Retryable("the tables have not been read yet".to_owned()));
        };
        let encoded = encode(&tables.plans(), self.config.on_expired, data, origin)?;
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        used.extend(encoded.inserts.iter().map(|insert| insert.plan.table));
        Ok(Box::new(Inserts::new(tables.clone(), encoded, data.records(), origin.is_some())))
    }

    fn destination(&self, signal: Signal) -> Option<String> {
        if self.own.handles(signal) {
            // A name that depends on the data has no table's id to tell one server from another.
            let Config { urls, database, .. } = &*self.config;
            return Some(format!("clickhouse {} {database} {}", urls.join(","), self.own.destination()));
        }
        Some(self.plans(signal)?.map(|plan| plan.identity.clone()).collect())
    }

    fn was_empty(&self, signal: Signal) -> bool {
        !self.own.handles(signal) && self.plans(signal).into_iter().flatten().all(|plan| plan.was_empty)
    }

    fn summary(&self) -> Vec<String> {
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let query =
            |table: &Table| table.sample_query(&self.config.qualified(&self.config.table_names[table]));
        used.first().map(|table| format!("Try in ClickHouse: {}", query(table))).into_iter().collect()
    }
}
