//! Where Freshet departs from the Go exporter on purpose. `docs/tables.md` lists these.

use serde_json::{Value, json};

use crate::input::{Request, array, pair};
use crate::support::clickhouse::Database;
use crate::support::fixtures::NANOS;
use crate::support::process::Output;
use crate::writers::{start_go, write_with_freshet};

/// How each collector took a request, and what a query then found.
struct Outcome {
    go_refusal: String,
    go: String,
    output: Output,
    freshet: String,
}

fn outcome(settings: Value, request: Request, query: &str) -> Outcome {
    let gos = Database::new();
    let ours = Database::new();
    let peer = start_go(&gos, &settings);
    let go_refusal = peer.try_send(&request).err().unwrap_or_default();
    peer.stop();
    let output = write_with_freshet(&ours, &settings, &[request]);
    Outcome {
        go_refusal,
        go: gos.query(query),
        output,
        freshet: ours.query(query),
    }
}

#[test]
fn a_time_past_its_column_is_rejected_and_not_wrapped() {
    let logs = json!([{"timeUnixNano": NANOS}, {"timeUnixNano": u64::MAX}]);
    let query = "SELECT toUnixTimestamp64Nano(Timestamp) FROM otel_logs ORDER BY 1";
    let outcome = outcome(json!({}), Request::of("logs", logs), query);
    assert_eq!(outcome.go, format!("-1\n{NANOS}"));
    outcome
        .output
        .exits(3)
        .says("does not fit the column Timestamp");
    assert_eq!(outcome.freshet, NANOS.to_string());
}

#[test]
fn a_nested_nan_does_not_empty_the_value_around_it() {
    let body = array(&[
        json!({"intValue": 1}),
        json!({"doubleValue": "NaN"}),
        json!({"doubleValue": "-Infinity"}),
    ]);
    let outcome = outcome(
        json!({}),
        Request::of("logs", json!([{"body": body}])),
        "SELECT [Body] FROM otel_logs",
    );
    assert_eq!(outcome.go, "['']");
    assert_eq!(outcome.freshet, r#"['[1,"NaN","-Infinity"]']"#);
}

#[test]
fn a_nan_for_a_json_column_does_not_fail_its_batch() {
    let logs = json!([{"attributes": [pair("x", json!({"doubleValue": "NaN"}))]}]);
    let outcome = outcome(
        json!({"json": true}),
        Request::of("logs", logs),
        "SELECT LogAttributes FROM otel_logs",
    );
    assert!(
        outcome.go_refusal.contains("unsupported value: NaN"),
        "{}",
        outcome.go_refusal
    );
    assert_eq!((&*outcome.go, &*outcome.freshet), ("", r#"{"x":"NaN"}"#));
}

#[test]
fn a_metric_without_a_type_does_not_fail_its_batch() {
    let metrics = json!([{"name": "typeless"}, {"name": "g", "gauge": {"dataPoints": [{}]}}]);
    let outcome = outcome(
        json!({}),
        Request::of("metrics", metrics),
        "SELECT MetricName FROM otel_metrics_gauge",
    );
    assert!(
        outcome.go_refusal.contains("metrics type is unset"),
        "{}",
        outcome.go_refusal
    );
    assert_eq!((&*outcome.go, &*outcome.freshet), ("", "g"));
}

#[test]
fn repeated_keys_keep_their_order_in_a_large_map() {
    let pairs =
        Value::from_iter((0..20).map(|at| pair(["b", "a"][at % 2], json!({"intValue": at}))));
    let query = "SELECT arrayStringConcat(mapValues(LogAttributes), ' ') FROM otel_logs";
    let outcome = outcome(
        json!({}),
        Request::of("logs", json!([{"attributes": pairs}])),
        query,
    );
    assert_eq!(
        outcome.freshet,
        "1 3 5 7 9 11 13 15 17 19 0 2 4 6 8 10 12 14 16 18"
    );
    assert_eq!(outcome.go.len(), outcome.freshet.len());
    assert_ne!(outcome.go, outcome.freshet);
}

#[test]
fn invalid_utf8_is_replaced() {
    let mut request = Request::of("logs", json!([{"body": {"stringValue": "a~z"}}]));
    request
        .json
        .iter_mut()
        .filter(|byte| **byte == b'~')
        .for_each(|byte| *byte = 0xff);
    let outcome = outcome(json!({}), request, "SELECT hex(Body) FROM otel_logs");
    assert_eq!((&*outcome.go, &*outcome.freshet), ("61FF7A", "61EFBFBD7A"));
}

#[test]
fn a_log_without_a_time_gets_its_partitions() {
    let outcome = outcome(
        json!({}),
        Request::of("logs", json!([{}])),
        "SELECT toUnixTimestamp64Nano(Timestamp) FROM otel_logs",
    );
    assert_eq!(outcome.go, "0");
    assert_eq!(outcome.freshet, NANOS.to_string());
}

#[test]
fn new_metric_tables_keep_nanoseconds() {
    let metrics = json!([{"gauge": {"dataPoints": [{"timeUnixNano": NANOS + 7}]}}]);
    let outcome = outcome(
        json!({}),
        Request::of("metrics", metrics),
        "SELECT toUnixTimestamp64Nano(toDateTime64(TimeUnix, 9)) FROM otel_metrics_gauge",
    );
    assert_eq!(outcome.go, NANOS.to_string());
    assert_eq!(outcome.freshet, (NANOS + 7).to_string());
}

#[test]
fn values_keep_their_type_and_sign_in_a_json_column() {
    let attributes = [
        pair("x", json!({"doubleValue": -0.0})),
        pair("y", json!({"doubleValue": 1e20})),
        pair("z", json!({"bytesValue": ""})),
    ];
    let outcome = outcome(
        json!({"json": true}),
        Request::of("logs", json!([{"attributes": attributes}])),
        "SELECT LogAttributes FROM otel_logs",
    );
    assert_eq!(outcome.go, r#"{"x":0,"y":"100000000000000000000"}"#);
    assert_eq!(
        outcome.freshet,
        r#"{"x":-0,"y":100000000000000000000,"z":""}"#
    );
}
