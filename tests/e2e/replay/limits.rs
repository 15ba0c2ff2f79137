//! Small objects that would take a great deal of memory are named and kept out, and the rest is
//! delivered.

use std::iter::repeat_n;

use serde_json::json;

use crate::support::fixtures::{each_once, gzip, key, log_record, logs};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::process::Output;

const MIB: usize = 1 << 20;
const LIMIT_MIB: usize = 16;
/// The least that decoding is allowed, whatever the limit.
const DECODED_MIB: u64 = 256;
/// What the process may take besides the objects that it is decoding.
const BASE_MIB: u64 = 160;

/// Replays `bad` between two good objects. Each must be refused for `cause`, within `cap_mib` of
/// memory.
#[track_caller]
fn assert_refused(bad: impl IntoIterator<Item = Vec<u8>>, cause: &str, cap_mib: u64) {
    let s3 = MockS3::holding([
        (key("13:00", "logs_good"), logs([0])),
        (key("13:02", "logs_good"), logs([1])),
    ]);
    let mut keys = Vec::new();
    for (number, bytes) in bad.into_iter().enumerate() {
        keys.push(key("13:01", &format!("logs_{number:02}")));
        s3.put(&keys[number], bytes);
    }
    let mut job = Job::replay(&s3);
    let output = job
        .receiver(json!({"max_expanded_mib": LIMIT_MIB, "delete_on_read": true}))
        .run();
    output.exits(3);
    for key in &keys {
        assert!(
            output.undelivered(key).contains(cause),
            "expected {cause:?} for {key}: {output}"
        );
    }
    assert_eq!((job.seqs(), s3.keys()), (vec![0, 1], keys));
    assert_peak_within(&output, cap_mib);
}

#[track_caller]
fn assert_peak_within(output: &Output, cap_mib: u64) {
    // Only Linux reports the peak.
    let least = u64::from(cfg!(target_os = "linux"));
    assert!(
        (least..=cap_mib).contains(&output.peak_mib),
        "it took {} MiB: {output}",
        output.peak_mib
    );
}

/// As many of `objects` as there are cores are decoded at once.
fn cap_for(objects: u64, each_mib: u64) -> u64 {
    BASE_MIB + each_mib * objects.min(std::thread::available_parallelism().unwrap().get() as u64)
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::bulk::compress(bytes.as_ref(), 1).unwrap()
}

/// One gzip member of a gibibyte of spaces, whose trailer gives `stated_size`. The checksum is
/// never reached.
fn gzip_bomb(stated_size: u32) -> Vec<u8> {
    let mut block = Vec::with_capacity(MIB);
    let mut deflate = flate2::Compress::new(flate2::Compression::default(), false);
    deflate
        .compress_vec(&vec![b' '; MIB], &mut block, flate2::FlushCompress::Full)
        .unwrap();
    let header = &gzip("")[..10];
    let last_block = [3, 0];
    let checksum = [0; 4];
    [
        header,
        &block.repeat(1024),
        &last_block,
        &checksum,
        &stated_size.to_le_bytes(),
    ]
    .concat()
}

/// A gibibyte of spaces in zstd frames.
fn zstd_bomb() -> Vec<u8> {
    zstd(vec![b' '; MIB]).repeat(1024)
}

/// A length-delimited protobuf field.
fn field(number: u8, contents: &[u8]) -> Vec<u8> {
    [&field_head(number, contents.len()), contents].concat()
}

fn field_head(number: u8, mut length: usize) -> Vec<u8> {
    let mut head = vec![number << 3 | 2];
    while length >= 0x80 {
        head.push(length as u8 | 0x80);
        length >>= 7;
    }
    head.push(length as u8);
    head
}

fn json_records(records: &str) -> String {
    format!(r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#)
}

fn protobuf_records(records: &[u8]) -> Vec<u8> {
    field(1, &field(2, records))
}

#[test]
fn compression_bombs_are_refused_whatever_size_they_state() {
    let framed = [&(zstd_bomb().len() as u32).to_be_bytes(), &zstd_bomb()[..]].concat();
    let bombs = [
        gzip_bomb(1 << 30),
        gzip_bomb(4 << 20),
        gzip_bomb(1),
        zstd_bomb(),
        gzip(zstd_bomb()),
        framed,
    ];
    assert_refused(
        bombs,
        "over the limit of 16777216 bytes",
        cap_for(6, 3 * LIMIT_MIB as u64),
    );
}

#[test]
fn deep_nesting_is_refused() {
    const DEPTH: usize = 200_000;
    let arrays = r#"{"arrayValue":{"values":["#.repeat(DEPTH) + &"]}}".repeat(DEPTH);
    let unknown = "[".repeat(DEPTH) + &"]".repeat(DEPTH);
    // Built backwards, because each length covers all that follows it.
    let mut body = Vec::new();
    for number in [1, 5].repeat(DEPTH) {
        body.extend(field_head(number, body.len()).into_iter().rev());
    }
    body.reverse();
    let objects = [
        json_records(&format!(r#"{{"body":{arrays}}}"#)).into(),
        json_records(&format!(r#"{{"later":{unknown}}}"#)).into(),
        protobuf_records(&field(2, &field(5, &body))),
    ];
    assert_refused(objects, "nested more than 100 deep", BASE_MIB);
}

#[test]
fn a_record_that_would_grow_too_much_is_refused() {
    let links = "{},".repeat(4_000_000);
    let span = format!(r#"{{"links":[{links}{{}}]}}"#);
    let object = format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{span}]}}]}}]}}"#);
    assert_refused(
        [zstd(object)],
        "over 256 MiB of memory",
        cap_for(1, 2 * DECODED_MIB),
    );
}

#[test]
fn a_run_of_empty_records_is_read_a_part_at_a_time() {
    // Decoded at once, they would take about 500 MiB as their list grows.
    let object = zstd(json_records(&("{    },".repeat(1_799_999) + "{}")));
    let s3 = MockS3::holding([(key("13:00", "logs_1"), object)]);
    let output = Job::replay(&s3).exporter("debug", json!({})).run();
    assert_peak_within(
        output.exits(0).prints("1800000 log records"),
        cap_for(1, DECODED_MIB),
    );
}

#[test]
fn many_bombs_take_no_more_memory_than_one_for_each_core() {
    let bombs = repeat_n([gzip_bomb(4 << 20), zstd_bomb()], 6).flatten();
    assert_refused(bombs, " over ", cap_for(12, 3 * LIMIT_MIB as u64));
}

#[test]
fn a_huge_resource_is_not_held_once_for_each_of_its_records() {
    // As rows these are 400 MiB.
    let resource =
        json!({"attributes": [{"key": "big", "value": {"stringValue": "x".repeat(MIB / 4)}}]});
    let records = Vec::from_iter((0..1600).map(|seq| log_record(seq, "")));
    let request =
        json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]});
    let s3 = MockS3::holding([(key("13:00", "logs_1"), zstd(request.to_string()))]);
    let job = Job::replay(&s3);
    assert_peak_within(job.run().exits(0), 256);
    assert_eq!(job.seqs(), each_once(0..1600));
}

#[test]
fn a_huge_resource_over_very_many_records_is_refused() {
    let resource =
        json!({"attributes": [{"key": "big", "value": {"stringValue": "x".repeat(MIB)}}]});
    let request = json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": vec![json!({}); 100_000]}]}]});
    assert_refused([zstd(request.to_string())], "repeating its resources", 256);
}
