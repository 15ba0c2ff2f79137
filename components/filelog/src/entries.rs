//! From a file's text to its entries.

use crate::config::Config;
use crate::container::{Envelope, Joiner};
use crate::framing::{Frame, MAX_FRAMES};
use crate::identity::Position;
use crate::text::Charset;

pub struct Entry {
    pub body: Vec<u8>,
    pub envelope: Option<Envelope>,
}

/// How much unfinished text to give up waiting for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Flush {
    Nothing,
    /// A record of several lines, if its last line is whole.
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
    pub entries: Vec<Entry>,
    /// How many bytes of the file need not be parsed again.
    pub consumed: usize,
    /// Those end inside a record that was too long.
    pub cut: bool,
    /// How many entries after those have been returned, by this call or an earlier one.
    pub ahead: usize,
}

/// The whole entries in `raw`, which is the text at `from`.
pub fn parse(
    config: &Config,
    charset: Charset,
    raw: &[u8],
    from: &Position,
    flush: Flush,
    extent: Extent,
) -> Parsed {
    let text = charset.searchable(raw);
    let ends_record =
        flush == Flush::Everything || flush == Flush::WholeLines && text.ends_with(b"\n");
    let frames = config.framing.frames(&text, charset, from.cut, ends_record);
    let mut entries = Vec::new();
    let mut joiner = Joiner::default();
    // Progress can be stored only where no line is half joined.
    let mut settled: Option<&Frame> = None;
    let mut settled_entries = 0;
    for frame in &frames {
        let body = &text[frame.body.clone()];
        match &config.container {
            _ if body.is_empty() => {}
            Some(container) => entries.extend(joiner.push(container, charset, body)),
            None => entries.extend(plain_entry(config, charset, body)),
        }
        if joiner.is_idle() {
            settled = Some(frame);
            settled_entries = entries.len();
            if extent == Extent::FirstRecord {
                break;
            }
        }
    }
    // The lines of one stream do not wait for a partial line of the other, so some were returned
    // before.
    let mut ahead = entries.len().max(from.ahead) - settled_entries;
    entries.drain(..from.ahead.min(entries.len()));
    if settled.is_none()
        && !frames.is_empty()
        && (frames.len() >= MAX_FRAMES || flush >= Flush::Pieces)
    {
        entries.extend(joiner.unfinished());
        settled = frames.last();
        ahead = 0;
    }
    entries
        .iter_mut()
        .for_each(|entry| finish(config, charset, entry));
    Parsed {
        entries,
        consumed: settled.map_or(0, |last| charset.raw_length(&text[..last.next])),
        cut: settled.map_or(from.cut, |last| last.cut),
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
