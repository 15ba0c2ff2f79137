//! From text to a flat list of tokens, which is used again for each line.

use std::cell::Cell;

use super::value::{Kind, Token, Value};

/// How deep arrays and objects may nest. OTLP's decoders take no more than 100.
const MOST_DEPTH: usize = 64;
/// How many keys and values one line may have.
const MOST_TOKENS: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Tape<'a> {
    tokens: Vec<Token<'a>>,
}

impl<'a> Tape<'a> {
    /// The values in `text`, if it is JSON and nothing else.
    pub fn parse(&mut self, text: &'a str) -> Option<impl Iterator<Item = Value<'_>> + Clone> {
        self.tokens.clear();
        let mut parser = Parser {
            text,
            position: 0,
            tokens: &mut self.tokens,
        };
        while parser.next_byte().is_some() {
            parser.value(0)?;
        }
        Some(Value::each_in(&self.tokens))
    }
}

struct Parser<'a, 't> {
    text: &'a str,
    position: usize,
    tokens: &'t mut Vec<Token<'a>>,
}

impl<'a> Parser<'a, '_> {
    fn rest(&self) -> &'a [u8] {
        self.text
            .as_bytes()
            .get(self.position..)
            .unwrap_or_default()
    }

    /// Moves to the next byte that is no space.
    #[inline(always)]
    fn next_byte(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.position)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.position += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_there = self.next_byte() == Some(byte);
        self.position += usize::from(is_there);
        is_there
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize) -> Option<()> {
        self.tokens.push(Token {
            kind,
            text: self.text.get(start..self.position)?,
            length: 1,
            is_taken: Cell::new(false),
        });
        Some(())
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        match self.next_byte()? {
            b'"' => self.string(),
            b'{' => self.container(Kind::Object, b'}', depth),
            b'[' => self.container(Kind::Array, b']', depth),
            b't' => self.word(Kind::Bool, "true"),
            b'f' => self.word(Kind::Bool, "false"),
            b'n' => self.word(Kind::Null, "null"),
            // Python writes these three.
            b'N' => self.word(Kind::Number, "NaN"),
            b'I' => self.word(Kind::Number, "Infinity"),
            _ => self
                .number()
                .or_else(|| self.word(Kind::Number, "-Infinity")),
        }
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Option<()> {
        if depth == MOST_DEPTH {
            return None;
        }
        let start = self.position;
        let index = self.tokens.len();
        self.position += 1;
        self.push(kind, start)?;
        let mut is_closed = self.eat(close);
        while !is_closed {
            if kind == Kind::Object {
                self.next_byte().filter(|byte| *byte == b'"')?;
                self.string()?;
                self.eat(b':').then_some(())?;
            }
            self.value(depth + 1)?;
            is_closed = !self.eat(b',');
            if (is_closed && !self.eat(close)) || self.tokens.len() > MOST_TOKENS {
                return None;
            }
        }
        self.tokens[index].length = (self.tokens.len() - index) as u32;
        self.tokens[index].text = &self.text[start..self.position];
        Some(())
    }

    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        let start = self.position;
        let mut kind = Kind::Text;
        self.position += 1;
        loop {
            self.position += freshet_codec::literal_length(self.rest());
            if *self.rest().first()? == b'"' {
                self.position += 1;
                return self.push(kind, start);
            }
            kind = Kind::EscapedText;
            self.position += 2;
        }
    }

    fn word(&mut self, kind: Kind, word: &str) -> Option<()> {
        let start = self.position;
        self.rest().strip_prefix(word.as_bytes())?;
        self.position += word.len();
        self.push(kind, start)
    }

    fn number(&mut self) -> Option<()> {
        let start = self.position;
        let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let length = self.rest().iter().take_while(is_part).count();
        self.rest()[..length]
            .last()
            .filter(|last| last.is_ascii_digit())?;
        self.position += length;
        self.push(Kind::Number, start)
    }
}
