//! The exporter, as the runtime sees it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::InvalidValue;
use freshet_model::{Data, Signal};
use freshet_runtime::{Buffer, ExportError, Exporter, ExporterDefaults, Target, TargetUrl, Usage};
use freshet_table::{NamePattern, OwnTableSettings, Tables};

use crate::config::{Config, FieldOrder};
use crate::server::GridDb;
use crate::tabulate::{ContainerName, NO_CONTAINER};
use crate::{record, walk};

pub(crate) struct GridDbExporter {
    pub config: Arc<Config>,
    pub own: OwnTableSettings,
    pub buffer: Option<Buffer>,
}

#[async_trait]
impl Exporter for GridDbExporter {
    type Sink = Tables<GridDb>;

    async fn open(&self, usage: &Usage) -> Result<Self::Sink, ExportError> {
        let mut tables =
            Tables::open(GridDb::new(self.config.clone(), usage), &self.own, usage).await?;
        if let Some(name) = self.config.container.as_ref().and_then(NamePattern::fixed) {
            for signal in usage
                .signals
                .iter()
                .filter(|signal| **signal != Signal::Rows)
            {
                tables
                    .check_table(record::shape(name.clone(), *signal))
                    .await?;
            }
        }
        Ok(tables)
    }

    fn defaults(&self) -> ExporterDefaults {
        // The Web API gives a transaction 30 seconds.
        let mut defaults = ExporterDefaults::with_timeout(Duration::from_secs(60));
        defaults.ordered_lanes = true;
        defaults.buffer = self.buffer;
        defaults
    }

    fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        let config = &self.config;
        match signal {
            Signal::Rows => Ok(()),
            _ if config.container.is_none() => Err(NO_CONTAINER.into()),
            Signal::Metrics | Signal::Traces if config.field_order == FieldOrder::Position => Err(
                format!("field_order: position is for logs, and {signal} have no order of fields")
                    .into(),
            ),
            _ => config
                .columns
                .as_ref()
                .map_or(Ok(()), |columns| Ok(columns.check(signal)?)),
        }
    }

    fn lanes(&self, data: &Data) -> Option<Vec<Arc<str>>> {
        let mut lanes = HashMap::<String, Arc<str>>::new();
        // Records that will be rejected share the empty name, which no container has.
        let lane = |target: ContainerName| {
            let lane = lanes.entry(target.unwrap_or_default());
            lane.or_insert_with_key(|name| name.to_ascii_lowercase().into())
                .clone()
        };
        Some(
            self.config
                .containers(data, &walk::items(data))
                .into_iter()
                .map(lane)
                .collect(),
        )
    }
}

pub(crate) fn read_url(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["griddb", "griddbs"])? else {
        return Ok(None);
    };
    let (cluster, database) = match Vec::from_iter(address.path.split('/').skip(1))[..] {
        [cluster] => (cluster, "public"),
        [cluster, database] | ["griddb", "v2", cluster, "dbs", database] => (cluster, database),
        _ => ("", ""),
    };
    if cluster.is_empty() || !address.query.is_empty() {
        return Err("expected griddb://USER:PASSWORD@HOST:PORT/CLUSTER/DATABASE".into());
    }
    let host = address.host_and_port(if address.is_secure() { 443 } else { 8081 });
    let endpoint = format!(
        "{}://{host}/griddb/v2/{cluster}/dbs/{database}",
        address.web_scheme()
    );
    let mut target = address.target("url", &endpoint, address.path)?;
    target.settings["create_container"] = true.into();
    target.settings["container"] = format!("{}otel_{}", url.table_prefix, url.signal).into();
    target.has_tables = true;
    target.is_per_signal = true;
    Ok(Some(target))
}
