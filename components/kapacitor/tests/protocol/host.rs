//! Kapacitor's side, with messages derived from the schema and none of the server's own code.

use std::collections::BTreeMap;

use freshet_kapacitor::{Udf, built_in};
use prost::{Message, Oneof};
use tokio_util::sync::CancellationToken;

pub const SECOND: i64 = 1_000_000_000;
pub type Map<T> = BTreeMap<String, T>;

#[derive(Clone, PartialEq, Message)]
pub struct Point {
    #[prost(int64, tag = "1")]
    pub time: i64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub database: String,
    #[prost(string, tag = "4")]
    pub retention_policy: String,
    #[prost(string, repeated, tag = "6")]
    pub dimensions: Vec<String>,
    #[prost(btree_map = "string, string", tag = "7")]
    pub tags: Map<String>,
    #[prost(btree_map = "string, double", tag = "8")]
    pub doubles: Map<f64>,
    #[prost(btree_map = "string, int64", tag = "9")]
    pub ints: Map<i64>,
    #[prost(btree_map = "string, string", tag = "10")]
    pub strings: Map<String>,
    #[prost(bool, tag = "11")]
    pub by_name: bool,
    #[prost(btree_map = "string, bool", tag = "12")]
    pub bools: Map<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Begin {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub tags: Map<String>,
    #[prost(int64, tag = "4")]
    pub size: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct End {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, tag = "3")]
    pub tmax: i64,
    #[prost(btree_map = "string, string", tag = "4")]
    pub tags: Map<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Verdict {
    #[prost(bool, tag = "1")]
    pub success: bool,
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Message)]
struct Response {
    #[prost(oneof = "Said", tags = "1, 2, 3, 4, 5, 6, 16, 17, 18")]
    said: Option<Said>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Said {
    #[prost(bytes, tag = "1")]
    Info(Vec<u8>),
    #[prost(message, tag = "2")]
    Init(Verdict),
    #[prost(message, tag = "3")]
    Keepalive(i64),
    #[prost(message, tag = "4")]
    Snapshot(Vec<u8>),
    #[prost(message, tag = "5")]
    Restore(Verdict),
    #[prost(message, tag = "6")]
    Error(String),
    #[prost(message, tag = "16")]
    Begin(Begin),
    #[prost(message, boxed, tag = "17")]
    Point(Box<Point>),
    #[prost(message, tag = "18")]
    End(End),
}

fn member(number: u32, body: Vec<u8>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &body, &mut out);
    out
}

pub fn request(number: u32, body: Vec<u8>) -> Vec<u8> {
    let payload = member(number, body);
    let mut frame = Vec::new();
    prost::encode_length_delimiter(payload.len(), &mut frame).unwrap();
    [frame, payload].concat()
}

/// An `init` from properties such as `a='text';b=2;c=2.0;d=10s;e=5ms;flag`.
pub fn init(properties: &str) -> Vec<u8> {
    let option = |property: &str| {
        let (name, text) = property.split_once('=').unwrap_or((property, ""));
        let mut value = Vec::new();
        if let Some(text) = text.strip_prefix('\'') {
            value = member(5, text.trim_end_matches('\'').into());
        } else if let Some(count) = text.strip_suffix("ms") {
            prost::encoding::int64::encode(
                6,
                &(count.parse::<i64>().unwrap() * 1_000_000),
                &mut value,
            );
        } else if let Some(count) = text.strip_suffix('s') {
            prost::encoding::int64::encode(
                6,
                &(count.parse::<i64>().unwrap() * SECOND),
                &mut value,
            );
        } else if let Ok(integer) = text.parse() {
            prost::encoding::int64::encode(3, &integer, &mut value);
        } else if let Ok(double) = text.parse() {
            prost::encoding::double::encode(4, &double, &mut value);
        }
        let values = if value.is_empty() {
            value
        } else {
            member(2, value)
        };
        member(1, [member(1, name.into()), values].concat())
    };
    request(
        2,
        properties.split_terminator(';').flat_map(option).collect(),
    )
}

pub fn map<T>(entries: impl IntoIterator<Item = (&'static str, impl Into<T>)>) -> Map<T> {
    entries
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect()
}

/// `cpu,core=0,host=a v=VALUE`, grouped by host.
pub fn cpu(second: i64, value: f64) -> Point {
    Point {
        time: second * SECOND,
        name: "cpu".into(),
        dimensions: vec!["host".into()],
        tags: map([("host", "a"), ("core", "0")]),
        doubles: map([("v", value)]),
        ..Point::default()
    }
}

pub fn send(points: impl IntoIterator<Item = Point>) -> Vec<u8> {
    points
        .into_iter()
        .flat_map(|point| request(17, point.encode_to_vec()))
        .collect()
}

pub fn series(first_second: i64, values: &[f64]) -> Vec<u8> {
    send(
        (first_second..)
            .zip(values)
            .map(|(second, value)| cpu(second, *value)),
    )
}

pub fn begin() -> Vec<u8> {
    request(
        16,
        Begin {
            name: "cpu".into(),
            tags: map([("host", "a")]),
            size: 0,
        }
        .encode_to_vec(),
    )
}

pub fn end() -> Vec<u8> {
    request(
        18,
        End {
            name: "cpu".into(),
            tmax: 110 * SECOND,
            tags: map([("host", "a")]),
        }
        .encode_to_vec(),
    )
}

pub fn snapshot() -> Vec<u8> {
    request(4, Vec::new())
}

pub fn restore(snapshot: &[u8]) -> Vec<u8> {
    request(5, member(1, snapshot.into()))
}

pub fn named(name: &str) -> Udf {
    built_in()
        .into_iter()
        .find(|udf| udf.name() == name)
        .unwrap()
}

/// All that a UDF writes, given all its input.
pub async fn raw(udf: &Udf, input: impl tokio::io::AsyncRead + Unpin) -> Vec<u8> {
    let mut output = Vec::new();
    let outcome = udf
        .serve(input, &mut output, &CancellationToken::new())
        .await;
    assert_eq!(
        outcome.is_err(),
        matches!(parse(&output).last(), Some(Said::Error(_))),
        "{outcome:?}"
    );
    output
}

/// The answers, without keepalives, which a slow machine may add.
pub async fn run(udf: &Udf, input: &[Vec<u8>]) -> Vec<Said> {
    let mut said = parse(&raw(udf, &input.concat()[..]).await);
    said.retain(|said| !matches!(said, Said::Keepalive(_)));
    said
}

/// Panics where the daemon would.
pub fn parse(mut frames: &[u8]) -> Vec<Said> {
    let mut all = Vec::new();
    let mut in_batch = false;
    while !frames.is_empty() {
        let said = Response::decode_length_delimited(&mut frames)
            .unwrap()
            .said
            .unwrap();
        match &said {
            Said::Begin(begin) => {
                assert!(begin.size >= 0 && !std::mem::replace(&mut in_batch, true))
            }
            Said::End(_) => assert!(std::mem::take(&mut in_batch)),
            _ => {}
        }
        all.push(said);
    }
    all
}

pub fn points(said: &[Said]) -> Vec<Point> {
    said.iter()
        .filter_map(|said| {
            if let Said::Point(point) = said {
                Some((**point).clone())
            } else {
                None
            }
        })
        .collect()
}

/// The second and the value of each point that has this double.
pub fn column(said: &[Said], field: &str) -> Vec<(i64, f64)> {
    points(said)
        .iter()
        .filter_map(|point| Some((point.time / SECOND, *point.doubles.get(field)?)))
        .collect()
}

pub fn saved(said: &[Said]) -> &[u8] {
    said.iter()
        .find_map(|said| {
            if let Said::Snapshot(bytes) = said {
                Some(bytes)
            } else {
                None
            }
        })
        .unwrap()
}
