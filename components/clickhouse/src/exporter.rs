//! The exporter, as the runtime sees it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::InvalidValue;
use freshet_model::Signal;
use freshet_runtime::{ExportError, Exporter, ExporterDefaults, Target, TargetUrl, Usage};
use freshet_table::{OwnTableSettings, Tables, client_error, with_prefixed_tables};
use tokio::sync::{Mutex, OnceCell};

use crate::config::Config;
use crate::database::ClickHouse;
use crate::prepare::Done;
use crate::server::Hosts;

pub(crate) struct ClickHouseExporter {
    config: Arc<Config>,
    own: OwnTableSettings,
    /// These two outlive an opening that fails, so that the next tries the next host and goes on
    /// where this one stopped.
    server: OnceCell<Arc<Hosts>>,
    done: Arc<Mutex<Done>>,
}

impl ClickHouseExporter {
    pub fn new(config: Config, own: OwnTableSettings) -> Self {
        Self {
            config: Arc::new(config),
            own,
            server: OnceCell::new(),
            done: Arc::default(),
        }
    }
}

#[async_trait]
impl Exporter for ClickHouseExporter {
    type Sink = Tables<ClickHouse>;

    async fn open(&self, usage: &Usage) -> Result<Self::Sink, ExportError> {
        let server = self
            .server
            .get_or_try_init(|| async { Hosts::new(&self.config).map(Arc::new) });
        let server = server.await.map_err(client_error)?;
        let database = ClickHouse::new(&self.config, server, self.done.clone(), usage);
        Tables::open(database, &self.own, usage).await
    }

    fn defaults(&self) -> ExporterDefaults {
        self.own
            .defaults(ExporterDefaults::with_timeout(Duration::from_secs(60)))
    }

    fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        self.own.check(signal)
    }
}

pub(crate) fn read_url(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["clickhouse", "clickhouses", "tcp"])? else {
        return Ok(None);
    };
    // Both spellings are one database, and so must share their progress.
    let path = if address.path == "/default" {
        ""
    } else {
        address.path
    };
    let base = match (address.scheme.as_str(), address.port()) {
        ("tcp", _) => format!("tcp://{}", address.host),
        // The exporter knows the HTTP ports that go with the native ones.
        ("clickhouse", Some(9000)) | (_, Some(9440)) => format!("clickhouse://{}", address.host),
        _ => {
            let host = address.host_and_port(if address.is_secure() { 8443 } else { 8123 });
            format!("{}://{host}", address.web_scheme())
        }
    };
    let target = address.target("endpoint", &format!("{base}{path}{}", address.query), path)?;
    Ok(Some(with_prefixed_tables(target, url.table_prefix)))
}
