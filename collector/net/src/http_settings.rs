//! The settings that the Collector's HTTP and gRPC exporters share.

use std::time::{Duration, SystemTime};

use freshet_config::{ConfigError, Secret, Settings};
use hyper::Uri;

use crate::{ClientTls, Proxy, Route};

/// How Freshet introduces itself to servers.
pub const USER_AGENT: &str = concat!("freshet/", env!("CARGO_PKG_VERSION"));

const GO_TUNING: &[&str] = &[
    "compression_params",
    "disable_keep_alives",
    "force_attempt_http2",
    "http2_ping_timeout",
    "http2_read_idle_timeout",
    "idle_conn_timeout",
    "keepalive",
    "max_conns_per_host",
    "max_idle_conns",
    "max_idle_conns_per_host",
    "read_buffer_size",
    "wait_for_ready",
    "write_buffer_size",
];
const UNSUPPORTED: [(&str, &str); 4] = [
    (
        "authority",
        "the endpoint is the authority; tls.server_name_override sets the certificate's name",
    ),
    ("cookies.enabled", "cookies are not kept"),
    ("cookies", "cookies are not kept"),
    ("middlewares", "there are no middleware extensions"),
];

/// Removes the keys about connections: `proxy_url`, and those that mean nothing here.
pub fn take_route(settings: &mut Settings) -> Result<Route, ConfigError> {
    settings.ignore_go_only(GO_TUNING);
    UNSUPPORTED
        .iter()
        .try_for_each(|(key, why)| settings.refuse(key, why))?;
    let url = settings.take::<Secret>("proxy_url")?.unwrap_or_default();
    Ok(Route::Proxied(match url.expose().trim() {
        "" => Proxy::from_environment(),
        url => Proxy::at(url, "").map_err(|why| settings.error("proxy_url", why))?,
    }))
}

/// An exporter's URL, which must agree with its `tls`.
pub fn parse_url(text: &str, tls: &ClientTls) -> Result<Uri, &'static str> {
    const SYNTAX: &str = "expected a URL such as https://host:4318";
    let url: Uri = text.parse().map_err(|_| SYNTAX)?;
    let authority = url
        .authority()
        .filter(|authority| !authority.host().is_empty())
        .ok_or(SYNTAX)?;
    match url.scheme_str() {
        _ if authority.as_str().contains('@') => {
            Err("a user and password go in a basicauth extension")
        }
        // Otherwise the scheme's own port would be dialled.
        _ if authority.as_str() != authority.host() && authority.port().is_none() => {
            Err("the port must be a number up to 65535")
        }
        Some("http") if tls.is_wanted() => Err(
            "http:// is not encrypted, yet tls names certificates; write https://, or set \
             tls.insecure",
        ),
        Some("http" | "https") => Ok(url),
        _ => Err(SYNTAX),
    }
}

/// The wait that a `Retry-After` header asks for.
pub fn retry_after(header: &str, now: SystemTime) -> Option<Duration> {
    let until_date = || {
        httpdate::parse_http_date(header)
            .ok()?
            .duration_since(now)
            .ok()
    };
    header
        .parse::<u32>()
        .ok()
        .map(|seconds| Duration::from_secs(seconds.into()))
        .or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_is_seconds_or_a_date() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(10);
        for (header, seconds) in [
            ("7", Some(7)),
            ("Thu, 01 Jan 1970 00:01:00 GMT", Some(50)),
            ("Thu, 01 Jan 1970 00:00:00 GMT", None),
            ("-1", None),
            ("", None),
        ] {
            assert_eq!(
                retry_after(header, now),
                seconds.map(Duration::from_secs),
                "{header}"
            );
        }
    }
}
