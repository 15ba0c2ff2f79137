//! `freshet plan` and `rehydrate --dry-run`.

use std::fs;

use serde_json::{Value, json};

use crate::support::fixtures::{files_below, key, log_objects, logs, make_archive};
use crate::support::job::Job;
use crate::support::mock_s3::{Fault, MockS3, Object, Op};
use crate::support::one_line::OneLine;

fn contents(job: &Job) -> Vec<(Vec<u8>, String)> {
    files_below(&job.path(""))
        .into_iter()
        .map(|file| (fs::read(job.path(&file)).unwrap(), file))
        .collect()
}

#[test]
fn it_shows_sizes_gaps_cold_objects_and_what_is_done() {
    let s3 = MockS3::holding(
        log_objects(20, 10).filter(|(key, _)| !("10".."15").contains(&&key[41..43])),
    );
    let cold = key("13:19", "traces_1.json");
    s3.put_object(
        &cold,
        Object {
            bytes: vec![0; 7],
            storage_class: Some("GLACIER"),
            ..Object::default()
        },
    );
    let line = OneLine::over(&s3);
    line.rehydrate(&["--to", "2024-03-01T13:03", "--by-upload-time"])
        .exits(0);

    let plan = line.plan(&[]);
    let bytes: usize = s3.keys().iter().map(|key| s3.get(key).len()).sum();
    assert_eq!(plan["total"], json!({"objects": 16, "bytes": bytes}));
    assert_eq!(
        [
            &plan["already_done"]["objects"],
            &plan["signals"]["logs"]["to_read"]["objects"]
        ],
        [4, 11]
    );
    assert_eq!(
        (&plan["cold"], &plan["cold_keys"]),
        (&json!({"objects": 1, "bytes": 7}), &json!([cold]))
    );
    assert_eq!(
        plan["gaps"],
        json!([{"from": "2024-03-01T13:10:00Z", "until": "2024-03-01T13:15:00Z"}])
    );
    let counts = Vec::from_iter(
        plan["histogram"]
            .as_array()
            .unwrap()
            .iter()
            .map(|bucket| bucket["objects"].as_u64().unwrap()),
    );
    assert_eq!(
        counts,
        [[1; 10].as_slice(), &[0; 5], &[1, 1, 1, 1, 2]].concat()
    );
    assert_eq!(plan["estimate"]["records"], 110);
    assert_eq!(line.plan(&["--rate", "10"])["estimate"]["seconds"], 11.0);

    let text = line.rehydrate(&["--dry-run"]);
    text.exits(0)
        .prints("gap of 5m: no objects from 2024-03-01 13:10")
        .prints("░")
        .prints("restore them first");
    line.rehydrate(&["--dry-run", "--restart"])
        .exits(0)
        .prints("already done:     0 objects");
}

#[test]
fn it_writes_and_deletes_nothing_even_beside_a_running_replay() {
    let s3 = MockS3::holding(log_objects(6, 2));
    let mut job = Job::replay(&s3);
    let done = |job: &Job, args: &[&str]| {
        let output = job.run_with(&[&["plan", "--config", "config.yaml", "--json"], args].concat());
        serde_json::from_str::<Value>(&output.exits(0).stdout).unwrap()["plans"][0]["already_done"]
            ["objects"]
            .take()
    };
    assert_eq!(done(&job, &[]), 0);
    assert_eq!(files_below(&job.path("")), ["config.yaml"]);

    job.range("13:00", "13:02").run().exits(0);
    let before = contents(&job);
    assert_eq!(
        done(
            &job,
            &["--set", "receivers.awss3rehydration.delete_on_read=true"]
        ),
        3
    );
    assert!(contents(&job) == before && s3.keys().len() == 6);

    s3.inject_times(1, Op::Get, "minute=03", Fault::Stall);
    let mut running = job.range("13:00", "13:03").start();
    running.wait_until("it is downloading", |_| s3.count(Op::Get, "minute=03") > 1);
    assert_eq!(done(&job, &[]), 3);
    s3.release();
    running.wait().exits(0);
}

#[test]
fn a_sample_estimates_the_records_that_would_be_sent() {
    let archive = make_archive(&["--objects", "200", "--records", "40"]);
    let line = OneLine::over(archive.path());
    let plan = line.plan(&[]);
    assert_eq!(plan["estimate"]["sampled"]["objects"], 32);
    assert!(
        (7600..8400).contains(&plan["estimate"]["records"].as_u64().unwrap()),
        "{plan}"
    );
    let errors = line.plan(&["--where", "log.severity_number >= SEVERITY_NUMBER_WARN"]);
    assert!(
        (400..1300).contains(&errors["estimate"]["records"].as_u64().unwrap()),
        "{errors}"
    );
    let shards = ["0/2", "1/2"].map(|shard| {
        line.plan(&["--shard", shard, "--by-upload-time"])["to_read"]["objects"]
            .as_u64()
            .unwrap()
    });
    assert!(shards[0] + shards[1] == 200 && !shards.contains(&0));
}

#[test]
fn it_explains_an_empty_range_and_an_unreadable_sample() {
    let s3 = MockS3::holding([
        (key("13:00", "logs_1.json"), logs([0])),
        (key("13:00", "logs_2.json"), "oops".into()),
    ]);
    let line = OneLine::over(&s3);
    line.start("plan", &[])
        .wait()
        .exits(0)
        .prints("cannot read year=2024")
        .prints("logs_2.json");
    let empty = line
        .start("plan", &["--from", "2023-01-01", "--to", "2023-01-01"])
        .wait();
    empty.exits(0).prints("for example of 2024-03-01T13:00:59Z");
}
