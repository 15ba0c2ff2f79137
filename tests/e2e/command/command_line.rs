//! Commands, configuration sources, the pipeline graph and exit codes.

use serde_json::{Value, json};

use crate::support::fixtures::{each_once, log_objects};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::project_path;

const VALIDATE: [&str; 3] = ["validate", "--config", "config.yaml"];

fn testdata() -> Job {
    Job::replay(&*project_path("testdata/archive"))
}

#[test]
fn wrong_usage_exits_2() {
    let job = Job::empty();
    job.run_with(&[]).exits(2).says("--config");
    job.run_with(&["validate"]).exits(2).says("--config");
    job.run_with(&["--confg", "config.yaml"])
        .exits(2)
        .says("--confg");
}

#[test]
fn a_file_that_is_missing_or_not_yaml_exits_1() {
    let job = Job::empty();
    job.run_with(&["--config", "absent.yaml"])
        .exits(1)
        .says("absent.yaml");
    job.write("broken.yaml", "receivers:\n  a: 1\n b: [\n");
    job.run_with(&["--config", "broken.yaml"])
        .exits(1)
        .says("broken.yaml")
        .says("line 3");
}

#[test]
fn components_lists_every_component() {
    let output = Job::empty().run_with(&["components"]);
    let names = "awss3rehydration filerehydration batch memory_limiter clickhouse sqlite file debug file_storage";
    let words: Vec<_> = output
        .exits(0)
        .stdout
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect();
    for name in names.split(' ') {
        assert!(words.contains(&name), "{name}: {output}");
    }
}

#[test]
fn validate_touches_nothing() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let job = Job::replay(&s3);
    job.run_with(&VALIDATE).exits(0);
    assert!(
        s3.calls().is_empty() && !job.path("freshet.db").exists() && !job.path("state").exists()
    );
}

#[test]
fn a_wrong_setting_is_named_by_validate_and_by_a_run() {
    let s3 = MockS3::new();
    for (settings, expected) in [
        (
            json!({"s3_prefx": "otel"}),
            &["awss3rehydration", "s3_prefx", "s3_prefix"][..],
        ),
        (json!({"s3_bucket": null}), &["s3_bucket"]),
        (json!({"region": null}), &["region"]),
        (json!({"starting_time": "soon"}), &["starting_time", "soon"]),
        (json!({"ending_time": "2024-03-01T12:00"}), &["ending_time"]),
        (json!({"poll_interval": "10ms"}), &["poll_interval", "1s"]),
        (
            json!({"s3_partition_timezone": "Mars/Olympus"}),
            &["s3_partition_timezone", "Mars/Olympus"],
        ),
        (
            json!({"storage": "file_storage/other"}),
            &["file_storage/other"],
        ),
    ] {
        let mut job = Job::replay(&s3);
        job.receiver(settings);
        for output in [job.run_with(&VALIDATE), job.run()] {
            for text in expected {
                output.exits(1).says(text);
            }
        }
    }
    assert!(s3.calls().is_empty());
}

#[test]
fn a_pipeline_that_names_an_undefined_or_unknown_component_is_refused() {
    let undefined = json!({"service": {"pipelines": {"logs": {"exporters": ["sqlite/other"]}}}});
    testdata()
        .config(undefined)
        .run_with(&VALIDATE)
        .exits(1)
        .says("sqlite/other");
    testdata()
        .exporter("clickhose", json!({}))
        .run_with(&VALIDATE)
        .exits(1)
        .says("clickhose")
        .says("clickhouse");
}

#[test]
fn print_config_merges_and_expands_every_source_and_hides_secrets() {
    let mut job = testdata();
    job.exporter(
        "clickhouse",
        json!({"endpoint": "http://127.0.0.1:8123", "database": "first"}),
    );
    job.write("table.txt", "from_file");
    job.write(
        "more.yaml",
        "exporters:\n  clickhouse:\n    database: ${env:DATABASE}\n    username: ${env:UNSET:-fallback}\n    \
         password: ${env:PASSWORD}\n    logs_table_name: ${file:table.txt}\n    timeout: 1s\n",
    );
    job.env("DATABASE", "second").env("PASSWORD", "hunter2");
    let set = "exporters.clickhouse.timeout=9s";
    let output = job.run_with(&[
        "print-config",
        "--config",
        "config.yaml",
        "--config",
        "more.yaml",
        "--set",
        set,
    ]);

    let printed: Value =
        serde_yaml::from_str(&output.exits(0).never_says("hunter2").stdout).unwrap();
    let keys = ["database", "username", "logs_table_name", "timeout"];
    let values = keys.map(|key| printed["exporters"]["clickhouse"][key].as_str());
    assert_eq!(
        values,
        [
            "${env:DATABASE}",
            "${env:UNSET:-fallback}",
            "${file:table.txt}",
            "9s"
        ]
        .map(Some),
        "{output}"
    );
}

#[test]
fn a_value_can_come_from_a_file() {
    let mut job = testdata();
    job.write("end.txt", "2024-03-01T13:00\n");
    job.receiver(json!({"ending_time": "${file:end.txt}"}))
        .run()
        .exits(0)
        .prints("read 3 objects");
}

#[test]
fn pipelines_share_receivers_and_exporters() {
    let s3 = MockS3::holding(log_objects(4, 1));
    let archive = |from: &str, to: &str| {
        json!({
            "region": "us-east-1", "s3_bucket": "my-bucket", "endpoint": s3.endpoint(), "max_empty_polls": 0,
            "starting_time": format!("2024-03-01T{from}"), "ending_time": format!("2024-03-01T{to}"),
        })
    };
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {
            "awss3rehydration/early": archive("13:00", "13:01"),
            "awss3rehydration/late": archive("13:02", "13:03"),
        },
        "processors": {
            "memory_limiter": {"check_interval": "1s", "limit_mib": 128},
            "batch/small": {"send_batch_size": 1, "send_batch_max_size": 1, "timeout": "1h"},
        },
        "exporters": {"sqlite/all": {"path": "freshet.db"}, "debug": {"verbosity": "detailed"}},
        "service": {"pipelines": {
            "logs/both": {
                "receivers": ["awss3rehydration/early", "awss3rehydration/late"],
                "processors": ["memory_limiter", "batch/small"],
                "exporters": ["sqlite/all"],
            },
            "logs/again": {"receivers": ["awss3rehydration/late"], "exporters": ["sqlite/all", "debug"]},
        }},
    }));
    let output = job.run();
    output
        .exits(0)
        .prints("awss3rehydration/early: read 2 objects")
        .prints("awss3rehydration/late: read 2 objects");
    output.says("record 3").never_says("record 1");
    assert_eq!(job.seqs(), [0, 1, 2, 2, 3, 3]);
}

#[test]
fn a_batch_processor_does_not_hold_a_replay_until_its_timeout() {
    let s3 = MockS3::holding(log_objects(3, 1));
    let mut job = Job::replay(&s3);
    job.processor(
        "batch",
        json!({"send_batch_size": 100_000, "timeout": "1h"}),
    )
    .run()
    .exits(0);
    assert_eq!(job.seqs(), each_once(0..3));
}

#[test]
fn keep_running_outlives_the_replay_and_stops_cleanly() {
    let job = testdata();
    let mut run = job.start_with(&["--config", "config.yaml", "--keep-running"]);
    run.wait_until("the replay is over", |output| {
        output.contains("running on until stopped")
    });
    run.terminate();
    run.wait()
        .exits(0)
        .prints("delivered 8 log records, 6 metric points, 5 spans");
}
