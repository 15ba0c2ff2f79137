//! A value reaches its column as it was, or its record is not called delivered.

use serde_json::{Value, json};

use crate::support::fixtures::{NANOS, key, log_record, log_request};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::{clickhouse, mysql};

/// A replay of one signal that deletes what it delivers.
fn replay(signal: &str, object: String, exporter: &str, settings: Value) -> (Job, MockS3) {
    let s3 = MockS3::holding([(key("13:00", &format!("{signal}_1.json")), object)]);
    let mut job = Job::replay(&s3);
    job.exporter(exporter, settings)
        .receiver(json!({"delete_on_read": true}));
    for other in ["logs", "metrics", "traces"]
        .into_iter()
        .filter(|other| *other != signal)
    {
        job.config(json!({"service": {"pipelines": {other: null}}}));
    }
    (job, s3)
}

/// Its start time is what some SDKs send when they know none.
fn gauge() -> String {
    let point = json!({"timeUnixNano": NANOS + 123_456_789, "startTimeUnixNano": "11651379494838206464", "asInt": 7});
    let metric = json!({"name": "m", "gauge": {"dataPoints": [point]}});
    json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}).to_string()
}

#[test]
fn a_point_keeps_its_nanoseconds_and_survives_its_start_time_in_every_database() {
    let database = clickhouse::Database::new();
    replay("metrics", gauge(), "clickhouse", database.exporter())
        .0
        .run()
        .exits(0);
    let stored =
        database.query("SELECT toUnixTimestamp64Nano(TimeUnix), Value FROM otel_metrics_gauge");
    assert_eq!(stored, format!("{}\t7", NANOS + 123_456_789));

    let database = mysql::Database::new();
    let (job, _s3) = replay("metrics", gauge(), "mysql", database.exporter());
    job.run().exits(0);
    assert_eq!(
        database
            .query("SELECT MICROSECOND(TimeUnix), TimeUnixNanos, Value FROM otel_metrics_gauge"),
        "123456\t789\t7"
    );

    let (job, _s3) = replay("metrics", gauge(), "sqlite", json!({"path": "freshet.db"}));
    job.run().exits(0);
    assert_eq!(
        job.column::<String>("SELECT TimeUnix FROM otel_metrics_gauge"),
        ["2024-03-01 13:00:00.123456789"]
    );
}

#[test]
fn clickhouses_json_columns_keep_doubles_and_text_as_they_are() {
    let mut record = log_record(0, "text");
    record["attributes"] = json!([
        {"key": "large", "value": {"doubleValue": 1e20}},
        {"key": "whole", "value": {"doubleValue": 2.0}},
        {"key": "date", "value": {"stringValue": "2024-03-01T13:00:00+09:00"}},
    ]);
    let database = clickhouse::Database::new();
    let (mut job, _s3) = replay(
        "logs",
        log_request([record]),
        "clickhouse",
        database.exporter(),
    );
    job.tune_exporter(json!({"json": true})).run().exits(0);
    let types = "SELECT dynamicType(LogAttributes.large), dynamicType(LogAttributes.whole), LogAttributes.date FROM otel_logs";
    assert_eq!(
        database.query(types),
        "Float64\tFloat64\t2024-03-01T13:00:00+09:00"
    );
}

/// A replay of records with these `seq` and bodies into MySQL's table `t`, which has `columns`.
fn into_own_table(columns: &str, records: &[(u64, &str)]) -> (Job, MockS3, mysql::Database) {
    let database = mysql::Database::new();
    database.query(&format!("CREATE TABLE t ({columns})"));
    let object = log_request(records.iter().map(|(seq, body)| log_record(*seq, body)));
    let (mut job, s3) = replay("logs", object, "mysql", database.exporter());
    job.tune_exporter(
        json!({"table": "t", "columns": {"seq": r#"log.attributes["seq"]"#, "body": "log.body"}}),
    );
    (job, s3, database)
}

#[test]
fn a_row_whose_key_is_taken_in_mysql_is_delivered_only_if_it_is_the_stored_one() {
    for (second, code, kept) in [("same", 0, 0), ("SAME", 3, 1)] {
        let (job, s3, database) = into_own_table(
            "seq INT PRIMARY KEY, body TEXT",
            &[(1, "same"), (1, second)],
        );
        job.run().exits(code);
        assert_eq!(
            (database.query("SELECT body FROM t"), s3.keys().len()),
            ("same".to_owned(), kept)
        );
    }
}

#[test]
fn a_value_that_mysql_would_round_keeps_its_source() {
    for (column, value) in [
        ("FLOAT(5,1)", "0.04"),
        ("FLOAT", "16777217"),
        ("TIME", "13:00:05.5"),
        ("DATETIME", "2024-03-01 13:00:05.5"),
    ] {
        let (job, s3, _database) =
            into_own_table(&format!("seq INT, body {column}"), &[(1, value)]);
        job.run().exits(3).says("column body");
        assert_eq!(s3.keys().len(), 1, "{column}");
    }
}
