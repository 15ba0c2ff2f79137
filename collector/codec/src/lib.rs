//! OTLP as bytes: the JSON and protobuf encodings, and the compression and framing that archives put around them.

mod compression;
mod error;
mod json;
mod limits;
mod object;
mod protobuf;
mod rows;
mod schema;

use freshet_model::{Data, Signal};

pub use compression::expanded_size_hint;
pub use error::DecodeError;
pub use json::encode_json;
pub use limits::Limits;
pub use object::decode_object;
pub use protobuf::encode_protobuf;
pub use rows::{RowsError, decode_rows, error_log, write_cell};

use limits::Allowance;

/// Decodes uncompressed OTLP/JSON into at most one [`Data`] for each signal, in signal order.
pub fn decode_json(bytes: &[u8], limits: &Limits) -> Result<Vec<Data>, DecodeError> {
    limits.check_size(bytes.len())?;
    json::decode(bytes, &mut Allowance::new(limits))
}

/// Decodes one uncompressed protobuf request. No bytes at all are the encoding of an empty request.
pub fn decode_protobuf(bytes: &[u8], signal: Signal, limits: &Limits) -> Result<Data, DecodeError> {
    limits.check_size(bytes.len())?;
    protobuf::decode(bytes, signal, &mut Allowance::new(limits))
}
