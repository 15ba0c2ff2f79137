//! The body of an insert: rows compressed block by block, in ClickHouse's own framing.
//!
//! The framing is done here because the client's compressed blocks can be sent only once and cannot
//! be opened again, while a retry needs the same bytes and the search for a bad row needs the rows.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use lz4::block::CompressionMode::FAST;

/// Rows are still in the cache when they are compressed, and LZ4 is fastest on blocks under 64 KiB.
const BLOCK_BYTES: usize = 60 * 1024;
/// Against the default of 1, this takes a third less CPU for an eighth more bytes.
const LZ4_ACCELERATION: i32 = 8;
const CHECKSUM_BYTES: usize = 16;
/// The checksum, the method, and the sizes with and without compression.
const FRAME_HEADER_BYTES: usize = CHECKSUM_BYTES + 9;
const ZSTD_LEVEL: i32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    None,
    Lz4,
    Zstd,
}

impl Codec {
    /// Appends `plain` as one frame. `scratch` is reused so that it need not be zeroed again.
    fn compress(self, plain: &[u8], scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> io::Result<()> {
        let bound = lz4::block::compress_bound(plain.len())?
            .max(zstd::zstd_safe::compress_bound(plain.len()));
        scratch.resize(scratch.len().max(bound), 0);
        let (method, size) = match self {
            Self::None => return io::Write::write_all(out, plain),
            Self::Lz4 => (
                0x82,
                lz4::block::compress_to_buffer(
                    plain,
                    Some(FAST(LZ4_ACCELERATION)),
                    false,
                    scratch,
                )?,
            ),
            Self::Zstd => (
                0x90,
                zstd::bulk::compress_to_buffer(plain, &mut scratch[..], ZSTD_LEVEL)?,
            ),
        };
        let start = out.len();
        out.extend_from_slice(&[0; CHECKSUM_BYTES]);
        out.push(method);
        for size in [FRAME_HEADER_BYTES - CHECKSUM_BYTES + size, plain.len()] {
            out.extend_from_slice(&u32::try_from(size).map_err(io::Error::other)?.to_le_bytes());
        }
        out.extend_from_slice(&scratch[..size]);
        let (checksum, checked) = out[start..].split_at_mut(CHECKSUM_BYTES);
        checksum.copy_from_slice(
            &cityhash_rs::cityhash_102_128(checked)
                .rotate_right(64)
                .to_le_bytes(),
        );
        Ok(())
    }

    fn decompress(self, frame: &[u8], size: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(frame.to_vec()),
            Self::Lz4 => lz4::block::decompress(
                &frame[FRAME_HEADER_BYTES..],
                Some(size.try_into().map_err(io::Error::other)?),
            ),
            Self::Zstd => zstd::bulk::decompress(&frame[FRAME_HEADER_BYTES..], size),
        }
    }
}

/// A place in an insert. A row that is left out keeps its place, so that the others' never shift.
#[derive(Debug, Clone, Copy)]
struct Slot {
    record: usize,
    /// 0 if the row is left out.
    bytes: usize,
}

/// A frame that holds whole rows.
#[derive(Debug, Clone)]
struct Block {
    slots: Range<usize>,
    frame: Range<usize>,
}

/// A [`Body`] in the making.
pub(crate) struct BodyWriter {
    codec: Codec,
    frames: Vec<u8>,
    blocks: Vec<Block>,
    slots: Vec<Slot>,
    plain: Vec<u8>,
}

impl BodyWriter {
    pub fn new(codec: Codec, header: &[u8], scratch: &mut Vec<u8>) -> io::Result<Self> {
        let mut frames = Vec::new();
        codec.compress(header, scratch, &mut frames)?;
        Ok(Self {
            codec,
            frames,
            blocks: Vec::new(),
            slots: Vec::new(),
            plain: Vec::new(),
        })
    }

    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The size of what has been written, compressed or not yet.
    pub fn bytes(&self) -> usize {
        self.frames.len() + self.plain.len()
    }

    /// Adds the row that `write` appends. If that fails, the row is left out.
    #[inline]
    pub fn push<E>(
        &mut self,
        record: usize,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.plain.len();
        let result = write(&mut self.plain).inspect_err(|_| self.plain.truncate(start));
        self.slots.push(Slot {
            record,
            bytes: self.plain.len() - start,
        });
        result
    }

    #[inline]
    pub fn compress_if_full(&mut self, scratch: &mut Vec<u8>) -> io::Result<()> {
        if self.plain.len() < BLOCK_BYTES {
            Ok(())
        } else {
            self.compress(scratch)
        }
    }

    fn compress(&mut self, scratch: &mut Vec<u8>) -> io::Result<()> {
        let first_slot = self.blocks.last().map_or(0, |block| block.slots.end);
        let start = self.frames.len();
        self.codec
            .compress(&self.plain, scratch, &mut self.frames)?;
        self.blocks.push(Block {
            slots: first_slot..self.slots.len(),
            frame: start..self.frames.len(),
        });
        self.plain.clear();
        Ok(())
    }

    pub fn finish(mut self, scratch: &mut Vec<u8>) -> io::Result<Body> {
        if !self.plain.is_empty() {
            self.compress(scratch)?;
        }
        let frames = self.frames.into_boxed_slice().into();
        Ok(Body {
            codec: self.codec,
            frames,
            blocks: self.blocks,
            slots: self.slots,
        })
    }
}

/// The header's frame, then the rows' frames.
#[derive(Clone)]
pub(crate) struct Body {
    codec: Codec,
    frames: Bytes,
    blocks: Vec<Block>,
    slots: Vec<Slot>,
}

impl Body {
    pub fn slots(&self) -> usize {
        self.slots.len()
    }

    /// The record number of each slot.
    pub fn records(&self) -> Vec<usize> {
        self.slots.iter().map(|slot| slot.record).collect()
    }

    /// Whether any row of `slots` is not left out.
    pub fn has_rows(&self, slots: Range<usize>) -> bool {
        self.slots[slots].iter().any(|slot| slot.bytes > 0)
    }

    pub fn heap_bytes(&self) -> usize {
        self.frames.len() + self.slots.capacity() * size_of::<Slot>()
    }

    /// What to send for `slots`. Only the blocks at its two ends are compressed again.
    pub fn piece(&self, slots: Range<usize>) -> io::Result<Bytes> {
        if slots.len() == self.slots.len() {
            return Ok(self.frames.clone());
        }
        let header_end = self
            .blocks
            .first()
            .map_or(self.frames.len(), |block| block.frame.start);
        let mut out = self.frames[..header_end].to_vec();
        for (block, wanted) in self.overlapping(slots) {
            if wanted == block.slots {
                out.extend_from_slice(&self.frames[block.frame.clone()]);
            } else {
                self.codec
                    .compress(&self.plain(block, wanted)?, &mut Vec::new(), &mut out)?;
            }
        }
        Ok(out.into())
    }

    /// Visits the RowBinary of each row in `slots`.
    pub fn for_each_row(
        &self,
        slots: Range<usize>,
        mut visit: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        for (block, wanted) in self.overlapping(slots) {
            let plain = self.plain(block, wanted.clone())?;
            self.slots[wanted]
                .iter()
                .filter(|slot| slot.bytes > 0)
                .fold(&plain[..], |rest, slot| {
                    visit(&rest[..slot.bytes]);
                    &rest[slot.bytes..]
                });
        }
        Ok(())
    }

    /// The same slots under another header. `write` is given a slot and its row, and may leave it
    /// out.
    pub fn rewritten(
        &self,
        header: &[u8],
        mut write: impl FnMut(usize, &[u8], &mut Vec<u8>) -> Result<(), ()>,
    ) -> io::Result<Self> {
        let scratch = &mut Vec::new();
        let mut writer = BodyWriter::new(self.codec, header, scratch)?;
        writer.slots.reserve_exact(self.slots.len());
        for block in &self.blocks {
            let plain = self.plain(block, block.slots.clone())?;
            let mut rest = &plain[..];
            for index in block.slots.clone() {
                let Slot { record, bytes } = self.slots[index];
                let (row, after) = rest.split_at(bytes);
                rest = after;
                // Whoever leaves a row out keeps the reason.
                let _ = writer.push(record, |out| {
                    if row.is_empty() {
                        Ok(())
                    } else {
                        write(index, row, out)
                    }
                });
                writer.compress_if_full(scratch)?;
            }
        }
        // Slots after the last block hold no rows.
        writer
            .slots
            .extend_from_slice(&self.slots[writer.slots.len()..]);
        writer.finish(scratch)
    }

    /// The blocks that hold rows of `slots`, each with its share of them.
    fn overlapping(&self, slots: Range<usize>) -> impl Iterator<Item = (&Block, Range<usize>)> {
        let share =
            move |block: &Block| slots.start.max(block.slots.start)..slots.end.min(block.slots.end);
        let shares = self.blocks.iter().map(move |block| (block, share(block)));
        shares.filter(|(_, share)| !share.is_empty() && self.has_rows(share.clone()))
    }

    fn plain(&self, block: &Block, wanted: Range<usize>) -> io::Result<Vec<u8>> {
        let offset = |slot| {
            self.slots[block.slots.start..slot]
                .iter()
                .map(|slot| slot.bytes)
                .sum()
        };
        let mut plain = self
            .codec
            .decompress(&self.frames[block.frame.clone()], offset(block.slots.end))?;
        plain.truncate(offset(wanted.end));
        plain.drain(..offset(wanted.start));
        Ok(plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: usize = 1000;

    /// Every seventh row is left out.
    fn row(number: usize) -> Vec<u8> {
        format!("{number},").repeat(number % 7 * 50).into_bytes()
    }

    fn unframe(codec: Codec, mut frames: &[u8]) -> Vec<u8> {
        let mut plain = Vec::new();
        while codec != Codec::None && !frames.is_empty() {
            let size =
                |at: usize| u32::from_le_bytes(frames[at..at + 4].try_into().unwrap()) as usize;
            let (frame, rest) = frames.split_at(CHECKSUM_BYTES + size(17));
            plain.extend(codec.decompress(frame, size(21)).unwrap());
            frames = rest;
        }
        [&plain, frames].concat()
    }

    #[test]
    fn any_piece_holds_the_header_and_exactly_its_rows() {
        for codec in [Codec::None, Codec::Lz4, Codec::Zstd] {
            let scratch = &mut Vec::new();
            let mut writer = BodyWriter::new(codec, b"header", scratch).unwrap();
            for number in 0..ROWS {
                let _ = writer.push(number, |out| {
                    out.extend(if number % 7 == 0 {
                        b"half a row".to_vec()
                    } else {
                        row(number)
                    });
                    if number % 7 == 0 { Err(()) } else { Ok(()) }
                });
                writer.compress_if_full(scratch).unwrap();
            }
            let body = writer.finish(scratch).unwrap();
            assert!(body.blocks.len() > 3);
            for slots in [
                0..ROWS,
                0..1,
                1..2,
                100..900,
                500..ROWS,
                body.blocks[1].slots.clone(),
            ] {
                let rows: Vec<_> = slots
                    .clone()
                    .map(row)
                    .filter(|row| !row.is_empty())
                    .collect();
                let piece = unframe(codec, &body.piece(slots.clone()).unwrap());
                assert!(
                    piece == [b"header".to_vec(), rows.concat()].concat(),
                    "{codec:?} {slots:?}"
                );
                let mut visited = Vec::new();
                body.for_each_row(slots, |row| visited.push(row.to_vec()))
                    .unwrap();
                assert!(visited == rows);
            }
        }
    }
}
