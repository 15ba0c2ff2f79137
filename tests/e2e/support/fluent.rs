//! Clients for the `fluentforward` receiver: the real `fluent-logger`, and a raw one for chunks.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::process::Running;
use super::{PATIENCE, project_path};

/// An event's time: whole seconds, or with nanoseconds an EventTime.
pub type Time = (u32, Option<u32>);

/// Waits for a collector with one listener to say where it listens. Configure `127.0.0.1:0`.
#[track_caller]
pub fn address(running: &mut Running) -> SocketAddr {
    running.announced_address("forward: listening on ")
}

/// Sends each tag, time and record with `fluent-logger`, which asks for no acks.
///
/// Records are JSON text, because a `Value` would sort their fields.
#[track_caller]
pub fn send_with_logger(address: SocketAddr, events: &[(&str, Time, &str)]) {
    let events = events.iter().map(|(tag, (seconds, nanoseconds), record)| {
        format!(
            "[{},{seconds},{},{record}]",
            Value::from(*tag),
            Value::from(*nanoseconds)
        )
    });
    let mut sender = Command::new(project_path(".servers/venv/bin/python"))
        .arg(project_path("tests/e2e/support/fluent_sender.py"))
        .args([address.ip().to_string(), address.port().to_string()])
        .stdin(Stdio::piped())
        .spawn()
        .expect("run scripts/servers");
    write!(
        sender.stdin.take().unwrap(),
        "[{}]",
        Vec::from_iter(events).join(",")
    )
    .unwrap();
    assert!(
        sender.wait().unwrap().success(),
        "fluent-logger failed; has scripts/servers been run?"
    );
}

fn head(marker: u8, length: usize) -> Vec<u8> {
    [&[marker][..], &u32::try_from(length).unwrap().to_be_bytes()].concat()
}

/// JSON text as MessagePack, with its fields in the order written.
pub fn pack(json: &str) -> Vec<u8> {
    fn packed(value: &serde_yaml::Value) -> Vec<u8> {
        use serde_yaml::Value::{Bool, Mapping, Number, Sequence, String};
        match value {
            Bool(flag) => vec![0xc2 + u8::from(*flag)],
            Number(number) => match number.as_i64() {
                Some(whole) => [&[0xd3][..], &whole.to_be_bytes()].concat(),
                None => [&[0xcb][..], &number.as_f64().unwrap().to_be_bytes()].concat(),
            },
            String(text) => [head(0xdb, text.len()), text.clone().into_bytes()].concat(),
            Sequence(items) => head(0xdd, items.len())
                .into_iter()
                .chain(items.iter().flat_map(packed))
                .collect(),
            Mapping(fields) => {
                let members = fields
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .flat_map(packed);
                head(0xdf, fields.len())
                    .into_iter()
                    .chain(members)
                    .collect()
            }
            _ => vec![0xc0],
        }
    }
    packed(&serde_json::from_str(json).unwrap())
}

/// A PackedForward message of times and JSON records, which asks for the ack `chunk`.
pub fn chunk_message(tag: &str, events: &[(Time, &str)], chunk: &str) -> Vec<u8> {
    let entries = Vec::from_iter(events.iter().flat_map(|((seconds, nanoseconds), record)| {
        let time = match nanoseconds {
            Some(nanoseconds) => [
                &[0xd7, 0][..],
                &seconds.to_be_bytes(),
                &nanoseconds.to_be_bytes(),
            ]
            .concat(),
            None => pack(&seconds.to_string()),
        };
        [vec![0x92], time, pack(record)].concat()
    }));
    let options = pack(&serde_json::json!({"chunk": chunk}).to_string());
    [
        vec![0x93],
        pack(&Value::from(tag).to_string()),
        head(0xc6, entries.len()),
        entries,
        options,
    ]
    .concat()
}

/// Connects and sends `bytes`.
pub fn send_raw(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

/// Waits for the next ack of a [`chunk_message`]. `None` if the connection closes first.
#[track_caller]
pub fn read_ack(stream: &mut impl Read) -> Option<String> {
    let mut start = [0; 10];
    match stream.read_exact(&mut start) {
        Err(error) if error.kind() != std::io::ErrorKind::WouldBlock => return None,
        read => read.unwrap(),
    }
    let (marker, length) = start.split_last_chunk().unwrap();
    assert_eq!(marker, b"\x81\xa3ack\xdb");
    let mut chunk = vec![0; u32::from_be_bytes(*length) as usize];
    stream.read_exact(&mut chunk).unwrap();
    Some(String::from_utf8(chunk).unwrap())
}
