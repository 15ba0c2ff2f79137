//! The `cumulativetodelta` processor.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::Signal;
use freshet_model::otlp::{AggregationTemporality, Metric, metric};
use freshet_model::totals::Total;
use freshet_runtime::{Processor, ProcessorFactory};
use serde::Deserialize;

use super::streams::{DEFAULT_MAX_STREAMS, Streams};
use super::{Conversion, Kept};
use crate::attributes::{MatchType, Pattern};

/// The `cumulativetodelta` processor.
pub const CUMULATIVE_TO_DELTA: ProcessorFactory =
    ProcessorFactory::new("cumulativetodelta", &[Signal::Metrics], build)
        .aliases(&["cumulative_to_delta"])
        .example("{}");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    include: ChoiceConfig,
    exclude: ChoiceConfig,
    initial_value: InitialValue,
    max_staleness: Option<GoDuration>,
    max_streams: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ChoiceConfig {
    match_type: Option<MatchType>,
    metrics: Vec<String>,
    metric_types: Vec<MetricType>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MetricType {
    #[serde(alias = "Sum")]
    Sum,
    #[serde(alias = "Histogram")]
    Histogram,
    #[serde(alias = "ExponentialHistogram", alias = "exponential_histogram")]
    ExponentialHistogram,
}

/// What becomes of a stream's first point, which has nothing to be subtracted from it.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum InitialValue {
    /// It is kept if nobody can have counted it before.
    #[default]
    Auto,
    Keep,
    Drop,
}

/// An empty list is not asked.
struct Choice {
    names: Vec<Pattern>,
    types: Vec<MetricType>,
}

struct ToDelta {
    include: Choice,
    exclude: Choice,
    initial_value: InitialValue,
}

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    settings.ignore_go_only(&["include.regexp", "exclude.regexp"]);
    let config: Config = settings.parse()?;
    let load = |side: &str,
                ChoiceConfig {
                    match_type,
                    metrics,
                    metric_types,
                }| {
        let pattern = |text| {
            let match_type = match_type.ok_or_else(|| {
                settings.error(&format!("{side}.match_type"), "required: strict or regexp")
            })?;
            Pattern::new(match_type, text)
                .map_err(|why| settings.error(&format!("{side}.metrics"), why.to_string()))
        };
        let names = metrics.into_iter().map(pattern).collect::<Result<_, _>>()?;
        Ok::<_, ConfigError>(Choice {
            names,
            types: metric_types,
        })
    };
    let conversion = ToDelta {
        include: load("include", config.include)?,
        exclude: load("exclude", config.exclude)?,
        initial_value: config.initial_value,
    };
    let max_idle = config
        .max_staleness
        .map_or(Duration::from_hours(1), |given| given.0);
    Ok(super::boxed(
        conversion,
        Streams::new(config.max_streams.unwrap_or(DEFAULT_MAX_STREAMS), max_idle),
    ))
}

impl Conversion for ToDelta {
    const FROM: AggregationTemporality = AggregationTemporality::Cumulative;
    const TO: AggregationTemporality = AggregationTemporality::Delta;

    fn takes(&self, metric: &Metric) -> bool {
        let kind = match &metric.data {
            Some(metric::Data::Sum(sum)) if sum.is_monotonic => MetricType::Sum,
            Some(metric::Data::Histogram(_)) => MetricType::Histogram,
            Some(metric::Data::ExponentialHistogram(_)) => MetricType::ExponentialHistogram,
            _ => return false,
        };
        let has_name = |choice: &Choice| choice.names.iter().any(|name| name.matches(&metric.name));
        let Self {
            include, exclude, ..
        } = self;
        (include.names.is_empty() || has_name(include))
            && (include.types.is_empty() || include.types.contains(&kind))
            && !has_name(exclude)
            && !exclude.types.contains(&kind)
    }

    fn tells_starts_apart(&self) -> bool {
        true
    }

    fn convert<P: Total>(
        &self,
        point: &mut P,
        kept: &mut Option<Kept<P>>,
        began: u64,
    ) -> Result<(), &'static str> {
        let [start, time] = point.times().map(|time| *time);
        if kept.as_ref().is_some_and(|kept| time <= kept.last_time) {
            return Err("a later total has been counted");
        }
        let earlier = kept.replace(Kept {
            point: point.clone(),
            last_start: start,
            last_time: time,
        });
        if let Some(earlier) = &earlier {
            *point.times()[0] = earlier.last_time;
        }
        // A total that has fallen began again at zero, so all of it is new.
        if !earlier
            .as_ref()
            .is_some_and(|earlier| point.subtract(&earlier.point))
        {
            point.forget_extremes();
        }
        match self.initial_value {
            _ if earlier.is_some() => Ok(()),
            InitialValue::Keep => Ok(()),
            InitialValue::Auto if start != 0 && start >= began && start != time => Ok(()),
            _ => Err("it is the first of its stream"),
        }
    }
}
