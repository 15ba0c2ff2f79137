//! Where no context is stated, a path must name its own.

use crate::Context;
use crate::error::{CompileError, Mistake};
use crate::syntax::{Kind, parse};

/// Refuses a path without a context's prefix. It would mean whichever context the other paths happen to imply.
pub fn require_prefixes(text: &str) -> Result<(), CompileError> {
    let (main, condition) = parse(text).map_err(|mistake| mistake.in_text(text))?;
    let mut bare = None;
    for tree in std::iter::once(main).chain(condition) {
        tree.visit(&mut |node| {
            if matches!(&node.kind, Kind::Path { fields, .. } if fields.len() == 1 || Context::named(fields[0]).is_none()) {
                bare.get_or_insert(node.span.clone());
            }
        });
    }
    let advice =
        "cannot infer the context; give this path its prefix, as in log.attributes, or state a `context`";
    bare.map_or(Ok(()), |span| Err(Mistake::new(advice, &span).in_text(text)))
}
