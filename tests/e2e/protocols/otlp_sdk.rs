//! The real Python SDK as a client of the `otlp` receiver, over TLS.

use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::job::Job;
use crate::support::otlp::address;
use crate::support::project_path;

const PROTOCOLS: [&str; 2] = ["grpc", "http"];
const TOKEN: (&str, &str) = ("HEADERS", "authorization=Bearer%20s3cret");

/// Writes `NAME.crt` and `NAME.key` for the loopback address, and `NAME-ca.crt` of a new authority
/// that issued them.
fn issue(job: &Job, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, format!("{name} authority"));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    job.write(&format!("{name}-ca.crt"), authority.pem());
    job.write(&format!("{name}.crt"), leaf.pem());
    job.write(&format!("{name}.key"), key.serialize_pem());
}

/// A collector that stores all signals in SQLite. `guard` is merged into the settings of the
/// protocol.
fn collector(protocol: &str, guard: Value) -> Job {
    let mut job = Job::empty();
    for name in ["server", "client", "stranger"] {
        issue(&job, name);
    }
    let pipeline = json!({"receivers": ["otlp"]});
    let tls = json!({"cert_file": "server.crt", "key_file": "server.key"});
    job.config(json!({
        "extensions": {"bearertokenauth": {"token": "s3cret"}},
        "receivers": {"otlp": {"protocols": {protocol: {"endpoint": "127.0.0.1:0", "tls": tls}}}},
        "service": {
            "extensions": ["bearertokenauth"],
            "pipelines": {"logs": pipeline, "metrics": pipeline, "traces": pipeline},
        },
    }));
    job.receiver(json!({"protocols": {protocol: guard}}))
        .exporter("sqlite", json!({"path": "freshet.db"}));
    job
}

/// Runs the application once for each list of `OTEL_EXPORTER_OTLP_*` settings, and returns the
/// SDK's complaints.
fn run_clients<const N: usize>(
    job: &Job,
    protocol: &str,
    clients: [&[(&str, &str)]; N],
) -> [String; N] {
    let mut running = job.start();
    let endpoint = format!("https://{}", address(&mut running, protocol));
    let complaints = clients.map(|settings| {
        let common = [
            ("ENDPOINT", &*endpoint),
            ("CERTIFICATE", "server-ca.crt"),
            ("TIMEOUT", "100"),
        ];
        let settings = common.iter().chain(settings);
        let output = Command::new(project_path(".servers/venv/bin/python"))
            .arg(project_path("tests/e2e/support/otlp_sdk.py"))
            .arg(protocol)
            .current_dir(job.path(""))
            .env_clear()
            .envs(settings.map(|(key, value)| (format!("OTEL_EXPORTER_OTLP_{key}"), value)))
            .output()
            .expect("run scripts/servers");
        let complaints = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{complaints}");
        complaints
    });
    running.terminate();
    running.wait().exits(0).never_says("s3cret");
    complaints
}

/// The database holds what one run of the application sends, and nothing else.
#[track_caller]
fn assert_stored_once(job: &Job) {
    let rows = |table: &str, columns: &str| {
        let rows = job.column::<String>(&format!(
            "SELECT json_array(ServiceName, {columns}) FROM {table}"
        ));
        Value::from_iter(
            rows.iter()
                .map(|row| serde_json::from_str::<Value>(row).unwrap()),
        )
    };
    assert_eq!(
        rows("otel_logs", "Body, SeverityNumber, json(LogAttributes)"),
        json!([["checkout", "carte refusée 💳", 13, {"amount": "12.5"}]])
    );
    assert_eq!(
        rows(
            "otel_traces",
            "SpanName, SpanKind, StatusCode, StatusMessage, json(SpanAttributes)"
        ),
        json!([["checkout", "pay", "Server", "Error", "declined", {"order.id": "9007199254740993"}]])
    );
    assert_eq!(
        rows("otel_logs", "TraceId, SpanId"),
        rows("otel_traces", "TraceId, SpanId")
    );
    assert_eq!(
        rows("otel_metrics_sum", "MetricName, Value, json(Attributes)"),
        json!([["checkout", "orders", 3.0, {"paid": "false"}]])
    );
    assert_eq!(
        rows(
            "otel_metrics_histogram",
            "MetricName, Count, Sum, json(BucketCounts)"
        ),
        json!([["checkout", "latency", 3, 6.5, [1, 2, 0]]])
    );
}

#[test]
fn all_signals_arrive_with_the_token_and_none_without() {
    for (protocol, refusal) in PROTOCOLS.into_iter().zip(["UNAUTHENTICATED", "401"]) {
        let job = collector(
            protocol,
            json!({"auth": {"authenticator": "bearertokenauth"}}),
        );
        let guess = ("HEADERS", "authorization=Bearer%20guess");
        let [without, wrong, right] = run_clients(
            &job,
            protocol,
            [&[], &[guess], &[TOKEN, ("COMPRESSION", "gzip")]],
        );
        for complaints in [without, wrong] {
            assert!(complaints.contains(refusal), "{complaints}");
        }
        assert_eq!(right, "", "{protocol}");
        assert_stored_once(&job);
    }
}

#[test]
fn mutual_tls_admits_only_a_certificate_of_the_named_authority() {
    // The SDK retries a failed handshake until its timeout.
    let briefly = ("TIMEOUT", "0.7");
    for protocol in PROTOCOLS {
        let job = collector(
            protocol,
            json!({"tls": {"client_ca_file": "client-ca.crt"}}),
        );
        let stranger = [
            ("CLIENT_CERTIFICATE", "stranger.crt"),
            ("CLIENT_KEY", "stranger.key"),
            briefly,
        ];
        let client = [
            ("CLIENT_CERTIFICATE", "client.crt"),
            ("CLIENT_KEY", "client.key"),
        ];
        let [without, wrong, right] = run_clients(&job, protocol, [&[briefly], &stranger, &client]);
        for complaints in [without, wrong] {
            assert!(
                complaints.contains("Failed to export"),
                "{protocol}: {complaints}"
            );
        }
        assert_eq!(right, "", "{protocol}");
        assert_stored_once(&job);
    }
}
