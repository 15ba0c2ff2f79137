//! The part of a stream that is in memory.

use std::io::{self, BufRead, ErrorKind, Read};

use super::Stop;
use crate::DecodeError;

const READ_BYTES: usize = 64 << 10;

pub(super) struct Window<'a> {
    source: &'a mut dyn Read,
    /// Everything in it is initialised, so that reading into it needs no zeroing again.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes of the stream came before `start`.
    offset: u64,
    limit: usize,
    has_ended: bool,
    /// Why the source has ended, if not cleanly.
    failure: Option<(ErrorKind, String)>,
}

impl<'a> Window<'a> {
    /// The source may give `limit` bytes.
    pub fn new(source: &'a mut dyn Read, limit: usize) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            limit,
            has_ended: false,
            failure: None,
        }
    }

    pub fn held(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn advance(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }

    /// At least `wanted` bytes, or all that are left. It fails if those cannot be trusted.
    pub fn fill(&mut self, wanted: usize) -> Result<&[u8], Stop> {
        self.read_to(wanted);
        match &self.failure {
            Some((kind, cause)) if *kind != ErrorKind::UnexpectedEof => {
                Err(Stop::Corrupt(DecodeError::new(cause)))
            }
            _ => Ok(self.held()),
        }
    }

    /// Fails if the source has broken off.
    pub fn check_end(&self) -> Result<(), Stop> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |(_, cause)| Err(Stop::cut(cause)))
    }

    /// Passes over the bytes that `is_skipped` is true of, and says how many there were.
    pub fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) -> Result<u64, Stop> {
        let first = self.offset;
        loop {
            let bytes = self.fill(1)?;
            let length = bytes.iter().take_while(|byte| is_skipped(**byte)).count();
            let goes_on = length > 0 && length == bytes.len();
            self.advance(length);
            if !goes_on {
                return Ok(self.offset - first);
            }
        }
    }

    fn read_to(&mut self, wanted: usize) {
        if self.has_ended || self.end - self.start >= wanted {
            return;
        }
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= std::mem::take(&mut self.start);
        while !self.has_ended && self.end < wanted {
            if self.end == self.buffer.len() {
                let most = wanted.saturating_add(READ_BYTES);
                self.buffer.resize((4 * self.end).clamp(4096, most), 0);
            }
            self.read_once();
        }
    }

    fn read_once(&mut self) {
        match self.source.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.has_ended = true,
            Ok(length) => self.end += length,
            Err(error) => self.failure = Some((error.kind(), error.to_string())),
        }
        if self.offset + self.end as u64 > self.limit as u64 {
            self.failure = Some((ErrorKind::Other, crate::limits::too_large(self.limit)));
        }
        self.has_ended |= self.failure.is_some();
    }
}

/// For the layer inside, to which the source's failure is passed on.
impl BufRead for Window<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end {
            self.read_to(READ_BYTES);
        }
        match &self.failure {
            Some((kind, cause)) if self.start == self.end || *kind != ErrorKind::UnexpectedEof => {
                Err(io::Error::new(*kind, cause.clone()))
            }
            _ => Ok(self.held()),
        }
    }

    fn consume(&mut self, length: usize) {
        self.advance(length);
    }
}

impl Read for Window<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.advance(length);
        Ok(length)
    }
}
