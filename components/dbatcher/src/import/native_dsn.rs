//! A connection string of clickhouse-go 1.5, which dbatcher uses, as settings of the `clickhouse`
//! exporter.

use std::collections::BTreeMap;

use freshet_config::InvalidValue;
use serde_yaml::Mapping;
use url::Url;

use super::{literal, mapping};

const FORM: &str = "expected tcp://HOST:9000?database=NAME";

/// Parameters that tuned the driver or its protocol.
const DRIVER_ONLY: [&str; 10] = [
    "block_size",
    "check_connection_liveness",
    "compress",
    "connection_open_strategy",
    "debug",
    "no_delay",
    "pool_size",
    "read_timeout",
    "timeout",
    "write_timeout",
];

/// The settings, and what to tell the user about them.
pub(super) fn translate(dsn: &str) -> Result<(Mapping, Vec<String>), InvalidValue> {
    let url = Url::parse(dsn).map_err(|error| format!("{error}; {FORM}"))?;
    // Of a repeated parameter the driver reads the first, and it takes an empty one for none.
    let mut params: BTreeMap<_, _> = Vec::from_iter(url.query_pairs().into_owned())
        .into_iter()
        .rev()
        .collect();
    params.retain(|_, value| !value.is_empty());
    let mut flag = |name| {
        params
            .remove(name)
            .is_some_and(|value| matches!(&*value, "1" | "t" | "T" | "true" | "TRUE" | "True"))
    };
    let secure = flag("secure");
    let skip_verify = flag("skip_verify");

    let mut notes = Vec::new();
    let endpoint = endpoint(
        &url,
        &params.remove("alt_hosts").unwrap_or_default(),
        secure,
        &mut notes,
    )?;
    let mut settings = mapping([("endpoint", literal(&endpoint))]);
    for key in ["database", "username", "password"] {
        settings.extend(
            params
                .remove(key)
                .map(|value| (key.into(), literal(&value))),
        );
    }
    if secure && skip_verify {
        settings.insert(
            "tls".into(),
            mapping([("insecure_skip_verify", true.into())]).into(),
        );
    }
    if !url.username().is_empty() || url.password().is_some() || url.path().len() > 1 {
        notes.push(
            "dbatcher ignored an account before the host and a path after it, so they are left out"
                .into(),
        );
    }

    let mut server_settings = Mapping::new();
    for (name, value) in params {
        notes.push(match name.as_str() {
            "user" => "dbatcher ignored `user`, so it is left out; the account is `username`, or \
                       else default"
                .into(),
            "tls_config" => "`tls_config` has no equivalent; certificates go under `tls`".into(),
            name if DRIVER_ONLY.contains(&name) => {
                format!("`{name}` tuned the native driver, and has no equivalent")
            }
            // A password with a bare `&` in it falls apart into parameters, whose names must not be
            // shown.
            name if !is_setting(name, &value) => {
                "a parameter that dbatcher ignored is left out".into()
            }
            name => {
                server_settings.insert(name.into(), literal(&value));
                format!(
                    "`{name}` goes to the server as a setting; remove it if the server does not \
                     know it"
                )
            }
        });
    }
    if !server_settings.is_empty() {
        settings.insert("connection_params".into(), server_settings.into());
    }
    Ok((settings, notes))
}

/// The driver passes on only settings that are numbers or flags.
fn is_setting(name: &str, value: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
        && (value.parse::<u64>().is_ok()
            || ["t", "f", "true", "false"].contains(&&*value.to_ascii_lowercase()))
}

fn endpoint(
    first: &Url,
    alt_hosts: &str,
    secure: bool,
    notes: &mut Vec<String>,
) -> Result<String, InvalidValue> {
    let others = alt_hosts
        .split(',')
        .filter(|host| !host.is_empty())
        .map(|host| Url::parse(&format!("tcp://{host}")));
    let others: Vec<_> = others
        .collect::<Result<_, _>>()
        .map_err(|error| format!("in `alt_hosts`: {error}"))?;
    let mut hosts = Vec::new();
    for url in [first].into_iter().chain(&others) {
        let host = url.host_str().ok_or(FORM)?;
        let port = url.port().map(|port| format!(":{port}"));
        hosts.push(format!("{host}{}", port.unwrap_or_default()));
    }
    let query = if secure { "?secure=true" } else { "" };
    let endpoint = format!("tcp://{}{query}", hosts.join(","));
    if !others.is_empty() {
        notes.push(
            "one host is used until it cannot be reached, then the next; they must be replicas"
                .into(),
        );
    }
    Ok(endpoint)
}
