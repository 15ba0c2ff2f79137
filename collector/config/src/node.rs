//! A YAML tree that remembers how each scalar was written.

use std::collections::BTreeMap;

use crate::substituted::Substitution;

/// What a node means as YAML.
#[derive(Clone, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text,
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

/// One value of a configuration. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Default)]
pub(crate) struct Node {
    pub value: Value,
    /// What a string field receives. Every scalar but null has it, and so has anything substituted
    /// whole.
    pub text: Option<String>,
    /// How it was written, if it had a `$`.
    pub expansion: Option<Box<Expanded>>,
}

/// What a value was before its references were expanded.
#[derive(Clone)]
pub(crate) struct Expanded {
    pub written: String,
    pub substitutions: Vec<Substitution>,
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

impl Node {
    pub fn from_text(text: impl Into<String>) -> Self {
        Self {
            value: Value::Text,
            text: Some(text.into()),
            expansion: None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Whether it is null, false or empty.
    pub fn is_off(&self) -> bool {
        match &self.value {
            Value::Null | Value::Bool(false) => true,
            Value::Bool(true) | Value::Integer(_) | Value::Float(_) => false,
            Value::Text => self.text.as_deref() == Some(""),
            Value::List(items) => items.is_empty(),
            Value::Map(entries) => entries.values().all(Self::is_null),
        }
    }

    /// Names the kind of value, for a message that must not repeat the value.
    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "nothing",
            Value::Bool(_) => "true or false",
            Value::Integer(_) => "a whole number",
            Value::Float(_) => "a decimal number",
            Value::Text if self.is_off() => "empty text",
            Value::Text => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }

    pub fn entries(&self) -> Option<&BTreeMap<String, Self>> {
        if let Value::Map(entries) = &self.value {
            Some(entries)
        } else {
            None
        }
    }

    /// The node that a dotted key leads to.
    pub fn get(&self, key: &str) -> Option<&Self> {
        key.split('.')
            .try_fold(self, |node, step| node.entries()?.get(step))
    }

    /// Removes the node that a dotted key leads to, and the maps on the way that are then empty.
    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let Value::Map(entries) = &mut self.value else {
            return None;
        };
        self.text = None;
        let Some((first, rest)) = key.split_once('.') else {
            return entries.remove(key);
        };
        let parent = entries.get_mut(first)?;
        let removed = parent.remove(rest);
        if parent.is_null() || parent.entries().is_some_and(BTreeMap::is_empty) {
            entries.remove(first);
        }
        removed
    }

    /// This node inside one map for each of `keys`, outermost first.
    pub fn nested_in(self, keys: &[&str]) -> Self {
        keys.iter().rfold(self, |inner, key| {
            Value::Map([((*key).to_owned(), inner)].into()).into()
        })
    }

    /// Lays `later` over this node: maps merge, and anything else replaces what was there.
    pub fn merge(&mut self, later: Self) {
        match (&mut self.value, later) {
            (
                Value::Map(ours),
                Self {
                    value: Value::Map(theirs),
                    ..
                },
            ) => {
                for (key, node) in theirs {
                    ours.entry(key).or_default().merge(node);
                }
            }
            (_, later) => *self = later,
        }
    }

    /// Appends a spelling that different settings never share. Tokens hash it, so it must never
    /// change.
    pub fn write_canonical(&self, out: &mut String) {
        match (&self.value, &self.text) {
            (Value::Text, Some(text)) => write_quoted(text, out),
            (_, Some(text)) => {
                out.push('=');
                write_quoted(text, out);
            }
            (Value::List(items), None) => {
                out.push('[');
                for item in items {
                    item.write_canonical(out);
                    out.push(',');
                }
                out.push(']');
            }
            (value, None) => {
                out.push('{');
                if let Value::Map(entries) = value {
                    for (key, node) in entries.iter().filter(|(_, node)| !node.is_null()) {
                        write_quoted(key, out);
                        out.push(':');
                        node.write_canonical(out);
                        out.push(',');
                    }
                }
                out.push('}');
            }
        }
    }
}

fn write_quoted(text: &str, out: &mut String) {
    out.push('"');
    out.push_str(&text.replace('\\', "\\\\").replace('"', "\\\""));
    out.push('"');
}
