//! Where a replay keeps its progress: a folder for each source, target and selection, with a store
//! for each shard.
//!
//! Users' progress is found by these names, so what goes into them never changes.

use std::fs;
use std::path::{Path, PathBuf};

use freshet_archive::{Shard, Where};
use freshet_config::{Config, InvalidValue, Settings};
use freshet_model::Token;

/// Of a receiver. Its checkpoint knows each object and signal, so any range or choice of signals
/// can share it.
const SOURCE_KEYS: [&str; 3] = ["s3_bucket", "s3_prefix", "directory"];
/// An exporter's keys that do not change where its data ends up. An unknown key counts, as hiding
/// data is the worse mistake.
const TUNING_KEYS: [&str; 27] = [
    "allow_delete_with_ttl",
    "auth",
    "buffer",
    "cluster_name",
    "compress",
    "compression",
    "create_container",
    "create_schema",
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
/// Ends the name of an empty file that says into how many shards the replay is divided.
const SHARDS_MARK: &str = "-shards";

pub struct State {
    replay: PathBuf,
    shard: Shard,
}

impl State {
    /// `config` is whole but for its storage.
    pub fn locate(root: Option<&Path>, config: &Config) -> Result<Self, InvalidValue> {
        let root = root
            .map(Path::to_owned)
            .or_else(crate::state_home::user_folder);
        let root =
            root.ok_or("there is no home directory to keep progress in; give --state DIR")?;
        let root = std::path::absolute(root).map_err(|error| format!("--state: {error}"))?;
        let shard = config
            .receivers
            .values()
            .find_map(|settings| text(settings, "shard")?.parse().ok());
        Ok(Self {
            replay: root.join(folder_name(config)),
            shard: shard.unwrap_or(Shard::WHOLE),
        })
    }

    /// The directory of this shard's `file_storage`.
    pub fn directory(&self) -> PathBuf {
        self.replay.join(format!("shard-{}", self.shard.index))
    }

    /// A checkpoint refuses another number of shards itself, but a shard that is new has none to
    /// ask.
    pub fn check_shards(&self) -> Result<(), InvalidValue> {
        match self.other_divisions().first() {
            Some((count, _)) => {
                Err(format!("{}: {}", self.replay.display(), self.shard.refusal(*count)).into())
            }
            None => Ok(()),
        }
    }

    pub fn note_shards(&self) {
        let mark = self
            .replay
            .join(format!("{}{SHARDS_MARK}", self.shard.count));
        // With --restart, several shards remove the same mark at once.
        self.other_divisions()
            .into_iter()
            .for_each(|(_, mark)| drop(fs::remove_file(mark)));
        if let Err(error) = fs::write(&mark, "") {
            tracing::warn!("cannot write {}: {error}", mark.display());
        }
    }

    fn other_divisions(&self) -> Vec<(u32, PathBuf)> {
        let entries = fs::read_dir(&self.replay).into_iter().flatten().flatten();
        let marks = entries.filter_map(|entry| {
            Some((
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(SHARDS_MARK)?
                    .parse()
                    .ok()?,
                entry.path(),
            ))
        });
        marks
            .filter(|(count, _)| *count != self.shard.count)
            .collect()
    }
}

fn text(settings: &Settings, key: &str) -> Option<String> {
    settings.clone().take(key).ok().flatten()
}

fn folder_name(config: &Config) -> String {
    let mut parts = Vec::new();
    for settings in config.receivers.values() {
        parts.extend(
            SOURCE_KEYS.map(|key| text(settings, key).unwrap_or_default().trim().to_owned()),
        );
        parts.push(Where::identity(
            &text(settings, "where").unwrap_or_default(),
        ));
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
    let shaping = config
        .processors
        .iter()
        .chain(&config.connectors)
        .filter(|(id, _)| !["batch", "memory_limiter"].contains(&id.kind()));
    parts.extend(shaping.map(|(id, settings)| format!("{id} {}", settings.canonical())));
    parts.extend(
        config
            .exporters
            .iter()
            .map(|(id, settings)| format!("{id} {}", destination(settings.clone()))),
    );
    let hash = parts
        .iter()
        .fold(Token::default(), |hash, part| hash.child(part));
    format!(
        "{}-{}",
        label.trim_start_matches('-'),
        &hash.to_string()[..16]
    )
}

/// What tells an exporter's destination from others, without its secrets.
fn destination(mut settings: Settings) -> String {
    let is_secret = |name: &str| {
        SECRET_WORDS
            .iter()
            .any(|word| name.to_lowercase().contains(word))
    };
    let mut take = |key| {
        settings
            .take::<String>(key)
            .ok()
            .flatten()
            .unwrap_or_default()
    };
    let endpoint = take("endpoint");
    let (address, query) = endpoint.split_once('?').unwrap_or((&endpoint, ""));
    let headers: std::collections::BTreeMap<String, String> =
        settings.take("headers").ok().flatten().unwrap_or_default();
    let named = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .chain(headers.iter().map(|(name, value)| (&**name, &**value)));
    let choices: String = named
        .filter(|(name, _)| !is_secret(name))
        .map(|(name, value)| format!(" {name}={value}"))
        .collect();
    settings.discard(&TUNING_KEYS);
    format!("{address}{choices} {}", settings.canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(sets: &[&str]) -> String {
        let yaml = "yaml:{receivers: {r: {s3_bucket: my.archive, s3_prefix: otel}}, exporters: {e: {endpoint: 'http://db/a'}}, \
                    service: {pipelines: {logs: {receivers: [r], exporters: [e]}}}}";
        folder_name(
            &Config::load(
                &[yaml.to_owned()],
                &Vec::from_iter(sets.iter().map(ToString::to_string)),
            )
            .unwrap(),
        )
    }

    #[test]
    fn the_name_is_that_of_every_release() {
        assert_eq!(
            folder(&["exporters.e.logs_table_name=t"]),
            "myarchive-17aca4dfd10b8dec"
        );
    }

    #[test]
    fn secrets_ranges_and_tuning_do_not_count() {
        for set in [
            "exporters.e.password=x",
            "exporters.e.endpoint=http://db/a?password=x",
            "exporters.e.headers.Authorization=x",
            "exporters.e.timeout=1s",
            "receivers.r.starting_time=2024-03-01",
            "receivers.r.rate=5",
        ] {
            assert_eq!(folder(&[set]), folder(&[]), "{set}");
        }
    }

    #[test]
    fn whatever_chooses_the_records_or_their_place_counts() {
        for set in [
            "exporters.e.endpoint=http://db/b",
            "exporters.e.endpoint=http://db/a?database=b",
            "exporters.e.headers.X-Scope-OrgID=b",
            "exporters.e.logs_table_name=b",
            "receivers.r.s3_prefix=b",
            "receivers.r.where=true",
        ] {
            assert_ne!(folder(&[set]), folder(&[]), "{set}");
        }
        let filtered = [
            "processors.filter.log_conditions=[a]",
            "service.pipelines.logs.processors=[filter]",
        ];
        assert_ne!(folder(&filtered), folder(&[]));
    }
}
