//! A small request of each signal, with every type of value and of metric, and with full records
//! beside bare ones.

use serde_json::{Value, json};

use crate::input::{Request, array, field_names, pair};
use crate::support::fixtures::NANOS;

const TRACE_ID: &str = "0102030405060708090a0b0c0d0eff10";
const SPAN_ID: &str = "a1a2a3a4a5a6a7ff";
const START: u64 = NANOS + 123_456_789;
const END: u64 = START + 1_500_000_000;

pub fn logs() -> Request {
    let full = json!({
        "timeUnixNano": START, "observedTimeUnixNano": END, "severityNumber": 9, "severityText": "INFO",
        "traceId": TRACE_ID, "spanId": SPAN_ID, "flags": 1, "eventName": "login", "droppedAttributesCount": 4,
        "body": any(&json!("user=ada id=12 id=7 password=hunter2")),
        "attributes": attributes(&json!({
            "bool": true, "bytes": {"bytesValue": "AQL/"}, "code": "200", "double": 1.5, "empty": "",
            "http.path": "/users/7/cart", "http.status": 404, "int": 7, "list": [1, "two", 3.5, [4], {"five": 5}],
            "map": {"a": {"b": {"c": 1}}, "l": [7, 8], "none": {}, "s": "inner text"}, "nil": null,
            "text": "héllo wörld",
        })),
    });
    let structured = json!({
        "observedTimeUnixNano": END, "severityNumber": 17, "body": any(&json!({"level": "error", "n": 2, "user": {"name": "ada"}})),
        "attributes": attributes(&json!({"a": {"b": 1}, "a.b": 2, "int": -3, "text": 5})),
    });
    let encoded = json!({
        "timeUnixNano": START, "severityNumber": 13,
        "body": any(&json!(r#"{"level":"warn","int":1,"o":{"p":[null]}}"#)),
    });
    // Freshet gives a time to a log that has none, and Go does not.
    let bare =
        json!([{"timeUnixNano": 1, "body": any(&json!([1, "x"]))}, {"observedTimeUnixNano": 1}]);
    request("logs", json!([full, structured, encoded]), bare)
}

pub fn traces() -> Request {
    let event = |name, n| {
        let attributes = attributes(&json!({"n": n}));
        json!({"name": name, "timeUnixNano": START + n, "attributes": attributes, "droppedAttributesCount": n})
    };
    let root = json!({
        "name": "GET /users/7", "kind": 2, "traceId": TRACE_ID, "spanId": SPAN_ID, "traceState": "a=1,b=two",
        "flags": 257, "startTimeUnixNano": START, "endTimeUnixNano": END,
        "status": {"code": 2, "message": "timed out"}, "attributes": attributes(&json!({"http.status": 504})),
        "events": [event("retry", 1), event("exception", 2)], "links": [{"traceId": TRACE_ID, "spanId": SPAN_ID}],
        "droppedAttributesCount": 4, "droppedEventsCount": 5, "droppedLinksCount": 6,
    });
    let child = json!({
        "name": "SELECT", "kind": 3, "traceId": TRACE_ID, "spanId": "0000000000000001", "parentSpanId": SPAN_ID,
        "startTimeUnixNano": END, "endTimeUnixNano": START, "events": [event("retry", 3)],
    });
    request(
        "traces",
        json!([root, child]),
        json!([{}, {"name": "odd", "kind": 99}]),
    )
}

pub fn metrics() -> Request {
    let points = |host: &str, mut point: Value| {
        point["attributes"] = attributes(&json!({"host": host}));
        point["startTimeUnixNano"] = START.into();
        point["timeUnixNano"] = END.into();
        json!([point, {"flags": 1}])
    };
    let exemplars = json!([{"timeUnixNano": START, "asDouble": 2.5}, {"asInt": "3"}]);
    let explicit = json!({
        "count": "6", "sum": 21.5, "min": 0.5, "max": 12, "bucketCounts": ["1", "2", "3"], "explicitBounds": [1, 5.5],
        "exemplars": exemplars,
    });
    let exponential = json!({
        "count": "9", "sum": 40, "scale": 2, "zeroCount": "1",
        "positive": {"offset": 3, "bucketCounts": ["2", "4"]}, "negative": {"offset": -1, "bucketCounts": ["2"]},
    });
    let quantiles =
        json!({"count": "4", "sum": 10, "quantileValues": [{"quantile": 0.5, "value": 2}]});
    let all = json!([
        {
            "name": "gauge", "description": "Heat", "unit": "Cel", "metadata": attributes(&json!({"origin": "probe"})),
            "gauge": {"dataPoints": points("a", json!({"asDouble": 21.5, "exemplars": exemplars}))},
        },
        {"name": "sum", "unit": "By", "sum": {
            "aggregationTemporality": 2, "isMonotonic": true, "dataPoints": points("b", json!({"asInt": "1001"})),
        }},
        {"name": "histogram", "description": "Wait", "unit": "ms", "metadata": attributes(&json!({"origin": "sdk"})),
            "histogram": {"aggregationTemporality": 1, "dataPoints": points("a", explicit)}},
        {"name": "exponential",
            "exponentialHistogram": {"aggregationTemporality": 2, "dataPoints": points("b", exponential)}},
        {"name": "summary", "unit": "s", "summary": {"dataPoints": points("c", quantiles)}},
    ]);
    let bare = json!([
        {"name": "lone", "gauge": {"dataPoints": [{"asInt": "-5"}]}},
        {"name": "single", "summary": {"dataPoints": [{"count": "2", "sum": 0.5}]}},
    ]);
    request("metrics", all, bare)
}

/// `described` goes into a resource and a scope that have every field, and `bare` into ones that
/// have none.
fn request(signal: &'static str, described: Value, bare: Value) -> Request {
    let [resources, scopes, list] = field_names(signal);
    let scope = json!({
        "name": "library", "version": "1.2", "attributes": attributes(&json!({"tier": 1})), "droppedAttributesCount": 3,
    });
    let resource = json!({"attributes": attributes(&json!({"service.name": "cart", "pod": "cart-1"})), "droppedAttributesCount": 2});
    let request = json!({resources: [
        {"resource": resource, "schemaUrl": "r/1", scopes: [{"scope": scope, "schemaUrl": "s/1", list: described}]},
        {scopes: [{list: bare}]},
    ]});
    Request {
        signal,
        json: request.to_string().into(),
    }
}

fn attributes(plain: &Value) -> Value {
    plain
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| pair(key, any(value)))
        .collect()
}

fn any(plain: &Value) -> Value {
    match plain {
        Value::Null => json!({}),
        Value::Bool(_) => json!({"boolValue": plain}),
        Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Value::Number(_) => json!({"doubleValue": plain}),
        Value::String(_) => json!({"stringValue": plain}),
        Value::Array(items) => array(&Vec::from_iter(items.iter().map(any))),
        Value::Object(fields) if fields.contains_key("bytesValue") => plain.clone(),
        Value::Object(_) => json!({"kvlistValue": {"values": attributes(plain)}}),
    }
}
