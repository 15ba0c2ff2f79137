//! A range divided among several collectors.

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::eventually;
use crate::support::fixtures::{each_once, log_objects, make_archive};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::mock_s3::MockS3;
use crate::support::one_line::{OneLine, target_url};
use crate::support::tap::Mishap;

#[test]
fn four_shards_deliver_what_one_run_does_though_one_is_killed() {
    let bucket = Bucket::new();
    for signal in ["logs", "traces"] {
        bucket.upload(
            make_archive(&["--signal", signal, "--objects", "40", "--records", "24"]).path(),
        );
    }
    let line = OneLine::over(&bucket);
    let whole = Database::new();
    let divided = Database::new();
    line.rehydrate(&["--into", &target_url("clickhouse", &whole.exporter())])
        .exits(0);

    let (tap, exporter) = divided.behind_tap();
    let url = target_url("clickhouse", &exporter);
    let start = |shard| {
        line.start(
            "rehydrate",
            &[
                "--from",
                "2024-03-01 12:59",
                "--to",
                "2024-03-01 13:20",
                "--into",
                &url,
                "--shard",
                shard,
                "--set",
                "receivers.awss3rehydration.unit_records=50",
            ],
        )
    };
    // The first insert is stored and never confirmed, so the kill leaves a unit that the database
    // already has.
    let (stalled, has_stalled) = std::sync::mpsc::channel();
    let mut first = Some(stalled);
    tap.set(move |request| {
        first
            .take_if(|_| request.is_insert())
            .map(|stalled| (stalled.send(()), Mishap::Stall).1)
    });
    let victim = start("2/4");
    assert!(eventually(|| has_stalled.try_recv().is_ok()));
    let others = ["0/4", "1/4", "3/4"].map(start);
    assert!(eventually(|| !divided.seqs().is_empty()));
    assert_eq!(victim.kill().code, None);
    start("2/4").wait().exits(0).says("resuming");
    for shard in others {
        shard
            .wait()
            .exits(0)
            .never_says("read 0 objects")
            .never_says("WARN");
    }

    assert_eq!(divided.seqs(), each_once(0..960));
    for table in ["otel_logs", "otel_traces"] {
        let digest = format!("SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM {table}");
        assert_eq!(divided.query(&digest), whole.query(&digest));
    }
}

#[test]
fn shards_can_share_one_sqlite_file() {
    let s3 = MockS3::holding(log_objects(40, 5));
    let line = OneLine::over(&s3);
    for shard in
        ["0/4", "1/4", "2/4", "3/4"].map(|shard| line.start("rehydrate", &["--shard", shard]))
    {
        shard.wait().exits(0);
    }
    assert_eq!(line.job.seqs(), each_once(0..200));
}

#[test]
fn another_number_of_shards_is_refused_on_the_same_storage() {
    let s3 = MockS3::holding(log_objects(20, 1));
    let mut job = Job::replay(&s3);
    job.receiver(json!({"shard": "0/2"})).run().exits(0);
    job.receiver(json!({"shard": "0/3"}))
        .run()
        .exits(1)
        .says("begun in 2 shards and would now run in 3 shards");
    job.receiver(json!({"shard": null}))
        .run()
        .exits(1)
        .says("would now run undivided");
    job.receiver(json!({"shard": "1/2"})).run().exits(0);
    assert_eq!(job.seqs(), each_once(0..20));

    let line = OneLine::over(&s3);
    line.rehydrate(&["--shard", "0/2"]).exits(0);
    for args in [&["--shard", "0/3"][..], &["--shard", "2/3"], &[]] {
        line.rehydrate(args)
            .exits(1)
            .says("begun in 2 shards")
            .says("--restart");
    }
    line.rehydrate(&["--restart"]).exits(0);
    line.rehydrate(&[])
        .exits(0)
        .prints("20 objects skipped as done");
}

#[test]
fn a_stateful_processor_cannot_be_sharded() {
    let mut job = Job::replay(&*crate::support::project_path("testdata/archive"));
    job.receiver(json!({"shard": "0/2"})).config(json!({
        "processors": {"derive": {"keys": ["octets"]}},
        "service": {"pipelines": {"logs": {"processors": ["derive"]}}},
    }));
    job.run().exits(1).says("shard cannot be used with derive");
}
