//! The logs of AWS WAF.

use std::collections::BTreeMap;

use crate::json::Value;
use crate::mapping::http;
use crate::record::{Attributes, Logs};
use crate::times::Clock;

const NAMES: [(&str, &str); 17] = [
    ("action", "aws.waf.action"),
    ("terminatingRuleId", "aws.waf.terminating_rule.id"),
    ("terminatingRuleType", "aws.waf.terminating_rule.type"),
    ("httpSourceName", "aws.waf.source.name"),
    ("httpSourceId", "aws.waf.source.id"),
    ("responseCodeSent", "http.response.status_code"),
    ("ja3Fingerprint", "tls.client.ja3"),
    ("ja4Fingerprint", "tls.client.ja4"),
    ("httpRequest.clientIp", "client.address"),
    ("httpRequest.country", "geo.country.iso_code"),
    ("httpRequest.httpMethod", "http.request.method"),
    ("httpRequest.scheme", "url.scheme"),
    ("httpRequest.host", "server.address"),
    ("httpRequest.uri", "url.path"),
    ("httpRequest.args", "url.query"),
    ("httpRequest.fragment", "url.fragment"),
    ("httpRequest.requestId", "aws.request_id"),
];

pub(crate) fn read(event: Value<'_>, logs: &mut Logs) -> Option<()> {
    let record = &mut logs.record;
    record.time = Clock::MILLISECONDS.read(event.take("timestamp")?.as_written())?;
    let acl = event.take_text("webaclId")?;
    record.resource.add("cloud.provider", "aws");
    record.resource.add("cloud.resource_id", &*acl);
    // The fourth and fifth parts of an ARN.
    for (name, part) in ["cloud.region", "cloud.account.id"]
        .into_iter()
        .zip(acl.split(':').skip(3))
    {
        if !part.is_empty() {
            record.resource.add(name, part);
        }
    }
    let attributes = &mut record.attributes;
    attributes.rename(event, &NAMES);
    if let Some(protocol) = event.take_text("httpRequest.httpVersion") {
        http::add_protocol(&protocol, attributes);
    }
    if let Some(headers) = event.get("httpRequest.headers") {
        headers.take_with(|headers| add_headers(headers, attributes));
    }
    attributes.add_rest(event);
    logs.push();
    Some(())
}

/// The values of a header that came several times are joined, as HTTP allows.
fn add_headers(headers: Value<'_>, out: &mut Attributes<6>) -> Option<()> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for header in headers.items() {
        let value = header.get("value")?.text()?;
        values
            .entry(header.get("name")?.text()?)
            .or_default()
            .push(value);
    }
    for (name, values) in values {
        out.add(&format!("http.request.header.{name}"), &*values.join(", "));
    }
    Some(())
}
