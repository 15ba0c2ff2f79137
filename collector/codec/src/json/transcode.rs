//! The fast way to read JSON: straight into plain protobuf, with no allocation for a record.
//!
//! It takes only input that is sound and unsurprising, and reports nothing. Whatever it gives up on
//! goes to the general reader, so the two cannot disagree about errors.

use freshet_model::Signal;
use freshet_model::wire::{put_varint, put_with_length};

use super::decode::FromJson;
use super::reader::Reader;
use super::scalars::hex_id;
use crate::error::{Fault, Parsed};
use crate::limits::Allowance;
use crate::protobuf::ToProtobuf;
use crate::schema::*;

/// A request for each signal that `bytes` hold, in signal order. `None` if it gives up.
pub(crate) fn transcode(bytes: &[u8], allowance: &mut Allowance) -> Option<Vec<(Signal, Vec<u8>)>> {
    let mut reader = Reader::new(simdutf8::basic::from_utf8(bytes).ok()?, *allowance);
    let mut requests = Signal::OTLP.map(|signal| (signal, Vec::new()));
    if !reader.next_document() {
        return None;
    }
    while reader.next_document() {
        document(&mut reader, &mut requests).ok()?;
    }
    if reader.repair.is_some() {
        return None;
    }
    *allowance = reader.allowance;
    allowance.finish_request(bytes.len());
    let found = requests
        .into_iter()
        .filter(|(_, request)| !request.is_empty());
    Some(found.collect())
}

fn document(reader: &mut Reader<'_>, requests: &mut [(Signal, Vec<u8>); 3]) -> Parsed {
    let [(_, logs), (_, metrics), (_, traces)] = requests;
    let mut first = true;
    while let Some(key) = reader.next_key(&mut first)? {
        match &*key {
            "resourceLogs" => groups::<ResourceLogs>(reader, logs)?,
            "resourceMetrics" => groups::<ResourceMetrics>(reader, metrics)?,
            "resourceSpans" => groups::<ResourceSpans>(reader, traces)?,
            _ => return Err(give_up()),
        }
    }
    Ok(())
}

fn groups<K: Transcode>(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
    if out.is_empty() {
        // Protobuf is seldom more than half the size of its JSON.
        out.reserve(reader.rest().len() / 2);
    }
    repeated::<K>(1, reader, out)
}

#[cold]
fn give_up() -> Box<Fault> {
    Fault::new("", 0)
}

trait Transcode: FromJson + ToProtobuf {
    /// Appends the value that starts at the reader's position, without a tag.
    #[inline(always)]
    fn transcode(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
        through_value::<Self>(reader, out)
    }
}

#[inline(always)]
fn through_value<K: FromJson + ToProtobuf + ?Sized>(
    reader: &mut Reader<'_>,
    out: &mut Vec<u8>,
) -> Parsed {
    let mut value = K::Value::default();
    K::read(&mut value, reader)?;
    K::write(&value, out);
    Ok(())
}

macro_rules! scalars {
    ($($kind:ty),*) => {$(impl Transcode for $kind {})*};
}

scalars!(
    Bytes, Bool, Double, Int32, Sint32, Uint32, Fixed32, Int64, Sfixed64, Uint64, Fixed64
);

impl<E> Transcode for Enum<E> where Self: FromJson + Kind<Value = i32> {}

impl Transcode for Text {
    #[inline(always)]
    fn transcode(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
        reader.copy_string(out)
    }
}

impl<const N: usize> Transcode for Id<N> {
    #[inline]
    fn transcode(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
        match hex_id::<N>(reader) {
            Some(id) if id == [0; N] => out.push(0),
            Some(id) => {
                out.push(N as u8);
                out.extend_from_slice(&id);
            }
            None => through_value::<Self>(reader, out)?,
        }
        Ok(())
    }
}

#[inline(always)]
fn member<K: Transcode>(number: u64, reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
    put_varint(number << 3 | u64::from(K::WIRE_TYPE), out);
    K::transcode(reader, out)
}

#[inline(always)]
fn plain<K: Transcode>(number: u64, reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    member::<K>(number, reader, out)
}

use {plain as optional, plain as embedded};

/// What `null` means in a list or a oneof is left to the general reader.
#[inline(always)]
fn refuse_null(reader: &mut Reader<'_>) -> Parsed {
    if reader.eat_null() {
        Err(give_up())
    } else {
        Ok(())
    }
}

/// Each item is paid for as the general reader would, so that both refuse the same input.
#[inline(always)]
fn items<K: Kind>(
    reader: &mut Reader<'_>,
    mut read: impl FnMut(&mut Reader<'_>) -> Parsed,
) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    let mut first = true;
    while reader.next_item(std::mem::take(&mut first))? {
        if !reader
            .allowance
            .take(size_of::<K::Value>(), reader.position())
        {
            return Err(give_up());
        }
        refuse_null(reader)?;
        read(reader)?;
    }
    Ok(())
}

fn repeated<K: Transcode>(number: u64, reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
    items::<K>(reader, |reader| member::<K>(number, reader, out))
}

fn nested<K: Transcode>(number: u64, reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
    reader.descend(|reader| repeated::<K>(number, reader, out))
}

fn packed<K: Transcode>(number: u64, reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
    put_varint(number << 3 | 2, out);
    put_with_length(out, |out| {
        items::<K>(reader, |reader| K::transcode(reader, out))
    })
}

/// Notes a field in `seen`. One that comes twice, or a second member of a oneof, is given up on.
#[inline(always)]
fn note_once(seen: &mut u32, bit: u32) -> Parsed {
    if *seen & 1 << bit != 0 {
        return Err(give_up());
    }
    *seen |= 1 << bit;
    Ok(())
}

macro_rules! field {
    ($number:literal, $seen:ident, $reader:ident, $out:ident, oneof($kind:ty, $variant:path)) => {{
        // No message has two oneofs, and no field has the number 0.
        note_once(&mut $seen, 0)?;
        refuse_null($reader)?;
        member::<$kind>($number, $reader, $out)?;
    }};
    ($number:literal, $seen:ident, $reader:ident, $out:ident, $label:ident($kind:ty)) => {{
        note_once(&mut $seen, $number)?;
        $label::<$kind>($number, $reader, $out)?;
    }};
}

/// As in the general reader, the keys are first tried in Go's order and compact spelling.
macro_rules! transcoders {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $old_number:literal $old_name:literal | $old_alias:literal $list:ident: $item:ty})?
        $([retired $($retired_number:literal $retired:literal),*])?;
    )*) => {$(
        impl Transcode for $message {
            #[inline]
            fn transcode(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Parsed {
                #[inline(never)]
                fn any_form(reader: &mut Reader<'_>, out: &mut Vec<u8>, mut seen: u32) -> Parsed {
                    let mut first = seen == 0;
                    while let Some(key) = reader.next_key(&mut first)? {
                        match &*key {
                            $($name $(| $alias)* => field!($number, seen, reader, out, $label $kind),)*
                            $($old_name | $old_alias => return Err(give_up()),)?
                            $($($retired => return Err(give_up()),)*)?
                            _ => reader.skip_value()?,
                        }
                    }
                    Ok(())
                }

                put_with_length(out, |out| {
                    let mut seen = 0;
                    $(
                        let found = if seen == 0 {
                            reader.eat_text(concat!("{\"", $name, "\":"))
                        } else {
                            reader.eat_text(concat!(",\"", $name, "\":"))
                        };
                        if found {
                            field!($number, seen, reader, out, $label $kind);
                            if reader.eat(b'}') {
                                return Ok(());
                            }
                        }
                    )*
                    any_form(reader, out, seen)
                })
            }
        }
    )*};
}
with_messages!(transcoders);
