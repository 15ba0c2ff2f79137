//! The `transform`, `filter`, `attributes` and `resource` processors, as the runtime drives them.
#![cfg(test)]

mod attributes;
mod filter;
mod redaction;
mod transform;

use freshet_codec::{Limits, decode_json};
use freshet_config::Settings;
use freshet_model::otlp::KeyValue;
use freshet_model::{Batch, Budget, Data, JobId, Origin, Receipt, Settlement, Token};
use freshet_runtime::ProcessorFactory;
use futures::FutureExt;
use serde_json::{Value, json};

/// What a processor made of one replayed batch, all that it passed on having been delivered.
struct Run {
    passed_on: Option<(Data, Token)>,
    settlement: Settlement,
}

impl Run {
    fn data(&self) -> &Data {
        &self
            .passed_on
            .as_ref()
            .unwrap_or_else(|| panic!("{:?}", self.settlement))
            .0
    }
}

fn run(factory: ProcessorFactory, yaml: &str, data: Data) -> Run {
    let mut processor = Settings::from_yaml(factory.name, yaml)
        .and_then(factory.build)
        .unwrap();
    let (receipt, pending) = Receipt::new();
    let mut out = Vec::new();
    let origin = Origin::new(JobId::nil(), 7, Token::default());
    processor.process(
        Batch::new(data, Budget::new(1).overdraw(1), receipt).with_origin(origin),
        &mut out,
    );
    assert!(out.len() <= 1);
    let passed_on = out.pop().map(|batch| {
        let (payload, receipt, origin) = batch.into_parts();
        receipt.delivered();
        (payload.data().clone(), origin.unwrap().token())
    });
    Run {
        passed_on,
        settlement: pending.wait().now_or_never().unwrap(),
    }
}

/// Each config is refused with a message that begins as given, after the processor's name.
#[track_caller]
fn assert_refused(factory: ProcessorFactory, cases: &[(&str, &str)]) {
    for (yaml, start) in cases {
        let built = Settings::from_yaml(factory.name, yaml).and_then(factory.build);
        let error = built
            .err()
            .unwrap_or_else(|| panic!("accepted: {yaml}"))
            .to_string();
        assert!(
            error.starts_with(&format!("{}::{start}", factory.name)),
            "{yaml}\n{error}"
        );
    }
}

fn any_value(plain: &Value) -> Value {
    match plain {
        Value::Bool(_) => json!({"boolValue": plain}),
        Value::Number(number) if number.is_i64() => json!({"intValue": plain}),
        Value::Number(_) => json!({"doubleValue": plain}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": Value::from_iter(items.iter().map(any_value))}})
        }
        _ => json!({"stringValue": plain}),
    }
}

fn pairs(plain: &Value) -> Value {
    plain
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| json!({"key": key, "value": any_value(value)}))
        .collect()
}

fn plain(attributes: &[KeyValue]) -> Value {
    let mut text = Vec::new();
    freshet_model::text::typed_json(
        freshet_model::view::Attributes::Decoded(attributes),
        &mut text,
    );
    serde_json::from_slice(&text).unwrap()
}

fn request([groups, scopes, records]: [&str; 3], items: Value) -> Data {
    let resource = json!({"attributes": pairs(&json!({"service.name": "shop"}))});
    let scope = json!({"scope": {"name": "lib", "version": "1.0"}, records: items});
    let request = json!({groups: [{"resource": resource, scopes: [scope]}]});
    decode_json(request.to_string().as_bytes(), &Limits::default())
        .unwrap()
        .remove(0)
}

/// A record for each object of attributes, with the bodies `0`, `1`… and the severities 0, 5, 10….
fn logs(attributes: Value) -> Data {
    let record = |(at, attributes): (usize, &Value)| json!({"body": {"stringValue": at.to_string()}, "severityNumber": at * 5, "attributes": pairs(attributes)});
    let records = attributes
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
        .map(record);
    request(
        ["resourceLogs", "scopeLogs", "logRecords"],
        records.collect(),
    )
}

fn traces() -> Data {
    let spans = json!([
        {"name": "ping", "kind": 2},
        {"name": "pay", "kind": 3, "events": [{"name": "retry"}, {"name": "exception"}]},
    ]);
    request(["resourceSpans", "scopeSpans", "spans"], spans)
}

fn metrics() -> Data {
    let metrics = json!([
        {"name": "up", "gauge": {"dataPoints": [{"asInt": 1}]}},
        {"name": "sent", "sum": {"dataPoints": [{"asInt": 1}, {"asInt": 2}]}},
    ]);
    request(["resourceMetrics", "scopeMetrics", "metrics"], metrics)
}

/// The attributes of each log record, span or point of a sum or gauge.
fn attributes(data: &Data) -> Value {
    use freshet_model::otlp::metric::Data::{Gauge, Sum};
    match data {
        Data::Logs(groups) => {
            let scopes = groups.iter().flat_map(|group| &group.scope_logs);
            scopes
                .flat_map(|scope| &scope.log_records)
                .map(|log| plain(&log.attributes))
                .collect()
        }
        Data::Traces(groups) => groups[0].scope_spans[0]
            .spans
            .iter()
            .map(|span| plain(&span.attributes))
            .collect(),
        Data::Metrics(groups) => {
            let points = groups[0].scope_metrics[0]
                .metrics
                .iter()
                .flat_map(|metric| match &metric.data {
                    Some(Gauge(gauge)) => &gauge.data_points,
                    Some(Sum(sum)) => &sum.data_points,
                    other => panic!("{other:?}"),
                });
            points.map(|point| plain(&point.attributes)).collect()
        }
        _ => unreachable!(),
    }
}

/// The attributes of the first resource.
fn resource(data: &Data) -> Value {
    let resource = match data {
        Data::Logs(groups) => &groups[0].resource,
        Data::Traces(groups) => &groups[0].resource,
        Data::Metrics(groups) => &groups[0].resource,
        _ => unreachable!(),
    };
    plain(&resource.as_ref().unwrap().attributes)
}

/// The name of each span or metric, then its events' names or the number of its points.
fn outline(data: &Data) -> Vec<String> {
    match data {
        Data::Traces(groups) => {
            let spans = groups
                .iter()
                .flat_map(|group| &group.scope_spans)
                .flat_map(|scope| &scope.spans);
            spans
                .map(|span| {
                    span.events
                        .iter()
                        .fold(span.name.clone(), |all, event| all + " " + &event.name)
                })
                .collect()
        }
        Data::Metrics(groups) => {
            let metrics = groups
                .iter()
                .flat_map(|group| &group.scope_metrics)
                .flat_map(|scope| &scope.metrics);
            metrics
                .map(|metric| format!("{} {}", metric.name, freshet_model::point_count(metric)))
                .collect()
        }
        Data::Logs(_) => panic!("logs have no names"),
        _ => unreachable!(),
    }
}
