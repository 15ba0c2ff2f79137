//! Editors that replace what a regex or a glob matches.

use std::borrow::Cow;

use freshet_model::otlp::{AnyValue, KeyValue};
use regex::Regex;

use super::glob::glob;
use super::{Body, Editor, Function, patterns};
use crate::arguments::{Args, Arguments, Prepared};
use crate::error::{Compiled, Ran, RunError};
use crate::expression::Expression;
use crate::maps::IndexedMap;
use crate::room::Room;
use crate::value::{Exact, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "replace_pattern(target, regex_pattern, replacement, function?, replacement_format?)",
        "Replaces every match in a string, or in each string [inside the \
         target](ottl.md#replacing-text). `$1` and `${name}` stand for groups. A `function`, such \
         as `SHA256`, converts each replacement, which then takes the place of `%s` in the format.",
        Body::Editor(|arguments| in_values(arguments, Syntax::Regex, 1)),
    ),
    Function::new(
        "replace_all_patterns(target, mode, regex_pattern, replacement, function?, \
         replacement_format?)",
        "The same for each `\"value\"` of a map, or for each of its own keys with `\"key\"`.",
        Body::Editor(|arguments| {
            match arguments.one_of(1, &[("key", Part::Key), ("value", Part::Value)])? {
                Part::Key => in_keys(arguments),
                Part::Value => in_values(arguments, Syntax::Regex, 2),
            }
        }),
    ),
    Function::new(
        "replace_match(target, pattern, replacement, function?, replacement_format?)",
        "Replaces a string, or each string inside the target, if the glob matches all of it.",
        Body::Editor(|arguments| in_values(arguments, Syntax::Glob, 1)),
    ),
    Function::new(
        "replace_all_matches(target, pattern, replacement, function?, replacement_format?)",
        "The same for each value of a map.",
        Body::Editor(|arguments| in_values(arguments, Syntax::Glob, 1)),
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Regex,
    Glob,
}

#[derive(Clone, Copy)]
enum Part {
    Key,
    Value,
}

/// Every change is worked out before any is made, so an error leaves the target as it was. The
/// exception is a number that matches: it is reported last, so that the strings beside it are
/// replaced in any error mode.
fn in_values(arguments: &mut Arguments, syntax: Syntax, pattern_index: usize) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    let replacer = Replacer::new(arguments, syntax, pattern_index)?;
    Ok(Box::new(move |arguments, item| {
        let value = target.get(item)?;
        if let Value::Nil = value {
            return Ok(());
        }
        let mut replacing = replacer.on(arguments.on(item))?;
        let matched_number;
        if let Value::Map(entries) = &value {
            let changes = replacing.changes(entries.iter().map(|entry| entry.value.as_ref()))?;
            matched_number = replacing.matched_number;
            if !changes.is_empty() {
                target.edit_map(item, |map| {
                    change_entries(map, changes);
                    Ok(())
                })?;
            }
        } else {
            let new = replacing.in_value(&value)?;
            matched_number = replacing.matched_number;
            if let Some(new) = new {
                target.set(item, new)?;
            }
        }
        if matched_number {
            return Err(RunError::new(
                "the pattern matches a number, and only text can be replaced; convert it first \
                 with String or stringify_all",
            ));
        }
        Ok(())
    }))
}

/// New values, each with its position in a map or a list.
type Changes = Vec<(usize, AnyValue)>;

fn change_entries(map: &mut [KeyValue], changes: Changes) {
    for (at, new) in changes {
        if let Some(entry) = map.get_mut(at) {
            entry.value = Some(new);
        }
    }
}

fn in_keys(arguments: &mut Arguments) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    let replacer = Replacer::new(arguments, Syntax::Regex, 2)?;
    Ok(Box::new(move |arguments, item| {
        let mut replacing = replacer.on(arguments.on(item))?;
        let mut changes = Vec::new();
        for (at, entry) in Cow::<[KeyValue]>::from_value(target.get(item)?)?
            .iter()
            .enumerate()
        {
            changes.extend(replacing.apply(&entry.key)?.map(|new| (at, new)));
        }
        if changes.is_empty() {
            return Ok(());
        }
        target.edit_map(item, |map| {
            for (at, new) in changes {
                if let Some(entry) = map.get_mut(at) {
                    entry.key = new;
                }
            }
            // Two keys may now be the same, and the later value wins.
            let mut renamed = IndexedMap::new(Vec::with_capacity(map.len()));
            map.drain(..)
                .for_each(|entry| renamed.put(entry.key, entry.value));
            *map = renamed.into_entries();
            Ok(())
        })
    }))
}

/// The four arguments that all these editors end with: pattern, replacement, function and format.
struct Replacer {
    syntax: Syntax,
    pattern: Prepared<Regex>,
    replacement_index: usize,
    conversion: Option<Conversion>,
}

struct Conversion {
    function: super::PlainConverter,
    /// The text on each side of `%s`.
    format: Prepared<(String, String)>,
}

fn split_format(format: Value<'_>) -> Ran<(String, String)> {
    let format = Cow::<str>::from_value(format)?;
    let sides = format
        .split_once("%s")
        .filter(|_| format.matches('%').count() == 1);
    let (before, after) =
        sides.ok_or_else(|| RunError::new("the format needs one %s, and no other %"))?;
    Ok((before.to_owned(), after.to_owned()))
}

impl Replacer {
    fn new(arguments: &Arguments, syntax: Syntax, first: usize) -> Compiled<Self> {
        let pattern = arguments.prepared(
            first,
            if syntax == Syntax::Glob {
                glob
            } else {
                patterns::regex
            },
        )?;
        let conversion = match (
            arguments.expression(first + 2),
            arguments.expression(first + 3),
        ) {
            (Some(&Expression::Function(function)), None) => Some(Conversion {
                function,
                format: Prepared::Ready(Default::default()),
            }),
            (Some(&Expression::Function(function)), Some(_)) => Some(Conversion {
                function,
                format: arguments.prepared(first + 3, split_format)?,
            }),
            _ => None,
        };
        Ok(Self {
            syntax,
            pattern,
            replacement_index: first + 1,
            conversion,
        })
    }

    fn on<'v, 'i>(&'v self, args: Args<'v, 'i>) -> Ran<Replacing<'v, 'i>> {
        let pattern = self.pattern.get(args)?;
        let replacement = args.text(self.replacement_index)?;
        Ok(Replacing {
            replacer: self,
            args,
            pattern,
            replacement,
            room: Room::new(),
            matched_number: false,
        })
    }
}

/// A [`Replacer`] at work on one item.
struct Replacing<'v, 'i> {
    replacer: &'v Replacer,
    args: Args<'v, 'i>,
    pattern: Cow<'v, Regex>,
    replacement: Cow<'v, str>,
    room: Room,
    /// The pattern matches the digits of a number, which has been left as it was.
    matched_number: bool,
}

impl Replacing<'_, '_> {
    /// The new value, of the same type, if anything in it matches.
    fn in_value(&mut self, value: &Value<'_>) -> Ran<Option<Value<'static>>> {
        match value {
            Value::Str(text) => return Ok(self.apply(text)?.map(Value::from)),
            Value::Bytes(bytes) => return self.in_bytes(bytes),
            Value::Map(entries) => {
                let changes = self.changes(entries.iter().map(|entry| entry.value.as_ref()))?;
                if !changes.is_empty() {
                    let mut entries = entries.to_vec();
                    change_entries(&mut entries, changes);
                    return Ok(Some(Value::Map(entries.into())));
                }
            }
            Value::List(items) => {
                let changes = self.changes(items.iter().map(Some))?;
                if !changes.is_empty() {
                    let mut items = items.to_vec();
                    changes.into_iter().for_each(|(at, new)| items[at] = new);
                    return Ok(Some(Value::List(items.into())));
                }
            }
            Value::Int(number) => self.check_number(&number.to_string()),
            // Digits after the point are a measurement's, and would match patterns for long numbers
            // by chance.
            Value::Float(number) if number.fract() == 0.0 => self.check_number(&number.to_string()),
            _ => {}
        }
        Ok(None)
    }

    fn changes<'a>(&mut self, values: impl Iterator<Item = Option<&'a AnyValue>>) -> Ran<Changes> {
        let mut changes = Vec::new();
        for (at, value) in values.enumerate() {
            if let Some(new) = self.in_value(&Value::of(value))? {
                changes.push((at, new.into_any()?));
            }
        }
        Ok(changes)
    }

    /// Bytes that are text are edited as text. In other bytes, each stretch of text is searched by
    /// itself.
    fn in_bytes(&mut self, bytes: &[u8]) -> Ran<Option<Value<'static>>> {
        let mut new = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            let replaced = if chunk.valid().is_empty() {
                None
            } else {
                self.apply(chunk.valid())?
            };
            new.extend_from_slice(replaced.as_deref().unwrap_or(chunk.valid()).as_bytes());
            new.extend_from_slice(chunk.invalid());
        }
        Ok((new != bytes).then(|| Value::Bytes(new.into())))
    }

    fn check_number(&mut self, digits: &str) {
        let has_digit =
            |found: regex::Match<'_>| found.as_str().contains(|c: char| c.is_ascii_digit());
        self.matched_number |= self.pattern.find_iter(digits).any(has_digit);
    }

    /// The new text, if anything matches.
    fn apply(&mut self, text: &str) -> Ran<Option<String>> {
        if !self.pattern.is_match(text) {
            return Ok(None);
        }
        let Self {
            replacer,
            args,
            pattern,
            replacement,
            room,
            ..
        } = self;
        let mut new = String::with_capacity(text.len());
        let mut copied = 0;
        let mut splice = |matched: std::ops::Range<usize>, piece: &str| {
            new.push_str(&text[copied..matched.start]);
            copied = matched.end;
            let start = new.len();
            match &replacer.conversion {
                Some(conversion) => conversion.write(piece, *args, &mut new)?,
                None => new.push_str(piece),
            }
            room.take(new.len() - start)
        };
        match (replacer.syntax, replacement.matches('$').count()) {
            (Syntax::Glob, _) => splice(0..text.len(), replacement)?,
            // Finding groups costs several times as much as finding matches.
            (Syntax::Regex, 0) => pattern
                .find_iter(text)
                .try_for_each(|found| splice(found.range(), replacement))?,
            (Syntax::Regex, references) => {
                let mut piece = String::new();
                for groups in pattern.captures_iter(text) {
                    let matched = groups.get_match().range();
                    Room::new().take(references.saturating_mul(matched.len()))?;
                    piece.clear();
                    groups.expand(replacement, &mut piece);
                    splice(matched, &piece)?;
                }
            }
        }
        new.push_str(&text[copied..]);
        Ok(Some(new))
    }
}

impl Conversion {
    fn write(&self, piece: &str, args: Args<'_, '_>, out: &mut String) -> Ran {
        let input = Arguments(vec![(
            Some(Expression::Constant(piece.to_owned().into())),
            0..0,
        )]);
        let converted = Cow::<str>::from_value((self.function)(input.on(args.item))?)?;
        let (before, after) = &*self.format.get(args)?;
        out.extend([before, &*converted, after]);
        Ok(())
    }
}
