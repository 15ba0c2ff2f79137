//! The access logs of Application, Network and Classic Load Balancers.

use super::fields::Meaning::{
    self, Endpoint, Items, LowerCase, Number, Other, Resource, Seconds, Text, Time,
};
use super::fields::{self, ABSENT};
use crate::mapping::http;
use crate::record::{List, Logs, Record};

const CLIENT: Meaning = Endpoint("client.address", "client.port");
const DESTINATION: Meaning = Endpoint("destination.address", "destination.port");

const APPLICATION: [Meaning; 33] = [
    Text("network.protocol.name"),
    Time,
    Resource("cloud.resource_id"),
    CLIENT,
    DESTINATION,
    Seconds("aws.elb.request_processing_time"),
    Seconds("aws.elb.target_processing_time"),
    Seconds("aws.elb.response_processing_time"),
    Number("aws.elb.status.code"),
    Number("aws.elb.backend.status.code"),
    Number("http.request.size"),
    Number("http.response.size"),
    Other(application_request),
    Text("user_agent.original"),
    Text("tls.cipher"),
    LowerCase("tls.protocol.version"),
    Text("aws.elb.target_group_arn"),
    Text("aws.elb.aws_trace_id"),
    Text("url.domain"),
    Text("aws.elb.chosen_cert_arn"),
    Number("aws.elb.matched_rule_priority"),
    Text("aws.elb.request_creation_time"),
    Items("aws.elb.actions_executed"),
    Text("aws.elb.redirect_url"),
    Text("aws.elb.error_reason"),
    Text("aws.elb.target_port_list"),
    Text("aws.elb.target_status_code_list"),
    Text("aws.elb.classification"),
    Text("aws.elb.classification_reason"),
    Text("aws.elb.connection_trace_id"),
    Text("aws.elb.transformed_host"),
    Text("aws.elb.transformed_uri"),
    Text("aws.elb.request_transform_status"),
];

const NETWORK: [Meaning; 22] = [
    Text("network.protocol.name"),
    Text("network.protocol.version"),
    Time,
    Resource("cloud.resource_id"),
    Text("aws.elb.tls.listener.resource_id"),
    CLIENT,
    DESTINATION,
    Number("aws.elb.connection_time"),
    Number("aws.elb.tls_handshake_time"),
    Number("http.request.size"),
    Number("http.response.size"),
    Text("aws.elb.incoming_tls_alert"),
    Text("aws.elb.chosen_cert_arn"),
    Text("aws.elb.chosen_cert_serial"),
    Text("tls.cipher"),
    Text("tls.protocol.version"),
    Text("aws.elb.tls_named_group"),
    Text("url.domain"),
    Text("aws.elb.alpn_fe_protocol"),
    Text("aws.elb.alpn_be_protocol"),
    Other(preferred_protocols),
    Text("aws.elb.tls_connection_creation_time"),
];

const CLASSIC: [Meaning; 15] = [
    Time,
    Resource("cloud.resource_id"),
    CLIENT,
    DESTINATION,
    Seconds("aws.elb.request_processing_time"),
    Seconds("aws.elb.target_processing_time"),
    Seconds("aws.elb.response_processing_time"),
    Number("aws.elb.status.code"),
    Number("aws.elb.backend.status.code"),
    Number("http.request.size"),
    Number("http.response.size"),
    Other(classic_request),
    Text("user_agent.original"),
    Text("tls.cipher"),
    LowerCase("tls.protocol.version"),
];

pub(crate) fn fits(line: &str) -> bool {
    read_into(line, &mut Record::default()).is_some()
}

pub(crate) fn read(line: &str, logs: &mut Logs) -> Option<()> {
    read_into(line, &mut logs.record)?;
    logs.push();
    Some(())
}

fn read_into(line: &str, record: &mut Record) -> Option<()> {
    match line.split_once(' ')?.0 {
        "http" | "https" | "h2" | "grpcs" | "ws" | "wss" => {
            fields::read(line, &APPLICATION, 16, record)
        }
        "tls" => fields::read(line, &NETWORK, 18, record),
        // Any log may begin with a time, but few go on with a client's port and then a request.
        _ if line.split(' ').nth(2)?.contains(':') && line.split(' ').nth(11)?.starts_with('"') => {
            fields::read(line, &CLASSIC, 12, record)
        }
        _ => None,
    }
}

/// The line's first field has named the protocol.
fn application_request(line: &str, record: &mut Record) {
    if let Some(protocol) = add_request(line, record) {
        http::add_version(protocol, &mut record.attributes);
    }
}

fn classic_request(line: &str, record: &mut Record) {
    if let Some(protocol) = add_request(line, record) {
        http::add_protocol(protocol, &mut record.attributes);
    }
}

fn add_request<'a>(line: &'a str, record: &mut Record) -> Option<&'a str> {
    let (url, protocol) = fields::add_method(line, record)?;
    if url != ABSENT {
        record.attributes.add("url.full", url);
    }
    Some(protocol)
}

/// Each item has quotes of its own.
fn preferred_protocols(list: &str, record: &mut Record) {
    record.attributes.add(
        "aws.elb.alpn_client_preference_list",
        List(list.split(',').map(|name| name.trim_matches('"'))),
    );
}
