//! What becomes of a unit that was stored and never confirmed, when things change before it is sent
//! again.

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, key, log_objects, logs};
use crate::support::job::Job;
use crate::support::mock_s3::{Fault, MockS3, Op};
use crate::support::tap::{Mishap, Tap};

const TWICE: &str = "may be stored twice";

/// A replay with `delete_on_read` of three objects, which hold the records 0 to 29.
struct Replay {
    s3: MockS3,
    database: Database,
    tap: Tap,
    job: Job,
}

impl Replay {
    /// Its table exists, and is empty.
    fn new() -> Self {
        let s3 = MockS3::new();
        let database = Database::new();
        let (tap, exporter) = database.behind_tap();
        let mut job = Job::replay(&s3);
        job.exporter("clickhouse", exporter)
            .tune_exporter(json!({"retry_on_failure": {"enabled": false}}))
            .receiver(json!({"delete_on_read": true}))
            .config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
        job.run().exits(0);
        log_objects(3, 10).for_each(|(key, object)| s3.put(&key, object));
        Self {
            s3,
            database,
            tap,
            job,
        }
    }

    /// Runs it so that every record is stored and no answer arrives.
    fn interrupt(self) -> Self {
        self.tap
            .set(|request| request.is_insert().then_some(Mishap::LoseAnswer));
        self.job.run().exits(3).prints("delivered 0 log records");
        assert_eq!(
            (self.database.seqs(), self.s3.keys().len()),
            (each_once(0..30), 3)
        );
        self.tap.heal();
        self
    }

    /// From now on the account may insert, and not read the table.
    fn deny_reading(self) -> Self {
        const DENIED: &str = "Code: 497. DB::Exception: Not enough privileges";
        self.tap.set(|request| {
            let query = String::from_utf8_lossy(&request.body);
            let reads =
                !request.is_insert() && query.contains("`otel_logs`") && !query.contains("system.");
            reads.then_some(Mishap::Refuse(403, DENIED))
        });
        self
    }

    fn set_window(&self, inserts: u32) {
        let setting = "non_replicated_deduplication_window";
        self.database.query(&format!(
            "ALTER TABLE otel_logs MODIFY SETTING {setting} = {inserts}"
        ));
    }

    fn cap_batches(&mut self, records: u32) {
        let batch = json!({"send_batch_size": records, "send_batch_max_size": records});
        self.job.config(json!({
            "processors": {"batch": batch},
            "service": {"pipelines": {"logs": {"processors": ["batch"]}}},
        }));
    }

    #[track_caller]
    fn holds_each_record(&self, times: usize) {
        let seqs = Vec::from_iter(self.database.seqs().into_iter().filter(|seq| *seq < 30));
        assert_eq!(
            seqs,
            Vec::from_iter((0..30).flat_map(|seq| vec![seq; times]))
        );
    }
}

fn middle_key() -> String {
    key("13:01", "logs_1.json")
}

#[test]
fn an_insert_whose_answer_is_lost_is_retried_and_stored_once() {
    let mut replay = Replay::new();
    let mut losses = [Mishap::LoseAnswer, Mishap::EndEarly].into_iter();
    replay
        .tap
        .set(move |request| request.is_insert().then(|| losses.next())?);
    replay
        .job
        .tune_exporter(json!({"retry_on_failure": {"enabled": true, "initial_interval": "10ms"}}));
    replay
        .job
        .run()
        .exits(0)
        .says("cannot insert")
        .prints("3 objects deleted")
        .never_says(TWICE);
    replay.holds_each_record(1);
}

#[test]
fn other_unit_sizes_and_new_objects_do_not_change_a_pending_unit() {
    let mut replay = Replay::new().interrupt();
    replay.s3.put(&key("13:00", "logs_0.json"), logs(30..35));
    replay.s3.put(&key("13:01", "logs_2.json"), logs(35..40));
    replay
        .job
        .receiver(json!({"unit_records": 7, "concurrency": 1}));
    replay
        .job
        .run()
        .exits(0)
        .prints("5 objects deleted")
        .never_says(TWICE);
    assert_eq!(replay.database.seqs(), each_once(0..40));
}

#[test]
fn without_a_window_its_rows_are_found() {
    let replay = Replay::new();
    replay.set_window(0);
    let replay = replay.interrupt();
    replay
        .job
        .run()
        .exits(0)
        .prints("3 objects deleted")
        .never_says(TWICE);
    replay.holds_each_record(1);
}

#[test]
fn without_a_window_or_comparing_the_duplicates_are_reported() {
    let replay = Replay::new();
    replay.set_window(0);
    let mut replay = replay.interrupt();
    replay.job.receiver(json!({"allow_duplicates": true}));
    replay
        .job
        .run()
        .exits(3)
        .prints("may be stored twice: 30 log records")
        .prints("3 objects kept");
    replay.holds_each_record(2);
}

#[test]
fn an_account_that_cannot_read_is_told_how_to_give_the_table_its_window() {
    let mut replay = Replay::new().deny_reading();
    replay.set_window(0);
    let output = replay.job.range("12:00", "12:00").run();
    let (_, advice) = output
        .says("has no deduplication window")
        .stderr
        .split_once("run: ")
        .unwrap();
    replay.database.query(advice.lines().next().unwrap());

    replay.job.range("13:00", "14:30");
    let replay = replay.interrupt().deny_reading();
    replay
        .job
        .run()
        .exits(3)
        .never_says("deduplication window")
        .never_says(TWICE);
    replay.holds_each_record(1);
}

#[test]
fn when_other_writers_overflow_the_window_nothing_is_repeated() {
    let replay = Replay::new();
    replay.set_window(2);
    let replay = replay.interrupt();
    for seq in 100..105 {
        let row = format!("VALUES (now(), {{'seq': '{seq}'}})");
        replay.database.query(&format!(
            "INSERT INTO otel_logs (Timestamp, LogAttributes) {row}"
        ));
    }
    replay.job.run().exits(0).prints("3 objects deleted");
    replay.holds_each_record(1);
}

#[test]
fn when_processors_were_edited_nothing_is_repeated() {
    let mut replay = Replay::new();
    replay.cap_batches(1000);
    let mut replay = replay.interrupt();
    replay.cap_batches(7);
    replay
        .job
        .receiver(json!({"allow_changed_processors": true}));
    replay.job.run().exits(0).prints("3 objects deleted");
    replay.holds_each_record(1);
}

#[test]
fn rows_whose_token_was_kept_without_them_are_sent_under_another() {
    let replay = Replay::new().interrupt();
    replay
        .database
        .query("ALTER TABLE otel_logs DELETE WHERE 1 SETTINGS mutations_sync = 1");
    replay.job.run().exits(0).prints("3 objects deleted");
    replay.holds_each_record(1);
}

#[test]
fn rows_that_cannot_be_read_back_keep_their_source() {
    let replay = Replay::new().interrupt().deny_reading();
    replay
        .job
        .run()
        .exits(3)
        .prints("not verified: 30 log records")
        .prints("3 objects kept");
    replay.holds_each_record(1);
    assert_eq!(replay.s3.keys().len(), 3);
}

#[test]
fn an_overwritten_member_is_new_data_and_the_others_are_not_repeated() {
    let replay = Replay::new().interrupt();
    replay.s3.put(&middle_key(), logs(30..40));
    replay
        .job
        .run()
        .exits(0)
        .says("overwritten while pending")
        .prints("3 objects deleted");
    assert_eq!(replay.database.seqs(), each_once(0..40));
}

#[test]
fn a_vanished_member_is_named_and_the_others_are_not_repeated() {
    let replay = Replay::new().interrupt();
    replay.s3.remove(&middle_key());
    replay
        .job
        .run()
        .exits(3)
        .prints("1 object vanished")
        .undelivered(&middle_key());
    replay.holds_each_record(1);
}

#[test]
fn a_renamed_member_is_read_under_its_new_name() {
    let replay = Replay::new().interrupt();
    replay.s3.remove(&middle_key());
    replay
        .s3
        .put(&key("13:01", "logs_renamed.json"), logs(10..20));
    replay.job.run().exits(0).says("is read there");
    replay.holds_each_record(1);
}

#[test]
fn an_unreadable_member_holds_its_unit_and_nothing_else() {
    let replay = Replay::new().interrupt();
    replay.s3.inject(Op::Get, &middle_key(), Fault::DENIED);
    replay.s3.put(&key("13:03", "logs_1.json"), logs(30..40));
    replay
        .job
        .run()
        .exits(3)
        .prints("waiting in pending units")
        .undelivered(&middle_key());
    assert_eq!(
        (replay.database.seqs(), replay.s3.keys().len()),
        (each_once(0..40), 3)
    );

    replay.s3.heal();
    replay.job.run().exits(0).prints("3 objects deleted");
    assert_eq!(replay.database.seqs(), each_once(0..40));
}
