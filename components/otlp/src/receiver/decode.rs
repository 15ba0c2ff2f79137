//! From a request's bytes to data, within the memory that it can reserve.

use freshet_codec::{Limits, decode_json, decode_protobuf, expanded_size_hint};
use freshet_model::{Budget, Data, Reservation, Signal};
use freshet_net::WholeBody;

use super::compression::Compression;
use super::outcome::Refusal;

/// Decoding this much takes about as long as a trip to another thread.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// For the task and the receipt that follow a request, however little it holds.
const BOOKKEEPING_BYTES: usize = 1 << 10;
/// Real records grow by less than this when decoded. Empty ones grow a hundredfold.
const DENSEST_REAL_DATA: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Protobuf,
    Json,
}

impl Format {
    /// A guess at the memory that `bytes` of input and their records take together.
    pub fn working_bytes(self, bytes: usize) -> usize {
        bytes.saturating_mul(if self == Self::Protobuf { 5 } else { 3 })
    }
}

/// A request that has been read.
pub(super) struct Export {
    pub signal: Signal,
    pub format: Format,
    pub compression: Compression,
    pub body: WholeBody,
}

impl Export {
    pub fn is_small(&self) -> bool {
        self.compression == Compression::Identity && self.body.bytes.len() <= MAX_INLINE_BYTES
    }

    /// Reserves what decoding is likely to take, so that a refusal comes before the work.
    pub fn prepare(&mut self, max_bytes: usize, budget: &Budget) -> Result<(), Refusal> {
        let expected = match self.compression {
            Compression::Identity => self.body.bytes.len(),
            _ => expanded_size_hint(&self.body.bytes).min(max_bytes),
        };
        self.cover(self.format.working_bytes(expected), budget)
    }

    pub fn decode(mut self, max_bytes: usize, budget: &Budget) -> Result<(Data, Reservation), Refusal> {
        let mut bytes = std::mem::take(&mut self.body.bytes);
        if self.compression != Compression::Identity && !bytes.is_empty() {
            let expanded = self.compression.expand(&bytes, |size| {
                if size > max_bytes {
                    return Err(Refusal::too_large(max_bytes));
                }
                self.cover(self.format.working_bytes(size), budget)
            });
            bytes = expanded?.into();
        }
        let data = self.parse(&bytes, max_bytes, budget)?;
        drop(bytes);
        let held = data.heap_bytes() + BOOKKEEPING_BYTES;
        self.cover(held, budget)?;
        self.body.memory.resize(held);
        Ok((data, self.body.memory))
    }

    fn parse(&self, bytes: &[u8], max_bytes: usize, budget: &Budget) -> Result<Data, Refusal> {
        let (signal, mut limits) = (self.signal, Limits::default());
        limits.max_expanded_bytes = max_bytes;
        limits.max_list_bytes = budget.limit().max(bytes.len().saturating_mul(DENSEST_REAL_DATA));
        let decoded = match self.format {
            Format::Protobuf => decode_protobuf(bytes, signal, &limits).map(|data| vec![data]),
            Format::Json => decode_json(bytes, &limits),
        };
        let mut all = decoded.map_err(|error| Refusal::invalid(error.to_string()))?;
        match all.iter().map(Data::signal).find(|other| *other != signal) {
            Some(other) => {
                Err(Refusal::invalid(format!("the JSON holds {other}, and this path takes {signal}")))
            }
            None => Ok(all.pop().unwrap_or_else(|| Data::empty(signal))),
        }
    }

    /// Grows the reservation to `bytes`.
    fn cover(&mut self, bytes: usize, budget: &Budget) -> Result<(), Refusal> {
        match bytes.saturating_sub(self.body.memory.bytes()) {
            0 => Ok(()),
            more => Ok(self.body.reserve_more(more, budget)?),
        }
    }
}
