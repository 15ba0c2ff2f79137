//! OTLP in, S3, rehydration, ClickHouse. The tables must equal those that `column_values` checks,
//! column by column.

use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::buckets::awss3::exporter;
use crate::support::clickhouse::Database;
use crate::support::fixtures::files_below;
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::otlp::{self, Agent};
use crate::support::project_path;

const TABLES: [&str; 7] = [
    "otel_logs",
    "otel_traces",
    "otel_metrics_gauge",
    "otel_metrics_sum",
    "otel_metrics_histogram",
    "otel_metrics_exponential_histogram",
    "otel_metrics_summary",
];

/// Posts each object of `testdata/archive` as the request that it holds.
fn send_testdata(agent: &Agent) {
    let archive = project_path("testdata/archive");
    for file in files_below(&archive) {
        let stored = fs::read(archive.join(&file)).unwrap();
        let mut body = Vec::new();
        match file.rsplit_once('.').unwrap().1 {
            "gz" => drop(GzDecoder::new(&*stored).read_to_end(&mut body).unwrap()),
            "zst" => body = zstd::decode_all(&*stored).unwrap(),
            _ => body = stored,
        }
        let signal = file.rsplit_once('/').unwrap().1.split_once('_').unwrap().0;
        let kind = if file.contains(".json") {
            otlp::JSON
        } else {
            ("content-type", "application/x-protobuf")
        };
        let answer = otlp::request(
            agent.http,
            ("POST", &format!("/v1/{signal}")),
            &[kind],
            &body,
        );
        assert_eq!(answer.unwrap().status(), 200, "{file}");
    }
}

/// Every column of every row, sorted, after `job` has run into a new database.
fn rows_from(job: &mut Job) -> [Vec<String>; 7] {
    let database = Database::new();
    let output = job.exporter("clickhouse", database.exporter()).run();
    output
        .exits(0)
        .prints("delivered 8 log records, 6 metric points, 5 spans");
    TABLES.map(|table| {
        let text = database.query(&format!("SELECT * FROM {table} FORMAT JSONEachRow"));
        let mut rows = Vec::from_iter(text.lines().map(str::to_owned));
        rows.sort();
        rows
    })
}

#[test]
fn every_value_of_all_three_signals_comes_back() {
    let expected = rows_from(&mut Job::replay(&*project_path("testdata/archive")));
    assert_eq!(expected.each_ref().map(Vec::len), [8, 5, 2, 1, 1, 1, 1]);
    for (marshaler, compression, partition_by) in [
        ("otlp_json", "gzip", "upload_time"),
        ("otlp_proto", "zstd", "record_time"),
    ] {
        let bucket = Bucket::new();
        let began = Timestamp::now();
        let mut job = otlp::job(json!({"awss3": exporter(&bucket)}));
        let agent = Agent::start(job.tune_exporter(
            json!({"marshaler": marshaler, "partition_by": partition_by, "s3uploader": {"compression": compression}}),
        ));
        send_testdata(&agent);
        agent.stop().exits(0);

        let mut replay = Job::replay(&bucket);
        if partition_by == "upload_time" {
            let ended = Timestamp::now() + SignedDuration::from_secs(1);
            replay.receiver(
                json!({"starting_time": began.to_string(), "ending_time": ended.to_string()}),
            );
        }
        assert_eq!(rows_from(&mut replay), expected, "{marshaler}");
    }
}
