//! More OTLP than the collector can hold, while its back end is down. `--nocapture` shows the
//! figures.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::job::Job;
use crate::support::otlp::address;
use crate::support::project_path;
use crate::support::proxy::Proxy;

const LIMIT_MIB: u64 = 160;
/// Records in a request, for each connection. The largest come close to gRPC's limit of 4 MiB.
const REQUEST_SIZES: [u32; 12] = [
    64, 512, 512, 512, 4096, 4096, 20_000, 20_000, 20_000, 20_000, 20_000, 20_000,
];

fn collector(protocol: &str, exporter: &str, settings: Value) -> Job {
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {"otlp": {"protocols": {protocol: {"endpoint": "127.0.0.1:0"}}}},
        "exporters": {exporter: settings},
        "service": {"pipelines": {"logs": {"receivers": ["otlp"], "exporters": [exporter]}}},
    }));
    job
}

/// Offers twice the limit, counted on the wire. Returns each request's name, its records, and
/// whether it was accepted.
fn flood(protocol: &str, address: &str) -> Vec<(String, u64, bool)> {
    let output = Command::new(project_path(".servers/venv/bin/python"))
        .arg(project_path("tests/e2e/support/otlp_flood.py"))
        .args([protocol, address, &(2 * LIMIT_MIB).to_string()])
        .args(REQUEST_SIZES.map(|size| size.to_string()))
        .env_clear()
        .output()
        .expect("run scripts/servers");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn survives_overload(protocol: &str) {
    let mut store = collector(
        "grpc",
        "sqlite",
        json!({"path": "freshet.db", "timeout": "100s"}),
    );
    store.receiver(json!({"protocols": {"grpc": {"max_recv_msg_size_mib": 32}}}));
    let mut back_end = store.start();
    let link = Proxy::to(&address(&mut back_end, "grpc").to_string());
    link.go_down();

    let exporter = json!({
        "endpoint": link.address(), "tls": {"insecure": true}, "timeout": "100s",
        "retry_on_failure": {"initial_interval": "200ms", "max_interval": "1s"},
    });
    let mut job = collector(protocol, "otlp_grpc", exporter);
    job.config(json!({
        "processors": {"memory_limiter": {"limit_mib": LIMIT_MIB}, "batch": {}},
        "service": {"drain_timeout": "100s", "pipelines": {"logs": {"processors": ["memory_limiter", "batch"]}}},
    }));
    let mut agent = job.start();
    let (accepted, refused): (Vec<_>, Vec<_>) =
        flood(protocol, &address(&mut agent, protocol).to_string())
            .into_iter()
            .partition(|request| request.2);
    agent.wait_until("it has tried the back end", |_| link.refusals() > 0);

    link.recover();
    agent.terminate();
    let peak_mib = agent.wait().exits(0).peak_mib;
    back_end.terminate();
    back_end.wait().exits(0);

    let records =
        |requests: &[(String, u64, bool)]| requests.iter().map(|request| request.1).sum::<u64>();
    let taken = records(&accepted);
    let left = records(&refused);
    println!(
        "{protocol}: peak {peak_mib} of {LIMIT_MIB} MiB; {taken} records accepted, {left} told to retry"
    );
    assert!(
        taken > 0 && left > taken,
        "{taken} accepted, {left} refused"
    );

    let mut expected = Vec::from_iter(
        accepted
            .iter()
            .map(|(name, size, _)| format!("{name} {size} {size}")),
    );
    expected.sort();
    let stored = "SELECT (ResourceAttributes ->> 'request') || ' ' || count(*) || ' ' \
                  || count(DISTINCT LogAttributes ->> 'seq') FROM otel_logs GROUP BY ResourceAttributes ORDER BY 1";
    assert_eq!(store.column::<String>(stored), expected);
    if cfg!(target_os = "linux") {
        assert!((1..LIMIT_MIB).contains(&peak_mib), "{peak_mib} MiB");
    }
}

#[test]
fn over_grpc_memory_stays_within_the_limit_and_accepted_records_arrive() {
    survives_overload("grpc");
}

#[test]
fn over_http_memory_stays_within_the_limit_and_accepted_records_arrive() {
    survives_overload("http");
}

#[test]
fn a_limit_above_the_memory_there_is_gets_lowered() {
    let mut job = collector("grpc", "debug", json!({}));
    job.config(json!({"service": {"pipelines": {"logs": {"processors": ["memory_limiter"]}}}}));
    let mut validate = |limit_mib: u32| {
        job.config(json!({"processors": {"memory_limiter": {"limit_mib": limit_mib}}}));
        job.run_with(&["validate", "--config", "config.yaml"])
    };
    validate(u32::MAX)
        .exits(0)
        .says("memory_limiter::limit_mib: lowered to the ");
    validate(64).exits(0).never_says("lowered");
}
