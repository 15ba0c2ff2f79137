//! The `fluentforward` receiver: its clients, its acks, and what it does with a chunk that comes
//! again.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::fluent::{address, chunk_message, pack, read_ack, send_raw, send_with_logger};
use crate::support::job::Job;
use crate::support::process::{Output, Running};
use crate::support::{PATIENCE, project_path};

fn job() -> Job {
    let mut job = Job::empty();
    job.config(json!({
        "receivers": {"fluentforward": {"endpoint": "127.0.0.1:0"}},
        "exporters": {"file": {"path": "out.json"}},
        "service": {"pipelines": {"logs": {"receivers": ["fluentforward"], "exporters": ["file"]}}},
    }));
    job
}

/// Nothing is delivered until there are this many records, or the collector stops.
fn holding(records: usize) -> Job {
    let mut job = job();
    job.config(json!({
        "processors": {"batch": {"timeout": "1h", "send_batch_size": records}},
        "service": {"pipelines": {"logs": {"processors": ["batch"]}}},
    }));
    job
}

fn start(job: &Job) -> (Running, SocketAddr) {
    let mut running = job.start();
    let address = address(&mut running);
    (running, address)
}

fn stop(running: Running) -> Output {
    running.terminate();
    running.wait()
}

/// The records of each batch in the file.
fn batches(job: &Job) -> Vec<Vec<Value>> {
    let list = |value: &Value| value.as_array().unwrap().clone();
    let records = |line| {
        let groups = list(&serde_json::from_str::<Value>(line).unwrap()["resourceLogs"]);
        groups
            .iter()
            .flat_map(|group| list(&group["scopeLogs"][0]["logRecords"]))
            .collect()
    };
    fs::read_to_string(job.path("out.json"))
        .unwrap()
        .lines()
        .map(records)
        .collect()
}

fn bodies(job: &Job) -> Vec<String> {
    batches(job)
        .concat()
        .iter()
        .map(|record| record["body"]["stringValue"].as_str().unwrap().to_owned())
        .collect()
}

fn chunk(body: &str, id: &str) -> Vec<u8> {
    chunk_message("t", &[((1, None), &json!({"log": body}).to_string())], id)
}

#[test]
fn the_real_clients_events_arrive_one_batch_each_and_in_order() {
    let mut job = job();
    let (running, address) = start(job.receiver(json!({"keep_field_order": true})));
    let first = (
        "app.a",
        (1_537_420_099, Some(112_000_001)),
        r#"{"z":1.5,"message":"né","a":[null,true]}"#,
    );
    let logs = Vec::from_iter((0..500).map(|number| format!(r#"{{"log":"{number}"}}"#)));
    let others = logs
        .iter()
        .map(|record| ("app.b", (5, None), record.as_str()));
    send_with_logger(address, &Vec::from_iter([first].into_iter().chain(others)));
    stop(running)
        .exits(0)
        .prints("fluentforward: received 501 log records");

    let batches = batches(&job);
    assert_eq!(batches.len(), 501);
    assert_eq!(
        bodies(&job)[1..],
        Vec::from_iter((0..500).map(|number| number.to_string()))
    );
    let record = &batches[0][0];
    assert_eq!(
        (&record["timeUnixNano"], &record["body"]),
        (&json!("1537420099112000001"), &json!({"stringValue": "né"}))
    );
    let attributes = json!([
        {"key": "z", "value": {"doubleValue": 1.5}},
        {"key": "a", "value": {"arrayValue": {"values": [{}, {"boolValue": true}]}}},
        {"key": "fluent.body", "value": {"stringValue": "1:message"}},
        {"key": "fluent.tag", "value": {"stringValue": "app.a"}},
    ]);
    assert_eq!(record["attributes"], attributes);
}

#[test]
fn acks_wait_for_delivery_while_reading_goes_on_and_reach_a_sender_that_has_half_closed() {
    let job = holding(201);
    let (mut running, address) = start(&job);
    let ids = Vec::from_iter((0..200).map(|number| format!("{number}\n")));
    let mut stream = send_raw(
        address,
        &Vec::from_iter(ids.iter().flat_map(|id| chunk(id, id))),
    );
    stream.write_all(&pack("5")).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    running.wait_until("all is read", |output| output.contains("not an array"));
    stream.set_nonblocking(true).unwrap();
    assert!(
        stream.peek(&mut [0]).is_err(),
        "an ack came before delivery"
    );
    stream.set_nonblocking(false).unwrap();

    assert_eq!(
        read_ack(&mut send_raw(address, &chunk("last", "last"))).unwrap(),
        "last"
    );
    assert_eq!(
        Vec::from_iter(std::iter::from_fn(|| read_ack(&mut stream))),
        ids
    );
    stop(running).exits(0);
    assert_eq!(bodies(&job).len(), 201);
}

#[test]
fn a_resent_chunk_is_stored_once_and_a_reused_id_loses_nothing() {
    let job = holding(2);
    let (mut running, address) = start(&job);
    let mut copies = [(); 2].map(|()| send_raw(address, &chunk("a", "id")));
    running.wait_until("the copy is seen", |output| output.contains("came again"));
    assert_eq!(
        read_ack(&mut send_raw(address, &chunk("b", "id"))).unwrap(),
        "id"
    );
    assert!(copies.iter_mut().all(|stream| read_ack(stream).is_some()));
    assert_eq!(
        read_ack(&mut send_raw(address, &chunk("a", "id"))).unwrap(),
        "id"
    );
    stop(running)
        .exits(0)
        .prints("received 2 log records")
        .prints("passed on once: 2");
    assert_eq!(bodies(&job), ["a", "b"]);
}

#[test]
fn equal_chunks_whose_id_is_a_hash_are_all_stored() {
    let job = job();
    let (running, address) = start(&job);
    let id = "cf83e1357eefb8bdf1542850d66d8007";
    for _ in 0..3 {
        assert_eq!(
            read_ack(&mut send_raw(address, &chunk("a", id))).unwrap(),
            id
        );
    }
    stop(running).exits(0);
    assert_eq!(bodies(&job), ["a"; 3]);
}

#[test]
fn a_stop_delivers_what_is_held_and_acks_it() {
    let job = holding(100);
    let (mut running, address) = start(&job);
    let mut stream = send_raw(address, &[chunk("a", "id"), pack("5")].concat());
    running.wait_until("all is read", |output| output.contains("not an array"));
    stop(running).exits(0);
    assert_eq!(read_ack(&mut stream).unwrap(), "id");
    assert_eq!(bodies(&job), ["a"]);
}

#[test]
fn a_failed_chunk_is_not_acked_and_its_next_copy_is_tried() {
    let mut job = job();
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    let down = json!({"endpoint": endpoint, "retry_on_failure": {"enabled": false}});
    job.config(json!({
        "exporters": {"file": null, "clickhouse": down},
        "service": {"pipelines": {"logs": {"exporters": ["clickhouse"]}}},
    }));
    let (running, address) = start(&job);
    for _ in 0..2 {
        assert_eq!(read_ack(&mut send_raw(address, &chunk("a", "id"))), None);
    }
    stop(running).prints("left for their sender to resend: 2");
}

#[test]
fn a_rejected_chunk_is_acked_and_reported() {
    let mut job = job();
    let failing = json!({"error_mode": "propagate", "log_statements": ["set(log.body, ParseJSON(log.body))"]});
    job.config(json!({
        "processors": {"transform": failing},
        "service": {"pipelines": {"logs": {"processors": ["transform"]}}},
    }));
    let (running, address) = start(&job);
    assert_eq!(
        read_ack(&mut send_raw(address, &chunk("not JSON", "id"))).unwrap(),
        "id"
    );
    stop(running).exits(3).prints("events rejected: 1");
}

#[test]
fn large_messages_on_many_connections_pass_through_a_small_budget() {
    let mut job = job();
    job.config(json!({
        "processors": {"memory_limiter": {"check_interval": "1s", "limit_mib": 16}},
        "service": {"pipelines": {"logs": {"processors": ["memory_limiter"]}}},
    }));
    let (running, address) = start(&job);
    let record = json!({"log": "x".repeat(1 << 20)}).to_string();
    std::thread::scope(|scope| {
        for id in ["a", "b", "c", "d", "e", "f"] {
            let message = chunk_message("t", &[((1, None), record.as_str()); 6], id);
            scope
                .spawn(move || assert_eq!(read_ack(&mut send_raw(address, &message)).unwrap(), id));
        }
    });
    stop(running).exits(0).prints("received 36 log records");
}

#[test]
fn json_heartbeats_and_bad_input_share_a_port() {
    let mut job = job();
    let (running, address) = start(job.receiver(json!({"max_message_size": 1000})));
    drop(TcpStream::connect(address).unwrap());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut beat = [9; 2];
    udp.set_read_timeout(Some(PATIENCE)).unwrap();
    udp.send_to(&[0], address).unwrap();
    assert_eq!((udp.recv(&mut beat).unwrap(), beat[0]), (1, 0));

    assert_eq!(
        read_ack(&mut send_raw(address, &chunk(&"x".repeat(1000), "large"))),
        None
    );
    assert_eq!(
        read_ack(&mut send_raw(
            address,
            &[pack("null"), chunk("a", "id")].concat()
        ))
        .unwrap(),
        "id"
    );

    let mut json = send_raw(
        address,
        b"[\"t\",1,\"b\"]\r\n[\"t\",1,{\"log\":\"c\"},{\"chunk\":\"x\"}]\n",
    );
    json.shutdown(Shutdown::Write).unwrap();
    assert_eq!(
        std::io::read_to_string(&mut json).unwrap(),
        r#"{"ack":"x"}"#
    );
    let output = stop(running);
    output
        .exits(3)
        .says("raise max_message_size")
        .says("not a map");
    output
        .prints("may have kept no copy: 1")
        .prints("kept as they came: 1");
    assert_eq!(bodies(&job), ["a", "b", "c"]);
}

#[test]
fn it_listens_on_a_unix_socket_under_its_other_name() {
    let mut job = job();
    job.config(json!({
        "receivers": {"fluentforward": null, "fluent_forward": {"endpoint": "unix://in.sock"}},
        "service": {"pipelines": {"logs": {"receivers": ["fluent_forward"]}}},
    }));
    let mut running = job.start();
    running.wait_until("it listens", |output| {
        output.contains("forward: listening on")
    });
    let mut stream = UnixStream::connect(job.path("in.sock")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&chunk("a", "id")).unwrap();
    assert_eq!(read_ack(&mut stream).unwrap(), "id");
    stop(running).exits(0);
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn over_tls_only_a_client_with_the_key_and_a_password_is_heard() {
    let mut job = job();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    job.write("cert.pem", identity.cert.pem());
    job.write("key.pem", identity.signing_key.serialize_pem());
    let users = json!([{"username": "app", "password": "hunter2"}]);
    job.receiver(json!({
        "tls": {"cert_file": "cert.pem", "key_file": "key.pem"},
        "security": {"shared_key": "sesame", "self_hostname": "server", "users": users},
    }));
    let (running, address) = start(&job);
    for (credentials, expected) in [
        (["guess", "app", "hunter2"], "shared_key mismatch\n"),
        (["sesame", "app", "guess"], "username/password mismatch\n"),
        (["sesame", "app", "hunter2"], "server\n"),
    ] {
        let mut client = Command::new(project_path(".servers/venv/bin/python"));
        client
            .arg(project_path("tests/e2e/support/fluent_secure_sender.py"))
            .arg(address.port().to_string());
        let output = client
            .arg(job.path("cert.pem"))
            .args(credentials)
            .output()
            .unwrap();
        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            expected,
            "{output:?}"
        );
    }
    stop(running)
        .exits(0)
        .prints("failed handshakes: 2")
        .never_says("sesame")
        .never_says("hunter2");
    assert_eq!(bodies(&job), ["app"]);
}
