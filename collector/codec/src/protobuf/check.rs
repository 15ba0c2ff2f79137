//! The fast way to read protobuf: finding that it is [plain](freshet_model::Encoded), and keeping it.
//!
//! It reports nothing. Whatever it gives up on goes to the general reader, so the two cannot
//! disagree about errors.

use freshet_model::Signal;

use super::GROUPS;
use super::decode::FromProtobuf;
use super::reader::{DELIMITED, Reader, Tag};
use crate::error::{Fault, Parsed};
use crate::limits::{Allowance, MAX_DEPTH};
use crate::schema::*;

/// What is left of `allowance` if `bytes` are a plain request of `signal`.
pub(crate) fn check(bytes: &[u8], signal: Signal, allowance: Allowance) -> Option<Allowance> {
    let mut reader = Reader::new(bytes, allowance);
    let check_group = match signal {
        Signal::Logs => repeated::<ResourceLogs>,
        Signal::Metrics => repeated::<ResourceMetrics>,
        Signal::Traces => repeated::<ResourceSpans>,
        _ => return None,
    };
    while let Some(tag) = reader.next_tag().ok()? {
        if tag.number() != u64::from(GROUPS) {
            return None;
        }
        check_group(tag, &mut reader).ok()?;
    }
    reader.allowance.finish_request(bytes.len());
    reader.repair.is_none().then_some(reader.allowance)
}

#[cold]
fn give_up() -> Box<Fault> {
    Fault::new("", 0)
}

#[inline(always)]
fn require(condition: bool) -> Parsed {
    if condition { Ok(()) } else { Err(give_up()) }
}

trait Check: FromProtobuf {
    /// Passes over the value after a tag.
    #[inline(always)]
    fn check(reader: &mut Reader<'_>) -> Parsed {
        Self::read(&mut Self::Value::default(), reader)
    }
}

macro_rules! scalars {
    ($($kind:ty),*) => {$(impl Check for $kind {})*};
}

scalars!(
    Bool, Double, Int32, Sint32, Uint32, Fixed32, Int64, Sfixed64, Uint64, Fixed64
);

impl<E> Check for Enum<E> {}

impl Check for Text {
    #[inline(always)]
    fn check(reader: &mut Reader<'_>) -> Parsed {
        let text = reader.delimited()?;
        require(text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok())
    }
}

impl Check for Bytes {
    fn check(reader: &mut Reader<'_>) -> Parsed {
        reader.delimited().map(drop)
    }
}

impl<const N: usize> Check for Id<N> {
    #[inline(always)]
    fn check(reader: &mut Reader<'_>) -> Parsed {
        let length = reader.delimited()?.len();
        require(length == N || length == 0)
    }
}

#[inline(always)]
fn single<K: Check>(tag: Tag, reader: &mut Reader<'_>) -> Parsed {
    reader.expect(tag, K::WIRE_TYPE)?;
    K::check(reader)
}

use {single as plain, single as optional, single as embedded};

/// Each item is paid for as the general reader would, so that both refuse the same input.
#[inline(always)]
fn repeated<K: Check>(tag: Tag, reader: &mut Reader<'_>) -> Parsed {
    reader.take_memory(size_of::<K::Value>())?;
    single::<K>(tag, reader)
}

fn nested<K: Check>(tag: Tag, reader: &mut Reader<'_>) -> Parsed {
    require(reader.depth < MAX_DEPTH)?;
    reader.depth += 1;
    repeated::<K>(tag, reader)?;
    reader.depth -= 1;
    Ok(())
}

fn packed<K: Check>(tag: Tag, reader: &mut Reader<'_>) -> Parsed {
    reader.expect(tag, DELIMITED)?;
    let after = reader.enter()?;
    while !reader.rest.is_empty() {
        reader.take_memory(size_of::<K::Value>())?;
        K::check(reader)?;
    }
    reader.rest = after;
    Ok(())
}

#[inline(always)]
fn note_once(seen: &mut u32, bit: u32) -> Parsed {
    require(*seen & 1 << bit == 0)?;
    *seen |= 1 << bit;
    Ok(())
}

macro_rules! field {
    ($number:literal, $seen:ident, $tag:ident, $reader:ident, repeated($kind:ty)) => {
        repeated::<$kind>($tag, $reader)?
    };
    ($number:literal, $seen:ident, $tag:ident, $reader:ident, nested($kind:ty)) => {
        nested::<$kind>($tag, $reader)?
    };
    ($number:literal, $seen:ident, $tag:ident, $reader:ident, oneof($kind:ty, $variant:path)) => {{
        // No message has two oneofs, and no field has the number 0.
        note_once($seen, 0)?;
        single::<$kind>($tag, $reader)?
    }};
    ($number:literal, $seen:ident, $tag:ident, $reader:ident, $label:ident($kind:ty)) => {{
        note_once($seen, $number)?;
        $label::<$kind>($tag, $reader)?
    }};
}

macro_rules! checkers {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $($fallback:tt)*})? $([retired $($retired:tt)*])?;
    )*) => {$(
        impl Check for $message {
            #[inline]
            fn check(reader: &mut Reader<'_>) -> Parsed {
                let after = reader.enter()?;
                let _seen = &mut 0_u32;
                while let Some(tag) = reader.next_tag()? {
                    match tag.number() {
                        $($number => field!($number, _seen, tag, reader, $label $kind),)*
                        _ => return Err(give_up()),
                    }
                }
                reader.rest = after;
                Ok(())
            }
        }
    )*};
}
with_messages!(checkers);
