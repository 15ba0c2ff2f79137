//! From a file's text to log records.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use freshet_model::Data;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, LogRecord, Resource, ResourceLogs, ScopeLogs};

use crate::config::Config;
use crate::container::{Envelope, Joiner, Stream, pod_identity};
use crate::framing::{Frame, MAX_FRAMES};
use crate::text::Charset;

pub struct Entry {
    pub body: Vec<u8>,
    pub envelope: Option<Envelope>,
}

/// How much unfinished text to give up waiting for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Flush {
    Nothing,
    /// A container's partial lines, but not a line that is half written.
    Pieces,
    Everything,
}

#[derive(Default)]
pub struct Parsed {
    pub entries: Vec<Entry>,
    /// The bytes of the file that they stand for.
    pub consumed: usize,
    /// They end inside a record that was too long.
    pub cut: bool,
    /// The text may hold more records than one call returns.
    pub more: bool,
}

/// The whole entries that `raw` starts with.
pub fn parse(config: &Config, charset: Charset, raw: &[u8], cut: bool, flush: Flush) -> Parsed {
    let text = charset.searchable(raw);
    let frames = config.framing.frames(&text, cut, flush == Flush::Everything);
    let more = frames.len() >= MAX_FRAMES;
    let (mut entries, mut joiner) = (Vec::new(), Joiner::default());
    // Progress can be stored only where no line is half joined.
    let mut settled: (usize, Option<&Frame>) = (0, None);
    for frame in &frames {
        let mut body = &text[frame.body.clone()];
        match &config.container {
            _ if body.is_empty() => {}
            Some(container) => entries.extend(joiner.push(container, body)),
            None => {
                if !config.keep_leading_space && charset != Charset::Raw {
                    body = body.trim_ascii_start();
                }
                entries.extend((!body.is_empty()).then(|| Entry { body: body.to_vec(), envelope: None }));
            }
        }
        if joiner.is_idle() {
            settled = (entries.len(), Some(frame));
        }
    }
    if settled.1.is_none() && (more || flush >= Flush::Pieces) {
        entries.extend(joiner.unfinished());
        settled = (entries.len(), frames.last());
    }
    let (count, Some(last)) = settled else { return Parsed { cut, ..Parsed::default() } };
    entries.truncate(count);
    for Entry { body, envelope } in &mut entries {
        if let std::borrow::Cow::Owned(decoded) = charset.decode(body) {
            *body = decoded;
        }
        // Docker's line feed is inside its JSON string, and is kept as the Go operator keeps it.
        let is_docker = envelope.is_some_and(|envelope| envelope.tag.is_none());
        if !config.keep_trailing_space && charset != Charset::Raw && !is_docker {
            body.truncate(body.trim_ascii_end().len());
        }
    }
    Parsed { entries, consumed: charset.raw_length(&text[..last.next]), cut: last.cut, more }
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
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
            (wanted.name, "log.file.name", path.file_name().unwrap_or_default()),
            (wanted.path, "log.file.path", path.as_os_str()),
            (wanted.resolved_name, "log.file.name_resolved", resolved.file_name().unwrap_or_default()),
            (wanted.resolved_path, "log.file.path_resolved", resolved.as_os_str()),
        ];
        let of_file = of_file.iter().filter(|(on, ..)| *on);
        let of_file = of_file.map(|(_, key, value)| text_attribute(key, &value.to_string_lossy()));
        let pod = config.container.as_ref().filter(|container| container.pod_from_path);
        let pod = pod.and_then(|_| pod_identity(path).or_else(|| pod_identity(resolved)));
        Self {
            attributes: overlay(&wanted.attributes, of_file.collect()),
            resource: overlay(&wanted.resource, pod.into_iter().flatten().collect()),
            numbered: wanted.record_number,
            raw: config.charset == Charset::Raw,
        }
    }
}

fn overlay(below: &[KeyValue], above: Vec<KeyValue>) -> Vec<KeyValue> {
    let mut all =
        Vec::from_iter(below.iter().filter(|low| above.iter().all(|high| high.key != low.key)).cloned());
    all.extend(above);
    all
}

/// Names a chunk: its file's id, and its number among all chunks.
pub type Ticket = (u64, u64);

/// Consecutive entries of one file. It is kept until delivered, because by then the file may be gone.
pub struct Chunk {
    pub ticket: Ticket,
    pub labels: Arc<Labels>,
    pub entries: Vec<Entry>,
    pub records_before: u64,
    pub observed: SystemTime,
}

impl Chunk {
    pub fn bytes(&self) -> usize {
        self.entries.iter().map(|entry| entry.body.len() + size_of::<Entry>()).sum()
    }

    pub fn to_data(&self) -> Data {
        let observed = self.observed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let record = |(entry, number): (&Entry, u64)| {
            let mut attributes = self.labels.attributes.clone();
            if self.labels.numbered {
                attributes.push(attribute("log.file.record_number", Value::IntValue(number.cast_signed())));
            }
            if let Some(Envelope { stream, tag, .. }) = entry.envelope {
                let stream = if stream == Stream::Stdout { "stdout" } else { "stderr" };
                attributes.push(text_attribute("log.iostream", stream));
                attributes.extend(tag.map(|tag| text_attribute("logtag", tag)));
            }
            let body = match self.labels.raw {
                true => Value::BytesValue(entry.body.clone()),
                false => Value::StringValue(String::from_utf8_lossy(&entry.body).into_owned()),
            };
            LogRecord {
                time_unix_nano: entry.envelope.map_or(0, |envelope| envelope.time_unix_nano),
                observed_time_unix_nano: observed.as_nanos().try_into().unwrap_or(u64::MAX),
                body: Some(AnyValue { value: Some(body) }),
                attributes,
                ..LogRecord::default()
            }
        };
        let log_records = self.entries.iter().zip(self.records_before + 1..).map(record).collect();
        Data::Logs(vec![ResourceLogs {
            resource: Some(Resource { attributes: self.labels.resource.clone(), ..Resource::default() }),
            scope_logs: vec![ScopeLogs { log_records, ..ScopeLogs::default() }],
            ..ResourceLogs::default()
        }])
    }
}
