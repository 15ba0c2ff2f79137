//! The `otlp` receiver: its statuses, limits and timeouts, and what its answers promise.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::thread;

use freshet_codec::{Limits, decode_json, encode_protobuf};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::support::job::Job;
use crate::support::otlp::{self, Agent, JSON, logs, post_logs, request, seqs_in_file};
use crate::support::{PATIENCE, eventually};

const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");
const POST_LOGS: (&str, &str) = ("POST", "/v1/logs");
const LOGS_SERVICE: &str = "logs.v1.LogsService";

fn job(receiver: Value) -> Job {
    let mut job = otlp::job(json!({"file": {"path": "out.json"}}));
    job.config(json!({"receivers": {"otlp": receiver}}));
    job
}

/// Its exporter's server hangs up on everyone.
fn job_in_an_outage(mut exporter: Value) -> Job {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    exporter["endpoint"] = format!("http://{}", server.local_addr().unwrap()).into();
    thread::spawn(move || server.incoming().for_each(drop));
    otlp::job(json!({"clickhouse": exporter}))
}

/// Nothing is delivered until there are this many records, or the collector stops.
fn waiting_for(records: usize) -> Job {
    let mut job = job(json!({"wait_for_delivery": true}));
    job.config(json!({
        "processors": {"batch": {"timeout": "1h", "send_batch_size": records}},
        "exporters": {"file/seen": {"path": "seen.json"}},
        "service": {"pipelines": {
            "logs": {"processors": ["batch"]},
            "logs/seen": {"receivers": ["otlp"], "exporters": ["file/seen"]},
        }},
    }));
    job
}

#[track_caller]
fn assert_stored(job: &Job, seqs: Range<u64>) {
    assert_eq!(seqs_in_file(job, "out.json"), Vec::from_iter(seqs));
}

fn protobuf(export: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_protobuf(
        &decode_json(export.to_string().as_bytes(), &Limits::default()).unwrap()[0],
        &mut bytes,
    );
    bytes
}

fn compress(encoding: &str, bytes: &[u8]) -> Vec<u8> {
    let level = flate2::Compression::fast();
    let mut out = Vec::new();
    match encoding {
        "gzip" => drop(
            flate2::read::GzEncoder::new(bytes, level)
                .read_to_end(&mut out)
                .unwrap(),
        ),
        "deflate" => drop(
            flate2::read::ZlibEncoder::new(bytes, level)
                .read_to_end(&mut out)
                .unwrap(),
        ),
        "zstd" => out = zstd::encode_all(bytes, 1).unwrap(),
        _ => out = bytes.to_vec(),
    }
    out
}

fn framed(encoding: &str, message: &[u8]) -> Vec<u8> {
    let message = compress(encoding, message);
    let length = u32::try_from(message.len()).unwrap().to_be_bytes();
    [&[u8::from(encoding != "identity")][..], &length, &message].concat()
}

/// One call with exactly this body. Returns the answer's message.
#[tokio::main(flavor = "current_thread")]
async fn call_over(
    connect: impl Future<Output = std::io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static>>,
    service: &str,
    encoding: &str,
    body: Vec<u8>,
) -> Result<Vec<u8>, Status> {
    let stream = TokioIo::new(connect.await.unwrap());
    let (mut client, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream)
            .await
            .unwrap();
    tokio::spawn(connection);
    let request = hyper::Request::post(format!(
        "http://localhost/opentelemetry.proto.collector.{service}/Export"
    ))
    .header("content-type", "application/grpc")
    .header("grpc-encoding", encoding)
    .body(Full::new(Bytes::from(body)));
    let answer = tokio::time::timeout(PATIENCE, client.send_request(request.unwrap())).await;
    let (head, body) = answer.unwrap().unwrap().into_parts();
    if let Some(status) = Status::from_header_map(&head.headers) {
        return Err(status);
    }
    let body = body.collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    Ok(body.to_bytes()[5..].to_vec())
}

fn call(agent: &Agent, service: &str, encoding: &str, message: &[u8]) -> Result<Vec<u8>, Status> {
    call_over(
        tokio::net::TcpStream::connect(agent.grpc),
        service,
        encoding,
        framed(encoding, message),
    )
}

fn send_raw(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn raw_post(seqs: Range<u64>) -> String {
    let body = logs(seqs).to_string();
    format!(
        "POST /v1/logs HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn until_closed(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn every_protocol_format_and_compression_arrives_small_or_large() {
    let job = job(json!({}));
    let agent = Agent::start(&job);
    let mut sent = 0;
    for encoding in ["identity", "gzip", "zstd", "deflate"] {
        for records in [1, 2000] {
            let mut next = || {
                sent += records;
                logs(sent - records..sent)
            };
            assert!(
                call(&agent, LOGS_SERVICE, encoding, &protobuf(&next()))
                    .unwrap()
                    .is_empty()
            );
            let json = ("content-type", "application/json; charset=utf-8");
            for (kind, body, expected) in [
                (PROTOBUF, protobuf(&next()), ""),
                (json, next().to_string().into(), r#"{}"#),
            ] {
                let headers = [kind, ("content-encoding", encoding)];
                let answer =
                    request(agent.http, POST_LOGS, &headers, &compress(encoding, &body)).unwrap();
                assert_eq!(
                    (answer.status().as_u16(), &answer.body()[..]),
                    (200, expected.as_bytes())
                );
            }
        }
    }
    assert!(
        call(&agent, LOGS_SERVICE, "identity", b"")
            .unwrap()
            .is_empty()
    );
    agent
        .stop()
        .exits(0)
        .prints(&format!("otlp: received {sent} log records"));
    assert_stored(&job, 0..sent);
}

#[test]
fn grpc_is_served_on_a_unix_socket() {
    let job = job(
        json!({"protocols": {"grpc": {"transport": "unix", "endpoint": "otlp.sock"}, "http": null}}),
    );
    let mut running = job.start();
    running.wait_until("it listens", |output| {
        output.contains("listening on unix://")
    });
    let connect = tokio::net::UnixStream::connect(job.path("otlp.sock"));
    call_over(
        connect,
        LOGS_SERVICE,
        "identity",
        framed("identity", &protobuf(&logs(0..3))),
    )
    .unwrap();
    running.terminate();
    running.wait().exits(0);
    assert_stored(&job, 0..3);
}

#[test]
fn a_bad_request_gets_the_specifications_status_and_stores_nothing() {
    let mut job = job(json!({}));
    job.config(json!({"service": {"pipelines": {"traces": null}}}));
    let agent = Agent::start(&job);
    let good = logs(0..1).to_string();
    for (target, headers, body, status, says) in [
        (("PUT", "/v1/logs"), &[JSON][..], good.as_str(), 405, "POST"),
        (("POST", "/logs"), &[JSON], &good, 404, "/v1/logs"),
        (
            ("POST", "/v1/traces"),
            &[JSON],
            "{}",
            404,
            "no pipeline takes traces",
        ),
        (("POST", "/v1/metrics"), &[JSON], &good, 400, "holds logs"),
        (
            POST_LOGS,
            &[("content-type", "text/plain")],
            &good,
            415,
            "application/x-protobuf",
        ),
        (
            POST_LOGS,
            &[JSON, ("content-encoding", "br")],
            &good,
            400,
            "gzip",
        ),
        (
            POST_LOGS,
            &[JSON, ("content-encoding", "gzip")],
            &good,
            400,
            "damaged gzip",
        ),
        (
            POST_LOGS,
            &[JSON],
            r#"{"message":"hi"}"#,
            400,
            r#"{"code":3,"message":"not OTLP"#,
        ),
    ] {
        let answer = request(agent.http, target, headers, body.as_bytes()).unwrap();
        let text = String::from_utf8_lossy(answer.body());
        assert!(
            answer.status() == status && text.contains(says),
            "{says}: {} {text}",
            answer.status()
        );
    }
    let answer = request(agent.http, POST_LOGS, &[PROTOBUF], b"\x0a\x05").unwrap();
    assert_eq!(
        tonic_types::Status::decode(&answer.body()[..])
            .unwrap()
            .code,
        Code::InvalidArgument as i32
    );
    assert_eq!(post_logs(agent.grpc, 0..1), Some(415));

    let good = protobuf(&logs(0..1));
    let code =
        |service, encoding, message| call(&agent, service, encoding, message).unwrap_err().code();
    assert_eq!(
        code(LOGS_SERVICE, "identity", b"\x0a\x05"),
        Code::InvalidArgument
    );
    assert_eq!(code(LOGS_SERVICE, "br", &good), Code::Unimplemented);
    assert_eq!(
        code("trace.v1.TraceService", "identity", b""),
        Code::Unimplemented
    );
    let whole = framed("identity", &good);
    for body in [
        Vec::new(),
        whole[..whole.len() - 1].to_vec(),
        whole.repeat(2),
    ] {
        let answer = call_over(
            tokio::net::TcpStream::connect(agent.grpc),
            LOGS_SERVICE,
            "identity",
            body,
        );
        assert_eq!(answer.unwrap_err().code(), Code::Internal);
    }
    agent
        .stop()
        .exits(0)
        .prints("requests answered with an error: 16");
    assert_stored(&job, 0..0);
}

#[test]
fn size_limits_hold_after_decompression_and_are_final() {
    let limits =
        json!({"grpc": {"max_recv_msg_size_mib": 1}, "http": {"max_request_body_size": 1 << 20}});
    let job = job(json!({"protocols": limits}));
    let agent = Agent::start(&job);
    let large = protobuf(&logs(0..1)).repeat(20_000);
    for encoding in ["identity", "gzip", "zstd"] {
        let headers = [PROTOBUF, ("content-encoding", encoding)];
        let answer = request(agent.http, POST_LOGS, &headers, &compress(encoding, &large)).unwrap();
        assert_eq!(
            (
                answer.status().as_u16(),
                answer.headers().get("retry-after")
            ),
            (413, None)
        );
        let status = call(&agent, LOGS_SERVICE, encoding, &large).unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted);
        assert!(status.get_details_retry_info().is_none() && status.message().contains("1048576"));
    }
    agent.send_logs(0..1);
    agent.stop().exits(0);
    assert_stored(&job, 0..1);
}

#[test]
fn idle_and_slow_clients_are_let_go() {
    let http =
        json!({"idle_timeout": "500ms", "read_header_timeout": "500ms", "read_timeout": "500ms"});
    let grpc = json!({"keepalive": {"server_parameters": {"max_connection_idle": "500ms"}}});
    let job = job(json!({"protocols": {"http": http, "grpc": grpc}}));
    let agent = Agent::start(&job);
    let whole = raw_post(0..1);
    let silent = [
        send_raw(agent.grpc, ""),
        send_raw(agent.http, ""),
        send_raw(agent.http, &whole[..30]),
    ];
    let slow = until_closed(send_raw(agent.http, &whole[..whole.len() - 1]));
    assert!(
        slow.starts_with("HTTP/1.1 503") && slow.contains("in time"),
        "{slow}"
    );
    assert_eq!(silent.map(until_closed), ["", "", ""]);
    agent.stop().exits(0);
    assert_stored(&job, 0..0);
}

#[test]
fn a_stalled_client_does_not_hold_up_the_stop() {
    let job = job(json!({"protocols": {"http": {"read_timeout": "1h"}}}));
    let agent = Agent::start(&job);
    let whole = raw_post(5..6);
    let _stalled = send_raw(agent.http, &whole[..whole.len() - 1]);
    agent.send_logs(0..2);
    agent.stop().exits(0);
    assert_stored(&job, 0..2);
}

#[test]
fn with_a_queue_or_the_memory_full_senders_are_told_when_to_retry() {
    for (queue_size, says) in [
        (1, "queue of clickhouse is full"),
        (1_000_000, "memory is full"),
    ] {
        let mut job = job_in_an_outage(json!({"sending_queue": {"queue_size": queue_size}}));
        job.config(json!({
            "processors": {"memory_limiter": {"limit_mib": 96}},
            "service": {"pipelines": {"logs": {"processors": ["memory_limiter"]}}},
        }));
        let agent = Agent::start(&job);
        let body = protobuf(&logs(0..5000));
        let mut answers =
            (0..500).map(|_| request(agent.http, POST_LOGS, &[PROTOBUF], &body).unwrap());
        let refusal = answers.find(|answer| answer.status() != 200).unwrap();
        assert_eq!(
            (
                refusal.status().as_u16(),
                refusal.headers()["retry-after"].as_bytes()
            ),
            (503, &b"1"[..])
        );
        let status = (0..500)
            .find_map(|_| call(&agent, LOGS_SERVICE, "gzip", &body).err())
            .unwrap();
        assert!(
            status.code() == Code::Unavailable && status.message().contains(says),
            "{status}"
        );
        assert_eq!(
            status
                .get_details_retry_info()
                .unwrap()
                .retry_delay
                .unwrap()
                .as_secs(),
            1
        );
    }
}

#[test]
fn a_waiting_sender_is_answered_after_delivery_even_at_the_stop() {
    let job = waiting_for(100);
    let agent = Agent::start(&job);
    let http = agent.http;
    let sender = thread::spawn(move || post_logs(http, 0..3));
    assert!(eventually(|| seqs_in_file(&job, "seen.json").len() == 3));
    assert!(!sender.is_finished());
    assert_stored(&job, 0..0);
    agent.stop().exits(0);
    assert_eq!(sender.join().unwrap(), Some(200));
    assert_stored(&job, 0..3);
}

#[test]
fn a_sender_that_leaves_takes_nothing_out_of_its_batch() {
    let job = waiting_for(5);
    let agent = Agent::start(&job);
    let leaving = send_raw(agent.http, &raw_post(0..3));
    assert!(eventually(|| seqs_in_file(&job, "seen.json").len() == 3));
    drop(leaving);
    agent.send_logs(3..5);
    assert_stored(&job, 0..5);
}

#[test]
fn a_waiting_sender_hears_of_a_failure_and_is_not_counted() {
    let mut job = job_in_an_outage(json!({"retry_on_failure": {"enabled": false}}));
    job.config(json!({"receivers": {"otlp": {"wait_for_delivery": true}}}));
    let agent = Agent::start(&job);
    assert_eq!(post_logs(agent.http, 0..3), Some(503));
    let status = call(&agent, LOGS_SERVICE, "identity", &protobuf(&logs(0..3))).unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    agent.stop().prints("otlp: received 0 log records");
}

#[test]
fn a_waiting_sender_hears_how_many_records_were_rejected() {
    let mut job = otlp::job(json!({"sqlite": {"path": "freshet.db"}}));
    job.config(json!({"receivers": {"otlp": {"wait_for_delivery": true}}}));
    let agent = Agent::start(&job);
    // SQLite has no integer for a duration this long.
    let [good, bad] = [2, u64::MAX]
        .map(|end| json!({"startTimeUnixNano": "1", "endTimeUnixNano": end.to_string()}));
    let spans = |spans: Value| json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]});
    let post = |export: &Value| {
        request(
            agent.http,
            ("POST", "/v1/traces"),
            &[JSON],
            export.to_string().as_bytes(),
        )
    };
    let mixed = spans(json!([good, bad, good]));
    let answer: Value = serde_json::from_slice(post(&mixed).unwrap().body()).unwrap();
    assert_eq!(answer["partialSuccess"]["rejectedSpans"], "1", "{answer}");
    let answer = call(
        &agent,
        "trace.v1.TraceService",
        "identity",
        &protobuf(&mixed),
    )
    .unwrap();
    assert!(
        answer[0] == 0x0a && answer.windows(3).any(|fields| fields == b"\x08\x01\x12"),
        "{answer:?}"
    );
    assert_eq!(post(&spans(json!([bad]))).unwrap().status(), 400);
}

#[test]
fn only_listed_pages_may_export_and_paths_can_be_moved() {
    let cors = json!({"allowed_origins": ["https://*.example.com"], "allowed_headers": ["X-Team"], "max_age": 60});
    let http =
        json!({"cors": cors, "logs_url_path": "in", "response_headers": {"x-served-by": "a"}});
    let agent = Agent::start(&job(json!({"protocols": {"http": http}})));
    for (origin, asked, allowed) in [
        ("https://app.example.com", "content-type, x-team", true),
        ("https://app.example.com", "x-other", false),
        ("https://app.example.com.test", "content-type", false),
    ] {
        let headers = [
            ("origin", origin),
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", asked),
        ];
        let answer = request(agent.http, ("OPTIONS", "/in"), &headers, b"").unwrap();
        let granted = answer.headers().contains_key("access-control-allow-origin");
        assert_eq!(
            (answer.status().as_u16(), granted),
            (204, allowed),
            "{origin} {asked}"
        );
    }
    let answer = request(
        agent.http,
        ("POST", "/in"),
        &[JSON, ("origin", "https://a.example.com")],
        b"{}",
    )
    .unwrap();
    assert_eq!(answer.status(), 200);
    assert_eq!(
        answer.headers()["access-control-allow-origin"],
        "https://a.example.com"
    );
    assert_eq!(answer.headers()["x-served-by"], "a");
    assert_eq!(post_logs(agent.http, 0..1), Some(404));
}
