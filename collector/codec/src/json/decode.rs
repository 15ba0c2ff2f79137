//! Reading JSON objects straight into the OTLP structs.

use super::reader::Reader;
use super::stacks::{Stacked, pop_into};
use crate::error::{Fault, Parsed};
use crate::schema::*;

pub(super) trait FromJson: Kind {
    /// As in Go, `null` chooses this member of a oneof, with its empty value.
    const NULL_IS_EMPTY: bool = false;

    /// Reads the value that starts at the reader's position. A message is merged into `slot`; the
    /// rest replace it.
    fn read(slot: &mut Self::Value, reader: &mut Reader<'_>) -> Parsed;
}

#[inline]
fn plain<K: FromJson>(slot: &mut K::Value, reader: &mut Reader<'_>) -> Parsed {
    if reader.eat_null() {
        Ok(())
    } else {
        K::read(slot, reader)
    }
}

#[inline]
fn optional<K: FromJson>(slot: &mut Option<K::Value>, reader: &mut Reader<'_>) -> Parsed {
    if reader.eat_null() {
        Ok(())
    } else {
        K::read(slot.get_or_insert_default(), reader)
    }
}

pub(super) fn repeated<K: FromJson<Value: Stacked>>(
    list: &mut Vec<K::Value>,
    reader: &mut Reader<'_>,
) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    let start = K::Value::stack(&mut reader.stacks).len();
    let mut index = 0;
    while reader.next_item(index == 0)? {
        if !reader
            .allowance
            .take(size_of::<K::Value>(), reader.position())
        {
            return Err(Fault::new(reader.allowance.refusal(), reader.position()));
        }
        let mut item = K::Value::default();
        plain::<K>(&mut item, reader).map_err(|fault| fault.in_item(index))?;
        K::Value::stack(&mut reader.stacks).push(item);
        index += 1;
    }
    pop_into(list, K::Value::stack(&mut reader.stacks), start);
    Ok(())
}

fn nested<K: FromJson<Value: Stacked>>(
    list: &mut Vec<K::Value>,
    reader: &mut Reader<'_>,
) -> Parsed {
    reader.descend(|reader| repeated::<K>(list, reader))
}

use {optional as embedded, repeated as packed};

#[inline]
fn oneof<K: FromJson, V>(
    slot: &mut Option<V>,
    reader: &mut Reader<'_>,
    variant: impl Fn(K::Value) -> V,
) -> Parsed {
    let mut value = K::Value::default();
    if !reader.eat_null() {
        K::read(&mut value, reader)?;
    } else if !K::NULL_IS_EMPTY || slot.is_some() {
        return Ok(());
    }
    *slot = Some(variant(value));
    Ok(())
}

macro_rules! field {
    ($name:literal, $slot:expr, $reader:ident, oneof($kind:ty, $variant:path)) => {
        oneof::<$kind, _>(&mut $slot, $reader, $variant).map_err(|fault| fault.in_field($name))?
    };
    ($name:literal, $slot:expr, $reader:ident, $label:ident($kind:ty)) => {
        $label::<$kind>(&mut $slot, $reader).map_err(|fault| fault.in_field($name))?
    };
}

/// Each decoder first tries the keys in Go's order and compact spelling, at the cost of one
/// comparison with a constant for each. Whatever is left then goes through a loop that takes any
/// order, spelling and spacing.
macro_rules! decoders {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $old_number:literal $old_name:literal | $old_alias:literal $list:ident: $item:ty})?
        $([retired $($retired_number:literal $retired:literal),*])?;
    )*) => {$(
        impl FromJson for $message {
            const NULL_IS_EMPTY: bool = true;

            #[inline]
            fn read(slot: &mut Self, reader: &mut Reader<'_>) -> Parsed {
                #[inline(never)]
                fn any_form(slot: &mut $message, reader: &mut Reader<'_>, mut first: bool) -> Parsed {
                    $(let mut $list = Vec::new();)?
                    while let Some(key) = reader.next_key(&mut first)? {
                        match &*key {
                            $($name $(| $alias)* => field!($name, slot.$field, reader, $label $kind),)*
                            $($old_name | $old_alias => field!($old_name, $list, reader, repeated($item)),)?
                            $($($retired => refuse_retired(reader).map_err(|fault| fault.in_field($retired))?,)*)?
                            _ => reader.skip_value()?,
                        }
                    }
                    $(if slot.$list.is_empty() {
                        slot.$list = $list;
                    })?
                    Ok(())
                }

                let mut first = true;
                $(
                    let found = if first {
                        reader.eat_text(concat!("{\"", $name, "\":"))
                    } else {
                        reader.eat_text(concat!(",\"", $name, "\":"))
                    };
                    if found {
                        first = false;
                        field!($name, slot.$field, reader, $label $kind);
                        if reader.eat(b'}') {
                            return Ok(());
                        }
                    }
                )*
                any_form(slot, reader, first)
            }
        }
    )*};
}
with_messages!(decoders);

fn refuse_retired(reader: &mut Reader<'_>) -> Parsed {
    if reader.eat_null() {
        Ok(())
    } else {
        Err(Fault::new(RETIRED_METRIC, reader.position()))
    }
}
