//! The receiver's settings, under the Go collector's keys.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::Signal;
use freshet_net::{Endpoint, HttpOptions, HttpTimeouts, ServerTls};
use freshet_runtime::{Auth, IntakeSettings};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::compression::Compression;
use super::cors::Cors;
use super::http::Site;
use freshet_net::{Header, Headers};

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that protobuf allows in one message.
pub(super) const MAX_REQUEST_BYTES: usize = 2 << 30;

pub(super) struct Config {
    pub servers: Vec<ServerConfig>,
    pub intake: IntakeSettings,
}

pub(super) struct ServerConfig {
    pub protocol: Protocol,
    pub endpoint: Endpoint,
    pub tls: Option<ServerTls>,
    pub auth: Option<Auth>,
    /// Batches carry their requests' headers.
    pub include_metadata: bool,
    /// For a request, both as sent and decompressed.
    pub max_bytes: usize,
    pub read_timeout: Duration,
    pub timeouts: HttpTimeouts,
    pub options: HttpOptions,
}

pub(super) enum Protocol {
    Grpc,
    Http(Box<Site>),
}

impl Protocol {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Grpc => "grpc",
            Self::Http(_) => "http",
        }
    }
}

/// Nothing may be left when the protocols and the intake have taken their keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rest {}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        let mut servers = Vec::new();
        // A protocol is on if its key is there, even with no value.
        let Keys(names) = settings.clone().take("protocols")?.unwrap_or_default();
        for name in &names {
            let mut block = Block {
                settings: &mut settings,
                name,
            };
            servers.push(match name.as_str() {
                "grpc" => block.grpc()?,
                "http" => block.http()?,
                _ => return Err(block.error("", "unknown key; the protocols are grpc and http")),
            });
        }
        if servers.is_empty() {
            return Err(settings.error("protocols", "name at least one of grpc and http"));
        }
        let intake = IntakeSettings::take(&mut settings)?;
        let Rest {} = settings.parse()?;
        Ok(Self { servers, intake })
    }
}

/// A map's keys. Read as a plain map, it would lose those that have no value.
#[derive(Default)]
struct Keys(Vec<String>);

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct("Keys", &[], Self::default())
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, IgnoredAny)) = map.next_entry()? {
            self.0.push(key);
        }
        Ok(self)
    }
}

/// One protocol's keys.
struct Block<'a> {
    settings: &'a mut Settings,
    name: &'a str,
}

impl Block<'_> {
    fn grpc(&mut self) -> Result<ServerConfig, ConfigError> {
        self.ignore(&[
            "read_buffer_size",
            "write_buffer_size",
            "keepalive.enforcement_policy",
            "keepalive.server_parameters.max_connection_age_grace",
        ]);
        let max_bytes = self
            .size("max_recv_msg_size_mib", 1 << 20)?
            .unwrap_or(4 << 20);
        let mut server = self.server(Protocol::Grpc, 4317, max_bytes)?;
        let ServerConfig {
            options, timeouts, ..
        } = &mut server;
        let streams = self
            .take("max_concurrent_streams")?
            .filter(|streams| *streams > 0);
        options.max_streams = streams.unwrap_or(options.max_streams);
        let mut parameter = |name| self.duration(&format!("keepalive.server_parameters.{name}"));
        timeouts.idle = parameter("max_connection_idle")?.unwrap_or(timeouts.idle);
        options.max_age = parameter("max_connection_age")?.unwrap_or(options.max_age);
        options.ping_after = parameter("time")?;
        options.ping_timeout = parameter("timeout")?.unwrap_or(options.ping_timeout);
        Ok(server)
    }

    fn http(&mut self) -> Result<ServerConfig, ConfigError> {
        self.ignore(&["write_timeout"]);
        let site = Site {
            paths: self.paths()?,
            compressions: self.compressions()?,
            cors: self.take::<Cors>("cors")?.unwrap_or_default(),
            headers: self.response_headers()?,
        };
        site.cors.check().map_err(|why| self.error("cors", why))?;
        let max_bytes = self.size("max_request_body_size", 1)?.unwrap_or(20 << 20);
        let mut server = self.server(Protocol::Http(Box::new(site)), 4318, max_bytes)?;
        let ServerConfig {
            options, timeouts, ..
        } = &mut server;
        timeouts.header = self
            .duration("read_header_timeout")?
            .unwrap_or(timeouts.header);
        timeouts.idle = self.duration("idle_timeout")?.unwrap_or(timeouts.idle);
        options.keep_alive = self.take("keep_alives_enabled")?.unwrap_or(true);
        Ok(server)
    }

    fn server(
        &mut self,
        protocol: Protocol,
        port: u16,
        max_bytes: usize,
    ) -> Result<ServerConfig, ConfigError> {
        self.settings.refuse(
            &self.key("middlewares"),
            "there are no middleware extensions",
        )?;
        Ok(ServerConfig {
            include_metadata: self.take("include_metadata")?.unwrap_or(false),
            protocol,
            endpoint: self.endpoint(port)?,
            tls: ServerTls::take(self.settings, &self.key("tls"))?,
            auth: self.take("auth")?,
            max_bytes,
            read_timeout: self.duration("read_timeout")?.unwrap_or(READ_TIMEOUT),
            timeouts: HttpTimeouts::default(),
            options: HttpOptions::default(),
        })
    }

    fn endpoint(&mut self, port: u16) -> Result<Endpoint, ConfigError> {
        let transport = self.take::<String>("transport")?;
        match transport.as_deref().unwrap_or("tcp") {
            "tcp" | "tcp4" | "tcp6" => {
                Ok(self.take("endpoint")?.unwrap_or(Endpoint::localhost(port)))
            }
            "unix" => match self
                .take::<String>("endpoint")?
                .filter(|path| !path.is_empty())
            {
                Some(path) => Ok(Endpoint::Unix(path.trim_start_matches("unix://").into())),
                None => {
                    Err(self.error("endpoint", "the unix transport needs the path of a socket"))
                }
            },
            _ => Err(self.error("transport", "expected tcp, tcp4, tcp6 or unix")),
        }
    }

    fn paths(&mut self) -> Result<Vec<(String, Signal)>, ConfigError> {
        let mut paths: Vec<(String, Signal)> = Vec::new();
        for signal in Signal::OTLP {
            let key = format!("{signal}_url_path");
            let given = self.take(&key)?.unwrap_or_else(|| format!("/v1/{signal}"));
            let path = format!("/{}", given.trim_start_matches('/'));
            if !path
                .parse::<hyper::Uri>()
                .is_ok_and(|uri| uri.path() == path)
            {
                return Err(self.error(&key, "expected a URL path, with no query"));
            }
            if let Some((_, other)) = paths.iter().find(|(taken, _)| *taken == path) {
                return Err(self.error(&key, format!("{other} have the same path")));
            }
            paths.push((path, signal));
        }
        Ok(paths)
    }

    fn compressions(&mut self) -> Result<Vec<Compression>, ConfigError> {
        const KEY: &str = "compression_algorithms";
        let Some(names) = self.take::<Vec<String>>(KEY)? else {
            return Ok(Compression::ALL.into());
        };
        let known = names
            .iter()
            .map(|name| Compression::named(name))
            .collect::<Option<_>>();
        known.ok_or_else(|| {
            self.error(
                KEY,
                format!("each is one of {}", Compression::list(&Compression::ALL)),
            )
        })
    }

    fn response_headers(&mut self) -> Result<HeaderMap, ConfigError> {
        const KEY: &str = "response_headers";
        let Headers(pairs) = self.take(KEY)?.unwrap_or_default();
        let header = |Header { name, value }: &Header| {
            HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value.expose()).ok())
        };
        let headers = pairs.iter().map(header).collect::<Option<_>>();
        headers.ok_or_else(|| {
            self.error(
                KEY,
                "a name or a value has a character that HTTP does not allow",
            )
        })
    }

    /// In bytes. As in Go, 0 asks for the default.
    fn size(&mut self, key: &str, unit: usize) -> Result<Option<usize>, ConfigError> {
        match self
            .take::<usize>(key)?
            .map(|count| count.saturating_mul(unit))
        {
            Some(bytes) if bytes > MAX_REQUEST_BYTES => {
                Err(self.error(key, "a request can be at most 2 GiB"))
            }
            bytes => Ok(bytes.filter(|bytes| *bytes > 0)),
        }
    }

    /// 0 asks for the default.
    fn duration(&mut self, key: &str) -> Result<Option<Duration>, ConfigError> {
        Ok(self
            .take(key)?
            .map(|GoDuration(duration)| duration)
            .filter(|duration| !duration.is_zero()))
    }

    fn ignore(&mut self, keys: &[&str]) {
        let keys = Vec::from_iter(keys.iter().map(|key| self.key(key)));
        self.settings
            .ignore_go_only(&Vec::from_iter(keys.iter().map(String::as_str)));
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, ConfigError> {
        self.settings.take(&self.key(key))
    }

    fn error(&self, key: &str, message: impl Into<String>) -> ConfigError {
        self.settings.error(&self.key(key), message)
    }

    fn key(&self, key: &str) -> String {
        format!("protocols.{}.{key}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(protocols: &str) -> Result<Vec<ServerConfig>, String> {
        let settings = Settings::from_yaml("otlp", &format!("protocols: {protocols}")).unwrap();
        Config::read(settings)
            .map(|config| config.servers)
            .map_err(|error| error.to_string())
    }

    fn endpoints(protocols: &str) -> Vec<String> {
        read(protocols)
            .unwrap()
            .iter()
            .map(|server| server.endpoint.to_string())
            .collect()
    }

    #[test]
    fn a_bare_key_turns_its_protocol_on_for_this_machine() {
        assert_eq!(
            endpoints("{grpc: , http: }"),
            ["localhost:4317", "localhost:4318"]
        );
        assert_eq!(endpoints("{http: {}}"), ["localhost:4318"]);
        assert_eq!(
            endpoints("{grpc: {transport: unix, endpoint: /run/a.sock}}"),
            ["unix:///run/a.sock"]
        );
    }

    #[test]
    fn the_go_collectors_keys_are_honoured() {
        let servers = read(
            "{grpc: {max_recv_msg_size_mib: 32, max_concurrent_streams: 16, read_buffer_size: \
             1024,
                keepalive: {server_parameters: {max_connection_idle: 11s, max_connection_age: 12s,
                max_connection_age_grace: 13s, time: 30s, timeout: 5s}, enforcement_policy: \
             {min_time: 10s}}},
              http: {include_metadata: true, logs_url_path: log/ingest, response_headers: [{name: \
             a, value: b}]}}",
        );
        let [
            grpc,
            ServerConfig {
                protocol: Protocol::Http(site),
                ..
            },
        ] = &servers.unwrap()[..]
        else {
            panic!()
        };
        assert_eq!((grpc.max_bytes, grpc.options.max_streams), (32 << 20, 16));
        assert_eq!(
            (grpc.timeouts.idle.as_secs(), grpc.options.max_age.as_secs()),
            (11, 12)
        );
        assert_eq!(
            (site.paths[0].0.as_str(), site.headers["a"].as_bytes()),
            ("/log/ingest", &b"b"[..])
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (protocols, expected) in [
            ("{}", "at least one"),
            ("{thrift: }", "protocols::thrift: unknown key"),
            ("{grpc: {endpont: ':1'}}", "endpoint"),
            ("{grpc: {transport: udp}}", "protocols::grpc::transport"),
            ("{grpc: {middlewares: [{id: a}]}}", "not supported"),
            ("{grpc: {max_recv_msg_size_mib: 4096}}", "2 GiB"),
            ("{grpc: {auth: {}}}", "authenticator"),
            ("{http: {tls: {cert_file: a.pem}}}", "key_file"),
            ("{http: {logs_url_path: /v1/traces}}", "same path"),
            ("{http: {compression_algorithms: [br]}}", "gzip"),
            (
                "{http: {response_headers: {a: \"b\\nc\"}}}",
                "does not allow",
            ),
        ] {
            let error = read(protocols).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
