//! Reading protobuf into the OTLP structs.
//!
//! `prost`'s own decoder would refuse the invalid UTF-8 that Go writes, and has no bound on memory.

use super::reader::{DELIMITED, FIXED32, FIXED64, Reader, Tag, VARINT};
use crate::error::Parsed;
use crate::limits::{MAX_DEPTH, too_deep};
use crate::schema::*;

pub(super) trait FromProtobuf: Kind {
    const WIRE_TYPE: u8 = DELIMITED;

    /// Reads the value after a tag. A message is merged into `slot`; the rest replace it.
    fn read(slot: &mut Self::Value, reader: &mut Reader<'_>) -> Parsed;
}

#[inline]
fn plain<K: FromProtobuf>(slot: &mut K::Value, tag: Tag, reader: &mut Reader<'_>) -> Parsed {
    reader.expect(tag, K::WIRE_TYPE)?;
    K::read(slot, reader)
}

#[inline]
fn optional<K: FromProtobuf>(
    slot: &mut Option<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
) -> Parsed {
    plain::<K>(slot.get_or_insert_default(), tag, reader)
}

use optional as embedded;

#[inline]
pub(super) fn repeated<K: FromProtobuf>(
    list: &mut Vec<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
) -> Parsed {
    let index = list.len();
    if index == list.capacity() {
        reader.reserve(list, reader.count(tag).0)?;
    }
    plain::<K>(list.push_mut(K::Value::default()), tag, reader)
        .map_err(|fault| fault.in_item(index))
}

fn nested<K: FromProtobuf>(list: &mut Vec<K::Value>, tag: Tag, reader: &mut Reader<'_>) -> Parsed {
    if reader.depth == MAX_DEPTH {
        return Err(reader.fault(too_deep()));
    }
    reader.depth += 1;
    repeated::<K>(list, tag, reader)?;
    reader.depth -= 1;
    Ok(())
}

pub(super) fn packed<K: FromProtobuf>(
    list: &mut Vec<K::Value>,
    tag: Tag,
    reader: &mut Reader<'_>,
) -> Parsed {
    if tag.wire_type() != DELIMITED {
        return repeated::<K>(list, tag, reader);
    }
    let after = reader.enter()?;
    let count = match K::WIRE_TYPE {
        VARINT => reader.rest.iter().filter(|&&byte| byte < 0x80).count(),
        _ => reader.rest.len() / size_of::<K::Value>(),
    };
    reader.reserve(list, count)?;
    while !reader.rest.is_empty() {
        K::read(list.push_mut(K::Value::default()), reader)?;
    }
    reader.rest = after;
    Ok(())
}

macro_rules! field {
    ($slot:expr, $tag:ident, $reader:ident, oneof($kind:ty, $variant:path)) => {{
        // A message that comes in several parts is merged, in a oneof as anywhere else.
        let mut value = if let Some($variant(earlier)) = $slot.take() {
            earlier
        } else {
            Default::default()
        };
        plain::<$kind>(&mut value, $tag, $reader).map(|()| $slot = Some($variant(value)))
    }};
    ($slot:expr, $tag:ident, $reader:ident, $label:ident($kind:ty)) => {
        $label::<$kind>(&mut $slot, $tag, $reader)
    };
}

macro_rules! decoders {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $old_number:literal $old_name:literal | $old_alias:literal $list:ident: $item:ty})?
        $([retired $($retired_number:literal $retired:literal),*])?;
    )*) => {$(
        impl FromProtobuf for $message {
            #[inline]
            fn read(slot: &mut Self, reader: &mut Reader<'_>) -> Parsed {
                let after = reader.enter()?;
                $(let mut $list = Vec::new();)?
                while let Some(tag) = reader.next_tag()? {
                    match tag.number() {
                        $($number => field!(slot.$field, tag, reader, $label $kind)
                            .map_err(|fault| fault.in_field($name))?,)*
                        $($old_number => repeated::<$item>(&mut $list, tag, reader)
                            .map_err(|fault| fault.in_field($old_name))?,)?
                        $($($retired_number => return Err(reader.fault(RETIRED_METRIC).in_field($retired)),)*)?
                        _ => reader.skip_unknown(tag)?,
                    }
                }
                $(if slot.$list.is_empty() {
                    slot.$list = $list;
                })?
                reader.rest = after;
                Ok(())
            }
        }
    )*};
}
with_messages!(decoders);

macro_rules! scalars {
    ($($kind:ty: $wire_type:ident, |$reader:ident| $value:expr;)*) => {$(
        impl FromProtobuf for $kind {
            const WIRE_TYPE: u8 = $wire_type;

            #[inline]
            fn read(slot: &mut Self::Value, $reader: &mut Reader<'_>) -> Parsed {
                *slot = $value;
                Ok(())
            }
        }
    )*};
}

scalars! {
    Text: DELIMITED, |reader| reader.text()?;
    Bytes: DELIMITED, |reader| reader.delimited()?.to_vec();
    Bool: VARINT, |reader| reader.varint()? != 0;
    Int32: VARINT, |reader| reader.varint32(true)?.cast_signed();
    Sint32: VARINT, |reader| zigzag(reader.varint32(false)?);
    Uint32: VARINT, |reader| reader.varint32(false)?;
    Int64: VARINT, |reader| reader.varint()?.cast_signed();
    Uint64: VARINT, |reader| reader.varint()?;
    Fixed32: FIXED32, |reader| u32::from_le_bytes(reader.fixed()?);
    Fixed64: FIXED64, |reader| u64::from_le_bytes(reader.fixed()?);
    Sfixed64: FIXED64, |reader| i64::from_le_bytes(reader.fixed()?);
    Double: FIXED64, |reader| f64::from_le_bytes(reader.fixed()?);
}

fn zigzag(encoded: u32) -> i32 {
    (encoded >> 1).cast_signed() ^ -(encoded & 1).cast_signed()
}

impl<E> FromProtobuf for Enum<E> {
    const WIRE_TYPE: u8 = VARINT;

    fn read(slot: &mut i32, reader: &mut Reader<'_>) -> Parsed {
        Int32::read(slot, reader)
    }
}

impl<const N: usize> FromProtobuf for Id<N> {
    fn read(slot: &mut Vec<u8>, reader: &mut Reader<'_>) -> Parsed {
        let bytes = reader.delimited()?;
        *slot = match bytes.try_into() {
            Ok(id) => Self::value(id),
            Err(_) if bytes.is_empty() => Vec::new(),
            Err(_) => {
                return Err(reader.fault(format!(
                    "expected an id of {N} bytes but found {}",
                    bytes.len()
                )));
            }
        };
        Ok(())
    }
}
