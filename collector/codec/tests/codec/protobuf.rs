use freshet_codec::{Limits, decode_protobuf};
use freshet_model::{Data, Signal};

use crate::{METRICS, as_json, as_protobuf, assert_refused, decode, field, log_with, one};

pub fn request(record: impl AsRef<[u8]>) -> Vec<u8> {
    field(1, field(2, field(2, record)))
}

fn logs(bytes: impl AsRef<[u8]>) -> String {
    as_json(&decode(bytes, Some(Signal::Logs))[0])
}

#[test]
fn invalid_utf8_is_replaced_and_unknown_fields_are_skipped() {
    let record = [field(5, field(1, b"a\xFFb")), field(99, "later")].concat();
    assert_eq!(
        logs(request(record)),
        log_with("\"body\":{\"stringValue\":\"a\u{fffd}b\"}")
    );
}

#[test]
fn field_1000_is_used_only_when_there_are_no_scopes() {
    let scope = |number, text| field(number, field(2, field(5, field(1, text))));
    let body = |text| log_with(&format!(r#""body":{{"stringValue":"{text}"}}"#));
    assert_eq!(logs(field(1, scope(1000, "old"))), body("old"));
    assert_eq!(
        logs(field(1, [scope(1000, "old"), scope(2, "new")].concat())),
        body("new")
    );
}

#[test]
fn numbers_are_read_packed_or_not() {
    let counts = [
        vec![6 << 3 | 1],
        1u64.to_le_bytes().into(),
        field(6, 2u64.to_le_bytes()),
    ]
    .concat();
    let data = decode(request(field(9, field(1, counts))), Some(Signal::Metrics));
    assert!(as_json(&data[0]).contains(r#""bucketCounts":["1","2"]"#));
}

#[test]
fn a_request_that_starts_like_json_is_read() {
    let bytes = request(field(5, field(1, "x".repeat(115))));
    assert!(bytes.starts_with(b"\n{"));
    assert!(logs(bytes).contains(&"x".repeat(115)));
}

#[test]
fn the_name_must_give_the_right_signal() {
    let bytes = as_protobuf(&one(METRICS));
    assert_refused(
        &bytes,
        None,
        "the name does not say logs, metrics or traces",
    );
    assert_refused(&bytes, Some(Signal::Logs), "holds metrics, not logs");
    assert_refused(&bytes, Some(Signal::Traces), "holds metrics, not traces");
}

#[test]
fn other_protobuf_is_refused() {
    assert_refused(
        field(1, field(7, "something else")),
        Some(Signal::Logs),
        "not OTLP",
    );
    let short_id = request(field(9, [1; 8]));
    assert_refused(
        short_id,
        Some(Signal::Logs),
        "found 8 at byte 16, in resourceLogs[0].scopeLogs[0].logRecords[0].traceId",
    );
}

#[test]
fn a_request_of_no_bytes_is_empty() {
    assert_eq!(
        decode_protobuf(&[], Signal::Logs, &Limits::default()).unwrap(),
        Data::empty(Signal::Logs)
    );
}

#[test]
fn a_metric_that_comes_in_two_parts_keeps_the_points_of_both() {
    let gauge = field(5, field(1, ""));
    let sum = field(7, field(1, ""));
    let points =
        |parts: &[&[u8]]| decode(request(parts.concat()), Some(Signal::Metrics))[0].records();
    assert_eq!(points(&[&gauge, &gauge]), 2);
    assert_eq!(points(&[&gauge, &gauge, &sum]), 1);
}
