//! gzip and zstd, told by their first bytes.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, Read};

use libdeflater::{CompressionLvl, Compressor};
use zstd::zstd_safe;

use crate::{DecodeError, Limits};

/// A thread keeps a buffer up to this size for its next object.
const MAX_KEPT_BYTES: usize = 20 << 20;
/// Deflate cannot compress by more than this.
const MAX_GZIP_RATIO: usize = 1032;
/// The guess when a compressed input does not state a believable size.
const USUAL_RATIO: usize = 12;
const GZIP_HEADER_BYTES: usize = 10;

thread_local! {
    static SPARE_BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static INFLATER: RefCell<libdeflater::Decompressor> = RefCell::new(libdeflater::Decompressor::new());
}

/// The two formats that archives, log files and OTLP share.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Compression {
    /// Any number of gzip members.
    Gzip,
    /// Any number of zstd frames.
    Zstd,
}

impl Compression {
    /// The format that `bytes` begin with.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which parallel compressors begin.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Compresses `plain` at a `level` of the format's own scale, on which 1 is fast.
    pub fn compress(self, plain: &[u8], level: i32) -> io::Result<Vec<u8>> {
        if self == Self::Zstd {
            return zstd::bulk::compress(plain, level);
        }
        let mut compressor = Compressor::new(CompressionLvl::new(level).unwrap_or_default());
        let mut packed = vec![0; compressor.gzip_compress_bound(plain.len())];
        let length = compressor
            .gzip_compress(plain, &mut packed)
            .map_err(io::Error::other)?;
        packed.truncate(length);
        Ok(packed)
    }

    /// Reads every member or frame of `packed`. The caller must limit how much it takes.
    pub fn decoder<'a>(
        self,
        packed: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        })
    }

    /// `gzip` or `zstd`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }

    /// Why decompressing has failed, `offset` bytes into its input.
    pub(crate) fn explain(self, error: &io::Error, offset: u64) -> String {
        let state = if error.kind() == io::ErrorKind::UnexpectedEof {
            "truncated"
        } else {
            "damaged"
        };
        format!("{state} {} data near byte {offset}: {error}", self.name())
    }

    /// Decompresses every member or frame, but stops as soon as there are more than `room` bytes.
    pub(crate) fn expand(self, bytes: &[u8], room: usize) -> Result<Expanded, DecodeError> {
        let mut expanded = Expanded {
            buffer: SPARE_BUFFER.take(),
            length: 0,
        };
        if self == Self::Gzip && inflate_single_member(bytes, room, &mut expanded) {
            return Ok(expanded);
        }
        expanded.buffer.clear();
        let mut unread = bytes;
        let most = (room as u64).saturating_add(1);
        let outcome = self
            .decoder(unread.by_ref())
            .and_then(|decoder| decoder.take(most).read_to_end(&mut expanded.buffer));
        let offset = (bytes.len() - unread.len()) as u64;
        expanded.length =
            outcome.map_err(|error| DecodeError::new(self.explain(&error, offset)))?;
        Ok(expanded)
    }
}

/// Decompressed bytes, in a buffer that goes back to the thread.
pub(crate) struct Expanded {
    /// May be longer than the contents, so that it need not be zeroed again for the next object.
    buffer: Vec<u8>,
    length: usize,
}

impl Expanded {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

impl Drop for Expanded {
    fn drop(&mut self) {
        if self.buffer.capacity() <= MAX_KEPT_BYTES {
            SPARE_BUFFER.set(std::mem::take(&mut self.buffer));
        }
    }
}

/// The usual case, through libdeflate, which is twice as fast as streaming but needs to know the
/// size.
fn inflate_single_member(bytes: &[u8], room: usize, expanded: &mut Expanded) -> bool {
    let Some(size) = gzip_stated_size(bytes).filter(|&size| size <= room) else {
        return false;
    };
    // libdeflate stops after one member without saying where. But a member ends with its size, so
    // if it has the size that ends the input, and those four bytes occur nowhere else, then nothing
    // follows it.
    let body = &bytes[GZIP_HEADER_BYTES..];
    let stated = &bytes[bytes.len() - 4..];
    if memchr::memmem::find(body, stated) != Some(body.len() - 4) {
        return false;
    }
    if expanded.buffer.len() < size {
        expanded.buffer = vec![0; size + size / 8];
    }
    expanded.length = size;
    INFLATER
        .with_borrow_mut(|inflater| inflater.gzip_decompress(bytes, &mut expanded.buffer[..size]))
        == Ok(size)
}

/// The size of the last member, unless the trailer cannot be right.
fn gzip_stated_size(bytes: &[u8]) -> Option<usize> {
    let size = u32::from_le_bytes(*bytes.get(GZIP_HEADER_BYTES..)?.last_chunk()?) as usize;
    (size <= bytes.len().saturating_mul(MAX_GZIP_RATIO)).then_some(size)
}

/// The size of the only frame, if there is only one and it says.
fn zstd_stated_size(bytes: &[u8]) -> Option<usize> {
    let size = zstd_safe::get_frame_content_size(bytes).ok()??;
    usize::try_from(size)
        .ok()
        .filter(|_| zstd_safe::find_frame_compressed_size(bytes) == Ok(bytes.len()))
}

/// About how many bytes an object holds once decompressed, from its headers alone. Never trust it
/// as a bound.
pub fn expanded_size_hint(bytes: &[u8]) -> usize {
    let stated = match Compression::of(bytes) {
        Some(Compression::Gzip) => gzip_stated_size(bytes),
        Some(Compression::Zstd) => zstd_stated_size(bytes),
        None if bytes.get(4..).and_then(Compression::of).is_some() => None,
        None => return bytes.len(),
    };
    // Far less than the input means that the trailer speaks for only the last of several members.
    let believable = stated.filter(|&size| size >= bytes.len() / 2);
    believable
        .unwrap_or(bytes.len().saturating_mul(USUAL_RATIO))
        .min(Limits::default().max_expanded_bytes)
}
