//! One row of CSV. The `csv` crate will not do: it has no strict mode, and its delimiter is one
//! byte.

use std::borrow::Cow;

use crate::arguments::Arguments;
use crate::error::{Compiled, Ran, RunError};
use crate::functions::Converter;
use crate::maps::IndexedMap;

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    Strict,
    /// A quote that is out of place is text.
    Lazy,
    Ignored,
}

pub(super) fn parse(arguments: &Arguments) -> Compiled<Converter> {
    let character = |index, default| match arguments.literal::<Cow<'_, str>>(index)? {
        None => Ok(default),
        Some(text) => text
            .parse::<char>()
            .map_err(|_| arguments.mistake(index, "a delimiter is one character")),
    };
    let delimiter = character(2, ',')?;
    let header_delimiter = character(3, delimiter)?;
    let quotes = match arguments.literal::<Cow<'_, str>>(4)?.as_deref() {
        None | Some("strict") => Quotes::Strict,
        Some("lazyQuotes") => Quotes::Lazy,
        Some("ignoreQuotes") => Quotes::Ignored,
        Some(_) => {
            return Err(arguments.mistake(4, "the mode is strict, lazyQuotes or ignoreQuotes"));
        }
    };
    if quotes != Quotes::Ignored && matches!(delimiter, '"' | '\r' | '\n') {
        return Err(arguments.mistake(2, "a quote or a line break cannot be the delimiter"));
    }
    Ok(Box::new(move |args| {
        let row = args.text(0)?;
        let header = args.text(1)?;
        if header.is_empty() {
            return Err(RunError::new("the header is empty"));
        }
        let fields = match quotes {
            Quotes::Ignored => row.split(delimiter).map(str::to_owned).collect(),
            _ => fields(&row, delimiter, quotes == Quotes::Lazy)?,
        };
        let wanted = header.split(header_delimiter).count();
        let found = fields.len();
        if wanted != found {
            return Err(RunError::new(format_args!(
                "the header has {wanted} fields but the row has {found}"
            )));
        }
        let mut map = IndexedMap::default();
        header
            .split(header_delimiter)
            .zip(fields)
            .for_each(|(key, field)| map.put_text(key, field));
        Ok(map.into_value())
    }))
}

/// The text is one row, so a line break continues its field. Empty lines outside quotes are
/// dropped.
fn fields(row: &str, delimiter: char, lazy: bool) -> Ran<Vec<String>> {
    let row = row.strip_suffix('\r').unwrap_or(row).replace("\r\n", "\n");
    let mut rest = row.trim_start_matches('\n');
    if rest.is_empty() {
        return Err(RunError::new("the row is empty"));
    }
    let ends = [delimiter, '\n'];
    let mut fields = Vec::new();
    let mut field = String::new();
    loop {
        let after = match rest.strip_prefix('"') {
            Some(inside) => quoted(inside, ends, lazy, &mut field),
            None => {
                let (text, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
                field.push_str(text);
                (lazy || !text.contains('"')).then_some(after)
            }
        };
        rest = after.ok_or_else(|| {
            RunError::new(format_args!(
                "a quote is out of place or never closed in field {}",
                fields.len() + 1
            ))
        })?;
        if let Some(after) = rest.strip_prefix(delimiter) {
            fields.push(std::mem::take(&mut field));
            rest = after;
            continue;
        }
        rest = rest.trim_start_matches('\n');
        if rest.is_empty() {
            fields.push(field);
            return Ok(fields);
        }
        field.push('\n');
    }
}

/// Adds the text before the closing quote to `field`, and gives what follows it.
fn quoted<'t>(
    mut rest: &'t str,
    ends: [char; 2],
    lazy: bool,
    field: &mut String,
) -> Option<&'t str> {
    while let Some((text, after)) = rest.split_once('"') {
        field.push_str(text);
        if after.is_empty() || after.starts_with(ends) {
            return Some(after);
        }
        rest = after.strip_prefix('"').or(lazy.then_some(after))?;
        field.push('"');
    }
    field.push_str(rest);
    lazy.then_some("")
}
