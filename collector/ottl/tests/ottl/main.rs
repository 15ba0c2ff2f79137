//! OTTL, through its public interface.

mod editors;
mod exactness;
mod language;
mod metrics;
mod mistakes;
mod parsing;
mod paths;
mod strings;
mod tags;

use freshet_codec::{Limits, decode_json};
use freshet_model::Data;
use freshet_model::otlp::any_value::Value as Otlp;
use freshet_model::otlp::{AnyValue, KeyValue};
use freshet_ottl::{Condition, Context, Statement, for_each};
use serde_json::{Value as Json, json};

/// The plain JSON of an expression's value on an empty log record, or the error of compiling or
/// running it.
fn evaluate(expression: &str) -> Result<Json, String> {
    Ok(
        attributes_after(&[&format!(r#"set(log.attributes["result"], {expression})"#)])?["result"]
            .take(),
    )
}

/// The plain JSON of the attributes of a log record that was empty before `statements` ran.
fn attributes_after(statements: &[&str]) -> Result<Json, String> {
    let mut data = logs(json!([{}]));
    run(&mut data, Context::Log, statements)?;
    let Data::Logs(groups) = data else {
        unreachable!("logs stay logs")
    };
    Ok(plain_map(
        &groups[0].scope_logs[0].log_records[0].attributes,
    ))
}

fn run(data: &mut Data, context: Context, statements: &[&str]) -> Result<(), String> {
    let compiled: Result<Vec<_>, _> = statements
        .iter()
        .map(|text| Statement::compile(text, context))
        .collect();
    let compiled = compiled.map_err(|error| error.to_string())?;
    for_each(data, context, |item| {
        compiled
            .iter()
            .try_for_each(|statement| statement.run(item).map(drop))
    })
    .map_err(|error| error.to_string())
}

/// Whether `condition` holds, for each item.
fn verdicts(data: &mut Data, context: Context, condition: &str) -> Result<Vec<bool>, String> {
    let condition = Condition::compile(condition, context).map_err(|error| error.to_string())?;
    let mut verdicts = Vec::new();
    for_each(data, context, |item| {
        condition.holds(item).map(|holds| verdicts.push(holds))
    })
    .map_err(|error| error.to_string())?;
    Ok(verdicts)
}

fn decode(request: &Json) -> Data {
    decode_json(request.to_string().as_bytes(), &Limits::default())
        .expect("valid OTLP")
        .remove(0)
}

fn logs(records: Json) -> Data {
    decode(&json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}))
}

fn spans(spans: Json) -> Data {
    decode(&json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
}

fn metrics(metrics: Json) -> Data {
    decode(&json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}))
}

fn plain_map(entries: &[KeyValue]) -> Json {
    let map: serde_json::Map<_, _> = entries
        .iter()
        .map(|entry| (entry.key.clone(), plain(entry.value.as_ref())))
        .collect();
    assert_eq!(map.len(), entries.len(), "a key is repeated in {entries:?}");
    map.into()
}

/// Bytes are shown as they are written in OTTL, such as `"0x01ff"`.
fn plain(value: Option<&AnyValue>) -> Json {
    match value.and_then(|value| value.value.as_ref()) {
        None | Some(Otlp::StringValueStrindex(_)) => Json::Null,
        Some(Otlp::StringValue(text)) => json!(text),
        Some(Otlp::BoolValue(flag)) => json!(flag),
        Some(Otlp::IntValue(number)) => json!(number),
        Some(Otlp::DoubleValue(number)) => json!(number),
        Some(Otlp::BytesValue(bytes)) => {
            json!(
                bytes
                    .iter()
                    .fold("0x".to_owned(), |text, byte| format!("{text}{byte:02x}"))
            )
        }
        Some(Otlp::ArrayValue(list)) => list.values.iter().map(Some).map(plain).collect(),
        Some(Otlp::KvlistValue(map)) => plain_map(&map.values),
    }
}
