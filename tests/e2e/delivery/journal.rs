//! What a yes means on default settings: the journal, the state directory and default dead letters.

use std::fs;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::protocols::malformed::seqs_in;
use crate::support::dbatcher::{self, Batcher, HELD};
use crate::support::fixtures::{each_once, files_below, log_objects};
use crate::support::http::{self, Response};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::otlp::{self, Agent, JSON, post_logs, request, seqs_in_file};
use crate::support::{eventually, free_address};

/// An OTLP server that answers with a status of the test's choosing, and stores what it says 200
/// to.
struct Backend {
    address: SocketAddr,
    status: Arc<AtomicU16>,
    stored: Arc<Mutex<Vec<u64>>>,
}

impl Backend {
    fn answering(status: u16) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let stored = Arc::new(Mutex::new(Vec::new()));
        let shared = (status.clone(), stored.clone());
        let address = http::serve(move |request| {
            let status = shared.0.load(Ordering::Relaxed);
            if status == 200 {
                shared.1.lock().unwrap().extend(seqs_in(&request.body));
            }
            Some(Response::new(status, ""))
        });
        Self {
            address,
            status,
            stored,
        }
    }

    fn exporter(&self) -> Value {
        json!({"endpoint": format!("http://{}", self.address), "retry_on_failure": {"initial_interval": "20ms", "max_interval": "50ms"}})
    }

    fn recover(&self) {
        self.status.store(200, Ordering::Relaxed);
    }

    fn stored(&self) -> Vec<u64> {
        let mut stored = self.stored.lock().unwrap().clone();
        stored.sort_unstable();
        stored
    }
}

fn to_file() -> Job {
    otlp::job(json!({"file": {"path": "out.json"}}))
}

fn behind_a_slow_batch() -> Job {
    let mut job = to_file();
    job.processor("batch", json!({"timeout": "1h"}));
    job
}

pub fn state_directory(job: &Job) -> PathBuf {
    fs::read_dir(job.path(".local/state/freshet/agents"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
}

/// Starts it again, sends one more record, which waits for the backlog, and stops it.
#[track_caller]
fn catch_up(job: &Job, seq: u64) {
    let agent = Agent::start(job);
    agent.send_logs(seq..seq + 1);
    agent.stop().exits(0);
}

#[test]
fn a_sender_waits_for_no_batch_and_a_kill_loses_nothing() {
    let job = behind_a_slow_batch();
    let agent = Agent::start(&job);
    agent.send_logs(0..10);
    let first_line = agent
        .running
        .kill()
        .stderr
        .lines()
        .next()
        .unwrap()
        .to_owned();
    assert!(
        first_line.ends_with(state_directory(&job).to_str().unwrap()),
        "{first_line}"
    );
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(0..0));
    catch_up(&job, 10);
    catch_up(&job, 11);
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(0..12));
}

#[test]
fn memory_alone_is_a_choice() {
    let mut job = behind_a_slow_batch();
    let agent = Agent::start(job.receiver(json!({"journal": {"enabled": false}})));
    agent.send_logs(0..10);
    agent.running.kill();
    catch_up(&job, 10);
    assert_eq!(seqs_in_file(&job, "out.json"), [10]);
}

#[test]
fn a_restart_during_one_exporters_outage_repeats_nothing_at_the_other() {
    let backend = Backend::answering(503);
    let mut job = otlp::job(json!({"file": {"path": "out.json"}, "otlp_http": backend.exporter()}));
    job.config(json!({"service": {"drain_timeout": "1s"}}));
    for round in 0..3 {
        let agent = Agent::start(&job);
        (0..5).for_each(|index| agent.send_logs(round * 5 + index..round * 5 + index + 1));
        agent
            .stop()
            .exits(0)
            .prints("records in the journal, for the next start");
    }
    backend.recover();
    catch_up(&job, 15);
    assert_eq!(
        (seqs_in_file(&job, "out.json"), backend.stored()),
        (each_once(0..16), each_once(0..16))
    );
}

#[test]
fn a_full_journal_asks_senders_to_retry_until_it_drains() {
    let backend = Backend::answering(503);
    let mut job = otlp::job(json!({"otlp_http": backend.exporter()}));
    let agent = Agent::start(job.receiver(json!({"journal": {"max_size_mib": 1}})));
    let taken = (0..100)
        .take_while(|index| post_logs(agent.http, index * 1000..(index + 1) * 1000) == Some(200))
        .count() as u64;
    assert!((1..100).contains(&taken), "{taken}");
    assert_eq!(post_logs(agent.http, 0..1), Some(503));
    backend.recover();
    assert!(eventually(|| post_logs(
        agent.http,
        taken * 1000..taken * 1000 + 1
    ) == Some(200)));
    agent.stop().exits(0);
    assert_eq!(backend.stored(), each_once(0..taken * 1000 + 1));
}

/// What a replay finds in `folder`.
pub fn seqs_in_letters(folder: &Path) -> Vec<u64> {
    let mut job = Job::replay(folder);
    job.receiver(json!({"starting_time": "2024-01-01", "ending_time": "2100-01-01"}))
        .run()
        .exits(0);
    job.seqs()
}

#[test]
fn rejected_records_are_dead_letters_that_only_their_owner_can_read() {
    let job = otlp::job(json!({"otlp_http": Backend::answering(400).exporter()}));
    let agent = Agent::start(&job);
    agent.send_logs(0..3);
    agent
        .stop()
        .exits(0)
        .prints("kept as dead letters: 3 log records");
    let state = state_directory(&job);
    assert_eq!(
        seqs_in_letters(&state.join("dead-letters/otlp_http")),
        each_once(0..3)
    );
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&state), 0o700);
    for file in files_below(&state.join("dead-letters")) {
        assert_eq!(
            mode(&state.join("dead-letters").join(&file)),
            0o600,
            "{file}"
        );
    }
}

#[test]
fn what_was_accepted_for_an_exporter_that_is_gone_is_kept_and_reported() {
    let mut job = otlp::job(
        json!({"file": {"path": "out.json"}, "otlp_http": Backend::answering(503).exporter()}),
    );
    let agent = Agent::start(job.config(json!({"service": {"drain_timeout": "1s"}})));
    agent.send_logs(0..3);
    agent.stop().exits(0);
    let agent = Agent::start(job.exporter("file", json!({"path": "out.json"})));
    agent.send_logs(3..4);
    agent
        .stop()
        .exits(3)
        .prints("accepted for otlp_http")
        .prints("NOT yet processed");
    assert_eq!(
        seqs_in_letters(&state_directory(&job).join("dead-letters/receiver-otlp")),
        each_once(0..3)
    );
}

#[test]
fn an_exporter_that_is_renamed_gets_the_backlog_and_no_dead_letter_doubles_it() {
    let mut job = otlp::job(json!({"otlp_http": Backend::answering(503).exporter()}));
    let agent = Agent::start(job.config(json!({"service": {"drain_timeout": "1s"}})));
    agent.send_logs(0..3);
    agent.stop().exits(0);
    catch_up(job.exporter("file", json!({"path": "out.json"})), 3);
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(0..4));
    assert!(!state_directory(&job).join("dead-letters").exists());
}

#[test]
fn the_journal_of_a_renamed_receiver_is_no_success() {
    let mut job = behind_a_slow_batch();
    let agent = Agent::start(&job);
    agent.send_logs(0..3);
    agent.running.kill();
    job.config(json!({
        "receivers": {"otlp/new": {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}},
        "service": {"pipelines": {"logs": {"receivers": ["otlp/new"]}, "metrics": null, "traces": null}},
    }));
    let mut renamed = job.start();
    assert_eq!(
        post_logs(
            renamed.announced_address("otlp/new (http): listening on "),
            3..4
        ),
        Some(200)
    );
    renamed.stop().exits(3).prints("journal of receiver otlp,");
}

#[test]
fn a_file_or_a_database_that_is_rotated_is_begun_again() {
    let mut job =
        otlp::job(json!({"file": {"path": "out.json"}, "sqlite": {"path": "freshet.db"}}));
    let agent = Agent::start(job.receiver(json!({"wait_for_delivery": true})));
    agent.send_logs(0..2);
    for name in ["out.json", "freshet.db"] {
        fs::rename(job.path(name), job.path(&format!("old-{name}"))).unwrap();
    }
    agent.send_logs(2..4);
    agent.stop().exits(0);
    assert_eq!(
        (seqs_in_file(&job, "out.json"), job.seqs()),
        (each_once(2..4), each_once(2..4))
    );
    fs::rename(job.path("old-freshet.db"), job.path("freshet.db")).unwrap();
    assert_eq!(
        (seqs_in_file(&job, "old-out.json"), job.seqs()),
        (each_once(0..2), each_once(0..2))
    );
}

#[test]
fn no_agent_sends_the_journal_of_another_config_but_it_tells_of_it() {
    let job = behind_a_slow_batch();
    let agent = Agent::start(&job);
    agent.send_logs(0..3);
    agent.running.kill();
    fs::copy(job.path("config.yaml"), job.path("other.yaml")).unwrap();
    let mut other = job.start_with(&["--config", "other.yaml"]);
    other.wait_until("it warns", |output| {
        output.contains("journal of receiver otlp, which no running agent claims")
    });
    other.stop().exits(0);
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(0..0));
}

#[test]
fn with_nowhere_to_write_a_sender_waits_for_delivery() {
    let mut job = otlp::job(json!({"otlp_http": Backend::answering(400).exporter()}));
    let agent = Agent::start(job.env("HOME", "/dev/null"));
    assert_eq!(post_logs(agent.http, 0..1), Some(400));
    agent.stop().exits(0).says("senders wait for delivery");
}

#[test]
fn a_malformed_field_costs_only_itself_and_a_log_without_a_time_gets_one() {
    let job = otlp::job(json!({"sqlite": {"path": "freshet.db"}}));
    let agent = Agent::start(&job);
    let mut export = otlp::logs(0..3);
    let records = &mut export["resourceLogs"][0]["scopeLogs"][0]["logRecords"];
    records[1]["spanId"] = "not hex".into();
    records[2]["timeUnixNano"] = "0".into();
    let answer = request(
        agent.http,
        ("POST", "/v1/logs"),
        &[JSON],
        export.to_string().as_bytes(),
    )
    .unwrap();
    let partial = serde_json::from_slice::<Value>(answer.body()).unwrap()["partialSuccess"].take();
    assert!(
        answer.status() == 200 && partial["errorMessage"].as_str().unwrap().contains("spanId"),
        "{partial}"
    );
    agent.stop().exits(0);
    assert_eq!(job.seqs(), each_once(0..3));
    assert_eq!(
        job.column::<i64>("SELECT count(*) FROM otel_logs WHERE Timestamp < '2025'"),
        [0]
    );
}

#[test]
fn rows_that_wait_for_their_insert_outlive_a_kill() {
    let mut job = dbatcher::job(json!({"file": {"path": "out.json"}}));
    let batcher = Batcher::start(&mut job);
    (0..3).for_each(|index| batcher.send("t", "a", HELD, json!([[format!("row {index}")]])));
    batcher.running.kill();
    let batcher = Batcher::start(&mut job);
    batcher.send("t", "a", HELD, json!([["row 3"]]));
    batcher
        .stop()
        .exits(0)
        .prints("sent again from the journal of an earlier run: 3 rows");
    let written = fs::read_to_string(job.path("out.json")).unwrap();
    assert_eq!(written.matches("row ").count(), 4, "{written}");
}

#[test]
fn a_stalled_dbatcher_client_is_told_to_retry_at_a_stop() {
    let mut job = dbatcher::job(json!({"debug": {}}));
    let address = free_address();
    let batcher = Batcher::once_listening(job.env("LISTEN", &address.to_string()).start(), address);
    let mut stalled = TcpStream::connect(address).unwrap();
    let head = "POST /?table=t&fields=a&sync=1 HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n";
    stalled.write_all(head.as_bytes()).unwrap();
    // "100 Continue" shows that the body is being waited for.
    stalled.peek(&mut [0]).unwrap();
    batcher.stop().exits(0);
    let answer = std::io::read_to_string(stalled).unwrap();
    assert!(
        answer.contains("503") && answer.contains("stopping"),
        "{answer}"
    );
}

#[test]
fn a_replay_opens_no_port_and_makes_no_state_directory() {
    let job = Job::replay(&MockS3::holding(log_objects(1, 3)));
    job.run()
        .exits(0)
        .never_says("listening")
        .never_says("metrics are not served");
    assert!(!job.path(".local").exists());
}
