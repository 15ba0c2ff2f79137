//! Cutting a stream into blocks of whole records, each on lines of its own.

mod values;

use std::io::{self, BufRead, ErrorKind};

use freshet_codec::DecodeError;

use self::values::Values;

/// A block ends at the last record that ends within so many bytes.
const BLOCK_BYTES: usize = 2 << 20;
/// The most that one line or one JSON record may take.
pub(crate) const MOST_LINE_BYTES: usize = 64 << 20;

/// How records are set apart.
pub(crate) enum Framing<'a> {
    /// By line ends. A record begins only on a line that the function accepts.
    Lines(&'a dyn Fn(&[u8]) -> bool),
    /// They are JSON values, with any space between them, or in arrays.
    Values,
}

/// Gives `take` each block, for as long as that returns true. Returns the first flaw.
///
/// Where blocks end depends on the bytes alone, and not on how they arrive.
pub(crate) fn split(
    source: &mut dyn BufRead,
    framing: &Framing<'_>,
    take: &mut dyn FnMut(Vec<u8>) -> bool,
) -> Option<DecodeError> {
    let mut cutter = Cutter {
        begins_record: match framing {
            Framing::Lines(begins_record) => *begins_record,
            Framing::Values => &|_| true,
        },
        open: Vec::new(),
        searched: 0,
        is_skipping: false,
        flaw: None,
    };
    let mut values = matches!(framing, Framing::Values).then(Values::default);
    let end = loop {
        let chunk = match source.fill_buf() {
            Ok([]) => break values.as_ref().map_or(Ok(()), Values::check_end),
            Ok(chunk) => &chunk[..chunk.len().min(BLOCK_BYTES)],
            Err(error) => break Err(error),
        };
        match &mut values {
            Some(values) => values.put_on_lines(chunk, &mut cutter.open),
            None => cutter.open.extend_from_slice(chunk),
        }
        let length = chunk.len();
        source.consume(length);
        while let Some(block) = cutter.next_block() {
            if !take(block) {
                return cutter.flaw;
            }
        }
    };
    cutter.finish(end, take)
}

struct Cutter<'a> {
    begins_record: &'a dyn Fn(&[u8]) -> bool,
    open: Vec<u8>,
    /// So many bytes at the start of `open` are known to hold no line end.
    searched: usize,
    /// `open` begins inside a line that is too long.
    is_skipping: bool,
    flaw: Option<DecodeError>,
}

impl Cutter<'_> {
    fn next_block(&mut self) -> Option<Vec<u8>> {
        while self.is_skipping || self.open.len() > BLOCK_BYTES {
            let Some(distance) = memchr::memchr(b'\n', &self.open[self.searched..]) else {
                if self.open.len() > MOST_LINE_BYTES || self.is_skipping {
                    self.drop_line(self.open.len());
                    self.is_skipping = true;
                }
                self.searched = self.open.len();
                return None;
            };
            let first_end = std::mem::take(&mut self.searched) + distance + 1;
            if std::mem::take(&mut self.is_skipping) || first_end > MOST_LINE_BYTES + 1 {
                self.drop_line(first_end);
                continue;
            }
            let rest = self
                .open
                .split_off(self.last_boundary().unwrap_or(first_end));
            return Some(std::mem::replace(&mut self.open, rest));
        }
        None
    }

    fn drop_line(&mut self, length: usize) {
        self.open.drain(..length);
        let limit = MOST_LINE_BYTES >> 20;
        let too_long = || DecodeError::new(format!("a line is over the limit of {limit} MiB"));
        self.flaw.get_or_insert_with(too_long);
    }

    /// The start of the last whole line that begins a record, or else of the last line.
    fn last_boundary(&self) -> Option<usize> {
        let text = &self.open[..BLOCK_BYTES];
        let mut starts = memchr::memrchr_iter(b'\n', text).map(|end| end + 1);
        let last = starts.next()?;
        let mut end = last;
        let begins_record = |start: &usize| {
            let line = &text[*start..std::mem::replace(&mut end, *start)];
            (self.begins_record)(line)
        };
        Some(starts.find(begins_record).unwrap_or(last))
    }

    fn finish(
        mut self,
        end: io::Result<()>,
        take: &mut dyn FnMut(Vec<u8>) -> bool,
    ) -> Option<DecodeError> {
        if let Err(error) = end {
            let whole_lines = memchr::memrchr(b'\n', &self.open).map_or(0, |end| end + 1);
            let is_sound = error.kind() == ErrorKind::UnexpectedEof;
            self.open.truncate(if is_sound { whole_lines } else { 0 });
            self.flaw.get_or_insert(DecodeError::new(error.to_string()));
        }
        if !self.open.is_empty() {
            take(self.open);
        }
        self.flaw
    }
}
