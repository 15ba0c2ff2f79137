//! `freshet demo`.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use crate::support::fixtures::files_below;
use crate::support::job::Job;

fn with_demo() -> Job {
    let job = Job::replay(Path::new("archive"));
    job.run_with(&["demo", "archive"])
        .exits(0)
        .prints("now holds 339 objects");
    job
}

/// The name, contents and modification time of every file.
fn snapshot(directory: &Path) -> Vec<(String, Vec<u8>, SystemTime)> {
    let describe = |name: String| {
        let path = directory.join(&name);
        (
            name,
            fs::read(&path).unwrap(),
            fs::metadata(&path).unwrap().modified().unwrap(),
        )
    };
    files_below(directory).into_iter().map(describe).collect()
}

#[test]
fn the_archive_has_an_incident_a_gap_and_late_records() {
    let mut job = with_demo();
    let count =
        |job: &Job, rows: &str| job.column::<i64>(&format!("SELECT count(*) FROM {rows}"))[0];

    job.range("13:00", "13:59").run().exits(0);
    let before_14 = "otel_logs WHERE Timestamp < '2024-03-01 14:00'";
    let uploaded_in_time = count(&job, before_14);
    job.range("13:00", "15:00").run().exits(0);
    assert!(
        count(&job, before_14) > uploaded_in_time,
        "no record was uploaded late"
    );

    let tables = [
        "logs",
        "traces",
        "metrics_gauge",
        "metrics_sum",
        "metrics_histogram",
    ];
    let counts = tables.map(|table| count(&job, &format!("otel_{table}")));
    assert!(!counts.contains(&0), "{counts:?}");
    job.run_with(&["demo", "archive"])
        .prints(&format!("with {} records", counts.iter().sum::<i64>()));

    let minutes = |condition: &str| {
        let minute = "substr(Timestamp, 12, 5)";
        job.column::<String>(&format!(
            "SELECT DISTINCT {minute} FROM otel_logs WHERE {condition} ORDER BY 1"
        ))
    };
    let failing = minutes("ServiceName = 'checkout' AND SeverityText = 'ERROR'");
    assert_eq!(
        failing[..18],
        Vec::from_iter((40..58).map(|minute| format!("13:{minute}")))
    );
    assert!(failing.len() <= 19, "{failing:?}");
    assert_eq!(
        minutes("Timestamp BETWEEN '2024-03-01 14:09' AND '2024-03-01 14:18'"),
        ["14:09", "14:17"]
    );

    let orphans = "otel_traces WHERE ParentSpanId != '' AND ParentSpanId NOT IN (SELECT SpanId FROM otel_traces)";
    assert_eq!(count(&job, orphans), 0);
}

#[test]
fn a_second_run_writes_only_what_is_missing_or_cut_short() {
    let job = with_demo();
    let archive = job.path("archive");
    let first = snapshot(&archive);
    job.run_with(&["demo", "archive"])
        .exits(0)
        .prints("already holds");
    assert!(snapshot(&archive) == first);

    fs::remove_file(archive.join(&first[0].0)).unwrap();
    fs::write(archive.join(&first[1].0), &first[1].1[..100]).unwrap();
    job.run_with(&["demo", "archive"])
        .exits(0)
        .prints("now holds");
    let mended = snapshot(&archive);
    assert!(mended[0].1 == first[0].1 && mended[1].1 == first[1].1 && mended[2..] == first[2..]);
}

#[test]
fn a_directory_that_holds_anything_else_is_refused_and_left_alone() {
    let job = with_demo();
    let own_key = files_below(&job.path("archive")).remove(0);
    let real_key = "year=2024/month=03/day=01/hour=13/minute=00/logs_1.json";
    for (directory, file) in [("a", "notes.txt"), ("b", real_key), ("c", &own_key)] {
        job.write(&format!("{directory}/{file}"), "precious");
        let before = snapshot(&job.path(directory));
        job.run_with(&["demo", directory])
            .exits(1)
            .says(&format!("{file} is not part of the demo archive"));
        assert_eq!(snapshot(&job.path(directory)), before);
    }
    job.run_with(&["demo", "a/notes.txt"])
        .exits(1)
        .says("cannot read a/notes.txt");
}

#[test]
fn the_suggested_commands_run_as_printed_whatever_the_directory_is_called() {
    let job = Job::empty();
    let demo = job.run_with(&["demo", "--", "-the shop's $HOME"]);
    let commands = demo
        .exits(0)
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix("  freshet "));
    let commands = Vec::from_iter(commands);
    assert_eq!(commands.len(), 3, "{demo}");
    for command in commands {
        let script = format!("exec \"$0\" {command}");
        let shell = job.start_program(
            Path::new("/bin/sh"),
            &["-c", &script, env!("CARGO_BIN_EXE_freshet")],
        );
        let expected = if command.starts_with("search") {
            "420  payment"
        } else {
            "339 objects"
        };
        shell.wait().exits(0).prints(expected);
    }
    assert!(job.path("demo.db").is_file());
}
