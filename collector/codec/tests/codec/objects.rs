use freshet_codec::expanded_size_hint;
use freshet_model::Signal;

use crate::{LOGS, METRICS, TRACES, as_protobuf, assert_refused, decode, framed, gzip, one, zstd};

#[test]
fn every_member_frame_and_line_is_read() {
    let protobuf = as_protobuf(&one(LOGS));
    let mut thrice = one(LOGS);
    thrice.append(one(LOGS));
    thrice.append(one(LOGS));
    let skippable = b"\x50\x2A\x4D\x18\x01\0\0\0x".to_vec();
    for (form, piece) in [
        ("joined documents", LOGS.into()),
        (
            "lines saved on Windows",
            format!("\u{feff}{LOGS}\r\n").into_bytes(),
        ),
        ("identical gzip members", gzip(LOGS)),
        ("gzip twice", gzip(gzip(LOGS))),
        ("zstd frames", zstd(LOGS)),
        (
            "zstd with skippable frames",
            [skippable, zstd(LOGS)].concat(),
        ),
        ("joined protobuf", protobuf.clone()),
        ("length-prefixed", [framed(&protobuf), framed("")].concat()),
        ("length and zstd protobuf", framed(zstd(&protobuf))),
        ("length and zstd JSON", framed(zstd(LOGS))),
        ("zstd around lengths", zstd(framed(&protobuf))),
    ] {
        assert_eq!(
            decode(piece.repeat(3), Some(Signal::Logs)),
            [thrice.clone()],
            "{form}"
        );
    }
}

#[test]
fn a_document_may_span_gzip_members() {
    let (start, end) = LOGS.split_at(40);
    assert_eq!(one([gzip(start), gzip(end), gzip("")].concat()), one(LOGS));
}

#[test]
fn a_long_file_of_lines_is_counted_exactly_and_leaves_nothing_for_the_next() {
    assert_eq!(
        one(gzip(format!("{LOGS}\n").repeat(20_000))).records(),
        20_000
    );
    assert_eq!(one(gzip(TRACES)), one(TRACES));
}

#[test]
fn json_gives_its_own_signals_in_order_whatever_the_name() {
    let signals = decode([TRACES, LOGS, METRICS].join("\n"), Some(Signal::Metrics));
    assert_eq!(signals, [one(LOGS), one(METRICS), one(TRACES)]);
}

#[test]
fn damage_and_other_formats_are_named() {
    let mut bad_checksum = gzip(LOGS);
    let checksum = bad_checksum.len() - 6;
    bad_checksum[checksum] ^= 1;
    for (bytes, cause) in [
        (Vec::new(), "the input is empty"),
        (b" \n".to_vec(), "the input is empty"),
        (gzip(""), "inside the gzip data: the input is empty"),
        (bad_checksum, "damaged gzip"),
        (
            [gzip(LOGS), b"and then some text".to_vec()].concat(),
            "damaged gzip",
        ),
        (gzip(LOGS)[..50].to_vec(), "truncated gzip"),
        (zstd(LOGS)[..50].to_vec(), "truncated zstd"),
        (LOGS[..50].into(), "truncated"),
        (
            [&framed("{}"), &framed(LOGS)[..50]].concat(),
            "request 2, from byte 6: truncated",
        ),
        (vec![0; 4096], "a run of zero bytes"),
        (
            b"GET /cart 200\n".to_vec(),
            "not OTLP: expected JSON or protobuf",
        ),
        (b"\xFF\xFE{\0}\0".to_vec(), "UTF-16"),
    ] {
        assert_refused(bytes, Some(Signal::Logs), cause);
    }
}

#[test]
fn the_size_hint_is_exact_when_stated_and_modest_when_not() {
    let text = LOGS.repeat(100);
    for bytes in [text.clone().into_bytes(), gzip(&text), zstd(&text)] {
        assert_eq!(expanded_size_hint(&bytes), text.len());
    }
    let false_trailer = [gzip(LOGS), vec![0xFF; 4]].concat();
    for bytes in [false_trailer, framed(zstd(&text)), vec![0x1F, 0x8B]] {
        assert!((bytes.len() * 2..bytes.len() * 20).contains(&expanded_size_hint(&bytes)));
    }
}
