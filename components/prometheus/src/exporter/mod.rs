//! The `prometheus` exporter: serves the latest value of each series, for Prometheus to scrape.

mod protobuf;
mod server;
mod store;
mod text;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::{Encoded, Payload, Signal};
use freshet_net::{Endpoint, Listener, ServerTls};
use freshet_runtime::{
    AnyExporter, Attempt, Body, Capabilities, ExportError, Exporter, ExporterDefaults,
    ExporterFactory, Pieces, Sink, Stored, Usage,
};
use serde::Deserialize;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use self::store::Store;
use crate::locked;
use crate::translation::Rules;

/// The `prometheus` exporter.
pub const PROMETHEUS_EXPORTER: ExporterFactory =
    ExporterFactory::new("prometheus", &[Signal::Metrics], build);

const DEFAULT_MAX_SERIES: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    endpoint: Endpoint,
    #[serde(default)]
    send_timestamps: bool,
    #[serde(default)]
    enable_open_metrics: bool,
    metric_expiration: Option<GoDuration>,
    max_series: Option<usize>,
}

struct Config {
    keys: Keys,
    rules: Rules,
    tls: Option<ServerTls>,
}

fn build(mut settings: Settings) -> Result<Box<dyn AnyExporter>, ConfigError> {
    settings.ignore_go_only(&[
        "idle_timeout",
        "keep_alives_enabled",
        "keepalive",
        "read_header_timeout",
        "read_timeout",
        "transport",
        "write_timeout",
    ]);
    settings.refuse(
        "auth",
        "to let only some scrapers in, set tls.client_ca_file",
    )?;
    let tls = ServerTls::take(&mut settings, "tls")?;
    let rules = Rules::take(&mut settings, "const_labels", "without_scope_info")?;
    let keys: Keys = settings.parse()?;
    if keys
        .metric_expiration
        .is_some_and(|expiration| expiration.0.is_zero())
    {
        return Err(settings.error("metric_expiration", "must be above 0"));
    }
    Ok(Box::new(PrometheusExporter(Arc::new(Config {
        keys,
        rules,
        tls,
    }))))
}

struct PrometheusExporter(Arc<Config>);

/// What the sink fills and the server shows.
struct Shared {
    config: Arc<Config>,
    store: Mutex<Store>,
}

struct Exposition {
    shared: Arc<Shared>,
    stop: CancellationToken,
    server: TaskTracker,
    _stops_when_dropped: DropGuard,
}

struct Points(Encoded);

impl Body for Points {
    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }
}

#[async_trait]
impl Exporter for PrometheusExporter {
    type Sink = Exposition;

    async fn open(&self, usage: &Usage) -> Result<Exposition, ExportError> {
        let Config { keys, tls, .. } = &*self.0;
        let expiry = keys
            .metric_expiration
            .map_or(Duration::from_mins(5), |given| given.0);
        let store = Store::new(expiry, keys.max_series.unwrap_or(DEFAULT_MAX_SERIES));
        let shared = Arc::new(Shared {
            config: self.0.clone(),
            store: Mutex::new(store),
        });
        let stop = CancellationToken::new();
        let server = TaskTracker::new();
        if !usage.is_read_only {
            let listener = Listener::bind("prometheus", &keys.endpoint, tls.as_ref()).await;
            server.spawn(server::serve(
                listener.map_err(ExportError::Fatal)?,
                shared.clone(),
                stop.clone(),
            ));
        }
        Ok(Exposition {
            shared,
            _stops_when_dropped: stop.clone().drop_guard(),
            stop,
            server,
        })
    }

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::with_timeout(Duration::from_mins(1))
            .sequential()
            .reading_bytes()
    }
}

#[async_trait]
impl Sink for Exposition {
    type Body = Points;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Points>) -> Result<(), ExportError> {
        pieces.add_whole(Points(freshet_codec::encoded(payload.content())));
        Ok(())
    }

    async fn send(&self, points: &mut Points, _: &Attempt) -> Result<Stored, ExportError> {
        let shared = self.shared.clone();
        let points = points.0.clone();
        let update =
            move || locked(&shared.store).update(&points, &shared.config.rules, Instant::now());
        let mut stored = Stored::default();
        stored.rejected = tokio::task::spawn_blocking(update)
            .await
            .map_err(ExportError::fatal)?;
        Ok(stored)
    }

    /// A delta that was added twice would count twice.
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.uncancellable = true;
        capabilities.frees_data = true;
        capabilities
    }

    async fn shutdown(&self) {
        self.stop.cancel();
        self.server.close();
        self.server.wait().await;
    }
}
