//! Counters in the attributes and map bodies of log records.

use freshet_model::log_time;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, LogRecord, ResourceLogs};

use super::arithmetic::{Adjustment, Arithmetic, Number};
use super::config::{Rules, Selector, Tagging};
use super::identity::Identity;
use super::sample::{Kind, Reading, Sample, Verdict};

const TAG: &str = "fluent.tag";

pub(super) fn times(groups: &[ResourceLogs], rules: &Rules) -> Vec<Option<u64>> {
    let time_if_derived = |record: &LogRecord| {
        let is_derived = fields(record).any(|field| select(field, rules).is_some());
        Some(log_time(record)).filter(|time| is_derived && *time > 0)
    };
    groups
        .iter()
        .flat_map(records)
        .map(time_if_derived)
        .collect()
}

/// One sample for each selected field, in the order in which [`write`] meets them.
pub(super) fn samples(groups: &[ResourceLogs], rules: &Rules) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut identity = Identity::default();
    let mut numbers = 0..;
    for group in groups {
        let resource = identity.resource(group.resource.as_ref());
        for (record, number) in records(group).zip(&mut numbers) {
            let mut source = None;
            for (index, field) in fields(record).enumerate() {
                let Some(adjustment) = select(field, rules) else {
                    continue;
                };
                let source = *source.get_or_insert_with(|| {
                    identity.value(find(record.attributes.iter(), TAG));
                    for name in &rules.identity {
                        identity.bytes(name).value(find(fields(record), name));
                    }
                    identity.below(resource)
                });
                let in_body = index >= record.attributes.len();
                samples.push(Sample {
                    series: *identity
                        .kind(in_body.into())
                        .bytes(&field.key)
                        .below(source)
                        .as_bytes(),
                    record: number,
                    time: log_time(record),
                    reading: read(field, rules),
                    kind: Kind::Level,
                    adjustment,
                });
            }
        }
    }
    samples
}

pub(super) fn write(
    groups: &mut [ResourceLogs],
    rules: &Rules,
    verdicts: &mut impl Iterator<Item = Verdict>,
) {
    for scope in groups.iter_mut().flat_map(|group| &mut group.scope_logs) {
        for record in &mut scope.log_records {
            let mut rewrite = |field: &mut KeyValue| {
                let verdict = select(field, rules).and_then(|_| verdicts.next());
                match verdict {
                    None | Some(Verdict::Untouched) => {}
                    Some(Verdict::Late | Verdict::Repeated) => return false,
                    Some(Verdict::Empty) => field.value = Some(AnyValue::default()),
                    Some(Verdict::Rate(rate)) => {
                        field.value = Some(AnyValue {
                            value: Some(to_value(rate)),
                        })
                    }
                }
                true
            };
            record.attributes.retain_mut(&mut rewrite);
            if let Some(AnyValue {
                value: Some(Value::KvlistValue(body)),
            }) = &mut record.body
            {
                body.values.retain_mut(rewrite);
            }
            retag(&mut record.attributes, &rules.tagging);
        }
    }
}

/// The fields of `record` that could name its series and do not yet.
pub(super) fn labels<'a>(
    record: &'a LogRecord,
    rules: &Rules,
) -> impl Iterator<Item = &'a KeyValue> {
    fields(record).filter(|field| select(field, rules).is_none())
}

pub(super) fn records(group: &ResourceLogs) -> impl Iterator<Item = &LogRecord> {
    group.scope_logs.iter().flat_map(|scope| &scope.log_records)
}

/// The attributes, then the fields of the body if it is a map.
fn fields(record: &LogRecord) -> impl Iterator<Item = &KeyValue> {
    let body = match &record.body {
        Some(AnyValue {
            value: Some(Value::KvlistValue(body)),
        }) => body.values.as_slice(),
        _ => &[],
    };
    record.attributes.iter().chain(body)
}

fn find<'a>(mut fields: impl Iterator<Item = &'a KeyValue>, name: &str) -> Option<&'a AnyValue> {
    fields.find(|field| field.key == name)?.value.as_ref()
}

/// A pattern never selects what names the series.
fn select(field: &KeyValue, rules: &Rules) -> Option<Adjustment> {
    rules
        .selector
        .select(&field.key)
        .filter(|_| field.key != TAG && !rules.identity.contains(&field.key))
}

fn read(field: &KeyValue, rules: &Rules) -> Reading {
    let arithmetic = rules.formula.arithmetic;
    let fluentd = arithmetic == Arithmetic::Fluentd;
    let by_pattern = matches!(rules.selector, Selector::Pattern(..));
    let number = match field.value.as_ref().and_then(|value| value.value.as_ref()) {
        None if fluentd && by_pattern => Some(Number::Whole(0)),
        None => return Reading::Absent,
        Some(Value::BoolValue(false)) if fluentd && !by_pattern => return Reading::Absent,
        Some(Value::IntValue(number)) => Some(Number::Whole((*number).into())),
        Some(Value::DoubleValue(number)) => Number::real(*number),
        Some(Value::StringValue(text)) => arithmetic.read_text(text),
        Some(_) => None,
    };
    number.map_or(Reading::Unusable, Reading::Number)
}

/// A whole number beyond `i64` becomes its digits, which is also how such a counter arrives.
fn to_value(rate: Number) -> Value {
    match rate {
        Number::Whole(whole) => i64::try_from(whole)
            .map_or_else(|_| Value::StringValue(whole.to_string()), Value::IntValue),
        Number::Real(real) => Value::DoubleValue(real),
    }
}

fn retag(attributes: &mut Vec<KeyValue>, tagging: &Tagging) {
    let current = attributes.iter_mut().find(|attribute| attribute.key == TAG);
    match (tagging, current) {
        (Tagging::Fixed(tag), current) => {
            let value = Some(AnyValue {
                value: Some(Value::StringValue(tag.clone())),
            });
            match current {
                Some(current) => current.value = value,
                None => attributes.push(KeyValue {
                    key: TAG.to_owned(),
                    value,
                    ..KeyValue::default()
                }),
            }
        }
        (Tagging::Prefixes { remove, add }, Some(current)) => {
            if let Some(AnyValue {
                value: Some(Value::StringValue(tag)),
            }) = &mut current.value
            {
                let removed = if tag.starts_with(remove) {
                    remove.len()
                } else {
                    0
                };
                tag.replace_range(..removed, add);
            }
        }
        (Tagging::Prefixes { .. }, None) => {}
    }
}
