//! Batches that a stateful processor makes out of what it has held.

use freshet_model::{Batch, Budget, Data, JobId, Origin, Receipt, Token};

/// What is held is outside the budget, and the pipeline itself listens for what a stateful processor emits.
pub(crate) fn own_batch(data: Data) -> Batch {
    Batch::new(data, Budget::new(0).overdraw(0), Receipt::new().0)
}

/// The origin of the `rows` that are left at the end of a replay, whose latest unit came with `last_token`.
///
/// The rows themselves go into the token, so it cannot name any others, whatever happened between two runs.
pub(crate) fn closing_origin(job: JobId, unit: u64, label: &str, last_token: &[u8], rows: &Data) -> Origin {
    let mut encoded = Vec::new();
    freshet_codec::encode_protobuf(rows, &mut encoded);
    Origin::new(job, unit, Token::default()).through(label).through(last_token).through(encoded)
}
