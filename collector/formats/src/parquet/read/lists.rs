//! Events, links and exemplars: from a JSON array, or from a list for each of their fields.

use super::cells::Cell;
use super::put;
use super::roles::{Role, plain};
use super::row::{Map, Row};
use crate::json::{Kind, Value};

/// How a field of such a message is written, with its number.
#[derive(Clone, Copy)]
enum Field {
    Time(u64),
    Text(u64),
    TraceId(u64),
    SpanId(u64),
    Attributes(u64),
    Count(u64),
    Flags(u64),
    /// An exemplar's.
    Value,
}

/// A kind of message: the column with all of them as JSON, and its fields. Each field has its key
/// in that JSON, and may have a column of its own.
pub(super) struct Messages(Role, &'static [(&'static str, Option<Role>, Field)]);

pub(super) const EVENTS: Messages = Messages(
    Role::Events,
    &[
        ("name", Some(Role::EventNames), Field::Text(2)),
        ("timeunixnano", Some(Role::EventTimes), Field::Time(1)),
        (
            "attributes",
            Some(Role::EventAttributes),
            Field::Attributes(3),
        ),
        ("droppedattributescount", None, Field::Count(4)),
    ],
);
pub(super) const LINKS: Messages = Messages(
    Role::Links,
    &[
        ("traceid", Some(Role::LinkTraceIds), Field::TraceId(1)),
        ("spanid", Some(Role::LinkSpanIds), Field::SpanId(2)),
        ("tracestate", Some(Role::LinkStates), Field::Text(3)),
        (
            "attributes",
            Some(Role::LinkAttributes),
            Field::Attributes(4),
        ),
        ("droppedattributescount", None, Field::Count(5)),
        ("flags", None, Field::Flags(6)),
    ],
);
pub(super) const EXEMPLARS: Messages = Messages(
    Role::Exemplars,
    &[
        ("value", Some(Role::ExemplarValues), Field::Value),
        ("timeunixnano", Some(Role::ExemplarTimes), Field::Time(2)),
        ("spanid", Some(Role::ExemplarSpanIds), Field::SpanId(4)),
        ("traceid", Some(Role::ExemplarTraceIds), Field::TraceId(5)),
        (
            "filteredattributes",
            Some(Role::ExemplarAttributes),
            Field::Attributes(7),
        ),
    ],
);

impl Messages {
    /// Appends each as the field `number`. JSON that cannot be read is kept as an attribute, in the
    /// field `attributes`.
    pub fn put(&self, number: u64, attributes: u64, row: &Row<'_>, out: &mut Vec<u8>) {
        let json = row.bytes(self.0);
        if json.is_empty() {
            return self.put_lists(number, row, out);
        }
        let put_each = |list: Value<'_>| {
            for item in list.items() {
                put::message(number, out, |out| self.put_members(item, out));
            }
            list.kind() == Kind::Array
        };
        if put::with_json(json, put_each) != Some(true) {
            put::attribute(attributes, b"freshet.malformed.list", row.cell(self.0), out);
        }
    }

    fn put_members(&self, item: Value<'_>, out: &mut Vec<u8>) {
        for (key, value) in item.members() {
            let key = plain(&key);
            let Some((.., field)) = self.1.iter().find(|(name, ..)| *name == key) else {
                continue;
            };
            let text = value.text_or_digits().unwrap_or_default();
            match (*field, text.parse::<i64>()) {
                (Field::Attributes(number), _) => put::members(number, value, out),
                (Field::Value, Ok(whole)) => put::optional(6, Some(whole.cast_unsigned()), out),
                (Field::Value, _) => put::optional(3, text.parse().ok().map(f64::to_bits), out),
                _ => field.put(text.as_bytes(), text.parse().unwrap_or_default(), out),
            }
        }
    }

    fn put_lists(&self, number: u64, row: &Row<'_>, out: &mut Vec<u8>) {
        // The first field is no map, so its list has an item for each message.
        let count = self.1[0].1.map_or(0, |role| row.items(role).count());
        let mut messages = vec![Vec::new(); count];
        for (_, role, field) in self.1.iter().filter(|_| count > 0) {
            let Some(role) = *role else { continue };
            let each = messages.iter_mut();
            match *field {
                Field::Time(_) => each
                    .zip(row.times(role))
                    .for_each(|(out, time)| field.put(b"", time, out)),
                Field::Attributes(number) => {
                    each.zip(row.maps(role))
                        .for_each(|(out, map): (_, Map<'_>)| put::attributes(number, map, out));
                }
                Field::Value => each
                    .zip(row.items(role))
                    .for_each(|(out, cell)| put::double(3, cell, out)),
                _ => each
                    .zip(row.items(role).map(Cell::bytes))
                    .for_each(|(out, text)| field.put(text, 0, out)),
            }
        }
        for message in messages {
            put::message(number, out, |out| out.extend(message));
        }
    }
}

impl Field {
    /// Appends it from the `text` or the `value`, whichever it takes.
    fn put(self, text: &[u8], value: u64, out: &mut Vec<u8>) {
        match self {
            Self::Time(number) => put::fixed64(number, value, out),
            Self::Count(number) => put::count(number, value, out),
            Self::Flags(number) => put::fixed32(number, value, out),
            Self::Text(number) => put::text(number, text, out),
            Self::TraceId(number) => put::id::<16>(number, text, out),
            Self::SpanId(number) => put::id::<8>(number, text, out),
            Self::Attributes(_) | Self::Value => {}
        }
    }
}
