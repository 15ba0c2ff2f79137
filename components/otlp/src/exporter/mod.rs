//! The `otlp_grpc` and `otlp_http` exporters.

mod answer;
mod config;
mod excerpt;
mod grpc;
mod http;
mod pieces;
mod request;
mod search;
mod secrets;

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_config::{ComponentId, ConfigError, Settings};
use freshet_model::{Data, Origin, Signal};
use freshet_net::HttpClient;
use freshet_runtime::{
    Authenticator, ExportError, Exporter, ExporterDefaults, ExporterFactory, Request, Usage,
};
use hyper::{Method, Uri};

use self::config::{Config, Protocol};
use self::request::Export;

/// The `otlp_grpc` exporter.
pub const OTLP_GRPC_EXPORTER: ExporterFactory = ExporterFactory {
    name: "otlp_grpc",
    signals: &Signal::OTLP,
    build: |settings| build(settings, Protocol::Grpc, Duration::from_secs(5)),
};
/// The `otlp_http` exporter.
pub const OTLP_HTTP_EXPORTER: ExporterFactory = ExporterFactory {
    name: "otlp_http",
    signals: &Signal::OTLP,
    build: |settings| build(settings, Protocol::Http, Duration::from_secs(30)),
};
/// `otlp_grpc` under its older name.
pub const OTLP_EXPORTER: ExporterFactory = ExporterFactory { name: "otlp", ..OTLP_GRPC_EXPORTER };
/// `otlp_http` under its older name.
pub const OTLPHTTP_EXPORTER: ExporterFactory = ExporterFactory { name: "otlphttp", ..OTLP_HTTP_EXPORTER };

fn build(
    settings: Settings,
    protocol: Protocol,
    timeout: Duration,
) -> Result<(Box<dyn Exporter>, ExporterDefaults), ConfigError> {
    let mut defaults = ExporterDefaults::default();
    defaults.timeout = timeout;
    let config = Arc::new(Config::read(settings, protocol)?);
    Ok((Box::new(OtlpExporter { config, server: OnceLock::new() }), defaults))
}

struct OtlpExporter {
    config: Arc<Config>,
    server: OnceLock<Arc<Server>>,
}

/// What the requests of one exporter share.
struct Server {
    config: Arc<Config>,
    client: HttpClient,
    authenticator: Option<Arc<dyn Authenticator>>,
    /// The size to cut requests to, which falls when the server shows that it takes less.
    max_bytes: AtomicUsize,
}

impl Server {
    fn request(&self, url: &Uri, body: Bytes) -> Result<hyper::Request<Bytes>, ExportError> {
        let mut request = hyper::Request::new(body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = url.clone();
        *request.headers_mut() = self.config.headers.clone();
        if let Some(authenticator) = &self.authenticator {
            let (name, value) = authenticator.header().map_err(ExportError::Fatal)?;
            request.headers_mut().insert(name, value);
        }
        Ok(request)
    }
}

#[async_trait]
impl Exporter for OtlpExporter {
    fn authenticator(&self) -> Option<&ComponentId> {
        self.config.auth.as_ref().map(|auth| &auth.authenticator)
    }

    fn check(&self, signal: Signal) -> Result<(), String> {
        self.config.url(signal).map(drop)
    }

    /// It connects with the first request, so a server that is down does not hold up the start.
    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        let config = self.config.clone();
        let client = match config.format.protocol {
            Protocol::Grpc => HttpClient::http2(&config.tls, config.is_encrypted()),
            Protocol::Http => HttpClient::new(&config.tls, config.is_encrypted()),
        };
        let client = client.map_err(ExportError::Fatal)?;
        let (authenticator, max_bytes) = (usage.authenticator.clone(), config.max_request_size.into());
        self.server.get_or_init(|| Arc::new(Server { config, client, authenticator, max_bytes }));
        Ok(())
    }

    fn encode(&self, data: &Data, _: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let server = self.server.get().ok_or_else(|| ExportError::Fatal("it is not prepared".to_owned()))?;
        Ok(Box::new(Export::new(server.clone(), data).map_err(ExportError::Fatal)?))
    }

    fn destination(&self, signal: Signal) -> Option<String> {
        let url = self.config.url(signal).ok()?;
        // It is only ever hashed. The query is left out, so that a new key is not a new destination.
        Some(format!("{}{}", url.authority()?, url.path()))
    }
}
