//! Kills, signals, outages and repeated runs leave every record once.

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, key, log_objects, logs, make_archive};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::mock_s3::{Fault, MockS3, Op};
use crate::support::project_path;

#[test]
fn killed_during_an_insert_and_restarted() {
    let bucket = Bucket::new();
    let database = Database::new();
    bucket.upload(make_archive(&["--objects", "20", "--records", "500"]).path());
    let (proxy, exporter) = database.behind_proxy();
    let mut job = Job::replay(&bucket);
    job.receiver(json!({"unit_records": 300}))
        .exporter("clickhouse", exporter);

    proxy.freeze_after(700_000);
    let mut run = job.start();
    run.wait_until("an insert is held back", |_| proxy.is_frozen());
    run.kill();
    let stored = database.seqs().len();
    assert!(
        0 < stored && stored < 10_000,
        "the kill came after {stored} records"
    );

    proxy.recover();
    job.run().exits(0);
    assert_eq!(database.seqs(), each_once(0..10_000));
}

#[test]
fn killed_while_deleting_what_it_read_and_restarted() {
    let s3 = MockS3::holding(log_objects(30, 10));
    s3.inject(Op::Delete, "", Fault::Stall);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"unit_records": 20, "delete_on_read": true}));

    let mut run = job.start();
    run.wait_until("it deletes", |_| s3.count(Op::Delete, "") > 0);
    run.kill();

    s3.heal();
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..300));
    assert_eq!(s3.keys(), [""; 0]);
}

#[test]
fn a_second_run_adds_nothing() {
    let bucket = Bucket::new();
    let database = Database::new();
    bucket.upload(&project_path("testdata/archive"));
    let mut job = Job::replay(&bucket);
    job.exporter("clickhouse", database.exporter());
    let rows = || database.query("SELECT count() FROM merge('^otel_(logs|traces|metrics_.*)$')");

    job.run().exits(0);
    assert_eq!(rows(), "19");
    job.run()
        .exits(0)
        .prints("read 0 objects")
        .prints("7 objects already done");
    assert_eq!(rows(), "19");
}

#[test]
fn without_storage_a_second_run_stores_nothing_again() {
    let s3 = MockS3::holding(log_objects(2, 1));
    let database = Database::new();
    let mut job = Job::replay(&s3);
    job.receiver(json!({"storage": null}))
        .exporter("clickhouse", database.exporter());
    job.run().exits(0);
    job.run().exits(0);
    assert_eq!(database.seqs(), [0, 1]);
}

#[test]
fn a_wider_range_reads_only_what_is_new() {
    let s3 = MockS3::holding(log_objects(10, 1));
    let mut job = Job::replay(&s3);
    job.range("13:03", "13:05")
        .run()
        .exits(0)
        .prints("read 3 objects");
    job.range("13:00", "13:09")
        .run()
        .exits(0)
        .prints("read 7 objects")
        .prints("3 objects already done");
    assert_eq!(job.seqs(), each_once(0..10));
    assert_eq!(s3.count(Op::Get, ""), 10);
}

#[test]
fn a_signal_added_later_is_read_from_the_start() {
    let mut job = Job::replay(project_path("testdata/archive").as_path());
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
    job.run().exits(0).prints("read 3 objects");

    let traces = json!({"receivers": ["filerehydration"], "exporters": ["sqlite"]});
    job.config(json!({"service": {"pipelines": {"traces": traces}}}))
        .run()
        .exits(0)
        .prints("read 2 objects");
    assert_eq!(
        job.column::<i64>(
            "SELECT count(*) FROM otel_logs UNION ALL SELECT count(*) FROM otel_traces"
        ),
        [8, 5]
    );
}

#[test]
fn an_overwritten_object_is_new_data() {
    let s3 = MockS3::holding(log_objects(1, 2));
    let job = Job::replay(&s3);
    job.run().exits(0);
    s3.put(&key("13:00", "logs_1.json"), logs(2..4));
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..4));
}

#[test]
fn with_the_database_down_nothing_is_checkpointed_or_deleted() {
    let bucket = Bucket::new();
    let database = Database::new();
    log_objects(5, 10).for_each(|(key, object)| bucket.put(&key, object));
    let (proxy, exporter) = database.behind_proxy();
    let mut job = Job::replay(&bucket);
    job.receiver(json!({"delete_on_read": true}))
        .exporter("clickhouse", exporter);

    proxy.go_down();
    job.tune_exporter(
        json!({"retry_on_failure": {"initial_interval": "50ms", "max_elapsed_time": "300ms"}}),
    );
    job.run().exits(3).prints("delivered 0 log records");
    job.tune_exporter(json!({"retry_on_failure": {"enabled": false}}));
    job.run()
        .exits(3)
        .prints("delivered 0 log records")
        .never_says("already done");
    assert_eq!(bucket.keys().len(), 5);

    proxy.recover();
    job.run().exits(0).prints("delivered 50 log records");
    assert_eq!(database.seqs(), each_once(0..50));
}

#[test]
fn an_outage_shorter_than_the_retries_goes_unnoticed() {
    let s3 = MockS3::holding(log_objects(5, 10));
    let database = Database::new();
    let (proxy, exporter) = database.behind_proxy();
    let mut job = Job::replay(&s3);
    job.exporter("clickhouse", exporter)
        .tune_exporter(json!({"retry_on_failure": {"initial_interval": "50ms"}}));

    proxy.go_down();
    let mut run = job.start();
    run.wait_until("it has tried several times", |_| proxy.refusals() >= 4);
    proxy.recover();
    run.wait().exits(0);
    assert_eq!(database.seqs(), each_once(0..50));
}

#[test]
fn one_failing_exporter_of_two_holds_back_the_checkpoint() {
    let s3 = MockS3::holding(log_objects(3, 10));
    let database = Database::new();
    let (proxy, mut exporter) = database.behind_proxy();
    exporter["retry_on_failure"] = json!({"enabled": false});
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true})).config(json!({
        "exporters": {"clickhouse": exporter},
        "service": {"pipelines": {"logs": {"exporters": ["sqlite", "clickhouse"]}}},
    }));

    proxy.go_down();
    job.run().exits(3);
    assert_eq!(s3.keys().len(), 3);

    proxy.recover();
    job.run().exits(0);
    assert_eq!(database.seqs(), each_once(0..30));
    assert_eq!(job.seqs(), each_once(0..30));
}

#[test]
fn sigterm_lets_the_insert_under_way_finish() {
    let s3 = MockS3::holding(log_objects(40, 200));
    let database = Database::new();
    let (proxy, exporter) = database.behind_proxy();
    let mut job = Job::replay(&s3);
    job.receiver(json!({"unit_records": 200}))
        .exporter("clickhouse", exporter);

    s3.inject(Op::Get, "minute=39", Fault::Stall);
    proxy.freeze_after(50_000);
    let mut run = job.start();
    run.wait_until("an insert is held back", |_| proxy.is_frozen());
    let before = database.seqs().len();
    run.terminate();
    run.wait_until("it has heard the signal", |output| {
        output.contains("stopping")
    });
    proxy.recover();

    let output = run.wait();
    let stored = database.seqs().len();
    assert!(stored > before, "{output}");
    output
        .exits(3)
        .prints(&format!("delivered {stored} log records"));

    s3.heal();
    job.run()
        .exits(0)
        .prints(&format!("delivered {} log records", 8000 - stored));
    assert_eq!(database.seqs(), each_once(0..8000));
}

#[test]
fn a_go_collectors_checkpoint_is_left_alone_with_a_warning() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let job = Job::replay(&s3);
    // The start of a bbolt file: a meta page's header, its magic number and version 2.
    let mut bolt = vec![0; 16_384];
    bolt[8] = 4;
    bolt[16..21].copy_from_slice(&[0xED, 0xDA, 0x0C, 0xED, 2]);
    job.write("state/receiver_awss3rehydration__logs", &bolt);

    job.run().exits(0).says("receiver_awss3rehydration__logs");
    assert_eq!(job.seqs(), [0]);
    assert!(std::fs::read(job.path("state/receiver_awss3rehydration__logs")).unwrap() == bolt);
}
