//! From a file's text to its entries.

use crate::config::Config;
use crate::container::{Envelope, Joiner};
use crate::framing::{Frame, MAX_FRAMES};
use crate::text::Charset;

pub struct Entry {
    pub body: Vec<u8>,
    pub envelope: Option<Envelope>,
}

/// How much unfinished text to give up waiting for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Flush {
    Nothing,
    /// A container's partial lines, but not a line that is half written.
    Pieces,
    Everything,
}

#[derive(Default)]
pub struct Parsed {
    pub entries: Vec<Entry>,
    /// The bytes of the file that they stand for.
    pub consumed: usize,
    /// They end inside a record that was too long.
    pub cut: bool,
    /// The text may hold more records than one call returns.
    pub more: bool,
}

/// The whole entries that `raw` starts with.
pub fn parse(config: &Config, charset: Charset, raw: &[u8], cut: bool, flush: Flush) -> Parsed {
    let text = charset.searchable(raw);
    let frames = config.framing.frames(&text, cut, flush == Flush::Everything);
    let more = frames.len() >= MAX_FRAMES;
    let (mut entries, mut joiner) = (Vec::new(), Joiner::default());
    // Progress can be stored only where no line is half joined.
    let mut settled: (usize, Option<&Frame>) = (0, None);
    for frame in &frames {
        let mut body = &text[frame.body.clone()];
        match &config.container {
            _ if body.is_empty() => {}
            Some(container) => entries.extend(joiner.push(container, body)),
            None => {
                if !config.keep_leading_space && charset != Charset::Raw {
                    body = body.trim_ascii_start();
                }
                entries.extend((!body.is_empty()).then(|| Entry { body: body.to_vec(), envelope: None }));
            }
        }
        if joiner.is_idle() {
            settled = (entries.len(), Some(frame));
        }
    }
    if settled.1.is_none() && (more || flush >= Flush::Pieces) {
        entries.extend(joiner.unfinished());
        settled = (entries.len(), frames.last());
    }
    let (count, Some(last)) = settled else { return Parsed { cut, ..Parsed::default() } };
    entries.truncate(count);
    for Entry { body, envelope } in &mut entries {
        if let std::borrow::Cow::Owned(decoded) = charset.decode(body) {
            *body = decoded;
        }
        // Docker's line feed is inside its JSON string, and is kept as the Go operator keeps it.
        let is_docker = envelope.is_some_and(|envelope| envelope.tag.is_none());
        if !config.keep_trailing_space && charset != Charset::Raw && !is_docker {
            body.truncate(body.trim_ascii_end().len());
        }
    }
    Parsed { entries, consumed: charset.raw_length(&text[..last.next]), cut: last.cut, more }
}
