//! The `derive` processor, as the runtime drives it.
#![cfg(test)]

mod logs;
mod metrics;
mod plugin;
mod replay;

use freshet_config::Settings;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, LogRecord, ResourceLogs, ScopeLogs};
use freshet_model::{Batch, Budget, Data, Receipt};
use freshet_processors::DERIVE;
use freshet_runtime::Processor;

/// The time of the first record in the plugin's manual, in seconds.
const EPOCH: u64 = 1_387_450_860;
const NULL: Field = None;

type Field = Option<Value>;

fn try_build(settings: &str) -> Result<Box<dyn Processor>, String> {
    let settings = Settings::from_yaml("derive", &format!("{{{settings}}}"));
    settings
        .and_then(DERIVE.build)
        .map_err(|error| error.to_string())
}

fn build(settings: &str) -> Box<dyn Processor> {
    try_build(settings).unwrap()
}

fn int(number: i64) -> Field {
    Some(Value::IntValue(number))
}

fn real(number: f64) -> Field {
    Some(Value::DoubleValue(number))
}

fn text(text: &str) -> Field {
    Some(Value::StringValue(text.to_owned()))
}

fn pairs(fields: &[(&str, Field)]) -> Vec<KeyValue> {
    let pair = |(key, value): &(&str, Field)| KeyValue {
        key: (*key).to_owned(),
        value: Some(AnyValue {
            value: value.clone(),
        }),
        ..KeyValue::default()
    };
    fields.iter().map(pair).collect()
}

fn nanos(seconds: impl Into<f64>) -> u64 {
    EPOCH * 1_000_000_000 + (seconds.into() * 1e9).round() as u64
}

fn record(seconds: impl Into<f64>, fields: &[(&str, Field)]) -> LogRecord {
    LogRecord {
        time_unix_nano: nanos(seconds),
        attributes: pairs(fields),
        ..LogRecord::default()
    }
}

fn logs(log_records: Vec<LogRecord>) -> Data {
    let scope_logs = vec![ScopeLogs {
        log_records,
        ..ScopeLogs::default()
    }];
    Data::Logs(vec![ResourceLogs {
        scope_logs,
        ..ResourceLogs::default()
    }])
}

fn live(data: Data) -> Batch {
    awaited(data).accepted()
}

/// A batch whose sender sends it again unless it is delivered.
fn awaited(data: Data) -> Batch {
    Batch::new(data, Budget::new(1).overdraw(0), Receipt::new().0)
}

fn process(processor: &mut dyn Processor, batch: Batch) -> Batch {
    let mut out = Vec::new();
    processor.process(batch, &mut out);
    let [batch] = out.try_into().unwrap();
    batch
}

fn records(batch: &Batch) -> Vec<LogRecord> {
    let Data::Logs(groups) = batch.data() else {
        panic!("expected logs")
    };
    groups
        .iter()
        .flat_map(|group| &group.scope_logs)
        .flat_map(|scope| scope.log_records.clone())
        .collect()
}

/// What comes out when each record is a batch of its own.
fn run(settings: &str, input: impl IntoIterator<Item = LogRecord>) -> Vec<LogRecord> {
    let mut processor = build(settings);
    input
        .into_iter()
        .flat_map(|record| records(&process(&mut *processor, live(logs(vec![record])))))
        .collect()
}

fn column(records: &[LogRecord], name: &str) -> Vec<Field> {
    let fields = records
        .iter()
        .flat_map(|record| &record.attributes)
        .filter(|field| field.key == name);
    fields
        .map(|field| field.value.clone().unwrap().value)
        .collect()
}

/// What the field `n` becomes after its first sample, which must come out empty.
fn rates<T: Into<f64> + Copy>(settings: &str, samples: &[(Field, T)]) -> Vec<Field> {
    let input = samples
        .iter()
        .map(|(value, seconds)| record(*seconds, &[("n", value.clone())]));
    let mut rates = column(&run(settings, input), "n");
    assert_eq!(rates.remove(0), NULL, "{settings}");
    rates
}
