use std::io::Write;

use bytes::Bytes;
use freshet_model::otlp::LogRecord;
use freshet_model::otlp::any_value::Value;
use freshet_model::{Data, text};

use super::values::{MAX_DEPTH, any};
use super::*;

const NOW: u64 = 7;
const LIMIT: usize = 1 << 20;
const MAPPING: Mapping = Mapping {
    max_message_size: LIMIT,
    keep_field_order: false,
};
const ENTRIES: &str = "92ce5ba32b4381a16101 92ce5ba32b4481a16102";
const BOTH: [&str; 2] = [
    "1537420099000000000  a=1 fluent.tag=t",
    "1537420100000000000  a=2 fluent.tag=t",
];

fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn parse(bytes: &[u8]) -> Result<Option<Message>, BadMessage> {
    Message::parse(Bytes::copy_from_slice(bytes), Encoding::told_by(bytes[0]))
}

fn decode(bytes: &[u8]) -> Result<Events, BadMessage> {
    parse(bytes)?.map_or(Ok(Events::default()), |message| {
        message.events(MAPPING, NOW, usize::MAX)
    })
}

fn show(record: &LogRecord) -> String {
    assert_eq!(record.observed_time_unix_nano, NOW);
    let fields = record
        .attributes
        .iter()
        .map(|field| format!(" {}={}", field.key, text::of(field.value.as_ref())));
    format!(
        "{} {}{}",
        record.time_unix_nano,
        text::of(record.body.as_ref()),
        String::from_iter(fields)
    )
}

fn shown(bytes: impl AsRef<[u8]>) -> Vec<String> {
    decode(bytes.as_ref())
        .unwrap()
        .records
        .iter()
        .map(show)
        .collect()
}

fn packed(entries: &[u8], compressed: &str) -> Vec<u8> {
    let mut message = [
        b"\x93\xa1t\xdb",
        &(entries.len() as u32).to_be_bytes(),
        entries,
        b"\x81\xaacompressed",
    ]
    .concat();
    msgpack::write_text(compressed, &mut message);
    message
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The frames of `stream`, when it arrives up to each of `cuts` in turn.
fn frames(stream: &[u8], cuts: impl IntoIterator<Item = usize>) -> Result<Vec<&[u8]>, BadMessage> {
    let mut framer = Framer::default();
    let mut start = 0;
    let mut found = Vec::new();
    for cut in cuts.into_iter().chain([stream.len()]) {
        while let Some(length) =
            framer.end(&stream[start..cut], Encoding::told_by(stream[0]), LIMIT)?
        {
            found.push(&stream[start..start + length]);
            start += length;
        }
    }
    Ok(found)
}

#[test]
fn every_mode_gives_the_same_records() {
    assert_eq!(shown(unhex("93a174ce5ba32b4381a16101")), BOTH[..1]);
    assert_eq!(shown(unhex(&format!("92a17492{ENTRIES}"))), BOTH);
    assert_eq!(
        shown(unhex(&format!("93a174c414{ENTRIES}81a473697a6502"))),
        BOTH
    );
    assert_eq!(
        shown(r#"["t",[[1537420099,{"a":1}],[1537420100,{"a":2}]],null]"#),
        BOTH
    );
    let entries = unhex(ENTRIES);
    let (front, back) = entries.split_at(13);
    let zstd = |part| zstd::encode_all(part, 1).unwrap();
    for message in [
        packed(&entries, "text"),
        packed(&[gzip(front), gzip(back)].concat(), "gzip"),
        packed(&[zstd(front), zstd(back)].concat(), "zstd"),
    ] {
        assert_eq!(shown(&message), BOTH);
        assert_eq!(
            decode(&message).unwrap().digest,
            decode(&packed(&entries, "text")).unwrap().digest
        );
    }
}

#[test]
fn the_ack_echoes_the_chunk() {
    let ack = |bytes: &[u8]| parse(bytes).unwrap().unwrap().ack;
    assert_eq!(
        ack(&unhex(
            "94a174d7005ba32b4306acfc0081a1610181a56368756e6ba178"
        )),
        Some(unhex("81a361636ba178"))
    );
    assert_eq!(
        ack(br#"["t",1,{},{"chunk":"x\n"}]"#).unwrap(),
        br#"{"ack":"x\n"}"#
    );
    assert_eq!(ack(br#"["t",1,{},{"chunk":null}]"#), None);
}

#[test]
fn times_come_in_every_form() {
    for header in ["d700", "c70800"] {
        assert_eq!(
            shown(unhex(&format!("93a174{header}5ba32b4306acfc0080"))),
            ["1537420099112000000  fluent.tag=t"]
        );
    }
    assert_eq!(
        shown(unhex("92a174919292d7005ba32b43000000008081a16101")),
        BOTH[..1]
    );
    for (json, expected) in [
        (
            r#"["t",[[[1779972147,{}],{}]]]"#,
            "1779972147000000000  fluent.tag=t",
        ),
        (
            r#"["t",[1,{"m":2}],{"a":1}]"#,
            r#"1000000000  a=1 fluent.metadata={"m":2} fluent.tag=t"#,
        ),
        (
            r#"["t",1537420099.112,{}]"#,
            "1537420099112000000  fluent.tag=t",
        ),
        (r#"["t",0,{}]"#, "7  fluent.tag=t"),
    ] {
        assert_eq!(shown(json), [expected]);
    }
}

#[test]
fn no_field_is_lost() {
    let json =
        br#"["t",1,{"z":1,"log":"L","fluent.tag":"own","message":"M","a":18446744073709551615}]"#;
    let fields = "1000000000 M z=1 log=L record.fluent.tag=own a=18446744073709551615";
    assert_eq!(shown(json), [format!("{fields} fluent.tag=t")]);
    let ordered = parse(json).unwrap().unwrap().events(
        Mapping {
            keep_field_order: true,
            ..MAPPING
        },
        NOW,
        usize::MAX,
    );
    assert_eq!(
        show(&ordered.unwrap().records[0]),
        format!("{fields} fluent.body=3:message fluent.tag=t")
    );

    let odd = decode(&unhex(
        "93a174 01 84 a36c6f67a2fffe a261ff01 07d40509 a174d7000000000100000005",
    ))
    .unwrap();
    assert_eq!(
        odd.records[0].body,
        Some(any(Value::BytesValue(vec![0xff, 0xfe])))
    );
    assert!(
        show(&odd.records[0])
            .ends_with(r" a\xff=1 7=1AUJ t=1970-01-01T00:00:01.000000005Z fluent.tag=t")
    );
}

#[test]
fn irregular_events_are_kept_and_counted() {
    let json = br#"["t",[[1,"text"],[-5,{"a":1}],[1,2,3],[1,{}]]]"#;
    let kept = [
        "1000000000 text",
        "7  a=1 fluent.time=-5",
        "7 [1,2,3]",
        "1000000000 ",
    ];
    assert_eq!(
        shown(json),
        kept.map(|start| format!("{start} fluent.tag=t"))
    );
    assert_eq!(decode(json).unwrap().irregular, 3);

    let entries = unhex(ENTRIES);
    for cut in 11..entries.len() {
        let events = decode(&packed(&entries[..cut], "text")).unwrap();
        assert_eq!(
            (show(&events.records[0]).as_str(), events.irregular),
            (BOTH[0], 1)
        );
        assert_eq!(
            events.records[1].body,
            Some(any(Value::BytesValue(entries[10..cut].to_vec())))
        );
    }
    for (depth, irregular) in [(MAX_DEPTH, 0), (MAX_DEPTH + 1, 1), (500_000, 1)] {
        let message = [unhex("93a1740181a161"), vec![0x91; depth], vec![1]].concat();
        assert_eq!(decode(&message).unwrap().irregular, irregular);
    }
}

#[test]
fn a_damaged_entry_costs_none_of_those_after_it() {
    for damaged in [
        "92ce5ba32b4381a161c1",
        "92ce5ba32b4381a161da7fff",
        "9292d7005ba32b430000000080c1",
    ] {
        let events = decode(&packed(
            &unhex(&format!("{ENTRIES}{damaged}{ENTRIES}")),
            "text",
        ))
        .unwrap();
        let shown = Vec::from_iter(events.records.iter().map(show));
        assert_eq!([&shown[..2], &shown[3..]], [BOTH; 2]);
        assert_eq!(
            events.records[2].body,
            Some(any(Value::BytesValue(unhex(damaged))))
        );
    }
}

#[test]
fn an_odd_json_event_costs_none_of_the_others() {
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    for odd in [
        &b"\"\xff\""[..],
        br#""\ud83d""#,
        b"1e999",
        b"NaN",
        deep.as_bytes(),
    ] {
        let json = [br#"["t",[[1,{"a":"#, odd, br#"}],[1537420099,{"a":1}]]]"#].concat();
        assert_eq!(shown(json)[1..], BOTH[..1]);
    }
}

fn field_value(message: &[u8]) -> Value {
    decode(message)
        .unwrap()
        .records
        .remove(0)
        .attributes
        .remove(0)
        .value
        .unwrap()
        .value
        .unwrap()
}

#[test]
fn a_json_number_keeps_its_type_or_else_its_digits() {
    let read = |number: &str| field_value(format!(r#"["t",1,{{"a":{number}}}]"#).as_bytes());
    assert_eq!(read("-9223372036854775808"), Value::IntValue(i64::MIN));
    for (number, double) in [
        ("2.0", 2.0),
        ("0.30000000000000004", 0.1 + 0.2),
        ("1E21", 1e21),
        ("0.0", 0.0),
    ] {
        assert_eq!(read(number), Value::DoubleValue(double));
    }
    for number in [
        "100000000000000000000",
        "-9223372036854775809",
        "0.1234567890123456789",
        "1e999",
        "1e-999",
    ] {
        assert_eq!(read(number), Value::StringValue(number.into()));
    }
    assert_eq!(
        shown(r#"["t",1537420099.123456789,{}]"#),
        ["1537420099123456789  fluent.tag=t"]
    );
}

#[test]
fn json_is_read_as_another_parser_reads_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let sound = br#"["t", 1, {"a": [{"b\n": "\u00e9\\"}, [], {}, -25, true, null]}]"#;
    let mut compared = 0;
    for _ in 0..5000 {
        let mut text = sound.to_vec();
        text[random.usize(14..sound.len() - 2)] = *random.choice(br#"[]{}",:\ 7x"#).unwrap();
        let ours = decode(&text);
        if let Ok(theirs) = serde_json::from_slice::<serde_json::Value>(&text) {
            let value =
                text::of(ours.unwrap().records[0].attributes[0].value.as_ref()).into_owned();
            assert_eq!(
                serde_json::from_str::<serde_json::Value>(&value).unwrap(),
                theirs[2]["a"]
            );
            compared += 1;
        } else {
            assert!(ours.is_err(), "{}", text.escape_ascii());
        }
    }
    assert!(compared > 100, "{compared}");
}

#[test]
fn binary_stays_binary_and_timestamps_are_read() {
    let read = |value: &str| field_value(&unhex(&format!("93a174 01 81a161 {value}")));
    assert_eq!(read("c403000102"), Value::BytesValue(vec![0, 1, 2]));
    assert_eq!(read("c403610a62"), Value::StringValue("a\nb".into()));
    assert_eq!(
        read("cfffffffffffffffff"),
        Value::StringValue(u64::MAX.to_string())
    );
    for (timestamp, instant) in [
        ("d6ff 00000001", "1970-01-01T00:00:01Z"),
        ("d7ff 0000001400000001", "1970-01-01T00:00:01.000000005Z"),
        (
            "c70cff 00000005 ffffffffffffffff",
            "1969-12-31T23:59:59.000000005Z",
        ),
    ] {
        assert_eq!(read(timestamp), Value::StringValue(instant.into()));
    }
    assert_eq!(
        shown(unhex("93a174 d6ff00000001 81a36c6f67 c4026100")),
        ["1000000000 a\0 fluent.tag=t"]
    );
}

#[test]
fn a_groups_markers_give_its_records_their_resource_and_scope() {
    let start = r#"{"resource":{"attributes":{"host":"h"},"schema_url":"r"},"scope":{"name":"n","version":2}}"#;
    let metadata = r#"{"schema":"otlp","scope_id":0}"#;
    let pack = |text: &str| json::to_msgpack(text.as_bytes()).unwrap();
    for [start_time, end_time] in [
        ["d700ffffffff00000000", "d700fffffffe00000000"],
        ["ff", "cefffffffe"],
    ] {
        let group = [
            [
                unhex(&format!("9292{start_time}")),
                pack(metadata),
                pack(start),
            ]
            .concat(),
            unhex(&format!("{ENTRIES} 9292{end_time}8080")),
        ];
        let mut events =
            decode(&packed(&[group.concat(), unhex(ENTRIES)].concat(), "text")).unwrap();
        assert_eq!(
            Vec::from_iter(events.records.iter().map(show)),
            BOTH.repeat(2)
        );
        assert_eq!(events.irregular, 0);

        let Data::Logs(resources) = events.take_data() else {
            unreachable!()
        };
        let [grouped, outside] = &resources[..] else {
            panic!("{resources:?}")
        };
        let attributes = [
            values::attribute("host".into(), any(Value::StringValue("h".into()))),
            values::attribute("fluent.group.scope.version".into(), any(Value::IntValue(2))),
        ];
        assert_eq!(grouped.resource.as_ref().unwrap().attributes, attributes);
        assert_eq!(grouped.schema_url, "r");
        assert_eq!(grouped.scope_logs[0].scope.as_ref().unwrap().name, "n");
        assert_eq!(grouped.scope_logs[0].log_records.len(), 2);
        assert_eq!(outside.resource, None);
    }
}

#[test]
fn an_event_with_a_markers_time_is_still_an_event() {
    let kept = [
        "7 a fluent.time=-1 fluent.tag=t",
        "7 b fluent.time=-2 fluent.tag=t",
    ];
    assert_eq!(shown(r#"["t",[[-1,{"log":"a"}],[-2,{"log":"b"}]]]"#), kept);
}

#[test]
fn fluent_bits_options_are_understood() {
    let is_unique = |options: &str| {
        parse(format!(r#"["t",1,{{}},{options}]"#).as_bytes())
            .unwrap()
            .unwrap()
            .has_unique_id
    };
    assert!(is_unique(r#"{"chunk":"p8n9gmxTQVC8/nh2wlKKeQ==\n"}"#));
    assert!(!is_unique(
        r#"{"chunk":"p8n9gmxTQVC8/nh2wlKKeQ==","fluent_signal":0}"#
    ));
    assert!(!is_unique(
        r#"{"chunk":"cf83e1357eefb8bdf1542850d66d8007"}"#
    ));
    assert_eq!(
        shown(r#"["t",1,{},{"metadata":{"m":2}}]"#),
        [r#"1000000000  fluent.metadata={"m":2} fluent.tag=t"#]
    );
}

#[test]
fn refusals_name_their_cause() {
    for (message, expected) in [
        (br#"{"a":1}"#.to_vec(), "not an array"),
        (br#"[1,1,{}]"#.to_vec(), "its tag"),
        (br#"["t",1]"#.to_vec(), "no record"),
        (br#"["t",1,{},]"#.to_vec(), "expected a value at byte 10"),
        (
            br#"["t",[],{"fluent_signal":1}]"#.to_vec(),
            "metrics or traces",
        ),
        ("[".repeat(100_000).into_bytes(), "less nesting"),
        (packed(b"x", "lz4"), "not gzip, zstd or text"),
        (packed(&gzip(&unhex(ENTRIES))[..20], "gzip"), "damaged"),
        (
            packed(&gzip(&vec![0; LIMIT + 1]), "gzip"),
            "larger than 1048576",
        ),
        (
            packed(
                &zstd::encode_all(&vec![0; LIMIT + 1][..], 1).unwrap(),
                "zstd",
            ),
            "larger than 1048576",
        ),
        (
            packed(&unhex("920180").repeat(100_000), "text"),
            "decoded, it takes over",
        ),
    ] {
        let error = decode(&message).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    for declared in [
        "92a174dbffffffff",
        "92a174ddffffffff",
        "92a174df00080000",
        "92a174c9ffffffff",
    ] {
        assert_eq!(
            frames(&unhex(declared), []),
            Err(BadMessage::TooLarge(LIMIT))
        );
    }
    assert_eq!(frames(&unhex("92a174c1"), []), Err(BadMessage::Reserved(3)));
}

#[test]
fn a_stream_may_be_cut_at_any_offset() {
    let binary = vec![
        unhex("93a174c708005ba32b4306acfc0080"),
        vec![0xc0],
        packed(&unhex(ENTRIES), "text"),
    ];
    let json = [
        "\u{feff}[\"t\",1,{}]",
        "\r",
        "\n",
        "null",
        r#"["t]\"",1,{"a\\":"}"}]"#,
    ]
    .map(Vec::from)
    .to_vec();
    for messages in [binary, json] {
        let stream = messages.concat();
        assert!(
            messages
                .iter()
                .all(|message| parse(message).is_ok() || message == b"null")
        );
        assert_eq!(frames(&stream, 0..stream.len()).unwrap(), messages);
        for cut in 0..stream.len() {
            assert_eq!(frames(&stream, [cut]).unwrap(), messages);
        }
    }
}

/// Appends a value in one of its encodings, and returns what it should decode to.
fn random_value(random: &mut fastrand::Rng, depth: usize, out: &mut Vec<u8>) -> Value {
    let size = random.u8(0..3);
    let count = random.u8(0..5);
    let mut head = |marker: u8, width: usize, number: u64| {
        out.push(marker);
        out.extend(&number.to_be_bytes()[8 - width..]);
    };
    match random.u8(0..if depth < 4 { 6 } else { 4 }) {
        0 => {
            let number = random.i64(..) >> (64 - (8 << (count % 4)));
            head(0xd0 + count % 4, 1 << (count % 4), number.cast_unsigned());
            Value::IntValue(number)
        }
        1 => {
            let number = random.u64(..) >> (64 - (8 << size));
            head(0xcc + size, 1 << size, number);
            Value::IntValue(number.cast_signed())
        }
        2 => {
            let number = random.f32();
            head(0xca, 4, number.to_bits().into());
            Value::DoubleValue(number.into())
        }
        3 => {
            let text = String::from_iter((0..count * 10).map(|_| random.char(..)));
            let may_be_bin = !text.contains(char::is_control);
            head(
                if may_be_bin && random.bool() {
                    0xc4
                } else {
                    0xd9
                } + size,
                1 << size,
                text.len() as u64,
            );
            out.extend(text.as_bytes());
            Value::StringValue(text)
        }
        4 => {
            head(0xdc + size % 2, 2 << (size % 2), count.into());
            let values = (0..count)
                .map(|_| any(random_value(random, depth + 1, out)))
                .collect();
            Value::ArrayValue(freshet_model::otlp::ArrayValue { values })
        }
        _ => {
            head(0xde + size % 2, 2 << (size % 2), count.into());
            let field = |number: u8| {
                msgpack::write_text(number.to_string(), out);
                values::attribute(
                    number.to_string(),
                    any(random_value(random, depth + 1, out)),
                )
            };
            Value::KvlistValue(freshet_model::otlp::KeyValueList {
                values: (0..count).rev().map(field).collect(),
            })
        }
    }
}

#[test]
fn random_values_survive_and_damage_never_loses_the_entries_before_it() {
    let mut random = fastrand::Rng::with_seed(24224);
    for _ in 0..2000 {
        let mut entry = unhex("920181a36c6f67");
        let body = Some(any(random_value(&mut random, 0, &mut entry)));
        let mut damaged = entry.clone();
        damaged[random.usize(..entry.len())] = random.u8(..);
        let message = packed(&[&entry[..], &damaged].concat(), "text");
        assert_eq!(
            frames(&message, [random.usize(..message.len())]).unwrap(),
            [&message]
        );
        let records = decode(&message).unwrap().records;
        assert!(
            records.len() >= 2 && records[0].body == body,
            "{}",
            hex::encode(&message)
        );
    }
}
