//! Series, bad values and limits in a logs pipeline.

use freshet_model::otlp::{KeyValueList, Resource};

use super::*;

fn snapshot_bytes(processor: &mut dyn Processor) -> usize {
    processor.state().unwrap().snapshot().len()
}

fn hosts(seconds: i32, hosts: std::ops::Range<i64>) -> Batch {
    let sample = |host| record(seconds, &[("host", int(host)), ("n", int(seconds.into()))]);
    live(logs(hosts.map(sample).collect()))
}

#[test]
fn a_decrease_means_what_was_chosen() {
    for (choice, rate) in [
        ("skip", NULL),
        ("reset", real(1.0)),
        ("negative", real(-4940.0 / 60.0)),
        ("wrap", real((4_294_967_296.0 - 4940.0) / 60.0)),
    ] {
        let samples = [(int(5000), 0), (int(60), 60), (int(180), 120)];
        assert_eq!(
            rates(&format!("key1: n, on_decrease: {choice}"), &samples),
            [rate, real(2.0)]
        );
    }
}

#[test]
fn large_counters_keep_every_digit() {
    let samples = [
        (text("18446744073709551000"), 0),
        (text("18446744073709551001"), 1),
    ];
    assert_eq!(rates("key1: n", &samples), [real(1.0)]);
    let signed = [
        (int(i64::MAX - 1), 0),
        (int(i64::MAX), 1),
        (int(i64::MIN), 2),
    ];
    assert_eq!(
        rates("key1: n, counter_mode: true", &signed),
        [real(1.0), real(1.0)]
    );
    let overflowing = [(int(i64::MIN), 0), (text("18446744073709551615"), 1)];
    assert_eq!(
        rates(
            "key1: n *18446744073709551615, arithmetic: fluentd",
            &overflowing
        ),
        [NULL]
    );
}

#[test]
fn interleaved_devices_and_tags_are_separate_series() {
    for name in ["disk", "fluent.tag"] {
        let input = [(0, "a", 0), (0, "b", 1000), (10, "a", 10), (10, "b", 1200)]
            .map(|(seconds, device, n)| record(seconds, &[(name, text(device)), ("n", int(n))]));
        let output = run("key_pattern: ., identity: [disk]", input);
        assert_eq!(column(&output, "n"), [NULL, NULL, real(1.0), real(20.0)]);
        assert_eq!(column(&output, name), ["a", "b", "a", "b"].map(text));
    }
}

#[test]
fn resources_are_separate_series_whatever_the_order_of_their_attributes() {
    let mut processor = build("key1: n");
    let mut rate = |seconds: i32, resource: &[(&str, Field)]| {
        let Data::Logs(mut groups) = logs(vec![record(seconds, &[("n", int(seconds.into()))])])
        else {
            panic!()
        };
        groups[0].resource = Some(Resource {
            attributes: pairs(resource),
            ..Resource::default()
        });
        column(
            &records(&process(&mut *processor, live(Data::Logs(groups)))),
            "n",
        )
    };
    assert_eq!(rate(0, &[("a", int(1)), ("b", int(2))]), [NULL]);
    assert_eq!(rate(1, &[("a", int(2)), ("b", int(1))]), [NULL]);
    assert_eq!(rate(2, &[("b", int(2)), ("a", int(1))]), [real(1.0)]);
}

#[test]
fn a_map_body_holds_keys_and_identity_and_the_observed_time_stands_in() {
    let sample = |seconds, disk, n| {
        let values = pairs(&[("disk", text(disk)), ("n", n)]);
        let body = Some(AnyValue {
            value: Some(Value::KvlistValue(KeyValueList { values })),
        });
        LogRecord {
            observed_time_unix_nano: nanos(seconds),
            body,
            ..LogRecord::default()
        }
    };
    let output = run(
        "key1: n, identity: [disk]",
        [
            sample(0, "a", int(0)),
            sample(1, "b", int(7)),
            sample(2, "a", int(8)),
        ],
    );
    assert_eq!(
        output,
        [
            sample(0, "a", NULL),
            sample(1, "b", NULL),
            sample(2, "a", real(4.0))
        ]
    );
}

#[test]
fn a_bad_value_empties_its_own_field_and_keeps_the_baseline() {
    for bad in [
        text("abc"),
        text("inf"),
        real(f64::NAN),
        Some(Value::BoolValue(true)),
    ] {
        let input = [(0, int(0)), (1, bad), (2, int(10))]
            .map(|(seconds, n)| record(seconds, &[("n", n), ("m", int(seconds.into()))]));
        let output = run("keys: [n, m]", input);
        assert_eq!(column(&output, "n"), [NULL, NULL, real(5.0)]);
        assert_eq!(column(&output, "m"), [NULL, real(1.0), real(1.0)]);
    }
}

#[test]
fn records_without_a_time_are_kept_and_get_no_rate() {
    let timeless = LogRecord {
        time_unix_nano: 0,
        ..record(0, &[("n", int(1))])
    };
    assert_eq!(
        column(&run("key1: n", [timeless.clone(), timeless]), "n"),
        [NULL, NULL]
    );
}

#[test]
fn a_repeated_sample_never_comes_out_empty() {
    let samples = [
        (int(0), 0),
        (int(60), 60),
        (int(60), 60),
        (int(180), 120),
        (int(60), 60),
        (int(360), 180),
    ];
    assert_eq!(rates("key1: n", &samples), [1.0, 2.0, 3.0].map(real));

    let both = record(1, &[("n", int(1)), ("m", int(5))]);
    let output = run(
        "keys: [n, m]",
        [
            record(0, &[("m", int(0))]),
            record(1, &[("n", int(1))]),
            both,
        ],
    );
    assert_eq!(output[2], record(1, &[("m", real(5.0))]));
}

#[test]
fn a_baseline_expires_by_event_time() {
    let samples = [(int(0), 0), (int(60), 60), (int(121), 121), (int(122), 122)];
    assert_eq!(
        rates("key1: n, expire_after: 1m", &samples),
        [real(1.0), NULL, real(1.0)]
    );
    assert_eq!(
        rates(
            "key1: n, expire_after: 0",
            &[(int(0), 0), (int(900_000), 900_000)]
        ),
        [real(1.0)]
    );
}

#[test]
fn vanished_series_are_forgotten_by_default() {
    let mut processor = build("key1: n, identity: [host]");
    process(&mut *processor, hosts(0, 0..100_000));
    assert!((1_600_000..2_800_000).contains(&snapshot_bytes(&mut *processor)));
    for round in 0..101 {
        process(&mut *processor, hosts(90_000 + round, -1000..0));
    }
    assert!(snapshot_bytes(&mut *processor) < 28_000);
}

#[test]
fn a_full_table_forgets_the_series_that_were_seen_longest_ago() {
    let mut processor = build("key1: n, identity: [host], max_series: 3");
    let mut rate = |seconds, host| {
        column(
            &records(&process(&mut *processor, hosts(seconds, host..host + 1))),
            "n",
        )
    };
    for (seconds, host) in (0..).zip([0, 1, 2, 0, 3]) {
        rate(seconds, host);
    }
    assert_eq!(
        [0, 2, 3, 1].map(|host| rate(9, host)).concat(),
        [real(1.0), real(1.0), real(1.0), NULL]
    );
}

#[test]
fn a_series_recovers_from_a_sample_of_the_far_future() {
    let seconds = [0, 900_000_000, 1, 2, 3, 4, 5];
    let rates = rates(
        "key1: n",
        &seconds.map(|seconds| (int(seconds.into()), seconds)),
    );
    assert_eq!(rates.last(), Some(&real(1.0)));
}

#[test]
fn a_batch_that_failed_gets_the_same_rates_again_and_a_delivered_one_is_a_repeat() {
    let mut processor = build("keys: [n]");
    let mut send = |samples: &[(i32, i64)]| {
        let samples = samples
            .iter()
            .map(|(seconds, value)| record(*seconds, &[("n", int(*value))]));
        process(&mut *processor, awaited(logs(samples.collect())))
    };
    let chunk = [(0, 100), (60, 700)];
    drop(send(&chunk));
    send(&[(120, 1900)]).delivered();
    let again = send(&chunk);
    assert_eq!(column(&records(&again), "n"), [NULL, real(10.0)]);
    again.delivered();
    assert_eq!(
        column(&records(&send(&[(0, 100), (60, 700), (180, 1960)])), "n"),
        [real(1.0)]
    );
}
