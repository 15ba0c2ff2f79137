//! The metrics that a scraper can give, which of them the user wants, and making OTLP of readings.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use freshet_config::{ConfigError, Settings, nearest};
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{
    AggregationTemporality, AnyValue, Gauge, InstrumentationScope, KeyValue, Metric,
    NumberDataPoint, Resource, ResourceMetrics, ScopeMetrics, Sum, any_value, metric,
};
use freshet_model::totals::as_float;
use serde::Deserialize;

use crate::host::ReadError;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// A sum that only rises.
    Counter,
    /// A sum that rises and falls.
    Level,
    Gauge,
}

pub(crate) struct Definition {
    name: &'static str,
    kind: Kind,
    unit: &'static str,
    description: &'static str,
    attributes: &'static [&'static str],
    /// So many of the first attributes are left out by default.
    merged_attributes: usize,
    is_default: bool,
}

impl Definition {
    pub const fn new(
        name: &'static str,
        kind: Kind,
        unit: &'static str,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            kind,
            unit,
            description,
            attributes: &[],
            merged_attributes: 0,
            is_default: true,
        }
    }

    pub const fn by(self, attributes: &'static [&'static str]) -> Self {
        Self { attributes, ..self }
    }

    /// Unless the user asks for its first attribute, the points that differ only in that are merged.
    pub const fn merging_first(self) -> Self {
        Self {
            merged_attributes: 1,
            ..self
        }
    }

    pub const fn optional(self) -> Self {
        Self {
            is_default: false,
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Merging {
    Sum,
    Avg,
    Min,
    Max,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct MetricConfig {
    enabled: Option<bool>,
    attributes: Option<Vec<String>>,
    aggregation_strategy: Option<Merging>,
}

struct Choice {
    definition: &'static Definition,
    /// For each of its attributes, whether it is kept.
    kept: Vec<bool>,
    merging: Merging,
}

/// The metrics that are wanted of one scraper, by name.
pub(crate) struct Choices(BTreeMap<&'static str, Choice>);

impl Choices {
    pub fn take(
        settings: &mut Settings,
        scraper: &str,
        definitions: &'static [Definition],
    ) -> Result<Self, ConfigError> {
        let key = format!("{scraper}.metrics");
        let mut given: BTreeMap<String, Option<MetricConfig>> =
            settings.take(&key)?.unwrap_or_default();
        let mut choices = BTreeMap::new();
        for definition in definitions {
            let Definition {
                name, attributes, ..
            } = *definition;
            let config = given.remove(name).flatten().unwrap_or_default();
            let kept = config.attributes.unwrap_or_else(|| {
                attributes[definition.merged_attributes..]
                    .iter()
                    .map(ToString::to_string)
                    .collect()
            });
            if kept.iter().any(|kept| !attributes.contains(&kept.as_str())) {
                return Err(settings.error(
                    &key,
                    format!("{name} has only the attributes [{}]", attributes.join(", ")),
                ));
            }
            if config.enabled.unwrap_or(definition.is_default) {
                let usual = if definition.kind == Kind::Gauge {
                    Merging::Avg
                } else {
                    Merging::Sum
                };
                let kept = attributes
                    .iter()
                    .map(|attribute| kept.iter().any(|kept| kept == attribute))
                    .collect();
                choices.insert(
                    name,
                    Choice {
                        definition,
                        kept,
                        merging: config.aggregation_strategy.unwrap_or(usual),
                    },
                );
            }
        }
        let Some(unknown) = given.keys().next() else {
            return Ok(Self(choices));
        };
        let names = Vec::from_iter(definitions.iter().map(|definition| definition.name));
        let advice = match nearest(unknown, names.iter().copied()) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("it has {}", names.join(", ")),
        };
        Err(settings.error(&key, format!("there is no metric {unknown}; {advice}")))
    }
}

pub(crate) trait Number {
    fn value(self) -> Value;
}

impl Number for u64 {
    fn value(self) -> Value {
        Value::AsInt(self.try_into().unwrap_or(i64::MAX))
    }
}

impl Number for f64 {
    fn value(self) -> Value {
        Value::AsDouble(self)
    }
}

/// One scraper's readings at one time.
pub(crate) struct Reading<'a> {
    scraper: &'a str,
    choices: &'a Choices,
    boot_time: u64,
    pub time: u64,
    /// For each metric, and each series of it, the values to merge.
    values: BTreeMap<&'static str, BTreeMap<Vec<String>, Vec<Value>>>,
    groups: Vec<ResourceMetrics>,
    faults: Vec<String>,
}

pub(crate) fn attribute(key: &str, value: any_value::Value) -> KeyValue {
    KeyValue {
        key: key.to_owned(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

impl<'a> Reading<'a> {
    pub fn new(scraper: &'a str, choices: &'a Choices, boot_time: u64) -> Self {
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self {
            scraper,
            choices,
            boot_time,
            time,
            values: BTreeMap::new(),
            groups: Vec::new(),
            faults: Vec::new(),
        }
    }

    pub fn boot_time(&self) -> u64 {
        self.boot_time
    }

    pub fn wants(&self, name: &str) -> bool {
        self.choices.0.contains_key(name)
    }

    /// Adds a value, if its metric is wanted. `attributes` are in the order of its definition.
    pub fn add(&mut self, name: &'static str, attributes: &[&str], number: impl Number) {
        if let Some(choice) = self.choices.0.get(name) {
            let kept = attributes
                .iter()
                .zip(&choice.kept)
                .filter(|(_, is_kept)| **is_kept);
            let series = kept.map(|(value, _)| (*value).to_owned()).collect();
            self.values
                .entry(name)
                .or_default()
                .entry(series)
                .or_default()
                .push(number.value());
        }
    }

    /// Notes why a part could not be read, if it could not. The rest still goes on.
    pub fn note<T>(&mut self, outcome: Result<T, ReadError>) -> Option<T> {
        outcome
            .map_err(|error| self.faults.push(error.to_string()))
            .ok()
    }

    /// Gives the values so far to a resource, which has counted them since `start`.
    pub fn end_resource(&mut self, attributes: Vec<KeyValue>, start: u64) {
        let values = std::mem::take(&mut self.values);
        let metrics = Vec::from_iter(
            values
                .into_iter()
                .map(|(name, series)| self.choices.0[name].metric(series, start, self.time)),
        );
        if metrics.is_empty() {
            return;
        }
        let scope = InstrumentationScope {
            name: format!("freshet.hostmetrics.{}", self.scraper),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            ..Default::default()
        };
        self.groups.push(ResourceMetrics {
            resource: Some(Resource {
                attributes,
                ..Default::default()
            }),
            scope_metrics: vec![ScopeMetrics {
                scope: Some(scope),
                metrics,
                ..Default::default()
            }],
            ..Default::default()
        });
    }

    pub fn finish(mut self) -> (Vec<ResourceMetrics>, Vec<String>) {
        self.end_resource(Vec::new(), self.boot_time);
        (self.groups, self.faults)
    }
}

impl Choice {
    fn merged(&self, values: &[Value]) -> Option<Value> {
        let floats = values.iter().map(|value| as_float(Some(*value)));
        let merged = match (values, self.merging) {
            ([only], _) => return Some(*only),
            (_, Merging::Sum) => floats.sum(),
            (_, Merging::Avg) => floats.sum::<f64>() / values.len() as f64,
            (_, Merging::Min) => floats.reduce(f64::min)?,
            (_, Merging::Max) => floats.reduce(f64::max)?,
        };
        Some(match values.first()? {
            Value::AsInt(_) => Value::AsInt(merged as i64),
            Value::AsDouble(_) => Value::AsDouble(merged),
        })
    }

    fn metric(&self, series: BTreeMap<Vec<String>, Vec<Value>>, start: u64, time: u64) -> Metric {
        let Definition {
            name,
            kind,
            unit,
            description,
            attributes,
            ..
        } = *self.definition;
        let keys = || {
            attributes
                .iter()
                .zip(&self.kept)
                .filter(|(_, is_kept)| **is_kept)
                .map(|(key, _)| key)
        };
        let point = |(texts, values): (Vec<String>, Vec<Value>)| NumberDataPoint {
            attributes: keys()
                .zip(texts)
                .map(|(key, text)| attribute(key, any_value::Value::StringValue(text)))
                .collect(),
            start_time_unix_nano: start,
            time_unix_nano: time,
            value: self.merged(&values),
            ..Default::default()
        };
        let data_points = series.into_iter().map(point).collect();
        let data = match kind {
            Kind::Gauge => metric::Data::Gauge(Gauge { data_points }),
            _ => metric::Data::Sum(Sum {
                data_points,
                aggregation_temporality: AggregationTemporality::Cumulative.into(),
                is_monotonic: kind == Kind::Counter,
            }),
        };
        Metric {
            name: name.into(),
            description: description.into(),
            unit: unit.into(),
            data: Some(data),
            ..Default::default()
        }
    }
}
