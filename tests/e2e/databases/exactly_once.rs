//! Replays on purpose, outages and bad rows, in each database.

use std::fs;

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, key, log_objects, logs};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::tap::Mishap;

fn into_clickhouse(s3: &MockS3, exporter: serde_json::Value) -> Job {
    let mut job = Job::replay(s3);
    job.exporter("clickhouse", exporter);
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
    job
}

/// `job` replays the records 0 and 1.
fn only_allow_duplicates_stores_again(job: &mut Job, seqs: impl Fn(&Job) -> Vec<u64>) {
    let restart = ["--config", "config.yaml", "--restart"];
    job.run().exits(0);
    job.run_with(&restart).exits(0).prints("read 2 objects");
    fs::remove_dir_all(job.path("state")).unwrap();
    job.run().exits(0).prints("read 2 objects");
    assert_eq!(seqs(job), [0, 1]);

    job.receiver(json!({"allow_duplicates": true}))
        .run()
        .exits(0);
    assert_eq!(seqs(job), [0, 1]);
    job.run_with(&restart).exits(0);
    assert_eq!(seqs(job), [0, 0, 1, 1]);
}

#[test]
fn restart_and_new_storage_double_nothing_in_clickhouse() {
    let s3 = MockS3::holding(log_objects(2, 1));
    let database = Database::new();
    only_allow_duplicates_stores_again(&mut into_clickhouse(&s3, database.exporter()), |_| {
        database.seqs()
    });
}

#[test]
fn restart_and_new_storage_double_nothing_in_sqlite() {
    let s3 = MockS3::holding(log_objects(2, 1));
    only_allow_duplicates_stores_again(&mut Job::replay(&s3), Job::seqs);
}

#[test]
fn the_sqlite_ledger_forgets_what_the_checkpoint_has_passed() {
    let s3 = MockS3::holding(log_objects(60, 1));
    let mut job = Job::replay(&s3);
    let entries = |job: &Job| job.column::<i64>("SELECT count(*) FROM freshet_ledger")[0];
    job.receiver(json!({"unit_records": 1})).run().exits(0);
    assert!((1..60).contains(&entries(&job)), "{}", entries(&job));

    s3.put(&key("14:00", "logs_1.json"), logs([60]));
    job.run().exits(0);
    assert_eq!((entries(&job), job.seqs()), (1, each_once(0..61)));
}

#[test]
fn an_outage_that_begins_half_way_and_outlasts_the_retries_exits_3_and_resumes() {
    let s3 = MockS3::holding(log_objects(6, 10));
    let database = Database::new();
    let (tap, exporter) = database.behind_tap();
    let mut job = into_clickhouse(&s3, exporter);
    job.receiver(json!({"unit_records": 10, "delete_on_read": true}))
        .tune_exporter(
            json!({"retry_on_failure": {"initial_interval": "20ms", "max_elapsed_time": "300ms"}}),
        );

    let mut inserts = 0;
    tap.set(move |request| {
        inserts += usize::from(request.is_insert());
        (inserts > 2).then_some(Mishap::Refuse(503, ""))
    });
    job.run()
        .exits(3)
        .prints("delivered 20 log records")
        .prints("to resume");
    assert_eq!((database.seqs().len(), s3.keys().len()), (20, 4));

    tap.heal();
    job.run().exits(0).prints("delivered 40 log records");
    assert_eq!((database.seqs(), s3.keys().len()), (each_once(0..60), 0));
}

/// `job` replays three objects of ten records into a table that refuses record 15.
fn a_bad_row_keeps_only_its_object(s3: &MockS3, job: &mut Job, seqs: impl Fn(&Job) -> Vec<u64>) {
    log_objects(3, 10).for_each(|(key, object)| s3.put(&key, object));
    let bad = key("13:01", "logs_1.json");
    let good = Vec::from_iter((0..30).filter(|seq| *seq != 15));
    let output = job.receiver(json!({"delete_on_read": true})).run();
    assert!(
        output
            .exits(3)
            .prints("delivered 29 log records")
            .undelivered(&bad)
            .contains("picky")
    );
    assert_eq!((seqs(job), s3.keys()), (good.clone(), vec![bad.clone()]));

    job.run()
        .exits(3)
        .prints("read 1 object ")
        .prints("rejected: 1 log record")
        .undelivered(&bad);
    assert_eq!((seqs(job), s3.keys()), (good, vec![bad]));
}

#[test]
fn a_row_that_clickhouse_refuses_keeps_only_its_object_and_a_rerun_tries_it_alone() {
    let s3 = MockS3::new();
    let database = Database::new();
    let mut job = into_clickhouse(&s3, database.exporter());
    job.run().exits(0);
    database.query("ALTER TABLE otel_logs ADD CONSTRAINT picky CHECK Body != 'record 15'");
    a_bad_row_keeps_only_its_object(&s3, &mut job, |_| database.seqs());
}

#[test]
fn a_row_that_sqlite_refuses_keeps_only_its_object_and_a_rerun_tries_it_alone() {
    let s3 = MockS3::new();
    let mut job = Job::replay(&s3);
    job.run().exits(0);
    job.column::<i64>(
        "CREATE TRIGGER picky BEFORE INSERT ON otel_logs WHEN new.Body = 'record 15' \
         BEGIN SELECT raise(ABORT, 'picky'); END",
    );
    a_bad_row_keeps_only_its_object(&s3, &mut job, Job::seqs);
}
