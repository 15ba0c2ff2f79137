//! Azure's resource logs, by the fields that all their categories share.

use crate::json::{Kind, Tape, Value};
use crate::record::{Digits, Logs, Record};
use crate::severity;
use crate::times::Clock;

const RESOURCE: [(&str, &str); 3] = [
    ("resourceId", "cloud.resource_id"),
    ("location", "cloud.region"),
    ("tenantId", "azure.tenant.id"),
];
const NAMES: [(&str, &str); 9] = [
    ("category", "azure.category"),
    ("operationName", "azure.operation.name"),
    ("operationVersion", "azure.operation.version"),
    ("resultType", "azure.result.type"),
    ("resultSignature", "azure.result.signature"),
    ("resultDescription", "azure.result.description"),
    ("callerIpAddress", "network.peer.address"),
    ("correlationId", "azure.correlation_id"),
    ("identity", "azure.identity"),
];
/// Some services write the month first.
const OTHER_TIMES: [&str; 3] = [
    "%m/%d/%Y %H:%M:%S%.f %:z",
    "%m/%d/%Y %I:%M:%S%.f %p",
    "%m/%d/%Y %H:%M:%S%.f",
];

pub(super) fn read(event: Value<'_>, logs: &mut Logs) -> Option<()> {
    let record = &mut logs.record;
    record.time = event
        .get("time")?
        .take_with(|time| time_of(&time.text()?))?;
    record.resource.add("cloud.provider", "azure");
    record
        .resource
        .add("cloudevents.event_source", "azure.resource.log");
    record.resource.rename(event, &RESOURCE);
    record.attributes.rename(event, &NAMES);
    if let Some(word) = event
        .take_text("Level")
        .or_else(|| event.take_text("level"))
    {
        record.set_severity(&word, severity::number_of(&word).unwrap_or_default());
    }
    if let Some(duration) = event
        .get("durationMs")
        .and_then(|value| value.take_with(Value::text_or_digits))
    {
        record
            .attributes
            .add("azure.operation.duration", Digits(&duration));
    }
    if let Some(properties) = event.get("properties") {
        // They are sometimes JSON inside a string.
        let text = properties.text().unwrap_or_default();
        let mut tape = Tape::default();
        let inside = tape
            .parse(&text)
            .filter(|values| values.clone().count() == 1);
        match inside.and_then(|mut values| values.next()) {
            Some(inside) => properties.take_with(|_| spread(inside, event, record)),
            None => properties.take_with(|_| spread(properties, event, record)),
        };
    }
    record.attributes.add_rest(event);
    logs.push();
    Some(())
}

fn time_of(text: &str) -> Option<u64> {
    let other = |format| {
        Clock::UTC
            .formatted(format, text)
            .filter(|(_, rest)| rest.is_empty())
    };
    Clock::UTC
        .read(text)
        .or_else(|| Some(OTHER_TIMES.into_iter().find_map(other)?.0))
}

fn spread(properties: Value<'_>, event: Value<'_>, record: &mut Record) -> Option<()> {
    (properties.kind() == Kind::Object).then_some(())?;
    if let Some(message) = properties
        .take("message")
        .or_else(|| properties.take("Message"))
    {
        record.set_body(message);
    }
    let is_few = event.members().nth(64).is_none();
    for (key, value) in properties.rest() {
        match is_few && event.rest().all(|(other, _)| other != key) {
            true => record.attributes.add(&key, value),
            false => record.attributes.add(&format!("properties.{key}"), value),
        }
    }
    Some(())
}
