//! The `kafka` receiver against a real broker, fed and watched by Kafka's Java client.

use std::fs;
use std::ops::Range;

use serde_json::json;

use crate::support::fixtures::{each_once, log_record, log_request, logs};
use crate::support::job::Job;
use crate::support::kafka::Topic;
use crate::support::otlp::{self, Agent, seqs_in_file};
use crate::support::process::{Output, Running};
use crate::support::proxy::Proxy;

/// A message for each number.
fn messages(seqs: Range<u64>) -> impl Iterator<Item = String> {
    seqs.map(|seq| logs([seq]))
}

/// How many partitions it last said that it reads.
fn partitions(output: &Output) -> usize {
    let last = output
        .stderr
        .rsplit_once("reading logs from ")
        .and_then(|(_, rest)| rest.lines().next());
    last.and_then(|line| line.split_once('['))
        .map_or(0, |(_, list)| list.split(',').count())
}

#[track_caller]
fn wait_for_partitions(consumer: &mut Running, count: usize) {
    consumer.wait_until(&format!("it has {count} partitions"), |output| {
        partitions(output) == count
    });
}

/// A collector that stands for the database, and answers once the records are in its file.
struct Sink {
    job: Job,
    agent: Agent,
}

impl Sink {
    fn start() -> Self {
        let mut job = otlp::job(json!({"file": {"path": "out.json"}}));
        job.receiver(json!({"wait_for_delivery": true}));
        Self {
            agent: Agent::start(&job),
            job,
        }
    }

    /// A consumer of `topic` that sends here, through a proxy of its own.
    fn consumer(&self, topic: &Topic) -> (Job, Proxy) {
        let mut job = topic.consumer();
        let proxy = Proxy::to(&self.agent.http.to_string());
        let exporter = json!({"endpoint": proxy.url(), "compression": "none", "timeout": "5m"});
        job.config(json!({
            "exporters": {"file": null, "otlp_http": exporter},
            "service": {"pipelines": {"logs": {"exporters": ["otlp_http"]}}},
        }));
        (job, proxy)
    }

    fn seqs(&self) -> Vec<u64> {
        seqs_in_file(&self.job, "out.json")
    }

    fn distinct_seqs(&self) -> Vec<u64> {
        let mut seqs = self.seqs();
        seqs.dedup();
        seqs
    }
}

#[test]
fn two_consumers_share_a_topic_and_nothing_is_lost_when_one_is_killed() {
    let topic = Topic::new(4);
    let sink = Sink::start();
    let [(mut doomed, proxy), (surviving, _its_proxy)] = [(); 2].map(|()| sink.consumer(&topic));
    doomed.receiver(json!({"session_timeout": "4s"}));
    let [mut doomed, mut survivor] = [doomed.start(), surviving.start()];
    wait_for_partitions(&mut doomed, 2);
    wait_for_partitions(&mut survivor, 2);
    topic.write(messages(0..200));
    survivor.wait_until("both have delivered", |_| topic.committed() == [50; 4]);

    // It goes on reading, and only the first few of its requests get through.
    proxy.freeze_after(10_000);
    topic.write(messages(200..600));
    let is_half_done = || {
        topic
            .committed()
            .iter()
            .filter(|offset| **offset == 150)
            .count()
            == 2
    };
    doomed.wait_until("it is stuck, and the other is not", |_| {
        proxy.is_frozen() && is_half_done()
    });
    doomed.kill();
    assert!(sink.distinct_seqs().len() < 500);

    topic.write(messages(600..800));
    survivor.wait_until("it has taken over", |_| topic.committed() == [200; 4]);
    assert_eq!(sink.distinct_seqs(), each_once(0..800));
    assert_eq!(
        sink.seqs()[..201],
        each_once(0..201),
        "what was committed does not come again"
    );
    survivor.stop().exits(0);
}

#[test]
fn a_handover_waits_for_the_messages_under_way_so_none_repeats() {
    for strategy in ["cooperative-sticky", "range"] {
        let topic = Topic::new(2);
        let [mut first, mut second] = [topic.consumer(), topic.consumer()];
        for job in [&mut first, &mut second] {
            // Only giving a partition up commits, and something is always waiting in the batch.
            job.receiver(
                json!({"group_rebalance_strategy": strategy, "autocommit": {"interval": "1h"}}),
            );
            job.config(json!({
                "processors": {"batch": {"timeout": "500ms"}},
                "service": {"pipelines": {"logs": {"processors": ["batch"]}}},
            }));
        }
        let mut written = 0;
        let mut write_more = || {
            topic.write(messages(written..written + 4));
            written += 4;
            true
        };
        let mut leaving = first.start();
        leaving.wait_until("it delivers", |_| {
            write_more() && !seqs_in_file(&first, "out.json").is_empty()
        });
        let mut staying = second.start();
        staying.wait_until("it delivers", |_| {
            write_more() && !seqs_in_file(&second, "out.json").is_empty()
        });
        leaving.stop().exits(0);
        staying.wait_until("it has both", |output| {
            write_more() && partitions(output) == 2
        });

        let all = || {
            [&first, &second]
                .map(|job| seqs_in_file(job, "out.json"))
                .concat()
        };
        staying.wait_until("all is delivered", |_| all().len() as u64 >= written);
        staying.stop().exits(0);
        let mut all = all();
        all.sort_unstable();
        assert_eq!(all, each_once(0..written), "{strategy}");
        assert_eq!(topic.committed(), [written / 2; 2], "{strategy}");
    }
}

#[test]
fn nothing_is_committed_while_the_exporter_is_down_and_failed_messages_come_again_in_order() {
    let topic = Topic::new(1);
    let sink = Sink::start();
    let (mut job, proxy) = sink.consumer(&topic);
    job.receiver(json!({"error_backoff": {"initial_interval": "50ms", "max_interval": "200ms"}}));
    job.tune_exporter(
        json!({"retry_on_failure": {"enabled": false}, "sending_queue": {"num_consumers": 1}}),
    );
    topic.write(messages(0..5));
    let mut consumer = job.start();
    consumer.wait_until("the first are delivered", |_| topic.committed() == [5]);

    proxy.go_down();
    topic.write(messages(5..10));
    let failures = |output: &Output| {
        output
            .stderr
            .matches("partition 0, offset 5 will be sent again")
            .count()
    };
    consumer.wait_until("it has tried for a while", |output| failures(output) >= 4);
    consumer
        .stop()
        .exits(0)
        .prints("messages that the group will read again");
    assert_eq!(topic.committed(), [5]);

    // A long pause, so that the sink comes back between two rounds and not in the middle of one.
    let mut consumer = job
        .receiver(json!({"error_backoff": {"initial_interval": "2s"}}))
        .start();
    consumer.wait_until("all five have failed", |output| {
        output.stderr.matches("gave up on").count() == 5
    });
    proxy.recover();
    topic.write(messages(10..15));
    consumer.wait_until("it has caught up", |_| topic.committed() == [15]);
    let stored = fs::read_to_string(sink.job.path("out.json")).unwrap();
    assert!(
        (0..15)
            .map(|seq| stored.find(&format!("\"record {seq}\"")).unwrap())
            .is_sorted(),
        "{stored}"
    );
    assert_eq!(sink.seqs(), each_once(0..15));
}

#[test]
fn a_consumer_that_is_held_back_stops_reading_and_stays_in_its_group() {
    let topic = Topic::new(2);
    let sink = Sink::start();
    let body = "x".repeat(200_000);
    topic.write_compressed(
        "lz4",
        (0..60).map(|seq| log_request([log_record(seq, &body)])),
    );
    let [(held_job, held_proxy), (other_job, other_proxy)] =
        [(); 2].map(|()| sink.consumer(&topic));
    held_proxy.freeze_after(0);
    let mut held = held_job.start();
    held.wait_until("it has paused", |output| output.contains("pausing logs"));

    // Only a member that still polls can hand a partition over.
    other_proxy.freeze_after(0);
    let mut other = other_job.start();
    wait_for_partitions(&mut other, 1);
    wait_for_partitions(&mut held, 1);
    assert!(topic.committed().iter().all(|offset| *offset == 0));

    held_proxy.recover();
    other_proxy.recover();
    held.wait_until("all is delivered", |_| topic.committed() == [30, 30]);
    assert_eq!(sink.distinct_seqs(), each_once(0..60));
}

#[test]
fn latest_is_fixed_when_the_group_first_gets_a_partition() {
    let topic = Topic::new(2);
    topic.write(messages(0..4));
    let mut job = topic.consumer();
    let mut consumer = job.receiver(json!({"initial_offset": null})).start();
    consumer.wait_until("its start is committed", |_| topic.committed() == [2, 2]);
    consumer
        .stop()
        .exits(0)
        .prints("kafka: delivered 0 log records");

    topic.write(messages(4..8));
    let mut consumer = job.start();
    consumer.wait_until("it has caught up", |_| topic.committed() == [4, 4]);
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(4..8));
}

#[test]
fn a_message_that_can_never_be_delivered_is_named_and_passed_over() {
    let topic = Topic::new(1);
    let onward = Topic::new(1);
    let spans =
        json!({"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "lost"}]}]}]}).to_string();
    let too_large = log_request([log_record(9, &"x".repeat(5000))]);
    topic.write([
        logs([0]),
        "{\"resourceLogs\": [".into(),
        spans,
        String::new(),
        too_large,
        logs([1]),
    ]);
    let mut job = topic.consumer();
    job.config(json!({
        "exporters": {"file": null, "kafka": onward.exporter()},
        "service": {"pipelines": {"logs": {"exporters": ["kafka"]}}},
    }));
    let mut consumer = job
        .tune_exporter(json!({"producer": {"max_message_bytes": 2000}}))
        .start();
    consumer.wait_until("it has got past them", |_| topic.committed() == [6]);

    let place = |offset| format!("topic {}, partition 0, offset {offset}", topic.name);
    consumer
        .stop()
        .exits(3)
        .says(&format!("1 so far; {}", place(1)))
        .prints("kafka: delivered 2 log records")
        .prints("messages passed over, which stay in their topics: 2")
        .prints(&format!("{}: it is not otlp_json", place(1)))
        .prints(&format!("{}: it holds traces", place(2)))
        .prints("kept as dead letters: 1 log record");
    assert_eq!(onward.messages().len(), 2);
}

#[test]
fn a_malformed_field_costs_no_record_of_its_message() {
    let topic = Topic::new(1);
    let mut odd = log_record(1, "odd");
    odd["traceId"] = "abc".into();
    topic.write([log_request([log_record(0, "sound"), odd])]);
    let job = topic.consumer();
    let mut consumer = job.start();
    consumer.wait_until("it is delivered", |_| topic.committed() == [1]);
    consumer
        .stop()
        .exits(0)
        .says("logRecords[1].traceId")
        .prints("whose records were delivered: 1");
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(0..2));
}

#[test]
fn after_retention_has_overtaken_the_group_it_says_so_and_reads_all_that_is_left() {
    let topic = Topic::new(1);
    let mut job = topic.consumer();
    let mut consumer = job.receiver(json!({"initial_offset": "latest"})).start();
    consumer.wait_until("its start is committed", |_| topic.committed() == [0]);
    consumer.stop().exits(0).never_says("deleted");

    topic.write(messages(0..10));
    topic.delete_before(6);
    let mut consumer = job.start();
    consumer.wait_until("it has caught up", |_| topic.committed() == [10]);
    consumer
        .stop()
        .exits(3)
        .says(&format!(
            "messages may have been deleted before they were read: {} [0]",
            topic.name
        ))
        .prints("offsets that were gone before they were read: 1");
    assert_eq!(seqs_in_file(&job, "out.json"), each_once(6..10));
}

#[test]
fn plain_lines_in_every_compression_become_log_records() {
    let topic = Topic::new(1);
    let compressions = ["none", "gzip", "snappy", "lz4", "zstd"];
    compressions
        .iter()
        .for_each(|compression| topic.write_compressed(compression, [compression]));
    topic.write([b"\xff\xfe"]);
    let mut job = topic.consumer();
    let pattern = format!("^{}.*", &topic.name[..30]);
    let mut consumer = job
        .receiver(json!({"logs": {"topics": [pattern], "encoding": "text"}}))
        .start();
    consumer.wait_until("all is delivered", |_| topic.committed() == [6]);
    let stored = fs::read_to_string(job.path("out.json")).unwrap();
    for compression in compressions {
        assert!(
            stored.contains(&format!(r#""body":{{"stringValue":"{compression}"}}"#)),
            "{stored}"
        );
    }
    assert!(
        stored.contains(r#""body":{"bytesValue":"//4="}"#),
        "{stored}"
    );
}
