//! From a file's entries to log records.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use freshet_model::Data;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, LogRecord, ResourceLogs};
use prost::Message;

use crate::config::Config;
use crate::container::{Envelope, Stream, pod_identity};
use crate::entries::{Entry, Finished};
use crate::operators::Record;
use crate::text::Charset;

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue {
        key: key.to_owned(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

pub fn text_attribute(key: &str, text: &str) -> KeyValue {
    attribute(key, Value::StringValue(text.to_owned()))
}

/// What every record of one file carries.
pub struct Labels {
    attributes: Vec<KeyValue>,
    resource: Vec<KeyValue>,
    numbered: bool,
    raw: bool,
}

impl Labels {
    pub fn new(config: &Config, path: &Path, resolved: &Path) -> Self {
        let wanted = &config.labels;
        let of_file = [
            (
                wanted.name,
                "log.file.name",
                path.file_name().unwrap_or_default(),
            ),
            (wanted.path, "log.file.path", path.as_os_str()),
            (
                wanted.resolved_name,
                "log.file.name_resolved",
                resolved.file_name().unwrap_or_default(),
            ),
            (
                wanted.resolved_path,
                "log.file.path_resolved",
                resolved.as_os_str(),
            ),
        ];
        let of_file = of_file.iter().filter(|(on, ..)| *on);
        let of_file = of_file.map(|(_, key, value)| text_attribute(key, &value.to_string_lossy()));
        let pod = config
            .container
            .as_ref()
            .filter(|container| container.pod_from_path);
        let pod = pod.and_then(|_| pod_identity(path).or_else(|| pod_identity(resolved)));
        Self {
            attributes: overlay(&wanted.attributes, of_file.collect()),
            resource: overlay(&wanted.resource, pod.into_iter().flatten().collect()),
            numbered: wanted.record_number,
            raw: config.charset == Charset::Raw,
        }
    }

    /// The record for `entry`, before any operator.
    pub fn record_of(&self, entry: &Entry) -> Record {
        Record {
            resource: self.resource.clone(),
            scope_name: String::new(),
            log: self.log_of(entry),
        }
    }

    fn log_of(&self, entry: &Entry) -> LogRecord {
        let mut attributes = self.attributes.clone();
        if let Some(Envelope { stream, tag, .. }) = entry.envelope {
            let stream = if stream == Stream::Stdout {
                "stdout"
            } else {
                "stderr"
            };
            attributes.push(text_attribute("log.iostream", stream));
            attributes.extend(tag.map(|tag| text_attribute("logtag", tag)));
        }
        let body = match self.raw {
            true => Value::BytesValue(entry.body.clone()),
            false => Value::StringValue(String::from_utf8_lossy(&entry.body).into_owned()),
        };
        LogRecord {
            time_unix_nano: entry.envelope.map_or(0, |envelope| envelope.time_unix_nano),
            body: Some(AnyValue { value: Some(body) }),
            attributes,
            ..LogRecord::default()
        }
    }
}

fn overlay(below: &[KeyValue], above: Vec<KeyValue>) -> Vec<KeyValue> {
    let mut all = Vec::from_iter(
        below
            .iter()
            .filter(|low| above.iter().all(|high| high.key != low.key))
            .cloned(),
    );
    all.extend(above);
    all
}

/// Names a chunk.
#[derive(Clone)]
pub struct Ticket {
    /// Its number among all chunks.
    pub number: u64,
    /// The ids of the files that it came from: several, if a rotation cut its record.
    pub files: Vec<u64>,
}

/// Consecutive entries of one file. It is kept until delivered, because by then the file may be
/// gone.
pub struct Chunk {
    pub ticket: Ticket,
    pub labels: Arc<Labels>,
    pub entries: Vec<Finished>,
    pub records_before: u64,
    pub observed: SystemTime,
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        let bytes = |entry: &Finished| match entry {
            Finished::Plain(entry) => entry.body.len() + size_of::<Finished>(),
            Finished::Edited(record) => record.log.encoded_len() + size_of::<Record>(),
        };
        self.entries.iter().map(bytes).sum()
    }

    pub fn to_data(&self) -> Data {
        let observed = self
            .observed
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        let mut groups: Vec<ResourceLogs> = Vec::new();
        let mut previous = None;
        for (entry, number) in self.entries.iter().zip(self.records_before + 1..) {
            let (mut log, resource, scope_name) = match entry {
                Finished::Plain(entry) => (self.labels.log_of(entry), &self.labels.resource, None),
                Finished::Edited(record) => {
                    let scope_name = Some(&record.scope_name).filter(|name| !name.is_empty());
                    (record.log.clone(), &record.resource, scope_name)
                }
            };
            log.observed_time_unix_nano = observed.as_nanos().try_into().unwrap_or(u64::MAX);
            if self.labels.numbered {
                log.attributes.push(attribute(
                    "log.file.record_number",
                    Value::IntValue(number.cast_signed()),
                ));
            }
            let is_same = |(last, name): (&Vec<KeyValue>, _)| {
                (std::ptr::eq(last, resource) || last == resource) && name == scope_name
            };
            match groups.last_mut().filter(|_| previous.is_some_and(is_same)) {
                Some(group) => group.scope_logs[0].log_records.push(log),
                None => {
                    let scope_name = scope_name.cloned().unwrap_or_default();
                    groups.push(
                        Record {
                            resource: resource.clone(),
                            scope_name,
                            log,
                        }
                        .into_group(),
                    );
                }
            }
            previous = Some((resource, scope_name));
        }
        Data::Logs(groups)
    }
}
