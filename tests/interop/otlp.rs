//! With the Go collector on each side of Freshet, every field crosses in every transport, encoding
//! and compression.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::archives::{as_go_sees, requests_in};
use crate::input::{SIGNALS, Varied};
use crate::peer::Peer;
use crate::support::job::Job;
use crate::support::otlp::address;

/// Sends from Go through Freshet to Go. Both hops have the same exporter, with the same `settings`.
fn assert_relays(protocol: &str, settings: Value) {
    let exporters = |address: String| {
        let mut exporter = settings.clone();
        exporter["endpoint"] = format!("http://{address}").into();
        exporter["tls"] = json!({"insecure": true});
        exporter["timeout"] = "100s".into();
        json!({format!("otlp_{protocol}"): exporter})
    };
    let receivers = json!({"otlp": {"protocols": {protocol: {"endpoint": "127.0.0.1:0"}}}});
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("arrived.json");
    let last = Peer::start(json!({"receivers": receivers, "exporters": {"file": {"path": path}}}));

    let mut job = Job::empty();
    let pipeline = json!({"receivers": ["otlp"], "exporters": [format!("otlp_{protocol}")]});
    job.config(json!({
        "receivers": receivers,
        "exporters": exporters(last.address(protocol)),
        "service": {"pipelines": {"logs": pipeline, "metrics": pipeline, "traces": pipeline}},
    }));
    let mut freshet = job.start();
    let first =
        Peer::start(json!({"exporters": exporters(address(&mut freshet, protocol).to_string())}));

    let input = Varied::all();
    first.send(&input.requests());
    first.stop().never_says("Exporting failed");
    freshet.stop().exits(0);
    last.stop();

    let found = as_go_sees(&requests_in(&path));
    let expected = as_go_sees(&input.requests());
    assert_eq!(
        found.len(),
        SIGNALS.len() * input.records() / 2,
        "{settings}"
    );
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(found, expected, "{settings}");
    }
}

const COMPRESSIONS: [&str; 4] = ["none", "gzip", "zstd", "snappy"];

#[test]
fn grpc() {
    for compression in COMPRESSIONS {
        assert_relays("grpc", json!({"compression": compression}));
    }
}

#[test]
fn http_with_protobuf() {
    for compression in COMPRESSIONS {
        assert_relays(
            "http",
            json!({"encoding": "proto", "compression": compression}),
        );
    }
}

#[test]
fn http_with_json() {
    for compression in COMPRESSIONS {
        assert_relays(
            "http",
            json!({"encoding": "json", "compression": compression}),
        );
    }
}
