//! The stored form of a batch.

use crate::{QueueEntry, StorageError};
use freshet_codec::{Limits, decode_protobuf, encoded};
use freshet_model::{Content, Data, Signal};

/// An entry is an OTLP protobuf request, and then the position of its signal here. A stored format:
/// only add to it.
const SIGNALS: [Signal; 3] = [Signal::Logs, Signal::Metrics, Signal::Traces];

/// Building the graph has refused rows.
pub(super) fn encode(content: &Content) -> QueueEntry {
    let mut bytes = encoded(content).requests().concat();
    bytes.push(
        SIGNALS
            .iter()
            .take_while(|signal| **signal != content.signal())
            .count() as u8,
    );
    QueueEntry::new(bytes, u32::try_from(content.records()).unwrap_or(u32::MAX))
}

pub(super) fn decode(entry: &QueueEntry) -> Result<Data, StorageError> {
    let (tag, request) = entry.bytes.split_last().ok_or("it is empty")?;
    let signal = SIGNALS
        .get(usize::from(*tag))
        .ok_or("it is from a later release")?;
    decode_protobuf(request, *signal, &Limits::default()).map_err(|error| error.to_string().into())
}
