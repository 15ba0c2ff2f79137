//! `freshet import dbatcher`.

use serde_json::{Value, json};

use crate::support::dbatcher::{Batcher, HELD, SYNC};
use crate::support::free_address;
use crate::support::job::Job;
use crate::support::process::Output;
use crate::support::{clickhouse, mysql};

const RECEIVER: &str = "[receivers.in]\ntype = 'http'\nbind = 'localhost:8124'\n";

/// The settings of the example in dbatcher's manual.
const EXAMPLE: &str = r#"pprof_http_bind = "localhost:6034"
[insert_error_logger]
    path = "error.log"
    pretty_print = true
[receivers]
    [receivers.first-http]
        type = "http"
        bind = ":8124"
[inserters]
    [inserters.first-clickhouse]
        type = "clickhouse"
        dsn = "tcp://localhost:9000?user=default"
        max_connections = 2
        insert_timeout_ms = 30000
    [inserters.second-mysql]
        type = "mysql"
        dsn = "user:password@tcp(hostname)/db_name?charset=utf8mb4,utf8"
        max_connections = 2
        insert_timeout_ms = 30000
    [inserters.third-dummy]
        type = "dummy"
"#;

fn import_in(job: &mut Job, toml: impl AsRef<[u8]>, args: &[&str]) -> Output {
    job.env("TZ", "Asia/Tokyo").write("config.toml", toml);
    let output = job.run_with(&[&["import", "dbatcher", "config.toml"], args].concat());
    job.write("imported.yaml", &output.stdout);
    output
}

/// Imports, checks that the result is valid and that every note is in both places, and returns the
/// result.
#[track_caller]
fn import(toml: &str, args: &[&str]) -> (Value, Output) {
    let mut job = Job::empty();
    let output = import_in(&mut job, toml, args);
    output.exits(0);
    job.run_with(&["validate", "--config", "imported.yaml"])
        .exits(0);
    let after = |text: &str, lead| {
        Vec::from_iter(
            text.lines()
                .filter_map(|line| line.strip_prefix(lead))
                .map(String::from),
        )
    };
    assert_eq!(
        after(&output.stdout, "# - "),
        after(&output.stderr, "note: ")
    );
    (serde_yaml::from_str(&output.stdout).unwrap(), output)
}

fn clickhouse_at(dsn: &str) -> String {
    format!("{RECEIVER}[inserters.db]\ntype = 'clickhouse'\ndsn = '{dsn}'\n")
}

#[test]
fn the_example_is_translated_whole() {
    let (config, output) = import(EXAMPLE, &[]);
    let exporters = [
        "clickhouse/first-clickhouse",
        "mysql/second-mysql",
        "debug/third-dummy",
    ];
    let expected = json!({
        "receivers": {
            "dbatcher/first-http": {"endpoint": "0.0.0.0:8124", "error_log": {"path": "error.log", "pretty_print": true}},
        },
        "exporters": {
            exporters[0]: {
                "endpoint": "tcp://localhost:9000", "timezone": "Asia/Tokyo", "timeout": "30000ms",
                "sending_queue": {"num_consumers": 2}, "create_schema": false,
            },
            exporters[1]: {
                "dsn": "user:password@tcp(hostname)/db_name?charset=utf8mb4,utf8", "max_connections": 2,
                "timeout": "30000ms",
            },
            exporters[2]: {},
        },
        "service": {"pipelines": {"rows": {"receivers": ["dbatcher/first-http"], "exporters": exporters}}},
    });
    assert_eq!(config, expected);
    output
        .says("line 1: pprof_http_bind: ")
        .says("ignored `user`")
        .says("--timezone");

    let from_windows = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    assert_eq!(import(&from_windows, &[]).1.stdout, output.stdout);
    assert_eq!(
        import(&EXAMPLE.replace("type =", "Type ="), &[]).0,
        expected
    );
}

#[test]
fn a_native_dsn_means_what_it_meant_to_dbatcher() {
    let dsn = "tcp://no:no@one:9440/no?secure=true&skip_verify=1&alt_hosts=[::1]:9440,two:9001&database=db&database=no\
               &user=no&username=me&password=a%26b+c&read_timeout=9&max_execution_time=60&colour=blue";
    let (config, output) = import(&clickhouse_at(dsn), &["--timezone", "Europe/Berlin"]);
    let expected = json!({
        "endpoint": "tcp://one:9440,[::1]:9440,two:9001?secure=true", "database": "db", "username": "me", "password": "a&b c",
        "tls": {"insecure_skip_verify": true}, "connection_params": {"max_execution_time": "60"},
        "timezone": "Europe/Berlin", "create_schema": false,
    });
    assert_eq!(config["exporters"]["clickhouse/db"], expected);
    output
        .says("`read_timeout`")
        .says("an account before the host")
        .says("insert_timeout_ms");
    assert!(
        !output.stderr.contains("a&b") && !output.stderr.contains("a%26b"),
        "{output}"
    );
}

#[test]
fn odd_names_make_distinct_ids_and_cannot_leave_their_comments() {
    let names = [
        "",
        "a b",
        "a_b",
        "a$b",
        r"x\nexporters: {}\r\u2028y: 1\u0085\u007f\uffff",
        "${env:HOME}",
        "ж",
        &"n".repeat(2000),
    ];
    let inserters = names
        .map(|name| format!("[inserters.\"{name}\"]\ntype = 'dummy'\n\"{name}\" = 1\n"))
        .concat();
    let (config, output) = import(
        &format!(
            "colour = 1\n{RECEIVER}{}{inserters}",
            RECEIVER.replace(".in", ".other")
        ),
        &[],
    );
    assert_eq!(config.as_object().unwrap().len(), 3);
    assert_eq!(config["receivers"].as_object().unwrap().len(), 2);
    assert_eq!(config["exporters"].as_object().unwrap().len(), names.len());
    assert_eq!(
        output.stderr.matches("ignored this key").count(),
        names.len() + 1
    );
    output.says("line 1: colour: ");
}

#[test]
fn a_config_without_inserters_says_that_it_stores_nothing() {
    import(RECEIVER, &[]).1.says("stored nowhere");
}

#[test]
fn mistakes_are_named_with_their_line_and_without_their_value() {
    let deep = format!("a = {}", "[".repeat(100_000));
    let cases: [(Vec<u8>, &str); 11] = [
        (
            format!("{RECEIVER}dsn = \"hunter2\n").into(),
            "line 4: not valid TOML",
        ),
        (
            RECEIVER.replace("http", "grpc").into(),
            "line 2: receivers.in.type: expected",
        ),
        (
            RECEIVER.replace(":8124", "").into(),
            "line 3: receivers.in.bind: expected HOST:PORT",
        ),
        (
            format!("{RECEIVER}[inserters.db]\ntype = 'mysql'").into(),
            "line 4: inserters.db: `dsn` is missing",
        ),
        (
            format!("{RECEIVER}[inserters.db]\ntype = 'oracle'").into(),
            "line 5: inserters.db.type: expected",
        ),
        (
            clickhouse_at("db?password=hunter2").into(),
            "line 6: inserters.db.dsn: ",
        ),
        (
            (clickhouse_at("tcp://db") + "max_connections = '2'").into(),
            "line 7: inserters.db.max_connections: expected",
        ),
        (b"\n# caf\xe9".into(), "line 2: it is not UTF-8"),
        (Vec::new(), "no [receivers.NAME]"),
        (deep.into(), "line 1: not valid TOML"),
        (vec![b' '; 2 << 20], "larger than 1 MiB"),
    ];
    for (toml, expected) in cases {
        let output = import_in(&mut Job::empty(), toml, &[]);
        assert_eq!(
            output
                .exits(1)
                .says("config.toml: ")
                .says(expected)
                .never_says("hunter2")
                .stdout,
            ""
        );
    }
    import_in(&mut Job::empty(), RECEIVER, &["--timezone", "Mars/Olympus"])
        .exits(1)
        .says("Mars/Olympus");
    let refused = format!("{RECEIVER}[inserters.db]\ntype = 'mysql'\ndsn = 'no slash'");
    import_in(&mut Job::empty(), refused, &[])
        .exits(1)
        .prints("no slash")
        .says("needs editing");
}

#[test]
fn an_imported_config_runs_and_reads_dates_as_dbatcher_did() {
    let clickhouse = clickhouse::Database::new();
    let mysql = mysql::Database::new();
    clickhouse.query("CREATE TABLE t (at DateTime) ORDER BY ()");
    let user = &mysql.name;
    let password = "$HOME$$a${b}$";
    mysql.query(&format!(
        "CREATE TABLE t (at TIMESTAMP); CREATE USER {user} IDENTIFIED BY '{password}'; GRANT ALL ON {user}.* TO {user}"
    ));
    let address = free_address();
    let toml = format!(
        "{}[inserters.my]\ntype = 'mysql'\ndsn = '{user}:{password}@tcp({})/{user}'\n\
         [inserters.none]\ntype = 'dummy'\n[insert_error_logger]\npath = '$HOME.log'",
        clickhouse_at(&format!(
            "tcp://127.0.0.1:9000?database={}",
            clickhouse.name
        )),
        mysql.address(),
    );
    let mut job = Job::empty();
    import_in(
        &mut job,
        toml.replace("localhost:8124", &address.to_string()),
        &[],
    )
    .exits(0);

    // The test server is not on ClickHouse's usual port.
    job.config(json!({"exporters": {"clickhouse/db": clickhouse.exporter()}}))
        .tune_exporter(json!({"database": null}));
    let running =
        job.env("TZ", "Pacific/Chatham")
            .start_with(&["-c", "imported.yaml", "-c", "config.yaml"]);
    let batcher = Batcher::once_listening(running, address);
    batcher.send("t", "at", SYNC, r#"[["2021-09-29 12:00:00"]]"#);
    batcher.send("t", "at", HELD, r#"[["never"]]"#);
    batcher.stop().says("rows: 1 row");
    assert_eq!(clickhouse.query("SELECT at FROM t"), "2021-09-29 03:00:00");
    assert_eq!(mysql.query("SELECT at FROM t"), "2021-09-29 12:00:00");
    assert!(job.path("$HOME.log").exists());
}
