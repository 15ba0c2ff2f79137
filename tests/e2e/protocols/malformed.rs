//! One bad field or record never costs the others.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use freshet_codec::{Limits, decode_object};
use freshet_model::{Data, Signal, find_attribute, text};
use serde_json::json;
use tempfile::TempDir;

use crate::support::fixtures::{each_once, files_below, key, logs, write_file};
use crate::support::http::{self, Response};
use crate::support::job::Job;
use crate::support::otlp::{self, Agent, seqs_in_file};

const RECORDS: u64 = 1000;

pub fn seqs_in(bytes: &[u8]) -> Vec<u64> {
    let decoded = decode_object(bytes, Some(Signal::Logs), &Limits::default()).unwrap();
    let [Data::Logs(groups)] = &decoded[..] else {
        panic!("{decoded:?}")
    };
    let records = groups
        .iter()
        .flat_map(|group| &group.scope_logs)
        .flat_map(|scope| &scope.log_records);
    records
        .map(|record| {
            text::of(find_attribute(&record.attributes, "seq"))
                .parse()
                .unwrap()
        })
        .collect()
}

#[derive(Default)]
struct Seen {
    requests: usize,
    stored: Vec<u64>,
}

/// An OTLP server that stores a request unless `objection` has an answer to its records.
fn server(
    objection: impl Fn(&[u64]) -> Option<Response> + Clone + Send + 'static,
) -> (SocketAddr, Arc<Mutex<Seen>>) {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let shared = seen.clone();
    let address = http::serve(move |request| {
        let seqs = seqs_in(&request.body);
        let mut seen = shared.lock().unwrap();
        seen.requests += 1;
        objection(&seqs).or_else(|| {
            seen.stored.extend(seqs);
            Some(Response::new(200, ""))
        })
    });
    (address, seen)
}

fn refusing(bad: BTreeSet<u64>) -> (SocketAddr, Arc<Mutex<Seen>>) {
    server(move |seqs| {
        seqs.iter()
            .any(|seq| bad.contains(seq))
            .then(|| Response::new(400, "too old"))
    })
}

fn archive() -> TempDir {
    let directory = TempDir::new().unwrap();
    write_file(
        &directory.path().join(key("13:00", "logs_1.json")),
        logs(0..RECORDS),
    );
    directory
}

fn replay(archive: &TempDir, address: SocketAddr) -> Job {
    let mut job = Job::replay(archive.path());
    let endpoint = format!("http://{address}");
    job.exporter(
        "otlp_http",
        json!({"endpoint": endpoint, "timeout": "2m", "dead_letter": {"directory": "dead"}}),
    );
    job
}

fn dead_letters(job: &Job) -> Vec<u64> {
    let files = files_below(&job.path("dead"))
        .into_iter()
        .filter(|file| !file.ends_with(".reason"));
    let mut seqs = Vec::from_iter(
        files.flat_map(|file| seqs_in(&fs::read(job.path("dead").join(file)).unwrap())),
    );
    seqs.sort_unstable();
    seqs
}

#[test]
fn only_the_records_that_a_server_objects_to_are_rejected() {
    let scattered = BTreeSet::from([0, 499, 500, RECORDS - 1]);
    // So many at the start that the server seems at first to refuse everything.
    let leading = BTreeSet::from_iter((0..200).chain([300, 600]));
    for (encoding, bad) in [
        ("proto", scattered.clone()),
        ("json", scattered),
        ("proto", leading),
    ] {
        let (address, seen) = refusing(bad.clone());
        let archive = archive();
        let mut job = replay(&archive, address);
        job.tune_exporter(json!({"encoding": encoding}))
            .run()
            .exits(0);
        let mut stored = seen.lock().unwrap().stored.clone();
        stored.sort_unstable();
        assert_eq!(
            stored,
            Vec::from_iter((0..RECORDS).filter(|seq| !bad.contains(seq)))
        );
        assert_eq!(dead_letters(&job), Vec::from_iter(bad));
    }
}

#[test]
fn a_server_that_refuses_everything_is_not_asked_about_every_record() {
    let (address, seen) = refusing(BTreeSet::from_iter(0..RECORDS));
    let archive = archive();
    let job = replay(&archive, address);
    job.run().says("too old");
    assert!(seen.lock().unwrap().requests <= 150);
    assert_eq!(dead_letters(&job), each_once(0..RECORDS));
}

#[test]
fn a_failure_during_the_search_rejects_no_good_record() {
    let (address, seen) = server(|seqs| match seqs {
        [500, ..] => Some(Response::new(401, "")),
        _ => seqs.contains(&7).then(|| Response::new(400, "too old")),
    });
    let archive = archive();
    let mut job = replay(&archive, address);
    job.receiver(json!({"delete_on_read": true})).run().exits(3);
    assert_eq!(seen.lock().unwrap().stored.len(), 499);
    assert_eq!(files_below(archive.path()).len(), 1);
    assert!(!job.path("dead").exists() || dead_letters(&job).iter().all(|seq| *seq == 7));
}

#[test]
fn a_partial_success_that_refuses_every_record_rejects_them() {
    let (address, _) = server(|seqs| {
        Some(Response::new(
            200,
            json!({"partialSuccess": {"rejectedLogRecords": seqs.len()}}).to_string(),
        ))
    });
    let archive = archive();
    let job = replay(&archive, address);
    job.run().prints("kept as dead letters");
    assert_eq!(dead_letters(&job), each_once(0..RECORDS));
}

#[test]
fn a_grpc_request_that_is_an_invalid_argument_is_halved_too() {
    // The far end refuses a whole request if any of its records makes this statement fail.
    let statement = r#"set(log.body, ParseJSON(log.body)) where log.attributes["seq"] == 7"#;
    let mut far = otlp::job(json!({"file": {"path": "out.json"}}));
    far.receiver(json!({"wait_for_delivery": true}))
        .config(json!({
            "processors": {"transform": {"error_mode": "propagate", "log_statements": [statement]}},
            "service": {"pipelines": {"logs": {"processors": ["transform"]}}},
        }));
    let agent = Agent::start(&far);
    let archive = archive();
    let mut near = Job::replay(archive.path());
    let endpoint = format!("http://{}", agent.grpc);
    near.exporter(
        "otlp_grpc",
        json!({"endpoint": endpoint, "timeout": "2m", "dead_letter": {"directory": "dead"}}),
    );
    near.run().exits(0);
    agent.stop();
    assert_eq!(
        seqs_in_file(&far, "out.json"),
        Vec::from_iter((0..RECORDS).filter(|seq| *seq != 7))
    );
    assert_eq!(dead_letters(&near), [7]);
}
