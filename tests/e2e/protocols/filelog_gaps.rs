//! `filelog` on its default settings loses no line to a slow writer, a rotation or an outage, or
//! else says so.

use std::fs;
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::protocols::filelog::{appender, bodies, job, start, stop_after, written};
use crate::support::fixtures::gzip;
use crate::support::job::Job;

fn from_the_beginning(text: &str) -> Job {
    let job = job(json!({"start_at": "beginning"}));
    job.write("logs/a.log", text);
    job
}

fn append(job: &Job, text: &str) {
    appender(job, "logs/a.log")
        .write_all(text.as_bytes())
        .unwrap();
}

#[test]
fn a_line_waits_for_its_end_through_a_pause_a_restart_and_a_rotation() {
    let job = from_the_beginning("first\nsec");
    let running = start(&job, &[]);
    sleep(Duration::from_secs(1));
    stop_after(&job, running, "first");
    append(&job, "on");
    fs::rename(job.path("logs/a.log"), job.path("logs/a.log.1")).unwrap();
    append(&job, "d\nthird\n");
    stop_after(&job, start(&job, &[]), "third");
    assert_eq!(bodies(&job), ["first", "second", "third"]);
}

#[test]
fn generations_that_were_compressed_meanwhile_are_read_in_order() {
    let job = from_the_beginning("one\n");
    stop_after(&job, start(&job, &[]), "one");
    fs::remove_file(job.path("logs/a.log")).unwrap();
    job.write("logs/a.log.3.gz", gzip("one\ntwo\n"));
    job.write(
        "logs/a.log.2.zst",
        zstd::encode_all(&b"three\n"[..], 1).unwrap(),
    );
    job.write("logs/a.log.1", "four\n");
    append(&job, "five\n");
    stop_after(&job, start(&job, &[]), "five");
    append(&job, "six\n");
    stop_after(&job, start(&job, &[]), "six");
    assert_eq!(bodies(&job), ["one", "two", "three", "four", "five", "six"]);
}

#[test]
fn lines_that_were_read_outlast_their_file_and_reach_each_exporter_once() {
    let mut job = from_the_beginning("one\ntwo\n");
    job.config(json!({
        "exporters": {"file/down": {"path": "/dev/full"}},
        "service": {"drain_timeout": "1s", "pipelines": {"logs": {"exporters": ["file", "file/down"]}}},
    }));
    stop_after(&job, start(&job, &[]), "two");
    fs::remove_file(job.path("logs/a.log")).unwrap();

    job.config(json!({"exporters": {"file/down": {"path": "late.json"}}}));
    let mut running = start(&job, &[]);
    running.wait_until("they arrive", |_| {
        fs::read_to_string(job.path("late.json")).is_ok_and(|text| text.contains("two"))
    });
    running
        .stop()
        .exits(3)
        .prints("a.log vanished while the collector was stopped");
    assert_eq!(bodies(&job), ["one", "two"]);
}

#[test]
fn lines_that_are_gone_are_counted_and_are_no_success() {
    let job = from_the_beginning("one\nhalf a li");
    stop_after(&job, start(&job, &[]), "one");
    fs::remove_file(job.path("logs/a.log")).unwrap();
    let mut running = start(&job, &[]);
    running.wait_until("it says so", |output| {
        output.contains("lost at least 1 line (9 bytes)")
    });
    running
        .stop()
        .exits(3)
        .prints("a.log was deleted or truncated");
    assert!(!written(&job).contains("half"));
    start(&job, &[]).stop().exits(0);
}

#[test]
fn a_typo_in_the_patterns_and_a_new_name_keep_the_place() {
    let mut job = job(json!({}));
    job.write("logs/a.log", "history\n");
    let running = start(&job, &[]);
    append(&job, "one\n");
    stop_after(&job, running, "one");
    append(&job, "two\n");
    start(&job, &["--set", "receivers.filelog.include=[logs/*.lgo]"])
        .stop()
        .exits(0);
    stop_after(&job, start(&job, &[]), "two");
    append(&job, "three\n");
    job.config(json!({
        "receivers": {"filelog/app": {"include": ["logs/*.log"]}},
        "service": {"pipelines": {"logs": {"receivers": ["filelog/app"]}}},
    }));
    stop_after(&job, start(&job, &[]), "three");
    assert_eq!(bodies(&job), ["one", "two", "three"]);
}
