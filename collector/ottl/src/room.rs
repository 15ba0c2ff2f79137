//! Limits on what one statement makes. Without them, a value could be nested or doubled until the
//! process died.

use freshet_model::otlp::{AnyValue, KeyValue};

use crate::error::{Ran, RunError};
use crate::value::Value;

const MAX_MIB: usize = 64;
/// As deep as the decoders accept.
const MAX_DEPTH: usize = 100;

/// The bytes that a statement may still make.
pub(crate) struct Room(usize);

impl Room {
    #[inline]
    pub fn new() -> Self {
        Self(MAX_MIB << 20)
    }

    #[inline]
    pub fn take(&mut self, bytes: usize) -> Ran {
        let refusal = || {
            RunError::new(format_args!(
                "the result would be larger than {MAX_MIB} MiB"
            ))
        };
        self.0 = self.0.checked_sub(bytes).ok_or_else(refusal)?;
        Ok(())
    }

    /// Takes what `value` needs, if it can be stored inside `depth` maps and lists.
    pub fn store(&mut self, value: &Value<'_>, depth: usize) -> Ran {
        match value {
            Value::Str(text) => self.take(text.len()),
            Value::Bytes(bytes) => self.take(bytes.len()),
            Value::List(_) | Value::Map(_) if depth >= MAX_DEPTH => Err(RunError::new(
                format_args!("the value would be nested more than {MAX_DEPTH} deep"),
            )),
            Value::List(items) => items.iter().try_for_each(|item| {
                self.take(size_of::<AnyValue>())?;
                self.store(&Value::of(Some(item)), depth + 1)
            }),
            Value::Map(entries) => entries.iter().try_for_each(|entry| {
                self.take(size_of::<KeyValue>() + entry.key.len())?;
                self.store(&Value::of(entry.value.as_ref()), depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
