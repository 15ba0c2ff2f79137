//! A view of one parsed value.

use std::borrow::Cow;
use std::cell::Cell;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Bool,
    Number,
    Text,
    /// A string with a backslash in it.
    EscapedText,
    Array,
    Object,
}

/// A value or a key. An array is followed by its items, and an object by its keys and values.
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As it was written.
    pub text: &'a str,
    /// How many tokens it has, with those inside it.
    pub length: u32,
    pub is_taken: Cell<bool>,
}

/// A value's token, and those inside it.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a>(&'a [Token<'a>]);

impl<'a> Value<'a> {
    pub(super) fn each_in(mut tokens: &'a [Token<'a>]) -> impl Iterator<Item = Self> + Clone {
        std::iter::from_fn(move || {
            let length = tokens.first()?.length as usize;
            tokens.split_off(..length).map(Self)
        })
    }

    pub fn kind(self) -> Kind {
        self.0[0].kind
    }

    pub fn as_written(self) -> &'a str {
        self.0[0].text
    }

    /// Its text, if it is a string. One whose escapes are not valid keeps them as they are.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        let written = self.as_written();
        let inside = || Cow::Borrowed(&written[1..written.len() - 1]);
        match self.kind() {
            Kind::Text => Some(inside()),
            Kind::EscapedText => Some(serde_json::from_str(written).map_or(inside(), Cow::Owned)),
            _ => None,
        }
    }

    /// Its text, or its digits if it is a number.
    pub fn text_or_digits(self) -> Option<Cow<'a, str>> {
        match self.kind() {
            Kind::Number => Some(self.as_written().into()),
            _ => self.text(),
        }
    }

    /// The items of an array. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.inside(Kind::Array)
    }

    /// The keys and values of an object. Any other value has none.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut tokens = self.inside(Kind::Object);
        std::iter::from_fn(move || Some((tokens.next()?.text()?, tokens.next()?)))
    }

    fn inside(self, kind: Kind) -> impl Iterator<Item = Self> + Clone {
        Self::each_in(if self.kind() == kind {
            &self.0[1..]
        } else {
            &[]
        })
    }

    /// The value under the key `path`, or else the one that its dotted parts lead to.
    pub fn get(self, path: &str) -> Option<Self> {
        if let Some((_, value)) = self.members().find(|(key, _)| key == path) {
            return Some(value);
        }
        let (first, rest) = path.split_once('.')?;
        self.members().find(|(key, _)| key == first)?.1.get(rest)
    }

    /// What `read` makes of it. If that is anything, the value is no longer [left](Self::is_left).
    pub fn take_with<T>(self, read: impl FnOnce(Self) -> Option<T>) -> Option<T> {
        let found = read(self)?;
        self.0[0].is_taken.set(true);
        Some(found)
    }

    /// Takes the value at `path`, unless it is null.
    pub fn take(self, path: &str) -> Option<Self> {
        let value = self.get(path)?.take_with(Some)?;
        (value.kind() != Kind::Null).then_some(value)
    }

    /// Takes the value at `path`, if it is a string.
    pub fn take_text(self, path: &str) -> Option<Cow<'a, str>> {
        self.get(path)?.take_with(Self::text)
    }

    /// Undoes all taking.
    pub fn give_back(self) {
        self.0.iter().for_each(|token| token.is_taken.set(false));
    }

    /// Whether it has not been taken, and nor has all that is in it.
    #[inline]
    pub fn is_left(self) -> bool {
        let is_emptied = || self.0.len() > 1 && self.members().all(|(_, value)| !value.is_left());
        let is_gone = self.0[0].is_taken.get() || (self.kind() == Kind::Object && is_emptied());
        !is_gone
    }

    /// The members that are left.
    #[inline]
    pub fn rest(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.members().filter(|(_, value)| value.is_left())
    }
}
