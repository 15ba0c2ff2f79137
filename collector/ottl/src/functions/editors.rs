//! Editors of any value.

use super::Body::Editor;
use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[Function::new(
    "set(target, value)",
    "Writes the value, making the maps and lists that lead to it. Nil is written as an empty value.",
    Editor(|arguments| {
        let target = arguments.take_path(0)?;
        Ok(Box::new(move |arguments, item| {
            let value = arguments.detached(1, item)?;
            target.set(item, value)
        }))
    }),
)];
