//! What is remembered of each stream of points, and how streams are told apart.

use std::time::Duration;

use foldhash::HashMap;
use freshet_model::otlp::{InstrumentationScope, KeyValue, Metric, metric};
use freshet_model::put;
use freshet_model::view::Attributes;
use freshet_runtime::{ProcessorState, StateError};
use freshet_window::snapshot;
use prost::Message;
use twox_hash::XxHash64;

use super::Kept;

/// About 100 MiB, for sums.
pub(super) const DEFAULT_MAX_STREAMS: usize = 500_000;
const KIND: &str = "streams of points";
const VERSION: u32 = 1;

/// A hash of all that tells a stream apart. It is stored, so how it is made never changes.
#[derive(Clone, Copy, Default)]
pub(super) struct Identity(pub u128);

impl Identity {
    pub fn with(self, bytes: &[u8]) -> Self {
        let high = XxHash64::oneshot((self.0 >> 64) as u64 ^ 1, bytes);
        let low = XxHash64::oneshot(self.0 as u64, bytes);
        Self(u128::from(high) << 64 | u128::from(low))
    }

    pub fn with_attributes(self, attributes: &[KeyValue]) -> Self {
        let mut bytes = Vec::new();
        Attributes::Decoded(attributes)
            .for_each_by_key(|key, value| put::attribute(1, key, value, &mut bytes));
        self.with(&bytes)
    }

    pub fn with_scope(self, scope: Option<&InstrumentationScope>) -> Self {
        let none = InstrumentationScope::default();
        let scope = scope.unwrap_or(&none);
        self.with(scope.name.as_bytes())
            .with(scope.version.as_bytes())
            .with_attributes(&scope.attributes)
    }

    pub fn with_metric(self, metric: &Metric) -> Self {
        let kind = match &metric.data {
            Some(metric::Data::Sum(sum)) => u8::from(sum.is_monotonic),
            Some(metric::Data::Histogram(_)) => 2,
            _ => 3,
        };
        self.with(metric.name.as_bytes())
            .with(metric.unit.as_bytes())
            .with(&[kind])
    }
}

#[derive(Clone, Message)]
struct Stream {
    #[prost(bytes = "vec", tag = "1")]
    point: Vec<u8>,
    #[prost(uint64, tag = "2")]
    last_start: u64,
    #[prost(uint64, tag = "3")]
    last_time: u64,
    /// The second of its last point: by the clock, or in a replay the point's own.
    #[prost(uint64, tag = "4")]
    seen: u64,
}

pub(super) struct Streams {
    all: HashMap<u128, Stream>,
    max_streams: usize,
    /// In seconds. 0 for ever.
    max_idle: u64,
    /// The times from which it has seen every point, latest first. A replay whose range is widened
    /// backwards adds one, since the earlier points cannot go into totals that have been sent.
    beginnings: Vec<u64>,
    is_replay: bool,
    /// Its points are totals that it has added up.
    pub adds_up: bool,
    swept: u64,
    stamp: u64,
}

#[derive(Message)]
struct Saved {
    #[prost(uint64, repeated, tag = "1")]
    beginnings: Vec<u64>,
    #[prost(uint64, tag = "2")]
    swept: u64,
    /// Sixteen bytes for each of the streams.
    #[prost(bytes = "vec", tag = "3")]
    identities: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    streams: Vec<Stream>,
}

impl Streams {
    pub fn new(max_streams: usize, max_idle: Duration) -> Self {
        Self {
            all: HashMap::default(),
            max_streams,
            max_idle: max_idle.as_secs_f64().ceil() as u64,
            beginnings: Vec::new(),
            is_replay: false,
            adds_up: false,
            swept: 0,
            stamp: 0,
        }
    }

    /// Notes since when it sees every point, unless a snapshot says otherwise.
    pub fn begin(&mut self, nanos: u64, is_replay: bool) {
        self.beginnings = vec![nanos];
        self.is_replay = is_replay;
    }

    /// The beginning that a point of this `time` belongs to.
    pub fn began(&self, time: u64) -> u64 {
        let before = self.beginnings.iter().find(|began| **began <= time);
        before.or(self.beginnings.last()).copied().unwrap_or(0)
    }

    pub fn is_full(&self) -> bool {
        self.all.len() >= self.max_streams
    }

    /// Now and then, forgets the streams that have been idle for too long at the `second`.
    pub fn advance(&mut self, second: u64) {
        if self.max_idle > 0 && second.abs_diff(self.swept) >= self.max_idle.div_ceil(4) {
            self.swept = second;
            self.all
                .retain(|_, stream| second.saturating_sub(stream.seen) <= self.max_idle);
        }
    }

    /// Sets when the streams that are put from now on were seen.
    pub fn stamp(&mut self, second: u64) {
        self.stamp = second;
    }

    pub fn get<P: Message + Default>(&self, identity: u128) -> Option<Kept<P>> {
        let stream = self.all.get(&identity)?;
        Some(Kept {
            point: P::decode(&stream.point[..]).ok()?,
            last_start: stream.last_start,
            last_time: stream.last_time,
        })
    }

    pub fn put<P: Message>(&mut self, identity: u128, kept: &Kept<P>) {
        let stream = Stream {
            point: kept.point.encode_to_vec(),
            last_start: kept.last_start,
            last_time: kept.last_time,
            seen: self.stamp,
        };
        self.all.insert(identity, stream);
    }
}

impl ProcessorState for Streams {
    fn snapshot(&self) -> Vec<u8> {
        let saved = Saved {
            beginnings: self.beginnings.clone(),
            swept: self.swept,
            identities: self
                .all
                .keys()
                .flat_map(|identity| identity.to_le_bytes())
                .collect(),
            streams: self.all.values().cloned().collect(),
        };
        snapshot::seal(KIND, VERSION, &saved)
    }

    fn has_running_totals(&self) -> bool {
        self.adds_up && !self.all.is_empty()
    }

    fn restore(&mut self, bytes: &[u8]) -> Result<(), StateError> {
        let saved: Saved =
            snapshot::open(KIND, VERSION, bytes).map_err(|error| error.to_string())?;
        let identities = saved
            .identities
            .as_chunks()
            .0
            .iter()
            .map(|bytes| u128::from_le_bytes(*bytes));
        self.all = identities.zip(saved.streams).collect();
        let own = std::mem::replace(&mut self.beginnings, saved.beginnings).pop();
        let earliest = self.began(0);
        self.beginnings
            .extend(own.filter(|own| self.is_replay && *own < earliest));
        self.swept = saved.swept;
        Ok(())
    }
}
