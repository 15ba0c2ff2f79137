//! What `freshet components` prints.

use freshet_runtime::{Factory, Registry};
use serde_json::{Value, json};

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
