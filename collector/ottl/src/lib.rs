//! The OpenTelemetry Transformation Language: statements and conditions, compiled once and run on OTLP in place.

mod arguments;
mod compile;
mod context;
mod error;
mod expression;
mod fields;
mod functions;
mod item;
mod maps;
mod operators;
mod path;
mod prefixes;
mod room;
mod syntax;
mod value;
mod walk;

pub use compile::{Condition, Formula, Statement, infer_context};
pub use context::Context;
pub use error::{CompileError, RunError};
pub use functions::tags::TagPattern;
pub use item::Item;
pub use prefixes::require_prefixes;
pub use value::Value;
pub use walk::{for_each, retain};
