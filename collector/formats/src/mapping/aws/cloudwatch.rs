//! The messages of a CloudWatch Logs subscription.

use crate::json::Value;
use crate::record::{List, Logs};
use crate::times::Clock;

/// Each event repeats these, and AWS allows none of them more.
const MOST_NAME_BYTES: usize = 2048;

pub(crate) fn read(message: Value<'_>, logs: &mut Logs) -> Option<()> {
    let name = |path| {
        message
            .get(path)?
            .text()
            .filter(|name| name.len() <= MOST_NAME_BYTES)
    };
    match &*name("messageType")? {
        // CloudWatch sends it to see that the destination is there.
        "CONTROL_MESSAGE" => return Some(()),
        "DATA_MESSAGE" => {}
        _ => return None,
    }
    let owner = name("owner")?;
    let group = name("logGroup")?;
    let stream = name("logStream")?;
    let events = message.get("logEvents")?;
    events
        .items()
        .all(|event| event.get("message").is_some())
        .then_some(())?;
    for event in events.items() {
        let record = &mut logs.record;
        let extracted = |key| event.get("extractedFields")?.take_text(key);
        let resource = &mut record.resource;
        resource.add("cloud.provider", "aws");
        resource.add(
            "cloud.account.id",
            extracted("@aws.account").as_deref().unwrap_or(&owner),
        );
        if let Some(region) = extracted("@aws.region") {
            resource.add("cloud.region", &*region);
        }
        resource.add("aws.log.group.names", List([&*group]));
        resource.add("aws.log.stream.names", List([&*stream]));
        let time = event
            .get("timestamp")
            .and_then(|time| time.take_with(|time| Clock::MILLISECONDS.read(time.as_written())));
        record.time = time.unwrap_or_default();
        if let Some(body) = event.take("message") {
            record.set_body(body);
        }
        record.attributes.rename(event, &[("id", "log.record.uid")]);
        record.attributes.add_rest(event);
        logs.push();
    }
    Some(())
}
