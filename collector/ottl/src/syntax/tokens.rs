//! OTTL's tokens.

use std::ops::Range;

use crate::error::{Compiled, Mistake};
use crate::value::Value;

const SYMBOLS: [&str; 20] = [
    "==", "!=", "<=", ">=", "=>", "<", ">", "=", "+", "-", "*", "/", "(", ")", "[", "]", "{", "}",
    ",", ":",
];

#[derive(Debug, Clone)]
pub(super) enum Token<'a> {
    Literal(Value<'static>),
    /// A keyword, or the name of a field, a function, a parameter or an enum.
    Word(&'a str),
    Symbol(&'static str),
    End,
}

pub(super) fn tokenize(text: &str) -> Compiled<Vec<(Token<'_>, Range<usize>)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    loop {
        let start = text.len() - rest.len();
        let (token, length) = next_token(rest).map_err(|(message, span)| {
            Mistake::new(message, &(start + span.start..start + span.end))
        })?;
        tokens.push((token, start..start + length));
        if length == 0 {
            return Ok(tokens);
        }
        rest = rest[length..].trim_start();
    }
}

type Lexed<T> = Result<(T, usize), (String, Range<usize>)>;

fn run(text: &str, accept: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|byte| accept(*byte)).count()
}

fn next_token(rest: &str) -> Lexed<Token<'_>> {
    let literal = |(value, length)| (Token::Literal(value), length);
    match rest.as_bytes() {
        [] => Ok((Token::End, 0)),
        [b'"', ..] => string(rest).map(literal),
        [b'0', b'x', ..] => bytes(rest).map(literal),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest).map(literal),
        [b'.', ..] => Ok((Token::Symbol("."), 1)),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            let length = run(rest, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let token = match &rest[..length] {
                "nil" => Token::Literal(Value::Nil),
                word @ ("true" | "false") => Token::Literal(Value::Bool(word == "true")),
                word => Token::Word(word),
            };
            Ok((token, length))
        }
        _ => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => {
                let found = rest.chars().next().unwrap_or_default();
                let hint = match found {
                    '\'' | '`' | '“' | '”' | '‘' | '’' => {
                        "; strings take straight double quotes"
                    }
                    '&' | '|' | '!' => "; the operators are and, or and not",
                    _ => "",
                };
                Err((
                    format!("unexpected character {found:?}{hint}"),
                    0..found.len_utf8(),
                ))
            }
        },
    }
}

fn number(rest: &str) -> Lexed<Value<'static>> {
    let digits = |from: usize| from + run(&rest[from..], |byte| byte.is_ascii_digit());
    let mut end = digits(0);
    if !rest[end..].starts_with('.') {
        // As in Go, a leading zero makes it octal.
        let radix = if rest.starts_with('0') { 8 } else { 10 };
        let number = i64::from_str_radix(&rest[..end], radix)
            .map_err(|error| (format!("not a 64-bit integer: {error}"), 0..end))?;
        return Ok((Value::Int(number), end));
    }
    end = digits(end + 1);
    if rest[end..].starts_with(['e', 'E']) {
        end = digits(end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-'])));
    }
    let number = rest[..end]
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite());
    Ok((
        Value::Float(number.ok_or_else(|| ("not a 64-bit float".to_owned(), 0..end))?),
        end,
    ))
}

fn bytes(rest: &str) -> Lexed<Value<'static>> {
    let end = 2 + run(&rest[2..], |byte| byte.is_ascii_hexdigit());
    let bytes = hex::decode(&rest[2..end])
        .ok()
        .filter(|bytes| !bytes.is_empty());
    let bytes =
        bytes.ok_or_else(|| ("bytes need an even number of hex digits".to_owned(), 0..end))?;
    Ok((Value::Bytes(bytes.into()), end))
}

/// With Go's escapes.
fn string(rest: &str) -> Lexed<Value<'static>> {
    let mut text = String::new();
    let mut at = 1;
    loop {
        let plain = rest[at..]
            .find(['"', '\\'])
            .ok_or_else(|| ("this string is never closed".to_owned(), 0..1))?;
        text.push_str(&rest[at..at + plain]);
        at += plain + 1;
        if rest[..at].ends_with('"') {
            return Ok((text.into(), at));
        }
        let hint = || {
            (
                "unknown escape; a backslash itself, as in a regex, is written \\\\".to_owned(),
                at - 1..at,
            )
        };
        let (character, length) = escape(&rest[at..]).ok_or_else(hint)?;
        text.push(character);
        at += length;
    }
}

fn escape(rest: &str) -> Option<(char, usize)> {
    let code = |digits: Range<usize>, radix| {
        let mut values = rest
            .get(digits.clone())?
            .chars()
            .map(|digit| digit.to_digit(radix));
        Some((
            char::from_u32(values.try_fold(0, |code, value| Some(code * radix + value?))?)?,
            digits.end,
        ))
    };
    match rest.chars().next()? {
        'x' => code(1..3, 16),
        'u' => code(1..5, 16),
        'U' => code(1..9, 16),
        '0'..='3' => code(0..3, 8),
        letter => "abfnrtv\\\""
            .find(letter)
            .map(|index| (char::from(b"\x07\x08\x0c\n\r\t\x0b\\\""[index]), 1)),
    }
}
