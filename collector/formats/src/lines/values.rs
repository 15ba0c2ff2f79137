//! Putting each record of a stream of JSON on a line of its own.
//!
//! Records may follow each other with nothing between them, span lines, or be the items of an array,
//! which may be wrapped as in `{"Records":[…]}`. What is no JSON passes through, line by line.

use std::io::{self, ErrorKind};

/// How an array of records is wrapped by CloudTrail and by Azure, without spaces.
const WRAPPINGS: [&[u8]; 2] = [b"{\"Records\":", b"{\"records\":"];
/// A wrapping with its spaces is no longer.
const MOST_WRAPPING_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Values {
    place: Place,
    /// How many brackets are open in the current record.
    depth: usize,
    /// How many arrays and wrappings are open around it.
    enclosures: usize,
    /// How many bytes of the record have been written.
    written: usize,
    is_at_line_start: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Place {
    #[default]
    BetweenRecords,
    InRecord,
    InString,
    AfterBackslash,
    InOtherText,
}

impl Values {
    pub fn put_on_lines(&mut self, mut chunk: &[u8], out: &mut Vec<u8>) {
        loop {
            if self.place == Place::InString {
                let end = memchr::memchr3(b'"', b'\\', b'\n', chunk).unwrap_or(chunk.len());
                out.extend_from_slice(&chunk[..end]);
                self.written += end;
                chunk = &chunk[end..];
            }
            let Some(byte) = chunk.split_off_first() else {
                return;
            };
            self.put(*byte, out);
            self.is_at_line_start = *byte == b'\n';
        }
    }

    fn put(&mut self, byte: u8, out: &mut Vec<u8>) {
        match (self.place, byte) {
            (Place::BetweenRecords, _) => self.put_between_records(byte, out),
            (Place::InRecord, _) => self.put_in_record(byte, out),
            // No string goes on past a line end, so its record was cut short.
            (_, b'\n') => self.end_record(out),
            (Place::InString, b'\\') => self.write(byte, Place::AfterBackslash, out),
            (Place::InString, _) => self.write(byte, Place::InRecord, out),
            (Place::AfterBackslash, _) => self.write(byte, Place::InString, out),
            (Place::InOtherText, _) => self.write(byte, Place::InOtherText, out),
        }
    }

    fn put_between_records(&mut self, byte: u8, out: &mut Vec<u8>) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b',' if self.enclosures > 0 => {}
            b']' | b'}' if self.enclosures > 0 => self.enclosures -= 1,
            b'[' if self.enclosures == 0 => self.enclosures = 1,
            b'{' => self.begin_record(out),
            _ => self.write(byte, Place::InOtherText, out),
        }
    }

    fn put_in_record(&mut self, byte: u8, out: &mut Vec<u8>) {
        match byte {
            b'\n' | b'\r' => return self.write(b' ', Place::InRecord, out),
            b'"' => return self.write(byte, Place::InString, out),
            // What is nested is indented, so the record before this one was cut short.
            b'{' if self.is_at_line_start => {
                self.end_record(out);
                return self.begin_record(out);
            }
            b'[' if self.is_wrapping(out) => {
                out.truncate(out.len() - std::mem::take(&mut self.written));
                self.enclosures += 2;
                self.place = Place::BetweenRecords;
                return;
            }
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        self.write(byte, Place::InRecord, out);
        if self.depth == 0 {
            self.end_record(out);
        }
    }

    fn is_wrapping(&self, out: &[u8]) -> bool {
        if self.enclosures > 0 || self.written > MOST_WRAPPING_BYTES.min(out.len()) {
            return false;
        }
        let record = &out[out.len() - self.written..];
        let without_spaces = || record.iter().filter(|byte| !byte.is_ascii_whitespace());
        WRAPPINGS
            .iter()
            .any(|wrapping| without_spaces().eq(*wrapping))
    }

    fn begin_record(&mut self, out: &mut Vec<u8>) {
        self.depth = 1;
        self.write(b'{', Place::InRecord, out);
    }

    fn write(&mut self, byte: u8, next: Place, out: &mut Vec<u8>) {
        out.push(byte);
        self.written += 1;
        self.place = next;
    }

    fn end_record(&mut self, out: &mut Vec<u8>) {
        out.push(b'\n');
        self.written = 0;
        self.place = Place::BetweenRecords;
    }

    /// An array that does not end has lost records.
    pub fn check_end(&self) -> io::Result<()> {
        if self.enclosures == 0 || self.place == Place::InOtherText {
            return Ok(());
        }
        Err(io::Error::new(
            ErrorKind::UnexpectedEof,
            "truncated: an array of records does not end",
        ))
    }
}
