//! Which objects a range, a prefix and a layout select.

use serde_json::{Value, json};

use crate::support::fixtures::{each_once, key, log_objects, logs, write_file};
use crate::support::job::Job;
use crate::support::minio::Bucket;
use crate::support::mock_s3::{MockS3, Object, Op};

/// Stores one record under each key, numbered in order, and returns the numbers that a replay
/// delivers.
#[track_caller]
fn found(keys: &[String], settings: Value) -> Vec<u64> {
    let s3 = MockS3::holding(keys.iter().cloned().zip((0..).map(|seq| logs([seq]))));
    let mut job = Job::replay(&s3);
    job.receiver(settings).run().exits(0);
    job.seqs()
}

fn at(times: &[&str]) -> Vec<String> {
    times.iter().map(|time| key(time, "logs_1.json")).collect()
}

fn below(folders: &[&str]) -> Vec<String> {
    folders
        .iter()
        .map(|folder| format!("{folder}{}", key("13:30", "logs_1.json")))
        .collect()
}

fn named(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| key("13:30", name)).collect()
}

#[test]
fn both_ends_of_the_range_are_included() {
    assert_eq!(
        found(&at(&["12:59", "13:00", "14:30", "14:31"]), json!({})),
        [1, 2]
    );
}

#[test]
fn an_hour_partition_is_read_when_it_overlaps_the_range() {
    let hours = at(&["12", "13", "14", "15"]);
    let range = |from, to| json!({"starting_time": from, "ending_time": to});
    assert_eq!(
        found(&hours, range("2024-03-01T13:30", "2024-03-01T14:00")),
        [1, 2]
    );
    assert_eq!(
        found(&hours, range("2024-03-01T13:10", "2024-03-01T13:50")),
        [1]
    );
}

#[test]
fn minute_and_hour_layouts_can_share_a_bucket() {
    assert_eq!(
        found(&at(&["13", "13:05", "14", "14:45"]), json!({})),
        [0, 1, 2]
    );
}

#[test]
fn a_range_can_span_the_turn_of_the_year() {
    let keys = [
        (2023, 12, 31, 23, 58),
        (2023, 12, 31, 23, 59),
        (2024, 1, 1, 0, 0),
        (2024, 1, 1, 0, 2),
    ]
    .map(|(y, m, d, h, min)| {
        format!("year={y}/month={m:02}/day={d:02}/hour={h:02}/minute={min:02}/logs_1.json")
    });
    let range = json!({"starting_time": "2023-12-31T23:59", "ending_time": "2024-01-01T00:01"});
    assert_eq!(found(&keys, range), [1, 2]);
}

#[test]
fn a_prefix_is_a_folder_of_any_depth_with_any_tenants_below_it() {
    let keys = below(&[
        "prod/eu/",
        "prod/eu/tenant-a/",
        "prod/eu/tenant-b/team/",
        "prod/europe/",
        "prod/",
        "",
    ]);
    assert_eq!(found(&keys, json!({"s3_prefix": "prod/eu"})), [0, 1, 2]);
    assert_eq!(found(&keys, json!({"s3_prefix": "prod/eu/"})), [0, 1, 2]);
    assert_eq!(found(&keys, json!({})), each_once(0..6));
}

#[test]
fn keys_with_and_without_a_leading_slash_are_both_read() {
    assert_eq!(found(&below(&["/", ""]), json!({})), [0, 1]);
}

#[test]
fn empty_and_slash_only_prefixes_reach_the_keys_that_exist() {
    for prefix in ["", "/", "//"] {
        assert_eq!(
            found(&below(&[prefix]), json!({"s3_prefix": prefix})),
            [0],
            "{prefix:?}"
        );
    }
}

#[test]
fn a_doubled_slash_after_the_prefix_is_read() {
    for prefix in ["otel", "otel/"] {
        assert_eq!(
            found(&below(&["otel//", "otel/"]), json!({"s3_prefix": prefix})),
            [0, 1],
            "{prefix:?}"
        );
    }
}

#[test]
fn file_prefixes_and_both_kinds_of_id_are_read() {
    let names = [
        "logs_900000000.json",
        "logs_100000000.json",
        "logs_019862ec-8c00-7a31-9f0e-5b7c2d41e6aa.json",
        "gw1-logs_418230977.json",
        "hostlogs_418230977.json",
    ];
    assert_eq!(found(&named(&names), json!({})), each_once(0..5));
}

#[test]
fn keys_that_need_escaping_are_read_and_deleted() {
    let bucket = Bucket::new();
    for (seq, key) in (0..).zip(below(&["a b/", "a+b/", "a%20b/", "r&d <ü>/", "why?#/"])) {
        bucket.put(&key, logs([seq]));
    }
    let mut job = Job::replay(&bucket);
    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(0)
        .prints("5 objects deleted");
    assert_eq!(job.seqs(), each_once(0..5));
    assert_eq!(bucket.keys(), [""; 0]);
}

#[test]
fn every_page_of_a_listing_is_followed() {
    let names = (0..1001).map(|seq| key("13:30", &format!("logs_{seq:04}.json")));
    assert_eq!(
        found(&names.collect::<Vec<_>>(), json!({})),
        each_once(0..1001)
    );
}

#[test]
fn a_layout_can_be_configured() {
    let keys = ["2024/03/01/12/a.json", "2024/03/01/14/a.json"].map(String::from);
    assert_eq!(
        found(&keys, json!({"s3_partition_format": "%Y/%m/%d/%H"})),
        [1]
    );
    let keys = [
        "otel/dt=2024-03-01/logs_1.json",
        "otel/dt=2024-03-02/logs_1.json",
    ]
    .map(String::from);
    assert_eq!(
        found(
            &keys,
            json!({"s3_prefix": "otel", "s3_partition_format": "dt=%Y-%m-%d"})
        ),
        [0]
    );
}

#[test]
fn keys_without_a_partition_are_read_with_a_notice() {
    let s3 = MockS3::new();
    s3.put("otel//logs_1.json", logs([0]));
    let mut job = Job::replay(&s3);
    job.receiver(json!({"s3_prefix": "otel", "s3_partition_format": ""}))
        .run()
        .exits(0)
        .says("no time");
    assert_eq!(job.seqs(), [0]);
}

#[test]
fn when_nothing_matches_it_says_what_it_searched_and_shows_a_key() {
    for seen in [
        "otel/2024/03/01/14/a.json".to_owned(),
        format!("otel/{}", key("09:00", "logs_1.json")),
    ] {
        let s3 = MockS3::holding([(seen.clone(), logs([0]))]);
        let output = Job::replay(&s3)
            .receiver(json!({"s3_prefix": "otel"}))
            .run();
        output
            .prints("read 0 objects")
            .says("my-bucket")
            .says("13:00")
            .says(&seen);
    }
}

#[test]
fn the_partition_decides_and_not_the_time_of_a_record() {
    // The records are of 13:00.
    let range = json!({"starting_time": "2024-03-01T18:00", "ending_time": "2024-03-01T19:00"});
    assert_eq!(found(&at(&["13:00", "18:30"]), range), [1]);
}

#[test]
fn a_restored_glacier_object_is_read() {
    let s3 = MockS3::new();
    let restored = Object {
        bytes: logs([0]).into(),
        storage_class: Some("GLACIER"),
        ..Object::default()
    };
    s3.put_object(&key("13:00", "logs_1.json"), restored);
    let job = Job::replay(&s3);
    job.run().exits(0);
    assert_eq!(job.seqs(), [0]);
}

#[test]
fn objects_of_a_signal_without_a_pipeline_are_not_fetched_or_deleted() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let traces = key("13:00", "traces_1.json");
    s3.put(&traces, r#"{"resourceSpans":[]}"#);
    let mut job = Job::replay(&s3);
    job.config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
    job.receiver(json!({"delete_on_read": true})).run().exits(0);
    assert_eq!(s3.count(Op::Get, "traces_"), 0);
    assert_eq!(s3.keys(), [traces]);
}

#[test]
fn records_leave_in_the_order_of_their_partitions_across_tenants() {
    let directory = tempfile::tempdir().unwrap();
    for (at, (key, object)) in log_objects(70, 1).enumerate() {
        write_file(
            &directory.path().join(["z", "m", "a"][at % 3]).join(key),
            object,
        );
    }
    let mut job = Job::replay(directory.path());
    job.receiver(json!({"unit_records": 2, "concurrency": 8}));
    job.exporter(
        "file",
        json!({"path": "out.json", "sending_queue": {"num_consumers": 1}}),
    )
    .run()
    .exits(0);

    let written = std::fs::read_to_string(job.path("out.json")).unwrap();
    let numbers = written
        .split("\"record ")
        .skip(1)
        .map(|rest| rest.split_once('"').unwrap().0.parse().unwrap());
    assert_eq!(numbers.collect::<Vec<u64>>(), each_once(0..70));
}
