//! What the `griddb` exporter stores, and where. `griddb_failures` has what it does when refused.

use serde_json::{Value, json};

use crate::support::dbatcher::{self, Batcher, SYNC};
use crate::support::fixtures::{NANOS, each_once, key, log_objects, log_request};
use crate::support::griddb::{BASE, Fault, GridDb};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::project_path;

/// `NANOS`, to the second.
const SECOND: &str = "2024-03-01T13:00:00";

fn any_value(value: &Value) -> Value {
    match value {
        Value::Null => json!({}),
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Value::Number(_) => json!({"doubleValue": value}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": Value::from_iter(items.iter().map(any_value))}})
        }
        Value::String(_) => json!({"stringValue": value}),
        // Already in OTLP's form.
        Value::Object(_) => value.clone(),
    }
}

/// A log record, `nanos` after [`NANOS`]. `fields` is an array of pairs, so that they keep their
/// order.
pub fn record(nanos: u64, fields: Value) -> Value {
    let attribute = |pair: &Value| json!({"key": pair[0], "value": any_value(&pair[1])});
    let attributes = Value::from_iter(fields.as_array().unwrap().iter().map(attribute));
    json!({"timeUnixNano": (NANOS + nanos).to_string(), "attributes": attributes})
}

pub fn holding(records: impl IntoIterator<Item = Value>) -> MockS3 {
    MockS3::holding([(key("13:00", "logs_1.json"), log_request(records))])
}

/// The same for a container that has no column for a record's time or resource, which are therefore
/// taken away.
pub fn replay_fields(s3: &MockS3, db: &GridDb, patch: Value) -> Job {
    let statements = [
        "set(log.time_unix_nano, 0)",
        "set(log.observed_time_unix_nano, 0)",
        "keep_keys(resource.attributes, [])",
    ];
    let mut job = replay(s3, db, patch);
    job.config(json!({
    "processors": {"transform": {"log_statements": statements}},
            "service": {"pipelines": {"logs": {"processors": ["transform"]}}},
    }));
    job
}

/// A replay of logs into the container `c`.
pub fn replay(s3: &MockS3, db: &GridDb, patch: Value) -> Job {
    let mut job = Job::replay(s3);
    let retry = json!({"retry_on_failure": {"initial_interval": "5ms", "max_interval": "20ms"}});
    job.exporter("griddb", db.exporter("c"))
        .tune_exporter(retry)
        .tune_exporter(patch);
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
    job
}

/// The first column of a container, sorted.
pub fn seqs(db: &GridDb, container: &str) -> Vec<u64> {
    let mut seqs = Vec::from_iter(
        db.rows(container)
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[0].as_u64().unwrap()),
    );
    seqs.sort_unstable();
    seqs
}

/// The values in one column, in any order.
fn column(db: &GridDb, container: &str, name: &str) -> Vec<Value> {
    let (_, info) = db.ask("GET", &format!("/containers/{container}/info"), "");
    let at = info["columns"]
        .as_array()
        .unwrap()
        .iter()
        .position(|column| column["name"] == name)
        .unwrap();
    db.rows(container)
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[at].clone())
        .collect()
}

#[test]
fn every_column_type_is_filled_and_what_a_record_lacks_is_null() {
    let cases = [
        ("BOOL", json!(1), json!(true)),
        ("STRING", json!(true), json!("true")),
        (
            "STRING",
            json!("\"],[\\ \n \u{1f30a}"),
            json!("\"],[\\ \n \u{1f30a}"),
        ),
        ("BYTE", json!(-128), json!(-128)),
        ("SHORT", json!("12"), json!(12)),
        ("INTEGER", json!(10.0), json!(10)),
        ("LONG", json!(i64::MAX), json!(i64::MAX)),
        ("FLOAT", json!(0.1), json!(0.1)),
        ("DOUBLE", json!("9.813"), json!(9.813)),
        ("DOUBLE", json!(0.0), json!(0.0)),
        ("DOUBLE", json!(1e300), json!(1e300)),
        (
            "TIMESTAMP",
            json!("2018-09-20T12:08:21.5+09:00"),
            json!("2018-09-20T03:08:21.500Z"),
        ),
        ("GEOMETRY", json!("POINT(1 2)"), json!("POINT(1 2)")),
        ("BLOB", json!("hello world"), json!("aGVsbG8gd29ybGQ=")),
        ("BLOB", json!({"bytesValue": "AP8="}), json!("AP8=")),
        ("BOOL_ARRAY", json!([true, 0]), json!([true, false])),
        ("STRING_ARRAY", json!(["a", 1]), json!(["a", "1"])),
        ("BYTE_ARRAY", json!([1, -1]), json!([1, -1])),
        ("SHORT_ARRAY", json!([300]), json!([300])),
        ("INTEGER_ARRAY", json!([]), json!([])),
        ("LONG_ARRAY", json!([i64::MIN]), json!([i64::MIN])),
        ("FLOAT_ARRAY", json!([0.1]), json!([0.1])),
        ("DOUBLE_ARRAY", json!([0.0, 1.5]), json!([0.0, 1.5])),
        (
            "TIMESTAMP_ARRAY",
            json!(["2018-09-20T12:08:21.112Z"]),
            json!(["2018-09-20T12:08:21.112Z"]),
        ),
    ];
    let mut columns = "seq LONG".to_owned();
    let mut fields = vec![json!(["seq", 0])];
    let mut full = vec![json!(0)];
    let mut bare = vec![json!(1)];
    for (at, (column_type, given, stored)) in cases.into_iter().enumerate() {
        columns += &format!(", c{at} {column_type}");
        fields.push(json!([format!("c{at}"), given]));
        full.push(stored);
        bare.push(Value::Null);
    }
    let db = GridDb::new();
    db.collection("c", &columns);
    let s3 = holding([record(0, fields.into()), record(1, json!([["seq", 1]]))]);
    replay_fields(&s3, &db, json!({})).run().exits(0);
    assert_eq!(db.rows("c"), json!([full, bare]));
}

#[test]
fn a_time_has_the_digits_of_its_column() {
    let db = GridDb::new();
    db.time_series(
        "c",
        "ms TIMESTAMP, us TIMESTAMP MICROSECOND, ns TIMESTAMP NANOSECOND",
    );
    let s3 = holding([record(0, json!([])), record(112_345_678, json!([]))]);
    let columns = json!({"ms": "log.time", "us": "log.time", "ns": "log.time"});
    replay(&s3, &db, json!({"columns": columns})).run().exits(0);
    let rows = [
        ["000", "000000", "000000000"],
        ["112", "112345", "112345678"],
    ];
    let rows = json!(rows.map(|row| row.map(|fraction| format!("{SECOND}.{fraction}Z"))));
    assert_eq!(db.puts(), [("c".to_owned(), rows.clone())]);
    assert_eq!(db.rows("c"), rows);
}

#[test]
fn a_record_is_not_delivered_while_a_field_of_it_has_no_column() {
    let db = GridDb::new();
    let s3 = holding([record(0, json!([["seq", 0], ["extra", 1]]))]);
    let mut job = replay_fields(&s3, db.collection("c", "seq LONG"), json!({}));
    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(3)
        .prints("holds its field \"extra\"");
    assert_eq!((seqs(&db, "c"), s3.keys().len()), (vec![0], 1));

    let mut job = replay(
        &s3,
        &db,
        json!({"columns": {"seq": r#"log.attributes["seq"]"#}}),
    );
    job.receiver(json!({"delete_on_read": true})).run().exits(0);
    assert!(s3.keys().is_empty());
}

#[test]
fn fields_are_matched_by_name_unless_position_is_asked_for() {
    let s3 = holding([
        record(0, json!([["a", 1], ["B", 2]])),
        record(1, json!([["b", 4], ["a", 3]])),
    ]);
    for (order, rows) in [
        ("name", json!([[1, 2], [3, 4]])),
        ("position", json!([[1, 2], [4, 3]])),
    ] {
        let db = GridDb::new();
        replay_fields(
            &s3,
            db.collection("c", "a LONG, b LONG"),
            json!({"field_order": order}),
        )
        .run()
        .exits(0);
        assert_eq!(db.rows("c"), rows, "{order}");
    }
}

#[test]
fn columns_take_expressions_and_must_exist() {
    let db = GridDb::new();
    let s3 = MockS3::holding(log_objects(1, 2));
    db.collection("c", "n LONG, text STRING, service STRING, spare STRING");
    let service = "resource.attributes[\"service.name\"]";
    let columns =
        json!({"N": "log.attributes[\"seq\"] + 10", "text": "log.body", "service": service});
    replay(&s3, &db, json!({"columns": columns})).run().exits(0);
    replay(&s3, &db, json!({"columns": {"typo": "log.body"}}))
        .run()
        .exits(1)
        .says("no column typo");
    assert_eq!(
        db.rows("c"),
        json!([
            [10, "record 0", "test", null],
            [11, "record 1", "test", null]
        ])
    );
}

#[test]
fn the_sample_archive_fills_a_new_container_for_each_signal_once() {
    let db = GridDb::new();
    let mut job = Job::replay(project_path("testdata/archive").as_path());
    job.config(json!({"exporters": {"sqlite": null}}))
        .receiver(json!({"storage": null}));
    for signal in ["logs", "metrics", "traces"] {
        let id = format!("griddb/{signal}");
        let pipelines = json!({signal: {"exporters": [id]}});
        job.config(
            json!({"exporters": {id: db.exporter(signal)}, "service": {"pipelines": pipelines}}),
        );
    }
    let mut lost = Some(Fault::LoseAnswer);
    db.inject(move |call| lost.take_if(|_| call.puts_into() == Some("metrics")));
    job.tune_exporter(
        json!({"create_container": true, "retry_on_failure": {"initial_interval": "5ms"}}),
    );
    job.run()
        .exits(0)
        .never_says("overwr")
        .never_says("left out")
        .never_says("twice");

    let times = ["logs", "metrics", "traces"].map(|signal| column(&db, signal, "time"));
    assert_eq!(times.each_ref().map(Vec::len), [8, 6, 5]);
    assert!(
        times
            .iter()
            .flatten()
            .all(|time| time.as_str().unwrap().starts_with("2024-03-01T13:0"))
    );
    assert!(column(&db, "logs", "body").iter().all(Value::is_string));
    assert!(
        column(&db, "traces", "span_id")
            .iter()
            .all(|id| id.as_str().unwrap().len() == 16)
    );
    let kinds = column(&db, "metrics", "metric_type");
    for kind in [
        "gauge",
        "sum",
        "histogram",
        "exponential_histogram",
        "summary",
    ] {
        assert!(kinds.contains(&json!(kind)), "{kind} in {kinds:?}");
    }
}

#[test]
fn a_replay_overwrites_no_row_of_a_time_series_and_the_default_layout_keeps_all() {
    let db = GridDb::new();
    let s3 = holding([0, 0, 1].map(|seq| record(0, json!([["seq", seq]]))));
    let columns = json!({"columns": {"time": "log.time", "seq": r#"log.attributes["seq"]"#}});
    replay(
        &s3,
        db.time_series("c", "time TIMESTAMP, seq LONG"),
        columns,
    )
    .run()
    .exits(3)
    .says("its key is taken by a different row")
    .prints("rejected: 1 log record");
    assert_eq!(db.rows("c"), json!([[format!("{SECOND}.000Z"), 0]]));

    replay(
        &s3,
        &db,
        json!({"container": "made", "create_container": true}),
    )
    .run()
    .exits(0)
    .never_says("overwr");
    assert_eq!(column(&db, "made", "time").len(), 3);
}

#[test]
fn rows_from_dbatcher_go_to_the_container_that_they_name() {
    let db = GridDb::new();
    db.keyed_collection("app.events", "id LONG, at TIMESTAMP, note STRING");
    let mut job = dbatcher::job(json!({"griddb": db.exporter("unused")}));
    let batcher = Batcher::start(&mut job);
    batcher.send(
        "app.events",
        "at,id",
        SYNC,
        json!([["2024-03-01 13:00:00", 1]]),
    );
    let (status, answer) = batcher.post(
        "app.events",
        "id,note",
        SYNC,
        json!([[2, "b"], [null, "no key"]]),
    );
    batcher.stop();
    assert_eq!(
        db.rows("app.events"),
        json!([[1, format!("{SECOND}.000Z"), null], [2, null, "b"]])
    );
    assert!(
        status == 400 && answer.contains("column id"),
        "{status}: {answer}"
    );
}

#[test]
fn a_generated_name_reaches_no_other_path() {
    let db = GridDb::new();
    db.collection("victim", "seq LONG")
        .collection("ok-1.a=b", "seq LONG");
    let hostile = [
        "victim/rows?",
        "x/../victim",
        "victim#",
        "%76ictim",
        "victim;x",
        "..",
        "",
        "a b\r\n",
        "é",
    ];
    let names = hostile.into_iter().chain(["ok-1.a=b"]);
    let s3 = holding(
        names
            .zip(0..)
            .map(|(name, seq)| record(seq, json!([["seq", seq], ["to", name]]))),
    );
    replay(
        &s3,
        &db,
        json!({"container": "%{to}", "create_container": true}),
    )
    .run()
    .exits(3);
    assert_eq!(
        (seqs(&db, "victim"), seqs(&db, "ok-1.a=b")),
        (vec![], vec![9])
    );
    for call in db.calls() {
        let path = call.target.strip_prefix(BASE).unwrap();
        assert!(
            path == "/checkConnection" || path.starts_with("/containers/ok-1.a=b/"),
            "{path}"
        );
    }
}

#[test]
fn two_exporters_with_generated_names_keep_to_their_own_containers() {
    let db = GridDb::new();
    for name in ["a_0", "a_1", "b_0", "b_1"] {
        db.collection(name, "seq LONG, parity LONG");
    }
    let object = |minute: u64| {
        let records = (minute * 10..minute * 10 + 10)
            .map(|seq| record(seq, json!([["seq", seq], ["parity", seq % 2]])));
        (
            key(&format!("13:{minute:02}"), "logs_1.json"),
            log_request(records),
        )
    };
    let s3 = MockS3::holding((0..20).map(object));
    let mut job = replay_fields(&s3, &db, json!({"container": "a_%{parity}"}));
    job.config(json!({
        "exporters": {"griddb/b": db.exporter("b_%{parity}")},
        "service": {"pipelines": {"logs": {"exporters": ["griddb", "griddb/b"]}}},
    }));
    job.run().exits(0);
    for (name, first) in [("a_0", 0), ("a_1", 1), ("b_0", 0), ("b_1", 1)] {
        assert_eq!(
            seqs(&db, name),
            Vec::from_iter((first..200).step_by(2)),
            "{name}"
        );
    }
}

#[test]
fn more_than_one_request_may_hold_is_sent_in_several() {
    let db = GridDb::new();
    db.collection("c", "seq LONG, text STRING");
    let text = "x".repeat(30_000);
    let s3 = holding((0..750).map(|seq| record(seq, json!([["seq", seq], ["text", text]]))));
    replay_fields(&s3, &db, json!({})).run().exits(0);
    let sent = db
        .puts()
        .into_iter()
        .flat_map(|(_, rows)| rows.as_array().unwrap().clone());
    let mut sent = Vec::from_iter(sent.map(|row| row[0].as_u64().unwrap()));
    sent.sort_unstable();
    assert_eq!((sent, db.failures()), (each_once(0..750), 0));
}

#[test]
fn a_single_url_with_tls_is_used_only_if_its_certificate_is_trusted() {
    let db = GridDb::new();
    let s3 = MockS3::holding(log_objects(1, 3));
    let (address, certificate) = db.collection("c", "seq LONG, body STRING").behind_tls();
    let url = format!("https://{address}{BASE}/");
    let mut job = replay_fields(
        &s3,
        &db,
        json!({"url": url, "host": null, "cluster": null, "database": null}),
    );
    job.write("other.pem", db.behind_tls().1);
    job.write("ca.pem", certificate);

    job.tune_exporter(json!({"tls": {"ca_file": "other.pem"}}))
        .run()
        .exits(1)
        .says("certificate");
    assert!(db.calls().is_empty());
    job.tune_exporter(json!({"tls": {"ca_file": "ca.pem"}}))
        .run()
        .exits(0);
    assert_eq!(seqs(&db, "c"), [0, 1, 2]);
}
