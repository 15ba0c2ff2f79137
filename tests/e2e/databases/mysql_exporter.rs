//! The `mysql` exporter.

use serde_json::{Value, json};

use crate::support::dbatcher::{self, Batcher, HELD, SYNC, logged};
use crate::support::fixtures::{
    each_once, key, log_objects, log_record, log_request, logs, write_file,
};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::mysql::Database;
use crate::support::mysql_tap::{Break, MySqlTap};
use crate::support::project_path;

/// The answer comes once the rows are delivered, retries included.
const AT_ONCE: &str = "timeout_ms=1&max_rows=1";

fn replay(s3: &MockS3, settings: Value) -> Job {
    let mut job = Job::replay(s3);
    job.exporter("mysql", settings)
        .tune_exporter(json!({"retry_on_failure": {"initial_interval": "5ms"}}));
    job
}

fn rows_job(settings: Value, patch: Value) -> Job {
    let mut job = dbatcher::job(json!({"mysql": settings}));
    job.tune_exporter(json!({"retry_on_failure": {"initial_interval": "5ms"}}))
        .tune_exporter(patch);
    job
}

fn waiting_for_delivery(settings: Value, patch: Value) -> Batcher {
    Batcher::start(rows_job(settings, patch).receiver(json!({"wait_for_delivery": true})))
}

/// Settings for `table` with the columns `seq` and `body`.
fn own_table(table: &str) -> Value {
    json!({"table": table, "columns": {"SEQ": "log.attributes[\"seq\"]", "body": "log.body"}})
}

fn only_logs(job: &mut Job) -> &mut Job {
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}))
}

/// A tap that spoils the first `COMMIT`, and settings for an exporter behind it.
fn spoiling_a_commit(database: &Database, mishap: Break) -> (MySqlTap, Value) {
    let tap = MySqlTap::to(database.address());
    let mut mishap = Some(mishap);
    tap.set(move |statement| mishap.take_if(|_| statement == b"COMMIT"));
    let settings = database.exporter_through(tap.address);
    (tap, settings)
}

/// Makes a user who may only insert into `t`, and returns the settings to log in.
fn inserting_user(database: &Database, password: &str) -> Value {
    let user = &database.name;
    database.query(&format!(
        "CREATE USER {user} IDENTIFIED BY '{password}'; GRANT INSERT ON t TO {user}"
    ));
    json!({"username": user, "password": password})
}

fn rejected_rows(job: &Job) -> Value {
    if !job.path("error.log").exists() {
        return json!([]);
    }
    logged(job)
        .iter()
        .flat_map(|entry| entry["rows"].as_array().unwrap().clone())
        .collect()
}

#[test]
fn the_sample_archive_fills_every_standard_table() {
    let database = Database::new();
    let mut job = Job::replay(project_path("testdata/archive").as_path());
    job.exporter("mysql", database.exporter())
        .tune_exporter(json!({"traces_table_name": "my `spans`"}));
    job.run().exits(0).prints("Try in MySQL: SELECT");

    let count = |table: &str| database.numbers(&format!("SELECT COUNT(*) FROM {table}"))[0];
    assert_eq!([count("otel_logs"), count("`my ``spans```")], [8, 5]);
    let kinds = [
        "gauge",
        "sum",
        "histogram",
        "exponential_histogram",
        "summary",
    ];
    let points = kinds.map(|kind| count(&format!("otel_metrics_{kind}")));
    assert!(
        !points.contains(&0) && points.iter().sum::<u64>() == 6,
        "{points:?}"
    );
}

#[test]
fn standard_values_are_kept_and_a_misfit_is_rejected_again_when_its_batch_is_resent() {
    let database = Database::new();
    let body = "'); DROP TABLE otel_logs; -- \\' \0 \u{1f30a}";
    let mut misfit = log_record(1, "severity");
    misfit["severityNumber"] = 300.into();
    let s3 = MockS3::holding([(
        key("13:00", "logs_1.json"),
        log_request([log_record(0, body), misfit]),
    )]);
    let (_tap, settings) = spoiling_a_commit(&database, Break::LoseAnswer);
    replay(&s3, settings)
        .run()
        .exits(3)
        .says("SeverityNumber")
        .never_says("stored twice");
    let stored =
        database.query("SELECT Body, ServiceName, DATE(Timestamp), HOUR(Timestamp) FROM otel_logs");
    assert_eq!(
        stored,
        format!("{body}\ttest\t2024-03-01\t13\nseverity\ttest\t2024-03-01\t13")
    );
}

#[test]
fn a_replay_into_an_own_table_survives_a_lost_commit_and_sets_bad_rows_aside() {
    let database = Database::new();
    database.query("CREATE TABLE t (seq INT CHECK (seq <> 7), body TEXT)");
    let (_tap, settings) = spoiling_a_commit(&database, Break::LoseAnswer);
    let s3 = MockS3::holding(log_objects(1, 10));
    let mut job = replay(&s3, settings);
    only_logs(job.tune_exporter(own_table("t")))
        .run()
        .exits(3)
        .never_says("stored twice");
    assert_eq!(
        database.numbers("SELECT seq FROM t ORDER BY seq"),
        [0, 1, 2, 3, 4, 5, 6, 8, 9]
    );
}

#[test]
fn ten_thousand_rows_of_seven_columns_arrive() {
    let database = Database::new();
    database.query("CREATE TABLE t (a INT, b INT, c INT, d INT, e INT, f INT, g TEXT)");
    let batcher = Batcher::start(&mut rows_job(database.exporter(), json!({})));
    let rows = Value::from_iter((0..10_000).map(|seq| json!([seq, 1, 2, 3, 4, 5, "x"])));
    batcher.send("t", "a,b,c,d,e,f,g", SYNC, rows);
    assert_eq!(
        database.numbers("SELECT a FROM t ORDER BY a"),
        each_once(0..10_000)
    );
}

#[test]
fn statements_stay_under_a_small_packet_limit() {
    let database = Database::on_new_server(&["--max-allowed-packet=16K"]);
    let huge = log_request([log_record(3000, &"x".repeat(20_000))]);
    let s3 = MockS3::holding([
        (key("13:00", "logs_1.json"), logs(0..3000)),
        (key("13:00", "logs_2.json"), huge),
    ]);
    replay(&s3, database.exporter())
        .run()
        .exits(3)
        .says("max_allowed_packet");
    assert_eq!(database.seqs(), each_once(0..3000));
}

#[test]
fn on_duplicate_ignores_updates_or_rejects() {
    for engine in ["InnoDB", "MyISAM"] {
        for (choice, kept, rejected) in [
            (None, "old", json!([])),
            (Some("update"), "new", json!([])),
            (Some("error"), "old", json!([[1, "new"]])),
        ] {
            let database = Database::new();
            database.query(&format!(
                "CREATE TABLE t (id INT PRIMARY KEY, v TEXT) ENGINE = {engine}"
            ));
            database.query("INSERT INTO t VALUES (1, 'old')");
            let mut job = rows_job(database.exporter(), json!({"on_duplicate": choice}));
            let batcher = Batcher::start(&mut job);
            batcher.send("t", "id,v", HELD, json!([[0, "a"], [1, "new"], [2, "b"]]));
            let output = batcher.stop();
            assert_eq!(
                output.contains("ignored for a duplicate key: 1"),
                choice.is_none(),
                "{output}"
            );
            assert_eq!(
                database.query("SELECT v FROM t ORDER BY id"),
                format!("a\n{kept}\nb")
            );
            assert_eq!(rejected_rows(&job), rejected, "{engine} {choice:?}");
        }
    }
}

#[test]
fn ignore_hides_nothing_but_duplicate_keys() {
    let database = Database::new();
    database.query(
        "CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1); \
         CREATE TABLE t (id INT PRIMARY KEY, parent INT, tags SET('a', 'b'), latin TEXT CHARACTER SET latin1, \
         FOREIGN KEY (parent) REFERENCES parent (id))",
    );
    let mut job = rows_job(database.exporter(), json!({}));
    let batcher = Batcher::start(&mut job);
    let bad = [
        json!([2, 9, "a", ""]),
        json!([3, 1, "a,c", ""]),
        json!([4, 1, "a", "\u{1f30a}"]),
    ];
    let repeats = vec![json!([1, 1, "a,b", "é"]); 2000];
    batcher.send(
        "t",
        "id,parent,tags,latin",
        HELD,
        json!([&repeats[..], &bad].concat()),
    );
    batcher.stop().says("1999 of 2003 rows for");
    assert_eq!(database.query("SELECT * FROM t"), "1\t1\ta,b\té");
    assert_eq!(rejected_rows(&job), json!(bad));
}

#[test]
fn rarer_types_hold_and_the_sessions_zone_moves_no_instant() {
    let database = Database::new();
    database.query(
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, b BIT(9), y YEAR, t TIME(1), raw BLOB, \
         e ENUM('2', 'it''s'), at TIMESTAMP(3) NULL, wall DATETIME, made DATETIME DEFAULT CURRENT_TIMESTAMP)",
    );
    let settings =
        json!({"dsn": format!("{}?time_zone=%27%2B03:00%27&parseTime=true", database.dsn())});
    let batcher = Batcher::start(&mut rows_job(settings, json!({})));
    let row = json!([
        null,
        257,
        2024,
        "-30:00:00.5",
        "a\\'",
        "it's",
        "2024-03-01 13:00:00.25",
        "2024-03-01 13:00:00"
    ]);
    batcher.send("t", "ID,b,y,t,raw,e,at,wall", SYNC, json!([row]));
    batcher.stop().exits(0).says("no effect: parseTime");
    assert_eq!(
        database.query(
            "SELECT id, b + 0, y, t, raw, e, at, wall, made > NOW() + INTERVAL 2 HOUR FROM t"
        ),
        "1\t257\t2024\t-30:00:00.5\ta\\'\tit's\t2024-03-01 10:00:00.250\t2024-03-01 13:00:00\t1"
    );
}

#[test]
fn live_rows_arrive_once_whatever_befalls_the_commit_and_leave_no_ledger_entry() {
    for mishap in [Break::HangUp, Break::LoseAnswer, Break::Stall] {
        let database = Database::new();
        database.query("CREATE TABLE t (n INT)");
        let (_tap, settings) = spoiling_a_commit(&database, mishap);
        let batcher =
            waiting_for_delivery(settings, json!({"timeout": "3s", "max_connections": 1}));
        batcher.send("t", "n", AT_ONCE, "[[1],[2]]");
        batcher.stop().exits(0).never_says("stored twice");
        assert_eq!(
            database.numbers("SELECT n FROM t ORDER BY n"),
            [1, 2],
            "{mishap:?}"
        );
        assert_eq!(database.query("SELECT COUNT(*) FROM freshet_ledger"), "0");
    }
}

#[test]
fn a_timed_out_insert_leaves_no_open_transaction_for_the_next_to_commit() {
    let database = Database::new();
    database.query("CREATE TABLE t (n INT)");
    let tap = MySqlTap::to(database.address());
    let mut stall = Some(Break::Stall);
    tap.set(move |statement| stall.take_if(|_| statement.starts_with(b"INSERT IGNORE")));
    // Without a ledger, only the rollback keeps the row from arriving twice.
    let patch = json!({"timeout": "3s", "max_connections": 1, "create_schema": false});
    let batcher = waiting_for_delivery(database.exporter_through(tap.address), patch);
    batcher.send("t", "n", AT_ONCE, "[[1]]");
    batcher.stop().exits(0);
    assert_eq!(database.query("SELECT n FROM t"), "1");
}

#[test]
fn a_user_who_may_only_insert_is_served_and_told_of_a_doubt() {
    let database = Database::new();
    database.query("CREATE TABLE t (n INT, j JSON)");
    let (_tap, settings) = spoiling_a_commit(&database, Break::LoseAnswer);
    let batcher = waiting_for_delivery(settings, inserting_user(&database, "pw"));
    batcher.send("t", "n,j", AT_ONCE, json!([[1, {"a": 5}]]));
    batcher.stop().exits(0).says("may be stored twice");
    assert_eq!(
        database.query("SELECT n, JSON_EXTRACT(j, '$.a') FROM t"),
        "1\t5\n1\t5"
    );
}

#[test]
fn a_dsn_takes_any_password_and_never_shows_it() {
    let database = Database::new();
    database.query("CREATE TABLE t (seq INT, body TEXT)");
    inserting_user(&database, "hunter@:/2");
    let s3 = MockS3::holding(log_objects(1, 2));
    for (password, code) in [("hunter@:/3", 1), ("hunter@:/2", 0)] {
        let dsn = format!(
            "{0}:{password}@tcp({1})/{0}",
            database.name,
            database.address()
        );
        let mut job = replay(&s3, json!({"dsn": dsn}));
        only_logs(job.tune_exporter(own_table("t")))
            .run()
            .exits(code)
            .never_says("hunter");
        job.run_with(&["print-config", "--config", "config.yaml"])
            .exits(0)
            .never_says("hunter");
    }
    assert_eq!(
        database.query("SELECT * FROM t ORDER BY seq"),
        "0\trecord 0\n1\trecord 1"
    );
}

#[test]
fn a_ledger_of_another_format_stops_the_start() {
    let database = Database::new();
    database.query("CREATE TABLE freshet_ledger (n INT) COMMENT 'Freshet ledger, format 2'");
    let s3 = MockS3::holding(log_objects(1, 1));
    replay(&s3, database.exporter())
        .run()
        .exits(1)
        .says("format 2");
}

#[test]
fn tls_checks_the_server_and_shows_the_clients_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for name in ["server", "client"] {
        let made = rcgen::generate_simple_self_signed([format!("{name}.test")]).unwrap();
        write_file(path(&format!("{name}.pem")).as_ref(), made.cert.pem());
        write_file(
            path(&format!("{name}.key")).as_ref(),
            made.signing_key.serialize_pem(),
        );
    }
    let options = [
        ("cert", "server.pem"),
        ("key", "server.key"),
        ("ca", "client.pem"),
    ]
    .map(|(option, file)| format!("--ssl-{option}={}", path(file)));
    let database = Database::on_new_server(&options.each_ref().map(String::as_str));
    database.query(&format!(
        "CREATE USER {0} REQUIRE X509; GRANT ALL ON {0}.* TO {0}",
        database.name
    ));
    let s3 = MockS3::holding(log_objects(1, 1));
    let run = |patch: Value| {
        let tls = json!({"cert_file": path("client.pem"), "key_file": path("client.key"), "ca_file": path("server.pem")});
        let mut job = replay(&s3, database.exporter());
        job.tune_exporter(json!({"username": database.name, "tls": tls}))
            .tune_exporter(json!({"tls": patch}))
            .run()
    };
    run(json!(null)).exits(1).says("Access denied");
    run(json!({})).exits(1).says("certificate");
    run(json!({"server_name_override": "server.test"})).exits(0);
    run(json!({"insecure_skip_verify": true, "ca_file": null})).exits(0);
    assert_eq!(database.seqs(), [0]);
}

#[test]
fn a_server_without_tls_is_used_only_if_tls_is_merely_preferred_or_off() {
    let database = Database::on_new_server(&["--skip-ssl"]);
    let s3 = MockS3::holding(log_objects(1, 1));
    let run = |dsn: String| replay(&s3, json!({"dsn": dsn})).run();
    run(format!("{}?tls=skip-verify", database.dsn()))
        .exits(1)
        .says("does not offer TLS");
    run(format!("{}?tls=preferred", database.dsn())).exits(0);
    run(format!(
        "root@unix({})/{}",
        database.query("SELECT @@socket"),
        database.name
    ))
    .exits(0);
    assert_eq!(database.seqs(), [0]);
}
