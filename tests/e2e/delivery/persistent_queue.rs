//! `sending_queue.storage`: kills, outages, a full disk, and space that is given back.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Resource, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::job::Job;
use crate::support::otlp::{self, Agent, address, post_logs, request, seqs_in_file};
use crate::support::proxy::Proxy;

/// A second collector that writes to a file, behind a proxy.
struct Backend {
    proxy: Proxy,
    _agent: Agent,
    job: Job,
}

impl Backend {
    fn up() -> Self {
        let mut job = otlp::job(json!({"file": {"path": "out.json"}}));
        let agent = Agent::start(job.receiver(json!({"wait_for_delivery": true})));
        Self {
            proxy: Proxy::to(&agent.http.to_string()),
            _agent: agent,
            job,
        }
    }

    fn down() -> Self {
        let backend = Self::up();
        backend.proxy.go_down();
        backend
    }

    /// A collector that sends here, and answers its own senders once their data is on disk.
    fn sender(&self, queue: Value) -> Job {
        let mut job = otlp::job(json!({"otlp_http": {
            "endpoint": self.proxy.url(),
            "retry_on_failure": {"initial_interval": "50ms", "max_interval": "200ms"},
            "sending_queue": {"storage": "file_storage"},
        }}));
        job.config(json!({"extensions": {"file_storage": {"directory": "state"}}}));
        job.receiver(json!({"wait_for_delivery": true}))
            .tune_exporter(json!({"sending_queue": queue}));
        job
    }

    fn seqs(&self) -> Vec<u64> {
        seqs_in_file(&self.job, "out.json")
    }

    #[track_caller]
    fn receives(&self, seqs: Range<u64>) {
        assert!(
            eventually(|| self.seqs().len() >= seqs.clone().count()),
            "some never arrived"
        );
        assert_eq!(self.seqs(), Vec::from_iter(seqs));
    }
}

fn disk_bytes(job: &Job) -> u64 {
    let files = fs::read_dir(job.path("state/freshet.queues/otlp_http")).unwrap();
    files
        .filter_map(|file| Some(file.ok()?.metadata().ok()?.len()))
        .sum()
}

/// Posts batches of `size` records until one is refused, and returns how many records were taken.
fn fill(agent: &Agent, size: u64) -> u64 {
    let refused = |first: &u64| post_logs(agent.http, *first..first + size) != Some(200);
    (0..1000)
        .map(|batch| batch * size)
        .find(refused)
        .expect("it never filled")
}

#[test]
fn kills_lose_no_acknowledged_record() {
    let kills = env::var("FRESHET_QUEUE_KILLS").map_or(6, |kills| kills.parse().unwrap());
    let backend = Backend::up();
    let mut rng = fastrand::Rng::with_seed(1);
    let job = backend.sender(json!({"sizer": "bytes", "queue_size": 1 << 30}));
    let mut acknowledged = BTreeSet::new();
    for round in 0..kills {
        if round % 3 == 0 {
            backend.proxy.go_down()
        } else {
            backend.proxy.recover()
        }
        let Agent { running, http, .. } = Agent::start(&job);
        let send = |first: u64| {
            let batches = (first..).step_by(10).map(|first| first..first + 10);
            Vec::from_iter(
                batches
                    .take_while(|seqs| post_logs(http, seqs.clone()) == Some(200))
                    .flatten(),
            )
        };
        let always = round << 32..(round << 32) + 10;
        assert_eq!(post_logs(http, always.clone()), Some(200));
        acknowledged.extend(always);
        thread::scope(|scope| {
            let senders =
                [1, 2, 3].map(|sender| scope.spawn(move || send(round << 32 | sender << 24)));
            thread::sleep(Duration::from_millis(rng.u64(..200)));
            running.kill();
            acknowledged.extend(
                senders
                    .into_iter()
                    .flat_map(|sender| sender.join().unwrap()),
            );
        });
    }

    backend.proxy.recover();
    let agent = Agent::start(&job);
    let lost = || {
        acknowledged
            .difference(&backend.seqs().into_iter().collect())
            .count()
    };
    assert!(eventually(|| lost() == 0), "{} records were lost", lost());
    agent.stop().exits(0);
    let stored = backend.seqs();
    let repeated = stored.windows(2).filter(|pair| pair[0] == pair[1]).count();
    println!(
        "{kills} kills: {} acknowledged, {} lost, {repeated} repeated",
        acknowledged.len(),
        lost()
    );
}

#[test]
fn a_full_queue_holds_senders_back_outlasts_a_stop_and_gives_its_space_back() {
    let backend = Backend::down();
    let job = backend.sender(json!({"sizer": "bytes", "queue_size": 3_000_000}));
    let agent = Agent::start(&job);
    let taken = fill(&agent, 2000);
    assert!((3_000_000..3_200_000).contains(&disk_bytes(&job)));
    assert_eq!(post_logs(agent.http, 0..1), Some(503));
    agent
        .stop()
        .exits(0)
        .prints(&format!("for the next start: {taken}"))
        .never_says("could not write");

    backend.proxy.recover();
    let agent = Agent::start(&job);
    backend.receives(0..taken);
    assert!(eventually(|| disk_bytes(&job) == 0));
    agent.send_logs(taken..taken + 1);
    agent.stop().exits(0).never_says("for the next start");
    backend.receives(0..taken + 1);
    assert_eq!(disk_bytes(&job), 0);
}

#[test]
fn a_size_in_requests_or_items_is_honoured_and_readiness_and_metrics_show_it() {
    for (sizer, size, taken) in [("requests", 3, 30), ("items", 50, 50)] {
        let backend = Backend::down();
        let mut job = backend.sender(json!({"sizer": sizer, "queue_size": size}));
        let prometheus = json!({"host": "127.0.0.1", "port": 0});
        job.config(json!({
            "extensions": {"health_check": {"endpoint": "127.0.0.1:0"}},
            "service": {
                "extensions": ["health_check"],
                "telemetry": {"metrics": {"readers": [{"pull": {"exporter": {"prometheus": prometheus}}}]}},
            },
        }));
        let mut agent = Agent::start(&job);
        assert_eq!(fill(&agent, 10), taken);
        let log = agent.running.output().stderr;
        let get = |listener: &str, path| {
            let line = log
                .lines()
                .find(|line| line.contains(listener) && line.contains("listening on "));
            let address = line
                .expect(&log)
                .split("listening on ")
                .nth(1)
                .unwrap()
                .split(' ')
                .next()
                .unwrap();
            let page = request(address.parse().unwrap(), ("GET", path), &[], &[]).unwrap();
            String::from_utf8(page.into_body()).unwrap()
        };
        assert!(get("health_check", "/ready").contains("its persistent queue is full"));
        let metrics = get("metrics", "/metrics");
        for name in [
            "otelcol_exporter_queue_size{",
            "otelcol_exporter_queue_capacity{",
        ] {
            let shows = |line: &str| line.starts_with(name) && line.ends_with(&format!(" {size}"));
            assert!(metrics.lines().any(shows), "{metrics}");
        }
    }
}

#[test]
fn a_full_disk_loses_nothing_and_the_queue_recovers_by_itself() {
    for wait_for_delivery in [true, false] {
        let backend = Backend::down();
        let mut job = backend.sender(json!({}));
        job.receiver(json!({"wait_for_delivery": wait_for_delivery}));
        // No file may pass 200 blocks. With the signal ignored, a write past that fails as on a
        // full disk.
        let script =
            "trap '' XFSZ; ulimit -S -f 200; echo $$ > pid; exec \"$0\" --config config.yaml";
        let mut running = job.start_program(
            Path::new("/bin/sh"),
            &["-c", script, env!("CARGO_BIN_EXE_freshet")],
        );
        let mut agent = Agent {
            grpc: address(&mut running, "grpc"),
            http: address(&mut running, "http"),
            running,
        };
        let taken = fill(&agent, 500);
        assert!(taken > 0);
        agent.running.wait_until("it says why", |output| {
            output.contains("senders are held back")
        });
        assert_eq!(post_logs(agent.http, 0..1), Some(503));

        let pid = Pid::from_raw(
            fs::read_to_string(job.path("pid"))
                .unwrap()
                .trim()
                .parse()
                .unwrap(),
        );
        prlimit(pid, Resource::Fsize, getrlimit(Resource::Fsize)).unwrap();
        assert!(eventually(
            || post_logs(agent.http, taken..taken + 1) == Some(200)
        ));
        backend.proxy.recover();
        backend.receives(0..taken + 1);
        agent.stop().exits(0).says("can be written again");
    }
}

#[test]
fn what_outlasts_the_retries_is_sent_again_and_a_silent_back_end_does_not_hold_up_the_stop() {
    let backend = Backend::down();
    let mut job = backend.sender(json!({}));
    job.tune_exporter(json!({"timeout": "1h", "retry_on_failure": {"enabled": false}}));
    let mut agent = Agent::start(&job);
    agent.send_logs(0..5);
    agent.running.wait_until("it fails", |output| {
        output.contains("keeping 5 log records")
    });
    backend.proxy.recover();
    backend.receives(0..5);

    backend.proxy.freeze_after(0);
    agent.send_logs(5..8);
    agent
        .stop()
        .exits(0)
        .prints("for the next start")
        .never_says("not drained");
}

#[test]
fn gathering_batches_does_not_hold_a_full_queue() {
    let backend = Backend::up();
    let batch = json!({"min_size": 1000, "flush_timeout": "1h"});
    let job = backend.sender(json!({"queue_size": 2, "block_on_overflow": true, "batch": batch}));
    let agent = Agent::start(&job);
    (0..6).for_each(|seq| agent.send_logs(seq..seq + 1));
    agent.stop().exits(0);
    backend.receives(0..6);
}

#[test]
fn damage_and_a_forgotten_queue_are_reported() {
    let backend = Backend::down();
    let mut job = backend.sender(json!({}));
    let agent = Agent::start(&job);
    (0..3).for_each(|seq| agent.send_logs(seq..seq + 1));
    agent.running.kill();
    let file = fs::read_dir(job.path("state/freshet.queues/otlp_http"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let mut bytes = fs::read(&file).unwrap();
    bytes[40] ^= 1;
    fs::write(&file, bytes).unwrap();

    job.config(json!({"service": {"extensions": ["file_storage"]}}));
    job.tune_exporter(json!({"sending_queue": {"storage": null}}));
    Agent::start(&job)
        .stop()
        .exits(3)
        .says("a persistent queue of the exporter otlp_http, which no longer uses it");

    backend.proxy.recover();
    let agent =
        Agent::start(job.tune_exporter(json!({"sending_queue": {"storage": "file_storage"}})));
    backend.receives(1..3);
    agent
        .stop()
        .exits(0)
        .says("torn or damaged")
        .never_says("no longer uses it");
}

#[test]
fn wait_for_result_makes_the_receiver_wait() {
    let backend = Backend::down();
    let mut job = backend.sender(json!({"storage": null, "wait_for_result": true}));
    job.receiver(json!({"wait_for_delivery": false}))
        .tune_exporter(json!({"retry_on_failure": {"enabled": false}}));
    let agent = Agent::start(&job);
    assert_eq!(post_logs(agent.http, 0..1), Some(503));
    backend.proxy.recover();
    agent.send_logs(1..2);
    assert_eq!(backend.seqs(), [1]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let refused = |queue: Value, pipeline: &str, why: &str| {
        let mut job = Job::empty();
        job.config(json!({
            "extensions": {"file_storage": {"directory": "state"}},
            "receivers": {"otlp": {"protocols": {"http": {}}}, "dbatcher": {}},
            "exporters": {"clickhouse": {"endpoint": "http://127.0.0.1:8123", "sending_queue": queue}},
            "service": {"pipelines": {pipeline: {
                "receivers": [if pipeline == "rows" { "dbatcher" } else { "otlp" }],
                "exporters": ["clickhouse"],
            }}},
        }));
        job.run_with(&["validate", "--config", "config.yaml"])
            .exits(1)
            .says(why);
    };
    refused(
        json!({"storage": "file_storage/other"}),
        "logs",
        "is not configured under extensions",
    );
    refused(
        json!({"storage": "file_storage", "wait_for_result": true}),
        "logs",
        "cannot be used with `storage`",
    );
    refused(
        json!({"storage": "file_storage"}),
        "rows",
        "cannot hold rows",
    );
}
