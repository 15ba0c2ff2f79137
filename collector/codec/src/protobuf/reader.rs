//! Protobuf's wire format.

use crate::damage::Repair;
use crate::error::{Fault, Parsed};
use crate::limits::Allowance;

pub(super) const VARINT: u8 = 0;
pub(super) const FIXED64: u8 = 1;
pub(super) const DELIMITED: u8 = 2;
pub(super) const FIXED32: u8 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Tag(u64);

impl Tag {
    #[inline]
    pub fn number(self) -> u64 {
        self.0 >> 3
    }

    #[inline]
    pub fn wire_type(self) -> u8 {
        (self.0 & 7) as u8
    }
}

#[derive(Clone)]
pub(super) struct Reader<'a> {
    /// What is left of the innermost message.
    pub rest: &'a [u8],
    whole: &'a [u8],
    pub depth: usize,
    pub allowance: Allowance,
    pub met_unknown_field: bool,
    /// The latest value that was not read exactly.
    pub repair: Option<Repair>,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], allowance: Allowance) -> Self {
        Self {
            rest: bytes,
            whole: bytes,
            depth: 0,
            allowance,
            met_unknown_field: false,
            repair: None,
        }
    }

    pub fn position(&self) -> usize {
        self.rest.as_ptr().addr() - self.whole.as_ptr().addr()
    }

    #[cold]
    pub fn fault(&self, cause: impl Into<String>) -> Box<Fault> {
        Fault::new(cause, self.position())
    }

    #[cold]
    fn truncated(&self, needed: u64) -> Box<Fault> {
        self.fault(format!(
            "truncated: a field needs {needed} bytes and {} remain",
            self.rest.len()
        ))
    }

    #[inline]
    pub fn varint(&mut self) -> Parsed<u64> {
        if let [byte @ 0..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok(u64::from(*byte));
        }
        self.long_varint()
    }

    fn long_varint(&mut self) -> Parsed<u64> {
        let mut value = 0;
        for (index, byte) in self.rest.iter().enumerate().take(10) {
            value |= u64::from(byte & 0x7F) << (7 * index);
            if *byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err(self.fault(if self.rest.len() < 10 {
            "truncated: a number is cut short"
        } else {
            "a number is too long"
        }))
    }

    /// A varint's low 32 bits, which is protobuf's own rule. A negative number is written with all
    /// 64.
    #[inline]
    pub fn varint32(&mut self, may_be_negative: bool) -> Parsed<u32> {
        let value = self.varint()?;
        let fits = u32::try_from(value).is_ok()
            || (may_be_negative && i32::try_from(value.cast_signed()).is_ok());
        if !fits {
            self.repair = Some(Repair::OutOfRange);
        }
        Ok(value as u32)
    }

    /// A string, with U+FFFD in place of invalid UTF-8.
    #[inline]
    pub fn text(&mut self) -> Parsed<String> {
        let bytes = self.delimited()?;
        if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
            return Ok(text.to_owned());
        }
        self.repair = Some(Repair::InvalidUnicode);
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (bytes, rest) = self
            .rest
            .split_first_chunk()
            .ok_or_else(|| self.truncated(N as u64))?;
        self.rest = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    pub fn delimited(&mut self) -> Parsed<&'a [u8]> {
        let length = self.varint()?;
        let split = usize::try_from(length)
            .ok()
            .and_then(|length| self.rest.split_at_checked(length));
        let (bytes, rest) = split.ok_or_else(|| self.truncated(length))?;
        self.rest = rest;
        Ok(bytes)
    }

    /// Narrows the reader to a delimited field's contents. Returns what follows, to be put back in
    /// `rest` afterwards.
    #[inline]
    pub fn enter(&mut self) -> Parsed<&'a [u8]> {
        let contents = self.delimited()?;
        Ok(std::mem::replace(&mut self.rest, contents))
    }

    #[inline]
    pub fn next_tag(&mut self) -> Parsed<Option<Tag>> {
        if self.rest.is_empty() {
            Ok(None)
        } else {
            Ok(Some(Tag(self.varint()?)))
        }
    }

    #[inline]
    pub fn expect(&self, tag: Tag, wire_type: u8) -> Parsed {
        if tag.wire_type() == wire_type {
            Ok(())
        } else {
            Err(self.wrong_type(tag, wire_type))
        }
    }

    #[cold]
    fn wrong_type(&self, tag: Tag, expected: u8) -> Box<Fault> {
        self.fault(format!(
            "expected wire type {expected} but found {}",
            tag.wire_type()
        ))
    }

    #[inline]
    pub fn skip(&mut self, tag: Tag) -> Parsed {
        match tag.wire_type() {
            DELIMITED => self.delimited().map(drop),
            VARINT => self.varint().map(drop),
            FIXED64 => self.fixed::<8>().map(drop),
            FIXED32 => self.fixed::<4>().map(drop),
            other => Err(self.fault(format!("wire type {other} is not used in OTLP"))),
        }
    }

    pub fn skip_unknown(&mut self, tag: Tag) -> Parsed {
        if tag.number() == 0 {
            return Err(self.fault("0 is not a field number"));
        }
        self.met_unknown_field = true;
        self.skip(tag)
    }

    /// How many times `tag`, which has just been read, occurs from here to the end of the message,
    /// and whether the end was reached. Damage only ends the count: decoding will meet it, and can
    /// say where.
    #[inline]
    pub fn count(&self, tag: Tag) -> (usize, bool) {
        let mut ahead = self.clone();
        let mut count = 1;
        let mut current = tag;
        while ahead.skip(current).is_ok() {
            match ahead.next_tag() {
                Ok(Some(next)) => current = next,
                end => return (count, end.is_ok()),
            }
            count += usize::from(current == tag);
        }
        (count, false)
    }

    /// Makes room for `count` items that lie in the rest of the message.
    #[inline]
    pub fn reserve<T>(&mut self, list: &mut Vec<T>, count: usize) -> Parsed {
        if count <= list.capacity() - list.len() {
            return Ok(());
        }
        // A list that comes in many parts must grow by doubling, or the time would be quadratic.
        let growth = count.max(list.len());
        self.take_memory(growth.saturating_mul(size_of::<T>()))?;
        list.reserve_exact(growth);
        Ok(())
    }

    #[inline]
    pub fn take_memory(&mut self, bytes: usize) -> Parsed {
        // An outer list is paid for before its items are read, so the whole request counts as read
        // from the start.
        if self.allowance.take(bytes, self.whole.len()) {
            Ok(())
        } else {
            Err(self.fault(self.allowance.refusal()))
        }
    }
}
