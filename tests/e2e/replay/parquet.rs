//! Parquet as a target and as a source.

use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::duckdb;
use crate::support::fixtures::{DAY, files_below, make_archive};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::one_line::target_url;
use crate::support::process::Output;

fn demo() -> Job {
    let job = Job::empty();
    job.run_with(&["demo", "shop"]).exits(0);
    job
}

#[track_caller]
fn run(job: &Job, line: &str) -> Output {
    job.run_with(&Vec::from_iter(line.split(' ')))
}

#[track_caller]
fn found(job: &Job, arguments: &str) -> Vec<String> {
    let output = run(job, &format!("search {arguments}"));
    let mut lines = Vec::from_iter(output.exits(0).stdout.lines().map(str::to_owned));
    lines.sort();
    lines
}

#[test]
fn duckdb_and_clickhouse_read_what_sqlite_holds_and_a_search_finds_the_same() {
    let job = demo();
    let output = run(&job, "rehydrate shop --into parquet:tables");
    output.exits(0).says("Try: duckdb -c");
    run(&job, "rehydrate shop --into sqlite:freshet.db").exits(0);

    let expected = job.column::<String>(
        "SELECT ServiceName || '|' || substr(Timestamp, 1, 26) || '|' || TraceId || '|' || Body FROM otel_logs \
         WHERE SeverityNumber >= 17 ORDER BY 1",
    );
    let sql = "SELECT service_name || '|' || strftime(time_unix_nano, '%Y-%m-%d %H:%M:%S.%f') || '|' || \
        coalesce(trace_id, '') || '|' || body FROM 'tables/otlp_logs/**/*.parquet' WHERE severity_number >= 17 ORDER BY 1";
    let rows = duckdb::rows(&job.path(""), sql);
    assert!(expected.len() > 10);
    assert_eq!(
        rows,
        Value::from_iter(expected.iter().map(|row| json!([row])))
    );

    let total = job.column::<i64>("SELECT sum(Duration) FROM otel_traces")[0];
    let spans = job.path("tables/otlp_traces/**/*.parquet");
    let sum = format!(
        "SELECT sum(duration_time_unix_nano) FROM file('{}')",
        spans.display()
    );
    assert_eq!(Database::new().query(&sum).trim(), total.to_string());

    assert!(found(&job, "tables --otlp") == found(&job, "shop --otlp"));
}

#[test]
fn each_record_is_stored_once_whatever_ran_before_and_a_lost_file_is_made_again() {
    let job = demo();
    let into = "--signal logs --into parquet:tables";
    for earlier in ["--limit 100", "--severity warn", "--state elsewhere"] {
        run(&job, &format!("rehydrate shop {earlier} {into}")).exits(0);
    }
    run(&job, &format!("verify shop {into}")).exits(0);
    let file = files_below(&job.path("tables")).remove(0);
    std::fs::remove_file(job.path("tables").join(file)).unwrap();
    run(&job, &format!("verify shop {into}")).exits(3);
    run(&job, &format!("rehydrate shop --state elsewhere {into}")).exits(0);
    assert!(found(&job, "tables --json") == found(&job, "shop --signal logs --json"));
    run(&job, "rehydrate shop --into parquet:shop/tables")
        .exits(1)
        .says("choose a folder outside it");
}

#[test]
fn a_search_in_a_bucket_fetches_only_the_files_that_its_statistics_allow() {
    let archive = make_archive(&["--objects=3", "--records=1000", "--per-minute=1"]);
    let bucket = Bucket::new();
    let mut job = Job::empty();
    let tap = bucket.tap();
    job.env("AWS_ENDPOINT_URL", &tap.url());
    let source = archive.path().display();
    let tables = format!("s3://{}/tables", bucket.name);
    run(&job, &format!("rehydrate {source} --set receivers.filerehydration.unit_records=1000 --into parquet:{tables}")).exits(0);
    assert_eq!(bucket.keys().len(), 3);

    let record: Value =
        serde_json::from_str(&found(&job, &format!("{source} --attr seq=1500 --json"))[0]).unwrap();
    let trace = record["trace_id"].as_str().unwrap();
    let by_trace = run(&job, &format!("search {tables} --all --trace {trace}"));
    by_trace
        .exits(0)
        .says("1 match in 1 object")
        .says("2 more ruled out");
    let by_time = run(
        &job,
        &format!("search {tables} --from {DAY}T13:02 --to {DAY}T13:02 --count-by signal"),
    );
    by_time.exits(0).says("1000 matches in 1 object");
}

#[test]
fn tables_that_clickhouse_has_exported_replay_as_the_same_rows() {
    let job = demo();
    let database = Database::new();
    let target = target_url("clickhouse", &database.exporter());
    run(&job, &format!("rehydrate shop --into {target}")).exits(0);
    std::fs::create_dir(job.path("export")).unwrap();
    for table in [
        "logs",
        "traces",
        "metrics_gauge",
        "metrics_sum",
        "metrics_histogram",
    ] {
        let path = job.path(&format!("export/{table}.parquet"));
        let columns = "* EXCEPT '^__|TimestampTime'";
        database.query(&format!(
            "INSERT INTO FUNCTION file('{}') SELECT {columns} FROM otel_{table}",
            path.display()
        ));
    }
    let records = found(&job, "shop --json").len();
    assert_eq!(found(&job, "export --json").len(), records);
    run(&job, &format!("verify export --into {target}")).exits(0);
}

#[test]
fn other_flat_layouts_are_read_by_their_names_and_other_tables_are_named() {
    let job = Job::empty();
    let write = |name: &str, columns: &str| {
        duckdb::rows(
            &job.path(""),
            &format!("COPY (SELECT {columns}) TO '{name}'"),
        )
    };
    write(
        "spans.parquet",
        "1709298000000000123::UBIGINT AS timestamp, unhex(repeat('ab', 16)) AS TraceId, repeat('CD', 8) AS span_id, \
         '' AS parent_span_id, 'pay' AS span_name, 'SPAN_KIND_SERVER' AS span_kind, 'web' AS service_name, \
         2000000 AS duration, 'Error' AS status_code, '{\"n\":1.0}' AS span_attributes, ['a', 'b'] AS events_name, \
         [MAP {}, MAP {'k': 'v'}] AS events_attributes, 'blue' AS team",
    );
    let request: Value = serde_json::from_str(&found(&job, "spans.parquet --otlp")[0]).unwrap();
    let group = &request["resourceSpans"][0];
    assert_eq!(
        group["resource"]["attributes"],
        json!([{"key": "service.name", "value": {"stringValue": "web"}}])
    );
    let expected = json!({
        "traceId": "ab".repeat(16), "spanId": "cd".repeat(8), "name": "pay", "kind": 2, "status": {"code": 2},
        "startTimeUnixNano": "1709298000000000123", "endTimeUnixNano": "1709298000002000123",
        "attributes": [{"key": "n", "value": {"doubleValue": 1}}, {"key": "team", "value": {"stringValue": "blue"}}],
        "events": [{"name": "a"}, {"name": "b", "attributes": [{"key": "k", "value": {"stringValue": "v"}}]}],
    });
    assert_eq!(group["scopeSpans"][0]["spans"][0], expected);

    write("orders.parquet", "1 AS id, now() AS timestamp");
    run(&job, "search orders.parquet")
        .exits(3)
        .says("its columns are not those of OpenTelemetry");
}

#[test]
fn a_time_that_was_edited_counts_and_a_damaged_file_is_named() {
    let job = demo();
    run(&job, "rehydrate shop --signal logs --into parquet:tables").exits(0);
    let later = "COPY (SELECT * REPLACE (time_unix_nano + INTERVAL 10 DAY AS time_unix_nano) FROM \
        read_parquet('tables/**/*.parquet', hive_partitioning = false) LIMIT 1) TO 'edited.parquet'";
    duckdb::rows(&job.path(""), later);
    assert!(found(&job, "edited.parquet --json")[0].contains("2024-03-11T"));

    let file = job
        .path("tables")
        .join(files_below(&job.path("tables")).remove(0));
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(file, bytes).unwrap();
    run(&job, "search tables")
        .exits(3)
        .says("does not match its checksum");
    run(&job, "rehydrate shop --signal logs --into parquet:tables")
        .exits(3)
        .says("move that file out of");
}
