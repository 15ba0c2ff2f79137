//! Lines whose fields are set apart by spaces, with quotes around those that may hold one.

use std::borrow::Cow;

use crate::mapping::http;
use crate::record::{Digits, List, Record};
use crate::times::Clock;

/// Stands for a field that has no value.
pub(super) const ABSENT: &str = "-";

/// What a field means, mostly with the name of its attribute.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Time,
    Resource(&'static str),
    Text(&'static str),
    LowerCase(&'static str),
    Number(&'static str),
    /// A double, even when it is whole.
    Seconds(&'static str),
    /// Items with commas between them.
    Items(&'static str),
    /// An address and a port.
    Endpoint(&'static str, &'static str),
    Other(fn(&str, &mut Record)),
}

/// The fields of a line, without their quotes or brackets.
pub(super) fn split(mut line: &str) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        let (field, rest) = match line.as_bytes().first()? {
            b'"' => quoted(&line[1..]),
            b'[' if line.as_bytes().get(3) == Some(&b'/') => {
                let (time, rest) = line[1..].split_once("] ").unwrap_or((line, ""));
                (time.into(), rest)
            }
            _ => {
                let end = memchr::memchr(b' ', line.as_bytes()).unwrap_or(line.len());
                (line[..end].into(), line.get(end + 1..).unwrap_or_default())
            }
        };
        line = rest;
        Some(field)
    })
}

/// S3 does not escape quotes, so a field ends only at a quote that a space follows.
fn quoted(text: &str) -> (Cow<'_, str>, &str) {
    let bytes = text.as_bytes();
    let mut has_escapes = false;
    let mut end = 0;
    while let Some(rest) = bytes.get(end..) {
        end += freshet_codec::literal_length(rest);
        match &bytes[end..] {
            [] | [b'"'] | [b'"', b' ', ..] => break,
            [b'\\', b'"' | b'\\', _, ..] => {
                has_escapes = true;
                end += 2;
            }
            _ => end += 1,
        }
    }
    let field = &text[..end];
    let rest = text.get(end + 2..).unwrap_or_default();
    match has_escapes {
        true => (
            Vec::from_iter(field.split("\\\\").map(|part| part.replace("\\\"", "\"")))
                .join("\\")
                .into(),
            rest,
        ),
        false => (field.into(), rest),
    }
}

/// Reads a line that has at least the first `least` of these fields. AWS adds fields over time, and
/// those are kept under their numbers.
pub(super) fn read(
    line: &str,
    meanings: &[Meaning],
    least: usize,
    record: &mut Record,
) -> Option<()> {
    record.resource.add("cloud.provider", "aws");
    let mut count = 0;
    for field in split(line) {
        match meanings.get(count) {
            _ if field == ABSENT || field.is_empty() => {}
            Some(meaning) => put(*meaning, &field, record)?,
            None => record
                .attributes
                .add(&format!("aws.field.{}", count + 1), &*field),
        }
        count += 1;
    }
    (count >= least && record.time != 0).then_some(())
}

#[inline]
pub(super) fn put(meaning: Meaning, field: &str, record: &mut Record) -> Option<()> {
    let attributes = &mut record.attributes;
    match meaning {
        Meaning::Time => record.time = Clock::UTC.read(field)?,
        Meaning::Resource(name) => record.resource.add(name, field),
        Meaning::Text(name) => attributes.add(name, field),
        Meaning::LowerCase(name) => attributes.add(name, &*field.to_lowercase()),
        Meaning::Number(name) => attributes.add(name, Digits(field)),
        Meaning::Seconds(name) => attributes.add(name, field.parse::<f64>().ok()?),
        Meaning::Items(name) => attributes.add(name, List(field.split(','))),
        Meaning::Endpoint(address_name, port_name) => {
            let (address, port) = field.rsplit_once(':').unwrap_or((field, ""));
            attributes.add(address_name, address.trim_matches(['[', ']']));
            if !port.is_empty() {
                attributes.add(port_name, Digits(port));
            }
        }
        Meaning::Other(read) => read(field, record),
    }
    Some(())
}

/// Adds the method of a request line, and returns its target and protocol. Any other text is kept
/// whole.
pub(super) fn add_method<'a>(line: &'a str, record: &mut Record) -> Option<(&'a str, &'a str)> {
    let Some((method, target, protocol)) = http::split_request(line) else {
        record.attributes.add("http.request.line", line);
        return None;
    };
    if method != ABSENT {
        record.attributes.add("http.request.method", method);
    }
    Some((target, protocol))
}
