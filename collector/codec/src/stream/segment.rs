//! Gathering requests into segments, and decoding those.

use freshet_model::{Content, Form, Signal};

use super::window::Window;
use super::{Flaws, MOST_RECORD_BYTES, Splitter, Stop, json};
use crate::object::Object;
use crate::{Damage, DecodeError, Limits};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Json,
    Protobuf,
}

/// Some requests of a stream, uncompressed.
#[derive(Debug)]
pub struct Segment {
    syntax: Syntax,
    signal: Option<Signal>,
    bytes: Vec<u8>,
    /// Where each of its parts ends. One that cannot be read does not cost the others.
    ends: Vec<usize>,
    /// How many bytes the earlier segments had.
    offset: u64,
}

/// What a [`Segment`] holds.
#[derive(Debug)]
#[non_exhaustive]
pub struct SegmentContents {
    /// At most one for each signal, in signal order.
    pub contents: Vec<Content>,
    /// Its malformed fields.
    pub damage: Option<Damage>,
    /// The first of its parts that could not be read.
    pub unreadable: Option<DecodeError>,
}

impl Segment {
    /// Its size.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Its text, if it is JSON.
    pub fn json(&self) -> Option<&[u8]> {
        (self.syntax == Syntax::Json).then_some(&self.bytes)
    }

    /// Decodes all that can be, leniently.
    pub fn decode(&self, form: Form) -> SegmentContents {
        let limits = Limits {
            max_expanded_bytes: MOST_RECORD_BYTES,
            ..Limits::default()
        };
        let mut object = Object::lenient(self.signal, &limits, form);
        let mut unreadable = None;
        let mut start = 0;
        for end in &self.ends {
            let part = &self.bytes[start..*end];
            let outcome = match self.syntax {
                Syntax::Protobuf => object.protobuf(part),
                Syntax::Json => object.json(part).inspect_err(|_| {
                    json::salvage(part, |document| object.json(document).is_ok());
                }),
            };
            unreadable = unreadable.or(outcome.err().map(|error| self.place(start, error)));
            start = *end;
        }
        let found = object.finish();
        let mut damage = found.damage;
        if let Some(damage) = &mut damage {
            damage.first = self.place(0, damage.first.clone());
        }
        SegmentContents {
            contents: found.data,
            damage,
            unreadable,
        }
    }

    fn place(&self, start: usize, error: DecodeError) -> DecodeError {
        match self.offset + start as u64 {
            0 => error,
            offset => error.within(format_args!(
                "in the part from about byte {offset} of the data"
            )),
        }
    }
}

/// Where the layers put what they find.
pub(super) struct Gatherer<'a> {
    splitter: &'a Splitter,
    pub signal: Option<Signal>,
    take: &'a mut dyn FnMut(Segment) -> bool,
    open: Option<Segment>,
    /// The bytes of all segments so far.
    total: u64,
    flaws: Flaws,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        splitter: &'a Splitter,
        signal: Option<Signal>,
        take: &'a mut dyn FnMut(Segment) -> bool,
    ) -> Self {
        Self {
            splitter,
            signal,
            take,
            open: None,
            total: 0,
            flaws: Flaws::default(),
        }
    }

    pub fn segment_bytes(&self) -> usize {
        self.splitter.segment_bytes
    }

    /// The most that a layer may expand to.
    pub fn limit(&self) -> usize {
        self.splitter.limits.max_expanded_bytes
    }

    /// Adds whole requests.
    pub fn add(&mut self, syntax: Syntax, requests: &[u8]) -> Result<(), Stop> {
        if self.total + requests.len() as u64 > self.limit() as u64 {
            return Err(Stop::Corrupt(DecodeError::new(crate::limits::too_large(
                self.limit(),
            ))));
        }
        let most = self.segment_bytes();
        let is_closed =
            |open: &Segment| open.syntax != syntax || open.size() + requests.len() > most;
        if self.open.as_ref().is_some_and(is_closed) {
            self.flush()?;
        }
        let open = self.open.get_or_insert_with(|| Segment {
            syntax,
            signal: self.signal,
            bytes: Vec::new(),
            ends: Vec::new(),
            offset: self.total,
        });
        open.bytes.extend_from_slice(requests);
        open.ends.push(open.bytes.len());
        self.total += requests.len() as u64;
        Ok(())
    }

    pub fn note_padding(&mut self, offset: u64, zeros: u64) {
        self.flaws.note_padding(offset, zeros);
    }

    pub fn note_unreadable(&mut self, error: DecodeError) {
        self.flaws.unreadable.get_or_insert(error);
    }

    /// Passes over zeros. They are padding if nothing follows, and otherwise stand where data was.
    pub fn pass_zeros(&mut self, window: &mut Window<'_>) -> Result<(), Stop> {
        let offset = window.offset();
        let zeros = window.skip_while(|byte| byte == 0)?;
        if zeros > 0 && window.fill(1)?.is_empty() {
            self.note_padding(offset, zeros);
        } else if zeros > 0 {
            let cause = format!("damaged: found a run of {zeros} zero bytes at byte {offset}");
            self.note_unreadable(DecodeError::new(cause));
        }
        Ok(())
    }

    /// Ends a layer in which the way cannot be found again after zeros.
    pub fn end_at_zeros(&mut self, window: &mut Window<'_>) -> Result<(), Stop> {
        self.pass_zeros(window)?;
        match &self.flaws.unreadable {
            Some(error) if !window.held().is_empty() => Err(Stop::Cut(error.clone())),
            _ => window.check_end(),
        }
    }

    pub fn finish(mut self, outcome: Result<(), Stop>) -> Flaws {
        if matches!(outcome, Ok(()) | Err(Stop::Cut(_))) {
            // It is the last, so it does not matter whether more are wanted.
            let _ = self.flush();
        }
        if let Err(Stop::Cut(error) | Stop::Corrupt(error)) = outcome {
            self.note_unreadable(error);
        }
        self.flaws
    }

    fn flush(&mut self) -> Result<(), Stop> {
        let goes_on = self.open.take().is_none_or(&mut self.take);
        if goes_on { Ok(()) } else { Err(Stop::Enough) }
    }
}
