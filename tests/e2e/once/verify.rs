//! `freshet verify` and `freshet status`.

use serde_json::{Value, json};

use super::{Database, hundred, newcomer};
use crate::support::fixtures::files_below;

#[test]
fn verify_counts_what_is_missing_and_doubled_and_names_the_repair() {
    for database in Database::each() {
        let archive = hundred();
        let url = database.url();
        let line = newcomer(&archive);
        let verify = |more: &[&str]| {
            line.start("verify", &[&["--into", &url], more].concat())
                .wait()
        };
        line.rehydrate(&["--into", &url]).exits(0);
        verify(&[])
            .exits(0)
            .prints("Every record is stored, and none twice");

        line.rehydrate(&["--into", &url, "--limit=3", "--allow-duplicates"])
            .exits(0);
        database.delete_seqs(">= 95");
        let before = database.seqs();
        let output = verify(&["--json", "--where", "log.attributes[\"seq\"] != 50"]);
        let report: Value = serde_json::from_str(&output.exits(3).stdout).unwrap();
        let logs = &report["signals"]["logs"];
        let figures =
            ["records", "stored", "missing", "doubled", "other_rows"].map(|name| &logs[name]);
        assert_eq!(json!(figures), json!([99, 94, 5, 3, 1]), "{report}");
        let bucket =
            json!({"from": "2024-03-01T13:00:00Z", "stored": 94, "missing": 5, "doubled": 3});
        assert_eq!(logs["histogram"], json!([bucket]));

        let output = verify(&[]);
        output
            .exits(3)
            .prints("missing: 2024-03-01T13:00:00")
            .prints("test record 95")
            .prints("test record 2");
        output
            .prints("run: freshet rehydrate ")
            .prints(" --restart");
        assert_eq!(database.seqs(), before);
        verify(&["--limit=5"]).exits(2);

        let (_, repair) = output.stdout.split_once("run: freshet ").unwrap();
        let hides_password = repair.contains("USER:PASSWORD@");
        assert_eq!(
            hides_password,
            url.contains('@') && !url.contains(":@"),
            "{repair}"
        );
        let words = shlex::split(repair.lines().next().unwrap()).unwrap();
        let words = words.iter().map(|word| {
            if word.contains("USER:PASSWORD@") {
                &url
            } else {
                word
            }
        });
        line.job
            .run_with(&Vec::from_iter(words.map(String::as_str)))
            .exits(0)
            .prints("wrote 5 log records");
    }
}

#[test]
fn verify_creates_nothing() {
    let archive = hundred();
    let line = newcomer(&archive);
    line.start("verify", &[])
        .wait()
        .exits(1)
        .says("no such file");
    assert_eq!(files_below(&line.job.path("")), ["config.yaml"]);
    line.rehydrate(&["--signal=traces"]).exits(0);
    line.start("verify", &[])
        .wait()
        .exits(3)
        .prints("0 stored, 100 missing");
    assert!(
        line.job
            .column::<String>("SELECT name FROM sqlite_schema WHERE name = 'otel_logs'")
            .is_empty()
    );
    let database = Database::clickhouse();
    line.start("verify", &["--into", &database.url()])
        .wait()
        .exits(1)
        .says("does not exist");
    assert_eq!(
        database.numbers("SELECT count() FROM system.tables WHERE database = currentDatabase()"),
        [0]
    );
}

#[test]
fn verify_says_when_it_cannot_tell() {
    let archive = hundred();
    let line = newcomer(&archive);
    line.start("verify", &["--into", "http://127.0.0.1:1"])
        .wait()
        .exits(3)
        .prints("cannot tell");
    let database = Database::clickhouse();
    let url = database.url();
    let merging = "--set=exporters.clickhouse.table_engine.name=ReplacingMergeTree";
    line.rehydrate(&["--into", &url, "--signal=logs", merging])
        .exits(0);
    let output = line
        .start("verify", &["--into", &url, "--signal=logs"])
        .wait();
    output
        .exits(3)
        .prints("cannot tell")
        .prints("ReplacingMergeTree");
}

#[test]
fn status_lists_each_replay_with_its_runs_and_forgets_one() {
    let archive = hundred();
    let line = newcomer(&archive);
    line.job
        .run_with(&["status"])
        .exits(0)
        .prints("holds no replay");
    line.rehydrate(&[
        "--from",
        "2024-03-01 13:00",
        "--to",
        "2024-03-01 13:00",
        "--signal=logs",
    ])
    .exits(0);
    let mut slow = line.start("rehydrate", &["--into", "sqlite:other.db", "--rate=1"]);
    slow.wait_until("it is listed", |_| {
        line.job.run_with(&["status"]).contains("running: ")
    });
    let listed: Value =
        serde_json::from_str(&line.job.run_with(&["status", "--json"]).stdout).unwrap();
    let running = listed["replays"]
        .as_array()
        .unwrap()
        .iter()
        .find(|replay| replay["running"] == true);
    let name = running.unwrap()["name"].as_str().unwrap();
    line.job
        .run_with(&["status", "--forget", name])
        .exits(1)
        .says("is running");
    slow.kill();
    let output = line.job.run_with(&["status"]);
    output
        .prints(archive.path().to_str().unwrap())
        .prints("freshet.db")
        .prints("killed: ");
    output
        .prints("complete: 2024-03-01T13:00:00Z to ")
        .prints("(logs)");
    line.job.run_with(&["status", "--forget", "../.."]).exits(2);
    line.job.run_with(&["status", "--forget", name]).exits(0);
    line.job
        .run_with(&["status"])
        .never_says("other.db")
        .prints("freshet.db");
}
