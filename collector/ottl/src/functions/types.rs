//! Testing and converting types.

use std::borrow::Cow;

use freshet_model::otlp::AnyValue;

use super::Body::{Converter, Plain};
use super::Function;
use super::text::string_like;
use crate::arguments::Args;
use crate::error::{Ran, RunError};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "Bool(target)",
        "A number, or a string such as `true`, `F` or `1`, as a bool. Nil stays nil.",
        Plain(|args| {
            Ok(bool_like(args.get(0)?)?
                .map(Value::Bool)
                .unwrap_or_default())
        }),
    ),
    Function::new(
        "Coalesce(values)",
        "The first value of a list that is not nil. Those after it are not evaluated.",
        Converter(
            |arguments| match arguments.literal::<Cow<'_, [AnyValue]>>(0) {
                Ok(Some(values)) if values.is_empty() => {
                    Err(arguments.mistake(0, "expected at least one value"))
                }
                _ => Ok(Box::new(coalesce)),
            },
        ),
    ),
    Function::new(
        "Double(target)",
        "The float that is nearest to a number, a bool or a decimal string. Nil stays nil.",
        Plain(|args| {
            Ok(float_like(args.get(0)?)?
                .map(Value::Float)
                .unwrap_or_default())
        }),
    ),
    Function::new(
        "Int(target)",
        "A number, a bool or a decimal string as an int, without its fraction. One that does not \
         fit is an error. Nil stays nil.",
        Plain(|args| Ok(int_like(args.get(0)?)?.map(Value::Int).unwrap_or_default())),
    ),
    Function::new(
        "IsBool(target)",
        "Whether it is a bool.",
        Plain(|args| Ok(matches!(args.get(0)?, Value::Bool(_)).into())),
    ),
    Function::new(
        "IsDouble(target)",
        "Whether it is a float.",
        Plain(|args| Ok(matches!(args.get(0)?, Value::Float(_)).into())),
    ),
    Function::new(
        "IsEmpty(target)",
        "Whether it is nil, zero, false, an unset id, or has nothing in it.",
        Plain(|args| Ok(is_empty(&args.get(0)?).into())),
    ),
    Function::new(
        "IsInt(target)",
        "Whether it is an int.",
        Plain(|args| Ok(matches!(args.get(0)?, Value::Int(_)).into())),
    ),
    Function::new(
        "IsList(target)",
        "Whether it is a list.",
        Plain(|args| Ok(matches!(args.get(0)?, Value::List(_) | Value::Messages(_)).into())),
    ),
    Function::new(
        "IsMap(target)",
        "Whether it is a map.",
        Plain(|args| Ok(matches!(args.get(0)?, Value::Map(_)).into())),
    ),
    Function::new(
        "IsString(target)",
        "Whether it is a string.",
        Plain(|args| Ok(matches!(args.get(0)?, Value::Str(_)).into())),
    ),
    Function::new(
        "Log(target)",
        "The natural logarithm of a number above zero, converted as by `Double`.",
        Plain(|args| match float_like(args.get(0)?)? {
            None => Err(Value::Nil.is_not("a number")),
            Some(..=0.0) => Err(RunError::new("expected a number above zero")),
            Some(number) => Ok(number.ln().into()),
        }),
    ),
    Function::new(
        "ParseInt(target, base)",
        "A string as an int in a base from 2 to 36. With base 0, a prefix of `0b`, `0o`, `0` or \
         `0x` decides.",
        Plain(|args| parse_int(&args.text(0)?, args.get(1)?).map(Value::Int)),
    ),
    Function::new(
        "String(target)",
        "Any value as a string: bytes and ids as hex, and maps and lists as JSON. Nil stays nil.",
        Plain(|args| {
            Ok(string_like(args.get(0)?)?
                .map(Value::Str)
                .unwrap_or_default())
        }),
    ),
];

const CONVERTIBLE: &str = "a number, a bool or a string";

fn coalesce<'v>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    let mut found = None;
    let visited = args.each(0, |value| {
        if matches!(value, Value::Nil) {
            return Ok(());
        }
        found = Some(value.into_owned());
        // Only an error ends the visit. This one is never seen.
        Err(RunError::new(""))
    });
    found.map_or(visited.map(|()| Value::Nil), Ok)
}

fn is_empty(value: &Value<'_>) -> bool {
    match value {
        Value::Nil => true,
        Value::Bool(flag) => !flag,
        Value::Int(number) | Value::Duration(number) => *number == 0,
        Value::Float(number) => *number == 0.0,
        Value::Str(text) => text.is_empty(),
        Value::Bytes(bytes) => bytes.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty(),
        Value::Time(_) => false,
        Value::TraceId(id) => *id == [0; 16],
        Value::SpanId(id) => *id == [0; 8],
        Value::Messages(messages) => messages.len() == 0,
    }
}

fn bool_like(value: Value<'_>) -> Ran<Option<bool>> {
    Ok(Some(match value {
        Value::Str(text) => parse_bool(&text)
            .ok_or_else(|| RunError::new("the string is neither true nor false"))?,
        other => return Ok(float_like(other)?.map(|number| number != 0.0)),
    }))
}

pub(super) fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn int_like(value: Value<'_>) -> Ran<Option<i64>> {
    Ok(Some(match value {
        Value::Nil => return Ok(None),
        Value::Int(number) => number,
        Value::Float(number) if (i64::MIN as f64..i64::MAX as f64).contains(&number) => {
            number as i64
        }
        Value::Float(_) => return Err(RunError::new("the float is outside the range of an int")),
        Value::Bool(flag) => flag.into(),
        Value::Str(text) => text.parse().map_err(not_an_int)?,
        other => return Err(other.is_not(CONVERTIBLE)),
    }))
}

fn float_like(value: Value<'_>) -> Ran<Option<f64>> {
    Ok(Some(match value {
        Value::Nil => return Ok(None),
        Value::Int(number) => number as f64,
        Value::Float(number) => number,
        Value::Bool(flag) => u8::from(flag).into(),
        Value::Str(text) => {
            parse_float(&text).ok_or_else(|| RunError::new("the string is not a float"))?
        }
        other => return Err(other.is_not(CONVERTIBLE)),
    }))
}

pub(super) fn parse_float(text: &str) -> Option<f64> {
    let number: f64 = without_underscores(text, 10)?.parse().ok()?;
    let overflowed = number.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    (!overflowed).then_some(number)
}

/// None unless every underscore is between two digits.
fn without_underscores(text: &str, base: u32) -> Option<Cow<'_, str>> {
    if !text.contains('_') {
        return Some(text.into());
    }
    let digit = |c: char| c.is_digit(base);
    let between_digits = |(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit);
    text.match_indices('_')
        .all(between_digits)
        .then(|| text.replace('_', "").into())
}

fn parse_int(text: &str, base: i64) -> Ran<i64> {
    match base {
        2..=36 => return i64::from_str_radix(text, base as u32).map_err(not_an_int),
        0 => {}
        _ => return Err(RunError::new("the base must be 0, or from 2 to 36")),
    }
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let (base, digits) = match unsigned.as_bytes() {
        [b'0', b'b' | b'B', _, ..] => (2, &unsigned[2..]),
        [b'0', b'o' | b'O', _, ..] => (8, &unsigned[2..]),
        [b'0', b'x' | b'X', _, ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        [b'1'..=b'9', ..] => (10, unsigned),
        _ => return Err(not_an_int("it does not start with a digit")),
    };
    // The zero stands in for the prefix, which an underscore may follow and a sign may not.
    let spelled = format!("{sign}0{digits}");
    let plain = without_underscores(&spelled, base)
        .ok_or_else(|| not_an_int("an underscore is misplaced"))?;
    i64::from_str_radix(&plain, base).map_err(not_an_int)
}

fn not_an_int(cause: impl std::fmt::Display) -> RunError {
    RunError::new(format_args!("the string is not an int: {cause}"))
}
