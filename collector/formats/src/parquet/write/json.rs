//! Attributes, events, links and exemplars as JSON that keeps their order and their types.

use freshet_model::text::{self, close, json_string};
use freshet_model::view::{Any, Attributes, Event, Exemplar, Link};
use freshet_model::wire::Repeated;

use super::rows::Numbers;

/// The reader takes JSON that is deeper, with room for the lists around it.
const MOST_DEPTH: usize = 32;

/// Writes JSON, and notes whether that says all.
pub(super) struct Json<'a> {
    pub out: &'a mut Vec<u8>,
    /// Set by bytes, by a number that JSON lacks, and by very deep nesting.
    pub is_inexact: &'a mut bool,
}

impl Json<'_> {
    /// Writes nothing if there are none.
    pub fn attributes(&mut self, attributes: Attributes<'_>) {
        if attributes.len() > 0 {
            self.object(attributes, 0);
        }
    }

    /// A key that is repeated is written again. Readers of JSON take one of its values.
    fn object(&mut self, attributes: Attributes<'_>, depth: usize) {
        self.out.push(b'{');
        for (key, value) in attributes {
            json_string(key, self.out);
            self.out.push(b':');
            self.value(value, depth + 1);
            self.out.push(b',');
        }
        close(b'}', self.out);
    }

    pub fn value(&mut self, value: Any<'_>, depth: usize) {
        *self.is_inexact |= depth > MOST_DEPTH;
        match value {
            Any::Text(text) => json_string(text, self.out),
            Any::Int(number) => text::integer(number, self.out),
            // A whole one is written as `1.0`, and so stays a double.
            Any::Double(number) if number.is_finite() => {
                self.out
                    .extend(zmij::Buffer::new().format_finite(number).as_bytes());
            }
            Any::Map(members) => self.object(members, depth),
            Any::Array(items) => {
                self.out.push(b'[');
                for item in items {
                    self.value(item, depth + 1);
                    self.out.push(b',');
                }
                close(b']', self.out);
            }
            Any::Empty | Any::Bool(_) => text::otlp_json(value, self.out),
            Any::Double(_) | Any::Bytes(_) => {
                *self.is_inexact = true;
                text::otlp_json(value, self.out);
            }
        }
    }

    pub fn events(&mut self, events: Repeated<'_>) {
        self.list(events, |json, bytes| {
            let event = Event::new(bytes);
            json.number("time_unix_nano", event.time_unix_nano());
            json.member("name", Any::Text(event.name()));
            json.member("attributes", Any::Map(event.attributes()));
            json.number("dropped_attributes_count", Numbers::of(bytes).bits(4));
        });
    }

    pub fn links(&mut self, links: Repeated<'_>) {
        self.list(links, |json, bytes| {
            let link = Link::new(bytes);
            let numbers = Numbers::of(bytes);
            json.id("trace_id", link.trace_id());
            json.id("span_id", link.span_id());
            json.member("trace_state", Any::Text(link.trace_state()));
            json.member("attributes", Any::Map(link.attributes()));
            json.number("dropped_attributes_count", numbers.bits(5));
            json.number("flags", numbers.bits(6));
        });
    }

    pub fn exemplars(&mut self, exemplars: Repeated<'_>) {
        self.list(exemplars, |json, bytes| {
            let exemplar = Exemplar::new(bytes);
            let numbers = Numbers::of(bytes);
            let value = match (numbers.get(3), numbers.get(6)) {
                (Some(bits), _) => Any::Double(f64::from_bits(bits)),
                (_, Some(bits)) => Any::Int(bits.cast_signed()),
                _ => Any::Empty,
            };
            json.number("time_unix_nano", exemplar.time_unix_nano());
            json.member("value", value);
            json.id("trace_id", exemplar.trace_id());
            json.id("span_id", exemplar.span_id());
            json.member(
                "filtered_attributes",
                Any::Map(exemplar.filtered_attributes()),
            );
        });
    }

    /// Writes nothing if there are no `messages`.
    fn list(&mut self, messages: Repeated<'_>, members: fn(&mut Self, &[u8])) {
        if messages.len() == 0 {
            return;
        }
        self.out.push(b'[');
        for message in messages {
            self.out.push(b'{');
            members(self, message);
            close(b'}', self.out);
            self.out.push(b',');
        }
        close(b']', self.out);
    }

    fn key(&mut self, key: &str) {
        json_string(key.as_bytes(), self.out);
        self.out.push(b':');
    }

    fn member(&mut self, key: &str, value: Any<'_>) {
        self.key(key);
        self.value(value, 0);
        self.out.push(b',');
    }

    fn number(&mut self, key: &str, number: u64) {
        self.key(key);
        text::integer(number, self.out);
        self.out.push(b',');
    }

    fn id(&mut self, key: &str, id: &[u8]) {
        self.key(key);
        text::quoted(self.out, |out| text::hex(id, out));
        self.out.push(b',');
    }
}
