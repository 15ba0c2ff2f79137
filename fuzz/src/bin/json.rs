//! OTLP/JSON: what is accepted round-trips, and means the same wherever it stands in a file.

#![no_main]

use freshet_codec::{Limits, decode_json, decode_json_lenient, transcode_json};
use freshet_fuzz::{as_json, assert_round_trips, assert_same_records};
use freshet_model::Data;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let limits = Limits::default();
    let lenient = decode_json_lenient(bytes, &limits);
    if let Some(fast) = transcode_json(bytes, &limits) {
        let general = lenient
            .as_ref()
            .expect("the fast reader takes only what is valid");
        assert!(general.damage.is_none() && general.data.len() == fast.len());
        fast.iter()
            .zip(&general.data)
            .for_each(|(fast, general)| assert_same_records(fast, general));
    }
    lenient
        .iter()
        .flat_map(|salvaged| &salvaged.data)
        .for_each(assert_round_trips);
    let signals = match decode_json(bytes, &limits) {
        Ok(signals) => signals,
        Err(error) => return assert_is_short_and_placed(&error.to_string(), bytes.len()),
    };
    let salvaged = lenient
        .expect("what is strictly valid can be read leniently")
        .data;
    assert!(
        salvaged
            .iter()
            .map(Data::records)
            .eq(signals.iter().map(Data::records))
    );
    assert!(signals.is_sorted_by(|first, second| first.signal() < second.signal()));
    signals.iter().for_each(assert_round_trips);

    let twice = decode_json(&[bytes, b"\r\n", bytes].concat(), &limits)
        .expect("documents can follow others");
    assert_eq!(twice.len(), signals.len());
    for (mut expected, found) in signals.into_iter().zip(twice) {
        expected.append(expected.clone());
        assert_eq!(as_json(&found), as_json(&expected));
    }
});

fn assert_is_short_and_placed(error: &str, input_length: usize) {
    assert!(
        error.len() < 1024 && !error.contains(char::is_control),
        "{error:?}"
    );
    let offset = error
        .rsplit_once(" at byte ")
        .and_then(|(_, place)| place.split(' ').next()?.parse().ok());
    assert!(
        offset.is_some_and(|offset: usize| offset <= input_length) || error == "the input is empty",
        "{error}"
    );
}
