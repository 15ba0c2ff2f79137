//! CloudTrail's events.

use crate::json::{Kind, Value};
use crate::mapping::http;
use crate::record::{List, Logs, Map};
use crate::times::Clock;

const RESOURCE: [(&str, &str); 2] = [
    ("awsRegion", "cloud.region"),
    ("recipientAccountId", "cloud.account.id"),
];

const NAMES: [(&str, &str); 21] = [
    ("eventVersion", "aws.cloudtrail.event_version"),
    ("eventID", "aws.cloudtrail.event_id"),
    ("eventName", "rpc.method"),
    ("eventSource", "rpc.service"),
    ("eventType", "rpc.system"),
    ("eventCategory", "aws.event.category"),
    ("apiVersion", "aws.cloudtrail.api_version"),
    ("managementEvent", "aws.event.management"),
    ("readOnly", "aws.event.read_only"),
    ("requestID", "aws.request_id"),
    ("sharedEventID", "aws.shared_event_id"),
    ("sourceIPAddress", "source.address"),
    ("userAgent", "user_agent.original"),
    ("errorCode", "aws.error.code"),
    ("errorMessage", "aws.error.message"),
    ("requestParameters", "aws.request.parameters"),
    ("responseElements", "aws.response.elements"),
    (
        "additionalEventData",
        "aws.cloudtrail.additional_event_data",
    ),
    ("insightDetails", "aws.insight_details"),
    ("tlsDetails.cipherSuite", "tls.cipher"),
    ("tlsDetails.clientProvidedHostHeader", "server.address"),
];

/// Of the fields of `userIdentity`.
const IDENTITY: [(&str, &str); 15] = [
    ("type", "aws.principal.type"),
    ("principalId", "aws.principal.id"),
    ("arn", "aws.principal.arn"),
    ("accountId", "aws.user_identity.account_id"),
    ("accessKeyId", "aws.access_key.id"),
    ("userId", "user.id"),
    ("userName", "user.name"),
    ("invokedBy", "aws.user_identity.invoked_by"),
    ("identityStoreArn", "aws.identity_store.arn"),
    (
        "sessionContext.attributes.creationDate",
        "aws.user_identity.session_context.attributes.creation_date",
    ),
    (
        "sessionContext.sessionIssuer.type",
        "aws.user_identity.session_context.issuer.type",
    ),
    (
        "sessionContext.sessionIssuer.principalId",
        "aws.user_identity.session_context.issuer.principal_id",
    ),
    (
        "sessionContext.sessionIssuer.arn",
        "aws.user_identity.session_context.issuer.arn",
    ),
    (
        "sessionContext.sessionIssuer.accountId",
        "aws.user_identity.session_context.issuer.account_id",
    ),
    (
        "sessionContext.sessionIssuer.userName",
        "aws.user_identity.session_context.issuer.user_name",
    ),
];

/// Booleans that are written as strings.
const FLAGS: [(&str, &str); 2] = [
    ("sessionCredentialFromConsole", "aws.session.console"),
    (
        "userIdentity.sessionContext.attributes.mfaAuthenticated",
        "aws.user_identity.session_context.attributes.mfa_authenticated",
    ),
];

pub(crate) fn read(event: Value<'_>, logs: &mut Logs) -> Option<()> {
    let record = &mut logs.record;
    record.time = Clock::UTC.read(&event.take_text("eventTime")?)?;
    record.resource.add("cloud.provider", "aws");
    record.resource.rename(event, &RESOURCE);
    let attributes = &mut record.attributes;
    attributes.rename(event, &NAMES);
    if let Some(identity) = event.get("userIdentity") {
        attributes.rename(identity, &IDENTITY);
    }
    for (path, name) in FLAGS {
        if let Some(flag) = event.take_text(path) {
            attributes.add(name, flag == "true");
        }
    }
    if let Some(version) = event.take_text("tlsDetails.tlsVersion") {
        attributes.add("tls.protocol.version", http::tls_version(&version));
    }
    let is_list = |list: &Value<'_>| {
        list.kind() == Kind::Array && list.items().all(|item| item.kind() == Kind::Object)
    };
    if let Some(resources) = event
        .get("resources")
        .and_then(|list| list.take_with(|list| Some(list).filter(is_list)))
    {
        let resources = resources.items().map(|resource| {
            Map(resource.members().map(|(key, value)| match &*key {
                "accountId" => ("account.id".into(), value),
                "ARN" => ("arn".into(), value),
                _ => (key, value),
            }))
        });
        attributes.add("aws.resources", List(resources));
    }
    attributes.add_rest(event);
    logs.push();
    Some(())
}
