//! OTLP/JSON requests with every kind of record and the edges of every field.

use serde_json::{Value, json};

use crate::support::fixtures::NANOS;

pub const SIGNALS: [&str; 3] = ["logs", "metrics", "traces"];

const TRACE_IDS: [&str; 3] = [
    "0102030405060708090a0b0c0d0eff10",
    "",
    "00000000000000000000000000000000",
];
const SPAN_IDS: [&str; 4] = [
    "a1a2a3a4a5a6a7ff",
    "",
    "0000000000000000",
    "0000000000000001",
];
/// The last is the last nanosecond that the `DateTime` of Go's metric tables holds.
const TIMES: [u64; 5] = [
    NANOS + 123_456_789,
    0,
    1,
    NANOS + 999_999_999,
    (1_000_000_000 << 32) - 1,
];
const TEXTS: [&str; 5] = [
    "plain",
    "",
    "\"quoted\" 'single' back\\slash / <a href>&amp; ?",
    "\0\u{1}\u{8}\t\n\u{b}\u{c}\r\u{1f}\u{7f}\u{80}",
    "é€\u{2028}\u{2029}\u{feff}\u{fffd}😀",
];
#[rustfmt::skip]
const DOUBLES: [f64; 20] = [
    0.0, -0.0, 1.0, -1.5, 0.1 + 0.2, 1e-5, 1e-6, 9.99e-7, 1e-7, -1.25e-10, 1e15, 1e16, 123_456_789_012_345_680_000.0,
    1e21, 1e22, 1e100, f64::MAX, f64::MIN, f64::MIN_POSITIVE, 5e-324,
];
const BYTES: [&str; 4] = ["", "AA==", "+/8=", "/+7dzA=="];
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
const INTEGERS: [i64; 5] = [0, -7, (1 << 53) + 1, i64::MAX, i64::MIN];
const COUNTS: [u64; 3] = [6, 0, u64::MAX];
/// Known values of every enumeration, and unknown ones.
const ENUMS: [i32; 9] = [0, 1, 2, 3, 4, 5, 6, 99, -1];

/// An export request in OTLP/JSON.
pub struct Request {
    pub signal: &'static str,
    pub json: Vec<u8>,
}

impl Request {
    /// A request of one resource and one scope.
    pub fn of(signal: &'static str, records: Value) -> Self {
        let [resources, scopes, list] = field_names(signal);
        Self {
            signal,
            json: json!({resources: [{scopes: [{list: records}]}]})
                .to_string()
                .into(),
        }
    }
}

/// What a signal calls its lists of resources, scopes and records.
pub fn field_names(signal: &str) -> [&'static str; 3] {
    match signal {
        "logs" => ["resourceLogs", "scopeLogs", "logRecords"],
        "metrics" => ["resourceMetrics", "scopeMetrics", "metrics"],
        _ => ["resourceSpans", "scopeSpans", "spans"],
    }
}

pub fn pair(key: &str, value: Value) -> Value {
    json!({"key": key, "value": value})
}

pub fn array(values: &[Value]) -> Value {
    json!({"arrayValue": {"values": values}})
}

fn map(pairs: &[Value]) -> Value {
    json!({"kvlistValue": {"values": pairs}})
}

/// Cycles through `items`. The lists differ in length, so the combinations vary.
fn pick<T: Clone>(items: &[T], at: usize) -> T {
    items[at % items.len()].clone()
}

fn double(at: usize) -> Value {
    pick(
        &Vec::from_iter(
            DOUBLES
                .map(Value::from)
                .into_iter()
                .chain(NOT_FINITE.map(Value::from)),
        ),
        at,
    )
}

/// Values of every type, in each of which both collectors are meant to agree.
pub struct Varied(Vec<Value>);

impl Varied {
    /// Without the values that Go cannot put in a `JSON` column, or changes there: NaN, the
    /// infinities, -0, a whole double beyond 64 bits, and no bytes.
    pub fn for_json_columns() -> Self {
        let changed = [-0.0, 123_456_789_012_345_680_000.0].map(f64::to_bits);
        let doubles = DOUBLES
            .into_iter()
            .filter(|number| !changed.contains(&number.to_bits()));
        Self::with(doubles, &BYTES[1..])
    }

    fn with(doubles: impl Iterator<Item = f64>, bytes: &[&str]) -> Self {
        let mut values = vec![
            json!({}),
            json!({"boolValue": true}),
            json!({"boolValue": false}),
        ];
        values.extend(TEXTS.map(|text| json!({"stringValue": text})));
        values.extend(INTEGERS.map(|number| json!({"intValue": number.to_string()})));
        values.extend(doubles.map(|number| json!({"doubleValue": number})));
        values.extend(bytes.iter().map(|bytes| json!({"bytesValue": bytes})));
        let all = array(&values);
        let keyed = map(&TEXTS.map(|text| pair(text, json!({"stringValue": text}))));
        let repeated =
            map(&[("b", 1), ("a", 2), ("b", 3)].map(|(key, n)| pair(key, json!({"intValue": n}))));
        let deep = map(&[
            pair("z", array(&[array(&[]), map(&[]), repeated.clone()])),
            pair("y", map(&[])),
        ]);
        values.extend([
            array(&[]),
            map(&[]),
            all,
            keyed,
            repeated,
            deep,
            map(&[json!({"key": "no value"})]),
        ]);
        Self(values)
    }

    pub fn all() -> Self {
        let Self(mut values) = Self::with(DOUBLES.into_iter(), &BYTES);
        values.extend(NOT_FINITE.map(|name| json!({"doubleValue": name})));
        Self(values)
    }

    /// How many log records, spans and points of each metric type the requests hold.
    pub fn records(&self) -> usize {
        2 * self.0.len()
    }

    /// Two requests for each signal. Every value is the service name of one resource, which has a
    /// full scope and a bare one. A record's number is its `eventName` or `name`.
    pub fn requests(&self) -> Vec<Request> {
        let half = self.0.len() / 2;
        SIGNALS
            .iter()
            .flat_map(|signal| {
                [
                    self.request(signal, 0..half),
                    self.request(signal, half..self.0.len()),
                ]
            })
            .collect()
    }

    /// The same records of one signal, in one request.
    pub fn whole(&self, signal: &'static str) -> Request {
        self.request(signal, 0..self.0.len())
    }

    fn request(&self, signal: &'static str, numbers: std::ops::Range<usize>) -> Request {
        let resources = Value::from_iter(numbers.map(|at| self.resource(signal, at)));
        Request {
            signal,
            json: json!({field_names(signal)[0]: resources})
                .to_string()
                .into(),
        }
    }

    fn resource(&self, signal: &str, at: usize) -> Value {
        let [_, scopes, list] = field_names(signal);
        let (full, bare) = match signal {
            "logs" => (
                json!([self.log(at)]),
                json!([{"eventName": format!("bare {at}"), "observedTimeUnixNano": 1}]),
            ),
            "traces" => (
                json!([self.span(at)]),
                json!([{"name": format!("bare {at}")}]),
            ),
            _ => (self.metrics(at), bare_metrics(at)),
        };
        let scope = json!({
            "name": pick(&TEXTS, at), "version": pick(&TEXTS, at + 1),
            "attributes": self.attributes(at + 2), "droppedAttributesCount": pick(&[0, 3, u32::MAX], at),
        });
        let attributes = [
            pair("service.name", pick(&self.0, at)),
            pair("k8s.pod.name", pick(&self.0, at + 1)),
            pair("service.name", json!({"stringValue": "second"})),
        ];
        json!({
            "resource": {"attributes": attributes[..pick(&[2, 3], at)], "droppedAttributesCount": at},
            "schemaUrl": pick(&TEXTS, at + 2),
            scopes: [{"scope": scope, "schemaUrl": pick(&TEXTS, at + 3), list: full}, {list: bare}, {}],
        })
    }

    /// Unsorted, and by turns with a repeated key, with none at all and with many.
    fn attributes(&self, at: usize) -> Value {
        let keys = match at % 7 {
            0 => Vec::new(),
            1 => ["k", "a", "k"].map(String::from).into(),
            2 => (0..40).rev().map(|number| format!("key{number}")).collect(),
            _ => ["z", "é", "Z", "a.b", pick(&TEXTS, at)]
                .map(String::from)
                .into(),
        };
        keys.iter()
            .enumerate()
            .map(|(offset, key)| pair(key, pick(&self.0, at + offset)))
            .collect()
    }

    fn log(&self, at: usize) -> Value {
        let time = pick(&TIMES, at);
        // Freshet gives a time to a log that has none, and Go does not.
        let observed = pick(&[NANOS + 5, u64::from(time == 0)], at);
        json!({
            "eventName": at.to_string(), "body": pick(&self.0, at),
            "timeUnixNano": time, "observedTimeUnixNano": observed,
            "severityNumber": pick(&[0, 9, 24, 255, 256, 300, -1, i32::MAX], at), "severityText": pick(&TEXTS, at),
            "traceId": pick(&TRACE_IDS, at), "spanId": pick(&SPAN_IDS, at), "flags": pick(&[0, 1, 257, u32::MAX], at),
            "attributes": self.attributes(at), "droppedAttributesCount": at,
        })
    }

    fn span(&self, at: usize) -> Value {
        let event = |at| {
            json!({
                "timeUnixNano": pick(&TIMES, at), "name": pick(&TEXTS, at + 1),
                "attributes": self.attributes(at), "droppedAttributesCount": 1,
            })
        };
        let link = |at| {
            json!({
                "traceId": pick(&TRACE_IDS, at), "spanId": pick(&SPAN_IDS, at), "traceState": pick(&TEXTS, at),
                "attributes": self.attributes(at), "droppedAttributesCount": 2, "flags": 769,
            })
        };
        json!({
            "name": at.to_string(), "kind": pick(&ENUMS, at), "flags": at, "traceState": pick(&TEXTS, at),
            "traceId": pick(&TRACE_IDS, at), "spanId": pick(&SPAN_IDS, at), "parentSpanId": pick(&SPAN_IDS, at + 1),
            // Many end before they start.
            "startTimeUnixNano": pick(&TIMES, at), "endTimeUnixNano": pick(&[NANOS + 200_000_000, 0, u64::MAX], at),
            "status": {"code": pick(&ENUMS, at / 2), "message": pick(&TEXTS, at + 2)},
            "attributes": self.attributes(at),
            "events": Value::from_iter((at..at + at % 3).map(event)),
            "links": Value::from_iter((at..at + at % 4).map(link)),
            "droppedAttributesCount": 1, "droppedEventsCount": 2, "droppedLinksCount": 3,
        })
    }

    fn metrics(&self, at: usize) -> Value {
        let number = |at: usize| match at % 4 {
            0 => json!({"asInt": pick(&INTEGERS, at).to_string()}),
            _ => json!({"asDouble": double(at)}),
        };
        let exemplar = |at| {
            let fields = json!({
                "timeUnixNano": pick(&TIMES, at), "filteredAttributes": self.attributes(at),
                "traceId": pick(&TRACE_IDS, at), "spanId": pick(&SPAN_IDS, at),
            });
            joined([&fields, &number(at)])
        };
        let exemplars = json!({"exemplars": Value::from_iter((at..at + at % 3).map(exemplar))});
        let common = json!({
            "attributes": self.attributes(at), "flags": pick(&[0, 1, u32::MAX], at),
            "startTimeUnixNano": pick(&TIMES, at + 1), "timeUnixNano": pick(&TIMES, at),
        });
        let totals = json!({"count": pick(&COUNTS, at), "sum": double(at)});
        let extremes = json!({"min": double(at + 1), "max": double(at + 2)});
        let explicit =
            json!({"bucketCounts": COUNTS, "explicitBounds": [double(at), double(at + 3)]});
        let buckets = |at| json!({"offset": pick(&[0, -3, i32::MIN, i32::MAX], at), "bucketCounts": COUNTS[..at % 4]});
        let exponential = json!({
            "scale": pick(&[0, -10, 20], at), "zeroCount": pick(&COUNTS, at + 1), "zeroThreshold": 0.5,
            "positive": buckets(at), "negative": buckets(at + 1),
        });
        let quantiles = json!({"quantileValues": [{"quantile": 0.5, "value": double(at)}, {"quantile": double(at)}]});
        let temporality = json!({"aggregationTemporality": pick(&ENUMS, at)});
        let monotonic = json!({"isMonotonic": at.is_multiple_of(2)});
        let metric = |kind: &str, fields: Value, point: Value| {
            json!({
                "name": at.to_string(), "description": pick(&TEXTS, at), "unit": pick(&TEXTS, at + 1),
                "metadata": [pair("origin", pick(&self.0, at))],
                kind: joined([&fields, &json!({"dataPoints": [joined([&common, &point])]})]),
            })
        };
        json!([
            metric("gauge", json!({}), joined([&number(at), &exemplars])),
            metric(
                "sum",
                joined([&temporality, &monotonic]),
                joined([&number(at + 1), &exemplars])
            ),
            metric(
                "histogram",
                temporality.clone(),
                joined([&totals, &extremes, &explicit, &exemplars])
            ),
            metric(
                "exponentialHistogram",
                temporality,
                joined([&totals, &extremes, &exponential, &exemplars])
            ),
            metric("summary", json!({}), joined([&totals, &quantiles])),
        ])
    }
}

fn bare_metrics(at: usize) -> Value {
    let kinds = [
        "gauge",
        "sum",
        "histogram",
        "exponentialHistogram",
        "summary",
    ];
    kinds
        .into_iter()
        .map(|kind| json!({"name": format!("bare {at}"), kind: {"dataPoints": [{}]}}))
        .collect()
}

/// One object with the fields of all.
fn joined<const N: usize>(objects: [&Value; N]) -> Value {
    Value::Object(
        objects
            .into_iter()
            .flat_map(|object| object.as_object().unwrap().clone())
            .collect(),
    )
}
