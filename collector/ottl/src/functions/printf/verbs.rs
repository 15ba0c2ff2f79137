//! What each verb of `printf` makes of each type.

use std::collections::BTreeMap;

use super::{Style, numbers};
use crate::error::{Ran, RunError};
use crate::value::Value;

pub(super) fn write(value: &Value<'_>, verb: char, mut style: Style, out: &mut String) -> Ran {
    let is_unsupported = match (value, verb) {
        (Value::Str(_) | Value::Int(_) | Value::Bool(_), 'v') => false,
        (Value::Float(_), 'b' | 'x' | 'X') => true,
        (Value::Float(_), _) | (_, 'v' | 'q' | 'U') => style.alternate,
        _ => false,
    };
    if is_unsupported {
        let flag = if style.alternate { "#" } else { "" };
        return Err(RunError::new(format_args!(
            "%{flag}{verb} is not supported for {}",
            value.kind()
        )));
    }
    // With this verb the flag asks for the names of fields, and not for a sign.
    style.plus &= verb != 'v';
    match (value, verb) {
        (_, 'T') => text(type_name(value), 's', style, out),
        (Value::Nil, 'v') => style.pad("", "<nil>", out),
        (Value::Bool(flag), 'v' | 't') => style.pad("", &flag.to_string(), out),
        (Value::Int(number), 'v')
        | (Value::Int(number) | Value::Duration(number), 'd' | 'b' | 'o' | 'O') => {
            numbers::int(*number, verb, style, out)
        }
        (Value::Int(number), 'x' | 'X') => numbers::int(*number, verb, style, out),
        (Value::Int(code), 'c') => style.pad("", &character(*code), out),
        (Value::Int(code), 'q') => style.pad("", &quoted(&character(*code), '\'', style), out),
        (Value::Int(code), 'U') => Style {
            zeros: false,
            ..style
        }
        .pad("", &format!("U+{code:04X}"), out),
        (Value::Float(number), 'v' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G') => {
            numbers::float(*number, verb, style, out)
        }
        (Value::Bytes(bytes), 'x' | 'X') => in_hex(bytes, verb, style, out),
        (Value::Bytes(bytes), 's' | 'q') => text(&String::from_utf8_lossy(bytes), verb, style, out),
        (Value::Bytes(bytes), _) => bracketed("[", bytes.iter(), out, |byte, out| {
            write(&Value::Int((*byte).into()), verb, style, out)
        }),
        (Value::List(items), _) => bracketed("[", items.iter(), out, |item, out| {
            nested(&Value::of(Some(item)), verb, style, out)
        }),
        (Value::Map(entries), _) => {
            let sorted: BTreeMap<_, _> = entries
                .iter()
                .map(|entry| (&*entry.key, entry.value.as_ref()))
                .collect();
            bracketed("map[", sorted, out, |(key, inner), out| {
                write(&key.into(), verb, style, out)?;
                out.push(':');
                nested(&Value::of(inner), verb, style, out)
            })
        }
        (Value::Messages(_), _) => Err(value.is_not("a value that can be formatted")),
        (Value::Str(string), 'v' | 's' | 'q' | 'x' | 'X') => text(string, verb, style, out),
        (Value::Duration(nanos), 'v' | 's' | 'q' | 'x' | 'X') => {
            text(&numbers::duration(*nanos), verb, style, out)
        }
        (Value::TraceId(id), 'v' | 's' | 'q' | 'x' | 'X') => text(&id_text(id), verb, style, out),
        (Value::SpanId(id), 'v' | 's' | 'q' | 'x' | 'X') => text(&id_text(id), verb, style, out),
        (Value::Time(time), 'v' | 's' | 'q' | 'x' | 'X') => text(
            &time.strftime("%Y-%m-%d %H:%M:%S%.f %z %Z").to_string(),
            verb,
            style,
            out,
        ),
        _ => {
            out.extend(['%', '!', verb, '(']);
            with_type(
                value,
                Style {
                    alternate: false,
                    ..style
                },
                out,
            )?;
            out.push(')');
            Ok(())
        }
    }
}

/// As Go shows a value that does not fit the format.
pub(super) fn with_type(value: &Value<'_>, style: Style, out: &mut String) -> Ran {
    if matches!(value, Value::Nil) {
        return nested(value, 'v', style, out);
    }
    out.extend([type_name(value), "="]);
    write(value, 'v', style, out)
}

fn nested(value: &Value<'_>, verb: char, style: Style, out: &mut String) -> Ran {
    match value {
        Value::Nil => Style::default().pad("", "<nil>", out),
        _ => write(value, verb, style, out),
    }
}

fn type_name(value: &Value<'_>) -> &'static str {
    match value {
        Value::Nil => "<nil>",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int64",
        Value::Float(_) => "float64",
        Value::Str(_) => "string",
        Value::Bytes(_) => "[]uint8",
        Value::List(_) | Value::Messages(_) => "[]interface {}",
        Value::Map(_) => "pcommon.Map",
        Value::Time(_) => "time.Time",
        Value::Duration(_) => "time.Duration",
        Value::TraceId(_) => "pcommon.TraceID",
        Value::SpanId(_) => "pcommon.SpanID",
    }
}

fn bracketed<T>(
    opening: &str,
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Ran,
) -> Ran {
    *out += opening;
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(' '));
        write(item, out)?;
    }
    out.push(']');
    Ok(())
}

/// Empty if the id is unset.
fn id_text(id: &[u8]) -> String {
    if id.iter().all(|byte| *byte == 0) {
        String::new()
    } else {
        hex::encode(id)
    }
}

fn character(code: i64) -> String {
    u32::try_from(code)
        .ok()
        .and_then(char::from_u32)
        .unwrap_or(char::REPLACEMENT_CHARACTER)
        .into()
}

fn text(whole: &str, verb: char, style: Style, out: &mut String) -> Ran {
    let cut = style
        .precision
        .and_then(|kept| whole.char_indices().nth(kept));
    let kept = cut.map_or(whole, |(end, _)| &whole[..end]);
    match verb {
        'x' | 'X' => in_hex(whole.as_bytes(), verb, style, out),
        'q' => style.pad("", &quoted(kept, '"', style), out),
        'v' if style.alternate => style.pad("", &quoted(kept, '"', style), out),
        _ => style.pad("", kept, out),
    }
}

fn in_hex(bytes: &[u8], verb: char, style: Style, out: &mut String) -> Ran {
    let kept = &bytes[..bytes.len().min(style.precision.unwrap_or(usize::MAX))];
    let prefix = if style.alternate { "0x" } else { "" };
    let mut digits = String::new();
    for group in kept.chunks(if style.space { 1 } else { usize::MAX }) {
        digits.extend([
            if digits.is_empty() { "" } else { " " },
            prefix,
            &hex::encode(group),
        ]);
    }
    if verb == 'X' {
        digits.make_ascii_uppercase();
    }
    style.pad("", &digits, out)
}

/// As a literal in Go. The plus flag keeps it to ASCII.
fn quoted(text: &str, quote: char, style: Style) -> String {
    let mut out = String::from(quote);
    for c in text.chars() {
        // After a first character, the standard library escapes just those that cannot be printed.
        let is_printable = || String::from_iter(['a', c]).escape_debug().count() == 2;
        match u32::from(c) {
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            code @ 7..=13 => out.extend(['\\', b"abtnvfr"[code as usize - 7].into()]),
            0x20..0x7f => out.push(c),
            code @ ..0x80 => out += &format!(r"\x{code:02x}"),
            _ if !style.plus && is_printable() => out.push(c),
            code @ ..0x1_0000 => out += &format!(r"\u{code:04x}"),
            code => out += &format!(r"\U{code:08x}"),
        }
    }
    out.push(quote);
    out
}
