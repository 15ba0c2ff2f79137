//! Keeping what references stood for out of a component's error messages.

use crate::node::{Node, Value};

/// A shorter value would be found in the message's own words.
const SHORTEST_HIDDEN: usize = 4;

/// One reference, and the text that took its place.
#[derive(Clone)]
pub(crate) struct Substitution {
    pub reference: String,
    pub value: String,
}

/// The substitutions in one component's settings, each with the dotted key of its value.
#[derive(Default)]
pub(crate) struct Substituted(Vec<(String, Substitution)>);

impl Substituted {
    pub fn below(node: &Node) -> Self {
        let mut substituted = Self::default();
        substituted.collect(node, "");
        substituted
    }

    fn collect(&mut self, node: &Node, key: &str) {
        if let Some(expansion) = &node.expansion {
            self.0.extend(
                expansion
                    .substitutions
                    .iter()
                    .map(|made| (key.to_owned(), made.clone())),
            );
            return;
        }
        match &node.value {
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.collect(item, &format!("{key}{index}."));
                }
            }
            Value::Map(entries) => {
                for (name, child) in entries {
                    self.collect(child, &format!("{key}{name}."));
                }
            }
            _ => {}
        }
    }

    /// `message`, which is about `key`, with references in place of their values.
    pub fn hide(&self, key: &str, mut message: String) -> String {
        let key = if key.is_empty() {
            String::new()
        } else {
            format!("{key}.")
        };
        for (place, substitution) in &self.0 {
            if !place.starts_with(&key) && !key.starts_with(place) {
                continue;
            }
            // Further lines are an excerpt of the value, which may hold only a part of what was
            // substituted.
            message.truncate(message.find('\n').unwrap_or(message.len()));
            let value = substitution.value.trim();
            if value.len() >= SHORTEST_HIDDEN {
                message = message.replace(value, &substitution.reference);
            }
        }
        message
    }
}
