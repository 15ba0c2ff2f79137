//! The `health_check` extension.

use freshet_config::{ConfigError, Settings};
use freshet_net::{Endpoint, ServerTls};
use freshet_runtime::{Extension, ExtensionFactory, Status};
use hyper::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::pages::{JSON, PLAIN_TEXT, Page, PageServer, Site, page};

/// The `health_check` extension.
pub const HEALTH_CHECK: ExtensionFactory =
    ExtensionFactory::new("health_check", &[], build).example("endpoint: 127.0.0.1:0");

const READY_PATH: &str = "/ready";
/// Readiness is here too, for a config whose `path` takes the other.
const SPARE_READY_PATH: &str = "/readyz";

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    endpoint: Endpoint,
    path: String,
    response_body: ResponseBody,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResponseBody {
    healthy: Option<String>,
    unhealthy: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            endpoint: Endpoint::localhost(13133),
            path: "/".into(),
            response_body: ResponseBody::default(),
        }
    }
}

fn build(mut settings: Settings) -> Result<Box<dyn Extension>, ConfigError> {
    let tls = ServerTls::take(&mut settings, "tls")?;
    settings.ignore_go_only(&[
        "check_collector_pipeline",
        "idle_timeout",
        "read_header_timeout",
        "read_timeout",
        "write_timeout",
    ]);
    let config: Config = settings.parse()?;
    if !config.path.starts_with('/') {
        return Err(settings.error("path", "it must start with a slash"));
    }
    Ok(Box::new(PageServer::new(
        HEALTH_CHECK.name,
        config.endpoint.clone(),
        tls,
        config,
    )))
}

impl Site for Config {
    fn page_at(&self, path: &str, status: &Status, up_since: Timestamp) -> Option<Page> {
        let own = &self.path;
        if path != own && [READY_PATH, SPARE_READY_PATH].contains(&path) {
            Some(self.readiness(status))
        } else {
            // As in Go, a path that ends in a slash takes all that is below it.
            (path == own || (own.ends_with('/') && path.starts_with(own)))
                .then(|| self.liveness(up_since))
        }
    }
}

impl Config {
    /// It never looks at the pipelines: a restart cures no outage, and loses what is queued in
    /// memory.
    fn liveness(&self, up_since: Timestamp) -> Page {
        if let Some(text) = &self.response_body.healthy {
            return page(StatusCode::OK, PLAIN_TEXT, text.clone());
        }
        let uptime = format!(
            "{:.3}s",
            up_since.duration_until(Timestamp::now()).as_secs_f64()
        );
        let body = json!({"status": "Server available", "upSince": up_since.to_string(), "uptime": uptime});
        page(StatusCode::OK, JSON, body.to_string())
    }

    fn readiness(&self, status: &Status) -> Page {
        let reasons = status.not_ready();
        let ResponseBody { healthy, unhealthy } = &self.response_body;
        let (code, own_text) = match reasons[..] {
            [] => (StatusCode::OK, healthy),
            _ => (StatusCode::SERVICE_UNAVAILABLE, unhealthy),
        };
        match own_text {
            Some(text) => page(code, PLAIN_TEXT, text.clone()),
            None => page(
                code,
                JSON,
                json!({"ready": reasons.is_empty(), "reasons": reasons}).to_string(),
            ),
        }
    }
}
