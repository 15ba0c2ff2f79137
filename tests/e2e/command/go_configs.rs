//! Settings that configs for the Go collector have.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::fixtures::{each_once, files_below};
use crate::support::http::{Response, read_request, serve, write_response};
use crate::support::job::Job;
use crate::support::metrics::get;
use crate::support::otlp::{self, Agent, JSON, seqs_in_file};
use crate::support::proxy::listen;
use crate::support::{eventually, free_address};

fn into_file() -> Job {
    otlp::job(json!({"file": {"path": "out.json"}}))
}

#[test]
fn validate_reports_every_fault_and_only_warns_of_what_is_unused() {
    let job = Job::empty();
    job.write("c.yaml", r#"
receivers:
  otlp: {protocols: {grpc: {endpont: ':1'}}}
  redis: {}
processors:
  batch: {timeout: soon, send_batch_sise: 1}
  transform: {log_statements: ['set(log.body', 'set(log.body, "a")', 'nothing(log.body)']}
exporters:
  logging: {}
  prometheus: {endpoint: ':1'}
service:
  pipelines:
    logs: {receivers: [otlp, otpl], processors: [batch, transform], exporters: [logging, prometheus]}
    profiles: {receivers: [otlp], exporters: [logging]}
"#);
    let output = job.run_with(&["validate", "--config", "c.yaml"]);
    output
        .exits(1)
        .says("use the debug exporter")
        .says("redis\"; `freshet components` lists those that are available (ignored");
    let places = output
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("freshet: ")?.split_once(": "));
    let mut places = Vec::from_iter(places.map(|(place, _)| place));
    places.sort_unstable();
    assert_eq!(
        places,
        [
            "exporters::logging",
            "processors::batch::send_batch_sise",
            "processors::batch::timeout",
            "processors::transform::log_statements::0",
            "processors::transform::log_statements::2",
            "receivers::otlp::protocols::grpc::endpont",
            "service::pipelines::logs",
            "service::pipelines::logs::exporters",
            "service::pipelines::profiles",
        ]
    );

    let mut job = into_file();
    job.config(json!({"receivers": {"redis": {"endpoint": "a:1"}}, "extensions": {"opamp": {}}}));
    job.run_with(&["validate", "--config", "config.yaml"])
        .exits(0)
        .says("receivers::redis")
        .says("extensions::opamp");
}

#[test]
fn a_rotated_file_loses_nothing_unless_backups_are_limited() {
    for (rotation, files, first) in [
        (json!({"max_megabytes": 1}), 5, 0),
        (json!({"max_megabytes": 1, "max_backups": 1}), 2, 15_000),
    ] {
        let job = otlp::job(
            json!({"file": {"path": "out/a.json", "create_directory": true, "rotation": rotation}}),
        );
        job.write("out/a-notes.json", "");
        let agent = Agent::start(&job);
        (0..5).for_each(|request| agent.send_logs(request * 5000..(request + 1) * 5000));
        agent.stop().exits(0);
        let names = files_below(&job.path("out"));
        let mut seqs = Vec::from_iter(
            names
                .iter()
                .flat_map(|name| seqs_in_file(&job, &format!("out/{name}"))),
        );
        seqs.sort_unstable();
        assert_eq!(names.len(), files + 1, "{names:?}");
        assert!(seqs == each_once(first..25_000));
    }
}

#[test]
fn a_batch_that_is_sized_in_bytes_stays_within_them() {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let noted = sizes.clone();
    let server = serve(move |request| {
        noted.lock().unwrap().push(request.body.len());
        Some(Response::new(200, ""))
    });
    let batch =
        json!({"sizer": "bytes", "min_size": 3000, "max_size": 4000, "flush_timeout": "1h"});
    let job = otlp::job(
        json!({"otlp_http": {"endpoint": format!("http://{server}"), "compression": "none", "sending_queue": {"batch": batch}}}),
    );
    let agent = Agent::start(&job);
    (0..40).for_each(|request| agent.send_logs(request * 5..(request + 1) * 5));
    assert!(eventually(|| sizes.lock().unwrap().len() == 2));
    agent.send_logs(200..1000);
    agent.stop().exits(0).prints("1000 log records");
    let sizes = sizes.lock().unwrap();
    assert!(
        sizes[..2].iter().all(|size| *size >= 3000) && sizes.iter().all(|size| *size <= 4000),
        "{sizes:?}"
    );
}

#[test]
fn from_context_reads_each_senders_header_also_behind_a_batch() {
    let mut job = into_file();
    let actions =
        json!([{"action": "upsert", "key": "tenant", "from_context": "metadata.X-Tenant"}]);
    job.receiver(json!({"protocols": {"http": {"include_metadata": true}}})).config(json!({
        "processors": {
            "resource": {"attributes": [{"action": "insert", "key": "peer", "from_context": "client.address"}]},
            "batch": {"timeout": "1h", "metadata_keys": ["x-tenant"]},
            "attributes": {"actions": actions},
        },
        "service": {"pipelines": {"logs": {"processors": ["resource", "batch", "attributes"]}}},
    }));
    let agent = Agent::start(&job);
    for (seq, tenant) in (0..).zip(["a", "b", "a"]) {
        otlp::request(
            agent.http,
            ("POST", "/v1/logs"),
            &[JSON, ("x-tenant", tenant)],
            otlp::logs(seq..seq + 1).to_string().as_bytes(),
        )
        .unwrap();
    }
    agent.stop().exits(0);
    let text = std::fs::read_to_string(job.path("out.json")).unwrap();
    let count = |key, value| {
        text.matches(&format!(r#""{key}","value":{{"stringValue":"{value}""#))
            .count()
    };
    assert_eq!(
        [
            count("tenant", "a"),
            count("tenant", "b"),
            count("peer", "127.0.0.1")
        ],
        [2, 1, 3]
    );
}

/// Takes every request to `server`, whatever host it names, if it has the credentials `me:pw`.
fn proxy_to(server: SocketAddr) -> SocketAddr {
    listen(move |mut client| {
        let mut reader = BufReader::new(&client);
        let Some(request) = read_request(&mut reader) else {
            return;
        };
        let mut upstream = TcpStream::connect(server).unwrap();
        if request
            .headers
            .get("proxy-authorization")
            .is_none_or(|given| given != "Basic bWU6cHc=")
            || !request.head.contains("collector.invalid:1")
        {
            let _ = write_response(&client, &request, &Response::new(407, ""));
            return;
        } else if request.method == "CONNECT" {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        } else {
            upstream
                .write_all(
                    &[
                        request.head.trim_end().as_bytes(),
                        b"\r\n\r\n",
                        &request.body,
                    ]
                    .concat(),
                )
                .unwrap();
        }
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &client, &mut &upstream));
            let _ = std::io::copy(&mut &upstream, &mut &client);
        });
    })
}

#[test]
fn exporters_reach_their_server_by_a_proxy_or_a_socket_and_with_snappy() {
    let mut last = into_file();
    let socket = last.path("otlp.sock");
    last.config(json!({
        "receivers": {"otlp/socket": {"protocols": {"grpc": {"transport": "unix", "endpoint": socket}}}},
        "service": {"pipelines": {"logs": {"receivers": ["otlp", "otlp/socket"]}}},
    }));
    let server = Agent::start(&last);
    let proxy = |address| format!("http://me:pw@{}", proxy_to(address));
    let clear = json!({"insecure": true});
    let exporters: [Value; 4] = [
        json!({"otlp_http": {"endpoint": "http://collector.invalid:1", "proxy_url": proxy(server.http), "compression": "snappy"}}),
        json!({"otlp_grpc": {"endpoint": "collector.invalid:1", "tls": clear, "compression": "snappy"}}),
        json!({"otlp_grpc": {"endpoint": format!("unix://{}", socket.display()), "tls": clear}}),
        json!({"otlp_grpc": {"endpoint": format!("dns:///localhost:{}", server.grpc.port()), "tls": clear, "balancer_name": "round_robin"}}),
    ];
    for (seq, exporter) in (0..).zip(exporters) {
        let mut job = otlp::job(exporter);
        job.env("HTTP_PROXY", &proxy(server.grpc));
        let agent = Agent::start(&job);
        agent.send_logs(seq..seq + 1);
        agent.stop().exits(0).prints("wrote 1 log record");
    }
    server.stop().exits(0);
    assert_eq!(seqs_in_file(&last, "out.json"), each_once(0..4));
}

#[test]
fn renewed_certificates_are_used_on_both_sides() {
    let directory = Job::empty();
    let issue = |name: &str| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        directory.write(&format!("{name}.crt"), made.cert.pem());
        directory.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    };
    ["server", "client", "new-server", "new-client"]
        .into_iter()
        .for_each(issue);
    let file = |name: &str| directory.path(name);
    let identity = |name: &str| json!({"cert_file": file(&format!("{name}.crt")), "key_file": file(&format!("{name}.key")), "reload_interval": "10ms"});

    let mut last = into_file();
    let mut tls = identity("server");
    tls["client_ca_file"] = json!(file("new-client.crt"));
    last.receiver(json!({"protocols": {"http": {"tls": tls}}}));
    let server = Agent::start(&last);
    let mut tls = identity("client");
    tls["ca_file"] = json!(file("new-server.crt"));
    let retry = json!({"initial_interval": "20ms", "max_interval": "50ms"});
    let job = otlp::job(
        json!({"otlp_http": {"endpoint": format!("https://{}", server.http), "tls": tls, "retry_on_failure": retry}}),
    );
    let mut agent = Agent::start(&job);
    agent.send_logs(0..1);
    agent
        .running
        .wait_until("it fails", |output| output.contains("certificate"));
    for name in ["server.crt", "server.key", "client.crt", "client.key"] {
        std::fs::copy(file(&format!("new-{name}")), file(name)).unwrap();
    }
    assert!(eventually(|| seqs_in_file(&last, "out.json") == [0]));
}

#[test]
fn health_check_may_have_ready_as_its_path() {
    let address = free_address();
    let mut job = into_file();
    job.config(json!({"extensions": {"health_check": {"endpoint": address, "path": "/ready"}}, "service": {"extensions": ["health_check"]}}));
    let _agent = Agent::start(&job);
    assert!(get(address, "/ready", "*/*").contains("Server available"));
    assert!(eventually(
        || get(address, "/readyz", "*/*").contains(r#""ready":true"#)
    ));
}
