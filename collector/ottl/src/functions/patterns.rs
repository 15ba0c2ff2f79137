//! Regular expressions, written as they are for Go.

use std::borrow::Cow;

use regex::Regex;

use crate::error::{Ran, RunError};
use crate::value::{Exact, Value};

/// In bytes. A pattern may come from the telemetry, and parsing takes many times its size.
const LONGEST_PATTERN: usize = 1 << 20;

pub(super) fn regex(pattern: Value<'_>) -> Ran<Regex> {
    go_regex(&Cow::<str>::from_value(pattern)?)
}

/// Compiles a regular expression in Go's syntax, in which `\d`, `\w`, `\s` and `\b` are ASCII.
pub fn go_regex(pattern: &str) -> Result<Regex, RunError> {
    if pattern.len() > LONGEST_PATTERN {
        return Err(RunError::new("a regex may be at most 1 MiB long"));
    }
    Regex::new(&translate(pattern)).map_err(|error| {
        // The lines before the last one quote the pattern.
        let report = error.to_string();
        let cause = report
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        RunError::new(format_args!("invalid regex: {cause}"))
    })
}

/// Respells what the two dialects read differently. Mistakes pass through, for the library to
/// report.
fn translate(mut rest: &str) -> String {
    let mut out = String::with_capacity(rest.len());
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' if skip(&mut rest, "Q") => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                out += &regex::escape(quoted);
                rest = after;
            }
            '\\' => drop(escape(&mut rest, &mut out)),
            '[' => class(&mut rest, &mut out),
            '{' if !starts_with_counts(rest) => out += r"\{",
            other => out.push(other),
        }
    }
    out
}

fn take(rest: &mut &str) -> Option<char> {
    let next = rest.chars().next()?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

fn skip(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

/// Whether the text after a brace is that of `{2}`, `{2,}` or `{2,5}`. Any other brace stands for
/// itself.
fn starts_with_counts(text: &str) -> bool {
    let digit = |c: char| c.is_ascii_digit();
    let after = text.trim_start_matches(digit);
    after.len() < text.len()
        && after
            .strip_prefix(',')
            .unwrap_or(after)
            .trim_start_matches(digit)
            .starts_with('}')
}

/// Translates what follows a backslash, and tells whether it is a single character.
fn escape(rest: &mut &str, out: &mut String) -> bool {
    let octal = rest
        .bytes()
        .take(3)
        .take_while(|byte| matches!(byte, b'0'..=b'7'))
        .count();
    if octal > 1 || rest.starts_with('0') {
        let code = rest
            .bytes()
            .take(octal)
            .fold(0, |code, digit| code * 8 + u32::from(digit - b'0'));
        *out += &format!(r"\x{{{code:x}}}");
        *rest = &rest[octal..];
        return true;
    }
    let letter = take(rest);
    match letter {
        Some('d') => *out += "[0-9]",
        Some('D') => *out += "[^0-9]",
        Some('w') => *out += "[0-9A-Za-z_]",
        Some('W') => *out += "[^0-9A-Za-z_]",
        Some('s') => *out += r"[\t\n\f\r ]",
        Some('S') => *out += r"[^\t\n\f\r ]",
        Some('b') => *out += r"(?-u:\b)",
        Some('B') => *out += r"(?-u:\B)",
        Some(angle @ ('<' | '>')) => out.push(angle),
        Some(letter @ ('p' | 'P' | 'x')) if rest.starts_with('{') => {
            let (braced, after) = rest.split_at(rest.find('}').map_or(rest.len(), |end| end + 1));
            *out += &format!(r"\{letter}{braced}").replace(r"\p{^", r"\P{");
            *rest = after;
        }
        Some('x') => out.extend(
            [Some('\\'), letter, take(rest), take(rest)]
                .into_iter()
                .flatten(),
        ),
        _ => out.extend(std::iter::once('\\').chain(letter)),
    }
    !matches!(letter, Some('d' | 'D' | 'w' | 'W' | 's' | 'S' | 'p' | 'P'))
}

/// Translates what follows an opening bracket. Go's classes do not nest and have no set operators.
fn class(rest: &mut &str, out: &mut String) {
    *out += if skip(rest, "^") { "[^" } else { "[" };
    while !rest.is_empty() {
        if member(rest, out) && !rest.starts_with("-]") && skip(rest, "-") {
            out.push('-');
            member(rest, out);
        }
        if skip(rest, "]") {
            return out.push(']');
        }
    }
}

/// Translates one member of a class, and tells whether it is a single character, which may start a
/// range.
fn member(rest: &mut &str, out: &mut String) -> bool {
    let in_name = |c: char| c.is_ascii_lowercase() || c == '^';
    if let Some(after) = rest
        .strip_prefix("[:")
        .and_then(|name| name.trim_start_matches(in_name).strip_prefix(":]"))
    {
        *out += &rest[..rest.len() - after.len()];
        *rest = after;
        return false;
    }
    match take(rest) {
        Some('\\') => return escape(rest, out),
        Some(special @ ('[' | ']' | '&' | '~' | '-' | '^')) => out.extend(['\\', special]),
        other => out.extend(other),
    }
    true
}
