//! The functions of metrics.

use freshet_ottl::{Context, Statement, for_each, infer_context};
use serde_json::{Value as Json, json};

use crate::{metrics, run, verdicts};

fn check(before: &Json, statement: &str, after: Json) {
    let context = infer_context(statement)
        .expect(statement)
        .expect("a context");
    let mut data = metrics(json!([before]));
    let mut expected = metrics(after);
    run(&mut data, context, &[statement]).expect(statement);
    run(&mut expected, context, &[]).expect("nothing to fail");
    assert_eq!(data, expected, "{statement}");
}

fn labels(value: &str) -> Json {
    json!([{"key": "k", "value": {"stringValue": value}}])
}

#[test]
fn sums_and_gauges_convert() {
    let points = json!([{"asInt": 1, "startTimeUnixNano": 2}]);
    let gauge = json!({"gauge": {"dataPoints": points}});
    let sum =
        json!({"sum": {"dataPoints": points, "aggregationTemporality": 1, "isMonotonic": true}});
    check(&sum, "convert_sum_to_gauge()", json!([gauge]));
    check(
        &gauge,
        r#"convert_gauge_to_sum("delta", true)"#,
        json!([sum]),
    );
    check(
        &sum,
        r#"convert_gauge_to_sum("cumulative", false)"#,
        json!([sum]),
    );
}

#[test]
fn totals_are_extracted_from_a_histogram() {
    let histogram = json!({"name": "h", "unit": "s", "description": "d", "histogram": {"aggregationTemporality": 1,
        "dataPoints": [{"count": 2, "sum": 1.5, "timeUnixNano": 9, "attributes": labels("a")}, {"count": 3}]}});
    let count = json!({"name": "h_count", "unit": "1", "description": "d", "sum": {"aggregationTemporality": 1,
        "isMonotonic": true, "dataPoints": [{"asInt": 2, "timeUnixNano": 9, "attributes": labels("a")}, {"asInt": 3}]}});
    let sum = json!({"name": "h.total", "unit": "s", "description": "d", "sum": {"aggregationTemporality": 1,
        "dataPoints": [{"asDouble": 1.5, "timeUnixNano": 9, "attributes": labels("a")}]}});
    check(
        &histogram,
        r#"extract_count_metric(true) where name == "h""#,
        json!([histogram, count]),
    );
    check(
        &histogram,
        r#"extract_sum_metric(false, ".total") where name == "h""#,
        json!([histogram, sum]),
    );
    let error = run(
        &mut metrics(json!([sum])),
        Context::Metric,
        &["extract_sum_metric(true)"],
    )
    .unwrap_err();
    assert!(error.contains("expected a histogram"), "{error}");
}

#[test]
fn each_point_of_a_summary_is_converted_once() {
    let summary = json!({"name": "s", "summary": {"dataPoints": [
        {"count": 2, "sum": 1.5, "quantileValues": [{"quantile": 0.5, "value": 7}]}, {"count": 3, "sum": 2.5}]}});
    let sum = |name, points| json!({"name": name, "sum": {"aggregationTemporality": 2, "dataPoints": points}});
    let counts = sum("s_count", json!([{"asInt": 2}, {"asInt": 3}]));
    check(
        &summary,
        r#"convert_summary_count_val_to_sum("cumulative", false)"#,
        json!([summary, counts]),
    );
    let sums = sum("s_sum", json!([{"asDouble": 1.5}, {"asDouble": 2.5}]));
    check(
        &summary,
        r#"convert_summary_sum_val_to_sum("cumulative", false)"#,
        json!([summary, sums]),
    );
    let point =
        json!({"asDouble": 7, "attributes": [{"key": "quantile", "value": {"doubleValue": 0.5}}]});
    let gauge = json!({"name": "s.quantiles", "gauge": {"dataPoints": [point]}});
    check(
        &summary,
        "convert_summary_quantile_val_to_gauge()",
        json!([summary, gauge]),
    );
}

#[test]
fn scaling() {
    let gauge = |points| json!({"gauge": {"dataPoints": points}});
    let before = json!([{"asInt": 3}, {"asDouble": 3}]);
    let after = json!([{"asDouble": 1.5}, {"asDouble": 1.5}]);
    check(&gauge(before), "scale_metric(0.5)", json!([gauge(after)]));
    let large = gauge(json!([{"asInt": 9_007_199_254_740_993_i64}]));
    check(
        &large,
        "scale_metric(10)",
        json!([gauge(json!([{"asInt": 90_071_992_547_409_930_i64}]))]),
    );
    let mut overflowing = metrics(json!([gauge(json!([{"asInt": 1}, {"asInt": i64::MAX}]))]));
    // Any statement gives the data a resource and a scope.
    run(&mut overflowing, Context::Metric, &["scale_metric(1)"]).unwrap();
    let unscaled = overflowing.clone();
    assert!(
        run(&mut overflowing, Context::Metric, &["scale_metric(2)"])
            .unwrap_err()
            .contains("64 bits")
    );
    assert_eq!(overflowing, unscaled);
    let histogram = |unit, by: i64| {
        json!({"unit": unit, "histogram": {"dataPoints": [{"count": 1, "sum": by, "max": 2 * by,
            "bucketCounts": [1, 0], "explicitBounds": [3 * by], "exemplars": [{"asInt": 4 * by}]}]}})
    };
    check(
        &histogram("s", 1),
        r#"scale_metric(1000.0, "ms")"#,
        json!([histogram("ms", 1000)]),
    );
    let summary = |by: i64| json!({"summary": {"dataPoints": [{"sum": by, "quantileValues": [{"quantile": 1, "value": by}]}]}});
    check(&summary(1), "scale_metric(2)", json!([summary(2)]));
    let mut exponential = metrics(json!([{"exponentialHistogram": {"dataPoints": [{}]}}]));
    assert!(
        run(&mut exponential, Context::Metric, &["scale_metric(2.0)"])
            .unwrap_err()
            .contains("can be scaled")
    );
}

#[test]
fn copies_are_visited_and_limited() {
    let gauge =
        |name, unit| json!({"name": name, "unit": unit, "gauge": {"dataPoints": [{"asInt": 1}]}});
    let statement = r#"copy_metric(name="b", unit=metric.name) where metric.name == "a""#;
    check(
        &gauge("a", ""),
        statement,
        json!([gauge("a", ""), gauge("b", "a")]),
    );

    let mut data = metrics(json!([gauge("a", ""), gauge("b", "")]));
    let error = run(&mut data.clone(), Context::Metric, &["copy_metric()"]).unwrap_err();
    assert!(
        error.contains("more than 32 metrics were made from one"),
        "{error}"
    );
    let copy = Statement::compile("copy_metric()", Context::Metric).unwrap();
    let ignoring_errors = for_each(&mut data, Context::Metric, |item| {
        (0..5).for_each(|_| drop(copy.run(item)));
        Ok::<_, ()>(())
    });
    assert_eq!((ignoring_errors, data.records()), (Ok(()), 2 * 33));
}

#[test]
fn attributes_of_points_are_found() {
    let points = json!([{}, {"attributes": labels("a")}, {"attributes": labels("b")}]);
    let mut data =
        metrics(json!([{"summary": {"dataPoints": points}}, {"gauge": {"dataPoints": [{}]}}]));
    for (condition, expected) in [
        (r#"HasAttrKeyOnDatapoint("k")"#, true),
        (r#"HasAttrOnDatapoint("k", "a")"#, true),
        (r#"HasAttrOnDatapoint("k", "b")"#, false),
    ] {
        assert_eq!(
            verdicts(&mut data, Context::Metric, condition),
            Ok(vec![expected, false]),
            "{condition}"
        );
    }
}
