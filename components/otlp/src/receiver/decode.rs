//! From a request's bytes to data, within the memory that it can reserve.

use freshet_codec::{
    Damage, Limits, Salvaged, decode_json_lenient, decode_protobuf_lenient, expanded_size_hint,
};
use freshet_model::{Budget, Data, Reservation, Signal};
use freshet_net::WholeBody;
use freshet_runtime::{Protocol, RawRequest, Undecodable};

use super::compression::Compression;
use super::config::MAX_REQUEST_BYTES;
use super::outcome::RefusedRequest;

/// Decoding this much takes about as long as a trip to another thread.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// For the task and the receipt that follow a request, however little it holds.
const BOOKKEEPING_BYTES: usize = 1 << 10;
/// Real records grow by less than this when decoded. Empty ones grow a hundredfold.
const DENSEST_REAL_DATA: usize = 16;
/// The names under which a journal stores how a request was encoded.
const FORMAT_KEY: &str = "format";
const COMPRESSION_KEY: &str = "compression";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Protobuf,
    Json,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Protobuf => "protobuf",
            Self::Json => "json",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Protobuf, Self::Json]
            .into_iter()
            .find(|format| format.name() == name)
    }

    fn parse(
        self,
        bytes: &[u8],
        signal: Signal,
        limits: &Limits,
    ) -> Result<Salvaged<Data>, RefusedRequest> {
        let invalid =
            |error: freshet_codec::DecodeError| RefusedRequest::invalid(error.to_string());
        if self == Self::Protobuf {
            return decode_protobuf_lenient(bytes, signal, limits).map_err(invalid);
        }
        let Salvaged {
            data: mut all,
            damage,
        } = decode_json_lenient(bytes, limits).map_err(invalid)?;
        if let Some(other) = all.iter().map(Data::signal).find(|other| *other != signal) {
            return Err(RefusedRequest::invalid(format!(
                "the JSON holds {other}, and this path takes {signal}"
            )));
        }
        Ok(Salvaged {
            data: all.pop().unwrap_or_else(|| Data::empty(signal)),
            damage,
        })
    }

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

/// A request and its records.
pub(super) struct Decoded {
    pub request: RawRequest,
    pub data: Data,
    pub memory: Reservation,
    pub damage: Option<Damage>,
}

impl Export {
    pub fn is_small(&self) -> bool {
        self.compression == Compression::Identity && self.body.bytes.len() <= MAX_INLINE_BYTES
    }

    /// Reserves what decoding is likely to take, so that a refusal comes before the work.
    pub fn prepare(&mut self, max_bytes: usize, budget: &Budget) -> Result<(), RefusedRequest> {
        let expected = match self.compression {
            Compression::Identity => self.body.bytes.len(),
            _ => expanded_size_hint(&self.body.bytes).min(max_bytes),
        };
        self.cover(self.format.working_bytes(expected), budget)
    }

    pub fn decode(mut self, max_bytes: usize, budget: &Budget) -> Result<Decoded, RefusedRequest> {
        let mut bytes = std::mem::take(&mut self.body.bytes);
        let metadata = [
            (FORMAT_KEY, self.format.name()),
            (COMPRESSION_KEY, self.compression.name()),
        ];
        let request = RawRequest::new(&metadata, bytes.clone());
        if self.compression != Compression::Identity && !bytes.is_empty() {
            let expanded = self.compression.expand(&bytes, |size| {
                if size > max_bytes {
                    return Err(RefusedRequest::too_large(max_bytes));
                }
                self.cover(self.format.working_bytes(size), budget)
            });
            bytes = expanded?.into();
        }
        let mut limits = Limits::default();
        limits.max_expanded_bytes = max_bytes;
        limits.max_list_bytes = budget
            .limit()
            .max(bytes.len().saturating_mul(DENSEST_REAL_DATA));
        let Salvaged { data, damage } = self.format.parse(&bytes, self.signal, &limits)?;
        drop(bytes);
        let held = data.heap_bytes() + BOOKKEEPING_BYTES;
        self.cover(held, budget)?;
        self.body.memory.resize(held);
        Ok(Decoded {
            request,
            data,
            memory: self.body.memory,
            damage,
        })
    }

    /// Grows the reservation to `bytes`.
    fn cover(&mut self, bytes: usize, budget: &Budget) -> Result<(), RefusedRequest> {
        match bytes.saturating_sub(self.body.memory.bytes()) {
            0 => Ok(()),
            more => Ok(self.body.reserve_more(more, budget)?),
        }
    }
}

/// Reads the requests that an earlier run has left in the journal.
pub(super) struct Journaled;

impl Protocol for Journaled {
    fn decode(&self, signal: Signal, request: &RawRequest) -> Result<Data, Undecodable> {
        let format = Format::named(request.get(FORMAT_KEY)).ok_or("its format is unknown")?;
        let compression =
            Compression::named(request.get(COMPRESSION_KEY)).ok_or("its compression is unknown")?;
        // It has passed the limits of the run that accepted it.
        let mut limits = Limits::default();
        limits.max_expanded_bytes = MAX_REQUEST_BYTES;
        limits.max_list_bytes = usize::MAX;
        let bytes = compression
            .expand(&request.body, |_| Ok(()))
            .map_err(|refusal| refusal.message)?;
        let salvaged = format
            .parse(&bytes, signal, &limits)
            .map_err(|refusal| refusal.message)?;
        Ok(salvaged.data)
    }
}
