//! Reading protobuf in which some fields are malformed.
//!
//! This is a second reader, used only after the strict one has met damage, so sound input pays
//! nothing for it.

use freshet_model::text;

use super::decode::{self, FromProtobuf};
use super::reader::{DELIMITED, FIXED64, Reader, Tag, VARINT};
use crate::damage::{DamageLog, Repair};
use crate::error::{Fault, Parsed, Step};
use crate::limits::{MAX_DEPTH, too_deep};
use crate::originals::{Message, Original};
use crate::schema::*;

#[derive(Default)]
pub(super) struct Salvager {
    pub log: DamageLog,
    /// Many fields of the wrong wire type mean that the bytes are another message altogether.
    pub wrong_wire_types: usize,
}

impl Salvager {
    /// Passes over a malformed field, and keeps its text.
    fn set_aside(&mut self, fault: Box<Fault>, tag: Tag, reader: &mut Reader<'_>) -> Parsed {
        let text = raw_value(tag, reader)?;
        reader.take_memory(Original::MEMORY)?;
        self.log.malformed(fault);
        self.log.keep_original(text);
        Ok(())
    }
}

/// Passes over any value, and returns a varint's digits, printable bytes as they are, or other
/// bytes in hex.
fn raw_value(tag: Tag, reader: &mut Reader<'_>) -> Parsed<String> {
    let bytes = match tag.wire_type() {
        VARINT => return Ok(reader.varint()?.cast_signed().to_string()),
        DELIMITED => reader.delimited()?,
        _ => {
            let before = reader.rest;
            reader.skip(tag)?;
            &before[..before.len() - reader.rest.len()]
        }
    };
    if bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) {
        return Ok(String::from_utf8_lossy(bytes).into_owned());
    }
    Ok(text::written(|out| text::hex(bytes, out)))
}

pub(super) trait Salvage: FromProtobuf {
    const HOLDS_RECORDS: bool = false;

    /// As [`FromProtobuf::read`], and returns whether `slot` was given a value.
    fn salvage(
        slot: &mut Self::Value,
        tag: Tag,
        reader: &mut Reader<'_>,
        salvager: &mut Salvager,
    ) -> Parsed<bool> {
        let before = reader.rest;
        let start = reader.position();
        let mut value = Self::Value::default();
        reader.repair = None;
        let fault = match Self::read(&mut value, reader) {
            Ok(()) if reader.repair == Some(Repair::OutOfRange) => {
                Fault::new("a number does not fit in 32 bits", start)
            }
            Ok(()) => {
                if reader.repair == Some(Repair::InvalidUnicode) {
                    salvager.log.repaired_string(start);
                }
                *slot = value;
                return Ok(true);
            }
            Err(fault) => fault,
        };
        reader.rest = before;
        salvager.set_aside(fault, tag, reader)?;
        Ok(false)
    }
}

macro_rules! scalars {
    ($($kind:ty),*) => {$(impl Salvage for $kind {})*};
}

scalars!(
    Text, Bytes, Bool, Double, Int32, Sint32, Uint32, Fixed32, Int64, Sfixed64, Uint64, Fixed64
);

impl<E> Salvage for Enum<E> {}
impl<const N: usize> Salvage for Id<N> {}

/// Returns whether `slot` was given a value.
fn plain<K: Salvage>(
    slot: &mut K::Value,
    tag: Tag,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager,
) -> Parsed<bool> {
    let Err(fault) = reader.expect(tag, K::WIRE_TYPE) else {
        return K::salvage(slot, tag, reader, salvager);
    };
    salvager.wrong_wire_types += 1;
    if K::HOLDS_RECORDS {
        reader.skip(tag)?;
        salvager.log.lost_records(fault);
    } else {
        salvager.set_aside(fault, tag, reader)?;
    }
    Ok(false)
}

fn optional<K: Salvage>(
    slot: &mut Option<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager,
) -> Parsed {
    let was_set = slot.is_some();
    if !plain::<K>(slot.get_or_insert_default(), tag, reader, salvager)? && !was_set {
        *slot = None;
    }
    Ok(())
}

use optional as embedded;

pub(super) fn repeated<K: Salvage>(
    list: &mut Vec<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager,
) -> Parsed {
    if list.len() == list.capacity() && tag.wire_type() == K::WIRE_TYPE {
        reader.reserve(list, reader.count(tag).0)?;
    }
    salvager.log.path.push(Step::Index(list.len()));
    let mut item = K::Value::default();
    if plain::<K>(&mut item, tag, reader, salvager)? {
        list.push(item);
    }
    salvager.log.path.pop();
    Ok(())
}

fn nested<K: Salvage>(
    list: &mut Vec<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager,
) -> Parsed {
    if reader.depth == MAX_DEPTH {
        return Err(reader.fault(too_deep()));
    }
    reader.depth += 1;
    repeated::<K>(list, tag, reader, salvager)?;
    reader.depth -= 1;
    Ok(())
}

fn packed<K: Salvage>(
    list: &mut Vec<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager,
) -> Parsed {
    if tag.wire_type() != DELIMITED {
        return repeated::<K>(list, tag, reader, salvager);
    }
    let contents = reader.clone().delimited()?;
    let ends_cleanly = match K::WIRE_TYPE {
        FIXED64 => contents.len().is_multiple_of(8),
        _ => contents.last().is_none_or(|last| *last < 0x80),
    };
    if ends_cleanly {
        return decode::packed::<K>(list, tag, reader);
    }
    salvager.set_aside(
        reader.fault("a list's last number is cut short"),
        tag,
        reader,
    )
}

macro_rules! field {
    ($slot:expr, $tag:ident, $reader:ident, $salvager:ident, oneof($kind:ty, $variant:path)) => {{
        // A message that comes in several parts is merged, in a oneof as anywhere else.
        if let Some($variant(earlier)) = &mut $slot {
            plain::<$kind>(earlier, $tag, $reader, $salvager)?;
        } else {
            let mut value = Default::default();
            if plain::<$kind>(&mut value, $tag, $reader, $salvager)? {
                $slot = Some($variant(value));
            }
        }
    }};
    ($slot:expr, $tag:ident, $reader:ident, $salvager:ident, $label:ident($kind:ty)) => {{
        $label::<$kind>(&mut $slot, $tag, $reader, $salvager)?;
    }};
}

macro_rules! salvagers {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $old_number:literal $old_name:literal | $old_alias:literal $list:ident: $item:ty})?
        $([retired $($retired_number:literal $retired:literal),*])?;
    )*) => {$(
        impl Salvage for $message {
            const HOLDS_RECORDS: bool = <Self as Message>::HOLDS_RECORDS;

            fn salvage(slot: &mut Self, _: Tag, reader: &mut Reader<'_>, salvager: &mut Salvager) -> Parsed<bool> {
                let after = reader.enter()?;
                let mark = salvager.log.begin_message();
                $(let mut $list = Vec::new();)?
                while let Some(tag) = reader.next_tag()? {
                    match tag.number() {
                        $($number => {
                            salvager.log.path.push(Step::Field($name));
                            field!(slot.$field, tag, reader, salvager, $label $kind);
                        })*
                        $($old_number => {
                            salvager.log.path.push(Step::Field($old_name));
                            repeated::<$item>(&mut $list, tag, reader, salvager)?;
                        })?
                        $($($retired_number => {
                            salvager.log.path.push(Step::Field($retired));
                            salvager.log.lost_records(reader.fault(RETIRED_METRIC));
                            reader.skip(tag)?;
                        })*)?
                        _ => {
                            reader.skip_unknown(tag)?;
                            continue;
                        }
                    }
                    salvager.log.path.pop();
                }
                $(if slot.$list.is_empty() {
                    slot.$list = $list;
                })?
                salvager.log.end_message(slot, mark);
                reader.rest = after;
                Ok(true)
            }
        }
    )*};
}
with_messages!(salvagers);
