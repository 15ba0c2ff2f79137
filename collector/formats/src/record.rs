//! Writing log records straight to OTLP protobuf, with no allocation for each.

use std::collections::HashMap;

use freshet_codec::written_protobuf;
use freshet_model::wire::{put_delimited, put_varint, put_with_length};
use freshet_model::{Encoded, Signal};

use crate::json::{Kind, Value};

const DELIMITED: u8 = 2;
const FIXED_64: u8 = 1;
const FIXED_32: u8 = 5;
/// A double holds any number of so many digits exactly.
const EXACT_DIGITS: usize = 15;

/// Appends a field whose contents `write` appends.
#[inline(always)]
fn put_message(number: u8, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(number << 3 | DELIMITED);
    put_with_length(out, write);
}

#[inline(always)]
fn put_bytes(number: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(number << 3 | DELIMITED);
    put_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

fn put_fixed(number: u8, bits: u64, out: &mut Vec<u8>) {
    out.push(number << 3 | FIXED_64);
    out.extend_from_slice(&bits.to_le_bytes());
}

/// Appends a `KeyValue` as the field `number`.
#[inline(always)]
fn put_pair(number: u8, key: &str, value: impl AnyValue, out: &mut Vec<u8>) {
    put_message(number, out, |out| {
        put_bytes(1, key.as_bytes(), out);
        put_message(2, out, |out| value.put(out));
    });
}

/// What can be an attribute's value or a body.
pub(crate) trait AnyValue {
    /// Appends the fields of OTLP's `AnyValue`.
    fn put(self, out: &mut Vec<u8>);
}

impl AnyValue for &str {
    #[inline(always)]
    fn put(self, out: &mut Vec<u8>) {
        put_bytes(1, self.as_bytes(), out);
    }
}

impl AnyValue for bool {
    fn put(self, out: &mut Vec<u8>) {
        out.extend([2 << 3, self.into()]);
    }
}

impl AnyValue for i64 {
    fn put(self, out: &mut Vec<u8>) {
        out.push(3 << 3);
        put_varint(self.cast_unsigned(), out);
    }
}

impl AnyValue for f64 {
    fn put(self, out: &mut Vec<u8>) {
        put_fixed(4, self.to_bits(), out);
    }
}

/// An array of these items.
pub(crate) struct List<I>(pub I);

impl<I: IntoIterator<Item: AnyValue>> AnyValue for List<I> {
    fn put(self, out: &mut Vec<u8>) {
        put_message(5, out, |out| {
            for item in self.0 {
                put_message(1, out, |out| item.put(out));
            }
        });
    }
}

/// A map of these keys and values.
pub(crate) struct Map<I>(pub I);

impl<K: AsRef<str>, V: AnyValue, I: IntoIterator<Item = (K, V)>> AnyValue for Map<I> {
    fn put(self, out: &mut Vec<u8>) {
        put_message(6, out, |out| {
            for (key, value) in self.0 {
                put_pair(1, key.as_ref(), value, out);
            }
        });
    }
}

/// A number as it was written. It stays text unless an integer or a double holds all its digits.
pub(crate) struct Digits<'a>(pub &'a str);

impl AnyValue for Digits<'_> {
    fn put(self, out: &mut Vec<u8>) {
        if let Ok(integer) = self.0.parse::<i64>() {
            integer.put(out);
        } else if let Some(double) = exact_double(self.0) {
            double.put(out);
        } else {
            self.0.put(out);
        }
    }
}

fn exact_double(text: &str) -> Option<f64> {
    if matches!(text, "NaN" | "Infinity" | "-Infinity") {
        return text.parse().ok();
    }
    let double = text
        .parse::<f64>()
        .ok()
        .filter(|double| double.is_finite())?;
    let has_exponent = text.contains(['e', 'E']);
    if !has_exponent && !text.contains('.') {
        return None;
    }
    let is_short = text.len() <= EXACT_DIGITS && !has_exponent;
    (is_short || significant_digits(text) == significant_digits(&format!("{double:e}")))
        .then_some(double)
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits = mantissa.replace(['-', '+', '.'], "");
    digits.trim_matches('0').to_owned()
}

/// What is left of it.
impl AnyValue for Value<'_> {
    fn put(self, out: &mut Vec<u8>) {
        match self.kind() {
            Kind::Null => {}
            Kind::Bool => (self.as_written() == "true").put(out),
            Kind::Number => Digits(self.as_written()).put(out),
            Kind::Text | Kind::EscapedText => self.text().unwrap_or_default().put(out),
            Kind::Array => List(self.items()).put(out),
            Kind::Object => Map(self.rest()).put(out),
        }
    }
}

/// The attributes of a message, in which they are the field `NUMBER`.
#[derive(Default)]
pub(crate) struct Attributes<const NUMBER: u8>(Vec<u8>);

impl<const NUMBER: u8> Attributes<NUMBER> {
    #[inline(always)]
    pub fn add(&mut self, key: &str, value: impl AnyValue) {
        put_pair(NUMBER, key, value, &mut self.0);
    }

    /// Takes the fields of `record` that `names` has a path for, and adds each under its new name.
    pub fn rename(&mut self, record: Value<'_>, names: &[(&str, &str)]) {
        for (path, name) in names {
            let value = record.take(path);
            if let Some(value) = value.filter(|value| value.as_written() != "\"\"") {
                self.add(name, value);
            }
        }
    }

    /// Adds each field that is left of `object`, under its own name.
    pub fn add_rest(&mut self, object: Value<'_>) {
        for (key, value) in object.rest() {
            self.add(&key, value);
        }
    }
}

/// The record that is being read.
#[derive(Default)]
pub(crate) struct Record {
    pub resource: Attributes<1>,
    pub attributes: Attributes<6>,
    /// In nanoseconds since 1970, or 0, and so is the next.
    pub time: u64,
    pub observed_time: u64,
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
    pub flags: u32,
    severity: Vec<u8>,
    body: Vec<u8>,
}

impl Record {
    pub fn set_body(&mut self, body: impl AnyValue) {
        self.body.clear();
        put_message(5, &mut self.body, |out| body.put(out));
    }

    /// A `number` of 0 stands for none.
    pub fn set_severity(&mut self, text: &str, number: u8) {
        self.severity.clear();
        if number > 0 {
            self.severity.extend([2 << 3, number]);
        }
        if !text.is_empty() {
            put_bytes(3, text.as_bytes(), &mut self.severity);
        }
    }

    pub fn clear(&mut self) {
        self.resource.0.clear();
        self.attributes.0.clear();
        self.time = 0;
        self.observed_time = 0;
        self.trace_id = [0; _];
        self.span_id = [0; _];
        self.flags = 0;
        self.severity.clear();
        self.body.clear();
    }

    fn put(&self, out: &mut Vec<u8>) {
        if self.time != 0 {
            put_fixed(1, self.time, out);
        }
        out.extend_from_slice(&self.severity);
        out.extend_from_slice(&self.body);
        out.extend_from_slice(&self.attributes.0);
        if self.flags != 0 {
            out.push(8 << 3 | FIXED_32);
            out.extend_from_slice(&self.flags.to_le_bytes());
        }
        if self.trace_id != [0; 16] {
            put_bytes(9, &self.trace_id, out);
        }
        if self.span_id != [0; 8] {
            put_bytes(10, &self.span_id, out);
        }
        if self.observed_time != 0 {
            put_fixed(11, self.observed_time, out);
        }
    }
}

/// Records under their resources, which are in the order of first use.
#[derive(Default)]
pub(crate) struct Logs {
    pub record: Record,
    pub scope: Attributes<3>,
    groups: Vec<Group>,
    positions: HashMap<Vec<u8>, usize>,
    latest_position: usize,
    /// The time of the latest record that had one.
    pub latest_time: u64,
    /// How many had none.
    pub untimed: usize,
}

struct Group {
    resource: Vec<u8>,
    records: Vec<u8>,
}

impl Logs {
    /// Adds the record, and begins another. One without a time is taken to have been observed with
    /// the one before it, so that a range takes or leaves both.
    pub fn push(&mut self) {
        match self.record.time {
            0 if self.record.observed_time == 0 => {
                self.record.observed_time = self.latest_time;
                self.untimed += 1;
            }
            0 => {}
            time => self.latest_time = time,
        }
        let position = self.position();
        put_message(2, &mut self.groups[position].records, |out| {
            self.record.put(out)
        });
        self.latest_position = position;
        self.record.clear();
    }

    fn position(&mut self) -> usize {
        let resource = &self.record.resource.0;
        let latest = self.groups.get(self.latest_position);
        if latest.is_some_and(|group| group.resource == *resource) {
            return self.latest_position;
        }
        if let Some(position) = self.positions.get(resource) {
            return *position;
        }
        self.positions.insert(resource.clone(), self.groups.len());
        self.groups.push(Group {
            resource: resource.clone(),
            records: Vec::new(),
        });
        self.groups.len() - 1
    }

    /// `None` if there are no records.
    pub fn finish(self) -> Option<Encoded> {
        let size = |group: &Group| group.resource.len() + self.scope.0.len() + group.records.len();
        let mut request =
            Vec::with_capacity(self.groups.iter().map(|group| size(group) + 32).sum());
        let mut scope = Vec::new();
        put_delimited(1, &[&self.scope.0], &mut scope);
        for group in &self.groups {
            let mut head = Vec::new();
            put_delimited(1, &[&group.resource], &mut head);
            head.push(2 << 3 | DELIMITED);
            put_varint((scope.len() + group.records.len()) as u64, &mut head);
            put_delimited(1, &[&head, &scope, &group.records], &mut request);
        }
        (!request.is_empty()).then(|| written_protobuf(Signal::Logs, request))
    }
}
