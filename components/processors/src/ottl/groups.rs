//! Reading the lists of `filter` and `transform`, each of which is either flat or made of groups.

use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_model::Signal;
use freshet_ottl::Context;
use serde::Deserialize;
use serde_json::Value as Json;

use super::ErrorMode;

/// A statement or a condition as written, and its dotted key in the settings.
pub(super) struct Source {
    pub key: String,
    pub text: String,
}

impl Source {
    pub fn list(key: &str, texts: Vec<String>) -> Vec<Self> {
        let source = |(index, text)| Self {
            key: format!("{key}.{index}"),
            text,
        };
        texts.into_iter().enumerate().map(source).collect()
    }
}

/// A group as written. A flat list is one group that states nothing else.
pub(super) struct Group {
    pub signal: Signal,
    pub context: Option<Context>,
    pub error_mode: Option<ErrorMode>,
    pub conditions: Vec<Source>,
    pub statements: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupConfig {
    context: Option<String>,
    error_mode: Option<ErrorMode>,
    conditions: Vec<String>,
    statements: Option<Vec<String>>,
    shared_cache: bool,
}

/// What is left of the settings once the lists are taken.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    error_mode: Option<ErrorMode>,
}

/// Which processor's lists are meant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lists {
    Conditions,
    Statements,
}

impl Lists {
    /// Such as `log_statements`.
    pub fn key(self, signal: Signal) -> String {
        let entries = if self == Self::Conditions {
            "conditions"
        } else {
            "statements"
        };
        format!("{}_{entries}", signal.name().trim_end_matches('s'))
    }

    /// Reads the rest of the settings: every signal's groups, and the error mode of those that
    /// state none.
    pub fn read(
        self,
        settings: &mut Settings,
    ) -> Result<(Vec<Group>, Option<ErrorMode>), ConfigError> {
        let mut groups = Vec::new();
        for signal in Signal::OTLP {
            let key = self.key(signal);
            if is_grouped(settings, &key)? {
                let configs: Vec<GroupConfig> = settings.take(&key)?.unwrap_or_default();
                for (index, config) in configs.into_iter().enumerate() {
                    groups.push(self.group(settings, signal, &format!("{key}.{index}"), config)?);
                }
            } else {
                let flat = Source::list(&key, settings.take(&key)?.unwrap_or_default());
                groups.push(self.flat(signal, flat));
            }
        }
        Ok((groups, settings.parse::<Config>()?.error_mode))
    }

    pub fn flat(self, signal: Signal, entries: Vec<Source>) -> Group {
        let (conditions, statements) = if self == Self::Conditions {
            (entries, Vec::new())
        } else {
            (Vec::new(), entries)
        };
        Group {
            signal,
            context: None,
            error_mode: None,
            conditions,
            statements,
        }
    }

    fn group(
        self,
        settings: &Settings,
        signal: Signal,
        key: &str,
        config: GroupConfig,
    ) -> Result<Group, ConfigError> {
        let error = |name: &str, why: String| settings.error(&format!("{key}.{name}"), why);
        if self == Self::Conditions && config.statements.is_some() {
            return Err(error(
                "statements",
                "a filter has only conditions; transform runs statements".into(),
            ));
        }
        if config.shared_cache {
            let why = "not supported: put the statements that share a cache in one group";
            return Err(error("shared_cache", why.into()));
        }
        let context = config
            .context
            .filter(|name| !name.is_empty())
            .map(|name| context_of(signal, name.parse()?));
        Ok(Group {
            signal,
            context: context
                .transpose()
                .map_err(|why| error("context", why.into()))?,
            error_mode: config.error_mode,
            conditions: Source::list(&format!("{key}.conditions"), config.conditions),
            statements: Source::list(
                &format!("{key}.statements"),
                config.statements.unwrap_or_default(),
            ),
        })
    }
}

/// `context`, if `signal` has it.
pub(super) fn context_of(signal: Signal, context: Context) -> Result<Context, InvalidValue> {
    context
        .occurs_in(signal)
        .then_some(context)
        .ok_or_else(|| format!("{signal} have no {context} context").into())
}

/// Also refuses what YAML has made of a mistyped entry, before that is taken for a group.
fn is_grouped(settings: &Settings, key: &str) -> Result<bool, ConfigError> {
    let entries: Vec<Json> = settings.clone().take(key)?.unwrap_or_default();
    let grouped = entries.first().is_some_and(Json::is_object);
    for (index, entry) in entries.iter().enumerate() {
        let why = match entry {
            Json::Object(map) if map.keys().any(|name| name.contains(['(', '[', '"'])) => {
                "YAML reads this as a map, because it has a colon and a space; put it in single \
                 quotes"
            }
            Json::Null => "the entry is empty",
            _ if entry.is_object() != grouped => {
                "flat entries and groups cannot be mixed in one list"
            }
            _ => continue,
        };
        return Err(settings.error(&format!("{key}.{index}"), why));
    }
    Ok(grouped)
}
