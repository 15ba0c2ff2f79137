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
    /// Counters' names end in `_total`.
    pub total_suffix: bool,
    /// Names end in their unit.
    pub unit_suffix: bool,
    /// The level is `detailed`, which adds histograms that take some time to keep.
    pub is_detailed: bool,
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

/// Its other keys choose labels that are never added here.
#[derive(Deserialize)]
struct Prometheus {
    host: Option<String>,
    port: Option<u16>,
    without_type_suffix: Option<bool>,
    without_units: Option<bool>,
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
        let is_detailed = level == "detailed";
        let Some(readers) = readers else {
            let is_default = address.is_none();
            let address = address.unwrap_or(format!("{DEFAULT_HOST}:{DEFAULT_PORT}"));
            return Ok(Some(Self {
                address,
                is_default,
                total_suffix: false,
                unit_suffix: false,
                is_detailed,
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
            without_units,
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
            total_suffix: without_type_suffix == Some(false),
            unit_suffix: without_units == Some(false),
            is_detailed,
        }))
    }
}
