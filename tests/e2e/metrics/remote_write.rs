//! `prometheusremotewrite`, `sigv4auth` and backfilling.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::fixtures::{NANOS, key};
use crate::support::http::{Response, serve};
use crate::support::job::Job;
use crate::support::metrics::{SECOND, counter, every_type, metrics, now, post};
use crate::support::otlp::Agent;
use crate::support::prometheus::Prometheus;
use crate::support::proxy::Proxy;
use crate::support::{ACCESS_KEY, eventually};

const MINUTE: u64 = 60 * SECOND;

#[test]
fn a_real_prometheus_takes_every_type_through_an_outage_and_a_kill() {
    let prometheus = Prometheus::new();
    let proxy = Proxy::to(&prometheus.address.to_string());
    let endpoint = format!("{}/api/v1/write", proxy.url());
    let job = super::agent(
        json!({"prometheusremotewrite": {"endpoint": endpoint, "external_labels": {"zone": "a"}}}),
    );
    let time = now() - MINUTE;
    let resource = json!({"service.name": "shop", "host.name": "h"});
    proxy.go_down();
    let agent = Agent::start(&job);
    post(agent.http, &metrics(resource.clone(), every_type(time)));
    for second in 1..=30 {
        post(
            agent.http,
            &metrics(
                resource.clone(),
                json!([counter(
                    "jobs",
                    2,
                    [time, time + second * SECOND],
                    second as i64
                )]),
            ),
        );
    }
    agent.running.kill();
    proxy.recover();
    let agent = Agent::start(&job);
    assert!(eventually(
        || prometheus.values("jobs_total", None) == [30.0]
    ));
    agent.stop().exits(0).never_says("rejected");
    for (query, expected) in [
        ("count_over_time(jobs_total[5m])", 30.0),
        (
            r#"sent_bytes_total{zone="a"} * on (job) group_left target_info{host_name="h"}"#,
            12_345_678.0,
        ),
        (
            "histogram_quantile(0.5, request_duration_seconds_bucket)",
            2.0,
        ),
        ("histogram_fraction(16, 32, size)", 0.5),
        ("histogram_fraction(-2, -1, size)", 0.25),
        ("pause_seconds_count", 3.0),
    ] {
        assert_eq!(prometheus.values(query, None), [expected], "{query}");
    }
}

#[test]
fn a_sample_that_is_refused_costs_no_other() {
    let prometheus = Prometheus::new();
    let job = super::agent(json!({"prometheusremotewrite": {"endpoint": prometheus.write_url()}}));
    let agent = Agent::start(&job);
    let time = now();
    post(
        agent.http,
        &metrics(json!({}), json!([counter("b", 2, [0, time], 1)])),
    );
    let late = counter("b", 2, [0, time - SECOND], 1);
    let delta = counter("d", 1, [0, time], 1);
    post(
        agent.http,
        &metrics(
            json!({}),
            json!([
                counter("a", 2, [0, time], 1),
                late,
                delta,
                counter("c", 2, [0, time], 1)
            ]),
        ),
    );
    assert!(eventually(|| prometheus
        .values(r#"count({__name__=~".+"})"#, None)
        == [3.0]));
    agent.stop().says("rejected 2 metric points");
}

/// Three hours of a counter and a delta, whose objects are in no order within their partitions.
fn archive() -> Job {
    let job = Job::empty();
    for step in 1..=540 {
        let time = NANOS + step * 20 * SECOND;
        let minute = step / 3;
        let name = format!("metrics_{}.json", 9 - step % 3);
        let points = json!([
            counter("total", 2, [NANOS, time], step as i64),
            counter("delta", 1, [time - 20 * SECOND, time], 1)
        ]);
        let export = metrics(json!({"service.name": "shop", "host.name": "h"}), points);
        job.write(
            &format!(
                "archive/{}",
                key(&format!("{}:{:02}", 13 + minute / 60, minute % 60), &name)
            ),
            export.to_string(),
        );
    }
    job
}

#[test]
fn an_archive_is_backfilled_in_order_with_its_deltas_added_up() {
    for unit_records in ["2", "65000"] {
        let prometheus = Prometheus::new();
        let job = archive();
        let into = format!("prometheus://{}", prometheus.address);
        let units = format!("receivers.filerehydration.unit_records={unit_records}");
        job.run_with(&["rehydrate", "archive", "--into", &into, "--set", &units])
            .exits(0);
        let end = Some(NANOS + 180 * MINUTE);
        for query in [
            "count_over_time(total[4h])",
            "count_over_time(delta_total[4h])",
            "delta_total",
            "total",
        ] {
            assert_eq!(prometheus.values(query, end), [540.0], "{query}");
        }
        assert_eq!(
            prometheus.values("total * on (job) target_info", Some(NANOS + 100 * MINUTE)),
            [300.0]
        );
        job.run_with(&["rehydrate", "archive", "--into", &into, "--set", &units])
            .exits(0);
    }
    let output = archive().run_with(&[
        "rehydrate",
        "archive",
        "--signal",
        "logs",
        "--into",
        "prometheus://127.0.0.1:1",
    ]);
    output.exits(2).says("takes only metrics");
}

#[test]
fn a_backfill_into_a_server_with_later_samples_says_what_to_do() {
    let prometheus = Prometheus::new();
    let live = super::agent(json!({"prometheusremotewrite": {"endpoint": prometheus.write_url()}}));
    let agent = Agent::start(&live);
    post(
        agent.http,
        &metrics(json!({}), json!([counter("a", 2, [0, now()], 1)])),
    );
    agent.stop().exits(0);
    let into = format!("prometheus://{}", prometheus.address);
    // The points go at the end of the input, or while it is being read.
    for unit_records in [65000, 200] {
        let job = archive();
        let units = format!("receivers.filerehydration.unit_records={unit_records}");
        for _ in 0..2 {
            job.run_with(&["rehydrate", "archive", "--into", &into, "--set", &units])
                .exits(3)
                .says("out_of_order_time_window");
        }
    }
}

#[test]
fn a_point_that_was_rejected_at_the_end_is_remembered() {
    let prometheus = Prometheus::new();
    let job = Job::empty();
    let points = json!([
        counter("good", 2, [0, now()], 1),
        counter("ahead", 2, [0, now() + 3600 * SECOND], 1)
    ]);
    job.write(
        "archive/metrics.json",
        metrics(json!({}), points).to_string(),
    );
    let into = format!("prometheus://{}", prometheus.address);
    let replay = || job.run_with(&["rehydrate", "archive", "--into", &into]);
    replay().exits(3);
    replay().exits(3).says("only --restart");
    assert_eq!(prometheus.values("good_total", None), [1.0]);
}

#[test]
fn totals_stay_right_when_the_range_changes() {
    let window = json!({"storage": {"tsdb": {"out_of_order_time_window": "50y"}}});
    let prometheus = Prometheus::start(window, true);
    let job = archive();
    let into = format!("prometheus://{}", prometheus.address);
    let replay = |from, to, more: &[&str]| {
        let [from, to] = [from, to].map(|time| format!("2024-03-01T{time}"));
        let arguments = [
            "rehydrate",
            "archive",
            "--into",
            &into,
            "--from",
            &from,
            "--to",
            &to,
        ];
        job.run_with(&[&arguments[..], more].concat())
    };
    replay("14:00", "14:59", &[]).exits(0);
    replay("13:00", "16:00", &[]).exits(0);
    replay("13:30", "15:00", &["--restart"])
        .exits(1)
        .says("Begin where they began");
    let at = |minute| prometheus.values("delta_total", Some(NANOS + minute * MINUTE));
    assert_eq!([at(59), at(60), at(180)], [[177.0], [1.0], [361.0]]);
}

fn signing(endpoint: String, service: &str) -> Job {
    let mut job = super::agent(
        json!({"prometheusremotewrite": {"endpoint": endpoint, "auth": {"authenticator": "sigv4auth"}}}),
    );
    job.config(json!({"extensions": {"sigv4auth": {"region": "us-east-1", "service": service}}, "service": {"extensions": ["sigv4auth"]}}));
    job
}

#[test]
fn requests_are_signed_as_aws_own_library_signs_them() {
    let seen = Arc::new(Mutex::new(Value::Null));
    let noted = seen.clone();
    let server = serve(move |request| {
        *noted.lock().unwrap() = json!({"headers": request.headers, "body": request.body});
        Some(Response::new(204, ""))
    });
    let url = format!("http://{server}/workspaces/a%20b/api/v1/remote_write?x=1");
    let job = signing(url.clone(), "aps");
    let agent = Agent::start(&job);
    post(
        agent.http,
        &metrics(json!({}), json!([counter("a", 2, [0, now()], 1)])),
    );
    agent.stop().exits(0);

    let seen = seen.lock().unwrap().clone();
    let mut checker =
        std::process::Command::new(crate::support::project_path(".servers/venv/bin/python"));
    checker
        .arg(crate::support::project_path("tests/e2e/support/sigv4.py"))
        .args([&url, crate::support::SECRET_KEY, &seen.to_string()]);
    let signature = String::from_utf8(checker.output().unwrap().stdout).unwrap();
    let header = seen["headers"]["authorization"].as_str().unwrap();
    assert!(
        header.contains(&format!("Credential={ACCESS_KEY}/"))
            && header.contains("/us-east-1/aps/aws4_request")
    );
    assert!(
        header.ends_with(&format!("Signature={}", signature.trim())),
        "{header} {signature}"
    );
}
