//! The OTLP exporters: replays into a second collector, and into a server that answers as it is
//! told.

use std::fs;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::fixtures::{
    each_once, files_below, key, log_record, log_request, logs, write_file,
};
use crate::support::http::{self, Response};
use crate::support::job::Job;
use crate::support::otlp::{self, Agent};
use crate::support::project_path;

const RECORDS: u64 = 600;

fn archive() -> TempDir {
    let directory = TempDir::new().unwrap();
    write_file(
        &directory.path().join(key("13:00", "logs_1.json")),
        logs(0..RECORDS),
    );
    directory
}

fn replay(archive: &TempDir, exporter: &str, settings: Value) -> Job {
    let mut job = Job::replay(archive.path());
    job.exporter(exporter, settings).tune_exporter(json!({
        "timeout": "2m",
        "retry_on_failure": {"initial_interval": "1ms", "max_interval": "1ms"},
    }));
    job
}

/// A collector that stores in `freshet.db`, with these settings for each protocol.
fn far_end(grpc: Value, http: Value) -> Job {
    let mut job = otlp::job(json!({"sqlite": {"path": "freshet.db"}}));
    job.receiver(json!({"protocols": {"grpc": grpc, "http": http}}));
    job
}

fn both(agent: &Agent, scheme: &str) -> [(&'static str, Value); 2] {
    [("otlp_grpc", agent.grpc), ("otlp_http", agent.http)].map(|(exporter, address)| {
        (
            exporter,
            json!({"endpoint": format!("{scheme}://{address}")}),
        )
    })
}

/// Gives these answers in turn and then says yes. `None` hangs up. Also returns the bodies that it
/// has been sent.
fn scripted(script: Vec<Option<Response>>) -> (SocketAddr, Arc<Mutex<Vec<Vec<u8>>>>) {
    let script = Arc::new(Mutex::new(script.into_iter()));
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let seen = bodies.clone();
    let address = http::serve(move |request| {
        seen.lock().unwrap().push(request.body.clone());
        script
            .lock()
            .unwrap()
            .next()
            .unwrap_or(Some(Response::new(200, "")))
    });
    (address, bodies)
}

fn deleting_replay(archive: &TempDir, address: SocketAddr) -> Job {
    let mut job = replay(
        archive,
        "otlp_http",
        json!({"endpoint": format!("http://{address}")}),
    );
    job.receiver(json!({"delete_on_read": true}));
    job
}

#[test]
fn every_signal_arrives_intact_in_every_format() {
    let archive = project_path("testdata/archive");
    let to_file = json!({"path": "out.json"});
    let lines = |job: &Job| {
        let mut lines = Vec::from_iter(
            fs::read_to_string(job.path("out.json"))
                .unwrap()
                .lines()
                .map(String::from),
        );
        lines.sort();
        lines
    };
    let mut direct = Job::replay(archive.as_path());
    direct.exporter("file", to_file.clone()).run().exits(0);
    assert!(
        ["resourceLogs", "resourceMetrics", "resourceSpans"]
            .iter()
            .all(|key| lines(&direct).concat().contains(key))
    );
    for (exporter, settings) in [
        ("otlp", json!({})),
        ("otlp_grpc", json!({"compression": "zstd"})),
        ("otlp_grpc", json!({"compression": "none"})),
        ("otlphttp", json!({})),
        (
            "otlp_http",
            json!({"compression": "zstd", "encoding": "json"}),
        ),
    ] {
        let far = otlp::job(json!({"file": to_file}));
        let agent = Agent::start(&far);
        let address = if exporter.contains("http") {
            agent.http
        } else {
            agent.grpc
        };
        let mut near = Job::replay(archive.as_path());
        near.exporter(
            exporter,
            json!({"endpoint": format!("http://{address}"), "timeout": "2m"}),
        );
        near.tune_exporter(settings).run().exits(0);
        agent.stop().exits(0);
        assert!(lines(&far) == lines(&direct), "{exporter}");
    }
}

#[test]
fn a_request_that_is_too_large_is_halved_until_it_fits() {
    let archive = TempDir::new().unwrap();
    let records = (0..RECORDS).map(|seq| log_record(seq, &"x".repeat(3000)));
    write_file(
        &archive.path().join(key("13:00", "logs_1.json")),
        log_request(records),
    );
    for protocol in 0..2 {
        let far = far_end(
            json!({"max_recv_msg_size_mib": 1}),
            json!({"max_request_body_size": 300_000}),
        );
        let agent = Agent::start(&far);
        let (exporter, settings) = both(&agent, "http")[protocol].clone();
        replay(&archive, exporter, settings)
            .run()
            .exits(0)
            .says("requests are cut to");
        agent.stop().exits(0);
        assert_eq!(far.seqs(), each_once(0..RECORDS), "{exporter}");
    }
}

#[test]
fn a_wrong_token_stops_the_replay_and_loses_nothing() {
    for protocol in 0..2 {
        let auth = json!({"auth": {"authenticator": "bearertokenauth"}});
        let token = |token| {
            json!({
                "extensions": {"bearertokenauth": {"token": token}, "file_storage": {"directory": "state", "create_directory": true}},
                "service": {"extensions": ["file_storage", "bearertokenauth"]},
            })
        };
        let mut far = far_end(auth.clone(), auth.clone());
        let archive = archive();
        let agent = Agent::start(far.config(token("right-token")));
        let (exporter, settings) = both(&agent, "http")[protocol].clone();
        let mut near = replay(&archive, exporter, settings);
        near.tune_exporter(auth)
            .config(token("wrong-token"))
            .run()
            .exits(3)
            .never_says("wrong-token");
        near.config(token("right-token")).run().exits(0);
        agent.stop().exits(0);
        assert_eq!(far.seqs(), each_once(0..RECORDS), "{exporter}");
    }
}

#[test]
fn each_side_checks_the_others_certificate() {
    let identity = || rcgen::generate_simple_self_signed(["freshet.test".to_owned()]).unwrap();
    let server = identity();
    let client = identity();
    let stranger = identity();
    let tls = json!({"tls": {
        "cert_pem": server.cert.pem(), "key_pem": server.signing_key.serialize_pem(), "client_ca_file": "clients.pem",
    }});
    let far = far_end(tls.clone(), tls);
    far.write("clients.pem", client.cert.pem());
    let agent = Agent::start(&far);
    let archive = archive();
    for (exporter, settings) in both(&agent, "https") {
        for (believed, shown, code) in [
            (&stranger, &client, 3),
            (&server, &stranger, 3),
            (&server, &client, 0),
        ] {
            let tls = json!({
                "ca_pem": believed.cert.pem(), "server_name_override": "freshet.test",
                "cert_pem": shown.cert.pem(), "key_pem": shown.signing_key.serialize_pem(),
            });
            let mut near = replay(&archive, exporter, settings.clone());
            near.tune_exporter(json!({"tls": tls, "retry_on_failure": {"enabled": false}}))
                .run()
                .exits(code);
        }
    }
    agent.stop().exits(0);
    assert_eq!(
        far.seqs(),
        Vec::from_iter((0..RECORDS).flat_map(|seq| [seq; 2]))
    );
}

#[test]
fn a_busy_server_is_sent_the_same_bytes_again() {
    let mut throttled = Response::new(429, "");
    throttled.headers.push(("retry-after", "1".into()));
    let (address, bodies) = scripted(vec![Some(throttled), Some(Response::new(503, ""))]);
    let archive = archive();
    deleting_replay(&archive, address)
        .run()
        .exits(0)
        .never_says("twice");
    let bodies = bodies.lock().unwrap();
    assert!(bodies.len() == 3 && bodies.iter().all(|body| *body == bodies[0]));
    assert!(files_below(archive.path()).is_empty());
}

#[test]
fn the_source_is_kept_unless_the_server_clearly_took_everything_once() {
    let partial = r#"{"partialSuccess": {"rejectedLogRecords": "2", "errorMessage": "too old"}}"#;
    for (answer, requests, words) in [
        (None, 2, "twice"),
        (Some(Response::new(200, partial)), 1, "too old"),
        (Some(Response::new(404, "")), 1, "404 Not Found"),
    ] {
        let (address, bodies) = scripted(vec![answer]);
        let archive = archive();
        deleting_replay(&archive, address).run().says(words);
        assert_eq!(
            (
                bodies.lock().unwrap().len(),
                files_below(archive.path()).len()
            ),
            (requests, 1),
            "{words}"
        );
    }
}

#[test]
fn a_path_and_a_query_stay_out_of_errors() {
    let address = http::serve(|request| Some(Response::new(404, request.head.clone())));
    let settings = json!({"endpoint": format!("http://{address}/in/hunter22?key=sesame")});
    let output = replay(&archive(), "otlp_http", settings).run();
    output
        .exits(3)
        .says("POST [REDACTED]/v1/logs?[REDACTED]")
        .never_says("hunter22")
        .never_says("sesame");
}

#[test]
fn headers_are_sent_and_stay_out_of_errors() {
    let address = http::serve(|request| {
        Some(Response::new(
            403,
            format!("no such key: {}", request.headers["x-key"]),
        ))
    });
    let settings =
        json!({"endpoint": format!("http://{address}"), "headers": {"X-Key": "hunter22"}});
    replay(&archive(), "otlp_http", settings)
        .run()
        .exits(3)
        .says("no such key: [REDACTED]")
        .never_says("hunter22");
}
