//! Framing and compression: a layer, added or taken off, changes nothing, and the limit on size is
//! exact.

#![no_main]

use std::io::{Read, Write};

use freshet_codec::{Limits, decode_object, expanded_size_hint};
use freshet_fuzz::as_json;
use freshet_model::Signal;

const LIMIT: usize = 256 << 10;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.is_empty() {
        return;
    }
    assert!(expanded_size_hint(bytes) <= Limits::default().max_expanded_bytes);
    let choice: usize = bytes.iter().copied().map(usize::from).sum();
    let named = Signal::OTLP.get(choice % 4).copied();
    let plain = decode(bytes, named, LIMIT);

    match expand(bytes) {
        Some(Ok(inner)) => assert_same(&plain, &decode(&inner, named, LIMIT)),
        Some(Err(_)) => assert!(plain.is_err(), "damaged compression was accepted"),
        None => {}
    }

    let (head, tail) = bytes.split_at(choice % bytes.len());
    let wrapped = match choice % 5 {
        0 => gzip(bytes),
        1 => [gzip(head), gzip(tail)].concat(),
        2 => [zstd(head), zstd(tail)].concat(),
        3 => framed(bytes),
        _ => framed(&zstd(bytes)),
    };
    assert_same(&decode(&wrapped, named, LIMIT), &plain);
    let refusal = decode(&wrapped, named, bytes.len() - 1).expect_err("one byte over the limit");
    assert!(refusal.contains("over the limit"), "{refusal}");
});

type Outcome = Result<Vec<String>, String>;

fn decode(bytes: &[u8], named: Option<Signal>, limit: usize) -> Outcome {
    let mut limits = Limits::default();
    limits.max_expanded_bytes = limit;
    let signals = decode_object(bytes, named, &limits).map_err(|error| error.to_string())?;
    Ok(signals.iter().map(as_json).collect())
}

fn assert_same(wrapped: &Outcome, inner: &Outcome) {
    if !wrapped
        .as_ref()
        .is_err_and(|error| error.contains("layers of compression"))
    {
        assert!(
            wrapped.as_ref().ok() == inner.as_ref().ok(),
            "{wrapped:?} is not {inner:?}"
        );
    }
}

/// Takes off one layer of compression by streaming, where the decoder may take a shortcut.
fn expand(bytes: &[u8]) -> Option<std::io::Result<Vec<u8>>> {
    let reader: Box<dyn Read> = match bytes {
        [0x1F, 0x8B, ..] => Box::new(flate2::read::MultiGzDecoder::new(bytes)),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(zstd::Decoder::new(bytes).ok()?),
        _ => return None,
    };
    let mut inner = Vec::new();
    Some(
        reader
            .take(LIMIT as u64 + 1)
            .read_to_end(&mut inner)
            .map(|_| inner),
    )
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .expect("writing to memory")
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(bytes, 1).expect("writing to memory")
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
