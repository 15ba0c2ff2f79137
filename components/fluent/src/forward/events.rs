//! A message's entries as log records.

use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{KeyValue, LogRecord};
use twox_hash::XxHash64;

use super::message::Layout;
use super::msgpack::Head;
use super::values::{MAX_PRESIZED, Values, any, attribute, event_time};
use super::{Message, Refusal};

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
    /// How many records stand for something that was not a regular event.
    pub irregular: usize,
    /// What was wrong with the first of those.
    pub first_flaw: &'static str,
    /// Of the expanded entries, since a sender may compress a chunk anew when it resends it.
    pub digest: u64,
}

impl Message {
    /// Every entry becomes a record, however odd it is. `now` is in Unix nanoseconds.
    pub fn events(&self, mapping: Mapping, now: u64) -> Result<Events, Refusal> {
        let entries = self.expanded(mapping.max_message_size)?;
        let allowance = mapping.max_message_size.saturating_mul(DECODED_PER_BYTE).max(LEAST_ALLOWANCE);
        let mut decoder = Decoder { values: Values::new(&entries, allowance), mapping, now };
        let mut events = Events { digest: XxHash64::oneshot(0, &entries), ..Events::default() };
        if self.layout == Layout::Single {
            events.records.reserve_exact(1);
        }
        while let unread @ [_, ..] = decoder.values.reader.rest() {
            decoder.values.spend(size_of::<LogRecord>() + 3 * size_of::<KeyValue>() + self.tag.len())?;
            let mut record = decoder.blank();
            match decoder.entry(self.layout, &mut record) {
                Ok(()) => {}
                Err(Refusal::Truncated(_) | Refusal::Reserved(_)) => {
                    decoder.values.flaw = Some("the damaged end of the entries is kept as a body of bytes");
                    decoder.values.reader.position = entries.len();
                    record =
                        LogRecord { body: Some(any(Value::BytesValue(unread.to_vec()))), ..decoder.blank() };
                }
                Err(refusal) => return Err(refusal),
            }
            record.attributes.push(attribute(TAG.to_owned(), any(Value::StringValue(self.tag.clone()))));
            events.records.push(record);
            if let Some(flaw) = decoder.values.flaw.take() {
                if events.irregular == 0 {
                    events.first_flaw = flaw;
                }
                events.irregular += 1;
            }
        }
        Ok(events)
    }
}

struct Decoder<'a> {
    values: Values<'a>,
    mapping: Mapping,
    now: u64,
}

impl Decoder<'_> {
    #[inline]
    fn blank(&self) -> LogRecord {
        LogRecord { time_unix_nano: self.now, observed_time_unix_nano: self.now, ..LogRecord::default() }
    }

    fn entry(&mut self, layout: Layout, record: &mut LogRecord) -> Result<(), Refusal> {
        let start = self.values.reader;
        if layout != Layout::Single && self.values.reader.head()? != Head::Array(2) {
            self.values.reader = start;
            return self.as_body(record, "an entry that is not [time, record] is kept as a body");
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
        Ok(())
    }

    fn as_body(&mut self, record: &mut LogRecord, flaw: &'static str) -> Result<(), Refusal> {
        record.body = Some(self.values.value(0)?);
        self.values.flaw = Some(flaw);
        Ok(())
    }

    fn time(&mut self, record: &mut LogRecord, extras: &mut Vec<KeyValue>) -> Result<(), Refusal> {
        let mut ahead = self.values.reader;
        let time = match ahead.head()? {
            Head::Nil => Some(0),
            Head::Int(seconds) => {
                u64::try_from(seconds).ok().and_then(|whole| whole.checked_mul(1_000_000_000))
            }
            // A float of today's seconds has no more than microseconds in it.
            Head::Float(seconds) if seconds >= 0.0 => ((seconds * 1e6).round() as u64).checked_mul(1000),
            Head::Ext(length) => event_time(ahead.take(length)?),
            _ => None,
        };
        match time.filter(|time| i64::try_from(*time).is_ok()) {
            Some(time) => {
                self.values.reader = ahead;
                record.time_unix_nano = if time == 0 { self.now } else { time };
            }
            None => {
                extras.push(attribute(TIME.to_owned(), self.values.value(0)?));
                self.values.flaw = Some("a time that cannot be read is kept in the attribute fluent.time");
            }
        }
        Ok(())
    }

    fn fields(&mut self, record: &mut LogRecord) -> Result<(), Refusal> {
        let mut ahead = self.values.reader;
        let Head::Map(length) = ahead.head()? else {
            return self.as_body(record, "a record that is not a map is kept as a body");
        };
        self.values.reader = ahead;
        let mut attributes = Vec::with_capacity(length.min(MAX_PRESIZED) + 1);
        let mut body = None;
        for index in 0..length {
            self.values.spend(size_of::<KeyValue>())?;
            let (key, value) = (self.values.key()?, self.values.value(0)?);
            match key.as_str() {
                // The later one is the body, as in the Go collector. The earlier goes back to its place.
                "message" | "log" => {
                    if let Some((index, key, value)) = body.replace((index, key, value)) {
                        attributes.insert(index, attribute(key, value));
                    }
                }
                TAG | BODY | TIME | METADATA => attributes.push(attribute(format!("record.{key}"), value)),
                _ => attributes.push(attribute(key, value)),
            }
        }
        if let Some((index, key, value)) = body {
            record.body = Some(value);
            if self.mapping.keep_field_order {
                attributes
                    .push(attribute(BODY.to_owned(), any(Value::StringValue(format!("{index}:{key}")))));
            }
        }
        record.attributes = attributes;
        Ok(())
    }
}
