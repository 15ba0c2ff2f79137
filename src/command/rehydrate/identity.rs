//! What tells one replay from another.
//!
//! Users' progress is found by the name of its folder, so what goes into that never changes.

use std::collections::BTreeMap;

use freshet_archive::{FilterSettings, Where, format_identity};
use freshet_config::{Config, Settings};
use freshet_model::Token;

/// Of a receiver. Its checkpoint knows each object and signal, so any range or choice of signals
/// can share it.
const SOURCE_KEYS: [&[&str]; 3] = [
    &["s3_bucket", "bucket_name", "container"],
    &["s3_prefix", "folder_name", "root_folder"],
    &["directory"],
];
/// An exporter's keys that do not change where its data ends up. An unknown key counts, as hiding
/// data is the worse mistake.
const TUNING_KEYS: [&str; 29] = [
    "allow_delete_with_ttl",
    "auth",
    "buffer",
    "cluster_name",
    "compress",
    "compression",
    "create_container",
    "create_schema",
    "credentials",
    "credentials_file",
    "database_engine",
    "dead_letter",
    "encoding",
    "headers",
    "json",
    "max_array_length",
    "max_connections",
    "max_open_tables",
    "max_request_size",
    "max_string_bytes",
    "on_expired",
    "password",
    "retry_on_failure",
    "sending_queue",
    "table_engine",
    "timeout",
    "tls",
    "ttl",
    "username",
];
/// A header or a parameter with one of these in its name is a secret. Any other may choose a tenant
/// or a database.
const SECRET_WORDS: [&str; 5] = ["auth", "key", "password", "token", "user"];
/// Parameters of an endpoint that only tune the connection.
const TUNING_PARAMETERS: [&str; 6] = [
    "compress",
    "dial_timeout",
    "max_execution_time",
    "read_timeout",
    "timeout",
    "tls",
];

pub fn text(settings: &Settings, key: &str) -> Option<String> {
    settings.clone().take(key).ok().flatten()
}

fn source_parts(settings: &Settings) -> [String; 3] {
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| text(settings, key));
    SOURCE_KEYS.map(|keys| first_of(keys).unwrap_or_default().trim().to_owned())
}

fn digest(parts: &[String]) -> String {
    let hash = parts
        .iter()
        .fold(Token::default(), |hash, part| hash.child(part));
    hash.to_string()[..16].to_owned()
}

/// The name of the folder for the source, the selection and the target of `config`.
pub fn folder_name(config: &Config) -> String {
    let mut parts = Vec::new();
    for settings in config.receivers.values() {
        parts.extend(source_parts(settings));
        parts.push(condition(settings));
    }
    let source = parts
        .iter()
        .find(|part| !part.is_empty())
        .and_then(|part| part.rsplit('/').next());
    let label: String = source
        .unwrap_or_default()
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
        .take(40)
        .collect();
    parts.extend(shaping(config));
    let exporters = config.exporters.iter();
    parts.extend(
        exporters.map(|(id, settings)| format!("{id} {}", Destination::of(settings).spelled(&[]))),
    );
    format!("{}-{}", label.trim_start_matches('-'), digest(&parts))
}

/// What decides which records an object gives.
fn condition(receiver: &Settings) -> String {
    let filter: Option<FilterSettings> = receiver.clone().take("filter").ok().flatten();
    Where::identity(&text(receiver, "where").unwrap_or_default())
        + &format_identity(receiver)
        + &filter.unwrap_or_default().identity()
}

fn shaping(config: &Config) -> impl Iterator<Item = String> {
    let all = config.processors.iter().chain(&config.connectors);
    all.filter(|(id, _)| !["batch", "memory_limiter"].contains(&id.kind()))
        .map(|(id, settings)| format!("{id} {}", settings.canonical()))
}

/// Stands for the source and the target alone. Two replays with one route can repeat each other.
pub fn route(config: &Config) -> String {
    let mut parts = Vec::from_iter(config.receivers.values().flat_map(source_parts));
    for (id, settings) in &config.exporters {
        let spelled = Destination::of(settings).spelled(&TUNING_PARAMETERS);
        parts.push(format!(
            "{id} {}",
            spelled.replace("//localhost", "//127.0.0.1")
        ));
    }
    digest(&parts)
}

/// Stands for which records are sent, through what, and to what name of a host. Within a route,
/// replays that agree in it can share their progress.
pub fn selection(config: &Config) -> String {
    let mut parts = Vec::from_iter(config.receivers.values().map(condition));
    parts.extend(shaping(config));
    parts.extend(
        config
            .exporters
            .values()
            .map(|settings| Destination::of(settings).address),
    );
    digest(&parts)
}

/// Stands for the options that say how objects are read.
pub fn reading(config: &Config) -> String {
    config.receivers.values().map(format_identity).collect()
}

/// Stands for the processors.
pub fn processing(config: &Config) -> String {
    digest(&Vec::from_iter(shaping(config)))
}

/// Stands for the secret headers of the exporters. `None` if they have none.
pub fn api_key(config: &Config) -> Option<String> {
    let destinations = config.exporters.values().map(Destination::of);
    let mut secrets = Vec::from_iter(destinations.flat_map(|destination| destination.api_keys));
    if secrets.is_empty() {
        return None;
    }
    // The same key gives another digest for each target.
    secrets.push(route(config));
    Some(digest(&secrets))
}

/// An exporter's settings, sorted by whether they choose where its data ends up.
struct Destination {
    address: String,
    /// Parameters and headers, which may choose a tenant or a database.
    choices: Vec<(String, String)>,
    /// Secret headers, which may do so too.
    api_keys: Vec<String>,
    rest: Settings,
}

impl Destination {
    fn of(settings: &Settings) -> Self {
        let is_secret = |name: &str| {
            SECRET_WORDS
                .iter()
                .any(|word| name.to_lowercase().contains(word))
        };
        let mut rest = settings.clone();
        let endpoint: String = rest.take("endpoint").ok().flatten().unwrap_or_default();
        let (address, query) = endpoint.split_once('?').unwrap_or((&endpoint, ""));
        let headers: BTreeMap<String, String> =
            rest.take("headers").ok().flatten().unwrap_or_default();
        let headers = headers.iter().map(|(name, value)| (&**name, &**value));
        let parameters = query.split('&').filter_map(|pair| pair.split_once('='));
        let choices = parameters
            .chain(headers.clone())
            .filter(|(name, _)| !is_secret(name));
        let api_keys = headers.filter(|(name, _)| is_secret(name));
        rest.discard(&TUNING_KEYS);
        Self {
            address: address.to_owned(),
            choices: choices
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
            api_keys: api_keys.map(|(_, value)| value.to_owned()).collect(),
            rest,
        }
    }

    fn spelled(&self, ignored: &[&str]) -> String {
        let choices = self
            .choices
            .iter()
            .filter(|(name, _)| !ignored.contains(&name.as_str()));
        let choices: String = choices
            .map(|(name, value)| format!(" {name}={value}"))
            .collect();
        format!("{}{choices} {}", self.address, self.rest.canonical())
    }
}
