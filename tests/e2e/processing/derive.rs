//! Replays through the `derive` processor.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::faults::fault_schedule::{Counter, FaultSchedule};
use crate::faults::setting;
use crate::faults::targets::{Deduplication, Sqlite, Target};
use crate::support::fixtures::{NANOS, key, log_request, write_file};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::{eventually, project_path};

const SECOND: u64 = 1_000_000_000;
const HOSTS: u64 = 3;
const STEP_SECONDS: u64 = 8;

#[test]
fn the_example_turns_counters_into_rates_once() {
    let job = Job::empty();
    let example = project_path("examples/counter-to-rate.yaml");
    let counters = project_path("testdata/counters");
    let directory = format!("receivers.filerehydration.directory={}", counters.display());
    let database = "exporters.sqlite.path=freshet.db";
    for _ in 0..2 {
        job.run_with(&[
            "--config",
            example.to_str().unwrap(),
            "--set",
            &directory,
            "--set",
            database,
        ])
        .exits(0);
        let rates =
            "SELECT Value FROM otel_metrics_gauge ORDER BY Attributes ->> 'device', TimeUnix";
        assert_eq!(
            job.column::<f64>(rates),
            [80_000.0, 160_000.0, 40_000.0, 800.0, 800.0, 480.0]
        );
    }
}

/// Rises by a rate of its own in each step, so that a wrong baseline gives a wrong rate.
fn counter(step: u64, host: u64) -> u64 {
    (0..=step).map(|step| rate(step, host) * STEP_SECONDS).sum()
}

fn rate(step: u64, host: u64) -> u64 {
    step * HOSTS + host
}

/// The counter of each host at one step, as a logs object and a metrics object.
fn objects(step: u64) -> [(&'static str, String); 2] {
    let time = NANOS + step * STEP_SECONDS * SECOND;
    let number = |key, number: u64| json!({"key": key, "value": {"intValue": number}});
    let record = |host| json!({"timeUnixNano": time, "attributes": [number("host", host), number("n", counter(step, host))]});
    let point = |host| json!({"timeUnixNano": time, "attributes": [number("host", host)], "asInt": counter(step, host)});
    let sum =
        json!({"aggregationTemporality": 2, "dataPoints": Value::from_iter((0..HOSTS).map(point))});
    let metrics =
        json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "n", "sum": sum}]}]}]});
    [
        ("logs", log_request((0..HOSTS).map(record))),
        ("metrics", metrics.to_string()),
    ]
}

#[test]
fn a_replay_that_is_killed_again_and_again_stores_each_rate_once() {
    let kills = setting("FRESHET_FAULT_KILLS", 8).min(30);
    let seed = setting("FRESHET_FAULT_SEED", 1);
    let mut rng = Rng::with_seed(seed);
    let bucket = Bucket::new();
    let target = Sqlite(Deduplication::On);
    let mut job = Job::replay(&bucket);
    let s3 = bucket.tap();
    let mishaps = Counter::default();
    job.processor(
        "derive",
        json!({"key1": "n", "identity": ["host"], "reorder_window": "1m"}),
    );
    job.config(json!({"service": {"pipelines": {"traces": null}}}));
    job.receiver(json!({"endpoint": s3.url(), "concurrency": 2, "poll_timeout": "1s"}));
    let steps = 20 * kills;
    for step in 0..steps {
        let minute = step * STEP_SECONDS / 60;
        for (signal, body) in objects(step) {
            let partition = format!("{}:{:02}", 13 + minute / 60, minute % 60);
            bucket.put(
                &key(&partition, &format!("{signal}_{}.json", rng.u64(..))),
                body.into_bytes(),
            );
        }
    }

    let mut killed = 0;
    for _ in 0..kills {
        let mut fault_schedule = FaultSchedule::new(rng.fork(), mishaps.clone());
        s3.set(move |_| fault_schedule.at_s3());
        let mut run = job.receiver(json!({"unit_records": rng.u64(2..8)})).start();
        for _ in 0..rng.u8(1..6) {
            let mark = target.write_mark(&job);
            assert!(eventually(
                || target.write_mark(&job) != mark || run.has_ended()
            ));
        }
        sleep(Duration::from_millis(rng.u64(..10)));
        let output = run.kill();
        assert!(
            matches!(output.code, None | Some(0)),
            "seed {seed}: {output}"
        );
        killed += u64::from(output.code.is_none());
    }
    s3.set(|_| None);
    job.receiver(json!({"poll_timeout": "100s"}))
        .run()
        .exits(0)
        .never_says("derive:");
    assert!(
        killed * 2 >= kills,
        "seed {seed}: only {killed} runs were killed"
    );

    let rates = Vec::from_iter(
        (1..steps).flat_map(|step| (0..HOSTS).map(move |host| rate(step, host) as f64)),
    );
    let points =
        job.column::<f64>("SELECT Value FROM otel_metrics_gauge ORDER BY TimeUnix, Attributes");
    assert_eq!(points, rates, "seed {seed}");
    let fields =
        "SELECT LogAttributes ->> 'n' FROM otel_logs ORDER BY Timestamp, LogAttributes ->> 'host'";
    let expected = (0..HOSTS)
        .map(|_| String::new())
        .chain(rates.iter().map(f64::to_string));
    assert_eq!(
        job.column::<String>(fields),
        Vec::from_iter(expected),
        "seed {seed}"
    );
}

#[test]
fn baselines_outlive_a_run_and_a_late_object_is_counted() {
    let archive = tempfile::tempdir().unwrap();
    let mut job = Job::replay(archive.path());
    job.processor("derive", json!({"key1": "n"}));
    job.config(json!({"service": {"pipelines": {"traces": null, "logs": null}}}));
    let replay = |step| {
        let [_, (_, metrics)] = objects(step);
        write_file(
            &archive
                .path()
                .join(key("13:00", &format!("metrics_{step}.json"))),
            metrics,
        );
        job.run()
    };
    replay(0).exits(0);
    replay(1).exits(0);
    replay(3).exits(0);
    replay(2).exits(3).prints("late samples: 3");
    let rates = job.column::<f64>("SELECT Value FROM otel_metrics_gauge ORDER BY 1");
    assert_eq!(rates, [3.0, 4.0, 5.0, 7.5, 8.5, 9.5]);
}
