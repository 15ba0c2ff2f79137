//! What the Go collector's exporters write, Freshet reads back whole, and the other way round.
//!
//! Go is the judge of "whole": it spells out as JSON both the input and what Freshet made of the
//! archive, and the two must agree in every field, including those that the tables do not keep.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::input::{Request, SIGNALS, Varied, field_names};
use crate::peer::Peer;
use crate::support::eventually;
use crate::support::fixtures::files_below;
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::otlp::{self, Agent};

/// The requests in a file of JSON lines.
pub fn requests_in(path: &Path) -> Vec<Request> {
    let request = |line: &str| {
        let signal = SIGNALS
            .into_iter()
            .find(|signal| line.starts_with(&format!("{{\"{}\"", field_names(signal)[0])));
        Request {
            signal: signal.unwrap(),
            json: line.into(),
        }
    };
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(request)
        .collect()
}

/// Every resource with its records, as Go spells it, sorted.
pub fn as_go_sees(requests: &[Request]) -> Vec<String> {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("seen.json");
    export(json!({"exporters": {"file": {"path": path}}}), requests);
    let mut resources = Vec::new();
    for Request { signal, json } in requests_in(&path) {
        let request: Value = serde_json::from_slice(&json).unwrap();
        resources.extend(
            request[field_names(signal)[0]]
                .as_array()
                .unwrap()
                .iter()
                .map(Value::to_string),
        );
    }
    resources.sort();
    resources
}

fn export(config: Value, requests: &[Request]) {
    let peer = Peer::start(config);
    peer.send(requests);
    peer.stop();
}

#[track_caller]
fn assert_rehydrates(what: &str, job: &mut Job, expected: &[String]) {
    job.exporter("file", json!({"path": "restored.json"}))
        .run()
        .exits(0)
        .prints("delivered");
    let found = as_go_sees(&requests_in(&job.path("restored.json")));
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found, expected, "{what}");
    }
}

#[test]
fn the_awss3_exporter_in_every_marshaler_and_compression() {
    let input = Varied::all();
    let bucket = Bucket::new();
    let mut forms = Vec::new();
    let mut exporters = Map::new();
    for (marshaler, extension) in [("otlp_json", "json"), ("otlp_proto", "binpb")] {
        for (compression, suffix) in [("none", ""), ("gzip", ".gz"), ("zstd", ".zst")] {
            let prefix = format!("{marshaler}-{compression}");
            let (_, mut uploader) = bucket.receiver();
            uploader["s3_prefix"] = json!(prefix);
            uploader["compression"] = json!(compression);
            let settings =
                json!({"marshaler": marshaler, "s3uploader": uploader, "timeout": "100s"});
            exporters.insert(format!("awss3/{prefix}"), settings);
            forms.push((prefix, format!(".{extension}{suffix}")));
        }
    }
    let requests = input.requests();
    // A day on either side, because the exporter names its partitions in the host's zone.
    let day = jiff::SignedDuration::from_hours(24);
    let from = jiff::Timestamp::now() - day;
    let to = jiff::Timestamp::now() + day;
    export(json!({"exporters": exporters}), &requests);

    let expected = as_go_sees(&requests);
    let keys = bucket.keys();
    assert_eq!(expected.len(), SIGNALS.len() * input.records() / 2);
    for (prefix, ending) in forms {
        let written = keys
            .iter()
            .filter(|key| key.starts_with(&prefix) && key.ends_with(&ending));
        assert_eq!(written.count(), requests.len(), "{prefix}: {keys:?}");
        let settings = json!({"s3_prefix": prefix, "starting_time": from.to_string(), "ending_time": to.to_string()});
        assert_rehydrates(&prefix, Job::replay(&bucket).receiver(settings), &expected);
    }
}

#[test]
fn the_awss3_receiver_reads_what_freshet_archives() {
    let requests = Varied::all().requests();
    let bucket = Bucket::new();
    let expected = as_go_sees(&requests);
    for (marshaler, compression) in [
        ("otlp_json", "none"),
        ("otlp_json", "gzip"),
        ("otlp_proto", "none"),
        ("otlp_proto", "zstd"),
    ] {
        let (_, mut place) = bucket.receiver();
        place["s3_prefix"] = json!(format!("{marshaler}-{compression}"));
        place["file_prefix"] = json!("gw-");
        let mut writer = otlp::job(json!({"awss3": {"marshaler": marshaler, "s3uploader": place}}));
        let began = jiff::Timestamp::now();
        let agent =
            Agent::start(writer.tune_exporter(json!({"s3uploader": {"compression": compression}})));
        for Request { signal, json } in &requests {
            let answer = otlp::request(
                agent.http,
                ("POST", &format!("/v1/{signal}")),
                &[otlp::JSON],
                json,
            );
            assert_eq!(answer.unwrap().status(), 200);
        }
        agent.stop().exits(0);

        let directory = TempDir::new().unwrap();
        let path = directory.path().join("read.json");
        let pipeline = json!({"receivers": ["awss3"]});
        let ended = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(2);
        let [start, end] = [began, ended].map(|time| time.strftime("%F %R").to_string());
        let peer = Peer::start(json!({
            "receivers": {"awss3": {"starttime": start, "endtime": end, "s3downloader": place}},
            "exporters": {"file": {"path": path}},
            "service": {"pipelines": {"logs": {"receivers": ["awss3", "otlp"]}, "metrics": pipeline, "traces": pipeline}},
        }));
        let all_read = eventually(|| {
            fs::read_to_string(&path).unwrap().matches('\n').count() >= requests.len()
        });
        let output = peer.stop();
        assert!(all_read, "{marshaler}, {compression}: {output}");
        assert_eq!(
            as_go_sees(&requests_in(&path)),
            expected,
            "{marshaler}, {compression}"
        );
    }
}

#[test]
fn the_file_exporter_in_every_format_and_compression() {
    let requests = Varied::all().requests();
    let expected = as_go_sees(&requests);
    for format in ["json", "proto"] {
        for (compression, native) in [("", false), ("zstd", false), ("zstd", true)] {
            let directory = TempDir::new().unwrap();
            let mut exporters = Map::new();
            let mut pipelines = Map::new();
            for signal in SIGNALS {
                let id = format!("file/{signal}");
                let path = directory.path().join(format!("{signal}.out"));
                pipelines.insert(signal.into(), json!({"exporters": [id]}));
                exporters.insert(
                    id,
                    json!({"path": path, "format": format, "compression": compression}),
                );
            }
            let gates: &[_] = if native {
                &["--feature-gates=exporter.file.nativeCompression"]
            } else {
                &[]
            };
            let peer = Peer::start_with(
                json!({"exporters": exporters, "service": {"pipelines": pipelines}}),
                gates,
            );
            peer.send(&requests);
            peer.stop();

            let what = format!("{format}, compression {compression:?}, native {native}");
            for file in files_below(directory.path()) {
                let is_zstd = fs::read(directory.path().join(file))
                    .unwrap()
                    .starts_with(b"\x28\xb5\x2f\xfd");
                assert_eq!(is_zstd, native, "{what}");
            }
            let mut job = Job::replay(directory.path());
            assert_rehydrates(
                &what,
                job.receiver(json!({"s3_partition_format": ""})),
                &expected,
            );
        }
    }
}
