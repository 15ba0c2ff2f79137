//! The health check, the collector's own metrics, and the authenticators.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::http::{self, Response};
use crate::support::job::Job;
use crate::support::otlp::{self, Agent, JSON, request};
use crate::support::process::Running;
use crate::support::{dbatcher, eventually};

/// Of `a rather long password`.
const BCRYPT: &str = "$2y$04$abcdefghijklmnopqrstuuSwt.RHDLqlmzsf2LUcd1kkAvdAQxCUW";

fn address(running: &mut Running, owner: &str) -> SocketAddr {
    let start = format!("{owner}: listening on ");
    let find = |log: &str| log.split_once(&start)?.1.split_once('\n')?.0.parse().ok();
    running.wait_until("it listens", |output| find(&output.stderr).is_some());
    find(&running.output().stderr).unwrap()
}

fn get(address: SocketAddr, path: &str) -> (u16, String) {
    let answer = request(address, ("GET", path), &[], b"").unwrap();
    (
        answer.status().as_u16(),
        String::from_utf8(answer.into_body()).unwrap(),
    )
}

fn with_extension<'a>(job: &'a mut Job, id: &str, settings: Value) -> &'a mut Job {
    job.config(json!({"extensions": {id: settings}, "service": {"extensions": [id]}}))
}

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

#[test]
fn an_outage_shows_in_readiness_and_metrics_and_never_in_liveness() {
    let is_up = Arc::new(AtomicBool::new(false));
    let back_end = http::serve({
        let is_up = is_up.clone();
        move |_| {
            Some(Response::new(
                if is_up.load(Ordering::SeqCst) {
                    200
                } else {
                    503
                },
                "",
            ))
        }
    });
    let retry = json!({"initial_interval": "20ms", "max_interval": "20ms"});
    let mut job = otlp::job(
        json!({"otlp_http": {"endpoint": format!("http://{back_end}"), "retry_on_failure": retry}}),
    );
    with_extension(&mut job, "health_check", json!({"endpoint": "127.0.0.1:0", "path": "/alive"})).config(
        json!({"service": {"telemetry": {"metrics": {"level": "normal", "address": "127.0.0.1:0"}}}}),
    );
    let mut agent = Agent::start(&job);
    let health = address(&mut agent.running, "health_check");
    let metrics = address(&mut agent.running, "metrics");
    let shows = |line: &str| {
        get(metrics, "/metrics")
            .1
            .lines()
            .any(|shown| shown == line)
    };
    assert!(eventually(|| get(health, "/ready").0 == 200));

    agent.send_logs(0..7);
    assert!(eventually(|| get(health, "/ready").0 == 503));
    let (_, reasons) = get(health, "/ready");
    assert!(
        reasons.contains("exporter otlp_http") && reasons.contains("HTTP 503"),
        "{reasons}"
    );
    assert_eq!((get(health, "/alive").0, get(health, "/").0), (200, 404));
    assert!(shows(
        r#"otelcol_receiver_accepted_log_records{receiver="otlp",transport="http"} 7"#
    ));
    assert!(shows(
        r#"otelcol_exporter_sent_log_records{exporter="otlp_http"} 0"#
    ));

    is_up.store(true, Ordering::SeqCst);
    assert!(eventually(|| shows(
        r#"otelcol_exporter_sent_log_records{exporter="otlp_http"} 7"#
    )));
    assert_eq!(get(health, "/ready").0, 200);
    let (_, text) = get(metrics, "/metrics");
    let resident = text
        .lines()
        .find_map(|line| line.strip_prefix("otelcol_process_memory_rss "));
    assert!(resident.unwrap().parse::<u64>().unwrap() > 1 << 20);
    agent.stop().exits(0);
}

#[test]
fn rows_in_dead_letters_count_as_not_sent() {
    let back_end = http::serve(|_| Some(Response::new(503, "")));
    let mut job = dbatcher::job(json!({"clickhouse": {
        "endpoint": format!("http://{back_end}"),
        "retry_on_failure": {"enabled": false},
        "dead_letter": {"directory": "dead"},
    }}));
    job.config(json!({"service": {"telemetry": {"metrics": {"level": "normal", "address": "127.0.0.1:0"}}}}));
    let mut batcher = dbatcher::Batcher::start(&mut job);
    let metrics = address(&mut batcher.running, "metrics");
    batcher.send("t", "a", "timeout_ms=1&max_rows=1", "[[1],[2]]");
    let line = r#"otelcol_exporter_send_failed_rows{exporter="clickhouse"} 2"#;
    assert!(eventually(|| get(metrics, "/metrics")
        .1
        .lines()
        .any(|shown| shown == line)));
    batcher
        .stop()
        .exits(0)
        .prints("kept as dead letters: 2 rows");
}

#[test]
fn a_changed_token_file_takes_effect_without_a_restart() {
    let mut job = otlp::job(json!({"file": {"path": "out.json"}}));
    with_extension(&mut job, "bearertokenauth", json!({"filename": "tokens"}))
        .receiver(json!({"protocols": {"http": {"auth": {"authenticator": "bearertokenauth"}}}}));
    job.run().exits(1).says("tokens: No such file");

    job.write(
        "tokens",
        "\u{feff}first\r\n# the other team\r\nsecond # until May\r\n",
    );
    let agent = Agent::start(&job);
    let status = |token: &str| {
        let headers = [JSON, ("authorization", &format!("Bearer {token}"))];
        request(agent.http, ("POST", "/v1/logs"), &headers, b"{}")
            .unwrap()
            .status()
            .as_u16()
    };
    assert_eq!(["first", "second", "third"].map(status), [200, 200, 401]);
    job.write("tokens", "third\n");
    assert!(eventually(|| status("third") == 200));
    assert_eq!(status("first"), 401);
    agent.stop().exits(0);
}

#[test]
fn dbatcher_takes_rows_only_with_a_password() {
    let mut job = dbatcher::job(json!({"debug": {"verbosity": "detailed"}}));
    with_extension(
        &mut job,
        "basicauth",
        json!({"htpasswd": {"inline": format!("ann:{BCRYPT}\n")}}),
    )
    .receiver(json!({"endpoint": "127.0.0.1:0", "auth": {"authenticator": "basicauth"}}));
    let mut running = job.start();
    let listening = address(&mut running, "dbatcher");
    let post = |headers: &[_], rows: &str| {
        request(
            listening,
            ("POST", "/?table=t&fields=a&sync=1"),
            headers,
            rows.as_bytes(),
        )
        .unwrap()
    };
    let wrong = basic("ann:guess");
    let right = basic("ann:a rather long password");
    for headers in [&[][..], &[("authorization", &*wrong)]] {
        let answer = post(headers, r#"[["stranger"]]"#);
        assert_eq!(answer.status(), 401);
        assert_eq!(
            answer.headers()["www-authenticate"],
            "Basic realm=\"freshet\""
        );
    }
    assert_eq!(
        post(&[("authorization", &*right)], r#"[["colleague"]]"#).status(),
        200
    );
    running.terminate();
    running
        .wait()
        .exits(0)
        .says("colleague")
        .never_says("stranger");
}

#[test]
fn an_exporter_logs_in_with_client_auth() {
    let back_end = http::serve(|request| {
        Some(Response::new(
            if request.headers["authorization"] == basic("ann:p:ä ss") {
                200
            } else {
                401
            },
            "",
        ))
    });
    let settings =
        json!({"endpoint": format!("http://{back_end}"), "auth": {"authenticator": "basicauth"}});
    let mut job = otlp::job(json!({"otlp_http": settings}));
    with_extension(
        &mut job,
        "basicauth",
        json!({"client_auth": {"username": "ann", "password_file": "password"}}),
    );
    job.write("password", "p:ä ss\r\n");
    let agent = Agent::start(&job);
    agent.send_logs(0..3);
    agent
        .stop()
        .exits(0)
        .says("3 log records")
        .never_says("HTTP 401");

    job.receiver(json!({"protocols": {"http": {"auth": {"authenticator": "basicauth"}}}}));
    job.run_with(&["validate", "--config", "config.yaml"])
        .exits(1)
        .says("basicauth");
}
