//! Character encodings.

use std::borrow::Cow;

use encoding_rs::{Encoding, REPLACEMENT, UTF_8, UTF_16BE, UTF_16LE};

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
            other => {
                Encoding::for_label(other.as_bytes()).filter(|found| *found != REPLACEMENT).map(Self::Text)
            }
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
        [UTF_16LE, UTF_16BE].into_iter().find(|encoding| self == Self::Text(encoding))
    }

    /// `raw` in a form where a line feed is one byte, less any UTF-16 character that is not all there yet.
    pub fn searchable(self, raw: &[u8]) -> Cow<'_, [u8]> {
        let Some(encoding) = self.utf16() else { return Cow::Borrowed(raw) };
        let mut whole = &raw[..raw.len() & !1];
        if let Some((before, last)) = whole.split_last_chunk::<2>()
            && (0xD8..0xDC).contains(&last[usize::from(encoding == UTF_16LE)])
        {
            whole = before;
        }
        Cow::Owned(encoding.decode_without_bom_handling(whole).0.into_owned().into_bytes())
    }

    /// How many bytes of the file `searchable` came from. A lone surrogate and its replacement are both one unit.
    pub fn raw_length(self, searchable: &[u8]) -> usize {
        match self.utf16() {
            Some(_) => 2 * String::from_utf8_lossy(searchable).encode_utf16().count(),
            None => searchable.len(),
        }
    }

    /// Valid UTF-8, unless bodies are bytes.
    pub fn decode(self, searchable: &[u8]) -> Cow<'_, [u8]> {
        let Self::Text(encoding) = self else { return Cow::Borrowed(searchable) };
        let encoding = if self.utf16().is_some() { UTF_8 } else { encoding };
        match encoding.decode_without_bom_handling(searchable).0 {
            Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
            Cow::Owned(text) => Cow::Owned(text.into_bytes()),
        }
    }
}
