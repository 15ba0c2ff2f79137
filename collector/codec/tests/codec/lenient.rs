//! A malformed field costs only itself.

use freshet_codec::{
    Damage, Limits, decode_json, decode_json_lenient, decode_object_lenient,
    decode_protobuf_lenient,
};
use freshet_model::{Content, Data, Form, Signal};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use prost::encoding::{WireType, decode_key, decode_varint};
use serde_json::{Value, json};

use crate::json::metric_with;
use crate::properties::{config, encodings, telemetry};
use crate::protobuf::request;
use crate::{LOGS, TRACES, as_json, as_protobuf, field, framed, gzip, log_with};

fn salvage(bytes: impl AsRef<[u8]>, named: Option<Signal>) -> (Data, Option<Damage>) {
    let salvaged =
        decode_object_lenient(bytes.as_ref(), named, &Limits::default(), Form::Decoded).unwrap();
    let [data] = salvaged.data.try_into().unwrap();
    (data.into_data(), salvaged.damage)
}

fn refusal(bytes: impl AsRef<[u8]>, named: Option<Signal>) -> String {
    decode_object_lenient(bytes.as_ref(), named, &Limits::default(), Form::Decoded)
        .unwrap_err()
        .to_string()
}

/// The attribute list that holds a malformed field's text.
fn kept(field: &str, text: &str) -> String {
    format!(
        r#""attributes":[{{"key":"freshet.malformed.{field}","value":{{"stringValue":"{text}"}}}}]"#
    )
}

fn varint(number: u32, value: u64) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::uint64::encode(number, &value, &mut out);
    out
}

#[test]
fn a_malformed_field_of_a_record_is_kept_in_an_attribute() {
    for (name, given, text) in [
        ("traceId", r#""abcdef0123456789""#, "abcdef0123456789"),
        ("spanId", r#""not hex""#, "not hex"),
        ("spanId", "12", "12"),
        (
            "timeUnixNano",
            r#""2024-03-01T13:00:00Z""#,
            "2024-03-01T13:00:00Z",
        ),
        ("timeUnixNano", "1709298000.5", "1709298000.5"),
        ("droppedAttributesCount", "-1", "-1"),
        ("flags", "4294967296", "4294967296"),
        ("flags", "[ true ]", "[ true ]"),
        ("severityNumber", r#""LOUD""#, "LOUD"),
    ] {
        let (data, damage) = salvage(
            log_with(&format!(r#""{name}": {given},"eventName":"e""#)),
            None,
        );
        assert_eq!(
            as_json(&data),
            log_with(&format!(
                r#""body":{{}},{},"eventName":"e""#,
                kept(name, text)
            ))
        );
        assert_eq!(damage.unwrap().fields, 1);
    }
}

#[test]
fn a_malformed_value_is_kept_as_a_string() {
    for (given, text) in [
        (
            r#"{"intValue":18446744073709552000}"#,
            "18446744073709552000",
        ),
        (r#"{"intValue":"1.5"}"#, "1.5"),
        (r#"{"doubleValue":1e999}"#, "1e999"),
        (r#"{"boolValue":"yes"}"#, "yes"),
        (r#"{"bytesValue":"?"}"#, "?"),
        (r#"{"stringValue":404}"#, "404"),
        (r#""bare""#, "bare"),
    ] {
        let (data, damage) = salvage(log_with(&format!(r#""body":{given}"#)), None);
        assert_eq!(
            as_json(&data),
            log_with(&format!(r#""body":{{"stringValue":"{text}"}}"#))
        );
        assert_eq!(damage.unwrap().fields, 1, "{given}");
    }
}

#[test]
fn attributes_written_as_an_object_keep_their_keys() {
    let (data, damage) = salvage(log_with(r#""attributes":{"user_id":"u"}"#), None);
    let wanted = r#""body":{},"attributes":[{"key":"user_id","value":{"stringValue":"u"}}]"#;
    assert_eq!(as_json(&data), log_with(wanted));
    assert_eq!(damage.unwrap().fields, 1);
}

#[test]
fn a_number_that_can_be_read_exactly_is_not_damage() {
    for (given, canonical) in [
        (r#""intValue":1.0"#, r#""intValue":"1""#),
        (
            r#""intValue":-1.709298000000000001e18"#,
            r#""intValue":"-1709298000000000001""#,
        ),
        (r#""intValue":"1200E-2""#, r#""intValue":"12""#),
        (r#""doubleValue":-Infinity"#, r#""doubleValue":"-Infinity""#),
        (r#""doubleValue":NaN"#, r#""doubleValue":"NaN""#),
    ] {
        let body = |value| log_with(&format!(r#""body":{{{value}}}"#));
        let (data, damage) = salvage(body(given), None);
        assert_eq!(as_json(&data), body(canonical));
        assert!(damage.is_none(), "{damage:?}");
    }
}

#[test]
fn a_point_without_its_measurement_is_flagged_and_a_start_time_costs_nothing_else() {
    let histogram =
        |point: &str| metric_with(&format!(r#""histogram":{{"dataPoints":[{{{point}}}]}}"#));
    let (data, _) = salvage(histogram(r#""count":"3","bucketCounts":[1,-2,4]"#), None);
    let wanted = format!(
        r#"{},"count":"3","flags":1"#,
        kept("bucketCounts", "[1,-2,4]")
    );
    assert_eq!(as_json(&data), histogram(&wanted));

    let (data, damage) = salvage(histogram(r#""startTimeUnixNano":"-1","count":"3""#), None);
    assert_eq!(as_json(&data), histogram(r#""count":"3""#));
    assert_eq!(damage.unwrap().fields, 1);
}

#[test]
fn invalid_unicode_is_replaced_and_counted() {
    let json = log_with(
        "\"severityText\":\"#\",\"body\":{\"stringValue\":\"\u{fffd}\"},\"eventName\":\"\\ud83d\"",
    );
    let bytes: Vec<_> = json
        .bytes()
        .map(|byte| if byte == b'#' { 0xFF } else { byte })
        .collect();
    let (data, damage) = salvage(&bytes, None);
    assert_eq!([data], *decode_json(&bytes, &Limits::default()).unwrap());
    let damage = damage.unwrap();
    assert_eq!([damage.fields, damage.repaired_strings], [2, 2]);
    assert!(
        damage
            .first
            .to_string()
            .ends_with("logRecords[0].severityText"),
        "{damage}"
    );

    let (_, damage) = salvage(request(field(5, field(1, b"a\xFF"))), Some(Signal::Logs));
    assert_eq!(damage.unwrap().repaired_strings, 1);
}

#[test]
fn what_is_no_record_is_counted_as_lost() {
    let (data, damage) = salvage(
        LOGS.replace(r#""logRecords":["#, r#""logRecords":[7,"#),
        None,
    );
    assert_eq!(as_json(&data), LOGS);
    assert_eq!(damage.unwrap().lost_records, 1);

    let retired = r#""intSum":{"dataPoints":[{}]}"#;
    let (data, damage) = salvage(
        metric_with(&format!(r#"{retired}}},{{"gauge":{{"dataPoints":[{{}}]}}"#)),
        None,
    );
    assert_eq!([data.records(), damage.unwrap().lost_records], [1, 1]);
    assert!(refusal(metric_with(retired), None).contains("removed before OTLP 1.0"));
}

#[test]
fn the_report_places_the_first_field_and_quotes_little() {
    let damaged = log_with(&format!(
        r#"}},{{"traceId":"{}","flags":-1"#,
        "z".repeat(5000)
    ));
    let lines = format!("{LOGS}\n{damaged}");
    let (data, damage) = salvage(
        [framed(LOGS), framed(gzip(&lines)), framed(&damaged)].concat(),
        None,
    );
    assert_eq!(data.records(), 6);
    let wanted = format!(
        "4 fields are malformed; the first: length-prefixed request 2, from byte {}: inside the gzip data: \
         expected an id of 32 hex digits but found \"{}\"… at byte {} (line 2, JSON document 2), \
         in resourceLogs[0].scopeLogs[0].logRecords[1].traceId",
        LOGS.len() + 4,
        "z".repeat(48),
        lines.find("\"z").unwrap(),
    );
    assert_eq!(damage.unwrap().to_string(), wanted);
}

#[test]
fn a_malformed_protobuf_field_is_kept_in_an_attribute() {
    for (given, name, text) in [
        (field(9, [1; 8]), "traceId", "0101010101010101"),
        (field(10, "eee19b7ec3c1b174"), "spanId", "eee19b7ec3c1b174"),
        (varint(1, 1_709_298_000), "timeUnixNano", "1709298000"),
        (varint(7, 1 << 32), "droppedAttributesCount", "4294967296"),
    ] {
        let (data, damage) = salvage(
            request([field(5, field(1, "b")), given].concat()),
            Some(Signal::Logs),
        );
        assert_eq!(
            as_json(&data),
            log_with(&format!(
                r#""body":{{"stringValue":"b"}},{}"#,
                kept(name, text)
            ))
        );
        assert!(
            damage
                .unwrap()
                .first
                .to_string()
                .ends_with(&format!("logRecords[0].{name}"))
        );
    }
}

#[test]
fn broken_syntax_and_other_formats_are_still_errors() {
    let error = refusal(log_with(r#""flags":-1,"body":{"stringValue":"\x"}"#), None);
    assert!(
        error.contains("an escape") && error.ends_with("logRecords[0].body.stringValue"),
        "{error}"
    );
    assert!(refusal(r#"{"message":"hi"}"#, None).contains("not OTLP"));
    assert!(refusal(request([0x2A, 9]), Some(Signal::Logs)).contains("truncated"));
    assert!(refusal(field(1, field(7, "something else")), Some(Signal::Logs)).contains("not OTLP"));

    let Data::Traces(mut groups) = salvage(TRACES, None).0 else {
        unreachable!()
    };
    groups[0].scope_spans[0].spans[0].trace_id.pop();
    let error = refusal(as_protobuf(&Data::Traces(groups)), Some(Signal::Logs));
    assert!(error.contains("holds traces, not logs"), "{error}");
}

#[test]
fn kept_texts_count_towards_the_limit_on_memory() {
    let mut limits = Limits::default();
    limits.max_list_bytes = 1 << 20;
    let bytes = request([field(5, field(1, "b")), varint(1, 0).repeat(50_000)].concat());
    let error = decode_protobuf_lenient(&bytes, Signal::Logs, &limits).unwrap_err();
    assert!(error.to_string().contains("MiB of memory"), "{error}");
}

/// The JSON pointer of every value within `value`, outermost first.
fn pointers(value: &Value, pointer: &str, all: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(key, child)| (key.clone(), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    for (step, child) in children {
        let pointer = format!("{pointer}/{step}");
        all.push(pointer.clone());
        pointers(child, &pointer, all);
    }
}

fn is_record(pointer: &str) -> bool {
    matches!(
        pointer.rsplit('/').nth(1),
        Some("logRecords" | "spans" | "dataPoints")
    )
}

fn junk() -> impl Strategy<Value = Value> {
    select(vec![
        json!("junk!"),
        json!(-1),
        json!(1.5),
        json!(1e30),
        json!(true),
        json!([[7]]),
        json!({"a": 1}),
    ])
}

/// Adds `junk` to the record numbered `target`. `levels` has the field numbers that lead to
/// records.
fn add_to_record(
    mut bytes: &[u8],
    levels: &[&[u32]],
    next: &mut usize,
    target: usize,
    junk: &[u8],
) -> Vec<u8> {
    let Some((numbers, deeper)) = levels.split_first() else {
        *next += 1;
        return if *next == target + 1 {
            [bytes, junk].concat()
        } else {
            bytes.to_vec()
        };
    };
    let mut out = Vec::new();
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).unwrap();
        let value = decode_varint(&mut bytes).unwrap();
        if wire_type == WireType::Varint {
            out.extend(varint(number, value));
            continue;
        }
        let contents = bytes.split_off(..value as usize).unwrap();
        if numbers.contains(&number) {
            out.extend(field(
                number,
                add_to_record(contents, deeper, next, target, junk),
            ));
        } else {
            out.extend(field(number, contents));
        }
    }
    out
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn sound_input_is_read_as_the_strict_decoders_read_it(data in telemetry()) {
        for bytes in encodings(&data) {
            let (found, damage) = salvage(bytes, Some(data.signal()));
            prop_assert_eq!(&found, &data);
            prop_assert!(damage.is_none(), "{damage:?}");
        }
    }

    #[test]
    fn damaging_one_json_field_leaves_every_other_record_equal(data in telemetry(), place: Index, junk in junk()) {
        let mut document: Value = serde_json::from_str(&as_json(&data)).unwrap();
        let mut all = Vec::new();
        pointers(&document, "", &mut all);
        let mut fields = Vec::new();
        for (number, record) in all.iter().filter(|pointer| is_record(pointer)).enumerate() {
            let within = all.iter().filter(|pointer| pointer.starts_with(&format!("{record}/")));
            fields.extend(within.map(|pointer| (number, pointer)));
        }
        let (damaged, pointer) = *place.get(&fields);
        *document.pointer_mut(pointer).unwrap() = junk;
        let bytes = document.to_string().into_bytes();

        let mut salvaged = decode_json_lenient(&bytes, &Limits::default()).unwrap();
        prop_assert_eq!(salvaged.damage.is_some(), decode_json(&bytes, &Limits::default()).is_err());
        let found = salvaged.data.remove(0);
        prop_assert_eq!(found.records(), data.records());
        prop_assert_eq!(found.select(|number| number != damaged), data.select(|number| number != damaged));
    }

    #[test]
    fn damaging_one_protobuf_field_leaves_every_other_record_equal(
        data in telemetry(),
        place: Index,
        number in 1..17_u32,
        value: u64,
    ) {
        let damaged = place.index(data.records());
        let levels: &[&[u32]] = match data.signal() {
            Signal::Metrics => &[&[1], &[2], &[2], &[5, 7, 9, 10, 11], &[1]],
            _ => &[&[1], &[2], &[2]],
        };
        let bytes = add_to_record(&as_protobuf(&data), levels, &mut 0, damaged, &varint(number, value));

        let (found, _) = salvage(bytes, Some(data.signal()));
        prop_assert_eq!(found.records(), data.records());
        prop_assert_eq!(found.select(|number| number != damaged), data.select(|number| number != damaged));
    }

    #[test]
    fn protobuf_under_another_signals_name_is_still_refused(data in telemetry()) {
        for other in Signal::OTLP.into_iter().filter(|&other| other != data.signal()) {
            let error = refusal(as_protobuf(&data), Some(other));
            prop_assert!(error.contains(&format!("holds {}, not {other}", data.signal())), "{error}");
        }
    }

    #[test]
    fn what_is_salvaged_from_any_mutation_is_sound(data in telemetry(), place: Index, byte: u8) {
        for mut bytes in [as_json(&data).into_bytes(), as_protobuf(&data)] {
            *place.get_mut(&mut bytes) = byte;
            let Ok(salvaged) = decode_object_lenient(&bytes, Some(data.signal()), &Limits::default(), Form::Encoded) else { continue };
            for survivor in salvaged.data.into_iter().map(Content::into_data) {
                let again = decode_json(as_json(&survivor).as_bytes(), &Limits::default()).unwrap();
                prop_assert_eq!(again.iter().map(Data::records).sum::<usize>(), survivor.records());
            }
        }
    }
}
