//! The `dbatcher` receiver's answers, limits and error log, with no database behind it.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use serde_json::{Value, json};

use crate::support::dbatcher::{Batcher, HELD, SYNC, job, logged};
use crate::support::job::Job;
use crate::support::{PATIENCE, eventually};

const AT_ONCE: &str = "timeout_ms=600000&max_rows=1";

/// An address that hangs up on everyone.
fn dead_end() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    address
}

fn to_file() -> Job {
    job(json!({"file": {"path": "out.json"}}))
}

/// Beside the file, a database that is down, and is tried for this long.
fn with_database_down(max_elapsed_time: &str) -> Job {
    let retry = json!({"initial_interval": "1ms", "max_interval": "20ms", "max_elapsed_time": max_elapsed_time});
    let down = json!({"endpoint": format!("http://{}", dead_end()), "retry_on_failure": retry});
    job(json!({"file": {"path": "out.json"}, "clickhouse": down}))
}

/// The rows of each batch in the file.
fn batches(job: &Job) -> Vec<Value> {
    let text = fs::read_to_string(job.path("out.json")).unwrap_or_default();
    let lines = text
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines
        .map(|line| line["tables"][0]["rows"].clone())
        .collect()
}

/// Where the collector says that it listens.
fn address(batcher: &mut Batcher) -> SocketAddr {
    batcher.running.wait_until("it says where", |output| {
        output.contains("dbatcher: listening on ")
    });
    let log = batcher.running.output().stderr;
    log.split_once("dbatcher: listening on ")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// Sends a request's head.
fn begin(
    address: SocketAddr,
    method: &str,
    batching: &str,
    more_headers: &str,
    length: usize,
) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let line = format!("{method} /any/path?table=t&fields=a&{batching} HTTP/1.1");
    write!(
        stream,
        "{line}\r\nhost: a\r\nconnection: close\r\n{more_headers}content-length: {length}\r\n\r\n"
    )
    .unwrap();
    stream
}

/// Sends its body, and returns the whole answer.
fn finish(mut stream: TcpStream, body: &str) -> String {
    let mut answer = String::new();
    stream.write_all(body.as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn answers_are_dbatchers() {
    let mut job = to_file();
    job.receiver(json!({"allowed_tables": ["t", "db.*"], "max_request_body_size": 100}));
    let mut batcher = Batcher::start(&mut job);
    let address = address(&mut batcher);

    let success = finish(begin(address, "POST", HELD, "", 2), "[]");
    assert!(
        success.starts_with("HTTP/1.1 200")
            && success.ends_with("\r\n\r\n")
            && !success.contains("content-type")
    );
    let get = finish(begin(address, "GET", "", "", 0), "");
    assert!(
        get.starts_with("HTTP/1.1 405") && get.contains("content-type: text/plain; charset=utf-8"),
        "{get}"
    );
    assert!(get.ends_with("\r\n\r\nHTTP method should be POST"), "{get}");

    let not_json = "table: append rows: json parsing:: ";
    for (table, body, status, text) in [
        ("", "", 400, "empty table name"),
        (
            "other.t",
            "[[1,2]]",
            403,
            "table other.t is not in allowed_tables",
        ),
        ("t", "", 400, not_json),
        ("t", "{}", 400, not_json),
        ("t", "[1,2]", 400, not_json),
        ("t", "[[1,2],[3,", 400, not_json),
        (
            "t",
            "[[1,2],[2]]",
            400,
            "wrong row length: need 2, got 1, row [2]: ",
        ),
        (
            "t",
            r#"[["a",null,1.50]]"#,
            400,
            "wrong row length: need 2, got 3, row [a <nil> 1.50]: ",
        ),
        (
            "t",
            &" ".repeat(101),
            400,
            "Error when parsing request: the body is larger than 100 bytes",
        ),
    ] {
        let answer = batcher.post(table, "a,b", HELD, body);
        assert!(
            answer.0 == status && answer.1.starts_with(text),
            "{body}: {answer:?}"
        );
    }
    batcher.send(
        "db.t",
        "a,b",
        HELD,
        "\u{feff}[[\"foo\",18446744073709551615]]\r\n",
    );
    batcher.stop().exits(0).prints("dbatcher: received 1 row");
    assert_eq!(batches(&job), [json!([["foo", u64::MAX]])]);
    assert!(!job.path("error.log").exists());
}

#[test]
fn a_requests_limits_govern_its_table_and_sync_goes_past_what_waits() {
    let mut job = to_file();
    let mut batcher = Batcher::start(&mut job);
    batcher.send("t", "a", HELD, "[[1]]");
    batcher.send("t", "a", SYNC, "[[2]]");
    assert_eq!(batches(&job), [json!([[2]])]);
    batcher.send("`t`", " `a`", "timeout_ms=600000&max_rows=2&id=7", "[[3]]");
    batcher
        .running
        .wait_until("max_rows is reached", |_| batches(&job).len() == 2);
    batcher.send("u", "a", "timeout_ms=1&max_rows=100", "[[4]]");
    batcher
        .running
        .wait_until("the timeout has passed", |_| batches(&job).len() == 3);
    batcher.stop().exits(0);
    assert_eq!(batches(&job)[1..], [json!([[1], [3]]), json!([[4]])]);
}

#[test]
fn a_body_above_dbatchers_limit_is_taken() {
    let mut job = to_file();
    let batcher = Batcher::start(&mut job);
    let rows = Value::from_iter((0..5000).map(|number| json!([number, "x".repeat(1000)])));
    batcher.send("t", "a,b", HELD, &rows);
    batcher.stop().exits(0);
    assert!(batches(&job) == [rows]);
}

#[test]
fn a_stop_answers_a_request_under_way_once_it_is_delivered() {
    let mut job = to_file();
    job.receiver(json!({"wait_for_delivery": true}));
    let mut batcher = Batcher::start(&mut job);
    let address = address(&mut batcher);
    let mut stream = begin(address, "POST", HELD, "expect: 100-continue\r\n", 5);
    stream
        .read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();
    batcher.running.terminate();
    assert!(eventually(|| TcpStream::connect(address).is_err()));
    assert!(finish(stream, "[[1]]").starts_with("HTTP/1.1 200"));
    assert_eq!(batches(&job), [json!([[1]])]);
    batcher.running.wait().exits(0);
}

#[test]
fn failed_rows_are_logged_for_their_exporter_unless_they_were_sync() {
    let mut job = with_database_down("1ms");
    job.receiver(json!({"wait_for_delivery": true, "error_log": {"pretty_print": true}}));
    let mut batcher = Batcher::start(&mut job);
    for (batching, rows) in [(SYNC, "[[1]]"), (AT_ONCE, "[[2]]")] {
        let (status, text) = batcher.post("db.t", "a", batching, rows);
        assert!(
            status == 400 && text.starts_with("clickhouse: "),
            "{status} {text}"
        );
    }
    let read = |name| fs::read_to_string(job.path(name)).unwrap_or_default();
    batcher
        .running
        .wait_until("it is logged", |_| read("error.log").ends_with("\n}\n"));
    fs::rename(job.path("error.log"), job.path("rotated.log")).unwrap();
    assert_eq!(batcher.post("db.t", "a", AT_ONCE, "[[3]]").0, 400);
    batcher
        .stop()
        .exits(0)
        .prints("kept in the error log for `freshet resend`: 2 rows\n    error.log");

    let [entry] = &logged(&job)[..] else {
        panic!("{}", read("error.log"))
    };
    let found = ["exporter", "table", "fields", "rows"].map(|key| entry[key].clone());
    assert_eq!(
        found,
        [json!("clickhouse"), json!("db.t"), json!("a"), json!([[3]])]
    );
    assert_eq!(
        serde_json::from_str::<Value>(&read("rotated.log")).unwrap()["rows"],
        json!([[2]])
    );
    assert_eq!(batches(&job).len(), 3);
}

#[test]
fn dead_letters_are_not_logged_as_well() {
    let mut job = with_database_down("1ms");
    job.config(json!({"exporters": {"clickhouse": {"dead_letter": {"directory": "dead"}}}}));
    let batcher = Batcher::start(&mut job);
    batcher.send("t", "a", HELD, "[[1]]");
    batcher
        .stop()
        .exits(0)
        .prints("kept as dead letters: 1 row");
    assert!(!job.path("error.log").exists());
}

#[test]
fn rows_are_held_while_the_log_cannot_be_written_and_printed_at_the_end() {
    let mut job = with_database_down("1ms");
    job.receiver(json!({"error_log": {"path": "logs/error.log"}}))
        .env("LISTEN", "127.0.0.1:0");
    job.run()
        .exits(1)
        .says("cannot write the error log logs/error.log");

    fs::create_dir(job.path("logs")).unwrap();
    let mut batcher = Batcher::start(&mut job);
    fs::remove_dir(job.path("logs")).unwrap();
    batcher.send("t", "a", AT_ONCE, "[[1]]");
    batcher.running.wait_until("it fails to log", |output| {
        output.contains("holding the rows")
    });
    fs::create_dir(job.path("logs")).unwrap();
    let is_logged =
        || fs::read_to_string(job.path("logs/error.log")).is_ok_and(|log| log.contains("[[1]]"));
    batcher.running.wait_until("it is logged", |_| is_logged());

    fs::rename(job.path("logs"), job.path("gone")).unwrap();
    batcher.send("t", "a", HELD, "[[2]]");
    batcher
        .stop()
        .exits(3)
        .prints("could not be written: 1 row")
        .says(r#""rows":[[2]]}"#);
}

#[test]
fn with_the_log_off_a_failed_row_is_reported_lost() {
    let mut job = with_database_down("1ms");
    let batcher = Batcher::start(job.receiver(json!({"error_log": {"path": ""}})));
    batcher.send("t", "a", HELD, "[[1]]");
    batcher
        .stop()
        .exits(3)
        .prints("lost because error_log is off: 1 row");
}

#[test]
fn full_memory_earns_a_503_and_a_stop_in_the_outage_logs_every_accepted_row() {
    let mut job = with_database_down("0s");
    job.config(json!({
        "processors": {"memory_limiter": {"check_interval": "1s", "limit_mib": 40}},
        "service": {"pipelines": {"rows": {"processors": ["memory_limiter"]}}},
    }));
    let mut batcher = Batcher::start(&mut job);
    let address = address(&mut batcher);
    let body = json!([["x".repeat(100_000)]]).to_string();
    let answers = (0..100).map(|_| finish(begin(address, "POST", HELD, "", body.len()), &body));
    let (accepted, refused): (Vec<_>, Vec<_>) =
        answers.partition(|answer| answer.starts_with("HTTP/1.1 200"));
    assert!(
        (1..=42).contains(&accepted.len()),
        "{} were accepted into 4 MiB",
        accepted.len()
    );
    assert!(
        refused
            .iter()
            .all(|answer| answer.starts_with("HTTP/1.1 503") && answer.contains("retry-after: 1"))
    );
    batcher.stop().exits(0);

    let count = |rows: &Value| rows.as_array().unwrap().len();
    assert_eq!(
        logged(&job)
            .iter()
            .map(|entry| count(&entry["rows"]))
            .sum::<usize>(),
        accepted.len()
    );
    assert_eq!(
        batches(&job).iter().map(count).sum::<usize>(),
        accepted.len()
    );
}

#[test]
fn a_port_in_use_stops_it_from_starting() {
    let taken = dead_end().to_string();
    to_file()
        .env("LISTEN", &taken)
        .run()
        .exits(1)
        .says(&format!("cannot listen on {taken}"));
}
