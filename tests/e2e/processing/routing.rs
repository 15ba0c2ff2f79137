//! Connectors, and what deletion makes of unrouted records.

use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::fixtures::{each_once, log_objects};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;

/// Logs go through `routing` into `logs/a`, which writes to SQLite, and `logs/b`, which forwards to
/// ClickHouse.
fn routed(s3: &MockS3, database: &Database, routing: Value) -> Job {
    let mut job = Job::replay(s3);
    job.config(json!({
        "connectors": {"routing": routing, "forward": {}},
        "exporters": {"clickhouse": database.exporter()},
        "service": {"pipelines": {
            "logs": {"exporters": ["routing"]},
            "logs/a": {"receivers": ["routing"], "exporters": ["sqlite"]},
            "logs/b": {"receivers": ["routing"], "exporters": ["forward"]},
            "logs/c": {"receivers": ["forward"], "exporters": ["clickhouse"]},
        }},
    }));
    job
}

fn below(seq: u64, pipeline: &str) -> Value {
    json!({"condition": format!(r#"Int(log.attributes["seq"]) < {seq}"#), "pipelines": [pipeline]})
}

#[test]
fn routes_move_or_copy_in_order_and_two_parts_for_one_table_both_arrive() {
    let s3 = MockS3::holding(log_objects(2, 5));
    let database = Database::new();
    let mut copy = below(1, "logs/b");
    copy["action"] = json!("copy");
    let routing = json!({"table": [copy, below(3, "logs/a"), below(6, "logs/b")], "default_pipelines": ["logs/b"]});
    let mut job = routed(&s3, &database, routing);
    job.receiver(json!({"delete_on_read": true})).run().exits(0);
    assert_eq!(
        (job.seqs(), database.seqs()),
        (each_once(0..3), [vec![0], each_once(3..10)].concat())
    );
    assert!(s3.keys().is_empty());
}

#[test]
fn an_object_with_unrouted_records_is_kept_unless_delete_filtered_is_set() {
    let s3 = MockS3::holding(log_objects(2, 5));
    let database = Database::new();
    let mut job = routed(
        &s3,
        &database,
        json!({"table": [below(3, "logs/a"), below(7, "logs/b")]}),
    );
    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(0)
        .prints("1 object kept");
    assert_eq!(s3.keys().len(), 1);

    job.receiver(json!({"delete_filtered": true}))
        .run()
        .exits(0)
        .prints("1 object deleted");
    assert_eq!(
        (job.seqs(), database.seqs()),
        (each_once(0..3), each_once(3..7))
    );
}

#[test]
fn records_routed_only_to_the_debug_exporter_keep_their_object() {
    let s3 = MockS3::holding(log_objects(2, 5));
    let database = Database::new();
    let mut job = routed(
        &s3,
        &database,
        json!({"table": [below(7, "logs/a")], "default_pipelines": ["logs/b"]}),
    );
    job.config(
        json!({"exporters": {"debug": {}}, "service": {"pipelines": {"logs/c": {"exporters": ["debug"]}}}}),
    );
    let output = job.receiver(json!({"delete_on_read": true})).run();
    output
        .exits(0)
        .prints("1 object kept")
        .prints("on purpose: 3 log records");
    assert_eq!((job.seqs(), s3.keys().len()), (each_once(0..7), 1));
}

#[test]
fn a_condition_that_fails_is_no_match_or_rejects_the_batch() {
    let s3 = MockS3::holding(log_objects(1, 5));
    let database = Database::new();
    let failing = |mode| {
        let table = json!([{"condition": "log.body + 1 == 2", "pipelines": ["logs/b"]}]);
        routed(
            &s3,
            &database,
            json!({"table": table, "default_pipelines": ["logs/a"], "error_mode": mode}),
        )
    };
    let ignoring = failing("ignore");
    ignoring
        .run()
        .exits(0)
        .says("routing::table::0: cannot add")
        .says("3 so far")
        .never_says("4 so far");
    assert_eq!(ignoring.seqs(), each_once(0..5));
    failing("silent").run().exits(0).never_says("cannot add");
    failing("propagate")
        .run()
        .exits(3)
        .prints("routing::table::0: cannot add");
}

#[test]
fn a_route_to_a_pipeline_that_does_not_receive_it_is_refused() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let database = Database::new();
    let job = routed(&s3, &database, json!({"table": [below(1, "logs/c")]}));
    job.run()
        .exits(1)
        .says("connectors::routing")
        .says("logs/c is not a pipeline of logs");
}
