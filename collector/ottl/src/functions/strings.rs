//! Joining, cutting and testing strings.

use std::borrow::Cow;
use std::net::IpAddr;
use std::ops::Range;

use freshet_model::otlp::AnyValue;
use ipnet::IpNet;

use super::Body::{Converter, Plain};
use super::text::{append, string_like};
use super::{Function, cases, patterns, printf};
use crate::arguments::Args;
use crate::error::{Ran, RunError};
use crate::value::{Exact, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "Concat(vals, delimiter)",
        "Joins a list's values, converted as by `String`. Nil is written as `<nil>`.",
        Plain(concat),
    ),
    Function::new(
        "ConvertCase(target, to_case)",
        "The string in `lower`, `upper`, `snake` or `camel` case.",
        Converter(|arguments| {
            let convert = arguments.one_of(1, cases::BY_NAME)?;
            Ok(Box::new(move |args| Ok(convert(&args.text(0)?).into())))
        }),
    ),
    Function::new(
        "Format(format, vals)",
        "Formats a list's values with the verbs of Go's `printf`, such as `%s`, `%05d` and `%.2f`.",
        Converter(|arguments| {
            arguments.literal::<Cow<'_, str>>(0)?;
            Ok(Box::new(|args| {
                let mut values = Vec::new();
                args.each(1, |value| {
                    values.push(value.into_owned());
                    Ok(())
                })?;
                printf::format(&args.text(0)?, &values).map(Value::from)
            }))
        }),
    ),
    Function::new(
        "HasPrefix(target, prefix)",
        "Whether the string starts with the prefix.",
        Plain(|args| Ok(args.text(0)?.starts_with(&*args.text(1)?).into())),
    ),
    Function::new(
        "HasSuffix(target, suffix)",
        "Whether the string ends with the suffix.",
        Plain(|args| Ok(args.text(0)?.ends_with(&*args.text(1)?).into())),
    ),
    Function::new(
        "IsInCIDR(target, networks)",
        "Whether the string is an IP address in one of a list of networks, such as `10.0.0.0/8`.",
        Converter(|arguments| {
            let networks = arguments.prepared(1, networks)?;
            Ok(Box::new(move |args| {
                let Ok(address) = args.text(0)?.parse::<IpAddr>() else {
                    return Ok(false.into());
                };
                Ok(networks
                    .get(args)?
                    .iter()
                    .any(|network| network.contains(&address.to_canonical()))
                    .into())
            }))
        }),
    ),
    Function::new(
        "IsMatch(target, pattern)",
        "Whether the regex matches anywhere in the value, converted as by `String`. False for nil.",
        Converter(|arguments| {
            let pattern = arguments.prepared(1, patterns::regex)?;
            Ok(Box::new(move |args| {
                let regex = pattern.get(args)?;
                Ok(string_like(args.get(0)?)?
                    .is_some_and(|text| regex.is_match(&text))
                    .into())
            }))
        }),
    ),
    Function::new(
        "IsValidLuhn(target)",
        "Whether the digits end in a correct Luhn check digit, as a card number does. Spaces are \
         ignored.",
        Plain(|args| {
            let digits = string_like(args.get(0)?)?.ok_or_else(|| Value::Nil.is_not("digits"))?;
            is_valid_luhn(&digits).map(Value::Bool)
        }),
    ),
    Function::new(
        "Split(target, delimiter)",
        "The list of pieces between delimiters, empty ones included. An empty delimiter gives the \
         characters.",
        Plain(|args| {
            let text = args.text(0)?;
            let delimiter = args.text(1)?;
            let pieces = text
                .split(&*delimiter)
                .filter(|piece| !piece.is_empty() || !delimiter.is_empty());
            Ok(Value::List(
                pieces
                    .map(|piece| Value::from(piece).into_any())
                    .collect::<Ran<_>>()?,
            ))
        }),
    ),
    Function::new(
        "Substring(target, start, length, utf8_safe?)",
        "A range of bytes, which must be inside the string. A character that is cut becomes \
         U+FFFD, or is left out with `utf8_safe`.",
        Plain(substring),
    ),
    Function::new(
        "ToCamelCase(target)",
        "`http_status` as `HttpStatus`.",
        Plain(|args| Ok(cases::camel(&args.text(0)?).into())),
    ),
    Function::new(
        "ToLowerCase(target)",
        "The string in lower case.",
        Plain(|args| Ok(cases::lower(&args.text(0)?).into())),
    ),
    Function::new(
        "ToSnakeCase(target)",
        "`httpStatus` as `http_status`.",
        Plain(|args| Ok(cases::snake(&args.text(0)?).into())),
    ),
    Function::new(
        "ToUpperCase(target)",
        "The string in upper case.",
        Plain(|args| Ok(cases::upper(&args.text(0)?).into())),
    ),
    Function::new(
        "Trim(target, replacement?)",
        "The string without any of the characters of `replacement`, a space by default, at its \
         ends.",
        Converter(|arguments| {
            let unwanted: Vec<_> = arguments.literal_text(1, " ")?.chars().collect();
            Ok(Box::new(move |args| {
                Ok(part(args.text(0)?, |text| text.trim_matches(&*unwanted)))
            }))
        }),
    ),
    Function::new(
        "TrimPrefix(target, prefix)",
        "The string without the prefix, if it has it.",
        Plain(|args| {
            let text = args.text(0)?;
            let prefix = args.text(1)?;
            Ok(part(text, |text| {
                text.strip_prefix(&*prefix).unwrap_or(text)
            }))
        }),
    ),
    Function::new(
        "TrimSuffix(target, suffix)",
        "The string without the suffix, if it has it.",
        Plain(|args| {
            let text = args.text(0)?;
            let suffix = args.text(1)?;
            Ok(part(text, |text| {
                text.strip_suffix(&*suffix).unwrap_or(text)
            }))
        }),
    ),
];

/// Part of a string, which stays borrowed if the whole is.
fn part<'v>(text: Cow<'v, str>, cut: impl FnOnce(&str) -> &str) -> Value<'v> {
    match text {
        Cow::Borrowed(text) => cut(text).into(),
        Cow::Owned(text) => cut(&text).to_owned().into(),
    }
}

fn concat<'v>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    let delimiter = args.text(1)?;
    let mut joined = String::with_capacity(32);
    let mut before = "";
    let visited = args.each(0, |value| {
        append(&mut joined, std::mem::replace(&mut before, &delimiter))?;
        append(
            &mut joined,
            string_like(value)?.as_deref().unwrap_or("<nil>"),
        )
    });
    match visited {
        // A missing list counts as an empty one.
        Err(error) if !matches!(args.get(0), Ok(Value::Nil)) => Err(error),
        _ => Ok(joined.into()),
    }
}

fn substring<'v>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    let text = args.text(0)?;
    let Range { start, end } = match (
        usize::try_from(args.get::<i64>(1)?),
        usize::try_from(args.get::<i64>(2)?),
    ) {
        (Ok(start), Ok(length @ 1..)) => start..start.saturating_add(length),
        _ => {
            return Err(RunError::new(
                "the start must be at least 0, and the length at least 1",
            ));
        }
    };
    if end > text.len() {
        return Err(RunError::new("the range runs past the end of the string"));
    }
    let inner_start = text.ceil_char_boundary(start);
    let whole_characters = inner_start..text.floor_char_boundary(end).max(inner_start);
    if args.optional(3)? == Some(true) || whole_characters == (start..end) {
        return Ok(part(text, |text| &text[whole_characters]));
    }
    Ok(String::from_utf8_lossy(&text.as_bytes()[start..end])
        .into_owned()
        .into())
}

fn networks(list: Value<'_>) -> Ran<Vec<IpNet>> {
    let network = |item| {
        let text = Cow::<str>::from_value(Value::of(Some(item)))?;
        text.parse()
            .map_err(|_| RunError::new("expected networks such as 10.0.0.0/8 or fd00::/8"))
    };
    let items = Cow::<[AnyValue]>::from_value(list)?;
    items.iter().map(network).collect()
}

fn is_valid_luhn(text: &str) -> Ran<bool> {
    let mut sum = None;
    for (place, digit) in text.chars().rev().filter(|c| *c != ' ').enumerate() {
        let digit = digit
            .to_digit(10)
            .ok_or_else(|| RunError::new("expected only digits and spaces"))?;
        let weighted = digit << (place % 2);
        sum = Some((sum.unwrap_or(0) + weighted / 10 + weighted) % 10);
    }
    Ok(sum == Some(0))
}
