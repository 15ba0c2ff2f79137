//! ClickHouse's own framing of compressed data.
//!
//! It is done here because the client's compressed blocks can be sent only once, while a retry
//! needs the same bytes.

use std::io;

use bytes::Bytes;
use lz4::block::CompressionMode::FAST;

/// Bytes are still in the cache when they are compressed, and LZ4 is fastest under 64 KiB.
const FRAME_BYTES: usize = 60 * 1024;
/// Against the default of 1, this takes a third less CPU for an eighth more bytes.
const LZ4_ACCELERATION: i32 = 8;
const ZSTD_LEVEL: i32 = 1;
const CHECKSUM_BYTES: usize = 16;
/// The checksum, the method, and the sizes with and without compression.
pub(crate) const HEADER_BYTES: usize = CHECKSUM_BYTES + 9;
const METHOD_NONE: u8 = 0x02;
const METHOD_LZ4: u8 = 0x82;
const METHOD_ZSTD: u8 = 0x90;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    None,
    Lz4,
    Zstd,
}

/// Compresses what it is given, a frame at a time.
pub(crate) struct FrameWriter {
    codec: Codec,
    plain: Vec<u8>,
    scratch: Vec<u8>,
    frames: Vec<u8>,
    failure: Option<io::Error>,
}

impl FrameWriter {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            plain: Vec::new(),
            scratch: Vec::new(),
            frames: Vec::new(),
            failure: None,
        }
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        if self.plain.len() + bytes.len() <= FRAME_BYTES {
            self.plain.extend_from_slice(bytes);
        } else {
            self.put_across_frames(bytes);
        }
    }

    /// Puts `bytes` so many `times`.
    #[inline]
    pub fn repeat(&mut self, bytes: &[u8], mut times: usize) {
        while times > 0 && !bytes.is_empty() {
            self.put(bytes);
            times -= 1;
            // The copies that fit this frame are made by doubling.
            let Some(start) = self
                .plain
                .len()
                .checked_sub(bytes.len())
                .filter(|_| times > 0)
            else {
                continue;
            };
            let copies = times.min((FRAME_BYTES - self.plain.len()) / bytes.len());
            let end = self.plain.len() + copies * bytes.len();
            while self.plain.len() < end {
                let length = (self.plain.len() - start).min(end - self.plain.len());
                self.plain.extend_from_within(start..start + length);
            }
            times -= copies;
        }
    }

    pub fn finish(mut self) -> io::Result<Bytes> {
        self.end_frame();
        self.failure
            .map_or(Ok(self.frames.into_boxed_slice().into()), Err)
    }

    #[cold]
    fn put_across_frames(&mut self, bytes: &[u8]) {
        for part in bytes.chunks(FRAME_BYTES) {
            self.end_frame();
            self.plain.extend_from_slice(part);
        }
    }

    fn end_frame(&mut self) {
        if !self.plain.is_empty()
            && let Err(error) = self.compress()
        {
            self.failure = Some(error);
        }
        self.plain.clear();
    }

    fn compress(&mut self) -> io::Result<()> {
        let Self {
            plain,
            scratch,
            frames,
            ..
        } = self;
        let bound = lz4::block::compress_bound(plain.len())?
            .max(zstd::zstd_safe::compress_bound(plain.len()));
        scratch.resize(scratch.len().max(bound), 0);
        let (method, size) = match self.codec {
            Codec::None => return io::Write::write_all(frames, plain),
            Codec::Lz4 => {
                let mode = Some(FAST(LZ4_ACCELERATION));
                (
                    METHOD_LZ4,
                    lz4::block::compress_to_buffer(plain, mode, false, scratch)?,
                )
            }
            Codec::Zstd => (
                METHOD_ZSTD,
                zstd::bulk::compress_to_buffer(plain, &mut scratch[..], ZSTD_LEVEL)?,
            ),
        };
        let start = frames.len();
        frames.extend_from_slice(&[0; CHECKSUM_BYTES]);
        frames.push(method);
        for size in [HEADER_BYTES - CHECKSUM_BYTES + size, plain.len()] {
            frames.extend_from_slice(&(size as u32).to_le_bytes());
        }
        frames.extend_from_slice(&scratch[..size]);
        let (checksum, checked) = frames[start..].split_at_mut(CHECKSUM_BYTES);
        let hash = cityhash_rs::cityhash_102_128(checked);
        checksum.copy_from_slice(&hash.rotate_right(64).to_le_bytes());
        Ok(())
    }
}

/// The size of what follows a frame's `header`, and what that expands to.
pub(crate) fn sizes(header: &[u8; HEADER_BYTES]) -> (usize, usize) {
    let sizes = header[CHECKSUM_BYTES + 1..].as_chunks().0;
    let [packed, plain] = [sizes[0], sizes[1]].map(|size| u32::from_le_bytes(size) as usize);
    (packed.saturating_sub(HEADER_BYTES - CHECKSUM_BYTES), plain)
}

pub(crate) fn expand(header: &[u8; HEADER_BYTES], packed: &[u8]) -> io::Result<Vec<u8>> {
    let (_, size) = sizes(header);
    match header[CHECKSUM_BYTES] {
        METHOD_NONE => Ok(packed.to_vec()),
        METHOD_LZ4 => {
            lz4::block::decompress(packed, Some(size.try_into().map_err(io::Error::other)?))
        }
        METHOD_ZSTD => zstd::bulk::decompress(packed, size),
        other => Err(io::Error::other(format!(
            "the compression method {other:#x} is unknown"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeating_is_putting_again_and_again() {
        for (size, times) in [
            (0, 5),
            (1, 200_000),
            (7, 30_000),
            (FRAME_BYTES, 3),
            (100_001, 2),
        ] {
            let bytes = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
            let mut writer = FrameWriter::new(Codec::None);
            writer.put(b"x");
            writer.repeat(&bytes, times);
            assert!(
                writer.finish().unwrap()[1..] == bytes.repeat(times),
                "{size}"
            );
        }
    }

    #[test]
    fn frames_hold_what_was_put_in_pieces_of_any_size() {
        let pieces =
            Vec::from_iter([0, 1, 50_000, 20_000, 200_000, 7].map(|size| vec![size as u8; size]));
        for codec in [Codec::Lz4, Codec::Zstd] {
            let mut writer = FrameWriter::new(codec);
            pieces.iter().for_each(|piece| writer.put(piece));
            let frames = writer.finish().unwrap();
            let mut rest = &frames[..];
            let mut plain = Vec::new();
            while let Some((header, after)) = rest.split_first_chunk() {
                let (packed, after) = after.split_at(sizes(header).0);
                plain.extend(expand(header, packed).unwrap());
                rest = after;
            }
            assert!(plain == pieces.concat());
        }
    }
}
