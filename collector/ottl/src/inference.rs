//! What can be told from a text before it has a context to be compiled in.

use crate::error::{CompileError, Mistake};
use crate::fields::enums;
use crate::syntax::{Kind, Node, parse};
use crate::{Context, functions};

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

fn visit(text: &str, mut visit: impl FnMut(&Node<'_>)) -> Result<(), CompileError> {
    let (main, condition) = parse(text).map_err(|mistake| mistake.in_text(text))?;
    std::iter::once(main)
        .chain(condition)
        .for_each(|tree| tree.visit(&mut |node| visit(node)));
    Ok(())
}
