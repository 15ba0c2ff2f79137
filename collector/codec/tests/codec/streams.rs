//! Objects that are read as streams: of any size, and beside damage.

use freshet_codec::{Limits, Splitter};
use freshet_model::{Data, Form, Signal};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::properties::{config, encodings, telemetry};
use crate::{LOGS, as_json, as_protobuf, framed, gzip, one, zstd};

#[derive(Debug, Default)]
struct Streamed {
    /// Each by itself, under its groups.
    records: Vec<Data>,
    largest_segment: usize,
    unreadable: Option<String>,
    padding: Option<String>,
}

fn each_record(data: Data) -> Vec<Data> {
    data.divide(Some)
}

fn stream(mut bytes: &[u8], signal: Signal, segment_bytes: usize) -> Streamed {
    let mut streamed = Streamed::default();
    let splitter = Splitter::with_segment_bytes(&Limits::default(), segment_bytes);
    let flaws = splitter.split(&mut bytes, Some(signal), &mut |segment| {
        streamed.largest_segment = streamed.largest_segment.max(segment.size());
        let found = segment.decode(Form::Encoded);
        for content in found.contents {
            streamed.records.extend(each_record(content.into_data()));
        }
        streamed.unreadable = streamed
            .unreadable
            .take()
            .or(found.unreadable.map(|error| error.to_string()));
        true
    });
    streamed.unreadable = streamed
        .unreadable
        .or(flaws.unreadable.map(|error| error.to_string()));
    streamed.padding = flaws.padding;
    streamed
}

#[test]
fn whole_requests_beside_damage_are_read() {
    let lines = format!("{LOGS}\n").repeat(9).into_bytes();
    let cut = &LOGS.as_bytes()[..95];
    let protobuf = as_protobuf(&one(LOGS));
    let frames = framed(&protobuf).repeat(9);
    let zeros = &[0; 5000][..];
    let packed = gzip(&lines);
    for (case, parts, records, is_unreadable) in [
        ("a cut last line", vec![&lines[..], cut], 9, true),
        (
            "a cut line in the middle",
            vec![&lines, cut, &lines],
            18,
            true,
        ),
        (
            "a cut line and a new one",
            vec![&lines, cut, b"\n", &lines],
            18,
            true,
        ),
        (
            "a line of text",
            vec![&lines, b"killed\n", &lines],
            18,
            true,
        ),
        ("zeros first", vec![zeros, &lines], 9, false),
        ("two zeros first", vec![&zeros[..2], &lines], 9, false),
        ("zeros last", vec![&lines, zeros], 9, false),
        ("zeros between", vec![&lines, zeros, &lines], 18, true),
        ("zeros before gzip", vec![zeros, &packed], 9, false),
        ("zeros after gzip", vec![&packed, zeros], 9, false),
        ("zeros after zstd", vec![&zstd(&lines), zeros], 9, false),
        ("text after gzip", vec![&packed, b"and more"], 9, true),
        (
            "gzip without its end",
            vec![&packed[..packed.len() - 8]],
            9,
            true,
        ),
        ("zeros before frames", vec![zeros, &frames], 9, false),
        ("zeros after frames", vec![&frames, zeros], 9, false),
        ("a cut last frame", vec![&frames, &frames[..20]], 9, true),
        (
            "zeros around protobuf",
            vec![zeros, &protobuf.repeat(9), zeros],
            9,
            false,
        ),
        (
            "cut protobuf",
            vec![&protobuf.repeat(9), &protobuf[..20]],
            9,
            true,
        ),
    ] {
        for segment_bytes in [400, 1 << 20] {
            let found = stream(&parts.concat(), Signal::Logs, segment_bytes);
            assert_eq!(
                found.records,
                vec![one(LOGS); records],
                "{case}, {segment_bytes}"
            );
            assert_eq!(
                found.unreadable.is_some(),
                is_unreadable,
                "{case}: {found:?}"
            );
            assert_eq!(found.padding.is_some(), !is_unreadable, "{case}");
        }
    }
}

#[test]
fn nothing_is_taken_from_a_small_object_whose_checksum_is_wrong() {
    let mut packed = gzip(format!("{LOGS}\n").repeat(99));
    let checksum = packed.len() - 6;
    packed[checksum] ^= 1;
    let found = stream(&packed, Signal::Logs, 400);
    assert!(found.records.is_empty() && found.unreadable.unwrap().contains("damaged gzip"));
}

#[test]
fn records_get_the_resource_that_follows_them() {
    let records = vec![r#"{"timeUnixNano":"1"}"#; 500].join(",");
    let document = format!(
        r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{records}],"scope":{{"name":"s"}}}}],
        "resource":{{"attributes":[{{"key":"late"}}]}},"schemaUrl":"u",
        "instrumentationLibraryLogs":[{{"logs":[{records}]}}]}}]}}"#
    );
    let expected = each_record(one(&document));
    assert_eq!(expected.len(), 500);
    for bytes in [document.clone().into_bytes(), as_protobuf(&one(&document))] {
        let found = stream(&bytes, Signal::Logs, 500);
        assert!(found.records == expected && found.unreadable.is_none());
        assert!(found.largest_segment < 700, "{}", found.largest_segment);
    }
}

fn numbered_records(count: usize) -> String {
    let record = |number| format!(r#"{{"body":{{"stringValue":"record {number}"}}}}"#);
    let records = Vec::from_iter((0..count).map(record)).join(",");
    format!(
        r#"{{"resourceLogs":[{{"resource":{{"attributes":[{{"key":"early"}}]}},"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#
    )
}

#[test]
fn a_large_resource_that_is_cut_short_gives_its_whole_records() {
    let document = numbered_records(500);
    let all = each_record(one(&document));
    for bytes in [document.clone().into_bytes(), as_protobuf(&one(&document))] {
        let found = stream(&bytes[..bytes.len() - 10], Signal::Logs, 500);
        assert!(found.records == all[..499] && found.unreadable.is_some());
    }
}

#[test]
fn zeros_from_one_string_to_another_join_no_records() {
    let document = numbered_records(500);
    let all = each_record(one(&document));
    let [start, end] = ["record 400", "record 403"].map(|text| document.find(text).unwrap());
    let mut bytes = document.into_bytes();
    bytes[start..end].fill(0);
    let whole = freshet_codec::decode_object(&bytes, None, &freshet_codec::Limits::default());
    assert!(whole.unwrap_err().to_string().contains("zero bytes"));
    let found = stream(&bytes, Signal::Logs, 500);
    assert!(found.records == all[..400] && found.unreadable.is_some());
}

#[test]
fn other_json_is_no_telemetry_whatever_it_holds() {
    let wrapped = format!(r#"{{"message":{LOGS}}}"#);
    for segment_bytes in [50, 1 << 20] {
        let found = stream(wrapped.as_bytes(), Signal::Logs, segment_bytes);
        assert!(found.records.is_empty() && found.unreadable.unwrap().contains("not OTLP"));
    }
}

/// They follow the records, and so may be cut off.
fn without_schemas(record: &Data) -> serde_json::Value {
    let mut request: serde_json::Value = serde_json::from_str(&as_json(record)).unwrap();
    for (groups, scopes) in [
        ("resourceLogs", "scopeLogs"),
        ("resourceMetrics", "scopeMetrics"),
        ("resourceSpans", "scopeSpans"),
    ] {
        if let Some(groups) = request.get_mut(groups) {
            groups[0]["schemaUrl"] = "".into();
            groups[0][scopes][0]["schemaUrl"] = "".into();
        }
    }
    request
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn a_stream_holds_what_the_whole_object_does(data in telemetry(), segment_bytes in 1..3000_usize) {
        let mut sorted: serde_json::Value = serde_json::from_str(&as_json(&data)).unwrap();
        sorted.sort_all_objects();
        let indented = serde_json::to_vec_pretty(&sorted).unwrap();
        let once = each_record(data.clone());
        for bytes in encodings(&data).into_iter().chain([indented]) {
            let found = stream(&bytes.repeat(2), data.signal(), segment_bytes);
            prop_assert_eq!((found.unreadable, found.padding), (None, None));
            prop_assert_eq!(found.records, [&once[..], &once].concat());
        }
    }

    #[test]
    fn a_cut_stream_says_so_and_gives_no_wrong_record(
        data in telemetry(),
        segment_bytes in 1..3000_usize,
        end: Index,
    ) {
        let all = Vec::from_iter(each_record(data.clone()).iter().map(without_schemas));
        for bytes in encodings(&data) {
            let end = end.index(bytes.len());
            let found = stream(&bytes[..end], data.signal(), segment_bytes);
            prop_assert!(found.unreadable.is_some() || found.padding.is_some(), "{end} of {}", bytes.len());
            let records = Vec::from_iter(found.records.iter().map(without_schemas));
            prop_assert!(all.starts_with(&records));
        }
    }
}
