//! Replays through `transform`, `filter`, `attributes` and `resource`.

use serde_json::json;

use crate::support::fixtures::{key, logs};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;

fn deleting(processor: &str, settings: serde_json::Value) -> (MockS3, Job) {
    let s3 = MockS3::holding([(key("13:00", "logs_1.json"), logs(0..10))]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}))
        .processor(processor, settings);
    (s3, job)
}

#[test]
fn an_object_is_deleted_only_if_nothing_was_filtered_from_it() {
    for (below, left) in [(0, 0), (4, 1), (10, 1)] {
        let (s3, job) = deleting(
            "filter",
            json!({"log_conditions": [format!("log.attributes[\"seq\"] < {below}")]}),
        );
        job.run().exits(0);
        assert_eq!(
            (job.seqs(), s3.keys().len()),
            (Vec::from_iter(below..10), left)
        );
    }
}

#[test]
fn errors_are_logged_sparingly_or_not_at_all_or_keep_the_object() {
    for (mode, code, stored, warnings) in [
        ("ignore", 0, 10, 3),
        ("silent", 0, 10, 0),
        ("propagate", 3, 0, 0),
    ] {
        let settings =
            json!({"error_mode": mode, "log_statements": ["set(log.body, log.body + 1)"]});
        let (s3, job) = deleting("transform", settings);
        let output = job.run();
        output.exits(code).never_says("record 0");
        assert_eq!(
            output.stderr.matches("(ignored; ").count(),
            warnings,
            "{output}"
        );
        assert_eq!(
            output.contains("processors::transform::log_statements::0: "),
            mode != "silent",
            "{output}"
        );
        assert_eq!(
            (job.seqs().len(), s3.keys().len()),
            (stored, usize::from(stored == 0)),
            "{mode}"
        );
    }
}
