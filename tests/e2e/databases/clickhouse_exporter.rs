//! The `clickhouse` exporter: tables of every generation, TTLs, bad rows, unclear inserts and
//! settings.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{
    NANOS, each_once, files_below, key, log_record, log_request, logs, write_file,
};
use crate::support::job::{Job, reading_the_clock};

const MAP: &str = "Map(LowCardinality(String), String)";
const TRACE_ID: &str = "0102030405060708090a0b0c0d0e0f10";

/// An archive of one object, and a job that replays it into a database of its own.
struct Replay {
    archive: TempDir,
    database: Database,
    job: Job,
}

impl Replay {
    fn of(signal: &str, object: impl AsRef<[u8]>) -> Self {
        let archive = TempDir::new().unwrap();
        let database = Database::new();
        write_file(
            &archive
                .path()
                .join(key("13:00", &format!("{signal}_1.json"))),
            object,
        );
        let mut job = Job::replay(archive.path());
        job.exporter("clickhouse", database.exporter());
        job.tune_exporter(
            json!({"retry_on_failure": {"initial_interval": "50ms", "max_interval": "200ms"}}),
        );
        // Each pipeline costs the creation of its tables.
        for other in ["logs", "metrics", "traces"]
            .into_iter()
            .filter(|other| *other != signal)
        {
            job.config(json!({"service": {"pipelines": {other: null}}}));
        }
        Self {
            archive,
            database,
            job,
        }
    }

    /// Has the exporter create its tables, by replaying an hour that holds nothing.
    fn create_tables(&mut self) {
        self.job
            .receiver(json!({"storage": null}))
            .range("01:00", "02:00")
            .run();
        self.job
            .receiver(json!({"storage": "file_storage"}))
            .range("13:00", "14:30");
    }

    fn create(&self, table: &str, columns: &str, rest: &str) {
        self.database.query(&format!(
            "CREATE TABLE {table} ({columns}) ENGINE = MergeTree ORDER BY tuple() {rest}"
        ));
    }

    fn deleting(&mut self) -> &mut Job {
        self.job.receiver(json!({"delete_on_read": true}))
    }

    fn object_is_kept(&self) -> bool {
        !files_below(self.archive.path()).is_empty()
    }
}

fn attribute(key: &str, value: Value) -> Value {
    json!({"key": key, "value": value})
}

fn spans(spans: Value) -> String {
    json!({"resourceSpans": [{"scopeSpans": [{"scope": {"name": "lib"}, "spans": spans}]}]})
        .to_string()
}

fn span(name: &str, start: u64, end: u64) -> Value {
    json!({
        "traceId": TRACE_ID, "spanId": "0102030405060708", "name": name, "kind": 2,
        "startTimeUnixNano": start, "endTimeUnixNano": end,
        "events": [{"timeUnixNano": start, "name": "e", "attributes": [attribute("k", json!({"intValue": 1}))]}],
    })
}

fn now_nanos() -> u64 {
    jiff::Timestamp::now().as_nanosecond().try_into().unwrap()
}

fn timed_log(seq: u64, nanos: u64) -> Value {
    let mut record = log_record(seq, "text");
    record["timeUnixNano"] = nanos.into();
    record
}

fn oldest_log_columns(flags: &str, severity: &str) -> String {
    format!(
        "Timestamp DateTime64(9), TraceId String, SpanId String, TraceFlags {flags}, \
         SeverityText LowCardinality(String), SeverityNumber {severity}, ServiceName LowCardinality(String), \
         Body String, ResourceAttributes {MAP}, LogAttributes {MAP}"
    )
}

#[test]
fn logs_go_into_tables_of_every_generation() {
    let scope = |text: &str| {
        format!(
            "ResourceSchemaUrl {text}, ScopeSchemaUrl {text}, ScopeName String, ScopeVersion {text}, ScopeAttributes {MAP}"
        )
    };
    let old = oldest_log_columns("UInt32", "Int32");
    let narrow = oldest_log_columns("UInt8", "UInt8");
    let narrow = format!("{narrow}, {}", scope("LowCardinality(String)"));
    let second = "TimestampTime DateTime DEFAULT toDateTime(Timestamp)";
    for (columns, extra, expected) in [
        (old.clone(), "TraceFlags", "1"),
        (format!("{old}, {}", scope("String")), "ScopeName", ""),
        (
            format!("{narrow}, TimestampDate Date DEFAULT toDate(Timestamp), {second}"),
            "TimestampDate",
            "2024-03-01",
        ),
        (
            format!("{narrow}, {second}"),
            "toUInt32(TimestampTime)",
            "1709298000",
        ),
        (
            format!("{narrow}, {second}, EventName String"),
            "EventName",
            "checkout",
        ),
        (
            format!(
                "EventName String, {narrow}, Size UInt64 MATERIALIZED length(Body), B ALIAS Body"
            ),
            "Size",
            "4",
        ),
    ] {
        let mut record = log_record(7, "text");
        for (name, value) in [
            ("flags", json!(257)),
            ("severityNumber", json!(17)),
            ("eventName", json!("checkout")),
        ] {
            record[name] = value;
        }
        let mut replay = Replay::of("logs", log_request([record]));
        replay.create("otel_logs", &columns, "");
        let output = replay.job.run();
        output.exits(if columns.contains("EventName") { 0 } else { 3 });
        let again = replay.job.receiver(json!({"storage": null})).run();
        again.exits(output.code.unwrap());
        assert_eq!(
            output.contains("EventName, which will not be stored"),
            !columns.contains("EventName")
        );
        let values = "toUnixTimestamp64Nano(Timestamp), TraceFlags, SeverityNumber, ServiceName, Body, LogAttributes";
        assert_eq!(
            replay
                .database
                .query(&format!("SELECT {values}, {extra} FROM otel_logs")),
            format!(
                "{}\t1\t17\ttest\ttext\t{{'seq':'7'}}\t{expected}",
                NANOS + 7
            ),
        );
    }
}

#[test]
fn spans_go_into_the_oldest_table_whose_duration_is_signed() {
    let replay = Replay::of(
        "traces",
        spans(json!([span("backwards", NANOS, NANOS - 5)])),
    );
    let columns = format!(
        "Timestamp DateTime64(9), TraceId String, SpanId String, ParentSpanId String, TraceState String, \
         SpanName LowCardinality(String), SpanKind LowCardinality(String), ServiceName LowCardinality(String), \
         ResourceAttributes {MAP}, SpanAttributes {MAP}, Duration Int64, StatusCode LowCardinality(String), \
         StatusMessage String, Events Nested(Timestamp DateTime64(9), Name LowCardinality(String), Attributes {MAP}), \
         Links Nested(TraceId String, SpanId String, TraceState String, Attributes {MAP})"
    );
    replay.create("otel_traces", &columns, "");
    replay.create(
        "otel_traces_trace_id_ts",
        "TraceId String, Start DateTime64(9), End DateTime64(9)",
        "",
    );
    replay
        .job
        .run()
        .exits(3)
        .prints("has no column ScopeName")
        .prints("wrote nothing whole");
    let query = "SELECT SpanKind, Duration, StatusCode, Events.Attributes FROM otel_traces";
    assert_eq!(
        replay.database.query(query),
        "Server\t-5\tUnset\t[{'k':'1'}]"
    );
    assert_eq!(
        replay
            .database
            .query("SELECT TraceId FROM otel_traces_trace_id_ts"),
        TRACE_ID
    );
}

#[test]
fn metrics_go_into_the_oldest_tables_with_nanoseconds() {
    let point = json!({"timeUnixNano": NANOS + 9, "asInt": "7", "exemplars": [{"timeUnixNano": NANOS + 1}]});
    let counted = json!({"timeUnixNano": NANOS + 9, "count": "2", "bucketCounts": ["2"]});
    let metrics = json!([
        {"name": "s", "sum": {"aggregationTemporality": 2, "isMonotonic": true, "dataPoints": [point]}},
        {"name": "h", "histogram": {"aggregationTemporality": 1, "dataPoints": [counted]}},
    ]);
    let replay = Replay::of(
        "metrics",
        json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}).to_string(),
    );
    let common = format!(
        "ResourceAttributes {MAP}, ResourceSchemaUrl String, ScopeName String, ScopeVersion String, \
         ScopeAttributes {MAP}, ScopeDroppedAttrCount UInt32, ScopeSchemaUrl String, MetricName String, \
         MetricDescription String, MetricUnit String, Attributes {MAP}, StartTimeUnix DateTime64(9), \
         TimeUnix DateTime64(9), Flags UInt32, Exemplars Nested(FilteredAttributes {MAP}, TimeUnix DateTime64(9), \
         Value Float64, SpanId String, TraceId String)"
    );
    replay.create(
        "otel_metrics_sum",
        &format!("{common}, Value Float64, AggTemp Int32, IsMonotonic Bool"),
        "",
    );
    let own = "Count UInt64, Sum Float64, BucketCounts Array(UInt64), ExplicitBounds Array(Float64), Min Float64, Max Float64";
    replay.create("otel_metrics_histogram", &format!("{common}, {own}"), "");
    replay
        .job
        .run()
        .exits(3)
        .prints("has no column AggregationTemporality")
        .prints("wrote 1 metric point");
    let sum = "toUnixTimestamp64Nano(TimeUnix) % 10, Value, AggTemp, IsMonotonic, Exemplars.SpanId";
    assert_eq!(
        replay
            .database
            .query(&format!("SELECT {sum} FROM otel_metrics_sum")),
        "9\t7\t2\ttrue\t['0000000000000000']"
    );
    assert_eq!(
        replay
            .database
            .query("SELECT Count, BucketCounts FROM otel_metrics_histogram"),
        "2\t[2]"
    );
}

#[test]
fn json_tables_keep_the_types_of_attributes() {
    let nested = json!({"kvlistValue": {"values": [attribute("b", json!({"boolValue": true}))]}});
    let mut span = span("s", NANOS, NANOS);
    span["attributes"] = json!([
        attribute("n", json!({"intValue": 7})),
        attribute("a", nested),
        attribute("x", json!({"doubleValue": "NaN"})),
    ]);
    let mut replay = Replay::of("traces", spans(json!([span])));
    replay
        .job
        .tune_exporter(json!({"json": true}))
        .run()
        .exits(0);
    assert_eq!(
        replay.database.rows(
            "SELECT SpanAttributes AS a, SpanAttributesKeys AS k, Events.Attributes AS e FROM otel_traces"
        ),
        json!([{"a": {"a": {"b": true}, "n": 7, "x": "NaN"}, "k": ["a.b", "n", "x"], "e": [{"k": 1}]}]),
    );
}

#[test]
fn values_are_spelled_as_in_go_under_every_compression() {
    let long = "é".repeat(200);
    let record = json!({
        "observedTimeUnixNano": NANOS, "traceId": "0".repeat(32),
        "body": {"arrayValue": {"values": [{"stringValue": long}, {"doubleValue": 1e21}, {}]}},
        "attributes": [attribute("b", json!({"doubleValue": 2.0})), attribute("a", json!({"bytesValue": "/w=="}))],
    });
    for compress in ["lz4", "zstd", "none"] {
        let mut replay = Replay::of("logs", log_request([record.clone()]));
        replay
            .job
            .tune_exporter(json!({"compress": compress}))
            .run()
            .exits(0)
            .prints("SELECT Timestamp");
        assert_eq!(
            replay.database.query(
                "SELECT toUInt32(TimestampTime), TraceId, Body, LogAttributes FROM otel_logs"
            ),
            format!("1709298000\t\t[\"{long}\",1e+21,null]\t{{'a':'/w==','b':'2'}}"),
        );
    }
}

#[test]
fn records_spread_over_more_days_than_one_insert_may_touch_all_arrive() {
    let replay = Replay::of(
        "logs",
        log_request((0..101).map(|day| timed_log(day, NANOS - day * 86_400_000_000_000))),
    );
    replay.create(
        "otel_logs",
        &oldest_log_columns("UInt8", "UInt8"),
        "PARTITION BY toDate(Timestamp)",
    );
    replay.job.run().exits(0);
    assert_eq!(replay.database.seqs(), each_once(0..101));
}

#[test]
fn a_value_that_does_not_fit_costs_only_its_row() {
    let mut records: Vec<_> = (0..4).map(|seq| log_record(seq, "text")).collect();
    records[1]["severityNumber"] = 300.into();
    records[2]["timeUnixNano"] = u64::MAX.into();
    let mut replay = Replay::of("logs", log_request(records));
    replay.create("otel_logs", &oldest_log_columns("UInt8", "Int8"), "");
    replay
        .deleting()
        .run()
        .exits(3)
        .says("does not fit the column Timestamp")
        .prints("only in part, and so not delivered: 1 log record");
    assert_eq!(replay.database.seqs(), [0, 1, 3]);
    assert!(replay.object_is_kept());
}

#[test]
fn rows_that_break_a_constraint_are_isolated_and_the_rest_stored_once() {
    let mut replay = Replay::of("logs", logs(0..3000));
    replay.create_tables();
    replay.database.query(
        "ALTER TABLE otel_logs ADD CONSTRAINT picky CHECK Body NOT IN ('record 5', 'record 2900')",
    );
    let expected = Vec::from_iter((0..3000).filter(|seq| ![5, 2900].contains(seq)));
    replay.job.run().exits(3).says("picky");
    assert_eq!(replay.database.seqs(), expected);
    replay.job.run();
    assert_eq!(replay.database.seqs(), expected);
}

/// Makes inserts of spans fail after the table has taken them, does `meanwhile`, then lets the
/// retry through.
fn replay_with_unclear_insert(meanwhile: &str) -> (Replay, crate::support::process::Output) {
    let mut replay = Replay::of(
        "traces",
        spans(json!([
            span("a", NANOS, NANOS + 1),
            span("b", NANOS, NANOS + 1)
        ])),
    );
    replay.create_tables();
    replay.create("open", "Flag UInt8", "");
    replay.database.query(
        "CREATE MATERIALIZED VIEW failing ENGINE = Null AS SELECT throwIf(SpanName != '' AND \
         (SELECT count() FROM open) = 0, 'closed') AS Failed FROM otel_traces",
    );
    let mut running = replay.deleting().start();
    running.wait_until("a failed insert", |output| output.contains("closed"));
    assert_eq!(
        replay.database.query("SELECT count() FROM otel_traces"),
        "2"
    );
    replay.database.query(meanwhile);
    replay.database.query("INSERT INTO open SELECT 1");
    let output = running.wait();
    (replay, output)
}

#[test]
fn a_retried_insert_is_stored_once_in_the_table_and_its_lookup_and_is_verified() {
    let (replay, output) = replay_with_unclear_insert("SELECT 1");
    output.exits(0).never_says("deduplication window");
    assert_eq!(
        replay
            .database
            .query("SELECT SpanName FROM otel_traces ORDER BY 1"),
        "a\nb"
    );
    assert_eq!(
        replay
            .database
            .query("SELECT TraceId FROM otel_traces_trace_id_ts"),
        TRACE_ID
    );
    assert!(!replay.object_is_kept());
}

#[test]
fn a_row_that_is_missing_behind_a_remembered_token_is_stored() {
    let lose_a_row =
        "ALTER TABLE otel_traces DELETE WHERE SpanName = 'b' SETTINGS mutations_sync = 1";
    let (replay, output) = replay_with_unclear_insert(lose_a_row);
    output
        .says("rows of it cannot be found")
        .never_says("may be stored twice");
    let names = "SELECT arraySort(groupArray(SpanName)) FROM otel_traces";
    assert_eq!(replay.database.query(names), "['a','b']");
    assert!(!replay.object_is_kept());
}

#[test]
fn a_range_past_the_ttl_stops_at_the_start_with_the_ways_out() {
    let mut replay = Replay::of("metrics", "{\"resourceMetrics\":[]}");
    let tables = "SELECT count() FROM system.tables WHERE database = currentDatabase()";
    replay
        .job
        .tune_exporter(json!({"ttl": "72h"}))
        .run()
        .exits(1)
        .says("remove or lengthen ttl");
    assert_eq!(replay.database.query(tables), "0");

    replay
        .job
        .tune_exporter(json!({"on_expired": "skip"}))
        .run()
        .exits(0);
    let with_ttl =
        format!("{tables} AND engine_full LIKE '%TTL toDateTime(TimeUnix) + toIntervalDay(3)%'");
    assert_eq!(replay.database.query(&with_ttl), "5");
    let refused = replay
        .job
        .tune_exporter(json!({"ttl": null, "on_expired": null}))
        .run();
    refused.exits(1).says("on_expired: skip").says("MODIFY TTL");
}

#[test]
fn an_expired_row_stops_the_replay_unless_it_may_be_skipped() {
    let mut replay = Replay::of(
        "logs",
        log_request([timed_log(0, NANOS), timed_log(1, now_nanos())]),
    );
    replay.deleting().receiver(
        json!({"ending_time": jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M").to_string()}),
    );
    replay
        .job
        .tune_exporter(json!({"ttl": "72h", "allow_delete_with_ttl": true}));
    replay
        .job
        .run()
        .exits(3)
        .says("a row from 2024-03-01 13:00:00")
        .says("on_expired: skip");
    assert_eq!(replay.database.query("SELECT count() FROM otel_logs"), "0");

    replay
        .job
        .tune_exporter(json!({"on_expired": "skip"}))
        .run()
        .exits(0);
    assert_eq!(replay.database.seqs(), [1]);
    assert!(replay.object_is_kept());
}

#[test]
fn deleting_into_a_table_with_a_ttl_needs_consent() {
    let mut replay = Replay::of("logs", logs(0..2));
    replay.create(
        "otel_logs",
        &oldest_log_columns("UInt8", "UInt8"),
        "TTL toDateTime(Timestamp) + INTERVAL 70 YEAR",
    );
    replay
        .deleting()
        .run()
        .exits(1)
        .says("allow_delete_with_ttl: true");
    assert!(replay.object_is_kept());

    let output = replay
        .job
        .tune_exporter(json!({"allow_delete_with_ttl": true}))
        .run();
    output.exits(0).says("will expire at 2094-03-01T13:00:00Z");
    assert_eq!(replay.database.seqs(), [0, 1]);
    assert!(!replay.object_is_kept());
}

#[test]
fn each_kind_of_warning_is_one_line_that_names_its_tables() {
    let mut replay = Replay::of("logs", logs(0..1));
    write_file(
        &replay.archive.path().join(key("13:00", "traces_1.json")),
        spans(json!([span("s", NANOS, NANOS)])),
    );
    let traces = json!({"receivers": ["filerehydration"], "exporters": ["clickhouse"]});
    replay
        .job
        .config(json!({"service": {"pipelines": {"traces": traces}}}));
    replay
        .job
        .receiver(json!({"storage": null}))
        .processor("transform", reading_the_clock())
        .config(json!({"service": {"pipelines": {"metrics": null}}}))
        .tune_exporter(json!({"ttl": "500000h"}))
        .run()
        .exits(0);
    let output = replay.job.run();
    for kind in ["will expire at", "already holds rows"] {
        let lines = Vec::from_iter(output.stderr.lines().filter(|line| line.contains(kind)));
        let names_both =
            |line: &str| line.contains("`otel_logs`, ") && line.contains("`otel_traces`");
        assert!(
            matches!(lines[..], [line] if names_both(line)),
            "{kind}: {output}"
        );
    }
}

#[test]
fn a_table_that_cannot_be_used_stops_the_start() {
    let mut replay = Replay::of("logs", logs(0..1));
    replay
        .job
        .tune_exporter(json!({"create_schema": false}))
        .run()
        .exits(1)
        .says("does not exist");
    replay.create("otel_logs", &oldest_log_columns("UUID", "UInt8"), "");
    replay
        .job
        .run()
        .exits(1)
        .says("TraceFlags has the type UUID");
    replay
        .database
        .query("ALTER TABLE otel_logs DROP COLUMN Body");
    replay
        .job
        .run()
        .exits(1)
        .says("lacks the standard columns Body");
}

#[test]
fn columns_that_change_during_the_run_are_followed() {
    let mut replay = Replay::of("logs", logs(0..1));
    replay.create(
        "otel_logs",
        &format!("{}, EventName String", oldest_log_columns("UInt8", "UInt8")),
        "",
    );
    let mut running = replay
        .job
        .receiver(json!({"max_empty_polls": 1000, "poll_interval": "1s"}))
        .start();
    running.wait_until("the first row", |_| replay.database.seqs() == [0]);
    let alter_and_add = |changes: &str, seqs: std::ops::Range<u64>| {
        replay
            .database
            .query(&format!("ALTER TABLE otel_logs {changes}"));
        let object = replay
            .archive
            .path()
            .join(key("13:00", &format!("logs_{}.json", seqs.end)));
        write_file(&replay.job.path("late"), logs(seqs));
        std::fs::rename(replay.job.path("late"), object).unwrap();
    };
    // The body of the tenth record is a byte too long.
    let changes = "MODIFY COLUMN SeverityNumber Int32, MODIFY COLUMN Body FixedString(8), DROP COLUMN EventName, \
                   ADD COLUMN ScopeName String, ADD COLUMN Note String";
    alter_and_add(changes, 1..11);
    running.wait_until("the rows that fit", |_| {
        replay.database.seqs() == each_once(0..10)
    });
    assert_eq!(
        replay.database.query("SELECT max(Body) FROM otel_logs"),
        "record 9"
    );

    alter_and_add("DROP COLUMN Body", 0..2);
    running
        .wait()
        .exits(3)
        .says("does not fit the column Body (FixedString(8))")
        .says("lacks the standard columns Body");
}

#[test]
fn names_full_of_quotes_stay_names() {
    let mut replay = Replay::of("logs", logs(0..1));
    replay
        .job
        .tune_exporter(json!({"logs_table_name": "a`b'; DROP ? \\"}))
        .run()
        .exits(0);
    assert_eq!(
        replay
            .database
            .query(r"SELECT Body FROM `a\`b'; DROP ? \\`"),
        "record 0"
    );
}

#[test]
fn a_wrong_password_stops_the_start_and_is_not_shown() {
    let mut replay = Replay::of("logs", logs(0..1));
    let endpoint = replay.database.exporter()["endpoint"]
        .as_str()
        .unwrap()
        .replace("://", "://default:hunter2@");
    let output = replay
        .job
        .tune_exporter(json!({"endpoint": endpoint, "password": null}))
        .run();
    output
        .exits(1)
        .says("Authentication failed")
        .never_says("hunter2");
}
