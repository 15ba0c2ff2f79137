//! The components of this distribution.

use freshet_runtime::{Factory, Registry};
use serde_json::{Value, json};

pub fn registry() -> Registry {
    let mut registry = Registry::default();
    registry.receivers = vec![
        #[cfg(feature = "s3")]
        freshet_archive::S3_REHYDRATION,
        freshet_archive::FILE_REHYDRATION,
        #[cfg(feature = "dbatcher")]
        freshet_dbatcher::DBATCHER,
        #[cfg(feature = "fluent")]
        freshet_fluent::FLUENTFORWARD,
        #[cfg(feature = "fluent")]
        freshet_fluent::FLUENT_FORWARD,
    ];
    registry.processors = vec![
        freshet_processors::ATTRIBUTES,
        freshet_processors::BATCH,
        freshet_processors::DERIVE,
        freshet_processors::FILTER,
        freshet_processors::MEMORY_LIMITER,
        freshet_processors::RESOURCE,
        freshet_processors::TRANSFORM,
    ];
    registry.exporters = vec![
        #[cfg(feature = "clickhouse")]
        freshet_clickhouse::CLICKHOUSE,
        freshet_file::DEBUG,
        freshet_file::FILE,
        #[cfg(feature = "griddb")]
        freshet_griddb::GRIDDB,
        #[cfg(feature = "mysql")]
        freshet_mysql::MYSQL,
        #[cfg(feature = "sqlite")]
        freshet_sqlite::SQLITE,
    ];
    registry.connectors = vec![freshet_processors::FORWARD, freshet_processors::ROUTING];
    registry.extensions = vec![freshet_storage::FILE_STORAGE];
    registry
}

/// What `freshet components` prints.
pub fn describe(registry: &Registry) -> Value {
    json!({
        "buildinfo": {"command": "freshet", "version": env!("CARGO_PKG_VERSION")},
        "receivers": describe_kind(&registry.receivers),
        "processors": describe_kind(&registry.processors),
        "exporters": describe_kind(&registry.exporters),
        "connectors": describe_kind(&registry.connectors),
        "extensions": describe_kind(&registry.extensions),
    })
}

fn describe_kind<T>(factories: &[Factory<T>]) -> Value {
    let describe = |factory: &Factory<T>| match factory.signals {
        [] => json!({"name": factory.name}),
        signals => {
            json!({"name": factory.name, "signals": Value::from_iter(signals.iter().map(|signal| signal.name()))})
        }
    };
    factories.iter().map(describe).collect()
}
