//! From a file's text to its entries.

use std::cmp::Reverse;
use std::ops::Range;

use crate::config::Config;
use crate::container::{Envelope, Joiner};
use crate::framing::MAX_FRAMES;
use crate::identity::Position;
use crate::operators::{Operators, Record, Run, Traced};
use crate::records::Labels;
use crate::text::Charset;

pub struct Entry {
    pub body: Vec<u8>,
    pub envelope: Option<Envelope>,
}

/// An entry that is ready to be sent.
pub enum Finished {
    /// There are no operators for it.
    Plain(Entry),
    Edited(Box<Record>),
}

/// How much unfinished text to give up waiting for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Flush {
    Nothing,
    /// A record of several lines, if its last line is whole, and what `recombine` holds.
    WholeLines,
    /// A container's partial lines, but not a line that is half written.
    Pieces,
    Everything,
}

/// How much of a text to parse.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    All,
    /// Up to the first place where progress can be stored.
    FirstRecord,
}

pub struct Parsed {
    pub entries: Vec<Finished>,
    /// What the user should know about the text.
    pub warnings: Vec<String>,
    /// `recombine` has a record open.
    pub is_holding: bool,
    /// How many bytes of the file need not be parsed again.
    pub consumed: usize,
    /// Those end inside a record that was too long.
    pub cut: bool,
    /// How many entries after those have been returned, by this call or an earlier one.
    pub ahead: usize,
}

/// Takes a text's entries through the operators, and notes which frames each result was made from.
struct Collector<'a> {
    config: &'a Config,
    labels: &'a Labels,
    charset: Charset,
    run: Option<Run<'a>>,
    finished: Vec<(Finished, Range<usize>)>,
    warning: Option<String>,
}

impl Collector<'_> {
    fn add(&mut self, mut entry: Entry, frames: Range<usize>) {
        let is_loud = self
            .config
            .container
            .as_ref()
            .is_some_and(|container| !container.quiet);
        if is_loud && entry.envelope.is_none() {
            self.warning.get_or_insert_with(|| {
                "has lines in no container format, which are sent as they are".to_owned()
            });
        }
        finish(self.config, self.charset, &mut entry);
        match &mut self.run {
            Some(run) => run.push(Traced {
                record: self.labels.record_of(&entry),
                frames,
            }),
            None => self.finished.push((Finished::Plain(entry), frames)),
        }
        self.gather();
    }

    fn flush(&mut self) {
        self.run.iter_mut().for_each(Run::flush);
        self.gather();
    }

    fn gather(&mut self) {
        if let Some(run) = &mut self.run {
            let edited = |Traced { record, frames }| (Finished::Edited(Box::new(record)), frames);
            self.finished.extend(run.finished.drain(..).map(edited));
        }
    }

    /// How many frames need never be parsed again, given that the first `joined` have become whole lines.
    /// No record, finished or held, has frames on both sides of that place.
    fn settled(&self, joined: usize) -> usize {
        let held = self.run.as_ref().and_then(Run::first_held);
        let mut settled = held.unwrap_or(joined).min(joined);
        if settled == 0 || self.run.is_none() {
            return settled;
        }
        let mut spans = Vec::from_iter(self.finished.iter().map(|(_, frames)| frames));
        spans.sort_unstable_by_key(|frames| Reverse(frames.start));
        for frames in spans {
            if frames.start < settled && settled < frames.end {
                settled = frames.start;
            }
        }
        settled
    }
}

/// The whole entries in `raw`, which is the text at `from`.
pub fn parse(
    config: &Config,
    (labels, charset): (&Labels, Charset),
    raw: &[u8],
    from: &Position,
    flush: Flush,
    extent: Extent,
) -> Parsed {
    let text = charset.searchable(raw);
    let ends_record =
        flush == Flush::Everything || flush == Flush::WholeLines && text.ends_with(b"\n");
    let frames = config.framing.frames(&text, charset, from.cut, ends_record);
    let run = config.operators.as_ref().map(Operators::begin);
    let mut collector = Collector {
        config,
        labels,
        charset,
        run,
        finished: Vec::new(),
        warning: None,
    };
    let mut joiner = Joiner::default();
    // The frames up to the last place where no line was half joined.
    let mut joined = 0;
    for (frame, end) in frames.iter().zip(1..) {
        let body = &text[frame.body.clone()];
        let add = |entry| collector.add(entry, joined..end);
        match &config.container {
            _ if body.is_empty() => {}
            Some(container) => joiner
                .push(container, charset, body)
                .into_iter()
                .for_each(add),
            None => plain_entry(config, charset, body).into_iter().for_each(add),
        }
        if joiner.is_idle() {
            joined = end;
            if extent == Extent::FirstRecord && collector.settled(joined) > 0 {
                break;
            }
        }
    }
    let mut settled = collector.settled(joined);
    let must_end = frames.len() >= MAX_FRAMES || flush >= Flush::Pieces;
    let is_forced = settled == 0
        && !frames.is_empty()
        && (must_end || flush == Flush::WholeLines && joiner.is_idle());
    if is_forced {
        settled = frames.len();
        joiner
            .unfinished()
            .for_each(|entry| collector.add(entry, joined..settled));
        collector.flush();
    }
    // Records do not wait for an unfinished one of another stream. So some come from after the settled
    // place, and are passed over when that text is parsed again.
    let passed = if from.ahead_by == config.operators_hash {
        from.ahead
    } else {
        0
    };
    let is_holding = collector
        .run
        .as_ref()
        .is_some_and(|run| run.first_held().is_some());
    let finished = collector.finished;
    let behind = finished
        .iter()
        .filter(|(_, frames)| frames.start < settled)
        .count();
    let ahead = if is_forced {
        0
    } else {
        finished.len().max(passed) - behind
    };
    let last = frames[..settled].last();
    Parsed {
        entries: finished
            .into_iter()
            .skip(passed)
            .map(|(entry, _)| entry)
            .collect(),
        warnings: collector
            .warning
            .into_iter()
            .chain(collector.run.into_iter().flat_map(Run::into_warnings))
            .collect(),
        is_holding,
        consumed: last.map_or(0, |last| charset.raw_length(&text[..last.next])),
        cut: last.map_or(from.cut, |last| last.cut),
        ahead,
    }
}

fn plain_entry(config: &Config, charset: Charset, mut body: &[u8]) -> Option<Entry> {
    if !config.keep_leading_space && charset != Charset::Raw {
        body = body.trim_ascii_start();
    }
    (!body.is_empty()).then(|| Entry {
        body: body.to_vec(),
        envelope: None,
    })
}

fn finish(config: &Config, charset: Charset, Entry { body, envelope }: &mut Entry) {
    // Docker's JSON is always UTF-8. Its line feed is inside the string, and is kept as the Go
    // operator keeps it.
    if envelope.is_some_and(|envelope| envelope.tag.is_none()) {
        return;
    }
    if let std::borrow::Cow::Owned(decoded) = charset.decode(body) {
        *body = decoded;
    }
    if !config.keep_trailing_space && charset != Charset::Raw {
        body.truncate(body.trim_ascii_end().len());
    }
}
