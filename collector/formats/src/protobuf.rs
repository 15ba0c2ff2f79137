//! OTLP protobuf whose framing or signal its name does not give.

use std::io::{self, BufRead, ErrorKind, Read};

use freshet_model::Signal;
use freshet_model::wire::{Field, Fields, take_varint};

/// The tag of a request's groups, and of a group's resource.
const FIRST_FIELD: u8 = 0x0A;
/// The tag of a group's scopes, and of a scope's records.
const SECOND_FIELD: u8 = 0x12;

/// The start of the first request, if `head` begins with a varint that is its length.
pub(crate) fn first_delimited(head: &[u8]) -> Option<&[u8]> {
    let mut request = head;
    let length = take_varint(&mut request).filter(|_| head[0] != FIRST_FIELD)?;
    let mut group = request.strip_prefix(&[FIRST_FIELD])?;
    let fits = take_varint(&mut group)? < length;
    (fits && matches!(group, [FIRST_FIELD | SECOND_FIELD, ..])).then_some(request)
}

/// The signal that the first record of a request looks like. The request may be cut short.
pub(crate) fn signal_of(request: &[u8]) -> Option<Signal> {
    let record = child(child(child(request, 1)?, 2)?, 2)?;
    let length = |number| {
        let field = Fields(record).find(|field| field.number == number)?;
        field.bytes.map(<[u8]>::len)
    };
    // A metric has only text and messages, and one of those begins with its points.
    let has_numbers = Fields(record).any(|field| field.bytes.is_none());
    let is_data =
        |field: Field<'_>| field.number >= 5 && matches!(field.bytes, Some([FIRST_FIELD, ..]));
    let is_like_a_metric = !has_numbers && Fields(record).any(is_data);
    Some(match (length(1), length(2)) {
        (None, _) => Signal::Logs,
        (Some(16), Some(8)) if !is_like_a_metric => Signal::Traces,
        _ if has_numbers => Signal::Traces,
        _ => Signal::Metrics,
    })
}

/// As much as there is of the first message with this `number`.
fn child(mut message: &[u8], number: u64) -> Option<&[u8]> {
    loop {
        let tag = take_varint(&mut message).filter(|tag| tag & 7 == 2)?;
        let length = usize::try_from(take_varint(&mut message)?).ok()?;
        if tag >> 3 == number {
            return Some(&message[..length.min(message.len())]);
        }
        message = message.get(length..)?;
    }
}

/// Leaves out the length before each request. Requests that follow each other are one request.
pub(crate) struct Undelimited<'a> {
    source: &'a mut dyn BufRead,
    /// The bytes that are left of the current request.
    left: u64,
}

impl<'a> Undelimited<'a> {
    pub fn new(source: &'a mut dyn BufRead) -> Self {
        Self { source, left: 0 }
    }

    fn read_length(&mut self) -> io::Result<u64> {
        let mut length = 0;
        for shift in (0..64).step_by(7) {
            let mut byte = [0];
            self.source.read_exact(&mut byte).map_err(explained)?;
            length |= u64::from(byte[0] & 0x7F) << shift;
            if byte[0] < 0x80 {
                return Ok(length);
            }
        }
        Err(truncated())
    }
}

impl Read for Undelimited<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 {
            if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.left = self.read_length()?;
        }
        let length = Read::take(&mut *self.source, self.left).read(out)?;
        if length == 0 && !out.is_empty() {
            return Err(truncated());
        }
        self.left -= length as u64;
        Ok(length)
    }
}

fn explained(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => truncated(),
        _ => error,
    }
}

fn truncated() -> io::Error {
    io::Error::new(
        ErrorKind::UnexpectedEof,
        "truncated: a request is shorter than its length says",
    )
}
