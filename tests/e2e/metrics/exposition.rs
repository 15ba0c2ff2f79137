//! The `prometheus` exporter.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::job::Job;
use crate::support::metrics::{SECOND, counter, every_type, get, metrics, now, post};
use crate::support::otlp::Agent;
use crate::support::prometheus::{Prometheus, promtool_findings};

fn start(mut settings: Value) -> (Job, Agent, SocketAddr) {
    settings["endpoint"] = json!("127.0.0.1:0");
    let mut job = super::agent(json!({"prometheus": settings}));
    job.receiver(json!({"wait_for_delivery": true}));
    let mut agent = Agent::start(&job);
    let address = agent.running.announced_address("prometheus: listening on ");
    (job, agent, address)
}

#[test]
fn a_real_prometheus_scrapes_every_format_and_gives_the_right_answers() {
    let resource = json!({"service.name": "shop", "service.instance.id": "one", "host.name": "h"});
    let exporters =
        [false, true].map(|open_metrics| start(json!({"enable_open_metrics": open_metrics})));
    for (_, agent, _) in &exporters {
        post(agent.http, &metrics(resource.clone(), every_type(now())));
    }
    assert_eq!(
        promtool_findings(&get(exporters[0].2, "/metrics", "*/*")),
        ""
    );

    let servers = [(0, false), (1, false), (0, true)].map(|(exporter, is_protobuf)| {
        let job = json!({"job_name": "j", "honor_labels": true, "scrape_interval": "1s", "static_configs": [{"targets": [exporters[exporter].2]}]});
        Prometheus::start(json!({"scrape_configs": [job]}), is_protobuf)
    });
    for prometheus in &servers {
        assert!(eventually(|| prometheus.values("up", None) == [1.0]));
        for (query, expected) in [
            (
                r#"sent_bytes_total{job="shop", a_b="1;2", key_9x="y", m__n="q\"\n\\é"}"#,
                12_345_678.0,
            ),
            (
                r#"cpu_use_ratio * on (job, instance) group_left target_info{host_name="h"}"#,
                1e-7,
            ),
            ("queue_length", -1.0),
            ("speed_meters_per_second", f64::INFINITY),
            (
                "histogram_quantile(0.5, request_duration_seconds_bucket)",
                2.0,
            ),
            (
                "request_duration_seconds_sum / request_duration_seconds_count",
                1.25,
            ),
            (r#"pause_seconds{quantile="0.5"}"#, 1.0),
            ("size_count or histogram_count(size)", 8.0),
        ] {
            assert_eq!(prometheus.values(query, None), [expected], "{query}");
        }
    }
    assert_eq!(
        servers[2].values("histogram_fraction(16, 32, size)", None),
        [0.5]
    );
    let exemplars = servers[1].ask(
        "query_exemplars",
        &[("query", "request_duration_seconds_bucket")],
    );
    assert_eq!(exemplars[0]["seriesLabels"]["le"], "2.0");
    assert_eq!(
        exemplars[0]["exemplars"][0]["labels"]["trace_id"],
        "11".repeat(16)
    );
}

#[test]
fn deltas_add_up_across_gaps_and_a_repeat_counts_once() {
    let (_job, agent, address) = start(json!({}));
    let time = now();
    for (seconds, value) in [(1, 1), (2, 10), (2, 10), (9, 100), (5, 1000)] {
        let times = [seconds - 1, seconds].map(|seconds| time + seconds * SECOND);
        post(
            agent.http,
            &metrics(json!({}), json!([counter("jobs", 1, times, value)])),
        );
    }
    assert!(get(address, "/metrics", "*/*").ends_with("\njobs_total 1111\n"));
    agent.stop().exits(0);
}

#[test]
fn a_series_ends_when_it_is_marked_or_expires() {
    let gauge = |name, flags| json!({"name": name, "gauge": {"dataPoints": [{"timeUnixNano": now(), "asInt": 1, "flags": flags}]}});
    let (_job, agent, address) = start(json!({}));
    post(
        agent.http,
        &metrics(
            json!({}),
            json!([gauge("a", 0), gauge("b", 0), gauge("a", 1)]),
        ),
    );
    assert_eq!(
        get(address, "/metrics", "*/*"),
        "# HELP b \n# TYPE b gauge\nb 1\n"
    );

    let (_job, agent, address) = start(json!({"metric_expiration": "100ms"}));
    post(agent.http, &metrics(json!({}), json!([gauge("a", 0)])));
    assert!(eventually(|| get(address, "/metrics", "*/*").is_empty()));
}

#[test]
fn points_that_cannot_be_shown_become_dead_letters_and_cost_no_others() {
    let job = super::agent(json!({"prometheus": {"endpoint": "127.0.0.1:0", "max_series": 2}}));
    let mut agent = Agent::start(&job);
    let address = agent.running.announced_address("prometheus: listening on ");
    let clash = json!({"name": "a_total", "gauge": {"dataPoints": [{"asInt": 1}]}});
    let sum = |name| counter(name, 2, [0, now()], 1);
    post(
        agent.http,
        &metrics(json!({}), json!([sum("a"), clash, sum("b"), sum("c")])),
    );
    assert!(eventually(
        || get(address, "/metrics", "*/*").contains("b_total 1")
    ));
    agent
        .stop()
        .says("a_total is a counter already")
        .prints("2 metric points");
}

#[test]
fn it_permits_no_delete() {
    let archive = tempfile::tempdir().unwrap();
    let object = archive
        .path()
        .join(crate::support::fixtures::key("13:00", "metrics_1.json"));
    crate::support::fixtures::write_file(
        &object,
        metrics(json!({}), every_type(crate::support::fixtures::NANOS)).to_string(),
    );
    let mut job = Job::replay(archive.path());
    job.exporter("prometheus", json!({"endpoint": "127.0.0.1:0"}))
        .receiver(json!({"delete_on_read": true}));
    job.config(json!({"service": {"pipelines": {"logs": null, "traces": null}}}));
    job.run();
    assert!(object.exists());
}
