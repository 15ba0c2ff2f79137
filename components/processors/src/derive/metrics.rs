//! Counters that are sums or gauges.

use freshet_model::otlp::metric::Data;
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{
    AggregationTemporality, Gauge, Metric, NumberDataPoint, ResourceMetrics,
};
use freshet_model::point_count;

use super::arithmetic::{Adjustment, Number};
use super::config::Rules;
use super::identity::Identity;
use super::sample::{Kind, Reading, Sample, Verdict};
use crate::telemetry::recorded_value;

pub(super) fn times(groups: &[ResourceMetrics], rules: &Rules) -> Vec<Option<u64>> {
    let mut times = Vec::new();
    for metric in groups
        .iter()
        .flat_map(|group| &group.scope_metrics)
        .flat_map(|scope| &scope.metrics)
    {
        match select(metric, rules) {
            Some((points, _)) => {
                times.extend(
                    points
                        .iter()
                        .map(|point| Some(point.time_unix_nano).filter(|time| *time > 0)),
                );
            }
            None => times.extend(std::iter::repeat_n(None, point_count(metric))),
        }
    }
    times
}

/// One sample for each selected point, in the order in which [`write`] meets them.
pub(super) fn samples(groups: &[ResourceMetrics], rules: &Rules) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut identity = Identity::default();
    let mut records = 0;
    for group in groups {
        let resource = identity.resource(group.resource.as_ref());
        for scoped in &group.scope_metrics {
            let scope = scoped.scope.clone().unwrap_or_default();
            let scope = identity
                .bytes(scope.name)
                .bytes(scope.version)
                .attributes(&scope.attributes)
                .below(resource);
            for metric in &scoped.metrics {
                let first_record = records;
                records += point_count(metric);
                let Some((points, adjustment)) = select(metric, rules) else {
                    continue;
                };
                let shape = match kind(metric, 0) {
                    Kind::Level => 0,
                    Kind::Delta { .. } => 1,
                    Kind::Cumulative { monotonic, .. } => 2 + u8::from(monotonic),
                };
                let stream = identity
                    .bytes(&metric.name)
                    .bytes(&metric.unit)
                    .kind(shape)
                    .below(scope);
                samples.extend(points.iter().zip(first_record..).map(|(point, record)| {
                    Sample {
                        record,
                        series: *identity
                            .attributes(&point.attributes)
                            .below(stream)
                            .as_bytes(),
                        time: point.time_unix_nano,
                        reading: read(point),
                        kind: kind(metric, point.start_time_unix_nano),
                        adjustment,
                    }
                }));
            }
        }
    }
    samples
}

/// A point without a rate is left out, because tables would store its lack of a value as 0.
pub(super) fn write(
    groups: &mut [ResourceMetrics],
    rules: &Rules,
    verdicts: &mut impl Iterator<Item = Verdict>,
) {
    for scope in groups.iter_mut().flat_map(|group| &mut group.scope_metrics) {
        scope.metrics.retain_mut(|metric| {
            let Some((_, adjustment)) = select(metric, rules) else {
                return true;
            };
            let mut data_points = match metric.data.take() {
                Some(Data::Sum(sum)) => sum.data_points,
                Some(Data::Gauge(gauge)) => gauge.data_points,
                _ => Vec::new(),
            };
            data_points.retain_mut(|point| {
                let Some(Verdict::Rate(rate)) = verdicts.next() else {
                    return false;
                };
                point.value = Some(to_value(rate));
                point.start_time_unix_nano = 0;
                true
            });
            if adjustment.changes_scale() {
                metric.unit.clear();
            } else if rules.formula.per_second && !metric.unit.is_empty() {
                metric.unit.push_str("/s");
            }
            metric.data = Some(Data::Gauge(Gauge { data_points }));
            point_count(metric) > 0
        });
    }
}

fn select<'a>(metric: &'a Metric, rules: &Rules) -> Option<(&'a [NumberDataPoint], Adjustment)> {
    let points = match &metric.data {
        Some(Data::Sum(sum)) => &sum.data_points,
        Some(Data::Gauge(gauge)) => &gauge.data_points,
        _ => return None,
    };
    Some((points, rules.selector.select(&metric.name)?))
}

fn kind(metric: &Metric, start: u64) -> Kind {
    match &metric.data {
        Some(Data::Sum(sum)) if sum.aggregation_temporality() == AggregationTemporality::Delta => {
            Kind::Delta { start }
        }
        Some(Data::Sum(sum)) => Kind::Cumulative {
            start,
            monotonic: sum.is_monotonic,
        },
        _ => Kind::Level,
    }
}

fn read(point: &NumberDataPoint) -> Reading {
    match recorded_value(point) {
        None => Reading::Absent,
        Some(Value::AsInt(number)) => Reading::Number(Number::Whole(number.into())),
        Some(Value::AsDouble(number)) => {
            Number::real(number).map_or(Reading::Unusable, Reading::Number)
        }
    }
}

fn to_value(rate: Number) -> Value {
    match rate {
        Number::Whole(whole) => {
            i64::try_from(whole).map_or(Value::AsDouble(rate.as_f64()), Value::AsInt)
        }
        Number::Real(real) => Value::AsDouble(real),
    }
}
