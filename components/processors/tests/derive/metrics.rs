//! Sums and gauges.

use freshet_model::otlp::number_data_point::Value::{AsDouble, AsInt};
use freshet_model::otlp::{
    Gauge, Metric, NumberDataPoint, ResourceMetrics, ScopeMetrics, Sum, Summary, metric,
};

use super::*;

const DELTA: i32 = 1;
const CUMULATIVE: i32 = 2;

fn point(start: Option<i32>, seconds: i32, value: i64) -> NumberDataPoint {
    NumberDataPoint {
        start_time_unix_nano: start.map_or(0, nanos),
        time_unix_nano: nanos(seconds),
        value: Some(AsInt(value)),
        ..NumberDataPoint::default()
    }
}

fn named(name: &str, data: metric::Data) -> Metric {
    Metric {
        name: name.to_owned(),
        unit: "By".to_owned(),
        data: Some(data),
        ..Metric::default()
    }
}

fn sum(aggregation_temporality: i32, data_points: Vec<NumberDataPoint>) -> Metric {
    named(
        "n",
        metric::Data::Sum(Sum {
            data_points,
            aggregation_temporality,
            is_monotonic: true,
        }),
    )
}

fn derive(settings: &str, metrics: Vec<Metric>) -> Vec<Metric> {
    let scope_metrics = vec![ScopeMetrics {
        metrics,
        ..ScopeMetrics::default()
    }];
    let data = Data::Metrics(vec![ResourceMetrics {
        scope_metrics,
        ..ResourceMetrics::default()
    }]);
    let batch = process(&mut *build(settings), live(data));
    let Data::Metrics(groups) = batch.data() else {
        panic!("expected metrics")
    };
    groups
        .iter()
        .flat_map(|group| &group.scope_metrics)
        .flat_map(|scope| scope.metrics.clone())
        .collect()
}

/// The second and the value of each point that comes out.
fn gauge_points(settings: &str, metrics: Vec<Metric>) -> Vec<(u64, f64)> {
    let points = derive(settings, metrics)
        .into_iter()
        .flat_map(|metric| match metric.data {
            Some(metric::Data::Gauge(gauge)) => gauge.data_points,
            other => panic!("expected a gauge: {other:?}"),
        });
    let value = |point: &NumberDataPoint| match point.value.unwrap() {
        AsDouble(value) => value,
        AsInt(value) => value as f64,
    };
    points
        .map(|point| (point.time_unix_nano / 1_000_000_000 - EPOCH, value(&point)))
        .collect()
}

#[test]
fn one_step_turns_a_cumulative_sum_into_a_rate() {
    let input = || {
        vec![sum(
            CUMULATIVE,
            vec![point(Some(0), 0, 100), point(Some(0), 60, 700)],
        )]
    };
    assert_eq!(gauge_points("key1: n", input()), [(60, 10.0)]);
    for (settings, unit) in [
        ("key1: n", "By/s"),
        ("key1: n *8", ""),
        ("key1: n, time_unit_division: false", "By"),
    ] {
        assert_eq!(derive(settings, input())[0].unit, unit);
    }
}

#[test]
fn the_first_sample_only_sets_the_baseline() {
    assert_eq!(
        derive(
            "key1: n",
            vec![sum(CUMULATIVE, vec![point(Some(0), 60, 1_000_000)])]
        ),
        []
    );
}

#[test]
fn a_monotonic_sum_that_falls_gives_no_spike_and_a_gauge_may_fall() {
    let points = Vec::from_iter(
        (0..)
            .zip([100, 105, 120, 100, 110])
            .map(|(seconds, n)| point(None, seconds, n)),
    );
    let rates = gauge_points("key1: n", vec![sum(CUMULATIVE, points.clone())]);
    assert_eq!(rates, [(1, 5.0), (2, 15.0), (4, 10.0)]);
    let gauge = named(
        "n",
        metric::Data::Gauge(Gauge {
            data_points: points,
        }),
    );
    assert_eq!(
        gauge_points("key1: n", vec![gauge]),
        [(1, 5.0), (2, 15.0), (3, -20.0), (4, 10.0)]
    );
}

#[test]
fn a_new_start_time_is_a_restart_even_if_the_value_rose() {
    let points = vec![
        point(Some(0), 10, 100),
        point(Some(50), 60, 500),
        point(Some(50), 70, 600),
    ];
    assert_eq!(
        gauge_points("key1: n", vec![sum(CUMULATIVE, points)]),
        [(60, 50.0), (70, 10.0)]
    );
}

#[test]
fn a_delta_is_divided_by_its_own_interval_or_else_by_the_time_since_the_last() {
    let points = vec![
        point(Some(0), 10, 50),
        point(Some(30), 40, 20),
        point(Some(30), 40, 20),
        point(None, 60, 20),
    ];
    assert_eq!(
        gauge_points("key1: n", vec![sum(DELTA, points)]),
        [(10, 5.0), (40, 2.0), (60, 1.0)]
    );
}

#[test]
fn attributes_and_names_tell_series_apart() {
    let of = |disk, seconds, n| NumberDataPoint {
        attributes: pairs(&[("disk", text(disk))]),
        ..point(None, seconds, n)
    };
    let first = sum(
        CUMULATIVE,
        vec![
            of("a", 0, 0),
            of("b", 0, 100),
            of("a", 10, 10),
            of("b", 10, 300),
        ],
    );
    let second = Metric {
        name: "m".to_owned(),
        ..sum(CUMULATIVE, vec![of("a", 0, 5), of("a", 10, 35)])
    };
    assert_eq!(
        gauge_points("keys: [n, m]", vec![first, second]),
        [(10, 1.0), (10, 20.0), (10, 3.0)]
    );
}

#[test]
fn points_without_a_number_leave_the_baseline_alone() {
    let unrecorded = NumberDataPoint {
        flags: 1,
        ..point(None, 1, 0)
    };
    let nan = NumberDataPoint {
        value: Some(AsDouble(f64::NAN)),
        ..point(None, 2, 0)
    };
    let points = vec![point(None, 0, 10), unrecorded, nan, point(None, 4, 18)];
    assert_eq!(
        gauge_points("key1: n", vec![sum(CUMULATIVE, points)]),
        [(4, 2.0)]
    );
}

#[test]
fn other_metrics_pass_unchanged() {
    let summary = named(
        "m",
        metric::Data::Summary(Summary {
            data_points: vec![Default::default()],
        }),
    );
    let input = vec![summary, sum(CUMULATIVE, vec![point(None, 0, 1)])];
    assert_eq!(derive("key1: m", input.clone()), input);
}
