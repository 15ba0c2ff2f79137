//! The processors that run OTTL, and what they share: the two forms of a list, contexts, and `error_mode`.

mod errors;
mod filter;
mod transform;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Signal};
use freshet_ottl::{CompileError, Condition, Context, Item, infer_context, require_prefixes};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub(crate) use errors::ErrorMode;
use errors::Guarded;
pub use filter::FILTER;
pub use transform::TRANSFORM;

const NO_PROFILES: &str = "Freshet has no profiles pipelines";

/// What is left of the settings once the lists are taken.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    error_mode: ErrorMode,
}

/// A statement or a condition as written, and its dotted key in the settings.
struct Source {
    key: String,
    text: String,
}

impl Source {
    fn list(key: &str, texts: Vec<String>) -> Vec<Self> {
        let source = |(index, text)| Self { key: format!("{key}.{index}"), text };
        texts.into_iter().enumerate().map(source).collect()
    }
}

/// A list such as `log_statements`.
enum Form<Group> {
    Flat(Vec<Source>),
    /// Each group with its dotted key.
    Grouped(Vec<(String, Group)>),
}

impl<Group: DeserializeOwned> Form<Group> {
    fn take(settings: &mut Settings, key: &str) -> Result<Self, ConfigError> {
        let entries: Vec<Json> = settings.clone().take(key)?.unwrap_or_default();
        let grouped = entries.first().is_some_and(Json::is_object);
        for (index, entry) in entries.iter().enumerate() {
            let why = match entry {
                Json::Object(map) if map.keys().any(|name| name.contains(['(', '[', '"'])) => {
                    "YAML reads this as a map, because it has a colon and a space; put it in single quotes"
                }
                Json::Null => "the entry is empty",
                _ if entry.is_object() != grouped => "flat entries and groups cannot be mixed in one list",
                _ => continue,
            };
            return Err(settings.error(&format!("{key}.{index}"), why));
        }
        if !grouped {
            return Ok(Self::Flat(Source::list(key, settings.take(key)?.unwrap_or_default())));
        }
        let groups: Vec<Group> = settings.take(key)?.unwrap_or_default();
        Ok(Self::Grouped((0..).map(|index| format!("{key}.{index}")).zip(groups).collect()))
    }
}

/// Compiles the OTTL of one signal, and gives each mistake its place in the config.
#[derive(Clone, Copy)]
struct Loader<'a> {
    settings: &'a Settings,
    signal: Signal,
    mode: ErrorMode,
}

type Compile<T> = fn(&str, Context) -> Result<T, CompileError>;

impl Loader<'_> {
    fn with_mode(self, mode: Option<ErrorMode>) -> Self {
        Self { mode: mode.unwrap_or(self.mode), ..self }
    }

    /// The `context` of the group at `key`, if it has one.
    fn stated_context(self, key: &str, name: Option<&str>) -> Result<Option<Context>, ConfigError> {
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
        let key = format!("{key}.context");
        let context = name.parse().map_err(|why: String| self.settings.error(&key, why))?;
        self.check(&key, context).map(Some)
    }

    /// The innermost context that any of `sources` needs, if any says.
    fn inferred_context<'s>(
        self,
        sources: impl IntoIterator<Item = &'s Source>,
    ) -> Result<Option<Context>, ConfigError> {
        let sources = Vec::from_iter(sources);
        let innermost =
            sources.iter().try_fold(None, |innermost: Option<Context>, Source { key, text }| {
                let context =
                    infer_context(text).map_err(|error| self.settings.error(key, error.to_string()))?;
                Ok(innermost.max(context.map(|context| self.check(key, context)).transpose()?))
            })?;
        // With no context at all the caller's message is the better one, as it can point out a misspelt prefix.
        for Source { key, text } in sources.into_iter().filter(|_| innermost.is_some()) {
            require_prefixes(text).map_err(|error| self.settings.error(key, error.to_string()))?;
        }
        Ok(innermost)
    }

    fn check(self, key: &str, context: Context) -> Result<Context, ConfigError> {
        let why = || format!("{} have no {context} context", self.signal.name());
        context.occurs_in(self.signal).then_some(context).ok_or_else(|| self.settings.error(key, why()))
    }

    /// The error for a source that names no context. A misspelt prefix looks like that too, and is pointed out.
    fn no_context<T>(self, source: &Source, compile: Compile<T>) -> ConfigError {
        let likely = [Context::Log, Context::Span].into_iter().find(|context| context.occurs_in(self.signal));
        let likely = likely.unwrap_or(Context::DataPoint);
        let advice = format!(
            "cannot infer the context; give each path its prefix, as in {likely}.attributes, or use a group with `context`"
        );
        let why = compile(&source.text, likely).map_or_else(|error| error.to_string(), |_| advice);
        self.settings.error(&source.key, why)
    }

    fn compile<'s, T>(
        self,
        sources: impl IntoIterator<Item = &'s Source>,
        context: Context,
        compile: Compile<T>,
    ) -> Result<Vec<Guarded<T>>, ConfigError> {
        let guarded = |Source { key, text }: &Source| match compile(text, context) {
            Ok(code) => Ok(Guarded::new(code, self.mode, self.settings.error(key, "").to_string())),
            Err(error) => Err(self.settings.error(key, error.to_string())),
        };
        sources.into_iter().map(guarded).collect()
    }
}

/// Whether `text` may use a converter whose result differs from run to run.
pub(crate) fn may_vary(text: &str) -> bool {
    ["Now", "UUID"].iter().any(|name| text.contains(name))
}

fn any_holds(conditions: &mut [Guarded<Condition>], item: &Item<'_>) -> Result<bool, String> {
    for condition in conditions {
        if condition.run(|condition| condition.holds(item))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Passes the batch on, or rejects it whole: half-edited data may still hold what should have been redacted.
fn conclude(batch: Batch, outcome: Result<(), String>, out: &mut Vec<Batch>) {
    match outcome {
        Ok(()) => out.push(batch),
        Err(reason) => batch.into_parts().1.rejected(reason),
    }
}
