//! Rows from dbatcher's clients reach every database once, or are kept where `freshet resend` finds
//! them.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

use crate::support::dbatcher::{Batcher, HELD, SYNC, job, logged};
use crate::support::job::Job;
use crate::support::{clickhouse, eventually, mysql};

const EXPORTERS: [&str; 2] = ["clickhouse", "mysql"];
const QUICK: &str = "timeout_ms=50&max_rows=40";

/// A table `t` in both databases, without a key, so that a repeated row shows.
struct Tables {
    clickhouse: clickhouse::Database,
    mysql: mysql::Database,
}

impl Tables {
    fn new() -> Self {
        let tables = Self {
            clickhouse: clickhouse::Database::new(),
            mysql: mysql::Database::new(),
        };
        tables
            .clickhouse
            .query("CREATE TABLE t (seq BIGINT, n TINYINT) ORDER BY seq");
        tables.mysql.query("CREATE TABLE t (seq BIGINT, n TINYINT)");
        tables
    }

    fn job(&self) -> Job {
        let mut job =
            job(json!({"clickhouse": self.clickhouse.exporter(), "mysql": self.mysql.exporter()}));
        job.tune_exporter(
            json!({"retry_on_failure": {"initial_interval": "100ms", "max_interval": "1s"}}),
        );
        job
    }

    /// Runs a statement in each database, in the order of [`EXPORTERS`].
    #[track_caller]
    fn query(&self, sql: &str) -> [String; 2] {
        [self.clickhouse.query(sql), self.mysql.query(sql)]
    }

    fn seqs(&self) -> [Vec<u64>; 2] {
        self.query("SELECT seq FROM t ORDER BY seq")
            .map(|text| text.lines().map(|line| line.parse().unwrap()).collect())
    }

    #[track_caller]
    fn both_hold(&self, seqs: Range<u64>) {
        assert_eq!(
            self.seqs(),
            [Vec::from_iter(seqs.clone()), Vec::from_iter(seqs)]
        );
    }
}

fn resend(job: &Job, args: &[&str]) -> crate::support::process::Output {
    job.run_with(&[&["resend", "--config", "config.yaml"], args].concat())
}

#[test]
fn one_clients_bad_row_costs_ten_clients_nothing_else() {
    let tables = Tables::new();
    let mut job = tables.job();
    let batcher = Batcher::start(&mut job);
    thread::scope(|scope| {
        for client in 0..10 {
            let batcher = &batcher;
            scope.spawn(move || {
                for seq in client * 50..(client + 1) * 50 {
                    let rows = if seq == 333 {
                        json!([[9999, "many"], [seq, 1]])
                    } else {
                        json!([[seq, 1]])
                    };
                    batcher.send("t", "seq,n", QUICK, rows);
                }
            });
        }
    });
    batcher.stop();

    tables.both_hold(0..500);
    let mut entries = logged(&job);
    entries.sort_by_key(|entry| entry["exporter"].to_string());
    let kept = entries.iter().map(|entry| {
        json!([
            entry["exporter"],
            entry["table"],
            entry["fields"],
            entry["rows"]
        ])
    });
    assert_eq!(
        Vec::from_iter(kept),
        EXPORTERS.map(|id| json!([id, "t", "seq,n", [[9999, "many"]]]))
    );
}

/// Rows keep coming while one exporter's database is away, for `FRESHET_TEST_OUTAGE_SECONDS`.
fn outlast_an_outage(down: usize) {
    let seconds = env::var("FRESHET_TEST_OUTAGE_SECONDS").map_or(2, |text| text.parse().unwrap());
    let tables = Tables::new();
    let (proxy, settings) = if down == 0 {
        tables.clickhouse.behind_proxy()
    } else {
        tables.mysql.behind_proxy()
    };
    let mut job = tables.job();
    let batcher = Batcher::start(job.config(json!({"exporters": {EXPORTERS[down]: settings}})));
    batcher.send("t", "seq,n", SYNC, "[[0,1]]");

    proxy.go_down();
    let start = Instant::now();
    let mut sent = 1;
    while start.elapsed().as_secs() < seconds || proxy.refusals() < 2 {
        batcher.send("t", "seq,n", QUICK, json!([[sent, 1]]));
        sent += 1;
        thread::sleep(Duration::from_millis(20));
    }
    assert!(
        eventually(|| tables.seqs()[1 - down].len() as u64 >= sent),
        "the other database was held up"
    );
    assert_eq!(tables.seqs()[down], [0]);

    proxy.recover();
    assert!(
        eventually(|| tables.seqs()[down].len() as u64 >= sent),
        "{}",
        batcher.stop()
    );
    batcher.stop().exits(0);
    tables.both_hold(0..sent);
    assert!(!job.path("error.log").exists(), "{:?}", logged(&job));
}

#[test]
fn both_databases_end_with_every_row_once_after_clickhouse_was_down() {
    outlast_an_outage(0);
}

#[test]
fn both_databases_end_with_every_row_once_after_mysql_was_down() {
    outlast_an_outage(1);
}

#[test]
fn a_schema_may_change_while_rows_flow() {
    let tables = Tables::new();
    let batcher = Batcher::start(&mut tables.job());
    batcher.send("t", "seq,n", SYNC, "[[0,1]]");
    tables.query("ALTER TABLE t ADD COLUMN note TEXT");
    batcher.send("t", "seq,n,note", SYNC, r#"[[1,2,"added"]]"#);
    // First a value that the old type refuses, and then one that it would take.
    tables.query("ALTER TABLE t MODIFY COLUMN n INT");
    batcher.send("t", "seq,n", SYNC, "[[2,70000]]");
    tables.query("ALTER TABLE t MODIFY COLUMN n BIGINT");
    batcher.send("t", "seq,n", SYNC, "[[3,-4]]");
    batcher.stop().exits(0);

    let stored = tables.query("SELECT seq, n, coalesce(note, '') FROM t ORDER BY seq");
    assert_eq!(stored, ["0\t1\t\n1\t2\tadded\n2\t70000\t\n3\t-4\t"; 2]);
}

/// ClickHouse refuses a row that MySQL takes. Once its column is wider, the row is sent again from
/// `kept_in`.
fn resend_a_rejected_row(patch: Value, kept_in: &str) {
    let tables = Tables::new();
    tables.mysql.query("ALTER TABLE t MODIFY COLUMN n BIGINT");
    let mut job = tables.job();
    let batcher = Batcher::start(job.config(patch));
    batcher.send("t", "seq,n", HELD, "[[0,1],[1,9007199254740993],[2,1]]");
    batcher.stop();
    assert_eq!(tables.seqs(), [vec![0, 2], vec![0, 1, 2]]);

    tables
        .clickhouse
        .query("ALTER TABLE t MODIFY COLUMN n BIGINT");
    resend(&job, &[kept_in]).exits(0);
    assert_eq!(
        tables.query("SELECT n FROM t ORDER BY seq"),
        ["1\n9007199254740993\n1"; 2]
    );
}

#[test]
fn a_rejected_row_is_resent_from_the_error_log_to_its_exporter_alone() {
    resend_a_rejected_row(
        json!({"receivers": {"dbatcher": {"error_log": {"pretty_print": true}}}}),
        "error.log",
    );
}

#[test]
fn a_rejected_row_is_resent_from_dead_letters_to_its_exporter_alone() {
    let patch = json!({
        "receivers": {"dbatcher": {"error_log": null}},
        "exporters": {"clickhouse": {"dead_letter": {"directory": "dead"}}},
    });
    resend_a_rejected_row(patch, "dead");
}

#[test]
fn rows_that_outlast_the_retries_are_logged_and_resent() {
    let tables = Tables::new();
    let (proxy, mut settings) = tables.mysql.behind_proxy();
    settings["retry_on_failure"] = json!({"max_elapsed_time": "1s"});
    let mut job = tables.job();
    let mut batcher = Batcher::start(job.config(json!({"exporters": {"mysql": settings}})));
    batcher.send("t", "seq,n", SYNC, "[[0,1]]");
    proxy.go_down();
    batcher.send("t", "seq,n", QUICK, "[[1,1],[2,1]]");
    batcher.running.wait_until("the rows are logged", |_| {
        job.path("error.log")
            .metadata()
            .is_ok_and(|log| log.len() > 0)
    });
    resend(&job, &["error.log"]).exits(3);

    // Giving up on one batch is not giving up on the database.
    proxy.recover();
    batcher.send("t", "seq,n", SYNC, "[[3,1]]");
    batcher.stop();
    assert_eq!(tables.seqs(), [vec![0, 1, 2, 3], vec![0, 3]]);
    resend(&job, &["error.log"]).exits(0);
    tables.both_hold(0..4);
}

#[test]
fn rows_in_doubt_are_resent_only_when_asked_for() {
    let tables = Tables::new();
    let mut job = tables.job();
    job.env("LISTEN", "127.0.0.1:0");
    let entry = json!({"error": "may be stored already: no answer", "exporter": "mysql", "table": "t", "fields": "seq,n", "rows": [[7, 1]]});
    job.write("doubt.log", entry.to_string());
    resend(&job, &["doubt.log"]).exits(3).says("--in-doubt");
    resend(&job, &["--in-doubt", "doubt.log"]).exits(0);
    assert_eq!(tables.seqs(), [vec![], vec![7]]);
}

#[test]
fn dbatchers_own_log_is_resent_to_the_exporter_that_is_asked_for() {
    const ENTRY: &str = r#"{
    "timestamp": 1673352000,
    "timestamp_string": "2023-01-10 12:00:00.123456789 +0000 UTC m=+12.345678901",
    "error": "dial tcp 127.0.0.1:9000: connect: connection refused",
    "table": "`t`",
    "string": "n,`seq`",
    "rows": [
        [
            "1",
            SEQ
        ]
    ]
}
"#;
    let tables = Tables::new();
    let mut job = tables.job();
    job.env("LISTEN", "127.0.0.1:0");
    job.write(
        "old.log",
        ["7", "9007199254740993"]
            .map(|seq| ENTRY.replace("SEQ", seq))
            .concat(),
    );
    resend(&job, &["old.log"]).exits(3).says("--exporter");
    resend(&job, &["--exporter", "clickhouse", "old.log"]).exits(0);
    assert_eq!(tables.seqs(), [vec![7, 9007199254740993], vec![]]);
}
