//! OTLP endpoints as `--into` takes them.

use freshet_config::InvalidValue;
use freshet_model::Signal;
use freshet_runtime::{Address, Target, TargetUrl};

const GRPC_PORT: u16 = 4317;

pub(super) fn read_grpc(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["grpc", "grpcs", "otlp", "http", "https"])? else {
        return Ok(None);
    };
    if address.scheme.starts_with("http") && address.port() != Some(GRPC_PORT) {
        return Ok(None);
    }
    let endpoint = format!(
        "{}://{}",
        address.web_scheme(),
        address.host_and_port(GRPC_PORT)
    );
    target(&address, "otlp_grpc", &endpoint).map(Some)
}

pub(super) fn read_http(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(address) = url.address(&["http", "https"])? else {
        return Ok(None);
    };
    match address.port() {
        Some(GRPC_PORT) => return Ok(None),
        Some(8123) => {
            return Err(
                "an http:// target takes OTLP, and 8123 is ClickHouse's port; write clickhouse://"
                    .into(),
            );
        }
        _ => {}
    }
    let without_signal = |signal| address.path.strip_suffix(&format!("/v1/{signal}"));
    let base = Signal::OTLP
        .into_iter()
        .find_map(without_signal)
        .unwrap_or(address.path);
    let endpoint = format!(
        "{}://{}{base}{}",
        address.scheme, address.host, address.query
    );
    target(&address, "otlp_http", &endpoint).map(Some)
}

fn target(address: &Address<'_>, exporter: &str, endpoint: &str) -> Result<Target, InvalidValue> {
    if address.has_credentials() {
        return Err(format!(
            "give an OTLP server's credentials as --set \
             exporters.{exporter}.headers.authorization=…"
        )
        .into());
    }
    // Some OTLP services take their token in the path, so that is not shown.
    address.target("endpoint", endpoint, "")
}
