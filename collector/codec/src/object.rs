//! Working out what an archived object is from its bytes, and taking it apart.

use std::collections::BTreeMap;
use std::fmt::Display;

use bytes::Bytes;
use freshet_model::{Content, Data, Form, Signal};

use crate::compression::{Compression, Expanded};
use crate::json::BYTE_ORDER_MARK;
use crate::limits::Allowance;
use crate::{Damage, DecodeError, Limits, Salvaged, encoded, json, protobuf};

/// Enough for a file of length-prefixed zstd frames that was gzipped twice on its way to a bucket.
pub(crate) const MAX_LAYERS: usize = 4;

/// Decodes a whole archived object into at most one [`Data`] for each signal, in signal order, or
/// fails as a whole.
///
/// `named` is the signal that the object's name gives. Protobuf needs it; JSON says for itself what
/// it holds.
pub fn decode_object(
    bytes: &[u8],
    named: Option<Signal>,
    limits: &Limits,
) -> Result<Vec<Data>, DecodeError> {
    let mut object = Object::lenient(named, limits, Form::Decoded);
    object.strictness = Strictness::Strict;
    object.layer(bytes, 0)?;
    Ok(object
        .finish()
        .data
        .into_iter()
        .map(Content::into_data)
        .collect())
}

/// As [`decode_object`], into `form` and with the leniency of
/// [`decode_json_lenient`](crate::decode_json_lenient).
///
/// Whatever `decode_object` accepts gives as many records, in the same order.
pub fn decode_object_lenient(
    bytes: &[u8],
    named: Option<Signal>,
    limits: &Limits,
    form: Form,
) -> Result<Salvaged<Vec<Content>>, DecodeError> {
    let mut object = Object::lenient(named, limits, form);
    object.layer(bytes, 0)?;
    object
        .finish()
        .unless_all_lost(|signals| signals.iter().map(Content::records).sum())
}

/// Takes every layer of compression off a whole object, and gives `read` what is inside.
pub fn with_expanded<T>(
    bytes: &[u8],
    limits: &Limits,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<T, DecodeError> {
    let mut expanded: Option<Expanded> = None;
    for _ in 0..=MAX_LAYERS {
        let layer = expanded.as_ref().map_or(bytes, Expanded::bytes);
        limits.check_size(layer.len())?;
        let Some(compression) = Compression::of(layer) else {
            return Ok(read(layer));
        };
        expanded = Some(compression.expand(layer, limits.max_expanded_bytes)?);
    }
    Err(too_many_layers())
}

#[derive(Clone, Copy)]
enum Strictness {
    Strict,
    Lenient,
}

/// What has been found in one object, or in one segment of a stream.
pub(crate) struct Object<'a> {
    named: Option<Signal>,
    limits: &'a Limits,
    /// The bytes met so far under each number of layers. The limit applies to each sum.
    expanded: [usize; MAX_LAYERS + 1],
    allowance: Allowance,
    strictness: Strictness,
    form: Form,
    found: BTreeMap<Signal, Content>,
    damage: Option<Damage>,
}

impl<'a> Object<'a> {
    pub fn lenient(named: Option<Signal>, limits: &'a Limits, form: Form) -> Self {
        Self {
            named,
            limits,
            expanded: [0; _],
            allowance: Allowance::new(limits),
            strictness: Strictness::Lenient,
            form,
            found: BTreeMap::new(),
            damage: None,
        }
    }

    pub fn finish(self) -> Salvaged<Vec<Content>> {
        Salvaged {
            data: self.found.into_values().collect(),
            damage: self.damage,
        }
    }

    /// Runs `read`, and names `container` in its error, and in the first damage if that is where it
    /// lies.
    fn within(
        &mut self,
        container: impl Display,
        read: impl FnOnce(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        let was_sound = self.damage.is_none();
        read(self).map_err(|error| error.within(&container))?;
        if was_sound && let Some(damage) = &mut self.damage {
            damage.first = damage.first.clone().within(&container);
        }
        Ok(())
    }

    fn layer(&mut self, bytes: &[u8], depth: usize) -> Result<(), DecodeError> {
        self.expanded[depth] += bytes.len();
        self.limits.check_size(self.expanded[depth])?;
        let compression = Compression::of(bytes);
        if compression.is_none() && !is_length_prefixed(bytes) {
            return self.requests(bytes);
        }
        if depth == MAX_LAYERS {
            return Err(too_many_layers());
        }
        let Some(compression) = compression else {
            return self.frames(bytes, depth + 1);
        };
        let expanded = compression.expand(
            bytes,
            self.limits.max_expanded_bytes - self.expanded[depth + 1],
        )?;
        self.within(
            format_args!("inside the {} data", compression.name()),
            |object| object.layer(expanded.bytes(), depth + 1),
        )
    }

    fn frames(&mut self, bytes: &[u8], depth: usize) -> Result<(), DecodeError> {
        let mut rest = bytes;
        let mut number = 0;
        while !rest.is_empty() {
            number += 1;
            let offset = bytes.len() - rest.len();
            self.within(
                format_args!("length-prefixed request {number}, from byte {offset}"),
                |object| object.frame(&mut rest, depth),
            )?;
        }
        Ok(())
    }

    fn frame(&mut self, rest: &mut &[u8], depth: usize) -> Result<(), DecodeError> {
        // An empty request has a length of zero, but a run of zeros is what a crash leaves in place
        // of data.
        if rest.starts_with(&[0; 16]) {
            return Err(DecodeError::new("damaged: found a run of zero bytes"));
        }
        let Some((frame, after)) = split_frame(rest) else {
            return Err(DecodeError::new(format!(
                "truncated: the input ends after {} of its bytes",
                rest.len()
            )));
        };
        *rest = after;
        if frame.is_empty() {
            Ok(())
        } else {
            self.layer(frame, depth)
        }
    }

    fn requests(&mut self, bytes: &[u8]) -> Result<(), DecodeError> {
        let text = bytes
            .strip_prefix(BYTE_ORDER_MARK.as_bytes())
            .unwrap_or(bytes)
            .trim_ascii_start();
        if matches!(text.first(), None | Some(b'{' | b'[')) {
            return match self.json(bytes) {
                // Protobuf whose first group is 123 bytes long starts with a newline and a brace.
                Err(_) if protobuf::has_request_outline(bytes, self.allowance) => {
                    self.protobuf(bytes)
                }
                outcome => outcome,
            };
        }
        match bytes {
            [protobuf::FIRST_BYTE, ..] => self.protobuf(bytes),
            _ => Err(not_otlp(bytes)),
        }
    }

    /// After an error, nothing of `bytes` has been added.
    pub fn json(&mut self, bytes: &[u8]) -> Result<(), DecodeError> {
        // A lost write that begins and ends inside strings would join two records into one.
        if let Some(offset) = json::find_lost_write(bytes) {
            let cause = format!("damaged: found a run of zero bytes at byte {offset}");
            return Err(DecodeError::new(cause));
        }
        if self.form == Form::Encoded
            && let Some(signals) = encoded::from_json(bytes, &mut self.allowance)
        {
            signals.into_iter().for_each(|signal| self.add(signal));
            return Ok(());
        }
        let decoded = match self.strictness {
            Strictness::Strict => Salvaged::intact(json::decode(bytes, &mut self.allowance)?),
            Strictness::Lenient => json::decode_lenient(bytes, &mut self.allowance)?,
        };
        decoded.data.into_iter().for_each(|data| self.add(data));
        self.add_damage(decoded.damage);
        Ok(())
    }

    pub fn protobuf(&mut self, bytes: &[u8]) -> Result<(), DecodeError> {
        let Some(signal) = self.named else {
            return Err(DecodeError::new(
                "protobuf does not say which signal it holds, and the name does not say logs, \
                 metrics or traces",
            ));
        };
        if self.form == Form::Encoded
            && let Some(found) =
                encoded::from_protobuf(Bytes::copy_from_slice(bytes), signal, &mut self.allowance)
        {
            self.add(found);
            return Ok(());
        }
        let decoded = match self.strictness {
            Strictness::Strict => {
                Salvaged::intact(protobuf::decode(bytes, signal, &mut self.allowance)?)
            }
            Strictness::Lenient => protobuf::decode_lenient(bytes, signal, &mut self.allowance)?,
        };
        self.add(decoded.data);
        self.add_damage(decoded.damage);
        Ok(())
    }

    fn add_damage(&mut self, later: Option<Damage>) {
        let Some(later) = later else { return };
        match &mut self.damage {
            Some(earlier) => earlier.add(&later),
            None => self.damage = Some(later),
        }
    }

    fn add(&mut self, content: impl Into<Content>) {
        let content = encoded::in_form(content.into(), self.form);
        match self.found.get_mut(&content.signal()) {
            Some(earlier) => earlier.append(content),
            None => drop(self.found.insert(content.signal(), content)),
        }
    }
}

pub(crate) fn too_many_layers() -> DecodeError {
    DecodeError::new(format!(
        "more than {MAX_LAYERS} layers of compression and framing"
    ))
}

/// The error for `bytes` that begin as neither JSON nor protobuf does.
pub(crate) fn not_otlp(bytes: &[u8]) -> DecodeError {
    if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] = bytes {
        return DecodeError::new("the text is UTF-16; save it as UTF-8");
    }
    let start = bytes[..bytes.len().min(16)].escape_ascii();
    DecodeError::new(format!(
        "not OTLP: expected JSON or protobuf but found \"{start}\" at byte 0"
    ))
}

fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

/// A first byte below 8 can start neither JSON nor protobuf, and covers first requests of up to 128
/// MiB. Past that, the lengths must add up to the input's.
fn is_length_prefixed(bytes: &[u8]) -> bool {
    let mut frames = std::iter::successors(split_frame(bytes), |(_, rest)| split_frame(rest));
    matches!(bytes.first(), Some(0..8)) || frames.any(|(_, rest)| rest.is_empty())
}
