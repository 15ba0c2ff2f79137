//! Finding the next entry after a damaged one, since packed entries have nothing between them.

use super::msgpack::{Head, Reader};

/// How senders begin an entry: `[EventTime,`, the same with metadata, and `[seconds,`.
const ENTRY_STARTS: [&[u8]; 4] = [
    b"\x92\xd7\x00",
    b"\x92\x92\xd7\x00",
    b"\x92\xc7\x08\x00",
    b"\x92\xce",
];
/// A false start may take a pass over the rest of the entries, so one message is allowed only this
/// many.
const MAX_FALSE_STARTS: usize = 32;

#[derive(Default)]
pub struct Resync {
    false_starts: usize,
}

impl Resync {
    /// How many bytes of `unread`, which begins with a damaged entry, come before the next sound
    /// one.
    pub fn damaged_length(&mut self, unread: &[u8]) -> usize {
        // From 2, because the time and metadata of the damaged entry itself look like an entry.
        for offset in 2..unread.len() {
            if self.false_starts == MAX_FALSE_STARTS {
                break;
            }
            let candidate = &unread[offset..];
            if ENTRY_STARTS
                .iter()
                .any(|start| candidate.starts_with(start))
            {
                if is_entry(candidate) == Some(true) {
                    return offset;
                }
                self.false_starts += 1;
            }
        }
        unread.len()
    }
}

/// Whether `bytes` begin with a time and a record, after which they end or another entry begins.
fn is_entry(bytes: &[u8]) -> Option<bool> {
    let mut reader = Reader::new(bytes);
    reader.head().ok()?;
    reader.skip().ok()?;
    let has_record = matches!(reader.peek().ok()?, Head::Map(_));
    reader.skip().ok()?;
    Some(has_record && (reader.rest().is_empty() || reader.peek() == Ok(Head::Array(2))))
}
