//! Reading `--config` and `--set` arguments into one tree.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::fs::File;
use std::io::Read;

use crate::node::{Node, Value};
use crate::yaml::{self, Growth, MAX_DEPTH};
use crate::{ConfigError, InvalidValue};

const MAX_FILE_MIB: u64 = 4;

/// The whole configuration before expansion.
pub(crate) struct Merged {
    pub root: Node,
    /// The keys under `processors` that a `--set` names.
    pub set_processors: Vec<String>,
}

/// Merges `sources` and then `sets`, each over those before it.
pub(crate) fn merged(
    sources: &[String],
    sets: &[String],
    growth: &mut Growth,
) -> Result<Merged, ConfigError> {
    if sources.is_empty() {
        return Err(ConfigError::new(
            "",
            "no configuration was given; pass --config FILE",
        ));
    }
    let mut root = Node::from(Value::Map(BTreeMap::new()));
    for source in sources {
        let (name, text) = read_source(source)?;
        let document = text.and_then(|text| yaml::parse(&text, growth));
        document
            .and_then(|node| merge_document(&mut root, node))
            .map_err(|why| ConfigError::new(name, why))?;
    }
    let mut only_sets = Node::default();
    for set in sets {
        let Some((key, value)) = set.split_once('=') else {
            return Err(ConfigError::new(
                "--set",
                "expected KEY=VALUE, such as processors.batch.timeout=2s",
            ));
        };
        let key = key.trim();
        let path = key.replace('.', "::");
        yaml::parse(value.trim(), growth)
            .and_then(|node| {
                merge_at(&mut only_sets, &path, node.clone())?;
                merge_at(&mut root, &path, node)
            })
            .map_err(|why| {
                ConfigError::new(
                    format!("--set {key}"),
                    format!("{why}; the value is YAML, so text may need quotes"),
                )
            })?;
    }
    let processors = only_sets.get("processors").and_then(Node::entries);
    let set_processors = processors
        .into_iter()
        .flat_map(BTreeMap::keys)
        .cloned()
        .collect();
    Ok(Merged {
        root,
        set_processors,
    })
}

/// A name for the source that is safe to show, and its text.
fn read_source(source: &str) -> Result<(&str, Result<String, InvalidValue>), ConfigError> {
    // One letter before a colon is a Windows drive.
    let is_scheme =
        |word: &str| word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match source
        .split_once(':')
        .filter(|(scheme, _)| is_scheme(scheme))
        .unwrap_or(("file", source))
    {
        ("file", path) => Ok((path, read_file(path))),
        ("yaml", text) => Ok(("--config yaml", Ok(text.to_owned()))),
        ("env", name) => Ok((
            source,
            read_variable(name).and_then(|text| text.ok_or("the variable is not set".into())),
        )),
        (scheme, _) => {
            let why = format!(
                "the scheme `{scheme}:` is not supported; use a path, file:, env: or yaml:"
            );
            Err(ConfigError::new("--config", why))
        }
    }
}

fn merge_document(root: &mut Node, document: Node) -> Result<(), InvalidValue> {
    match document.value {
        Value::Null => Ok(()),
        Value::Map(entries) => entries
            .into_iter()
            .try_for_each(|(path, node)| merge_at(root, &path, node)),
        _ => Err(format!(
            "expected a map of sections such as `receivers:`, found {}",
            document.kind()
        )
        .into()),
    }
}

fn merge_at(root: &mut Node, path: &str, node: Node) -> Result<(), InvalidValue> {
    let keys: Vec<&str> = path.split("::").collect();
    if keys.len() > MAX_DEPTH {
        return Err(format!("a key is nested more than {MAX_DEPTH} levels deep").into());
    }
    if keys.contains(&"") {
        return Err("a key is empty".into());
    }
    root.merge(node.nested_in(&keys));
    Ok(())
}

/// A file's text, without a byte-order mark.
pub(crate) fn read_file(path: &str) -> Result<String, InvalidValue> {
    let limit = MAX_FILE_MIB << 20;
    let mut bytes = Vec::new();
    let length = File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the file: {error}"))?;
    if length as u64 > limit {
        return Err(format!("the file is larger than {MAX_FILE_MIB} MiB").into());
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()]
            .split(|byte| *byte == b'\n')
            .count();
        format!("line {line} is not UTF-8; save the file as UTF-8")
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned())
}

/// An environment variable's value, if it is set.
pub(crate) fn read_variable(name: &str) -> Result<Option<String>, InvalidValue> {
    match env::var(name) {
        Ok(text) => Ok(Some(text)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(format!("the variable {name} is not UTF-8").into()),
    }
}
