//! Finding the end of a message in a stream that does not mark it.

use super::BadMessage;
use super::msgpack::{Head, Reader};

/// What a connection speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    MessagePack,
    Json,
}

impl Encoding {
    /// No MessagePack array starts with a bracket, a space or a byte order mark.
    pub fn told_by(first_byte: u8) -> Self {
        if b"[{ \t\r\n\xef".contains(&first_byte) {
            Self::Json
        } else {
            Self::MessagePack
        }
    }

    /// Whether `bytes` begin as a message with events does, unlike what a stray client of another
    /// protocol sends.
    pub fn begins_message(self, bytes: &[u8]) -> bool {
        match self {
            Self::MessagePack => matches!(Reader::new(bytes).peek(), Ok(Head::Array(2..=4))),
            Self::Json => bytes.starts_with(b"["),
        }
    }
}

/// Remembers how far it has looked, so that the time is linear however the bytes arrive.
#[derive(Default)]
pub struct Framer {
    /// May lie beyond what has arrived, after the head of a long string.
    scanned: usize,
    /// MessagePack's values that are still to come, or JSON's open brackets.
    open: usize,
    in_string: bool,
}

impl Framer {
    /// The length of the value that starts `bytes`, once all of it is there. Until then `bytes` may
    /// only grow.
    pub fn end(
        &mut self,
        bytes: &[u8],
        encoding: Encoding,
        limit: usize,
    ) -> Result<Option<usize>, BadMessage> {
        let complete = match encoding {
            Encoding::MessagePack => self.scan_msgpack(bytes)?,
            Encoding::Json => self.scan_json(bytes),
        };
        // Whatever is open needs a byte at least, so a declared length is refused before its
        // contents come.
        if self.scanned.saturating_add(self.open) > limit {
            return Err(BadMessage::TooLarge(limit));
        }
        Ok(complete.then(|| std::mem::take(self).scanned))
    }

    fn scan_msgpack(&mut self, bytes: &[u8]) -> Result<bool, BadMessage> {
        if self.scanned == 0 {
            self.open = 1;
        }
        let mut reader = Reader::new(bytes);
        while self.open > 0 && self.scanned < bytes.len() {
            reader.position = self.scanned;
            let (length, values) = match reader.head() {
                Err(BadMessage::Truncated(_)) => break,
                head => head?.contents(),
            };
            self.scanned = reader.position.saturating_add(length);
            self.open = (self.open - 1).saturating_add(values);
        }
        Ok(self.open == 0 && self.scanned <= bytes.len())
    }

    fn scan_json(&mut self, bytes: &[u8]) -> bool {
        while let Some(&byte) = bytes.get(self.scanned) {
            self.scanned += 1;
            match (self.in_string, byte) {
                (_, b'"') => self.in_string = !self.in_string,
                (true, b'\\') => self.scanned += 1,
                (true, _) => {}
                (false, b'[' | b'{') => self.open += 1,
                (false, b']' | b'}') => {
                    self.open = self.open.saturating_sub(1);
                    if self.open == 0 {
                        return true;
                    }
                }
                _ if self.open > 0 => {}
                _ if byte.is_ascii_whitespace() || &bytes[..self.scanned] == b"null" => {
                    return true;
                }
                _ => {}
            }
        }
        false
    }
}
