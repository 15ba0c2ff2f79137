//! JSON records by the usual names of their fields. That covers Vector, Fluent Bit, Fluentd,
//! Logstash, Datadog and Cribl.

use crate::json::{Kind, Value};
use crate::record::Record;
use crate::times::Clock;
use crate::{Options, severity};

/// A place in OTLP.
#[derive(Clone, Copy)]
enum Role {
    Time,
    ObservedTime,
    Body,
    Severity,
    SeverityNumber,
    TraceId,
    SpanId,
    Service,
    Host,
    Attributes,
    Resource,
}

const ROLES: usize = Role::Resource as usize + 1;
/// Where the Elastic Common Schema, and Datadog's tracers, nest the same.
const NESTED: [(&str, &str, Role); 7] = [
    ("log", "level", Role::Severity),
    ("trace", "id", Role::TraceId),
    ("span", "id", Role::SpanId),
    ("service", "name", Role::Service),
    ("host", "name", Role::Host),
    ("dd", "trace_id", Role::TraceId),
    ("dd", "span_id", Role::SpanId),
];

/// The role of a key, and its rank among the keys for that role. The lowest wins.
fn role_of(key: &str) -> Option<(Role, u8)> {
    Some(match key {
        "@timestamp" | "@t" => (Role::Time, 0),
        "timestamp" | "Timestamp" | "_time" => (Role::Time, 1),
        "time" | "Time" | "ts" => (Role::Time, 2),
        "date" | "datetime" | "asctime" | "eventTime" | "timeStamp" => (Role::Time, 3),
        "observed_timestamp" => (Role::ObservedTime, 0),
        "message" | "Message" | "msg" | "@m" => (Role::Body, 0),
        "_raw" | "log" => (Role::Body, 1),
        "body" | "Body" | "text" | "short_message" => (Role::Body, 2),
        "severity_text" | "severityText" | "SeverityText" => (Role::Severity, 0),
        "level" | "Level" | "severity" | "log.level" | "@l" => (Role::Severity, 1),
        "levelname" | "loglevel" | "log_level" | "lvl" => (Role::Severity, 2),
        "status" => (Role::Severity, 3),
        "severity_number" => (Role::SeverityNumber, 0),
        "trace_id" | "traceId" | "traceID" | "TraceId" | "traceid" | "trace.id" => {
            (Role::TraceId, 0)
        }
        "dd.trace_id" => (Role::TraceId, 1),
        "span_id" | "spanId" | "spanID" | "SpanId" | "spanid" | "span.id" => (Role::SpanId, 0),
        "dd.span_id" => (Role::SpanId, 1),
        "service.name" | "service" | "service_name" | "serviceName" => (Role::Service, 0),
        "host.name" | "host" | "hostname" => (Role::Host, 0),
        "attributes" => (Role::Attributes, 0),
        "resources" => (Role::Resource, 0),
        _ => return None,
    })
}

/// For each role, the best field that a record has.
#[derive(Default)]
struct Roles<'a> {
    best: [Option<(u8, Value<'a>)>; ROLES],
    times: [u64; 2],
    /// Its ids are in decimal, as Datadog writes them.
    has_decimal_ids: bool,
}

impl<'a> Roles<'a> {
    fn of(record: Value<'a>, clock: &Clock<'_>, options: &Options) -> Self {
        let mut roles = Self::default();
        for (key, value) in record.members() {
            roles.has_decimal_ids |= matches!(&*key, "_id" | "dd" | "dd.trace_id");
            if let Some((role, rank)) = role_of(&key) {
                roles.offer(role, rank, value, clock);
            }
            if value.kind() == Kind::Object {
                roles.offer_nested(&key, value, clock);
            }
        }
        if let Some(path) = &options.time_field {
            roles.best[Role::Time as usize] = None;
            roles.times[Role::Time as usize] = 0;
            record
                .get(path)
                .inspect(|value| roles.offer(Role::Time, 0, *value, clock));
        }
        if let Some(path) = &options.body_field {
            roles.best[Role::Body as usize] = record.get(path).map(|value| (0, value));
        }
        roles
    }

    fn offer_nested(&mut self, key: &str, object: Value<'a>, clock: &Clock<'_>) {
        for (_, inner, role) in NESTED.into_iter().filter(|(outer, ..)| *outer == key) {
            object
                .get(inner)
                .inspect(|value| self.offer(role, 1, *value, clock));
        }
        if key != "attributes" {
            return;
        }
        for (key, value) in object.members() {
            if let Some((role @ (Role::TraceId | Role::SpanId), _)) = role_of(&key) {
                self.offer(role, 2, value, clock);
            } else if key == "dd" {
                self.offer_nested(&key, value, clock);
            }
        }
    }

    fn offer(&mut self, role: Role, rank: u8, value: Value<'a>, clock: &Clock<'_>) {
        if self.best[role as usize].is_some_and(|(best, _)| best <= rank) {
            return;
        }
        let is_text = matches!(value.kind(), Kind::Text | Kind::EscapedText);
        let fits = match role {
            Role::Time | Role::ObservedTime => {
                let time = value.text_or_digits().and_then(|text| clock.read(&text));
                time.inspect(|time| self.times[role as usize] = *time)
                    .is_some()
            }
            // A `status` is more often that of a request.
            Role::Severity if rank == 3 => value
                .text()
                .is_some_and(|word| severity::number_of(&word).is_some()),
            Role::Body => is_text || (rank != 1 && value.kind() == Kind::Object),
            Role::Severity | Role::Service | Role::Host => is_text,
            Role::SeverityNumber | Role::TraceId | Role::SpanId => true,
            Role::Attributes | Role::Resource => value.kind() == Kind::Object,
        };
        if fits {
            self.best[role as usize] = Some((rank, value));
        }
    }

    fn take<T>(&self, role: Role, read: impl FnOnce(Value<'a>) -> Option<T>) -> Option<T> {
        self.best[role as usize]?.1.take_with(read)
    }

    fn take_id<const N: usize>(&self, role: Role) -> [u8; N] {
        let id = self.take(role, |value| {
            id_of(&value.text_or_digits()?, self.has_decimal_ids)
        });
        id.unwrap_or([0; N])
    }
}

pub(crate) fn has_time(record: Value<'_>, clock: &Clock<'_>, options: &Options) -> bool {
    Roles::of(record, clock, options).times != [0; 2]
}

pub(crate) fn read(record: Value<'_>, clock: &Clock<'_>, options: &Options, out: &mut Record) {
    let roles = Roles::of(record, clock, options);
    if roles.take(Role::Time, Some).is_some() {
        out.time = roles.times[Role::Time as usize];
    }
    if roles.take(Role::ObservedTime, Some).is_some() {
        out.observed_time = roles.times[Role::ObservedTime as usize];
    }
    // Python numbers its levels in another way, so a number counts only beside pino's own fields.
    let numbered = || {
        record.get("pid").and(record.get("msg"))?;
        severity::word_of_level(record.get("level")?.as_written()).map(Into::into)
    };
    let word = roles
        .take(Role::Severity, Value::text)
        .or_else(numbered)
        .unwrap_or_default();
    let is_known = |number: &u8| (1..=24).contains(number);
    let number = roles.take(Role::SeverityNumber, |value| {
        value.as_written().parse().ok().filter(is_known)
    });
    out.set_severity(
        &word,
        number
            .or_else(|| severity::number_of(&word))
            .unwrap_or_default(),
    );
    out.trace_id = roles.take_id(Role::TraceId);
    out.span_id = roles.take_id(Role::SpanId);
    if out.trace_id == [0; 16]
        && let Some(ids) = record
            .get("traceparent")
            .and_then(Value::text)
            .and_then(|text| ids_in_traceparent(&text))
    {
        (out.trace_id, out.span_id) = ids;
    }
    if let Some(body) = roles.take(Role::Body, Some) {
        out.set_body(body);
    }
    let resource = roles.take(Role::Resource, Some);
    for (role, name) in [(Role::Service, "service.name"), (Role::Host, "host.name")] {
        if resource.is_none_or(|resource| resource.get(name).is_none())
            && let Some(value) = roles.take(role, Some)
        {
            out.resource.add(name, value);
        }
    }
    resource.inspect(|resource| out.resource.add_rest(*resource));
    // Spread out, they must not hide a field of the same name.
    let is_apart = |attributes: &Value<'_>| {
        let is_few = record.members().nth(64).is_none();
        is_few
            && record.rest().all(|(key, _)| {
                key == "attributes" || attributes.members().all(|(other, _)| other != key)
            })
    };
    if let Some(attributes) = roles.take(Role::Attributes, |value| Some(value).filter(is_apart)) {
        out.attributes.add_rest(attributes);
    }
    out.attributes.add_rest(record);
}

/// W3C's `VERSION-TRACE-SPAN-FLAGS`.
fn ids_in_traceparent(text: &str) -> Option<([u8; 16], [u8; 8])> {
    let mut parts = text.split('-').skip(1);
    Some((id_of(parts.next()?, false)?, id_of(parts.next()?, false)?))
}

/// An id of `N` bytes in hex. One of 64 bits is the lower half of a longer one.
pub(crate) fn id_of<const N: usize>(text: &str, may_be_decimal: bool) -> Option<[u8; N]> {
    let mut id = [0; N];
    match text.parse::<u64>() {
        Ok(number) if may_be_decimal && text.len() <= 20 => {
            id[N - 8..].copy_from_slice(&number.to_be_bytes())
        }
        // X-Ray's: a version, then the id in two parts.
        _ if text.starts_with("1-") => {
            hex::decode_to_slice(text[2..].replacen('-', "", 1), &mut id).ok()?
        }
        _ if text.len() == 16 => hex::decode_to_slice(text, &mut id[N - 8..]).ok()?,
        _ => hex::decode_to_slice(text, &mut id).ok()?,
    }
    Some(id)
}
