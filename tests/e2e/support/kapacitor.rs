//! Kapacitor's side of the UDF protocol. The messages are declared here, so that a wrong field
//! number in the server shows.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::{iter, thread};

use prost::{Message, Oneof};

use super::PATIENCE;

pub const SECOND: i64 = 1_000_000_000;

#[derive(Clone, PartialEq, Message)]
pub struct Point {
    #[prost(int64, tag = "1")]
    pub time: i64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "5")]
    pub group: String,
    #[prost(string, repeated, tag = "6")]
    pub dimensions: Vec<String>,
    #[prost(btree_map = "string, string", tag = "7")]
    pub tags: BTreeMap<String, String>,
    #[prost(btree_map = "string, double", tag = "8")]
    pub doubles: BTreeMap<String, f64>,
    #[prost(btree_map = "string, int64", tag = "9")]
    pub ints: BTreeMap<String, i64>,
    #[prost(btree_map = "string, string", tag = "10")]
    pub strings: BTreeMap<String, String>,
}

/// A point of `cpu`, grouped by `host`, with the field `v`.
pub fn point(host: &str, second: i64, v: f64) -> Point {
    Point {
        time: second * SECOND,
        name: "cpu".into(),
        group: format!("host={host}"),
        dimensions: vec!["host".into()],
        tags: [("host".into(), host.into())].into(),
        doubles: [("v".into(), v)].into(),
        ..Point::default()
    }
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Argument {
    #[prost(double, tag = "4")]
    Double(f64),
    #[prost(string, tag = "5")]
    Text(String),
    #[prost(int64, tag = "6")]
    Duration(i64),
}

#[derive(Clone, PartialEq, Message)]
struct TypedArgument {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(oneof = "Argument", tags = "4, 5, 6")]
    value: Option<Argument>,
}

#[derive(Clone, PartialEq, Message)]
struct Property {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    values: Vec<TypedArgument>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Init {
    #[prost(message, repeated, tag = "1")]
    properties: Vec<Property>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Info {
    #[prost(int32, tag = "1")]
    pub wants: i32,
    #[prost(int32, tag = "2")]
    pub provides: i32,
    #[prost(btree_map = "string, message", tag = "3")]
    pub options: BTreeMap<String, ()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Outcome {
    #[prost(bool, tag = "1")]
    success: bool,
    #[prost(string, tag = "2")]
    error: String,
}

/// Messages with one field 1 have the shape of protobuf's wrappers, which `prost` reads as plain
/// values.
#[derive(Clone, PartialEq, Oneof)]
pub enum Request {
    #[prost(message, tag = "1")]
    Info(()),
    #[prost(message, tag = "2")]
    Init(Init),
    #[prost(message, tag = "3")]
    Keepalive(i64),
    #[prost(message, tag = "4")]
    Snapshot(()),
    #[prost(message, tag = "5")]
    Restore(Vec<u8>),
    #[prost(message, tag = "17")]
    Point(Point),
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Response {
    #[prost(message, tag = "1")]
    Info(Info),
    #[prost(message, tag = "2")]
    Init(Outcome),
    #[prost(message, tag = "3")]
    Keepalive(i64),
    #[prost(message, tag = "4")]
    Snapshot(Vec<u8>),
    #[prost(message, tag = "5")]
    Restore(Outcome),
    #[prost(message, tag = "6")]
    Error(String),
    #[prost(message, tag = "17")]
    Point(Point),
}

#[derive(Clone, PartialEq, Message)]
struct ResponseFrame {
    #[prost(oneof = "Response", tags = "1, 2, 3, 4, 5, 6, 17")]
    message: Option<Response>,
}

pub fn frames(requests: impl IntoIterator<Item = Request>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for request in requests {
        prost::encode_length_delimiter(request.encoded_len(), &mut bytes).unwrap();
        request.encode(&mut bytes);
    }
    bytes
}

/// The next response, or `None` when the input ends between frames.
fn read_frame(input: &mut impl BufRead) -> Option<Response> {
    let mut prefix = Vec::new();
    while prefix.last().is_none_or(|byte| byte & 0x80 != 0) {
        let Some(Ok(byte)) = input.by_ref().bytes().next() else {
            assert!(prefix.is_empty(), "the output ends inside a length");
            return None;
        };
        prefix.push(byte);
    }
    let mut payload = vec![0; prost::decode_length_delimiter(&prefix[..]).unwrap()];
    input.read_exact(&mut payload).unwrap();
    Some(
        ResponseFrame::decode(&payload[..])
            .unwrap()
            .message
            .expect("a response that Kapacitor knows"),
    )
}

/// Shuts only the sending half when dropped, as Kapacitor does.
struct HalfClosing(UnixStream);

impl Write for HalfClosing {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

impl Drop for HalfClosing {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }
}

/// One UDF node of a task. Like Kapacitor, it stops reading when 1,000 responses wait.
pub struct Node {
    input: Option<Box<dyn Write + Send>>,
    responses: Receiver<Option<Response>>,
}

impl Node {
    fn over(input: impl Write + Send + 'static, output: impl Read + Send + 'static) -> Self {
        let (sender, responses) = mpsc::sync_channel(1000);
        let mut output = BufReader::new(output);
        thread::spawn(move || {
            iter::from_fn(|| read_frame(&mut output))
                .map(Some)
                .chain([None])
                .all(|next| sender.send(next).is_ok())
        });
        Self {
            input: Some(Box::new(input)),
            responses,
        }
    }

    pub fn connect(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        Self::over(HalfClosing(stream.try_clone().unwrap()), stream)
    }

    /// Starts `freshet udf NAME` on pipes. It ends with its input.
    pub fn spawn(udf: &str) -> (Self, Child) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_freshet"));
        command
            .args(["udf", udf])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        (
            Self::over(child.stdin.take().unwrap(), child.stdout.take().unwrap()),
            child,
        )
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.input.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, points: impl IntoIterator<Item = Point>) {
        self.write(&frames(points.into_iter().map(Request::Point)));
    }

    /// The next response, or `None` once the UDF has closed its side.
    #[track_caller]
    pub fn next(&self) -> Option<Response> {
        match self.responses.recv_timeout(PATIENCE) {
            Ok(response) => response,
            Err(RecvTimeoutError::Timeout) => panic!("the UDF is silent"),
            Err(RecvTimeoutError::Disconnected) => panic!("the UDF sent a broken frame"),
        }
    }

    /// The first response to `request`, apart from keepalives, which may come unasked.
    #[track_caller]
    pub fn ask(&mut self, request: Request) -> Response {
        self.write(&frames([request]));
        iter::from_fn(|| self.next())
            .find(|response| !matches!(response, Response::Keepalive(_)))
            .unwrap()
    }

    #[track_caller]
    pub fn init(&mut self, properties: &[(&str, Argument)]) {
        let property = |(name, value): &(&str, Argument)| {
            let kind = match value {
                Argument::Double(_) => 2,
                Argument::Text(_) => 3,
                Argument::Duration(_) => 4,
            };
            Property {
                name: (*name).into(),
                values: vec![TypedArgument {
                    kind,
                    value: Some(value.clone()),
                }],
            }
        };
        let answer = self.ask(Request::Init(Init {
            properties: properties.iter().map(property).collect(),
        }));
        assert!(
            matches!(answer, Response::Init(Outcome { success: true, .. })),
            "{answer:?}"
        );
    }

    #[track_caller]
    pub fn restore(&mut self, snapshot: Vec<u8>) {
        let answer = self.ask(Request::Restore(snapshot));
        assert!(
            matches!(answer, Response::Restore(Outcome { success: true, .. })),
            "{answer:?}"
        );
    }

    #[track_caller]
    pub fn snapshot(&mut self) -> Vec<u8> {
        match self.ask(Request::Snapshot(())) {
            Response::Snapshot(bytes) => bytes,
            other => panic!("expected a snapshot: {other:?}"),
        }
    }

    /// Everything until the UDF closes its side, with ours left open.
    pub fn rest(&self) -> Vec<Response> {
        iter::from_fn(|| self.next()).collect()
    }

    /// Writes `bytes` and closes our side, while reading until the UDF closes its own.
    pub fn finish_with(mut self, bytes: Vec<u8>) -> Vec<Response> {
        let mut input = self.input.take().unwrap();
        let writer = thread::spawn(move || input.write_all(&bytes));
        let responses = self.rest();
        writer.join().unwrap().unwrap();
        responses
    }

    /// The same for points, where only points and keepalives may come back.
    pub fn finish(self, points: impl IntoIterator<Item = Point>) -> Vec<Point> {
        only_points(self.finish_with(frames(points.into_iter().map(Request::Point))))
    }
}

pub fn only_points(responses: Vec<Response>) -> Vec<Point> {
    let point = |response| match response {
        Response::Point(point) => Some(point),
        Response::Keepalive(_) => None,
        other => panic!("expected a point: {other:?}"),
    };
    responses.into_iter().filter_map(point).collect()
}
