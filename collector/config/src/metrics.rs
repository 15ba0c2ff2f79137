//! `service.telemetry.metrics`: where the collector serves its own metrics.

use serde::Deserialize;

use crate::{ConfigError, Settings};

const DEFAULT_HOST: &str = "localhost";
const DEFAULT_PORT: u16 = 8888;

/// A Prometheus endpoint.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MetricsEndpoint {
    /// As `host:port`.
    pub address: String,
    /// The config names none, so it is no error if it is taken.
    pub is_default: bool,
    /// Counters' names end in `_total`, as they do in the Go collector with a reader of the user's
    /// own.
    pub total_suffix: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reader {
    pull: Option<Pull>,
    periodic: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Pull {
    exporter: PullExporter,
}

#[derive(Deserialize)]
struct PullExporter {
    prometheus: Prometheus,
}

/// Its other keys choose labels and units that are never added here.
#[derive(Deserialize)]
struct Prometheus {
    host: Option<String>,
    port: Option<u16>,
    #[serde(default)]
    without_type_suffix: bool,
}

impl MetricsEndpoint {
    pub(crate) fn take_from(service: &mut Settings) -> Result<Option<Self>, ConfigError> {
        const LEVEL: &str = "telemetry.metrics.level";
        const READERS: &str = "telemetry.metrics.readers";
        let level = service
            .take::<String>(LEVEL)?
            .unwrap_or_default()
            .to_lowercase();
        let address: Option<String> = service.take("telemetry.metrics.address")?;
        let readers: Option<Vec<Reader>> = service.take(READERS)?;
        service.ignore_go_only(&["telemetry.metrics.views"]);
        match level.as_str() {
            "none" => return Ok(None),
            "" | "basic" | "normal" | "detailed" => {}
            _ => return Err(service.error(LEVEL, "expected one of: none, basic, normal, detailed")),
        }
        let Some(readers) = readers else {
            let is_default = address.is_none();
            let address = address.unwrap_or(format!("{DEFAULT_HOST}:{DEFAULT_PORT}"));
            return Ok(Some(Self {
                address,
                is_default,
                total_suffix: false,
            }));
        };
        if readers.iter().any(|reader| reader.periodic.is_some()) {
            tracing::warn!(
                "service::telemetry::metrics: periodic readers are ignored; metrics can only be \
                 pulled"
            );
        }
        let mut pulls = readers.into_iter().filter_map(|reader| reader.pull);
        let Some(Prometheus {
            host,
            port,
            without_type_suffix,
        }) = pulls.next().map(|pull| pull.exporter.prometheus)
        else {
            return Ok(None);
        };
        if pulls.next().is_some() {
            return Err(service.error(READERS, "not supported: more than one pull reader"));
        }
        let host = host.unwrap_or(DEFAULT_HOST.to_owned());
        let host = if host.contains(':') && !host.starts_with('[') {
            format!("[{host}]")
        } else {
            host
        };
        let address = format!("{host}:{}", port.unwrap_or(DEFAULT_PORT));
        Ok(Some(Self {
            address,
            is_default: false,
            total_suffix: !without_type_suffix,
        }))
    }
}
