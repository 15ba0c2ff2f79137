//! Objects that are read as streams: large ones, and those with damage beside their records.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::support::eventually;
use crate::support::fixtures::{each_once, gzip, key, log_record, log_request, logs};
use crate::support::job::{Job, reading_the_clock};
use crate::support::mock_s3::{Fault, MockS3, Op};

const RECORDS: u64 = 4000;

/// One document of 20 MB with one resource, which comes after the records.
fn large_document() -> String {
    let body = "x".repeat(5000);
    let records = Vec::from_iter((0..RECORDS).map(|seq| log_record(seq, &body).to_string()));
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": "late"}}]});
    let scopes = format!(r#"[{{"logRecords":[{}]}}]"#, records.join(","));
    format!(r#"{{"resourceLogs":[{{"scopeLogs":{scopes},"resource":{resource}}}]}}"#)
}

fn large_key() -> String {
    key("13:00", "logs_1.json")
}

#[test]
fn a_download_that_breaks_goes_on_from_where_it_stopped() {
    let document = large_document();
    let s3 = MockS3::holding([(large_key(), document.clone())]);
    s3.inject_times(3, Op::Get, &large_key(), Fault::Truncate);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}));
    job.run().exits(0).prints("1 object deleted");
    assert_eq!(job.seqs(), each_once(0..RECORDS));
    assert_eq!(
        job.column::<String>("SELECT DISTINCT ServiceName FROM otel_logs"),
        ["late"]
    );
    let gets = s3.calls().into_iter().filter(|call| call.op == Op::Get);
    let ranges = Vec::from_iter(gets.map(|call| call.headers.get("range").cloned()));
    assert_eq!(
        ranges[..2],
        [None, Some(format!("bytes={}-", document.len() / 2))]
    );
    assert_eq!(ranges.len(), 4);
}

#[test]
fn kills_in_the_middle_of_an_object_lose_and_repeat_nothing() {
    // With the clock in its rows, only the checkpoint can keep them from being sent twice.
    for is_compared in [true, false] {
        let s3 = MockS3::holding([(large_key(), gzip(large_document()))]);
        let mut job = Job::replay(&s3);
        job.receiver(json!({"delete_on_read": true, "unit_records": 100, "rate": 1000}));
        if !is_compared {
            job.processor("transform", reading_the_clock());
        }
        let mut random = fastrand::Rng::with_seed(1);
        let mut stored = 0;
        for _ in 0..5 {
            let running = job.start();
            assert!(eventually(
                || job.path("freshet.db").exists() && job.seqs().len() > stored
            ));
            sleep(Duration::from_millis(random.u64(..100)));
            running.kill();
            stored = job.seqs().len();
            assert_eq!(s3.keys().len(), 1);
        }
        assert!(stored < RECORDS as usize);
        let before = s3.count(Op::Get, &large_key());
        job.run().exits(0).prints("1 object deleted");
        assert_eq!(job.seqs(), each_once(0..RECORDS));
        assert!(s3.count(Op::Get, &large_key()) - before <= 2);
    }
}

#[test]
fn records_beside_damage_are_stored_once_and_their_object_stays() {
    let cut = format!("{}\n{}", logs(0..10), &logs(90..99)[..70]);
    let s3 = MockS3::holding([(large_key(), cut)]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}));
    for _ in 0..2 {
        let output = job.run();
        let why = output.exits(3).undelivered(&large_key());
        assert!(
            why.contains("truncated") && why.contains("10 records beside the damage"),
            "{why}"
        );
        assert_eq!((job.seqs(), s3.keys().len()), (each_once(0..10), 1));
    }
}

#[test]
fn zeros_around_the_data_cost_no_record_and_keep_the_object() {
    let zeros = vec![0; 4096];
    let lines = log_request((0..10).map(|seq| log_record(seq, "text")));
    let s3 = MockS3::holding([
        (
            key("13:00", "logs_1.json"),
            [&zeros, lines.as_bytes()].concat(),
        ),
        (
            key("13:00", "logs_2.json.gz"),
            [gzip(logs(10..20)), zeros].concat(),
        ),
    ]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}));
    job.run()
        .exits(0)
        .says("4096 zero bytes from byte 0")
        .prints("zero bytes beside its records");
    job.run().exits(0).prints("2 objects already done");
    assert_eq!((job.seqs(), s3.keys().len()), (each_once(0..20), 2));
}
