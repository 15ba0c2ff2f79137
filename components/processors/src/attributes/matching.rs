//! `include` and `exclude`: which records `attributes` edits, and `filter` keeps.

use std::borrow::Cow;

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{
    AnyValue, InstrumentationScope, KeyValue, LogRecord, Metric, Span, span,
};
use freshet_ottl::{RunError, go_regex};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

use super::values::{find, from_config, text, value_of};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub match_type: Option<MatchType>,
    pub services: Vec<String>,
    pub span_names: Vec<String>,
    pub span_kinds: Vec<String>,
    pub log_bodies: Vec<String>,
    pub log_severity_texts: Vec<String>,
    pub log_severity_number: Option<Severity>,
    pub metric_names: Vec<String>,
    pub attributes: Vec<AttributeConfig>,
    pub resources: Vec<AttributeConfig>,
    pub libraries: Vec<LibraryConfig>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MatchType {
    Strict,
    Regexp,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Severity {
    pub min: i32,
    pub match_undefined: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttributeConfig {
    key: String,
    value: Option<Json>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LibraryConfig {
    name: String,
    version: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum Record<'a> {
    Log(&'a LogRecord),
    Span(&'a Span),
    Metric(&'a Metric),
}

/// A record with what it lies in.
struct Subject<'a> {
    resource: &'a [KeyValue],
    scope: Option<&'a InstrumentationScope>,
    record: Record<'a>,
}

#[derive(Clone, Copy)]
enum Field {
    Service,
    ScopeName,
    ScopeVersion,
    Name,
    SpanKind,
    Body,
    SeverityText,
}

pub(crate) enum Pattern {
    Exact(String),
    Regex(Regex),
}

impl Pattern {
    pub fn new(match_type: MatchType, text: String) -> Result<Self, RunError> {
        match match_type {
            MatchType::Strict => Ok(Self::Exact(text)),
            MatchType::Regexp => go_regex(&text).map(Self::Regex),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == text,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

enum Wanted {
    Present,
    Equal(AnyValue),
    Matching(Regex),
}

enum Property {
    /// One of the patterns matches.
    Text(Field, Vec<Pattern>),
    Severity(Severity),
    Attribute(String, Wanted),
    Resource(String, Wanted),
}

pub(crate) struct Selection {
    /// Each is empty if it is not set.
    include: Vec<Property>,
    exclude: Vec<Property>,
    /// The signals that some property makes no sense for, each with the error to give.
    misfits: Vec<(Signal, String)>,
}

impl Selection {
    pub fn load(
        settings: &Settings,
        include: Option<Config>,
        exclude: Option<Config>,
    ) -> Result<Self, ConfigError> {
        Self::load_below(settings, "", include, exclude)
    }

    /// The same, for keys that begin with `prefix`.
    pub fn load_below(
        settings: &Settings,
        prefix: &str,
        include: Option<Config>,
        exclude: Option<Config>,
    ) -> Result<Self, ConfigError> {
        let mut misfits = Vec::new();
        let mut load = |side: &str, config: Option<Config>| {
            let Some(config) = config else {
                return Ok(Vec::new());
            };
            Loader {
                settings,
                side: &format!("{prefix}{side}"),
                match_type: config.match_type,
                misfits: &mut misfits,
            }
            .properties(config)
        };
        Ok(Self {
            include: load("include", include)?,
            exclude: load("exclude", exclude)?,
            misfits,
        })
    }

    pub fn misfit(&self, signal: Signal) -> Option<&str> {
        self.misfits
            .iter()
            .find(|(unfit, _)| *unfit == signal)
            .map(|(_, error)| error.as_str())
    }

    pub fn admits(
        &self,
        resource: &[KeyValue],
        scope: Option<&InstrumentationScope>,
        record: Record<'_>,
    ) -> bool {
        let subject = Subject {
            resource,
            scope,
            record,
        };
        let has_all =
            |properties: &[Property]| properties.iter().all(|property| subject.has(property));
        has_all(&self.include) && (self.exclude.is_empty() || !has_all(&self.exclude))
    }
}

/// Reads `include` or `exclude`.
struct Loader<'a> {
    settings: &'a Settings,
    side: &'a str,
    match_type: Option<MatchType>,
    misfits: &'a mut Vec<(Signal, String)>,
}

impl Loader<'_> {
    fn properties(&mut self, config: Config) -> Result<Vec<Property>, ConfigError> {
        let is_kind = |name: &String| span::SpanKind::from_str_name(name).is_some();
        if self.match_type == Some(MatchType::Strict) && !config.span_kinds.iter().all(is_kind) {
            return Err(self.error("span_kinds", "expected names such as SPAN_KIND_SERVER"));
        }
        let mut properties = Vec::new();
        let lists = [
            ("services", Signal::Traces, Field::Service, config.services),
            ("span_names", Signal::Traces, Field::Name, config.span_names),
            (
                "span_kinds",
                Signal::Traces,
                Field::SpanKind,
                config.span_kinds,
            ),
            ("log_bodies", Signal::Logs, Field::Body, config.log_bodies),
            (
                "log_severity_texts",
                Signal::Logs,
                Field::SeverityText,
                config.log_severity_texts,
            ),
            (
                "metric_names",
                Signal::Metrics,
                Field::Name,
                config.metric_names,
            ),
        ];
        for (key, signal, field, texts) in lists.into_iter().filter(|(.., texts)| !texts.is_empty())
        {
            self.only_for(key, &[signal]);
            let patterns = (0..)
                .zip(texts)
                .map(|(index, text)| self.pattern(&format!("{key}.{index}"), text));
            properties.push(Property::Text(field, patterns.collect::<Result<_, _>>()?));
        }
        if let Some(severity) = config.log_severity_number {
            self.only_for("log_severity_number", &[Signal::Logs]);
            properties.push(Property::Severity(severity));
        }
        for (index, LibraryConfig { name, version }) in config.libraries.into_iter().enumerate() {
            let parts = [(Field::ScopeName, name)]
                .into_iter()
                .chain(version.map(|text| (Field::ScopeVersion, text)));
            for (field, text) in parts {
                properties.push(Property::Text(
                    field,
                    vec![self.pattern(&format!("libraries.{index}"), text)?],
                ));
            }
        }
        for (index, AttributeConfig { key, value }) in config.attributes.into_iter().enumerate() {
            self.only_for("attributes", &[Signal::Logs, Signal::Traces]);
            properties.push(Property::Attribute(
                key,
                self.wanted(&format!("attributes.{index}.value"), value)?,
            ));
        }
        for (index, AttributeConfig { key, value }) in config.resources.into_iter().enumerate() {
            properties.push(Property::Resource(
                key,
                self.wanted(&format!("resources.{index}.value"), value)?,
            ));
        }
        if properties.is_empty() {
            return Err(self.settings.error(
                self.side,
                "needs something to match, such as attributes or resources",
            ));
        }
        Ok(properties)
    }

    fn error(&self, key: &str, why: impl Into<String>) -> ConfigError {
        self.settings.error(&format!("{}.{key}", self.side), why)
    }

    fn only_for(&mut self, key: &str, signals: &[Signal]) {
        for signal in Signal::OTLP
            .into_iter()
            .filter(|signal| !signals.contains(signal))
        {
            let error = self.error(
                key,
                format!("cannot be used in a {} pipeline", signal.name()),
            );
            self.misfits.push((signal, error.to_string()));
        }
    }

    fn match_type(&self) -> Result<MatchType, ConfigError> {
        self.match_type
            .ok_or_else(|| self.error("match_type", "required: strict or regexp"))
    }

    fn regex(&self, key: &str, text: &str) -> Result<Regex, ConfigError> {
        go_regex(text).map_err(|why| self.error(key, why.to_string()))
    }

    fn pattern(&self, key: &str, text: String) -> Result<Pattern, ConfigError> {
        Pattern::new(self.match_type()?, text).map_err(|why| self.error(key, why.to_string()))
    }

    fn wanted(&self, key: &str, value: Option<Json>) -> Result<Wanted, ConfigError> {
        let Some(value) = value else {
            return Ok(Wanted::Present);
        };
        match (self.match_type()?, value) {
            (MatchType::Strict, value) => Ok(Wanted::Equal(from_config(value))),
            (MatchType::Regexp, Json::String(text)) => self.regex(key, &text).map(Wanted::Matching),
            (MatchType::Regexp, _) => {
                Err(self.error(key, "a regular expression is text; put it in quotes"))
            }
        }
    }
}

impl Subject<'_> {
    fn has(&self, property: &Property) -> bool {
        match (property, self.record) {
            (Property::Text(field, patterns), _) => {
                let text = self.text(*field);
                patterns.iter().any(|pattern| pattern.matches(&text))
            }
            (Property::Severity(severity), Record::Log(log)) => match log.severity_number {
                0 => severity.match_undefined,
                number => number >= severity.min,
            },
            (Property::Resource(key, wanted), _) => wanted.is_in(self.resource, key),
            (
                Property::Attribute(key, wanted),
                Record::Log(LogRecord { attributes, .. }) | Record::Span(Span { attributes, .. }),
            ) => wanted.is_in(attributes, key),
            _ => false,
        }
    }

    fn text(&self, field: Field) -> Cow<'_, str> {
        match (field, self.record) {
            (Field::Service, _) => {
                text(find(self.resource, "service.name").and_then(|name| name.value.as_ref()))
            }
            (Field::ScopeName, _) => self.scope.map_or("", |scope| &scope.name).into(),
            (Field::ScopeVersion, _) => self.scope.map_or("", |scope| &scope.version).into(),
            (
                Field::Name,
                Record::Span(Span { name, .. }) | Record::Metric(Metric { name, .. }),
            ) => name.into(),
            (Field::SpanKind, Record::Span(span)) => span.kind().as_str_name().into(),
            (Field::Body, Record::Log(log)) => text(log.body.as_ref()),
            (Field::SeverityText, Record::Log(log)) => (&log.severity_text).into(),
            _ => "".into(),
        }
    }
}

impl Wanted {
    fn is_in(&self, attributes: &[KeyValue], key: &str) -> bool {
        find(attributes, key).is_some_and(|attribute| match (self, value_of(attribute)) {
            (Self::Present, _) => true,
            (Self::Equal(wanted), value) => wanted.value.as_ref() == value,
            (
                Self::Matching(regex),
                Some(
                    Value::StringValue(_)
                    | Value::BoolValue(_)
                    | Value::IntValue(_)
                    | Value::DoubleValue(_),
                ),
            ) => regex.is_match(&text(attribute.value.as_ref())),
            (Self::Matching(_), _) => false,
        })
    }
}
