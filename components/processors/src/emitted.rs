//! Batches that a stateful processor makes out of what it has held.

use freshet_model::{Batch, Data, JobId, Origin, Token};

/// What is kept of the origin of a replay's latest unit.
pub(crate) struct LastUnit {
    pub job: JobId,
    pub unit: u64,
    pub partition_second: i64,
    pub token: [u8; 16],
}

impl LastUnit {
    pub fn of(origin: &Origin) -> Self {
        let Origin {
            job,
            unit,
            partition_second,
            ..
        } = *origin;
        Self {
            job,
            unit,
            partition_second,
            token: *origin.token().as_bytes(),
        }
    }

    /// The batch of the `rows` that are left at the end of the replay. With `resent`, an earlier
    /// run may have stored it.
    ///
    /// The rows themselves go into the token, so it cannot name any others, whatever happened
    /// between two runs.
    pub fn closing_batch(&self, label: &str, rows: Data, resent: bool) -> Batch {
        let mut encoded = Vec::new();
        freshet_codec::encode_protobuf(&rows, &mut encoded);
        let mut origin = Origin::new(self.job, self.unit, Token::default())
            .through(label)
            .through(self.token)
            .through(encoded);
        origin.partition_second = self.partition_second;
        origin.resent = resent;
        Batch::emitted(rows).with_origin(origin)
    }
}
