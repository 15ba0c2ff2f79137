//! Prometheus, host metrics, and the components that make or convert metrics.

mod connectors;
mod exposition;
mod host;
mod remote_write;
mod scraping;
mod temporality;

use serde_json::{Value, json};

use crate::support::job::Job;
use crate::support::otlp;

/// An agent that takes metrics over OTLP, and gives them to these `exporters`.
fn agent(exporters: Value) -> Job {
    let mut job = otlp::job(exporters);
    job.config(json!({"service": {"pipelines": {"logs": null, "traces": null}}}));
    job
}

/// An agent that writes what one receiver gives to `out.json`.
fn polling(receiver: &str, settings: Value) -> Job {
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {receiver: settings},
        "exporters": {"file": {"path": "out.json"}},
        "service": {"pipelines": {"metrics": {"receivers": [receiver], "exporters": ["file"]}}},
    }));
    job
}
