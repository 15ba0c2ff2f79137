//! The entries of Google Cloud Logging.

use percent_encoding::percent_decode_str;

use super::generic::id_of;
use super::http;
use crate::json::{Kind, Value};
use crate::record::{Attributes, Digits, Logs, Record};
use crate::severity;
use crate::times::Clock;

const NAMES: [(&str, &str); 17] = [
    ("insertId", "log.record.uid"),
    ("sourceLocation.file", "code.file.path"),
    ("sourceLocation.function", "code.function.name"),
    ("operation.id", "gcp.operation.id"),
    ("operation.producer", "gcp.operation.producer"),
    ("operation.first", "gcp.operation.first"),
    ("operation.last", "gcp.operation.last"),
    ("httpRequest.requestMethod", "http.request.method"),
    ("httpRequest.requestUrl", "url.full"),
    ("httpRequest.status", "http.response.status_code"),
    ("httpRequest.userAgent", "user_agent.original"),
    ("httpRequest.remoteIp", "network.peer.address"),
    ("httpRequest.serverIp", "server.address"),
    ("httpRequest.referer", "http.request.header.referer"),
    ("httpRequest.cacheHit", "gcp.cache.hit"),
    ("httpRequest.cacheLookup", "gcp.cache.lookup"),
    (
        "httpRequest.cacheValidatedWithOriginServer",
        "gcp.cache.validated_with_origin_server",
    ),
];
/// Numbers that are written as strings. The latency has an `s` after it.
const NUMBERS: [(&str, &str); 5] = [
    ("sourceLocation.line", "code.line.number"),
    ("httpRequest.requestSize", "http.request.size"),
    ("httpRequest.responseSize", "http.response.size"),
    ("httpRequest.cacheFillBytes", "gcp.cache.fill_bytes"),
    ("httpRequest.latency", "http.request.server.duration"),
];
const OWNERS: [(&str, &str); 4] = [
    ("projects", "gcp.project"),
    ("organizations", "gcp.organization"),
    ("billingAccounts", "gcp.billing_account"),
    ("folders", "gcp.folder"),
];

pub(super) fn read(entry: Value<'_>, logs: &mut Logs) -> Option<()> {
    let record = &mut logs.record;
    let time = |path| {
        entry
            .get(path)?
            .take_with(|time| Clock::UTC.read(&time.text()?))
    };
    record.time = time("timestamp").unwrap_or_default();
    record.observed_time = time("receiveTimestamp").unwrap_or_default();
    read_resource(entry, record);
    read_trace(entry, record);
    if let Some(word) = entry.take_text("severity") {
        record.set_severity(&word, severity::number_of(&word).unwrap_or_default());
    }
    let mut payloads = ["textPayload", "jsonPayload", "protoPayload"].into_iter();
    if let Some(payload) = payloads.find_map(|path| entry.take(path)) {
        record.set_body(payload);
    }
    let attributes = &mut record.attributes;
    if let Some(url) = entry.get("httpRequest.requestUrl").and_then(Value::text) {
        add_url_parts(&url, attributes);
    }
    if let Some(protocol) = entry.take_text("httpRequest.protocol") {
        http::add_protocol(&protocol, attributes);
    }
    attributes.rename(entry, &NAMES);
    for (path, name) in NUMBERS {
        if let Some(number) = entry
            .get(path)
            .and_then(|value| value.take_with(Value::text_or_digits))
        {
            attributes.add(name, Digits(number.trim_end_matches('s')));
        }
    }
    add_labels(entry, "labels", attributes);
    attributes.add_rest(entry);
    logs.push();
    Some(())
}

fn read_resource(entry: Value<'_>, record: &mut Record) {
    let resource = &mut record.resource;
    let read_name = |name: Value<'_>| {
        let name = name.text()?;
        let (owner, log) = name.split_once("/logs/")?;
        let (kind, id) = owner.split_once('/')?;
        let (_, key) = OWNERS.into_iter().find(|(known, _)| *known == kind)?;
        resource.add(key, id);
        resource.add("cloud.resource_id", log);
        Some(())
    };
    entry
        .get("logName")
        .and_then(|name| name.take_with(read_name));
    resource.rename(entry, &[("resource.type", "gcp.resource_type")]);
    add_labels(entry, "resource.labels", resource);
}

fn read_trace(entry: Value<'_>, record: &mut Record) {
    let trace_id = |trace: Value<'_>| id_of(trace.text()?.rsplit('/').next()?, false);
    let span_id = |span: Value<'_>| {
        let text = span.text()?;
        id_of(&text, text.len() != 16)
    };
    record.trace_id = entry
        .get("trace")
        .and_then(|id| id.take_with(trace_id))
        .unwrap_or_default();
    record.span_id = entry
        .get("spanId")
        .and_then(|id| id.take_with(span_id))
        .unwrap_or_default();
    let is_sampled = entry
        .take("traceSampled")
        .is_some_and(|flag| flag.as_written() == "true");
    record.flags = is_sampled.into();
}

fn add_url_parts(url: &str, out: &mut Attributes<6>) {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let after_scheme = place.split_once("://").map_or(place, |(_, rest)| rest);
    let (domain, path) =
        after_scheme.split_at(after_scheme.find('/').unwrap_or(after_scheme.len()));
    let path = percent_decode_str(path).decode_utf8_lossy();
    for (name, part) in [
        ("url.domain", domain),
        ("url.path", &path),
        ("url.query", query),
    ] {
        if !part.is_empty() {
            out.add(name, part);
        }
    }
}

fn add_labels<const NUMBER: u8>(entry: Value<'_>, path: &str, out: &mut Attributes<NUMBER>) {
    let labels = entry
        .get(path)
        .filter(|labels| labels.kind() == Kind::Object);
    for (key, value) in labels
        .and_then(|labels| labels.take_with(Some))
        .into_iter()
        .flat_map(Value::members)
    {
        out.add(&label_name(&key), value);
    }
}

/// `gcp.label.instance_id` for `instanceId`.
fn label_name(key: &str) -> String {
    let mut name = String::from("gcp.label.");
    let mut is_after_lower_case = false;
    for letter in key.chars() {
        if letter.is_ascii_uppercase() && is_after_lower_case {
            name.push('_');
        }
        is_after_lower_case = letter.is_ascii_lowercase();
        name.push(if matches!(letter, '-' | ' ') {
            '_'
        } else {
            letter.to_ascii_lowercase()
        });
    }
    name
}
