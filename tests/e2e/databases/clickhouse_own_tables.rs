//! Telemetry replayed into ClickHouse tables that the user made, by `table` and `columns`.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{
    NANOS, files_below, key, log_record, log_request, logs, write_file,
};
use crate::support::job::Job;
use crate::support::tap::{Mishap, Tap};

const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 100";
const SEQ: &str = r#"log.attributes["seq"]"#;

/// An archive of one object of logs, and a job that replays it with `delete_on_read`.
struct Replay {
    archive: TempDir,
    database: Database,
    tap: Tap,
    job: Job,
}

impl Replay {
    fn of(object: String, table: &str, columns: Value) -> Self {
        let archive = TempDir::new().unwrap();
        let database = Database::new();
        write_file(&archive.path().join(key("13:00", "logs_1.json")), object);
        let (tap, exporter) = database.behind_tap();
        let mut job = Job::replay(archive.path());
        job.exporter("clickhouse", exporter)
            .tune_exporter(
                json!({"table": table, "columns": columns, "retry_on_failure": {"enabled": false}}),
            )
            .receiver(json!({"delete_on_read": true}))
            .config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
        Self {
            archive,
            database,
            tap,
            job,
        }
    }

    fn create(&self, table: &str, columns: &str, rest: &str) {
        self.database.query(&format!(
            "CREATE TABLE {table} ({columns}) ENGINE = MergeTree ORDER BY tuple() {rest}"
        ));
    }

    fn seqs(&self, table: &str) -> String {
        self.database
            .query(&format!("SELECT arraySort(groupArray(seq)) FROM {table}"))
    }

    fn object_is_kept(&self) -> bool {
        !files_below(self.archive.path()).is_empty()
    }
}

fn log_with(seq: u64, attributes: &[(&str, &str)]) -> Value {
    let mut record = log_record(seq, "text");
    let attributes = attributes
        .iter()
        .map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
    record["attributes"]
        .as_array_mut()
        .unwrap()
        .extend(attributes);
    record
}

fn log_at(seq: u64, nanos: u64) -> Value {
    let mut record = log_record(seq, "text");
    record["timeUnixNano"] = nanos.into();
    record
}

#[test]
fn every_type_reads_back_as_it_was_written() {
    let same = |data_type, text| (data_type, text, text);
    let wide = format!("-{}.{}", "9".repeat(66), "1".repeat(10));
    let cases = [
        same("UInt64", "18446744073709551615"),
        same("Int8", "-128"),
        same("Int128", "-170141183460469231731687303715884105728"),
        same("Int256", "-2"),
        same("Float32", "1.5"),
        same("Float64", "34454435.353535"),
        same("Bool", "true"),
        same("Decimal(9, 2)", "-1234567.89"),
        same("Decimal(18, 4)", "0.0001"),
        same("Decimal(38, 0)", "99999999999999999999999999999999999999"),
        same("Decimal(76, 10)", &wide),
        same(
            "LowCardinality(Nullable(String))",
            "'); DROP TABLE t; -- `\\",
        ),
        same("FixedString(3)", "ab"),
        same(r"Enum8('it\'s' = -1, 'b' = 2)", "it's"),
        same("Enum16('a' = 300)", "a"),
        same("UUID", "01020304-0506-0708-090a-0b0c0d0e0f10"),
        same("IPv4", "10.1.2.3"),
        same("IPv6", "2001:db8::1"),
        same("Date", "2149-06-06"),
        same("Date32", "1900-01-01"),
        same("DateTime", "2021-09-29 01:52:16"),
        same("DateTime('Asia/Tokyo')", "2021-09-29 01:52:16"),
        (
            "DateTime64(3, 'Europe/Berlin')",
            "1969-07-20T20:17:40.123Z",
            "1969-07-20 21:17:40.123",
        ),
        same("JSON", r#"{"a":{"b":"c"}}"#),
    ];
    let names = Vec::from_iter((0..cases.len()).map(|index| format!("c{index}")));
    let named = || names.iter().map(String::as_str).zip(cases);
    let mut columns: Value = names
        .iter()
        .map(|name| (name, format!("log.attributes[\"{name}\"]")))
        .collect();
    for (name, formula) in [
        ("at", "log.time"),
        ("absent", r#"log.attributes["absent"]"#),
        ("list", "[1, 2]"),
        ("resource", "resource.attributes"),
    ] {
        columns[name] = formula.into();
    }
    let record = log_with(
        7,
        &Vec::from_iter(named().map(|(name, (_, text, _))| (name, text))),
    );
    let replay = Replay::of(log_request([record]), "t", columns);
    let declared =
        String::from_iter(named().map(|(name, (data_type, ..))| format!("{name} {data_type}, ")));
    let others = "at DateTime64(9), absent Nullable(UInt8), list Array(Nullable(Int16)), \
                  resource Map(LowCardinality(String), String), unwritten UInt8 DEFAULT 5";
    replay.create("t", &format!("{declared}{others}"), WINDOW);

    replay.job.run().exits(0);
    let texts = Vec::from_iter(names.iter().map(|name| format!("toString({name})"))).join(", ");
    let row = replay
        .database
        .rows(&format!("SELECT [{texts}] AS texts FROM t"));
    assert_eq!(
        row,
        json!([{"texts": cases.map(|(.., expected)| expected)}])
    );
    assert_eq!(
        replay
            .database
            .query("SELECT toUnixTimestamp64Nano(at), absent, list, resource, unwritten FROM t"),
        format!("{}\t\\N\t[1,2]\t{{'service.name':'test'}}\t5", NANOS + 7),
    );
    assert_eq!(replay.database.query("SHOW TABLES"), "t");
    assert!(!replay.object_is_kept());
}

#[test]
fn date_text_is_read_in_the_exporters_zone_and_never_the_processs() {
    let record = log_with(0, &[("at", "2025-02-07 12:00:00")]);
    for (timezone, hour) in [(None, "3"), (Some("America/Lima"), "17")] {
        let mut replay = Replay::of(
            log_request([record.clone()]),
            "t",
            json!({"at": r#"log.attributes["at"]"#}),
        );
        replay.create("t", "at DateTime('Asia/Tokyo')", "");
        replay
            .job
            .tune_exporter(json!({"timezone": timezone}))
            .env("TZ", "Europe/Berlin")
            .run()
            .exits(0);
        assert_eq!(
            replay.database.query("SELECT toHour(at, 'UTC') FROM t"),
            hour
        );
    }
}

#[test]
fn attributes_choose_the_table_and_stay_text() {
    let hostile = r"a.b`; DROP TABLE t_test_plain; --' \ ?";
    let records = [(0, "plain"), (1, hostile), (2, "plain")]
        .map(|(seq, team)| log_with(seq, &[("team", team)]));
    let replay = Replay::of(
        log_request(records),
        "t_%{service.name}_%{team}",
        json!({"seq": SEQ, "a`'; b": "1"}),
    );
    let quoted = r"`t_test_a.b\`; DROP TABLE t_test_plain; --' \\ ?`";
    let columns = r"seq UInt8, `a\`'; b` UInt8";
    replay.create("t_test_plain", columns, WINDOW);
    // A table that is missing blames no record, and holds up no other table.
    replay.job.run().exits(3).says("does not exist");
    assert_eq!(replay.seqs("t_test_plain"), "[0,2]");

    replay.create(quoted, columns, WINDOW);
    replay.job.run().exits(3).prints("not verified");
    assert_eq!(
        [replay.seqs("t_test_plain"), replay.seqs(quoted)],
        ["[0,2]", "[1]"]
    );
}

#[test]
fn rows_that_do_not_fit_or_break_a_constraint_are_set_aside_alone() {
    let replay = Replay::of(logs([1, 2, 300, 4, 5]), "t", json!({"seq": SEQ}));
    replay.create("t", "seq Int8, CONSTRAINT not_four CHECK seq != 4", WINDOW);
    replay
        .job
        .run()
        .exits(3)
        .says("300 does not fit the column seq")
        .prints("rejected: 2 log records");
    assert_eq!(replay.seqs("t"), "[1,2,5]");
    assert!(replay.object_is_kept());
}

#[test]
fn rows_for_more_partitions_than_one_insert_may_touch_all_arrive() {
    let replay = Replay::of(logs(0..120), "t", json!({"seq": SEQ}));
    replay.create("t", "seq UInt8", &format!("PARTITION BY seq {WINDOW}"));
    replay.job.run().exits(0);
    assert_eq!(
        replay
            .database
            .query("SELECT count(), uniqExact(seq) FROM t"),
        "120\t120"
    );
}

#[test]
fn a_resumed_replay_stores_once_or_says_that_it_could_not() {
    for (settings, stored) in [(WINDOW, "[0,1,2]"), ("", "[0,0,1,1,2,2]")] {
        let replay = Replay::of(logs(0..3), "t", json!({"seq": SEQ}));
        replay.create(
            "t",
            "seq UInt8",
            &format!("PARTITION BY seq % 2 {settings}"),
        );
        replay
            .tap
            .set(|request| request.is_insert().then_some(Mishap::LoseAnswer));
        replay.job.run().exits(3);
        assert_eq!(replay.seqs("t"), "[0,1,2]");
        replay.tap.heal();
        let output = replay.job.run();
        output.exits(3).prints("not verified");
        assert_eq!(replay.seqs("t"), stored);
        for warning in ["may be stored twice", "has no deduplication window"] {
            assert_eq!(output.contains(warning), settings.is_empty(), "{output}");
        }
        assert!(replay.object_is_kept());
    }
}

#[test]
fn a_column_retyped_after_its_schema_was_read_is_followed() {
    let replay = Replay::of(logs(0..2), "t", json!({"seq": SEQ}));
    replay.create("t", "seq UInt8", WINDOW);
    let (arrived, arrival) = std::sync::mpsc::channel();
    let (go_on, altered) = std::sync::mpsc::channel::<()>();
    replay.tap.set(move |request| {
        let _ = request
            .is_insert()
            .then(|| (arrived.send(()), altered.recv()));
        None
    });
    let mut running = replay.job.start();
    running.wait_until("an insert", |_| arrival.try_recv().is_ok());
    replay
        .database
        .query("ALTER TABLE t MODIFY COLUMN seq String");
    drop(go_on);
    running.wait().exits(0);
    assert_eq!(replay.seqs("t"), "['0','1']");
}

#[test]
fn a_ttl_loses_no_replayed_row_silently() {
    let now = jiff::Timestamp::now().as_nanosecond().try_into().unwrap();
    let object = log_request([log_at(0, NANOS), log_at(1, now)]);
    let mut replay = Replay::of(
        object,
        "t",
        json!({"seq": SEQ, "at": r#"TruncateTime(log.time, Duration("1s"))"#}),
    );
    replay.create(
        "t",
        "seq UInt8, at DateTime",
        &format!("TTL at + INTERVAL 7 DAY {WINDOW}"),
    );
    replay.job.run().exits(3).says("allow_delete_with_ttl");
    replay
        .job
        .tune_exporter(json!({"allow_delete_with_ttl": true}))
        .run()
        .exits(3)
        .says("past the TTL");
    assert_eq!(replay.seqs("t"), "[]");
    replay
        .job
        .tune_exporter(json!({"on_expired": "skip"}))
        .run()
        .exits(0);
    assert_eq!(replay.seqs("t"), "[1]");
    assert!(replay.object_is_kept());
}

#[test]
fn a_ttl_on_a_column_that_is_not_written_keeps_the_source() {
    let mut replay = Replay::of(logs(0..1), "t", json!({"seq": SEQ}));
    replay.create(
        "t",
        "seq UInt8, at DateTime DEFAULT now()",
        "TTL at + INTERVAL 7 DAY",
    );
    replay
        .job
        .tune_exporter(json!({"allow_delete_with_ttl": true}));
    replay
        .job
        .run()
        .exits(0)
        .says("cannot work out which rows the TTL");
    assert_eq!(replay.seqs("t"), "[0]");
    assert!(replay.object_is_kept());
}

#[test]
fn a_table_that_cannot_take_the_columns_stops_the_start() {
    let replay = Replay::of(logs(0..1), "t", json!({"seq": SEQ}));
    replay.job.run().exits(1).says("does not exist");
    for (columns, reason) in [
        ("other UInt8", "has no column `seq`"),
        (
            "other UInt8, seq UInt8 MATERIALIZED 1",
            "MATERIALIZED or an ALIAS",
        ),
        ("seq Array(Tuple(UInt8))", "Tuple(UInt8) is not supported"),
    ] {
        replay.create("t", columns, "");
        replay.job.run().exits(1).says(reason);
        replay.database.query("DROP TABLE t");
    }
}
