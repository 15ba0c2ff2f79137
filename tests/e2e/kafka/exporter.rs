//! The `kafka` exporter against a real broker, as the target of replays. Kafka's Java client reads
//! what it wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use freshet_codec::{Limits, decode_json};
use freshet_model::Data;
use serde_json::{Value, json};

use crate::support::fixtures::{each_once, files_below, key, log_record, log_request, logs};
use crate::support::job::Job;
use crate::support::kafka::{Message, Topic};
use crate::support::mock_s3::MockS3;
use crate::support::one_line::OneLine;
use crate::support::project_path;

fn replay(objects: impl IntoIterator<Item = (String, String)>, topic: &Topic) -> (MockS3, Job) {
    let s3 = MockS3::holding(objects);
    let mut job = Job::replay(&s3);
    job.exporter("kafka", topic.exporter());
    (s3, job)
}

/// The `seq` attributes in a message of OTLP/JSON, in order.
fn seqs_in(message: &Message) -> Vec<u64> {
    let after_keys = str::from_utf8(&message.payload)
        .unwrap()
        .split(r#""seq","value":{"intValue":""#)
        .skip(1);
    after_keys
        .map(|rest| rest.split_once('"').unwrap().0.parse().unwrap())
        .collect()
}

fn sorted_seqs(topic: &Topic) -> Vec<u64> {
    let mut seqs = Vec::from_iter(topic.messages().iter().flat_map(seqs_in));
    seqs.sort_unstable();
    seqs
}

/// Each record of `out.json` with its resource and scope, however they were grouped.
fn records(job: &Job) -> Vec<String> {
    let all = decode_json(&fs::read(job.path("out.json")).unwrap(), &Limits::default()).unwrap();
    let singles = all.into_iter().flat_map(|data: Data| data.divide(Some));
    let mut records = Vec::from_iter(singles.map(|single| format!("{single:?}")));
    records.sort();
    records
}

#[test]
fn a_one_line_replay_takes_a_broker_and_a_topic() {
    let s3 = MockS3::holding([(key("13:00", "logs_1.json"), logs(0..5))]);
    let topic = Topic::new(1);
    let settings = topic.exporter();
    let url = format!(
        "kafka://{}/{}",
        settings["brokers"][0].as_str().unwrap(),
        settings["topic"].as_str().unwrap()
    );
    let replay = OneLine::over(&s3);
    for _ in 0..2 {
        let args = [
            "--into",
            &url,
            "--set",
            "exporters.kafka.encoding=otlp_json",
        ];
        replay.rehydrate(&args).exits(0);
        assert_eq!(sorted_seqs(&topic), [0, 1, 2, 3, 4]);
    }
}

#[test]
fn every_signal_comes_back_unchanged_in_both_encodings() {
    let archive = project_path("testdata/archive");
    let mut direct = Job::replay(archive.as_path());
    direct
        .exporter("file", json!({"path": "out.json"}))
        .run()
        .exits(0);
    assert_eq!(records(&direct).len(), 19);

    for (encoding, first_byte) in [("otlp_proto", 0x0a), ("otlp_json", b'{')] {
        let topics = [(); 3].map(|()| Topic::new(1));
        let [logs, metrics, traces] = topics
            .each_ref()
            .map(|topic| json!({"topic": topic.name, "encoding": encoding}));
        let signals = json!({"logs": logs, "metrics": metrics, "traces": traces});
        let mut writer = Job::replay(archive.as_path());
        writer
            .exporter("kafka", topics[0].exporter())
            .tune_exporter(signals.clone());
        writer.tune_exporter(
            json!({"partition_traces_by_id": true, "partition_logs_by_resource_attributes": true}),
        );
        writer
            .run()
            .exits(0)
            .prints("delivered 8 log records, 6 metric points, 5 spans");
        let written = Vec::from_iter(topics.iter().flat_map(Topic::messages));
        assert!(
            written
                .iter()
                .all(|message| message.payload[0] == first_byte)
        );

        let mut reader = topics[0].consumer();
        let pipeline = json!({"receivers": ["kafka"], "exporters": ["file"]});
        reader.receiver(json!({"logs": null})).receiver(signals);
        let mut running = reader
            .config(json!({"service": {"pipelines": {"metrics": pipeline, "traces": pipeline}}}))
            .start();
        running.wait_until("all is delivered", |_| {
            topics[0].committed().iter().sum::<u64>() == written.len() as u64
        });
        running
            .stop()
            .exits(0)
            .prints("kafka: delivered 8 log records, 6 metric points, 5 spans");
        assert_eq!(records(&reader), records(&direct), "{encoding}");
    }
}

#[test]
fn each_series_stays_on_one_partition_in_order_whatever_the_order_of_its_attributes() {
    const HOSTS: u64 = 12;
    let object = |minute: u64| {
        let groups = Value::from_iter((0..HOSTS).map(|host| {
            let pair =
                |key, number: u64| json!({"key": key, "value": {"intValue": number.to_string()}});
            let mut attributes = [pair("host", host), pair("zone", 1)];
            attributes.rotate_left(minute as usize % 2);
            let point = json!({"asInt": "1", "attributes": [pair("seq", minute * HOSTS + host)]});
            let metrics = json!([{"name": "load", "gauge": {"dataPoints": [point]}}]);
            json!({"resource": {"attributes": attributes}, "scopeMetrics": [{"metrics": metrics}]})
        }));
        (
            key(&format!("13:{minute:02}"), "metrics_1.json"),
            json!({"resourceMetrics": groups}).to_string(),
        )
    };
    let topic = Topic::new(4);
    let (_s3, mut job) = replay((0..20).map(object), &topic);
    job.receiver(json!({"unit_records": HOSTS}));
    job.tune_exporter(json!({"partition_metrics_by_resource_attributes": true}))
        .run()
        .exits(0);

    let mut hosts = BTreeMap::<u64, (BTreeSet<usize>, Vec<u64>)>::new();
    for message in topic.messages() {
        for seq in seqs_in(&message) {
            let (partitions, seqs) = hosts.entry(seq % HOSTS).or_default();
            partitions.insert(message.partition);
            seqs.push(seq / HOSTS);
        }
    }
    assert_eq!(hosts.len() as u64, HOSTS);
    assert!(
        hosts
            .values()
            .all(|(partitions, seqs)| partitions.len() == 1 && *seqs == each_once(0..20)),
        "{hosts:?}"
    );
    assert!(BTreeSet::from_iter(hosts.values().map(|(partitions, _)| partitions)).len() > 1);
}

#[test]
fn the_spans_of_a_trace_have_its_id_as_their_key() {
    let span = |seq: u64| {
        let attributes = &log_record(seq, "")["attributes"];
        json!({"traceId": format!("{:032x}", seq % 3), "name": "work", "attributes": attributes})
    };
    let request =
        json!({"resourceSpans": [{"scopeSpans": [{"spans": Value::from_iter((0..6).map(span))}]}]});
    let topic = Topic::new(2);
    let (_s3, mut job) = replay(
        [(key("13:00", "traces_1.json"), request.to_string())],
        &topic,
    );
    job.tune_exporter(json!({"partition_traces_by_id": true}))
        .run()
        .exits(0);

    let found = BTreeMap::from_iter(
        topic
            .messages()
            .iter()
            .map(|message| (message.key.clone(), seqs_in(message))),
    );
    let id = |number: u8| Some(format!("{number:032x}").into_bytes());
    assert_eq!(
        found,
        BTreeMap::from([(None, vec![0, 3]), (id(1), vec![1, 4]), (id(2), vec![2, 5])])
    );
}

#[test]
fn a_large_batch_is_cut_to_the_topics_limit_and_an_oversize_record_is_a_dead_letter() {
    // The exporter knows the limit, or finds it out from the brokers.
    for (max_bytes, limit) in [
        (10_000, "producer.max_message_bytes"),
        (1_000_000, "max.message.bytes"),
    ] {
        let records =
            (0..300).map(|seq| log_record(seq, &"x".repeat(if seq == 299 { 20_000 } else { 500 })));
        let topic = Topic::with_limit(3, 10_000);
        let (_s3, mut job) = replay(
            [(key("13:00", "logs_1.json"), log_request(records))],
            &topic,
        );
        job.tune_exporter(
            json!({"dead_letter": {"directory": "dead"}, "producer": {"max_message_bytes": max_bytes}}),
        );
        job.run()
            .exits(0)
            .prints("kept as dead letters: 1 log record");
        assert_eq!(sorted_seqs(&topic), each_once(0..299));
        let reason = files_below(&job.path("dead"))
            .into_iter()
            .find(|file| file.ends_with(".reason"))
            .unwrap();
        assert!(
            fs::read_to_string(job.path("dead").join(reason))
                .unwrap()
                .contains(limit)
        );
    }
}

#[test]
fn a_record_that_a_compacted_topic_refuses_costs_no_other() {
    let records = (0..6).map(|seq| {
        let mut record = log_record(seq, "");
        record["traceId"] = format!("{:032x}", 5 - seq).into();
        record
    });
    let topic = Topic::compacted();
    let (_s3, mut job) = replay(
        [(key("13:00", "logs_1.json"), log_request(records))],
        &topic,
    );
    job.tune_exporter(json!({"dead_letter": {"directory": "dead"}}));
    job.run()
        .exits(3)
        .says("a compacted topic takes only messages with keys")
        .never_says("kept as dead letters");

    job.tune_exporter(json!({"partition_logs_by_trace_id": true, "producer": {"linger": "100ms"}}));
    job.run()
        .exits(0)
        .prints("kept as dead letters: 1 log record")
        .never_says("twice");
    assert_eq!(sorted_seqs(&topic), each_once(0..5));
}

#[test]
fn the_java_client_reads_every_compression() {
    // Uncompressed, no message would fit.
    let topic = Topic::with_limit(1, 20_000);
    for (seq, (compression, acks)) in (0..).zip([
        ("gzip", "all"),
        ("snappy", "-1"),
        ("lz4", "1"),
        ("zstd", "all"),
    ]) {
        let request = log_request([log_record(seq, &"x".repeat(100_000))]);
        let (_s3, mut job) = replay([(key("13:00", "logs_1.json"), request)], &topic);
        job.tune_exporter(json!({"producer": {"compression": compression, "required_acks": acks}}))
            .run()
            .exits(0);
    }
    assert_eq!(sorted_seqs(&topic), each_once(0..4));
}

#[test]
fn a_missing_topic_stops_a_replay_unless_it_may_be_created() {
    let topic = Topic::new(1);
    let (s3, mut job) = replay([(key("13:00", "logs_1.json"), logs([0]))], &topic);
    job.receiver(json!({"delete_on_read": true}));
    job.tune_exporter(
        json!({"topic": format!("{}-new", topic.name), "producer": {"allow_auto_topic_creation": false}}),
    );
    job.run().exits(3).says("create the topic");
    assert_eq!(s3.keys().len(), 1);

    job.tune_exporter(json!({"producer": null})).run().exits(0);
    assert_eq!(s3.keys().len(), 0);
}
