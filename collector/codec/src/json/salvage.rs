//! Reading JSON in which some fields are malformed.
//!
//! This is a second reader, used only after the strict one has met damage, so sound input pays
//! nothing for it.

use std::borrow::Cow;
use std::iter::Peekable;

use super::decode::FromJson;
use super::reader::{Reader, excerpt};
use crate::damage::{DamageLog, Repair};
use crate::error::{Fault, Parsed, Step};
use crate::originals::{Message, Original};
use crate::schema::*;

/// JSON has no such numbers, but Python and others write them without quotes.
const BARE_WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

pub(super) struct Salvager<'a> {
    pub log: DamageLog,
    /// Where the text has a U+FFFD in place of invalid bytes, in rising order.
    replacements: Peekable<Box<dyn Iterator<Item = usize> + 'a>>,
}

impl<'a> Salvager<'a> {
    /// `original` is the input before its invalid UTF-8 was replaced.
    pub fn new(original: &'a [u8]) -> Self {
        let mut offset = 0;
        let damaged = original
            .utf8_chunks()
            .filter(|chunk| !chunk.invalid().is_empty());
        let replacements: Box<dyn Iterator<Item = usize>> = Box::new(damaged.map(move |chunk| {
            let start = offset + chunk.valid().len();
            offset = start + char::REPLACEMENT_CHARACTER.len_utf8();
            start
        }));
        Self {
            log: DamageLog::default(),
            replacements: replacements.peekable(),
        }
    }

    fn replaced_between(&mut self, start: usize, end: usize) -> bool {
        while self
            .replacements
            .next_if(|offset| *offset < start)
            .is_some()
        {}
        self.replacements.peek().is_some_and(|offset| *offset < end)
    }

    fn keep_original(&mut self, text: &str, reader: &mut Reader<'_>) -> Parsed {
        reserve(Original::MEMORY, reader)?;
        self.log.keep_original(text.to_owned());
        Ok(())
    }

    /// Passes over a value that should have been a message of type `M`, or a list of them.
    fn misshapen<M: Message>(&mut self, expected: &str, reader: &mut Reader<'_>) -> Parsed {
        let fault = reader.expected(expected);
        let is_scalar = !matches!(reader.peek(), Some(b'{' | b'['));
        let text = raw_value(reader)?;
        if M::HOLDS_RECORDS {
            self.log.lost_records(fault);
            return Ok(());
        }
        self.log.malformed(fault);
        // Flattened to text, the keys within an object would escape the rules that redact them.
        if is_scalar {
            self.keep_original(&text, reader)
        } else {
            Ok(())
        }
    }
}

fn reserve(bytes: usize, reader: &mut Reader<'_>) -> Parsed {
    if reader.allowance.take(bytes, reader.position()) {
        Ok(())
    } else {
        Err(Fault::new(reader.allowance.refusal(), reader.position()))
    }
}

/// Passes over any value, and returns a string's contents or anything else's JSON.
fn raw_value<'a>(reader: &mut Reader<'a>) -> Parsed<Cow<'a, str>> {
    reader.skip_space();
    if reader.peek() == Some(b'"') {
        return reader.string();
    }
    let start = reader.position();
    if !BARE_WORDS.iter().any(|word| reader.eat_text(word)) {
        reader.skip_value()?;
    }
    Ok(reader.text_since(start).into())
}

pub(super) trait Salvage: FromJson + Sized {
    /// As [`FromJson::read`], and returns whether `slot` was given a value.
    fn salvage(
        slot: &mut Self::Value,
        reader: &mut Reader<'_>,
        salvager: &mut Salvager<'_>,
    ) -> Parsed<bool> {
        let start = reader.position();
        match scalar::<Self>(reader)? {
            Ok(value) => {
                *slot = value;
                Ok(true)
            }
            Err(fault) => {
                reader.rewind(start);
                let text = raw_value(reader)?;
                salvager.log.malformed(fault);
                salvager.keep_original(&text, reader)?;
                Ok(false)
            }
        }
    }

    /// The value of a text that the strict reader refuses, if nothing is lost by reading it.
    fn respell(_text: &str) -> Option<Self::Value> {
        None
    }

    /// Handles a value that stands where a list of this kind should.
    fn salvage_misshapen_list(
        _list: &mut Vec<Self::Value>,
        reader: &mut Reader<'_>,
        salvager: &mut Salvager<'_>,
    ) -> Parsed {
        salvager.log.malformed(reader.expected("an array"));
        let text = raw_value(reader)?;
        salvager.keep_original(&text, reader)
    }
}

/// The outer error is broken syntax. The inner one is a malformed value, which has been passed
/// over.
fn scalar<K: Salvage>(reader: &mut Reader<'_>) -> Parsed<Parsed<K::Value>> {
    let start = reader.position();
    let mut value = K::Value::default();
    reader.repair = None;
    Ok(match K::read(&mut value, reader) {
        Ok(()) if reader.repair == Some(Repair::OutOfRange) => {
            let number = excerpt(reader.text_since(start).trim_matches('"'));
            Err(Fault::new(
                format!("the number {number} is out of range"),
                start,
            ))
        }
        Ok(()) => Ok(value),
        Err(fault) => {
            reader.rewind(start);
            K::respell(&raw_value(reader)?).ok_or(fault)
        }
    })
}

impl Salvage for Text {
    fn salvage(
        slot: &mut String,
        reader: &mut Reader<'_>,
        salvager: &mut Salvager<'_>,
    ) -> Parsed<bool> {
        let start = reader.position();
        let wrong_type = (reader.peek() != Some(b'"')).then(|| reader.expected("a string"));
        reader.repair = None;
        *slot = raw_value(reader)?.into_owned();
        if let Some(fault) = wrong_type {
            salvager.log.malformed(fault);
        } else if reader.repair.is_some() || salvager.replaced_between(start, reader.position()) {
            salvager.log.repaired_string(start);
        }
        Ok(true)
    }
}

impl Salvage for Double {
    fn respell(text: &str) -> Option<f64> {
        if BARE_WORDS.contains(&text) {
            text.parse().ok()
        } else {
            None
        }
    }
}

impl Salvage for Bool {}
impl Salvage for Bytes {}
impl<const N: usize> Salvage for Id<N> {}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl Salvage for $kind {
            fn respell(text: &str) -> Option<Self::Value> {
                whole_number(text)?.try_into().ok()
            }
        }
    )*};
}

integers!(
    Int32, Sint32, Uint32, Fixed32, Int64, Sfixed64, Uint64, Fixed64
);
integers!(
    Enum<SeverityNumber>,
    Enum<span::SpanKind>,
    Enum<status::StatusCode>,
    Enum<AggregationTemporality>
);

/// The exact value of a whole number that is written with a fraction or an exponent, such as `1.0`
/// or `1.7e18`.
fn whole_number(text: &str) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if !whole.ends_with(|last: char| last.is_ascii_digit()) {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let power = exponent
        .parse::<i32>()
        .ok()?
        .checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10_i128.checked_pow(power.unsigned_abs())?;
    if power >= 0 {
        digits.checked_mul(scale)
    } else {
        (digits % scale == 0).then(|| digits / scale)
    }
}

fn plain<K: Salvage>(
    slot: &mut K::Value,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed {
    if !reader.eat_null() {
        K::salvage(slot, reader, salvager)?;
    }
    Ok(())
}

fn optional<K: Salvage>(
    slot: &mut Option<K::Value>,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    let was_set = slot.is_some();
    if !K::salvage(slot.get_or_insert_default(), reader, salvager)? && !was_set {
        *slot = None;
    }
    Ok(())
}

use optional as embedded;

pub(super) fn repeated<K: Salvage>(
    list: &mut Vec<K::Value>,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    if reader.peek() != Some(b'[') {
        return K::salvage_misshapen_list(list, reader, salvager);
    }
    let is_first_part = list.is_empty();
    let mut index = 0;
    while reader.next_item(index == 0)? {
        reserve(size_of::<K::Value>(), reader)?;
        salvager.log.path.push(Step::Index(index));
        let mut item = K::Value::default();
        if reader.eat_null() || K::salvage(&mut item, reader, salvager)? {
            list.push(item);
        }
        salvager.log.path.pop();
        index += 1;
    }
    // Shrinking a list that comes in many parts after each of them would take quadratic time.
    if is_first_part {
        list.shrink_to_fit();
    }
    Ok(())
}

fn nested<K: Salvage>(
    list: &mut Vec<K::Value>,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed {
    reader.descend(|reader| repeated::<K>(list, reader, salvager))
}

/// A bucket means nothing without its position, so one malformed number costs the whole list.
fn packed<K: Salvage>(
    list: &mut Vec<K::Value>,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    if reader.peek() != Some(b'[') {
        return K::salvage_misshapen_list(list, reader, salvager);
    }
    let start = reader.position();
    let mut first_fault = None;
    let mut index = 0;
    while reader.next_item(index == 0)? {
        reserve(size_of::<K::Value>(), reader)?;
        let number = if reader.eat_null() {
            Ok(K::Value::default())
        } else {
            scalar::<K>(reader)?
        };
        match number {
            Ok(number) => list.push(number),
            Err(fault) => first_fault = first_fault.or(Some(fault.in_item(index))),
        }
        index += 1;
    }
    let Some(fault) = first_fault else {
        return Ok(());
    };
    *list = Vec::new();
    salvager.log.malformed(fault);
    salvager.keep_original(reader.text_since(start), reader)
}

fn oneof<K: Salvage, V>(
    slot: &mut Option<V>,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
    variant: impl Fn(K::Value) -> V,
) -> Parsed {
    let mut value = K::Value::default();
    let is_chosen = if reader.eat_null() {
        K::NULL_IS_EMPTY && slot.is_none()
    } else {
        K::salvage(&mut value, reader, salvager)?
    };
    if is_chosen {
        *slot = Some(variant(value));
    }
    Ok(())
}

/// Handles a value that stands where a message should. Returns whether `slot` was given a value.
fn misshapen_message<M: Message>(
    slot: &mut M,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed<bool> {
    let start = reader.position();
    let fault = reader.expected("an object");
    if let Some(message) = M::from_text(&raw_value(reader)?) {
        *slot = message;
        salvager.log.malformed(fault);
        return Ok(true);
    }
    reader.rewind(start);
    salvager.misshapen::<M>("an object", reader)?;
    Ok(false)
}

/// Handles a value that stands where a list of messages should. Attributes written as an object
/// keep their keys.
fn misshapen_messages<M: Message>(
    list: &mut Vec<M>,
    reader: &mut Reader<'_>,
    salvager: &mut Salvager<'_>,
) -> Parsed {
    if reader.peek() != Some(b'{') || M::HOLDS_RECORDS {
        return salvager.misshapen::<M>("an array", reader);
    }
    salvager.log.malformed(reader.expected("an array"));
    let mut first = true;
    while let Some(key) = reader.next_written_key(std::mem::take(&mut first))? {
        reserve(size_of::<M>(), reader)?;
        list.extend(M::from_member(&key, &raw_value(reader)?));
    }
    Ok(())
}

fn retired(reader: &mut Reader<'_>, salvager: &mut Salvager<'_>) -> Parsed {
    if reader.eat_null() {
        return Ok(());
    }
    salvager
        .log
        .lost_records(Fault::new(RETIRED_METRIC, reader.position()));
    reader.skip_value()
}

macro_rules! field {
    ($slot:expr, $reader:ident, $salvager:ident, oneof($kind:ty, $variant:path)) => {
        oneof::<$kind, _>(&mut $slot, $reader, $salvager, $variant)
    };
    ($slot:expr, $reader:ident, $salvager:ident, $label:ident($kind:ty)) => {
        $label::<$kind>(&mut $slot, $reader, $salvager)
    };
}

macro_rules! salvagers {
    ($(
        $message:ty { $($number:literal $name:literal $(| $alias:literal)* $field:ident: $label:ident $kind:tt,)* }
        $({fallback $old_number:literal $old_name:literal | $old_alias:literal $list:ident: $item:ty})?
        $([retired $($retired_number:literal $retired:literal),*])?;
    )*) => {$(
        impl Salvage for $message {
            fn salvage(slot: &mut Self, reader: &mut Reader<'_>, salvager: &mut Salvager<'_>) -> Parsed<bool> {
                if reader.peek() != Some(b'{') {
                    return misshapen_message(slot, reader, salvager);
                }
                let mark = salvager.log.begin_message();
                let mut first = true;
                $(let mut $list = Vec::new();)?
                while let Some(key) = reader.next_key(&mut first)? {
                    match &*key {
                        $($name $(| $alias)* => {
                            salvager.log.path.push(Step::Field($name));
                            field!(slot.$field, reader, salvager, $label $kind)?;
                        })*
                        $($old_name | $old_alias => {
                            salvager.log.path.push(Step::Field($old_name));
                            repeated::<$item>(&mut $list, reader, salvager)?;
                        })?
                        $($($retired => {
                            salvager.log.path.push(Step::Field($retired));
                            retired(reader, salvager)?;
                        })*)?
                        _ => {
                            raw_value(reader)?;
                            continue;
                        }
                    }
                    salvager.log.path.pop();
                }
                $(if slot.$list.is_empty() {
                    slot.$list = $list;
                })?
                salvager.log.end_message(slot, mark);
                Ok(true)
            }

            fn salvage_misshapen_list(
                list: &mut Vec<Self>,
                reader: &mut Reader<'_>,
                salvager: &mut Salvager<'_>,
            ) -> Parsed {
                misshapen_messages(list, reader, salvager)
            }
        }
    )*};
}
with_messages!(salvagers);
