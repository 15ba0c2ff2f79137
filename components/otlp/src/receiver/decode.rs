//! From a request's bytes to data, within the memory that it can reserve.

use bytes::Bytes;
use freshet_codec::{
    Damage, DecodeError, Limits, Salvaged, check_protobuf, decode_json_lenient,
    decode_protobuf_lenient, expanded_size_hint, transcode_json,
};
use freshet_model::{Content, Data, Encoded, Form, Reservation, Signal};
use freshet_net::{BodyError, WholeBody};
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
/// Records that stay in protobuf are first tried with lists of this many times its size.
const USUAL_GROWTH: usize = 8;
/// Lists may always take this much.
const LEAST_LIST_BYTES: usize = 256 << 10;
/// The most that a request may grow to when its resources and scopes are put beside each record.
const MOST_REPEATED_BYTES: usize = 16 << 30;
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
    ) -> Result<Salvaged<Vec<Data>>, DecodeError> {
        if self == Self::Json {
            return decode_json_lenient(bytes, limits);
        }
        let Salvaged { data, damage } = decode_protobuf_lenient(bytes, signal, limits)?;
        Ok(Salvaged {
            data: vec![data],
            damage,
        })
    }

    /// `None` if it takes [`Self::parse`] to tell what `bytes` hold.
    fn check(self, bytes: &Bytes, signal: Signal, limits: &Limits) -> Option<Encoded> {
        if self == Self::Protobuf {
            return check_protobuf(bytes, signal, limits);
        }
        let [only] = transcode_json(bytes, limits)?.try_into().ok()?;
        (only.signal() == signal).then_some(only)
    }

    /// A guess at the memory that `bytes` of input and their records take together.
    fn working_bytes(self, bytes: usize, form: Form) -> usize {
        bytes.saturating_mul(match (form, self) {
            (Form::Encoded, _) => 2,
            (Form::Decoded, Self::Protobuf) => 5,
            (Form::Decoded, Self::Json) => 3,
        })
    }
}

/// The data of `signal`, which must be all that was found.
fn only(mut found: Vec<Data>, signal: Signal) -> Result<Data, RefusedRequest> {
    match found
        .iter()
        .map(Data::signal)
        .find(|other| *other != signal)
    {
        Some(other) => Err(RefusedRequest::invalid(format!(
            "the JSON holds {other}, and this path takes {signal}"
        ))),
        None => Ok(found.pop().unwrap_or_else(|| Data::empty(signal))),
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
    pub content: Content,
    pub memory: Reservation,
    pub damage: Option<Damage>,
}

impl Export {
    pub fn is_small(&self) -> bool {
        self.compression == Compression::Identity && self.body.bytes.len() <= MAX_INLINE_BYTES
    }

    pub fn likely_bytes(&self, max_bytes: usize, form: Form) -> usize {
        let expanded = match self.compression {
            Compression::Identity => self.body.bytes.len(),
            _ => expanded_size_hint(&self.body.bytes).min(max_bytes),
        };
        self.format.working_bytes(expanded, form) + BOOKKEEPING_BYTES
    }
}

pub(super) enum Undecoded {
    /// It is to be tried again with so much memory.
    Needs(usize),
    Refused(RefusedRequest),
}

impl From<RefusedRequest> for Undecoded {
    fn from(refusal: RefusedRequest) -> Self {
        Self::Refused(refusal)
    }
}

/// How many times its size a request takes that stays as bytes, with its copies for the journal
/// and for an exporter.
const EXPORTING_GROWTH: usize = 4;

pub(super) struct Decoder {
    pub export: Export,
    pub form: Form,
    pub max_bytes: usize,
}

impl Decoder {
    /// Takes no more than `memory`.
    pub fn decode(&self, mut memory: Reservation) -> Result<Decoded, Undecoded> {
        let Export {
            format,
            compression,
            body,
            ..
        } = &self.export;
        let bytes = self.expand(&memory)?;
        let (content, damage) = self.parse(&bytes, &memory)?;
        if content.repeated_bytes() > MOST_REPEATED_BYTES {
            let limit = MOST_REPEATED_BYTES >> 30;
            let why = format!(
                "its resources and scopes, repeated for each record, take over {limit} GiB"
            );
            return Err(RefusedRequest::invalid(why).into());
        }
        let held = content.heap_bytes() + BOOKKEEPING_BYTES;
        let at_most = match content.form() {
            Form::Encoded => held.saturating_mul(EXPORTING_GROWTH),
            _ => held,
        };
        if at_most > memory.budget().ceiling() {
            return Err(
                RefusedRequest::from(BodyError::TooCostly(memory.budget().ceiling())).into(),
            );
        }
        memory.resize(held);
        let metadata = [
            (FORMAT_KEY, format.name()),
            (COMPRESSION_KEY, compression.name()),
        ];
        Ok(Decoded {
            request: RawRequest::new(&metadata, body.bytes.clone()),
            content,
            memory,
            damage,
        })
    }

    fn expand(&self, memory: &Reservation) -> Result<Bytes, Undecoded> {
        let Export {
            compression, body, ..
        } = &self.export;
        if *compression == Compression::Identity || body.bytes.is_empty() {
            // A small body may be a part of its connection's buffer, and would keep all of that.
            let is_kept = self.form == Form::Encoded && self.export.is_small();
            return Ok(if is_kept {
                Bytes::copy_from_slice(&body.bytes)
            } else {
                body.bytes.clone()
            });
        }
        let expanded = compression.expand(&body.bytes, |size| match size {
            _ if size > self.max_bytes => Err(RefusedRequest::too_large(self.max_bytes).into()),
            _ if size > memory.bytes() => Err(more_than(memory, size)),
            _ => Ok(()),
        });
        Ok(expanded?.into_boxed_slice().into())
    }

    fn parse(
        &self,
        bytes: &Bytes,
        memory: &Reservation,
    ) -> Result<(Content, Option<Damage>), Undecoded> {
        let Export { signal, format, .. } = self.export;
        let mut limits = Limits::default();
        limits.max_expanded_bytes = self.max_bytes;
        limits.max_list_bytes = bytes
            .len()
            .saturating_mul(USUAL_GROWTH)
            .max(LEAST_LIST_BYTES);
        if self.form == Form::Encoded
            && let Some(encoded) = format.check(bytes, signal, &limits)
        {
            return Ok((encoded.into(), None));
        }
        // Its text is held twice: as it came, and in its records.
        let room = memory
            .bytes()
            .saturating_sub(2 * bytes.len())
            .max(LEAST_LIST_BYTES);
        let most = memory
            .budget()
            .limit()
            .max(bytes.len().saturating_mul(DENSEST_REAL_DATA));
        limits.max_list_bytes = room.min(most);
        match format.parse(bytes, signal, &limits) {
            Ok(found) => Ok((only(found.data, signal)?.into(), found.damage)),
            Err(error) if error.is_shortage() && room < most => {
                Err(more_than(memory, 2 * bytes.len() + room))
            }
            Err(error) => Err(RefusedRequest::invalid(error.to_string()).into()),
        }
    }
}

/// What to try next for a request that needs more than `bytes`, which `memory` does not cover.
fn more_than(memory: &Reservation, bytes: usize) -> Undecoded {
    let ceiling = memory.budget().ceiling();
    if memory.bytes() >= ceiling {
        return RefusedRequest::from(BodyError::TooCostly(ceiling)).into();
    }
    Undecoded::Needs(bytes.saturating_mul(2).min(ceiling))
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
            .expand::<RefusedRequest>(&request.body, |_| Ok(()))
            .map_err(|refusal| refusal.message)?;
        let found = format.parse(&bytes, signal, &limits)?;
        Ok(only(found.data, signal).map_err(|refusal| refusal.message)?)
    }
}
