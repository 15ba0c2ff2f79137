//! The exporter, as the runtime sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use async_trait::async_trait;
use freshet_model::{Data, Origin, Signal};
use freshet_runtime::{ExportError, Exporter, Request, Usage};
use freshet_table::Table;

use crate::config::Config;
use crate::encode::encode;
use crate::plan::Plan;
use crate::prepare::{Done, Preparation};
use crate::request::Inserts;
use crate::server::Server;

pub(crate) struct ClickHouse {
    config: Config,
    /// Outlives a failed preparation, so that the next one tries the next host.
    server: tokio::sync::OnceCell<Arc<Server>>,
    done: tokio::sync::Mutex<Done>,
    plans: OnceLock<BTreeMap<Table, Arc<Plan>>>,
    used: Mutex<BTreeSet<Table>>,
}

impl ClickHouse {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            server: Default::default(),
            done: Default::default(),
            plans: OnceLock::new(),
            used: Mutex::default(),
        }
    }
}

#[async_trait]
impl Exporter for ClickHouse {
    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let server = self.server.get_or_try_init(|| async { Server::new(&self.config).map(Arc::new) }).await;
        let server = server.map_err(ExportError::Fatal)?;
        let plans =
            Preparation { config: &self.config, server }.run(usage, &mut *self.done.lock().await).await?;
        self.plans.get_or_init(|| plans);
        Ok(())
    }

    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let (Some(server), Some(plans)) = (self.server.get(), self.plans.get()) else {
            return Err(ExportError::Retryable("the tables have not been read yet".to_owned()));
        };
        let (inserts, report) = encode(plans, self.config.on_expired, data, origin)?;
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        used.extend(inserts.iter().map(|insert| insert.plan.table));
        Ok(Box::new(Inserts::new(server.clone(), inserts, report, origin.is_some())))
    }

    fn destination(&self, signal: Signal) -> Option<String> {
        let plans = self.plans.get()?.values().filter(|plan| plan.table.signal() == signal);
        Some(plans.map(|plan| plan.identity.as_str()).collect())
    }

    fn was_empty(&self, signal: Signal) -> bool {
        let plans = self.plans.get().into_iter().flat_map(BTreeMap::values);
        plans.filter(|plan| plan.table.signal() == signal).all(|plan| plan.was_empty)
    }

    fn summary(&self) -> Vec<String> {
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        let query =
            |table: &Table| table.sample_query(&self.config.qualified(&self.config.table_names[table]));
        used.first().map(|table| format!("Try in ClickHouse: {}", query(table))).into_iter().collect()
    }
}
