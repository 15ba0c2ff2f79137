//! The Go driver's connection string, mapped onto HTTP. It may hold a password, so no error repeats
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

    /// The HTTP URL of each host, without credentials. Takes the parameters that shape them.
    pub fn take_urls(&mut self, tls_configured: bool) -> Result<Vec<String>, InvalidValue> {
        let secure = self.take_flag("secure") || tls_configured;
        let path = self.take("http_path").unwrap_or_default();
        let url = |(host, port): &(String, Option<u16>)| {
            let origin = self.origin(host, *port, secure)?;
            Ok(format!("{origin}/{}", path.trim_start_matches('/')))
        };
        self.hosts.iter().map(url).collect()
    }

    fn origin(&self, host: &str, port: Option<u16>, secure: bool) -> Result<String, InvalidValue> {
        let plain = format!("http://{host}:8123");
        let encrypted = format!("https://{host}:8443");
        let written_port = port.map(|port| format!(":{port}")).unwrap_or_default();
        match (self.scheme, port) {
            (Scheme::Http, _) if secure => {
                Err("TLS is configured, so it must start with https://".into())
            }
            (Scheme::Http, _) => Ok(format!("http://{host}{written_port}")),
            (Scheme::Https, _) => Ok(format!("https://{host}{written_port}")),
            (Scheme::Native, None | Some(NATIVE_PORT | NATIVE_TLS_PORT)) => {
                let origin = if secure || port == Some(NATIVE_TLS_PORT) {
                    encrypted
                } else {
                    plain
                };
                tracing::info!(
                    "clickhouse: Freshet speaks HTTP, so {host}{written_port} is reached at \
                     {origin}"
                );
                Ok(origin)
            }
            (Scheme::Native, Some(port)) => Err(format!(
                "Freshet speaks ClickHouse's HTTP interface, and cannot tell which HTTP port goes \
                 with the native port {port}; write that port, as in {plain} or {encrypted}"
            )
            .into()),
        }
    }
}

fn host_and_port(text: &str) -> Option<(String, Option<u16>)> {
    // A scheme without a default port keeps every port as it was written.
    let url = Url::parse(&format!("tcp://{}", text.trim())).ok()?;
    Some((url.host_str()?.to_owned(), url.port()))
}
