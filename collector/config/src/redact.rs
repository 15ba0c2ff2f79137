//! Showing a configuration without its secrets.
//!
//! Secrets are recognised by their key and their look, so this works for any component. In doubt it hides.

use serde_yaml::{Number, Value as Yaml};

use crate::error::{ConfigError, child_path};
use crate::node::{Node, Value};
use crate::secret::REDACTED;

/// Parts of a key's name, once lowercased and stripped of punctuation.
const SECRET_WORDS: [&str; 14] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "authorization",
    "signature",
    "apikey",
    "accesskey",
    "privatekey",
    "keypem",
    "sharedkey",
];
/// Keys above this depth are sections and ids, which name no secret.
const SETTINGS_DEPTH: usize = 2;

pub(crate) fn document(root: &Node) -> Yaml {
    show(root, 0, false)
}

/// Fails on a printed config whose secrets have not been put back.
pub(crate) fn refuse_hidden(node: &Node, path: &str) -> Result<(), ConfigError> {
    let Value::Map(entries) = &node.value else { return Ok(()) };
    entries.iter().try_for_each(|(key, child)| {
        let path = child_path(path, key);
        if child.text.as_deref() == Some(REDACTED) && names_secret(key) {
            let advice = "write the secret itself, or a reference such as ${env:PASSWORD}";
            return Err(ConfigError::new(
                path,
                format!("{REDACTED} is how a printed config hides it; {advice}"),
            ));
        }
        refuse_hidden(child, &path)
    })
}

fn show(node: &Node, depth: usize, in_headers: bool) -> Yaml {
    let text = node.text.as_deref().unwrap_or_default();
    // `1e5` may be a bucket's name, so a number that would print differently is shown as it was written.
    let number = |number: Number| if number.to_string() == text { Yaml::Number(number) } else { text.into() };
    match &node.value {
        Value::Null => Yaml::Null,
        _ if node.from_file => REDACTED.into(),
        Value::List(items) => items.iter().map(|item| show(item, depth + 1, in_headers)).collect(),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, child)| show_entry(key, child, depth, in_headers));
            Yaml::Mapping(entries.collect())
        }
        _ if in_headers => REDACTED.into(),
        Value::Bool(value) => Yaml::Bool(*value),
        Value::Integer(value) => {
            i64::try_from(*value).map_or_else(|_| text.into(), |value| number(value.into()))
        }
        Value::Float(value) => number((*value).into()),
        Value::Text => without_userinfo(&without_secret_parameters(text)).into(),
    }
}

fn show_entry(key: &str, node: &Node, depth: usize, in_headers: bool) -> (Yaml, Yaml) {
    let is_setting = depth >= SETTINGS_DEPTH;
    if is_setting && names_secret(key) {
        // `{password:abc}` is a key without a value.
        let name = key.split([':', '=']).next().unwrap_or(key);
        return (name.into(), if node.is_null() { Yaml::Null } else { REDACTED.into() });
    }
    let in_headers = in_headers || (is_setting && key.to_lowercase().ends_with("headers"));
    (key.into(), show(node, depth + 1, in_headers))
}

fn names_secret(key: &str) -> bool {
    let key = key.to_lowercase().replace(['_', '-', '.'], "");
    SECRET_WORDS.iter().any(|word| key.contains(word))
}

/// Hides `password=...` and the like in a query or a connection string.
fn without_secret_parameters(text: &str) -> String {
    let hide = |part: &str| {
        let secret = part.match_indices('=').map(|(at, _)| at).find(|at| {
            let name = part[..*at].rsplit(['?', '/', ';', ' ', '=']).next().unwrap_or_default();
            names_secret(name)
        });
        secret.map_or_else(|| part.to_owned(), |at| format!("{}={REDACTED}", &part[..at]))
    };
    text.split('&').map(hide).collect::<Vec<_>>().join("&")
}

/// Hides what comes before the host in `scheme://user:password@host` or `user:password@host`.
///
/// No URL parser is used, because a password that makes the URL invalid must be hidden too.
fn without_userinfo(text: &str) -> String {
    let Some((before, host)) = text.rsplit_once('@') else { return text.to_owned() };
    match before.split_once("://") {
        Some((scheme, _)) if !scheme.contains(':') => format!("{scheme}://{REDACTED}@{host}"),
        _ if before.contains(':') => format!("{REDACTED}@{host}"),
        _ => text.to_owned(),
    }
}
