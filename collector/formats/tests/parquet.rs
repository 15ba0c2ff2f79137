//! OTLP through Parquet and back.

#![allow(clippy::unwrap_used)]

#[path = "../../codec/tests/codec/arbitrary.rs"]
mod arbitrary;

use std::sync::Arc;

use freshet_codec::{Limits, decode_json, encode_json, encoded};
use freshet_formats::parquet::{self, Footer, Tail};
use freshet_formats::{Format, Naming, ObjectReader, Options};
use freshet_model::{Data, Form, Signal};
use serde_json::json;

fn reader() -> ObjectReader {
    let options = Options {
        format: Format::Auto,
        ..Options::default()
    };
    ObjectReader::new(Arc::new(options), Naming::default(), Limits::default())
}

/// Each record with all that it shares, in an order of their own.
fn records(data: Data) -> Vec<String> {
    let mut records = Vec::from_iter(data.divide(Some).iter().map(|record| {
        let mut json = Vec::new();
        encode_json(record, &mut json);
        String::from_utf8(json).unwrap()
    }));
    records.sort();
    records
}

#[track_caller]
fn assert_round_trip(data: Data) {
    let mut read = Data::empty(data.signal());
    for file in parquet::write(&encoded(&data.clone().into())).unwrap() {
        let found = reader().decode_whole(&file.bytes, Form::Encoded).unwrap();
        assert!(found.damage.is_none());
        found
            .contents
            .into_iter()
            .for_each(|content| read.append(content.into_data()));
    }
    for (read, written) in records(read.clone()).iter().zip(records(data.clone())) {
        assert_eq!(*read, written);
    }
    assert_eq!(read.records(), data.records());
}

/// Without these, most records would be stored whole, and the other columns would not be tested.
fn without_rarities(mut data: Data) -> Data {
    macro_rules! plain {
        ($groups:ident, $scopes:ident) => {
            for group in $groups.iter_mut() {
                let resource = group.resource.as_mut().unwrap();
                resource.entity_refs.clear();
                resource.dropped_attributes_count = 0;
                for scope in &mut group.$scopes {
                    scope.scope.as_mut().unwrap().dropped_attributes_count = 0;
                }
            }
        };
    }
    match &mut data {
        Data::Logs(groups) => plain!(groups, scope_logs),
        Data::Traces(groups) => plain!(groups, scope_spans),
        Data::Metrics(groups) => {
            plain!(groups, scope_metrics);
            let scopes = groups.iter_mut().flat_map(|group| &mut group.scope_metrics);
            scopes
                .flat_map(|scope| &mut scope.metrics)
                .for_each(|metric| metric.metadata.clear());
        }
        _ => unreachable!(),
    }
    data
}

/// Indexes into a table of strings, which only profiles have, count as nothing.
fn random(signal: Signal, seed: u64) -> Data {
    let mut json = Vec::new();
    encode_json(&arbitrary::data(signal, seed), &mut json);
    let indexes =
        regex::bytes::Regex::new(r#",?"(keyStrindex|stringValueStrindex)":-?\d+"#).unwrap();
    decode_json(&indexes.replace_all(&json, b""), &Limits::default())
        .unwrap()
        .remove(0)
}

#[test]
fn every_field_comes_back() {
    for (signal, seed) in Signal::OTLP
        .into_iter()
        .flat_map(|signal| (0..60).map(move |seed| (signal, seed)))
    {
        assert_round_trip(without_rarities(random(signal, seed)));
        if seed < 10 {
            assert_round_trip(random(signal, seed));
        }
    }
}

fn logs(records: serde_json::Value) -> Data {
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]});
    decode_json(request.to_string().as_bytes(), &Limits::default())
        .unwrap()
        .remove(0)
}

#[test]
fn values_that_json_would_confuse_keep_their_types() {
    let values = [
        json!({"doubleValue": 1.0}),
        json!({"doubleValue": -0.0}),
        json!({"doubleValue": 1e300}),
        json!({"doubleValue": "NaN"}),
        json!({"intValue": "-9223372036854775808"}),
        json!({"stringValue": ""}),
        json!({"stringValue": "{\"a\":1}"}),
        json!({"bytesValue": "AP8="}),
        json!({"kvlistValue": {}}),
        json!({}),
    ];
    let record = |value| json!({"body": value, "attributes": [{"key": "k", "value": value}, {"key": "k", "value": {"intValue": "2"}}]});
    assert_round_trip(logs(values.iter().map(record).collect()));
}

fn one_trace() -> Vec<u8> {
    let record = |time: u64| json!({"timeUnixNano": time.to_string(), "traceId": "ab".repeat(16), "body": {"stringValue": "a"}});
    let data = logs(json!([record(7_999), record(3_001)]));
    parquet::write(&encoded(&data.into()))
        .unwrap()
        .remove(0)
        .bytes
}

#[test]
fn the_end_of_a_file_tells_its_times_and_its_traces() {
    let file = one_trace();
    let read = |length: usize| {
        Footer::read(
            &file[file.len() - length..].to_vec().into(),
            file.len() as u64,
        )
        .unwrap()
    };
    let Tail::TooShort(needed) = read(8) else {
        panic!()
    };
    let Tail::Footer(footer) = read(needed as usize) else {
        panic!()
    };
    assert_eq!(footer.times(), Some(3000..=7999));
    let start = footer.trace_filters_start().unwrap();
    let may_have = footer.trace_filter(&file[start as usize..], start).unwrap();
    assert!(may_have(&[0xab; 16]) && !may_have(&[0xac; 16]));
}

#[test]
fn a_flipped_bit_never_gives_other_records_and_a_cut_file_is_refused() {
    let file = one_trace();
    let read = |bytes: &[u8]| {
        let found = reader().decode_whole(bytes, Form::Decoded).ok()?;
        Some(Vec::from_iter(
            found
                .contents
                .into_iter()
                .map(|content| content.into_data()),
        ))
    };
    let sound = read(&file).unwrap();
    for at in 4..file.len() {
        let mut damaged = file.clone();
        damaged[at] ^= 1 << (at % 8);
        assert!(read(&damaged).is_none_or(|found| found == sound), "{at}");
        assert!(at < 8 || reader().decode_whole(&file[..at], Form::Encoded).is_err());
    }
}

#[test]
fn a_later_layout_is_refused() {
    let mut file = one_trace();
    let key = b"freshet.layout\x18\x01";
    let version = memchr::memmem::find(&file, key).unwrap() + key.len();
    file[version] = b'2';
    let error = reader().decode_whole(&file, Form::Encoded).unwrap_err();
    assert!(error.to_string().contains("layout 2 of a later release"));
}
