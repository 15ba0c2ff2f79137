use freshet_codec::{Limits, decode_object};
use freshet_model::Signal;

use crate::{LOGS, assert_refused, decode, field, framed, gzip, log_with, one, zstd};

#[test]
fn the_expanded_size_is_limited_across_members_and_frames() {
    let text = LOGS.repeat(20);
    let in_parts = |wrap: fn(&str) -> Vec<u8>| wrap(&LOGS.repeat(10)).repeat(2);
    let parts = [in_parts(|part| gzip(part)), in_parts(|part| framed(zstd(part)))];
    for bytes in [text.clone().into_bytes(), gzip(&text), zstd(&text)].iter().chain(&parts) {
        let mut limits = Limits::default();
        limits.max_expanded_bytes = text.len();
        assert_eq!(decode_object(bytes, None, &limits).unwrap()[0].records(), 20);
        limits.max_expanded_bytes -= 1;
        assert!(decode_object(bytes, None, &limits).unwrap_err().to_string().contains("over the limit"));
    }
}

#[test]
fn nesting_is_limited() {
    let nest = |start: &str, end: &str, depth| format!("{}{{}}{}", start.repeat(depth), end.repeat(depth));
    let maps = |depth| {
        log_with(&format!(r#""body":{}"#, nest(r#"{"kvlistValue": {"values": [{"value":"#, "}]}}", depth)))
    };
    let unknown = |depth: usize| log_with(&format!(r#""later":{}"#, nest("[", "]", depth - 1)));
    let arrays = |depth| {
        let body = (0..depth).fold(Vec::new(), |inner, _| field(5, field(1, inner)));
        field(1, field(2, field(2, field(5, body))))
    };
    let inputs = |depth| [maps(depth).into_bytes(), unknown(depth).into_bytes(), arrays(depth)];
    for bytes in inputs(100) {
        assert_eq!(decode(bytes, Some(Signal::Logs))[0].records(), 1);
    }
    for bytes in inputs(101).into_iter().chain(inputs(5000)) {
        assert_refused(bytes, Some(Signal::Logs), "nested more than 100 deep");
    }
    assert_refused((0..5).fold(LOGS.into(), |inner: Vec<u8>, _| gzip(inner)), None, "more than 4 layers");
}

#[test]
fn a_small_input_cannot_take_much_memory() {
    let json = |records| log_with(&"},{".repeat(records));
    assert_eq!(one(json(99_999)).records(), 100_000);
    assert_refused(json(3_000_000), None, "over 256 MiB of memory");
    let protobuf = field(1, field(2, field(2, "").repeat(3_000_000)));
    assert_refused(protobuf, Some(Signal::Logs), "over 256 MiB of memory");
}
