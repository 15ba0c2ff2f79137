//! Changes of case. As in Go, one character always maps to one, so `ß` has no capital.

type Change = fn(&str) -> String;

pub(super) const BY_NAME: &[(&str, Change)] = &[
    ("lower", lower),
    ("upper", upper),
    ("snake", snake),
    ("camel", camel),
];

pub(super) fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .filter_map(|c| c.to_lowercase().next())
        .collect()
}

pub(super) fn upper(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    let capital = |c: char| Some(c.to_uppercase()).filter(|all| all.len() == 1)?.next();
    text.chars().map(|c| capital(c).unwrap_or(c)).collect()
}

/// Only ASCII takes part in finding words.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Capital,
    Small,
    Digit,
    Separator,
    Other,
}
use Kind::{Capital, Digit, Other, Separator, Small};

fn kind(c: char) -> Kind {
    match c {
        'A'..='Z' => Capital,
        'a'..='z' => Small,
        '0'..='9' => Digit,
        ' ' | '_' | '-' | '.' => Separator,
        _ => Other,
    }
}

pub(super) fn snake(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 4);
    let mut characters = text.trim().chars().peekable();
    let mut previous = Other;
    while let Some(c) = characters.next() {
        let starts_word = matches!(
            (previous, kind(c), characters.peek().copied().map(kind)),
            (Small | Digit, Capital, _)
                | (Capital | Small, Digit, _)
                | (Digit, Small, _)
                | (Capital, Capital, Some(Small))
        );
        if starts_word {
            out.push('_');
        }
        previous = kind(c);
        out.push(if previous == Separator {
            '_'
        } else {
            c.to_ascii_lowercase()
        });
    }
    out
}

/// Keeps only ASCII letters and digits.
pub(super) fn camel(text: &str) -> String {
    let mut previous = Separator;
    let recased = |c: char| match (std::mem::replace(&mut previous, kind(c)), kind(c)) {
        (_, Separator | Other) => None,
        (Separator | Digit, _) => Some(c.to_ascii_uppercase()),
        (Capital, _) => Some(c.to_ascii_lowercase()),
        (Small | Other, _) => Some(c),
    };
    text.trim().chars().filter_map(recased).collect()
}
