//! Secrets and control characters stay out of what the command prints.

use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::support::fixtures::{key, log_record, log_request, logs};
use crate::support::http::{Response, serve};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::one_line::OneLine;
use crate::support::process::Output;

const CONTROLS: &str = "\u{1b}[2J\u{7}\r\u{7f}\u{9b}\nFORGED";
const ESCAPED: &str = r"\u001b[2J\u0007\r\u007f\u009b\nFORGED";

fn holding(object: String) -> MockS3 {
    MockS3::holding([(key("13:00", "logs_1.json"), object)])
}

#[track_caller]
fn assert_escaped(output: &Output) {
    output.says(ESCAPED).never_says("\nFORGED");
    assert!(
        !output
            .to_string()
            .contains(|c: char| c.is_control() && c != '\n'),
        "{output}"
    );
}

#[test]
fn a_servers_answer_is_escaped_in_the_error_and_its_json() {
    let s3 = holding(logs(0..1));
    let server = serve(|_| {
        Some(Response::new(
            401,
            format!("Code: 516. DB::Exception: {CONTROLS}"),
        ))
    });
    let mut job = Job::replay(&s3);
    job.exporter(
        "clickhouse",
        json!({"endpoint": format!("http://{server}")}),
    );
    let output = job.run_with(&["--config", "config.yaml", "--summary", "summary.json"]);
    // The exporter turns the answer's line breaks into spaces.
    let escaped = r"\u001b[2J\u0007 \u007f\u009b FORGED";
    output.exits(1).says(escaped);
    let summary = std::fs::read_to_string(job.path("summary.json")).unwrap();
    assert!(summary.contains(escaped), "{summary}");
    serde_json::from_str::<Value>(&summary).unwrap();
}

#[test]
fn a_name_is_escaped_once_in_the_summary_and_either_log() {
    for encoding in ["console", "json"] {
        let directory = format!("a{CONTROLS}");
        let mut job = Job::replay(std::path::Path::new(&directory));
        job.write(
            &format!("{directory}/{}", key("13:00", "logs_1.json")),
            logs(0..1),
        );
        job.tune_exporter(json!({"path": format!("{directory}.db")}));
        let output = job
            .config(json!({"service": {"telemetry": {"logs": {"encoding": encoding}}}}))
            .run();
        assert_escaped(output.exits(0).prints(ESCAPED));
        assert!(output.stderr.contains(ESCAPED), "{output}");
        if encoding == "json" {
            let entries = output
                .stderr
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap());
            assert!(
                entries
                    .into_iter()
                    .any(|entry| entry["message"].as_str().unwrap().contains(CONTROLS))
            );
        }
    }
}

#[test]
fn an_error_stays_on_its_line() {
    assert_escaped(
        Job::empty()
            .run_with(&["validate", "--config", CONTROLS])
            .exits(1),
    );
}

#[test]
fn the_debug_exporter_escapes_records() {
    let s3 = holding(log_request([log_record(0, CONTROLS)]));
    for verbosity in ["normal", "detailed"] {
        assert_escaped(
            Job::replay(&s3)
                .exporter("debug", json!({"verbosity": verbosity}))
                .run()
                .exits(0),
        );
    }
}

#[test]
fn a_mistake_is_pointed_at_unless_the_statement_holds_a_secret() {
    let mut job = Job::replay(std::path::Path::new("archive"));
    job.env("SALT", "hunter2");
    job.processor(
        "transform",
        json!({"log_statements": [r#"set(log.bdy, "salt")"#]}),
    );
    job.run()
        .exits(1)
        .says("\n  set(log.bdy, \"salt\")\n      ^^^^^^^\n");
    job.processor(
        "transform",
        json!({"log_statements": [r#"set(log.bdy, "${env:SALT}")"#]}),
    );
    job.run()
        .exits(1)
        .says("unknown path log.bdy")
        .never_says("hunter2");
}

#[test]
fn a_target_is_shown_without_its_query_or_a_token_in_its_path() {
    let s3 = holding(logs(0..1));
    let line = OneLine::over(&s3);
    let server = serve(|_| Some(Response::new(200, "")));
    let with_query = format!("http://{server}?sig=hunter2");
    line.rehydrate(&["--into", &with_query, "--print-config"])
        .exits(0)
        .prints("sig=")
        .never_says("hunter2");
    line.rehydrate(&[
        "--into",
        &format!("http://{server}/hunter2?sig=hunter2"),
        "--summary",
        "summary.json",
    ])
    .exits(0)
    .says(&format!("into:   http://{server}\n"));
    let summary: Value =
        serde_json::from_slice(&std::fs::read(line.job.path("summary.json")).unwrap()).unwrap();
    assert_eq!(summary["target"], format!("http://{server}"));
}

#[test]
fn credentials_in_a_target_reach_the_server_as_they_were_meant() {
    let s3 = holding(logs(0..1));
    let line = OneLine::over(&s3);
    let heard = Arc::new(Mutex::new(String::new()));
    let hearing = heard.clone();
    let server = serve(move |request| {
        hearing
            .lock()
            .unwrap()
            .clone_from(&request.headers["authorization"]);
        Some(Response::new(401, "{}"))
    });
    let assert_heard = |written: &str, meant: &str| {
        line.rehydrate(&[
            "--signal",
            "logs",
            "--into",
            &format!("griddb://{written}@{server}/c/d"),
        ]);
        assert_eq!(
            *heard.lock().unwrap(),
            format!("Basic {}", STANDARD.encode(meant)),
            "{written}"
        );
    };
    for password in [
        "${env:HOME}",
        "$HOME$$",
        "null",
        "0x1F",
        "- [a: {b}] #'\"\\",
        "*a\n\té\u{85}",
    ] {
        let encoded = utf8_percent_encode(password, NON_ALPHANUMERIC);
        assert_heard(&format!("ann:{encoded}"), &format!("ann:{password}"));
    }
    for plain in ["ann:a?b=c", "${a}b:${c", "ann:100%"] {
        assert_heard(plain, plain);
    }
}

#[test]
fn records_on_standard_output_are_escaped_and_mean_the_same() {
    let s3 = holding(log_request([log_record(0, CONTROLS)]));
    let output = OneLine::over(&s3).rehydrate(&["--into", "-"]);
    assert_escaped(output.exits(0));
    let request: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(
        request["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["body"]["stringValue"],
        CONTROLS
    );
}

#[test]
fn a_printed_replay_shows_every_reference() {
    let s3 = holding(logs(0..1));
    let mut line = OneLine::over(&s3);
    line.job.env("WHO", "hunter2").env("WAIT", "77s");
    let into = "mysql://${env:WHO}:${env:WHO}@localhost/a";
    let output = line.rehydrate(&[
        "--into",
        into,
        "--set",
        "exporters.mysql.timeout=${env:WAIT}",
        "--print-config",
    ]);
    output
        .exits(0)
        .prints("username: ${env:WHO}")
        .prints("timeout: ${env:WAIT}")
        .never_says("hunter2");
}
