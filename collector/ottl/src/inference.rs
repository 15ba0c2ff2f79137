//! What can be told from a text before it has a context to be compiled in.

use std::collections::BTreeSet;

use crate::error::{CompileError, Mistake};
use crate::fields::enums;
use crate::syntax::{Kind, Node, parse};
use crate::{Context, Value, functions};

/// The outermost context that has every prefixed path, function and enum of a statement or
/// condition, if any says.
///
/// For several texts, take the greatest.
pub fn infer_context(text: &str) -> Result<Option<Context>, CompileError> {
    let enums = enums();
    let mut deepest = None;
    visit(text, |node| {
        deepest = deepest.max(match &node.kind {
            Kind::Path { fields, .. } => Context::prefix_of(fields),
            Kind::Call(call) => {
                functions::find(call.name).and_then(|function| function.contexts.first().copied())
            }
            Kind::Name(name) => enums
                .iter()
                .find(|(known, ..)| known == name)
                .map(|(.., context)| *context),
            _ => None,
        });
    })?;
    Ok(deepest)
}

/// Refuses a path without a context's prefix. It would mean whichever context the other paths
/// happen to imply.
pub fn require_prefixes(text: &str) -> Result<(), CompileError> {
    let mut bare = None;
    visit(text, |node| {
        if matches!(&node.kind, Kind::Path { fields, .. } if Context::prefix_of(fields).is_none()) {
            bare.get_or_insert(node.span.clone());
        }
    })?;
    let advice = "cannot infer the context; give this path its prefix, as in log.attributes, or \
                  state a `context`";
    bare.map_or(
        Ok(()),
        |span| Err(Mistake::new(advice, &span).in_text(text)),
    )
}

/// Whether `text` may use a converter whose result differs from run to run.
pub fn may_vary(text: &str) -> bool {
    let mut varies = false;
    let parsed = visit(text, |node| {
        varies |= matches!(&node.kind, Kind::Call(call) if call.name == "Now" || call.name.starts_with("UUID"));
    });
    varies || parsed.is_err()
}

/// What a text reads of a log record, a span or a data point itself.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RecordReads {
    /// The fields that it names, without the part after a dot.
    pub fields: BTreeSet<String>,
    /// The attributes that it names by a constant key. Any other use of them counts in `fields`.
    pub attribute_keys: Vec<String>,
}

/// `None` if `text` may read more than its paths show.
pub fn record_reads(text: &str) -> Option<RecordReads> {
    let mut reads = RecordReads::default();
    let mut is_hidden = false;
    let parsed = visit(text, |node| match &node.kind {
        // A function that needs a context looks at the item by itself.
        Kind::Call(call) => {
            is_hidden |= functions::find(call.name).is_none_or(|found| !found.contexts.is_empty());
        }
        Kind::Path { fields, keys, .. } => {
            let prefix = Context::prefix_of(fields);
            let is_shared = matches!(
                prefix,
                Some(Context::Resource | Context::Scope | Context::Metric)
            );
            let name = fields
                .get(usize::from(prefix.is_some()))
                .filter(|_| !is_shared);
            match (name, keys.first().map(|key| &key.kind)) {
                (Some(&"attributes"), Some(Kind::Literal(Value::Str(key)))) => {
                    reads.attribute_keys.push(key.to_string());
                }
                (name, _) => reads.fields.extend(name.map(|name| name.to_string())),
            }
        }
        _ => {}
    });
    (parsed.is_ok() && !is_hidden).then_some(reads)
}

fn visit(text: &str, mut visit: impl FnMut(&Node<'_>)) -> Result<(), CompileError> {
    let (main, condition) = parse(text).map_err(|mistake| mistake.in_text(text))?;
    std::iter::once(main)
        .chain(condition)
        .for_each(|tree| tree.visit(&mut |node| visit(node)));
    Ok(())
}
