//! What a replay makes of the rows that a table has already.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Database, archive_of, hundred, newcomer};
use crate::support::fixtures::{
    NANOS, each_once, files_below, key, log_record, log_request, make_archive,
};
use crate::support::job::{Job, reading_the_clock};
use crate::support::project_path;

/// A replay by upload time into `database`, with no progress so far.
fn job(archive: &TempDir, database: &Database) -> Job {
    let mut job = Job::replay(archive.path());
    let (exporter, settings) = database.exporter();
    job.exporter(exporter, settings);
    job
}

/// Objects of the minutes 13:00 and 13:01 that each have a record of their own, and share record 7.
fn sharing_a_record() -> TempDir {
    let object = |minute: u64| {
        let records = [
            log_record(minute, &format!("own {minute}")),
            log_record(7, "retry failed"),
        ];
        (
            key(&format!("13:0{minute}"), "logs_1.json"),
            log_request(records),
        )
    };
    archive_of([object(0), object(1)])
}

fn total_rows(database: &Database) -> u64 {
    let tables = [
        "logs",
        "traces",
        "metrics_gauge",
        "metrics_sum",
        "metrics_histogram",
        "metrics_exponential_histogram",
        "metrics_summary",
    ];
    let rows = |table| database.numbers(&format!("SELECT count(*) FROM otel_{table}"))[0];
    tables.map(rows).into_iter().sum()
}

#[test]
fn every_kind_of_record_is_recognised_without_any_progress() {
    let generated = ["logs", "metrics", "traces"]
        .map(|signal| make_archive(&["--signal", signal, "--objects", "2", "--records", "40"]));
    let golden = project_path("testdata/archive");
    let json_columns = (
        Database::clickhouse(),
        vec!["--set=exporters.clickhouse.json=true"],
    );
    let plain = Database::each().map(|database| (database, Vec::new()));
    for (database, flags) in plain.into_iter().chain([json_columns]) {
        let url = database.url();
        let args = [&["--into", &url, "--by-upload-time"], &flags[..]].concat();
        for archive in generated.iter().map(TempDir::path).chain([&*golden]) {
            let line = || crate::support::one_line::OneLine::over(archive);
            let first = line().rehydrate(&args);
            let rows = total_rows(&database);
            let second = line().rehydrate(&args);
            second
                .exits(first.code.unwrap())
                .prints("wrote nothing")
                .prints("in the table already");
            assert_eq!(total_rows(&database), rows, "{url}");
        }
    }
}

#[test]
fn a_plain_resume_reads_no_object_again_and_a_deleted_row_comes_back() {
    for database in Database::each() {
        let archive = hundred();
        let job = job(&archive, &database);
        job.run().exits(0);
        job.run()
            .exits(0)
            .prints("read 0 objects")
            .prints("10 objects already done");
        database.delete_seqs("% 10 = 3");
        job.run()
            .exits(0)
            .prints("wrote 10 log records")
            .prints("in the table already: 90 log records");
        job.run().exits(0).prints("read 0 objects");
        assert_eq!(database.seqs(), each_once(0..100));
    }
}

#[test]
fn allow_duplicates_stores_without_looking() {
    let archive = hundred();
    let database = Database::sqlite();
    job(&archive, &database).run().exits(0);
    job(&archive, &database)
        .receiver(json!({"allow_duplicates": true}))
        .run()
        .exits(0);
    assert_eq!(database.seqs().len(), 200);
}

#[test]
fn rows_from_other_processors_stop_the_replay_until_the_columns_are_named() {
    let changes = [
        (
            r#"set(log.attributes["env"], "live")"#,
            "LogAttributes is",
            "Body",
        ),
        (
            r#"set(log.body, "redacted")"#,
            r#"Body is "redacted" in the table, and "record "#,
            "LogAttributes",
        ),
    ];
    for (statement, pair, deciding) in changes {
        for database in Database::each() {
            // A second apart, so that MySQL's microseconds tell the records apart too.
            let record = |seq: u64| {
                let mut record = log_record(seq, &format!("record {seq}"));
                record["timeUnixNano"] = (NANOS + seq * 1_000_000_000).to_string().into();
                record
            };
            let archive = archive_of([(
                key("13:00", "logs_1.json"),
                log_request((0..50).map(record)),
            )]);
            let mut live = job(&archive, &database);
            live.processor("transform", json!({"log_statements": [statement]}))
                .run()
                .exits(0);
            database.delete_seqs(">= 40");
            let line = newcomer(&archive);
            let url = database.url();
            line.rehydrate(&["--into", &url])
                .exits(3)
                .prints(pair)
                .prints("--match ");
            assert_eq!(database.seqs(), each_once(0..40));
            line.rehydrate(&["--into", &url, "--match", "Bdy"])
                .exits(1)
                .says("\"Bdy\", which is no column");
            line.rehydrate(&["--into", &url, "--match", deciding])
                .exits(0)
                .prints("wrote 10 log records");
            assert_eq!(database.seqs(), each_once(0..50));
            line.rehydrate(&["--into", &url, "--match=all"])
                .exits(0)
                .prints("wrote 40 log records");
        }
    }
}

#[test]
fn a_table_of_ones_own_is_compared_but_for_columns_that_read_the_clock() {
    let tables = [
        "CREATE TABLE own (at DATETIME, seq INTEGER, line TEXT, ratio NUMERIC, labels JSON, loaded DATETIME)",
        "CREATE TABLE own (at TIMESTAMP(3) NULL, seq INT, line CHAR(20), ratio FLOAT, labels JSON, loaded DATETIME(6))",
        "CREATE TABLE own (at DateTime, seq UInt32, line Nullable(String), ratio Decimal(9, 3), labels JSON, loaded DateTime64(9)) ENGINE = MergeTree ORDER BY at",
    ];
    let columns = json!({
        "at": "log.time", "seq": "log.attributes[\"seq\"]", "line": "log.body", "ratio": "0.25",
        "labels": "resource.attributes", "loaded": "TruncateTime(Now(), Duration(\"1ms\"))",
    });
    let record = |seq: u64| {
        let mut record = log_record(seq, "it's \\ the same");
        record["timeUnixNano"] = NANOS.to_string().into();
        record
    };
    for (database, table) in Database::each().into_iter().zip(tables) {
        let archive = archive_of([(
            key("13:00", "logs_1.json"),
            log_request([1, 2, 2, 3].map(record)),
        )]);
        database.execute(table);
        let run = || {
            let mut job = job(&archive, &database);
            job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
            job.tune_exporter(json!({"table": "own", "columns": columns}))
                .run()
        };
        run().exits(0);
        database.execute("DELETE FROM own WHERE seq = 2");
        run().exits(0).prints("wrote 2 log records");
        assert_eq!(
            database.numbers("SELECT seq FROM own"),
            [1, 2, 2, 3],
            "{table}"
        );
    }
}

#[test]
fn a_job_does_not_take_its_own_row_for_that_of_an_equal_record() {
    let archive = sharing_a_record();
    let database = Database::sqlite();
    let mut job = job(&archive, &database);
    job.receiver(json!({"delete_on_read": true}));
    job.range("13:00", "13:00").run().exits(0);
    job.range("13:01", "13:01").run().exits(0);
    assert_eq!(database.seqs(), [0, 1, 7, 7]);
    assert!(files_below(archive.path()).is_empty());
}

#[test]
fn a_row_that_may_be_another_objects_keeps_the_source_until_a_whole_run_settles_it() {
    let archive = sharing_a_record();
    let database = Database::sqlite();
    job(&archive, &database)
        .range("13:00", "13:00")
        .run()
        .exits(0);
    let mut second = job(&archive, &database);
    second
        .receiver(json!({"delete_on_read": true}))
        .range("13:01", "13:01");
    for _ in 0..2 {
        second
            .run()
            .exits(3)
            .prints("objects that this run did not read");
        assert_eq!(files_below(archive.path()).len(), 2);
    }
    newcomer(&archive)
        .rehydrate(&["--into", &database.url()])
        .exits(0);
    assert_eq!(database.seqs(), [0, 1, 7, 7]);
}

#[test]
fn objects_are_deleted_only_once_their_rows_have_been_seen() {
    let archive = hundred();
    let database = Database::sqlite();
    let mut job = job(&archive, &database);
    job.run().exits(0);
    // The counts stay as they were.
    database.execute("UPDATE otel_logs SET Body = 'lost' WHERE Body LIKE 'record 1%'");
    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(3)
        .prints("Body is \"lost\"");
    assert_eq!(files_below(archive.path()).len(), 10);
    database.execute("DELETE FROM otel_logs WHERE Body = 'lost'");
    job.run().exits(0).prints("10 objects deleted");
    assert_eq!(database.seqs(), each_once(0..100));
}

#[test]
fn logs_without_a_time_are_found_in_1970_where_other_writers_put_them() {
    let timeless = |seq: u64| {
        let mut record = log_record(seq, "no clock");
        record["timeUnixNano"] = Value::Null;
        record
    };
    let archive = archive_of([(
        key("13:00", "logs_1.json"),
        log_request((0..3).map(timeless)),
    )]);
    let database = Database::sqlite();
    job(&archive, &database).run().exits(0);
    database.execute("UPDATE otel_logs SET Timestamp = '1970-01-01 00:00:00.000000000'");
    job(&archive, &database)
        .run()
        .exits(0)
        .prints("wrote nothing");
    assert_eq!(database.seqs(), [0, 1, 2]);
}

#[test]
fn refused_records_are_tried_again_and_a_table_that_refuses_all_stops_the_run() {
    let archive = hundred();
    let database = Database::sqlite();
    let mut job = job(&archive, &database);
    job.range("01:00", "01:00").run().exits(0);
    job.range("13:00", "14:00");
    let refuse = |condition: &str| {
        database.execute(&format!(
            "DROP TRIGGER IF EXISTS picky; CREATE TRIGGER picky BEFORE INSERT ON otel_logs WHEN {condition} \
             BEGIN SELECT raise(ABORT, 'not today'); END"
        ));
    };
    refuse("true");
    job.run()
        .exits(3)
        .prints("refuses every record")
        .prints("not today")
        .never_says("not delivered: ");
    refuse("new.Body LIKE '%7'");
    job.run()
        .exits(3)
        .prints("the next run tries the rejected records again");
    assert_eq!(database.seqs().len(), 90);
    refuse("false");
    job.run().exits(0).prints("wrote 10 log records");
    assert_eq!(database.seqs(), each_once(0..100));
}

#[test]
fn a_pipeline_that_reads_the_clock_goes_by_its_progress() {
    let archive = hundred();
    let database = Database::sqlite();
    let mut first = job(&archive, &database);
    first.processor("transform", reading_the_clock());
    first.run().exits(0).says("can differ between runs");
    first.run().exits(0).prints("read 0 objects");
    let mut second = job(&archive, &database);
    second
        .processor("transform", reading_the_clock())
        .run()
        .exits(3)
        .prints("now there twice");
}

#[test]
fn rows_that_have_expired_since_are_reported_and_the_rest_compared() {
    let now = jiff::Timestamp::now().as_nanosecond() as u64;
    let mut recent = log_record(1, "recent");
    recent["timeUnixNano"] = now.to_string().into();
    let archive = archive_of([(
        key("13:00", "logs_1.json"),
        log_request([log_record(0, "old"), recent]),
    )]);
    let database = Database::clickhouse();
    let mut job = job(&archive, &database);
    job.receiver(json!({"ending_time": "2100-01-01"}))
        .run()
        .exits(0);
    database.execute("TRUNCATE TABLE otel_logs");
    database.execute("ALTER TABLE otel_logs MODIFY TTL toDateTime(Timestamp) + INTERVAL 30 DAY");
    job.run()
        .exits(0)
        .prints("left out on purpose: 1 log record");
    assert_eq!(database.seqs(), [1]);
}

/// Each of `hosts` logs one line at each of ten whole seconds.
fn heartbeats(hosts: &[&str]) -> TempDir {
    let beat = |second: u64| {
        let mut record = log_record(0, "GET /health");
        record["timeUnixNano"] = (NANOS + second * 1_000_000_000).to_string().into();
        record
    };
    let object = |host: &&str| {
        let host_name = json!({"key": "host.name", "value": {"stringValue": host}});
        let logs = log_request((0..10).map(beat)).replacen(
            r#""attributes":["#,
            &format!(r#""attributes":[{host_name},"#),
            1,
        );
        (key("13:00", &format!("logs_{host}.json")), logs)
    };
    archive_of(hosts.iter().map(object))
}

#[test]
fn hosts_that_log_alike_are_told_apart_and_their_enriched_rows_are_noticed() {
    for database in Database::each() {
        let both = heartbeats(&["a", "b"]);
        let url = database.url();
        let line = newcomer(&both);
        job(&heartbeats(&["a"]), &database).run().exits(0);
        line.rehydrate(&["--into", &url, "--match=Body"])
            .exits(3)
            .prints("cannot tell two different records apart");
        job(&heartbeats(&["b"]), &database).run().exits(0);
        line.rehydrate(&["--into", &url])
            .exits(0)
            .prints("wrote nothing");
        assert_eq!(database.seqs().len(), 20);

        database.delete_seqs(">= 0");
        let enriching =
            json!({"attributes": [{"key": "env", "value": "prod", "action": "insert"}]});
        job(&both, &database)
            .processor("resource", enriching)
            .run()
            .exits(0);
        newcomer(&both)
            .rehydrate(&["--into", &url])
            .exits(3)
            .prints("ResourceAttributes is");
        assert_eq!(database.seqs().len(), 20);
    }
}

/// Three objects, a minute apart, that each hold one record five times.
fn all_equal() -> TempDir {
    let object = |minute| {
        (
            key(&format!("13:0{minute}"), "logs_1.json"),
            log_request(vec![log_record(7, "retry failed"); 5]),
        )
    };
    archive_of([0, 1, 2].map(object))
}

#[test]
fn without_its_progress_a_job_does_not_delete_the_equals_of_what_it_has_deleted() {
    for (from, to) in [("13:00", "14:00"), ("13:01", "13:01")] {
        let archive = all_equal();
        let database = Database::sqlite();
        let deleting = json!({"delete_on_read": true});
        job(&archive, &database)
            .receiver(deleting.clone())
            .range("13:00", "13:00")
            .run()
            .exits(0);
        let mut later = job(&archive, &database);
        later.receiver(deleting).range(from, to);
        for _ in 0..2 {
            later.run().exits(3);
            assert_eq!(files_below(archive.path()).len(), 2);
        }
    }
}

#[test]
fn a_run_by_upload_time_that_finds_only_the_equals_of_its_records_is_in_doubt() {
    let archive = all_equal();
    let database = Database::sqlite();
    job(&archive, &database)
        .range("13:00", "13:00")
        .run()
        .exits(0);
    job(&archive, &database)
        .range("13:01", "13:01")
        .run()
        .exits(3);
    let mut job = job(&archive, &database);
    job.receiver(json!({"delete_on_read": true, "match": ["Body"]}))
        .run()
        .exits(1)
        .says("only copy");
}

#[test]
fn widening_a_column_does_not_double_the_rows_that_it_had_cut() {
    let archive = hundred();
    let database = Database::mysql();
    database.execute("CREATE TABLE own (at DATETIME, line TEXT)");
    let mut job = job(&archive, &database);
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}))
        .tune_exporter(json!({"table": "own", "columns": {"at": "log.time", "line": "log.body"}}));
    job.run().exits(3).prints("first delete the rows");
    // A table is known by the second in which it was made or rebuilt.
    database.execute("DO SLEEP(1); ALTER TABLE own MODIFY at DATETIME(6)");
    job.run().exits(3).prints("Delete those rows");
    assert_eq!(database.numbers("SELECT count(*) FROM own"), [100]);
}
