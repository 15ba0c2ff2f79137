//! The Forward protocol: a stream's messages do not depend on how it is cut, and each becomes valid
//! OTLP.

#![no_main]

// This module is private to its crate, so it is compiled into this one.
#[path = "../../../components/fluent/src/forward/mod.rs"]
#[expect(dead_code, unused_imports)]
mod forward;

use freshet_codec::{Limits, decode_protobuf, encode_protobuf};
use freshet_model::Signal;

use forward::{Encoding, Framer, Mapping, Message};

const MAPPING: Mapping = Mapping {
    max_message_size: 1 << 16,
    keep_field_order: true,
};

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let Some(encoding) = stream.first().copied().map(Encoding::told_by) else {
        return;
    };
    let whole = frames(stream, encoding, stream.len());
    assert_eq!(whole, frames(stream, encoding, 1));
    for frame in whole {
        let Ok(Some(message)) = Message::parse(frame.to_vec().into(), encoding) else {
            continue;
        };
        let Ok(mut events) = message.events(MAPPING, 1, usize::MAX) else {
            continue;
        };
        let count = events.records.len();
        assert!(events.irregular <= count);
        for record in &events.records {
            assert_eq!(
                record
                    .attributes
                    .iter()
                    .filter(|field| field.key == "fluent.tag")
                    .count(),
                1
            );
        }
        let data = events.take_data();
        let mut encoded = Vec::new();
        encode_protobuf(&data, &mut encoded);
        let decoded =
            decode_protobuf(&encoded, Signal::Logs, &Limits::default()).expect("valid OTLP");
        assert_eq!(decoded.records(), count);
    }
});

/// The messages before any error, when the stream arrives `step` bytes at a time.
fn frames(stream: &[u8], encoding: Encoding, step: usize) -> Vec<&[u8]> {
    let mut framer = Framer::default();
    let mut start = 0;
    let mut found = Vec::new();
    for arrived in (step..=stream.len()).step_by(step) {
        loop {
            match framer.end(&stream[start..arrived], encoding, MAPPING.max_message_size) {
                Ok(Some(length)) => {
                    found.push(&stream[start..start + length]);
                    start += length;
                }
                Ok(None) => break,
                Err(_) => return found,
            }
        }
    }
    found
}
