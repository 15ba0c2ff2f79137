//! Keys and objects for tests. Log records are numbered, so that a loss or a repeat shows.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::project_path;

/// The day of `testdata/archive`, of `scripts/make-archive`, and of the keys made here.
pub const DAY: &str = "2024-03-01";
/// 13:00 UTC on that day.
pub const NANOS: u64 = 1_709_298_000_000_000_000;

/// The key of `name` in the partition `HH:MM`, or `HH` for the hour layout.
pub fn key(time: &str, name: &str) -> String {
    format!(
        "year=2024/month=03/day=01/hour={}/{name}",
        time.replace(':', "/minute=")
    )
}

/// An OTLP/JSON request with these log records.
pub fn log_request(records: impl IntoIterator<Item = Value>) -> String {
    let resource =
        json!({"attributes": [{"key": "service.name", "value": {"stringValue": "test"}}]});
    let records: Value = records.into_iter().collect();
    json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]})
        .to_string()
}

/// A log record with a `seq` attribute.
pub fn log_record(seq: u64, body: &str) -> Value {
    json!({
        "timeUnixNano": (NANOS + seq).to_string(),
        "body": {"stringValue": body},
        "attributes": [{"key": "seq", "value": {"intValue": seq.to_string()}}],
    })
}

/// An OTLP/JSON request with a log record for each number.
pub fn logs(seqs: impl IntoIterator<Item = u64>) -> String {
    log_request(
        seqs.into_iter()
            .map(|seq| log_record(seq, &format!("record {seq}"))),
    )
}

/// `count` objects of `records` log records, one a minute from 13:00, numbered from 0 throughout.
pub fn log_objects(count: u64, records: u64) -> impl Iterator<Item = (String, String)> {
    (0..count).map(move |at| {
        let time = format!("{}:{:02}", 13 + at / 60, at % 60);
        (
            key(&time, "logs_1.json"),
            logs(at * records..(at + 1) * records),
        )
    })
}

/// Each number once, to compare with what a database holds.
pub fn each_once(seqs: Range<u64>) -> Vec<u64> {
    seqs.collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A directory that `scripts/make-archive` filled, given these arguments.
pub fn make_archive(args: &[&str]) -> TempDir {
    let directory = TempDir::new().unwrap();
    let mut command = Command::new(project_path("scripts/make-archive"));
    assert!(
        command
            .arg(directory.path())
            .args(args)
            .stdout(Stdio::null())
            .status()
            .unwrap()
            .success()
    );
    directory
}

/// Writes a file, and the folders above it.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// The relative path of every file below `directory`, in order.
pub fn files_below(directory: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            files.extend(
                files_below(&entry.path())
                    .iter()
                    .map(|file| format!("{name}/{file}")),
            );
        } else {
            files.push(name);
        }
    }
    files.sort();
    files
}
