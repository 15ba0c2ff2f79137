//! JSON's syntax, one token at a time.

use std::borrow::Cow;

use freshet_model::wire::put_with_length;
use wide::u8x16;

use super::BYTE_ORDER_MARK;
use super::stacks::Stacks;
use crate::damage::Repair;
use crate::error::{Fault, Parsed};
use crate::limits::{Allowance, MAX_DEPTH, too_deep};

pub(crate) struct Reader<'a> {
    text: &'a str,
    /// Always on a character boundary.
    position: usize,
    depth: usize,
    pub allowance: Allowance,
    /// The latest value that was not read exactly.
    pub repair: Option<Repair>,
    pub(super) stacks: Stacks,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, allowance: Allowance) -> Self {
        Self {
            text,
            position: 0,
            depth: 0,
            allowance,
            repair: None,
            stacks: Stacks::default(),
        }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.position
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.text
            .as_bytes()
            .get(self.position..)
            .unwrap_or_default()
    }

    /// Goes back to an earlier [`Self::position`].
    pub fn rewind(&mut self, position: usize) {
        self.position = position;
    }

    /// What has been read since an earlier [`Self::position`].
    pub fn text_since(&self, start: usize) -> &'a str {
        &self.text[start..self.position]
    }

    /// Passes over `length` bytes that the caller has seen to be ASCII.
    #[inline]
    pub fn advance(&mut self, length: usize) {
        self.position += length;
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.position += 1;
        }
        found
    }

    #[inline(always)]
    pub fn eat_text(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text.as_bytes());
        if found {
            self.position += text.len();
        }
        found
    }

    #[inline]
    pub fn skip_space(&mut self) {
        while matches!(self.peek(), Some(b' ' | b'\n' | b'\r' | b'\t')) {
            self.position += 1;
        }
    }

    /// Moves to the start of a value, or past it if it is `null`.
    #[inline]
    pub fn eat_null(&mut self) -> bool {
        if self.peek().is_some_and(|byte| byte > b' ' && byte != b'n') {
            return false;
        }
        self.space_then_null()
    }

    #[inline(never)]
    fn space_then_null(&mut self) -> bool {
        self.skip_space();
        self.eat_text("null")
    }

    /// Moves to the next document, if any. Files that were joined may each have brought a
    /// byte-order mark.
    pub fn next_document(&mut self) -> bool {
        self.skip_space();
        while self.eat_text(BYTE_ORDER_MARK) {
            self.skip_space();
        }
        self.peek().is_some()
    }

    #[cold]
    pub fn expected(&self, what: &str) -> Box<Fault> {
        let cause = match self
            .text
            .get(self.position..)
            .and_then(|rest| rest.chars().next())
        {
            Some(found) => format!("expected {what} but found {found:?}"),
            None => format!("truncated: expected {what} but the input ends"),
        };
        Fault::new(cause, self.position)
    }

    /// Moves to the value of an object's next member and gives its key in lowerCamelCase, or leaves
    /// the object. While `first` is set, the object has yet to be opened.
    pub fn next_key(&mut self, first: &mut bool) -> Parsed<Option<Cow<'a, str>>> {
        let key = self.next_written_key(std::mem::take(first))?;
        Ok(key.map(|key| {
            if key.bytes().any(|byte| byte == b'_') {
                camel_case(&key).into()
            } else {
                key
            }
        }))
    }

    /// As [`Self::next_key`], with the key as it was written.
    #[inline]
    pub fn next_written_key(&mut self, first: bool) -> Parsed<Option<Cow<'a, str>>> {
        if !self.next_member(first, b'{', b'}')? {
            return Ok(None);
        }
        self.skip_space();
        let key = self.string()?;
        self.skip_space();
        if !self.eat(b':') {
            return Err(self.expected("':'"));
        }
        Ok(Some(key))
    }

    /// Moves to an array's next item, or leaves the array.
    #[inline]
    pub fn next_item(&mut self, first: bool) -> Parsed<bool> {
        if !first && self.eat(b',') {
            return Ok(true);
        }
        self.next_member(first, b'[', b']')
    }

    #[inline]
    fn next_member(&mut self, first: bool, open: u8, close: u8) -> Parsed<bool> {
        if first && !self.eat(open) {
            return Err(self.expected(if open == b'{' {
                "an object"
            } else {
                "an array"
            }));
        }
        self.skip_space();
        if self.eat(close) {
            Ok(false)
        } else if first || self.eat(b',') {
            Ok(true)
        } else {
            Err(self.expected(if open == b'{' {
                "',' or '}'"
            } else {
                "',' or ']'"
            }))
        }
    }

    /// Runs `read` one level further down.
    pub fn descend(&mut self, read: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err(Fault::new(too_deep(), self.position));
        }
        self.depth += 1;
        read(self)?;
        self.depth -= 1;
        Ok(())
    }

    pub fn skip_value(&mut self) -> Parsed {
        if self.eat_null() || self.eat_text("true") || self.eat_text("false") {
            return Ok(());
        }
        let mut first = true;
        match self.peek() {
            Some(b'"') => self.string().map(drop),
            Some(b'{') => self.descend(|reader| {
                while reader.next_key(&mut first)?.is_some() {
                    reader.skip_value()?;
                }
                Ok(())
            }),
            Some(b'[') => self.descend(|reader| {
                while reader.next_item(std::mem::take(&mut first))? {
                    reader.skip_value()?;
                }
                Ok(())
            }),
            _ => self.number("a value").map(drop),
        }
    }

    /// The text of a number, which OTLP may put in quotes. The caller checks its form.
    #[inline]
    pub fn number(&mut self, what: &str) -> Parsed<Cow<'a, str>> {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(b'-' | b'0'..=b'9') => {
                let start = self.position;
                while matches!(
                    self.peek(),
                    Some(b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')
                ) {
                    self.position += 1;
                }
                Ok(self.text[start..self.position].into())
            }
            _ => Err(self.expected(what)),
        }
    }

    #[inline(always)]
    pub fn string(&mut self) -> Parsed<Cow<'a, str>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let run = self.literal_run();
        if self.eat(b'"') {
            Ok(run.into())
        } else {
            self.escaped_string(run).map(Cow::Owned)
        }
    }

    /// Appends a string as protobuf has it: its length, and then its bytes.
    #[inline(always)]
    pub fn copy_string(&mut self, out: &mut Vec<u8>) -> Parsed {
        // Most strings are short. Copying a fixed size and cutting it back spares a call.
        if let Some([b'"', head @ ..]) = self.rest().first_chunk::<{ 1 + HEAD_BYTES }>() {
            let length = literal_length_in(head);
            if head.get(length) == Some(&b'"') {
                let mut copy = [length as u8; 1 + HEAD_BYTES];
                copy[1..].copy_from_slice(head);
                out.extend_from_slice(&copy);
                out.truncate(out.len() - (HEAD_BYTES - length));
                self.position += length + 2;
                return Ok(());
            }
        }
        self.copy_long_string(out)
    }

    #[inline(never)]
    fn copy_long_string(&mut self, out: &mut Vec<u8>) -> Parsed {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        put_with_length(out, |out| {
            out.extend_from_slice(self.literal_run().as_bytes());
            while self.eat(b'\\') {
                match self.escape()? {
                    ascii @ ..'\u{80}' => out.push(ascii as u8),
                    other => out.extend_from_slice(other.encode_utf8(&mut [0; 4]).as_bytes()),
                }
                out.extend_from_slice(self.literal_run().as_bytes());
            }
            if self.eat(b'"') {
                Ok(())
            } else {
                Err(self.expected("a closing quote"))
            }
        })
    }

    /// Takes the text up to the next quote or backslash.
    #[inline(always)]
    fn literal_run(&mut self) -> &'a str {
        let start = self.position;
        self.position += literal_length(self.rest());
        &self.text[start..self.position]
    }

    #[inline(never)]
    fn escaped_string(&mut self, start: &str) -> Parsed<String> {
        let mut text = std::mem::take(&mut self.stacks.unescaped);
        text.clear();
        text.push_str(start);
        while self.eat(b'\\') {
            text.push(self.escape()?);
            text.push_str(self.literal_run());
        }
        if !self.eat(b'"') {
            return Err(self.expected("a closing quote"));
        }
        let exact = text.as_str().to_owned();
        self.stacks.unescaped = text;
        Ok(exact)
    }

    fn escape(&mut self) -> Parsed<char> {
        let character = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.expected("an escape after the backslash")),
        };
        self.position += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Parsed<char> {
        self.position += 1;
        let mut code =
            code_unit(self.rest()).ok_or_else(|| self.expected("four hex digits after \\u"))?;
        self.position += 4;
        if (0xD800..0xDC00).contains(&code)
            && let Some(low @ 0xDC00..0xE000) = self.rest().strip_prefix(b"\\u").and_then(code_unit)
        {
            self.position += 6;
            code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
        }
        Ok(char::from_u32(code).unwrap_or_else(|| {
            self.repair = Some(Repair::InvalidUnicode);
            char::REPLACEMENT_CHARACTER
        }))
    }
}

fn code_unit(bytes: &[u8]) -> Option<u32> {
    bytes.get(..4)?.iter().try_fold(0, |code, &digit| {
        Some(code << 4 | char::from(digit).to_digit(16)?)
    })
}

/// Most strings end within so many bytes, before a call to `memchr` would have paid for itself.
const HEAD_BYTES: usize = 32;

/// How many bytes come before the first quote or backslash.
#[inline(always)]
pub fn literal_length(bytes: &[u8]) -> usize {
    let searched = match bytes.first_chunk().map(literal_length_in) {
        Some(length @ ..HEAD_BYTES) => return length,
        Some(_) => HEAD_BYTES,
        None => 0,
    };
    memchr::memchr2(b'"', b'\\', &bytes[searched..]).map_or(bytes.len(), |index| searched + index)
}

#[inline(always)]
fn literal_length_in(head: &[u8; HEAD_BYTES]) -> usize {
    let ends = |half: [u8; 16]| {
        let bytes = u8x16::from_array(half);
        let ends = bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'));
        ends.to_bitmask()
    };
    let halves = head.as_chunks().0;
    (ends(halves[0]) | ends(halves[1]) << 16).trailing_zeros() as usize
}

fn camel_case(snake_case: &str) -> String {
    let mut words = snake_case.split('_');
    let mut camel = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        camel.push(
            letters
                .next()
                .map_or('_', |initial| initial.to_ascii_uppercase()),
        );
        camel.extend(letters);
    }
    camel
}

/// The start of `text`, quoted for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(48)];
    format!(
        "{shown:?}{}",
        if shown.len() < text.len() { "…" } else { "" }
    )
}
