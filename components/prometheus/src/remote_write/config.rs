//! The settings of `prometheusremotewrite`.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_net::{ClientTls, Headers, Route, USER_AGENT, parse_url, take_route};
use freshet_runtime::Auth;
use hyper::Uri;
use hyper::header::{HeaderMap, HeaderValue};
use serde::Deserialize;

use crate::translation::Rules;

const DEFAULT_MAX_REQUEST_BYTES: usize = 3_000_000;
const PROTOCOL_HEADERS: [(&str, &str); 4] = [
    ("content-encoding", "snappy"),
    ("content-type", "application/x-protobuf"),
    ("user-agent", USER_AGENT),
    ("x-prometheus-remote-write-version", "0.1.0"),
];

pub(super) struct Config {
    pub rules: Rules,
    pub url: Uri,
    pub headers: HeaderMap,
    pub tls: ClientTls,
    pub route: Route,
    pub auth: Option<Auth>,
    pub timeout: Duration,
    pub max_request_bytes: usize,
    pub sends_target_info: bool,
    pub sends_metadata: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    endpoint: String,
    #[serde(default)]
    headers: Headers,
    auth: Option<Auth>,
    max_batch_size_bytes: Option<usize>,
    #[serde(default)]
    send_metadata: bool,
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let timeout: Option<GoDuration> = settings.take("http.timeout")?;
        settings.lift("http")?;
        // The receivers' journals do the work of its log, and its queue is `sending_queue`.
        settings.ignore_go_only(&[
            "keep_classic_histograms",
            "max_batch_request_parallelism",
            "remote_write_queue",
            "wal",
        ]);
        settings.refuse(
            "convert_explicit_histograms_to_nhcb",
            "histograms with bounds are sent as classic series",
        )?;
        settings.refuse(
            "include_metadata_keys",
            "a client's headers are not passed on",
        )?;
        for (key, only) in [
            ("protobuf_message", "prometheus.WriteRequest"),
            ("compression", "snappy"),
        ] {
            if settings
                .take::<String>(key)?
                .is_some_and(|given| given != only)
            {
                return Err(settings.error(key, format!("not supported: only {only} is")));
            }
        }
        let route = take_route(&mut settings)?;
        let tls = ClientTls::take(&mut settings)?.unwrap_or_default();
        let rules = Rules::take(&mut settings, "external_labels", "disable_scope_info")?;
        let sends_target_info = settings.take("target_info.enabled")?.unwrap_or(true);
        let keys: Keys = settings.parse()?;
        tls.check().map_err(|why| settings.error("tls", why))?;
        let mut headers = keys
            .headers
            .into_map()
            .map_err(|why| settings.error("headers", why))?;
        for (name, value) in PROTOCOL_HEADERS {
            headers.insert(name, HeaderValue::from_static(value));
        }
        let example = |why: &str| why.replace("https://host:4318", "http://host:9090/api/v1/write");
        Ok(Self {
            url: parse_url(keys.endpoint.trim(), &tls)
                .map_err(|why| settings.error("endpoint", example(why)))?,
            rules,
            headers,
            tls,
            route,
            auth: keys.auth,
            timeout: timeout.map_or(Duration::from_secs(5), |timeout| timeout.0),
            max_request_bytes: keys
                .max_batch_size_bytes
                .filter(|bytes| *bytes > 0)
                .unwrap_or(DEFAULT_MAX_REQUEST_BYTES),
            sends_target_info,
            sends_metadata: keys.send_metadata,
        })
    }
}
