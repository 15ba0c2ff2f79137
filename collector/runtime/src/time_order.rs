//! Puts a replay's metric points in the order of their time, for components that need that.
//!
//! The objects of one partition have no order. So points wait here until the replay has come so far
//! that none can be earlier. Each batch that leaves is later than the one before, and whoever
//! needs order within a batch sorts it.

use async_trait::async_trait;
use freshet_codec::{encoded, written_protobuf};
use freshet_model::{Batch, Encoded, Signal};
use prost::Message;

use crate::{Flush, LastUnit, Processor, ProcessorContext, ProcessorState, StartError, StateError};

/// Its id in a pipeline, and so a part of its snapshot's name.
pub(crate) const ID: &str = "time_order";
/// Past this, the earlier half goes on at once.
const MAX_HELD_BYTES: usize = 32 << 20;
const VERSION: u32 = 1;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Default)]
pub(crate) struct TimeOrder {
    /// How much earlier than its partition a point may be, in seconds. `None` if there is no telling.
    disorder: Option<u64>,
    held: Option<Encoded>,
    last_unit: Option<LastUnit>,
    /// An earlier run ended with points held, so it may have sent them as its last batch.
    may_be_resent: bool,
}

#[derive(Message)]
struct Saved {
    #[prost(uint32, tag = "1")]
    version: u32,
    #[prost(bytes = "vec", tag = "2")]
    request: Vec<u8>,
    #[prost(message, optional, tag = "3")]
    last_unit: Option<LastUnit>,
}

#[async_trait]
impl Processor for TimeOrder {
    async fn start(&mut self, context: &ProcessorContext) -> Result<(), StartError> {
        self.disorder = context.disorder().map(|disorder| disorder.as_secs());
        Ok(())
    }

    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        let Some(origin) = batch.origin() else {
            return out.push(batch);
        };
        self.last_unit = Some(LastUnit::of(origin));
        let partition = u64::try_from(origin.partition_second).unwrap_or_default();
        let settled = self
            .disorder
            .map_or(0, |disorder| partition.saturating_sub(disorder));
        let mut settled = settled.saturating_mul(NANOS_PER_SECOND);

        let mut points = self
            .held
            .take()
            .unwrap_or_else(|| written_protobuf(Signal::Metrics, Vec::new()));
        points.append(encoded(batch.content()));
        let mut times = Vec::with_capacity(points.records());
        points.for_each(|point| times.push(point.time()));
        if points.request_bytes() > MAX_HELD_BYTES && !times.is_empty() {
            let middle = times.len() / 2;
            settled = settled.max(*times.clone().select_nth_unstable(middle).1);
        }
        if times.iter().any(|time| *time <= settled) {
            out.push(batch.derive_held(points.select(|point| times[point] <= settled)));
            points = points.select(|point| times[point] > settled);
        }
        self.held = Some(points);
        batch.delivered();
    }

    fn flush(&mut self, reason: Flush, out: &mut Vec<Batch>) {
        if reason == Flush::EndOfInput
            && let Some(last) = &self.last_unit
            && let Some(held) = self.held.take()
        {
            out.push(last.closing_batch(ID, held, self.may_be_resent));
        }
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }

    fn reads_records(&self) -> bool {
        false
    }
}

impl ProcessorState for TimeOrder {
    fn snapshot(&self) -> Vec<u8> {
        let saved = Saved {
            version: VERSION,
            request: self
                .held
                .as_ref()
                .map(|held| held.requests().concat())
                .unwrap_or_default(),
            last_unit: self.last_unit.clone(),
        };
        saved.encode_to_vec()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), StateError> {
        let saved = Saved::decode(snapshot).map_err(|error| format!("it is damaged: {error}"))?;
        if saved.version != VERSION {
            return Err("it is from a later release".into());
        }
        self.may_be_resent = !saved.request.is_empty();
        self.held = Some(written_protobuf(Signal::Metrics, saved.request));
        self.last_unit = saved.last_unit;
        Ok(())
    }
}
