use freshet_codec::{Limits, decode_json, decode_object, decode_protobuf};
use freshet_model::{Data, Signal};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use prost::encoding::message::encode_repeated;

use crate::{arbitrary, as_json, as_protobuf, decode, framed, gzip, one, zstd};

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = prop::test_runner::RngSeed::Fixed(1);
    ProptestConfig {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn telemetry() -> impl Strategy<Value = Data> {
    (select(&Signal::OTLP), any::<u64>()).prop_map(|(signal, seed)| arbitrary::data(signal, seed))
}

pub fn encodings(data: &Data) -> [Vec<u8>; 6] {
    let json = as_json(data);
    let protobuf = as_protobuf(data);
    [
        gzip(&json),
        zstd(&protobuf),
        framed(&protobuf),
        framed(zstd(&json)),
        json.into(),
        protobuf,
    ]
}

proptest! {
    #![proptest_config(config(300))]

    // Fields are in another order than prost's, so equal lengths and equal meaning are what can be
    // compared.
    #[test]
    fn the_schema_has_the_field_numbers_and_types_that_prost_has(data in telemetry()) {
        let mut theirs = Vec::new();
        match &data {
            Data::Logs(groups) => encode_repeated(1, groups, &mut theirs),
            Data::Metrics(groups) => encode_repeated(1, groups, &mut theirs),
            Data::Traces(groups) => encode_repeated(1, groups, &mut theirs),
            _ => unreachable!(),
        }
        prop_assert_eq!(theirs.len(), as_protobuf(&data).len());
        prop_assert_eq!(decode_protobuf(&theirs, data.signal(), &Limits::default()).unwrap(), data);
    }

    #[test]
    fn every_encoding_round_trips(data in telemetry()) {
        for bytes in encodings(&data) {
            prop_assert_eq!(decode(bytes, Some(data.signal())), [data.clone()]);
        }
    }

    #[test]
    fn json_that_another_library_has_indented_and_sorted_means_the_same(data in telemetry()) {
        let mut document: serde_json::Value = serde_json::from_str(&as_json(&data)).unwrap();
        document.sort_all_objects();
        prop_assert_eq!(one(serde_json::to_string_pretty(&document).unwrap()), data);
    }

    #[test]
    fn decoded_data_has_no_spare_capacity(data in telemetry()) {
        let exact = data.clone().heap_bytes();
        let limits = Limits::default();
        prop_assert_eq!(decode_json(as_json(&data).as_bytes(), &limits).unwrap()[0].heap_bytes(), exact);
        prop_assert_eq!(decode_protobuf(&as_protobuf(&data), data.signal(), &limits).unwrap().heap_bytes(), exact);
    }

    #[test]
    fn protobuf_under_another_signals_name_is_refused(data in telemetry()) {
        for other in Signal::OTLP.into_iter().filter(|&other| other != data.signal()) {
            let error = decode_protobuf(&as_protobuf(&data), other, &Limits::default()).unwrap_err();
            prop_assert!(error.to_string().contains(&format!("holds {}, not {other}", data.signal())), "{error}");
        }
    }

    #[test]
    fn whatever_survives_mutation_can_be_written_and_read_again(
        data in telemetry(),
        edits in prop::collection::vec((any::<Index>(), any::<u8>(), any::<bool>()), 1..8),
    ) {
        for mut bytes in encodings(&data) {
            for (place, byte, insert) in &edits {
                let place = place.index(bytes.len());
                bytes.splice(place..place + usize::from(!insert), [*byte]);
                for survivor in decode_object(&bytes, Some(data.signal()), &Limits::default()).unwrap_or_default() {
                    prop_assert_eq!(one(as_json(&survivor)).records(), survivor.records());
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(config(8))]

    #[test]
    fn truncation_at_any_offset_is_an_error(data in telemetry()) {
        for bytes in encodings(&data) {
            for end in 0..bytes.len() {
                let outcome = decode_object(&bytes[..end], Some(data.signal()), &Limits::default());
                prop_assert!(outcome.is_err(), "{end} of {} bytes were accepted", bytes.len());
            }
        }
    }
}
