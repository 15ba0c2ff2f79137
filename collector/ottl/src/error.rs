//! Mistakes in a statement's text, and failures while it runs.

use std::fmt;
use std::ops::Range;

/// How many characters are shown on each side of a mistake.
const EXCERPT_REACH: usize = 80;

/// A mistake, and the bytes of the text that it is in.
#[derive(Debug)]
pub(crate) struct Mistake {
    pub message: String,
    pub span: Range<usize>,
}

pub(crate) type Compiled<T> = Result<T, Mistake>;

impl Mistake {
    pub fn new(message: impl Into<String>, span: &Range<usize>) -> Self {
        Self {
            message: message.into(),
            span: span.clone(),
        }
    }

    /// For a `name` that is none of `known`.
    pub fn unknown<'a>(
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'a str>,
        span: &Range<usize>,
    ) -> Self {
        let hint = freshet_config::nearest(name, known)
            .map(|nearest| format!("; did you mean {nearest}?"));
        Self::new(
            format!("unknown {what} {name}{}", hint.unwrap_or_default()),
            span,
        )
    }

    pub fn in_text(self, text: &str) -> CompileError {
        let flat = |part: &str| {
            part.chars()
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect::<Vec<_>>()
        };
        let before = flat(&text[..self.span.start]);
        let from = flat(&text[self.span.start..]);
        let before = &before[before.len().saturating_sub(EXCERPT_REACH)..];
        let line = before
            .iter()
            .chain(from.iter().take(EXCERPT_REACH))
            .collect();
        let width = text[self.span].chars().count().clamp(1, EXCERPT_REACH);
        CompileError {
            message: self.message,
            line,
            column: before.len(),
            width,
        }
    }
}

/// Text that is not valid OTTL. It is shown as the cause, the text, and a caret under the place.
#[derive(Debug, Clone, thiserror::Error)]
pub struct CompileError {
    message: String,
    line: String,
    column: usize,
    width: usize,
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}\n  {}\n  {}{}",
            self.message,
            self.line,
            " ".repeat(self.column),
            "^".repeat(self.width)
        )
    }
}

/// A statement or condition failed on one item. The message names types and not values, which may
/// be secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct RunError(Box<str>);

pub(crate) type Ran<T = ()> = Result<T, RunError>;

impl RunError {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string().into())
    }
}
