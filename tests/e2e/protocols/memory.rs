//! `memory_limiter` as a bound on what requests grow to, and fairness among senders.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::fixtures::gzip;
use crate::support::job::Job;
use crate::support::otlp::{self, Agent, JSON};
use crate::support::{dbatcher, fluent, free_address};

const LIMIT_MIB: u64 = 160;
const RETRY_AFTER: Duration = Duration::from_secs(1);

fn limited(exporters: Value) -> Job {
    let mut job = otlp::job(exporters);
    job.processor("memory_limiter", json!({"limit_mib": LIMIT_MIB}));
    job
}

fn post(address: SocketAddr, headers: &[(&str, &str)], body: &[u8]) -> u16 {
    let headers = [&[JSON], headers].concat();
    let answer = otlp::request(address, ("POST", "/v1/logs"), &headers, body);
    answer.unwrap().status().as_u16()
}

#[track_caller]
fn assert_stayed_within_limit(agent: Agent) {
    let peak = agent.running.peak_mib();
    agent.stop();
    assert!(peak < LIMIT_MIB, "{peak} MiB");
}

#[test]
fn a_large_resource_is_repeated_for_only_some_records_at_a_time() {
    let mut request = otlp::logs(0..3000);
    request["resourceLogs"][0]["resource"]["attributes"][0]["value"]["stringValue"] =
        "r".repeat(100_000).into();
    let mut job = limited(json!({"file": {"path": "/dev/null", "record_per_line": true}}));
    job.receiver(json!({"wait_for_delivery": true}));
    let agent = Agent::start(&job);
    assert_eq!(post(agent.http, &[], request.to_string().as_bytes()), 200);
    assert_stayed_within_limit(agent);
}

#[test]
fn a_flood_of_empty_records_is_refused_within_the_limit() {
    let mut job = limited(json!({"sqlite": {"path": "freshet.db"}}));
    job.config(json!({
        "receivers": {"fluentforward": {"endpoint": "127.0.0.1:0"}},
        "service": {"pipelines": {"logs": {"receivers": ["otlp", "fluentforward"]}}},
    }));
    let mut agent = Agent::start(&job);
    let records = "{},".repeat(3_000_000);
    let flood = gzip(format!(
        r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{records}{{}}]}}]}}]}}"#
    ));
    assert_eq!(
        post(agent.http, &[("content-encoding", "gzip")], &flood),
        413
    );

    let entries = gzip(b"\x92\x01\x80".repeat(5 << 20));
    let length = u32::try_from(entries.len()).unwrap().to_be_bytes();
    let options = b"\x82\xaacompressed\xa4gzip\xa5chunk\xa1c";
    let message = [&b"\x93\xa1t\xc6"[..], &length, &entries, options].concat();
    let mut connection = fluent::send_raw(fluent::address(&mut agent.running), &message);
    assert_eq!(fluent::read_ack(&mut connection), None);
    agent.send_logs(0..1);
    assert_stayed_within_limit(agent);
}

#[test]
fn a_request_that_needs_the_whole_budget_gets_in_beside_small_ones() {
    let mut job = otlp::job(json!({"file": {"path": "/dev/null"}}));
    job.config(json!({
        "processors": {"batch": {"timeout": "1h"}, "memory_limiter": {"limit_mib": 48}},
        "service": {"pipelines": {"logs": {"processors": ["memory_limiter", "batch"]}}},
    }));
    let agent = Agent::start(&job);
    let mut large = otlp::logs(0..1);
    large["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["body"]["stringValue"] =
        "x".repeat(3 << 20).into();
    let is_done = AtomicBool::new(false);
    agent.send_logs(0..1);
    let statuses = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                otlp::post_logs(agent.http, 0..1);
            }
        });
        // It may meet a moment when the budget is full, as any request may, and is then sent again.
        let send = || post(agent.http, &[], large.to_string().as_bytes());
        let statuses = [(); 3].map(|()| {
            let mut status = send();
            for _ in 0..4 {
                if status == 503 {
                    std::thread::sleep(RETRY_AFTER);
                    status = send();
                }
            }
            status
        });
        is_done.store(true, Ordering::Relaxed);
        statuses
    });
    assert_eq!(statuses, [200; 3]);
}

#[test]
fn slow_senders_of_one_receiver_leave_room_for_another() {
    let listen = free_address();
    let mut job = dbatcher::job(json!({"debug": {}}));
    job.env("LISTEN", &listen.to_string()).config(json!({
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": "127.0.0.1:0"}}}},
        "processors": {"memory_limiter": {"limit_mib": 48}},
        "service": {"pipelines": {"logs": {"receivers": ["otlp"], "processors": ["memory_limiter"], "exporters": ["debug"]}}},
    }));
    let mut running = job.start();
    let address = otlp::address(&mut running, "http");
    let batcher = dbatcher::Batcher::once_listening(running, listen);
    // Together they have sent more than the whole budget, and none of them ever ends.
    let stall = |_| {
        let mut connection = TcpStream::connect(address).unwrap();
        let head = "POST /v1/logs HTTP/1.1\r\nhost: h\r\ncontent-type: application/json\r\ncontent-length: 999999\r\n\r\n";
        // A refused one may be hung up on.
        let _ = connection.write_all(&[head.as_bytes(), &[b' '; 100_000]].concat());
        connection
    };
    let _stalled = Vec::from_iter((0..120).map(stall));
    let rows = json!([["x".repeat(500_000)]]).to_string();
    assert_eq!(batcher.post_raw("table=t&fields=a&sync=1", &rows).0, 200);
}
