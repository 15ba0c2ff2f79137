//! Showing a configuration as it was written, without its secrets.
//!
//! A reference such as `${env:NAME}` is shown in place of its value. Secrets that are written out
//! are recognised by their key and their look, so this works for any component. In doubt it hides.

use serde_yaml::{Number, Value as Yaml};

use crate::error::{ConfigError, child_path};
use crate::hide::{Sensitivity, hide, is_address, names_secret};
use crate::import::literal;
use crate::node::{Node, Value};
use crate::secret::REDACTED;

/// Keys above this depth are sections and ids, which name no secret.
const SETTINGS_DEPTH: usize = 2;
/// The endings of keys whose values are addresses, with or without a scheme.
const ADDRESS_KEYS: [&str; 6] = ["endpoint", "endpoints", "url", "urls", "uri", "dsn"];

/// Where a value stands, as far as that says what it holds.
#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    sensitivity: Sensitivity,
}

impl Place {
    const ROOT: Self = Self {
        depth: 0,
        sensitivity: Sensitivity::Plain,
    };

    fn below(self, key: &str) -> Self {
        let lowercase = key.to_lowercase();
        let sensitivity = if self.depth < SETTINGS_DEPTH || self.sensitivity == Sensitivity::Secret
        {
            self.sensitivity
        } else if names_secret(key) || lowercase.ends_with("headers") {
            Sensitivity::Secret
        } else if ADDRESS_KEYS
            .iter()
            .any(|ending| lowercase.ends_with(ending))
        {
            Sensitivity::Address
        } else {
            Sensitivity::Plain
        };
        Self {
            depth: self.depth + 1,
            sensitivity,
        }
    }
}

pub(crate) fn document(root: &Node) -> Yaml {
    show(root, Place::ROOT)
}

/// Fails on a printed config whose secrets have not been put back.
pub(crate) fn refuse_hidden(root: &Node) -> Result<(), ConfigError> {
    refuse_hidden_below(root, Place::ROOT, "")
}

fn refuse_hidden_below(node: &Node, place: Place, path: &str) -> Result<(), ConfigError> {
    let text = node.text.as_deref().unwrap_or_default();
    // Anywhere else it may be the user's own word, as in a statement that masks a value.
    let may_be_hidden = place.sensitivity != Sensitivity::Plain || is_address(text);
    if may_be_hidden && text.contains(REDACTED) {
        let advice = "write the value itself, or a reference such as ${env:PASSWORD}";
        return Err(ConfigError::new(
            path,
            format!("{REDACTED} is how a printed config hides it; {advice}"),
        ));
    }
    match &node.value {
        Value::List(items) => items
            .iter()
            .try_for_each(|item| refuse_hidden_below(item, place, path)),
        Value::Map(entries) => entries.iter().try_for_each(|(key, child)| {
            refuse_hidden_below(child, place.below(key), &child_path(path, key))
        }),
        _ => Ok(()),
    }
}

fn show(node: &Node, place: Place) -> Yaml {
    if let Some(expansion) = &node.expansion {
        return hide(&expansion.written, place.sensitivity).into();
    }
    let text = node.text.as_deref().unwrap_or_default();
    // `1e5` may be a bucket's name, so a number that would print differently is shown as it was
    // written.
    let number = |number: Number| {
        if number.to_string() == text {
            Yaml::Number(number)
        } else {
            text.into()
        }
    };
    match &node.value {
        Value::Null => Yaml::Null,
        Value::List(items) => items.iter().map(|item| show(item, place)).collect(),
        Value::Map(entries) => Yaml::Mapping(
            entries
                .iter()
                .map(|(key, child)| show_entry(key, child, place))
                .collect(),
        ),
        _ if place.sensitivity == Sensitivity::Secret => REDACTED.into(),
        Value::Bool(value) => Yaml::Bool(*value),
        Value::Integer(value) => {
            i64::try_from(*value).map_or_else(|_| text.into(), |value| number(value.into()))
        }
        Value::Float(value) => number((*value).into()),
        Value::Text => hide(&literal::<String>(text), place.sensitivity).into(),
    }
}

fn show_entry(key: &str, node: &Node, parent: Place) -> (Yaml, Yaml) {
    let place = parent.below(key);
    if place.sensitivity != Sensitivity::Secret {
        return (key.into(), show(node, place));
    }
    // `{password:abc}` is a key without a value.
    let name = key.split([':', '=']).next().unwrap_or(key);
    // So is `password: {abc}`, to YAML.
    let is_structure =
        matches!(node.value, Value::Map(_) | Value::List(_)) && node.expansion.is_none();
    if is_structure && names_secret(key) {
        return (name.into(), REDACTED.into());
    }
    (name.into(), show(node, place))
}
