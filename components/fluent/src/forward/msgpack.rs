//! MessagePack, a token at a time. Nothing here recurses, or allocates by a declared length.

use super::BadMessage;

pub const NIL: u8 = 0xc0;
pub const FALSE: u8 = 0xc2;
pub const TRUE: u8 = 0xc3;
pub const ARRAY_32: u8 = 0xdd;
pub const MAP_32: u8 = 0xdf;
/// An extension type that no sender may use. It carries the digits of a JSON number that no other
/// type can hold.
pub const DECIMAL_EXTENSION: u8 = 0x80;

/// The start of a value. The lengths are as declared, and may be lies.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Head {
    Nil,
    Bool(bool),
    Int(i64),
    /// Above `i64::MAX`.
    Huge(u64),
    Float(f64),
    /// A str or a bin, which senders use alike.
    Text(usize),
    /// The length includes the type's byte.
    Ext(usize),
    Array(usize),
    Map(usize),
}

impl Head {
    /// How many bytes and how many further values belong to it.
    #[inline]
    pub fn contents(self) -> (usize, usize) {
        match self {
            Self::Text(length) | Self::Ext(length) => (length, 0),
            Self::Array(length) => (0, length),
            Self::Map(length) => (0, length.saturating_mul(2)),
            _ => (0, 0),
        }
    }
}

/// A place in some bytes. A copy reads ahead without moving the original.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], BadMessage> {
        let Some(taken) = self.rest().get(..length) else {
            return Err(BadMessage::Truncated(self.position));
        };
        self.position += length;
        Ok(taken)
    }

    #[inline]
    fn unsigned(&mut self, width: usize) -> Result<u64, BadMessage> {
        Ok(self
            .take(width)?
            .iter()
            .fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    #[inline]
    fn length(&mut self, width: usize) -> Result<usize, BadMessage> {
        Ok(self.unsigned(width)? as usize)
    }

    #[inline(always)]
    pub fn head(&mut self) -> Result<Head, BadMessage> {
        let marker = self.take(1)?[0];
        Ok(match marker {
            0x00..=0x7f | 0xe0..=0xff => Head::Int(marker.cast_signed().into()),
            0x80..=0x8f => Head::Map((marker & 0x0f).into()),
            0x90..=0x9f => Head::Array((marker & 0x0f).into()),
            0xa0..=0xbf => Head::Text((marker & 0x1f).into()),
            NIL => Head::Nil,
            0xc1 => return Err(BadMessage::Reserved(self.position - 1)),
            FALSE | TRUE => Head::Bool(marker == TRUE),
            0xc4..=0xc6 => Head::Text(self.length(1 << (marker - 0xc4))?),
            0xc7..=0xc9 => Head::Ext(self.length(1 << (marker - 0xc7))?.saturating_add(1)),
            0xca => Head::Float(f32::from_bits(self.unsigned(4)? as u32).into()),
            0xcb => Head::Float(f64::from_bits(self.unsigned(8)?)),
            0xcc..=0xcf => {
                let number = self.unsigned(1 << (marker - 0xcc))?;
                i64::try_from(number).map_or(Head::Huge(number), Head::Int)
            }
            0xd0..=0xd3 => {
                let width = 1 << (marker - 0xd0);
                let unused_bits = 64 - 8 * width;
                Head::Int((self.unsigned(width)? << unused_bits).cast_signed() >> unused_bits)
            }
            0xd4..=0xd8 => Head::Ext(1 + (1 << (marker - 0xd4))),
            0xd9..=0xdb => Head::Text(self.length(1 << (marker - 0xd9))?),
            0xdc..=0xdd => Head::Array(self.length(2 << (marker - 0xdc))?),
            0xde..=0xdf => Head::Map(self.length(2 << (marker - 0xde))?),
        })
    }

    pub fn peek(mut self) -> Result<Head, BadMessage> {
        self.head()
    }

    /// Steps over one whole value, and returns its encoding.
    pub fn skip(&mut self) -> Result<&'a [u8], BadMessage> {
        let start = self.position;
        let mut missing = 1_usize;
        while missing > 0 {
            let (bytes, values) = self.head()?.contents();
            self.take(bytes)?;
            missing = (missing - 1).saturating_add(values);
        }
        Ok(&self.bytes[start..self.position])
    }

    /// Whether a bin is next.
    #[inline]
    pub fn is_at_bin(&self) -> bool {
        matches!(self.rest(), [0xc4..=0xc6, ..])
    }

    /// Reads a str or a bin. Anything else is left unread.
    #[inline]
    pub fn text(&mut self) -> Option<&'a [u8]> {
        let mut ahead = *self;
        let Ok(Head::Text(length)) = ahead.head() else {
            return None;
        };
        let text = ahead.take(length).ok()?;
        *self = ahead;
        Some(text)
    }
}

/// Appends a str of under 4 GiB.
pub fn write_text(text: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    let text = text.as_ref();
    match text.len() {
        length @ ..32 => out.push(0xa0 | length as u8),
        length => {
            out.push(0xdb);
            out.extend((length as u32).to_be_bytes());
        }
    }
    out.extend(text);
}
