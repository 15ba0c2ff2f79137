//! What an object may hold, and what happens when it holds something else.

use std::fs;

use serde_json::json;

use crate::support::fixtures::{each_once, gzip, key, log_record, log_request, logs};
use crate::support::job::Job;
use crate::support::mock_s3::{MockS3, Object};
use crate::support::project_path;

const PROTOBUF_BODIES: [&str; 3] = [
    "card gateway is slow",
    "card gateway timed out",
    "circuit opened\n\tat Gateway.charge",
];

fn protobuf() -> Vec<u8> {
    fs::read(project_path("testdata/archive").join(key("13:01", "logs_205519463.binpb"))).unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

fn length_prefixed(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [&u32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

fn spoil(bytes: &[u8], word: &str) -> Vec<u8> {
    let at = bytes
        .windows(word.len())
        .position(|window| window == word.as_bytes())
        .unwrap();
    [&bytes[..at], &[0xFF], &bytes[at + 1..]].concat()
}

fn holding(objects: impl IntoIterator<Item = (&'static str, Vec<u8>)>) -> MockS3 {
    MockS3::holding(
        objects
            .into_iter()
            .map(|(name, bytes)| (key("13:00", name), bytes)),
    )
}

#[test]
fn the_bytes_tell_the_compression_and_framing_of_json() {
    let s3 = holding([
        ("logs_plain.json.gz", logs([0]).into()),
        ("logs_gzip.json", gzip(logs([1]))),
        (
            "logs_members.json.gz",
            [gzip(logs([2]) + "\n"), gzip(logs([3]))].concat(),
        ),
        (
            "logs_frames.json.zst",
            [zstd(logs([4]) + "\n"), zstd(logs([5]))].concat(),
        ),
        (
            "logs_prefixed",
            [
                length_prefixed(zstd(logs([6]))),
                length_prefixed(zstd(logs([7]))),
            ]
            .concat(),
        ),
        (
            "logs_windows.json",
            format!("\u{feff}{}\r\n\r\n{}\r\n", logs([8]), logs([9])).into(),
        ),
        (
            "logs_old.json",
            logs([10])
                .replace("scopeLogs", "instrumentationLibraryLogs")
                .into(),
        ),
    ]);
    let labelled = Object {
        bytes: gzip(logs([11])),
        content_encoding: Some("gzip"),
        ..Object::default()
    };
    s3.put_object(&key("13:00", "logs_labelled.json.gz"), labelled);
    let job = Job::replay(&s3);
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..12));
}

#[test]
fn the_bytes_tell_the_compression_and_framing_of_protobuf() {
    let s3 = holding([
        ("logs_plain.json", protobuf()),
        ("logs_gzip.binpb.gz", gzip(protobuf())),
        ("logs_zstd.binpb.zst", zstd(protobuf())),
        ("logs_prefixed.binpb", length_prefixed(protobuf()).repeat(2)),
        (
            "logs_both.binpb",
            length_prefixed(zstd(protobuf())).repeat(2),
        ),
    ]);
    let job = Job::replay(&s3);
    job.run().exits(0);
    let bodies = job
        .column::<String>("SELECT Body FROM otel_logs GROUP BY 1 HAVING count(*) = 7 ORDER BY 1");
    assert_eq!(bodies, PROTOBUF_BODIES);
}

#[test]
fn invalid_utf8_costs_no_record() {
    let json = log_request([log_record(0, "a ?")]);
    let s3 = holding([
        ("logs_1.json", spoil(json.as_bytes(), "?")),
        ("logs_2.binpb", spoil(&protobuf(), "slow")),
    ]);
    let job = Job::replay(&s3);
    job.run().exits(0);
    assert_eq!(
        job.column::<String>("SELECT Body FROM otel_logs ORDER BY 1"),
        [
            "a \u{fffd}",
            "card gateway is \u{fffd}low",
            PROTOBUF_BODIES[1],
            PROTOBUF_BODIES[2]
        ]
    );
}

#[test]
fn bad_objects_are_named_and_kept_while_the_rest_goes_on() {
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 12].to_vec();
    let bad = [
        ("logs_cut.binpb", cut(protobuf())),
        ("logs_cut.json", cut(logs([90]).into())),
        ("logs_cut.json.gz", cut(gzip(logs([91])))),
        (
            "logs_tail.json",
            (logs([92]) + "\n{\"resourceLogs\":[").into(),
        ),
        ("logs_text.txt", b"just a body\n".to_vec()),
    ];
    let s3 = holding(bad.clone());
    s3.put(&key("13:00", "logs_good.json"), logs([0]));
    s3.put(&key("13:01", "logs_good.json"), logs([1]));
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}));

    let keys = bad.map(|(name, _)| key("13:00", name));
    // The second run shows that none was checkpointed.
    for _ in 0..2 {
        let output = job.run();
        output.exits(3);
        for key in &keys {
            output.undelivered(&format!("{key}: "));
        }
        let cause = output.undelivered("logs_tail.json");
        assert!(
            cause.contains("truncated") && cause.contains("line 2"),
            "{cause}"
        );
        assert_eq!(s3.keys(), keys);
        assert_eq!(job.seqs(), [0, 1, 92]);
    }

    s3.put(&keys[1], logs([2]));
    job.run().exits(3);
    assert_eq!(job.seqs(), [0, 1, 2, 92]);
}

#[test]
fn a_malformed_field_costs_no_record_and_keeps_its_object() {
    let mut odd = log_record(1, "odd");
    odd["traceId"] = "not hex".into();
    let not_unicode = logs([3]).replace("record", "\\ud800");
    let s3 = holding([
        (
            "logs_field.json",
            log_request([log_record(0, "sound"), odd, log_record(2, "sound")]).into(),
        ),
        ("logs_unicode.json", not_unicode.into()),
    ]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}));
    let first = job.run();
    assert!(
        first
            .exits(3)
            .undelivered("logs_field.json")
            .contains("traceId")
    );
    job.run()
        .exits(3)
        .prints("invalid Unicode was replaced")
        .undelivered("logs_field.json");
    assert_eq!((job.seqs(), s3.keys().len()), (vec![0, 1, 2, 3], 2));
    let kept = "SELECT LogAttributes ->> '$.\"freshet.malformed.traceId\"' FROM otel_logs WHERE Body = 'odd'";
    assert_eq!(job.column::<String>(kept), ["not hex"]);
}

#[test]
fn what_the_file_exporter_writes_can_be_rehydrated() {
    for format in ["json", "proto"] {
        let mut first = Job::replay(&*project_path("testdata/archive"));
        first.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
        first.config(json!({
            "exporters": {"file": {"path": "out", "format": format}},
            "service": {"pipelines": {"logs": {"exporters": ["file", "sqlite"]}}},
        }));
        first.run().exits(0);

        let s3 = holding([("logs_1", fs::read(first.path("out")).unwrap())]);
        let second = Job::replay(&s3);
        second.run().exits(0).prints("delivered 8 log records");
        let rows = "SELECT concat_ws('|', Timestamp, TraceId, Body, LogAttributes) FROM otel_logs ORDER BY 1";
        assert_eq!(
            second.column::<String>(rows),
            first.column::<String>(rows),
            "{format}"
        );
    }
}
