//! The exporter, as the runtime sees it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::InvalidValue;
use freshet_model::Signal;
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, Target, TargetUrl, Usage};
use freshet_table::{OwnTableSettings, Tables, with_prefixed_tables};

use crate::config::{Config, OnDuplicate};
use crate::server::MySql;
use crate::standard::NO_DATABASE;

pub(crate) struct MySqlExporter {
    pub config: Arc<Config>,
    pub own: OwnTableSettings,
}

#[async_trait]
impl Exporter for MySqlExporter {
    type Sink = Tables<MySql>;

    async fn open(&self, usage: &Usage) -> Result<Self::Sink, ExportError> {
        if self.config.on_duplicate == Some(OnDuplicate::Update)
            && let Some(replay) = usage.replays.iter().find(|replay| replay.deletes_source)
        {
            return Err(ExportError::Fatal(format!(
                "with on_duplicate: update, rows overwrite each other, so {} must keep its \
                 archive; turn off delete_on_read, or remove on_duplicate",
                replay.receiver
            )));
        }
        Tables::open(
            MySql::new(self.config.clone(), usage.counters.clone()),
            &self.own,
            usage,
        )
        .await
    }

    fn defaults(&self) -> ExporterDefaults {
        self.own
            .defaults(ExporterDefaults::with_timeout(Duration::from_secs(60)))
    }

    fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        if !self.own.handles(signal) && self.config.dsn.database.is_empty() {
            return Err(NO_DATABASE.into());
        }
        self.own.check(signal)
    }
}

pub(crate) fn read_url(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["mysql", "mariadb"])? else {
        return Ok(None);
    };
    if address.path.is_empty() {
        return Err("name a database, as in mysql://USER:PASSWORD@HOST:3306/DATABASE".into());
    }
    let endpoint = format!(
        "mysql://{}{}{}",
        address.host_and_port(3306),
        address.path,
        address.query
    );
    let target = address.target("endpoint", &endpoint, address.path)?;
    Ok(Some(with_prefixed_tables(target, url.table_prefix)))
}
