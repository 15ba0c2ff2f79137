//! JSON of any shape. Numbers stay as they were written, and a mapping can take the fields that it
//! knows and then ask for the rest.

mod parse;
mod value;

pub(crate) use self::parse::Tape;
pub(crate) use self::value::{Kind, Value};
