//! What a plan has found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::amount::Amount;
use super::timeline::{Bucket, Gap};

/// What is in the range of a replay, and what is left to do. Scripts rely on its serialised names.
#[derive(Debug, Default, Serialize)]
pub struct ReplayPlan {
    pub(super) receiver: String,
    pub(super) source: String,
    pub(super) from: String,
    /// Excluded.
    pub(super) until: String,
    #[serde(skip)]
    pub(super) range: String,
    /// With `by_record_time`, the end of the partitions that are read at first.
    pub(super) partitions_until: Option<String>,
    pub(super) shard: Option<String>,
    /// A line for each archive that was detected.
    pub(super) found: Vec<String>,
    /// The objects of this shard and of the chosen signals.
    pub(super) total: Amount,
    pub(super) to_read: Amount,
    pub(super) already_done: Amount,
    /// Those to read that must be restored first.
    pub(super) cold: Amount,
    pub(super) cold_keys: Vec<String>,
    /// By the index.
    pub(super) ruled_out: Amount,
    pub(super) other_signals: Amount,
    pub(super) other_shards: Amount,
    /// Keys that fit no layout and look like telemetry of the range.
    pub(super) objects_in_other_layouts: u64,
    /// The rest of the keys that fit no layout.
    pub(super) other_keys: u64,
    /// By the signal in the objects' names, or `unnamed`.
    pub(super) signals: BTreeMap<&'static str, Share>,
    pub(super) bucket_seconds: i64,
    pub(super) histogram: Vec<Bucket>,
    /// The longest, first.
    pub(super) gaps: Vec<Gap>,
    pub(super) gap_count: usize,
    pub(super) estimate: Estimate,
    pub(super) notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Share {
    #[serde(flatten)]
    pub(super) total: Amount,
    pub(super) to_read: Amount,
    /// In the objects to read. `None` if none of the sample could be read.
    pub(super) estimated_records: Option<u64>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Estimate {
    /// `None` if none of the sample could be read, and so is the next.
    pub records: Option<u64>,
    /// For reading and decoding here, or at the rate that is set. The destination is not asked, and
    /// may be slower.
    pub seconds: Option<f64>,
    pub sampled: Amount,
}
