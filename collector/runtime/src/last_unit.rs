//! The batch that a stateful processor makes at the end of a replay, out of what it has held.

use freshet_model::{Batch, Content, JobId, Origin, Token};
use prost::Message;

/// What is kept of the origin of a replay's latest unit. It is stored in snapshots.
#[derive(Clone, Message)]
pub struct LastUnit {
    /// The replay's.
    #[prost(bytes = "vec", tag = "1")]
    pub job: Vec<u8>,
    /// Its number.
    #[prost(uint64, tag = "2")]
    pub unit: u64,
    /// Where it begins.
    #[prost(int64, tag = "3")]
    pub partition_second: i64,
    /// Its token.
    #[prost(bytes = "vec", tag = "4")]
    pub token: Vec<u8>,
}

impl LastUnit {
    /// The unit that has this origin.
    pub fn of(origin: &Origin) -> Self {
        Self {
            job: origin.job.as_bytes().to_vec(),
            unit: origin.unit,
            partition_second: origin.partition_second,
            token: origin.token().as_bytes().to_vec(),
        }
    }

    /// The batch of the `rows` that are left at the end of the replay. With `resent`, an earlier
    /// run may have stored it.
    ///
    /// The rows themselves go into the token, so it cannot name any others, whatever happened
    /// between two runs.
    pub fn closing_batch(&self, label: &str, rows: impl Into<Content>, resent: bool) -> Batch {
        let rows = rows.into();
        let job = JobId::from_slice(&self.job).unwrap_or_default();
        let mut origin = Origin::new(job, self.unit, Token::default())
            .through(label)
            .through(&self.token)
            .through(freshet_codec::encoded(&rows).requests().concat());
        origin.partition_second = self.partition_second;
        origin.resent = resent;
        Batch::emitted(rows).with_origin(origin)
    }
}
