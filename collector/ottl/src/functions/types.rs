//! Testing and converting types.

use super::Body::Plain;
use super::Function;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[Function::new(
    "IsString(target)",
    "Whether it is a string.",
    Plain(|args| Ok(matches!(args.get(0)?, Value::Str(_)).into())),
)];
