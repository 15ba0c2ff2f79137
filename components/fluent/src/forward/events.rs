//! A message's entries as log records.

use freshet_model::Data;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{KeyValue, LogRecord, ResourceLogs, ScopeLogs};
use twox_hash::XxHash64;

use super::groups::Group;
use super::message::Layout;
use super::msgpack::Head;
use super::resync::Resync;
use super::values::{MAX_PRESIZED, Values, any, attribute};
use super::{BadMessage, Message, times};

const TAG: &str = "fluent.tag";
const BODY: &str = "fluent.body";
const TIME: &str = "fluent.time";
const METADATA: &str = "fluent.metadata";

/// The memory that a message's records may take, for each byte of `max_message_size`.
const DECODED_PER_BYTE: usize = 16;
/// So that a small `max_message_size` still admits the small events that fit it.
const LEAST_ALLOWANCE: usize = 16 << 20;

/// The settings that decoding depends on.
#[derive(Debug, Clone, Copy)]
pub struct Mapping {
    pub max_message_size: usize,
    pub keep_field_order: bool,
}

#[derive(Debug, Default)]
pub struct Events {
    pub records: Vec<LogRecord>,
    /// For each marker, the number of the record after it, and the group that it begins.
    groups: Vec<(usize, Group)>,
    /// How many records stand for something that was not a regular event.
    pub irregular: usize,
    /// What was wrong with the first of those.
    pub first_flaw: &'static str,
    /// Of the expanded entries, since a sender may compress a chunk anew when it resends it.
    pub digest: u64,
}

impl Events {
    /// Takes out the records, each under its group's resource and scope.
    pub fn take_data(&mut self) -> Data {
        let mut resources = Vec::with_capacity(self.groups.len() + 1);
        for (first, group) in self.groups.drain(..).rev() {
            if first < self.records.len() {
                resources.push(group.holding(self.records.split_off(first)));
            }
        }
        if !self.records.is_empty() {
            resources.push(Group::default().holding(std::mem::take(&mut self.records)));
        }
        resources.reverse();
        Data::Logs(resources)
    }

    fn add(&mut self, record: LogRecord, flaw: Option<&'static str>) {
        self.records.push(record);
        if let Some(flaw) = flaw {
            if self.irregular == 0 {
                self.first_flaw = flaw;
            }
            self.irregular += 1;
        }
    }
}

impl Message {
    /// Every entry but a group's marker becomes a record, however odd it is. `now` is in Unix
    /// nanoseconds. It takes no more than `memory` bytes.
    pub fn events(&self, mapping: Mapping, now: u64, memory: usize) -> Result<Events, BadMessage> {
        let entries = match self.expanded(mapping.max_message_size.min(memory / 2)) {
            Err(BadMessage::TooLarge(limit)) if limit < mapping.max_message_size => {
                return Err(BadMessage::NeedsMemory);
            }
            entries => entries?,
        };
        // Its text is held twice: as it came, and in its records. So is a list while it grows.
        let room = memory.saturating_sub(2 * entries.len()) / 2;
        let allowance = mapping
            .max_message_size
            .saturating_mul(DECODED_PER_BYTE)
            .max(LEAST_ALLOWANCE);
        match self.decode(&entries, mapping, now, allowance.min(room)) {
            Err(BadMessage::TooCostly(_)) if room < allowance => Err(BadMessage::NeedsMemory),
            outcome => outcome,
        }
    }

    fn decode(
        &self,
        entries: &[u8],
        mapping: Mapping,
        now: u64,
        allowance: usize,
    ) -> Result<Events, BadMessage> {
        let mut decoder = Decoder {
            values: Values::new(entries, allowance),
            mapping,
            now,
        };
        let mut events = Events {
            digest: XxHash64::oneshot(0, entries),
            ..Events::default()
        };
        let mut resync = Resync::default();
        if self.layout == Layout::Single {
            events.records.reserve_exact(1);
        }
        while let unread @ [_, ..] = decoder.values.reader.rest() {
            decoder
                .values
                .spend(size_of::<LogRecord>() + 3 * size_of::<KeyValue>() + self.tag.len())?;
            let start = decoder.values.reader.position;
            let mut record = decoder.blank();
            match decoder.entry(self.layout, &mut record) {
                Ok(Entry::Event) => {}
                Ok(Entry::Marker(group)) => {
                    decoder
                        .values
                        .spend(size_of::<ResourceLogs>() + size_of::<ScopeLogs>())?;
                    decoder.values.flaw = None;
                    events.groups.push((events.records.len(), *group));
                    continue;
                }
                Err(BadMessage::Truncated(_) | BadMessage::Reserved(_)) => {
                    let damaged = &unread[..resync.damaged_length(unread)];
                    decoder.values.flaw = Some("a damaged entry is kept as a body of bytes");
                    decoder.values.reader.position = start + damaged.len();
                    record = decoder.blank();
                    record.body = Some(any(Value::BytesValue(damaged.to_vec())));
                }
                Err(refusal) => return Err(refusal),
            }
            if let Some(metadata) = &self.metadata
                && record.attributes.iter().all(|field| field.key != METADATA)
            {
                let metadata = Values::new(metadata, allowance).value(0)?;
                record
                    .attributes
                    .push(attribute(METADATA.to_owned(), metadata));
            }
            record.attributes.push(attribute(
                TAG.to_owned(),
                any(Value::StringValue(self.tag.clone())),
            ));
            events.add(record, decoder.values.flaw.take());
        }
        Ok(events)
    }
}

enum Entry {
    Event,
    /// The entries after it are in this group.
    Marker(Box<Group>),
}

struct Decoder<'a> {
    values: Values<'a>,
    mapping: Mapping,
    now: u64,
}

impl Decoder<'_> {
    #[inline]
    fn blank(&self) -> LogRecord {
        LogRecord {
            time_unix_nano: self.now,
            observed_time_unix_nano: self.now,
            ..LogRecord::default()
        }
    }

    /// An event is read into `record`.
    fn entry(&mut self, layout: Layout, record: &mut LogRecord) -> Result<Entry, BadMessage> {
        let start = self.values.reader;
        if layout != Layout::Single && self.values.reader.head()? != Head::Array(2) {
            self.values.reader = start;
            self.as_body(
                record,
                "an entry that is not [time, record] is kept as a body",
            )?;
            return Ok(Entry::Event);
        }
        if let Some(group) = Group::read_marker(&mut self.values)? {
            return Ok(Entry::Marker(Box::new(group)));
        }
        // These follow the record's own fields, so that those keep their places.
        let mut extras = Vec::new();
        let mut ahead = self.values.reader;
        if ahead.head()? == Head::Array(2) {
            self.values.reader = ahead;
            self.time(record, &mut extras)?;
            if matches!(self.values.reader.peek()?, Head::Map(0) | Head::Nil) {
                self.values.reader.head()?;
            } else {
                extras.push(attribute(METADATA.to_owned(), self.values.value(0)?));
            }
        } else {
            self.time(record, &mut extras)?;
        }
        self.fields(record)?;
        record.attributes.append(&mut extras);
        Ok(Entry::Event)
    }

    fn as_body(&mut self, record: &mut LogRecord, flaw: &'static str) -> Result<(), BadMessage> {
        record.body = Some(self.values.line()?);
        self.values.flaw = Some(flaw);
        Ok(())
    }

    fn time(
        &mut self,
        record: &mut LogRecord,
        extras: &mut Vec<KeyValue>,
    ) -> Result<(), BadMessage> {
        let mut ahead = self.values.reader;
        match times::read(&mut ahead) {
            Some(time) => {
                self.values.reader = ahead;
                record.time_unix_nano = if time == 0 { self.now } else { time };
            }
            None => {
                extras.push(attribute(TIME.to_owned(), self.values.value(0)?));
                self.values.flaw =
                    Some("a time that cannot be read is kept in the attribute fluent.time");
            }
        }
        Ok(())
    }

    fn fields(&mut self, record: &mut LogRecord) -> Result<(), BadMessage> {
        let mut ahead = self.values.reader;
        let Head::Map(length) = ahead.head()? else {
            return self.as_body(record, "a record that is not a map is kept as a body");
        };
        self.values.reader = ahead;
        let mut attributes = Vec::with_capacity(length.min(MAX_PRESIZED) + 1);
        let mut body = None;
        for index in 0..length {
            self.values.spend(size_of::<KeyValue>())?;
            let key = self.values.key()?;
            let is_line = matches!(key.as_str(), "message" | "log");
            let value = if is_line {
                self.values.line()?
            } else {
                self.values.value(0)?
            };
            match key.as_str() {
                // The later one is the body, as in the Go collector. The earlier goes back to its
                // place.
                _ if is_line => {
                    if let Some((index, key, value)) = body.replace((index, key, value)) {
                        attributes.insert(index, attribute(key, value));
                    }
                }
                TAG | BODY | TIME | METADATA => {
                    attributes.push(attribute(format!("record.{key}"), value))
                }
                _ => attributes.push(attribute(key, value)),
            }
        }
        if let Some((index, key, value)) = body {
            record.body = Some(value);
            if self.mapping.keep_field_order {
                attributes.push(attribute(
                    BODY.to_owned(),
                    any(Value::StringValue(format!("{index}:{key}"))),
                ));
            }
        }
        record.attributes = attributes;
        Ok(())
    }
}
