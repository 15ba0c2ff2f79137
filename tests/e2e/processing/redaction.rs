//! A redaction that fails stores nothing in the clear, and the example does what it says.

use serde_json::{Value, json};

use crate::support::fixtures::{files_below, key, log_record, log_request, logs};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;
use crate::support::one_line::OneLine;
use crate::support::project_path;

const HASH_CARD: &str = r#"set(log.attributes["card"], SHA256(log.attributes["card"]))"#;

fn any_value(plain: &Value) -> Value {
    match plain {
        Value::Number(_) => json!({"intValue": plain}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": Value::from_iter(items.iter().map(any_value))}})
        }
        Value::Object(_) => json!({"kvlistValue": {"values": pairs(plain)}}),
        _ => json!({"stringValue": plain}),
    }
}

fn pairs(plain: &Value) -> Value {
    plain
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| json!({"key": key, "value": any_value(value)}))
        .collect()
}

fn record(seq: u64, body: Value, mut attributes: Value) -> Value {
    let mut record = log_record(seq, "");
    attributes["seq"] = seq.into();
    record["body"] = any_value(&body);
    record["attributes"] = pairs(&attributes);
    record
}

#[test]
fn a_replay_stores_the_other_records_and_keeps_the_object() {
    let cards = [
        json!({"card": "4111111111111111"}),
        json!({"card": 4_111_111_111_111_111_i64}),
        json!({}),
    ];
    let records = (0..)
        .zip(cards)
        .map(|(seq, attributes)| record(seq, json!("paid"), attributes));
    let s3 = MockS3::holding([(key("13:00", "logs_1.json"), log_request(records))]);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"delete_on_read": true}))
        .processor("transform", json!({"log_statements": [HASH_CARD]}));

    job.run()
        .exits(3)
        .says("log_statements::0: SHA256: expected a string")
        .never_says("41111");
    assert_eq!(job.seqs(), [0, 2]);
    assert!(
        !job.column::<String>("SELECT LogAttributes FROM otel_logs")
            .concat()
            .contains("41111111")
    );
    assert_eq!(s3.keys().len(), 1);
}

#[test]
fn a_route_cannot_hash_unless_it_says_what_follows_a_failure() {
    let mut job = Job::replay(std::path::Path::new("archive"));
    job.config(json!({
        "connectors": {"routing": {"table": [{"statement": HASH_CARD, "pipelines": ["logs/out"]}]}},
        "service": {"pipelines": {
            "logs": {"exporters": ["routing"]},
            "logs/out": {"receivers": ["routing"], "exporters": ["sqlite"]},
        }},
    }));
    let validate = ["validate", "--config", "config.yaml"];
    job.run_with(&validate)
        .exits(1)
        .says("table::0: hash or mask values in a transform processor");
    job.config(json!({"connectors": {"routing": {"error_mode": "propagate"}}}))
        .run_with(&validate)
        .exits(0);
}

#[test]
fn a_processor_that_would_not_run_stops_the_replay() {
    let s3 = MockS3::holding([(key("13:00", "logs_1.json"), logs(0..3))]);
    let line = OneLine::over(&s3);
    let set = "processors.attributes.actions=[{action: delete, key: seq}]";
    let advice = "service.pipelines.logs.processors=[attributes]";
    line.rehydrate(&["--set", set])
        .exits(1)
        .says("it is in no pipeline")
        .says(advice);
    assert!(s3.calls().is_empty());

    line.rehydrate(&["--set", set, "--set", advice]).exits(0);
    assert_eq!(
        line.job
            .column::<String>("SELECT LogAttributes FROM otel_logs"),
        ["{}"; 3]
    );
}

#[test]
fn the_example_stores_nothing_private_at_any_depth() {
    let job = Job::empty();
    let archive = project_path("testdata/archive");
    for file in files_below(&archive) {
        job.write(
            &format!("testdata/archive/{file}"),
            std::fs::read(archive.join(&file)).unwrap(),
        );
    }
    let nested = json!({"list": [{"Password": "hunter2", "to": "ada@example.com"}]});
    let records = [
        record(
            0,
            json!("a.b@example.com paid with 4111 1111 1111 1234"),
            json!({"DB_Password": "hunter2"}),
        ),
        record(1, nested.clone(), nested.clone()),
        record(
            2,
            json!([nested]),
            json!({"email": "ada@example.com", "header": "Bearer hunter2"}),
        ),
        record(
            3,
            json!(r#"{"api_token": "a \" hunter2", "n": 1}"#),
            json!({"url": "/in?password=hunter2&a=b"}),
        ),
        record(
            4,
            json!("Authorization: Basic hunter2"),
            json!({"url": "mysql://ann:hunter2@db/a"}),
        ),
        record(
            5,
            json!("Authorization: Token hunter2"),
            json!({"a": "'password' => 'hunter2'", "b": "pwd=hunter2"}),
        ),
        record(
            6,
            json!(r#"{"tokens": ["a", "hunter2"]}"#),
            json!({"a": r#"{\"password\":\"hunter2\"}"#}),
        ),
        record(
            7,
            json!("password: my hunter2"),
            json!({"a": "run --password hunter2", "b": "pg://u:p/hunter2@db"}),
        ),
        record(
            8,
            json!("basic setup by jü@müller.example.com"),
            json!({"a@example.com": 1, "b": "378282246310005"}),
        ),
    ];
    let scope = json!({"scope": {"attributes": pairs(&nested)}, "logRecords": records});
    let request = json!({"resourceLogs": [{"resource": {"attributes": pairs(&nested)}, "scopeLogs": [scope]}]});
    job.write(
        &format!("testdata/archive/{}", key("13:00", "logs_1.json")),
        request.to_string(),
    );

    let example = project_path("examples/redact.yaml");
    let arguments = [
        "--config",
        example.to_str().unwrap(),
        "--set",
        "exporters.sqlite.path=freshet.db",
    ];
    job.run_with(&arguments).exits(0);
    job.run_with(&arguments).exits(0).prints("read 0 objects");

    let bodies = job.column::<String>("SELECT Body FROM otel_logs ORDER BY Timestamp");
    assert_eq!(
        bodies[..2],
        [
            "<email> paid with ****1234",
            r#"{"list":[{"to":"<email>"}]}"#
        ]
    );
    assert!(
        bodies.contains(&"basic setup by <email>".to_owned()),
        "{bodies:?}"
    );
    assert_eq!(bodies.len(), 16, "all but the debug record: {bodies:?}");
    let everything =
        "SELECT Body || LogAttributes || ScopeAttributes || ResourceAttributes FROM otel_logs";
    let stored = job.column::<String>(everything).concat();
    assert!(
        stored.contains("service.name") && stored.contains("&a=b"),
        "{stored}"
    );
    for private in ["hunter2", "example.com", "web-1", "3782822"] {
        assert!(!stored.contains(private), "{private} in {stored}");
    }
    let orders =
        "SELECT length(LogAttributes ->> '$.\"order.id\"') AS size FROM otel_logs WHERE size";
    assert_eq!(job.column::<i64>(orders), [64; 3]);
}
