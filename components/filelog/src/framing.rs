//! Cuts text into records. It holds no text between calls: what is unfinished stays in the file.

use std::ops::Range;

use regex::bytes::Regex;

use crate::text::Charset;

/// Keeps a batch of very short lines from being many times the size of its text.
pub const MAX_FRAMES: usize = 4096;

pub enum Boundary {
    Line,
    Start(Regex),
    End(Regex),
}

pub struct Framing {
    pub boundary: Boundary,
    pub omit_pattern: bool,
    pub max_size: usize,
    pub truncate: bool,
}

/// A record, or a piece of one that is too long.
pub struct Frame {
    /// Empty for text that is skipped.
    pub body: Range<usize>,
    /// Where to go on from.
    pub next: usize,
    /// What follows is the rest of the same record.
    pub cut: bool,
}

impl Framing {
    /// The frames that `text` starts with. It starts inside a record if `cut`; with `flush` its end
    /// ends a record.
    pub fn frames(&self, text: &[u8], charset: Charset, cut: bool, flush: bool) -> Vec<Frame> {
        // A pattern sees only whole lines, because `$` would match at the end of a half-written
        // one.
        let whole = if flush {
            text.len()
        } else {
            memchr::memrchr(b'\n', text).map_or(0, |end| end + 1)
        };
        // A writer that keeps its place in a truncated file leaves a hole of zeros before its next
        // line.
        let hole = if cut {
            0
        } else {
            text.iter().take_while(|byte| **byte == 0).count()
        };
        let mut cutter = Cutter {
            framing: self,
            text,
            charset,
            frames: Vec::new(),
            at: 0,
            cut,
        };
        if hole > 0 {
            cutter.push(0..0, hole, false);
        }
        while cutter.at < whole && !cutter.is_full() {
            let (body, next) = self.first_record(&text[..whole], cutter.at);
            let Some(next) = next.or(flush.then_some(whole)) else {
                break;
            };
            cutter.record(body.start..without_line_end(text, body), next);
        }
        // A half-written line may yet start another record, so it is cut only if it is too long
        // itself.
        let known = if text.len() - whole > self.max_size + 1 {
            text.len()
        } else {
            whole
        };
        cutter.cut_to_size(cutter.at..without_line_end(text, cutter.at.min(known)..known));
        cutter.frames
    }

    /// The body of the record at `at`, and where the next starts if that is known yet.
    fn first_record(&self, text: &[u8], at: usize) -> (Range<usize>, Option<usize>) {
        let (start, end) = match &self.boundary {
            Boundary::Line => (
                at,
                memchr::memchr(b'\n', &text[at..]).map(|end| (at + end, at + end + 1)),
            ),
            Boundary::Start(pattern) => {
                let own = pattern
                    .find_at(text, at)
                    .filter(|found| found.start() == at)
                    .map_or(at, |found| found.end());
                let following = pattern
                    .find_at(text, own.max(at + 1))
                    .map(|found| (found.start(), found.start()));
                (
                    if self.omit_pattern { own } else { at },
                    following.filter(|(start, _)| *start < text.len()),
                )
            }
            Boundary::End(pattern) => {
                let found = pattern.find_at(text, at).filter(|found| found.end() > at);
                let end = found
                    .or_else(|| pattern.find_at(text, at + 1))
                    .map(|found| {
                        let line_end = [&b"\n"[..], b"\r\n"]
                            .into_iter()
                            .find(|end| text[found.end()..].starts_with(end));
                        let end = if self.omit_pattern {
                            found.start()
                        } else {
                            found.end()
                        };
                        (end, found.end() + line_end.map_or(0, <[u8]>::len))
                    });
                (at, end)
            }
        };
        (
            start..end.map_or(text.len(), |(end, _)| end),
            end.map(|(_, next)| next),
        )
    }
}

fn without_line_end(text: &[u8], range: Range<usize>) -> usize {
    let body = &text[range.clone()];
    let body = body.strip_suffix(b"\n").unwrap_or(body);
    range.start + body.strip_suffix(b"\r").unwrap_or(body).len()
}

struct Cutter<'a> {
    framing: &'a Framing,
    text: &'a [u8],
    charset: Charset,
    frames: Vec<Frame>,
    at: usize,
    cut: bool,
}

impl Cutter<'_> {
    fn is_full(&self) -> bool {
        self.frames.len() >= MAX_FRAMES
    }

    fn push(&mut self, body: Range<usize>, next: usize, cut: bool) {
        let skipped = self.cut && self.framing.truncate;
        self.frames.push(Frame {
            body: if skipped { 0..0 } else { body },
            next,
            cut,
        });
        self.at = next;
        self.cut = cut;
    }

    fn record(&mut self, body: Range<usize>, next: usize) {
        let rest = self.cut_to_size(body);
        if rest.len() <= self.framing.max_size {
            self.push(rest, next, false);
        }
    }

    /// Takes pieces off the front of `body` until it fits, and returns the rest.
    fn cut_to_size(&mut self, mut body: Range<usize>) -> Range<usize> {
        while body.len() > self.framing.max_size && !self.is_full() {
            let length = self
                .charset
                .whole_characters(&self.text[body.clone()], self.framing.max_size);
            let end = body.start + length;
            self.push(body.start..end, end, true);
            body.start = end;
        }
        body
    }
}
