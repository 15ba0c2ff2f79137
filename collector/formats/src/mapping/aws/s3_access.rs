//! S3's server access logs.

use percent_encoding::percent_decode_str;

use super::fields;
use super::fields::Meaning::{self, Number, Other, Resource, Text, Time};
use crate::mapping::http;
use crate::record::{Logs, Record};

const FIELDS: [Meaning; 26] = [
    Resource("aws.s3.owner"),
    Resource("aws.s3.bucket"),
    Time,
    Text("source.address"),
    Text("user.id"),
    Text("aws.request_id"),
    Text("rpc.method"),
    Text("aws.s3.key"),
    Other(request),
    Number("http.response.status_code"),
    Text("error.type"),
    Number("http.response.body.size"),
    Number("aws.s3.object.size"),
    Number("duration"),
    Number("aws.s3.turn_around_time"),
    Text("http.request.header.referer"),
    Text("user_agent.original"),
    Text("aws.s3.version_id"),
    Text("aws.extended_request_id"),
    Text("aws.signature.version"),
    Text("tls.cipher"),
    Text("aws.s3.auth_type"),
    Text("http.request.header.host"),
    Other(|protocol, record| {
        record
            .attributes
            .add("tls.protocol.version", http::tls_version(protocol))
    }),
    Text("aws.s3.access_point.arn"),
    Other(|answer, record| {
        record
            .attributes
            .add("aws.s3.acl_required", answer == "Yes")
    }),
];
/// The oldest logs end with the version's id.
const LEAST_FIELDS: usize = 18;

pub(crate) fn fits(line: &str) -> bool {
    let has_operation = fields::split(line)
        .nth(6)
        .is_some_and(|name| name.matches('.').count() >= 2 && name.starts_with(char::is_uppercase));
    has_operation && fields::read(line, &FIELDS, LEAST_FIELDS, &mut Record::default()).is_some()
}

pub(crate) fn read(line: &str, logs: &mut Logs) -> Option<()> {
    fields::read(line, &FIELDS, LEAST_FIELDS, &mut logs.record)?;
    logs.push();
    Some(())
}

fn request(line: &str, record: &mut Record) {
    let Some((target, protocol)) = fields::add_method(line, record) else {
        return;
    };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let decoded = percent_decode_str(path).decode_utf8();
    record
        .attributes
        .add("url.path", decoded.as_deref().unwrap_or(path));
    if !query.is_empty() {
        record.attributes.add("url.query", query);
    }
    http::add_protocol(protocol, &mut record.attributes);
}
