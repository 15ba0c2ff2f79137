//! The Go driver's connection string. It may hold a password, so no error repeats
//! it.

use std::collections::BTreeMap;

use freshet_config::InvalidValue;
use percent_encoding::percent_decode_str;
use url::Url;

pub(crate) type Params = BTreeMap<String, String>;

const NATIVE_PORT: u16 = 9000;
const NATIVE_TLS_PORT: u16 = 9440;
const FORM: &str =
    "expected http://HOST:8123, https://HOST:8443, tcp://HOST:9000 or clickhouse://HOST:9000";

pub(crate) struct Endpoint {
    scheme: Scheme,
    /// Each host's name and port.
    hosts: Vec<(String, Option<u16>)>,
    /// The query's parameters, with the user, password and database among them wherever they were
    /// written.
    pub params: Params,
}

/// How one host is reached. URLs have no credentials.
pub(crate) enum HostAddress {
    Http(String),
    Native(NativeAddress),
    /// The native port is the usual one, so the HTTP port is probably that too.
    Either(String, NativeAddress),
}

#[derive(Clone)]
pub(crate) struct NativeAddress {
    /// An IPv6 address is in brackets.
    pub host: String,
    pub port: u16,
    pub is_secure: bool,
}

impl HostAddress {
    /// Checkpoints know a destination by it.
    pub fn url(&self) -> String {
        match self {
            Self::Http(url) | Self::Either(url, _) => url.clone(),
            Self::Native(address) => address.url(),
        }
    }
}

impl NativeAddress {
    pub fn url(&self) -> String {
        format!("tcp://{}:{}", self.host, self.port)
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Http,
    Https,
    Native,
}

impl Endpoint {
    /// Reads `scheme://user:password@host:port,host:port/database?name=value`, which is not a URL
    /// if it lists hosts.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        if text.is_empty() {
            return Err("it is required, for example http://localhost:8123".into());
        }
        let (scheme, rest) = text.split_once("://").ok_or(FORM)?;
        let scheme = match scheme.to_ascii_lowercase().as_str() {
            "http" => Scheme::Http,
            "https" => Scheme::Https,
            "tcp" | "clickhouse" => Scheme::Native,
            _ => return Err(FORM.to_owned().into()),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (account, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = account.split_once(':').unwrap_or((account, ""));
        let hosts: Option<_> = hosts.split(',').map(host_and_port).collect();
        // An @ in the database or in a parameter's name is the end of a password that was cut
        // short.
        let mut names = query
            .split('&')
            .map(|pair| pair.split_once('=').map_or(pair, |(name, _)| name));
        let is_cut_short =
            rest.contains('#') || database.contains('@') || names.any(|name| name.contains('@'));
        let Some(hosts) = hosts.filter(|_| !is_cut_short) else {
            return Err(format!(
                "{FORM}; percent-encode any / ? or # in a password, or use the password key"
            )
            .into());
        };
        let named = [
            ("username", username),
            ("password", password),
            ("database", database.trim_end_matches('/')),
        ];
        let named = named.into_iter().filter(|(_, text)| !text.is_empty());
        let params = named
            .map(|(name, text)| {
                (
                    name.to_owned(),
                    percent_decode_str(text).decode_utf8_lossy().into_owned(),
                )
            })
            .chain(url::form_urlencoded::parse(query.as_bytes()).into_owned())
            .collect();
        Ok(Self {
            scheme,
            hosts,
            params,
        })
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.params.remove(name)
    }

    /// A parameter that is true when it is given without a value.
    pub fn take_flag(&mut self, name: &str) -> bool {
        self.take(name).is_some_and(|value| {
            !matches!(value.to_ascii_lowercase().as_str(), "false" | "f" | "0")
        })
    }

    /// Takes the parameters that shape the hosts' addresses.
    pub fn take_hosts(&mut self, tls_configured: bool) -> Result<Vec<HostAddress>, InvalidValue> {
        let secure = self.take_flag("secure") || tls_configured;
        if secure && self.scheme == Scheme::Http {
            return Err("TLS is configured, so it must start with https://".into());
        }
        let path = self.take("http_path").unwrap_or_default();
        let path = path.trim_start_matches('/');
        let address = |(host, port): &(String, Option<u16>)| {
            let written_port = port.map(|port| format!(":{port}")).unwrap_or_default();
            match self.scheme {
                Scheme::Http => HostAddress::Http(format!("http://{host}{written_port}/{path}")),
                Scheme::Https => HostAddress::Http(format!("https://{host}{written_port}/{path}")),
                Scheme::Native => native(host, *port, secure, path),
            }
        };
        Ok(self.hosts.iter().map(address).collect())
    }
}

fn native(host: &str, port: Option<u16>, secure: bool, http_path: &str) -> HostAddress {
    let is_secure = secure || port == Some(NATIVE_TLS_PORT);
    let address = NativeAddress {
        host: host.to_owned(),
        port: port.unwrap_or(if is_secure {
            NATIVE_TLS_PORT
        } else {
            NATIVE_PORT
        }),
        is_secure,
    };
    match address.port {
        NATIVE_PORT | NATIVE_TLS_PORT if is_secure => {
            HostAddress::Either(format!("https://{host}:8443/{http_path}"), address)
        }
        NATIVE_PORT => HostAddress::Either(format!("http://{host}:8123/{http_path}"), address),
        _ => HostAddress::Native(address),
    }
}

fn host_and_port(text: &str) -> Option<(String, Option<u16>)> {
    // A scheme without a default port keeps every port as it was written.
    let url = Url::parse(&format!("tcp://{}", text.trim())).ok()?;
    Some((url.host_str()?.to_owned(), url.port()))
}
