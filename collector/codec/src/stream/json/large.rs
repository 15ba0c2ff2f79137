//! Taking apart one JSON document that is too large for a segment.

use super::scan::{document_starts, is_space, value_length};
use crate::json::find_lost_write;
use crate::stream::segment::{Gatherer, Syntax};
use crate::stream::spool::{Label, Slot, Spool, too_large};
use crate::stream::window::Window;
use crate::stream::{MOST_RECORD_BYTES, Stop};

/// What a member holds, if it leads to records.
#[derive(Clone, Copy, PartialEq)]
enum Children {
    Groups,
    /// Groups, under an older spelling.
    OldGroups,
    /// The data of a metric.
    OneGroup,
    Records,
}

impl Children {
    /// `key` is in a message at `depth` below the document. It has its quotes.
    fn under(key: &[u8], depth: usize) -> Option<Self> {
        let letters = key.iter().filter(|byte| !matches!(byte, b'_' | b'"'));
        let name = String::from_iter(letters.map(|byte| char::from(byte.to_ascii_lowercase())));
        let kind = ["logs", "metrics", "spans"]
            .iter()
            .find_map(|signal| name.strip_suffix(signal));
        match (depth, name.as_str(), kind) {
            (0, _, Some("resource")) | (1, _, Some("scope")) | (2, "metrics", _) => {
                Some(Self::Groups)
            }
            (1, _, Some("instrumentationlibrary" | "deprecatedscope")) => Some(Self::OldGroups),
            (2, "logrecords" | "logs" | "spans", _) | (4, "datapoints", _) => Some(Self::Records),
            (3, name, _) => {
                let name = name.strip_prefix("double").unwrap_or(name);
                let types = [
                    "gauge",
                    "sum",
                    "histogram",
                    "exponentialhistogram",
                    "summary",
                ];
                types.contains(&name).then_some(Self::OneGroup)
            }
            _ => None,
        }
    }
}

pub(super) struct LargeDocument<'w, 'a, 'g> {
    window: &'w mut Window<'a>,
    out: &'w mut Gatherer<'g>,
    spool: Spool,
}

impl<'w, 'a, 'g> LargeDocument<'w, 'a, 'g> {
    pub fn new(window: &'w mut Window<'a>, out: &'w mut Gatherer<'g>) -> Self {
        let spool = Spool::new(Syntax::Json);
        Self { window, out, spool }
    }

    pub fn read(mut self) -> Result<(), Stop> {
        let start = self.window.offset();
        let mut is_otlp = false;
        let mut has_strangers = false;
        let mut first = true;
        while let Some(key) = self.next_key(&mut first)? {
            match self.children(&key, 0)? {
                Some(children) => self.read_children(None, key.clone(), children, 0)?,
                None => {
                    let length = self.whole_value()?;
                    self.window.advance(length);
                }
            }
            is_otlp |= Children::under(&key, 0).is_some();
            has_strangers |= Children::under(&key, 0).is_none();
        }
        if has_strangers && !is_otlp {
            let wanted = "resourceLogs, resourceMetrics or resourceSpans";
            return Err(Stop::cut(format!(
                "not OTLP: found an object with no {wanted} at byte {start}"
            )));
        }
        Ok(())
    }

    /// Reads the object at the window's start, which belongs in `slot`.
    fn large_message(&mut self, slot: &Slot, depth: usize) -> Result<(), Stop> {
        let shell = self.spool.begin(slot);
        let mut first = true;
        while let Some(key) = self.next_key(&mut first)? {
            if let Some(children) = self.children(&key, depth)? {
                self.read_children(Some(shell), key, children, depth)?;
                continue;
            }
            let length = self.whole_value()?;
            self.spool
                .add_field(shell, &[&key, b":", &self.window.held()[..length], b","])?;
            self.window.advance(length);
            if depth == 1 && key == b"\"resource\"" {
                self.spool.note_resource();
            }
        }
        self.spool.end(shell);
        Ok(())
    }

    /// What the value at the window's start holds, if it leads to records and has the right shape.
    fn children(&mut self, key: &[u8], depth: usize) -> Result<Option<Children>, Stop> {
        let next = self.peek()?;
        let opening = |children: &Children| {
            if *children == Children::OneGroup {
                b'{'
            } else {
                b'['
            }
        };
        let children = Children::under(key, depth);
        match children {
            // A request has no shell to keep such a member in, for the decoder to object to.
            Some(_) if depth == 0 && !matches!(next, Some(b'[' | b'n')) => {
                Err(self.expected("an array"))
            }
            _ => Ok(children.filter(|children| next == Some(opening(children)))),
        }
    }

    fn read_children(
        &mut self,
        shell: Option<usize>,
        key: Vec<u8>,
        children: Children,
        depth: usize,
    ) -> Result<(), Stop> {
        let is_list = children != Children::OneGroup;
        let slot = Slot {
            shell,
            label: if is_list {
                Label::List(key)
            } else {
                Label::Member(key)
            },
            is_fallback: children == Children::OldGroups,
        };
        if !is_list {
            return self.large_message(&slot, depth + 1);
        }
        let mut run = Vec::new();
        let outcome = self.read_list(&slot, children, depth, &mut run);
        // These children are whole, whatever follows them.
        if matches!(outcome, Ok(()) | Err(Stop::Cut(_))) {
            self.spool.add_children(&slot, &mut run, self.out)?;
        }
        outcome
    }

    fn read_list(
        &mut self,
        slot: &Slot,
        children: Children,
        depth: usize,
        run: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        let most = self.out.segment_bytes();
        let mut first = true;
        while self.next_member(&mut first, b'[', b']')? {
            let is_group = children != Children::Records && self.peek()? == Some(b'{');
            let length = if is_group {
                self.value_within(most)?
            } else {
                Some(self.whole_value()?)
            };
            if run.len() + length.unwrap_or(most) > most {
                self.spool.add_children(slot, run, self.out)?;
            }
            let Some(length) = length else {
                let outcome = self.large_message(slot, depth + 1);
                match depth {
                    0 => self.spool.empty_into(self.out, outcome)?,
                    _ => outcome?,
                }
                continue;
            };
            run.extend((!run.is_empty()).then_some(b','));
            run.extend_from_slice(&self.window.held()[..length]);
            self.window.advance(length);
        }
        Ok(())
    }

    /// Moves to the value of an object's next member and gives its key, or leaves the object.
    fn next_key(&mut self, first: &mut bool) -> Result<Option<Vec<u8>>, Stop> {
        if !self.next_member(first, b'{', b'}')? {
            return Ok(None);
        }
        if self.peek()? != Some(b'"') {
            return Err(self.expected("a string"));
        }
        let length = self.whole_value()?;
        let key = self.window.held()[..length].to_vec();
        self.window.advance(length);
        if !self.eat(b':')? {
            return Err(self.expected("':'"));
        }
        Ok(Some(key))
    }

    fn next_member(&mut self, first: &mut bool, open: u8, close: u8) -> Result<bool, Stop> {
        let is_first = std::mem::take(first);
        if is_first && !self.eat(open)? {
            return Err(self.expected("an object"));
        }
        if self.eat(close)? {
            return Ok(false);
        }
        if !is_first && !self.eat(b',')? {
            return Err(self.expected(&format!("',' or '{}'", char::from(close))));
        }
        Ok(true)
    }

    /// The next byte that is no space.
    fn peek(&mut self) -> Result<Option<u8>, Stop> {
        self.window.skip_while(is_space)?;
        Ok(self.window.held().first().copied())
    }

    fn eat(&mut self, byte: u8) -> Result<bool, Stop> {
        let is_found = self.peek()? == Some(byte);
        self.window.advance(is_found.into());
        Ok(is_found)
    }

    /// Brings the next value into the window and gives its length, unless that is over `most`.
    fn value_within(&mut self, most: usize) -> Result<Option<usize>, Stop> {
        self.peek()?;
        let length = |text: &[u8]| value_length(&text[..text.len().min(most)]);
        let found = match length(self.window.held()) {
            None if self.window.held().len() < most => length(self.window.fill(most)?),
            found => found,
        };
        if let Some(at) = found.and_then(|length| find_lost_write(&self.window.held()[..length])) {
            let offset = self.window.offset() + at as u64;
            return Err(Stop::cut(format!(
                "damaged: found a run of zero bytes at byte {offset}"
            )));
        }
        match found {
            Some(0) => Err(self.expected("a value")),
            found => Ok(found),
        }
    }

    fn whole_value(&mut self) -> Result<usize, Stop> {
        let mut most = self.out.segment_bytes();
        loop {
            if let Some(length) = self.value_within(most)? {
                return Ok(length);
            }
            // A value that a writer never finished would seem to swallow the lines after it.
            let text = self.window.held();
            let is_cut = text.len() < most
                || document_starts(&text[..most]).any(|start| text[..start].ends_with(b"\n"));
            if is_cut {
                let offset = self.window.offset();
                return Err(Stop::cut(format!(
                    "truncated: the value at byte {offset} does not end"
                )));
            }
            if most >= MOST_RECORD_BYTES {
                return Err(too_large());
            }
            most = (2 * most).min(MOST_RECORD_BYTES);
        }
    }

    fn expected(&self, what: &str) -> Stop {
        let offset = self.window.offset();
        Stop::cut(match self.window.held().first() {
            Some(found) => format!(
                "expected {what} but found '{}' at byte {offset}",
                found.escape_ascii()
            ),
            None => format!("truncated: expected {what} but the input ends at byte {offset}"),
        })
    }
}
