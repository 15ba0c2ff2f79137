//! Thirteen ways in which the Go `awss3rehydration` receiver loses, repeats or overspends.

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, gzip, key, log_objects, log_record, log_request, logs};
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::mock_s3::{Fault, MockS3, Op};

#[test]
fn w01_a_failed_object_is_tried_again_after_a_later_one_succeeded() {
    let s3 = MockS3::holding(log_objects(2, 1));
    s3.inject(Op::Get, "minute=00", Fault::DENIED);
    let job = Job::replay(&s3);
    let output = job.run();
    assert!(
        output
            .exits(3)
            .undelivered(&key("13:00", "logs_1.json"))
            .contains("AccessDenied"),
        "{output}"
    );
    assert_eq!(job.seqs(), [1]);

    s3.heal();
    job.run().exits(0);
    assert_eq!(job.seqs(), [0, 1]);
}

#[test]
fn w02_progress_does_not_hide_an_earlier_range_or_another_prefix_or_bucket() {
    let first = Bucket::new();
    let second = Bucket::new();
    // The same bytes throughout, so that not even the ETag tells these apart.
    let late = key("14:00", "logs_1.json");
    let early = key("13:00", "logs_1.json");
    for key in [
        format!("a/{late}"),
        format!("a/{early}"),
        format!("b/{early}"),
    ] {
        first.put(&key, logs([7]));
    }
    second.put(&format!("b/{early}"), logs([7]));

    let mut job = Job::replay(&first);
    job.receiver(json!({"s3_prefix": "a", "allow_duplicates": true}))
        .range("14:00", "14:30")
        .run()
        .exits(0);
    job.range("13:00", "13:30").run().exits(0);
    job.receiver(json!({"s3_prefix": "b"})).run().exits(0);
    job.receiver(second.receiver().1).run().exits(0);
    assert_eq!(job.seqs(), [7; 4]);
}

#[test]
fn w03_folders_that_cover_the_same_minutes_are_all_read() {
    let s3 = MockS3::new();
    for minute in 0..10 {
        let key = key(&format!("13:{minute:02}"), "logs_1.json");
        s3.put(&format!("a/{key}"), logs([minute]));
        s3.put(&format!("b/{key}"), logs([10 + minute]));
    }
    let mut job = Job::replay(&s3);
    job.receiver(json!({"unit_records": 1, "poll_size": 3, "batch_size": 2}))
        .run()
        .exits(0);
    assert_eq!(job.seqs(), each_once(0..20));
}

#[test]
fn w04_a_restart_repeats_nothing_of_the_last_partition() {
    let s3 = MockS3::holding(
        (0..50).map(|seq| (key("13:00", &format!("logs_{seq}.json")), logs([seq]))),
    );
    let job = Job::replay(&s3);
    job.run().exits(0);
    job.run().exits(0).prints("50 objects already done");
    assert_eq!(job.seqs(), each_once(0..50));
    assert_eq!(s3.count(Op::Get, ""), 50);
}

#[test]
fn w05_a_download_cancelled_by_shutdown_is_not_lost() {
    let s3 = MockS3::holding(log_objects(2, 1));
    s3.inject(Op::Get, "minute=00", Fault::Stall);
    let mut job = Job::replay(&s3);
    let mut run = job.receiver(json!({"unit_records": 1})).start();
    run.wait_until("both downloads began", |_| s3.count(Op::Get, "") >= 2);
    run.terminate();
    run.wait().exits(3);

    s3.heal();
    job.run().exits(0);
    assert_eq!(job.seqs(), [0, 1]);
}

#[test]
fn w06_an_object_that_appears_late_in_an_older_partition_is_read() {
    let s3 = MockS3::holding(log_objects(5, 1));
    let job = Job::replay(&s3);
    job.run().exits(0);
    s3.put(&key("13:00", "logs_0.json"), logs([5]));
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..6));
}

#[test]
fn w07_a_batch_processor_or_a_queue_does_not_count_as_delivery() {
    let s3 = MockS3::holding(log_objects(3, 10));
    let database = Database::new();
    let (proxy, exporter) = database.behind_proxy();
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}))
        .processor("batch", json!({"timeout": "10ms"}));
    job.exporter("clickhouse", exporter).tune_exporter(json!({
        "sending_queue": {"enabled": true, "queue_size": 1000},
        "retry_on_failure": {"initial_interval": "50ms", "max_elapsed_time": "500ms"},
    }));

    // The database goes down once the collector is up, so that the data does reach the queue.
    s3.inject(Op::Get, "", Fault::Stall);
    let mut run = job.start();
    run.wait_until("it downloads", |_| s3.count(Op::Get, "") > 0);
    proxy.go_down();
    s3.heal();
    run.wait().exits(3);
    assert!(proxy.refusals() > 0);
    assert_eq!(s3.count(Op::Delete, ""), 0);
}

#[test]
fn w08_json_that_is_not_otlp_is_kept_and_a_file_prefix_does_not_decide_the_signal() {
    let foreign = key("13:00", "logs_1.json");
    let s3 = MockS3::new();
    s3.put(&foreign, r#"{"message":"hi"}"#);
    s3.put(&key("13:00", "metrics_gw-logs_2.json"), logs(0..3));
    let mut job = Job::replay(&s3);
    let output = job.receiver(json!({"delete_on_read": true})).run();
    assert!(
        output.exits(3).undelivered(&foreign).contains("OTLP"),
        "{output}"
    );
    assert_eq!(job.seqs(), each_once(0..3));
    assert_eq!(s3.keys(), [foreign]);
}

#[test]
fn w09_every_document_of_an_object_is_delivered_before_it_is_deleted() {
    let s3 = MockS3::new();
    s3.put(
        &key("13:00", "logs_1.json"),
        format!("{}\n{}{}", logs(0..2), logs(2..4), logs(4..6)),
    );
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true})).run().exits(0);
    assert_eq!(job.seqs(), each_once(0..6));
    assert_eq!(s3.keys(), [""; 0]);
}

#[test]
fn w10_one_hour_of_a_year_takes_at_most_20_list_requests_for_all_signals() {
    let s3 = MockS3::new();
    let start: jiff::Timestamp = "2023-09-01T00:00:00Z".parse().unwrap();
    for step in 0..366 * 24 * 4 {
        let time = start + jiff::SignedDuration::from_mins(15 * step);
        let folder = time.strftime("otel/year=%Y/month=%m/day=%d/hour=%H/minute=%M");
        s3.put(&format!("{folder}/logs_1.json"), "outside the range");
    }
    let hour = (30..=90).map(|minute| format!("{}:{:02}", 13 + minute / 60, minute % 60));
    for (seq, time) in (0..).zip(hour) {
        s3.put(&format!("otel/{}", key(&time, "logs_1.json")), logs([seq]));
    }

    for prefix in ["otel", ""] {
        let before = s3.count(Op::List, "");
        let mut job = Job::replay(&s3);
        job.receiver(json!({"s3_prefix": prefix}))
            .range("13:30", "14:30")
            .run()
            .exits(0);
        assert_eq!(job.seqs(), each_once(0..61));
        let lists = s3.count(Op::List, "") - before;
        assert!(
            lists <= 20,
            "{lists} list requests with the prefix {prefix:?}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn w11_a_hundred_large_objects_are_not_held_at_once() {
    let body = "x".repeat(64 * 1024);
    let four_mib = gzip(log_request((0..64).map(|seq| log_record(seq, &body))));
    let s3 = MockS3::holding((0..100).map(|at| {
        (
            key("13:00", &format!("logs_{at}.json.gz")),
            four_mib.clone(),
        )
    }));
    let mut job = Job::replay(&s3);
    let output = job
        .receiver(json!({"batch_size": 100}))
        .exporter("debug", json!({}))
        .run();
    output.exits(0).prints("delivered 6400 log records");
    assert!(
        (1..=256).contains(&output.peak_mib),
        "400 MiB of objects took {} MiB",
        output.peak_mib
    );
}

#[test]
fn w12_a_full_queue_slows_the_replay_and_fails_nothing() {
    let s3 = MockS3::holding(log_objects(40, 5));
    let database = Database::new();
    let mut job = Job::replay(&s3);
    job.receiver(json!({"unit_records": 5}))
        .exporter("clickhouse", database.exporter());
    job.tune_exporter(json!({
        "sending_queue": {"queue_size": 1, "num_consumers": 1},
        "retry_on_failure": {"enabled": false},
    }));
    job.run().exits(0);
    assert_eq!(database.seqs(), each_once(0..200));
}

#[test]
fn w13_partitions_written_in_another_zone_are_found() {
    let s3 = MockS3::new();
    s3.put(&key("13:10", "logs_1.json"), logs([13]));
    s3.put(&key("15:10", "logs_1.json"), logs([15]));

    let mut job = Job::replay(&s3);
    job.receiver(json!({"s3_partition_timezone": "Africa/Johannesburg"}))
        .run()
        .exits(0);
    assert_eq!(job.seqs(), [15]);

    // The zone of the machine that reads has no say.
    let mut job = Job::replay(&s3);
    job.env("TZ", "Africa/Johannesburg").run().exits(0);
    assert_eq!(job.seqs(), [13]);
}
