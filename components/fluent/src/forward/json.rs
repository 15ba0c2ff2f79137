//! A JSON message, rewritten as MessagePack so that one decoder serves both.
//!
//! A general parser would round long numbers, and refuse a whole message for one event's bad string
//! or deep nesting.

use std::fmt;

use serde::de::{Deserializer, Visitor};

use super::BadMessage;
use super::msgpack::{ARRAY_32, DECIMAL_EXTENSION, FALSE, MAP_32, NIL, TRUE, write_text};

/// Every double can be written with this many significant digits, so a number with more says more
/// than a double can.
const DOUBLE_DIGITS: usize = 17;
/// Far beyond any real event. It bounds the memory that a run of opening brackets takes.
const MAX_NESTING: usize = 10_000;

/// The space between two messages becomes a heartbeat.
pub fn to_msgpack(json: &[u8]) -> Result<Vec<u8>, BadMessage> {
    let json = json
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(json)
        .trim_ascii();
    if json.is_empty() {
        return Ok(vec![NIL]);
    }
    let mut rewriter = Rewriter {
        rest: json,
        open: Vec::new(),
        out: Vec::new(),
    };
    match rewriter.document() {
        Ok(()) => Ok(rewriter.out),
        Err(Expected(what)) => {
            let offset = json.len() - rewriter.rest.len();
            Err(BadMessage::invalid(format!(
                "invalid JSON: expected {what} at byte {offset}"
            )))
        }
    }
}

struct Expected(&'static str);

/// An array or an object whose end is still to come.
struct Open {
    is_object: bool,
    /// Where its length belongs in the output.
    length_at: usize,
    members: u32,
}

struct Rewriter<'a> {
    rest: &'a [u8],
    /// Outermost first. It stands in for recursion, which deep nesting would overflow.
    open: Vec<Open>,
    out: Vec<u8>,
}

impl Rewriter<'_> {
    fn document(&mut self) -> Result<(), Expected> {
        self.value()?;
        while let Some(mut innermost) = self.open.pop() {
            if self.eat(if innermost.is_object { b"}" } else { b"]" }) {
                self.out[innermost.length_at..][..4]
                    .copy_from_slice(&innermost.members.to_be_bytes());
                continue;
            }
            if innermost.members > 0 && !self.eat(b",") {
                return Err(Expected("a comma or a closing bracket"));
            }
            if innermost.is_object {
                self.string()?;
                if !self.eat(b":") {
                    return Err(Expected("a colon"));
                }
            }
            if self.open.len() == MAX_NESTING {
                return Err(Expected("less nesting"));
            }
            innermost.members += 1;
            self.open.push(innermost);
            self.value()?;
        }
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(Expected("the end"))
        }
    }

    fn eat(&mut self, token: &[u8]) -> bool {
        self.rest = self.rest.trim_ascii_start();
        let after = self.rest.strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// Rewrites a scalar, or opens an array or an object.
    fn value(&mut self) -> Result<(), Expected> {
        if self.eat(b"[") {
            self.begin(ARRAY_32);
        } else if self.eat(b"{") {
            self.begin(MAP_32);
        } else if self.eat(b"null") {
            self.out.push(NIL);
        } else if self.eat(b"true") {
            self.out.push(TRUE);
        } else if self.eat(b"false") {
            self.out.push(FALSE);
        } else if self.rest.starts_with(b"\"") {
            self.string()?;
        } else {
            self.number()?;
        }
        Ok(())
    }

    fn begin(&mut self, marker: u8) {
        self.out.push(marker);
        self.open.push(Open {
            is_object: marker == MAP_32,
            length_at: self.out.len(),
            members: 0,
        });
        self.out.extend([0; 4]);
    }

    fn string(&mut self) -> Result<(), Expected> {
        self.rest = self.rest.trim_ascii_start();
        if !self.rest.starts_with(b"\"") {
            return Err(Expected("a string"));
        }
        let mut end = 1;
        while *self.rest.get(end).ok_or(Expected("a string that ends"))? != b'"' {
            end += if self.rest[end] == b'\\' { 2 } else { 1 };
        }
        let (quoted, after) = self.rest.split_at(end + 1);
        // Asked for bytes, the parser lets invalid Unicode through, and it is then kept as
        // MessagePack's is.
        let written = serde_json::Deserializer::from_slice(quoted)
            .deserialize_bytes(TextWriter(&mut self.out));
        written.map_err(|_| Expected("a string with valid escapes"))?;
        self.rest = after;
        Ok(())
    }

    /// Also takes the `NaN` and `Infinity` that Python writes.
    fn number(&mut self) -> Result<(), Expected> {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let (token, after) = self
            .rest
            .split_at(self.rest.iter().take_while(is_part).count());
        let text = str::from_utf8(token).map_err(|_| Expected("a value"))?;
        let double: f64 = text.parse().map_err(|_| Expected("a value"))?;
        if let Ok(integer) = text.parse::<i64>() {
            self.out.push(0xd3);
            self.out.extend(integer.to_be_bytes());
        } else if fits_double(text, double) {
            self.out.push(0xcb);
            self.out.extend(double.to_be_bytes());
        } else {
            self.out.push(0xc9);
            self.out.extend((token.len() as u32).to_be_bytes());
            self.out.push(DECIMAL_EXTENSION);
            self.out.extend(token);
        }
        self.rest = after;
        Ok(())
    }
}

/// Whether `double` stands for `text`, which is no 64-bit integer, without changing its type or
/// losing digits.
fn fits_double(text: &str, double: f64) -> bool {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let significant = digits.trim_matches('0').len();
    let is_integer = !text.contains(['.', 'e', 'E']);
    let is_out_of_range = double.is_infinite() || double == 0.0;
    significant == 0 || !(is_integer || is_out_of_range || significant > DOUBLE_DIGITS)
}

struct TextWriter<'a>(&'a mut Vec<u8>);

impl Visitor<'_> for TextWriter<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, text: &[u8]) -> Result<(), E> {
        write_text(text, self.0);
        Ok(())
    }
}
