//! Credentials, faults and deletion on the S3 side.

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, files_below, key, log_objects, logs, write_file};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::mock_s3::{ASSUMED_ACCESS_KEY, Fault, MockS3, Op};
use crate::support::{ACCESS_KEY, SECRET_KEY};

const ROLE: &str = "arn:aws:iam::123456789012:role/rehydrate";

fn assuming_the_role(s3: &MockS3) -> Job {
    let mut job = Job::replay(s3);
    job.receiver(json!({"role_arn": ROLE, "delete_on_read": true}))
        .env("AWS_ENDPOINT_URL_STS", &s3.endpoint());
    job
}

fn deleting(s3: &MockS3) -> Job {
    let mut job = Job::replay(s3);
    job.receiver(json!({"delete_on_read": true}));
    job
}

#[test]
fn the_role_is_assumed_and_signs_every_s3_request() {
    let s3 = MockS3::holding(log_objects(2, 1));
    assuming_the_role(&s3)
        .run()
        .exits(0)
        .prints("2 objects deleted")
        .never_says(SECRET_KEY);
    assert!(s3.count(Op::AssumeRole, ROLE) > 0);
    for call in s3.calls() {
        let expected = if call.op == Op::AssumeRole {
            ACCESS_KEY
        } else {
            ASSUMED_ACCESS_KEY
        };
        assert_eq!(call.signer, expected, "{call:?}");
    }
}

#[test]
fn a_refused_role_stops_the_start_and_the_base_credentials_are_not_used() {
    let s3 = MockS3::holding(log_objects(1, 1));
    s3.inject(Op::AssumeRole, "", Fault::DENIED);
    assuming_the_role(&s3).run().exits(1).says("AccessDenied");
    assert!(
        s3.calls().iter().all(|call| call.op == Op::AssumeRole),
        "{:?}",
        s3.calls()
    );
}

#[test]
fn a_missing_bucket_or_directory_or_a_wrong_secret_stops_the_start() {
    let bucket = Bucket::new();
    Job::replay(&bucket)
        .receiver(json!({"s3_bucket": "not-there"}))
        .run()
        .exits(1)
        .says("not-there");
    Job::replay(std::path::Path::new("not-there"))
        .run()
        .exits(1)
        .says("not-there");
    (Job::replay(&bucket)
        .env("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
        .run())
    .exits(1)
    .says("SignatureDoesNotMatch")
    .never_says("mistyped-secret");
}

#[test]
fn passing_faults_are_retried() {
    let s3 = MockS3::holding(log_objects(4, 5));
    s3.inject_times(1, Op::List, "", Fault::Error(503, "SlowDown"));
    s3.inject_times(1, Op::Get, "minute=00", Fault::Error(500, "InternalError"));
    s3.inject_times(1, Op::Get, "minute=01", Fault::HangUp);
    s3.inject_times(1, Op::Get, "minute=02", Fault::Truncate);
    let job = Job::replay(&s3);
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..20));
}

#[test]
fn poll_timeout_ends_a_download_that_never_answers() {
    let s3 = MockS3::holding(log_objects(2, 1));
    s3.inject(Op::Get, "minute=00", Fault::Stall);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"poll_timeout": "1s"}))
        .run()
        .exits(3)
        .undelivered(&key("13:00", "logs_1.json"));
    assert_eq!(job.seqs(), [1]);
}

#[test]
fn concurrency_bounds_the_downloads_under_way() {
    let s3 = MockS3::holding(log_objects(20, 1));
    s3.inject(Op::Get, "", Fault::Stall);
    let mut job = Job::replay(&s3);
    let mut run = job.receiver(json!({"concurrency": 3})).start();
    run.wait_until("three downloads began", |_| s3.count(Op::Get, "") >= 3);
    run.terminate();
    run.wait().exits(3);
    assert_eq!(s3.count(Op::Get, ""), 3);
}

#[test]
fn delete_on_read_deletes_what_it_delivered_and_nothing_else() {
    let bucket = Bucket::new();
    let database = Database::new();
    log_objects(5, 10).for_each(|(key, object)| bucket.put(&key, object));
    let mut job = Job::replay(&bucket);
    job.receiver(json!({"delete_on_read": true}))
        .exporter("clickhouse", database.exporter());
    job.range("13:01", "13:03")
        .run()
        .exits(0)
        .prints("3 objects deleted");
    assert_eq!(database.seqs(), each_once(10..40));
    assert_eq!(
        bucket.keys(),
        [key("13:00", "logs_1.json"), key("13:04", "logs_1.json")]
    );
}

#[test]
fn delete_on_read_works_on_a_directory() {
    let directory = tempfile::tempdir().unwrap();
    log_objects(3, 1).for_each(|(key, object)| write_file(&directory.path().join(key), object));
    let mut job = Job::replay(directory.path());
    job.receiver(json!({"delete_on_read": true}))
        .range("13:00", "13:01")
        .run()
        .exits(0);
    assert_eq!(job.seqs(), [0, 1]);
    assert_eq!(files_below(directory.path()), [key("13:02", "logs_1.json")]);
}

#[test]
fn a_refused_delete_is_reported_and_tried_again_without_resending() {
    let s3 = MockS3::holding(log_objects(3, 1));
    let stubborn = key("13:01", "logs_1.json");
    s3.inject(Op::Delete, &stubborn, Fault::DENIED);
    let job = deleting(&s3);
    job.run()
        .prints("2 objects deleted")
        .says(&stubborn)
        .says("AccessDenied");
    assert_eq!(s3.keys(), [stubborn]);

    s3.heal();
    job.run().exits(0);
    assert_eq!(s3.keys(), [""; 0]);
    assert_eq!(job.seqs(), each_once(0..3));
}

#[test]
fn an_object_overwritten_after_it_was_read_is_not_deleted() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let key = key("13:00", "logs_1.json");
    s3.inject(Op::Delete, "", Fault::Stall);
    let job = deleting(&s3);
    let mut run = job.start();
    run.wait_until("it deletes", |_| s3.count(Op::Delete, "") > 0);
    s3.put(&key, logs([1]));
    s3.heal();
    run.wait();
    assert_eq!(s3.keys(), [key]);

    job.run().exits(0);
    assert_eq!(job.seqs(), [0, 1]);
}

#[test]
fn without_comparing_objects_are_deleted_only_if_they_are_in_the_present_destination() {
    let s3 = MockS3::holding(log_objects(2, 1));
    let mut job = Job::replay(&s3);
    job.receiver(json!({"allow_duplicates": true}))
        .run()
        .exits(0);
    std::fs::rename(job.path("freshet.db"), job.path("moved.db")).unwrap();

    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(3)
        .prints("2 objects NOT IN THIS DESTINATION");
    assert_eq!(s3.keys().len(), 2);

    job.run_with(&["--config", "config.yaml", "--restart"])
        .exits(0)
        .prints("2 objects deleted");
    assert_eq!((job.seqs(), s3.keys().len()), (vec![0, 1], 0));
}

#[test]
fn objects_that_went_only_to_the_debug_exporter_are_kept() {
    let s3 = MockS3::holding(log_objects(2, 1));
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}))
        .exporter("debug", json!({}));
    job.run().exits(0).prints("2 objects kept");
    assert_eq!(s3.keys().len(), 2);
}

/// The credentials file is rewritten during the listing, and the first `op` is told that the old
/// key has expired.
fn renews_credentials_that_expire_at(op: Op) {
    let s3 = MockS3::holding(log_objects(1, 1));
    s3.inject_times(1, Op::List, "", Fault::Stall);
    s3.inject_times(1, op, "", Fault::Error(400, "ExpiredToken"));
    let mut job = deleting(&s3);
    job.env("AWS_ACCESS_KEY_ID", "")
        .env("AWS_SECRET_ACCESS_KEY", "");
    let issue = |key: &str| {
        job.write(
            ".aws/credentials",
            format!("[default]\naws_access_key_id={key}\naws_secret_access_key=s\n"),
        );
    };

    issue("OLD");
    let mut run = job.start();
    run.wait_until("it lists", |_| s3.count(Op::List, "") > 0);
    issue("NEW");
    s3.release();
    run.wait().exits(0).prints("1 object deleted");
    let signers = s3
        .calls()
        .into_iter()
        .filter(|call| call.op == op)
        .map(|call| call.signer);
    assert_eq!(Vec::from_iter(signers), ["OLD", "NEW"]);
    assert_eq!(job.seqs(), [0]);
}

#[test]
fn credentials_that_expire_before_a_download_are_renewed() {
    renews_credentials_that_expire_at(Op::Get);
}

#[test]
fn credentials_that_expire_before_a_delete_are_renewed() {
    renews_credentials_that_expire_at(Op::Head);
    renews_credentials_that_expire_at(Op::Delete);
}

#[test]
fn objects_in_cold_storage_or_gone_are_named_and_counted_and_a_restored_one_is_read() {
    let s3 = MockS3::holding(log_objects(4, 1));
    let [cold, colder, gone] = ["13:00", "13:01", "13:02"].map(|time| key(time, "logs_1.json"));
    for key in [&cold, &colder] {
        s3.inject(Op::Get, key, Fault::Error(403, "InvalidObjectState"));
    }
    s3.inject(Op::Get, &gone, Fault::Stall);
    let job = deleting(&s3);
    let mut run = job.start();
    run.wait_until("it asks for the object", |_| s3.count(Op::Get, &gone) > 0);
    s3.remove(&gone);
    s3.release();

    let output = run.wait();
    output
        .exits(3)
        .prints("2 objects in cold storage")
        .prints("1 object vanished");
    for key in [&cold, &colder, &gone] {
        output.undelivered(key);
    }
    assert_eq!((job.seqs(), s3.keys()), (vec![3], vec![cold, colder]));

    s3.heal();
    job.run().exits(0);
    assert_eq!(job.seqs(), [0, 1, 3]);
}

#[test]
fn without_comparing_objects_are_kept_when_their_table_has_been_emptied() {
    let s3 = MockS3::holding(log_objects(2, 1));
    let database = Database::new();
    let mut into_clickhouse = Job::replay(&s3);
    let into_sqlite = Job::replay(&s3);
    into_clickhouse
        .exporter("clickhouse", database.exporter())
        .run()
        .exits(0);
    into_sqlite.run().exits(0);
    database.query("TRUNCATE TABLE otel_logs");
    into_sqlite.column::<i64>("DELETE FROM otel_logs RETURNING 1");

    for mut job in [into_clickhouse, into_sqlite] {
        job.receiver(json!({"delete_on_read": true, "allow_duplicates": true}))
            .run()
            .exits(3)
            .prints("2 objects NOT IN THIS DESTINATION");
        assert_eq!(s3.keys().len(), 2);
    }
}

#[test]
fn without_comparing_an_emptied_table_is_remembered_after_it_has_taken_new_rows() {
    let s3 = MockS3::holding(log_objects(2, 1));
    let mut job = Job::replay(&s3);
    job.receiver(json!({"allow_duplicates": true}))
        .run()
        .exits(0);
    job.column::<i64>("DELETE FROM otel_logs RETURNING 1");
    s3.put(&key("13:30", "logs_new.json"), logs([2]));
    job.run().exits(3);
    assert_eq!(job.seqs(), [2]);

    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(3)
        .prints("2 objects NOT IN THIS DESTINATION")
        .prints("1 object deleted");

    job.run_with(&["--config", "config.yaml", "--restart"])
        .exits(0);
    assert_eq!((job.seqs(), s3.keys().len()), (vec![0, 1, 2], 0));
}
