//! A replay reads the records that were asked for, or says that it may not have.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::support::clickhouse::Database;
use crate::support::fixtures::{
    DAY, NANOS, each_once, files_below, key, log_objects, log_record, log_request, logs, write_file,
};
use crate::support::job::Job;
use crate::support::mock_s3::{BUCKET, Fault, MockS3, Op};
use crate::support::one_line::OneLine;
use crate::support::process::{Output, Running};
use crate::support::tap::Mishap;

const FLAG: &str = "--allow-changed-processors";
const MISSING: &str = "records may be missing";

/// A log record of so many minutes after 13:00.
fn timed(seq: u64, minute: i64) -> Value {
    let mut record = log_record(seq, "");
    record["timeUnixNano"] = (NANOS.cast_signed() + minute * 60_000_000_000)
        .to_string()
        .into();
    record
}

fn untimed(seq: u64) -> Value {
    let mut record = log_record(seq, "");
    record["timeUnixNano"] = "0".into();
    record
}

fn upload<const N: usize>(time: &str, records: [Value; N]) -> (String, String) {
    (key(time, "logs_1.json"), log_request(records))
}

/// Replays 13:00 to 13:09.
#[track_caller]
fn ten_minutes(line: &OneLine, more: &[&str]) -> Output {
    line.rehydrate(
        &[
            &["--from", "2024-03-01 13:00", "--to", "2024-03-01 13:09"],
            more,
        ]
        .concat(),
    )
}

#[test]
fn a_range_means_the_records_own_times_and_the_summary_tells_of_the_others() {
    let s3 = MockS3::holding([
        upload("12:58", [timed(0, 0), timed(10, -2)]),
        upload("13:00", [timed(1, 0), timed(11, -1)]),
        upload("13:40", [timed(2, 9), timed(12, 10)]),
    ]);
    let line = OneLine::over(&s3);
    let range = ["--from", "2024-03-01 13:00", "--to", "2024-03-01 13:09"];
    assert_eq!(line.plan(&range)["estimate"]["records"], 3);
    ten_minutes(&line, &[])
        .exits(0)
        .prints("3 records left out")
        .prints("widen the range");
    assert_eq!(line.job.seqs(), [0, 1, 2]);

    let by_upload = OneLine::over(&s3);
    ten_minutes(&by_upload, &["--by-upload-time"])
        .exits(0)
        .says("by time of upload")
        .never_says("left out");
    assert_eq!(by_upload.job.seqs(), [1, 11]);
    ten_minutes(&by_upload, &[]).exits(0);
    assert_eq!(by_upload.job.seqs(), [0, 1, 2, 11]);
}

#[test]
fn records_of_other_signals_in_an_unnamed_object_are_counted() {
    let s3 = MockS3::holding([(key("13:00", "a.json"), logs(0..3))]);
    let output = OneLine::over(&s3).rehydrate(&["--signal", "traces"]);
    output
        .exits(0)
        .prints("3 records left out, as they are of other signals");
}

/// Each far object holds a record of 13:00 to 13:09, and the cause to look further still.
fn far_flung() -> MockS3 {
    MockS3::holding([
        upload("12:45", [timed(0, 1)]),
        upload("13:05", [timed(1, 5), timed(10, -115), timed(11, 25)]),
        upload("15:00", [timed(2, 0), timed(12, -180)]),
        upload("18:00", [timed(3, 2)]),
    ])
}

#[test]
fn the_search_goes_as_far_as_the_records_show_to_be_needed() {
    let s3 = far_flung();
    let line = OneLine::over(&s3);
    assert_eq!(
        ten_minutes(&line, &["--into", "-"])
            .exits(0)
            .stdout
            .lines()
            .count(),
        4
    );
    ten_minutes(&line, &["--dry-run"])
        .exits(0)
        .prints("more objects than these");
    ten_minutes(&line, &[]).exits(0).prints("read 4 objects");
    assert_eq!(line.job.seqs(), each_once(0..4));

    s3.put(&key("17:30", "logs_1.json"), log_request([timed(4, 3)]));
    ten_minutes(&line, &[])
        .exits(0)
        .prints("read 1 object")
        .prints("4 objects already done");
    assert_eq!(line.job.seqs(), each_once(0..5));
}

#[test]
fn an_allowance_that_the_records_contradict_is_no_success_in_any_run() {
    let s3 = far_flung();
    let line = OneLine::over(&s3);
    for _ in 0..2 {
        let output = ten_minutes(&line, &["--upload-allowance", "30m"]);
        output
            .exits(3)
            .prints(MISSING)
            .prints("--upload-allowance 2h");
    }
    ten_minutes(&line, &["--upload-allowance", "2h"])
        .exits(3)
        .prints("--upload-allowance 5h");
    ten_minutes(&line, &["--upload-allowance", "5h"]).exits(0);
    assert_eq!(line.job.seqs(), each_once(0..4));
}

#[test]
fn a_delay_beyond_a_day_is_a_doubt_only_if_there_is_more_to_read() {
    let s3 = MockS3::holding([upload("13:00", [timed(0, 0), timed(10, -3 * 24 * 60)])]);
    let line = OneLine::over(&s3);
    ten_minutes(&line, &[]).exits(0);
    s3.put(
        "year=2024/month=03/day=03/hour=09/minute=00/logs_1.json",
        log_request([timed(1, 1)]),
    );
    ten_minutes(&line, &[])
        .exits(3)
        .prints("--upload-allowance 72h");
    ten_minutes(&line, &["--upload-allowance", "72h"]).exits(0);
    ten_minutes(&line, &[]).exits(0);
    assert_eq!(line.job.seqs(), [0, 1]);
}

#[test]
fn shards_do_not_all_succeed_when_one_has_seen_a_longer_delay() {
    let s3 = far_flung();
    let line = OneLine::over(&s3);
    let outputs = ["0/2", "1/2"].map(|shard| ten_minutes(&line, &["--shard", shard]));
    assert!(
        outputs
            .iter()
            .any(|output| output.code == Some(3) && output.contains(MISSING))
    );
    for shard in ["0/2", "1/2"] {
        ten_minutes(&line, &["--shard", shard, "--upload-allowance", "5h"]).exits(0);
    }
    assert_eq!(line.job.seqs(), each_once(0..4));
}

#[test]
fn a_directory_bucket_is_read_whole_and_only_its_range_is_deleted() {
    let s3 = MockS3::holding(log_objects(200, 1));
    s3.become_directory_bucket();
    let mut job = Job::replay(&s3);
    job.range("13:50", "15:09")
        .receiver(json!({"delete_on_read": true, "poll_size": 9}))
        .run()
        .exits(0);
    assert_eq!((job.seqs(), s3.keys().len()), (each_once(50..130), 120));
}

#[test]
fn a_week_under_a_calendar_year_is_read_and_deleted_alone() {
    for (format, week) in [("%Y/%V", "09"), ("%Y/%U", "08"), ("%Y/%W", "09")] {
        let keys = ["01", "08", "09", "10", "52"].map(|week| format!("2024/{week}/logs_1.json"));
        let s3 = MockS3::holding(keys.into_iter().zip((0..).map(|seq| logs([seq]))));
        let before = s3.keys();
        let mut job = Job::replay(&s3);
        job.receiver(json!({"s3_partition_format": format, "delete_on_read": true}));
        job.run().exits(0).prints("read 1 object");
        let deleted = Vec::from_iter(before.into_iter().filter(|key| !s3.keys().contains(key)));
        assert_eq!(deleted, [format!("2024/{week}/logs_1.json")]);
    }
}

#[test]
fn a_format_that_is_partly_understood_needs_the_records_own_times() {
    let s3 = MockS3::holding([
        (
            "2024/03/13/logs_1.json".to_owned(),
            log_request([timed(0, 0), timed(1, 24 * 60)]),
        ),
        (
            "2024/03/20/logs_1.json".to_owned(),
            log_request([timed(2, 7 * 60)]),
        ),
    ]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"s3_partition_format": "%Y/%m/%H"}))
        .run()
        .exits(1)
        .says("only a part of the time");
    job.receiver(json!({"by_record_time": true})).run().exits(0);
    assert_eq!(job.seqs(), [0]);
}

#[test]
fn telemetry_of_the_range_in_another_layout_is_no_success_and_is_never_deleted() {
    let others = ["edge/2023/05/01/13/logs_1.json", "readme.txt"];
    for suspect in [
        "edge/2024/03/01/13/logs_1.json",
        "year=2024/month=03/day=01/logs_1.json",
        "logs_1.json",
    ] {
        let s3 = MockS3::holding(log_objects(2, 1));
        others
            .iter()
            .chain([&suspect])
            .for_each(|key| s3.put(key, logs([9])));
        let plan = OneLine::over(&s3).plan(&["--layout", "collector"]);
        assert_eq!(
            [&plan["objects_in_other_layouts"], &plan["other_keys"]],
            [1, 2]
        );

        let mut job = Job::replay(&s3);
        job.receiver(json!({"delete_on_read": true}))
            .run()
            .exits(3)
            .prints(&format!("not read: {suspect}"));
        assert_eq!((job.seqs(), s3.keys().len()), (vec![0, 1], 3));
        OneLine::over(&s3)
            .rehydrate(&["--layout", "collector", "--ignore-other-layouts"])
            .exits(0)
            .prints("ignored as asked");
        s3.remove(suspect);
        job.run().exits(0).prints("2 objects outside the layout");
    }
}

#[test]
fn the_hosts_zone_is_not_assumed_against_the_records_times() {
    let s3 = MockS3::holding((8..19).map(|hour| {
        upload(
            &format!("{hour:02}:00"),
            [timed(hour, hour as i64 * 60 - 780)],
        )
    }));
    for zone in ["Europe/Berlin", "America/New_York"] {
        let mut job = Job::empty();
        job.env("TZ", zone).config(json!({
            "receivers": {"awss3": {
                "starttime": "2024-03-01 13:00", "endtime": "2024-03-01 13:30",
                "s3downloader": {"s3_bucket": BUCKET, "endpoint": s3.endpoint(), "s3_force_path_style": true},
            }},
            "exporters": {"debug": {}},
            "service": {"pipelines": {"logs": {"receivers": ["awss3"], "exporters": ["debug"]}}},
        }));
        job.run().exits(3).prints("set s3_partition_timezone");
        job.receiver(json!({"s3downloader": {"s3_partition_timezone": "UTC"}}))
            .run()
            .exits(0);
    }
}

fn redacting(job: &mut Job) -> &mut Job {
    job.processor(
        "transform",
        json!({"log_statements": [r#"set(log.body, "hidden")"#]}),
    )
}

fn without_processors(job: &mut Job) -> &mut Job {
    let none = json!({"processors": null});
    job.config(json!({"processors": null, "service": {"pipelines": {"logs": none, "metrics": none, "traces": none}}}))
}

#[test]
fn progress_goes_on_under_other_processors_only_when_asked() {
    let s3 = MockS3::holding(log_objects(4, 1));
    let mut job = Job::replay(&s3);
    redacting(&mut job).range("13:00", "13:00").run().exits(0);
    without_processors(&mut job)
        .range("13:00", "13:01")
        .run()
        .exits(1)
        .says("allow_changed_processors");
    assert_eq!(job.seqs(), [0]);
    redacting(&mut job).run().exits(0);

    without_processors(&mut job)
        .receiver(json!({"allow_changed_processors": true}))
        .run()
        .exits(0);
    job.receiver(json!({"allow_changed_processors": null}))
        .range("13:00", "13:02")
        .run()
        .exits(0);
    job.processor("batch", json!({}))
        .range("13:00", "13:03")
        .run()
        .exits(0);
    assert_eq!(job.seqs(), each_once(0..4));

    redacting(&mut job).run().exits(1).says("--restart");
    job.run_with(&["--config", "config.yaml", "--restart"])
        .exits(0)
        .prints("delivered 4 log records");
}

#[test]
fn the_one_line_command_does_not_finish_what_its_edited_config_began() {
    let s3 = MockS3::holding([
        upload("13:00", [timed(0, 0)]),
        upload("13:30", [timed(1, 30)]),
    ]);
    let line = OneLine::over(&s3);
    let mut config: Value =
        serde_yaml::from_str(&ten_minutes(&line, &["--print-config"]).stdout).unwrap();
    config["processors"] =
        json!({"attributes": {"actions": [{"key": "card", "action": "delete"}]}});
    config["service"]["pipelines"]["logs"]["processors"] = json!(["attributes"]);
    line.job.write("edited.yaml", config.to_string());
    line.job.run_with(&["--config", "edited.yaml"]).exits(0);

    line.rehydrate(&["--signal", "traces"]).exits(0);
    line.rehydrate(&[]).exits(1).says(FLAG);
    assert_eq!(line.job.seqs(), [0]);
    line.rehydrate(&[FLAG]).exits(0);
    assert_eq!(line.job.seqs(), [0, 1]);
}

#[test]
fn a_log_without_a_time_has_that_of_its_partition_and_is_selected_by_it() {
    let s3 = MockS3::holding([
        upload("13:05", [untimed(0)]),
        upload("13:30", [untimed(1), timed(2, 9)]),
    ]);
    let line = OneLine::over(&s3);
    ten_minutes(&line, &[]).exits(0).prints("1 record left out");
    assert_eq!(line.job.seqs(), [0, 2]);
    line.rehydrate(&[]).exits(0);
    let times: Vec<String> = line
        .job
        .column("SELECT substr(Timestamp, 1, 19) FROM otel_logs ORDER BY 1");
    assert_eq!(
        times,
        ["13:05", "13:09", "13:30"].map(|minute| format!("{DAY} {minute}:00"))
    );
}

#[test]
fn without_partitions_a_log_without_a_time_has_that_of_its_object() {
    let s3 = MockS3::holding([("logs_1.json".to_owned(), log_request([untimed(0)]))]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"s3_partition_format": ""}))
        .run()
        .exits(0);
    assert_eq!(
        job.column::<String>("SELECT substr(Timestamp, 1, 19) FROM otel_logs"),
        ["2024-03-01 00:00:00"]
    );
}

#[test]
fn a_pending_log_without_a_time_is_sent_again_as_the_same_row() {
    let s3 = MockS3::holding([upload("13:05", [untimed(0)]), upload("13:06", [untimed(1)])]);
    let database = Database::new();
    let (tap, exporter) = database.behind_tap();
    let mut job = Job::replay(&s3);
    job.exporter("clickhouse", exporter)
        .tune_exporter(json!({"retry_on_failure": {"enabled": false}}));
    tap.set(|request| request.is_insert().then_some(Mishap::LoseAnswer));
    job.run().exits(3);
    tap.heal();
    job.range("14:00", "14:30")
        .run()
        .exits(0)
        .never_says("cannot be found");
    assert_eq!(
        database.query("SELECT arraySort(groupArray(toMinute(Timestamp))) FROM otel_logs"),
        "[5,6]"
    );
}

/// Starts the binary with at most `limit` descriptors, and writes its process id to the file `pid`.
fn start_limited(job: &Job, limit: u32, args: &str) -> Running {
    let script = format!("echo $$ > pid; ulimit -S -n {limit}; exec \"$0\" {args}");
    job.start_program(
        Path::new("/bin/sh"),
        &["-c", &script, env!("CARGO_BIN_EXE_freshet")],
    )
}

#[test]
fn few_descriptors_are_enough_for_a_bucket_and_a_directory() {
    let s3 = MockS3::holding(log_objects(500, 2));
    let directory = tempfile::tempdir().unwrap();
    log_objects(500, 2).for_each(|(key, object)| write_file(&directory.path().join(key), object));
    for mut job in [Job::replay(&s3), Job::replay(directory.path())] {
        job.range("13:00", "23:00")
            .receiver(json!({"delete_on_read": true, "unit_records": 50}));
        start_limited(&job, 40, "--config config.yaml")
            .wait()
            .exits(0)
            .prints("500 objects deleted");
        assert_eq!(job.seqs(), each_once(0..1000));
    }
    assert!(s3.keys().is_empty() && files_below(directory.path()).is_empty());
}

#[test]
fn a_replay_that_has_no_descriptor_left_waits_for_one() {
    let s3 = MockS3::holding(log_objects(50, 1));
    s3.inject(Op::List, "day=01", Fault::Stall);
    let job = Job::empty();
    let args = format!(
        "rehydrate s3://{BUCKET} --endpoint {} --from {DAY} --to {DAY} --into - --layout collector",
        s3.endpoint()
    );
    let mut running = start_limited(&job, 1000, &args);
    running.wait_until("it lists", |_| s3.count(Op::List, "day=01") > 0);

    let pid = Pid::from_raw(
        fs::read_to_string(job.path("pid"))
            .unwrap()
            .trim()
            .parse()
            .unwrap(),
    );
    let usual = getrlimit(Resource::Nofile);
    prlimit(
        pid,
        Resource::Nofile,
        Rlimit {
            current: Some(3),
            maximum: usual.maximum,
        },
    )
    .unwrap();
    s3.heal();
    running.wait_until("it says why it waits", |output| {
        output.contains("too many files are open")
    });
    prlimit(pid, Resource::Nofile, usual).unwrap();
    assert_eq!(running.wait().exits(0).stdout.lines().count(), 50);
}
