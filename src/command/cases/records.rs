//! Records as people write them: flat, with plain maps and times, and each beside its resource,
//! scope and metric.

use freshet_model::text::METRIC_TYPES;
use freshet_model::{Data, Signal};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::CaseError;

pub type Record = serde_json::Map<String, Value>;

const COMMON_FIELDS: &str = "resource scope attributes flags";

/// The names of a signal's three levels in OTLP, and the fields of its records.
fn shape(signal: Signal) -> ([&'static str; 3], &'static str) {
    match signal {
        Signal::Traces => (
            ["resource_spans", "scope_spans", "spans"],
            "trace_id span_id parent_span_id trace_state name kind start_time end_time events \
             links status dropped_attributes_count",
        ),
        Signal::Metrics => (
            ["resource_metrics", "scope_metrics", "metrics"],
            "metric time start_time value count sum min max bucket_counts explicit_bounds scale \
             zero_count positive negative quantile_values exemplars",
        ),
        _ => (
            ["resource_logs", "scope_logs", "log_records"],
            "time observed_time severity_number severity_text body trace_id span_id event_name \
             dropped_attributes_count",
        ),
    }
}

pub fn to_data(signal: Signal, records: &[Record]) -> Result<Data, CaseError> {
    let ([resources, scopes, children], fields) = shape(signal);
    let known = || COMMON_FIELDS.split(' ').chain(fields.split(' '));
    let mut data = Data::empty(signal);
    for (index, record) in records.iter().enumerate() {
        let decode = || {
            if let Some(key) = record
                .keys()
                .find(|key| !known().any(|field| field == *key))
            {
                return Err(format!(
                    "unknown field {key:?}; the fields are {}",
                    Vec::from_iter(known()).join(", ")
                ));
            }
            let mut record = record.clone();
            let resource = to_otlp(&json!({"attributes": record.remove("resource")}))?;
            let scope = to_otlp(&record.remove("scope").unwrap_or_default())?;
            let metric = record.remove("metric");
            let mut child = to_otlp(&record.into())?;
            if signal == Signal::Metrics {
                child = metric_around(child, metric)?;
            }
            let request = json!({resources: [{"resource": resource, scopes: [{"scope": scope, children: [child]}]}]});
            freshet_codec::decode_json(request.to_string().as_bytes(), &Default::default())
                .map_err(|error| error.to_string())
        };
        decode()
            .map_err(|why| format!("record {}: {why}", index + 1))?
            .into_iter()
            .for_each(|one| data.append(one));
    }
    Ok(data)
}

fn metric_around(mut point: Value, metric: Option<Value>) -> Result<Value, CaseError> {
    let Some(Value::Object(mut metric)) = metric else {
        return Err("a data point needs metric: {name, type}".into());
    };
    let kind = metric.remove("type").unwrap_or(METRIC_TYPES[0].into());
    let kind = METRIC_TYPES.into_iter().find(|known| kind == *known);
    let kind =
        kind.ok_or_else(|| format!("a metric's type is one of {}", METRIC_TYPES.join(", ")))?;
    let value = point["value"].take();
    let field = if value.is_i64() {
        "as_int"
    } else {
        "as_double"
    };
    point[field] = value;
    let temporality = metric.remove("aggregation_temporality");
    let monotonic = metric.remove("is_monotonic");
    let data = json!({"data_points": [point], "aggregation_temporality": temporality, "is_monotonic": monotonic});
    metric.insert(kind.to_owned(), data);
    Ok(metric.into())
}

fn to_otlp(written: &Value) -> Result<Value, CaseError> {
    let field = |(key, value): (&String, &Value)| {
        Ok(match (key.as_str(), value) {
            ("attributes" | "filtered_attributes", Value::Object(map)) => {
                (key.clone(), key_values(map))
            }
            ("body", value) => (key.clone(), any_value(value)),
            (key, Value::Number(_)) if key.ends_with("time") => {
                return Err(format!("write {key} as in 2024-03-01T13:00:00Z"));
            }
            ("trace_id" | "span_id" | "parent_span_id", Value::Number(_)) => {
                return Err(format!(
                    "YAML reads this {key} as a number; put it in quotes"
                ));
            }
            (key, Value::String(text)) if key.ends_with("time") => {
                let time: Timestamp = text.parse().map_err(|error| format!("{key}: {error}"))?;
                let nanos = u64::try_from(time.as_nanosecond())
                    .map_err(|_| format!("{key}: OTLP holds times from 1970 to 2554"))?;
                (format!("{key}_unix_nano"), nanos.to_string().into())
            }
            _ => (key.clone(), to_otlp(value)?),
        })
    };
    match written {
        Value::Object(fields) => Ok(fields
            .iter()
            .map(field)
            .collect::<Result<Record, _>>()
            .map(Value::from)?),
        Value::Array(items) => items.iter().map(to_otlp).collect(),
        scalar => Ok(scalar.clone()),
    }
}

fn key_values(map: &Record) -> Value {
    map.iter()
        .map(|(key, value)| json!({"key": key, "value": any_value(value)}))
        .collect()
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Null => json!({}),
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(number) if number.is_f64() => json!({"doubleValue": value}),
        Value::Number(_) => json!({"intValue": value}),
        Value::String(_) => json!({"stringValue": value}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": Value::from_iter(items.iter().map(any_value))}})
        }
        Value::Object(map) => json!({"kvlistValue": {"values": key_values(map)}}),
    }
}

pub fn from_data(data: &Data) -> Result<Vec<Record>, CaseError> {
    let mut text = Vec::new();
    freshet_codec::encode_json(data, &mut text);
    let request = from_otlp(&serde_json::from_slice(&text).map_err(|error| error.to_string())?);
    let [resources, scopes, children] = shape(data.signal()).0;
    let mut records = Vec::new();
    for group in items(&request[resources]) {
        for scope in items(&group[scopes]) {
            let around = [
                ("resource", &group["resource"]["attributes"]),
                ("scope", &scope["scope"]),
            ];
            let around = around
                .into_iter()
                .filter(|(_, value)| value.as_object().is_some_and(|map| !map.is_empty()));
            let children = items(&scope[children]).filter_map(Value::as_object);
            for mut record in children.flat_map(|child| {
                if data.signal() == Signal::Metrics {
                    points(child)
                } else {
                    vec![child.clone()]
                }
            }) {
                record.extend(
                    around
                        .clone()
                        .map(|(key, value)| (key.to_owned(), value.clone())),
                );
                records.push(record);
            }
        }
    }
    Ok(records)
}

fn points(metric: &Record) -> Vec<Record> {
    let mut metric = metric.clone();
    let Some((kind, Value::Object(mut data))) = METRIC_TYPES
        .into_iter()
        .find_map(|kind| metric.remove_entry(kind))
    else {
        return Vec::new();
    };
    let points = data.remove("data_points").unwrap_or_default();
    metric.extend(data.into_iter().chain([("type".to_owned(), kind.into())]));
    let beside_metric = |point: &Record| {
        point
            .clone()
            .into_iter()
            .chain([("metric".to_owned(), metric.clone().into())])
            .collect()
    };
    items(&points)
        .filter_map(Value::as_object)
        .map(beside_metric)
        .collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn from_otlp(otlp: &Value) -> Value {
    let field = |(key, value): (&String, &Value)| {
        let snake = |letter: char| {
            letter
                .is_uppercase()
                .then_some('_')
                .into_iter()
                .chain(letter.to_lowercase())
        };
        let key: String = key.chars().flat_map(snake).collect();
        match (key.as_str(), key.strip_suffix("_unix_nano")) {
            (_, Some(name)) => {
                let time = value
                    .as_str()
                    .and_then(|nanos| Timestamp::from_nanosecond(nanos.parse().ok()?).ok());
                (name.to_owned(), json!(time.map(|time| time.to_string())))
            }
            ("attributes" | "filtered_attributes" | "metadata", _) => (key, plain_map(value)),
            ("body", _) => (key, plain(value)),
            ("as_int", _) => ("value".to_owned(), plain(&json!({"intValue": value}))),
            ("as_double", _) => ("value".to_owned(), plain(&json!({"doubleValue": value}))),
            _ => (key, from_otlp(value)),
        }
    };
    match otlp {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().map(from_otlp).collect(),
        scalar => scalar.clone(),
    }
}

fn plain_map(key_values: &Value) -> Value {
    items(key_values)
        .map(|entry| {
            (
                entry["key"].as_str().unwrap_or_default(),
                plain(&entry["value"]),
            )
        })
        .collect()
}

fn plain(any: &Value) -> Value {
    let Some((kind, value)) = any.as_object().and_then(|member| member.iter().next()) else {
        return Value::Null;
    };
    match kind.as_str() {
        "intValue" => json!(value.as_str().and_then(|digits| digits.parse::<i64>().ok())),
        "doubleValue" => value.as_f64().map_or(value.clone(), Value::from),
        "arrayValue" => items(&value["values"]).map(plain).collect(),
        "kvlistValue" => plain_map(&value["values"]),
        _ => value.clone(),
    }
}
