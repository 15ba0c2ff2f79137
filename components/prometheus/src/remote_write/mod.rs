//! The `prometheusremotewrite` exporter, which speaks version 1 of the protocol.
//!
//! A server refuses a sample that is older than the last of its series. So requests go one at a
//! time, and each batch is sorted by time before it is cut into them.

mod config;
mod samples;
mod sink;

use std::sync::Arc;

use async_trait::async_trait;
use freshet_config::import::literal;
use freshet_config::{ComponentId, InvalidValue};
use freshet_model::Signal;
use freshet_runtime::{
    ExportError, Exporter, ExporterDefaults, ExporterFactory, Target, TargetUrl, Usage,
};
use serde_json::json;

use self::config::Config;
use self::sink::Server;

/// The `prometheusremotewrite` exporter.
pub const REMOTE_WRITE: ExporterFactory =
    ExporterFactory::new("prometheusremotewrite", &[Signal::Metrics], |settings| {
        Ok(Box::new(RemoteWrite(Arc::new(Config::read(settings)?))))
    })
    .aliases(&["prometheus_remote_write"])
    .url(read_url);

const DEFAULT_PORT: u16 = 9090;

/// `prometheus://HOST[:PORT][/PATH]`, or `prometheus+https://` for TLS.
fn read_url(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["prometheus", "prometheus+https"])? else {
        return Ok(None);
    };
    if address.has_credentials() {
        return Err("give the server's credentials as --set exporters.prometheusremotewrite.headers.authorization=…".into());
    }
    let is_secure =
        address.scheme.ends_with("+https") || matches!(address.port(), Some(443 | 8443));
    let origin = match is_secure {
        true => format!("https://{}", address.host),
        false => format!("http://{}", address.host_and_port(DEFAULT_PORT)),
    };
    let path = if address.path.is_empty() {
        "/api/v1/write"
    } else {
        address.path
    };
    let settings = json!({"endpoint": literal::<String>(&format!("{origin}{path}{}", address.query)), "timeout": "1m"});
    let mut target = Target::new(format!("{}://{}", address.scheme, address.host), settings);
    target.last_processor = Some("deltatocumulative");
    Ok(Some(target))
}

struct RemoteWrite(Arc<Config>);

#[async_trait]
impl Exporter for RemoteWrite {
    type Sink = Server;

    async fn open(&self, usage: &Usage) -> Result<Server, ExportError> {
        Server::new(self.0.clone(), usage)
    }

    fn defaults(&self) -> ExporterDefaults {
        let mut defaults = ExporterDefaults::with_timeout(self.0.timeout)
            .sequential()
            .reading_bytes();
        defaults.needs_time_order = true;
        defaults
    }

    fn authenticator(&self) -> Option<&ComponentId> {
        self.0.auth.as_ref().map(|auth| &auth.authenticator)
    }
}
