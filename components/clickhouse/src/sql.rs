//! Pieces of SQL. Whatever a user wrote enters a statement through here.

use std::ops::RangeInclusive;

pub(crate) fn identifier(name: &str) -> String {
    quote(name, '`')
}

pub(crate) fn qualified(database: &str, table: &str) -> String {
    format!("{}.{}", identifier(database), identifier(table))
}

pub(crate) fn literal(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    format!(
        "{mark}{}{mark}",
        text.replace('\\', r"\\")
            .replace(mark, &format!(r"\{mark}"))
    )
}

/// A condition for the whole `seconds` since 1970, on a column of either time type.
pub(crate) fn during(column: &str, seconds: RangeInclusive<i64>) -> String {
    const LAST_SECOND: i64 = i64::MAX / 1_000_000_000;
    let instant = |second: i64| format!("toDateTime64({}, 9)", second.clamp(0, LAST_SECOND));
    format!(
        "{column} >= {} AND {column} < {}",
        instant(*seconds.start()),
        instant(seconds.end() + 1)
    )
}

/// Cuts `text` at each `separator` that is outside quotes and brackets.
pub(crate) fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut quote = None;
    let mut escaped = false;
    for (at, character) in text.char_indices() {
        match (quote, character) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(mark), _) => quote = Some(mark).filter(|&mark| mark != character),
            (None, '\'' | '`' | '"') => quote = Some(character),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth -= 1,
            (None, _) if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            (None, _) => {}
        }
    }
    parts.push(&text[start..]);
    parts
}
