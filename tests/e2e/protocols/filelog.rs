//! Collecting on a host: the `filelog` receiver and the `resourcedetection` processor.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::faults::setting;
use crate::support::job::Job;
use crate::support::process::Running;

pub fn job(receiver: Value) -> Job {
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {"filelog": {"include": ["logs/a.log"], "poll_interval": "20ms"}},
        "exporters": {"file": {"path": "out.json"}},
        "service": {"pipelines": {"logs": {"receivers": ["filelog"], "exporters": ["file"]}}},
    }));
    job.receiver(receiver);
    fs::create_dir(job.path("logs")).unwrap();
    job
}

pub fn start(job: &Job, args: &[&str]) -> Running {
    let mut running = job.start_with(&[&["--config", "config.yaml"], args].concat());
    running.wait_until("it watches", |output| {
        output.contains("watching for log lines")
    });
    running
}

pub fn appender(job: &Job, name: &str) -> File {
    fs::create_dir_all(job.path(name).parent().unwrap()).unwrap();
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(job.path(name))
        .unwrap()
}

pub fn written(job: &Job) -> String {
    fs::read_to_string(job.path("out.json")).unwrap_or_default()
}

pub fn stop_after(job: &Job, mut running: Running, text: &str) {
    running.wait_until(text, |_| written(job).contains(text));
    running.terminate();
    running.wait().exits(0);
}

/// Each record in the output, with its resource.
fn records(job: &Job) -> Vec<(Value, Value)> {
    let mut all = Vec::new();
    for line in written(job).lines() {
        for group in serde_json::from_str::<Value>(line).unwrap()["resourceLogs"]
            .as_array()
            .unwrap()
        {
            let records = group["scopeLogs"][0]["logRecords"].as_array().unwrap();
            all.extend(
                records
                    .iter()
                    .map(|record| (record.clone(), group["resource"].clone())),
            );
        }
    }
    all
}

pub fn bodies(job: &Job) -> Vec<String> {
    records(job)
        .iter()
        .map(|(record, _)| record["body"]["stringValue"].as_str().unwrap().to_owned())
        .collect()
}

fn attributes(owner: &Value) -> Value {
    let pair = |pair: &Value| {
        (
            pair["key"].as_str().unwrap().to_owned(),
            pair["value"]["stringValue"].clone(),
        )
    };
    owner["attributes"]
        .as_array()
        .unwrap()
        .iter()
        .map(pair)
        .collect::<Map<_, _>>()
        .into()
}

/// Writes numbered lines until `done`, rotating out of the pattern both ways. Returns how many
/// lines and rotations.
fn write_and_rotate(job: &Job, done: &AtomicBool) -> (usize, usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let live = job.path("logs/a.log");
    let mut file = appender(job, "logs/a.log");
    let mut lines = 0;
    let mut rotations = 0;
    while !done.load(Ordering::Relaxed) {
        for _ in 0..random.usize(..40) {
            file.write_all(format!("line {lines}\n").as_bytes())
                .unwrap();
            lines += 1;
        }
        if random.u8(..20) == 0 {
            rotations += 1;
            let rotated = job.path(&format!("logs/a.log.{rotations}"));
            if random.bool() {
                fs::copy(&live, rotated).unwrap();
                file.set_len(0).unwrap();
            } else {
                fs::rename(&live, rotated).unwrap();
                file = appender(job, "logs/a.log");
            }
        }
        thread::sleep(Duration::from_millis(3));
    }
    (lines, rotations)
}

/// Stops the writer even when an assertion fails.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn kills_lose_no_line_of_a_rotating_file_behind_batch() {
    rotate_under_load_across_kills("batch", json!({}));
}

#[test]
fn kills_lose_no_line_of_a_rotating_file_behind_a_stateful_processor() {
    rotate_under_load_across_kills("derive", json!({"keys": ["n"]}));
}

fn rotate_under_load_across_kills(processor: &str, settings: Value) {
    let kills = setting("FRESHET_FAULT_KILLS", 8);
    let mut job = job(json!({}));
    let done = AtomicBool::new(false);
    job.config(json!({"processors": {processor: settings}, "service": {"pipelines": {"logs": {"processors": [processor]}}}}));
    job.write("logs/a.log", "");
    start(&job, &[]).kill();
    let (lines, rotations) = thread::scope(|scope| {
        let writer = scope.spawn(|| write_and_rotate(&job, &done));
        let stop_writer = SetOnDrop(&done);
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..kills {
            let running = start(&job, &[]);
            thread::sleep(Duration::from_millis(random.u64(..250)));
            running.kill();
            thread::sleep(Duration::from_millis(random.u64(..100)));
        }
        drop(stop_writer);
        writer.join().unwrap()
    });
    // Older generations are read first, so this line is the last.
    appender(&job, "logs/a.log")
        .write_all(b"the end\n")
        .unwrap();
    stop_after(&job, start(&job, &[]), "the end");
    let all = bodies(&job);
    let distinct = BTreeSet::from_iter(&all);
    let lost =
        Vec::from_iter((0..lines).filter(|line| !distinct.contains(&format!("line {line}"))));
    let repeats = all.len() - distinct.len();
    println!(
        "{kills} kills, {rotations} rotations, {lines} lines: {} lost, {repeats} repeated",
        lost.len()
    );
    assert!(lost.is_empty(), "lost {lost:?}");
    assert_eq!(distinct.len(), lines + 1, "a line was torn");
}

#[test]
fn a_clean_stop_repeats_nothing_even_with_restart() {
    let job = job(json!({"start_at": "beginning"}));
    for (line, args) in [("one", &[][..]), ("two", &[]), ("three", &["--restart"])] {
        writeln!(appender(&job, "logs/a.log"), "{line}").unwrap();
        stop_after(&job, start(&job, args), line);
    }
    assert_eq!(bodies(&job), ["one", "two", "three"]);
}

#[test]
fn failed_lines_are_sent_again_and_their_offset_is_not_stored() {
    let mut job =
        job(json!({"start_at": "beginning", "retry_on_failure": {"initial_interval": "10ms"}}));
    job.receiver(json!({"journal": {"enabled": false}}));
    job.write("logs/a.log", "one\n");
    job.tune_exporter(json!({"path": "/dev/full", "retry_on_failure": {"enabled": false}}));
    let mut running = start(&job, &[]);
    running.wait_until("it fails twice", |output| {
        output.stderr.matches("will be sent again").count() >= 2
    });
    running.terminate();
    running.wait().prints("1 log record will be read again");
    job.tune_exporter(json!({"path": "out.json"}));
    stop_after(&job, start(&job, &[]), "one");
    assert_eq!(bodies(&job), ["one"]);
}

#[test]
fn the_helm_charts_block_reads_pod_logs() {
    let job = job(json!({
        "include": ["pods/*/*/*.log"],
        "exclude": ["pods/default_otel*_*/opentelemetry-collector/*.log"],
        "start_at": "end",
        "retry_on_failure": {"enabled": true},
        "include_file_path": true,
        "include_file_name": false,
        "operators": [{"type": "container", "id": "container-parser", "max_log_size": 102400}],
    }));
    let running = start(&job, &[]);
    let path = "pods/shop_cart-7d_49cc-7c1f/app/2.log";
    let text = "2026-01-01T00:00:00.5Z stderr P first \n2026-01-01T00:00:01Z stderr F second\n";
    for path in ["pods/default_otel-x_1/opentelemetry-collector/0.log", path] {
        appender(&job, path).write_all(text.as_bytes()).unwrap();
    }
    stop_after(&job, running, "first second");
    let [(record, resource)] = &records(&job)[..] else {
        panic!("{}", written(&job))
    };
    assert_eq!(record["timeUnixNano"], "1767225600500000000");
    assert_eq!(
        attributes(record),
        json!({"log.file.path": path, "log.iostream": "stderr", "logtag": "F"})
    );
    let pod = json!({
        "k8s.namespace.name": "shop", "k8s.pod.name": "cart-7d", "k8s.pod.uid": "49cc-7c1f",
        "k8s.container.name": "app", "k8s.container.restart_count": "2",
    });
    assert_eq!(attributes(resource), pod);
}

fn detecting(settings: Value, variable: &str) -> Job {
    let mut job = job(json!({"start_at": "beginning", "resource": {"team": "own"}}));
    job.config(json!({
        "processors": {"resourcedetection": settings},
        "service": {"pipelines": {"logs": {"processors": ["resourcedetection"]}}},
    }));
    job.env("OTEL_RESOURCE_ATTRIBUTES", variable);
    job
}

#[test]
fn the_first_detector_wins_and_override_decides_about_the_rest() {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    for (detectors, overrides, team, os) in [
        (["env", "system"], true, "a,b", "mine"),
        (["system", "env"], false, "own", "linux"),
    ] {
        let settings = json!({"detectors": detectors, "override": overrides, "system": {"hostname_sources": ["os"]}});
        let job = detecting(settings, "team=a%2Cb, os.type = mine,");
        job.write("logs/a.log", "one\n");
        stop_after(&job, start(&job, &[]), "one");
        assert_eq!(
            attributes(&records(&job)[0].1),
            json!({"team": team, "os.type": os, "host.name": host.trim()})
        );
    }
}

#[test]
fn what_cannot_be_detected_is_refused_by_name() {
    let address = json!({"detectors": ["system"], "system": {"resource_attributes": {"host.ip": {"enabled": true}}}});
    for (settings, cause) in [
        (
            json!({"detectors": ["system", "nonesuch"], "nonesuch": {"tags": []}}),
            "`nonesuch` detector is not supported",
        ),
        (
            json!({"detectors": ["env"]}),
            "item 2 of OTEL_RESOURCE_ATTRIBUTES",
        ),
        (address, "`host.ip` cannot be detected"),
    ] {
        detecting(settings, "a=b,c")
            .run_with(&["validate", "--config", "config.yaml"])
            .exits(1)
            .says(cause);
    }
}

#[test]
fn a_reload_without_storage_neither_repeats_nor_skips() {
    let job = job(json!({"storage": null, "start_at": "beginning"}));
    let mut log = appender(&job, "logs/a.log");
    let mut running = start(&job, &[]);
    writeln!(log, "before").unwrap();
    running.wait_until("it has read", |_| written(&job).contains("before"));
    running.hang_up();
    running.wait_until("it watches again", |output| {
        output.stderr.matches("watching for").count() == 2
    });
    writeln!(log, "after").unwrap();
    stop_after(&job, running, "after");
    assert_eq!(bodies(&job), ["before", "after"]);
}
