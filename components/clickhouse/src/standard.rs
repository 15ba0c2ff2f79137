//! The plans of the standard tables, which are made again when a table changes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use freshet_runtime::ExportError;
use freshet_table::Table;

use crate::catalog::{self, FoundColumn, FoundTable};
use crate::config::Config;
use crate::plan::StandardPlan;
use crate::server::Hosts;

pub(crate) struct StandardTables {
    config: Arc<Config>,
    pub server: Arc<Hosts>,
    plans: Mutex<BTreeMap<Table, Arc<StandardPlan>>>,
}

impl StandardTables {
    pub fn new(
        config: Arc<Config>,
        server: Arc<Hosts>,
        plans: BTreeMap<Table, Arc<StandardPlan>>,
    ) -> Self {
        Self {
            config,
            server,
            plans: Mutex::new(plans),
        }
    }

    pub fn plans(&self) -> BTreeMap<Table, Arc<StandardPlan>> {
        self.plans
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Reads a table again, for later batches. Returns a plan for rows already encoded by `old`, if
    /// they need one.
    pub async fn refresh(
        &self,
        old: &StandardPlan,
    ) -> Result<Option<Arc<StandardPlan>>, ExportError> {
        let Self { config, server, .. } = self;
        let found = find(config, server, &[&config.table_names[&old.table]])
            .await?
            .pop();
        let Some(found) = found else { return Ok(None) };
        let columns = columns(config, server, old.table).await?;
        let mut new = plan(config, old.table, &found, &columns)?;
        // A run has one destination. If the table is a new one, the next run finds that out.
        new.identity = old.identity.clone();
        new.was_empty = old.was_empty;
        let new = Arc::new(new);
        self.plans
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(old.table, new.clone());
        Ok(Some(new).filter(|new| new.statement != old.statement))
    }
}

/// Those of `names` that the configured database has.
pub(crate) async fn find(
    config: &Config,
    server: &Hosts,
    names: &[&str],
) -> Result<Vec<FoundTable>, ExportError> {
    let found = catalog::tables(server, &config.database, names).await;
    found.map_err(|failure| failure.during(&format!("look for the tables of {}", config.database)))
}

/// The columns that can be inserted into.
pub(crate) async fn columns(
    config: &Config,
    server: &Hosts,
    table: Table,
) -> Result<Vec<FoundColumn>, ExportError> {
    let name = &config.table_names[&table];
    let found = catalog::columns(server, &config.database, name).await;
    let found = found.map_err(|failure| {
        failure.during(&format!("read the columns of {}", config.qualified(name)))
    })?;
    Ok(found
        .into_iter()
        .filter(|column| column.is_computed == 0)
        .collect())
}

pub(crate) fn plan(
    config: &Config,
    table: Table,
    found: &FoundTable,
    columns: &[FoundColumn],
) -> Result<StandardPlan, ExportError> {
    let name = config.qualified(&found.name);
    let plan = StandardPlan::new(
        table,
        name.clone(),
        columns,
        &found.engine_full,
        config.codec,
    );
    let mut plan =
        plan.map_err(|why| ExportError::Fatal(format!("cannot write to {name}: {why}")))?;
    plan.found = found.clone();
    plan.identity = found.identity(&name);
    Ok(plan)
}
