//! Telling from its first bytes what a stream is, and taking off its compression and framing.

use std::io::{BufRead, Read};

use super::members::Members;
use super::segment::Gatherer;
use super::window::Window;
use super::{Flaws, MOST_WHOLE_BYTES, Stop, json, protobuf};
use crate::json::BYTE_ORDER_MARK;
use crate::object::{MAX_LAYERS, not_otlp, too_many_layers};
use crate::protobuf::FIRST_BYTE;
use crate::{Compression, DecodeError};

const HEAD_BYTES: usize = 4096;
const LENGTH_BYTES: usize = 4;

pub(super) fn read(
    window: &mut Window<'_>,
    depth: usize,
    out: &mut Gatherer<'_>,
) -> Result<(), Stop> {
    let kept_zeros = skip_leading_zeros(window, out)?;
    let head = window.fill(HEAD_BYTES)?;
    let compression = Compression::of(head).filter(|_| kept_zeros == 0);
    let is_framed = kept_zeros > 0 || (compression.is_none() && is_length_prefixed(head));
    if (is_framed || compression.is_some()) && depth == MAX_LAYERS {
        return Err(Stop::Cut(too_many_layers()));
    }
    match compression {
        Some(format) => decompress(format, window, depth + 1, out),
        None if is_framed => frames(window, kept_zeros, depth + 1, out),
        None if is_json(head) => json::split(window, out),
        None if head.first() == Some(&FIRST_BYTE) => protobuf::split(window, out),
        None => {
            let error = not_otlp(head);
            window.check_end().and(Err(Stop::Cut(error)))
        }
    }
}

/// A file that was emptied under its writer begins with zeros. Returns how many of them belong to
/// the length of a first frame.
fn skip_leading_zeros(window: &mut Window<'_>, out: &mut Gatherer<'_>) -> Result<usize, Stop> {
    let head = window.fill(HEAD_BYTES)?;
    let zeros = head.iter().take_while(|byte| **byte == 0).count();
    if zeros == 0 || (zeros < LENGTH_BYTES && !json::begins_document(&head[zeros..])) {
        return Ok(0);
    }
    let zeros = window.skip_while(|byte| byte == 0)?;
    let head = window.fill(HEAD_BYTES)?;
    if head.is_empty() {
        return Err(Stop::cut("damaged: found a run of zero bytes"));
    }
    let is_bare = json::begins_document(head.trim_ascii_start()) || Compression::of(head).is_some();
    let is_length = |kept: &usize| head.get(LENGTH_BYTES - kept..).is_some_and(begins_request);
    let kept = (1..LENGTH_BYTES)
        .rfind(is_length)
        .filter(|_| !is_bare && !is_protobuf(head));
    let kept = kept.unwrap_or_default();
    out.note_padding(0, zeros - kept as u64);
    Ok(kept)
}

fn decompress(
    format: Compression,
    packed: &mut Window<'_>,
    depth: usize,
    out: &mut Gatherer<'_>,
) -> Result<(), Stop> {
    let limit = out.limit();
    let ((), padding) = inside(format, packed, limit, |plain| read(plain, depth, out))?;
    if let Some((offset, zeros)) = padding {
        out.note_padding(offset, zeros);
    }
    Ok(())
}

/// Gives `read` what is under every layer of compression.
pub(super) fn expand(
    window: &mut Window<'_>,
    depth: usize,
    limit: usize,
    read: &mut dyn FnMut(&mut dyn BufRead) -> Flaws,
) -> Result<Flaws, Stop> {
    let Some(format) = Compression::of(window.fill(HEAD_BYTES)?) else {
        return Ok(read(window));
    };
    if depth == MAX_LAYERS {
        return Err(Stop::Cut(too_many_layers()));
    }
    let next = |plain: &mut Window<'_>| expand(plain, depth + 1, limit, read);
    let (mut flaws, padding) = inside(format, window, limit, next)?;
    if let Some((offset, zeros)) = padding {
        flaws.note_padding(offset, zeros);
    }
    Ok(flaws)
}

/// Runs `read` under one layer. Also gives the offset and the number of any zeros after the layer.
fn inside<T>(
    format: Compression,
    packed: &mut Window<'_>,
    limit: usize,
    read: impl FnOnce(&mut Window<'_>) -> Result<T, Stop>,
) -> Result<(T, Option<(u64, u64)>), Stop> {
    let cannot_begin = |error: std::io::Error| Stop::Corrupt(DecodeError::new(error.to_string()));
    let mut members = Members::new(format, packed).map_err(cannot_begin)?;
    let mut expanded = Window::new(&mut members, limit);
    // Only the checksum at its end shows that data is sound. A small object waits for that.
    expanded.fill(MOST_WHOLE_BYTES + 1)?;
    let found = read(&mut expanded)?;
    Ok((found, members.padding))
}

/// The first length begins with `kept_zeros` that have been read already.
fn frames(
    window: &mut Window<'_>,
    mut kept_zeros: usize,
    depth: usize,
    out: &mut Gatherer<'_>,
) -> Result<(), Stop> {
    loop {
        let offset = window.offset();
        let truncated = || {
            Stop::cut(format!(
                "the length-prefixed request from byte {offset} is truncated"
            ))
        };
        let head = window.fill(16)?;
        // An empty request has a length of zero, but a run of zeros is no data.
        if head.iter().take(16).all(|byte| *byte == 0) {
            return out.end_at_zeros(window);
        }
        let mut length = [0; LENGTH_BYTES];
        let written = &mut length[std::mem::take(&mut kept_zeros)..];
        window.read_exact(written).map_err(|_| truncated())?;
        let length = u32::from_be_bytes(length) as usize;
        // A short frame is given whole or not at all.
        let wanted = length.min(MOST_WHOLE_BYTES);
        if window.fill(wanted)?.len() < wanted {
            return Err(truncated());
        }
        if length == 0 {
            continue;
        }
        let mut frame = window.by_ref().take(length as u64);
        read(&mut Window::new(&mut frame, out.limit()), depth, out)?;
        if frame.limit() > 0 {
            return Err(truncated());
        }
    }
}

fn begins_request(bytes: &[u8]) -> bool {
    bytes.starts_with(b"{\"") || is_protobuf(bytes) || Compression::of(bytes).is_some()
}

/// A group's tag and length, and then the tag of its resource or of its first scope.
fn is_protobuf(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(&[FIRST_BYTE]) else {
        return false;
    };
    freshet_model::wire::take_varint(&mut rest).is_some() && matches!(rest, [0x0A | 0x12, ..])
}

/// A first byte below 8 can start neither JSON nor protobuf, and covers first requests of up to 128
/// MiB.
fn is_length_prefixed(head: &[u8]) -> bool {
    let is_long_frame = || {
        !is_json(head) && !is_protobuf(head) && head.get(LENGTH_BYTES..).is_some_and(begins_request)
    };
    matches!(head.first(), Some(0..8)) || is_long_frame()
}

/// Protobuf can start with a newline and a brace, but soon has other control characters.
fn is_json(head: &[u8]) -> bool {
    let text = head
        .strip_prefix(BYTE_ORDER_MARK.as_bytes())
        .unwrap_or(head);
    let is_text = |byte: &u8| *byte >= b' ' || byte.is_ascii_whitespace();
    let may_be_protobuf = is_protobuf(head) && !head.iter().take(64).all(is_text);
    matches!(text.trim_ascii_start().first(), None | Some(b'{' | b'[')) && !may_be_protobuf
}
