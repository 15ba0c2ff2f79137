//! The `zpages` extension: a page that shows what the collector is doing.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use freshet_config::{ComponentId, ConfigError, Settings};
use freshet_net::{Endpoint, ServerTls};
use freshet_runtime::{Extension, ExtensionFactory, Status};
use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::pages::{JSON, Page, PageServer, Site, page};

/// The `zpages` extension.
pub const ZPAGES: ExtensionFactory =
    ExtensionFactory::new("zpages", &[], build).example("endpoint: 127.0.0.1:0");

const DEFAULT_PORT: u16 = 55679;
/// The Go collector's pages all lead to ours.
const PATHS: [&str; 6] = [
    "/",
    "/debug/servicez",
    "/debug/pipelinez",
    "/debug/extensionz",
    "/debug/featurez",
    "/debug/tracez",
];
const SCRIPT: &str = include_str!("page.js");
const STYLE: &str = include_str!("page.css");

static HTML: LazyLock<String> = LazyLock::new(|| {
    include_str!("page.html")
        .replace("/*STYLE*/", STYLE)
        .replace("/*SCRIPT*/", SCRIPT)
});
/// Nothing runs or loads but the page's own script and style.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [script, style] = [SCRIPT, STYLE].map(|text| STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; connect-src 'self'; img-src data:; script-src 'sha256-{script}'; style-src 'sha256-{style}'"
    )
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    endpoint: Option<Endpoint>,
}

fn build(mut settings: Settings) -> Result<Box<dyn Extension>, ConfigError> {
    settings.ignore_go_only(&["expvar"]);
    let tls = ServerTls::take(&mut settings, "tls")?;
    let Config { endpoint } = settings.parse()?;
    let endpoint = endpoint.unwrap_or(Endpoint::localhost(DEFAULT_PORT));
    Ok(Box::new(PageServer::new(
        ZPAGES.name,
        endpoint,
        tls,
        StatusPage,
    )))
}

struct StatusPage;

impl Site for StatusPage {
    fn page_at(&self, path: &str, status: &Status, up_since: Timestamp) -> Option<Page> {
        let mut page = match path {
            _ if PATHS.contains(&path) => {
                page(StatusCode::OK, "text/html; charset=utf-8", HTML.as_str())
            }
            "/status.json" | "/debug/status.json" => {
                page(StatusCode::OK, JSON, report(status, up_since).to_string())
            }
            _ => return None,
        };
        let headers = page.headers_mut();
        headers.insert(
            CONTENT_SECURITY_POLICY,
            HeaderValue::from_static(POLICY.as_str()),
        );
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Some(page)
    }
}

/// Only ids, counts and errors. No setting is in the status, and no record.
fn report(status: &Status, up_since: Timestamp) -> Value {
    let names = |ids: &[ComponentId]| Value::from_iter(ids.iter().map(ToString::to_string));
    let pipelines = status.pipelines().into_iter().map(|(id, pipeline)| {
        json!({
            "id": id.to_string(),
            "signal": pipeline.signal.name(),
            "receivers": names(&pipeline.receivers),
            "processors": names(&pipeline.processors),
            "exporters": names(&pipeline.exporters),
        })
    });
    let samples = status.samples().into_iter().map(|sample| {
        let labels = Map::from_iter(
            sample
                .labels
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value.into())),
        );
        json!({"name": sample.name, "labels": labels, "value": sample.value})
    });
    let errors = status.last_errors().into_iter();
    let errors = errors.map(|error| json!({"kind": error.kind, "id": error.id, "text": error.text, "time": error.time.as_millisecond()}));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "time": Timestamp::now().as_millisecond(),
        "up_since": up_since.as_millisecond(),
        "not_ready": status.not_ready(),
        "pipelines": Value::from_iter(pipelines),
        "samples": Value::from_iter(samples),
        "errors": Value::from_iter(errors),
    })
}
