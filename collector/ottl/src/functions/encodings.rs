//! Base64, hex and character sets.

use std::borrow::Cow;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{NO_PAD, PAD};
use encoding_rs::{Encoding, WINDOWS_1252};

use super::Body::{Converter, Plain};
use super::Function;
use crate::arguments::Prepared;
use crate::error::{Ran, RunError};
use crate::value::{Exact, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "Base64Encode(target, variant?)",
        "A string in `base64`, `base64-raw`, `base64-url` or `base64-raw-url`. The raw ones have \
         no padding.",
        Converter(|arguments| {
            let variant = match arguments.expression(1) {
                Some(_) => arguments.prepared(1, variant)?,
                None => Prepared::Ready(&VARIANTS[0].1),
            };
            Ok(Box::new(move |args| {
                Ok(variant.get(args)?.encode(&*args.text(0)?).into())
            }))
        }),
    ),
    Function::new(
        "Decode(target, encoding)",
        "A string or bytes, decoded from a variant of base64 or a character set such as `utf-16`. \
         A result that is not UTF-8 is bytes.",
        Converter(|arguments| {
            let decoder = arguments.prepared(1, Decoder::named)?;
            Ok(Box::new(move |args| match args.get(0)? {
                encoded @ (Value::Str(_) | Value::Bytes(_)) => {
                    decoder.get(args)?.decode(&bytes_like(encoded)?)
                }
                other => Err(other.is_not("a string or bytes")),
            }))
        }),
    ),
    Function::new(
        "Hex(target)",
        "A string's or bytes' hex digits. A number has 8 bytes, the highest first, and a bool has \
         one.",
        Plain(|args| Ok(hex::encode(bytes_like(args.get(0)?)?).into())),
    ),
];

/// Like Go, they ignore the spare bits of the last character.
static VARIANTS: [(&str, GeneralPurpose); 4] = [
    (
        "base64",
        GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true)),
    ),
    (
        "base64-raw",
        GeneralPurpose::new(&STANDARD, NO_PAD.with_decode_allow_trailing_bits(true)),
    ),
    (
        "base64-url",
        GeneralPurpose::new(&URL_SAFE, PAD.with_decode_allow_trailing_bits(true)),
    ),
    (
        "base64-raw-url",
        GeneralPurpose::new(&URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true)),
    ),
];

fn variant(name: Value<'_>) -> Ran<&'static GeneralPurpose> {
    let name = Cow::<str>::from_value(name)?;
    let found = VARIANTS
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, engine)| engine);
    found.ok_or_else(|| RunError::new("expected base64, base64-raw, base64-url or base64-raw-url"))
}

pub(super) fn bytes_like(value: Value<'_>) -> Ran<Cow<'_, [u8]>> {
    Ok(match value {
        Value::Nil => Cow::default(),
        Value::Bytes(bytes) => bytes,
        Value::Str(Cow::Borrowed(text)) => text.as_bytes().into(),
        Value::Str(Cow::Owned(text)) => text.into_bytes().into(),
        Value::Int(number) => number.to_be_bytes().to_vec().into(),
        Value::Float(number) => number.to_be_bytes().to_vec().into(),
        Value::Bool(flag) => vec![u8::from(flag)].into(),
        other => return Err(other.is_not("bytes, a string, a number or a bool")),
    })
}

#[derive(Clone, Copy)]
enum Decoder {
    Base64(&'static GeneralPurpose),
    Charset(&'static Encoding),
    Latin1,
    Unchanged,
}

impl Decoder {
    fn named(name: Value<'_>) -> Ran<Self> {
        if let Ok(engine) = variant(name.borrowed()) {
            return Ok(Self::Base64(engine));
        }
        let name = Cow::<str>::from_value(name)?.to_ascii_lowercase();
        let label = match &*name {
            "nop" | "utf-8-raw" | "utf8-raw" => return Ok(Self::Unchanged),
            "" | "ascii" | "us-ascii" => "utf-8",
            "utf16" => "utf-16",
            other => other,
        };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            // The library follows browsers, which read Latin-1 as Windows does.
            Some(charset) if charset == WINDOWS_1252 && !label.ends_with("1252") => {
                Ok(Self::Latin1)
            }
            Some(charset) => Ok(Self::Charset(charset)),
            None => Err(RunError::new(
                "expected a variant of base64, or a character set such as utf-16",
            )),
        }
    }

    fn decode(self, encoded: &[u8]) -> Ran<Value<'static>> {
        let decoded = match self {
            // Browsers read the bytes that these leave unassigned as control characters, and Go as
            // invalid.
            Self::Charset(charset) if charset.name().starts_with("windows-") => {
                let text = charset.decode_without_bom_handling(encoded).0;
                return Ok(text
                    .replace(|c| matches!(c, '\u{80}'..='\u{9f}'), "\u{fffd}")
                    .into());
            }
            Self::Charset(charset) => {
                return Ok(charset
                    .decode_without_bom_handling(encoded)
                    .0
                    .into_owned()
                    .into());
            }
            Self::Latin1 => {
                return Ok(encoding_rs::mem::decode_latin1(encoded).into_owned().into());
            }
            Self::Unchanged => encoded.to_vec(),
            Self::Base64(engine) => {
                let unwrapped: Vec<_> = encoded
                    .iter()
                    .copied()
                    .filter(|byte| !b"\r\n".contains(byte))
                    .collect();
                engine
                    .decode(unwrapped)
                    .map_err(|_| RunError::new("the value is not in that variant of base64"))?
            }
        };
        // A Go string may hold any bytes. Replacing them would lose data, such as an id on its way
        // to `TraceID`.
        Ok(String::from_utf8(decoded)
            .map_or_else(|error| Value::Bytes(error.into_bytes().into()), Value::from))
    }
}
