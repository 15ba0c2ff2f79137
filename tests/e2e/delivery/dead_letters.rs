//! `dead_letter`: rejected records become an archive of their own.

use std::fs;

use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, files_below, log_objects};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;

/// A replay of records 0 to 29 into a table that refuses 3 and 25.
fn picky() -> (MockS3, Database, Job) {
    let s3 = MockS3::holding(log_objects(3, 10));
    let database = Database::new();
    let mut job = Job::replay(&s3);
    job.exporter("clickhouse", database.exporter())
        .range("12:00", "12:00")
        .run()
        .exits(0);
    database.query(
        "ALTER TABLE otel_logs ADD CONSTRAINT picky CHECK LogAttributes['seq'] NOT IN ('3', '25')",
    );
    job.range("13:00", "14:30")
        .receiver(json!({"delete_on_read": true}));
    job.tune_exporter(json!({"dead_letter": {"directory": "dead"}}));
    (s3, database, job)
}

#[test]
fn rejected_records_are_kept_with_their_reasons_and_replay_once_the_table_takes_them() {
    let (s3, database, job) = picky();
    job.run().exits(0).prints("kept as dead letters: 2 log records").prints(
        "freshet rehydrate dead/clickhouse --by-upload-time --from 2024-03-01T13:00 --to 2024-03-01T13:00",
    );
    assert_eq!((database.seqs().len(), s3.keys().len()), (28, 0));

    let dead = job.path("dead");
    let files = files_below(&dead);
    assert_eq!(files.len(), 2, "{files:?}");
    let reason = files
        .iter()
        .find(|file| file.ends_with(".json.reason"))
        .unwrap();
    let reason: Value = serde_json::from_slice(&fs::read(dead.join(reason)).unwrap()).unwrap();
    assert_eq!(
        (&reason["format"], &reason["exporter"]),
        (&json!(1), &json!("clickhouse"))
    );
    let reasons = reason["reasons"].as_array().unwrap();
    assert!(
        reasons.len() == 2
            && reasons
                .iter()
                .all(|text| text.as_str().unwrap().contains("picky")),
        "{reason}"
    );

    let mut circular = Job::replay(dead.as_path());
    circular
        .exporter("clickhouse", database.exporter())
        .tune_exporter(json!({"dead_letter": {"directory": dead}}));
    circular.run().exits(1).says("would replay them again");

    database.query("ALTER TABLE otel_logs DROP CONSTRAINT picky");
    Job::replay(dead.as_path())
        .exporter("clickhouse", database.exporter())
        .run()
        .exits(0);
    assert_eq!(database.seqs(), each_once(0..30));
}

#[test]
fn a_dead_letter_that_cannot_be_written_is_no_delivery() {
    let (s3, database, job) = picky();
    job.write("dead/clickhouse/year=2024", "a file where a folder must go");
    job.run()
        .exits(3)
        .prints("cannot write dead letters in dead");
    assert_eq!(s3.keys().len(), 3);

    fs::remove_file(job.path("dead/clickhouse/year=2024")).unwrap();
    job.run()
        .exits(0)
        .prints("kept as dead letters: 2 log records");
    assert_eq!((database.seqs().len(), s3.keys().len()), (28, 0));
}

#[test]
fn an_unusable_directory_stops_the_start() {
    let mut job = Job::replay(&MockS3::holding(log_objects(1, 1)));
    job.write("dead", "a file");
    job.tune_exporter(json!({"dead_letter": {"directory": "dead"}}))
        .run()
        .exits(1)
        .says("dead letters in dead");
}
