//! An object that can be decoded whole holds the same records when it is read as a stream, in
//! segments of any size.

#![no_main]

use freshet_codec::{Limits, Splitter, decode_object};
use freshet_fuzz::as_json;
use freshet_model::{Data, Form, Signal};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let choice: usize = bytes.iter().copied().map(usize::from).sum();
    let signal = Signal::OTLP[choice % 3];
    let mut limits = Limits::default();
    limits.max_expanded_bytes = 256 << 10;

    let mut streamed = Vec::new();
    let mut is_flawed = false;
    let splitter = Splitter::with_segment_bytes(&limits, 1 + choice % 700);
    let flaws = splitter.split(&mut &*bytes, Some(signal), &mut |segment| {
        let found = segment.decode(Form::Encoded);
        is_flawed |= found.unreadable.is_some();
        streamed.extend(
            found
                .contents
                .into_iter()
                .map(|content| content.into_data()),
        );
        true
    });
    let Ok(whole) = decode_object(bytes, Some(signal), &limits) else {
        return;
    };
    // What is strange enough may be refused as a stream, but nothing may be lost or changed unseen.
    if !is_flawed && flaws.unreadable.is_none() && flaws.padding.is_none() {
        assert_eq!(each_record(streamed), each_record(whole));
    }
});

fn each_record(mut all: Vec<Data>) -> Vec<String> {
    all.sort_by_key(Data::signal);
    let records = all.into_iter().flat_map(|data| data.divide(Some));
    records.map(|record| as_json(&record)).collect()
}
