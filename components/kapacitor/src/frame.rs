//! Frames: a length as a varint, then that many bytes.

use bytes::{Buf, Bytes, BytesMut};

/// The longest payload that is read. It is also the limit of a snapshot, which comes back as one
/// frame.
pub const MAX_FRAME: usize = 64 << 20;
const MAX_PREFIX: usize = 10;

/// Why the frames cannot be read any further.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The length is over the limit, or is no varint.
    #[error("the frame at byte {offset} is longer than the limit of {limit} bytes")]
    TooLong {
        /// Where the frame starts in the input.
        offset: u64,
        /// The limit.
        limit: usize,
    },
    /// The input ended inside a frame.
    #[error("the input ends inside the frame at byte {offset}")]
    Truncated {
        /// Where the frame starts in the input.
        offset: u64,
    },
}

/// Finds whole frames in bytes that arrive in any pieces. Memory follows what arrived, not what a
/// prefix promises.
pub struct FrameReader {
    buffer: BytesMut,
    offset: u64,
    limit: usize,
}

impl FrameReader {
    /// A reader of payloads of at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            buffer: BytesMut::new(),
            offset: 0,
            limit,
        }
    }

    /// Where to append the next bytes.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// Takes all the whole frames so far, for [`payloads`]. Those before a bad one come first, and
    /// the error next time.
    pub fn take(&mut self) -> Result<Option<Bytes>, FrameError> {
        let mut rest = &self.buffer[..];
        let refused = loop {
            match prefix(rest) {
                Some((_, length)) if length > self.limit as u64 => break true,
                Some((size, length)) if length <= (rest.len() - size) as u64 => {
                    rest.advance(size + length as usize)
                }
                _ => break false,
            }
        };
        match self.buffer.len() - rest.len() {
            0 if refused => Err(FrameError::TooLong {
                offset: self.offset,
                limit: self.limit,
            }),
            0 => Ok(None),
            whole => {
                self.offset += whole as u64;
                Ok(Some(self.buffer.split_to(whole).freeze()))
            }
        }
    }

    /// Checks that the input may end here.
    pub fn finish(&self) -> Result<(), FrameError> {
        if self.buffer.is_empty() {
            Ok(())
        } else {
            Err(FrameError::Truncated {
                offset: self.offset,
            })
        }
    }
}

/// The payloads of the whole frames that `frames` starts with.
pub fn payloads(mut frames: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (size, length) = prefix(frames)?;
        let (payload, rest) = frames[size..].split_at_checked(length.try_into().ok()?)?;
        frames = rest;
        Some(payload)
    })
}

/// Appends a frame.
pub(crate) fn put(out: &mut Vec<u8>, payload: &[u8]) {
    prost::encoding::encode_varint(payload.len() as u64, out);
    out.extend_from_slice(payload);
}

/// The prefix's own size and the length that it gives, once it is all there. One that overflows
/// gives `u64::MAX`.
fn prefix(bytes: &[u8]) -> Option<(usize, u64)> {
    let mut length = 0_u128;
    for (index, byte) in bytes.iter().take(MAX_PREFIX).enumerate() {
        length |= u128::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Some((index + 1, length.try_into().unwrap_or(u64::MAX)));
        }
    }
    (bytes.len() >= MAX_PREFIX).then_some((MAX_PREFIX, u64::MAX))
}
