//! Each path is read and written, and checked against the OTLP field that it names.

use freshet_model::Data;
use freshet_ottl::{Condition, Context, retain};
use serde_json::{Value as Json, json};

use crate::{decode, logs, metrics, run, spans, verdicts};

const TRACE: &str = "0102030405060708090a0b0c0d0e0f10";
const SPAN: &str = "0102030405060708";

/// Writes each `path = value`, reads it back with and without the prefix, and compares the whole of
/// the data.
fn check(context: Context, mut data: Data, assignments: &str, expected: &Data) {
    for assignment in assignments.split(';') {
        let (path, value) = assignment.trim().split_once(" = ").expect(assignment);
        run(
            &mut data,
            context,
            &[&format!("set({context}.{path}, {value})")],
        )
        .expect(assignment);
        let condition = format!("{path} == {value} and {context}.{path} == {value}");
        assert_eq!(
            verdicts(&mut data, context, &condition),
            Ok(vec![true]),
            "{assignment}"
        );
    }
    // A walk fills in the resource and the scope.
    let mut expected = expected.clone();
    run(&mut expected, context, &[]).expect("nothing to fail");
    assert_eq!(data, expected);
}

fn attributes() -> Json {
    json!([{"key": "k", "value": {"intValue": 1}}])
}

#[test]
fn resource_and_scope() {
    let shared = r#"attributes["k"] = 1; dropped_attributes_count = 2; schema_url = "u""#;
    let mut part = json!({"attributes": attributes(), "droppedAttributesCount": 2});
    let group = json!({"resource": part, "schemaUrl": "u", "scopeLogs": [{"logRecords": [{}]}]});
    check(
        Context::Resource,
        logs(json!([{}])),
        shared,
        &decode(&json!({"resourceLogs": [group]})),
    );

    part["name"] = json!("n");
    part["version"] = json!("v");
    let group = json!({"scopeLogs": [{"scope": part, "schemaUrl": "u", "logRecords": [{}]}]});
    let assignments = format!(r#"{shared}; name = "n"; version = "v""#);
    check(
        Context::Scope,
        logs(json!([{}])),
        &assignments,
        &decode(&json!({"resourceLogs": [group]})),
    );
}

#[test]
fn log() {
    let assignments = format!(
        r#"time_unix_nano = 1; observed_time = time; time_unix_nano = 2; severity_number = SEVERITY_NUMBER_INFO;
        severity_text = "s"; body = [0]; body[0] = 1; body.string = "b"; attributes["k"] = 1; flags = 3;
        dropped_attributes_count = 4; trace_id.string = "{TRACE}"; span_id.string = "{SPAN}"; event_name = "e""#
    );
    let expected = json!([{
        "timeUnixNano": 2, "observedTimeUnixNano": 1, "severityNumber": 9, "severityText": "s", "flags": 3,
        "body": {"stringValue": "b"}, "attributes": attributes(), "droppedAttributesCount": 4,
        "traceId": TRACE, "spanId": SPAN, "eventName": "e",
    }]);
    check(
        Context::Log,
        logs(json!([{}])),
        &assignments,
        &logs(expected),
    );
}

#[test]
fn span_and_event() {
    let assignments = format!(
        r#"trace_id.string = "{TRACE}"; span_id.string = "{SPAN}"; parent_span_id = span_id; name = "n";
        trace_state = "a=1"; trace_state["b"] = "2"; kind = 1; kind.deprecated_string = "SPAN_KIND_CLIENT";
        kind.string = "Server"; start_time_unix_nano = 1; end_time = start_time; start_time_unix_nano = 2;
        attributes["k"] = 1; dropped_attributes_count = 3; dropped_events_count = 4; dropped_links_count = 5;
        status.code = STATUS_CODE_ERROR; status.message = "m"; flags = 6"#
    );
    let expected = json!([{
        "traceId": TRACE, "spanId": SPAN, "parentSpanId": SPAN, "name": "n", "traceState": "b=2,a=1", "kind": 2,
        "startTimeUnixNano": 2, "endTimeUnixNano": 1, "attributes": attributes(), "droppedAttributesCount": 3,
        "droppedEventsCount": 4, "droppedLinksCount": 5, "status": {"code": 2, "message": "m"}, "flags": 6,
    }]);
    check(
        Context::Span,
        spans(json!([{}])),
        &assignments,
        &spans(expected),
    );

    let assignments = r#"time = span.end_time; name = span.name; attributes["k"] = 1; dropped_attributes_count = 2"#;
    let event = json!({"timeUnixNano": 7, "name": "n", "attributes": attributes(), "droppedAttributesCount": 2});
    let span = |event| spans(json!([{"name": "n", "endTimeUnixNano": 7, "events": [event]}]));
    check(
        Context::SpanEvent,
        span(json!({})),
        assignments,
        &span(event),
    );
}

#[test]
fn metric() {
    let assignments = r#"name = "n"; description = "d"; unit = "u"; metadata["k"] = 1; is_monotonic = true;
        aggregation_temporality = AGGREGATION_TEMPORALITY_DELTA; type = METRIC_DATA_TYPE_SUM"#;
    let expected = json!([{
        "name": "n", "description": "d", "unit": "u", "metadata": attributes(),
        "sum": {"isMonotonic": true, "aggregationTemporality": 1, "dataPoints": [{}]},
    }]);
    check(
        Context::Metric,
        metrics(json!([{"sum": {"dataPoints": [{}]}}])),
        assignments,
        &metrics(expected),
    );
}

#[test]
fn points_of_every_type() {
    let shared = r#"attributes["k"] = 1; time_unix_nano = 1; start_time = time; time_unix_nano = 2; flags = 1"#;
    for (kind, assignments, mut point) in [
        ("gauge", "value_int = 3", json!({"asInt": 3})),
        ("sum", "value_double = 1.5", json!({"asDouble": 1.5})),
        (
            "summary",
            "count = 3; sum = 1.5",
            json!({"count": 3, "sum": 1.5}),
        ),
        (
            "histogram",
            "count = 3; sum = 1.5; bucket_counts = [1, 2]; explicit_bounds = [0.5]",
            json!({"count": 3, "sum": 1.5, "bucketCounts": [1, 2], "explicitBounds": [0.5]}),
        ),
        (
            "exponentialHistogram",
            "scale = -1; zero_count = 3; positive.offset = 4; positive.bucket_counts = [5]; negative = positive; \
             negative.offset = 6; negative.bucket_counts = [7]",
            json!({"scale": -1, "zeroCount": 3, "positive": {"offset": 4, "bucketCounts": [5]},
                "negative": {"offset": 6, "bucketCounts": [7]}}),
        ),
    ] {
        let common = json!({"attributes": attributes(), "startTimeUnixNano": 1, "timeUnixNano": 2, "flags": 1});
        point
            .as_object_mut()
            .unwrap()
            .extend(common.as_object().unwrap().clone());
        let metric = |point| metrics(json!([{kind: {"dataPoints": [point]}}]));
        check(
            Context::DataPoint,
            metric(json!({})),
            &format!("{shared}; {assignments}"),
            &metric(point),
        );
    }
}

#[test]
fn what_is_absent() {
    let mut gauge = metrics(json!([{"gauge": {"dataPoints": [{"asInt": 1}]}}]));
    run(
        &mut gauge,
        Context::Metric,
        &["set(is_monotonic, true)", "set(type, 2)"],
    )
    .unwrap();
    let condition =
        "count == nil and metric.is_monotonic == nil and metric.type == 1 and value_double == 0";
    assert_eq!(
        verdicts(&mut gauge, Context::DataPoint, condition),
        Ok(vec![true])
    );
    assert!(
        run(&mut gauge, Context::DataPoint, &["set(count, 1)"])
            .unwrap_err()
            .contains("no such field")
    );

    let condition = r#"IsRootSpan() and parent_span_id.string == "0000000000000000" and trace_state["k"] == """#;
    let mut data = spans(json!([{}, {"parentSpanId": SPAN}]));
    assert_eq!(
        verdicts(&mut data, Context::Span, condition),
        Ok(vec![true, false])
    );
    assert_eq!(
        verdicts(&mut data, Context::Span, "IsRootSpan()"),
        Ok(vec![true, false])
    );
}

#[test]
fn each_item_has_a_fresh_cache() {
    let mut data = logs(json!([{}, {}]));
    run(
        &mut data,
        Context::Log,
        &[r#"append(cache["l"], 1)"#, "set(body, log.cache)"],
    )
    .unwrap();
    assert_eq!(
        verdicts(&mut data, Context::Log, r#"body == {"l": [1]}"#),
        Ok(vec![true, true])
    );
}

#[test]
fn removal_takes_emptied_metrics_and_leaves_emptied_spans() {
    let keep = |data: &mut Data, context, text| {
        let condition = Condition::compile(text, context).unwrap();
        retain(data, context, |item| condition.holds(item)).unwrap();
    };
    let gauge = |value: i64| json!({"gauge": {"dataPoints": [{"asInt": value}]}});
    let mut data = metrics(json!([gauge(1), gauge(2)]));
    keep(&mut data, Context::DataPoint, "value_int == 2");
    assert_eq!(verdicts(&mut data, Context::Metric, "true"), Ok(vec![true]));
    keep(&mut data, Context::DataPoint, "value_int != 2");
    assert_eq!(data, Data::Metrics(Vec::new()));

    let mut data = spans(json!([{"events": [{"name": "a"}, {"name": "b"}]}, {"events": [{}]}]));
    keep(&mut data, Context::SpanEvent, "event_index == 1");
    assert_eq!(
        verdicts(&mut data, Context::SpanEvent, r#"name == "b""#),
        Ok(vec![true])
    );
    assert_eq!(data.records(), 2);
}
