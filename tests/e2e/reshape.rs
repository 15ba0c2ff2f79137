//! Replays through `transform`, `filter`, `attributes` and `resource`.

use serde_json::json;

use crate::support::fixtures::{files_below, key, log_record, log_request, logs, write_file};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::project_path;

#[test]
fn the_redaction_example_stores_nothing_private() {
    let (job, archive) = (Job::empty(), project_path("testdata/archive"));
    let copy = |name: &str| job.path(&format!("testdata/archive/{name}"));
    for file in files_below(&archive) {
        write_file(&copy(&file), std::fs::read(archive.join(&file)).unwrap());
    }
    let mut private = log_record(0, "a.b@example.com paid with 4111 1111 1111 1234");
    private["attributes"] = json!([{"key": "DB_Password", "value": {"stringValue": "hunter2"}}]);
    let mut nested = log_record(1, "");
    nested["body"] =
        json!({"kvlistValue": {"values": [{"key": "to", "value": {"stringValue": "c@example.com"}}]}});
    write_file(&copy(&key("13:00", "logs_1.json")), log_request([private, nested]));

    let example = project_path("examples/redact.yaml");
    let arguments = ["--config", example.to_str().unwrap(), "--set", "exporters.sqlite.path=freshet.db"];
    job.run_with(&arguments).exits(0);
    job.run_with(&arguments).exits(0).prints("read 0 objects");

    let bodies = job.column::<String>("SELECT Body FROM otel_logs ORDER BY Timestamp");
    assert_eq!(bodies[..2], ["<email> paid with ****1234", r#"{"to":"<email>"}"#]);
    assert_eq!(bodies.len(), 9, "all but the debug record: {bodies:?}");
    let attributes =
        job.column::<String>("SELECT LogAttributes || ResourceAttributes FROM otel_logs").concat();
    assert!(
        attributes.contains("service.name")
            && !attributes.contains("hunter2")
            && !attributes.contains("web-1")
    );
    let orders = "SELECT length(LogAttributes ->> '$.\"order.id\"') AS size FROM otel_logs WHERE size";
    assert_eq!(job.column::<i64>(orders), [64; 3]);
}

fn deleting(processor: &str, settings: serde_json::Value) -> (MockS3, Job) {
    let s3 = MockS3::holding([(key("13:00", "logs_1.json"), logs(0..10))]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true})).processor(processor, settings);
    (s3, job)
}

#[test]
fn an_object_is_deleted_only_if_nothing_was_filtered_from_it() {
    for (below, left) in [(0, 0), (4, 1), (10, 1)] {
        let (s3, job) =
            deleting("filter", json!({"log_conditions": [format!("log.attributes[\"seq\"] < {below}")]}));
        job.run().exits(0);
        assert_eq!((job.seqs(), s3.keys().len()), (Vec::from_iter(below..10), left));
    }
}

#[test]
fn errors_are_logged_sparingly_or_not_at_all_or_keep_the_object() {
    for (mode, code, stored, warnings) in [("ignore", 0, 10, 3), ("silent", 0, 10, 0), ("propagate", 3, 0, 0)]
    {
        let settings = json!({"error_mode": mode, "log_statements": ["set(log.body, log.body + 1)"]});
        let (s3, job) = deleting("transform", settings);
        let output = job.run();
        output.exits(code).never_says("record 0");
        assert_eq!(output.stderr.matches("(ignored; ").count(), warnings, "{output}");
        assert_eq!(
            output.contains("processors::transform::log_statements::0: "),
            mode != "silent",
            "{output}"
        );
        assert_eq!((job.seqs().len(), s3.keys().len()), (stored, usize::from(stored == 0)), "{mode}");
    }
}
