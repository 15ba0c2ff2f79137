//! SIGHUP, and the deadline for draining.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::fluent::{chunk_message, pack, read_ack, send_raw, send_with_logger};
use crate::support::griddb::GridDb;
use crate::support::job::Job;
use crate::support::process::Running;

struct Agent {
    job: Job,
    running: Running,
    starts: usize,
}

fn database() -> GridDb {
    let db = GridDb::new();
    db.collection("c", "n LONG");
    db
}

fn config(exporter: &str, db: &GridDb) -> Value {
    json!({
        "receivers": {"fluentforward": {"endpoint": "127.0.0.1:0"}},
        "exporters": {exporter: db.exporter("c")},
        "service": {"drain_timeout": "1s", "pipelines": {"logs": {"receivers": ["fluentforward"], "exporters": [exporter]}}},
    })
}

/// Accepted data is then only in memory, which is what a reload must hand over.
fn without_journal(exporter: &str, db: &GridDb) -> Value {
    let mut config = config(exporter, db);
    config["receivers"]["fluentforward"]["journal"] = json!({"enabled": false});
    config
}

impl Agent {
    fn start(config: &Value) -> Self {
        let job = Job::empty();
        job.write("agent.yaml", config.to_string());
        Self {
            running: job.start_with(&["--config", "agent.yaml"]),
            job,
            starts: 1,
        }
    }

    fn address(&mut self) -> SocketAddr {
        let starts = self.starts;
        let find = |log: &str| {
            log.split("fluentforward: listening on ")
                .nth(starts)?
                .split_once('\n')?
                .0
                .parse()
                .ok()
        };
        self.running
            .wait_until("it listens", |output| find(&output.stderr).is_some());
        find(&self.running.output().stderr).unwrap()
    }

    fn reload(&mut self, config: impl ToString, answer: &str) {
        self.job.write("agent.yaml", config.to_string());
        self.running.hang_up();
        self.running
            .wait_until(answer, |output| output.stderr.contains(answer));
    }

    fn deliver(&mut self, n: u32) {
        let message = chunk_message("t", &[((1, None), &format!(r#"{{"n":{n}}}"#))], "chunk");
        assert!(read_ack(&mut send_raw(self.address(), &message)).is_some());
    }

    /// Leaves it holding the only copy of rows 1 and 2.
    fn strand_rows(&mut self, db: &GridDb) {
        self.deliver(0);
        db.go_down();
        send_with_logger(
            self.address(),
            &[
                ("t", (1, None), r#"{"n":1}"#),
                ("t", (1, None), r#"{"n":2}"#),
            ],
        );
        self.running.wait_until("it has failed", |output| {
            output.stderr.contains("trying again")
        });
    }

    fn stop(self) -> crate::support::process::Output {
        self.running.terminate();
        self.running.wait()
    }
}

#[test]
fn a_bad_config_leaves_the_old_one_running() {
    let db = database();
    let mut agent = Agent::start(&config("griddb", &db));
    agent.deliver(0);
    agent.reload("receivers: [", "not reloading");
    agent.deliver(1);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut unstartable = config("griddb", &db);
    unstartable["receivers"]["fluentforward"]["endpoint"] =
        taken.local_addr().unwrap().to_string().into();
    agent.reload(unstartable, "the earlier one is started again");
    agent.starts += 1;
    agent.deliver(2);
    agent.stop().exits(0);
    assert_eq!(db.rows("c"), json!([[0], [1], [2]]));
}

#[test]
fn a_reload_during_an_outage_takes_accepted_data_to_the_new_endpoint() {
    let old = database();
    let new = database();
    let mut agent = Agent::start(&config("griddb", &old));
    agent.strand_rows(&old);
    agent.reload(config("griddb/renamed", &new), "keep that exporter");
    agent.reload(config("griddb", &new), "reloading the config");
    agent.starts += 1;
    agent.deliver(3);
    agent.stop().exits(0);
    assert_eq!(new.rows("c"), json!([[1], [2], [3]]));
}

#[test]
fn what_is_not_drained_in_time_is_reported() {
    let db = database();
    let mut agent = Agent::start(&without_journal("griddb", &db));
    agent.strand_rows(&db);
    agent
        .stop()
        .exits(3)
        .says("not drained after 1s")
        .prints("kept as dead letters: 2 log records");
}

#[test]
fn events_that_asked_for_no_ack_outlive_a_kill() {
    let db = database();
    let mut config = config("griddb", &db);
    config["service"]["state_directory"] = "state".into();
    let mut agent = Agent::start(&config);
    agent.strand_rows(&db);
    send_with_logger(agent.address(), &[("the-last", (1, None), r#"{"n":3}"#)]);
    let state = agent.job.path("state");
    agent.running.wait_until("the journal has it", |_| {
        let mut search = Command::new("grep");
        search.args(["-rq", "the-last"]).arg(&state);
        search.status().unwrap().success()
    });
    agent.running.kill();
    db.heal();
    let mut again = agent.job.start_with(&["--config", "agent.yaml"]);
    again.wait_until("it has them all", |_| {
        (1..=3).all(|n| db.rows("c").as_array().unwrap().contains(&json!([n])))
    });
}

#[test]
fn a_database_that_returns_while_draining_gets_everything() {
    let db = database();
    let mut patient = config("griddb", &db);
    patient["service"]["drain_timeout"] = "1m".into();
    let mut agent = Agent::start(&patient);
    agent.strand_rows(&db);
    agent.running.terminate();
    let failures = db.failures();
    agent
        .running
        .wait_until("it has tried twice more", |_| db.failures() >= failures + 2);
    db.heal();
    agent.running.wait().exits(0);
    assert_eq!(db.rows("c"), json!([[0], [1], [2]]));
}

#[test]
fn a_reload_keeps_the_file_and_is_refused_without_its_token() {
    let mut config = config("file", &database());
    config["exporters"]["file"] = json!({"path": "out.json"});
    let mut agent = Agent::start(&config);
    agent.deliver(0);
    agent.reload(&config, "reloading the config");
    agent.starts += 1;
    agent.deliver(1);
    config["extensions"] = json!({"bearertokenauth": {"filename": "missing"}});
    config["service"]["extensions"] = json!(["bearertokenauth"]);
    agent.reload(&config, "not reloading");
    agent.deliver(2);
    assert_eq!(
        std::fs::read_to_string(agent.job.path("out.json"))
            .unwrap()
            .lines()
            .count(),
        3
    );
}

#[test]
fn removing_an_exporter_that_turns_out_to_hold_data_is_undone() {
    let db = database();
    let mut buffered = without_journal("griddb", &db);
    buffered["exporters"]["griddb"]["buffer"] =
        json!({"flush_interval": "1h", "chunk_limit_records": 2});
    let mut agent = Agent::start(&buffered);
    // One message without a chunk, so that all three records are accepted together.
    let message = pack(r#"["t",[[1,{"n":1}],[1,{"n":2}],[1,{"n":3}]]]"#);
    let _connection = send_raw(agent.address(), &message);
    agent
        .running
        .wait_until("one record is left in the buffer", |_| {
            db.rows("c") == json!([[1], [2]])
        });
    db.go_down();
    agent.reload(
        without_journal("griddb/renamed", &db),
        "griddb still holds data",
    );
    db.heal();
    agent.stop().exits(0);
    assert_eq!(db.rows("c"), json!([[1], [2], [3]]));
}
