//! The `health_check` extension.

use std::sync::OnceLock;
use std::time::Instant;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_net::{Endpoint, Listener, ServerTls};
use freshet_runtime::{Extension, ExtensionFactory, StartError, Status};
use hyper::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::pages::{self, PLAIN_TEXT, Page, page};

/// The `health_check` extension.
pub const HEALTH_CHECK: ExtensionFactory =
    ExtensionFactory::new("health_check", &[], build).example("endpoint: 127.0.0.1:0");

const READY_PATH: &str = "/ready";
const JSON: &str = "application/json";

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
    if config.path == READY_PATH {
        return Err(settings.error(
            "path",
            "this is the path for liveness, and /ready is taken by readiness",
        ));
    }
    Ok(Box::new(HealthCheck {
        config,
        tls,
        status: Default::default(),
        stop: Default::default(),
        server: Default::default(),
    }))
}

struct HealthCheck {
    config: Config,
    tls: Option<ServerTls>,
    status: OnceLock<Status>,
    stop: CancellationToken,
    server: TaskTracker,
}

#[async_trait]
impl Extension for HealthCheck {
    fn attach(&self, status: &Status) {
        self.status.get_or_init(|| status.clone());
    }

    async fn start(&self) -> Result<(), StartError> {
        let status = self
            .status
            .get()
            .ok_or("it was started without the collector's status")?
            .clone();
        let listener =
            Listener::bind(HEALTH_CHECK.name, &self.config.endpoint, self.tls.as_ref()).await?;
        let probes = Probes {
            config: self.config.clone(),
            status,
            up_since: Timestamp::now(),
            started: Instant::now(),
        };
        self.server
            .spawn(pages::serve(listener, self.stop.clone(), move |path| {
                probes.page_at(path)
            }));
        Ok(())
    }

    async fn shutdown(&self) {
        self.stop.cancel();
        self.server.close();
        self.server.wait().await;
    }
}

impl Drop for HealthCheck {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

struct Probes {
    config: Config,
    status: Status,
    up_since: Timestamp,
    started: Instant,
}

impl Probes {
    fn page_at(&self, path: &str) -> Option<Page> {
        let own = &self.config.path;
        if path == READY_PATH {
            Some(self.readiness())
        } else {
            // As in Go, a path that ends in a slash takes all that is below it.
            (path == own || (own.ends_with('/') && path.starts_with(own))).then(|| self.liveness())
        }
    }

    /// It never looks at the pipelines: a restart cures no outage, and loses what is queued in
    /// memory.
    fn liveness(&self) -> Page {
        if let Some(text) = &self.config.response_body.healthy {
            return page(StatusCode::OK, PLAIN_TEXT, text.clone());
        }
        let uptime = format!("{:.3}s", self.started.elapsed().as_secs_f64());
        let body = json!({"status": "Server available", "upSince": self.up_since.to_string(), "uptime": uptime});
        page(StatusCode::OK, JSON, body.to_string())
    }

    fn readiness(&self) -> Page {
        let reasons = self.status.not_ready();
        let ResponseBody { healthy, unhealthy } = &self.config.response_body;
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
