//! `freshet rehydrate`: targets, resuming, previews and what a run says.

use serde_json::{Value, json};

use crate::support::fixtures::{each_once, files_below, key, log_objects, logs};
use crate::support::griddb::GridDb;
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::mock_s3::{ASSUMED_ACCESS_KEY, Fault, MockS3, Op};
use crate::support::one_line::{OneLine, target_url};
use crate::support::{clickhouse, mysql, otlp, project_path};

fn printed_seqs(stdout: &str) -> Vec<u64> {
    let seq = |line: &str| {
        let request: Value = serde_json::from_str(line).unwrap();
        let records = request["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
            .as_array()
            .unwrap();
        assert_eq!(records.len(), 1, "{line}");
        records[0]["attributes"][0]["value"]["intValue"]
            .as_str()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    stdout.lines().map(seq).collect()
}

#[test]
fn a_run_resumes_by_default_and_says_how() {
    let s3 = MockS3::holding(log_objects(6, 10));
    let line = OneLine::over(&s3);
    line.rehydrate(&[
        "--from",
        "2024-03-01 13:00",
        "--to",
        "2024-03-01T15:02+02:00",
        "--by-upload-time",
    ])
    .exits(0)
    .says("2024-03-01T13:00:00Z to 2024-03-01T13:02:59Z")
    .prints(&format!(
        "state: {}",
        line.job.path(".local/state/freshet/my-bucket-").display()
    ))
    .prints("0 objects skipped as done")
    .prints("--restart");
    assert_eq!(line.job.seqs(), each_once(0..30));

    line.rehydrate(&["--into", "sqlite:./freshet.db"])
        .exits(0)
        .says("T23:59:59Z")
        .prints("3 objects skipped as done");
    assert_eq!(line.job.seqs(), each_once(0..60));
    line.rehydrate(&["--restart"])
        .exits(0)
        .prints("0 objects skipped as done");
    assert_eq!(line.job.seqs(), each_once(0..60));
}

#[test]
fn no_preview_hides_data_from_the_real_run() {
    let s3 = MockS3::holding(log_objects(4, 10));
    let line = OneLine::over(&s3);
    let printed = line.rehydrate(&["--into", "-"]);
    assert_eq!(
        printed_seqs(&printed.exits(0).says("none is kept").stdout),
        each_once(0..40)
    );
    let limited = line.rehydrate(&[
        "--into",
        "-",
        "--limit",
        "7",
        "--where",
        r#"attributes["seq"] >= 15"#,
    ]);
    assert_eq!(
        printed_seqs(&limited.exits(0).says("stopped at the limit").stdout),
        each_once(15..22)
    );
    line.rehydrate(&["--limit", "13"]).exits(0);
    assert_eq!(line.job.seqs(), each_once(0..13));

    line.rehydrate(&["--where", r#"log.attributes["seq"] < 5"#])
        .exits(0)
        .prints("35 records left out");
    line.rehydrate(&["--into", "sqlite:other.db"]).exits(0);
    line.rehydrate(&["--table-prefix", "trial_"])
        .exits(0)
        .prints("delivered 40 log records");
    assert_eq!(
        line.job
            .column::<i64>("SELECT count(*) FROM trial_otel_logs"),
        [40]
    );
    line.rehydrate(&["--signal", "traces"]).exits(0);
    assert_eq!(line.job.seqs(), each_once(0..13));
    line.rehydrate(&[])
        .exits(0)
        .prints("0 objects skipped as done");
    assert_eq!(line.job.seqs(), each_once(0..40));
}

#[test]
fn a_reader_that_goes_away_ends_the_run_as_sigpipe_would() {
    let job = Job::empty();
    job.run_with(&["demo", "shop"]).exits(0);
    let script = r#"set -o pipefail; "$0" rehydrate shop --from 2024-03-01 --to 2024-03-01 --into - | head -n 2"#;
    let piped = job
        .start_program(
            "/bin/bash".as_ref(),
            &["-c", script, env!("CARGO_BIN_EXE_freshet")],
        )
        .wait();
    assert_eq!(
        piped
            .exits(141)
            .never_says("stopped early")
            .stdout
            .lines()
            .count(),
        2
    );
}

#[test]
fn a_condition_chooses_the_signals_that_it_can_test() {
    let line = OneLine::over(&*project_path("testdata/archive"));
    let run = |args: &[&str]| line.rehydrate(&[&["--into", "-", "--where"], args].concat());
    run(&[r#"span.name != """#])
        .exits(0)
        .says("(traces)")
        .says("0 log records, 0 metric points, 5 spans");
    run(&[r#"metric.name != """#])
        .exits(0)
        .says("0 log records, 6 metric points, 0 spans");
    run(&[r#"resource.attributes["x"] == nil"#])
        .exits(0)
        .says("8 log records, 6 metric points, 5 spans");
    run(&["1 / (log.flags - log.flags) == 0"])
        .exits(0)
        .says("8 records of those could not be tested");
    run(&[r#"span.nme == "a""#])
        .exits(2)
        .says("did you mean span.name");
    run(&[r#"span.name == "a""#, "--signal", "logs"])
        .exits(2)
        .says("no condition on logs");
    run(&["log.time < Now()"])
        .exits(2)
        .says("when a replay resumes");
}

#[test]
fn minio_goes_into_each_database() {
    let bucket = Bucket::new();
    log_objects(3, 5).for_each(|(key, bytes)| bucket.put(&key, bytes));
    let line = OneLine::over(&bucket);
    let house = clickhouse::Database::new();
    let maria = mysql::Database::new();
    let grid = GridDb::new();
    let grid_url = format!(
        "griddb://admin:admin@{}/defaultCluster",
        grid.host()
            .trim_start_matches("http://")
            .trim_end_matches('/')
    );
    for url in [
        target_url("clickhouse", &house.exporter()),
        target_url("mysql", &maria.exporter()),
        grid_url,
    ] {
        line.rehydrate(&["--into", &url])
            .exits(0)
            .never_says("admin@");
        line.rehydrate(&["--into", &url])
            .exits(0)
            .prints("3 objects skipped as done");
        line.rehydrate(&["--into", &url, "--table-prefix", "x_", "--limit", "2"])
            .exits(0);
    }
    assert_eq!(
        (house.seqs(), maria.seqs()),
        (each_once(0..15), each_once(0..15))
    );
    assert_eq!(
        [
            house.query("SELECT count() FROM x_otel_logs"),
            maria.query("SELECT count(*) FROM x_otel_logs")
        ],
        ["2", "2"]
    );
    assert_eq!(
        ["otel_logs", "x_otel_logs"].map(|name| grid.rows(name).as_array().unwrap().len()),
        [15, 2]
    );
}

#[test]
fn an_otlp_endpoint_is_a_target() {
    let s3 = MockS3::holding(log_objects(2, 5));
    let gateway = otlp::job(json!({"file": {"path": "out.json"}}));
    let mut running = gateway.start();
    for scheme in ["http", "grpc"] {
        let url = format!("{scheme}://{}", otlp::address(&mut running, scheme));
        OneLine::over(&s3).rehydrate(&["--into", &url]).exits(0);
    }
    running.terminate();
    running.wait().exits(0);
    assert_eq!(
        otlp::seqs_in_file(&gateway, "out.json"),
        Vec::from_iter((0..10).flat_map(|seq| [seq, seq]))
    );
}

#[test]
fn the_printed_config_is_the_same_replay() {
    let s3 = MockS3::holding(log_objects(3, 5));
    let line = OneLine::over(&s3);
    let args = [
        "--where",
        r#"log.body != "${env:HOME} $$""#,
        "--set",
        "exporters.sqlite.timeout=90s",
    ];
    let printed = line.rehydrate(&[&args[..], &["--print-config"]].concat());
    line.job.write(
        "printed.yaml",
        &printed.exits(0).prints("timeout: 90s").stdout,
    );
    assert_eq!(
        (files_below(&line.job.path("")), s3.calls().len()),
        (vec!["config.yaml".into(), "printed.yaml".into()], 0)
    );

    line.job.run_with(&["--config", "printed.yaml"]).exits(0);
    line.rehydrate(&args)
        .exits(0)
        .prints("3 objects skipped as done");
    assert_eq!(line.job.seqs(), each_once(0..15));
    line.rehydrate(&[
        "--into",
        "mysql://ann:hunter2@localhost/a",
        "--print-config",
    ])
    .exits(0)
    .never_says("hunter2");
}

#[test]
fn a_printed_config_keeps_a_reference_and_refuses_to_run_on_a_hidden_password() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let mut line = OneLine::over(&s3);
    line.job.env("PW", "hunter2");
    let validate = |password: &str| {
        let printed = line.rehydrate(&[
            "--into",
            &format!("mysql://ann:{password}@localhost/a"),
            "--print-config",
        ]);
        line.job.write(
            "printed.yaml",
            &printed.exits(0).never_says("hunter2").stdout,
        );
        line.job.run_with(&["validate", "--config", "printed.yaml"])
    };
    validate("${env:PW}").exits(0);
    validate("hunter2")
        .exits(1)
        .says("exporters::mysql::password: [REDACTED] is how");
}

#[test]
fn an_emptied_table_is_filled_again_without_doubling_the_others() {
    let line = OneLine::over(&*project_path("testdata/archive"));
    let counts = || {
        ["logs", "traces"].map(|of| {
            line.job
                .column::<i64>(&format!("SELECT count(*) FROM otel_{of}"))[0]
        })
    };
    line.rehydrate(&[]).exits(0);
    line.job.column::<i64>("DELETE FROM otel_logs RETURNING 1");
    line.rehydrate(&[])
        .exits(0)
        .prints("4 objects already done");
    line.rehydrate(&["--signal", "logs", "--restart"])
        .exits(0)
        .prints("wrote nothing");
    line.rehydrate(&[]).exits(0).prints("read 0 objects");
    assert_eq!(counts(), [8, 5]);

    line.rehydrate(&["--restart", "--allow-duplicates"])
        .exits(0);
    assert_eq!(counts(), [16, 10]);
}

#[test]
fn respacing_a_condition_repeats_nothing_and_an_overwritten_object_is_announced() {
    let s3 = MockS3::holding(log_objects(2, 5));
    let line = OneLine::over(&s3);
    line.rehydrate(&["--where", r#"log.attributes["seq"] >= 3"#])
        .exits(0)
        .never_says("overwritten");
    let respaced = ["--where", r#"log.attributes["seq"]>=3"#];
    line.rehydrate(&respaced)
        .exits(0)
        .prints("2 objects skipped as done");
    assert_eq!(line.job.seqs(), each_once(3..10));

    s3.put(&s3.keys()[0], logs([20]));
    line.rehydrate(&respaced)
        .exits(0)
        .prints("wrote 1 log record\n");
    s3.put(&s3.keys()[0], logs([20, 21]));
    line.rehydrate(&[&respaced[..], &["--allow-duplicates"]].concat())
        .exits(0)
        .prints("1 object sent again whole")
        .says("overwritten or touched");
}

#[test]
fn a_mistyped_prefix_fails_and_an_empty_range_does_not() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let line = OneLine::over(&s3);
    line.rehydrate(&["--set", "receivers.awss3rehydration.s3_prefix=otl"])
        .exits(3)
        .prints("no key at all");
    line.rehydrate(&["--from", "2020-01-01", "--to", "2020-01-01"])
        .exits(0)
        .prints("nothing matched");
}

#[test]
fn a_profile_gives_the_region_and_a_role_signs_the_requests() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let mut line = OneLine::over(&s3);
    line.job
        .env("AWS_PROFILE", "oncall")
        .write(".aws/config", "[profile oncall]\nregion = eu-north-1\n");
    line.rehydrate(&["--role-arn", "arn:aws:iam::123456789012:role/reader"])
        .exits(0);
    let download = s3
        .calls()
        .into_iter()
        .find(|call| call.op == Op::Get)
        .unwrap();
    assert_eq!(download.signer, ASSUMED_ACCESS_KEY);
    assert!(download.headers["authorization"].contains("/eu-north-1/s3/"));
}

#[test]
fn the_summary_file_tells_every_ending() {
    let s3 = MockS3::holding(log_objects(3, 5));
    s3.put(&key("13:30", "logs_bad.json"), "not OTLP");
    let line = OneLine::over(&s3);
    let outcome = |code| {
        line.rehydrate(&["--summary", "outcome.json"]).exits(code);
        let outcome: Value =
            serde_json::from_slice(&std::fs::read(line.job.path("outcome.json")).unwrap()).unwrap();
        assert_eq!(
            (&outcome["exit_code"], &outcome["complete"]),
            (&json!(code), &json!(code == 0))
        );
        outcome
    };
    let totals = |outcome: Value| {
        [
            "log_records",
            "objects_already_done",
            "objects_not_delivered",
        ]
        .map(|name| outcome["totals"][name].as_u64().unwrap())
    };
    assert_eq!(totals(outcome(3)), [15, 0, 1]);
    s3.put(&key("13:30", "logs_bad.json"), logs([15]));
    assert_eq!(totals(outcome(0)), [1, 3, 0]);
    s3.inject(Op::List, "", Fault::DENIED);
    assert!(
        outcome(1)["error"]
            .as_str()
            .unwrap()
            .contains("AccessDenied")
    );
}

#[test]
fn a_rate_cuts_units_to_a_second_and_progress_is_logged() {
    let s3 = MockS3::holding(log_objects(1, 1000));
    let line = OneLine::over(&s3);
    let mut running = line.start("rehydrate", &["--rate", "3"]);
    running.wait_until("progress is logged", |output| {
        output.contains("so far: ") && output.contains(" left")
    });
    running.terminate();
    running.wait().exits(3).prints("interrupted");
    assert_eq!(line.job.seqs().len() % 3, 0);
    line.rehydrate(&[]).exits(0);
    assert_eq!(line.job.seqs(), each_once(0..1000));
}

#[test]
fn mistakes_are_named_before_anything_is_touched() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let line = OneLine::over(&s3);
    for (args, code, message) in [
        (
            &["--from", "01/03/2024"][..],
            2,
            "--from: \"01/03/2024\" is not a time",
        ),
        (&["--from", "2024-03-02"], 2, "ends before it starts"),
        (
            &["--into", "postgres://ann:hunter2@localhost"],
            2,
            "--into: expected clickhouse://",
        ),
        (&["--table-prefix", "a;b"], 2, "letters, digits and _"),
        (&["--shard", "4/4"], 2, "0/4 to 3/4"),
        (
            &["--set", "receivers.awss3rehydration.delete_on_read=true"],
            1,
            "--by-upload-time",
        ),
        (
            &["--by-upload-time", "--by-record-time"],
            2,
            "cannot be used with",
        ),
        (
            &["--by-upload-time", "--upload-allowance", "2h"],
            2,
            "cannot be used with",
        ),
        (
            &[
                "--by-upload-time",
                "--limit",
                "1",
                "--set",
                "receivers.awss3rehydration.delete_on_read=true",
            ],
            1,
            "only copy",
        ),
        (
            &["--summary", "absent/outcome.json"],
            1,
            "--summary absent/outcome.json",
        ),
    ] {
        line.rehydrate(args)
            .exits(code)
            .says(message)
            .never_says("hunter2");
    }
    assert_eq!(
        (files_below(&line.job.path("")), s3.calls().len()),
        (vec!["config.yaml".to_owned()], 0)
    );
}

#[test]
fn completions_know_the_options() {
    let line = OneLine::over(&*project_path("testdata/archive"));
    for shell in ["bash", "zsh", "fish"] {
        line.job
            .run_with(&["completions", shell])
            .exits(0)
            .prints("by-record-time");
    }
}
