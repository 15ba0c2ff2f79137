//! Whatever another writer's object holds becomes valid OTLP, and the same whole and as a stream.
//!
//! The first byte chooses the format, which is detected half of the time.

#![no_main]

use std::sync::Arc;

use freshet_codec::{Limits, decode_protobuf};
use freshet_formats::{Expectation, Format, Naming, ObjectReader, Options};
use freshet_fuzz::as_json;
use freshet_model::{Content, Form};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else {
        return;
    };
    let options = Options {
        format: Format::all()
            .nth(usize::from(choice % 38))
            .unwrap_or(Format::Auto),
        ..Options::default()
    };
    let naming = Naming {
        address: ["a.log", "ls.s3.a.txt", "a.snappy"][usize::from(choice / 100)].to_owned(),
        expectation: Expectation::Logs,
        date: Some(jiff::civil::date(2024, 3, 1)),
        ..Naming::default()
    };
    let mut limits = Limits::default();
    limits.max_expanded_bytes = 256 << 10;
    let reader = ObjectReader::new(Arc::new(options), naming, limits);

    let mut streamed = Vec::new();
    let mut is_otlp = false;
    let flaws = reader.split(&mut &*bytes, &mut |part| {
        let found = part.decode(Form::Encoded);
        is_otlp |= found.format == Format::Otlp;
        streamed.extend(found.contents.into_iter().map(checked));
        true
    });
    let Ok(whole) = reader.decode_whole(bytes, Form::Decoded) else {
        return;
    };
    // The target `stream` compares the two ways for OTLP.
    if !is_otlp && whole.format != Format::Otlp && flaws.unreadable.is_none() {
        assert_eq!(
            streamed,
            Vec::from_iter(whole.contents.into_iter().map(checked))
        );
    }
});

fn checked(content: Content) -> String {
    if let Content::Encoded(encoded) = &content {
        for request in encoded.requests() {
            if let Err(error) = decode_protobuf(request, encoded.signal(), &Limits::default()) {
                // Records with no time and no body can spell another signal's.
                assert!(
                    error.to_string().starts_with("the protobuf holds"),
                    "{error}"
                );
            }
        }
    }
    as_json(&content.into_data())
}
