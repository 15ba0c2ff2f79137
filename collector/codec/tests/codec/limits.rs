use freshet_codec::{Limits, decode_object};
use freshet_model::Signal;

use crate::{LOGS, as_protobuf, assert_refused, decode, field, framed, gzip, log_with, one, zstd};

#[test]
fn the_expanded_size_is_limited_across_members_and_frames() {
    let text = LOGS.repeat(20);
    let in_parts = |wrap: fn(&str) -> Vec<u8>| wrap(&LOGS.repeat(10)).repeat(2);
    let parts = [
        in_parts(|part| gzip(part)),
        in_parts(|part| framed(zstd(part))),
    ];
    for bytes in [text.clone().into_bytes(), gzip(&text), zstd(&text)]
        .iter()
        .chain(&parts)
    {
        let mut limits = Limits::default();
        limits.max_expanded_bytes = text.len();
        assert_eq!(
            decode_object(bytes, None, &limits).unwrap()[0].records(),
            20
        );
        limits.max_expanded_bytes -= 1;
        assert!(
            decode_object(bytes, None, &limits)
                .unwrap_err()
                .to_string()
                .contains("over the limit")
        );
    }
}

#[test]
fn nesting_is_limited() {
    let nest =
        |start: &str, end: &str, depth| format!("{}{{}}{}", start.repeat(depth), end.repeat(depth));
    let maps = |depth| {
        log_with(&format!(
            r#""body":{}"#,
            nest(r#"{"kvlistValue": {"values": [{"value":"#, "}]}}", depth)
        ))
    };
    let unknown = |depth: usize| log_with(&format!(r#""later":{}"#, nest("[", "]", depth - 1)));
    let arrays = |depth| {
        let body = (0..depth).fold(Vec::new(), |inner, _| field(5, field(1, inner)));
        field(1, field(2, field(2, field(5, body))))
    };
    let inputs = |depth| {
        [
            maps(depth).into_bytes(),
            unknown(depth).into_bytes(),
            arrays(depth),
        ]
    };
    for bytes in inputs(100) {
        assert_eq!(decode(bytes, Some(Signal::Logs))[0].records(), 1);
    }
    for bytes in inputs(101).into_iter().chain(inputs(5000)) {
        assert_refused(bytes, Some(Signal::Logs), "nested more than 100 deep");
    }
    assert_refused(
        (0..5).fold(LOGS.into(), |inner: Vec<u8>, _| gzip(inner)),
        None,
        "more than 4 layers",
    );
}

#[test]
fn a_small_input_cannot_take_much_memory() {
    let json = |records| log_with(&"},{".repeat(records));
    assert_eq!(one(json(99_999)).records(), 100_000);
    assert_refused(json(3_000_000), None, "over 256 MiB of memory");
    let protobuf = field(1, field(2, field(2, "").repeat(3_000_000)));
    assert_refused(protobuf, Some(Signal::Logs), "over 256 MiB of memory");
}

#[test]
fn memory_is_limited_to_four_times_the_largest_size() {
    // Each record takes less than 32 times its bytes, and all of them between 280 and 400 MiB.
    let json = log_with(&"    },{".repeat(1_800_000)).into_bytes();
    let protobuf = field(1, field(2, field(2, field(3, "INFO")).repeat(1_800_000)));
    for bytes in [json, protobuf] {
        let mut limits = Limits::default();
        limits.max_expanded_bytes = 100 << 20;
        assert!(decode_object(&bytes, Some(Signal::Logs), &limits).is_ok());
        limits.max_expanded_bytes = 70 << 20;
        let error = decode_object(&bytes, Some(Signal::Logs), &limits)
            .map(drop)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("over 280 MiB of memory, and over 4 times the limit"),
            "{error}"
        );
    }
}

#[test]
fn a_long_list_leaves_memory_for_what_its_first_items_hold() {
    let first = field(2, field(6, field(1, "key")));
    let records = [first, field(2, field(3, "INFO")).repeat(1_800_000)].concat();
    assert_eq!(
        decode(field(1, field(2, records)), Some(Signal::Logs))[0].records(),
        1_800_001
    );
}

#[test]
fn ordinary_protobuf_of_the_largest_size_is_within_the_limit_on_memory() {
    let folder = "../../testdata/archive/year=2024/month=03/day=01/hour=13/minute=01";
    for (name, signal) in [
        ("logs_205519463.binpb", Signal::Logs),
        ("traces_349871206.binpb.zst", Signal::Traces),
    ] {
        let request = as_protobuf(
            &decode(
                std::fs::read(format!("{folder}/{name}")).unwrap(),
                Some(signal),
            )[0],
        );
        let mut limits = Limits::default();
        limits.max_expanded_bytes = 64 << 20;
        let bytes = request.repeat(limits.max_expanded_bytes / request.len());
        decode_object(&bytes, Some(signal), &limits).unwrap();
    }
}
