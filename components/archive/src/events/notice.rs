//! The events by which S3 announces an object: directly, through SNS, or through EventBridge.

use jiff::Timestamp;
use serde_json::Value;

use crate::store::Object;

/// An object that was created.
#[derive(Debug, PartialEq)]
pub(super) struct Notice {
    pub bucket: String,
    pub object: Object,
    /// What the key would be if it is encoded, where the event does not say whether it is.
    pub other_key: Option<String>,
}

/// The objects that a message announces. `None` if it is no event of S3.
pub(super) fn read(body: &str) -> Option<Vec<Notice>> {
    let mut event: Value = serde_json::from_str(body).ok()?;
    if event["Type"] == "Notification" {
        event = serde_json::from_str(event["Message"].as_str()?).ok()?;
    }
    if event["Event"] == "s3:TestEvent" {
        return Some(Vec::new());
    }
    if event["source"] == "aws.s3" {
        let created = (event["detail-type"] == "Object Created").then_some(&event);
        return created.into_iter().map(of_event_bridge).collect();
    }
    let records = event["Records"].as_array()?;
    // MinIO calls itself `minio:s3`, and puts `s3:` before the event's name.
    let is_of_s3 = |record: &Value| {
        record["eventSource"]
            .as_str()
            .is_some_and(|source| source.ends_with(":s3"))
    };
    let is_creation = |record: &&Value| {
        record["eventName"]
            .as_str()
            .is_some_and(|name| name.contains("ObjectCreated:"))
    };
    records.iter().all(is_of_s3).then_some(())?;
    records.iter().filter(is_creation).map(of_record).collect()
}

fn of_record(record: &Value) -> Option<Notice> {
    let mut notice = notice(&record["s3"], "eTag", &record["eventTime"])?;
    notice.object.key = notice.other_key.take().unwrap_or(notice.object.key);
    Some(notice)
}

fn of_event_bridge(event: &Value) -> Option<Notice> {
    notice(&event["detail"], "etag", &event["time"])
}

fn notice(detail: &Value, etag_key: &str, time: &Value) -> Option<Notice> {
    let object = &detail["object"];
    let key = object["key"].as_str()?;
    let version = object[etag_key]
        .as_str()
        .unwrap_or_default()
        .trim_matches('"');
    let spaced = key.replace('+', " ");
    let decoded = percent_encoding::percent_decode_str(&spaced)
        .decode_utf8()
        .ok();
    Some(Notice {
        bucket: detail["bucket"]["name"].as_str()?.to_owned(),
        other_key: decoded.filter(|decoded| decoded != key).map(Into::into),
        object: Object {
            modified: time
                .as_str()
                .and_then(|time| time.parse::<Timestamp>().ok()),
            ..Object::new(
                key.to_owned(),
                version.to_owned(),
                object["size"].as_u64().unwrap_or_default(),
            )
        },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys(event: &Value) -> Option<Vec<String>> {
        Some(
            read(&event.to_string())?
                .into_iter()
                .map(|notice| notice.object.key)
                .collect(),
        )
    }

    #[test]
    fn each_shape_gives_the_key_as_it_is_stored() {
        let record = |name| json!({"eventSource": "aws:s3", "eventName": name, "s3": {"bucket": {"name": "b"}, "object": {"key": "y%3D1/a+b"}}});
        let direct =
            json!({"Records": [record("ObjectCreated:Put"), record("ObjectRemoved:Delete")]});
        let through_sns = json!({"Type": "Notification", "Message": direct.to_string()});
        let bridged = json!({"source": "aws.s3", "detail-type": "Object Created", "detail": {"bucket": {"name": "b"}, "object": {"key": "y=1/a b"}}});
        for event in [direct, through_sns, bridged] {
            assert_eq!(keys(&event).unwrap(), ["y=1/a b"]);
        }
        assert_eq!(keys(&json!({"Event": "s3:TestEvent"})), Some(Vec::new()));
        assert_eq!(
            keys(&json!({"Records": [{"eventSource": "aws:sns"}]})),
            None
        );
    }
}
