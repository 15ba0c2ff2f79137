//! Reading the JSON forms of numbers, text, bytes, ids and enumerations.

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::decode::FromJson;
use super::reader::{Reader, excerpt};
use crate::damage::Repair;
use crate::error::{Fault, Parsed};
use crate::schema::*;

#[cold]
fn invalid(text: &str, what: &str, offset: usize) -> Box<Fault> {
    Fault::new(
        format!("expected {what} but found {}", excerpt(text)),
        offset,
    )
}

impl FromJson for Text {
    const NULL_IS_EMPTY: bool = true;

    #[inline]
    fn read(slot: &mut String, reader: &mut Reader<'_>) -> Parsed {
        *slot = reader.string()?.into_owned();
        Ok(())
    }
}

impl FromJson for Bool {
    fn read(slot: &mut bool, reader: &mut Reader<'_>) -> Parsed {
        *slot = reader.eat_text("true");
        if *slot || reader.eat_text("false") {
            Ok(())
        } else {
            Err(reader.expected("true or false"))
        }
    }
}

impl FromJson for Double {
    fn read(slot: &mut f64, reader: &mut Reader<'_>) -> Parsed {
        let start = reader.position();
        *slot = parse(reader, "a number")?;
        // Digits that parse as infinity have overflowed.
        if slot.is_infinite()
            && reader
                .text_since(start)
                .contains(|found: char| found.is_ascii_digit())
        {
            reader.repair = Some(Repair::OutOfRange);
        }
        Ok(())
    }
}

fn parse<T: std::str::FromStr>(reader: &mut Reader<'_>, what: &str) -> Parsed<T> {
    let start = reader.position();
    let text = reader.number(what)?;
    text.parse().map_err(|_| invalid(&text, what, start))
}

#[inline]
fn integer<T: TryFrom<u64> + std::str::FromStr>(reader: &mut Reader<'_>, what: &str) -> Parsed<T> {
    if let Some((value, length)) = unsigned_prefix(reader.rest())
        && let Ok(value) = T::try_from(value)
    {
        reader.advance(length);
        return Ok(value);
    }
    parse(reader, what)
}

/// The value and length of an integer in its usual form: up to 19 digits, which cannot overflow,
/// quoted or bare.
#[inline]
fn unsigned_prefix(bytes: &[u8]) -> Option<(u64, usize)> {
    let window = bytes.first_chunk::<24>()?;
    let start = usize::from(window[0] == b'"');
    let mut value = 0;
    let mut end = start;
    while end < 16
        && let Some(digits) = window[end..].first_chunk().and_then(eight_digits)
    {
        value = value * 100_000_000 + digits;
        end += 8;
    }
    while end < start + 19 && window[end].is_ascii_digit() {
        value = value * 10 + u64::from(window[end] - b'0');
        end += 1;
    }
    let complete = if start == 1 {
        window[end] == b'"'
    } else {
        matches!(window[end], b',' | b'}' | b']')
    };
    (complete && end > start).then_some((value, end + start))
}

/// Converts eight digits at once, by joining neighbours into pairs, then fours, then the whole.
#[inline]
fn eight_digits(bytes: &[u8; 8]) -> Option<u64> {
    let digits = u64::from_le_bytes(*bytes) ^ 0x3030_3030_3030_3030;
    if (digits | digits.wrapping_add(0x0606_0606_0606_0606)) & 0xF0F0_F0F0_F0F0_F0F0 != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF)
}

macro_rules! integers {
    ($($($kind:ty),*: $what:literal;)*) => {$($(
        impl FromJson for $kind {
            #[inline]
            fn read(slot: &mut Self::Value, reader: &mut Reader<'_>) -> Parsed {
                *slot = integer(reader, $what)?;
                Ok(())
            }
        }
    )*)*};
}

integers! {
    Int32, Sint32: "a 32-bit integer";
    Uint32, Fixed32: "an unsigned 32-bit integer";
    Int64, Sfixed64: "a 64-bit integer";
    Uint64, Fixed64: "an unsigned 64-bit integer";
}

macro_rules! enumerations {
    ($($names:ty: $what:literal;)*) => {$(
        impl FromJson for Enum<$names> {
            fn read(slot: &mut i32, reader: &mut Reader<'_>) -> Parsed {
                *slot = enumeration(reader, $what, |name| <$names>::from_str_name(name).map(i32::from))?;
                Ok(())
            }
        }
    )*};
}

enumerations! {
    SeverityNumber: "an integer or a name such as SEVERITY_NUMBER_INFO";
    span::SpanKind: "an integer or a name such as SPAN_KIND_SERVER";
    status::StatusCode: "an integer or a name such as STATUS_CODE_ERROR";
    AggregationTemporality: "an integer or a name such as AGGREGATION_TEMPORALITY_DELTA";
}

fn enumeration(
    reader: &mut Reader<'_>,
    what: &str,
    number_of: fn(&str) -> Option<i32>,
) -> Parsed<i32> {
    if reader.peek() != Some(b'"') {
        return integer(reader, what);
    }
    let start = reader.position();
    let name = reader.string()?;
    number_of(&name)
        .or_else(|| name.parse().ok())
        .ok_or_else(|| invalid(&name, what, start))
}

fn base64(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    static ALPHABETS: [GeneralPurpose; 2] = [
        GeneralPurpose::new(&STANDARD, LENIENT),
        GeneralPurpose::new(&URL_SAFE, LENIENT),
    ];
    ALPHABETS
        .iter()
        .find_map(|alphabet| alphabet.decode(text).ok())
}

impl FromJson for Bytes {
    fn read(slot: &mut Vec<u8>, reader: &mut Reader<'_>) -> Parsed {
        let start = reader.position();
        *slot = base64(&reader.string()?).ok_or_else(|| Fault::new("expected base64", start))?;
        Ok(())
    }
}

/// Without branches or a table, so that the compiler can use vector instructions.
#[inline]
fn hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    if digits.len() != 2 * N {
        return None;
    }
    let is_hex =
        |digit: u8| (digit.wrapping_sub(b'0') < 10) | ((digit | 0x20).wrapping_sub(b'a') < 6);
    let nibble = |digit: u8| (digit & 0xF) + 9 * (digit >> 6);
    let valid = digits
        .iter()
        .fold(true, |valid, &digit| valid & is_hex(digit));
    valid.then(|| {
        std::array::from_fn(|index| nibble(digits[2 * index]) << 4 | nibble(digits[2 * index + 1]))
    })
}

/// Reads an id, if it is in its usual form.
#[inline]
pub(super) fn hex_id<const N: usize>(reader: &mut Reader<'_>) -> Option<[u8; N]> {
    let Some([b'"', digits @ .., b'"']) = reader.rest().get(..2 * N + 2) else {
        return None;
    };
    hex(digits).inspect(|_| reader.advance(2 * N + 2))
}

impl<const N: usize> FromJson for Id<N> {
    fn read(slot: &mut Vec<u8>, reader: &mut Reader<'_>) -> Parsed {
        if let Some(id) = hex_id(reader) {
            *slot = Self::value(id);
            return Ok(());
        }
        let start = reader.position();
        let text = reader.string()?;
        // Generic protobuf printers write base64. Text that is all hex digits is more likely an id
        // that was cut short.
        let as_base64 =
            || base64(&text).filter(|_| !text.bytes().all(|digit| digit.is_ascii_hexdigit()));
        *slot = match hex(text.as_bytes()).or_else(|| as_base64()?.try_into().ok()) {
            Some(id) => Self::value(id),
            None if text.is_empty() => Vec::new(),
            None => {
                return Err(invalid(
                    &text,
                    &format!("an id of {} hex digits", 2 * N),
                    start,
                ));
            }
        };
        Ok(())
    }
}
