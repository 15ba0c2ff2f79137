//! OTLP protobuf: what is accepted round-trips, and the decoder differs from prost's only where it
//! means to.

#![no_main]

use freshet_codec::{Limits, check_protobuf, decode_protobuf, decode_protobuf_lenient};
use freshet_fuzz::{as_json, as_protobuf, assert_round_trips, assert_same_records};
use freshet_model::{Data, Signal};
use opentelemetry_proto::tonic::{
    logs::v1::LogsData, metrics::v1::MetricsData, trace::v1::TracesData,
};
use prost::Message;

/// The reasons to refuse well-formed protobuf.
const STRICTER_THAN_PROST: [&str; 5] = [
    "expected an id of",
    "the protobuf holds",
    "removed before OTLP 1.0",
    "unknown fields and no",
    "wire type 3 is not used",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| Signal::OTLP
    .into_iter()
    .for_each(|signal| check(bytes, signal)));

fn check(bytes: &[u8], signal: Signal) {
    let ours = decode_protobuf(bytes, signal, &Limits::default());
    ours.iter().for_each(assert_round_trips);
    let lenient = decode_protobuf_lenient(bytes, signal, &Limits::default());
    if let Some(fast) = check_protobuf(&bytes.to_vec().into(), signal, &Limits::default()) {
        let general = lenient
            .as_ref()
            .expect("the fast reader takes only what is valid");
        assert!(general.damage.is_none());
        assert_same_records(&fast, &general.data);
    }
    if let Ok(salvaged) = lenient {
        assert_round_trips(&salvaged.data);
        assert!(
            ours.is_ok() || salvaged.damage.is_some(),
            "damage went unreported"
        );
    }

    // prost skips field 1000, the old place for scopes.
    let may_have_old_scopes = bytes
        .windows(2)
        .any(|tag| tag[0] & 0xF8 == 0xC0 && tag[1] & 0x7F == 0x3E);
    let Some(theirs) = by_prost(bytes, signal).filter(|_| !may_have_old_scopes) else {
        return;
    };
    match ours {
        // An id of zeros is read as no id.
        Ok(ours) if as_json(&theirs).contains(r#"Id":"0000000000000000"#) => {
            assert_eq!(ours.records(), theirs.records());
        }
        Ok(ours) => assert!(
            as_protobuf(&ours) == as_protobuf(&theirs),
            "{ours:?} is not {theirs:?}"
        ),
        Err(error) => {
            let error = error.to_string();
            assert!(
                STRICTER_THAN_PROST
                    .iter()
                    .any(|reason| error.contains(reason)),
                "{error}"
            );
        }
    }
}

fn by_prost(bytes: &[u8], signal: Signal) -> Option<Data> {
    Some(match signal {
        Signal::Logs => Data::Logs(LogsData::decode(bytes).ok()?.resource_logs),
        Signal::Metrics => Data::Metrics(MetricsData::decode(bytes).ok()?.resource_metrics),
        Signal::Traces => Data::Traces(TracesData::decode(bytes).ok()?.resource_spans),
        _ => return None,
    })
}
