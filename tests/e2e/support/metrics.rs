//! Requests of metrics and spans, and their points as lines that can be compared.

use std::net::SocketAddr;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::job::Job;
use super::otlp::{JSON, request};

pub const SECOND: u64 = 1_000_000_000;
const TYPES: [&str; 5] = [
    "gauge",
    "sum",
    "histogram",
    "exponentialHistogram",
    "summary",
];

/// The present second, in nanoseconds.
pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs() * SECOND
}

/// OTLP's form of a JSON object of plain values.
pub fn attributes(plain: Value) -> Value {
    let pair = |(key, value): (&String, &Value)| {
        let kind = match value {
            Value::String(_) => "stringValue",
            Value::Bool(_) => "boolValue",
            _ if value.is_f64() => "doubleValue",
            _ => "intValue",
        };
        json!({"key": key, "value": {kind: value}})
    };
    plain.as_object().unwrap().iter().map(pair).collect()
}

pub fn metrics(resource: Value, metrics: Value) -> Value {
    json!({"resourceMetrics": [{"resource": {"attributes": attributes(resource)}, "scopeMetrics": [{"metrics": metrics}]}]})
}

pub fn spans(resource: Value, spans: Value) -> Value {
    let scope = json!({"name": "lib", "version": "2"});
    json!({"resourceSpans": [{"resource": {"attributes": attributes(resource)}, "scopeSpans": [{"scope": scope, "spans": spans}]}]})
}

/// A span that takes `millis` and ends at `end`.
pub fn span(name: &str, end: u64, millis: u64) -> Value {
    json!({"name": name, "kind": 2, "traceId": "11".repeat(16), "spanId": "22".repeat(8), "startTimeUnixNano": end - millis * 1_000_000, "endTimeUnixNano": end})
}

/// A monotonic sum with one point. Temporality 1 is delta, and 2 cumulative.
pub fn counter(name: &str, temporality: u8, [start, time]: [u64; 2], value: i64) -> Value {
    let point = json!({"startTimeUnixNano": start, "timeUnixNano": time, "asInt": value});
    json!({"name": name, "sum": {"aggregationTemporality": temporality, "isMonotonic": true, "dataPoints": [point]}})
}

/// One metric of each type, with points at `time`.
pub fn every_type(time: u64) -> Value {
    let point = |mut fields: Value| {
        fields["startTimeUnixNano"] = json!(time - 10 * SECOND);
        fields["timeUnixNano"] = json!(time);
        json!([fields])
    };
    let exemplars = json!([{"timeUnixNano": time, "asDouble": 1.5, "traceId": "11".repeat(16), "spanId": "22".repeat(8)}]);
    let labels = attributes(
        json!({"a.b": "1", "a_b": "2", "9x": "y", "_u": true, "m..n": "q\"\n\\é", "n": 1.5}),
    );
    json!([
        {"name": "request.duration", "unit": "s", "description": "Line one\n\\two", "histogram": {"aggregationTemporality": 2, "dataPoints":
            point(json!({"count": 6, "sum": 7.5, "bucketCounts": [1, 2, 2, 1], "explicitBounds": [1e-5, 2, 2.5e6], "exemplars": exemplars}))}},
        {"name": "sent.total", "unit": "By", "description": "Sent", "sum": {"aggregationTemporality": 2, "isMonotonic": true, "dataPoints":
            point(json!({"asInt": 12_345_678, "exemplars": exemplars, "attributes": labels}))}},
        {"name": "queue.length", "unit": "{job}", "description": "Waiting", "sum": {"aggregationTemporality": 2, "dataPoints": point(json!({"asInt": -1}))}},
        {"name": "cpu.use", "unit": "1", "description": "Used", "gauge": {"dataPoints": point(json!({"asDouble": 1e-7}))}},
        {"name": "speed", "unit": "m/s", "description": "Speed", "gauge": {"dataPoints": point(json!({"asDouble": "Infinity"}))}},
        {"name": "pause", "unit": "s", "description": "Pauses", "summary": {"dataPoints":
            point(json!({"count": 3, "sum": 4, "quantileValues": [{"quantile": 0.5, "value": 1}, {"quantile": 1, "value": 2}]}))}},
        {"name": "size", "description": "Sizes", "exponentialHistogram": {"aggregationTemporality": 2, "dataPoints":
            point(json!({"count": 8, "sum": 40, "scale": 0, "zeroCount": 1, "positive": {"offset": 0, "bucketCounts": [1, 0, 0, 0, 4]}, "negative": {"bucketCounts": [2]}}))}},
    ])
}

#[track_caller]
pub fn post(address: SocketAddr, export: &Value) {
    let signal = match export.as_object().unwrap().keys().next().unwrap().as_str() {
        "resourceMetrics" => "metrics",
        "resourceSpans" => "traces",
        _ => "logs",
    };
    let answer = request(
        address,
        ("POST", &format!("/v1/{signal}")),
        &[JSON],
        export.to_string().as_bytes(),
    )
    .unwrap();
    assert_eq!(answer.status(), 200, "{}", answer.body().escape_ascii());
}

pub fn get(address: SocketAddr, path: &str, accept: &str) -> String {
    let answer = request(address, ("GET", path), &[("accept", accept)], b"");
    answer
        .map(|answer| String::from_utf8(answer.into_body()).unwrap())
        .unwrap_or_default()
}

/// The requests in the whole lines of a `file` exporter's output.
pub fn requests_in(job: &Job, file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(job.path(file)).unwrap_or_default();
    text.rsplit_once('\n')
        .unwrap_or_default()
        .0
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// One spelling for each value: attributes are an object, numbers are numbers, and what is empty is left out.
pub fn plain(value: &Value) -> Value {
    match value {
        Value::Array(list) if list.first().is_some_and(|first| first.get("key").is_some()) => {
            let pair = |pair: &Value| {
                (
                    pair["key"].as_str().unwrap().to_owned(),
                    pair["value"]
                        .as_object()
                        .unwrap()
                        .values()
                        .next()
                        .cloned()
                        .unwrap_or_default(),
                )
            };
            Value::Object(list.iter().map(pair).collect())
        }
        Value::Array(list) => list.iter().map(plain).collect(),
        Value::Object(fields) => {
            let is_empty = |key: &str, value: &Value| {
                [json!({}), json!([]), json!(""), json!(false)].contains(value)
                    || (*value == 0 && !key.starts_with("as"))
            };
            let fields = fields.iter().map(|(key, value)| {
                (
                    key.clone(),
                    if key.ends_with("Id") {
                        value.clone()
                    } else {
                        plain(value)
                    },
                )
            });
            Value::Object(
                fields
                    .filter(|(key, value)| !is_empty(key, value))
                    .collect(),
            )
        }
        Value::String(text) => text
            .parse::<i64>()
            .map_or_else(|_| value.clone(), Value::from),
        Value::Number(number) if number.is_f64() && number.as_f64().unwrap().fract() == 0.0 => {
            (number.as_f64().unwrap() as i64).into()
        }
        _ => value.clone(),
    }
}

/// Each point in [`plain`] form, with its `resource`, `scope`, `type` and the fields of its metric.
pub fn points(requests: &[Value]) -> Vec<Value> {
    let mut points = Vec::new();
    for group in requests
        .iter()
        .flat_map(|request| items(&request["resourceMetrics"]))
    {
        for scope in items(&group["scopeMetrics"]) {
            for metric in items(&scope["metrics"]) {
                let kind = TYPES
                    .into_iter()
                    .find(|kind| metric.get(kind).is_some())
                    .unwrap();
                for point in items(&metric[kind]["dataPoints"]) {
                    let mut all = metric.as_object().unwrap().clone();
                    all.extend(all.clone()[kind].as_object().unwrap().clone());
                    all.retain(|key, _| key != kind && key != "dataPoints");
                    all.extend(point.as_object().unwrap().clone());
                    let mut all = Value::Object(all);
                    all["type"] = kind.into();
                    all["resource"] = group["resource"]
                        .get("attributes")
                        .cloned()
                        .unwrap_or(json!({}));
                    all["scope"] = scope.get("scope").cloned().unwrap_or(json!({}));
                    points.push(plain(&all));
                }
            }
        }
    }
    points
}

/// The points of the metric `name` in a `file` exporter's output.
pub fn points_of(job: &Job, file: &str, name: &str) -> Vec<Value> {
    points(&requests_in(job, file))
        .into_iter()
        .filter(|point| point["name"] == name)
        .collect()
}
