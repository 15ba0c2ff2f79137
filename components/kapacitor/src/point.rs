//! `Point` messages, read in place and written straight from rows.

use freshet_window::Group;
use freshet_window::points::{Head, Row, Value};
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use crate::frame;

/// The tag of the member `point`, in requests and responses alike.
const POINT: [u8; 2] = [0x8a, 0x01];

const TIME: u8 = 1;
const NAME: u8 = 2;
const DATABASE: u8 = 3;
const RETENTION_POLICY: u8 = 4;
const GROUP: u8 = 5;
const DIMENSIONS: u8 = 6;
const TAGS: u8 = 7;
const DOUBLES: u8 = 8;
const INTS: u8 = 9;
const STRINGS: u8 = 10;
const BY_NAME: u8 = 11;
const BOOLS: u8 = 12;
const ENTRY_KEY: u8 = 1;
const ENTRY_VALUE: u8 = 2;

const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const DELIMITED: u8 = 2;
const FIXED_32: u8 = 5;

pub fn is_point(request: &[u8]) -> bool {
    request.starts_with(&POINT)
}

/// The point last read. Its lists are used again for the next, so reading allocates nothing.
#[derive(Default)]
pub struct Point<'a> {
    head: Head<'a>,
    by_name: bool,
    dimensions: Vec<&'a str>,
    pub tags: Vec<(&'a str, &'a str)>,
    pub fields: Vec<(&'a str, Value<'a>)>,
}

#[derive(Clone, Copy)]
enum Wire<'a> {
    Varint(u64),
    Fixed64([u8; 8]),
    Delimited(&'a [u8]),
    Fixed32,
}

impl<'a> Point<'a> {
    /// `None` if the request is damaged, or has text that is not UTF-8.
    pub fn read(&mut self, mut request: &'a [u8]) -> Option<()> {
        (self.head, self.by_name) = Default::default();
        self.dimensions.clear();
        self.tags.clear();
        self.fields.clear();
        let (_, Wire::Delimited(mut body)) = next(&mut request)? else {
            return None;
        };
        while !body.is_empty() {
            let (number, wire) = next(&mut body)?;
            match number {
                TIME => self.head.time = wire.integer()?,
                NAME => self.head.name = wire.text()?,
                DATABASE => self.head.database = wire.text()?,
                RETENTION_POLICY => self.head.retention_policy = wire.text()?,
                DIMENSIONS => self.dimensions.push(wire.text()?),
                BY_NAME => self.by_name = wire.integer()? != 0,
                TAGS => self.tags.push(wire.entry(Wire::text)?),
                DOUBLES => self.add(wire.entry(Wire::double)?, Value::Double),
                INTS => self.add(wire.entry(Wire::integer)?, Value::Int),
                STRINGS => self.add(wire.entry(Wire::text)?, Value::Text),
                BOOLS => self.add(wire.entry(Wire::integer)?, |value| Value::Bool(value != 0)),
                _ => {}
            }
        }
        Some(())
    }

    fn add<T>(&mut self, (key, value): (&'a str, T), wrap: impl Fn(T) -> Value<'a>) {
        self.fields.push((key, wrap(value)));
    }

    /// Its head as a point of a stream. The `group` text is not read: nothing in it is escaped, so
    /// it is ambiguous.
    pub fn stream_head<'g>(&mut self, group: &'g mut Vec<u8>) -> Head<'g>
    where
        'a: 'g,
    {
        self.dimensions.sort_unstable();
        self.dimensions.dedup();
        self.tags.sort_by_key(|tag| tag.0);
        let value = |key| {
            self.tags
                .binary_search_by_key(&key, |tag| tag.0)
                .map_or("", |at| self.tags[at].1)
        };
        let tags = self.dimensions.iter().map(|key| (*key, value(*key)));
        Group::encode_parts(group, self.by_name.then_some(self.head.name), tags);
        Head { group, ..self.head }
    }

    /// Its head as a point of a batch, which has the name and the group for it.
    pub fn batch_head<'g>(&self, name: &'g str, group: &'g [u8]) -> Head<'g>
    where
        'a: 'g,
    {
        Head {
            name,
            group,
            ..self.head
        }
    }
}

/// A field's number, or 255 for any above, and its value.
fn next<'a>(bytes: &mut &'a [u8]) -> Option<(u8, Wire<'a>)> {
    let tag = decode_varint(bytes).ok()?;
    let wire = match tag as u8 & 7 {
        VARINT => Wire::Varint(decode_varint(bytes).ok()?),
        FIXED_64 => Wire::Fixed64(bytes.split_off(..8)?.try_into().ok()?),
        DELIMITED => {
            let length = usize::try_from(decode_varint(bytes).ok()?).ok()?;
            Wire::Delimited(bytes.split_off(..length)?)
        }
        FIXED_32 => bytes.split_off(..4).map(|_| Wire::Fixed32)?,
        _ => return None,
    };
    Some(((tag >> 3).try_into().unwrap_or(u8::MAX), wire))
}

impl<'a> Wire<'a> {
    fn integer(self) -> Option<i64> {
        if let Self::Varint(value) = self {
            Some(value.cast_signed())
        } else {
            None
        }
    }

    fn double(self) -> Option<f64> {
        if let Self::Fixed64(bytes) = self {
            Some(f64::from_le_bytes(bytes))
        } else {
            None
        }
    }

    fn text(self) -> Option<&'a str> {
        if let Self::Delimited(bytes) = self {
            str::from_utf8(bytes).ok()
        } else {
            None
        }
    }

    /// An entry of a map. A writer may leave out an empty key or a zero value.
    fn entry<T: Default>(self, read: impl Fn(Self) -> Option<T>) -> Option<(&'a str, T)> {
        let Self::Delimited(mut bytes) = self else {
            return None;
        };
        let mut entry = ("", T::default());
        while !bytes.is_empty() {
            match next(&mut bytes)? {
                (ENTRY_KEY, key) => entry.0 = key.text()?,
                (ENTRY_VALUE, value) => entry.1 = read(value)?,
                _ => {}
            }
        }
        Some(entry)
    }
}

/// The group as Kapacitor spells it.
pub fn group_text(group: &Group) -> String {
    let mut text = group.measurement.clone();
    for (index, (key, value)) in group.tags.iter().enumerate() {
        let before = if index > 0 {
            ","
        } else if group.by_name {
            "\n"
        } else {
            ""
        };
        text.extend([before, key, "=", value]);
    }
    text
}

/// The part of a `Point` that all of a group's points share.
pub fn group_part(group: &Group) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    put_text(&mut out, GROUP, &group_text(group));
    for (key, _) in &group.tags {
        put_value(&mut out, DIMENSIONS, Value::Text(key));
    }
    if group.by_name {
        put_value(&mut out, BY_NAME, Value::Bool(true));
    }
    out
}

/// Appends a row's frame to `out`. `body` is room to work in.
pub fn put_frame(out: &mut Vec<u8>, body: &mut Vec<u8>, row: Row, group_part: &[u8]) {
    let head = row.head();
    body.clear();
    put_value(body, TIME, Value::Int(head.time));
    put_text(body, NAME, head.name);
    put_text(body, DATABASE, head.database);
    put_text(body, RETENTION_POLICY, head.retention_policy);
    body.extend_from_slice(group_part);
    for (key, value) in row.tags() {
        put_entry(body, TAGS, key, Value::Text(value));
    }
    for (key, value) in row.fields() {
        let map = match value {
            Value::Double(_) => DOUBLES,
            Value::Int(_) => INTS,
            Value::Text(_) => STRINGS,
            Value::Bool(_) => BOOLS,
        };
        put_entry(body, map, key, value);
    }
    encode_varint((POINT.len() + delimited_size(body.len())) as u64, out);
    out.extend_from_slice(&POINT);
    frame::put(out, body);
}

fn delimited_size(length: usize) -> usize {
    encoded_len_varint(length as u64) + length
}

fn put_text(out: &mut Vec<u8>, number: u8, text: &str) {
    if !text.is_empty() {
        put_value(out, number, Value::Text(text));
    }
}

fn put_entry(out: &mut Vec<u8>, number: u8, key: &str, value: Value) {
    let value_size = match value {
        Value::Int(value) => encoded_len_varint(value.cast_unsigned()),
        Value::Double(_) => 8,
        Value::Text(text) => delimited_size(text.len()),
        Value::Bool(_) => 1,
    };
    out.push(number << 3 | DELIMITED);
    encode_varint((2 + delimited_size(key.len()) + value_size) as u64, out);
    put_value(out, ENTRY_KEY, Value::Text(key));
    put_value(out, ENTRY_VALUE, value);
}

/// `number` is below 16, so its tag is one byte.
fn put_value(out: &mut Vec<u8>, number: u8, value: Value) {
    match value {
        Value::Int(value) => {
            out.push(number << 3 | VARINT);
            encode_varint(value.cast_unsigned(), out);
        }
        Value::Bool(value) => out.extend([number << 3 | VARINT, value.into()]),
        Value::Double(value) => {
            out.push(number << 3 | FIXED_64);
            out.extend(value.to_le_bytes());
        }
        Value::Text(text) => {
            out.push(number << 3 | DELIMITED);
            frame::put(out, text.as_bytes());
        }
    }
}
