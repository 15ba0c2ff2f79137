//! The stored form of a batch.

use crate::{QueueEntry, StorageError};
use freshet_codec::{Limits, decode_protobuf, encode_protobuf};
use freshet_model::{Data, Signal};

/// An entry is an OTLP protobuf request, and then the position of its signal here. A stored format:
/// only add to it.
const SIGNALS: [Signal; 3] = [Signal::Logs, Signal::Metrics, Signal::Traces];

/// Building the graph has refused rows.
pub(super) fn encode(data: &Data) -> QueueEntry {
    let mut bytes = Vec::new();
    encode_protobuf(data, &mut bytes);
    bytes.push(
        SIGNALS
            .iter()
            .take_while(|signal| **signal != data.signal())
            .count() as u8,
    );
    QueueEntry::new(bytes, u32::try_from(data.records()).unwrap_or(u32::MAX))
}

pub(super) fn decode(entry: &QueueEntry) -> Result<Data, StorageError> {
    let (tag, request) = entry.bytes.split_last().ok_or("it is empty")?;
    let signal = SIGNALS
        .get(usize::from(*tag))
        .ok_or("it is from a later release")?;
    decode_protobuf(request, *signal, &Limits::default()).map_err(|error| error.to_string().into())
}
