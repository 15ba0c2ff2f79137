//! Finding where JSON values and OTLP documents begin and end, without reading them.

use memchr::memmem;

use crate::json::literal_length;

/// How the key of every request begins. Inside a string, its quote would be escaped.
pub(super) const FIRST_KEY: &[u8] = b"\"resource";
const KEY_ENDS: [&[u8]; 6] = [
    b"Logs\"",
    b"Metrics\"",
    b"Spans\"",
    b"_logs\"",
    b"_metrics\"",
    b"_spans\"",
];

pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

fn begins_with_request_key(text: &[u8]) -> bool {
    let rest = text.strip_prefix(FIRST_KEY);
    rest.is_some_and(|rest| KEY_ENDS.iter().any(|end| rest.starts_with(end)))
}

pub(in crate::stream) fn begins_document(text: &[u8]) -> bool {
    let inside = text.strip_prefix(b"{");
    inside.is_some_and(|inside| begins_with_request_key(inside.trim_ascii_start()))
}

/// Where the document begins whose first key is at `key`, if that is one.
pub(super) fn document_start(text: &[u8], key: usize) -> Option<usize> {
    let before = text[..key].trim_ascii_end().strip_suffix(b"{")?;
    begins_with_request_key(&text[key..]).then_some(before.len())
}

pub(super) fn document_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    memmem::find_iter(text, FIRST_KEY).filter_map(|key| document_start(text, key))
}

/// The length of the value that `text` begins with. `None` if it does not end there.
pub(super) fn value_length(text: &[u8]) -> Option<usize> {
    if !matches!(text.first()?, b'{' | b'[' | b'"') {
        let is_end = |byte: &u8| matches!(byte, b',' | b'}' | b']') || is_space(*byte);
        return text.iter().position(is_end);
    }
    let mut depth = 0_usize;
    let mut at = 0;
    loop {
        match text.get(at)? {
            b'"' => at = closing_quote(text, at + 1)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return Some(at);
        }
    }
}

#[inline(always)]
fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += literal_length(text.get(at..)?);
        if *text.get(at)? == b'"' {
            return Some(at);
        }
        at += 2;
    }
}
