//! The `aggregate` and `threshold` processors, as the runtime drives them.
#![cfg(test)]

use fastrand::Rng;
use freshet_config::Settings;
use freshet_model::otlp::number_data_point::Value;
use freshet_model::otlp::{
    AnyValue, Gauge, Histogram, HistogramDataPoint, KeyValue, Metric, NumberDataPoint,
    ResourceMetrics, ScopeMetrics, Sum, any_value, metric,
};
use freshet_model::{Batch, Budget, Data, JobId, Origin, Receipt, SetAside, Token};
use freshet_processors::{AGGREGATE, THRESHOLD};
use freshet_runtime::{Flush, Processor, ProcessorFactory};

const SECOND: u64 = 1_000_000_000;
const DELTA: i32 = 1;
const CUMULATIVE: i32 = 2;

/// A metric's name, and a point's number of attributes, start, time and value.
type Row = (String, usize, u64, u64, f64);

fn try_build(factory: ProcessorFactory, settings: &str) -> Result<Box<dyn Processor>, String> {
    Settings::from_yaml(factory.name, &format!("{{{settings}}}"))
        .and_then(factory.build)
        .map_err(|error| error.to_string())
}

fn aggregate(settings: &str) -> Box<dyn Processor> {
    try_build(AGGREGATE, &format!("period: 1m, {settings}")).unwrap()
}

fn point(core: i64, second: u64, value: i64) -> NumberDataPoint {
    let core = Some(AnyValue {
        value: Some(any_value::Value::IntValue(core)),
    });
    NumberDataPoint {
        attributes: vec![KeyValue {
            key: "core".into(),
            value: core,
            ..KeyValue::default()
        }],
        time_unix_nano: second * SECOND,
        value: Some(Value::AsInt(value)),
        ..NumberDataPoint::default()
    }
}

fn data(data: metric::Data) -> Data {
    let metrics = vec![Metric {
        name: "m".into(),
        data: Some(data),
        ..Metric::default()
    }];
    let scope_metrics = vec![ScopeMetrics {
        metrics,
        ..ScopeMetrics::default()
    }];
    Data::Metrics(vec![ResourceMetrics {
        scope_metrics,
        ..ResourceMetrics::default()
    }])
}

fn gauge(points: &[NumberDataPoint]) -> Data {
    data(metric::Data::Gauge(Gauge {
        data_points: points.to_vec(),
    }))
}

fn sum(aggregation_temporality: i32, points: &[NumberDataPoint]) -> Data {
    data(metric::Data::Sum(Sum {
        data_points: points.to_vec(),
        aggregation_temporality,
        is_monotonic: true,
    }))
}

fn live(data: Data) -> Batch {
    Batch::new(data, Budget::new(1).overdraw(0), Receipt::new().0)
}

fn run(processor: &mut dyn Processor, data: Data) -> Vec<Batch> {
    let mut out = Vec::new();
    processor.process(live(data), &mut out);
    processor.flush(Flush::EndOfInput, &mut out);
    out
}

fn rows(batches: &[Batch]) -> Vec<Row> {
    let mut rows = Vec::new();
    for batch in batches {
        let Data::Metrics(resources) = batch.data() else {
            panic!("expected metrics")
        };
        for metric in resources
            .iter()
            .flat_map(|resource| &resource.scope_metrics)
            .flat_map(|scope| &scope.metrics)
        {
            let (metric::Data::Gauge(Gauge { data_points })
            | metric::Data::Sum(Sum { data_points, .. })) = metric.data.as_ref().unwrap()
            else {
                panic!("expected numbers")
            };
            for point in data_points {
                let value = match point.value.unwrap() {
                    Value::AsInt(whole) => whole as f64,
                    Value::AsDouble(real) => real,
                };
                let start = point.start_time_unix_nano / SECOND;
                let time = point.time_unix_nano / SECOND;
                rows.push((
                    metric.name.clone(),
                    point.attributes.len(),
                    start,
                    time,
                    value,
                ));
            }
        }
    }
    rows.sort_by(|left, right| left.partial_cmp(right).unwrap());
    rows
}

fn row(name: &str, attributes: usize, start: u64, time: u64, value: f64) -> Row {
    (name.to_owned(), attributes, start, time, value)
}

#[test]
fn gauges_merge_into_one_metric_for_each_function() {
    let points = [point(0, 60, 1), point(1, 119, 2), point(0, 120, 7)];
    let out = run(
        &mut *aggregate("functions: [mean, max], group_by: []"),
        gauge(&points),
    );
    let expected = [
        ("m.max", 60, 2.0),
        ("m.max", 120, 7.0),
        ("m.mean", 60, 1.5),
        ("m.mean", 120, 7.0),
    ];
    assert_eq!(
        rows(&out),
        expected.map(|(name, start, value)| row(name, 0, start, start + 60, value))
    );
    assert!(out[1].is_accepted());
}

#[test]
fn deltas_add_up_and_running_totals_keep_their_series_and_restarts() {
    let deltas = sum(
        DELTA,
        &[point(0, 70, 1), point(1, 120, 2), point(0, 121, 4)],
    );
    let out = run(&mut *aggregate("group_by: []"), deltas);
    assert_eq!(
        rows(&out),
        [row("m", 0, 60, 120, 3.0), row("m", 0, 120, 180, 4.0)]
    );

    let restarted = NumberDataPoint {
        start_time_unix_nano: 85 * SECOND,
        ..point(0, 90, 2)
    };
    let totals = sum(
        CUMULATIVE,
        &[
            point(0, 80, 9),
            point(0, 70, 5),
            point(1, 75, 100),
            restarted,
        ],
    );
    let out = run(&mut *aggregate("group_by: []"), totals);
    assert_eq!(
        rows(&out),
        [
            row("m", 1, 0, 75, 100.0),
            row("m", 1, 0, 80, 9.0),
            row("m", 1, 85, 90, 2.0)
        ]
    );
}

#[test]
fn other_metrics_pass_unchanged() {
    let histogram = Histogram {
        data_points: vec![HistogramDataPoint::default()],
        aggregation_temporality: DELTA,
    };
    for (settings, input) in [
        ("", data(metric::Data::Histogram(histogram))),
        ("metrics: [n]", gauge(&[point(0, 1, 1)])),
    ] {
        let [out] = run(&mut *aggregate(settings), input.clone())
            .try_into()
            .unwrap();
        assert_eq!(out.data(), &input);
    }
}

#[test]
fn a_series_from_the_future_closes_no_window_of_the_others() {
    let ahead = 1_000_000_020;
    let points = Vec::from_iter((60..660).flat_map(|time| {
        [
            point(0, ahead + time, 1),
            point(1, time, 1),
            point(2, time, 1),
        ]
    }));
    let mut processor = aggregate("functions: [count], group_by: [], allowed_lateness: 5s");
    let mut out = Vec::new();
    processor.process(live(gauge(&points)), &mut out);
    assert_eq!(
        rows(&out),
        Vec::from_iter((1..10).map(|minute| row(
            "m.count",
            0,
            minute * 60,
            minute * 60 + 60,
            120.0
        )))
    );
    processor.flush(Flush::EndOfInput, &mut out);
    assert_eq!(rows(&out).iter().map(|row| row.4).sum::<f64>(), 1800.0);
}

fn set_aside(processor: &mut dyn Processor, batch: Batch) -> Option<SetAside> {
    let mut out = Vec::new();
    processor.process(batch, &mut out);
    out.iter_mut().flat_map(Batch::take_set_aside).next()
}

#[test]
fn a_late_live_point_is_set_aside_as_it_came() {
    let mut processor = aggregate("allowed_lateness: 10s");
    for (second, is_late) in [
        (60, false),
        (129, false),
        (61, false),
        (130, false),
        (62, true),
        (131, false),
        (63, true),
    ] {
        let data = gauge(&[point(0, second, 1)]);
        let aside = set_aside(&mut *processor, live(data.clone()));
        assert_eq!(
            aside.map(|aside| aside.data),
            is_late.then_some(data),
            "{second}"
        );
    }
}

#[test]
fn only_replayed_points_that_a_total_lacks_are_a_shortfall() {
    let mut processor = aggregate("allowed_lateness: 0s, max_groups: 1");
    let mut shortfall = |points: &[NumberDataPoint], is_replayed| {
        let batch = live(gauge(points));
        let origin = Origin::new(JobId::nil(), 1, Token::default());
        let batch = if is_replayed {
            batch.with_origin(origin)
        } else {
            batch
        };
        set_aside(&mut *processor, batch)
            .map(|aside| aside.reason)
            .filter(|why| why.contains("partial"))
    };
    assert_eq!(
        shortfall(&[point(0, 60, 1), point(0, 0, 1), point(0, 120, 1)], true),
        None
    );
    assert_eq!(shortfall(&[point(0, 61, 1)], false), None);
    let late = shortfall(&[point(0, 62, 1), point(0, 63, 1)], true).unwrap();
    assert!(
        late.contains("2 metric points (late)") && late.contains("raise allowed_lateness"),
        "{late}"
    );
    assert!(
        shortfall(&[point(1, 121, 1)], true)
            .unwrap()
            .contains("raise max_groups")
    );
    assert_eq!(shortfall(&[point(0, 122, 1)], true), None);
}

#[test]
fn pressure_emits_nothing_and_ticks_close_a_live_window() {
    let mut processor = aggregate("allowed_lateness: 0s");
    let mut out = Vec::new();
    processor.process(live(gauge(&[point(0, 60, 1)])), &mut out);
    for reason in [Flush::Pressure, Flush::Tick].repeat(60) {
        processor.flush(reason, &mut out);
    }
    assert!(rows(&out).is_empty() && processor.next_tick().is_some());
    processor.flush(Flush::Tick, &mut out);
    assert_eq!(rows(&out), [row("m.mean", 1, 60, 120, 1.0)]);
}

#[test]
fn a_replay_cut_and_restored_anywhere_equals_the_live_stream() {
    for (seed, grouping) in (0..6).zip(["", "group_by: []"].into_iter().cycle()) {
        let settings = format!(
            "functions: [mean, last, p90], allowed_lateness: 20s, expire_after: 1m, {grouping}"
        );
        let mut rng = Rng::with_seed(seed);
        let random = |step: u64| {
            point(
                (step / 500) as i64 + rng.i64(0..5),
                60 + step / 2 + rng.u64(..40),
                rng.i64(0..100),
            )
        };
        let points = Vec::from_iter((0..4000).map(random));
        let mut processor = aggregate(&settings);
        let mut out = Vec::new();
        let mut rest = points.as_slice();
        while !rest.is_empty() {
            let unit = rest.split_off(..rng.usize(1..300).min(rest.len())).unwrap();
            let origin = Origin::new(JobId::nil(), out.len() as u64, Token::default());
            processor.process(live(gauge(unit)).with_origin(origin), &mut out);
            assert!(processor.next_tick().is_none());
            let saved = processor.state().unwrap().snapshot();
            processor = aggregate(&settings);
            processor.state().unwrap().restore(&saved).unwrap();
        }
        processor.flush(Flush::EndOfInput, &mut out);
        assert!(out.iter().all(|batch| batch.origin().is_some()) && rows(&out).len() > 90);
        assert_eq!(
            rows(&out),
            rows(&run(&mut *aggregate(&settings), gauge(&points))),
            "{seed}"
        );
    }
}

#[test]
fn threshold_adds_a_level_for_each_series() {
    let settings = "metrics: [m], default_level: 30, increase_scale_factor: 2, increase_after: 5s, max_series: 2";
    let points = [
        point(0, 100, 40),
        point(1, 101, 1),
        point(2, 102, 1),
        point(0, 106, 40),
        point(1, 107, 40),
    ];
    let out = rows(&run(
        &mut *try_build(THRESHOLD, settings).unwrap(),
        gauge(&points),
    ));
    assert_eq!(out[..5], rows(&[live(gauge(&points))]));
    let levels = [(100, 30.0), (101, 30.0), (106, 60.0), (107, 30.0)];
    assert_eq!(
        out[5..],
        levels.map(|(time, level)| row("m.level", 1, 0, time, level))
    );
}

#[test]
fn a_bad_setting_is_named() {
    for (factory, settings, words) in [
        (AGGREGATE, "period: 0s", "period"),
        (
            AGGREGATE,
            "period: 1m, functions: [avg]",
            "unknown function \"avg\"",
        ),
        (
            AGGREGATE,
            "period: 1s, allowed_lateness: 1h",
            "at most 1000 periods",
        ),
        (
            THRESHOLD,
            "default_level: 1, increase_scale_factor: 2, increase_after: 1s",
            "set metrics",
        ),
    ] {
        let error = try_build(factory, settings).err().unwrap();
        assert!(error.contains(words), "{error}");
    }
}
