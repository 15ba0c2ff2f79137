//! The settings of `spanmetrics`.

use std::collections::BTreeSet;
use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::Token;
use freshet_model::totals::USUAL_BUCKETS;
use serde::Deserialize;

use super::{SeriesGroup, SpanMetrics, Spans};
use crate::rollup::Rules;
use crate::rollup::cell::Bucketing;
use crate::rollup::output::{Layout, Output};
use crate::rollup::table::Limits;

const DEFAULT_BOUNDS_MS: [u64; 16] = [
    2, 4, 6, 8, 10, 50, 100, 200, 400, 800, 1000, 1400, 2000, 5000, 10_000, 15_000,
];
const STANDARD: [&str; 4] = ["service.name", "span.name", "span.kind", "status.code"];
const MAX_BUCKETS: u32 = 16_384;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Dimension {
    pub name: String,
    pub default: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    namespace: Option<String>,
    dimensions: Vec<Dimension>,
    calls_dimensions: Vec<Dimension>,
    exclude_dimensions: Vec<String>,
    include_instrumentation_scope: Vec<String>,
    enable_metrics_sampling_method: bool,
    histogram: Histogram,
    events: Events,
    exemplars: Exemplars,
    aggregation_temporality: Temporality,
    aggregation_cardinality_limit: usize,
    metrics_flush_interval: Option<GoDuration>,
    metrics_expiration: GoDuration,
    series_expiration: GoDuration,
    resource_metrics_cache_size: Option<usize>,
    resource_metrics_key_attributes: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
enum Temporality {
    #[default]
    #[serde(rename = "AGGREGATION_TEMPORALITY_CUMULATIVE")]
    Cumulative,
    #[serde(rename = "AGGREGATION_TEMPORALITY_DELTA")]
    Delta,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Histogram {
    disable: bool,
    unit: Unit,
    explicit: Option<Explicit>,
    exponential: Exponential,
    dimensions: Vec<Dimension>,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum Unit {
    #[default]
    #[serde(rename = "ms")]
    Milliseconds,
    #[serde(rename = "s")]
    Seconds,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Explicit {
    buckets: Vec<GoDuration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Exponential {
    max_size: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Events {
    enabled: bool,
    dimensions: Vec<Dimension>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Exemplars {
    enabled: bool,
    max_per_data_point: Option<u16>,
}

impl Unit {
    fn name_and_nanos(self) -> (&'static str, f64) {
        match self {
            Self::Milliseconds => ("ms", 1e6),
            Self::Seconds => ("s", 1e9),
        }
    }
}

impl Histogram {
    fn bucketing(&self, settings: &Settings) -> Result<Bucketing, ConfigError> {
        if settings.mentions("histogram.exponential") {
            let exponential = match self.exponential.max_size {
                _ if self.explicit.is_some() => {
                    return Err(
                        settings.error("histogram", "give explicit or exponential, and not both")
                    );
                }
                0 => USUAL_BUCKETS as u32,
                size @ 2..=MAX_BUCKETS => size,
                _ => {
                    return Err(settings.error(
                        "histogram.exponential.max_size",
                        format!("must be from 2 to {MAX_BUCKETS}"),
                    ));
                }
            };
            return Ok(Bucketing {
                bounds: Vec::new(),
                exponential,
            });
        }
        let given = self.explicit.iter().flat_map(|explicit| &explicit.buckets);
        let mut bounds = BTreeSet::from_iter(given.map(|bound| bound.0));
        if bounds.is_empty() {
            bounds.extend(DEFAULT_BOUNDS_MS.map(Duration::from_millis));
        }
        let (_, nanos) = self.unit.name_and_nanos();
        let bounds = bounds
            .iter()
            .map(|bound| bound.as_nanos() as f64 / nanos)
            .collect();
        Ok(Bucketing {
            bounds,
            exponential: 0,
        })
    }
}

impl Config {
    fn check(&self, settings: &Settings) -> Result<(), ConfigError> {
        let is_used = |name: &&str| {
            !self
                .exclude_dimensions
                .iter()
                .any(|excluded| excluded == name)
        };
        let lists = [
            ("dimensions", &Vec::new()),
            ("calls_dimensions", &self.calls_dimensions),
            ("histogram.dimensions", &self.histogram.dimensions),
            ("events.dimensions", &self.events.dimensions),
        ];
        for (key, own) in lists {
            let mut names = BTreeSet::from_iter(STANDARD.into_iter().filter(is_used));
            if let Some(twice) = self
                .dimensions
                .iter()
                .chain(own)
                .find(|dimension| !names.insert(&dimension.name))
            {
                return Err(settings.error(key, format!("{} is a dimension already", twice.name)));
            }
        }
        if self.events.enabled && self.events.dimensions.is_empty() {
            return Err(settings.error(
                "events.dimensions",
                "required, such as [{name: exception.type}]",
            ));
        }
        if self
            .metrics_flush_interval
            .is_some_and(|interval| interval.0.is_zero())
        {
            return Err(settings.error("metrics_flush_interval", "must be above 0"));
        }
        Ok(())
    }

    /// The metrics, and the groups of series that they are made from.
    fn outputs(&self, bucketing: Bucketing) -> (Vec<Output>, Vec<SeriesGroup>) {
        let namespace = self.namespace.as_deref().unwrap_or("traces.span.metrics");
        let output = |groups: &[SeriesGroup], name: &str| Output {
            group: groups.len() as u32 - 1,
            name: if namespace.is_empty() {
                name.to_owned()
            } else {
                format!("{namespace}.{name}")
            },
            ..Output::default()
        };
        let group = |dimensions: &[Dimension], counts_events| SeriesGroup {
            counts_events,
            dimensions: dimensions.to_vec(),
            bucketing: Bucketing::default(),
        };
        let mut groups = vec![group(&self.calls_dimensions, false)];
        let mut outputs = vec![output(&groups, "calls")];
        if !self.histogram.disable {
            if !self.calls_dimensions.is_empty() || !self.histogram.dimensions.is_empty() {
                groups.push(group(&self.histogram.dimensions, false));
            }
            let duration = outputs.push_mut(output(&groups, "duration"));
            duration.unit = self.histogram.unit.name_and_nanos().0.to_owned();
            duration.histogram = Some(bucketing.clone());
            groups[duration.group as usize].bucketing = bucketing;
        }
        if self.events.enabled {
            groups.push(group(&self.events.dimensions, true));
            outputs.push(output(&groups, "events"));
        }
        (outputs, groups)
    }
}

pub(super) fn read(mut settings: Settings) -> Result<SpanMetrics, ConfigError> {
    settings.ignore_go_only(&[
        "add_resource_attributes",
        "dimensions_cache_size",
        "metric_timestamp_cache_size",
    ]);
    let config: Config = settings.parse()?;
    config.check(&settings)?;
    let (outputs, groups) = config.outputs(config.histogram.bucketing(&settings)?);
    let is_used = |name: &str| {
        !config
            .exclude_dimensions
            .iter()
            .any(|excluded| excluded == name)
    };
    let rules = Rules {
        layout: Layout {
            scope: "spanmetricsconnector".to_owned(),
            is_cumulative: config.aggregation_temporality == Temporality::Cumulative,
            outputs,
        },
        limits: Limits {
            series_per_metric: config.aggregation_cardinality_limit,
            resources: config.resource_metrics_cache_size.unwrap_or(1000),
            resource_expiry: config.metrics_expiration.0.as_nanos() as u64,
            series_expiry: config.series_expiration.0.as_nanos() as u64,
        },
        interval: config
            .metrics_flush_interval
            .map_or(Duration::from_mins(1), |interval| interval.0),
        emits_at_once: false,
        names_instance: is_used("collector.instance.id"),
        fingerprint: *Token::default().child(settings.canonical()).as_bytes(),
    };
    let Exemplars {
        enabled,
        max_per_data_point,
    } = config.exemplars;
    let spans = Spans {
        standard: STANDARD.map(is_used),
        dimensions: config.dimensions,
        scopes: config.include_instrumentation_scope,
        names_sampling_method: config.enable_metrics_sampling_method,
        resource_keys: config.resource_metrics_key_attributes,
        groups,
        nanos_per_unit: config.histogram.unit.name_and_nanos().1,
        max_exemplars: if enabled {
            max_per_data_point.unwrap_or(5).into()
        } else {
            0
        },
    };
    Ok(SpanMetrics { rules, spans })
}
