//! The keys of messages, which decide their partitions.
//!
//! They are byte for byte those of the Go collector, so that both can feed one topic. Changing them
//! would move every series to another partition.

use std::collections::HashMap;

use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, Resource};
use freshet_model::{Data, point_count};
use twox_hash::XxHash64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Keying {
    None,
    Resource,
    TraceId,
}

/// Records that share a key. An empty key stands for none.
pub struct Group {
    pub key: Vec<u8>,
    /// Their numbers, in rising order.
    pub records: Vec<usize>,
}

#[derive(Default)]
struct Grouping {
    groups: Vec<Group>,
    places: HashMap<Vec<u8>, usize>,
    records: usize,
}

impl Grouping {
    /// The next `count` records have `key`.
    fn add(&mut self, key: Vec<u8>, count: usize) {
        if count > 0 {
            let place = *self.places.entry(key).or_insert_with_key(|key| {
                self.groups.push(Group {
                    key: key.clone(),
                    records: Vec::new(),
                });
                self.groups.len() - 1
            });
            self.groups[place]
                .records
                .extend(self.records..self.records + count);
            self.records += count;
        }
    }
}

impl Keying {
    /// The records of `data` by key, in the order in which the keys first appear.
    pub fn groups(self, data: &Data) -> Vec<Group> {
        let mut grouping = Grouping::default();
        match (self, data) {
            (Self::Resource, Data::Logs(groups)) => groups.iter().for_each(|group| {
                let records = group.scope_logs.iter().map(|scope| scope.log_records.len());
                grouping.add(resource_key(group.resource.as_ref()), records.sum());
            }),
            (Self::Resource, Data::Metrics(groups)) => groups.iter().for_each(|group| {
                let points = group
                    .scope_metrics
                    .iter()
                    .flat_map(|scope| &scope.metrics)
                    .map(point_count);
                grouping.add(resource_key(group.resource.as_ref()), points.sum());
            }),
            (Self::TraceId, Data::Logs(groups)) => {
                let records = groups
                    .iter()
                    .flat_map(|group| &group.scope_logs)
                    .flat_map(|scope| &scope.log_records);
                records.for_each(|record| grouping.add(trace_key(&record.trace_id), 1));
            }
            (Self::TraceId, Data::Traces(groups)) => {
                let spans = groups
                    .iter()
                    .flat_map(|group| &group.scope_spans)
                    .flat_map(|scope| &scope.spans);
                spans.for_each(|span| grouping.add(trace_key(&span.trace_id), 1));
            }
            _ => grouping.add(Vec::new(), data.records()),
        }
        grouping.groups
    }
}

fn trace_key(id: &[u8]) -> Vec<u8> {
    if id.iter().all(|byte| *byte == 0) {
        Vec::new()
    } else {
        hex::encode(id).into_bytes()
    }
}

/// Two XXH64 sums of the attributes in key order, the second after one more byte.
fn resource_key(resource: Option<&Resource>) -> Vec<u8> {
    let mut spelling = Vec::new();
    spell_map(
        resource.map_or(&[], |resource| &resource.attributes),
        &mut spelling,
    );
    if spelling.is_empty() {
        return vec![0; 16];
    }
    spelling.push(0xf3);
    let halves = [&spelling[..spelling.len() - 1], &spelling[..]];
    halves
        .into_iter()
        .flat_map(|bytes| XxHash64::oneshot(0, bytes).to_le_bytes())
        .collect()
}

fn spell_map(attributes: &[KeyValue], out: &mut Vec<u8>) {
    let mut sorted = Vec::from_iter(attributes);
    sorted.sort_by_key(|attribute| &attribute.key);
    for attribute in sorted {
        spell_bytes(0xf4, attribute.key.as_bytes(), out);
        spell_value(attribute.value.as_ref(), out);
    }
}

fn spell_value(value: Option<&AnyValue>, out: &mut Vec<u8>) {
    match value.and_then(|value| value.value.as_ref()) {
        Some(Value::BytesValue(bytes)) => spell_bytes(0xf6, bytes, out),
        Some(Value::StringValue(text)) => spell_bytes(0xf7, text.as_bytes(), out),
        Some(Value::BoolValue(flag)) => out.push(if *flag { 0xf8 } else { 0xf9 }),
        Some(Value::IntValue(number)) => out.extend([0xfa].into_iter().chain(number.to_le_bytes())),
        Some(Value::DoubleValue(number)) => {
            out.extend([0xfb].into_iter().chain(number.to_le_bytes()))
        }
        Some(Value::KvlistValue(map)) => {
            out.push(0xfc);
            spell_map(&map.values, out);
            out.push(0xfd);
        }
        Some(Value::ArrayValue(array)) => {
            out.push(0xfe);
            array
                .values
                .iter()
                .for_each(|item| spell_value(Some(item), out));
            out.push(0xff);
        }
        _ => out.push(0xf5),
    }
}

fn spell_bytes(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    prost::encoding::encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
