//! Taking one operator's keys out of its settings.

use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::AnyValue;
use freshet_model::otlp::any_value::Value;
use freshet_ottl::{Context, Formula};
use serde::de::DeserializeOwned;

use super::record::{Quoted, Record, any, list, map, pair};
use super::{Fault, expr};

pub trait Keys {
    fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, ConfigError>;

    /// Compiles the `ottl` that was made from `key`.
    fn formula(&self, key: &str, ottl: &str) -> Result<Formula, ConfigError>;

    fn compile_condition(&self, key: &str, source: &str) -> Result<Formula, ConfigError>;

    fn condition(&mut self, key: &str) -> Result<Option<Formula>, ConfigError>;
}

impl Keys for Settings {
    fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, ConfigError> {
        self.take(key)?
            .ok_or_else(|| self.error(key, "required, but not set"))
    }

    fn formula(&self, key: &str, ottl: &str) -> Result<Formula, ConfigError> {
        Formula::compile(ottl, Context::Log).map_err(|error| {
            // The further lines quote the OTTL, which nobody has typed and which may hold a secret.
            let error = error.to_string();
            self.error(key, error.lines().next().unwrap_or_default())
        })
    }

    fn compile_condition(&self, key: &str, source: &str) -> Result<Formula, ConfigError> {
        self.formula(
            key,
            &expr::condition(source).map_err(|why| self.error(key, why))?,
        )
    }

    fn condition(&mut self, key: &str) -> Result<Option<Formula>, ConfigError> {
        let source: Option<String> = self.take(key)?;
        let source = source.filter(|source| !source.trim().is_empty());
        source
            .map(|source| self.compile_condition(key, &source))
            .transpose()
    }
}

/// A value from the config, which may have `EXPR(…)` in it.
pub enum Template {
    Fixed(AnyValue),
    Computed(Formula),
}

impl Template {
    pub fn new(
        settings: &Settings,
        key: &str,
        given: serde_json::Value,
    ) -> Result<Self, ConfigError> {
        let around = given.as_str().and_then(|text| {
            let (before, rest) = text.split_once("EXPR(")?;
            Some((before, rest.rsplit_once(')')?))
        });
        let Some((before, (source, after))) = around else {
            return Ok(Self::Fixed(constant(given)));
        };
        let mut ottl = expr::value(source).map_err(|why| settings.error(key, why))?;
        if !before.is_empty() || !after.is_empty() {
            ottl = format!(
                r#"Concat([{}, {ottl}, {}], "")"#,
                Quoted(before),
                Quoted(after)
            );
        }
        settings.formula(key, &ottl).map(Self::Computed)
    }

    pub fn fill(&self, record: &mut Record) -> Result<AnyValue, Fault> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Computed(formula) => record.value_of(formula),
        }
    }
}

fn constant(given: serde_json::Value) -> AnyValue {
    use serde_json::Value as Json;
    match given {
        Json::Null => AnyValue::default(),
        Json::Bool(flag) => any(Value::BoolValue(flag)),
        Json::Number(number) => any(match number.as_i64() {
            Some(whole) => Value::IntValue(whole),
            None => Value::DoubleValue(number.as_f64().unwrap_or_default()),
        }),
        Json::String(text) => any(Value::StringValue(text)),
        Json::Array(items) => list(items.into_iter().map(constant).collect()),
        Json::Object(entries) => map(entries
            .into_iter()
            .map(|(key, value)| pair(key, constant(value)))
            .collect()),
    }
}
