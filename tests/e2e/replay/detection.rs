//! `freshet inspect`, and replays of sources whose layout nobody has named.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::fixtures::{DAY, each_once, files_below, gzip, key, logs};
use crate::support::job::Job;
use crate::support::mock_s3::{MockS3, Op};
use crate::support::one_line::OneLine;
use crate::support::process::Output;

fn line(seq: u64) -> String {
    format!(
        "{}\n",
        json!({"time": 1_709_298_000 + seq, "service": "pay", "seq": seq})
    )
}

fn rehydrate(job: &Job, args: &[&str]) -> Output {
    job.run_with(&[&["rehydrate", "--into", "sqlite:freshet.db"], args].concat())
}

fn three_writers() -> MockS3 {
    let bucket = MockS3::new();
    bucket.put(&format!("otel/{}", key("13:00", "logs_1.json")), logs(0..2));
    bucket.put(
        "dd/dt=20240301/hour=13/archive_130501.1234.a.json.gz",
        gzip(line(2)),
    );
    bucket.put(
        "td/20240301_0.gz",
        gzip("2024-03-01T14:00:03+01:00\tapp\t{\"seq\":3}\n"),
    );
    bucket.put("td/aws-logs-write-test", "Permission Check Successful");
    bucket.put("manifest.json", "{\"version\": 1}");
    for number in 0..1500 {
        bucket.put(&format!("uploads/{number:05}/a/b.bin"), "x");
    }
    bucket
}

#[test]
fn a_bucket_of_unknown_writers_takes_two_commands() {
    let bucket = three_writers();
    let job = OneLine::over(&bucket).job;
    let url = format!(
        "s3://{}",
        crate::support::job::Source::receiver(&bucket).1["s3_bucket"]
            .as_str()
            .unwrap()
    );
    let output = job.run_with(&["inspect", &url]);
    output
        .exits(0)
        .prints("Datadog")
        .prints("Fluentd")
        .prints("dt=%Y%m%d/hour=%H")
        .prints("services: pay")
        .prints("such as");
    let command = output
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("To replay them all: freshet "));
    let command = command.unwrap().replace("replay.db", "freshet.db");
    job.run_with(&Vec::from_iter(command.split(' '))).exits(0);
    assert_eq!(job.seqs(), each_once(0..4));
    assert!(bucket.count(Op::List, "") < 60 && bucket.count(Op::Get, "uploads") == 0);

    let report: Value =
        serde_json::from_str(&job.run_with(&["inspect", &url, "--json"]).stdout).unwrap();
    let collector = &report["archives"][1];
    assert_eq!(
        [
            &collector["folder"],
            &collector["zone"],
            &collector["formats"],
            &collector["first"],
            &collector["objects"]
        ],
        [
            &json!("otel/"),
            &json!("UTC"),
            &json!(["otlp"]),
            &json!("2024-03-01T13:00:00Z"),
            &json!(1)
        ]
    );
    rehydrate(&job, &[&url]).exits(2).says("--all");
    for (source, written) in [
        ("/td/20240301_0.gz", "delivered 1 log"),
        ("/*/*/*/archive_*", "delivered 1 log"),
    ] {
        job.run_with(&["rehydrate", &format!("{url}{source}"), "--into", "-"])
            .exits(0)
            .says(written);
    }
    rehydrate(&job, &[&format!("{url}/td/20240301_1.gz")])
        .exits(3)
        .says("nothing matched");
}

#[test]
fn a_named_layout_does_not_visit_unrelated_folders_one_by_one() {
    let bucket = three_writers();
    let mut job = Job::replay(&bucket);
    job.receiver(json!({"ignore_other_layouts": true}))
        .run()
        .exits(0);
    assert_eq!(job.seqs(), each_once(0..2));
    assert!(bucket.count(Op::List, "") < 30);
}

#[test]
fn keys_in_a_local_zone_are_noticed() {
    let job = Job::empty();
    job.write(
        &format!("archive/{}", key("22:00", "logs_1.json")),
        logs(0..2),
    );
    job.run_with(&["inspect", "archive"])
        .exits(0)
        .prints("UTC+09")
        .prints("2024-03-01T13:00:00Z to");
    let range = ["archive", "--from", "2024-03-01 13:00", "--to", "13:05"];
    rehydrate(&job, &range)
        .exits(0)
        .says("seem to be in UTC+09");
    assert_eq!(job.seqs(), each_once(0..2));
    rehydrate(
        &job,
        &[&range[..], &["--zone", "Asia/Tokyo", "--restart"]].concat(),
    )
    .exits(0)
    .prints("read 1 object");
}

#[test]
fn samples_show_where_records_are_when_the_partitions_of_the_range_are_empty() {
    let range = ["--from", "2024-03-01 13:00", "--to", "13:59"];
    let job = Job::empty();
    job.write("shards/2024/03/01/02/part.json", line(0));
    job.write("shards/2024/03/02/00/part.json", line(11 * 3600));
    rehydrate(&job, &[&["shards"], &range[..]].concat()).exits(0);
    assert_eq!(job.seqs(), [0]);

    job.write("deploy/2024-02-26/app.log", line(1));
    rehydrate(&job, &[&["deploy"], &range[..]].concat()).exits(0);
    assert_eq!(job.seqs(), [0, 1]);
}

#[test]
fn lines_without_a_time_are_counted_and_stored_once_as_their_file_grows() {
    let job = Job::empty();
    for text in ["one\ntwo\n", "one\ntwo\nthree\n"] {
        job.write("app.log", text);
        rehydrate(&job, &["app.log"])
            .exits(0)
            .prints("no time was found");
    }
    let bodies = job.column::<String>("SELECT Body FROM otel_logs ORDER BY 1");
    assert_eq!(bodies, ["one", "three", "two"]);
}

#[test]
fn the_same_lines_are_not_stored_again_in_another_format() {
    let job = Job::empty();
    job.write("app.log", line(0));
    rehydrate(&job, &["app.log", "--format", "text"]).exits(0);
    rehydrate(&job, &["app.log"])
        .exits(1)
        .says("another --format");
    std::fs::remove_file(job.path("freshet.db")).unwrap();
    rehydrate(&job, &["app.log", "--restart"]).exits(0);
    rehydrate(&job, &["app.log"]).exits(0);
    assert_eq!(job.seqs(), [0]);
}

#[test]
fn a_file_is_not_written_where_it_would_be_read() {
    let job = Job::empty();
    job.write("logs/app.log", line(0));
    let into_logs = |source| job.run_with(&["rehydrate", source, "--into", "logs/out.json"]);
    into_logs("logs").exits(2).says("inside the source");
    into_logs("logs/*").exits(2);
    into_logs("logs/*.log").exits(0);
}

#[test]
fn files_patterns_and_pipes_need_no_range_and_double_nothing() {
    let job = Job::empty();
    for (seq, name) in ["a.json", "b.log.gz", "more/c.log.gz", "more/d.csv"]
        .into_iter()
        .enumerate()
    {
        job.write(name, line(seq as u64));
    }
    for (sources, stored) in [
        (&["a.json"][..], 1),
        (&["*.gz"], 2),
        (&["a.json", "more/c.log.gz"], 3),
        (&["more"], 3),
        (&["more/d.csv"], 4),
    ] {
        rehydrate(&job, sources).exits(0);
        assert_eq!(job.seqs(), each_once(0..stored), "{sources:?}");
    }
    rehydrate(&job, &["*.txt"]).exits(3).says("nothing matched");
    let mut child = Command::new(env!("CARGO_BIN_EXE_freshet"))
        .args(["rehydrate", "-", "--into", "sqlite:freshet.db"])
        .current_dir(job.path(""))
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(&gzip(line(3) + &line(4)))
        .unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(job.seqs(), each_once(0..5));
}

#[test]
fn fields_and_times_can_be_named_when_they_are_not_the_usual_ones() {
    let job = Job::empty();
    job.write(
        "archive/2024/03/01/events.json",
        "{\"at\":{\"local\":\"01.03.2024 14:00:05\"},\"what\":\"hi\"}\nnot JSON\n",
    );
    rehydrate(&job, &["archive"])
        .exits(3)
        .prints("events.json")
        .prints("--format");
    let options = [
        "--time-field",
        "at.local",
        "--time-format",
        "%d.%m.%Y %H:%M:%S",
        "--body-field",
        "what",
        "--zone",
        "Europe/Berlin",
    ];
    rehydrate(&job, &[&["archive"], &options[..]].concat())
        .exits(0)
        .prints("freshet.unparsed: 1");
    let rows = job.column::<String>(
        "SELECT substr(Timestamp, 12, 8) || ' ' || Body FROM otel_logs ORDER BY 1",
    );
    assert_eq!(rows, ["13:00:05 hi", "13:00:05 not JSON"]);
    rehydrate(&job, &["archive", "--time-format", "DD.MM.YYYY"])
        .exits(1)
        .says("strftime");
}

#[test]
fn what_was_only_detected_is_never_deleted() {
    let files = [
        key("13:00", "logs_1.json"),
        key("13:00", "lines.log"),
        "2024/03/01/13/logs_2.json".to_owned(),
    ];
    let archive = tempfile::tempdir().unwrap();
    for (name, body) in files.iter().zip([logs(0..1), line(1), logs(2..3)]) {
        crate::support::fixtures::write_file(&archive.path().join(name), body);
    }
    let mut job = Job::replay(archive.path());
    job.run().exits(3);
    assert_eq!(job.seqs(), [0], "a receiver reads only OTLP in its layout");
    job.receiver(json!({"s3_partition_format": "auto", "format": "auto", "delete_on_read": true}));
    job.run()
        .exits(0)
        .prints("2 objects kept: its layout or format was only detected");
    assert_eq!(
        (job.seqs(), files_below(archive.path())),
        (each_once(0..3), vec![files[2].clone(), files[1].clone()])
    );
}

#[test]
fn a_large_object_of_lines_resumes_after_kills() {
    let job = Job::empty();
    let padded = |seq: u64| {
        format!(
            "{}\n",
            json!({"time": 1_709_298_000 + seq % 600, "seq": seq, "message": "x".repeat(900)})
        )
    };
    job.write(
        "big.log.gz",
        gzip(String::from_iter((0..24_000).map(padded))),
    );
    let args = [
        "rehydrate",
        "big.log.gz",
        "--into",
        "sqlite:freshet.db",
        "--rate",
        "4000",
    ];
    for least in [1, 6000] {
        let running = job.start_with(&args);
        assert!(crate::support::eventually(|| job
            .path("freshet.db")
            .exists()
            && job.seqs().len() >= least));
        running.kill();
    }
    job.run_with(&args[..4]).exits(0);
    assert_eq!(job.seqs(), each_once(0..24_000));
}

#[test]
fn a_regular_interval_between_uploads_is_no_gap() {
    let times = [
        "13:00", "13:05", "13:10", "13:16", "13:20", "13:40", "13:45",
    ];
    let bucket = MockS3::holding(times.map(|time| (key(time, "logs_1.json"), logs(0..1))));
    let plan = OneLine::over(&bucket).plan(&[]);
    assert_eq!(
        plan["gaps"],
        json!([{"from": format!("{DAY}T13:21:00Z"), "until": format!("{DAY}T13:40:00Z")}])
    );
}
