//! Text such as `a=1 b="x y"`.

use std::borrow::Cow;

use freshet_model::otlp::KeyValue;

use crate::arguments::Arguments;
use crate::error::{Compiled, Ran, RunError};
use crate::functions::{Converter, text};
use crate::maps::IndexedMap;
use crate::value::Value;

pub(super) fn parse(arguments: &Arguments) -> Compiled<Converter> {
    let delimiters = Delimiters::of(arguments)?;
    Ok(Box::new(move |args| delimiters.parse(&args.text(0)?)))
}

pub(super) fn write(arguments: &Arguments) -> Compiled<Converter> {
    let delimiters = Delimiters::of(arguments)?;
    let sorted = arguments.literal(3)?.unwrap_or(false);
    Ok(Box::new(move |args| {
        let map: Cow<'_, [KeyValue]> = args.get(0)?;
        let mut entries: Vec<_> = map.iter().collect();
        if sorted {
            entries.sort_by_key(|entry| &entry.key);
        }
        let mut line = String::new();
        for entry in entries {
            if !line.is_empty() {
                line.push_str(&delimiters.between);
            }
            delimiters.quote(&entry.key, &mut line);
            line.push_str(&delimiters.within);
            delimiters.quote(
                &entry
                    .value
                    .as_ref()
                    .map(text::plain_text)
                    .unwrap_or_default(),
                &mut line,
            );
        }
        Ok(line.into())
    }))
}

struct Delimiters {
    /// Between a key and its value.
    within: String,
    /// Between pairs.
    between: String,
}

impl Delimiters {
    fn of(arguments: &Arguments) -> Compiled<Self> {
        let delimiter =
            |index, default: &str| match arguments.literal::<Cow<'_, str>>(index)?.as_deref() {
                Some("") => Err(arguments.mistake(index, "a delimiter cannot be empty")),
                given => Ok(given.unwrap_or(default).to_owned()),
            };
        let within = delimiter(1, "=")?;
        let between = delimiter(2, " ")?;
        if within == between {
            return Err(arguments.mistake(2, "the two delimiters must differ"));
        }
        Ok(Self { within, between })
    }

    fn quote(&self, text: &str, line: &mut String) {
        let text = text.replace('"', "\\\"");
        let quote = if text.contains(&self.within) || text.contains(&self.between) {
            "\""
        } else {
            ""
        };
        line.extend([quote, &text, quote]);
    }

    /// Quotes are dropped and protect only the delimiter between pairs. A backslash disarms a
    /// quote, and is kept.
    fn parse(&self, text: &str) -> Ran<Value<'static>> {
        if text.is_empty() {
            return Err(RunError::new("there are no pairs in an empty string"));
        }
        let mut map = IndexedMap::default();
        let mut pair = String::new();
        let mut open_quote = None;
        let mut escaped = false;
        let mut rest = text.chars();
        loop {
            if let (None, Some(after)) = (open_quote, rest.as_str().strip_prefix(&self.between)) {
                self.finish(&mut pair, &mut map)?;
                rest = after.chars();
                continue;
            }
            match rest.next() {
                None if open_quote.is_some() => {
                    return Err(RunError::new("a quote is never closed"));
                }
                None => return self.finish(&mut pair, &mut map).map(|()| map.into_value()),
                Some(quote @ ('"' | '\''))
                    if !escaped && open_quote.is_none_or(|open| open == quote) =>
                {
                    open_quote = open_quote.xor(Some(quote));
                }
                Some(other) => {
                    escaped = !escaped && other == '\\';
                    pair.push(other);
                }
            }
        }
    }

    fn finish(&self, pair: &mut String, map: &mut IndexedMap) -> Ran {
        if !pair.is_empty() {
            let (key, value) = pair.split_once(&self.within).ok_or_else(|| {
                RunError::new(format_args!("a pair has no {:?} in it", self.within))
            })?;
            map.put_text(key.trim(), value.trim());
            pair.clear();
        }
        Ok(())
    }
}
