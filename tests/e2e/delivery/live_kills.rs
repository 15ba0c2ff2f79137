//! Live receivers on their default settings, killed again and again under load.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::faults::setting;
use crate::protocols::filelog::SetOnDrop;
use crate::support::fixtures::NANOS;
use crate::support::job::Job;
use crate::support::otlp::{self, JSON, post_logs, request, seqs_in_file};
use crate::support::process::Running;
use crate::support::{dbatcher, eventually, free_address};

const SENDERS: u64 = 4;
const MINUTE: u64 = 60_000_000_000;
/// The requests that one sender may number.
const STRIDE: u64 = 10_000_000;

/// Has each sender `send` its requests 0, 1, 2 and so on, each once. Returns the senders and
/// numbers that got a yes.
fn acknowledged_across_kills(job: &Job, send: impl Fn(u64, u64) -> bool + Sync) -> Vec<(u64, u64)> {
    let kills = setting("FRESHET_FAULT_KILLS", 8);
    let done = AtomicBool::new(false);
    let sender = |sender: u64| {
        let mut acknowledged = Vec::new();
        for number in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
            if send(sender, number) {
                acknowledged.push((sender, number));
            } else {
                thread::sleep(Duration::from_millis(10));
            }
        }
        acknowledged
    };
    thread::scope(|scope| {
        let senders = Vec::from_iter((0..SENDERS).map(|index| scope.spawn(move || sender(index))));
        let stop_senders = SetOnDrop(&done);
        let mut random = Rng::with_seed(setting("FRESHET_FAULT_SEED", 1));
        for _ in 0..kills {
            let running = start(job);
            // Some runs end while they send what the last has left, and some after a snapshot.
            let longest = if random.bool() { 300 } else { 1800 };
            thread::sleep(Duration::from_millis(random.u64(..longest)));
            running.kill();
        }
        drop(stop_senders);
        senders
            .into_iter()
            .flat_map(|sender| sender.join().unwrap())
            .collect()
    })
}

fn start(job: &Job) -> Running {
    let mut running = job.start();
    running.wait_until("it listens", |output| output.contains("listening on"));
    running
}

fn otlp_job(
    address: SocketAddr,
    signal: &str,
    processor: &str,
    settings: Value,
    exporters: Value,
) -> Job {
    let mut job = otlp::job(exporters);
    job.receiver(json!({"protocols": {"grpc": null, "http": {"endpoint": address}}}))
        .processor(processor, settings);
    for other in ["logs", "metrics", "traces"]
        .into_iter()
        .filter(|other| *other != signal)
    {
        job.config(json!({"service": {"pipelines": {other: null}}}));
    }
    job
}

#[track_caller]
fn assert_none_lost(acknowledged: &[(u64, u64)], stored: &[u64]) {
    let distinct = BTreeSet::from_iter(stored);
    let lost = Vec::from_iter(
        acknowledged
            .iter()
            .filter(|(sender, number)| !distinct.contains(&(sender * STRIDE + number))),
    );
    println!(
        "{} acknowledged: {} lost, {} repeated",
        acknowledged.len(),
        lost.len(),
        stored.len() - distinct.len()
    );
    assert!(!acknowledged.is_empty() && lost.is_empty(), "lost {lost:?}");
}

#[test]
fn kills_lose_no_log_record_that_waits_in_batch() {
    let address = free_address();
    let job = otlp_job(
        address,
        "logs",
        "batch",
        json!({"timeout": "500ms"}),
        json!({"file": {"path": "out.json"}}),
    );
    let send = |sender, number| {
        post_logs(
            address,
            sender * STRIDE + number..sender * STRIDE + number + 1,
        ) == Some(200)
    };
    let acknowledged = acknowledged_across_kills(&job, send);
    let running = start(&job);
    // A new request is taken only after those of earlier runs.
    assert!(eventually(|| send(SENDERS, 0)));
    running.stop().exits(0);
    assert_none_lost(&acknowledged, &seqs_in_file(&job, "out.json"));
}

#[test]
fn kills_lose_no_row_that_dbatcher_has_gathered() {
    let address = free_address();
    let mut job = dbatcher::job(json!({"file": {"path": "out.json"}}));
    job.env("LISTEN", &address.to_string());
    let send = |sender: u64, number: u64| {
        let target = ("POST", "/?table=t&fields=seq&timeout_ms=500&max_rows=10000");
        let row = format!("[[\"seq={}\"]]", sender * STRIDE + number);
        request(address, target, &[], row.as_bytes()).is_ok_and(|answer| answer.status() == 200)
    };
    let acknowledged = acknowledged_across_kills(&job, send);
    let running = start(&job);
    assert!(eventually(|| send(SENDERS, 0)));
    running.stop().exits(0);
    let written = std::fs::read_to_string(job.path("out.json")).unwrap();
    let stored = written
        .split("seq=")
        .skip(1)
        .map(|rest| rest.split_once('"').unwrap().0.parse().unwrap());
    assert_none_lost(&acknowledged, &Vec::from_iter(stored));
}

/// Each of a window's ten points adds a decimal digit of its own, so its total says how often each
/// was counted.
#[test]
fn kills_lose_no_point_of_an_open_window_and_count_none_twice() {
    let address = free_address();
    let job = otlp_job(
        address,
        "metrics",
        "aggregate",
        json!({"period": "10m"}),
        json!({"sqlite": {"path": "freshet.db"}}),
    );
    let send = |sender: u64, number: u64| {
        let point = json!({"timeUnixNano": NANOS + number * MINUTE + 1, "asInt": 10_u64.pow(number as u32 % 10)});
        let metric = json!({"name": sender.to_string(), "sum": {"aggregationTemporality": 1, "dataPoints": [point]}});
        let body =
            json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}).to_string();
        request(address, ("POST", "/v1/metrics"), &[JSON], body.as_bytes())
            .is_ok_and(|answer| answer.status() == 200)
    };
    let acknowledged = acknowledged_across_kills(&job, send);
    let running = start(&job);
    let end = acknowledged.iter().map(|(_, number)| number).max().unwrap() + 100_000;
    for (sender, number) in (0..SENDERS).flat_map(|sender| [(sender, end), (sender, end + 1)]) {
        assert!(eventually(|| send(sender, number)));
    }
    running.stop().exits(0).never_says("dead letters");

    let windows = "SELECT MetricName || ' ' || ((unixepoch(StartTimeUnix) - 1709298000) / 60) || ' ' || CAST(Value AS INTEGER) \
                   FROM otel_metrics_sum";
    let mut totals = BTreeMap::new();
    for row in job.column::<String>(windows) {
        let [sender, first, total] =
            Vec::from_iter(row.split(' ').map(|part| part.parse::<u64>().unwrap()))[..]
        else {
            panic!("{row}")
        };
        let earlier = totals.insert(sender * STRIDE + first, total);
        assert!(
            earlier.is_none_or(|earlier| earlier == total),
            "two totals for one window: {row} and {earlier:?}"
        );
    }
    let mut counted = Vec::new();
    for (first, total) in totals {
        for place in 0..10 {
            let times = total / 10_u64.pow(place) % 10;
            assert!(times <= 1, "a point was counted {times} times");
            counted.extend((times == 1).then_some(first + u64::from(place)));
        }
    }
    assert_none_lost(&acknowledged, &counted);
}
