use freshet_codec::{Limits, decode_json, decode_protobuf};
use freshet_model::{Data, Signal};
use serde_json::{Value, json};

use super::keys::Keying;
use super::messages::{Cut, Encoding, Format};

fn data(request: &Value) -> Data {
    decode_json(request.to_string().as_bytes(), &Limits::default())
        .unwrap()
        .remove(0)
}

fn key_of(attributes: &[&Value]) -> String {
    let group =
        json!({"resource": {"attributes": attributes}, "scopeLogs": [{"logRecords": [{}]}]});
    hex::encode(&Keying::Resource.groups(&data(&json!({"resourceLogs": [group]})))[0].key)
}

/// The expected keys are what `xhash.MapHash` of the Go collector v0.165.0 gave.
#[test]
fn a_resource_has_the_go_collectors_key_in_any_order() {
    let pair = |key: &str, value: Value| json!({"key": key, "value": value});
    assert_eq!(key_of(&[]), "00000000000000000000000000000000");
    let service = pair("service.name", json!({"stringValue": "checkout"}));
    assert_eq!(key_of(&[&service]), "a80793a84690b939e58584caf2e3452b");

    let flags = [
        pair("y", json!({"boolValue": true})),
        pair("x", json!({"boolValue": false})),
    ];
    let map = pair("a", json!({"kvlistValue": {"values": flags}}));
    let list = pair(
        "m",
        json!({"arrayValue": {"values": [{"doubleValue": 1.5}, {"bytesValue": "AQI="}, {}]}}),
    );
    let number = pair("z", json!({"intValue": "-7"}));
    for order in [[&number, &map, &list], [&list, &number, &map]] {
        assert_eq!(key_of(&order), "8582e9235ba618abcbc7e7eb708f747b");
    }
}

#[test]
fn every_record_is_rejected_or_in_one_message_that_fits_under_its_own_key_and_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut cuts = 0;
    let mut rejections = 0;
    for _ in 0..150 {
        let groups = Vec::from_iter((0..random.usize(1..6)).map(|_| {
            let records = Vec::from_iter((0..random.usize(..15)).map(|_| {
                let body = "x".repeat(1 << random.usize(..12));
                json!({"traceId": format!("{:032x}", random.u8(..4)), "body": {"stringValue": body}})
            }));
            let host = json!({"key": "host", "value": {"intValue": random.u8(..3)}});
            json!({"resource": {"attributes": [host]}, "scopeLogs": [{"scope": {"name": "s"}, "logRecords": records}]})
        }));
        let whole = data(&json!({"resourceLogs": groups}));
        let format = Format {
            encoding: random
                .choice([Encoding::OtlpProto, Encoding::OtlpJson])
                .unwrap(),
            keying: random
                .choice([Keying::None, Keying::Resource, Keying::TraceId])
                .unwrap(),
            max_bytes: random.usize(800..5000),
        };
        let only = |records: &[usize]| whole.clone().select(|record| records.contains(&record));

        let Cut { messages, rejected } = format.cut(&whole);
        for (index, message) in messages.iter().enumerate() {
            assert!(message.payload.len() <= format.max_bytes);
            let read = match format.encoding {
                Encoding::OtlpProto => {
                    decode_protobuf(&message.payload, Signal::Logs, &Limits::default()).unwrap()
                }
                Encoding::OtlpJson => decode_json(&message.payload, &Limits::default())
                    .unwrap()
                    .remove(0),
            };
            assert_eq!(read.clone().select(|_| true), only(&message.records));
            let keys = Vec::from_iter(
                format
                    .keying
                    .groups(&read)
                    .into_iter()
                    .map(|group| group.key),
            );
            assert_eq!(keys, [&message.key[..]]);
            for earlier in messages[..index]
                .iter()
                .filter(|earlier| earlier.key == message.key)
            {
                assert!(earlier.records.last() < message.records.first());
                cuts += 1;
            }
        }
        for rejection in &rejected {
            let alone = Format {
                max_bytes: usize::MAX,
                ..format
            }
            .cut(&only(&[rejection.record]));
            assert!(alone.messages[0].payload.len() > format.max_bytes);
            rejections += 1;
        }
        let mut all = Vec::from_iter(rejected.iter().map(|rejection| rejection.record));
        all.extend(messages.iter().flat_map(|message| &message.records));
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..whole.records()));
    }
    assert!(cuts > 0 && rejections > 0);
}
