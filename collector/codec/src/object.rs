//! Working out what an archived object is from its bytes, and taking it apart.

use std::collections::BTreeMap;

use freshet_model::{Data, Signal};

use crate::compression::Compression;
use crate::json::BYTE_ORDER_MARK;
use crate::limits::Allowance;
use crate::{DecodeError, Limits, json, protobuf};

/// Enough for a file of length-prefixed zstd frames that was gzipped twice on its way to a bucket.
const MAX_LAYERS: usize = 4;

/// Decodes a whole archived object into at most one [`Data`] for each signal, in signal order, or fails as a whole.
///
/// `named` is the signal that the object's name gives. Protobuf needs it; JSON says for itself what it holds.
pub fn decode_object(bytes: &[u8], named: Option<Signal>, limits: &Limits) -> Result<Vec<Data>, DecodeError> {
    let (allowance, found) = (Allowance::new(limits), BTreeMap::new());
    let mut object = Object { named, limits, expanded: [0; _], allowance, found };
    object.layer(bytes, 0)?;
    Ok(object.found.into_values().collect())
}

struct Object<'a> {
    named: Option<Signal>,
    limits: &'a Limits,
    /// The bytes met so far under each number of layers. The limit applies to each sum.
    expanded: [usize; MAX_LAYERS + 1],
    allowance: Allowance,
    found: BTreeMap<Signal, Data>,
}

impl Object<'_> {
    fn layer(&mut self, bytes: &[u8], depth: usize) -> Result<(), DecodeError> {
        self.expanded[depth] += bytes.len();
        self.limits.check_size(self.expanded[depth])?;
        let compression = Compression::of(bytes);
        if compression.is_none() && !is_length_prefixed(bytes) {
            return self.requests(bytes);
        }
        if depth == MAX_LAYERS {
            return Err(DecodeError::new(format!(
                "more than {MAX_LAYERS} layers of compression and framing"
            )));
        }
        let Some(compression) = compression else { return self.frames(bytes, depth + 1) };
        let expanded =
            compression.expand(bytes, self.limits.max_expanded_bytes - self.expanded[depth + 1])?;
        self.layer(expanded.bytes(), depth + 1)
            .map_err(|error| error.within(format_args!("inside the {} data", compression.name())))
    }

    fn frames(&mut self, bytes: &[u8], depth: usize) -> Result<(), DecodeError> {
        let mut rest = bytes;
        let mut number = 0;
        while !rest.is_empty() {
            number += 1;
            let offset = bytes.len() - rest.len();
            self.frame(&mut rest, depth).map_err(|error| {
                error.within(format_args!("length-prefixed request {number}, from byte {offset}"))
            })?;
        }
        Ok(())
    }

    fn frame(&mut self, rest: &mut &[u8], depth: usize) -> Result<(), DecodeError> {
        // An empty request has a length of zero, but a run of zeros is what a crash leaves in place of data.
        if rest.starts_with(&[0; 16]) {
            return Err(DecodeError::new("damaged: found a run of zero bytes"));
        }
        let Some((frame, after)) = split_frame(rest) else {
            return Err(DecodeError::new(format!(
                "truncated: the input ends after {} of its bytes",
                rest.len()
            )));
        };
        *rest = after;
        if frame.is_empty() { Ok(()) } else { self.layer(frame, depth) }
    }

    fn requests(&mut self, bytes: &[u8]) -> Result<(), DecodeError> {
        let text = bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(bytes).trim_ascii_start();
        if matches!(text.first(), None | Some(b'{' | b'[')) {
            return match json::decode(bytes, &mut self.allowance) {
                Ok(signals) => {
                    signals.into_iter().for_each(|data| self.add(data));
                    Ok(())
                }
                // Protobuf whose first group is 123 bytes long starts with a newline and a brace.
                Err(_) if protobuf::has_request_outline(bytes, self.allowance) => self.protobuf(bytes),
                Err(error) => Err(error),
            };
        }
        match bytes {
            [protobuf::FIRST_BYTE, ..] => self.protobuf(bytes),
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                Err(DecodeError::new("the text is UTF-16; save it as UTF-8"))
            }
            _ => {
                let start = bytes[..bytes.len().min(16)].escape_ascii();
                Err(DecodeError::new(format!(
                    "not OTLP: expected JSON or protobuf but found \"{start}\" at byte 0"
                )))
            }
        }
    }

    fn protobuf(&mut self, bytes: &[u8]) -> Result<(), DecodeError> {
        let Some(signal) = self.named else {
            return Err(DecodeError::new(
                "protobuf does not say which signal it holds, and the name does not say logs, metrics or traces",
            ));
        };
        let data = protobuf::decode(bytes, signal, &mut self.allowance)?;
        self.add(data);
        Ok(())
    }

    fn add(&mut self, data: Data) {
        match self.found.get_mut(&data.signal()) {
            Some(earlier) => earlier.append(data),
            None => drop(self.found.insert(data.signal(), data)),
        }
    }
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

/// A first byte below 8 can start neither JSON nor protobuf, and covers first requests of up to 128 MiB. Past that, the
/// lengths must add up to the input's.
fn is_length_prefixed(bytes: &[u8]) -> bool {
    let mut frames = std::iter::successors(split_frame(bytes), |(_, rest)| split_frame(rest));
    matches!(bytes.first(), Some(0..8)) || frames.any(|(_, rest)| rest.is_empty())
}
