//! The exporters, through their factories, on real files.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use freshet_codec::{Limits, decode_json, decode_object};
use freshet_config::Settings;
use freshet_file::{DEBUG, FILE};
use freshet_model::otlp::any_value::Value;
use freshet_model::{Data, Signal};
use freshet_runtime::{AnySink, ExportError, Replay, Report, Usage};

const LAYOUTS: [&str; 4] = [
    "format: json",
    "format: proto",
    "compression: zstd",
    "format: proto, compression: zstd",
];

fn line(body: &str) -> String {
    let records = format!(r#""logRecords":[{{"body":{{"stringValue":"{body}"}}}}]"#);
    format!(r#"{{"resourceLogs":[{{"resource":{{}},"scopeLogs":[{{"scope":{{}},{records}}}]}}]}}"#)
}

fn logs(body: &str) -> Data {
    decode_json(line(body).as_bytes(), &Limits::default())
        .unwrap()
        .remove(0)
}

fn bodies(path: &Path) -> Vec<String> {
    let signals = decode_object(
        &fs::read(path).unwrap(),
        Some(Signal::Logs),
        &Limits::default(),
    )
    .unwrap();
    let [Data::Logs(groups)] = signals.as_slice() else {
        panic!("not logs: {signals:?}")
    };
    let bodies = groups.iter().map(|group| {
        group.scope_logs[0].log_records[0]
            .body
            .clone()
            .unwrap()
            .value
    });
    bodies
        .map(|body| {
            if let Some(Value::StringValue(text)) = body {
                text
            } else {
                panic!("{body:?}")
            }
        })
        .collect()
}

fn settings(keys: &str) -> Settings {
    Settings::from_yaml("x", &format!("{{{keys}}}")).unwrap()
}

async fn open(path: &Path, keys: &str, usage: &Usage) -> Result<AnySink, ExportError> {
    (FILE.build)(settings(&format!("path: {path:?}, {keys}")))
        .unwrap()
        .open_any(usage)
        .await
}

async fn send(sink: &AnySink, data: &Data) -> Result<Report, ExportError> {
    sink.export(data, None).await
}

async fn run(path: &Path, keys: &str, usage: &Usage, bodies: &[&str]) {
    let exporter = open(path, keys, usage).await.unwrap();
    for body in bodies {
        assert!(
            send(&exporter, &logs(body))
                .await
                .unwrap()
                .rejected
                .is_empty()
        );
        send(&exporter, &Data::empty(Signal::Logs)).await.unwrap();
    }
    exporter.shutdown().await;
}

fn replay(change: fn(&mut Replay)) -> Usage {
    let mut usage = Usage::default();
    usage.replays.push(Replay::new(Default::default()));
    change(&mut usage.replays[0]);
    usage
}

#[tokio::test]
async fn the_bytes_are_laid_out_as_by_the_go_exporter() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/out");
    run(
        &path,
        "create_directory: true",
        &Usage::default(),
        &["a", "b"],
    )
    .await;
    assert_eq!(
        fs::read_to_string(&path).unwrap(),
        format!("{}\n{}\n", line("a"), line("b"))
    );

    run(&path, "compression: zstd", &Usage::default(), &["a"]).await;
    let bytes = fs::read(&path).unwrap();
    let (length, frame) = bytes.split_first_chunk().unwrap();
    assert_eq!(u32::from_be_bytes(*length) as usize, frame.len());
    assert_eq!(zstd::decode_all(frame).unwrap(), line("a").as_bytes());
}

fn live() -> Usage {
    let mut usage = Usage::default();
    usage.is_live = true;
    usage
}

/// The bodies in each file of `directory`, the exporter's own first.
fn bodies_by_file(directory: &Path) -> Vec<Vec<String>> {
    let mut paths = Vec::from_iter(
        fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    paths.sort();
    paths.iter().map(|path| bodies(path)).collect()
}

#[tokio::test]
async fn what_a_file_holds_is_never_erased() {
    for layout in LAYOUTS {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out");
        run(&path, layout, &replay(|_| {}), &["a", "b"]).await;
        run(
            &path,
            &format!("{layout}, append: true"),
            &replay(|_| {}),
            &["c"],
        )
        .await;
        run(
            &path,
            layout,
            &replay(|replay| replay.resuming = true),
            &["d"],
        )
        .await;
        run(
            &path,
            layout,
            &replay(|replay| replay.deletes_source = true),
            &["e"],
        )
        .await;
        run(&path, layout, &live(), &["f"]).await;
        assert_eq!(
            bodies_by_file(directory.path()),
            [["a", "b", "c", "d", "e", "f"]],
            "{layout}"
        );

        run(&path, layout, &replay(|_| {}), &["g"]).await;
        run(&path, &format!("{layout}, append: false"), &live(), &["h"]).await;
        let expected = [vec!["h"], vec!["a", "b", "c", "d", "e", "f"], vec!["g"]];
        assert_eq!(bodies_by_file(directory.path()), expected, "{layout}");
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

#[tokio::test]
async fn live_data_in_a_new_layout_begins_a_new_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("out");
    run(&path, LAYOUTS[0], &live(), &["a"]).await;
    run(&path, LAYOUTS[1], &live(), &["b"]).await;
    assert_eq!(bodies_by_file(directory.path()), [["b"], ["a"]]);
}

#[tokio::test]
async fn a_request_that_a_crash_cut_short_is_removed() {
    let directory = tempfile::tempdir().unwrap();
    let path = &directory.path().join("out");
    let resuming = replay(|replay| replay.resuming = true);
    for layout in LAYOUTS {
        run(path, layout, &Usage::default(), &["a"]).await;
        let whole = fs::read(path).unwrap();
        let cuts = [1, 3, 4, 5, 12, whole.len() - 2].map(|length| &whole[..length]);
        for tail in cuts.into_iter().chain([[0; 100].as_slice()]) {
            fs::write(path, [&whole, tail].concat()).unwrap();
            run(path, layout, &resuming, &["b"]).await;
            assert_eq!(bodies(path), ["a", "b"], "{layout} with {tail:?}");
        }
    }
}

#[tokio::test]
async fn a_whole_last_line_without_a_newline_is_kept() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let long = line(&"a".repeat(200_000));
    fs::write(file.path(), format!("{long}\n{long}")).unwrap();
    run(file.path(), "append: true", &Usage::default(), &["b"]).await;
    assert!(fs::read_to_string(file.path()).unwrap() == format!("{long}\n{long}\n{}\n", line("b")));
}

#[tokio::test]
async fn a_file_in_another_layout_is_not_appended_to() {
    let directory = tempfile::tempdir().unwrap();
    let path = &directory.path().join("out");
    for (written, wanted) in [(0, 1), (1, 0), (1, 3), (2, 0), (0, 2)] {
        run(path, LAYOUTS[written], &Usage::default(), &["a"]).await;
        let opened = open(
            path,
            &format!("{}, append: true", LAYOUTS[wanted]),
            &Usage::default(),
        )
        .await;
        assert!(
            matches!(opened, Err(ExportError::Fatal(why)) if why.contains("not in the configured format"))
        );
        assert_eq!(bodies(path), ["a"]);
    }
}

#[tokio::test]
async fn an_attempt_that_times_out_and_its_retry_write_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let exporter = open(file.path(), "", &Usage::default()).await.unwrap();
    let mut transfer = exporter
        .begin(&logs(&"a".repeat(1 << 20)), None, Duration::ZERO)
        .await
        .unwrap();
    while let Err(error) = transfer.run().await {
        assert!(error.may_pass(), "{error}");
    }
    send(&exporter, &logs("b")).await.unwrap();
    assert_eq!(
        bodies(file.path())
            .iter()
            .map(String::len)
            .collect::<Vec<_>>(),
        [1 << 20, 1]
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_write_that_fails_halfway_leaves_nothing() {
    // A limit on file size stands in for a full disk. It binds a whole process, so the test runs
    // again in a child.
    let Some(path) = std::env::var_os("SIZE_LIMITED_FILE") else {
        let file = tempfile::NamedTempFile::new().unwrap();
        let child = std::process::Command::new("sh")
            .args([
                "-c",
                r#"trap '' XFSZ; ulimit -f 8; exec "$0" a_write_that_fails_halfway"#,
            ])
            .arg(std::env::current_exe().unwrap())
            .env("SIZE_LIMITED_FILE", file.path())
            .output()
            .unwrap();
        assert!(child.status.success(), "{child:?}");
        return assert_eq!(bodies(file.path()), ["a", "b"]);
    };
    let exporter = open(path.as_ref(), "", &Usage::default()).await.unwrap();
    send(&exporter, &logs("a")).await.unwrap();
    assert!(matches!(
        send(&exporter, &logs(&"x".repeat(1 << 16))).await,
        Err(ExportError::Unavailable(_))
    ));
    assert_eq!(bodies(path.as_ref()), ["a"]);
    send(&exporter, &logs("b")).await.unwrap();
}

#[tokio::test]
async fn a_second_exporter_cannot_take_an_open_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let first = open(file.path(), "", &Usage::default()).await.unwrap();
    send(&first, &logs("a")).await.unwrap();
    let second = open(file.path(), "", &Usage::default()).await;
    assert!(matches!(second, Err(ExportError::Fatal(why)) if why.contains("another exporter")));
    assert_eq!(bodies(file.path()), ["a"]);
}

#[test]
fn settings_that_would_change_the_data_are_refused() {
    for (factory, keys, culprit) in [
        (FILE, "", "path"),
        (FILE, "path: a, format: csv", "format"),
        (FILE, "path: a, compression: gzip", "compression"),
        (
            FILE,
            "path: a, compression_params: {level: 99}",
            "compression_params.level",
        ),
        (FILE, "path: a, encoding: text", "encoding"),
        (
            FILE,
            "path: a, rotation: {max_days: -1}",
            "rotation.max_days",
        ),
        (
            FILE,
            "path: a, group_by: {enabled: true}",
            "group_by.enabled",
        ),
        (DEBUG, "verbosity: loud", "verbosity"),
        (DEBUG, "output_paths: [stdout]", "output_paths"),
    ] {
        let message = (factory.build)(settings(keys)).err().unwrap().to_string();
        assert!(
            message.contains(&format!("x::{}", culprit.replace('.', "::"))),
            "{message}"
        );
    }
}

#[tokio::test]
async fn go_only_settings_are_accepted() {
    let keys = "path: a, flush_interval: 1s, compression: '', group_by: {enabled: false, max_open_files: 5}";
    assert!(
        (FILE.build)(settings(keys))
            .unwrap()
            .any_defaults()
            .sequential
    );
    let debug = (DEBUG.build)(settings("verbosity: detailed, sampling_initial: 5")).unwrap();
    assert_eq!(
        debug
            .open_any(&live())
            .await
            .unwrap()
            .destination(Signal::Logs),
        None
    );
}
