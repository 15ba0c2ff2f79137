//! Globs over text, as regexes. The glob crates match paths: by bytes, or with rules of their own
//! for slashes.

use std::borrow::Cow;
use std::str::Chars;

use regex::Regex;

use crate::error::{Ran, RunError};
use crate::value::{Exact, Value};

/// Takes `*`, `?`, `[a-z]`, `[!a-z]`, `{one,other}` and backslash escapes, and matches the whole of
/// a string.
pub(super) fn glob(pattern: Value<'_>) -> Ran<Regex> {
    let pattern = Cow::<str>::from_value(pattern)?;
    let mut rest = pattern.chars();
    let mut regex = String::new();
    let mut braces = 0_usize;
    while let Some(character) = rest.next() {
        match character {
            '*' => regex.push_str(".*"),
            '?' => regex.push('.'),
            '[' => class(&mut rest, &mut regex)?,
            '{' => {
                braces += 1;
                regex.push_str("(?:");
            }
            ',' if braces > 0 => regex.push('|'),
            '}' if braces > 0 => {
                braces -= 1;
                regex.push(')');
            }
            other => literal(other, &mut rest, &mut regex),
        }
    }
    if braces > 0 {
        return Err(RunError::new("the glob has a { that is never closed"));
    }
    Regex::new(&format!("(?s)^{regex}$"))
        .map_err(|_| RunError::new("the glob is too large, or has an empty or backward range"))
}

fn class(rest: &mut Chars<'_>, regex: &mut String) -> Ran {
    regex.push('[');
    if let Some(after) = rest.as_str().strip_prefix('!') {
        *rest = after.chars();
        regex.push('^');
    }
    loop {
        match rest
            .next()
            .ok_or_else(|| RunError::new("the glob has a [ that is never closed"))?
        {
            ']' => break,
            '-' => regex.push('-'),
            other => literal(other, rest, regex),
        }
    }
    regex.push(']');
    Ok(())
}

pub(super) fn literal(character: char, rest: &mut Chars<'_>, regex: &mut String) {
    let character = if character == '\\' {
        rest.next().unwrap_or(character)
    } else {
        character
    };
    regex.push_str(&regex::escape(character.encode_utf8(&mut [0; 4])));
}
