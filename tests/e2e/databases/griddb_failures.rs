//! What the `griddb` exporter does when GridDB, or something before it, says no.

use serde_json::{Value, json};

use crate::databases::griddb_exporter::{holding, record, replay_fields, seqs};
use crate::support::fixtures::{each_once, log_objects};
use crate::support::griddb::{Fault, GridDb};
use crate::support::mock_s3::MockS3;

/// An archive of records 0 to 9, and a collection without a key, where a repeat would show.
fn ten_records() -> (MockS3, GridDb) {
    let db = GridDb::new();
    db.collection("c", "seq LONG, body STRING");
    (MockS3::holding(log_objects(1, 10)), db)
}

#[test]
fn outages_and_throttling_are_waited_out() {
    let (s3, db) = ten_records();
    db.spoil_puts([
        Fault::HangUp,
        Fault::error(500, 145_028, "[145028:JC_BAD_CONNECTION] Failed to connect"),
        Fault::Answer(429, String::new()),
        Fault::Answer(502, "<html>Bad Gateway</html>".to_owned()),
        Fault::Answer(200, "<html>Sign in</html>".to_owned()),
    ]);
    // The container has no key, so an attempt without an answer leaves a doubt.
    replay_fields(&s3, &db, json!({}))
        .run()
        .exits(3)
        .prints("may be stored twice");
    assert_eq!((seqs(&db, "c"), db.failures()), (each_once(0..10), 4));
}

#[test]
fn a_lost_answer_repeats_rows_only_without_a_key_and_then_says_so() {
    let (s3, db) = ten_records();
    db.keyed_collection("keyed", "seq LONG, body STRING")
        .spoil_puts([Fault::LoseAnswer]);
    replay_fields(&s3, &db, json!({"container": "keyed"}))
        .run()
        .exits(0)
        .never_says("twice")
        .never_says("overwr");
    assert_eq!(seqs(&db, "keyed"), each_once(0..10));

    db.spoil_puts([Fault::LoseAnswer]);
    replay_fields(&s3, &db, json!({})).run().says("twice");
    assert_eq!(seqs(&db, "c").len(), 20);
}

#[test]
fn data_is_kept_until_a_refusal_that_is_not_its_fault_is_put_right() {
    let refusals = [
        (
            Fault::error(401, 10_005, "[10005:TXN_AUTH_FAILED] invalid user name"),
            "TXN_AUTH_FAILED",
        ),
        (
            Fault::Answer(403, "<html>Forbidden</html>".to_owned()),
            "403",
        ),
        (
            Fault::error(404, 0, "Container not existed"),
            "Container not existed",
        ),
        (
            Fault::error(400, 0, "Cluster not found in repository"),
            "Cluster not found",
        ),
        (
            Fault::error(500, 145_029, "[145029:JC_CONNECTION_TIMEOUT] Timed out"),
            "145029",
        ),
    ];
    for (fault, cause) in refusals {
        let (s3, db) = ten_records();
        db.inject(move |call| call.puts_into().map(|_| fault.clone()));
        let patch = json!({"dead_letter": {"directory": "dead"}, "retry_on_failure": {"max_elapsed_time": "1s"}});
        let mut job = replay_fields(&s3, &db, patch);
        let output = job.receiver(json!({"delete_on_read": true})).run();
        assert!(
            output.says(cause).code != Some(0) && s3.keys().len() == 1,
            "{output}"
        );

        db.heal();
        let was_unclear = cause == "145029";
        job.run()
            .exits(if was_unclear { 3 } else { 0 })
            .never_says("dead letters:");
        assert_eq!(seqs(&db, "c"), each_once(0..10), "{cause}");
    }
}

#[test]
fn a_wrong_setting_stops_the_start_and_names_its_cause() {
    let (s3, db) = ten_records();
    let mistakes = [
        (json!({"password": "not-the-password"}), "TXN_AUTH_FAILED"),
        (json!({"cluster": "elsewhere"}), "Cluster not found"),
        (json!({"container": "missing"}), "create_container"),
    ];
    for (patch, cause) in mistakes {
        replay_fields(&s3, &db, patch)
            .run()
            .exits(1)
            .says(cause)
            .never_says("not-the-password");
    }
    assert!(db.calls().iter().all(|call| call.method == "GET"));
}

#[test]
fn a_server_with_a_lower_size_limit_gets_smaller_requests() {
    for fault in [
        Fault::error(400, 0, "Too many rows data"),
        Fault::Answer(413, "<html>".to_owned()),
    ] {
        let (s3, db) = ten_records();
        db.inject(move |call| {
            (call.puts_into().is_some() && call.body.len() > 50).then(|| fault.clone())
        });
        replay_fields(&s3, &db, json!({})).run().exits(0);
        assert_eq!(seqs(&db, "c"), each_once(0..10));
    }
}

/// Of eight records, the sixth has `value` in a column of this type. The others must be stored
/// once.
#[track_caller]
fn assert_set_aside(column_type: &str, value: Value, patch: Value) {
    let db = GridDb::new();
    db.collection("c", &format!("seq LONG, v {column_type}"));
    let fields = |seq| {
        if seq == 5 {
            json!([["seq", seq], ["v", value]])
        } else {
            json!([["seq", seq]])
        }
    };
    let s3 = holding((0..8).map(|seq| record(seq, fields(seq))));
    let mut job = replay_fields(&s3, &db, patch);
    let retry = json!({"max_elapsed_time": "5s"});
    job.tune_exporter(json!({"dead_letter": {"directory": "dead"}, "retry_on_failure": retry}));
    job.run()
        .exits(0)
        .prints("kept as dead letters: 1 log record");
    assert_eq!(seqs(&db, "c"), [0, 1, 2, 3, 4, 6, 7], "{column_type}");
}

#[test]
fn a_value_that_does_not_fit_its_column_is_set_aside() {
    assert_set_aside("BYTE", json!(128), json!({}));
    assert_set_aside("BOOL", json!("maybe"), json!({}));
    assert_set_aside("DOUBLE", json!({"doubleValue": "Infinity"}), json!({}));
    assert_set_aside("FLOAT", json!(1e39), json!({}));
    assert_set_aside("LONG_ARRAY", json!([1, null]), json!({}));
    assert_set_aside("TIMESTAMP", json!("1969-12-31T23:59:59.999Z"), json!({}));
    assert_set_aside("STRING", json!("é".repeat(15_873)), json!({}));
}

#[test]
fn a_value_that_only_the_web_api_can_judge_is_found_by_halving() {
    assert_set_aside("GEOMETRY", json!("junk"), json!({}));
}

#[test]
fn a_nul_is_set_aside_although_the_web_api_answers_it_with_500() {
    assert_set_aside("STRING", json!("a\0b"), json!({}));
    assert_set_aside("STRING_ARRAY", json!(["a\0b"]), json!({}));
}

#[test]
fn a_value_too_large_for_the_server_does_not_repeat_the_rows_before_it() {
    assert_set_aside("LONG_ARRAY", json!(vec![1; 4001]), json!({}));
    assert_set_aside(
        "LONG_ARRAY",
        json!(vec![1; 4001]),
        json!({"max_array_length": 65_000}),
    );
    assert_set_aside(
        "STRING",
        json!("x".repeat(40_000)),
        json!({"max_string_bytes": 131_072}),
    );
}

#[test]
fn a_container_with_a_composite_key_needs_a_declared_schema() {
    let (s3, db) = ten_records();
    let refusal = Fault::error(500, 0, "This method cannot be used for composite row key");
    db.inject(move |call| call.target.ends_with("/info").then(|| refusal.clone()));
    let mut job = replay_fields(
        &s3,
        &db,
        json!({"retry_on_failure": {"max_elapsed_time": "5s"}}),
    );
    job.run().exits(1).says("declare its columns in schema");
    assert_eq!(db.failures(), 1);

    let columns = json!([{"name": "seq", "type": "LONG"}, {"name": "body", "type": "STRING"}]);
    job.tune_exporter(json!({"schema": {"key_columns": 2, "columns": columns}}))
        .run()
        .exits(0);
    assert_eq!(seqs(&db, "c"), each_once(0..10));
}
