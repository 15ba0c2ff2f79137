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
    let mut described = Vec::new();
    for factory in factories {
        let signals = Value::from_iter(factory.signals.iter().map(|signal| signal.name()));
        described.extend(factory.names().map(|name| match factory.signals {
            [] => json!({"name": name}),
            _ => json!({"name": name, "signals": signals}),
        }));
    }
    described.into()
}
