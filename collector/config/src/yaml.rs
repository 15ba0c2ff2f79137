//! YAML text to a [`Node`], within limits of size and depth.
//!
//! `serde_yaml` gives a scalar's meaning or its spelling, whichever is asked for, and both are
//! needed: `1e5` is a number to one field and a bucket's name to another. So a document is read
//! twice, first for its shape and meanings and then, guided by that shape, for the spellings.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::InvalidValue;
use crate::node::{Node, Value};

pub(crate) const MAX_DEPTH: usize = 64;
const MAX_EXPANDED_MIB: usize = 32;
/// Roughly the memory that a node takes beside its text.
const NODE_BYTES: usize = 128;
const MERGE_KEY: &str = "<<";

/// The bytes that one configuration has grown to, aliases and substitutions included.
#[derive(Default)]
pub(crate) struct Growth(usize);

impl Growth {
    pub fn add(&mut self, bytes: usize) -> Result<(), InvalidValue> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MAX_EXPANDED_MIB << 20 {
            return Err(
                format!("the configuration expands to more than {MAX_EXPANDED_MIB} MiB").into(),
            );
        }
        Ok(())
    }
}

/// Parses one document. The error gives the cause, line and column.
pub(crate) fn parse(text: &str, growth: &mut Growth) -> Result<Node, InvalidValue> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    check_brackets(text)?;
    let document = || serde_yaml::Deserializer::from_str(text);
    let mut node = Shape { growth, depth: 0 }
        .deserialize(document())
        .map_err(|error| explain(&error, text))?;
    if !node.is_null() {
        Spelling {
            node: &mut node,
            growth,
        }
        .deserialize(document())
        .map_err(|error| explain(&error, text))?;
    }
    Ok(node)
}

/// The scanner takes time quadratic in the depth of brackets, and runs to the end before depth can
/// be checked.
fn check_brackets(text: &str) -> Result<(), InvalidValue> {
    // Far above MAX_DEPTH, because this count includes brackets in comments and strings.
    const MAX_OPEN: usize = 1000;
    let mut open = 0_usize;
    for (index, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            match byte {
                b'[' | b'{' if open == MAX_OPEN => {
                    return Err(format!(
                        "more than {MAX_OPEN} brackets are open at line {}",
                        index + 1
                    )
                    .into());
                }
                b'[' | b'{' => open += 1,
                b']' | b'}' => open = open.saturating_sub(1),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Adds the likely cause, for the slips that an editor does not show or that pasting leaves behind.
fn explain(error: &serde_yaml::Error, text: &str) -> String {
    let slip = |line: &str| {
        let indent = &line[..line.len() - line.trim_start().len()];
        if indent.contains('\t') {
            Some("is indented with a tab, and YAML allows only spaces")
        } else if indent.contains('\u{a0}') || line.contains(":\u{a0}") {
            Some("has a no-break space where YAML needs a plain one")
        } else {
            line.starts_with("```")
                .then_some("is a Markdown fence, not YAML")
        }
    };
    // The scanner may notice only on the line after the slip.
    let at = error.location().map_or(0, |at| at.line());
    let mut suspects = (1..=at).zip(text.lines()).skip(at.saturating_sub(2));
    match suspects.find_map(|(number, line)| Some((number, slip(line)?))) {
        Some((number, slip)) => format!("{error}: line {number} {slip}"),
        None => error.to_string(),
    }
}

/// The first reading.
struct Shape<'a> {
    growth: &'a mut Growth,
    depth: usize,
}

impl Shape<'_> {
    fn child(&mut self) -> Shape<'_> {
        Shape {
            growth: self.growth,
            depth: self.depth + 1,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Shape<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format!(
                "nested more than {MAX_DEPTH} levels deep"
            )));
        }
        self.growth.add(NODE_BYTES).map_err(de::Error::custom)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Shape<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a tag (quote text that starts with `!`)")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Value::Bool(value).into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Value::Integer(value.into()).into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Value::Integer(value.into()).into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Value::Integer(value).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(i128::try_from(value)
            .map_or(Value::Float(value as f64), Value::Integer)
            .into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Value::Float(value).into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.growth.add(text.len()).map_err(E::custom)?;
        Ok(Node::from_text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.child())? {
            items.push(item);
        }
        Ok(Value::List(items).into())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(key) = map.next_key_seed(NewKey(&entries))? {
            self.growth.add(key.len()).map_err(de::Error::custom)?;
            entries.insert(key, map.next_value_seed(self.child())?);
        }
        Ok(Value::Map(entries).into())
    }
}

/// Reads a key that a map does not have yet. Failing here puts the key's own line in the error.
struct NewKey<'a>(&'a BTreeMap<String, Node>);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for NewKey<'_> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0.contains_key(key) {
            return Err(E::custom(format!("duplicate key `{key}`")));
        }
        Ok(key.to_owned())
    }
}

/// The second reading, which also applies merge keys.
struct Spelling<'a> {
    node: &'a mut Node,
    growth: &'a mut Growth,
}

impl<'de> DeserializeSeed<'de> for Spelling<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.node.value {
            Value::Null | Value::Text => deserializer.deserialize_ignored_any(IgnoredAny).map(drop),
            Value::Bool(_) | Value::Integer(_) | Value::Float(_) => {
                deserializer.deserialize_str(self)
            }
            Value::List(_) | Value::Map(_) => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Spelling<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.node.kind())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.node.text = Some(text.to_owned());
        self.growth.add(text.len()).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let Value::List(items) = &mut self.node.value {
            for node in items {
                list.next_element_seed(Spelling {
                    node,
                    growth: self.growth,
                })?;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Value::Map(entries) = &mut self.node.value else {
            return Ok(());
        };
        while let Some(key) = map.next_key::<String>()? {
            map.next_value_seed(Spelling {
                node: entries.entry(key).or_default(),
                growth: self.growth,
            })?;
        }
        apply_merge_key(entries).map_err(de::Error::custom)
    }
}

/// A map's own keys win over merged ones, and an earlier merged map wins over a later.
fn apply_merge_key(entries: &mut BTreeMap<String, Node>) -> Result<(), &'static str> {
    let bases = match entries.remove(MERGE_KEY) {
        None => return Ok(()),
        Some(Node {
            value: Value::List(bases),
            ..
        }) => bases,
        Some(base) => vec![base],
    };
    for base in bases {
        let Value::Map(inherited) = base.value else {
            return Err("`<<` takes a map or a list of maps");
        };
        for (key, node) in inherited {
            entries.entry(key).or_insert(node);
        }
    }
    Ok(())
}
