//! Telling which statements hide a value, and whether an item holds a value for them to hide.

use crate::Item;
use crate::compiler::Compiler;
use crate::error::{Compiled, Ran};
use crate::expression::Expression;
use crate::operators::equal;
use crate::path::Path;
use crate::syntax::{Call, Kind, Node};
use crate::value::Value;

const HASHES: [&str; 9] = [
    "FNV",
    "MD5",
    "Murmur3Hash",
    "Murmur3Hash128",
    "SHA1",
    "SHA256",
    "SHA512",
    "XXH128",
    "XXH3",
];
const REPLACERS: [&str; 4] = [
    "replace_all_matches",
    "replace_all_patterns",
    "replace_match",
    "replace_pattern",
];
const REMOVERS: [&str; 7] = [
    "clear",
    "delete_index",
    "delete_key",
    "delete_matching_keys",
    "delete_nested_keys",
    "keep_keys",
    "keep_matching_keys",
];
/// A literal that holds one of these, in any case, is written to stand for a hidden value.
const MASK_WORDS: [&str; 5] = ["***", "xxx", "redact", "masked", "hidden"];

/// How a statement hides a value.
pub(crate) enum Redaction {
    /// It hashes or masks what is at these paths.
    Conceals(Vec<Path>),
    /// It removes some of what is at this path.
    Removes(Path),
    /// It keeps only the start of what is at this path.
    Shortens(Path),
}

impl Redaction {
    /// What the editor `call` hides, if anything.
    pub fn of(call: &Call<'_>, text: &str, compiler: Compiler) -> Compiled<Option<Self>> {
        let Some(target_node) = argument(call, 0, "target") else {
            return Ok(None);
        };
        if !matches!(target_node.kind, Kind::Path { .. }) {
            return Ok(None);
        }
        let Expression::Path(target) = compiler.value(target_node)? else {
            return Ok(None);
        };

        let mut hashed = Vec::new();
        let mut hashes = false;
        for (_, node) in &call.arguments {
            node.visit(&mut |node| {
                hashes |= matches!(node.kind, Kind::Name(name) if HASHES.contains(&name));
                if matches!(&node.kind, Kind::Call(call) if HASHES.contains(&call.name)) {
                    hashes = true;
                    hashed.extend(paths_in(node, compiler));
                }
            });
        }
        if hashes || (REPLACERS.contains(&call.name) && !renames_keys(call)) {
            hashed.push(target);
            return Ok(Some(Self::Conceals(hashed)));
        }
        if REMOVERS.contains(&call.name) {
            return Ok(Some(Self::Removes(target)));
        }
        match argument(call, 1, "value") {
            Some(value) if call.name == "set" => Ok(Self::of_set(target, target_node, value, text)),
            _ => Ok(None),
        }
    }

    fn of_set(target: Path, target_node: &Node<'_>, value: &Node<'_>, text: &str) -> Option<Self> {
        let is_target = |node: &Node<'_>| text[node.span.clone()] == text[target_node.span.clone()];
        let cuts_target =
            |node: &Node<'_>| is_call(node, "Substring") && contains(node, &is_target);
        match &value.kind {
            Kind::Literal(Value::Nil) => Some(Self::Removes(target)),
            Kind::Literal(Value::Str(literal)) if literal.is_empty() => Some(Self::Removes(target)),
            Kind::Call(call) if cuts_target(value) && starts_at_zero(call) => {
                Some(Self::Shortens(target))
            }
            _ if contains(value, &cuts_target) || holds_mask(value) => {
                Some(Self::Conceals(vec![target]))
            }
            _ => None,
        }
    }

    /// Whether `item` holds something that the editor, which `edit` runs, is meant to hide.
    pub fn applies_to(&self, item: &mut Item<'_>, edit: impl FnOnce(&mut Item<'_>) -> Ran) -> bool {
        match self {
            Self::Conceals(paths) => paths.iter().any(|path| may_hold_value(path, item)),
            // Text that is too short has nothing to cut, but a number cannot be cut at all.
            Self::Shortens(path)
                if matches!(path.get(item), Ok(Value::Int(_) | Value::Float(_))) =>
            {
                true
            }
            Self::Shortens(path) | Self::Removes(path) => would_change(path, item, edit),
        }
    }
}

fn argument<'c, 'a>(call: &'c Call<'a>, position: usize, name: &str) -> Option<&'c Node<'a>> {
    let named = call
        .arguments
        .iter()
        .find(|(given, _)| given.as_ref().is_some_and(|(given, _)| *given == name));
    named.or(call.arguments.get(position)).map(|(_, node)| node)
}

fn renames_keys(call: &Call<'_>) -> bool {
    let mode = argument(call, 1, "mode").map(|node| &node.kind);
    call.name == "replace_all_patterns"
        && matches!(mode, Some(Kind::Literal(Value::Str(mode))) if mode == "key")
}

fn starts_at_zero(substring: &Call<'_>) -> bool {
    matches!(
        argument(substring, 1, "start").map(|node| &node.kind),
        Some(Kind::Literal(Value::Int(0)))
    )
}

fn is_call(node: &Node<'_>, name: &str) -> bool {
    matches!(&node.kind, Kind::Call(call) if call.name == name)
}

/// The keys of paths are not looked at: they name a value, and are no part of it.
fn holds_mask(node: &Node<'_>) -> bool {
    match &node.kind {
        Kind::Literal(Value::Str(literal)) => MASK_WORDS
            .iter()
            .any(|word| literal.to_lowercase().contains(word)),
        Kind::Call(call) => call
            .arguments
            .iter()
            .any(|(_, argument)| holds_mask(argument)),
        Kind::List(items) => items.iter().any(holds_mask),
        _ => false,
    }
}

fn contains(tree: &Node<'_>, is_wanted: &dyn Fn(&Node<'_>) -> bool) -> bool {
    let mut found = false;
    tree.visit(&mut |node| found |= is_wanted(node));
    found
}

/// The statement has been compiled already, so each of its paths compiles.
fn paths_in(tree: &Node<'_>, compiler: Compiler) -> Vec<Path> {
    let mut paths = Vec::new();
    tree.visit(&mut |node| {
        if matches!(node.kind, Kind::Path { .. })
            && let Ok(Expression::Path(path)) = compiler.value(node)
        {
            paths.push(path);
        }
    });
    paths
}

fn may_hold_value(path: &Path, item: &Item<'_>) -> bool {
    // A key into text cannot be followed, but the text may be JSON that holds the value.
    let value = path.get(item).unwrap_or_else(|_| (path.field.get)(item));
    match value {
        Value::Nil => false,
        Value::Str(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
        _ => true,
    }
}

/// Tries the edit, and undoes it: the path may lead into a resource that other records share.
fn would_change(path: &Path, item: &mut Item<'_>, edit: impl FnOnce(&mut Item<'_>) -> Ran) -> bool {
    let before = match path.get(item) {
        Ok(Value::Nil) | Err(_) => return false,
        Ok(value) => value.into_owned(),
    };
    if edit(item).is_err() || path.get(item).is_ok_and(|after| equal(&before, &after)) {
        return false;
    }
    // What was read from a path fits there.
    let _ = path.set(item, before);
    true
}
