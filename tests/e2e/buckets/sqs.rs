//! The `awss3` receiver on a queue of S3's events.

use serde_json::json;

use crate::support::fixtures::{each_once, gzip, logs};
use crate::support::job::Job;
use crate::support::moto::AnnouncingBucket;
use crate::support::proxy::Proxy;
use crate::support::{clickhouse, eventually, mysql};

#[track_caller]
fn drain(bucket: &AnnouncingBucket) {
    assert!(
        eventually(|| bucket.messages() == [0, 0]),
        "{:?}",
        bucket.messages()
    );
}

#[test]
fn each_shape_of_event_is_read_and_a_repeat_is_stored_once_even_by_the_next_run() {
    let bucket = AnnouncingBucket::new();
    let job = bucket.collector("sqlite", json!({"path": "freshet.db"}));
    bucket.put("y=1/a b.json.gz", gzip(logs(0..3)));
    let running = job.start();
    drain(&bucket);
    running.stop().exits(0).prints("delivered 3 log records");

    let object = |key| json!({"bucket": {"name": bucket.name}, "object": {"key": key}});
    let direct = json!({"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": object("y%3D1/a+b.json.gz")}]});
    bucket.send(&json!({"Type": "Notification", "Message": direct.to_string()}));
    bucket.send(&json!({"source": "aws.s3", "detail-type": "Object Created", "detail": object("y=1/a b.json.gz")}));
    bucket.put("y=1/a b.json.gz", gzip(logs(0..3)));
    bucket.put("other.json", logs(3..5));
    let running = job.start();
    drain(&bucket);
    running.stop().exits(0).prints("announced again: 2");
    assert_eq!(job.seqs(), each_once(0..5));
}

#[test]
fn what_was_not_delivered_stays_in_the_queue() {
    let bucket = AnnouncingBucket::new();
    let job = bucket.collector("sqlite", json!({"path": "freshet.db"}));
    bucket.put(
        "broken.json",
        format!("{}\n{{\"resourceLogs\":[", logs(0..2)),
    );
    bucket.send(&json!({"not": "an event"}));
    let mut running = job.start();
    running.wait_until("both have failed", |output| {
        output.contains("broken.json") && output.contains("no S3 event")
    });
    running.stop().exits(3).prints("broken.json");
    assert_eq!(bucket.messages().iter().sum::<u64>(), 2);
    assert_eq!(job.seqs(), each_once(0..2));
}

/// The first collector is killed while its inserts hang, and longer than a message stays hidden.
fn two_collectors_one_killed(
    kind: &str,
    behind_proxy: (Proxy, serde_json::Value),
    direct: serde_json::Value,
    seqs: impl Fn() -> Vec<u64>,
) {
    let bucket = AnnouncingBucket::new();
    let (proxy, settings) = behind_proxy;
    let jobs: [Job; 2] = [
        bucket.collector(kind, settings),
        bucket.collector(kind, direct),
    ];
    let put = |objects: std::ops::Range<u64>| {
        for number in objects {
            bucket.put(
                &format!("logs_{number}.json"),
                logs(number * 50..(number + 1) * 50),
            );
        }
    };
    let first = jobs[0].start();
    put(0..5);
    drain(&bucket);
    proxy.freeze_after(3000);
    put(5..13);
    assert!(eventually(|| proxy.is_frozen() && bucket.messages()[0] == 0));
    let second = jobs[1].start();
    let held = bucket.messages()[1];
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert!(
        held > 0 && bucket.messages()[1] > 0,
        "its messages were not kept hidden"
    );
    put(0..40);
    first.kill();
    proxy.go_down();
    drain(&bucket);
    second.stop().exits(0);
    assert_eq!(seqs(), each_once(0..2000));
}

#[test]
fn two_collectors_on_one_queue_store_each_record_once_in_clickhouse() {
    let database = clickhouse::Database::new();
    two_collectors_one_killed(
        "clickhouse",
        database.behind_proxy(),
        database.exporter(),
        || database.seqs(),
    );
}

#[test]
fn two_collectors_on_one_queue_store_each_record_once_in_mysql() {
    let database = mysql::Database::new();
    two_collectors_one_killed(
        "mysql",
        database.behind_proxy(),
        database.exporter(),
        || database.seqs(),
    );
}
