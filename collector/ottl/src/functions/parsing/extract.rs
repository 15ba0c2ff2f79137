//! Maps from the named groups of a regex or a grok pattern.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;

use freshet_model::otlp::AnyValue;
use freshet_model::otlp::any_value::Value as Otlp;
use regex::Regex;

use super::grok_patterns;
use crate::arguments::Arguments;
use crate::error::{Compiled, Ran, RunError};
use crate::expression::Expression;
use crate::functions::types::{parse_bool, parse_float};
use crate::functions::{Converter, patterns};
use crate::maps::IndexedMap;
use crate::room::Room;
use crate::value::{Exact, Value};

const MAX_NESTING: usize = 32;
const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// An escape to pass over, the opening of a named group, or a grok reference with its name, key and
/// type.
static TOKEN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r"(?-u)\\[\\(]|\(\?P?<(\w+)>|%\{(\w+)(?::([\w+.]+)(?::(\w+))?)?\}")
});

pub(super) fn with_regex(arguments: &Arguments) -> Compiled<Converter> {
    let extractor = arguments.prepared(1, |pattern| {
        Extractor::new(&Cow::<str>::from_value(pattern)?, None)
    })?;
    Ok(Box::new(move |args| {
        let mut map = IndexedMap::default();
        for group in extractor.get(args)?.groups(&args.text(0)?) {
            let (key, text) = group?;
            map.put_text(key, text);
        }
        Ok(map.into_value())
    }))
}

pub(super) fn with_grok(arguments: &Arguments) -> Compiled<Converter> {
    let mut grok = Grok {
        named_only: arguments.literal(2)?.unwrap_or(false),
        definitions: HashMap::new(),
    };
    for item in arguments
        .literal::<Cow<'_, [AnyValue]>>(3)?
        .unwrap_or_default()
        .iter()
    {
        let text = Cow::<str>::from_value(Value::of(Some(item)))
            .map_err(|error| arguments.mistake(3, error))?;
        let Some((name, definition)) = text.split_once('=').filter(|(name, _)| !name.contains(':'))
        else {
            return Err(arguments.mistake(3, "expected NAME=regex, with no colon in the name"));
        };
        grok.definitions
            .insert(name.to_owned(), definition.to_owned());
    }
    if !matches!(arguments.expression(1), Some(Expression::Constant(_))) {
        return Ok(Box::new(move |args| {
            Extractor::new(&args.text(1)?, Some(&grok))?.typed(&args.text(0)?)
        }));
    }
    let pattern = arguments.literal_text(1, "")?;
    let extractor =
        Extractor::new(&pattern, Some(&grok)).map_err(|error| arguments.mistake(1, error))?;
    Ok(Box::new(move |args| extractor.typed(&args.text(0)?)))
}

struct Grok {
    named_only: bool,
    definitions: HashMap<String, String>,
}

#[derive(Clone)]
struct Extractor {
    regex: Regex,
    /// The key of each named group, with the group's index.
    keys: Vec<(String, usize)>,
    types: HashMap<String, Conversion>,
}

impl Extractor {
    fn new(pattern: &str, grok: Option<&Grok>) -> Ran<Self> {
        let mut expansion = Expansion {
            grok,
            ..Expansion::default()
        };
        expansion.append(pattern, 0)?;
        let Expansion {
            source,
            keys,
            types,
            ..
        } = expansion;
        let regex = patterns::go_regex(&source)?;
        let key = |(index, name): (usize, Option<&str>)| {
            Some((
                keys.get(name?.strip_prefix('g')?.parse::<usize>().ok()?)?
                    .clone(),
                index,
            ))
        };
        let keys: Vec<_> = regex.capture_names().enumerate().filter_map(key).collect();
        if keys.is_empty() && grok.is_none_or(|grok| grok.named_only) {
            return Err(RunError::new(
                "the pattern needs a named group, such as (?P<key>...)",
            ));
        }
        Ok(Self { regex, keys, types })
    }

    /// Nothing if the text does not match. A group that took no part in the match is empty.
    fn groups<'t>(&self, text: &'t str) -> impl Iterator<Item = Ran<(&str, &'t str)>> {
        // Groups inside one another each copy the same text.
        let found = self.regex.captures(text);
        let mut room = Room::new();
        self.keys.iter().map_while(move |(key, index)| {
            let text = found
                .as_ref()?
                .get(*index)
                .map_or("", |group| group.as_str());
            Some(room.take(text.len()).map(|()| (key.as_str(), text)))
        })
    }

    fn typed(&self, text: &str) -> Ran<Value<'static>> {
        let mut map = IndexedMap::default();
        for group in self
            .groups(text)
            .filter(|group| !matches!(group, Ok((_, ""))))
        {
            let (key, text) = group?;
            let Some(convert) = self.types.get(key) else {
                map.put_text(key, text);
                continue;
            };
            let unfit = || {
                RunError::new(format_args!(
                    "the text matched for {key} is not of its type"
                ))
            };
            map.put_value(key, Some(convert(text).ok_or_else(unfit)?));
        }
        Ok(map.into_value())
    }
}

type Conversion = fn(&str) -> Option<Otlp>;

fn conversion(name: &str) -> Ran<Conversion> {
    Ok(match name {
        "string" => |text| Some(Otlp::StringValue(text.to_owned())),
        "int" | "long" => |text| text.parse().ok().map(Otlp::IntValue),
        "float" | "double" => |text| parse_float(text).map(Otlp::DoubleValue),
        "bool" | "boolean" => |text| parse_bool(text).map(Otlp::BoolValue),
        _ => {
            return Err(RunError::new(
                "a grok type is string, int, long, float, double, bool or boolean",
            ));
        }
    })
}

/// A pattern rewritten as a plain regex. Groups are renamed `g0`, `g1` and so on, because keys may
/// repeat and the names of groups may not.
#[derive(Default)]
struct Expansion<'g> {
    grok: Option<&'g Grok>,
    source: String,
    keys: Vec<String>,
    types: HashMap<String, Conversion>,
}

impl Expansion<'_> {
    fn append(&mut self, pattern: &str, depth: usize) -> Ran {
        if depth > MAX_NESTING {
            return Err(RunError::new(format_args!(
                "grok patterns refer to themselves, or nest over {MAX_NESTING} deep"
            )));
        }
        if self.source.len() + pattern.len() > MAX_EXPANDED_BYTES {
            return Err(RunError::new("the pattern expands to more than 1 MiB"));
        }
        let mut copied = 0;
        for token in TOKEN
            .as_ref()
            .map_err(RunError::new)?
            .captures_iter(pattern)
        {
            let part = |index| token.get(index).map(|part| part.as_str());
            let whole = token.get_match();
            self.source.push_str(&pattern[copied..whole.start()]);
            copied = whole.end();
            match (part(1), part(2).zip(self.grok)) {
                (Some(key), _) => self.open(Some(key)),
                (None, Some((name, grok))) => {
                    let definition = grok.definitions.get(name).map(String::as_str);
                    let definition = definition
                        .or_else(|| grok_patterns::built_in(name))
                        .ok_or_else(|| {
                            RunError::new(format_args!(
                                "the grok pattern {name} is not built in; add it to \
                                 pattern_definitions"
                            ))
                        })?;
                    if let Some((key, kind)) = part(3).zip(part(4)) {
                        self.types.insert(key.to_owned(), conversion(kind)?);
                    }
                    self.open(part(3).or((!grok.named_only).then_some(name)));
                    self.append(definition, depth + 1)?;
                    self.source.push(')');
                }
                (None, None) => self.source.push_str(whole.as_str()),
            }
        }
        self.source.push_str(&pattern[copied..]);
        Ok(())
    }

    fn open(&mut self, key: Option<&str>) {
        let Some(key) = key else {
            return self.source.push_str("(?:");
        };
        self.source.push_str(&format!("(?P<g{}>", self.keys.len()));
        // A group's name cannot hold a dot, so Go's grok reads three underscores as one.
        self.keys.push(if self.grok.is_some() {
            key.replace("___", ".")
        } else {
            key.to_owned()
        });
    }
}
