//! The `spanmetrics` and `count` connectors.

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::fixtures::{DAY, NANOS, key};
use crate::support::job::Job;
use crate::support::metrics::{SECOND, now, points_of, post, span, spans};
use crate::support::otlp::{self, Agent};
use crate::support::prometheus::Prometheus;
use crate::support::proxy::Proxy;

const MINUTE: u64 = 60 * SECOND;
const CALLS: &str = "traces.span.metrics.calls";

fn through(job: &mut Job, receiver: &str, connector: &str, settings: Value, exporter: &str) {
    job.config(json!({
        "connectors": {connector: settings},
        "service": {"pipelines": {
            "traces": {"receivers": [receiver], "exporters": [connector]},
            "metrics": {"receivers": [connector], "exporters": [exporter]},
        }},
    }));
    job.config(json!({"service": {"pipelines": {"logs": null}}}));
}

fn calls(count: usize) -> Value {
    spans(
        json!({"service.name": "shop"}),
        vec![span("pay", now(), 30); count].into(),
    )
}

#[test]
fn live_totals_go_on_after_a_kill_and_after_a_change_of_settings_nothing_counted_is_lost() {
    let mut job = otlp::job(json!({"file": {"path": "out.json"}}));
    through(
        &mut job,
        "otlp",
        "spanmetrics",
        json!({"metrics_flush_interval": "1h"}),
        "file",
    );
    for count in [1, 10] {
        let agent = Agent::start(&job);
        post(agent.http, &calls(count));
        if count == 1 {
            agent.running.kill()
        } else {
            agent.stop()
        };
    }
    assert!(points_of(&job, "out.json", CALLS).is_empty());

    job.config(json!({"connectors": {"spanmetrics": {"metrics_flush_interval": "100ms"}}}));
    let last = || points_of(&job, "out.json", CALLS).pop().unwrap_or_default();
    for (count, total) in [(100, 100), (1000, 1100), (5, 1105)] {
        let agent = Agent::start(&job);
        post(agent.http, &calls(count));
        assert!(eventually(|| last()["asInt"] == total), "{}", last());
        // The new settings' state is then stored.
        if count == 100 {
            agent.stop()
        } else {
            agent.running.kill()
        };
    }
    let points = points_of(&job, "out.json", CALLS);
    assert_eq!(points[0]["asInt"], 11);
    assert!(
        points[1..]
            .iter()
            .all(|point| point["startTimeUnixNano"] == last()["startTimeUnixNano"])
    );
    assert!(
        points
            .iter()
            .all(|point| point["attributes"] == last()["attributes"])
    );
}

/// For three hours, 6 fast and 3 slow spans in each minute. The slow ones are uploaded ten minutes late.
fn archive() -> Job {
    let mut job = Job::empty();
    for minute in 0..180 {
        for (delay, count, millis) in [(0, 6, 5), (10, 3, 900)] {
            let upload = minute + delay;
            let name = key(
                &format!("{}:{:02}", 13 + upload / 60, upload % 60),
                &format!("traces_{delay}.json"),
            );
            let all = vec![span("pay", NANOS + minute * MINUTE + 30 * SECOND, millis); count];
            job.write(
                &format!("archive/{name}"),
                spans(json!({"service.name": "shop"}), all.into()).to_string(),
            );
        }
    }
    job.config(json!({
        "extensions": {"file_storage": {"directory": "state", "create_directory": true}},
        "receivers": {"filerehydration": {
            "directory": "archive", "starting_time": DAY, "ending_time": DAY, "max_empty_polls": 0, "unit_records": 20, "storage": "file_storage",
        }},
        "service": {"extensions": ["file_storage"]},
    }));
    job
}

#[test]
fn rates_and_latencies_are_rebuilt_from_archived_spans_by_their_own_time() {
    let prometheus = Prometheus::new();
    let proxy = Proxy::to(&prometheus.address.to_string());
    let mut job = archive();
    let exporter = json!({"endpoint": format!("{}/api/v1/write", proxy.url()), "retry_on_failure": {"enabled": false}});
    job.config(json!({"exporters": {"prometheusremotewrite": exporter}}));
    through(
        &mut job,
        "filerehydration",
        "spanmetrics",
        json!({}),
        "prometheusremotewrite",
    );
    proxy.go_down();
    job.run().exits(3);
    proxy.recover();
    job.run().exits(0);
    job.run().exits(0);
    for minute in [20, 100, 180] {
        let time = Some(NANOS + minute * MINUTE);
        assert_eq!(
            prometheus.values("traces_span_metrics_calls_total", time),
            [9.0 * minute as f64]
        );
        assert_eq!(
            prometheus.values(
                "round(60 * rate(traces_span_metrics_calls_total[10m]), 0.001)",
                time
            ),
            [9.0]
        );
        let median =
            "histogram_quantile(0.5, rate(traces_span_metrics_duration_milliseconds_bucket[10m]))";
        assert_eq!(
            prometheus.values(&format!("round({median}, 0.1)"), time),
            [5.5]
        );
    }
}

#[test]
fn count_gives_one_point_for_each_minute_of_a_replay_and_permits_no_delete() {
    let mut job = archive();
    job.config(json!({"exporters": {"file": {"path": "out.json"}}}));
    let slow = json!({"conditions": ["end_time_unix_nano - start_time_unix_nano > 100000000"], "attributes": [{"key": "service.name"}]});
    through(
        &mut job,
        "filerehydration",
        "count",
        json!({"spans": {"slow": slow}}),
        "file",
    );
    job.run().exits(0);
    let points = points_of(&job, "out.json", "slow");
    let found = points.iter().map(|point| {
        json!([
            point["startTimeUnixNano"],
            point["timeUnixNano"],
            point["asInt"]
        ])
    });
    let expected =
        (0..180).map(|minute| json!([NANOS + minute * MINUTE, NANOS + (minute + 1) * MINUTE, 3]));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    job.receiver(json!({"delete_on_read": true}))
        .run()
        .exits(1)
        .says("delete_on_read cannot be used with count");
}

#[test]
fn a_span_that_is_too_late_for_its_total_still_counts_and_is_reported() {
    let mut job = archive();
    job.write(
        &format!("archive/{}", key("18:00", "traces_1.json")),
        spans(
            json!({"service.name": "shop"}),
            json!([span("pay", NANOS + MINUTE, 5)]),
        )
        .to_string(),
    );
    job.config(json!({"exporters": {"file": {"path": "out.json"}}}))
        .receiver(json!({"unit_records": 1}));
    through(
        &mut job,
        "filerehydration",
        "spanmetrics",
        json!({}),
        "file",
    );
    job.run()
        .exits(3)
        .prints("records counted in a later window than their own: 1");
    assert_eq!(
        points_of(&job, "out.json", CALLS).pop().unwrap()["asInt"],
        9 * 180 + 1
    );
}
