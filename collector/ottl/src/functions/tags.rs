//! Fluentd's tag patterns.

use std::borrow::Cow;

use regex::{Regex, RegexBuilder};

use super::Body::Converter;
use super::{Function, patterns};
use crate::error::{Ran, RunError};
use crate::value::{Exact, Value};

const LONGEST_PATTERN: usize = 64 << 10;
const DEEPEST_BRACES: usize = 32;
/// Each is a regex of its own, with its own memory.
const MOST_REGEXES: usize = 64;
/// Holds before a dot or at the end, because the dot is made the line terminator.
const END_OF_PART: &str = "(?m:$)";

pub(super) const FUNCTIONS: &[Function] = &[Function::new(
    "MatchesTag(tag, pattern)",
    "Whether a Fluentd [tag pattern](ottl.md#tag-patterns), such as `app.**`, matches the whole \
     string. False for nil.",
    Converter(|arguments| {
        let pattern =
            arguments.prepared(1, |text| TagPattern::new(&Cow::<str>::from_value(text)?))?;
        Ok(Box::new(move |args| match args.get(0)? {
            Value::Nil => Ok(false.into()),
            tag => Ok(pattern
                .get(args)?
                .matches(&Cow::<str>::from_value(tag)?)
                .into()),
        }))
    }),
)];

/// What stands in Fluentd's `<match …>`. Matching takes time in proportion to the tag's length.
#[derive(Debug, Clone)]
pub struct TagPattern {
    /// Any one will do. It lists regexes, each with whether it must match or must not.
    alternatives: Vec<Vec<(Regex, bool)>>,
}

impl TagPattern {
    /// Compiles patterns that are separated by white space.
    pub fn new(text: &str) -> Result<Self, RunError> {
        if text.len() > LONGEST_PATTERN {
            return Err(RunError::new("a tag pattern may be at most 64 KiB long"));
        }
        let mut alternatives = Vec::new();
        let mut globs = Vec::new();
        let mut regexes = 0;
        for word in text.split_whitespace() {
            match word.strip_prefix('/') {
                Some(rest) => {
                    let unclosed =
                        || RunError::new("a regex must end in /, and cannot hold a space");
                    alternatives.push(anchored(
                        rest.strip_suffix('/').ok_or_else(unclosed)?,
                        &mut regexes,
                    )?);
                }
                None => globs.push(glob(word)?),
            }
        }
        if !globs.is_empty() {
            let regex = RegexBuilder::new(&format!(r"(?s)\A(?:{})\z", globs.join("|")))
                .line_terminator(b'.')
                .build()
                .map_err(|_| RunError::new("the tag pattern is too large"))?;
            alternatives.push(vec![(regex, true)]);
        }
        if alternatives.is_empty() {
            return Err(RunError::new(
                "the tag pattern is empty; ** matches every tag",
            ));
        }
        Ok(Self { alternatives })
    }

    /// Whether it matches the whole of `tag`.
    pub fn matches(&self, tag: &str) -> bool {
        self.alternatives.iter().any(|tests| {
            tests
                .iter()
                .all(|(regex, must)| regex.is_match(tag) == *must)
        })
    }
}

fn glob(mut rest: &str) -> Ran<String> {
    const RUNS: [(&str, &[&str]); 5] = [
        (".**.", &[r"\.(?:.*\.)?"]),
        (".**", &[END_OF_PART, ".*"]),
        ("**.", &[r"(?:.*\.|\A)"]),
        ("**", &[".*"]),
        ("*", &["[^.]*"]),
    ];
    let mut regex = String::new();
    let mut braces = 0;
    while !rest.is_empty() {
        if let Some((run, meaning)) = RUNS.iter().find(|(run, _)| rest.starts_with(run)) {
            regex.extend(meaning.iter().copied());
            rest = &rest[run.len()..];
            continue;
        }
        let mut characters = rest.chars();
        match characters.next().unwrap_or_default() {
            '{' if braces == DEEPEST_BRACES => {
                return Err(RunError::new(format_args!(
                    "braces are nested more than {DEEPEST_BRACES} deep"
                )));
            }
            '{' => {
                braces += 1;
                regex += "(?:";
            }
            ',' if braces > 0 => regex.push('|'),
            '}' if braces > 0 => {
                braces -= 1;
                regex.push(')');
            }
            other => super::glob::literal(other, &mut characters, &mut regex),
        }
        rest = characters.as_str();
    }
    if braces > 0 {
        return Err(RunError::new(
            "the tag pattern has a { that is never closed; it cannot hold a space",
        ));
    }
    Ok(regex)
}

/// The library has no look-ahead, but one at the start is the same as a second regex.
fn anchored(mut rest: &str, count: &mut usize) -> Ran<Vec<(Regex, bool)>> {
    let mut compile = |source: String| {
        *count += 1;
        if *count > MOST_REGEXES {
            return Err(RunError::new(format_args!(
                "a tag pattern may hold at most {MOST_REGEXES} regexes"
            )));
        }
        patterns::go_regex(&source)
    };
    let mut tests = Vec::new();
    rest = rest.strip_prefix('^').unwrap_or(rest);
    while rest.starts_with("(?!") || rest.starts_with("(?=") {
        let end = group_end(rest).ok_or_else(|| RunError::new("invalid regex: unclosed group"))?;
        tests.push((
            compile(format!(r"\A(?:{})", &rest[3..end]))?,
            rest.starts_with("(?="),
        ));
        rest = &rest[end + 1..];
    }
    tests.push((compile(format!(r"\A(?:{rest})\z"))?, true));
    Ok(tests)
}

/// Where the parenthesis that starts `regex` is closed.
fn group_end(regex: &str) -> Option<usize> {
    let mut depth = 0;
    let mut in_class = false;
    let mut bytes = regex.bytes().enumerate();
    loop {
        match bytes.next()? {
            (_, b'\\') => drop(bytes.next()),
            (_, bracket @ (b'[' | b']')) => in_class = bracket == b'[',
            _ if in_class => {}
            (_, b'(') => depth += 1,
            (at, b')') if depth == 1 => return Some(at),
            (_, b')') => depth -= 1,
            _ => {}
        }
    }
}
