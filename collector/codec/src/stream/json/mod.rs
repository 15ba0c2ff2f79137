//! Cutting a stream of JSON between its documents, and inside those that are too large.

mod large;
mod scan;

use memchr::memmem;

use self::large::LargeDocument;
pub(super) use self::scan::begins_document;
use self::scan::{document_starts, value_length};
use super::Stop;
use super::segment::{Gatherer, Syntax};
use super::window::Window;
use crate::json::{BYTE_ORDER_MARK, find_lost_write};

/// Enough to see whether a document begins.
const LOOK_AHEAD: usize = 256;

pub(super) fn split(window: &mut Window<'_>, out: &mut Gatherer<'_>) -> Result<(), Stop> {
    let most = out.segment_bytes();
    if skip_space(window)?.is_empty() {
        return window.check_end().and(Err(Stop::cut("the input is empty")));
    }
    loop {
        out.pass_zeros(window)?;
        if skip_space(window)?.starts_with(&[0]) {
            continue;
        }
        let all = window.fill(most + 1)?;
        if all.is_empty() {
            return window.check_end();
        }
        let text = &all[..all.len().min(most)];
        let without_zeros = || {
            text.iter()
                .rposition(|byte| *byte != 0)
                .map(|last| last + 1)
        };
        let end = match find_lost_write(text) {
            Some(zeros) => Some(zeros),
            None if all.len() <= most => without_zeros(),
            None => last_boundary(text),
        };
        if let Some(end) = end {
            out.add(Syntax::Json, &text[..end])?;
            window.advance(end);
            continue;
        }
        let start = window.offset();
        match LargeDocument::new(window, out).read() {
            Err(Stop::Cut(error)) => {
                out.note_unreadable(error);
                skip_to_document(window, start)?;
            }
            outcome => outcome?,
        }
    }
}

/// Returns what follows. Files that were joined may each have brought a byte-order mark.
fn skip_space<'w>(window: &'w mut Window<'_>) -> Result<&'w [u8], Stop> {
    loop {
        window.skip_while(scan::is_space)?;
        if !window
            .fill(BYTE_ORDER_MARK.len())?
            .starts_with(BYTE_ORDER_MARK.as_bytes())
        {
            return Ok(window.held());
        }
        window.advance(BYTE_ORDER_MARK.len());
    }
}

/// The start of the last document that follows the end of another.
fn last_boundary(text: &[u8]) -> Option<usize> {
    let mark = BYTE_ORDER_MARK.as_bytes();
    let follows_end = |start: &usize| {
        let before = &text[..*start];
        before
            .strip_suffix(mark)
            .unwrap_or(before)
            .trim_ascii_end()
            .ends_with(b"}")
    };
    let mut starts =
        memmem::rfind_iter(text, scan::FIRST_KEY).filter_map(|key| scan::document_start(text, key));
    starts.find(follows_end)
}

/// After damage, goes on to the next document that begins after the one at `damaged`.
fn skip_to_document(window: &mut Window<'_>, damaged: u64) -> Result<(), Stop> {
    loop {
        let offset = window.offset();
        let text = window.fill(4 * LOOK_AHEAD)?;
        let found = document_starts(text).find(|start| offset + *start as u64 > damaged);
        let is_last = found.is_some() || text.len() < 4 * LOOK_AHEAD;
        let passed = found.unwrap_or(text.len() - if is_last { 0 } else { LOOK_AHEAD });
        window.advance(passed);
        if is_last {
            return Ok(());
        }
    }
}

/// Offers `read` each document of a `text` that is damaged somewhere, such as by a writer that was
/// killed in the middle of a line. `read` says whether it was sound.
pub(super) fn salvage(text: &[u8], mut read: impl FnMut(&[u8]) -> bool) {
    // In text of some other kind, what looks like a document may be a part of something else.
    let is_otlp = begins_document(text);
    let starts = document_starts(text).filter(|start| is_otlp || text[..*start].ends_with(b"\n"));
    let mut start = 0;
    for end in starts.chain([text.len()]) {
        let mut rest = &text[start..end];
        while let Some(length) = value_length(rest).filter(|length| read(&rest[..*length])) {
            rest = rest[length..].trim_ascii_start();
        }
        start = end;
    }
}
