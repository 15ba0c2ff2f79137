//! Replays through the `aggregate` and `threshold` processors.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::faults::setting;
use crate::faults::targets::{Deduplication, Sqlite, Target};
use crate::support::fixtures::{NANOS, key, write_file};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::{eventually, project_path};

const SECOND: u64 = 1_000_000_000;
const HOSTS: u64 = 3;
const STEP_SECONDS: u64 = 10;
const ROWS: &str =
    "SELECT MetricName || TimeUnix || Attributes || Value FROM otel_metrics_gauge ORDER BY 1";

/// A gauge for each host at one step.
fn object(step: u64) -> String {
    let point = |host| {
        let attributes = json!([{"key": "host", "value": {"intValue": host}}]);
        json!({"timeUnixNano": NANOS + step * STEP_SECONDS * SECOND, "attributes": attributes, "asInt": step * step + host})
    };
    let metric =
        json!({"name": "n", "gauge": {"dataPoints": Value::from_iter((0..HOSTS).map(point))}});
    json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}).to_string()
}

fn only_metrics() -> Value {
    json!({"service": {"pipelines": {"traces": null, "logs": null}}})
}

#[test]
fn the_example_keeps_the_last_total_of_each_counter() {
    let job = Job::empty();
    let example = project_path("examples/downsample.yaml");
    let directory = format!(
        "receivers.filerehydration.directory={}",
        project_path("testdata/counters").display()
    );
    for _ in 0..2 {
        job.run_with(&[
            "--config",
            example.to_str().unwrap(),
            "--set",
            &directory,
            "--set",
            "exporters.sqlite.path=freshet.db",
        ])
        .exits(0);
        // The second counter restarts, so it has two totals.
        let totals =
            "SELECT Value FROM otel_metrics_sum ORDER BY Attributes ->> 'device', TimeUnix";
        assert_eq!(job.column::<f64>(totals), [2_050_000.0, 6500.0, 600.0]);
    }
}

#[test]
fn a_first_run_has_no_doubt_about_its_last_windows() {
    let mut job = Job::replay(Path::new("archive"));
    job.write(
        &format!("archive/{}", key("13:00", "metrics_1.json")),
        object(0),
    );
    job.exporter("file", json!({"path": "windows.json"}));
    job.processor("aggregate", json!({"period": "1m", "functions": ["count"]}));
    job.config(only_metrics());
    job.run().exits(0).prints("wrote 3 metric points");
}

#[test]
fn a_replay_that_is_killed_again_and_again_stores_the_rows_of_a_clean_one() {
    let kills = setting("FRESHET_FAULT_KILLS", 8).min(30);
    let seed = setting("FRESHET_FAULT_SEED", 1);
    let mut rng = Rng::with_seed(seed);
    let bucket = Bucket::new();
    let target = Sqlite(Deduplication::On);
    let steps = 20 * kills;
    for step in 0..steps {
        let minute = step * STEP_SECONDS / 60;
        let partition = format!("{}:{:02}", 13 + minute / 60, minute % 60);
        bucket.put(
            &key(&partition, &format!("metrics_{}.json", rng.u64(..))),
            object(step).into_bytes(),
        );
    }
    let [clean, mut job] = [(); 2].map(|()| {
        let mut job = Job::replay(&bucket);
        job.processor("aggregate", json!({"period": "30s", "functions": ["count", "mean", "p95"]}));
        let levels = json!({"metrics": ["n.mean"], "default_level": 9, "increase_scale_factor": 1.1, "increase_after": "1m"});
        let pipelines = json!({"metrics": {"processors": ["aggregate", "threshold"]}});
        job.config(json!({"processors": {"threshold": levels}, "service": {"pipelines": pipelines}}));
        job.config(only_metrics());
        job
    });
    clean.run().exits(0).never_says("aggregate:");
    let counted = "SELECT sum(Value) FROM otel_metrics_gauge WHERE MetricName = 'n.count'";
    assert_eq!(clean.column::<f64>(counted), [(steps * HOSTS) as f64]);
    assert!(
        clean
            .column::<String>(ROWS)
            .iter()
            .any(|row| row.starts_with("n.mean.level"))
    );

    let mut killed = 0;
    for _ in 0..kills {
        let mut run = job
            .receiver(json!({"concurrency": 2, "unit_records": rng.u64(2..8)}))
            .start();
        for _ in 0..rng.u8(1..4) {
            let mark = target.write_mark(&job);
            assert!(eventually(
                || target.write_mark(&job) != mark || run.has_ended()
            ));
        }
        sleep(Duration::from_millis(rng.u64(..10)));
        killed += u64::from(run.kill().code.is_none());
    }
    job.run().exits(0).never_says("aggregate:");
    assert!(killed >= 2, "seed {seed}: only {killed} runs were killed");
    assert_eq!(
        job.column::<String>(ROWS),
        clean.column::<String>(ROWS),
        "seed {seed}"
    );
}

const VALUES: &str = "SELECT Value FROM otel_metrics_gauge";
const PARTIAL: &str = "the stored totals are partial, as they lack 3 metric points (late)";

/// Counts all the points of the archive in one window.
fn counting(archive: &Path) -> Job {
    let mut job = Job::replay(archive);
    job.processor(
        "aggregate",
        json!({"period": "1h", "functions": ["count"], "group_by": []}),
    );
    job.config(only_metrics());
    job
}

fn add(archive: &Path, step: u64, contents: String) {
    write_file(
        &archive.join(key("13:00", &format!("metrics_{step}.json"))),
        contents,
    );
}

#[test]
fn points_for_a_window_that_an_earlier_run_closed_are_reported_until_a_restart() {
    let archive = tempfile::tempdir().unwrap();
    let job = counting(archive.path());
    add(archive.path(), 0, object(0));
    job.run().exits(0);
    add(archive.path(), 1, object(1));
    let extended = job.run();
    let line = extended
        .exits(3)
        .never_says("on purpose")
        .undelivered("metrics_1.json");
    assert!(
        line.contains(PARTIAL) && line.contains("--restart"),
        "{extended}"
    );
    job.run()
        .exits(3)
        .prints("--restart")
        .undelivered("metrics_1.json");
    assert_eq!(job.column::<f64>(VALUES), [3.0]);

    std::fs::remove_file(job.path("freshet.db")).unwrap();
    job.run_with(&["--config", "config.yaml", "--restart"])
        .exits(0);
    assert_eq!(job.column::<f64>(VALUES), [6.0]);
}

#[test]
fn a_range_that_is_shorter_than_a_window_is_no_success_until_it_is_widened() {
    let archive = tempfile::tempdir().unwrap();
    let mut job = counting(archive.path());
    add(archive.path(), 0, object(0));
    job.range("13:00", "13:29")
        .run()
        .exits(3)
        .prints("replay from 2024-03-01T13:00:00Z to 2024-03-01T14:02:00Z");
    job.range("13:00", "14:02").run().exits(0);
    assert_eq!(job.column::<f64>(VALUES), [3.0]);
    Connection::open(job.path("freshet.db"))
        .unwrap()
        .execute("DELETE FROM otel_metrics_gauge", [])
        .unwrap();
    job.run().exits(3).prints("NOT IN THIS DESTINATION");
}

#[test]
fn a_resume_after_an_unreadable_object_reports_partial_totals() {
    let archive = tempfile::tempdir().unwrap();
    let job = counting(archive.path());
    add(archive.path(), 0, object(0));
    add(archive.path(), 1, "{".to_owned());
    job.run().exits(3);
    add(archive.path(), 1, object(1));
    job.run().exits(3).prints(PARTIAL);
}

#[test]
fn late_points_that_derive_held_until_the_end_are_reported() {
    let archive = tempfile::tempdir().unwrap();
    let mut job = counting(archive.path());
    job.config(json!({
        "processors": {"derive": {"keys": ["n"], "reorder_window": "1h"}},
        "service": {"pipelines": {"metrics": {"processors": ["derive", "aggregate"]}}},
    }));
    (0..2).for_each(|step| add(archive.path(), step, object(step)));
    job.run().exits(0);
    add(archive.path(), 2, object(2));
    for _ in 0..2 {
        job.run().exits(3).prints(PARTIAL);
    }
    assert_eq!(job.column::<f64>(VALUES), [3.0]);
}
