//! The words of an expression.

use std::str::CharIndices;

/// Longer ones come first.
const SYMBOLS: [&str; 20] = [
    "==", "!=", "<=", ">=", "&&", "||", "?.", "<", ">", "!", "+", "-", "*", "/", "(", ")", "[",
    "]", ".", ",",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a keyword or a symbol.
    Word(&'a str),
    Number(&'a str),
    Text(String),
}

/// What is wrong, and at which byte.
pub type Mistake = (&'static str, usize);

/// Each token, with its offset.
pub fn tokens(source: &str) -> Result<Vec<(Token<'_>, usize)>, Mistake> {
    let mut all = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let offset = source.len() - rest.len();
        let run = |belongs: fn(char) -> bool| {
            &rest[..rest.find(|letter| !belongs(letter)).unwrap_or(rest.len())]
        };
        let (token, length) = if matches!(first, '"' | '\'' | '`') {
            let (text, length) = quoted(rest, first).map_err(|why| (why, offset))?;
            (Token::Text(text), length)
        } else if first.is_ascii_digit() {
            let digits = run(|letter| letter.is_ascii_digit() || letter == '.');
            (Token::Number(digits), digits.len())
        } else if first.is_alphabetic() || first == '_' {
            let name = run(|letter| letter.is_alphanumeric() || letter == '_');
            (Token::Word(name), name.len())
        } else {
            let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
            let symbol = symbol.ok_or(("this operator is not supported", offset))?;
            (Token::Word(symbol), symbol.len())
        };
        all.push((token, offset));
        rest = rest[length..].trim_start();
    }
    Ok(all)
}

/// The string at the start of `source`, and how many bytes it takes there.
fn quoted(source: &str, quote: char) -> Result<(String, usize), &'static str> {
    let mut text = String::new();
    let mut letters = source.char_indices();
    letters.next();
    while let Some((index, letter)) = letters.next() {
        match letter {
            _ if letter == quote => return Ok((text, index + 1)),
            '\\' if quote != '`' => text.push(
                escaped(&mut letters)
                    .ok_or("a string has an unknown escape; write a backslash as \\\\")?,
            ),
            _ => text.push(letter),
        }
    }
    Err("a string is not closed")
}

fn escaped(letters: &mut CharIndices<'_>) -> Option<char> {
    let digits = match letters.next()?.1 {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        same @ ('\\' | '"' | '\'') => return Some(same),
        'x' => 2,
        'u' => 4,
        _ => return None,
    };
    let code = (0..digits).try_fold(0, |code, _| {
        Some(code * 16 + letters.next()?.1.to_digit(16)?)
    })?;
    char::from_u32(code)
}
