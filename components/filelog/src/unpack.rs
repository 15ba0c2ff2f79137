//! Reads a compressed file at the offsets of its text, with no temporary file.
//!
//! Going back means unpacking from the start, so the two places that identify a file, its ends, are
//! remembered.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use freshet_codec::Compression;

use crate::identity::TAIL_BYTES;

const BLOCK_BYTES: usize = 64 << 10;
/// The largest `fingerprint_size`.
const MAX_HEAD_BYTES: usize = 1 << 20;

/// How the text ends.
pub struct Ending {
    pub length: u64,
    /// It ends because the rest cannot be unpacked.
    pub is_damaged: bool,
    last_bytes: Vec<u8>,
}

pub struct Unpacker {
    file: Arc<File>,
    codec: Compression,
    head: Vec<u8>,
    ending: Option<Ending>,
    stream: Option<Stream>,
}

impl Unpacker {
    pub fn new(file: Arc<File>, codec: Compression) -> Self {
        Self {
            file,
            codec,
            head: Vec::new(),
            ending: None,
            stream: None,
        }
    }

    pub fn read_at(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        if offset == 0 && length <= MAX_HEAD_BYTES {
            if self.head.len() < length {
                self.head = self.new_stream()?.read_at(0, length)?;
            }
            return Ok(first(&self.head, length));
        }
        if let Some(ending) = &self.ending
            && let Some(skipped) =
                offset.checked_sub(ending.length - ending.last_bytes.len() as u64)
        {
            return Ok(first(
                ending
                    .last_bytes
                    .get(skipped as usize..)
                    .unwrap_or_default(),
                length,
            ));
        }
        let reusable = self.stream.take().filter(|stream| stream.start <= offset);
        let mut stream = reusable.map_or_else(|| self.new_stream(), Ok)?;
        let bytes = stream.read_at(offset, length)?;
        self.stream = Some(stream);
        Ok(bytes)
    }

    /// The first call unpacks the whole file.
    pub fn ending(&mut self) -> io::Result<&Ending> {
        let ending = self
            .ending
            .take()
            .map_or_else(|| self.new_stream()?.read_to_end(), Ok)?;
        Ok(self.ending.insert(ending))
    }

    fn new_stream(&self) -> io::Result<Stream> {
        let packed = Packed {
            file: self.file.clone(),
            offset: 0,
        };
        let decoder = self
            .codec
            .decoder(io::BufReader::with_capacity(BLOCK_BYTES, packed))?;
        Ok(Stream {
            decoder,
            start: 0,
            buffer: Vec::new(),
            is_damaged: false,
        })
    }
}

fn first(bytes: &[u8], length: usize) -> Vec<u8> {
    bytes[..length.min(bytes.len())].to_vec()
}

/// One pass over the text.
struct Stream {
    decoder: Box<dyn Read + Send>,
    /// The offset of `buffer`, which ends where the decoder goes on.
    start: u64,
    buffer: Vec<u8>,
    is_damaged: bool,
}

impl Stream {
    fn read_at(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.discard_before(offset);
        while (self.start < offset || self.buffer.len() < length) && self.unpack_block()? {
            self.discard_before(offset);
        }
        Ok(first(&self.buffer, length))
    }

    fn read_to_end(mut self) -> io::Result<Ending> {
        while self.unpack_block()? {
            self.discard_before(self.end().saturating_sub(TAIL_BYTES as u64));
        }
        Ok(Ending {
            length: self.end(),
            is_damaged: self.is_damaged,
            last_bytes: self.buffer,
        })
    }

    fn end(&self) -> u64 {
        self.start + self.buffer.len() as u64
    }

    fn discard_before(&mut self, offset: u64) {
        let count = offset.min(self.end()).saturating_sub(self.start);
        self.buffer.drain(..count as usize);
        self.start += count;
    }

    /// Says whether there was any more. Every pass asks for the same blocks, and so meets damage at
    /// the same offset.
    fn unpack_block(&mut self) -> io::Result<bool> {
        if self.is_damaged {
            return Ok(false);
        }
        let mut block = vec![0; BLOCK_BYTES];
        match self.decoder.read(&mut block) {
            Ok(count) => {
                self.buffer.extend(&block[..count]);
                Ok(count > 0)
            }
            Err(error) if error.raw_os_error().is_some() => Err(error),
            Err(_) => {
                self.is_damaged = true;
                Ok(false)
            }
        }
    }
}

/// Reads a file with a cursor of its own, so that several passes share one descriptor.
struct Packed {
    file: Arc<File>,
    offset: u64,
}

impl Read for Packed {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(bytes, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
