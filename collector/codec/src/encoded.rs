//! The ways to [`Encoded`] telemetry.

use bytes::Bytes;
use freshet_model::{Content, Encoded, Form, Signal};

use crate::limits::Allowance;
use crate::{Limits, encode_protobuf, json, protobuf};

/// What [`decode_json`](crate::decode_json) would give, without building the structs.
///
/// `None` for input that is damaged or unusual. The general decoders then say what it holds.
pub fn transcode_json(bytes: &[u8], limits: &Limits) -> Option<Vec<Encoded>> {
    limits.check_size(bytes.len()).ok()?;
    from_json(bytes, &mut Allowance::new(limits))
}

/// What [`decode_protobuf`](crate::decode_protobuf) would give, as the very same bytes.
///
/// `None` for input that is damaged or unusual. The general decoders then say what it holds.
pub fn check_protobuf(bytes: &Bytes, signal: Signal, limits: &Limits) -> Option<Encoded> {
    limits.check_size(bytes.len()).ok()?;
    from_protobuf(bytes.clone(), signal, &mut Allowance::new(limits))
}

/// `content` as protobuf, which costs nothing if it has that form already.
///
/// # Panics
///
/// If it is rows.
pub fn encoded(content: &Content) -> Encoded {
    match content {
        Content::Encoded(encoded) => encoded.clone(),
        Content::Decoded(data) => {
            let mut request = Vec::new();
            encode_protobuf(data, &mut request);
            written_protobuf(data.signal(), request)
        }
    }
}

/// `content` in `form`.
pub fn in_form(content: Content, form: Form) -> Content {
    match form {
        Form::Decoded => content.into_data().into(),
        Form::Encoded => encoded(&content).into(),
    }
}

pub(crate) fn from_json(bytes: &[u8], allowance: &mut Allowance) -> Option<Vec<Encoded>> {
    let requests = json::transcode(bytes, allowance)?.into_iter();
    Some(
        requests
            .map(|(signal, request)| written_protobuf(signal, request))
            .collect(),
    )
}

pub(crate) fn from_protobuf(
    bytes: Bytes,
    signal: Signal,
    allowance: &mut Allowance,
) -> Option<Encoded> {
    let left = protobuf::check(&bytes, signal, *allowance)?;
    let encoded = Encoded::new(signal, bytes, protobuf::decode_plain);
    // Records without a time may be another signal's, misread. The general decoder tries that.
    (encoded.untimed() < encoded.records()).then(|| {
        *allowance = left;
        encoded
    })
}

/// A `request` that was written by this crate, or taken from an [`Encoded`]. It is not checked.
pub fn written_protobuf(signal: Signal, request: Vec<u8>) -> Encoded {
    Encoded::new(
        signal,
        request.into_boxed_slice().into(),
        protobuf::decode_plain,
    )
}
