//! The `awss3` exporter, and the Go collector's `awss3` receiver configuration.

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::support::fixtures::{NANOS, each_once, key, log_objects, log_record, log_request, logs};
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::mock_s3::{ANOTHERS, ASSUMED_ACCESS_KEY, BUCKET, Fault, MockS3, Op};
use crate::support::otlp::{self, Agent};
use crate::support::process::Output;

/// The settings of an exporter that writes to `bucket`, in UTC.
pub fn exporter(bucket: &impl Source) -> Value {
    let (_, mut uploader) = bucket.receiver();
    uploader["s3_partition_timezone"] = json!("UTC");
    json!({"s3uploader": uploader, "retry_on_failure": {"initial_interval": "10ms"}})
}

fn copy(from: &impl Source, to: &impl Source, patch: Value) -> Job {
    let mut job = Job::replay(from);
    job.exporter("awss3", exporter(to)).tune_exporter(patch);
    job
}

fn only_logs(job: &mut Job) -> &mut Job {
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}))
}

/// The numbers of the records that a replay finds.
fn replayed(bucket: &impl Source, patch: Value) -> Vec<u64> {
    let mut job = Job::replay(bucket);
    job.receiver(patch).run().exits(0);
    job.seqs()
}

/// A bucket with one object, which has a resource with these attributes for each record.
fn resources(attributes: &[Value]) -> MockS3 {
    let groups = attributes.iter().zip(0..).map(|(attributes, seq)| {
        let pairs = attributes.as_object().unwrap().iter();
        let pairs: Value = pairs
            .map(|(key, text)| json!({"key": key, "value": {"stringValue": text}}))
            .collect();
        let mut record = log_record(seq, "a \"line\"");
        record["observedTimeUnixNano"] = json!(NANOS + 250_000_000);
        json!({"resource": {"attributes": pairs}, "scopeLogs": [{"logRecords": [record]}]})
    });
    MockS3::holding([(
        key("13:00", "logs_1.json"),
        json!({"resourceLogs": Value::from_iter(groups)}).to_string(),
    )])
}

/// Sends one live record to an agent that archives into `s3`, and stops it.
fn archive_live(s3: &impl Source, patch: Value) -> Output {
    let mut job = otlp::job(json!({"awss3": exporter(s3)}));
    let agent = Agent::start(job.tune_exporter(patch));
    agent.send_logs(7..8);
    agent.stop()
}

fn put_keys(s3: &MockS3) -> Vec<String> {
    s3.calls()
        .into_iter()
        .filter(|call| call.op == Op::Put)
        .map(|call| call.target)
        .collect()
}

#[test]
fn every_otlp_format_is_named_as_in_go_and_read_back() {
    let source = MockS3::holding(log_objects(3, 10));
    for (marshaler, extension) in [("otlp_json", ".json"), ("otlp_proto", ".binpb")] {
        for (compression, suffix) in [("none", ""), ("gzip", ".gz"), ("zstd", ".zst")] {
            let bucket = Bucket::new();
            let uploader = json!({
                "compression": compression, "s3_base_prefix": "prod/eu/", "s3_prefix": "otel", "file_prefix": "gw1-",
            });
            copy(
                &source,
                &bucket,
                json!({"marshaler": marshaler, "s3uploader": uploader}),
            )
            .run()
            .exits(0);
            let first = &bucket.keys()[0];
            assert!(
                first.starts_with(&format!("prod/eu/otel/{}", key("13:00", "gw1-logs_"))),
                "{first}"
            );
            assert!(first.ends_with(&format!("{extension}{suffix}")), "{first}");
            assert_eq!(replayed(&bucket, json!({})), each_once(0..30));
        }
    }
}

#[test]
fn live_ids_are_nine_digits_or_a_uuid() {
    let id = |function| {
        let bucket = Bucket::new();
        let uploader = json!({"unique_key_func_name": function, "s3_partition_format": ""});
        archive_live(&bucket, json!({"s3uploader": uploader})).exits(0);
        bucket.keys()[0]
            .strip_prefix("logs_")
            .unwrap()
            .strip_suffix(".json")
            .unwrap()
            .to_owned()
    };
    assert!((100_000_000..999_999_999).contains(&id("").parse::<u32>().unwrap()));
    assert_eq!(
        id("uuidv7")
            .parse::<uuid::Uuid>()
            .unwrap()
            .get_version_num(),
        7
    );
}

#[test]
fn a_lost_answer_archives_once_even_for_a_writer_that_may_only_write() {
    for write_only in [false, true] {
        let s3 = MockS3::new();
        s3.inject_times(1, Op::Put, "", Fault::Error(503, "SlowDown"));
        s3.inject_times(1, Op::Put, "", Fault::LoseAnswer);
        if write_only {
            s3.inject(Op::Head, "", Fault::DENIED);
            s3.inject(Op::List, "", Fault::DENIED);
        }
        archive_live(&s3, json!({})).exits(0);
        assert_eq!(s3.keys().len(), 1);
        assert_eq!(put_keys(&s3), vec![s3.keys()[0].clone(); 3]);
    }
}

#[test]
fn a_number_that_is_taken_is_drawn_again() {
    for unclear_attempts in [0, 1] {
        let s3 = MockS3::new();
        s3.inject_times(unclear_attempts, Op::Put, "", Fault::HangUp);
        s3.inject_times(1, Op::Put, "", Fault::Taken);
        archive_live(&s3, json!({})).exits(0);
        let tried = put_keys(&s3);
        assert_eq!(s3.keys().len(), 2);
        assert_eq!(s3.get(&tried[0]), ANOTHERS);
        assert!(
            String::from_utf8(s3.get(tried.last().unwrap()))
                .unwrap()
                .contains("record 7")
        );
    }
}

#[test]
fn a_store_without_conditional_writes_gets_a_long_id() {
    let s3 = MockS3::new();
    s3.inject_times(1, Op::Put, "", Fault::Error(501, "NotImplemented"));
    archive_live(&s3, json!({"s3uploader": {"s3_partition_format": ""}})).exits(0);
    assert_eq!(s3.keys()[0].len(), "logs_.json".len() + 32);
    assert!(
        !s3.calls()
            .last()
            .unwrap()
            .headers
            .contains_key("if-none-match")
    );
}

#[test]
fn a_replay_that_is_killed_and_resumed_archives_nothing_twice() {
    for function in ["", "uuidv7"] {
        let source = Bucket::new();
        let s3 = MockS3::new();
        log_objects(6, 10).for_each(|(key, bytes)| source.put(&key, bytes));
        s3.inject(Op::Put, "minute=03", Fault::LoseAnswer);
        let mut job = copy(
            &source,
            &s3,
            json!({"s3uploader": {"unique_key_func_name": function}}),
        );
        // Its records all have the same time, and only their objects' minutes differ.
        job.tune_exporter(json!({"partition_by": "upload_time"}));
        let mut running = job.receiver(json!({"unit_records": 10})).start();
        running.wait_until("an answer is lost", |_| s3.count(Op::Put, "minute=03") > 1);
        running.kill();
        s3.heal();
        job.run().exits(0).says("resuming");
        assert_eq!(replayed(&s3, json!({})), each_once(0..60));
    }
}

#[test]
fn each_resource_goes_to_its_own_folder_and_stays_in_it() {
    let bucket = Bucket::new();
    let source = resources(&[
        json!({"tenant": "a"}),
        json!({"tenant": "../b"}),
        json!({}),
        json!({"tenant": "a"}),
    ]);
    let uploader = json!({"s3_base_prefix": "base", "s3_prefix": "others"});
    let patch = json!({"resource_attrs_to_s3": {"s3_prefix": "tenant"}, "s3uploader": uploader});
    copy(&source, &bucket, patch).run().exits(0);
    for (folder, seqs) in [("a", vec![0, 3]), ("..%2Fb", vec![1]), ("others", vec![2])] {
        assert_eq!(
            replayed(&bucket, json!({"s3_prefix": format!("base/{folder}")})),
            seqs
        );
    }
}

#[test]
fn a_missing_or_misnamed_bucket_fails_only_its_own_records() {
    let home = Bucket::new();
    let other = Bucket::new();
    let source =
        resources(&["no-such-bucket", "a/b", &other.name, ""].map(|name| json!({"bucket": name})));
    let output = copy(
        &source,
        &home,
        json!({"resource_attrs_to_s3": {"s3_bucket": "bucket"}}),
    )
    .run();
    output.exits(3).says("NoSuchBucket");
    assert_eq!(
        [&other, &home].map(|bucket| replayed(bucket, json!({}))),
        [[2], [3]]
    );
}

#[test]
fn records_can_be_partitioned_by_their_own_time() {
    let at = |seq, nanos: u64| {
        let mut record = log_record(seq, "late");
        record["timeUnixNano"] = json!(nanos.to_string());
        record
    };
    let hour = 3_600_000_000_000;
    let records = [
        at(0, NANOS - hour),
        at(1, 0),
        at(2, NANOS),
        at(3, u64::MAX),
        at(4, NANOS - hour + 1),
    ];
    let source = MockS3::holding([(key("13:30", "logs_1.json"), log_request(records))]);
    let bucket = Bucket::new();
    copy(&source, &bucket, json!({"partition_by": "record_time"}))
        .run()
        .exits(0);
    for (minute, seqs) in [
        ("12:00", vec![0, 4]),
        ("13:00", vec![2]),
        ("13:30", vec![1, 3]),
    ] {
        let time = format!("2024-03-01T{minute}");
        assert_eq!(
            replayed(&bucket, json!({"starting_time": time, "ending_time": time})),
            seqs
        );
    }
}

#[test]
fn a_replay_does_not_write_where_it_reads() {
    let s3 = resources(&[json!({"tenant": "old"})]);
    s3.put(
        &format!("old/{}", key("13:00", "logs_1.json")),
        s3.get(&s3.keys()[0]),
    );
    let run = |patch| {
        copy(&s3, &s3, patch)
            .receiver(json!({"s3_prefix": "old"}))
            .run()
    };
    run(json!({"s3uploader": {"s3_prefix": "/old/copy"}}))
        .exits(1)
        .says("which awss3rehydration reads");
    run(json!({"resource_attrs_to_s3": {"s3_prefix": "tenant"}}))
        .exits(3)
        .says("which awss3rehydration reads");
    assert_eq!(s3.count(Op::Put, ""), 0);
    run(json!({"s3uploader": {"s3_prefix": "older"}})).exits(0);
}

#[test]
fn the_source_is_deleted_only_for_a_copy_that_can_be_read_back() {
    for (marshaler, left) in [("body", 1), ("otlp_proto", 0)] {
        let source = MockS3::holding(log_objects(1, 2));
        let bucket = Bucket::new();
        let mut job = copy(&source, &bucket, json!({"marshaler": marshaler}));
        only_logs(&mut job)
            .receiver(json!({"delete_on_read": true}))
            .run()
            .exits(0);
        assert_eq!(
            (source.keys().len(), bucket.keys().len()),
            (left, 1),
            "{marshaler}"
        );
    }
}

#[test]
fn the_source_is_kept_if_its_copy_has_gone() {
    let source = Bucket::new();
    let bucket = MockS3::new();
    source.put(&key("13:00", "logs_1.json"), logs(0..2));
    let mut job = copy(&source, &bucket, json!({}));
    job.run().exits(0);
    bucket.remove(&bucket.keys()[0]);
    job.receiver(json!({"delete_on_read": true}))
        .run()
        .prints("NOT IN THIS DESTINATION");
    assert_eq!(source.keys().len(), 1);
}

#[test]
fn body_and_sumo_ic_write_a_line_for_each_record() {
    let written = |marshaler, attributes: &[Value], code| {
        let source = resources(attributes);
        let s3 = MockS3::new();
        let mut job = copy(
            &source,
            &s3,
            json!({"marshaler": marshaler, "s3uploader": {"compression": "gzip"}}),
        );
        // The mocks' buckets have one name, so the prefixes must differ.
        job.tune_exporter(json!({"s3uploader": {"s3_prefix": "lines"}}))
            .receiver(json!({"s3_prefix": "year=2024"}));
        job.run().exits(1).says("take only logs");
        only_logs(&mut job).run().exits(code);
        let mut text = String::new();
        GzDecoder::new(&*s3.get(&s3.keys()[0]))
            .read_to_string(&mut text)
            .unwrap();
        (
            text,
            s3.calls()
                .last()
                .unwrap()
                .headers
                .get("content-encoding")
                .cloned(),
        )
    };
    let sumo = json!({"_sourceName": "n", "_sourceHost": "h", "_sourceCategory": "c", "zone": "z"});
    assert_eq!(
        written("body", &[json!({}), json!({})], 0),
        ("a \"line\"\n".repeat(2), Some("gzip".into()))
    );
    let line = concat!(
        r#"{"date": "2024-03-01 13:00:00.25 +0000 UTC","sourceName":"n","sourceHost":"h","sourceCategory":"c","#,
        r#""fields":{"zone":"z"},"message":{"log":"a \"line\"","seq":0}}"#,
    );
    assert_eq!(
        written("sumo_ic", &[sumo, json!({})], 3),
        (format!("{line}\n"), None)
    );
}

#[test]
fn credentials_storage_class_and_acl_reach_s3() {
    let source = Bucket::new();
    source.put(&key("13:00", "logs_1.json"), logs(0..2));
    for (credentials, signer) in [
        (
            json!({"access_key": "static", "secret_key": "hush-hush"}),
            "static",
        ),
        (
            json!({"role_arn": "arn:aws:iam::123456789012:role/writer"}),
            ASSUMED_ACCESS_KEY,
        ),
    ] {
        let s3 = MockS3::new();
        let mut job = copy(&source, &s3, json!({"s3uploader": credentials}));
        job.tune_exporter(json!({"s3uploader": {"storage_class": "GLACIER_IR", "acl": "private"}}));
        job.env("AWS_ENDPOINT_URL_STS", &s3.endpoint())
            .run()
            .exits(0)
            .never_says("hush-hush");
        let put = s3.calls().pop().unwrap();
        let header = |name: &str| put.headers[name].as_str();
        assert_eq!(
            [
                &put.signer,
                header("x-amz-storage-class"),
                header("x-amz-acl")
            ],
            [signer, "GLACIER_IR", "private"]
        );
    }
}

#[test]
fn a_bad_exporter_setting_is_named() {
    let source = Bucket::new();
    let s3 = MockS3::new();
    for (uploader, message) in [
        (json!({"s3_bucket": "absent"}), "NoSuchBucket"),
        (
            json!({"storage_class": "COLD"}),
            "s3uploader::storage_class: must be one of",
        ),
        (
            json!({"access_key": "alone"}),
            "s3uploader::secret_key: is required",
        ),
        (
            json!({"s3_partition_format": "%Y/%E"}),
            "s3uploader::s3_partition_format: not a strftime",
        ),
        (
            json!({"s3_prefix": "a/../b"}),
            "s3uploader::s3_prefix: cannot have",
        ),
        (json!({"s3_buckt": BUCKET}), "s3_bucket"),
    ] {
        copy(&source, &s3, json!({"s3uploader": uploader}))
            .run()
            .exits(1)
            .says(message);
    }
}

#[test]
fn a_replay_shows_its_progress_as_metrics() {
    let s3 = MockS3::holding(log_objects(1, 5));
    let finished = logs(0..5).len();
    let mut job = Job::replay(&s3);
    job.run().exits(0);
    log_objects(3, 5).for_each(|(key, bytes)| s3.put(&key, bytes));
    let bytes = s3
        .keys()
        .iter()
        .map(|key| s3.get(key).len() as u64)
        .sum::<u64>()
        - finished as u64;
    s3.put(&key("13:03", "logs_1.json"), "not OTLP");

    let prometheus = json!({"host": "127.0.0.1", "port": 0});
    let metrics = json!({"readers": [{"pull": {"exporter": {"prometheus": prometheus}}}]});
    job.config(json!({"service": {"telemetry": {"metrics": metrics}}}));
    job.receiver(json!({"unit_records": 3, "max_empty_polls": 1, "poll_interval": "1s"}));
    let mut running = job.start_with(&["--config", "config.yaml", "--keep-running"]);
    running.wait_until("it has finished", |output| {
        output.contains("every receiver has finished")
    });
    let log = running.output().stderr;
    let address = log
        .split_once("metrics: listening on ")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap();
    let page = otlp::request(address.parse().unwrap(), ("GET", "/metrics"), &[], b"").unwrap();
    let page = String::from_utf8(page.into_body())
        .unwrap()
        .replace("_total{", "{");
    for (name, value) in [
        ("objects_listed", 4),
        ("objects_done", 2),
        ("objects_skipped", 1),
        ("objects_failed", 1),
        ("read_bytes", bytes),
        ("partition_time_seconds", NANOS / 1_000_000_000 + 120),
    ] {
        let line = format!("freshet_replay_{name}{{receiver=\"awss3rehydration\"}} {value}\n");
        assert!(page.contains(&line), "{line}{page}");
    }
}

/// A bucket as the Go collector's receiver names it.
struct Downloaded<'a>(&'a Bucket);

impl Source for Downloaded<'_> {
    fn receiver(&self) -> (&'static str, Value) {
        ("aws_s3", json!({"s3downloader": self.0.receiver().1}))
    }
}

fn download(bucket: &Bucket, start: &str, end: &str) -> Job {
    let mut job = Job::replay(&Downloaded(bucket));
    job.env("TZ", "UTC").receiver(json!({
        "starting_time": null, "ending_time": null, "max_empty_polls": null,
        "starttime": start, "endtime": end, "s3downloader": {"region": null},
    }));
    job
}

#[test]
fn the_receiver_excludes_its_end_and_resumes() {
    let bucket = Bucket::new();
    log_objects(4, 1).for_each(|(key, bytes)| bucket.put(&key, bytes));
    let mut job = download(&bucket, "2024-03-01 13:01", "2024-03-01T15:03:00+02:00");
    job.run().exits(0);
    assert_eq!(job.seqs(), [1, 2]);
    job.receiver(json!({"starttime": "2024-03-01", "endtime": "2024-03-02"}))
        .run()
        .prints("2 objects already done");
    assert_eq!(job.seqs(), each_once(0..4));
}

#[test]
fn the_receiver_reads_only_its_folder_and_file_prefix_in_the_local_zone() {
    let bucket = Bucket::new();
    let files = [
        ("otel", "logs_1"),
        ("otel", "gw-logs_1"),
        ("otel", "gw-1"),
        ("otel/tenant", "logs_1"),
    ];
    for ((folder, name), seq) in files.into_iter().zip(0..) {
        bucket.put(
            &format!("{folder}/{}", key("14:00", &format!("{name}.json"))),
            logs([seq]),
        );
    }
    for (downloader, seqs) in [
        (json!({}), vec![0]),
        (json!({"file_prefix": "gw-"}), vec![1]),
        (
            json!({"file_prefix": "gw-", "file_prefix_include_telemetry_type": false}),
            vec![1, 2],
        ),
    ] {
        let mut job = download(&bucket, "2024-03-01 13:00", "2024-03-01 13:01");
        job.receiver(json!({"s3downloader": {"s3_prefix": "otel"}}))
            .receiver(json!({"s3downloader": downloader}));
        job.env("TZ", "Europe/Berlin").run().exits(0);
        assert_eq!(job.seqs(), seqs);
    }
}

#[test]
fn the_receiver_refuses_what_it_cannot_honour() {
    let bucket = Bucket::new();
    for (patch, message) in [
        (
            json!({"sqs": {"region": "us-east-1"}}),
            "queue_url: is required",
        ),
        (
            json!({"encodings": [{"extension": "text_encoding", "suffix": ".txt"}]}),
            "no extension is called text_encoding",
        ),
        (
            json!({"notifications": {"opampextension": "opamp"}}),
            "opampextension: not supported",
        ),
        (
            json!({"s3downloader": {"tag_object_after_ingestion": true}}),
            "set storage",
        ),
        (
            json!({"endtime": "2024-03-01"}),
            "endtime: is excluded, and must be after starttime",
        ),
        (json!({"starttime": null}), "starttime: is required"),
    ] {
        download(&bucket, "2024-03-01", "2024-03-02")
            .receiver(patch)
            .run()
            .exits(1)
            .says(message);
    }
}
