//! Editors that replace what a regex or a glob matches.

use std::borrow::Cow;

use freshet_model::otlp::KeyValue;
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
        "Replaces every match in a string, and leaves other types alone. `$1` and `${name}` stand for groups. \
         A `function`, such as `SHA256`, converts each replacement, which then takes the place of `%s` in the format.",
        Body::Editor(|arguments| in_string(arguments, Syntax::Regex)),
    ),
    Function::new(
        "replace_all_patterns(target, mode, regex_pattern, replacement, function?, replacement_format?)",
        "The same for each `\"key\"` or each string `\"value\"` of a map.",
        Body::Editor(|arguments| {
            let part = arguments.one_of(1, &[("key", Part::Key), ("value", Part::Value)])?;
            let replacer = Replacer::new(arguments, Syntax::Regex, 2)?;
            in_map(arguments, replacer, part)
        }),
    ),
    Function::new(
        "replace_match(target, pattern, replacement, function?, replacement_format?)",
        "Replaces a string if the glob matches all of it.",
        Body::Editor(|arguments| in_string(arguments, Syntax::Glob)),
    ),
    Function::new(
        "replace_all_matches(target, pattern, replacement, function?, replacement_format?)",
        "The same for each string value of a map.",
        Body::Editor(|arguments| {
            let replacer = Replacer::new(arguments, Syntax::Glob, 1)?;
            in_map(arguments, replacer, Part::Value)
        }),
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

fn in_string(arguments: &mut Arguments, syntax: Syntax) -> Compiled<Editor> {
    let (target, replacer) = (arguments.take_path(0)?, Replacer::new(arguments, syntax, 1)?);
    Ok(Box::new(move |arguments, item| {
        let Value::Str(text) = target.get(item)? else { return Ok(()) };
        match replacer.on(arguments.on(item))?.apply(&text)? {
            Some(new) => target.set(item, new.into()),
            None => Ok(()),
        }
    }))
}

/// Every change is worked out before any is made, so an error leaves the map as it was.
fn in_map(arguments: &mut Arguments, replacer: Replacer, part: Part) -> Compiled<Editor> {
    let target = arguments.take_path(0)?;
    Ok(Box::new(move |arguments, item| {
        let (mut replacing, mut changes) = (replacer.on(arguments.on(item))?, Vec::new());
        for (at, entry) in Cow::<[KeyValue]>::from_value(target.get(item)?)?.iter().enumerate() {
            let new = match (part, Value::of(entry.value.as_ref())) {
                (Part::Key, _) => replacing.apply(&entry.key)?,
                (Part::Value, Value::Str(text)) => replacing.apply(&text)?,
                (Part::Value, _) => None,
            };
            changes.extend(new.map(|new| (at, new)));
        }
        if changes.is_empty() {
            return Ok(());
        }
        target.edit_map(item, |map| {
            for (at, new) in changes {
                match (part, map.get_mut(at)) {
                    (Part::Key, Some(entry)) => entry.key = new,
                    (Part::Value, Some(entry)) => entry.value = Some(Value::from(new).into_any()?),
                    (_, None) => {}
                }
            }
            if let Part::Key = part {
                // Two keys may now be the same, and the later value wins.
                let mut renamed = IndexedMap::new(Vec::with_capacity(map.len()));
                map.drain(..).for_each(|entry| renamed.put(entry.key, entry.value));
                *map = renamed.into_entries();
            }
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
    let sides = format.split_once("%s").filter(|_| format.matches('%').count() == 1);
    let (before, after) = sides.ok_or_else(|| RunError::new("the format needs one %s, and no other %"))?;
    Ok((before.to_owned(), after.to_owned()))
}

impl Replacer {
    fn new(arguments: &Arguments, syntax: Syntax, first: usize) -> Compiled<Self> {
        let pattern =
            arguments.prepared(first, if syntax == Syntax::Glob { glob } else { patterns::regex })?;
        let conversion = match (arguments.expression(first + 2), arguments.expression(first + 3)) {
            (Some(&Expression::Function(function)), None) => {
                Some(Conversion { function, format: Prepared::Ready(Default::default()) })
            }
            (Some(&Expression::Function(function)), Some(_)) => {
                Some(Conversion { function, format: arguments.prepared(first + 3, split_format)? })
            }
            _ => None,
        };
        Ok(Self { syntax, pattern, replacement_index: first + 1, conversion })
    }

    fn on<'v, 'i>(&'v self, args: Args<'v, 'i>) -> Ran<Replacing<'v, 'i>> {
        let (pattern, replacement) = (self.pattern.get(args)?, args.text(self.replacement_index)?);
        Ok(Replacing { replacer: self, args, pattern, replacement, room: Room::new() })
    }
}

/// A [`Replacer`] at work on one item.
struct Replacing<'v, 'i> {
    replacer: &'v Replacer,
    args: Args<'v, 'i>,
    pattern: Cow<'v, Regex>,
    replacement: Cow<'v, str>,
    room: Room,
}

impl Replacing<'_, '_> {
    /// The new text, if anything matches.
    fn apply(&mut self, text: &str) -> Ran<Option<String>> {
        if !self.pattern.is_match(text) {
            return Ok(None);
        }
        let Self { replacer, args, pattern, replacement, room } = self;
        let (mut new, mut copied) = (String::with_capacity(text.len()), 0);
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
            (Syntax::Regex, 0) => {
                pattern.find_iter(text).try_for_each(|found| splice(found.range(), replacement))?
            }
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
        let input = Arguments(vec![(Some(Expression::Constant(piece.to_owned().into())), 0..0)]);
        let converted = Cow::<str>::from_value((self.function)(input.on(args.item))?)?;
        let (before, after) = &*self.format.get(args)?;
        out.extend([before, &*converted, after]);
        Ok(())
    }
}
