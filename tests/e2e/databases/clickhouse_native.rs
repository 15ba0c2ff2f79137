//! Native blocks, and the native protocol: in front of the current engine, and on Debian's real
//! `clickhouse-server`.

use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::dbatcher::{self, Batcher, SYNC};
use crate::support::fixtures::{each_once, log_objects, make_archive};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::server::Server;
use crate::support::{eventually, free_address, project_path};

fn replay(s3: &MockS3, exporter: Value) -> Job {
    let mut job = Job::replay(s3);
    job.exporter("clickhouse", exporter);
    job
}

#[test]
fn rows_arrive_in_the_order_of_the_tables_key() {
    let archive = make_archive(&["--objects", "2", "--records", "400"]);
    let database = Database::new();
    let mut job = Job::replay(archive.path());
    job.exporter("clickhouse", database.exporter())
        .range("20:00", "20:01")
        .run()
        .exits(0);
    // A view is shown each block as it came.
    database.query("CREATE TABLE blocks (is_sorted Bool) ORDER BY ()");
    database.query(
        "CREATE MATERIALIZED VIEW seen TO blocks AS SELECT keys = arraySort(keys) AS is_sorted FROM \
         (SELECT groupArray((toStartOfFiveMinutes(Timestamp), ServiceName, Timestamp)) AS keys FROM otel_logs)",
    );
    job.range("13:00", "13:05").run().exits(0);
    assert_eq!(
        database.query("SELECT DISTINCT is_sorted FROM blocks"),
        "true"
    );
    assert_eq!(database.seqs(), each_once(0..800));
}

#[test]
fn dictionaries_of_any_size_keep_nulls_apart_from_empty_text() {
    let database = Database::new();
    database.query(
        "CREATE TABLE t (n UInt32, word LowCardinality(Nullable(String)), \
         words Array(LowCardinality(String))) ORDER BY (word, n) SETTINGS allow_nullable_key = 1",
    );
    let batcher = Batcher::start(&mut dbatcher::job(
        json!({"clickhouse": database.exporter()}),
    ));
    for count in [3, 300, 40_000] {
        let row = |n: u32| match n {
            0 => json!([n, null, []]),
            1 => json!([n, "", [""]]),
            _ => json!([n, n.to_string(), [n.to_string(), format!("-{n}")]]),
        };
        batcher.send(
            "t",
            "n,word,words",
            SYNC,
            Value::from_iter((0..count).map(row)),
        );
        let right =
            "countIf(word = toString(n) AND words = [toString(n), concat('-', toString(n))])";
        assert_eq!(
            database.query(&format!(
                "SELECT countIf(word IS NULL), countIf(word = ''), {right} FROM t"
            )),
            format!("1\t1\t{}", count - 2)
        );
        database.query("TRUNCATE TABLE t");
    }
    batcher.stop().exits(0);
}

#[test]
fn a_replay_by_the_native_protocol_creates_stores_and_compares() {
    for compress in ["lz4", "zstd", "none"] {
        let s3 = MockS3::holding(log_objects(3, 10));
        let database = Database::new();
        let (_proxy, mut exporter) = database.by_native_protocol();
        exporter["compress"] = compress.into();
        replay(&s3, exporter.clone())
            .run()
            .exits(0)
            .prints("wrote 30 log records");
        database.query("DELETE FROM otel_logs WHERE Body = 'record 7'");
        replay(&s3, exporter)
            .run()
            .exits(0)
            .prints("wrote 1 log record");
        assert_eq!(database.seqs(), each_once(0..30));
    }
}

#[test]
fn the_native_protocol_goes_on_after_an_outage_and_a_changed_table() {
    let database = Database::new();
    database.query("CREATE TABLE t (n UInt16, CONSTRAINT odd CHECK n % 2 = 1) ORDER BY n");
    let (proxy, exporter) = database.by_native_protocol();
    let batcher = Batcher::start(&mut dbatcher::job(json!({"clickhouse": exporter})));
    batcher.send("t", "n", SYNC, "[[1]]");
    proxy.go_down();
    proxy.recover();
    batcher.send("t", "n", SYNC, "[[3]]");
    database
        .query("CREATE OR REPLACE TABLE t (n UInt8, CONSTRAINT odd CHECK n % 2 = 1) ORDER BY n");
    // The server would make 1 of 257.
    let (status, _) = batcher.post_raw("table=t&fields=n&sync=1", "[[5],[257],[6],[7]]");
    assert_eq!(status, 400);
    assert_eq!(
        database.query("SELECT groupArray(n) FROM (SELECT n FROM t ORDER BY n)"),
        "[5,7]"
    );
    batcher.stop().never_says("twice");
}

#[test]
fn a_wrong_password_or_port_is_named_at_the_start() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let database = Database::new();
    let (_proxy, mut exporter) = database.by_native_protocol();
    exporter["password"] = "hunter2".into();
    replay(&s3, exporter)
        .run()
        .exits(1)
        .says("Authentication failed")
        .never_says("hunter2");

    let http = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("tcp://{}", http.local_addr().unwrap());
    let running = replay(&s3, json!({"endpoint": endpoint})).start();
    let (mut connection, _) = http.accept().unwrap();
    std::io::Write::write_all(&mut connection, b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
    running.wait().exits(1).says("this port speaks HTTP");
}

#[test]
fn dbatchers_types_reach_a_real_server_of_version_18() {
    let [native, http] = [free_address(), free_address()];
    let script = project_path("scripts/clickhouse-18-server");
    let ports = [native, http].map(|address| address.port().to_string());
    let _server = Server::start(script.to_str().unwrap(), &[&ports[0], &ports[1]], &[]);
    assert!(eventually(
        || TcpStream::connect(native).is_ok() && TcpStream::connect(http).is_ok()
    ));
    let query = |sql: &str| {
        let url = format!("http://{http}/?user=default&password=secret");
        let mut answer = crate::support::http::client().post(url).send(sql).unwrap();
        answer.body_mut().read_to_string().unwrap()
    };
    let columns = [
        ("UInt8", "4", "4"),
        ("Int64", "-4611686018427387904", "-4611686018427387904"),
        ("Float32", "1.5", "1.5"),
        ("String", "\"ü\"", "ü"),
        ("FixedString(2)", "\"ab\"", "ab"),
        ("Date", "\"2024-03-01\"", "2024-03-01"),
        ("DateTime", "1709298000", "2024-03-01 13:00:00"),
        (
            "DateTime('Asia/Tokyo')",
            "1709298000",
            "2024-03-01 22:00:00",
        ),
        ("Enum8('a' = 1, 'b' = 2)", "\"b\"", "b"),
        ("Nullable(Int32)", "null", "\\N"),
        ("Array(String)", "[\"x\",\"y\"]", "['x','y']"),
    ];
    let names = Vec::from_iter((0..columns.len()).map(|number| format!("c{number}")));
    let definitions = names
        .iter()
        .zip(columns)
        .map(|(name, column)| format!("{name} {}", column.0));
    let definitions = Vec::from_iter(definitions).join(", ");
    assert_eq!(
        query(&format!(
            "CREATE TABLE t ({definitions}) ENGINE = MergeTree ORDER BY c0"
        )),
        ""
    );

    let endpoint = format!("tcp://{native}?username=default&password=secret");
    let batcher = Batcher::start(&mut dbatcher::job(
        json!({"clickhouse": {"endpoint": endpoint}}),
    ));
    let rows = format!("[[{}]]", columns.map(|column| column.1).join(","));
    for _ in 0..2 {
        batcher.send("t", &names.join(","), SYNC, &rows);
    }
    let (status, answer) = batcher.post_raw("table=t&fields=absent&sync=1", "[[1]]");
    assert!(status != 200 && answer.contains("absent"), "{answer}");
    batcher.stop();
    let row = columns.map(|column| column.2).join("\t") + "\n";
    assert_eq!(query("SELECT * FROM t"), row.repeat(2));
}
