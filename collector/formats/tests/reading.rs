//! Framing, damage and limits, whatever the format.

#![allow(clippy::unwrap_used)]

use std::io::{self, Read, Write};
use std::sync::Arc;

use freshet_codec::{Compression, Limits, check_protobuf, encode_json};
use freshet_formats::{Expectation, Format, Naming, ObjectReader, Options};
use freshet_model::{Content, Form};
use proptest::prelude::*;
use serde_json::{Value, json};

fn reader(name: &str) -> ObjectReader {
    let options = Options {
        format: Format::Auto,
        ..Options::default()
    };
    let naming = Naming {
        address: name.to_owned(),
        expectation: Expectation::Logs,
        ..Naming::default()
    };
    ObjectReader::new(Arc::new(options), naming, Limits::default())
}

/// Gives at most so many bytes at a time.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = out.len().min(self.1);
        self.0.read(&mut out[..length])
    }
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    records: Vec<Value>,
    unparsed: usize,
    flaw: Option<String>,
}

impl Outcome {
    fn bodies(&self) -> Vec<&str> {
        let bodies = self
            .records
            .iter()
            .map(|record| record["body"]["stringValue"].as_str());
        bodies.map(Option::unwrap_or_default).collect()
    }
}

fn records_of(content: Content) -> Vec<Value> {
    if let Content::Encoded(encoded) = &content {
        let is_plain =
            |request| check_protobuf(request, encoded.signal(), &Limits::default()).is_some();
        assert!(encoded.untimed() == encoded.records() || encoded.requests().iter().all(is_plain));
    }
    let mut text = Vec::new();
    encode_json(&content.into_data(), &mut text);
    let request: Value = serde_json::from_slice(&text).unwrap();
    let groups = request["resourceLogs"].as_array().into_iter().flatten();
    groups
        .flat_map(|group| {
            group["scopeLogs"][0]["logRecords"]
                .as_array()
                .unwrap()
                .clone()
        })
        .collect()
}

fn read_in_steps(name: &str, bytes: &[u8], step: usize) -> Outcome {
    let mut outcome = Outcome::default();
    let flaws = reader(name).split(&mut Trickle(bytes, step), &mut |part| {
        let found = part.decode(Form::Encoded);
        outcome
            .records
            .extend(found.contents.into_iter().flat_map(records_of));
        outcome.unparsed += found.unparsed;
        outcome.flaw = outcome
            .flaw
            .take()
            .or(found.unreadable.map(|error| error.to_string()));
        true
    });
    outcome.flaw = outcome
        .flaw
        .or(flaws.unreadable.map(|error| error.to_string()));
    outcome
}

fn read(bytes: impl AsRef<[u8]>) -> Outcome {
    read_in_steps("a.log", bytes.as_ref(), usize::MAX)
}

fn event(message: &str) -> Value {
    json!({"time": "2024-03-01T13:00:00Z", "message": message})
}

#[test]
fn json_is_read_however_it_is_framed_and_saved() {
    let [a, b] = ["a", "b"].map(event);
    let list = json!([a, b]);
    for text in [
        format!("{a}\n{b}"),
        format!("\u{FEFF}{a}\r\n\r\n{b}\r\n"),
        format!("{a}{b}"),
        format!("{a:#}\n{b:#}\n"),
        format!("{list}"),
        format!("{list:#}"),
        format!("{:#}", json!({"Records": list})),
        format!("{}\n{}\n", json!({"records": [a]}), json!({"records": [b]})),
    ] {
        let outcome = read(&text);
        assert_eq!(
            (outcome.bodies(), outcome.unparsed, &outcome.flaw),
            (vec!["a", "b"], 0, &None),
            "{text}"
        );
    }
}

#[test]
fn every_compression_is_taken_off() {
    let text = format!("{}\n", event("a")).into_bytes();
    let gzip = |bytes: &[u8]| Compression::Gzip.compress(bytes, 1).unwrap();
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    zlib.write_all(&text).unwrap();
    let mut framed = snap::write::FrameEncoder::new(Vec::new());
    framed.write_all(&text).unwrap();
    for (name, bytes) in [
        ("twice", gzip(&gzip(&text))),
        ("zstd", Compression::Zstd.compress(&text, 1).unwrap()),
        ("zlib", zlib.finish().unwrap()),
        ("framed", framed.into_inner().unwrap()),
        (
            "a.log.snappy",
            snap::raw::Encoder::new().compress_vec(&text).unwrap(),
        ),
    ] {
        assert_eq!(read_in_steps(name, &bytes, 7).bodies(), ["a"], "{name}");
        let whole = reader(name).decode_whole(&bytes, Form::Encoded).unwrap();
        assert_eq!(whole.contents[0].records(), 1, "{name}");
    }
}

#[test]
fn a_line_that_cannot_be_parsed_is_kept_at_the_time_of_the_one_before() {
    let deep = "[".repeat(100) + &"]".repeat(100);
    let outcome = read(format!(
        "{}\n{{\"message\":\"cut\npanic: oh no\n{deep}\n{}\n",
        event("a"),
        event("b")
    ));
    assert_eq!(
        outcome.bodies(),
        ["a", "{\"message\":\"cut", "panic: oh no", &deep, "b"]
    );
    assert_eq!((outcome.unparsed, outcome.flaw), (3, None));
    assert_eq!(
        outcome.records[2]["observedTimeUnixNano"],
        "1709298000000000000"
    );
}

#[test]
fn numbers_keep_their_digits() {
    for (number, value) in [
        ("9007199254740993", json!({"intValue": "9007199254740993"})),
        (
            "18446744073709551616",
            json!({"stringValue": "18446744073709551616"}),
        ),
        (
            "0.30000000000000004",
            json!({"doubleValue": 0.300_000_000_000_000_04}),
        ),
        (
            "0.1234567890123456789",
            json!({"stringValue": "0.1234567890123456789"}),
        ),
        ("1e400", json!({"stringValue": "1e400"})),
        ("-2.5E-3", json!({"doubleValue": -0.0025})),
        ("NaN", json!({"doubleValue": "NaN"})),
        ("-Infinity", json!({"doubleValue": "-Infinity"})),
    ] {
        let outcome = read(format!("{{\"time\":1709298000,\"n\":{number}}}"));
        assert_eq!(
            outcome.records[0]["attributes"],
            json!([{"key": "n", "value": value}])
        );
    }
}

#[test]
fn what_is_cut_short_gives_its_whole_records_and_a_flaw() {
    let array = json!([event("a"), event("b")]).to_string();
    let outcome = read(&array[..array.len() - 5]);
    assert_eq!(outcome.bodies(), ["a"]);
    assert!(outcome.flaw.unwrap().contains("truncated"));

    let lines =
        String::from_iter((0..5000).map(|number| format!("{}\n", event(&number.to_string()))));
    let packed = Compression::Gzip.compress(lines.as_bytes(), 1).unwrap();
    let outcome = read(&packed[..packed.len() / 2]);
    assert!((1000..4000).contains(&outcome.records.len()) && outcome.unparsed == 0);
    assert!(outcome.flaw.unwrap().contains("truncated"));
}

#[test]
fn a_line_over_the_limit_costs_only_itself() {
    let outcome = read(format!(
        "{}\n{}\n{}\n",
        event("a"),
        "x".repeat(65 << 20),
        event("b")
    ));
    assert_eq!(outcome.bodies(), ["a", "b"]);
    assert_eq!(outcome.flaw.unwrap(), "a line is over the limit of 64 MiB");
}

#[test]
fn a_stack_trace_stays_with_its_line_across_blocks() {
    let record = format!(
        "2024-03-01 13:00:00,123 ERROR failed{}",
        "\n\tat Shop.pay(Shop.java:7)".repeat(400)
    );
    let outcome = read_in_steps(
        "a.log",
        format!("{record}\n").repeat(500).as_bytes(),
        100_003,
    );
    assert_eq!(outcome.bodies(), [record.as_str(); 500]);
    assert_eq!(outcome.records[0]["severityNumber"], 17);
}

#[test]
fn a_time_inside_a_stack_trace_begins_no_record() {
    let record =
        "2024-03-01 13:00:08 ERROR failed\nCaused by: expired at 2023-01-01T00:00:00Z\n  at pay";
    assert_eq!(read(format!("{record}\n{record}\n")).bodies(), [record; 2]);
}

#[test]
fn levels_are_told_from_pinos_numbers_and_from_the_letters_of_kubernetes() {
    for line in [
        r#"{"level":50,"time":1709298000123,"pid":7,"msg":"no"}"#,
        "E0301 13:00:01.123456 1 a.go:1] no",
    ] {
        assert_eq!(read(line).records[0]["severityNumber"], 17, "{line}");
    }
}

#[test]
fn colours_hide_neither_time_nor_level() {
    let line = "\x1B[2m2024-03-01T13:00:00Z\x1B[0m \x1B[1;31mERROR\x1B[0m failed";
    let outcome = read(format!("{line}\n{line}\n"));
    assert_eq!(outcome.bodies(), [line; 2]);
    assert_eq!(outcome.records[1]["timeUnixNano"], "1709298000000000000");
    assert_eq!(outcome.records[1]["severityNumber"], 17);
}

#[test]
fn bytes_that_are_no_utf_8_can_still_be_told() {
    let text = read(b"2024-03-01T13:00:00Z f\xFCr");
    assert_eq!(text.bodies(), [r"2024-03-01T13:00:00Z f\xFCr"]);
    let json = read(b"{\"time\":1709298000,\"message\":\"f\xFCr\\n\"}");
    assert_eq!(json.bodies(), ["f\\xFCr\n"]);
}

#[test]
fn a_load_balancers_check_is_no_record_under_any_name() {
    let outcome = read("Enable AccessLog for ELB: app/shop/1 at 2024-03-01T13:00:00.781Z");
    assert_eq!(outcome, Outcome::default());
}

#[test]
fn what_is_no_text_is_refused_by_name() {
    for (bytes, cause) in [
        (&b"PAR1\x15\x04"[..], "Parquet"),
        (b"\xFF\xFE{\0\"\0", "UTF-16"),
        (b"\x89PNG\r\n\x1A\n\0", "not OTLP"),
    ] {
        let outcome = read(bytes);
        assert!(
            outcome.records.is_empty() && outcome.flaw.unwrap().contains(cause),
            "{cause}"
        );
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[\\\\\"{}\\[\\]\n é😀a]{0,6}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[x\"{]{1,2}", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn from_otlp(value: &Value) -> Value {
    let (kind, inner) = value.as_object().unwrap().iter().next().unwrap();
    let values = inner["values"].as_array().into_iter().flatten();
    match kind.as_str() {
        "intValue" => inner.as_str().unwrap().parse::<i64>().unwrap().into(),
        "arrayValue" => values.map(from_otlp).collect(),
        "kvlistValue" => values
            .map(|pair| (pair["key"].as_str().unwrap(), from_otlp(&pair["value"])))
            .collect(),
        _ => inner.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_field_comes_back_as_it_was(values in prop::collection::vec(any_json(), 1..4), framing in 0..4, step in 1..40usize) {
        let records = Vec::from_iter(values.iter().map(|value| json!({"time": 1_709_298_000, "field": value})));
        let text = match framing {
            0 => records.iter().map(|record| format!("{record}\n")).collect(),
            1 => records.iter().map(|record| format!("{record:#}")).collect(),
            2 => json!(records).to_string(),
            _ => format!("{:#}", json!({"Records": records})),
        };
        let outcome = read_in_steps("a.log", text.as_bytes(), step);
        let found = outcome.records.iter().map(|record| from_otlp(&record["attributes"][0]["value"]));
        prop_assert_eq!(Vec::from_iter(found), values);
    }

    #[test]
    fn no_line_is_dropped_and_chunks_change_nothing(lines in prop::collection::vec("[{}\\[\\]\":, a1\\\\]{0,12}x", 0..8), step in 1..40usize) {
        let text = format!("{}\n{}\n", event("first"), lines.join("\n"));
        let outcome = read(&text);
        prop_assert_eq!(outcome.records.len(), 1 + lines.len());
        prop_assert_eq!(read_in_steps("a.log", text.as_bytes(), step), outcome);
    }
}
