//! Character encodings.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, REPLACEMENT, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Clone, Copy, PartialEq)]
pub enum Charset {
    /// Bodies are bytes.
    Raw,
    Text(&'static Encoding),
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "nop" => Some(Self::Raw),
            "" | "ascii" | "us-ascii" | "utf-8-raw" | "utf8-raw" => Some(Self::Text(UTF_8)),
            "utf16" => Some(Self::Text(UTF_16LE)),
            other => Encoding::for_label(other.as_bytes())
                .filter(|found| *found != REPLACEMENT)
                .map(Self::Text),
        }
    }

    /// The charset of a file that starts with `head`, and the length of its byte order mark.
    pub fn of_file(self, head: &[u8]) -> (Self, usize) {
        match Encoding::for_bom(head) {
            Some((marked, length)) if self != Self::Raw => (Self::Text(marked), length),
            _ => (self, 0),
        }
    }

    fn utf16(self) -> Option<&'static Encoding> {
        [UTF_16LE, UTF_16BE]
            .into_iter()
            .find(|encoding| self == Self::Text(encoding))
    }

    /// Every character starts at a multiple of this many bytes.
    pub fn unit(self) -> u64 {
        if self.utf16().is_some() { 2 } else { 1 }
    }

    /// `raw` in a form where a line feed is one byte, less any UTF-16 character that is not all
    /// there yet.
    pub fn searchable(self, raw: &[u8]) -> Cow<'_, [u8]> {
        let Some(encoding) = self.utf16() else {
            return Cow::Borrowed(raw);
        };
        let unit = if encoding == UTF_16LE {
            u16::from_le_bytes
        } else {
            u16::from_be_bytes
        };
        let mut pairs = raw.as_chunks::<2>().0;
        if let Some((last, before)) = pairs.split_last()
            && (0xD800..0xDC00).contains(&unit(*last))
        {
            pairs = before;
        }
        let mut text = Vec::with_capacity(pairs.len());
        for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
            match decoded {
                Ok(character) => text.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                // Three bytes in the manner of UTF-8, which are not valid there and so end up
                // escaped.
                Err(error) => {
                    let [high, low] = error.unpaired_surrogate().to_be_bytes();
                    text.extend([
                        0xED,
                        0x80 | (high & 0x0F) << 2 | low >> 6,
                        0x80 | low & 0x3F,
                    ]);
                }
            }
        }
        Cow::Owned(text)
    }

    /// How many bytes of the file `searchable` came from.
    pub fn raw_length(self, searchable: &[u8]) -> usize {
        if self.utf16().is_none() {
            return searchable.len();
        }
        let raw_bytes = |byte: &u8| match byte {
            0x80..0xC0 => 0,
            0xF0.. => 4,
            _ => 2,
        };
        searchable.iter().map(raw_bytes).sum()
    }

    /// The length of the longest start of `searchable` that fits `limit` and does not end inside a
    /// character.
    pub fn whole_characters(self, searchable: &[u8], limit: usize) -> usize {
        if searchable.len() <= limit {
            return searchable.len();
        }
        let is_boundary = |end: &usize| match self {
            // In these encodings a byte does not show whether it starts a character.
            Self::Text(encoding) if encoding != UTF_8 && self.utf16().is_none() => encoding
                .decode_without_bom_handling_and_without_replacement(&searchable[..*end])
                .is_some(),
            _ => searchable[*end] & 0xC0 != 0x80,
        };
        (limit - 3..=limit).rev().find(is_boundary).unwrap_or(limit)
    }

    /// Valid UTF-8, unless bodies are bytes. A byte that is not valid in the encoding is written as
    /// `\xNN`.
    pub fn decode(self, searchable: &[u8]) -> Cow<'_, [u8]> {
        let Self::Text(encoding) = self else {
            return Cow::Borrowed(searchable);
        };
        let encoding = if self.utf16().is_some() {
            UTF_8
        } else {
            encoding
        };
        match encoding.decode_without_bom_handling_and_without_replacement(searchable) {
            Some(Cow::Borrowed(text)) => Cow::Borrowed(text.as_bytes()),
            Some(Cow::Owned(text)) => Cow::Owned(text.into_bytes()),
            None => Cow::Owned(decode_with_escapes(encoding, searchable)),
        }
    }
}

fn decode_with_escapes(encoding: &'static Encoding, bytes: &[u8]) -> Vec<u8> {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut text = Vec::new();
    let mut block = [0; 1024];
    let mut done = 0;
    loop {
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(&bytes[done..], &mut block, true);
        text.extend(&block[..written]);
        done += read;
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::OutputFull => {}
            DecoderResult::Malformed(length, read_after) => {
                let end = done.saturating_sub(read_after.into());
                for byte in &bytes[end.saturating_sub(length.into())..end] {
                    text.extend(format!("\\x{byte:02X}").as_bytes());
                }
            }
        }
    }
}
