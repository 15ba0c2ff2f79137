//! Reading an object of any size as a stream, and reading past damage in one.
//!
//! The stream is cut into *segments*. Each is a few whole requests, or some records of a large one
//! under copies of their groups, and is decoded as a small object is.

mod json;
mod layers;
mod members;
mod protobuf;
mod segment;
mod spool;
mod window;

use std::io::{BufRead, Read};

pub use segment::{Segment, SegmentContents};

use self::segment::Gatherer;
use self::window::Window;
use crate::{DecodeError, Limits};

/// An object that expands to more is read as a stream.
pub const MOST_WHOLE_BYTES: usize = 16 << 20;
/// The most that one record may take, or what a group holds beside its records.
const MOST_RECORD_BYTES: usize = 256 << 20;
const SEGMENT_BYTES: usize = 2 << 20;

/// What was wrong with a stream, apart from what is inside its segments.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Flaws {
    /// The first part that could not be read.
    pub unreadable: Option<DecodeError>,
    /// Where the first zero bytes were passed over, before the data or after it.
    pub padding: Option<String>,
}

impl Flaws {
    /// Notes `zeros` that were passed over from `offset` on, unless they are not the first.
    pub fn note_padding(&mut self, offset: u64, zeros: u64) {
        let place = || format!("{zeros} zero bytes from byte {offset}");
        self.padding.get_or_insert_with(place);
    }
}

impl From<DecodeError> for Flaws {
    fn from(error: DecodeError) -> Self {
        Self {
            unreadable: Some(error),
            padding: None,
        }
    }
}

/// Cuts objects into segments.
#[derive(Debug, Clone)]
pub struct Splitter {
    limits: Limits,
    segment_bytes: usize,
}

impl Splitter {
    /// One whose segments are of about 2 MiB.
    pub fn new(limits: &Limits) -> Self {
        Self::with_segment_bytes(limits, SEGMENT_BYTES)
    }

    /// One whose segments are of about `segment_bytes`.
    pub fn with_segment_bytes(limits: &Limits, segment_bytes: usize) -> Self {
        Self {
            limits: limits.clone(),
            segment_bytes,
        }
    }

    /// Gives `take` each segment in order, for as long as that returns true.
    ///
    /// `signal` is the one that the object's name gives. An error of `source` ends the stream, and
    /// nothing that may be incomplete for it is given.
    pub fn split(
        &self,
        source: &mut dyn Read,
        signal: Option<freshet_model::Signal>,
        take: &mut dyn FnMut(Segment) -> bool,
    ) -> Flaws {
        let mut gatherer = Gatherer::new(self, signal, take);
        let mut window = Window::new(source, self.limits.max_expanded_bytes);
        let outcome = layers::read(&mut window, 0, &mut gatherer);
        gatherer.finish(outcome)
    }

    /// Takes every layer of compression off `source`, and gives `read` what is inside.
    ///
    /// That stream fails with [`UnexpectedEof`](std::io::ErrorKind::UnexpectedEof) if it is cut
    /// short, and all that came before is then sound. After any other error it may not be.
    pub fn expand(
        &self,
        source: &mut dyn Read,
        read: &mut dyn FnMut(&mut dyn BufRead) -> Flaws,
    ) -> Flaws {
        let limit = self.limits.max_expanded_bytes;
        match layers::expand(&mut Window::new(source, limit), 0, limit, read) {
            Ok(flaws) => flaws,
            Err(Stop::Cut(error) | Stop::Corrupt(error)) => error.into(),
            Err(Stop::Enough) => Flaws::default(),
        }
    }
}

/// Why the reading of a stream, or of one layer of it, has ended early.
#[derive(Debug, Clone)]
enum Stop {
    /// The input breaks off or goes astray. What came before is sound.
    Cut(DecodeError),
    /// What has been read and not yet given may be wrong too.
    Corrupt(DecodeError),
    /// No more is wanted.
    Enough,
}

impl Stop {
    fn cut(cause: impl Into<String>) -> Self {
        Self::Cut(DecodeError::new(cause))
    }
}
