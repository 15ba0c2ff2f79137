//! Compiled values and conditions, and their evaluation.

use crate::Item;
use crate::arguments::Arguments;
use crate::error::{Ran, RunError};
use crate::functions::{Converter, PlainConverter};
use crate::maps::IndexedMap;
use crate::operators::{Arithmetic, Comparison, negate};
use crate::path::Path;
use crate::value::{Exact, Value};

pub(crate) enum Expression {
    Constant(Value<'static>),
    Path(Path),
    Call {
        name: &'static str,
        converter: Converter,
        arguments: Arguments,
        keys: Vec<Self>,
    },
    /// A converter that an editor applies.
    Function(PlainConverter),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
    Negate(Box<Self>),
    Arithmetic(Box<Self>, Vec<(Arithmetic, Self)>),
}

impl Expression {
    #[inline]
    pub fn evaluate<'v>(&'v self, item: &'v Item<'_>) -> Ran<Value<'v>> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            Self::Path(path) => path.get(item),
            _ => self.compute(item),
        }
    }

    /// The value in a form that lets the item be changed. A constant is not copied.
    #[inline]
    pub fn detached(&self, item: &Item<'_>) -> Ran<Value<'_>> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            _ => self.evaluate(item).map(Value::into_owned),
        }
    }

    fn compute<'v>(&'v self, item: &'v Item<'_>) -> Ran<Value<'v>> {
        match self {
            Self::Constant(_) | Self::Path(_) => self.evaluate(item),
            Self::Call {
                name,
                converter,
                arguments,
                keys,
            } => {
                let value = converter(arguments.on(item))
                    .map_err(|error| RunError::new(format_args!("{name}: {error}")))?;
                indexed(value, keys, item, false)
            }
            Self::Function(_) => Err(RunError::new("a converter's name is not a value")),
            Self::List(items) => Ok(Value::List(
                items
                    .iter()
                    .map(|inner| inner.evaluate(item)?.into_any())
                    .collect::<Ran<_>>()?,
            )),
            Self::Map(pairs) => {
                let mut map = IndexedMap::new(Vec::with_capacity(pairs.len()));
                for (key, value) in pairs {
                    map.put(
                        key.evaluate(item)?.as_key()?.to_owned(),
                        Some(value.evaluate(item)?.into_any()?),
                    );
                }
                Ok(map.into_value())
            }
            Self::Negate(inner) => negate(&inner.evaluate(item)?),
            Self::Arithmetic(first, rest) => rest
                .iter()
                .try_fold(first.evaluate(item)?, |left, (operator, right)| {
                    operator.apply(left, right.evaluate(item)?)
                }),
        }
    }
}

/// Follows `keys` into `value`. A missing key gives nil if that is `allowed`, as it is in a path
/// and not after a converter.
#[inline]
pub(crate) fn indexed<'v>(
    mut value: Value<'v>,
    keys: &'v [Expression],
    item: &'v Item<'_>,
    allowed: bool,
) -> Ran<Value<'v>> {
    for key in keys {
        let key = key.evaluate(item)?;
        if let (Value::Map(entries), Value::Str(name)) = (&value, &key)
            && (!allowed || keys.len() > 1)
            && !entries.iter().any(|entry| entry.key == *name)
        {
            return if allowed {
                Ok(Value::Nil)
            } else {
                Err(RunError::new("the map has no such key"))
            };
        }
        value = value.index(&key)?;
    }
    Ok(value)
}

pub(crate) enum Test {
    /// A literal, or a converter that must give a bool.
    Flag(Expression),
    Comparison(Comparison, Expression, Expression),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Test {
    pub fn holds(&self, item: &Item<'_>) -> Ran<bool> {
        let first_that_is = |wanted: bool, tests: &[Self]| {
            tests
                .iter()
                .map(|test| test.holds(item))
                .find(|outcome| !matches!(outcome, Ok(holds) if *holds != wanted))
        };
        match self {
            Self::Flag(expression) => bool::from_value(expression.evaluate(item)?),
            Self::Comparison(operator, left, right) => {
                Ok(operator.holds(&left.evaluate(item)?, &right.evaluate(item)?))
            }
            Self::Not(test) => test.holds(item).map(|holds| !holds),
            Self::All(tests) => first_that_is(false, tests).unwrap_or(Ok(true)),
            Self::Any(tests) => first_that_is(true, tests).unwrap_or(Ok(false)),
        }
    }
}
