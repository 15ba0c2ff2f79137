//! Writing protobuf in one pass. prost measures each message again for every one that encloses it,
//! which takes longer.

use freshet_model::wire::{put_varint as varint, put_with_length as delimited};

use super::reader::{DELIMITED, FIXED32, FIXED64, VARINT};
use crate::schema::*;

pub(crate) trait ToProtobuf: Kind {
    const WIRE_TYPE: u8;

    fn write(value: &Self::Value, out: &mut Vec<u8>);
}

#[inline(always)]
fn bytes(bytes: &[u8], out: &mut Vec<u8>) {
    varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

macro_rules! scalars {
    ($($({$($generics:tt)*})? $kind:ty, $wire_type:ident: |$value:ident, $out:ident| $write:expr;)*) => {$(
        impl<$($($generics)*)?> ToProtobuf for $kind {
            const WIRE_TYPE: u8 = $wire_type;

            #[inline(always)]
            fn write($value: &Self::Value, $out: &mut Vec<u8>) {
                $write
            }
        }
    )*};
}

scalars! {
    Text, DELIMITED: |text, out| bytes(text.as_bytes(), out);
    Bytes, DELIMITED: |value, out| bytes(value, out);
    {const N: usize} Id<N>, DELIMITED: |id, out| bytes(id, out);
    Bool, VARINT: |flag, out| out.push((*flag).into());
    {E} Enum<E>, VARINT: |number, out| Int32::write(number, out);
    Int32, VARINT: |number, out| Int64::write(&(*number).into(), out);
    Sint32, VARINT: |number, out| Uint32::write(&((number << 1) ^ (number >> 31)).cast_unsigned(), out);
    Uint32, VARINT: |number, out| varint((*number).into(), out);
    Int64, VARINT: |number, out| varint(number.cast_unsigned(), out);
    Uint64, VARINT: |number, out| varint(*number, out);
    Fixed32, FIXED32: |number, out| out.extend_from_slice(&number.to_le_bytes());
    Fixed64, FIXED64: |number, out| out.extend_from_slice(&number.to_le_bytes());
    Sfixed64, FIXED64: |number, out| out.extend_from_slice(&number.to_le_bytes());
    Double, FIXED64: |number, out| out.extend_from_slice(&number.to_le_bytes());
}

#[inline(always)]
fn member<K: ToProtobuf>(number: u64, value: &K::Value, out: &mut Vec<u8>) {
    varint(number << 3 | u64::from(K::WIRE_TYPE), out);
    K::write(value, out);
}

#[inline(always)]
fn plain<K: ToProtobuf<Value: PartialEq>>(number: u64, value: &K::Value, out: &mut Vec<u8>) {
    if *value != K::Value::default() {
        member::<K>(number, value, out);
    }
}

#[inline(always)]
fn optional<K: ToProtobuf>(number: u64, value: &Option<K::Value>, out: &mut Vec<u8>) {
    repeated::<K>(number, value.as_slice(), out);
}

#[inline(always)]
pub(super) fn repeated<K: ToProtobuf>(number: u64, items: &[K::Value], out: &mut Vec<u8>) {
    items.iter().for_each(|item| member::<K>(number, item, out));
}

fn packed<K: ToProtobuf>(number: u64, items: &[K::Value], out: &mut Vec<u8>) {
    if !items.is_empty() {
        varint(number << 3 | u64::from(DELIMITED), out);
        delimited(out, |out| items.iter().for_each(|item| K::write(item, out)));
    }
}

use {optional as embedded, repeated as nested};

macro_rules! field {
    ($number:literal, $value:expr, $out:ident, oneof($kind:ty, $variant:path)) => {
        if let Some($variant(value)) = &$value {
            member::<$kind>($number, value, $out);
        }
    };
    ($number:literal, $value:expr, $out:ident, $label:ident($kind:ty)) => {
        $label::<$kind>($number, &$value, $out)
    };
}

macro_rules! encoders {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $($fallback:tt)*})? $([retired $($retired:tt)*])?;
    )*) => {$(
        impl ToProtobuf for $message {
            const WIRE_TYPE: u8 = DELIMITED;

            #[inline]
            fn write(message: &Self, out: &mut Vec<u8>) {
                delimited(out, |out| {
                    $(field!($number, message.$field, out, $label $kind);)*
                });
            }
        }
    )*};
}
with_messages!(encoders);
