//! The files in `examples/`, and the configurations that the Go receiver's manual prints.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::clickhouse::Database;
use crate::support::fixtures::{files_below, logs};
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::mock_s3::MockS3;
use crate::support::project_path;

/// A scratch directory that looks like the repository, with the variables that the examples ask
/// for.
fn checkout(bucket: &str) -> Job {
    let mut job = Job::empty();
    for folder in ["examples", "testdata"] {
        symlink(project_path(folder), job.path(folder)).unwrap();
    }
    job.env("S3_BUCKET", bucket)
        .env("FROM", "2024-03-01T13:00")
        .env("TO", "2024-03-01T14:30");
    job
}

#[test]
fn the_quickstart_fills_a_database_once_and_suggests_a_query_that_works() {
    let job = checkout("unused");
    let quickstart = ["--config", "examples/quickstart.yaml"];
    let first = job.run_with(&quickstart);
    first.exits(0).prints("filerehydration: read 7 objects");
    first
        .prints("delivered 8 log records, 6 metric points, 5 spans")
        .prints("freshet.db");
    job.run_with(&quickstart)
        .exits(0)
        .prints("read 0 objects")
        .prints("7 objects already done");

    let suggested = first
        .stdout
        .split('\'')
        .find(|part| part.starts_with("SELECT"));
    let suggested = suggested.unwrap_or_else(|| panic!("no query to try: {first}"));
    assert_ne!(
        job.column::<i64>(&format!("SELECT count(*) FROM ({suggested})")),
        [0]
    );

    let tables = [
        "logs",
        "traces",
        "metrics_gauge",
        "metrics_sum",
        "metrics_histogram",
        "metrics_summary",
    ];
    let count = |table| job.column::<i64>(&format!("SELECT count(*) FROM otel_{table}"))[0];
    assert_eq!(tables.map(count), [8, 5, 2, 1, 1, 1]);
    assert_eq!(
        job.column::<String>("SELECT PositiveBucketCounts FROM otel_metrics_exponential_histogram"),
        ["[2,0,3]"]
    );
    let failed = "SELECT Body FROM otel_logs JOIN otel_traces USING (TraceId, SpanId) \
                  WHERE StatusCode = 'Error' AND LogAttributes ->> '$.\"order.id\"' = '1042'";
    assert_eq!(job.column::<String>(failed), ["card gateway timed out"]);
}

#[test]
fn s3_to_clickhouse_runs() {
    let bucket = Bucket::new();
    let database = Database::new();
    bucket.upload(&project_path("testdata/archive"));
    let mut job = checkout(&bucket.name);
    job.env(
        "AWS_ENDPOINT_URL",
        bucket.receiver().1["endpoint"].as_str().unwrap(),
    );
    let exporter = database.exporter();
    for (variable, key) in [
        ("URL", "endpoint"),
        ("DATABASE", "database"),
        ("USER", "username"),
        ("PASSWORD", "password"),
    ] {
        job.env(
            &format!("CLICKHOUSE_{variable}"),
            exporter[key].as_str().unwrap(),
        );
    }
    job.run_with(&[
        "--config",
        "examples/s3-to-clickhouse.yaml",
        "--set",
        "exporters.clickhouse.timeout=100s",
    ])
    .exits(0);
    assert_eq!(
        database.rows("SELECT ServiceName, count() AS logs FROM otel_logs GROUP BY 1 ORDER BY 1"),
        json!([{"ServiceName": "checkout", "logs": 4}, {"ServiceName": "payment", "logs": 4}])
    );
}

const BASIC: &str = r#"
awss3rehydration:
    region: "us-east-2"
    s3_bucket: "my-bucket"
    starting_time: 2023-10-01T13:00
    ending_time: 2023-10-01T14:30
"#;
const STORAGE: &str = r#"
extensions:
    file_storage:
      directory: $OIQ_OTEL_COLLECTOR_HOME/storage
"#;
const PIPELINE: &str = "
exporters:
    sqlite: {path: freshet.db}
service:
    pipelines:
        logs: {receivers: [awss3rehydration], exporters: [sqlite]}
";
const KEY: &str = "year=2023/month=10/day=01/hour=13/minute=30/logs_12345.json";

/// Runs the basic configuration with one more `setting`, and `sections` before it.
fn run_printed(job: &mut Job, s3: &MockS3, sections: &str, setting: &str) {
    let receiver = format!("{BASIC}    {setting}").replace('\n', "\n    ");
    job.write(
        "printed.yaml",
        format!("{sections}\nreceivers:{receiver}{PIPELINE}"),
    );
    let without_waiting = "receivers.awss3rehydration.max_empty_polls=0";
    job.env("AWS_ENDPOINT_URL", &s3.endpoint());
    job.run_with(&["--config", "printed.yaml", "--set", without_waiting])
        .exits(0);
}

#[test]
fn the_basic_root_folder_and_delete_on_read_configurations_run_as_printed() {
    for (setting, seqs, left) in [
        ("", &[0, 1][..], 2),
        (r#"s3_prefix: "root""#, &[1], 2),
        ("delete_on_read: true", &[0, 1], 0),
    ] {
        let s3 = MockS3::holding([
            (KEY.to_owned(), logs([0])),
            (format!("root/{KEY}"), logs([1])),
        ]);
        let mut job = Job::empty();
        run_printed(&mut job, &s3, "", setting);
        assert_eq!(job.seqs(), seqs, "{setting}");
        assert_eq!(s3.keys().len(), left, "{setting}");
    }
}

#[test]
fn the_storage_configuration_runs_as_printed() {
    let s3 = MockS3::holding([(KEY.to_owned(), logs([0]))]);
    let mut job = Job::empty();
    let home = job.path("collector");
    std::fs::create_dir_all(home.join("storage")).unwrap();
    job.env("OIQ_OTEL_COLLECTOR_HOME", home.to_str().unwrap());
    for _ in 0..2 {
        run_printed(&mut job, &s3, STORAGE, r#"storage: "file_storage""#);
    }
    assert_eq!(job.seqs(), [0]);
    assert_ne!(files_below(&home.join("storage")), [""; 0]);
}
