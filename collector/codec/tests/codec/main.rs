//! The codecs, through their public functions.

#![allow(clippy::unwrap_used)]

mod arbitrary;
mod encoded;
mod json;
mod lenient;
mod limits;
mod objects;
mod properties;
mod protobuf;
mod rows;
mod streams;

use std::io::Write;

use freshet_codec::{Limits, decode_object, encode_json, encode_protobuf};
use freshet_model::{Data, Signal};

const LOGS: &str = r#"{"resourceLogs":[{"resource":{},"scopeLogs":[{"scope":{},"logRecords":[{"timeUnixNano":"1709298000000000001","body":{"stringValue":"hello"}}]}]}]}"#;
const TRACES: &str = r#"{"resourceSpans":[{"resource":{},"scopeSpans":[{"scope":{},"spans":[{"traceId":"5b8efff798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174","name":"GET","startTimeUnixNano":"1","endTimeUnixNano":"2","status":{}}]}]}]}"#;
// The name is as long as a trace id, so the metric is also a well-formed span.
const METRICS: &str = r#"{"resourceMetrics":[{"resource":{},"scopeMetrics":[{"scope":{},"metrics":[{"name":"process.cpu.time","gauge":{"dataPoints":[{"timeUnixNano":"1","asInt":"7"}]}}]}]}]}"#;

fn decode(bytes: impl AsRef<[u8]>, named: Option<Signal>) -> Vec<Data> {
    decode_object(bytes.as_ref(), named, &Limits::default()).unwrap()
}

fn one(json: impl AsRef<[u8]>) -> Data {
    let [data] = decode(json, None).try_into().unwrap();
    data
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, named: Option<Signal>, wanted: &str) {
    let outcome = decode_object(bytes.as_ref(), named, &Limits::default());
    let message = outcome
        .map(|signals| signals.len())
        .unwrap_err()
        .to_string();
    assert!(message.contains(wanted), "{message:?} lacks {wanted:?}");
}

fn as_json(data: &Data) -> String {
    let mut out = Vec::new();
    encode_json(data, &mut out);
    String::from_utf8(out).unwrap()
}

fn as_protobuf(data: &Data) -> Vec<u8> {
    let mut out = Vec::new();
    encode_protobuf(data, &mut out);
    out
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::bulk::compress(bytes.as_ref(), 1).unwrap()
}

fn framed(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [
        &u32::try_from(bytes.as_ref().len()).unwrap().to_be_bytes(),
        bytes.as_ref(),
    ]
    .concat()
}

/// A length-delimited protobuf field.
fn field(number: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &contents.as_ref().to_vec(), &mut out);
    out
}

/// A request that holds one log record with these members.
fn log_with(members: &str) -> String {
    format!(
        r#"{{"resourceLogs":[{{"resource":{{}},"scopeLogs":[{{"scope":{{}},"logRecords":[{{{members}}}]}}]}}]}}"#
    )
}
