//! Why an input was refused, and where.

use std::fmt::{Display, Write};

/// Why an input cannot be decoded. The message gives the cause and the position.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(String);

impl DecodeError {
    /// An error with this cause and place.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// Whether a higher [`max_list_bytes`](crate::Limits::max_list_bytes) may let the input pass.
    pub fn is_shortage(&self) -> bool {
        self.0.contains(crate::limits::SHORTAGE)
    }

    /// Whether the input has only passed one of its [`Limits`](crate::Limits).
    pub fn is_about_size(&self) -> bool {
        self.is_shortage() || self.0.contains(crate::limits::TOO_LARGE)
    }

    pub(crate) fn within(self, container: impl Display) -> Self {
        Self(format!("{container}: {}", self.0))
    }
}

pub(crate) type Parsed<T = ()> = Result<T, Box<Fault>>;

/// A failure inside a request. It collects its path while the stack unwinds, so success pays
/// nothing for it.
#[derive(Debug)]
pub(crate) struct Fault {
    cause: String,
    pub offset: usize,
    /// Innermost first.
    path: Vec<Step>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Field(&'static str),
    Index(usize),
}

impl Fault {
    const STEPS_SHOWN: usize = 20;

    #[cold]
    pub fn new(cause: impl Into<String>, offset: usize) -> Box<Self> {
        Box::new(Self {
            cause: cause.into(),
            offset,
            path: Vec::new(),
        })
    }

    #[cold]
    pub fn in_field(mut self: Box<Self>, name: &'static str) -> Box<Self> {
        self.path.push(Step::Field(name));
        self
    }

    #[cold]
    pub fn in_item(mut self: Box<Self>, index: usize) -> Box<Self> {
        self.path.push(Step::Index(index));
        self
    }

    /// Puts the fault inside `path`, which is outermost first.
    pub fn under(mut self: Box<Self>, path: &[Step]) -> Box<Self> {
        self.path.extend(path.iter().rev());
        self
    }

    /// The error, at the `place` that the caller has worked out from the offset.
    pub fn at(&self, place: impl Display) -> DecodeError {
        let mut message = format!("{} at {place}", self.cause);
        for (number, step) in self.path.iter().rev().enumerate().take(Self::STEPS_SHOWN) {
            // Writing to a string cannot fail.
            let _ = match step {
                Step::Field(name) if number == 0 => write!(message, ", in {name}"),
                Step::Field(name) => write!(message, ".{name}"),
                Step::Index(index) => write!(message, "[{index}]"),
            };
        }
        if self.path.len() > Self::STEPS_SHOWN {
            message.push('…');
        }
        DecodeError(message)
    }
}
