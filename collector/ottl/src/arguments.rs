//! A function's arguments: at load, where constants can be checked and prepared, and on an item.

use std::borrow::Cow;

use freshet_model::otlp::AnyValue;

use crate::Item;
use crate::error::{Compiled, Mistake, Ran, RunError};
use crate::expression::Expression;
use crate::path::Path;
use crate::syntax::Span;
use crate::value::{Exact, Value};

/// In the order of the parameters. An optional one that was left out has no expression, and the
/// span of the call.
pub(crate) struct Arguments(pub Vec<(Option<Expression>, Span)>);

impl Arguments {
    pub fn expression(&self, index: usize) -> Option<&Expression> {
        self.0.get(index)?.0.as_ref()
    }

    /// A mistake in the argument at `index`.
    pub fn mistake(&self, index: usize, message: impl std::fmt::Display) -> Mistake {
        Mistake::new(message.to_string(), &self.0[index].1)
    }

    /// Takes the argument that says what an editor changes.
    pub fn take_path(&mut self, index: usize) -> Compiled<Path> {
        match self.0[index].0.take() {
            Some(Expression::Path(path)) => Ok(path),
            _ => Err(self.mistake(index, "expected a path that can be changed")),
        }
    }

    /// An argument that must be a literal of type `T`, if it is given.
    pub fn literal<'v, T: Exact<'v>>(&'v self, index: usize) -> Compiled<Option<T>> {
        match self.expression(index) {
            None => Ok(None),
            Some(Expression::Constant(value)) => T::from_value(value.borrowed())
                .map(Some)
                .map_err(|error| self.mistake(index, error)),
            Some(_) => Err(self.mistake(index, "expected a literal")),
        }
    }

    /// An optional argument that must be a literal string.
    pub fn literal_text(&self, index: usize, default: &str) -> Compiled<String> {
        Ok(self
            .literal(index)?
            .unwrap_or(Cow::Borrowed(default))
            .into_owned())
    }

    /// The meaning of a required argument, which must be one of these strings.
    pub fn one_of<T: Copy>(&self, index: usize, choices: &[(&str, T)]) -> Compiled<T> {
        let given = self.literal_text(index, "")?;
        let names = || {
            choices
                .iter()
                .map(|(name, _)| format!("{name:?}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let chosen = choices
            .iter()
            .find(|(name, _)| *name == given)
            .map(|(_, meaning)| *meaning);
        chosen.ok_or_else(|| self.mistake(index, format_args!("expected one of {}", names())))
    }

    /// Something costly, such as a regex, made from a required argument: now if it is a literal,
    /// and else on each item.
    pub fn prepared<T>(
        &self,
        index: usize,
        make: fn(Value<'_>) -> Ran<T>,
    ) -> Compiled<Prepared<T>> {
        match self.expression(index) {
            Some(Expression::Constant(value)) => make(value.borrowed())
                .map(Prepared::Ready)
                .map_err(|error| self.mistake(index, error)),
            _ => Ok(Prepared::Later(index, make)),
        }
    }

    #[inline]
    pub fn on<'v, 'i>(&'v self, item: &'v Item<'i>) -> Args<'v, 'i> {
        Args {
            arguments: self,
            item,
        }
    }

    /// An argument in a form that lets the item be changed. Nil if it was left out.
    #[inline]
    pub fn detached<'v, T: Exact<'v>>(&'v self, index: usize, item: &Item<'_>) -> Ran<T> {
        T::from_value(
            self.expression(index)
                .map_or(Ok(Value::Nil), |expression| expression.detached(item))?,
        )
    }
}

pub(crate) enum Prepared<T> {
    Ready(T),
    Later(usize, fn(Value<'_>) -> Ran<T>),
}

impl<T: Clone> Prepared<T> {
    #[inline]
    pub fn get(&self, args: Args<'_, '_>) -> Ran<Cow<'_, T>> {
        match self {
            Self::Ready(ready) => Ok(Cow::Borrowed(ready)),
            Self::Later(index, make) => make(args.get(*index)?).map(Cow::Owned),
        }
    }
}

/// Arguments that are evaluated when they are asked for.
#[derive(Clone, Copy)]
pub(crate) struct Args<'v, 'i> {
    arguments: &'v Arguments,
    pub item: &'v Item<'i>,
}

impl<'v> Args<'v, '_> {
    /// The argument at `index`, which must be exactly a `T`. Any value is a [`Value`].
    #[inline]
    pub fn get<T: Exact<'v>>(self, index: usize) -> Ran<T> {
        self.optional(index)?
            .ok_or_else(|| RunError::new("an argument is missing"))
    }

    #[inline]
    pub fn optional<T: Exact<'v>>(self, index: usize) -> Ran<Option<T>> {
        self.arguments
            .expression(index)
            .map(|expression| T::from_value(expression.evaluate(self.item)?))
            .transpose()
    }

    #[inline]
    pub fn text(self, index: usize) -> Ran<Cow<'v, str>> {
        self.get(index)
    }

    /// Visits the items of a list. Those of a list that is written out are not copied, and may be
    /// of any type.
    pub fn each(self, index: usize, mut visit: impl FnMut(Value<'_>) -> Ran) -> Ran {
        match self.arguments.expression(index) {
            None => Ok(()),
            Some(Expression::List(items)) => items
                .iter()
                .try_for_each(|inner| visit(inner.evaluate(self.item)?)),
            Some(_) => self
                .get::<Cow<'_, [AnyValue]>>(index)?
                .iter()
                .try_for_each(|inner| visit(Value::of(Some(inner)))),
        }
    }
}
