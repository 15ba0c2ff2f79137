//! Which points a handler is given.

use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{Metric, NumberDataPoint};
use regex::Regex;

use super::Kind;
use crate::telemetry::recorded_value;

/// The settings `metrics` and `metric_pattern`.
pub(crate) struct Selection {
    names: Vec<String>,
    pattern: Option<Regex>,
}

impl Selection {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let names = settings.take("metrics")?.unwrap_or_default();
        let pattern = settings
            .take::<String>("metric_pattern")?
            .map(|pattern| Regex::new(&pattern));
        Ok(Self {
            names,
            pattern: pattern
                .transpose()
                .map_err(|why| settings.error("metric_pattern", why.to_string()))?,
        })
    }

    pub fn is_everything(&self) -> bool {
        self.names.is_empty() && self.pattern.is_none()
    }

    pub fn select<'a>(&self, metric: &'a Metric) -> Option<(Kind, &'a [NumberDataPoint])> {
        let matches = |pattern: &Regex| pattern.is_match(&metric.name);
        Kind::of(metric).filter(|_| {
            self.is_everything()
                || self.names.contains(&metric.name)
                || self.pattern.as_ref().is_some_and(matches)
        })
    }
}

/// A point's time and value, if it has both and the value is finite.
pub(crate) fn reading(point: &NumberDataPoint) -> Option<(i64, Value)> {
    let time = i64::try_from(point.time_unix_nano)
        .ok()
        .filter(|time| *time > 0)?;
    let value = recorded_value(point)?;
    as_double(value).is_finite().then_some((time, value))
}

pub(crate) fn as_double(value: Value) -> f64 {
    match value {
        Value::AsInt(whole) => whole as f64,
        Value::AsDouble(real) => real,
    }
}
